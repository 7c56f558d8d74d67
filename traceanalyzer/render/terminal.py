"""Prints the diagnosis on one screen, with the answer first.

Every string is wrapped in Text, so that Rich cannot read a name from the trace as markup.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from traceanalyzer.names import framework_title
from traceanalyzer.printable import printable
from traceanalyzer.render.folding import fold
from traceanalyzer.render.privacy import scrub
from traceanalyzer.wording import brief, regions
from traceanalyzer.wording import phrases as words
from traceanalyzer.wording.collectives import collectives_line
from traceanalyzer.wording.job import job_lines
from traceanalyzer.wording.serving import latency_text

if TYPE_CHECKING:
    from traceanalyzer.engine.checks import Finding
    from traceanalyzer.engine.outcomes import Advice
    from traceanalyzer.wording.report import Report

# Choose the layout for a screen of this fixed size, so that a log and any terminal show the same content.
_SCREEN_LINES, _SCREEN_COLUMNS = 30, 100
_LABEL_WIDTH = 9
_INDENT = 3
_SEVERITY_STYLES = {"high": "bold red", "medium": "bold yellow", "low": "bold blue"}
_BASES = {
    "amdahl": " of GPU time; the gain in wall time may be less",
    "exposed": " (from exposed time, not a replay)",
}


class _Layout(NamedTuple):
    in_full: int  # how many findings are explained
    plan_steps: int
    asides: bool = True
    asks: bool = True


def print_report(result: Report, console: Console, follow_up: str = "") -> None:
    """Print the fullest layout that fits the screen, together with the notices that follow it.

    `follow_up` is the command that asks the report's next question.
    """
    above = list(_opening(result, console.width - _LABEL_WIDTH))
    notices = [Text(f"Warning: {printable(notice.text)}") for notice in result.notices]
    room = _SCREEN_LINES - 1 - _height([*above, *notices], console)  # leave a line for the page's path
    for layout in _layouts(result):
        findings = list(_findings(result, layout.in_full))
        below = list(_closing(result, brief.plan(result, layout.in_full, layout.plan_steps), layout.asides))
        below += _follow_up(result, follow_up) if layout.asks else []
        spare = room - _height([*findings, *below], console)
        if spare >= 0:
            break
    # Blank lines take only the room that the content leaves.
    gap_above = [Text()] if spare >= 1 else []
    gap_below = [Text()] if spare >= 2 and below else []
    for part in [*above, *gap_above, *findings, *gap_below, *below]:
        console.print(part, soft_wrap=isinstance(part, Text) and bool(part.no_wrap))


def _layouts(result: Report) -> Iterator[_Layout]:
    """Yield ever shorter layouts. The next question goes last.

    No layout drops a caution while it keeps the fix that the caution is about.
    """
    steps = len(result.plan)
    yield from (_Layout(in_full, steps) for in_full in range(brief.in_full(result), 0, -1))
    yield from (_Layout(1, fewer, asides=False) for fewer in range(max(steps, 1), 0, -1))
    yield _Layout(1, 1, asides=False, asks=False)


def _height(parts: list[RenderableType], console: Console) -> int:
    options = console.options.update(width=_SCREEN_COLUMNS)
    return sum(len(console.render_lines(part, options, pad=False)) for part in parts)


def _opening(result: Report, room: int) -> Iterator[RenderableType]:
    facts = (result.capture.source, result.gpu, framework_title(result.framework))
    yield Text(printable(" · ".join(fact for fact in facts if fact)), "dim")
    if result.latency:
        yield Text(latency_text(result.latency), "bold")
    yield Text(printable(result.verdict.text), "bold")
    if scope := words.scope(result):
        yield Text(scope, "dim")
    lines = {
        "Time": brief.time_parts(result, room) if result.devices else None,
        "Where": regions.parts(result.regions, result.scope.per, scrub, room),
        "Rate": regions.rate(result.efficiency),
        "Comms": collectives_line(result),
        "Ranks": " ".join(job_lines(result.job)) if result.job else None,
    }
    yield from (_labelled(label, text) for label, text in lines.items() if text)


def _findings(result: Report, in_full: int) -> Iterator[RenderableType]:
    findings = brief.findings(result)
    if not findings:
        yield Text(words.no_findings(result), "green")
    for place, (finding, unit) in enumerate(findings, 1):
        yield _hanging(Text(f"{place}."), _INDENT + (place > 9), _heading(finding, unit))
        if place <= in_full:
            yield from _explanation(finding, is_first=place == 1)


def _heading(finding: Finding, unit: str) -> Text:
    heading = Text.assemble((finding.severity.upper(), _SEVERITY_STYLES[finding.severity]))
    heading.append(f" {printable(finding.title)}", "bold")
    if finding.saving.high_ns:
        heading.append(f": fix saves {words.gain(finding.saving)} of {unit}")
    return heading.append(f" [{finding.rule}]" + " (inferred)" * (finding.basis == "inferred"), "dim")


def _explanation(finding: Finding, is_first: bool) -> Iterator[RenderableType]:
    where = regions.where(finding.where, scrub)
    yield _indented(Text(printable(words.summary(finding) + where)))
    for advice in finding.advice[:1]:
        yield _indented(Text.assemble(("Fix: ", "green"), printable(advice.text)))
        if is_first:
            yield from _code(advice.code, _INDENT + 2)
        yield from _caution(advice, _INDENT)
    if is_first and (doubt := words.doubt(finding)):
        yield _indented(Text(printable(doubt), "dim"))


def _closing(result: Report, plan: list[str], asides: bool) -> Iterator[RenderableType]:
    for place, line in enumerate(plan):
        yield _labelled("" if place else "Plan", line)
    for place, line in enumerate(brief.side_phases(result)):
        yield _labelled("" if place else "Phases", line)
    if asides and (what_if := brief.what_if(result)):
        yield _labelled("What if", what_if + _BASES.get(result.estimates.method, ""))
        if caution := brief.what_if_caution(result):
            yield _labelled("", caution)
    if step := result.verdict.next_step:
        yield _labelled("Also", step.text)
        yield from _code(step.code, _LABEL_WIDTH)
        yield from _caution(step, _LABEL_WIDTH)
    if asides and (hint := brief.capture_hint(result)):
        yield Text(hint, "dim")


def _follow_up(result: Report, command: str) -> list[RenderableType]:
    """Lay out the next question and its command: on one line if they fit, and otherwise one below the other."""
    if not result.follow_up or not command:
        return []
    label = "Ask".ljust(_LABEL_WIDTH), "bold"
    line = Text.assemble(label, f"{result.follow_up.question} ", (printable(command), "cyan"), no_wrap=True)
    if len(line) <= _SCREEN_COLUMNS:
        return [line]
    return [_labelled("Ask", result.follow_up.question), *_code(command, _LABEL_WIDTH)]


def _labelled(label: str, text: str) -> Table:
    return _hanging(Text(label, "bold"), _LABEL_WIDTH, Text(printable(text)))


def _hanging(label: Text, width: int, text: Text) -> Table:
    grid = Table.grid()
    grid.add_column(width=width)
    grid.add_column(overflow="fold")
    grid.add_row(label, text)
    return grid


def _indented(text: Text, indent: int = _INDENT) -> Padding:
    return Padding(text, (0, 0, 0, indent), expand=False)


def _caution(advice: Advice, indent: int) -> Iterator[Padding]:
    if advice.caution:
        yield _indented(Text.assemble(("Take care: ", "yellow"), printable(advice.caution)), indent)


def _code(code: str | None, indent: int) -> Iterator[Text]:
    """Lay out code without wrapping it as prose, so that it still runs when it is copied."""
    for line in (code or "").splitlines():
        for part in fold(printable(line), _SCREEN_COLUMNS - indent):
            yield Text(" " * indent + part, "cyan", no_wrap=True)
