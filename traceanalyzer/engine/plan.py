"""The best order of up to three fixes. Each is replayed on top of those before it, since fixes hide each other."""

import heapq
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import islice

from traceanalyzer.engine.checks import MEDIUM_SAVING, Candidate, Finding
from traceanalyzer.engine.findings import WORTH_NEXT, Review
from traceanalyzer.engine.phases import steady_ns
from traceanalyzer.measure.loops.phase import Phase
from traceanalyzer.measure.replay.fix import Fix
from traceanalyzer.measure.scope import Scope

_MOST_STEPS = 3  # after that many changes, a new recording says more than this one
_MOST_OPTIONS = 6  # bounds the number of replays
_LEAVES_NOTHING = 0.02  # of the step: a share of less would be noise
_WORTH_A_PLAN = 0.01  # of the step


@dataclass(frozen=True)
class PlanStep:
    finding: Finding  # its saving is that of this fix alone, on the job as it is
    action: str | None  # the rule's few words for it
    before_ns: int
    after_ns: int
    phase: Phase | None = None  # where the finding is, if not in the main phase

    @property
    def caution(self) -> str | None:
        """Return the caution of its fix, which is its finding's first advice."""
        return self.finding.advice[0].caution if self.finding.advice else None


def make_plan(scope: Scope, review: Review) -> tuple[PlanStep, ...]:
    """It starts with the top finding, and goes on with whichever fix then gains most."""
    options = {candidate.rule.id: candidate for candidate in review.options}
    top = next((finding for finding in review.findings if finding.saving.expected >= _WORTH_A_PLAN), None)
    if not top:
        return ()
    first = options.pop(top.rule)
    step_ns = top.saving.of_ns
    plan = [PlanStep(top, first.action, step_ns, step_ns - top.saving.expected_ns)]
    if scope.pace_setter:  # this rank's timeline cannot say what is left once another rank is no longer late
        return tuple(plan)
    done = replace(_likely(first), portion=1)
    done_ns = scope.expected_gain_ns(done)
    left = sorted(options.values(), key=lambda option: -max(option.finding.share, option.finding.saving.high))
    left = left[:_MOST_OPTIONS]
    while len(plan) < _MOST_STEPS and (now_ns := plan[-1].after_ns) >= _LEAVES_NOTHING * step_ns:
        planned = {step.finding.rule for step in plan}
        left = [it for it in left if it.rule.id not in planned and not planned & set(it.problem.part_of)]
        outcomes = (_on_top(scope, done, done_ns, now_ns, option) for option in left)
        worthwhile = (it for it in outcomes if it.gain >= (MEDIUM_SAVING if it.option.is_worthwhile else WORTH_NEXT))
        if not (best := max(worthwhile, key=lambda outcome: outcome.gain, default=None)):
            break
        plan.append(PlanStep(best.option.finding, best.option.action, now_ns, round(now_ns * (1 - best.gain))))
        done, done_ns = best.fix, best.total_ns
    return tuple(plan)


def across_phases(scope: Scope, plan: tuple[PlanStep, ...], others: Mapping[Phase, Review]) -> tuple[PlanStep, ...]:
    """Merge the top fix of each other recurring phase into the main phase's plan, where it gains enough of the job.

    The times are then those of all of these phases, for each step of the main one.
    """
    whole_ns = scope.step_ns + sum(map(steady_ns, others)) / scope.steps.count
    own = [(step.before_ns - step.after_ns, step) for step in plan]
    added = []
    for phase, review in others.items():
        for top in review.findings[:1]:
            gain_ns = round(top.saving.expected * steady_ns(phase) / scope.steps.count)
            action = next(option.action for option in review.options if option.rule.id == top.rule)
            # A fix that the plan makes anyway needs no second step.
            if gain_ns >= MEDIUM_SAVING * whole_ns and all(action != step.action for step in plan):
                added.append((gain_ns, PlanStep(top, action, 0, 0, phase)))
    added.sort(key=lambda pair: -pair[0])
    merged, now_ns = [], round(whole_ns)
    for gain_ns, step in islice(heapq.merge(own, added, key=lambda pair: -pair[0]), _MOST_STEPS):
        merged.append(replace(step, before_ns=now_ns, after_ns=now_ns - gain_ns))
        now_ns -= gain_ns
    return tuple(merged) if any(step.phase for step in merged) else plan


@dataclass(frozen=True, eq=False)
class _Outcome:
    option: Candidate
    fix: Fix  # with all before it
    total_ns: float  # what those gain together
    gain: float  # of this one, as a part of the step that the others leave


def _on_top(scope: Scope, done: Fix, done_ns: float, now_ns: int, option: Candidate) -> _Outcome:
    own, left_ns = _likely(option), max(scope.step_ns - done_ns, 1)
    # A gain that was not replayed has no place on the timeline, so it is taken to shrink with the step.
    both = done.then(replace(own, fixed_ns=own.fixed_ns * left_ns / scope.step_ns))
    total_ns = scope.expected_gain_ns(both)
    # The plan counts only a portion of some gains. What it leaves of them, this fix does not shorten.
    return _Outcome(option, both, total_ns, own.portion * (total_ns - done_ns) / max(left_ns, now_ns))


def _likely(candidate: Candidate) -> Fix:
    problem = candidate.problem
    return problem.expected or problem.low.halfway_to(problem.high)
