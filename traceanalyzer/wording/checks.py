"""Why each rule ended as it did."""

from collections.abc import Iterator
from dataclasses import dataclass

from traceanalyzer import units
from traceanalyzer.capture_commands import NSYS_STATS, RECORD
from traceanalyzer.engine.checks import Fate, Finding, RuleRun
from traceanalyzer.engine.needs import Lack
from traceanalyzer.engine.outcomes import Passed, Skipped
from traceanalyzer.measure.ledger.stretch import Obstacle
from traceanalyzer.measure.scope import Scope
from traceanalyzer.trace import Notice
from traceanalyzer.wording.amounts import at_most

OBSTACLES = {
    Obstacle.NO_CALLS: "the trace has no launch calls",
    Obstacle.CLOCK_SKEW: "the host and GPU clocks disagree",
    Obstacle.MISSING_LAUNCHES: "launch calls are missing",
    Obstacle.LOST_RECORDS: "GPU records were lost",
    Obstacle.TOO_LONG: "the trace has too many operations and no repeating step",
}
_LACKS = {
    Lack.COPIES_NOT_LISTED: Skipped("this report lists no copies", NSYS_STATS),
    Lack.NO_WORK: Skipped("no GPU work was recorded"),
    Lack.NO_KERNELS: Skipped("no kernels were recorded"),
    Lack.HIDDEN_IN_GRAPHS: Skipped("the kernels are hidden inside graphs", RECORD),
    Lack.NO_TIMESTAMPS: Skipped("a summary has no timestamps", RECORD),
    Lack.REPLAYED: Skipped(
        "the profiler replayed kernels to collect metrics, so the timeline does not show a normal run", RECORD
    ),
    Lack.CHOSEN_KERNELS: Skipped("Nsight Compute measures single kernels, and not the whole job", RECORD),
    Lack.MOSTLY_LOST: Skipped("nearly all records were lost"),
    Lack.FEW_STEPS: Skipped("the trace has fewer than three steady steps; record more iterations"),
}
_FATES = {
    Fate.DISABLED: "switched off in the configuration",
    Fate.HIDDEN: "hidden behind a larger bottleneck for now",
    Fate.HIDDEN_BY_LATE_RANK: "hidden behind a late rank for now",
}


@dataclass(frozen=True)
class Check:
    rule: str
    title: str
    status: str  # "fired", "passed", "skipped" or "error"
    reason: str
    capture: str | None = None  # the command that would let a skipped check run


def skipped_for(scope: Scope, lack: Lack | Obstacle) -> Skipped:
    """Say what a scope lacks, and give the command that would record it."""
    if isinstance(lack, Obstacle):
        return Skipped(OBSTACLES[lack], RECORD)
    if lack is Lack.COARSE_CLOCK:
        tick = units.duration(scope.trace.capture.resolution_ns)
        return Skipped(f"timestamps have a resolution of {tick}, too coarse to measure gaps", RECORD)
    return _LACKS[lack]


def check(scope: Scope, run: RuleRun) -> Check:
    outcome = skipped_for(scope, run.outcome) if isinstance(run.outcome, Lack | Obstacle) else run.outcome
    capture = scope.stack.tools.code(outcome.capture) if isinstance(outcome, Skipped) else None
    return Check(run.rule, run.title, run.status, _reason(run, outcome), capture)


def _reason(run: RuleRun, outcome: Finding | Passed | Skipped | str | None) -> str:
    if run.fate in _FATES:
        return _FATES[run.fate]
    if run.fate is Fate.RELATED:
        return f"it describes the same lost time as {run.lead}"
    if isinstance(outcome, Finding):
        if run.fate is Fate.MINOR:
            return f"present, but a fix would save {at_most(outcome.saving.high)}"
        return outcome.summary
    return outcome.reason if isinstance(outcome, Passed | Skipped) else str(outcome)


def rule_notices(runs: tuple[RuleRun, ...]) -> Iterator[Notice]:
    """The rules that failed, and the hints of those that were skipped."""
    for run in runs:
        if run.fate is Fate.FAILED:
            yield Notice("rule-error", f"The rule {run.rule} failed, so its check was not made ({run.outcome}).")
        elif isinstance(run.outcome, Skipped) and run.outcome.hint:
            yield Notice(run.rule, run.outcome.hint, limits_trust=False)
