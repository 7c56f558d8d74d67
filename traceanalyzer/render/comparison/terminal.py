"""Prints a comparison on one screen, with the verdict first.

Every string is wrapped in Text, so that Rich cannot read a name from the trace as markup.
"""

from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from traceanalyzer.gate.outcome import EXIT_FAILED, EXIT_PASSED, EXIT_UNKNOWN
from traceanalyzer.printable import printable
from traceanalyzer.render.comparison.leading import Line, leading_causes
from traceanalyzer.wording.comparison import numbers, phrases
from traceanalyzer.wording.comparison.worded import PhaseChange, WordedComparison

_CAUSES_SHOWN = 7
EXIT_STYLES = {EXIT_PASSED: "bold green", EXIT_FAILED: "bold red", EXIT_UNKNOWN: "bold yellow"}
_STATUS_STYLES = {"passed": "green", "broken": "bold red", "unknown": "yellow"}


def print_comparison(found: WordedComparison, console: Console) -> None:
    console.print(Text(printable(f"{phrases.runs(found.baseline)} → {phrases.runs(found.candidate)}"), "dim"))
    headline = (phrases.headline(found).upper(), EXIT_STYLES[found.exit_code])
    console.print(Text.assemble(headline, " ", (printable(phrases.summary(found)), "bold")))
    if details := phrases.when_and_where(found):
        console.print(Text(printable(details)))
    if found.method:
        console.print(Text(f"{phrases.values(found)}. {found.method}", "dim"))
    phases = phrases.shown_phases(found)
    section(console, "Phases", map(_phase, phases))
    print_causes(found, console, _CAUSES_SHOWN - len(phases) // 2)
    for change in found.counters[:1]:  # the page and the JSON have the other kernels
        rows = [(label, before, "→", after) for label, before, after in change.rows]
        section(console, f"Counters of {change.title}", rows, numeric=(1, 3))
    if len(found.budgets) > 1:
        budgets: list[Sequence[str | Text]] = [
            [Text(head, "dim") for head in ("", "", "baseline", "candidate", "limit")]
        ]
        budgets += [
            (
                Text(budget.status, _STATUS_STYLES[budget.status]),
                budget.name,
                *phrases.budget_values(budget),
                budget.note,
            )
            for budget in found.budgets
        ]
        section(console, "Budgets", budgets, numeric=(2, 3, 4))
    findings = ((phrases.finding_change(f.change), f"{f.title} ({f.severity}) [{f.rule}]") for f in found.findings)
    section(console, "Findings", findings)
    changed = ((d.name, f"{phrases.setting(d.baseline)} → {phrases.setting(d.candidate)}") for d in found.environment)
    section(console, "Environment", changed)


def _phase(phase: PhaseChange) -> Sequence[str | Text]:
    label, in_all, per_step, change, verdict = phrases.phase_cells(phase)
    times = f"{per_step} per step" if per_step else f"{in_all} total"
    status = phrases.phase_status(phase)
    words = [(verdict, _STATUS_STYLES[status] if status else ""), (phase.note, "dim")]
    return label, times, change, Text(": ").join(Text(*part) for part in words if part[0])


def _cause(found: WordedComparison, line: Line) -> Sequence[str | Text]:
    amount = Text(numbers.delta(line.delta_ns), "red" if line.delta_ns > 0 else "green")
    name = Text(printable(line.label), "" if line.cause else "dim")
    if line.cause:
        name.append(printable(f" ({phrases.how_changed_in_full(line.cause)})"), "dim")
    return amount, phrases.share(found, line.delta_ns), name


def print_causes(found: WordedComparison, console: Console, most: int, whose: str = "the baseline's") -> None:
    """Print the leading causes, and their totals by category if several categories changed."""
    lines = [_cause(found, line) for line in leading_causes(found, most)]
    title = f"Causes of the change {phrases.per(found)}. {phrases.share_note(found, whose)}"
    section(console, title, lines, numeric=(0, 1))
    categories = phrases.categories(found)
    if lines and len(categories) > 1:
        totals = Text(printable(f"Totals by category: {', '.join(categories)}"))
        console.print(Padding(totals, (0, 0, 0, 2), expand=False))


def section(console: Console, title: str, rows: Iterable[Sequence[str | Text]], numeric: Sequence[int] = ()) -> None:
    if not (rows := list(rows)):
        return
    grid = Table.grid(padding=(0, 2))
    for column in range(max(map(len, rows))):
        grid.add_column(justify="right" if column in numeric else "left", no_wrap=column in numeric, overflow="fold")
    for row in rows:
        grid.add_row(*(cell if isinstance(cell, Text) else Text(printable(cell)) for cell in row))
    console.print()
    console.print(Text(printable(title), "bold"))
    console.print(Padding(grid, (0, 0, 0, 2), expand=False))
