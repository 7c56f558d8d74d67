"""What the catalogue remembers."""

from __future__ import annotations

import errno
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from traceanalyzer.errors import InputError, NotAProfile
from traceanalyzer.render.privacy import scrub
from traceanalyzer.review.options import digest_of
from traceanalyzer.units import capitalized
from traceanalyzer.workers import Failed, Failure

REPORT, FAILED, SKIPPED = "report", "failed", "skipped"
SYSTEM = "system"  # a failure that says nothing about the content, such as a full disk

_HINTS = {
    Failure.LIMIT: "Record a shorter run, or ask the operator to raise the limit.",
    Failure.FAULT: "Please report it.",
}


@dataclass(frozen=True)
class Entry:
    """One trace or job, or one file that is neither. It holds no path of this machine."""

    status: str
    files: list[int] = field(default_factory=lambda: [0])  # which of the files that were analyzed together
    member: str = ""  # its place in an archive
    members: list[str] = field(default_factory=list)  # all that it was read from there, if several
    reason: str = ""  # why there is no report
    failure: str | None = None  # a `Failure`, or SYSTEM
    details: str = ""  # the traceback of a fault of ours
    diagnosis: dict[str, Any] | None = None  # see `outputs.diagnosis`
    own_name: str = ""  # see `Capture.own_name`

    @classmethod
    def refused(cls, error: InputError) -> Entry:
        reason = capitalized(scrub(str(InputError("", error.cause, error.hint))))
        if isinstance(error, NotAProfile):
            return cls(SKIPPED, reason=reason)
        # Decompressors raise OSError without a number, and a damaged zip can ask for an invalid seek.
        by_system = isinstance(error.__cause__, OSError) and error.__cause__.errno not in (None, errno.EINVAL)
        return cls(FAILED, reason=reason, failure=SYSTEM if by_system else Failure.INPUT.value)

    @classmethod
    def failed(cls, outcome: Failed) -> Entry:
        if outcome.error:
            return cls.refused(outcome.error)
        reason = f"{capitalized(outcome.reason)}. {_HINTS.get(outcome.kind, '')}".rstrip()
        return cls(FAILED, reason=scrub(reason), failure=outcome.kind.value, details=scrub(outcome.details))


@dataclass(frozen=True)
class Analysis:
    key: str  # of the next three
    subject: str  # see `subject_of`
    version: str
    settings: str
    limits: str  # of time and memory, which matter only to what failed under them
    entries: list[Entry]

    @property
    def reports(self) -> int:
        return sum(entry.status == REPORT for entry in self.entries)


@dataclass(frozen=True)
class Upload:
    id: str
    name: str  # the sender's, and only ever text
    content: str
    size_bytes: int
    received: str  # ISO 8601, in UTC

    @property
    def subject(self) -> str:
        return subject_of([self.content], [self.name])


@dataclass(frozen=True)
class Refused:
    """A file that the server did not take. Nothing else of it is kept."""

    id: str
    name: str
    reason: str
    received: str


@dataclass(frozen=True)
class Indexed:
    """An analysis that the index lists, and its files' names within the reviewed folder, without hosts."""

    key: str
    names: tuple[str, ...]


@dataclass(frozen=True)
class Reviewed:
    """A folder whose files the index lists. Releases before 0.3.0 noted neither its title nor its places."""

    title: str
    places: tuple[str, ...]  # digests of its paths, since the catalogue is forwarded with the reports
    indexed: tuple[Indexed, ...]


def subject_of(contents: Sequence[str], names: Sequence[str]) -> str:
    """Stands for what is analyzed. A report bears its files' names, so a copy under another name is another subject."""
    return digest_of([contents, names])
