"""Gives slots to the steps that a sample leaves out, so that a sampled trace has all of its steps."""

import numpy as np

from traceanalyzer.measure.loops.slots import OWN_EVENTS, Slots
from traceanalyzer.measure.timeline.lane import Lane
from traceanalyzer.trace.sample import StandIns
from traceanalyzer.trace.tables import Ints, rows_from


def nearest_edges(edges: Ints, times: Ints) -> Ints:
    """Return the place of the edge that is nearest to each time."""
    return np.searchsorted(edges[:-1] + np.diff(edges) // 2, times)


def fill_in(slots: Slots, lane: Lane, cycles: StandIns) -> None:
    """Give each cycle that is not examined a copy of its stand-in's slots, stretched to its own length.

    So far, each run of such cycles lies in the slots of its first and its last, which were read but not examined.
    """
    edges, stand_in = slots.edges(lane), cycles.stand_in
    examined = stand_in == np.arange(len(stand_in))
    first_slot = nearest_edges(edges, cycles.edges)
    borders_examined = np.append(examined, True) | np.append(True, examined)
    begin = np.where(borders_examined, edges[first_slot], cycles.edges)
    length, counts = np.diff(begin), np.diff(first_slot)[stand_in]

    cycle = np.repeat(np.arange(len(counts)), counts)  # of each new slot
    source = rows_from(first_slot[stand_in], counts)
    offset_ns = edges[source] - begin[stand_in[cycle]]
    stretched_ns = (offset_ns * (length / np.maximum(length[stand_in], 1))[cycle]).astype(np.int64)
    slots.keep(source)
    slots.start = np.where(examined[cycle], slots.start, begin[cycle] + stretched_ns)
    slots.stand_in_ns = np.where(examined[cycle], OWN_EVENTS, edges[source] + np.diff(edges)[source] // 2)
