"""Counts how much of a phase each side has, in captures that may differ in length."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import fmean

from traceanalyzer.gate.align import work
from traceanalyzer.gate.align.phases import Match
from traceanalyzer.gate.align.sides import Sides
from traceanalyzer.gate.align.steps import Member
from traceanalyzer.gate.baseline.digest import Phase
from traceanalyzer.gate.outcome import Judgement, PhaseOutcome
from traceanalyzer.measure.loops.serving import SERVING_KINDS
from traceanalyzer.measure.timeline.steps import MIN_STEPS


@dataclass(frozen=True)
class Amount:
    """How much of a phase the mean run of one side has."""

    total_ns: float
    time_ns: float  # the part of that which the metric counts
    count: float
    rounds: float
    apart_ns: float

    @classmethod
    def of(cls, members: Sequence[Member], runs: int, busy_only: bool) -> "Amount":
        def mean(value: Callable[[Phase], float]) -> float:
            return sum(value(phase) for _, phase in members) / runs

        def time_ns(phase: Phase) -> float:
            steps = phase.steps
            return phase.total_ns * (sum(steps.busy_ns) / max(sum(steps.times_ns), 1) if steps and busy_only else 1)

        counts = mean(lambda phase: phase.count), mean(lambda phase: phase.rounds)
        apart_ns = 0 if busy_only else mean(lambda phase: phase.apart_ns)
        return cls(mean(lambda phase: phase.total_ns), mean(time_ns), *counts, apart_ns)


@dataclass(eq=False)
class Compared:
    """One phase on both sides."""

    match: Match
    before: Amount
    after: Amount
    sides: Sides | None = None  # where its steps compare
    judgement: Judgement | None = None
    cost_ns: float = 0
    decides: bool = False  # its verdict can fail the gate

    @property
    def factor(self) -> float:
        """How many baseline steps do the work of one candidate step. A server's steps are never scaled."""
        steps = self.match.example.steps
        return self.sides.new.factor / self.sides.old.factor if self.sides and steps and not steps.sizes else 1

    @property
    def outcome(self) -> PhaseOutcome:
        phase, totals_ns = self.match.example, (round(self.before.total_ns), round(self.after.total_ns))
        return PhaseOutcome(phase.kind, phase.name, *totals_ns, self.judgement, self.decides)


@dataclass(frozen=True)
class Lengths:
    """The two captures, measured in the baseline's main steps."""

    before: float
    after: float
    same_calls: bool  # both run the same kernels equally often, so no phase can be new or more frequent
    are_swapped: bool  # both have equally many steps, but some belong to a phase that only one side has

    @classmethod
    def of(cls, main: Compared, others: Sequence[Compared]) -> "Lengths":
        match = main.match
        before, after = (fmean(phase.iterations for _, phase in side) for side in (match.before, match.after))
        after *= main.factor
        more = sum(phase.after.count - phase.before.count for phase in others if phase.match.is_lone)
        are_swapped = before != after and before == after + more
        # A checkpoint runs no kernels, so equal calls do not rule out more of them.
        has_checkpoints = any(phase.match.example.kind == "checkpoint" for phase in others)
        same_calls = not has_checkpoints and work.same_calls(match.before[0][0], match.after[0][0])
        return cls(before, before if are_swapped else after, same_calls, are_swapped)

    @property
    def ratio(self) -> float:
        return self.after / self.before

    @property
    def are_equal(self) -> bool:
        return abs(self.ratio - 1) <= work.COUNT_TOLERANCE

    def excess(self, before: float, after: float, recurs: bool = False) -> float:
        """Return how much more of something the candidate has than the length of its capture explains.

        Something that recurs grows with the capture. Anything else may instead happen once, however long the capture
        is. For that, any amount from the baseline's own to the scaled one counts as no change.
        """
        expected = (before * self.ratio, before * self.ratio if recurs else before)
        return (after - min(max(after, min(expected)), max(expected))) / self.ratio

    def extra_count(self, phase: Compared) -> float:
        """Return how many more steps of a phase the candidate surely runs, or 0."""
        kind, before, after = phase.match.example.kind, phase.before, phase.after
        if kind in SERVING_KINDS and not phase.match.is_lone:
            return 0  # a server's mix of steps depends on its requests
        if kind == "other" and max(before.rounds, after.rounds) < MIN_STEPS:
            return 0  # a partial step at either end of the capture may be there in one run, and not in the next
        extra = self.excess(before.count, after.count * phase.factor, recurs=before.rounds >= MIN_STEPS)
        # Where a capture ends decides whether it holds one more round.
        one_round = max(side.count / side.rounds for side in (before, after) if side.rounds)
        by_chance = work.COUNT_TOLERANCE * before.count if self.are_equal else one_round * (1 + 1 / self.ratio)
        return extra if abs(extra) > by_chance else 0
