"""Judges one measured time, such as a phase's step: its change, the interval, the verdict and the causes."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from traceanalyzer.gate.align.runs import same_recordings
from traceanalyzer.gate.align.sides import Runs, Sides
from traceanalyzer.gate.baseline.digest import Digest
from traceanalyzer.gate.judge import rivals, statistics
from traceanalyzer.gate.judge.causes import explain
from traceanalyzer.gate.judge.regions import grown_region
from traceanalyzer.gate.judge.slow_steps import Series
from traceanalyzer.gate.judge.statistics import TAIL, Uncertainty
from traceanalyzer.gate.outcome import PASSING, Judgement, Needed, Side, When
from traceanalyzer.gate.policy import Policy
from traceanalyzer.gate.remarks import Remark, remark
from traceanalyzer.measure.timeline.steps import MIN_STEPS

_TAIL_QUANTILE = 0.95
# Repeated runs show all of the noise, where steps show only a part. So runs need less margin to rule a slowdown out.
_UPPER_TAIL = {"steps": TAIL, "runs": 0.1}


def judge(given: Sides, policy: Policy, tests: int = 1) -> Judgement:
    """Judge the sides. `tests` is how many verdicts can fail the gate, each of them a chance of a false alarm."""
    sides, odd_runs = _without_odd_runs(given, policy.threshold)
    change, threshold = sides.change, policy.threshold
    evidence, resampled = _evidence(sides, threshold)
    interval = bounds = needed = None
    if evidence and resampled:
        interval = evidence.around(change)
        bounds = evidence.around(change, TAIL / tests)[0], evidence.around(change, _UPPER_TAIL[resampled])[1]
        if _all_slower(sides, threshold):
            bounds = threshold or change, bounds[1]
    verdict = statistics.verdict(change, bounds, threshold)
    if verdict == "improvement" and interval and interval[1] >= 0:
        verdict = "within-limit"
    if verdict == "inconclusive" and evidence and resampled:
        needed = _needed(sides, evidence.error if isinstance(evidence, Series) else evidence, resampled, threshold)

    others = list(rivals.of(sides, policy, has_interval=bool(interval)))
    if verdict in PASSING and sides.new is not given.new:  # it may be a fault that only some runs meet
        others.append(remark("with-odd-run", change=replace(sides, new=given.new).change))
    verdict, doubt = rivals.weigh(verdict, others, threshold)
    reason = _why_no_pass(sides)
    if verdict in PASSING and reason:
        verdict, doubt = "inconclusive", reason

    causes, changes = explain(sides.old.mean, sides.new.mean)
    is_slower = sides.unit == "step" and change > threshold
    return Judgement(
        verdict=verdict,
        metric=sides.metric,
        unit=sides.unit,
        baseline=_side(given.old, sides.old),
        candidate=_side(given.new, sides.new),
        change=change,
        interval=interval,
        resampled=resampled,
        is_scaled=any(note.topic in ("scaled-to-work", "scaled-to-iterations") for note in sides.warnings),
        without_copies=not all(run.copies_recorded for run in sides.digests),
        needed=needed,
        doubt=doubt,
        warnings=tuple(note for note in (*sides.warnings, *odd_runs) if note is not doubt),
        causes=causes,
        changes=changes,
        when=_when(sides, threshold) if is_slower else None,
        region=grown_region(sides) if is_slower else None,
    )


def refused(obstacle: Remark, baseline: Sequence[Digest], candidate: Sequence[Digest], policy: Policy) -> Judgement:
    """Make the judgement of sides that cannot be compared. It names the metric that would have been used."""
    metric = policy.metric or ("step_time" if all(run.phases for run in (*baseline, *candidate)) else "gpu_time")
    old, new = (Side(_sources(side), tuple(run.step_count for run in side)) for side in (baseline, candidate))
    return Judgement("inconclusive", metric, old, new, obstacle=obstacle)


def _sources(runs: Sequence[Digest]) -> tuple[str, ...]:
    return tuple(run.names.source for run in runs)


def _side(given: Runs, judged: Runs) -> Side:
    spread_ns = [ns for sample in judged.samples for ns in sample.spread_ns]
    return Side(
        _sources(given.digests),
        tuple(given.steps),
        value_ns=round(judged.mean.value_ns),
        runs_ns=tuple(map(round, given.values_ns)),
        step_times_ns=tuple(map(round, spread_ns)),
        tail_ns=round(float(np.quantile(spread_ns, _TAIL_QUANTILE))) if len(spread_ns) >= MIN_STEPS else None,
    )


def _without_odd_runs(sides: Sides, threshold: float) -> tuple[Sides, list[Remark]]:
    """Leave out a run that is far slower than the rest of its side. It would widen the interval and move the mean."""
    kept, named = [], []
    for name, side, other in (("baseline", sides.old, sides.new), ("candidate", sides.new, sides.old)):
        odd = statistics.odd_run(side.values_ns, other.values_ns, threshold)
        kept.append(side if odd is None else side.only([place for place in range(len(side.steps)) if place != odd]))
        if odd is not None:
            excess = side.values_ns[odd] / kept[-1].mean.value_ns - 1
            source = side.digests[odd].names.source
            named.append(remark("odd-run", run=(name, odd + 1), source=source, excess=excess))
    return replace(sides, old=kept[0], new=kept[1]), named


def _all_slower(sides: Sides, threshold: float) -> bool:
    """Return whether every candidate run is past the threshold against every baseline run. Each side needs three."""
    before_ns, after_ns = sides.old.values_ns, sides.new.values_ns
    return min(len(before_ns), len(after_ns)) >= MIN_STEPS and min(after_ns) > (1 + threshold) * max(before_ns)


def _evidence(sides: Sides, threshold: float) -> tuple[Uncertainty | Series | None, str | None]:
    """Return what gives the interval, and its kind: "runs" where a side has several, and else "steps"."""
    evidence: Uncertainty | Series | None
    if len(sides.digests) > 2:
        evidence, resampled = statistics.of_runs(sides.old.values_ns, sides.new.values_ns), "runs"
    else:
        shorter, longer = sorted((sides.old.samples[0].times_ns, sides.new.samples[0].times_ns), key=len)
        if len(longer) < MIN_STEPS or not min(*shorter, *longer):
            return None, None
        evidence = _series(sides, 0, threshold) or statistics.of_short_run(longer, len(shorter))
        resampled = "steps"
    return Uncertainty(0, 1) if same_recordings(sides.old.digests, sides.new.digests) else evidence, resampled


def _series(sides: Sides, run: int, threshold: float) -> Series | None:
    """Pair the steps of the baseline's first run with those of a run of the candidate, if both have enough."""
    before, after = np.array(sides.old.samples[0].times_ns), np.array(sides.new.samples[run].times_ns)
    if min(len(before), len(after)) < MIN_STEPS or not (before.all() and after.all()):
        return None
    return Series(before, after, sides.old.steps[0] == sides.new.steps[run], threshold)


def _when(sides: Sides, threshold: float) -> When | None:
    """Say when the candidate is slower, if all of its runs agree on that. Steps have the numbers of its first run."""
    pairs = [_series(sides, run, threshold) for run in range(len(sides.new.samples))]
    first, *others = (series.when() if series else None for series in pairs)
    if not first or not all(other and other.kind == first.kind for other in others):
        return None
    sample = sides.new.samples[0]
    group = sides.new.steps[0] / len(sample.times_ns)  # a long run keeps the means of groups
    start, end = (None if at is None else sample.first_step + round(at * group) for at in (first.first, first.last))
    return When(first.kind, start, end, first.every if group == 1 else None)


def _needed(sides: Sides, error: Uncertainty, resampled: str, threshold: float) -> Needed | None:
    """Count the steps or runs that each side needs to settle the verdict."""
    growth = statistics.growth_needed(sides.change, error, threshold, _UPPER_TAIL[resampled])
    before, after = (side.steps[0] if resampled == "steps" else len(side.steps) for side in (sides.old, sides.new))
    if growth is None:
        return None
    # The smaller side holds most of the error, as in a harmonic mean.
    return Needed(max(math.ceil(growth * 2 / (1 / before + 1 / after)), min(before, after) + 1), resampled)


def _why_no_pass(sides: Sides) -> Remark | None:
    if any(run.losses for run in sides.digests):
        return remark("losses-never-pass")
    for note in sides.warnings:
        if note.topic == "less-work":
            return note
    before, after = min(sides.old.steps), min(sides.new.steps) * sides.new.factor
    is_cut_short = sides.unit == "step" and after < MIN_STEPS and before > 2 * MIN_STEPS
    return remark("too-few-steps", steps=min(sides.new.steps)) if is_cut_short else None
