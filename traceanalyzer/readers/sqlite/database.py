"""One SQLite file, opened so that it can neither be changed nor run anything of its own.

Views, virtual tables and generated columns are the ways in which a file can make a reader compute. Only stored columns
of ordinary tables are ever named in a query, and every query has a budget in proportion to the file's size.
"""

import re
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import quote

from traceanalyzer.errors import InputError
from traceanalyzer.readers.limits import Limits
from traceanalyzer.readers.source import Source
from traceanalyzer.trace.intervals import Intervals

HEADER_BYTES = 100
_COPY_AGAIN = "Copy or export the file again, and check that the disk did not fill up."
_STEPS_PER_TICK = 100_000
_BYTES_PER_TICK = 10_000  # ten steps for each byte of the file; a real scan needs less than one
_MAX_DEFAULT_LENGTH = 100  # a default is stored once and read for every row
_MIN_ROW_BYTES = 6  # the cell pointer, length, rowid and header of an empty row


class Database:
    def __init__(self, source: Source, limits: Limits, connection: sqlite3.Connection) -> None:
        self.source = source
        self.limits = limits
        self.uri = read_only_uri(source.path)
        self.size_bytes = source.path.stat().st_size
        self.max_rows = self.size_bytes // _MIN_ROW_BYTES
        self._connection = connection
        self._one_at_a_time = threading.Lock()  # each query has the whole budget of ticks
        self._ticks_left = 0
        connection.text_factory = lambda data: data.decode(errors="replace")
        connection.set_progress_handler(self._tick, _STEPS_PER_TICK)
        self.query("PRAGMA trusted_schema = OFF")
        schema = self.query("SELECT name, substr(sql, 1, 13) FROM sqlite_master WHERE type IN ('table', 'view')")
        self._ordinary = {str(name).lower(): str(sql).upper() == "CREATE TABLE " for name, sql in schema}
        self._columns: dict[str, frozenset[str]] = {}
        self.wanted: Intervals | None = None  # `scan` leaves out the events that lie outside these times
        self.extents: dict[tuple[str, int], tuple[int, int]] = {}  # of each chunk scanned, by table and first rowid

    @contextmanager
    def during(self, wanted: Intervals) -> Iterator[None]:
        """Limit the scans of event tables to these times. Chunks that are known to lie outside them are skipped."""
        self.wanted = wanted
        try:
            yield
        finally:
            self.wanted = None

    def _tick(self) -> bool:
        self._ticks_left -= 1
        return self._ticks_left < 0

    def damaged(self, detail: object) -> InputError:
        return InputError(self.source.label, f"the database is damaged ({detail})", _COPY_AGAIN)

    def query(self, sql: str) -> list[tuple[Any, ...]]:
        with self._one_at_a_time:
            self._ticks_left = 100 + self.size_bytes // _BYTES_PER_TICK
            try:
                return self._connection.execute(sql).fetchall()
            except (sqlite3.Error, UnicodeDecodeError) as error:
                if getattr(error, "sqlite_errorcode", None) != sqlite3.SQLITE_INTERRUPT:
                    raise self.damaged(error) from error
                if self._ticks_left >= 0:  # sqlite3 swallows a Ctrl-C that arrives in the progress handler
                    raise KeyboardInterrupt from None
                raise self.damaged("a table has no end") from error

    def table_names(self) -> list[str]:
        """In lower case."""
        return list(self._ordinary)

    def has(self, table: str, *columns: str) -> bool:
        stored = self.columns(table)
        return bool(stored) and all(column.lower() in stored for column in columns)

    def columns(self, table: str) -> frozenset[str]:
        """A table's stored columns in lower case; none if the table is absent."""
        if table.lower() not in self._ordinary:
            return frozenset()
        if not self._ordinary[table.lower()]:
            cause = f"{table} is a view or a virtual table, which no profiler writes and which we do not run"
            raise InputError(self.source.label, cause, "Use the file as the profiler wrote it.")
        if table not in self._columns:
            described = self.query(f"PRAGMA table_xinfo([{table}])")
            if any(row[1].lower() == "_rowid_" for row in described):
                raise self.damaged(f"{table} hides its row numbers")
            if any(len(row[4] or "") > _MAX_DEFAULT_LENGTH for row in described):
                raise self.damaged(f"{table} has a default value that no profiler writes")
            self._columns[table] = frozenset(row[1].lower() for row in described if not row[6])
        return self._columns[table]

    def require(self, table: str, *columns: str) -> None:
        """A table may be absent, but one that is there must have these columns."""
        if self.has(table) and (missing := [column for column in columns if not self.has(table, column)]):
            raise self.damaged(f"{table} has no column {missing[0]}")

    def expand(self, table: str, template: str) -> str:
        """SQL in which each `{column}` is that column, or NULL where this version of the table lacks it."""
        return re.sub(r"\{([\w-]+)\}", lambda match: f"[{match[1]}]" if self.has(table, match[1]) else "NULL", template)

    def rows(self, table: str, select: str, where: str = "1", limit: int = 100_000) -> list[tuple[Any, ...]]:
        """Rows of a small table; none if it is absent. `select` and `where` are templates for `expand`."""
        if not self.has(table):
            return []
        select, where = self.expand(table, select), self.expand(table, where)
        return self.query(f"SELECT {select} FROM [{table}] NOT INDEXED WHERE {where} LIMIT {limit}")

    def rows_by_key(
        self, table: str, select: str, key: str, ids: Sequence[int], where: str, limit: int
    ) -> list[tuple[Any, ...]]:
        """The rows of a large table with one of these ids. The primary key's is the only index that is ever used."""
        if not self.has(table, key):
            return []
        index = f"sqlite_autoindex_{table}_1"
        is_primary = any(row[1] == index and row[3] == "pk" for row in self.query(f"PRAGMA index_list([{table}])"))
        leads = is_primary and [row[2] for row in self.query(f"PRAGMA index_info([{index}])")][:1] == [key]
        source = f"[{table}] INDEXED BY [{index}]" if leads else f"[{table}] NOT INDEXED"
        where = f"[{key}] IN ({','.join(map(str, ids))}) AND {self.expand(table, where)}"
        return self.query(f"SELECT {self.expand(table, select)} FROM {source} WHERE {where} LIMIT {limit}")

    def strings(self, table: str, key: str, ids: Sequence[int]) -> dict[int, str]:
        """The wanted entries of a string table. The others are never read: they hold paths and program output."""
        self.require(table, key, "value")
        text, most = "CAST({value} AS TEXT)", self.limits.name_length + 1
        is_short = f"length(CAST({{value}} AS BLOB)) <= {most}"  # `substr` steps through each character
        select = f"{{{key}}}, CASE WHEN {is_short} THEN {text} ELSE substr({text}, 1, {most}) END"
        found = self.rows(table, select, f"{{{key}}} IN ({','.join(map(str, ids))})", len(ids))
        return {number: self.checked_name(text) for number, text in found if text is not None}

    def checked_name(self, name: str) -> str:
        if len(name) > self.limits.name_length:
            raise self.limits.refuse(self.source.label, "a name is too long", "name_length")
        return name


def read_only_uri(path: Path) -> str:
    """`immutable` keeps SQLite from locking the file and from making a journal beside it."""
    # Path.as_uri would turn a Windows share into a URI authority, which SQLite refuses.
    absolute = path.absolute().as_posix()
    escaped = quote(absolute if absolute.startswith("/") else f"/{absolute}", safe="/:", errors="surrogateescape")
    return f"file://{escaped}?mode=ro&immutable=1"


@contextmanager
def open_database(source: Source, limits: Limits) -> Iterator[Database]:
    _check_complete(source)
    try:
        connection = sqlite3.connect(read_only_uri(source.path), uri=True, check_same_thread=False)
    except sqlite3.Error as error:
        raise InputError(source.label, f"the database cannot be opened ({error})", _COPY_AGAIN) from error
    with closing(connection):
        yield Database(source, limits, connection)


def stated_size(header: bytes) -> tuple[int, int]:
    """The bytes of a page and of the whole database. The latter is 0 where an old writer left it out of date."""
    page_bytes = 2**16 if header[16:18] == b"\0\1" else int.from_bytes(header[16:18])
    count_is_current = header[24:28] == header[92:96]
    return page_bytes, int.from_bytes(header[28:32]) * page_bytes * count_is_current


def _check_complete(source: Source) -> None:
    with source.path.open("rb") as file:
        header = file.read(HEADER_BYTES)
    _, stated_bytes = stated_size(header)
    size_bytes = source.path.stat().st_size
    if len(header) < HEADER_BYTES or size_bytes < stated_bytes:
        whole = f" of {stated_bytes:,}" if stated_bytes else ""
        raise InputError(source.label, f"the database is truncated ({size_bytes:,}{whole} bytes)", _COPY_AGAIN)
