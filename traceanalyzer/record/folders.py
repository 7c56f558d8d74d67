"""Gives each run a folder of its own, so that it neither replaces an earlier recording nor is mistaken for one.

A recording holds the program's environment, with any secret in it. So before the program starts, the folder is closed
to other users and ignored by git.
"""

import re
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from traceanalyzer.errors import InputError
from traceanalyzer.readers.grouping import natural_order

_REPORT_ENDINGS = (".nsys-rep", ".qdrep")
_PRIVATE = 0o700
_IGNORE_ALL = b"# A recording holds the environment, with any secret in it.\n*\n"


def next_folder(into: Path) -> Path:
    """Return the path run-N, where N is one more than the highest run number in `into`."""
    matches = (re.fullmatch(r"run-([0-9]+)", path.name) for path in into.glob("run-*"))
    return into / f"run-{max((int(match[1]) for match in matches if match), default=0) + 1}"


def files_of(folder: Path, stem: str | None) -> list[Path]:
    """List one rank's files, or every rank's if `stem` is None. Hidden files are left out."""
    prefix = f"{stem}." if stem else ""
    found = (path for path in folder.glob("[!.]*") if path.name.startswith(prefix))
    return sorted(found, key=lambda path: natural_order(path.name))


def reports_in(folder: Path, stem: str | None) -> list[Path]:
    return [path for path in files_of(folder, stem) if path.suffix in _REPORT_ENDINGS]


def make_folder(into: Path, name: str | None) -> Path:
    """Create the folder `name`, or else a new numbered one. A named folder may exist already, since ranks share it."""
    try:
        into.mkdir(parents=True, exist_ok=True)
        if name:
            (into / name).mkdir(_PRIVATE, exist_ok=True)
            return into / name
        while True:
            with suppress(FileExistsError):  # another run took that number just now
                (folder := next_folder(into)).mkdir(_PRIVATE)
                return folder
    except OSError as error:
        raise _unwritable(into, error) from error


@contextmanager
def claimed(folder: Path, stem: str | None, *, shared: bool) -> Iterator[None]:
    """Reserve `stem` in the folder while it is recorded, so that two runs cannot write the same files.

    A folder that is not `shared` between ranks must hold no recording at all. On exit, the new files are made private.
    """
    marker = folder / f".{stem or 'job'}.recording"
    taken = InputError(str(folder), "holds a recording already", "Choose another --name, or leave it out.")
    if files_of(folder, stem if shared else None):
        raise taken
    try:
        marker.touch(exist_ok=False)
    except OSError as error:
        raise (taken if isinstance(error, FileExistsError) else _unwritable(folder, error)) from error
    try:
        _protect(folder)
        yield
    finally:
        for path in files_of(folder, stem):
            make_private(path)
        with suppress(OSError):
            marker.unlink()
            if not shared:
                _remove_if_unused(folder)


def make_private(path: Path) -> None:
    """Close a file to other users, so that a copy of it outside its folder is closed too."""
    with suppress(OSError):  # if this fails, the private folder still protects the file
        _close_to_others(path)


def _close_to_others(path: Path) -> None:
    mode = stat.S_IMODE(path.stat().st_mode)
    if sys.platform != "win32" and mode & 0o077:
        path.chmod(mode & ~0o077)


def _protect(folder: Path) -> None:
    try:
        _close_to_others(folder)  # a named folder may have existed with wider permissions
    except OSError as error:
        cause = f"cannot be made private ({error.strerror}), and a recording holds your environment variables"
        raise InputError(str(folder), cause, "Choose another place with --into.") from error
    try:
        # Append, since other ranks or the user may have written to it.
        with (folder / ".gitignore").open("a+b") as file:
            file.seek(0)
            earlier = file.read()
            if not earlier.endswith(_IGNORE_ALL):
                file.write(b"\n" + _IGNORE_ALL if earlier else _IGNORE_ALL)
    except OSError as error:
        raise _unwritable(folder, error) from error


def _remove_if_unused(folder: Path) -> None:
    ignore = folder / ".gitignore"
    if list(folder.iterdir()) == [ignore] and ignore.read_bytes() == _IGNORE_ALL:
        ignore.unlink()
    folder.rmdir()  # only if it is empty


def _unwritable(folder: Path, error: OSError) -> InputError:
    return InputError(str(folder), f"cannot be written ({error.strerror})", "Choose another place with --into.")
