"""Works out how much work a step of another run does, relative to a step of the baseline.

Algorithm: no one measure of work is enough, since an optimization may change it. So each measure proposes a factor:
the bytes copied in, the bytes copied out, the threads launched, and the number of steps in the capture. Where several
agree, the step changed its size, and times are scaled. A range, an optimizer or an equal number of steps shows that the
program's own iteration is the same on both sides. Evidence for a different factor than the chosen one becomes a rival:
a second way to compare the runs, which must pass too for the comparison to pass. The thresholds are judgements.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from traceanalyzer.gate.align import work
from traceanalyzer.gate.align.batch import MANY_KERNELS, smaller_batch
from traceanalyzer.gate.align.work import INPUT, OUTPUT, Family, Shared, agree
from traceanalyzer.gate.baseline.digest import Digest, Phase, StepTimes
from traceanalyzer.gate.remarks import NotComparable, Remark, remark
from traceanalyzer.measure.loops.phase import AT_REST
from traceanalyzer.measure.timeline.steps import MIN_STEPS
from traceanalyzer.trace.tables import Floats, Mask

Member = tuple[Digest, Phase]

_OTHER_SIZE = 1.05  # steps that differ by less are of one size
_EVERY_STEP = 0.9  # calls per step: one, less what the capture's edges cut off
_SOME_KERNELS = 1 / 3  # of the vote must scale by the factor. Kernels that work on weights never scale with the batch
_ALL_KERNELS = 0.9
_EQUAL_SPANS = 0.03
_SAME_COUNT, _MANY_STEPS = 0.005, 10  # with fewer steps, equal counts may be chance
_OTHER_STEPS = 0.1  # of the steps, by count or by time, show that two releases disagree on them
# Two steps are different parts of the program if this share of one is in kernels that the other run has outside steps.
_MAX_OUTSIDE_STEPS = 0.2
# Such a kernel counts only if its share of the other run is at least this fraction of its share of this run.
_MIN_RELATIVE_SHARE = 0.5

# These compare the token counts of a serving engine's steps.
_SAME_SIZE = 1.02  # a step may exceed the baseline's range of sizes by this factor, and still be compared
_NEAR = 2  # a step's size must be within this factor of a baseline size, or interpolation is unreliable
_WORTH_A_NOTE = 0.01


@dataclass(frozen=True)
class Scale:
    """A run's step, or its capture, holds `factor` times the work of the baseline's."""

    factor: float = 1.0
    note: Remark | None = None
    rival: Remark | None = None  # another reading, with its own `factor`
    exceptions: dict[Family, float] = field(default_factory=dict)  # own factors of kernels that start-up also runs
    unlike_share: float = 0  # growth in the share of time spent in steps of sizes that the other run lacks

    def of(self, family: Family) -> float:
        return self.exceptions.get(family, self.factor)


def step_scale(reference: Member, other: Member) -> Scale:
    """Find the scale of a run's step. Raises NotComparable if the steps are different parts of the program."""
    (old_run, old), (new_run, new) = reference, other
    assert old.steps and new.steps
    if old.steps.sizes and new.steps.sizes:
        return _token_scale(old.steps, new.steps)
    same_range = bool(old.steps.marker) and old.steps.marker == new.steps.marker
    same_count = old.iterations >= _MANY_STEPS and abs(new.iterations / old.iterations - 1) <= _SAME_COUNT
    rows = work.shared(work.per_step(*reference), work.per_step(*other))
    rows = [row for row in rows if max(row.before.calls, row.after.calls) >= _EVERY_STEP]
    outside = _outside_share(reference, other), _outside_share(other, reference)
    if work.graphs_hide_calls(old_run, new_run):
        rows = [row for row in rows if row.is_copy]
    elif _cut_differently(reference, other, same_range) or (max(outside) > _MAX_OUTSIDE_STEPS and not same_range):
        raise NotComparable(remark("unlike-steps"))
    has_update = any(row.category == "optimizer" and agree(row.calls, 1) for row in rows)
    same_iteration = same_range or same_count or has_update

    evidence = _Evidence.of(reference, other, rows)
    factor = max(evidence.proposals, key=lambda proposed: len(evidence.measures(proposed)), default=1.0)
    by = evidence.measures(factor) if factor != 1 else []
    # Equally long captures may have been cut by a timer, or may hold the same data in fewer and larger steps.
    may_be_larger = factor > 1 and by and evidence.steps is None and _fits(old.iterations / new.iterations, factor)
    larger = remark("by-data", factor=factor, by=[*by, "steps"]) if may_be_larger else None
    if same_range and "launches" in by and factor > 1 and "steps" not in by:
        return Scale(rival=larger)  # the marked step does everything more often, which is a cost
    if len(by) >= 3 or (len(by) == 2 and "kernels" in by):
        # The same iteration at another size may be a new batch size, or padding that nobody wanted.
        rival = remark("by-step", factor=1.0) if same_iteration and "steps" not in by else None
        return Scale(factor, remark("scaled-to-work", factor=factor, by=by), rival)
    if same_iteration and len(by) == 2 and "steps" in by:
        # The same data in more steps is another batch size, even where the kernels' grids do not show it.
        return Scale(rival=remark("by-data", factor=factor, by=by))
    same_precisions = _precisions(*other) <= _precisions(*reference)  # smaller numbers take fewer bytes and threads
    smaller = smaller_batch(old, new, rows, steps_tell=evidence.steps is not None) if same_precisions else None
    if same_iteration:
        resized = [row for row in evidence.kernels if agree(row.work, factor) and agree(row.calls, 1)]
        is_resized = "kernels" in by and len(resized) >= MANY_KERNELS and same_precisions
        return Scale(rival=remark("by-size", factor=factor) if is_resized else smaller or larger)
    if by and by != [OUTPUT]:  # sending less back is a common optimization
        if outside[0] > work.COUNT_TOLERANCE:  # then the steps alone cannot check that reading
            raise NotComparable(remark("unlike-steps"))
        return Scale(rival=remark("by-work", factor=factor, by=by))
    return Scale(note=None if evidence.kernels else remark("step-unchecked"), rival=smaller or larger)


@dataclass(frozen=True)
class _Evidence:
    """The ratios between two runs' steps."""

    rows: Sequence[Shared]
    kernels: Sequence[Shared]
    copied: dict[str, float]  # by direction
    steps: float | None  # the factor at which both captures hold the same work
    time: float

    @classmethod
    def of(cls, reference: Member, other: Member, rows: Sequence[Shared]) -> "_Evidence":
        old, new = reference[1], other[1]
        assert old.steps and new.steps
        # Equally long captures are cut by a timer, so they hold equal work whatever the step is.
        span_change = (other[0].span_ns or 0) / max(reference[0].span_ns or 0, 1) - 1
        return cls(
            rows,
            kernels=[row for row in rows if not row.is_copy],
            copied={row.category: row.work for row in rows if row.is_copy and (row.is_sized or row.category == INPUT)},
            steps=None if abs(span_change) <= _EQUAL_SPANS else old.iterations / new.iterations,
            time=new.steps.mean_ns / old.steps.mean_ns,
        )

    @property
    def proposals(self) -> list[float]:
        proposed = [self.copied[name] for name in (INPUT, OUTPUT) if name in self.copied]
        if self.kernels:
            proposed.append(work.typical(self.kernels, lambda row: row.work))
        # Many more steps that are much shorter may be chunks, even if nothing else tells their size.
        if self.steps and self.time < math.sqrt(self.steps) < 1:
            proposed.append(self.steps)
        return [factor for factor in proposed if not 1 / _OTHER_SIZE < factor < _OTHER_SIZE]

    def measures(self, factor: float) -> list[str]:
        """Name the measures that agree with a factor."""
        following, unchanged = (_following(self.kernels, own) for own in (factor, 1))
        # If the two steps are different levels of the same nested loop, every call count changes by the factor.
        is_other_level = all(agree(row.calls, factor) and agree(row.work, factor) for row in self.rows if row.is_copy)
        launches = [row for row in self.kernels if agree(row.calls, factor)]
        agreeing = {
            "kernels": following > max(unchanged, _SOME_KERNELS),
            "launches": is_other_level and len(launches) > _ALL_KERNELS * len(self.kernels),
            **{name: agree(ratio, factor) for name, ratio in sorted(self.copied.items(), reverse=True)},
            "steps": self.steps is not None and _fits(self.steps, factor),
        }
        return [name for name, agrees in agreeing.items() if agrees]


def _fits(step_ratio: float, factor: float) -> bool:
    """Return whether the ratio of two captures' step counts is what steps of this relative size would give."""
    return abs(step_ratio / factor - 1) <= 2 * work.COUNT_TOLERANCE


def _precisions(run: Digest, phase: Phase) -> set[str | None]:
    return {run.operations[key].precision for key in phase.work} - {None}


def _following(kernels: Sequence[Shared], factor: float) -> float:
    """Return the part of the vote that goes to kernels whose work changed by this factor."""
    return sum(vote for row, vote in zip(kernels, work.votes(kernels), strict=True) if agree(row.work, factor))


def _cut_differently(reference: Member, other: Member, same_range: bool) -> bool:
    """Return whether two runs make the same calls, but were divided into steps that cannot be scaled to each other.

    An earlier release may also have counted another loop, or left in its steps a pause that is now set apart.
    """
    if not work.same_calls(reference[0], other[0]):
        return False
    rows = work.shared(*(work.kernels_of(work.per_step(*one)) for one in (reference, other)))
    factor = work.typical(rows, lambda row: row.calls) if rows else 1
    following_ns = work.weight_ns(row for row in rows if agree(row.calls, factor))
    if not same_range and following_ns < _ALL_KERNELS * work.weight_ns(rows):
        return True
    (old_run, old), (new_run, new) = sorted((reference, other), key=lambda one: not one[0].made_as)
    assert old.steps and new.steps
    old_ns, new_ns = (
        sum(it.total_ns if it.kind in AT_REST else it.apart_ns for it in run.phases) for run in (old_run, new_run)
    )
    left_in_ns = min(new_ns - old_ns, (old.steps.mean_ns - new.steps.mean_ns) * new.step_count)
    other_count = abs(old.step_count - new.step_count) > max(MIN_STEPS, _OTHER_STEPS * new.step_count)
    differs = other_count or abs(factor - 1) > _OTHER_STEPS or left_in_ns > _OTHER_STEPS * new.total_ns
    return old_run.made_as != new_run.made_as and differs


def _outside_share(one: Member, other: Member) -> float:
    """Return the part of one run's step that is in kernels which the other run has too, but outside its own steps."""
    step, capture = work.per_step(*one), work.per_capture(one[0])
    other_step, other_capture = work.per_step(*other), work.per_capture(other[0])
    relative_length = work.time_ns(other_capture) / max(work.time_ns(capture), 1)
    outside_ns = sum(
        tally.ns
        for family, tally in work.kernels_of(step).items()
        if family in other_capture and family not in other_step
        if other_capture[family].ns >= _MIN_RELATIVE_SHARE * relative_length * capture[family].ns
    )
    return outside_ns / max(work.time_ns(step), 1)


def _token_scale(reference: StepTimes, other: StepTimes) -> Scale:
    """Compare a server's steps at equal token counts, so that a different mix of requests does not show as a change."""
    known, known_count, known_ns = np.array(reference.sizes, float).T
    tokens, count, mean_ns = np.array(other.sizes, float).T
    like = _has_like(tokens, known)
    if not like.any():
        raise NotComparable(remark("no-like-sizes"))
    ratio = (count * mean_ns)[like].sum() / (count * np.interp(tokens, known, known_ns))[like].sum()
    factor = float(other.mean_ns / (ratio * reference.mean_ns))
    unlike = np.average(~like, weights=count * mean_ns)
    unlike -= np.average(~_has_like(known, tokens), weights=known_count * known_ns)
    note = remark("scaled-to-mix", factor=factor) if abs(factor - 1) > _WORTH_A_NOTE else None
    return Scale(factor, note, unlike_share=max(float(unlike), 0))


def _has_like(tokens: Floats, others: Floats) -> Mask:
    within = (tokens >= others[0] / _SAME_SIZE) & (tokens <= others[-1] * _SAME_SIZE)
    return np.asarray(within & (np.abs(np.log(tokens[:, None] / others)).min(axis=1) <= np.log(_NEAR)))
