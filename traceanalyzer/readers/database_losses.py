"""Signs that a database lacks something, although SQLite reads it without complaint.

Offsets are those of sqlite.org/fileformat2.html.
"""

import struct
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from traceanalyzer import units
from traceanalyzer.readers.content import is_in_wal_mode
from traceanalyzer.readers.cupti import UNNAMED_KERNEL
from traceanalyzer.readers.sqlite.database import HEADER_BYTES, stated_size
from traceanalyzer.trace import Notice, Ops

_PAGE_HEADER_BYTES = {2: 12, 5: 12, 10: 8, 13: 8}  # by the first byte of an interior or a leaf page of a b-tree


def losses(path: Path, ops: Ops) -> Iterator[Notice]:
    """A lossy notice for each sign, given the operations that were read from the database."""
    with path.open("rb") as file:
        header = file.read(HEADER_BYTES)
        is_zeroed = _ends_in_zeros(file, header, path.stat().st_size)
    if is_in_wal_mode(header):
        text = (
            "The database is in WAL mode and came without its -wal file, so its latest rows may be missing. Give both "
            "files, in one folder or archive. If there is no -wal file, mark the database as complete with "
            "`sqlite3 FILE 'PRAGMA journal_mode=DELETE'`."
        )
        yield Notice("missing-wal", text, lossy=True)
    if is_zeroed:
        text = (
            "The database ends in NUL bytes where rows should be, as after a crash or an unfinished copy. Work may "
            "be missing. Copy or export it again."
        )
        yield Notice("zeroed-bytes", text, lossy=True)
    if UNNAMED_KERNEL in ops.names and (count := int((ops.name == ops.names.index(UNNAMED_KERNEL)).sum())):
        text = (
            f"The string table lacks the names of {units.plural(count, 'kernel launch', 'kernel launches')}, so the "
            "file is incomplete. Their time is counted, but steps and findings that depend on kernel names may be "
            "wrong. Export the file again."
        )
        yield Notice("missing-names", text, count, lossy=True)


def _ends_in_zeros(file: BinaryIO, header: bytes, size_bytes: int) -> bool:
    """Whether zeros stand where there must be data. Free pages and the space in an empty table may be zeros."""
    page_bytes, stated_bytes = stated_size(header)
    pages = (stated_bytes or size_bytes) // page_bytes
    free_pages = int.from_bytes(header[36:40])
    for blank_pages, number in enumerate(range(pages - 1, 0, -1)):
        file.seek(number * page_bytes)
        page = file.read(page_bytes)
        if page != bytes(len(page)):
            return _has_zeroed_rows(page)
        if blank_pages >= free_pages:
            return True
    return False


def _has_zeroed_rows(page: bytes) -> bool:
    """Rows fill a page from its end, and no row is all zeros."""
    if page[0] not in _PAGE_HEADER_BYTES:
        return False
    rows, first_row_at = struct.unpack_from(">HH", page, 3)
    if not rows:
        return (first_row_at or 2**16) > len(page)
    pointers = page[_PAGE_HEADER_BYTES[page[0]] :][: 2 * rows]
    places = [place for (place,) in struct.iter_unpack(">H", pointers)]
    return min(places) == 0 or max(places) >= len(page.rstrip(b"\0"))
