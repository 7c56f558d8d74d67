"""Read whole tables as numpy chunks: large ones through ADBC on threads, small ones without importing it."""

import re
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from itertools import compress
from operator import call
from typing import Any, TypeVar

import numpy as np

from traceanalyzer.errors import InputError, is_out_of_memory
from traceanalyzer.readers.sqlite.database import Database
from traceanalyzer.threads import cores
from traceanalyzer.trace.sample import EARLIEST_NS, LATEST_NS
from traceanalyzer.trace.tables import Ints

NULL = -(2**63)
"""What a chunk holds for an empty cell."""

Raw = Mapping[str, Ints]
Rowids = tuple[int, int, int]  # a chunk's first rowid, last rowid and greatest number of rows
R = TypeVar("R")

CHUNK_ROWS = 65_536
SMALL_ROWS = 30_000  # read in less time than pyarrow takes to import
# A large file needs pyarrow anyway. Then only tiny tables are quicker without it.
_LARGE_FILE_BYTES, _TINY_ROWS = 32 * 2**20, 1000
_MANY_TEXTS, _MOST_SEEN = 500, 100_000
_DENSE_ROW_BYTES = 16  # less than any event takes, so more rowids than this allows must have holes


@dataclass
class Text:
    """A text column, which chunks hold as indexes into `codes`. Matches of `cut` are removed from each value."""

    template: str
    cut: str = "^$"
    counter: str = ""  # what precedes a number at a text's end, if `cut` removes it with or without the number
    codes: dict[str, int] = field(default_factory=dict)
    seen: tuple[Any, Ints] | None = (
        None  # an Arrow array of values met before, and their codes; replaced, never changed
    )
    lock: threading.Lock = field(default_factory=threading.Lock)

    def encode(self, db: Database, values: list[str]) -> list[int]:
        with self.lock:
            return [self.codes.setdefault(db.checked_name(value), len(self.codes)) for value in values]


Columns = Mapping[str, str | Text]
Read = Callable[[], R]  # gives one converted chunk


def capacity(db: Database, *tables: str) -> int:
    """At least the number of rows in these tables."""
    return sum(rows for table in tables for _, _, rows in _wanted_ranges(db, table))


def scan(db: Database, table: str, columns: Columns, convert: Callable[[Raw], R]) -> Iterator[R]:
    """`convert` of each chunk, in the table's order. `columns` are templates for `Database.expand` that give integers.

    If a column is called "start", the rows are events, and those outside `Database.during` are dropped.
    """
    return scan_all(db, [(table, columns, convert)])


def scan_all(db: Database, scans: Iterable[tuple[str, Columns, Callable[[Raw], R]]]) -> Iterator[R]:
    """Scan several tables in turn. Their chunks share the threads, so no core idles where one table ends."""
    plans = [_plan(db, *one) for one in scans]
    reads = [read for _, own in plans for read in own]
    return map(call, reads) if all(is_small for is_small, _ in plans) else _in_threads(reads)


def _plan(db: Database, table: str, columns: Columns, convert: Callable[[Raw], R]) -> tuple[bool, list[Read[R]]]:
    """Return whether a table is small, and a function that reads each chunk.

    The query has no filter: LIMIT then bounds the work even in a damaged file whose pages form a loop.
    """
    are_events = "start" in columns
    ranges = _wanted_ranges(db, table) if are_events else _ranges(db, table)
    select = ", ".join(
        db.expand(table, f"CAST({column.template} AS TEXT)" if isinstance(column, Text) else column)
        for column in columns.values()
    )
    small = sum(rows for _, _, rows in ranges) <= (_TINY_ROWS if db.size_bytes > _LARGE_FILE_BYTES else SMALL_ROWS)

    def read(chunk: Rowids) -> R:
        first, last, rows = chunk
        sql = f"SELECT {select} FROM [{table}] NOT INDEXED WHERE _rowid_ BETWEEN {first} AND {last} LIMIT {rows}"
        try:
            raw = _read_with_sqlite3(db, sql, columns) if small else _read_with_adbc(db, sql, columns)
        except _NotANumber:
            raise db.damaged(f"{table} holds something else where a number belongs") from None
        return convert(_wanted_rows(db, (table, first), raw) if are_events else raw)

    return small, [partial(read, chunk) for chunk in ranges]


def _wanted_ranges(db: Database, table: str) -> list[Rowids]:
    """Return the chunks that may hold events of the wanted times."""
    ranges, wanted = _ranges(db, table), db.wanted
    if wanted is None or not ranges:
        return ranges
    start, end = np.array([db.extents.get((table, first), (EARLIEST_NS, LATEST_NS)) for first, _, _ in ranges]).T
    return list(compress(ranges, wanted.touches(start, end)))


def _wanted_rows(db: Database, chunk: tuple[str, int], raw: Raw) -> Raw:
    """Note when a chunk's events lie, and return those of the wanted times."""
    start, end = raw["start"], raw.get("end", raw["start"])
    if len(start):
        db.extents.setdefault(chunk, (int(start.min()), int(max(start.max(), end.max()))))
    if db.wanted is None:
        return raw
    rows = np.flatnonzero(db.wanted.touches(start, np.maximum(start, end)))
    return {key: column[rows] for key, column in raw.items()}


def _in_threads(reads: list[Read[R]]) -> Iterator[R]:
    threads = cores()
    with ThreadPoolExecutor(threads) as pool:
        pending: deque[Future[R]] = deque()  # short, so that an error or Ctrl-C has little to wait for
        for read in reads:
            pending.append(pool.submit(read))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def _ranges(db: Database, table: str) -> list[Rowids]:
    """Divide a table into chunks."""
    if not db.has(table):
        return []
    rowids = f"SELECT _rowid_ FROM [{table}] NOT INDEXED"
    if not (lowest := db.query(f"{rowids} ORDER BY _rowid_ LIMIT 1")):
        return []
    first, last = lowest[0][0], db.query(f"{rowids} ORDER BY _rowid_ DESC LIMIT 1")[0][0]
    if last < first:
        raise db.damaged(f"{table} is out of order")
    if last - first <= db.size_bytes // _DENSE_ROW_BYTES:
        firsts = list(range(first, last + 1, CHUNK_ROWS))
    else:
        firsts = [first]
        while ahead := db.query(f"{rowids} WHERE _rowid_ >= {firsts[-1]} ORDER BY _rowid_ LIMIT 1 OFFSET {CHUNK_ROWS}"):
            if ahead[0][0] <= firsts[-1] or len(firsts) * CHUNK_ROWS > db.max_rows:
                raise db.damaged(f"{table} has no end")
            firsts.append(ahead[0][0])
    lasts = [following - 1 for following in firsts[1:]] + [last]
    return [(a, b, min(b - a + 1, CHUNK_ROWS)) for a, b in zip(firsts, lasts, strict=True)]


class _NotANumber(Exception):
    pass


def _whole(values: Ints) -> Ints:
    """Tables that were rewritten through a DataFrame hold floats, and a product that overflows is one too."""
    return np.where(np.abs(values) < 2.0**63, values, float(NULL)).astype(np.int64)


def _read_with_sqlite3(db: Database, sql: str, columns: Columns) -> Raw:
    rows = db.query(sql)
    raw = {}
    for index, (key, column) in enumerate(columns.items()):
        cells = [row[index] for row in rows]
        if isinstance(column, Text):
            distinct = [text for text in dict.fromkeys(cells) if text is not None]
            codes = column.encode(db, [re.sub(column.cut, "", text) for text in distinct])
            cells = list(map(dict(zip(distinct, codes, strict=True)).get, cells))
        types = set(map(type, cells))
        if types & {str, bytes}:
            raise _NotANumber
        if type(None) in types:
            cells = [NULL if cell is None else cell for cell in cells]
        raw[key] = _whole(np.array(cells, float)) if float in types else np.array(cells, np.int64)
    return raw


def _read_with_adbc(db: Database, sql: str, columns: Columns) -> Raw:
    import adbc_driver_manager as adbc
    import adbc_driver_sqlite
    import pyarrow as pa

    try:
        with (
            adbc_driver_sqlite.connect(db.uri) as database,
            adbc.AdbcConnection(database) as connection,
            adbc.AdbcStatement(connection) as statement,
        ):
            # The driver infers types from the first batch, so one batch holds the whole chunk.
            statement.set_options(**{adbc_driver_sqlite.StatementOptions.BATCH_ROWS.value: str(CHUNK_ROWS + 1)})
            statement.set_sql_query(sql)
            with pa.RecordBatchReader.from_stream(statement.execute_query()[0]) as reader:
                batches = [batch for batch in reader if batch.num_rows]
    except (adbc.Error, pa.ArrowException, OSError, UnicodeDecodeError) as error:
        raise _adbc_error(db, error) from error
    if not batches:
        return {key: np.empty(0, np.int64) for key in columns}
    return {
        key: _text_codes(db, array, column) if isinstance(column, Text) else arrow_numbers(array)
        for (key, column), array in zip(columns.items(), batches[0].columns, strict=True)
    }


def _adbc_error(db: Database, error: Exception) -> InputError | MemoryError:
    if is_out_of_memory(error):
        return MemoryError()
    return db.damaged(str(error).partition("\n")[0].rpartition(": ")[2])


def arrow_numbers(array: Any) -> Ints:
    """Return an Arrow array with NULL for its nulls. Straight from the buffers, since Array.to_numpy imports pandas."""
    dtype = {"int64": np.int64, "int32": np.int32, "double": np.float64}.get(str(array.type))
    if dtype is None:
        raise _NotANumber
    validity, data = array.buffers()
    values: Ints = np.frombuffer(data, dtype, len(array))
    values = _whole(values) if dtype is np.float64 else values.astype(np.int64, copy=False)
    if array.null_count:
        valid = np.unpackbits(np.frombuffer(validity, np.uint8), count=len(array), bitorder="little")
        return np.where(valid, values, NULL)
    return values


def _text_codes(db: Database, array: Any, column: Text) -> Ints:
    if array.null_count == len(array):  # which the driver takes for integers
        return np.full(len(array), NULL)
    import pyarrow as pa
    import pyarrow.compute as pc

    values = array.view(pa.binary())  # as bytes, because the text may not be valid UTF-8
    if column.counter:  # without its digits, millions of distinct texts are a few hundred
        stems = pc.ascii_rtrim(array, "0123456789").view(pa.binary())
        values = pc.if_else(pc.ends_with(stems, column.counter), stems, values)
    code_of_row = np.full(len(values), NULL)
    if seen := column.seen:  # with thousands of names a chunk, Python must meet each only once in the file
        places = pc.index_in(values, value_set=seen[0])
        code_of_row = np.append(seen[1], NULL)[np.maximum(arrow_numbers(places), -1)]
        values = values.filter(places.is_null())
    whole = values.dictionary_encode()
    new = whole.dictionary
    cut = pc.replace_substring_regex(new, column.cut, "").dictionary_encode()
    codes = np.array(
        column.encode(db, [text.decode(errors="replace") for text in cut.dictionary.to_pylist()]), np.int64
    )
    code_of = codes[arrow_numbers(cut.indices)]
    if len(codes) > _MANY_TEXTS and len(codes) == len(new) and (not seen or len(seen[0]) < _MOST_SEEN):
        column.seen = (pa.concat_arrays([seen[0], new]), np.append(seen[1], code_of)) if seen else (new, code_of)
    code_of_row[code_of_row == NULL] = np.append(code_of, NULL)[np.maximum(arrow_numbers(whole.indices), -1)]
    return code_of_row
