"""Divides the time in which operations run among them, and among the slots that they cross."""

from dataclasses import dataclass

import numpy as np

from traceanalyzer.trace.intervals import with_neighbour
from traceanalyzer.trace.tables import Floats, Ints, Mask


@dataclass(frozen=True, eq=False)
class Overruns:
    """The operations that run past the slot in which they start.

    Each takes one entry, however many slots it crosses.
    """

    op: Ints
    first_slot: Ints
    last_slot: Ints
    last_ns: Floats  # each one's share of its last slot
    whole_ns: Floats  # for each slot, the share of an operation that runs all through it

    def in_slots(self, chosen: Mask | Floats) -> Floats:
        """Sum each operation's share of the chosen slots after its first."""
        before = np.append(0, np.cumsum(self.whole_ns * chosen))
        between = before[self.last_slot] - before[self.first_slot + 1]
        return np.asarray(between + self.last_ns * chosen[self.last_slot])

    def by_slot(self, chosen: Mask) -> Floats:
        """Sum, for each slot, the shares of the chosen operations that run into it."""
        slots, first, last = len(self.whole_ns), self.first_slot[chosen], self.last_slot[chosen]
        running_through = np.cumsum(np.bincount(first + 1, minlength=slots) - np.bincount(last, minlength=slots))
        return np.asarray(running_through * self.whole_ns + np.bincount(last, self.last_ns[chosen], slots))


def divide(start: Ints, end: Ints, slot: Ints, edges: Ints) -> tuple[Floats, Overruns]:
    """Divide every instant equally among the intervals that cover it. They must be in order of start.

    Returns each interval's share of the slot in which it starts, and the shares of later slots.
    """
    crosses = end > edges[1:].take(slot)
    rows = np.flatnonzero(with_neighbour(start[1:] < np.maximum.accumulate(end)[:-1]) | crosses)
    crossing = np.flatnonzero(crosses)
    share = np.subtract(end, start, out=np.empty(len(start)))
    if not len(rows):
        return share, Overruns(crossing, crossing, crossing, np.zeros(0), np.zeros(len(edges) - 1))

    # A clock that ticks at 1/n while n intervals run gives each its share as a difference of two readings.
    times = np.append(start[rows], end[rows])
    events = np.argsort(times, kind="stable")
    times = times[events]
    running = np.cumsum(np.where(events < len(rows), 1, -1))
    rate = (running > 0) / np.maximum(running, 1)
    readings = np.append(0, np.cumsum(np.diff(times) * rate[:-1]))
    latest = np.maximum(times.searchsorted(edges, side="right") - 1, 0)
    at_edge = readings[latest] + np.maximum(edges - times[latest], 0) * rate[latest]
    clock = np.empty(len(times))
    clock[events] = readings
    at_start, at_end = clock[: len(rows)], clock[len(rows) :]

    share[rows] = np.where(crosses[rows], at_edge[slot[rows] + 1], at_end) - at_start
    last_slot = edges.searchsorted(end[crossing]) - 1
    last_ns = at_end[crosses[rows]] - at_edge[last_slot]
    return share, Overruns(crossing, slot[crossing], last_slot, last_ns, np.diff(at_edge))
