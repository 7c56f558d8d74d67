"""Puts a job's history into words."""

from dataclasses import dataclass
from datetime import datetime
from statistics import median
from typing import TypeVar

from traceanalyzer import units
from traceanalyzer.gate.history import MIN_RUNS, Point, Record
from traceanalyzer.gate.judge.trend import Shift
from traceanalyzer.gate.outcome import EXIT_FAILED, EXIT_PASSED, Cause, Outcome
from traceanalyzer.wording.comparison import numbers, remarks
from traceanalyzer.wording.comparison.assemble import word_outcome
from traceanalyzer.wording.comparison.worded import WordedComparison

_VISIBLE_GAP = 0.002  # a smaller difference between two percentages looks like rounding


@dataclass(frozen=True)
class HistoryRun:
    """One run of a history. Changes are fractions of the job's time at the start of the history."""

    source: str
    label: str
    recorded: datetime | None
    value_ns: int | None  # its main step, or its total where there are no steps
    change: float | None  # of the whole job, for the same work; None if it is left out
    fitted: float | None  # the change with the noise smoothed out
    odd: bool  # a single outlier, which is ignored
    note: str  # why it is left out

    @property
    def name(self) -> str:
        return self.label or self.source


@dataclass(frozen=True)
class HistoryChange:
    """A change that lasts."""

    index: int  # of the first run that shows it
    change: float
    kind: str  # "step" or "creep"
    text: str
    comparison: WordedComparison  # of the runs before it with those after it
    causes_note: str = ""  # why the causes do not add up to `change`, if they do not

    @property
    def causes(self) -> tuple[Cause, ...]:
        return self.comparison.causes


@dataclass(frozen=True, repr=False)
class WordedHistory:
    """How a job's speed changed over its runs. The public History has these attributes."""

    text: str
    exit_code: int
    threshold: float
    change: float | None  # from the beginning to the end; None with too few runs
    metric: str | None
    unit: str
    runs: tuple[HistoryRun, ...]
    changes: tuple[HistoryChange, ...]
    warnings: tuple[str, ...]

    @property
    def passed(self) -> bool:
        return self.exit_code == EXIT_PASSED

    @property
    def headline(self) -> str:
        if not self.passed:
            return "Slower" if self.exit_code == EXIT_FAILED else "Inconclusive"
        return "Faster" if (self.change or 0) < -self.threshold else "Within limit"


Worded = TypeVar("Worded", bound=WordedHistory)


def word_history(record: Record, into: type[Worded]) -> Worded:
    """Add the sentences. `into` is WordedHistory, or the public class that adds methods to it."""
    runs = tuple(map(_run, record.points))
    changes = tuple(_change(shift, outcome, runs) for shift, outcome in record.shifts)
    left_out = tuple(f"{run.name} is left out. {run.note}" for run in runs if run.note)
    said = _summary(record, runs, changes), _noise(record), _spikes(record) or _odd_runs(runs)
    text = _unsettled(record) or " ".join(filter(None, said))
    return into(
        text, record.exit_code, record.threshold, record.change, record.metric, record.unit, runs, changes, left_out
    )


def _run(point: Point) -> HistoryRun:
    digest, note = point.digest, remarks.sentence(point.obstacle) if point.obstacle else ""
    names = digest.names.source, digest.label
    return HistoryRun(*names, digest.recorded, point.value_ns, point.change, point.fitted, point.is_odd, note)


def _slower(change: float) -> str:
    return f"{numbers.size(change)} {'slower' if change > 0 else 'faster'}"


def _change(shift: Shift, outcome: Outcome, runs: tuple[HistoryRun, ...]) -> HistoryChange:
    if shift.is_creep:
        each = numbers.size((1 + shift.change) ** (1 / (len(runs) - 1)) - 1)
        text = f"The job got {_slower(shift.change)} little by little, about {each} with each run."
    else:
        text = f"The job is {_slower(shift.change)} from {runs[shift.first].name} on."
    text = " ".join([text, *map(remarks.sentence, outcome.judgement.changes)])
    kind = "creep" if shift.is_creep else "step"
    comparison = word_outcome(outcome, WordedComparison)
    note = _causes_note(shift, outcome) if comparison.shown_causes else ""
    return HistoryChange(shift.first, shift.change, kind, text, comparison, note)


def _causes_note(shift: Shift, outcome: Outcome) -> str:
    """Say why the causes do not add up to the whole job's change. They cover one phase's steps, in a few runs."""
    explained, job = outcome.judgement.change, outcome.job_change
    if explained is None or job is None or abs(shift.change - explained) < _VISIBLE_GAP:
        return ""
    total = f"These causes add up to {numbers.signed(explained)}"
    whole = numbers.signed(shift.change)
    if abs(shift.change - job) > abs(job - explained):
        return f"{total}. They compare only a few runs on each side, whereas the job's {whole} is from all runs."
    return f"{total}. They cover only these steps, whereas the job's {whole} also includes the time outside them."


def _unsettled(record: Record) -> str:
    if record.unsettled_change is None:
        return ""
    return (
        f"The latest two runs are at least {_slower(record.unsettled_change)} than the first two, but the runs vary "
        "too much to show a lasting change. More runs would settle it."
    )


def _summary(record: Record, runs: tuple[HistoryRun, ...], changes: tuple[HistoryChange, ...]) -> str:
    count = units.plural(sum(run.change is not None for run in runs), "run")
    if record.change is None:
        return f"Only {count} could be compared. At least {MIN_RUNS} are needed to tell a lasting change from noise."
    latest = " The latest run could not be compared." if runs[-1].note else ""
    if not changes:
        return f"No lasting change in {count}.{latest}"
    side = "past" if record.change > record.threshold else "within"
    limit = f", {side} the {numbers.threshold(record.threshold)} threshold" if record.change > 0 else ""
    largest = max(changes, key=lambda one: one.change if record.exit_code == EXIT_FAILED else abs(one.change))
    several = f" Its speed changed {len(changes)} times, and this change matters most:" if len(changes) > 1 else ""
    change = largest.text
    if len(changes) == 1:  # do not give the same figure twice
        change = change.replace(f"The job is {_slower(record.change)} from ", "The change shows from ", 1)
    return f"Over {count}, the job ends {_slower(record.change)} than it began{limit}.{several} {change}{latest}"


def _noise(record: Record) -> str:
    if not record.is_too_noisy:
        return ""
    return f"But the runs vary so much that the latest may be up to {_slower(record.worst_change)} than the first."


def _spikes(record: Record) -> str:
    """Point out slow runs that come too often to be accidents."""
    if len(record.spikes) < 2:
        return ""
    return (
        f"{len(record.spikes)} runs are typically {_slower(median(record.spikes))} than the runs just before and after "
        "them. Check whether those ran on another machine, or beside other work."
    )


def _odd_runs(runs: tuple[HistoryRun, ...]) -> str:
    odd, last = [run.name for run in runs[:-1] if run.odd], runs[-1]
    said = []
    if odd:
        said.append(
            f"{odd[0]} is an outlier, and is ignored." if len(odd) == 1 else f"{len(odd)} outliers are ignored."
        )
    if last.odd and last.change is not None and last.fitted is not None:
        apart = _slower((1 + last.change) / (1 + last.fitted) - 1)
        latest = f"The latest run, {last.name}, is {apart} than the runs before it."
        said.append(f"{latest} The next run will show whether that lasts.")
    return " ".join(said)
