"""Cuts the outline of a device into cycles, and describes each by a few figures."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from traceanalyzer.measure.ledger.device import Device
from traceanalyzer.measure.loops.sequence import MANY_REPEATS
from traceanalyzer.threads import blocks
from traceanalyzer.trace.distinct import distinct_rows
from traceanalyzer.trace.intervals import Intervals
from traceanalyzer.trace.long_file import StreamOutline
from traceanalyzer.trace.sample import EARLIEST_NS, LATEST_NS
from traceanalyzer.trace.tables import Floats, Ints, Mask, sum_from

# These are judgements.
_STEPS_COMPARED = 32
_NEARLY_ALL = 0.9  # of those steps must run a pair of kernels equally often, for it to mark them
_ONE_STEP = 1.25  # a cycle with more or fewer operations than known steps, by this factor, holds other work
WARM_UP = 10  # the first steps, which may all be warm-up
# Cycles are of one kind if they agree to within these: in length, GPU time and operations as ratios, and in mix.
_SAME_KIND = (0.05, 0.1, 0.1, 0.02)
_ACROSS_GROUPS = 10_000  # further than any two kinds of one group are apart


@dataclass(frozen=True, eq=False)
class Cycles:
    """A device's time, cut wherever its loop begins again. A cycle is a step, with any other work that follows it."""

    edges: Ints  # one more than cycles. The first cycle is all that precedes the loop, and the last runs to the end
    op_count: Floats
    busy_ns: Floats  # the sum of its durations. A broken record can make that far more than its length
    is_usual: Mask  # a whole step and nothing else, and no warm-up. Only these are left out, or stand in for others
    in_window: Mask  # the user's
    kind: Ints  # equal for cycles that are much alike
    places: Ints  # for each kind, a row of its figures, in units of what still counts as alike
    is_read: Mask

    def __len__(self) -> int:
        return len(self.kind)

    def distance(self, kind: int) -> Ints:
        """Return how far each kind is from this one."""
        return np.asarray(np.abs(self.places - self.places[kind]).sum(axis=1))

    @cached_property
    def wanted(self) -> Ints:
        """The cycles from which a sample is drawn."""
        return np.flatnonzero(self.is_usual & self.in_window)

    @cached_property
    def examined(self) -> Mask:
        """The cycles that are read with both neighbours, whose work overlaps them and ends their last gap."""
        is_read = np.r_[True, self.is_read, True]
        return np.asarray(is_read[:-2] & is_read[1:-1] & is_read[2:])

    @property
    def may_stand_in(self) -> Mask:
        return self.is_usual & self.examined

    @property
    def time_read(self) -> Intervals:
        return Intervals.union(self.edges[:-1][self.is_read], self.edges[1:][self.is_read])


def find_cycles(
    streams: Mapping[int, StreamOutline], identity: Ints, probed: Device, read: Intervals, window_ns: tuple[int, int]
) -> Cycles | None:
    """Cut a device's outline where its steps begin. Returns None if they are too few or cannot be recognized.

    `probed` is the device as far as it was `read`. `identity` is that of the outline's `Catalog`.
    """
    steps, lane = probed.steps, probed.lane
    is_whole = read.overlap(steps.edges[:-1], steps.edges[1:]) == steps.duration
    main = streams.get(int(lane.ops.stream[np.argmax(lane.on_main_stream)]))
    if not steps.source or not main:
        return None
    rows = main.start.searchsorted(steps.edges)
    known = steps.judged & is_whole & (rows[:-1] > 0) & (np.diff(rows) > 0)
    if known.sum() < MANY_REPEATS:
        return None
    first_rows = _first_rows(main, identity, rows[:-1][known], rows[1:][known])
    if first_rows is None:
        return None

    size = np.diff(first_rows, append=len(main.start))
    is_one_step = np.zeros(len(size), bool)
    for phase in probed.phases:
        if phase.repeats and len(sizes := np.diff(rows)[phase.steps.judged & is_whole]):
            is_one_step |= (size * _ONE_STEP >= sizes.min()) & (size <= _ONE_STEP * sizes.max())
    is_one_step[[0, -1]] = False
    is_usual = is_one_step & (np.cumsum(is_one_step) > WARM_UP)

    edges = np.r_[EARLIEST_NS, main.start[first_rows[1:]], LATEST_NS]
    in_window = (edges[1:] > window_ns[0]) & (edges[:-1] < window_ns[1])
    cut_by_window = in_window & ((edges[:-1] <= window_ns[0]) | (edges[1:] >= window_ns[1]))
    is_usual &= ~cut_by_window
    return describe(streams.values(), identity, edges, is_usual, in_window, in_window)


def describe(
    streams: Iterable[StreamOutline], identity: Ints, edges: Ints, is_usual: Mask, in_window: Mask, group: Ints
) -> Cycles:
    """Sort the cycles between these edges into kinds. A cycle takes a stand-in of its own `group` if there is one."""
    op_count, busy_ns, numbers = _sums(streams, identity, edges[:-1])
    figures = [*np.log1p([np.diff(edges), busy_ns, op_count]), numbers / np.maximum(op_count, 1)]
    columns = [np.rint(figure / step).astype(np.int32) for figure, step in zip(figures, _SAME_KIND, strict=True)]
    places, kind = distinct_rows([*columns, group * np.int32(_ACROSS_GROUPS)])
    return Cycles(edges, op_count, busy_ns, is_usual, in_window, kind, np.array(places), np.zeros(len(kind), bool))


def _first_rows(main: StreamOutline, identity: Ints, first: Ints, stop: Ints) -> Ints | None:
    """Return the row at which each cycle begins, given the rows of some known steps."""
    compared = np.linspace(0, len(first) - 1, min(len(first), _STEPS_COMPARED)).astype(int)
    first, stop = first[compared], stop[compared]
    pairs = [_pairs(main, identity, *rows) for rows in zip(first.tolist(), stop.tolist(), strict=True)]
    if not (marker := _marking_pair(pairs)):
        return None
    pair, per_step = marker
    offsets = [int(np.argmax(own == pair)) for own in pairs]
    usual = int(np.argsort(offsets)[len(offsets) // 2])
    parts = [(max(block.start, 1), min(block.stop, len(main.start))) for block in blocks(len(main.start))]
    found = np.concatenate([low + np.flatnonzero(_pairs(main, identity, low, high) == pair) for low, high in parts])
    in_step_with = found.searchsorted(first[usual]) % per_step
    rows = found[in_step_with::per_step] - offsets[usual]
    rows = np.append(0, rows[rows > 0])
    return np.asarray(rows[np.append(True, np.diff(main.start[rows]) > 0)])  # a coarse clock may not tell two apart


def _pairs(main: StreamOutline, identity: Ints, first: int, stop: int) -> Ints:
    """Return a number for the name of each of these rows together with the name before it."""
    names = identity[main.name[first - 1 : stop]].astype(np.int64)
    return np.asarray(names[:-1] * len(identity) + names[1:])


def _marking_pair(pairs: list[Ints]) -> tuple[int, int] | None:
    """Choose a pair that all steps run equally often, and return it with that count.

    The rarest is best, and then the earliest, since an evaluation's steps have that one too. A step's first pair comes
    last, because it begins in the step before.
    """
    usual = np.roll(sorted(pairs, key=len)[len(pairs) // 2], -1)
    candidates, first_use, usual_count = np.unique(usual, return_index=True, return_counts=True)
    agreeing = np.zeros(len(candidates), int)
    for own in map(np.sort, pairs):
        agreeing += own.searchsorted(candidates, side="right") - own.searchsorted(candidates) == usual_count
    steady = np.flatnonzero(agreeing >= _NEARLY_ALL * len(pairs))
    if not len(steady):
        return None
    best = steady[np.lexsort((first_use[steady], usual_count[steady]))[0]]
    return int(candidates[best]), int(usual_count[best])


def _sums(streams: Iterable[StreamOutline], identity: Ints, start: Ints) -> Floats:
    """Sum by cycle the operations, their durations, and an arbitrary number from 0 to 1 that each name has.

    The mean of those numbers differs between cycles that run other kernels, and hardly for a few more or less.
    """
    number_of = np.random.default_rng(0).random(len(identity))[identity]
    sums = np.zeros((3, len(start)))
    for stream in streams:
        for block in blocks(len(stream.start)):
            times = stream.start[block]
            own = slice(start.searchsorted(times[0], side="right") - 1, start.searchsorted(times[-1], side="right"))
            first = times.searchsorted(start[own])
            sums[0, own] += np.diff(first, append=len(times))
            sums[1, own] += sum_from(first, stream.duration[block])
            sums[2, own] += sum_from(first, number_of[stream.name[block]])
    return sums
