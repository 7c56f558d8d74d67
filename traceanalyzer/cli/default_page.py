"""Names the page that a command writes without -o, so that it replaces only an earlier page of the same inputs.

Profilers give every run the same file name, so the name alone cannot tell. Each such page therefore ends in a comment
with a short digest of its inputs' paths. Where NAME.html is another's, the page gets a longer name.
"""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from traceanalyzer.files import write_text

_FOLDER = Path("reports")


@dataclass(frozen=True)
class DefaultPage:
    names: tuple[str, ...]  # without an ending, the preferred one first
    origin: str  # the digest

    @classmethod
    def of_report(cls, files: Sequence[str], own_name: str = "") -> DefaultPage:
        """Name it for the first file, and then for that file's folder too."""
        from traceanalyzer.render.privacy import keeping, scrub

        first = Path(os.path.realpath(files[0]))
        with keeping([own_name]):
            name = "stdin" if files[0] == "-" else scrub(first.name)
        if not os.path.isdir(first):  # noqa: PTH112 - Path.is_dir raises on some errors
            name = Path(re.sub(r"\.(gz|bz2|xz|zst)$", "", name, flags=re.IGNORECASE)).stem.removesuffix(".pt.trace")
        name = f"{name or 'report'}{'-job' if len(files) > 1 else ''}"
        # A folder outside this one may bear a user's name, and pages are forwarded.
        folder = scrub(f"{first.parent.name}/{first.name}").partition("/")[0]
        longer = [f"{folder}-{name}"] if Path.cwd() in first.parent.parents else []
        return cls((name, *longer), _digest(files))

    @classmethod
    def of_comparison(cls, baseline: Sequence[str], candidate: Sequence[str]) -> DefaultPage:
        return cls(("comparison",), _digest(baseline, candidate))

    @classmethod
    def of_history(cls, runs: Sequence[str]) -> DefaultPage:
        return cls(("history",), _digest(runs))

    def save(self, html: str) -> Path:
        """Write the page, and return its path."""
        mark = f"<!-- inputs {self.origin} -->\n"
        *plain, last = (_FOLDER / f"{name}.html" for name in (*self.names, f"{self.names[0]}-{self.origin}"))
        earlier = [path for path in (*plain, last) if _ends_with(path, mark)]
        free = [path for path in plain if not os.path.lexists(path)]
        return write_text([*earlier, *free, last][0], html + mark)


def _digest(*sides: Sequence[str]) -> str:
    """Paths count from the current folder, so that it can be moved with its traces and reports."""
    paths = [sorted(map(_from_here, files)) for files in sides]
    return hashlib.sha256(ascii(paths).encode()).hexdigest()[:8]


def _from_here(file: str) -> str:
    path, here = Path(os.path.realpath(file)), Path.cwd()
    return str(path.relative_to(here) if path.is_relative_to(here) else path)


def _ends_with(path: Path, mark: str) -> bool:
    try:
        with path.open("rb") as file:
            file.seek(-len(mark), os.SEEK_END)
            return file.read() == mark.encode()
    except OSError:
        return False
