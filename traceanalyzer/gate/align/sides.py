"""Chooses what to compare, and scales every run to the amount of work in the baseline's first run.

Steps are compared if all runs have the same step. Otherwise the whole captures are compared. Idle time is left out only
if a run is a summary, or if the user asks for GPU time.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean
from typing import Any

from traceanalyzer.gate.align import samples, totals, work
from traceanalyzer.gate.align.samples import Sample
from traceanalyzer.gate.align.steps import Member, Scale, step_scale
from traceanalyzer.gate.baseline.digest import Digest
from traceanalyzer.gate.policy import Policy
from traceanalyzer.gate.remarks import NotComparable, Remark, remark

_CUT_SHORT = 1 / 3  # of the baseline's kernel time. A timeline that lacks more, and adds nothing, stopped early


@dataclass(frozen=True)
class Runs:
    """The runs of one side."""

    digests: Sequence[Digest]
    samples: Sequence[Sample]
    scales: Sequence[Scale]
    steps: Sequence[int]  # how many steady steps each has in the phase

    @cached_property
    def mean(self) -> Sample:
        return Sample.mean(self.samples)

    @property
    def values_ns(self) -> list[float]:
        return [sample.value_ns for sample in self.samples]

    @property
    def factor(self) -> float:
        return fmean(scale.factor for scale in self.scales)

    def only(self, places: Sequence[int]) -> "Runs":
        columns: list[Sequence[Any]] = [self.digests, self.samples, self.scales, self.steps]
        return Runs(*([column[place] for place in places] for column in columns))


@dataclass(frozen=True)
class Sides:
    metric: str  # "step_time" or "gpu_time"
    unit: str  # what times are for: "step" or "capture"
    old: Runs
    new: Runs
    rivals: Sequence[Remark] = ()  # other readings of the same runs, each with its `change`
    warnings: Sequence[Remark] = ()

    @property
    def digests(self) -> list[Digest]:
        return [*self.old.digests, *self.new.digests]

    @property
    def change(self) -> float:
        return round(self.new.mean.value_ns) / round(self.old.mean.value_ns) - 1


def by_step(before: Sequence[Member], after: Sequence[Member], policy: Policy) -> Sides:
    """Align the steps of one phase. Raises NotComparable."""
    members, with_idle = [*before, *after], policy.metric != "gpu_time"
    runs = [run for run, _ in members]
    with_copies = all(run.copies_recorded for run in runs)
    scales = [Scale(), *(step_scale(members[0], member) for member in members[1:])]
    taken = [
        samples.of_steps(*member, scale.factor, with_idle=with_idle, with_copies=with_copies)
        for member, scale in zip(members, scales, strict=True)
    ]
    columns = runs, taken, scales, [phase.step_count for _, phase in members]
    return _sides(policy.metric or "step_time", "step", Runs(*columns), len(before))


def by_capture(baseline: Sequence[Digest], candidate: Sequence[Digest], policy: Policy) -> Sides:
    """Align whole captures. Raises NotComparable."""
    runs = [*baseline, *candidate]
    are_timelines, with_copies = all(run.phases for run in runs), all(run.copies_recorded for run in runs)
    if policy.metric == "step_time" and not are_timelines:
        raise NotComparable(remark("summary-has-no-steps"))
    scales = [Scale(), *(totals.iteration_scale(runs[0], run) for run in runs[1:])]
    cut_short = [*_cut_short(runs[0], candidate, scales[len(baseline) :])]
    if cut_short and not policy.force:
        raise NotComparable(cut_short[0])

    metric = policy.metric or ("step_time" if are_timelines else "gpu_time")
    if metric == "step_time":
        # A span holds start-up and pauses that do not grow with the iterations, so it cannot be scaled.
        if not all(work.agree(scale.factor, 1) for scale in scales):
            raise NotComparable(remark("unlike-steps"))
        scales = [scale if scale.factor == 1 else Scale() for scale in scales]
        with_waiting = any(run.made_as == 1 for run in runs)  # that version did not tell it from other idle time
        taken = [samples.of_span(run, with_copies=with_copies, with_waiting=with_waiting) for run in runs]
    else:  # a summary does not show overlap, so if one run is a summary, overlap is ignored in all
        scaled = zip(runs, scales, strict=True)
        taken = [samples.of_gpu_time(*it, with_copies=with_copies, with_overlap=are_timelines) for it in scaled]
    sides = _sides(metric, "capture", Runs(runs, taken, scales, [run.step_count for run in runs]), len(baseline))
    # Work may really be gone, and start-up may be noisy. So these rivals count only if they show a slowdown.
    slower = [rival for rival in _capture_rivals(sides) if rival.facts["change"] > policy.threshold]
    return replace(sides, rivals=[*sides.rivals, *slower], warnings=[*cut_short, *sides.warnings])


def _sides(metric: str, unit: str, runs: Runs, baselines: int) -> Sides:
    if not all(round(ns) > 0 for ns in runs.values_ns):
        raise NotComparable(remark("no-common-gpu-time"))
    old, new, scales = runs.only(range(baselines)), runs.only(range(baselines, len(runs.scales))), runs.scales
    rival = next((scale.rival for scale in reversed(scales) if scale.rival), None)
    rivals = [_with_change(rival, old, new)] if rival else []
    return Sides(metric, unit, old, new, rivals, [scale.note for scale in scales if scale.note])


def _with_change(rival: Remark, old: Runs, new: Runs) -> Remark:
    """Add to a rival the change that results if each run is scaled by the rival's factor instead.

    If steps may be smaller, the fastest ones are compared too: the captures may hold different parts of the job.
    """

    def mean_ns(side: Runs, time_ns: Callable[[Sample], float]) -> float:
        factors = (scale.factor / scale.rival.facts["factor"] if scale.rival else 1 for scale in side.scales)
        return fmean(time_ns(sample) * factor for sample, factor in zip(side.samples, factors, strict=True))

    readings: list[Callable[[Sample], float]] = [lambda sample: sample.value_ns]
    if rival.facts["factor"] < 1:
        readings.append(lambda sample: min(sample.times_ns) or sample.value_ns)
    change = max(mean_ns(new, time_ns) / mean_ns(old, time_ns) for time_ns in readings) - 1
    return remark(rival.topic, **rival.facts, change=change)


def _cut_short(reference: Digest, candidate: Sequence[Digest], scales: Sequence[Scale]) -> Iterator[Remark]:
    """Yield a remark for each run that holds only a part of the other side's work."""
    for run, scale in zip(candidate, scales, strict=True):
        if not (reference.phases and run.phases):
            continue
        has_steps = bool(reference.step_count), bool(run.step_count)
        if totals.missing_share(run, reference, scale) > (0 if has_steps == (True, False) else _CUT_SHORT):
            yield remark("stopped-early", side="candidate")
        if has_steps == (False, True) and totals.missing_share(reference, run, totals.iteration_scale(run, reference)):
            yield remark("stopped-early", side="baseline")


def _capture_rivals(sides: Sides) -> Iterator[Remark]:
    """Yield the readings of a whole capture that allow for missing calls, and for start-up."""
    reference, new = sides.old.digests[0], sides.new
    runs = zip(new.digests, new.scales, strict=True)
    missing = fmean(totals.missing_share(run, reference, scale) for run, scale in runs)
    if missing:
        yield remark("by-shared-calls", missing=missing, change=(1 + sides.change) / max(1 - missing, 1e-3) - 1)
    if sides.metric == "step_time":
        recurring_ns = min(sum(phase.total_ns for phase in run.phases if phase.recurs) for run in new.digests)
        yield remark("past-start-up", change=sides.change * sides.old.mean.value_ns / max(recurring_ns, 1))
