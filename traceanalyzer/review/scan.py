"""Lists every file of a folder, and hashes those that are new or have changed."""

from __future__ import annotations

import hashlib
import os
import stat
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from traceanalyzer.readers.grouping import natural_order
from traceanalyzer.review.catalog import Catalog
from traceanalyzer.review.records import FAILED, SKIPPED, SYSTEM, Entry

CHANGED = Entry(
    FAILED, reason="The file changed or vanished while it was read. Run again once it is complete.", failure=SYSTEM
)

_SETTLED_NS = 2 * 10**9  # some file systems' clocks are this coarse, so a younger file could change unseen
_SAVE_EVERY_S = 1
# A file may have been swapped for a pipe or a link since we looked.
_CAREFULLY = getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_NOFOLLOW", 0)

Progress = Callable[[str, int, int], None]
"""Is told the stage, and how many files of how many it has done."""


@dataclass(frozen=True)
class File:
    name: str  # within the folder, with forward slashes; not always valid text
    path: Path  # with links resolved
    stamp: str = ""
    settled: bool = False
    content: str = ""
    problem: Entry | None = None  # why it is not analyzed

    def unchanged(self) -> bool:
        try:
            return _stamp(self.path.lstat()) == self.stamp
        except OSError:
            return False


def scan(folder: Path, output: Path, catalog: Catalog, progress: Progress) -> list[File]:
    """Both folders are resolved paths."""
    files = sorted(_walk(folder, output), key=lambda file: natural_order(file.name))
    known, fresh, saved_at = catalog.hashes(), {}, time.monotonic()
    for place, file in enumerate(files):
        stamp, content = known.pop(_key(file), ("", ""))
        if file.problem:
            continue
        if stamp == file.stamp:
            files[place] = replace(file, content=content)
            continue
        progress("Hashing", place, len(files))
        file = files[place] = _hashed(file)
        if file.content and file.settled:
            fresh[_key(file)] = (file.stamp, file.content)
        if time.monotonic() > saved_at + _SAVE_EVERY_S:
            catalog.add_hashes(fresh)
            fresh, saved_at = {}, time.monotonic()
    catalog.add_hashes(fresh)
    catalog.remove("files", known)
    return files


def _key(file: File) -> bytes:
    """A name may hold a host's, and the catalogue is forwarded with the reports."""
    return hashlib.sha256(os.fsencode(file.name)).digest()


def _walk(folder: Path, output: Path) -> Iterator[File]:
    waiting = [folder]
    while waiting:
        parent = waiting.pop()
        try:
            paths = list(parent.iterdir())
        except OSError as error:
            yield File(f"{parent.relative_to(folder).as_posix()}/", parent, problem=_unreadable(error))
            continue
        for path in paths:
            name = path.relative_to(folder).as_posix()
            try:
                if not _is_link(path) and path.is_dir():
                    waiting += [] if path.samefile(output) else [path]
                else:
                    yield _examined(name, path, folder, output)
            except OSError as error:
                yield File(name, path, problem=_unreadable(error))


def _is_link(path: Path) -> bool:
    """A junction on Windows is a link too."""
    status = path.lstat()
    return stat.S_ISLNK(status.st_mode) or getattr(status, "st_reparse_tag", 0) == 0xA0000003


def _examined(name: str, path: Path, folder: Path, output: Path) -> File:
    def skipped(reason: str) -> File:
        return File(name, path, problem=Entry(SKIPPED, reason=reason))

    if _is_link(path):
        path = Path(os.path.realpath(path))
        # An uploader's link could otherwise put any file of this machine into a reply.
        if not path.is_relative_to(folder) or (path.is_relative_to(output) and output.is_relative_to(folder)):
            return skipped("This link leads out of the folder, so it was not followed.")
        if not path.exists():
            return skipped("This link leads nowhere.")
        if path.is_dir():
            return skipped("This is a link to a folder, whose files are listed under their real path.")
    if not stat.S_ISREG((status := path.lstat()).st_mode):
        return skipped("This is a pipe, a socket or a device, not a file.")
    return File(name, path, _stamp(status), settled=abs(time.time_ns() - status.st_mtime_ns) > _SETTLED_NS)


def _hashed(file: File) -> File:
    try:
        with open(file.path, "rb", opener=lambda path, flags: os.open(path, flags | _CAREFULLY)) as stream:
            regular = stat.S_ISREG(os.fstat(stream.fileno()).st_mode)
            content = hashlib.file_digest(stream, "sha256").hexdigest() if regular else ""
    except OSError as error:
        return replace(file, problem=_unreadable(error))
    return replace(file, content=content) if content and file.unchanged() else replace(file, problem=CHANGED)


def _stamp(status: os.stat_result) -> str:
    """The change time catches a copy that kept the size and the modification time."""
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}:{status.st_ino}"


def _unreadable(error: OSError) -> Entry:
    if isinstance(error, FileNotFoundError):
        return CHANGED
    return Entry(FAILED, reason=f"It cannot be read ({error.strerror}). Check its permissions.", failure=SYSTEM)
