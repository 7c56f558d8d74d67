"""Lays out a job's history: for the terminal, and as JSON, Markdown and HTML."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.text import Text

from traceanalyzer.printable import printable
from traceanalyzer.render.comparison import charts
from traceanalyzer.render.comparison.data import SCHEMA_VERSION, cause_data, difference_data
from traceanalyzer.render.comparison.html import TONES
from traceanalyzer.render.comparison.markdown import causes_markdown
from traceanalyzer.render.comparison.terminal import EXIT_STYLES, print_causes, section
from traceanalyzer.render.html.page import render_page
from traceanalyzer.render.markdown import escape
from traceanalyzer.version import __version__
from traceanalyzer.wording.comparison import numbers, phrases
from traceanalyzer.wording.comparison.history import HistoryChange, HistoryRun, WordedHistory

_CHANGES_SHOWN = 5
_CAUSES_SHOWN = 5
_SPARKS, _SPARKS_SHOWN = "▁▂▃▄▅▆▇█", 60


def history_data(found: WordedHistory) -> dict[str, Any]:
    return {
        "schema_version": SCHEMA_VERSION,
        "version": __version__,
        "text": found.text,
        "passed": found.passed,
        "exit_code": found.exit_code,
        "metric": found.metric,
        "unit": found.unit,
        "threshold": found.threshold,
        "change": found.change,
        "warnings": list(found.warnings),
        "runs": [_run_data(run) for run in found.runs],
        "changes": [_change_data(change) for change in found.changes],
    }


def _run_data(run: HistoryRun) -> dict[str, Any]:
    return {
        "source": run.source,
        "label": run.label or None,
        "recorded": run.recorded.isoformat() if run.recorded else None,
        "value_ns": run.value_ns,
        "change": run.change,
        "fitted": run.fitted,
        "odd": run.odd,
        "note": run.note,
    }


def _change_data(change: HistoryChange) -> dict[str, Any]:
    return {
        "index": change.index,
        "change": change.change,
        "kind": change.kind,
        "text": change.text,
        "phase": change.comparison.phase,
        "environment": [difference_data(difference) for difference in change.comparison.environment],
        "causes": [cause_data(cause) for cause in change.causes],
    }


def _largest(found: WordedHistory) -> list[HistoryChange]:
    return sorted(found.changes, key=lambda change: -abs(change.change))[:_CHANGES_SHOWN]


def print_history(found: WordedHistory, console: Console) -> None:
    console.print(Text(printable(f"{found.runs[0].name} → {found.runs[-1].name}"), "dim"))
    headline = found.headline.upper(), EXIT_STYLES[found.exit_code]
    console.print(Text.assemble(headline, " ", (printable(found.text), "bold")))
    changes = [run.change for run in found.runs[-_SPARKS_SHOWN:] if run.change is not None]
    if changes:
        axis = charts.Axis.around([*changes, 0, found.threshold], margin=0.001)
        sparks = "".join(_SPARKS[int(axis(change) * len(_SPARKS))] for change in changes)
        console.print(Text(f"{sparks}  time by run, {numbers.interval((min(changes), max(changes)))}", "dim"))
    largest = _largest(found)
    if len(largest) > 1:
        section(console, "Changes", ([change.text] for change in found.changes if change in largest))
    for change in largest[:1]:
        print_causes(change.comparison, console, _CAUSES_SHOWN, whose="the earlier")
        if change.causes_note:
            console.print(Text(printable(change.causes_note)))
        rows = change.comparison.environment
        section(console, "Environment", ((it.name, *map(phrases.setting, (it.baseline, it.candidate))) for it in rows))


def history_markdown(found: WordedHistory) -> str:
    blocks = [f"### GPU performance over time: {found.headline.lower()}", f"**{escape(found.text)}**"]
    blocks += [f"> **Warning:** {escape(text)}" for text in found.warnings]
    for change in _largest(found):
        blocks += [escape(change.text) * (len(found.changes) > 1), causes_markdown(change.comparison)]
        blocks.append(escape(change.causes_note))
    return "\n\n".join(filter(None, blocks)) + "\n"


@dataclass(frozen=True)
class _Chart:
    """Positions are fractions of the chart's width, and of its height from the top."""

    points: list[tuple[float, float, HistoryRun]]
    course: str  # the points of an SVG polyline in a square of side 1
    limit: float
    ticks: list[tuple[float, str]]


def _chart(found: WordedHistory) -> _Chart | None:
    changes = [run.change for run in found.runs if run.change is not None]
    if not changes:
        return None
    axis, count = charts.Axis.around([*changes, 0, found.threshold], margin=0.12), len(found.runs)
    steps = {change.index for change in found.changes if change.kind == "step"}
    points, course = [], list[tuple[float, float]]()
    for place, run in enumerate(found.runs):
        if run.change is not None:
            points.append(((place + 0.5) / count, 1 - axis(run.change), run))
        if run.fitted is not None:
            if place in steps and course:
                course += [(place / count, course[-1][1]), (place / count, 1 - axis(run.fitted))]
            course.append(((place + 0.5) / count, 1 - axis(run.fitted)))
    far = [value for value in (min(changes), max(changes)) if abs(axis(value) - axis(0)) > 0.1]
    ticks = [(1 - axis(value), numbers.signed(value)) for value in (0, *far)]
    return _Chart(points, " ".join(f"{x:.4f},{y:.4f}" for x, y in course), 1 - axis(found.threshold), ticks)


def history_html(found: WordedHistory) -> str:
    return render_page(
        "history.html.j2",
        title=f"{found.headline}: history up to {found.runs[-1].name}",
        styles=("comparison.css", "history.css"),
        folders=(Path(__file__).parent,),
        found=found,
        tone=TONES[found.exit_code],
        phrases=phrases,
        numbers=numbers,
        chart=_chart(found),
        changes=[
            (change, charts.waterfall(change.comparison)) for change in found.changes if change in _largest(found)
        ],
    )
