"""Picks the causes that a layout has room for, and sums up the rest."""

from collections import defaultdict
from typing import NamedTuple

from traceanalyzer.gate.outcome import Cause
from traceanalyzer.wording.comparison import phrases
from traceanalyzer.wording.comparison.worded import WordedComparison

# A cause gets its own line only if it reaches both shares. The values are judgements.
_MIN_SHARE_OF_BASELINE = 0.0002
_MIN_SHARE_OF_LARGEST = 0.01
_MOST_GROUPS = 2


class Line(NamedTuple):
    cause: Cause | None  # None for several smaller ones together
    label: str
    delta_ns: int


def leading_causes(found: WordedComparison, most: int) -> list[Line]:
    """Return about `most` lines that add up to the change: the largest causes of either sign, and then the rest.

    Where many small causes of one category outweigh a single cause, they get a line of their own.
    """
    causes = found.shown_causes
    largest = sorted(causes, key=lambda cause: -abs(cause.delta_ns))[:most]
    floor_ns = max(
        _MIN_SHARE_OF_BASELINE * (found.baseline.value_ns or 0),
        _MIN_SHARE_OF_LARGEST * abs(largest[0].delta_ns) if largest else 0,
    )
    shown = [cause for cause in causes if cause in largest and abs(cause.delta_ns) >= floor_ns]
    if not shown:
        return []
    rest: dict[str | None, list[int]] = defaultdict(list)
    for cause in causes:
        if cause not in shown:
            rest[cause.category].append(cause.delta_ns)
    least_ns = min(abs(cause.delta_ns) for cause in shown)
    by_size = sorted(rest, key=lambda category: -abs(sum(rest[category])))
    groups = {name: rest.pop(name) for name in by_size[:_MOST_GROUPS] if abs(sum(rest[name])) > least_ns}
    groups[None] = [ns for deltas in rest.values() for ns in deltas]
    return [
        *(Line(cause, cause.short_name, cause.delta_ns) for cause in shown),
        *(Line(None, phrases.smaller_causes(len(own), name), sum(own)) for name, own in groups.items() if own),
    ]
