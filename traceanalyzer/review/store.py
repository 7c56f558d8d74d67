"""The output folder. Files are finished in `.partial`, then moved into place, and only then catalogued."""

from __future__ import annotations

import os
import re
import secrets
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from traceanalyzer.errors import InputError
from traceanalyzer.files import is_our_output
from traceanalyzer.review.catalog import Catalog
from traceanalyzer.review.options import Options
from traceanalyzer.review.records import FAILED, REPORT, SYSTEM, Analysis, Entry
from traceanalyzer.version import __version__
from traceanalyzer.workers import Failure

CATALOG, INDEX, REPORTS, ORIGINALS, _PARTIAL = "catalog.sqlite", "index.html", "reports", "originals", ".partial"
PAGE, REPLY, DATA, DIGEST = ".html", ".md", ".json", ".digest.json"


def output_name(key: str, number: int, ending: str) -> str:
    """Within the store, as a link would have it."""
    return f"{REPORTS}/{key}/{number}{ending}"


class Store:
    def __init__(self, folder: Path, catalog: Catalog, staging: Path) -> None:
        self.folder = folder
        self.catalog = catalog
        self._staging = staging

    def original(self, content: str) -> Path:
        return self.folder / ORIGINALS / content

    def new_staging_path(self) -> Path:
        return self._staging / secrets.token_hex(8)

    def current(self, subject: str, options: Options, retry_failed: bool = False) -> Analysis | None:
        """The analysis that another try would only repeat, if there is one."""
        if not (analysis := self.catalog.analysis(options.key(subject))):
            return None
        for number, entry in enumerate(analysis.entries):
            if entry.status == REPORT:
                names = (output_name(analysis.key, number, ending) for ending in (PAGE, REPLY, DATA, DIGEST))
                stale = not all((self.folder / name).is_file() for name in names)
            elif entry.failure in (Failure.LIMIT, Failure.DIED):
                stale = analysis.limits != options.limits
            else:
                stale = entry.failure == SYSTEM
            if stale or (retry_failed and entry.status == FAILED):
                return None
        return analysis

    def record(self, subject: str, options: Options, entries: list[Entry], staged: Path) -> Analysis:
        analysis = Analysis(options.key(subject), subject, __version__, options.fingerprint, options.limits, entries)
        target = self.folder / REPORTS / analysis.key
        self.catalog.remove("analyses", [analysis.key])
        remove(target)
        if any(entry.status == REPORT for entry in entries):
            with _write_errors(self.folder):
                target.parent.mkdir(exist_ok=True)
                staged.rename(target)
        self.catalog.add_analysis(analysis)
        return analysis

    def prune(self) -> None:
        """Delete the results that neither the index nor an upload needs. No upload is ever deleted here."""
        analyses, uploads = self.catalog.analyses(), self.catalog.uploads()
        indexed = {listed.key for folder in self.catalog.reviewed() for listed in folder.indexed}
        wanted = {upload.subject for upload in uploads} | {subject for key, subject, _ in analyses if key in indexed}
        kept = indexed | {key for key, subject, version in analyses if subject in wanted and version == __version__}
        kept |= set(self.catalog.held().values())
        self.catalog.remove("analyses", [key for key, _, _ in analyses if key not in kept])
        for path in (self.folder / REPORTS).glob("*"):
            if path.name not in kept and re.fullmatch("[0-9a-f]{24}", path.name):
                remove(path)

    def unlisted_originals(self) -> list[Path]:
        """Return the uploads on the disk that the catalogue lacks, as after it was lost or restored, oldest first."""
        listed = {upload.content for upload in self.catalog.uploads()}
        found = [path for path in _originals(self.folder) if path.name not in listed]
        return sorted(found, key=lambda path: path.stat().st_mtime_ns)


def _originals(folder: Path) -> list[Path]:
    return [
        path for path in (folder / ORIGINALS).glob("*") if re.fullmatch("[0-9a-f]{64}", path.name) and path.is_file()
    ]


@contextmanager
def open_store(folder: Path) -> Iterator[Store]:
    folder = folder.absolute()
    with ExitStack() as stack:
        with _write_errors(folder):
            is_ours = (folder / CATALOG).exists() or (is_our_output(folder / INDEX) and _originals(folder))
            if (folder / INDEX).exists() and not is_ours:
                raise InputError(
                    str(folder), f"it has an {INDEX} but no review catalogue", "Choose another folder with -o."
                )
            folder.mkdir(parents=True, exist_ok=True)
            stack.enter_context(_sole_use(folder))
            catalog = stack.enter_context(closing(Catalog(folder / CATALOG)))
            remove(folder / _PARTIAL)
            stack.callback(remove, folder / _PARTIAL)
            (folder / _PARTIAL).mkdir(exist_ok=True)
        yield Store(folder, catalog, folder / _PARTIAL)


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path, ignore_errors=True)
    else:
        with suppress(OSError):  # Windows keeps a file that is open, and the next pruning takes it
            path.unlink()


def write_durably(path: Path, text: str) -> None:
    """On the disk before the catalogue says so, even if the power then fails."""
    with path.open("wb") as file:
        file.write(text.encode(errors="replace"))
        file.flush()
        os.fsync(file.fileno())


@contextmanager
def _sole_use(folder: Path) -> Iterator[None]:
    """SQLite's lock works on every system, and ends with the process however that ends."""
    try:
        lock = sqlite3.connect(folder / ".lock", timeout=0, isolation_level=None)
    except sqlite3.Error as error:
        raise OSError(str(error)) from error
    with closing(lock):
        try:
            lock.execute("PRAGMA journal_mode = MEMORY")
            lock.execute("BEGIN EXCLUSIVE")
        except sqlite3.Error as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                raise OSError(str(error)) from error
            hint = "Wait for it or stop it, or choose another folder with -o."
            raise InputError(str(folder), "another review or server is using this folder", hint) from error
        yield


@contextmanager
def _write_errors(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = f"cannot be written ({error.strerror or error})"
        raise InputError(str(folder), cause, "Choose another folder with -o.") from error
