"""Writes a short diagnosis to paste into a ticket or a forum, and escapes names so that Markdown shows them as text."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from traceanalyzer import units
from traceanalyzer.names import framework_title
from traceanalyzer.printable import printable
from traceanalyzer.render.commands import QUOTED_COMMAND
from traceanalyzer.render.privacy import clean, scrub
from traceanalyzer.version import __version__
from traceanalyzer.wording import brief, regions
from traceanalyzer.wording import phrases as words
from traceanalyzer.wording.collectives import collectives_line
from traceanalyzer.wording.job import job_lines
from traceanalyzer.wording.serving import latency_text

if TYPE_CHECKING:
    from traceanalyzer.engine.checks import Finding
    from traceanalyzer.engine.outcomes import Advice
    from traceanalyzer.wording.report import Report

_MOST_WARNINGS = 5
# An underscore within a word is plain text. `$` starts mathematics on GitHub.
_MARKUP = re.compile(r"[\\`*\[\]<>|~&$]|(?<![^\W_])_|_(?![^\W_])|^[#+=-]|(?<=\s)#(?=#*$)")
_LIST_NUMBER = re.compile(r"^(\d+)([.)])(?=\s|$)")
# Sites such as GitHub turn addresses, mentions and issue numbers into links even if escaped, but not inside code.
_LINKED = re.compile(r"((?<!\S)\S*?(?:://|www\.|@\w|#\d)\S*)", re.IGNORECASE)


def escape(text: str) -> str:
    """Return the text as one line that Markdown shows literally, with users' paths removed.

    Nothing in it can become markup, HTML, a link or a mention. Commands that we quote are shown as code.
    """
    pieces = QUOTED_COMMAND.split(printable(clean(text)).strip())
    pieces[::2] = map(_escape_prose, pieces[::2])
    pieces[1::2] = [code(piece, len(piece)) for piece in pieces[1::2]]
    return _LIST_NUMBER.sub(r"\1\\\2", "".join(pieces))


def _escape_prose(text: str) -> str:
    pieces = _LINKED.split(text)
    pieces[::2] = [_MARKUP.sub(r"\\\g<0>", piece) for piece in pieces[::2]]
    pieces[1::2] = [code(piece) for piece in pieces[1::2]]
    return "".join(pieces)


def code(text: str, most: int = 200) -> str:
    """Return a name as inline code. The fence is longer than any run of backticks in the name."""
    text = printable(clean(text, most)).strip() or " "
    fence = "`" * (_longest_backticks(text) + 1)
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"


def code_block(text: str) -> str:
    text = clean(text)
    fence = "`" * max(3, _longest_backticks(text) + 1)
    return f"{fence}\n{text}\n{fence}"


def table(heads: Sequence[str], rows: Iterable[Sequence[str]], numeric: Sequence[int] = ()) -> str:
    """Build a table from cells that have been through `escape` or `code`. The `numeric` columns are aligned right."""
    rule = ["---:" if column in numeric else "---" for column in range(len(heads))]
    # Escape `|`, which ends a cell even inside code. The table's parser removes the backslash again.
    lines = ([cell.replace("|", r"\|") for cell in row] for row in (heads, rule, *rows))
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _longest_backticks(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)


def report_markdown(result: Report) -> str:
    blocks = [f"**{escape(result.verdict.text)}**", _subject(result), _warnings(result), _breakdown(result)]
    blocks[:0] = [f"**Latency:** {escape(latency_text(result.latency))}"] if result.latency else []
    blocks.append(_where(result))
    blocks += [f"**Communication:** {escape(line)}"] if (line := collectives_line(result)) else []
    blocks += [f"**Ranks:** {escape(' '.join(job_lines(result.job)))}"] if result.job else []
    blocks += [_finding(place, *finding, result) for place, finding in enumerate(brief.findings(result), 1)]
    if not brief.findings(result):
        blocks.append(words.no_findings(result))
    if result.side_phases:
        blocks += ["**Other phases:**", "\n".join(f"- {escape(line)}" for line in brief.side_phases(result))]
    blocks += [_outlook(result), _advice("Next step", result.verdict.next_step), _small_print(result)]
    return "\n\n".join(block for block in blocks if block) + "\n"


def _subject(result: Report) -> str:
    facts = [code(result.capture.source), *map(escape, filter(None, (result.gpu, framework_title(result.framework))))]
    return f"{', '.join(facts)}. {escape(words.scope(result))}".rstrip()


def _warnings(result: Report) -> str:
    texts = [escape(notice.text) for notice in result.notices if notice.limits_trust]
    if len(texts) > _MOST_WARNINGS:
        texts[_MOST_WARNINGS - 1 :] = [f"The full report has {len(texts) - _MOST_WARNINGS + 1} more."]
    return "\n>\n".join(f"> **Warning:** {text}" for text in texts)


def _breakdown(result: Report) -> str:
    parts = brief.time_parts(result)
    return f"**Parts of {result.unit}:** {escape(parts)}." if parts else ""


def _where(result: Report) -> str:
    parts, rate = regions.parts(result.regions, result.scope.per, scrub), regions.rate(result.efficiency)
    return " ".join(filter(None, (parts and f"**Where:** {escape(parts)}.", rate and f"**Rate:** {escape(rate)}.")))


def _finding(place: int, finding: Finding, unit: str, result: Report) -> str:
    gain = f": fix saves {words.gain(finding.saving)} of {unit}" if finding.saving.high_ns else ""
    basis = ", inferred" if finding.basis == "inferred" else ""
    heading = f"{place}. **{escape(finding.title)}** ({finding.severity}{basis}){gain}"
    if place > brief.in_full(result):
        return heading
    where = regions.where(finding.where, scrub)
    body = [escape(words.summary(finding) + where), *(_advice("Fix", advice) for advice in finding.advice[:1])]
    if place == 1 and (doubt := words.doubt(finding)):
        body.append(escape(doubt))
    indent = " " * len(f"{place}. ")
    return "\n\n".join([heading, *(re.sub(r"(?m)^(?=.)", indent, block) for block in body)])


def _advice(label: str, advice: Advice | None) -> str:
    if advice is None:
        return ""
    blocks = (
        f"**{label}:** {escape(advice.text)}",
        advice.code and code_block(advice.code),
        advice.caution and f"**Take care:** {escape(advice.caution)}",
        advice.unless and f"Note: {escape(advice.unless)}",
    )
    return "\n\n".join(block for block in blocks if block)


def _outlook(result: Report) -> str:
    plan, gains = brief.plan(result, brief.in_full(result)), brief.what_if(result)
    what_if = gains and f"**What if:** {escape(gains)}. {escape(brief.what_if_caution(result))}".rstrip()
    fixes = "\n".join(f"{place}. {escape(line)}" for place, line in enumerate(plan, 1))
    return "\n\n".join(filter(None, (fixes and f"**Plan:**\n\n{fixes}", what_if)))


def _small_print(result: Report) -> str:
    notes = [escape(result.estimates.note)] if result.findings or brief.what_if(result) else []
    if len(result.findings) > 1:
        notes.append("The savings overlap, so do not add them up.")
    if (unknown := result.totals.unclassified_share or 0) >= 0.1:
        notes.append(f"{units.percent(unknown)} of kernel time is in kernels whose names do not say what they do.")
    for status, outcome in (("skipped", "could not run on this capture"), ("error", "failed")):
        if count := sum(check.status == status for check in result.checks):
            notes.append(f"{count} of {len(result.checks)} checks {outcome}.")
    if hint := brief.capture_hint(result):
        notes.append(escape(hint))
    notes.append(f"Made by traceanalyze {__version__}.")
    return "*" + " ".join(notes) + "*"
