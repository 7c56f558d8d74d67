"""The SQLite catalogue. Each fact is one row, written by one statement, so no kill can leave half of one."""

from __future__ import annotations

import json
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from traceanalyzer.errors import InputError
from traceanalyzer.render.privacy import without_host
from traceanalyzer.review.migration import to_version_2, to_version_3
from traceanalyzer.review.records import Analysis, Entry, Indexed, Refused, Reviewed, Upload

if TYPE_CHECKING:
    from sqlite_utils import Database

VERSION = 3  # as PRAGMA user_version

_TABLES: dict[str, dict[str, type]] = {  # the first column is the key
    "analyses": {"key": str, "subject": str, "version": str, "settings": str, "limits": str, "entries": str},
    "files": {"path": bytes, "stamp": str, "content": str},
    "uploads": {"id": str, "name": str, "content": str, "size_bytes": int, "received": str},
    "refusals": {"id": str, "name": str, "reason": str, "received": str},
    "notes": {"name": str, "value": str},
}


class Catalog:
    """Threads may share it under a lock of theirs."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with self._errors():
            self._connection = sqlite3.connect(path, check_same_thread=False)
        try:
            self._prepare()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._connection.close()

    def analysis(self, key: str) -> Analysis | None:
        for *facts, entries in self._rows("SELECT * FROM analyses WHERE key = ?", key):
            return Analysis(*facts, entries=[Entry(**entry) for entry in json.loads(entries)])  # type: ignore[misc]
        return None

    def analyses(self) -> list[tuple[str, str, str]]:
        """The key, subject and version of each."""
        return self._rows("SELECT key, subject, version FROM analyses")

    def add_analysis(self, analysis: Analysis) -> None:
        row = asdict(analysis)
        self._put("analyses", [row | {"entries": json.dumps(row["entries"])}])

    def hashes(self) -> dict[bytes, tuple[str, str]]:
        """The stamp and the content hash that each file had when it was last read, by a digest of its name."""
        return {path: (stamp, content) for path, stamp, content in self._rows("SELECT * FROM files")}

    def add_hashes(self, hashes: dict[bytes, tuple[str, str]]) -> None:
        self._put("files", [{"path": path, "stamp": row[0], "content": row[1]} for path, row in hashes.items()])

    def uploads(self) -> list[Upload]:
        return [Upload(*row) for row in self._rows("SELECT * FROM uploads ORDER BY rowid")]

    def upload(self, upload_id: str) -> Upload | None:
        return next((Upload(*row) for row in self._rows("SELECT * FROM uploads WHERE id = ?", upload_id)), None)

    def add_upload(self, upload: Upload) -> None:
        self._put("uploads", [asdict(upload)])

    def rename_upload(self, upload_id: str, name: str) -> None:
        """It keeps its place in the order."""
        with self._errors():
            self._database.table("uploads").update(upload_id, {"name": name})

    def refusals(self) -> list[Refused]:
        return [Refused(*row) for row in self._rows("SELECT * FROM refusals ORDER BY rowid")]

    def add_refusal(self, refused: Refused) -> None:
        self._put("refusals", [asdict(refused)])

    def reviewed(self) -> list[Reviewed]:
        """The folders whose files the index lists, the latest first."""
        unnamed: Any = ["", [], self.note("indexed")]  # releases before 0.3.0 noted the files, and not their folder
        return [
            Reviewed(title, tuple(places), tuple(Indexed(key, tuple(map(without_host, own))) for key, own in listed))
            for title, places, listed in [*(self.note("folders") or ()), unnamed]
            if listed
        ]

    def set_reviewed(self, folders: Iterable[Reviewed]) -> None:
        def listed(folder: Reviewed) -> list[object]:
            return [[indexed.key, list(indexed.names)] for indexed in folder.indexed]

        self.set_note("folders", [[folder.title, list(folder.places), listed(folder)] for folder in folders])
        self.remove("notes", ["indexed"])

    def held(self) -> dict[str, str]:
        """By upload, the key of the earlier analysis that stands in until a new one has its reports."""
        return self.note("held") or {}

    def set_held(self, keys: dict[str, str]) -> None:
        self.set_note("held", keys)

    def note(self, name: str) -> Any:
        return next(
            (json.loads(value) for (value,) in self._rows("SELECT value FROM notes WHERE name = ?", name)), None
        )

    def set_note(self, name: str, value: object) -> None:
        if self.note(name) != value:
            self._put("notes", [{"name": name, "value": json.dumps(value)}])

    def remove(self, table: str, keys: Iterable[str | bytes]) -> None:
        column = next(iter(_TABLES[table]))
        with self._errors(), self._connection:
            self._connection.executemany(f"DELETE FROM {table} WHERE {column} = ?", [(key,) for key in keys])

    @cached_property
    def _database(self) -> Database:
        """sqlite-utils imports pandas, so it waits until there is something to write."""
        from sqlite_utils import Database

        return Database(self._connection, execute_plugins=False)

    def _prepare(self) -> None:
        self._rows("PRAGMA secure_delete = ON")  # a deleted upload's name and verdict go with it
        version = self._rows("PRAGMA user_version")[0][0]
        if version > VERSION:
            cause = f"this catalogue has version {version}, and this release reads {VERSION}"
            raise InputError(str(self._path), cause, "Upgrade traceanalyze, or choose another folder with -o.")
        if version == 1:
            with self._errors():
                to_version_2(self._connection)
        if version in (1, 2):
            with self._errors():
                to_version_3(self._connection)
        if not version:
            if {name for (name,) in self._rows("SELECT name FROM sqlite_master WHERE type = 'table'")} - set(_TABLES):
                raise InputError(
                    str(self._path), "traceanalyze did not create this database", "Choose another folder with -o."
                )
            with self._errors():
                for name, columns in _TABLES.items():
                    self._database.create_table(name, dict(columns), pk=next(iter(columns)), if_not_exists=True)
                self._connection.execute(f"PRAGMA user_version = {VERSION}")
                self._connection.commit()

    def _rows(self, query: str, *values: object) -> list[Any]:
        with self._errors():
            return self._connection.execute(query, values).fetchall()

    def _put(self, table: str, rows: list[dict[str, Any]]) -> None:
        if rows:
            with self._errors():
                self._database.table(table).insert_all(rows, replace=True)

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.OperationalError as error:
            hint = "Check the disk's free space and the folder's permissions."
            raise InputError(str(self._path), f"the catalogue cannot be used ({error})", hint) from error
        except sqlite3.DatabaseError as error:
            hint = (
                "Restore it from a backup, or move it away. The server then rebuilds its list from the uploaded files."
            )
            raise InputError(str(self._path), f"the catalogue is damaged ({error})", hint) from error
