"""A SQLite database in WAL mode, whose latest changes are in a write-ahead log beside it.

The layout of the log is that of sqlite.org/fileformat2.html, "The Write-Ahead Log".
"""

import sqlite3
from contextlib import closing
from pathlib import Path

from traceanalyzer.errors import InputError
from traceanalyzer.readers.containers.scratch import Scratch
from traceanalyzer.readers.containers.streams import open_stream
from traceanalyzer.readers.source import Source

_HEADER_BYTES, _FRAME_HEADER_BYTES = 32, 24


def merged(database: Source, log: Source, scratch: Scratch) -> Path:
    """A copy of the database that holds the log's changes too. SQLite writes to merge, so it sees only copies."""
    scratch.begin_input()
    copy, log_copy = _copied(database, scratch), _copied(log, scratch)
    frames = _frames(log_copy)
    log_copy.rename(f"{copy}-wal")
    try:
        with closing(sqlite3.connect(copy)) as connection:
            connection.execute("PRAGMA trusted_schema = OFF")
            connection.execute("PRAGMA synchronous = OFF")
            _, _, committed = connection.execute("PRAGMA wal_checkpoint").fetchone()
            connection.execute("PRAGMA journal_mode = DELETE")
    except (sqlite3.Error, UnicodeDecodeError) as error:
        raise damaged_log(database) from error
    if committed != frames:  # SQLite drops in silence what is unfinished or fails its checksum
        raise damaged_log(database)
    return copy


def damaged_log(database: Source) -> InputError:
    return InputError(
        database.label,
        "part of the database is in its -wal file, and the two cannot be merged: one is cut short or damaged",
        "Close the program that writes to it, then copy both files again. Or export the database again.",
    )


def _copied(source: Source, scratch: Scratch) -> Path:
    with open_stream(source) as stream:
        return scratch.write(source.label, stream.chunks)


def _frames(log: Path) -> int | None:
    """How many pages the log sets out to hold. None if it ends inside one, or in zeros."""
    if not (size_bytes := log.stat().st_size):
        return 0
    with log.open("rb") as file:
        header = file.read(_HEADER_BYTES)
        frame_bytes, salt = _FRAME_HEADER_BYTES + int.from_bytes(header[8:12]), header[16:24]
        count, rest = divmod(size_bytes - _HEADER_BYTES, frame_bytes)
        if rest:
            return None
        for number in range(count):
            file.seek(_HEADER_BYTES + number * frame_bytes)
            frame = file.read(_FRAME_HEADER_BYTES)
            if frame[8:16] != salt:  # left over from before the log began anew, if it has a checksum at all
                return number if any(frame[16:]) else None
    return count
