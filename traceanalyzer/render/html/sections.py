"""Lists the sections of a report in order. The page's body, navigation, styles and scripts come from `SECTIONS`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from traceanalyzer.measure.explain.step import StepFigures
from traceanalyzer.measure.program.operators import operator_rows
from traceanalyzer.names import MATRIX_CATEGORIES
from traceanalyzer.names.tools import profiler_named
from traceanalyzer.render.html import tables
from traceanalyzer.render.html.flame import flame_boxes
from traceanalyzer.render.html.headline import headline
from traceanalyzer.render.html.inside import kernel_cards
from traceanalyzer.render.html.job import job_view
from traceanalyzer.render.html.ledger import ledger_view, ordered
from traceanalyzer.render.html.phase_strip import phase_strip
from traceanalyzer.render.html.plan import later_findings, plan_rows
from traceanalyzer.render.html.roofline import roofline_chart
from traceanalyzer.render.html.step_chart import step_chart
from traceanalyzer.render.html.timeline import timeline_data
from traceanalyzer.wording import collectives, regions
from traceanalyzer.wording.counter_command import counter_command, handing_back
from traceanalyzer.wording.counters import lane_notes
from traceanalyzer.wording.explain.step import step_text

if TYPE_CHECKING:
    from traceanalyzer.wording.report import Report

View = dict[str, Any]
"""The variables of a section's template, besides `result`, `section` and `shown` (the ids of the page's sections).

What it holds under "page_data" is embedded as JSON, for the scripts' `pageData()`.
"""

_KERNEL_ROWS = 500
_OTHER_ROWS = 200


@dataclass(frozen=True)
class Section:
    """One part of the page."""

    id: str  # of the template's <section>
    label: str | None  # in the navigation; None leaves it out of there
    template: str
    # None leaves the section out. The second argument, `room`, is at most 1 and scales every limit on rows.
    view: Callable[[Report, float], View | None]
    styles: tuple[str, ...] = ()  # files in assets/
    scripts: tuple[str, ...] = ()


def _verdict(result: Report, room: float) -> View:
    return {"headline": headline(result)}


def _phases(result: Report, room: float) -> View | None:
    strip = phase_strip(result)
    return {"strip": strip, "ordered": ordered} if strip else None


def _ledger(result: Report, room: float) -> View | None:
    ledger = ledger_view(result)
    return {"ledger": ledger, "headline": headline(result)} if ledger else None


def _ranks(result: Report, room: float) -> View | None:
    return {"job_view": job_view(result.job)} if result.job else None


def _collectives(result: Report, room: float) -> View | None:
    if not result.collectives:
        return None
    lead = collectives.collectives_line(result) or "The data that this GPU exchanges with other GPUs."
    rows = result.collectives[: max(1, int(_OTHER_ROWS * room))]
    for_sizes = profiler_named(result.capture.profiler).for_message_sizes
    return {"rows": rows, "lead": lead, "words": collectives, "for_sizes": for_sizes}


def _findings(result: Report, room: float) -> View:
    return {
        "capture_hint": None if result.regions else regions.capture_hint(result.scope),
        "plan": plan_rows(result),
        "later": later_findings(result),
        "what_if": result.beyond_the_plan,
    }


def _inside(result: Report, room: float) -> View | None:
    cards = kernel_cards(result)
    if not cards:
        return None
    is_in_verdict = result.verdict.next_step and result.verdict.next_step.code == counter_command(result.scope)
    command = None if cards[0].limit or is_in_verdict else counter_command(result.scope)
    return {"cards": cards, "command": command, "handing_back": handing_back(result.scope)}


def _regions(result: Report, room: float) -> View | None:
    boxes = flame_boxes(result, room)
    return {"boxes": boxes, "hint": regions.capture_hint(result.scope)} if boxes else None


def _operators(result: Report, room: float) -> View | None:
    if not len(result.scope.trace.operators) or not any(row.flops is not None for row in result.operators):
        return None
    scope, rows = result.scope, list(result.operators)
    all_gpu_ns = sum(int((device.lane.ops.duration * device.multiplicity).sum()) for device in scope.alike_devices)
    if result.tables_follow_phase and scope.operators:
        rows = operator_rows([(scope.operators, scope.multiplicity)], scope.gpu)
        all_gpu_ns = int((scope.ops.duration * scope.multiplicity).sum())
    if not rows:
        return None
    return {
        "operators": rows[: int(_OTHER_ROWS * room)],
        "operator_count": len(rows),
        "all_gpu_ns": all_gpu_ns,
        "chart": roofline_chart(rows, scope.gpu),
        "rate": regions.rate(result.efficiency),
        "shapes": regions.shapes,
        "matrix": MATRIX_CATEGORIES,
    }


def _steps(result: Report, room: float) -> View | None:
    chart = step_chart(result.timelines[0]) if result.timelines else None
    if not chart:
        return None
    return {"chart": chart, "explanations": [step_text(StepFigures(result.scope, it.slot)) for it in chart.columns]}


def _timeline(result: Report, room: float) -> View | None:
    timeline = timeline_data(result, room)
    return {"timeline": timeline, "lane_notes": lane_notes(result.scope), "page_data": timeline} if timeline else None


def _kernels(result: Report, room: float) -> View | None:
    totals, rows = result.shown_kernels
    kernels = rows[: int(_KERNEL_ROWS * room)]
    view = {
        "kernels": kernels,
        "kernel_count": len(rows),
        "totals": totals,
        "categories": tables.category_notes(result),
    }
    return view if kernels else None


def _activity(result: Report, room: float) -> View | None:
    rows = int(_OTHER_ROWS * room)
    calls, ranges = result.calls[:rows], result.ranges[:rows]
    return {"calls": calls, "ranges": ranges} if result.copies or calls or ranges else None


def _checks(result: Report, room: float) -> View:
    passed, hidden = tables.passed_and_hidden_checks(result)
    skipped = tables.skipped_checks(result)
    return {"passed": passed, "hidden": hidden, "skipped": skipped, "facts": tables.capture_facts(result)}


SECTIONS = [
    Section("verdict", None, "report/headline.html.j2", _verdict),
    Section("phases", "Phases", "report/phases.html.j2", _phases, styles=("phases.css",), scripts=("phases.js",)),
    Section("ledger", "Time", "report/ledger.html.j2", _ledger),
    Section("ranks", "Ranks", "job.html.j2", _ranks, styles=("job.css",)),
    Section("findings", "Findings", "report/findings.html.j2", _findings),
    Section("inside", "Inside", "report/inside.html.j2", _inside, styles=("inside.css",)),
    Section("collectives", "Comms", "report/collectives.html.j2", _collectives),
    Section("regions", "Where", "report/regions.html.j2", _regions, styles=("flame.css",), scripts=("flame.js",)),
    Section("operators", "Limits", "report/operators.html.j2", _operators, styles=("roofline.css",)),
    Section("steps", "Steps", "report/steps.html.j2", _steps, scripts=("steps.js",)),
    Section(
        "timeline",
        "Timeline",
        "report/timeline.html.j2",
        _timeline,
        styles=("timeline.css",),
        scripts=(
            "units.js",
            "timeline-data.js",
            "timeline-counters.js",
            "timeline-paint.js",
            "timeline-notes.js",
            "timeline-input.js",
            "timeline.js",
        ),
    ),
    Section("kernels", "Kernels", "report/kernels.html.j2", _kernels, scripts=("units.js",)),
    Section("activity", None, "report/activity.html.j2", _activity),
    Section("checks", "Checks", "report/checks.html.j2", _checks),
]
