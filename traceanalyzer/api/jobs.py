"""Reads the files of a job, merges them, and diagnoses the rank that stands for the rest."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial

from traceanalyzer.api.result import Result
from traceanalyzer.api.roster import doubts, list_ranks
from traceanalyzer.engine.diagnose import Input, diagnose
from traceanalyzer.errors import InputError
from traceanalyzer.measure.job.facts import Rank
from traceanalyzer.measure.kernels.totals import Tables, tables_of
from traceanalyzer.measure.measured import MeasuredTrace
from traceanalyzer.measure.ranks import summary
from traceanalyzer.measure.ranks.members import Roster
from traceanalyzer.measure.ranks.merge import merge
from traceanalyzer.measure.ranks.summary import FileSummary
from traceanalyzer.measure.ranks.tables import Tally
from traceanalyzer.measure.scope import Scope
from traceanalyzer.measure.timeline.catalog import Catalog
from traceanalyzer.measure.timeline.selection import Selection
from traceanalyzer.readers import ReadOptions, Unit, read_unit
from traceanalyzer.readers.jobs import common_name
from traceanalyzer.render.privacy import without_host
from traceanalyzer.settings import Settings
from traceanalyzer.trace import Capture, Trace
from traceanalyzer.trace.successive import chains, joined
from traceanalyzer.wording.job import with_reason

Single = Unit | Trace
Source = Single | tuple[Single, ...]  # several are successive captures of one process

_IN_PROCESS_BYTES = 32 * 2**20  # read in about the time that workers take to start
_IN_PROCESS_FILES = 32
_PACKED = (".gz", ".bz2", ".xz", ".zst", ".nsys-rep", ".qdrep")
_UNPACKED_RATIO = 10  # a rough guess at how much such a file grows when it is read


def analyze_processes(measured: MeasuredTrace, settings: Settings) -> Result:
    """The result for one file. It is a job if several processes are ranks, and not runs summed from a log."""
    trace = measured.trace
    processes, lost = summary.rank_processes(measured)
    if not processes or len(processes) + lost < 2 or trace.capture.runs > 1:
        return Result.of(diagnose(Scope.main(measured), settings.config, Input.of(measured)))
    roster = list_ranks([trace.capture.source], {0: summary.summarize(measured)}, [])
    if not trace.sample and (whole := _as_one_step(roster, settings)):  # a sample is made of steps
        return analyze_processes(MeasuredTrace(trace, whole.selection), whole)
    return _diagnose_job(roster, _MeasuredFiles([trace], settings, {0: measured}), settings)


def analyze_job(
    sources: Sequence[Source], settings: Settings, spoiled: Sequence[tuple[str, InputError]] = ()
) -> Result:
    """The result for the files of one job. `spoiled` are further ones, already known to be unreadable."""
    labels = [_label(source) for source in sources]
    files: dict[int, FileSummary] = {}
    errors: dict[int, InputError] = {}
    tally = Tally()
    for place, outcome in _summaries(sources, labels, settings):
        if isinstance(outcome, InputError):
            errors[place] = outcome
        else:
            files[place] = outcome[0]
            tally.add(outcome[1])
        if settings.read.progress:
            settings.read.progress(f"Read {len(files) + len(errors):,} of {len(sources):,} files")
    if not files:
        raise errors[min(errors)]
    processes = chains({place: files[place].origin if place in files else None for place in range(len(sources))})
    if len(processes) < len(sources):
        return _analyze_joined(
            [_together([sources[place] for place in places]) for places in processes], settings, spoiled
        )
    failures = [(labels[place], errors[place]) for place in sorted(errors)]
    failures += spoiled
    roster = list_ranks(labels, dict(sorted(files.items())), [(label, error.cause) for label, error in failures])
    if whole := _as_one_step(roster, settings):
        return analyze_job(sources, whole, spoiled)

    measured = _MeasuredFiles(sources, settings, {})
    name = common_name([without_host(files[place].capture.source) for place in sorted(files)])
    if roster.members:
        return _diagnose_job(roster, measured, settings, tally.tables(), name)
    # No kernel ran anywhere, which any one file explains.
    scope = Scope.main(measured.of(max(sorted(files), key=lambda place: files[place].lost)))
    given = Input(_of_whole_job(scope.trace.capture, name, roster), tally.tables(), tuple(roster.notices))
    return Result.of(diagnose(scope, settings.config, given))


def _as_one_step(roster: Roster, settings: Settings) -> Settings | None:
    """The settings under which each rank's whole capture is judged, if the ranks need that to be compared."""
    selection = settings.selection
    if selection.as_one_step or selection.phase or not roster.steps_disagree:
        return None
    return replace(settings, selection=replace(selection, as_one_step=True))


def _together(sources: list[Source]) -> Source:
    return tuple(part for source in sources for part in _parts(source)) if len(sources) > 1 else sources[0]


def _analyze_joined(sources: list[Source], settings: Settings, spoiled: Sequence[tuple[str, InputError]]) -> Result:
    if len(sources) > 1 or spoiled:
        return analyze_job(sources, settings, spoiled)
    return analyze_processes(MeasuredTrace(_read(sources[0], settings.read), settings.selection), settings)


def _parts(source: Source) -> tuple[Single, ...]:
    return source if isinstance(source, tuple) else (source,)


def _label(source: Source) -> str:
    first = _parts(source)[0]
    return first.label if isinstance(first, Unit) else first.capture.source


def _summaries(
    sources: Sequence[Source], labels: Sequence[str], settings: Settings
) -> Iterator[tuple[int, tuple[FileSummary, Tables] | InputError]]:
    from traceanalyzer import workers

    options = replace(settings.read, progress=None)
    task = partial(_summarize, options=options, selection=settings.selection, files=len(sources))
    in_process = not settings.scheduler and (
        (settings.jobs or workers.default_jobs()) == 1 or _quick(sources, settings)
    )
    if in_process:
        for place, source in enumerate(sources):
            try:
                yield place, task(source)
            except InputError as error:
                yield place, InputError(error.source, error.cause, error.hint)  # the traceback would keep the trace
        return
    with closing(workers.run_tasks(task, sources, jobs=settings.jobs, scheduler=settings.scheduler)) as outcomes:
        for place, outcome in outcomes:
            if isinstance(outcome, workers.Done):
                yield place, outcome.value
            elif outcome.kind is workers.Failure.FAULT:
                raise RuntimeError(f"{labels[place]}: {outcome.reason}\n{outcome.details}")
            else:
                yield place, outcome.error or InputError(labels[place], outcome.reason)


def _quick(sources: Sequence[Source], settings: Settings) -> bool:
    """Whether workers would cost more than they save."""
    units = [part for source in sources for part in _parts(source) if isinstance(part, Unit)]
    size = 0
    for path in (path for unit in units for path in unit.paths):
        ratio = _UNPACKED_RATIO if path.suffix.lower() in _PACKED else 1
        with suppress(OSError):
            size += os.path.getsize(path) * ratio  # noqa: PTH202
    small = len(units) <= _IN_PROCESS_FILES and size <= _IN_PROCESS_BYTES
    return not units or (small and not settings.jobs)


class _MeasuredFiles:
    """The files that are read again in full."""

    def __init__(self, sources: Sequence[Source], settings: Settings, known: dict[int, MeasuredTrace]) -> None:
        self._sources, self._settings, self._known = sources, settings, known

    def of(self, file: int) -> MeasuredTrace:
        if file not in self._known:
            trace = _read(self._sources[file], self._settings.read)
            self._known[file] = MeasuredTrace(trace, self._settings.selection)
        return self._known[file]


def _diagnose_job(
    roster: Roster, files: _MeasuredFiles, settings: Settings, tables: Tables | None = None, name: str | None = None
) -> Result:
    """The job's result, from a full reading of the ranks that it shows. `tables` and `name` are of several files."""
    job = with_reason(merge(roster))
    if settings.read.progress:
        settings.read.progress("Analyzing")

    def measured_of(rank: Rank) -> MeasuredTrace:
        return files.of(next(member.file for member, own in zip(roster.members, job.ranks, strict=True) if own is rank))

    scopes = {}
    (judged_role, judged_rank), *others = job.shown.items()
    measured = measured_of(judged_rank)
    for role, rank in others:
        other = measured_of(rank)
        scopes[role] = Scope(other, other.busiest(rank.process), slowest_of=job if job.waiting else None)
    if device := measured.busiest(judged_rank.process):
        measured.measure_ahead(device)
    judged = Scope(measured, device, job=job, slowest_rank=scopes.get("slowest"))
    capture = _of_whole_job(judged.trace.capture, name, roster) if name else judged.trace.capture
    given = Input(capture, tables or measured.tables, (*roster.notices, *doubts(roster, job)))
    return Result.of(diagnose(judged, settings.config, given), {judged_role: judged} | scopes)


def _of_whole_job(capture: Capture, name: str, roster: Roster) -> Capture:
    return replace(capture, source=name, rank=None, world_size=roster.world_size)


def _read(source: Source, options: ReadOptions) -> Trace:
    traces = [part if isinstance(part, Trace) else read_unit(part, options) for part in _parts(source)]
    if len(traces) == 1:
        return traces[0]
    return joined(traces, common_name([without_host(trace.capture.source) for trace in traces]))


def _summarize(source: Source, options: ReadOptions, selection: Selection, files: int) -> tuple[FileSummary, Tables]:
    """The task of a worker: all that is kept of one file."""
    trace = _read(source, options)
    if selection.device is not None and not (trace.ops.device == selection.device).any():
        return FileSummary(trace.capture, trace.notices, (), 0, None), tables_of(trace, Catalog(trace.ops))
    measured = MeasuredTrace(trace, selection)
    return summary.summarize(measured, files), measured.tables
