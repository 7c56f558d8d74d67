"""Chooses the one question that is most worth asking after a report."""

from dataclasses import dataclass, replace

import numpy as np

from traceanalyzer.engine.checks import Finding
from traceanalyzer.engine.diagnose import Diagnosis, Judgement
from traceanalyzer.engine.limits import KernelReport
from traceanalyzer.engine.needs import is_mostly_lost, was_replayed
from traceanalyzer.measure.explain.moment import moment_at
from traceanalyzer.measure.explain.step import slot_of_step
from traceanalyzer.measure.kernels.top_kernels import KernelShare, top_kernels
from traceanalyzer.measure.scope import Scope
from traceanalyzer.measure.timeline import buckets
from traceanalyzer.measure.timeline.steps import Label
from traceanalyzer.units import duration
from traceanalyzer.wording.regions import place_name

# Judgements. Shares are of the step.
_MUCH_SLOWER = 1.5  # times the median
_IN_LONG_PAUSES = 0.2
_LEADING_KERNEL = 0.1
_MOST_OF_FINDING = 0.5
_LONGEST_NAME = 80  # that someone would still paste


@dataclass(frozen=True)
class FollowUp:
    question: str
    command: str  # "explain" or "what-if"
    options: tuple[str, ...]  # the words that follow the file


def follow_up(diagnosis: Diagnosis) -> FollowUp | None:
    """Ask about the phase with the largest loss."""
    lead, scope = diagnosis.lead, diagnosis.main.scope
    found = None
    if lead and lead.judgement and (found := _about(lead.judgement)):
        found = replace(found, options=("--phase", lead.phase.title, *found.options))
    elif lead:
        found = _long_pause(Scope(scope.measured, scope.device, lead.phase))
    return found or _about(diagnosis.main)


def _about(main: Judgement) -> FollowUp | None:
    """Ask about slow steps, long pauses, the first finding's place, the largest kernel, or else a usual step."""
    scope, findings = main.scope, [finding for finding in main.review.findings if finding.severity != "low"]
    if not scope.has_work or was_replayed(scope) or is_mostly_lost(scope):
        return None
    found = _slow_step(scope, main.review.findings) or _long_pause(scope)
    if findings and not found:
        found = _place(findings[0])
    found = found or _kernel(scope, findings[0].kernels if findings else (), isinstance(main.limit, KernelReport))
    if found or not scope.has_steps:
        return found
    return FollowUp(
        "Where does a typical step's time go?", "explain", ("--step", str(scope.steps.number[scope.steps.typical]))
    )


def _slow_step(scope: Scope, findings: tuple[Finding, ...]) -> FollowUp | None:
    rules = {finding.rule for lead in findings for finding in (lead, *lead.related)}
    if not scope.has_steps or not (rules & {"step-jitter", "drift"} or (scope.steps.label == Label.PAUSE).any()):
        return None
    steps, slowest = scope.steps, slot_of_step(scope, "slowest")
    time_ns = steps.duration[slowest]
    if time_ns < _MUCH_SLOWER * steps.duration[steps.typical]:
        return None
    number = int(steps.number[slowest])
    return FollowUp(f"Why does step {number:,} take {duration(time_ns)}?", "explain", ("--step", str(number)))


def _long_pause(scope: Scope) -> FollowUp | None:
    if not scope.device or scope.lane.skewed or not len(scope.lane.calls):
        return None
    gaps = scope.stretch.gaps_of(buckets.INPUT, buckets.HOST, buckets.ALLOCATING, buckets.LOADING, buckets.OTHER_CALLS)
    typical = gaps.typical()
    if not typical or scope.stretch.mean_ns(gaps) < _IN_LONG_PAUSES * scope.step_ns:
        return None
    start, end = (time_ns - scope.measured.origin_ns for time_ns in typical)
    decimals = max(10 - int(np.log10(end - start)), 0)  # enough to stay within a tenth of the pause
    seconds = f"{(start + end) / 2e9:.{decimals}f}"
    pause = moment_at(scope, (start + end) // 2)  # the answer joins the gaps that only copies part
    return FollowUp(f"What happens in a pause of {duration(pause.span_ns)}?", "explain", ("--at", seconds))


def _place(finding: Finding) -> FollowUp | None:
    for place in finding.where:
        if place.kind != "operator" and place.share >= _MOST_OF_FINDING and _can_be_typed(place.name):
            return FollowUp(f"What takes the time in {place_name(place, str)}?", "explain", ("--region", place.name))
    return None


def _kernel(scope: Scope, of_finding: tuple[KernelShare, ...], ran_alone: bool) -> FollowUp | None:
    kernels = scope.kernels(lambda kernel: kernel.category != buckets.COMMUNICATION) & ~scope.parked
    for kernel in (*of_finding[:1], *top_kernels(scope, kernels, most=1)):
        if kernel.share < _LEADING_KERNEL or not _can_be_typed(kernel.short_name):
            continue
        if of_finding or ran_alone or not scope.device:
            return FollowUp("What is known about the top kernel?", "explain", ("--kernel", kernel.short_name))
        options = "--kernel", kernel.short_name, "--speedup", "2"
        return FollowUp("Is the largest kernel worth tuning?", "what-if", options)
    return None


def _can_be_typed(name: str) -> bool:
    """Return whether a name from a trace is safe to offer in a command, however the user's shell quotes."""
    is_plain = name.isprintable() and not set(name) & set("'\"`$\\!%/&|;^") and not name.startswith("-")
    return is_plain and len(name) <= _LONGEST_NAME
