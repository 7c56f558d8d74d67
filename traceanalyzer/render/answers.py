"""Lays out the answers of `explain` and `what-if`, as JSON and for the terminal. See docs/explain.md for the keys."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from traceanalyzer.printable import printable
from traceanalyzer.render.data import SCHEMA_VERSION, Data
from traceanalyzer.render.privacy import scrub

if TYPE_CHECKING:
    from rich.console import Console

    from traceanalyzer.wording.explain.answer import Answer, Table
    from traceanalyzer.wording.explain.speedup import Outcome

_LONGEST_NAME = 1000  # of a kernel; C++ templates run to many times that
_LABEL_WIDTH = 9
_WIDEST_NAME = 80
_GAP = "  "


def answer_data(answer: Answer) -> Data:
    return {
        "schema_version": SCHEMA_VERSION,
        "text": answer.text,
        "span_ns": answer.span_ns,
        "breakdown": dict(answer.breakdown),
        "kernels": [
            {
                "name": row.name if len(row.name) <= _LONGEST_NAME else row.name[: _LONGEST_NAME - 1] + "…",
                "short_name": row.short_name,
                "calls": row.calls,
                "total_ns": row.total_ns,
                "usual_ns": row.usual_ns,
            }
            for row in answer.kernels
        ],
        "regions": [
            {"path": [scrub(name) for name in row.path], "kind": row.kind, "gpu_ns": row.gpu_ns, "idle_ns": row.idle_ns}
            for row in answer.regions
        ],
        "details": dict(answer.details),
        "phase": answer.phase,
        "step": answer.step,
        "start_ns": answer.start_ns,
        "usual_ns": answer.usual_ns,
        "usual_breakdown": answer.usual_breakdown and dict(answer.usual_breakdown),
        "layers_ns": answer.layers_ns and list(answer.layers_ns),
        "warnings": list(answer.warnings),
    }


def outcome_data(outcome: Outcome) -> Data:
    return {
        "schema_version": SCHEMA_VERSION,
        "text": outcome.text,
        "expected": outcome.expected,
        "saving": [outcome.saving.low, outcome.saving.high],
        "before_ns": outcome.before_ns,
        "after_ns": outcome.after_ns,
        "method": outcome.saving.method,
        "limit": outcome.limit,
        "phase": outcome.phase,
        "details": dict(outcome.details),
        "warnings": list(outcome.warnings),
    }


def print_answer(text: str, details: Mapping[str, str], tables: Sequence[Table], console: Console) -> None:
    """Print the sentences, the details and the tables that have rows.

    Every string is wrapped in Text, so that Rich cannot read a name from the trace as markup.
    """
    from rich.table import Table as Grid
    from rich.text import Text

    console.print(Text(printable(text), "bold"))
    grid = Grid.grid()
    grid.add_column(width=_LABEL_WIDTH)
    grid.add_column(overflow="fold")
    for label, detail in details.items():
        grid.add_row(Text(label, "bold"), Text("\n".join(map(printable, detail.split("\n")))))
    if details:
        console.print(grid)
    for table in tables:
        if table.rows:
            head, *rows = _aligned(table, console.width)
            console.print(Text(), Text(head, "dim"), *map(Text, rows), sep="\n")


def _aligned(table: Table, width: int) -> list[str]:
    """Lay a table out in lines. On a narrow screen the names are shortened, never the figures."""
    rows = [[printable(cell) for cell in row] for row in (table.heads, *table.rows)]
    name_width, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    name_width = max(min(name_width, _WIDEST_NAME, width - sum(widths) - len(_GAP) * len(widths)), 2)
    lines = []
    for name, *figures in rows:
        shown = name.ljust(name_width) if len(name) <= name_width else name[: name_width - 1] + "…"
        lines.append(_GAP.join([shown, *map(str.rjust, figures, widths)]))
    return lines
