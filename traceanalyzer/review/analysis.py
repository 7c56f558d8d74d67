"""The task that a worker runs: from one file or archive to its entries and their outputs."""

from __future__ import annotations

import errno
import os
import tempfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from traceanalyzer import readers
from traceanalyzer.audience import addressing_senders
from traceanalyzer.errors import InputError
from traceanalyzer.readers import Unit
from traceanalyzer.readers.gather import printable
from traceanalyzer.render.privacy import keeping, scrub_member, scrub_own_name
from traceanalyzer.review.options import Options
from traceanalyzer.review.records import FAILED, REPORT, SYSTEM, Entry
from traceanalyzer.review.store import write_durably
from traceanalyzer.workers import Done, Failed, limits_delegated, open_runner, report_stage
from traceanalyzer.workers.protocol import unpacked

if TYPE_CHECKING:
    from traceanalyzer.readers.jobs import Recorded

Skipped = list[tuple[str, InputError]]


@dataclass(frozen=True)
class Request:
    paths: tuple[Path, ...]  # absolute
    names: tuple[str, ...]  # what the report calls them: no folders, and never a place on the disk
    staged: Path  # the folder to make for the outputs
    options: Options


def entries_of(request: Request, outcome: Done[list[Entry]] | Failed) -> list[Entry]:
    if isinstance(outcome, Done):
        return outcome.value
    return [replace(Entry.failed(outcome), files=list(range(len(request.paths))))]


@addressing_senders()
def analyze(request: Request) -> list[Entry]:
    """Entry number N has its outputs in `request.staged`, as N.html and so on."""
    if not request.staged.parent.is_dir() or not all(path.is_file() for path in request.paths):
        reason = (
            "The worker could not find the file. The operator must give every worker of the cluster access to the "
            "traces and the output folder."
        )
        return [Entry(FAILED, list(range(len(request.paths))), reason=reason, failure=SYSTEM)]
    options = replace(request.options.settings().read, progress=lambda _: report_stage("Unpacking"))
    report_stage("Reading")
    with _private_cache(), readers.open_inputs(request.paths, options) as inputs:
        names = _Names(request)
        units = [names.renamed(unit) for unit in inputs.units]
        skipped = [(names.short(label), error) for label, error in inputs.skipped]
        if len(units) == 1:
            entries = [names.placed(_report(request, skipped, (0, units)), units)]
        else:
            entries = [names.placed(entry, group) for group, entry in _several(request, units, skipped)]
    return entries + [names.placed(Entry.refused(error), [Unit(label, "", ())]) for label, error in skipped]


def _several(request: Request, units: list[Unit], skipped: Skipped) -> Iterator[tuple[list[Unit], Entry]]:
    """Each trace or job of an archive has a worker and limits of its own, so that it can cost only its own row."""
    from traceanalyzer.readers.jobs import Recorded, group_units

    with limits_delegated(), open_runner() as runner:

        def run(function: Callable[[Any], object], item: object) -> Done[Any] | Failed:
            return unpacked(runner.run(uuid.uuid4().hex, request.options.task(function, item)))

        def recorded(unit: Unit) -> Recorded:
            outcome = run(partial(_recorded_rank, request.options), unit)
            return outcome.value if isinstance(outcome, Done) else Recorded()

        groups = group_units(units, recorded=recorded)
        for number, group in enumerate(groups):
            report_stage(f"Analyzing {number + 1:,} of {len(groups):,}")
            outcome = run(partial(_report, request, skipped if len(group) > 1 else []), (number, group))
            yield group, outcome.value if isinstance(outcome, Done) else Entry.failed(outcome)


def _recorded_rank(options: Options, unit: Unit) -> Recorded:
    from traceanalyzer.readers.jobs import read_recorded

    return read_recorded(unit, options.settings().read)


@addressing_senders()  # again, since it may run in a worker of its own
def _report(request: Request, skipped: Skipped, numbered: tuple[int, list[Unit]]) -> Entry:
    from traceanalyzer.api.analysis import analyze_with
    from traceanalyzer.api.jobs import analyze_job
    from traceanalyzer.api.sampler import Sampler
    from traceanalyzer.review import outputs

    (number, units), settings = numbered, request.options.settings()
    try:
        if len(units) > 1:
            result = analyze_job(units, settings, skipped)
        else:
            sampler = Sampler(settings.selection)
            result = analyze_with(
                readers.read_unit(units[0], replace(settings.read, sampler=sampler)), settings, sampler
            )
    except InputError as error:
        return Entry.refused(error)
    report_stage("Writing the report")
    texts = outputs.rendered(result)
    try:
        request.staged.mkdir(exist_ok=True)
        for ending, text in texts.items():
            write_durably(request.staged / f"{number}{ending}", text)
    except OSError as error:
        hint = " Try again once the operator has made room." if error.errno in (errno.ENOSPC, errno.EDQUOT) else ""
        return Entry(FAILED, reason=f"Its report cannot be written ({error.strerror}).{hint}", failure=SYSTEM)
    return Entry(REPORT, diagnosis=outputs.diagnosis(result), own_name=scrub_own_name(result.capture.own_name))


@contextmanager
def _private_cache() -> Iterator[None]:
    """A sender's converted report must not outlive its upload in the operator's cache. Only workers come here."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        os.environ["TRACEANALYZE_CACHE"] = folder
        yield


class _Names:
    """The readers' labels start with a path on this machine, which no report or catalogue should hold."""

    def __init__(self, request: Request) -> None:
        self._given = [printable(str(path)) for path in request.paths]
        self._names = request.names
        self._origins: dict[str, tuple[int, str]] = {}  # the file and the member, by short label

    def short(self, label: str) -> str:
        """A member goes by its name in the archive, so that a copy under another name is grouped alike."""
        place = max(range(len(self._given)), key=lambda n: label.startswith(self._given[n]) * len(self._given[n]))
        member = label.removeprefix(self._given[place]).removeprefix("/")
        short = member or self._names[place]
        self._origins[short] = (place, member)
        return short

    def renamed(self, unit: Unit) -> Unit:
        label, labels = self.short(unit.label), tuple(map(self.short, unit.labels))
        return replace(unit, label=label, name=label.rpartition("/")[2], labels=labels)

    def placed(self, entry: Entry, units: list[Unit]) -> Entry:
        origins = [self._origins[label] for unit in units for label in unit.labels or [unit.label]]
        with keeping([entry.own_name]):
            members = [scrub_member(member) for _, member in origins if member]
        member = members[0] if members else ""
        if members and len(units) > 1:
            from traceanalyzer.readers.jobs import common_name

            member = common_name(members)
        files = list(dict.fromkeys(place for place, _ in origins))
        return replace(entry, files=files, member=member, members=members if len(members) > 1 else [])
