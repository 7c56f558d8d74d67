"""Builds the plan's rows for the page, and lists the later findings that some rows link to."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from traceanalyzer.units import capitalized
from traceanalyzer.wording.plan import action

if TYPE_CHECKING:
    from traceanalyzer.engine.checks import Finding
    from traceanalyzer.wording.report import Report


@dataclass(frozen=True)
class PlanRow:
    rule: str
    text: str
    anchor: str  # of its finding
    before: float  # as parts of the time now
    after: float
    after_ns: int
    caution: str | None


def later_findings(result: Report) -> list[Finding]:
    """List the findings that matter only after other fixes, starting with those in the plan."""
    shown = {finding.rule for finding in result.findings}
    planned = (step.finding for step in result.plan if not step.phase)
    later = {finding.rule: finding for finding in (*planned, *result.next)}
    return [finding for rule, finding in later.items() if rule not in shown]


def plan_rows(result: Report) -> list[PlanRow]:
    anchors = {finding.rule: f"finding-{place}" for place, finding in enumerate(result.findings, 1)}
    anchors |= {finding.rule: f"next-{place}" for place, finding in enumerate(later_findings(result), 1)}
    rows = []
    for place, step in enumerate(result.plan, 1):
        rule, words, now_ns = step.finding.rule, action(step), max(result.plan[0].before_ns, 1)
        text = f"{place}. {capitalized(words)}"
        before, after = step.before_ns / now_ns, step.after_ns / now_ns
        anchor = f"finding-{step.phase.title}-1" if step.phase else anchors[rule]
        rows.append(PlanRow(rule, text, anchor, before, after, step.after_ns, step.caution))
    return rows
