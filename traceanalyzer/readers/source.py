"""What a reader is given: one plain local file, and the options for reading it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from traceanalyzer.readers.limits import Limits

if TYPE_CHECKING:
    from traceanalyzer.trace.long_file import Sampling


@dataclass(frozen=True)
class Source:
    path: Path  # already unpacked; never written to
    label: str  # how messages name it: the path as the user gave it, or "upload.zip/rank0.sqlite"

    @property
    def name(self) -> str:
        """The file's name without folders, which may hold a user's name."""
        return self.label.replace("\\", "/").rpartition("/")[2]


def _nothing() -> None:
    pass


@dataclass(frozen=True)
class ReadOptions:
    run: int | None = None  # which run of a log that holds several, from 1; None sums them
    limits: Limits = field(default_factory=Limits)
    nsys: Path | None = None  # the program that converts .nsys-rep files; None looks for one
    convert: bool = True  # false never starts nsys or ncu
    # Python code worth running beside a long read that mostly waits for SQLite. Other reads do not call it.
    while_waiting: Callable[[], None] = field(default=_nothing, compare=False)
    progress: Callable[[str], None] | None = field(default=None, compare=False)  # told of each slow stage
    sampler: Sampling | None = field(default=None, compare=False)  # None reads every file whole
