"""Spreads intervals over rows. Perfetto drops or misplaces a slice that partly overlaps another on its track."""

import numpy as np

from traceanalyzer.trace.intervals import with_neighbour
from traceanalyzer.trace.tables import Ints

_DEEPEST = 64


def rows_of(start: Ints, end: Ints, may_nest: bool) -> Ints:
    """Put each interval on the first row where it overlaps nothing, or with `may_nest` lies wholly inside another.

    The intervals must be sorted by start. If they may nest, the longer of two with the same start must come first.
    """
    rows = np.zeros(len(start), np.int32)
    if len(start) < 2 or (may_nest and _all_nest(start, end)):
        return rows
    joined = start[1:] < np.maximum.accumulate(end)[:-1]
    crowded = np.flatnonzero(with_neighbour(joined))
    open_ends: list[list[int]] = []
    found = []
    for begin, stop in zip(start[crowded].tolist(), end[crowded].tolist(), strict=True):
        for row, ends in enumerate(open_ends):  # noqa: B007
            while ends and ends[-1] <= begin:
                ends.pop()
            if not ends or (may_nest and stop <= ends[-1]):
                break
        else:
            row, ends = len(open_ends), []
            open_ends.append(ends)
        ends.append(stop)
        found.append(row)
    rows[crowded] = found
    return rows


def _all_nest(start: Ints, end: Ints) -> bool:
    """Return whether any two intervals that overlap lie one inside the other.

    It removes the outermost intervals level by level, and checks that those of one level do not overlap.
    """
    for _ in range(_DEEPEST):
        if len(start) < 2:
            return True
        outer = np.append(True, end[1:] > np.maximum.accumulate(end)[:-1])
        if (start[outer][1:] < end[outer][:-1]).any():
            return False
        start, end = start[~outer], end[~outer]
    return False
