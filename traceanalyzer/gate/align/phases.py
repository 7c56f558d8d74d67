"""Pairs each phase with the same phase in the other runs, by its kernels. The thresholds are judgements."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from traceanalyzer.gate.align.steps import Member
from traceanalyzer.gate.baseline.digest import Digest, Phase
from traceanalyzer.measure import series
from traceanalyzer.names import MATRIX_CATEGORIES

_BY_KIND_ALONE = ("startup", "waiting", "checkpoint", "other")  # their kernels say little about them
_VAGUE = "loop"
_ALIKE = 0.5  # of their work, for phases that have no kind in common
_LENGTH_WEIGHT = 0.01  # the lengths of the steps only settle ties, as between one model at two batch sizes
_NEXT_STEPS, _LIKE_THE_NEXT = 3, 1.1  # a step is warm-up only if this many times as long as each of the next few


@dataclass(frozen=True, eq=False)
class Match:
    """One phase, in each run that has it."""

    before: list[Member]
    after: list[Member]

    @property
    def members(self) -> list[Member]:
        return [*self.before, *self.after]

    @property
    def example(self) -> Phase:
        """The phase in the candidate, or in the baseline if the candidate lacks it."""
        return (self.after or self.before)[0][1]

    @property
    def is_lone(self) -> bool:
        return not (self.before and self.after)

    @property
    def has_steps(self) -> bool:
        return not self.is_lone and all(phase.step_count for _, phase in self.members)


def match_phases(baseline: Sequence[Digest], candidate: Sequence[Digest]) -> list[Match]:
    """Return all phases of all runs. The first match is the main one, which every run has."""
    matches: list[Match] = []
    for number, run in enumerate([*baseline, *candidate]):
        partners = _partners(run, [match.members[0] for match in matches])
        for phase, place in zip(run.phases, partners, strict=True):
            if place is None:
                matches.append(Match([], []))
            match = matches[-1 if place is None else place]
            (match.before if number < len(baseline) else match.after).append((run, phase))

    def can_lead(match: Match) -> bool:
        is_in_all = len(match.members) == len(baseline) + len(candidate)
        has_the_steps = all(phase.step_count or not run.step_count for run, phase in match.members)
        return is_in_all and has_the_steps and any(phase is run.phases[0] for run, phase in match.members)

    main = next(filter(can_lead, matches), None)
    if not main:  # no phases match, as when a CUDA graph hides the kernels, so assume that the main phases do
        main = Match([(run, run.phases[0]) for run in baseline], [(run, run.phases[0]) for run in candidate])
        matches = [Match(_side_phases(match.before), _side_phases(match.after)) for match in matches]
    others = (match for match in matches if match is not main and match.members)
    return [_with_slow_start(match) for match in (main, *others)]


def may_lie_in_other(member: Member, runs: Sequence[Digest]) -> bool:
    """Return whether the runs that lack this phase may hold most of its work in a phase of kind "other"."""
    others = [(run, other) for run in runs for other in run.phases if other.kind == "other"]
    large = (other for other in others if other[1].total_ns >= _ALIKE * member[1].total_ns)
    return any(not other[1].work or _likeness(member, other) >= _ALIKE for other in large)


def _side_phases(members: Sequence[Member]) -> list[Member]:
    return [(run, phase) for run, phase in members if phase is not run.phases[0]]


def _partners(run: Digest, known: Sequence[Member]) -> list[int | None]:
    """Return the place of each phase's partner among the known ones. The most alike are paired first."""
    scores = {
        (own, place): _score((run, phase), other)
        for own, phase in enumerate(run.phases)
        for place, other in enumerate(known)
    }
    partners: list[int | None] = [None] * len(run.phases)
    for own, place in sorted(scores, key=lambda pair: -scores[pair]):
        if scores[own, place] >= _ALIKE and partners[own] is None and place not in partners:
            partners[own] = place
    return partners


def _score(one: Member, other: Member) -> float:
    phases = one[1], other[1]
    same_kind = phases[0].kind == phases[1].kind
    are_stated = all(phase.steps and phase.steps.sizes for phase in phases)  # by a serving engine's ranges
    if are_stated or any(phase.kind in _BY_KIND_ALONE for phase in phases):
        return float(same_kind)
    return _likeness(one, other) + (same_kind and phases[0].kind != _VAGUE)


def _likeness(one: Member, other: Member) -> float:
    """Return the part of their work that two phases share, from 0 to 1."""
    theirs = _mix(*other)
    shared = sum(min(share, theirs.get(name, 0)) for name, share in _mix(*one).items())
    lengths_ns = [max(phase.steps.mean_ns, 1) if phase.steps else 1 for _, phase in (one, other)]
    return shared - _LENGTH_WEIGHT * abs(math.log(lengths_ns[0] / lengths_ns[1]))


def _mix(run: Digest, phase: Phase) -> dict[str, float]:
    """Return each base name's share, half by time and half by calls. Matrix kernels go by their category."""
    calls = sum(tally.calls for tally in phase.work.values()) or 1
    time_ns = sum(tally.ns for tally in phase.work.values()) or 1
    mix: dict[str, float] = defaultdict(float)
    for key, tally in phase.work.items():
        operation = run.operations[key]
        name = operation.category if operation.category in MATRIX_CATEGORIES else operation.base_name or operation.name
        mix[name] += (tally.calls / calls + tally.ns / time_ns) / 2
    return mix


def extra_warm_up(match: Match, phase: Phase) -> tuple[int, ...]:
    """Return the times of the warm-up steps that the candidate has beyond the baseline's.

    Steps that load modules or allocate memory are real warm-up, and are left out.
    """
    if not match.before or any(run.made_as == 1 for run, _ in match.before):  # that version kept no warm-up
        return ()
    granted = max(len(own.warmup_ns) for _, own in match.before)
    return phase.warmup_ns[max(granted, phase.set_up_steps) :]


def _with_slow_start(match: Match) -> Match:
    return Match(match.before, [(run, _taken_back(phase, extra_warm_up(match, phase))) for run, phase in match.after])


def _taken_back(phase: Phase, extra_ns: tuple[int, ...]) -> Phase:
    """Count extra warm-up steps as steady ones if the next steps are as slow, since then the job has a slow start."""
    steps = phase.steps
    if not extra_ns or not steps or max(extra_ns) > _LIKE_THE_NEXT * max(steps.times_ns[:_NEXT_STEPS]):
        return phase
    if len(steps.times_ns) < steps.count or steps.sizes or series.period(steps.times_ns) > 1 or not min(extra_ns):
        return phase  # the steps are kept in groups, by size or in cycles
    # A digest has no kernels for single steps, so each operation keeps its share.
    count, growth = steps.count + len(extra_ns), 1 + sum(extra_ns) / sum(steps.times_ns)
    work = {
        key: tally.times(count / steps.count)._replace(ns=tally.ns * growth, exposed_ns=tally.exposed_ns * growth)
        for key, tally in phase.work.items()
    }
    steps = replace(
        steps,
        count=count,
        first=steps.first - len(extra_ns),
        times_ns=(*extra_ns, *steps.times_ns),
        busy_ns=(*(ns * sum(steps.busy_ns) // sum(steps.times_ns) for ns in extra_ns), *steps.busy_ns),
        idle_ns={bucket: round(ns * growth) for bucket, ns in steps.idle_ns.items()},
    )
    warmup_ns = phase.warmup_ns[: -len(extra_ns)]
    return replace(phase, steps=steps, work=work, count=phase.count + len(extra_ns), warmup_ns=warmup_ns)
