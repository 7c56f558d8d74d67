"""The gate's public functions. Each run is reduced to its digest at once, so one trace is in memory at a time."""

import gc
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from os import PathLike, fspath

from msgspec import structs

from traceanalyzer import readers
from traceanalyzer.api.analysis import File, analyze_with
from traceanalyzer.api.comparison import Comparison, comparison_of
from traceanalyzer.api.counter_reports import CountedSides
from traceanalyzer.api.result import Result
from traceanalyzer.config import Config
from traceanalyzer.errors import InputError
from traceanalyzer.gate.baseline.digest import Digest
from traceanalyzer.gate.baseline.reduce import digest_of, gpus_of
from traceanalyzer.gate.baseline.store import Baseline, is_baseline
from traceanalyzer.gate.policy import Policy
from traceanalyzer.measure.measured import MeasuredTrace
from traceanalyzer.printable import printable
from traceanalyzer.settings import Settings, Window
from traceanalyzer.trace import Trace
from traceanalyzer.wording.comparison.remarks import selection

Run = File | Trace | Result | Baseline
Runs = Run | Iterable[Run]

_MAX_LABEL_LENGTH = 200


def compare(
    baseline: Runs,
    candidate: Runs,
    *,
    threshold: float | None = None,
    metric: str | None = None,
    force: bool = False,
    step_range: str | None = None,
    window: Window | None = None,
    device: int | None = None,
    run: int | None = None,
    nsys: File | None = None,
    config: Config | File | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> Comparison:
    """Judge whether the candidate is slower. The arguments are the command's options, so `threshold` is in percent.

    Each side is a run or a list of repeated runs. A run is a file, a folder or archive that holds one job, a Trace or
    a Result; a Baseline or its file stands for its runs. No configuration file is read unless `config` names one.
    """
    settings = Settings.of(
        config, step_range=step_range, window=window, device=device, run=run, nsys=nsys, jobs=jobs, scheduler=scheduler
    )
    return compare_with(
        baseline, candidate, settings, Policy.of(settings.config, threshold=threshold, metric=metric, force=force)
    )


def baseline(
    runs: Runs,
    *,
    label: str | None = None,
    recorded: datetime | str | None = None,
    step_range: str | None = None,
    window: Window | None = None,
    device: int | None = None,
    run: int | None = None,
    nsys: File | None = None,
    config: Config | File | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> Baseline:
    """Reduce one run, or repeated runs, to a small digest that `compare` takes in their place.

    `label`, such as a commit, and the time `recorded` are for `history`. The time is the present unless it is given.
    """
    settings = Settings.of(
        config, step_range=step_range, window=window, device=device, run=run, nsys=nsys, jobs=jobs, scheduler=scheduler
    )
    return baseline_with(runs, settings, label, recorded)


def baseline_with(runs: Runs, settings: Settings, label: str | None, recorded: datetime | str | None) -> Baseline:
    """Make a baseline. Runs that come from other baselines keep their label and time, unless new ones are given."""
    try:
        time = datetime.fromisoformat(recorded) if isinstance(recorded, str) else recorded
        time = time and time.astimezone(UTC)
    except (ValueError, OverflowError) as error:
        raise InputError("", f"{recorded!r} is not a date", "For example 2025-03-01 or 2025-03-01T02:00Z") from error
    now, text = datetime.now(UTC), printable(label or "")[:_MAX_LABEL_LENGTH]
    given = opened(runs)
    stamped = (
        structs.replace(run, label=text or run.label, recorded=time or run.recorded or (None if run.made_as else now))
        for run in digests(given, with_stored_selection(settings, given))
    )
    return Baseline(tuple(stamped))


def compare_with(baseline: Runs, candidate: Runs, settings: Settings, policy: Policy) -> Comparison:
    before, after, counted = opened(baseline), opened(candidate), CountedSides()
    chosen = with_stored_selection(settings, [*before, *after])
    try:
        old, new = digests(before, chosen, counted.baseline.see), digests(after, chosen, counted.candidate.see)
    except InputError as error:
        if chosen == settings:
            raise
        stored = next(run.runs[0].selected for run in (*before, *after) if isinstance(run, Baseline))
        hint = f"The baseline was made with {selection(stored)}, so the traces are read the same way. {error.hint}"
        raise InputError(error.source, error.cause, hint) from error
    if counted.only_renamed(len(old) + len(new)):  # by their names alone, they would be different programs
        policy = replace(policy, force=True)
    return counted.added_to(comparison_of(old, new, policy))


def listed(runs: Runs) -> list[Run]:
    return [runs] if isinstance(runs, str | PathLike | Trace | Result | Baseline) else list(runs)


def opened(runs: Runs) -> list[Run]:
    """List the runs, with each baseline file loaded."""
    given = listed(runs)
    if not given:
        raise InputError("", "no run was given", "Give at least one file.")
    return [Baseline.load(run) if isinstance(run, str | PathLike) and is_baseline(run) else run for run in given]


def with_stored_selection(settings: Settings, runs: Sequence[Run]) -> Settings:
    """Select from traces as the first baseline did, wherever the user chose nothing."""
    stored = next((run.runs[0].selected for run in runs if isinstance(run, Baseline)), None)
    if not stored:
        return settings
    own = settings.selection
    chosen = replace(
        own,
        step_range=own.step_range or stored.step_range,
        window_ns=own.window_ns or stored.window_ns,
        device=stored.device if own.device is None else own.device,
    )
    read = replace(settings.read, run=settings.read.run or stored.run)
    return replace(settings, selection=chosen, read=read)


def digests(
    runs: Sequence[Run], settings: Settings, see: Callable[[Result], Result] = lambda result: result
) -> list[Digest]:
    """Reduce the runs that `opened` gave. `see` is shown each result before it is dropped."""
    found: list[Digest] = []
    for run in runs:
        if isinstance(run, Baseline):
            found += run.runs
        elif isinstance(run, Result):
            found.append(digest_of(see(run).diagnosis))
        elif isinstance(run, Trace):
            found.append(digest_of(see(analyze_with(run, settings)).diagnosis))
        else:
            digest = digest_of(see(analyze_with(run, settings)).diagnosis, settings.read.run)
            gc.collect()  # cached measurements refer to each other, and the next trace needs the room
            found.append(_with_every_file(digest, run, settings) if digest.lacks_gpus else digest)
    return found


def _with_every_file(digest: Digest, job: File, settings: Settings) -> Digest:
    """Add the GPUs of all files of a job whose ranks do not communicate. Its diagnosis holds only the busiest."""
    gpus: list[Digest] = []
    with readers.open_inputs([fspath(job)], settings.read) as inputs:
        for unit in inputs.units:
            # A file that cannot be read is already among the job's losses, and one without the chosen GPU is not meant.
            with suppress(InputError):
                gpus += gpus_of(MeasuredTrace(readers.read_unit(unit, settings.read), settings.selection))
            gc.collect()
    return structs.replace(digest, gpus=tuple(gpus), lacks_gpus=not gpus)
