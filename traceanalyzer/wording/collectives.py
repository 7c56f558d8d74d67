"""Collectives in words, for the rules, the terminal and the page."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from traceanalyzer.units import capitalized, percent, plural, size

if TYPE_CHECKING:
    from traceanalyzer.measure.job.communication.table import CollectiveRow
    from traceanalyzer.wording.report import Report

_NOUNS = {
    "other": ("exchange", "exchanges"),
    "recv": ("receive", "receives"),
    "send_recv": ("send or receive", "sends and receives"),
    "dispatch": ("expert dispatch", "expert dispatches"),
    "combine": ("expert combine", "expert combines"),
}
_WORTH_A_LINE = 0.03  # of the step, exposed or not; less than the smallest saving that is reported
_SECOND_KIND = 0.1  # of the first one's time, for another kind to be named
_SHORT_LENGTH = 80  # characters, which leaves room in a line of a terminal


def exchange_name(kind: str, count: float | None = None) -> str:
    """Such as "all-reduces", or with a count "1 all-reduce"."""
    one, many = _NOUNS.get(kind, (kind.replace("_", "-"), kind.replace("_", "-") + "s"))
    return many if count is None else plural(count, one, many)


def parallelism_name(row: CollectiveRow) -> str | None:
    return f"{'likely ' * row.inferred}{row.parallelism} parallelism" if row.parallelism else None


def message_size(row: CollectiveRow) -> str | None:
    if row.bytes is not None:
        return size(row.bytes)
    return None if row.rank_bytes is None else f"{size(row.rank_bytes)} per rank"


def bus_rate(row: CollectiveRow) -> str | None:
    if row.bus_bytes_per_s is None:
        return None
    of_link = f", {percent(row.of_link)} of {row.link.name}" if row.link and row.of_link else ""
    return f"{size(row.bus_bytes_per_s)}/s{of_link}"


def describe_collectives(rows: Sequence[CollectiveRow]) -> str:
    """Describe the kinds of collective that take the most time: their count, and the costliest calls' size and rate."""
    by_kind: dict[str, list[CollectiveRow]] = {}
    for row in rows:
        if row.calls_per_step != 0:
            by_kind.setdefault(row.name, []).append(row)
    largest = sorted(by_kind.values(), key=lambda alike: -sum(row.total_ns for row in alike))
    first, *second = [_of_one_kind(alike) for alike in largest[:2]] or [""]
    times_ns = [sum(row.total_ns for row in alike) for alike in largest]
    both = "; ".join([first, *second])
    names_second = bool(second) and times_ns[1] >= _SECOND_KIND * times_ns[0] and len(both) <= _SHORT_LENGTH
    text = both if names_second else first
    return f"mainly {text}" if len(largest) > 1 + names_second else text  # a finding may count the other kinds too


def _of_one_kind(rows: list[CollectiveRow]) -> str:
    count = sum(row.calls if row.calls_per_step is None else row.calls_per_step for row in rows)
    text = exchange_name(rows[0].name, count) + ("" if rows[0].calls_per_step is None else " a step")
    if each := message_size(rows[0]):
        text += f", of {each}" if len(rows) == 1 else f", the costliest with {each}"
    return f"{text} ({rate})" if (rate := bus_rate(rows[0])) else text


def collectives_line(report: Report) -> str | None:
    """Describe the communication in one line. Returns None if it takes too little time to matter."""
    rows, span_ns = report.collectives, sum(device.span_ns for device in report.devices if device.judged)
    total_ns = sum(row.total_ns for row in rows)
    if not span_ns or total_ns < _WORTH_A_LINE * span_ns or not (kinds := describe_collectives(rows)):
        return None
    hidden = sum(row.hidden_ns or 0 for row in rows) / total_ns
    return f"{capitalized(kinds)}. " + (
        f"Compute overlaps {percent(hidden)} of this time."
        if hidden >= _WORTH_A_LINE
        else "Almost none overlaps compute."
    )
