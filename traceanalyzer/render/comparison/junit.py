"""Writes a comparison as JUnit XML, with a test case for each budget and phase. An inconclusive case is an error."""

from typing import NamedTuple
from xml.etree import ElementTree as ET

from traceanalyzer.printable import printable
from traceanalyzer.render.comparison.leading import leading_causes
from traceanalyzer.render.privacy import clean
from traceanalyzer.wording.comparison import numbers, phrases
from traceanalyzer.wording.comparison.worded import BudgetCheck, PhaseChange, WordedComparison

_TAGS = {"broken": "failure", "unknown": "error"}
_CAUSES_SHOWN = 10


class _Case(NamedTuple):
    name: str
    status: str | None
    type: str | None  # of a failure or an error
    lines: list[str]  # the first is its message


def comparison_junit(found: WordedComparison) -> str:
    overall, *budgets = found.budgets
    cases = [
        _Case(overall.name, overall.status, found.verdict, [found.text, _values(overall), *_details(found)]),
        *(_Case(budget.name, budget.status, budget.status, [_values(budget)]) for budget in budgets),
        *map(_phase_case, phrases.shown_phases(found)),
    ]
    statuses = [case.status for case in cases]
    counts = {"tests": len(statuses), "failures": statuses.count("broken"), "errors": statuses.count("unknown")}
    attributes = {"name": "traceanalyze", **{name: str(count) for name, count in counts.items()}}
    root = ET.Element("testsuites", attributes)
    suite = ET.SubElement(root, "testsuite", attributes, skipped="0", time="0")
    for case in cases:
        element = ET.SubElement(suite, "testcase", classname="traceanalyze.gate", name=_line(case.name), time="0")
        if tag := _TAGS.get(case.status or ""):
            output = ET.SubElement(element, tag, message=_line(case.lines[0]), type=case.type or "")
        else:
            output = ET.SubElement(element, "system-out")
        output.text = "\n".join(_line(line) for line in case.lines if line)
    ET.indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{ET.tostring(root, encoding="unicode")}\n'


def _phase_case(phase: PhaseChange) -> _Case:
    label, *cells = phrases.phase_cells(phase)
    named = [f"{head}: {cell}" for head, cell in zip(phrases.PHASE_HEADS[1:], cells, strict=True) if cell]
    return _Case(f"phase: {label}", phrases.phase_status(phase), phase.verdict, [". ".join(named), phase.note])


def _line(text: str) -> str:
    return printable(clean(text))


def _values(budget: BudgetCheck) -> str:
    return "Baseline {}, candidate {}, limit {}".format(*phrases.budget_values(budget)) + (
        f": {budget.note}" if budget.note else ""
    )


def _details(found: WordedComparison) -> list[str]:
    return [
        phrases.when_and_where(found),
        phrases.tail(found),
        found.method,
        *(f"Warning: {text}" for text in found.warnings),
        *(
            f"{numbers.delta(cause.delta_ns)} {cause.short_name}: {phrases.how_changed_in_full(cause)}"
            for cause, _, _ in leading_causes(found, _CAUSES_SHOWN)
            if cause
        ),
        *(
            f"Finding {phrases.finding_change(finding.change)}: {finding.title} ({finding.severity})"
            for finding in found.findings
        ),
        *(f"{d.name}: {phrases.setting(d.baseline)} → {phrases.setting(d.candidate)}" for d in found.environment),
    ]
