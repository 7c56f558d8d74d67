"""The files that SQLite keeps beside a database while it writes. Only their names say which database they are of."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from traceanalyzer.errors import InputError, NotAProfile
from traceanalyzer.readers.containers.scratch import Scratch
from traceanalyzer.readers.containers.streams import open_stream, system_errors
from traceanalyzer.readers.content import Content, is_in_wal_mode
from traceanalyzer.readers.gather import File
from traceanalyzer.readers.source import Source

_WAL, _JOURNAL = "-wal", "-journal"
_ENDINGS = (_WAL, _JOURNAL, "-shm")  # the last is an index of the log, which SQLite makes anew
_COMPRESSION = re.compile(r"\.(?:gz|bz2|xz|zst)$", re.IGNORECASE)


def side_names(database: str) -> Iterator[tuple[str, str]]:
    """The ending and the name of each side file that a database may have. Either may have been compressed."""
    plain = _COMPRESSION.sub("", database)
    for ending in _ENDINGS:
        for name in dict.fromkeys([database + ending, plain + ending, plain + ending + database[len(plain) :]]):
            yield ending, name


def with_side_files(files: list[File], scratch: Scratch) -> tuple[list[File], dict[str, InputError]]:
    """The files, with each database made whole or given an error; and by label, the side files that this used up."""
    by_label = {file.source.label: file for file in files}
    used: dict[str, InputError] = {}
    databases: dict[str, File] = {}
    for file in (file for file in files if file.content is Content.SQLITE):
        label = file.source.label
        given = {ending: by_label[name] for ending, name in side_names(label) if name in by_label}
        given = {ending: side for ending, side in given.items() if side.content is not Content.SQLITE}
        for side in given.values():
            cause = f"this is a side file of the database {file.source.name}, and is read together with it"
            used[side.source.label] = NotAProfile(side.source.label, cause)
        try:
            with system_errors(label):
                path = _whole(file.source, _beside(file.source) | given, scratch)
            databases[label] = replace(file, source=replace(file.source, path=path))
        except InputError as error:
            databases[label] = replace(file, content=None, error=error)
    kept = [file for file in files if file.source.label not in used]
    return [databases[f.source.label] if f.content is Content.SQLITE else _refused_if_alone(f) for f in kept], used


def _beside(database: Source) -> dict[str, File]:
    """The side files on the disk, also where a link to the database leads. As in SQLite, they are never links."""
    found = {}
    for place in dict.fromkeys([database.path, database.path.resolve()]):
        for ending, name in side_names(place.name):
            source = Source(place.with_name(name), database.label + ending)
            if ending in (_WAL, _JOURNAL) and _is_plain_file(source.path):
                with open_stream(source) as stream:
                    found[ending] = File(source, False, stream.content)
    return found


def _is_plain_file(path: Path) -> bool:
    try:
        return path.is_file() and not path.is_symlink()
    except OSError:  # the name is too long with the ending
        return False


def _whole(database: Source, sides: dict[str, File], scratch: Scratch) -> Path:
    """The database as it is, or a copy with its log merged."""
    journal, log = sides.get(_JOURNAL), sides.get(_WAL)
    if journal and journal.content in (Content.SQLITE_JOURNAL, None):  # None if it cannot be read
        raise InputError(
            database.label,
            "the database is half written: its -journal file shows that the writer stopped early or still runs",
            "Wait for the writer to finish, or export it again.",
        )
    if log is None:
        return database.path
    with open_stream(database) as stream:
        if not is_in_wal_mode(stream.head):  # the log is of an earlier database of this name
            return database.path
    from traceanalyzer.readers.containers import wal

    if log.content is Content.EMPTY:  # an archive's empty member has no file
        return wal.merged(database, replace(log.source, path=scratch.write(log.source.label, [])), scratch)
    if log.content is not Content.SQLITE_WAL:
        raise wal.damaged_log(database)
    return wal.merged(database, log.source, scratch)


def _refused_if_alone(file: File) -> File:
    if file.content not in (Content.SQLITE_WAL, Content.SQLITE_JOURNAL):
        return file
    cause = "this is the -wal or -journal file of a SQLite database, without the database"
    return replace(file, error=NotAProfile(file.source.label, cause, "Give the database, with this file beside it."))
