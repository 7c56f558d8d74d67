"""Checks the budgets. One that cannot be checked is unknown, and never passes."""

from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from statistics import fmean

import numpy as np

from traceanalyzer.config import SEVERITIES
from traceanalyzer.gate.align.samples import Sample
from traceanalyzer.gate.align.sides import Sides
from traceanalyzer.gate.align.steps import Member
from traceanalyzer.gate.baseline.digest import Operation
from traceanalyzer.gate.judge import context, regions, statistics
from traceanalyzer.gate.judge.phases import GpuComparison
from traceanalyzer.gate.outcome import STATUS_OF_VERDICT, BudgetResult, Judgement, NewFindings
from traceanalyzer.gate.policy import Budget, Policy
from traceanalyzer.measure.timeline import buckets
from traceanalyzer.measure.timeline.steps import MIN_STEPS

# These are judgements.
_MAX_GRAPH_SHARE = 0.05  # of compute time; more could hide a budget's kernels
_MIN_STEPS_FOR_P99 = 20

Values = tuple[Sequence[float], Sequence[float]]  # for each run of each side. Functions return a reason if they cannot


def check_budgets(policy: Policy, judgement: Judgement, found: GpuComparison | None) -> Iterator[BudgetResult]:
    """Yield a result for the threshold, and then one for each budget. `found` is None if the runs did not compare."""
    before_ns, after_ns = judgement.baseline.value_ns, judgement.candidate.value_ns
    limit_ns = None if before_ns is None else round(before_ns * (1 + policy.threshold))
    yield BudgetResult("threshold", STATUS_OF_VERDICT[judgement.verdict], "ns", before_ns, after_ns, limit_ns)
    for budget in policy.budgets:
        yield _check(budget, _values(budget, found) if found else "not-compared")
    if policy.max_idle is not None:
        yield _check_idle_share(policy.max_idle, found)
    if policy.fail_on_new:
        yield _check_new_findings(policy.fail_on_new, found)


def _check(budget: Budget, values: Values | str) -> BudgetResult:
    unit = "bytes" if budget.measure == "peak_memory" else "ns"
    if isinstance(values, str):
        return BudgetResult(budget, "unknown", unit, None, None, budget.most, values)
    before, after = map(fmean, values)
    grown = None if budget.threshold is None else before * (1 + budget.threshold)
    limit = min(value for value in (grown, budget.most) if value is not None)
    shown = round(before), round(after), round(limit)
    if round(after) <= round(limit):
        return BudgetResult(budget, "passed", unit, *shown)
    only_by_growth = budget.most is None or after <= budget.most
    has_noise = len(values[0]) + len(values[1]) > 2 and before > 0
    if only_by_growth and has_noise and statistics.of_runs(*values).around(after / before - 1)[0] <= 0:
        return BudgetResult(budget, "unknown", unit, *shown, "within-noise")
    return BudgetResult(budget, "broken", unit, *shown)


def _values(budget: Budget, found: GpuComparison) -> Values | str:
    """Measure a budget's subject in every run. If several phases have its kind, use the longest."""
    if budget.measure == "peak_memory":
        return _peak_bytes(found.sides)
    named = [it for it in found.phases if budget.phase in (it.match.example.kind, it.match.example.name)]
    phase = max(named, key=lambda it: it.after.total_ns) if named else next(iter(found.phases), None)
    is_whole = not (budget.category or budget.kernel or budget.range or budget.measure)
    if budget.phase and not named:
        # Not every capture has a start-up, and a limit of 0 forbids the phase.
        may_lack = found.phases and is_whole and (budget.phase == "startup" or budget.most == 0)
        return ([0], [0]) if may_lack else "no-such-phase"
    if budget.measure == "p99":
        return (_p99_ns(phase.match.before, phase.match.after)) if phase else "too-few-for-p99"
    if not budget.phase or not phase:
        return _times_ns(budget, found.sides)
    if phase.sides and phase.sides.unit == "step":
        return _times_ns(budget, phase.sides)
    before, after = (
        [own.total_ns / (own.count if own.step_count else 1) for _, own in side] or [0]
        for side in (phase.match.before, phase.match.after)
    )
    return (before, after) if is_whole else "phase-without-steps"


def _peak_bytes(sides: Sides) -> Values | str:
    """Return each run's peak, if all count the same thing: a framework's tensors, or all that CUDA allocated."""
    if len({tuple(run.peak_bytes) for run in sides.digests}) > 1 or not sides.digests[0].peak_bytes:
        return "no-memory"
    before, after = ([max(run.peak_bytes.values()) for run in side.digests] for side in (sides.old, sides.new))
    return before, after


def _p99_ns(before: Sequence[Member], after: Sequence[Member]) -> Values | str:
    """Return the 99th percentile of each run's steps as they ran, since it is a limit on latency."""
    if not (before and after) or min(phase.step_count for _, phase in (*before, *after)) < _MIN_STEPS_FOR_P99:
        return "too-few-for-p99"
    old, new = (
        [float(np.quantile(it.steps.quantiles_ns or it.steps.times_ns, 0.99)) for _, it in side if it.steps]
        for side in (before, after)
    )
    return old, new


def _times_ns(budget: Budget, sides: Sides) -> Values | str:
    keys = regions.range_keys(budget.range, sides.digests) if budget.range else set()
    before, after = ([_time_ns(budget, keys, it) for it in side.samples] for side in (sides.old, sides.new))
    forbids = budget.most == 0  # then it is good that nothing matches
    if budget.range and ((not all(after) and not forbids) or (not all(before) and budget.threshold is not None)):
        return "no-matching-range"
    if budget.category == "idle":
        return (before, after) if sides.metric == "step_time" else "no-idle-time"
    if budget.category in buckets.TRANSFER:
        return (before, after) if all(run.copies_recorded for run in sides.digests) else "no-copies"
    is_of_kernels = (budget.kernel or budget.category) and budget.category != buckets.GRAPH
    if is_of_kernels and any(run.graph_share > _MAX_GRAPH_SHARE for run in sides.digests):
        return "hidden-in-graphs"
    return "no-matching-kernel" if budget.kernel and not forbids and not any(after) else (before, after)


def _time_ns(budget: Budget, range_keys: set[str], sample: Sample) -> float:
    """Sum the time that a budget covers. Overlapped time counts in full, so it does not move when other work does."""
    if budget.range:
        return sum(sample.regions_ns.get(key, 0) for key in range_keys)
    if budget.category == "idle":
        return sum(sample.idle_ns.values())
    if budget.category or budget.kernel:
        return sum(row.tally.ns for row in sample.rows.values() if _covers(budget, row.operation))
    return sample.value_ns


def _covers(budget: Budget, operation: Operation) -> bool:
    if budget.kernel is None:
        return operation.category == budget.category
    names = (operation.name, operation.short_name, operation.base_name)
    return operation.is_kernel and any(fnmatchcase(name, budget.kernel) for name in names)


def _check_idle_share(limit: float, found: GpuComparison | None) -> BudgetResult:
    before, after = (None, None)
    if found:
        members = (found.phases[0].match.before, found.phases[0].match.after) if found.phases else ((), ())
        before, after = map(_idle_share, members)
    if after is None:
        unchecked = "too-few-steps" if found else "not-compared"
        return BudgetResult("idle-share", "unknown", "fraction", before, None, limit, unchecked)
    return BudgetResult("idle-share", "broken" if after > limit else "passed", "fraction", before, after, limit)


def _idle_share(members: Sequence[Member]) -> float | None:
    """Return the idle part of the steady steps, or None if a run has too few of them."""
    if min((phase.step_count for _, phase in members), default=0) < MIN_STEPS:
        return None
    return fmean(sum(it.steps.idle_ns.values()) / it.steps.mean_ns / it.steps.count for _, it in members if it.steps)


def _check_new_findings(severity: str, found: GpuComparison | None) -> BudgetResult:
    if not found or not context.findings_compare(found.sides.digests):
        unchecked = "summary-and-timeline" if found else "not-compared"
        return BudgetResult(NewFindings(severity), "unknown", "count", None, None, 0, unchecked)
    appeared = context.new_findings(found.sides.old.digests, found.sides.new.digests)
    # After a large gain, losses that were too small to list become findings. Count only those larger than the gain.
    gain = -found.job_change / (1 + found.job_change) if found.job_change < 0 else 0
    titles = tuple(
        noted.title
        for noted in appeared.values()
        if noted.severity in SEVERITIES[SEVERITIES.index(severity) :] and (noted.saving is None or noted.saving >= gain)
    )
    return BudgetResult(NewFindings(severity, titles), "broken" if titles else "passed", "count", 0, len(titles), 0)
