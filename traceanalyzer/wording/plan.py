"""The plan in words."""

from __future__ import annotations

from collections.abc import Container, Sequence
from typing import TYPE_CHECKING

from traceanalyzer.units import duration
from traceanalyzer.wording import phases

if TYPE_CHECKING:
    from traceanalyzer.engine.plan import PlanStep
    from traceanalyzer.wording.report import Report

# Judgements of what a reader would take for a contradiction.
_SAME_STEP = 0.02
_SAME_GAIN = 0.25


def action(step: PlanStep) -> str:
    """Such as "use mixed precision"."""
    words = step.action or f"fix “{step.finding.title}”"
    return f"{words} ({phases.label(step.phase)})" if step.phase and step.phase.kind != "checkpoint" else words


def spans_phases(plan: Sequence[PlanStep]) -> bool:
    """Return whether the plan's times include other phases than the main one."""
    return any(step.phase for step in plan)


def plan_text(result: Report, steps: Sequence[PlanStep], cautioned: Container[str | None]) -> str:
    """Return a sentence for each step, followed by its caution unless the reader has been given that already."""
    if not steps:
        return ""
    first, *rest = steps
    whole = " a step" if result.steps else "" if result.devices else " of GPU time"
    if spans_phases(result.plan):
        whole += ", with other phases spread over the steps"
    elif result.steps and abs(first.before_ns / max(result.steps.mean_ns, 1) - 1) > _SAME_STEP:
        whole = " for a step of the late rank"
    opening = f"{action(first)}: from {duration(first.before_ns)} to {duration(first.after_ns)}{whole}."
    later = (f"Then {action(step)}: down to {duration(step.after_ns)}." for step in rest)
    on_top = ["Each gain assumes the earlier fixes."] * any(_differs(step, result) for step in rest)
    sentences: list[str] = []
    for step, sentence in zip(steps, [opening[0].upper() + opening[1:], *later], strict=True):
        sentences.append(sentence)
        if (
            step.caution
            and step.caution not in cautioned
            and (care := f"Take care with that fix: {step.caution}") not in sentences
        ):
            sentences.append(care)
    return " ".join([*sentences, *on_top])


def _differs(step: PlanStep, result: Report) -> bool:
    """Return whether a step gains clearly more or less time than its finding, which the reader also sees."""
    alone_ns, gain_ns = step.finding.saving.expected_ns, step.before_ns - step.after_ns
    is_shown = step.phase is None and any(finding.rule == step.finding.rule for finding in result.findings)
    return is_shown and abs(gain_ns - alone_ns) > max(_SAME_GAIN * alone_ns, _SAME_STEP * step.finding.saving.of_ns)
