"""Writes all tables to a SQLite database, with the keys and indexes that Datasette turns into links and facets."""

import sqlite3
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import sqlite_utils
from sqlite_utils.db import Table

from traceanalyzer.measure.measured import MeasuredTrace
from traceanalyzer.render.export.part import Kept
from traceanalyzer.render.export.table import BATCH_ROWS, FORMAT_VERSION, about, exported_table
from traceanalyzer.trace.tables import Column

_INDEXED = ("start_ns", "step", "category")  # foreign keys are indexed too
_FAULTS_OF_THE_DISK = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_READONLY)


def write(measured: MeasuredTrace, path: Path, table: str, kept: Kept | None) -> None:
    try:
        with closing(sqlite3.connect(path)) as connection:
            # Skip the journal: this is a temporary file, which is renamed only once it is complete.
            connection.executescript(
                f"PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA user_version = {FORMAT_VERSION}"
            )
            database = sqlite_utils.Database(connection, execute_plugins=False)
            facts = ({"key": key, "value": value} for key, value in about(measured).items())
            Table(database, "metadata").insert_all(facts, pk="key")
            links = {name: _links(kind.schema()) for name, kind in measured.trace.table_types().items()}
            for name in sorted(links, key=lambda name: bool(links[name])):  # a link needs its target to exist
                _add(database, name, exported_table(measured, name, kept=kept), links[name])
            connection.commit()
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode & 0xFF in _FAULTS_OF_THE_DISK:
            raise OSError(str(error)) from error
        raise


def _links(schema: Mapping[str, Column]) -> dict[str, str]:
    """Map each column that holds row numbers to the table that they point into."""
    return {key: column.row_of for key, column in schema.items() if column.row_of}


def _python_type(arrow_type: pa.DataType) -> type:
    if pa.types.is_dictionary(arrow_type):
        return str
    return float if pa.types.is_floating(arrow_type) else int


def _add(database: sqlite_utils.Database, name: str, rows: pa.Table, links: dict[str, str]) -> None:
    columns = {"id": int} | {field.name: _python_type(field.type) for field in rows.schema}
    table = Table(database, name)
    table.create(columns, pk="id", foreign_keys=[(key, target, "id") for key, target in links.items()])
    texts = {key: _texts(rows[key]) for key, kind in columns.items() if kind is str}
    # sqlite-utils inserts a dictionary for each row, which is several times slower.
    insert = f"INSERT INTO {name} VALUES ({', '.join('?' * len(columns))})"
    for first in range(0, len(rows), BATCH_ROWS):
        batch = rows.slice(first, BATCH_ROWS)
        cells = (_cells(batch[key].combine_chunks(), texts.get(key)) for key in rows.column_names)
        database.conn.executemany(insert, zip(range(first, first + len(batch)), *cells, strict=True))
    database.conn.commit()
    for column in (*_INDEXED, *links):
        if column in columns:
            table.create_index([column])


def _texts(column: pa.ChunkedArray) -> Any:
    """Return the column's distinct texts followed by None, so that the index -1 stands for a null."""
    return np.array([*column.combine_chunks().dictionary.to_pylist(), None], object)


def _cells(array: pa.Array, texts: Any) -> list[Any]:
    if array.null_count == len(array):
        return [None] * len(array)
    if texts is not None:
        return texts[array.indices.fill_null(-1).to_numpy()].tolist()
    numbers = array if pa.types.is_floating(array.type) else array.cast(pa.int64())
    cells = numbers.fill_null(0).to_numpy().astype(object)
    cells[array.is_null().to_numpy(zero_copy_only=False)] = None
    return cells.tolist()
