"""The plan in words."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from traceanalyzer.units import capitalized, duration
from traceanalyzer.wording import phases

if TYPE_CHECKING:
    from traceanalyzer.engine.plan import PlanStep
    from traceanalyzer.wording.report import Report

_SAME_STEP = 0.02  # a reader would take a larger difference from the reported step time for a contradiction


def action(step: PlanStep) -> str:
    """Such as "use mixed precision"."""
    words = step.action or f"fix “{step.finding.title}”"
    return f"{words} ({phases.label(step.phase)})" if step.phase and step.phase.kind != "checkpoint" else words


def spans_phases(plan: Sequence[PlanStep]) -> bool:
    """Return whether the plan's times include other phases than the main one."""
    return any(step.phase for step in plan)


def plan_lines(result: Report, steps: Sequence[PlanStep], cautioned: Iterable[str | None]) -> list[str]:
    """Return a line for each fix. It ends with the fix's caution, unless the reader has been given that already.

    Each line gives the time that its fix starts from, since a later fix may gain more or less than its finding says.
    """
    lines, given = [], set(cautioned)
    for place, step in enumerate(steps):
        change = f"{action(step)}: from {duration(step.before_ns)} to {duration(step.after_ns)}"
        line = f"Then {change}." if place else f"{capitalized(change)}{_unit(step, result)}."
        if step.caution and step.caution not in given:
            line += f" Take care: {step.caution}"
            given.add(step.caution)
        lines.append(line)
    return lines


def _unit(first: PlanStep, result: Report) -> str:
    """Say what the plan's times are of, as in " a step"."""
    whole = " a step" if result.steps else "" if result.devices else " of GPU time"
    if spans_phases(result.plan):
        return f"{whole}, with other phases spread over the steps"
    if result.steps and abs(first.before_ns / max(result.steps.mean_ns, 1) - 1) > _SAME_STEP:
        return " for a step of the late rank"
    return whole
