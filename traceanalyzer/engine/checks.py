"""Runs one rule on a scope, and prices what it finds."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import Enum, auto

import numpy as np

from traceanalyzer.config import SEVERITIES
from traceanalyzer.engine.needs import Lack, lacking
from traceanalyzer.engine.outcomes import Advice, Passed, Problem, Skipped
from traceanalyzer.engine.rule import Rule
from traceanalyzer.measure.features.syncs import measure_syncs
from traceanalyzer.measure.kernels.top_kernels import KernelShare, top_kernels
from traceanalyzer.measure.ledger.stretch import Obstacle
from traceanalyzer.measure.program.regions import Place
from traceanalyzer.measure.replay.fix import Fix, Saving, Wait
from traceanalyzer.measure.scope import Scope
from traceanalyzer.measure.timeline import buckets

# The part of the step that a fix must be expected to save, for each severity. docs/diagnosis.md promises them.
HIGH_SAVING = 0.15
MEDIUM_SAVING = 0.05
_NOTICEABLE = 0.01  # a fix that is expected to save less is no finding, whatever it might save at best
_BASES = ("observed", "inferred")


@dataclass(frozen=True)
class Finding:
    """A problem with its price. The sentences are the rule's own."""

    rule: str
    title: str
    summary: str
    severity: str
    share: float
    saving: Saving
    evidence: Mapping[str, str]
    kernels: tuple[KernelShare, ...]
    advice: tuple[Advice, ...]
    example_ns: tuple[int, int] | None  # counted from the file's first GPU operation
    related: tuple[Finding, ...] = ()  # other views of the same lost time, which are no separate problems
    where: tuple[Place, ...] = ()  # in the program, the largest share first
    doubt: str | None = None  # why the range of its saving is wide, and what would narrow it
    basis: str = "observed"  # or "inferred", where the cause follows from timing alone


class Fate(Enum):
    """What became of a rule."""

    DISABLED = auto()
    SKIPPED = auto()
    FAILED = auto()
    PASSED = auto()
    MINOR = auto()  # its pattern is there, but the fix is not worth a finding
    HIDDEN = auto()  # worth a finding once the larger ones are fixed
    HIDDEN_BY_LATE_RANK = auto()
    RELATED = auto()  # another finding explains the same lost time
    LEADS = auto()


_STATUSES = {
    Fate.DISABLED: "skipped",
    Fate.SKIPPED: "skipped",
    Fate.FAILED: "error",
    Fate.RELATED: "fired",
    Fate.LEADS: "fired",
}


@dataclass(frozen=True, eq=False)
class RuleRun:
    rule: str
    title: str
    fate: Fate
    outcome: Finding | Passed | Skipped | Lack | Obstacle | str | None = None  # a failure's message is a str
    lead: str | None = None  # the rule that a related finding is shown under

    @property
    def status(self) -> str:
        """One of "fired", "passed", "skipped" and "error"."""
        return _STATUSES.get(self.fate, "passed")


@dataclass(frozen=True, eq=False)
class Candidate:
    """A problem that has been priced, and is yet to be ranked among the others."""

    rule: Rule
    problem: Problem
    finding: Finding

    @property
    def is_worthwhile(self) -> bool:
        saving, least = self.finding.saving, self.rule.thresholds["min_saving"]
        return bool(self.problem.severity) or (saving.high >= least and saving.expected >= min(least / 2, _NOTICEABLE))

    @property
    def action(self) -> str | None:
        return str(self.problem.action) if self.problem.action else self.rule.action

    @property
    def rank(self) -> tuple[float, float, str]:
        return -self.finding.saving.expected, -self.finding.share, self.rule.id

    def ends_as(self, fate: Fate, lead: str | None = None) -> RuleRun:
        return RuleRun(self.rule.id, self.rule.title, fate, self.finding, lead)


def run_rule(scope: Scope, rule: Rule) -> Candidate | RuleRun:
    """Run a rule. Returns a priced candidate if it finds its pattern, and otherwise how it ended.

    An error in a rule is recorded, so that the other rules still run.
    """
    if not rule.enabled:
        return RuleRun(rule.id, rule.title, Fate.DISABLED)
    try:
        outcome = lacking(scope, *rule.needs) or rule.check(scope, rule.thresholds)
        # Nsight Compute measures a few launches. What it shows is there, but what it lacks may be in the job too.
        if isinstance(outcome, Passed) and scope.trace.is_kernel_report and not rule.judges_single_kernels:
            outcome = Lack.CHOSEN_KERNELS
        if isinstance(outcome, Passed):
            return RuleRun(rule.id, rule.title, Fate.PASSED, outcome)
        if isinstance(outcome, Skipped | Lack | Obstacle):
            return RuleRun(rule.id, rule.title, Fate.SKIPPED, outcome)
        return Candidate(rule, outcome, _priced(scope, rule, outcome))
    except Exception as error:
        return RuleRun(rule.id, rule.title, Fate.FAILED, f"{type(error).__name__}: {error}")


def severity(saving: Saving) -> str:
    if saving.expected >= HIGH_SAVING:
        return "high"
    return "medium" if saving.expected >= MEDIUM_SAVING else "low"


def _priced(scope: Scope, rule: Rule, problem: object) -> Finding:
    if not isinstance(problem, Problem):
        raise TypeError(f"check returned {type(problem).__name__}, not Problem, Passed or Skipped")
    if problem.severity not in (None, *SEVERITIES):
        raise ValueError(f"severity must be one of {', '.join(SEVERITIES)}")
    if problem.basis not in _BASES:
        raise ValueError(f"basis must be one of {', '.join(_BASES)}")
    saving = scope.saving(problem.low, problem.high, problem.expected)
    return Finding(
        rule=rule.id,
        title=problem.title or rule.title,
        summary=str(problem.summary),
        severity=problem.severity or severity(saving),
        share=float(np.clip(problem.share, 0, 1)),
        saving=saving,
        evidence={str(label): str(value) for label, value in problem.evidence.items()},
        kernels=top_kernels(scope, problem.ops) if problem.ops is not None else (),
        advice=tuple(replace(advice, code=scope.stack.tools.code(advice.code)) for advice in problem.advice),
        example_ns=_example(scope, problem),
        where=_where(scope, problem),
        doubt=str(problem.doubt) if problem.doubt else None,
        basis=problem.basis,
    )


def _where(scope: Scope, problem: Problem) -> tuple[Place, ...]:
    """Find where the problem's operations are launched, or else where the time is that its fix removes."""
    if not scope.places or not problem.has_place:
        return ()
    if problem.ops is not None and problem.ops.any():
        only_launches = np.any(problem.high.launches) and not np.any(problem.high.ops)
        return scope.places.of_launches(problem.ops) if only_launches else scope.places.of_ops(problem.ops)
    steps = scope.steps
    if problem.example and not steps.judged[steps.slot_of(np.array(problem.example[:1]))].all():
        return scope.places.of_idle(*problem.example)  # the problem lies outside the judged steps, as warm-up does
    syncs = measure_syncs(scope) if Wait.SYNC in problem.high.releases else None
    places = scope.places.of_waits(syncs.start, syncs.end, syncs.call) if syncs else ()
    places = places or scope.places.of_fix(problem.high)
    if syncs and scope.host.pauses_fill(problem.share):  # the host's pauses after the waits matter too
        named = {place.name for place in places}
        pauses = scope.places.of_fix(Fix(host={buckets.HOST: 1.0}))[:1]
        places += tuple(place for place in pauses if place.name not in named)
    return tuple(sorted(places, key=lambda place: -place.share))


def _example(scope: Scope, problem: Problem) -> tuple[int, int] | None:
    """Choose a place on the timeline: the rule's own, or else the longest operation of a typical step."""
    place = problem.example
    if place is None and scope.device and problem.ops is not None:
        ops, steps = scope.ops, scope.steps
        rows = np.flatnonzero(problem.ops & scope.steady)
        if len(rows):
            typical = rows[steps.slot_of(ops.start[rows]) == steps.typical]
            rows = typical if len(typical) else rows
            row = rows[np.argmax(ops.duration[rows])]
            place = int(ops.start[row]), int(ops.end[row])
    origin_ns = scope.measured.origin_ns
    return None if place is None else (int(place[0]) - origin_ns, int(place[1]) - origin_ns)
