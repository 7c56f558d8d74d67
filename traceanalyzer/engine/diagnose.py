"""Judges a scope and the other phases of its device, whether it comes from a summary, one trace or a job."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from traceanalyzer.config import Config
from traceanalyzer.engine import phases
from traceanalyzer.engine.cautions import Caution, cautions
from traceanalyzer.engine.checks import Finding
from traceanalyzer.engine.findings import Review, review
from traceanalyzer.engine.limits import Checkpoints, Limit
from traceanalyzer.engine.plan import PlanStep, across_phases, make_plan
from traceanalyzer.engine.rule import Rule, load_rules
from traceanalyzer.engine.verdict import find_limit
from traceanalyzer.engine.whatif import all_fixed, what_if
from traceanalyzer.measure import noticeable
from traceanalyzer.measure.kernels.totals import Tables
from traceanalyzer.measure.ledger.device import Device
from traceanalyzer.measure.loops.phase import Phase
from traceanalyzer.measure.measured import MeasuredTrace
from traceanalyzer.measure.replay.fix import Saving
from traceanalyzer.measure.scope import Scope
from traceanalyzer.threads import meanwhile
from traceanalyzer.trace import Capture, Notice

_PRICES_CHECKPOINTS = "host-stall"  # the rule


@dataclass(frozen=True, eq=False)
class Judgement:
    """What limits one scope, and what would help."""

    scope: Scope
    limit: Limit
    review: Review
    what_if: Mapping[str, Saving]  # by id


@dataclass(frozen=True, eq=False)
class JudgedPhase:
    phase: Phase
    share: float  # of all time
    limit: Limit
    judgement: Judgement | None  # None if no rule needs to run, as for waiting or a tiny phase

    @property
    def findings(self) -> tuple[Finding, ...]:
        return self.judgement.review.findings if self.judgement else ()


@dataclass(frozen=True)
class Input:
    """What is known of all the files that were given: one, or those of a job."""

    capture: Capture
    tables: Tables
    notices: tuple[Notice, ...]

    @classmethod
    def of(cls, measured: MeasuredTrace) -> "Input":
        return cls(measured.trace.capture, measured.tables, measured.notices)


@dataclass(frozen=True, eq=False)
class Diagnosis:
    """All that a report says, before it is put into words."""

    input: Input
    main: Judgement
    plan: tuple[PlanStep, ...]
    cautions: tuple[Caution, ...]
    phases: tuple[JudgedPhase, ...]  # of the judged device, the main one first. A summary has none
    lead: JudgedPhase | None = None  # another phase than the main one, if it holds the largest loss


def judge(scope: Scope, rules: Sequence[Rule]) -> Judgement:
    with meanwhile(partial(_verdict, scope), len(scope.ops)) as verdict:
        found = review(scope, rules)
        together = all_fixed(scope, found)
        limit, gains = verdict()
    return Judgement(scope, limit, found, gains | together)


def _verdict(scope: Scope) -> tuple[Limit, dict[str, Saving]]:
    gains = what_if(scope)
    return find_limit(scope, gains), gains


def diagnose(scope: Scope, config: Config, given: Input) -> Diagnosis:
    with meanwhile(lambda: (scope.range_rows, scope.regions), len(scope.ops)):  # every report needs them
        return _diagnose(scope, load_rules(config), given)


def _diagnose(scope: Scope, rules: Sequence[Rule], given: Input) -> Diagnosis:
    device = scope.device
    if not device:
        main = judge(scope, rules)
        return Diagnosis(given, main, make_plan(scope, main.review), (), ())
    if limit := phases.evident_limit(device, device.main_phase):  # such a phase leads only if the user picked it
        main = _evident(scope, limit, rules)
    else:
        main = judge(scope, rules)
    others = sorted((phase for phase in device.phases if phase is not scope.phase), key=lambda phase: -phase.total_ns)
    judged = (
        JudgedPhase(device.main_phase, phases.share(device, device.main_phase), main.limit, main),
        *(_judge_side_phase(scope.measured, device, phase, rules) for phase in others),
    )
    plan, lead = make_plan(scope, main.review), None
    if not device.picked_phase:
        recurring = [other for other in judged[1:] if phases.recurs(other.phase)]
        plan = across_phases(scope, plan, {it.phase: it.judgement.review for it in recurring if it.judgement})
        lead = _lead(device, judged[0], recurring)
    return Diagnosis(given, main, plan, tuple(cautions(scope)), judged, lead)


def _lead(device: Device, main: JudgedPhase, others: Sequence[JudgedPhase]) -> JudgedPhase | None:
    """Return the phase that loses more of the job's time than the main one does, if that is enough to limit the job."""

    def lost(judged: JudgedPhase) -> float:
        return phases.lost_share(device, judged.phase, judged.limit)

    # A phase with the same limit as the main one has no other news.
    others = [it for it in others if isinstance(it.limit, Checkpoints) or it.limit.bound != main.limit.bound]
    worst = max([main, *others], key=lost)
    return worst if worst is not main and lost(worst) >= noticeable.LIMITING else None


def _evident(scope: Scope, limit: Limit, rules: Sequence[Rule]) -> Judgement:
    """Judge a phase whose kind or size gives the verdict. Only checkpoints have a fix to price."""
    pricing = [rule for rule in rules if rule.id == _PRICES_CHECKPOINTS and isinstance(limit, Checkpoints)]
    return Judgement(scope, limit, review(scope, pricing), {})


def _judge_side_phase(measured: MeasuredTrace, device: Device, phase: Phase, rules: Sequence[Rule]) -> JudgedPhase:
    share = phases.share(device, phase)
    limit = phases.evident_limit(device, phase)
    if limit and not (isinstance(limit, Checkpoints) and phases.matters(device, phase)):
        return JudgedPhase(phase, share, limit, None)
    scope = Scope(measured, device, phase)
    # The rules' advice is for work that comes back, and would mislead about loading a model once.
    found = _evident(scope, limit, rules) if limit else judge(scope, () if phase.is_no_fault else rules)
    found = replace(found, review=phases.scaled(found.review, phases.steady_weight(device, phase)))
    return JudgedPhase(phase, share, found.limit, found)
