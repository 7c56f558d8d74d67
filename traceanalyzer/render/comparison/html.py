"""Renders a comparison as one self-contained page."""

from pathlib import Path

from traceanalyzer.audience import advice
from traceanalyzer.gate.outcome import EXIT_FAILED, EXIT_PASSED, EXIT_UNKNOWN
from traceanalyzer.render.comparison import charts
from traceanalyzer.render.html.page import render_page
from traceanalyzer.wording.comparison import numbers, phrases
from traceanalyzer.wording.comparison.worded import WordedComparison

TONES = {EXIT_PASSED: "good", EXIT_FAILED: "high", EXIT_UNKNOWN: "medium"}
_MOST_CAUSES = 300


def comparison_html(found: WordedComparison) -> str:
    return render_page(
        "comparison.html.j2",
        title=f"{phrases.headline(found)}: {phrases.runs(found.candidate)}",
        styles=("comparison.css",),
        folders=(Path(__file__).parent,),
        found=found,
        tone=TONES[found.exit_code],
        exit_note=advice(f"Exit code {found.exit_code}", to_sender=""),
        phrases=phrases,
        numbers=numbers,
        phases=phrases.shown_phases(found),
        spans=charts.spans(found),
        gauge=charts.gauge(found),
        waterfall=charts.waterfall(found),
        distributions=charts.distributions(found),
        causes=sorted(found.shown_causes, key=lambda cause: -abs(cause.delta_ns))[:_MOST_CAUSES],
    )
