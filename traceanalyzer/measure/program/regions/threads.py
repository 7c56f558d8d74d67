"""Lays a process's launching threads end to end on one axis of time, so that one nesting serves them all."""

import numpy as np

from traceanalyzer.measure.program.regions import labels
from traceanalyzer.measure.timeline.lane import Lane
from traceanalyzer.names import marks
from traceanalyzer.trace import Ranges
from traceanalyzer.trace.intervals import Intervals
from traceanalyzer.trace.tables import Ints, Mask, among, groups, is_constant

# A judgement: the backward pass of even one layer launches this many in a row, while a loader's launches come singly.
_SHORTEST_TURN = 4
_LATEST_NS = 2**62


class Threads:
    """Gives each thread its own part of the axis. Autograd's threads share the main thread's, which waits for them."""

    def __init__(self, lane: Lane, is_pytorch: bool) -> None:
        self._lane = lane
        calls = lane.calls
        launches = np.zeros(len(calls) + 1, bool)  # the spare entry takes the unknown ones
        launches[lane.ops.launch] = True
        self.launches = np.flatnonzero(launches[:-1]).astype(np.int32)  # rows of calls
        thread = calls.thread[self.launches]
        self._threads, counts = np.unique(thread[:1] if is_constant(calls.thread) else thread, return_counts=True)
        self.autograd = self._autograd_threads(is_pytorch) if len(self._threads) > 1 else self._threads[:0]
        is_autograd = np.isin(self._threads, self.autograd)
        rank = np.lexsort((counts, np.isin(self._threads, lane.foreground), ~is_autograd))
        self.main = int(self._threads[rank[-1]])

        tables = [table for table in (calls, lane.ranges, lane.ops) if len(table)]
        self._first_ns = min(int(table.start[0]) for table in tables)
        self._last_ns = max(int(table.end.max()) for table in tables) + 1
        track = np.empty(len(rank), np.int64)
        track[rank[::-1]] = np.arange(len(rank))
        length_ns = self._last_ns - self._first_ns + 1
        self._shift = np.minimum(track * ~is_autograd, _LATEST_NS // length_ns) * length_ns

    def launch_work(self, thread: Ints) -> Mask:
        """Return which of these threads launch work on this GPU. The ranges of other threads are ignored."""
        return among(thread, self._threads)

    def on_axis(self, times: Ints, thread: Ints | int) -> Ints:
        """Move these times of launching threads onto the axis. The main thread's stay as they are."""
        times = np.clip(times, self._first_ns, self._last_ns)
        thread = np.broadcast_to(thread, times.shape)
        moved = np.flatnonzero(among(thread, self._threads[self._shift > 0]))
        times[moved] += self._shift[self._threads.searchsorted(thread[moved])]
        return times

    def _autograd_threads(self, is_pytorch: bool) -> Ints:
        """Find autograd's threads by their ranges, or else by long runs of launches with backward kernels."""
        ranges = self._lane.ranges
        if labels.are_backward_nodes(ranges.names).any():
            is_node = labels.compute_gradients(ranges.names)
            found = self._mostly_within(ranges.take(is_node[ranges.name]))
        else:
            found = self._launching_gradients() if is_pytorch else []
        # With multithreading off, the main thread runs the backward pass itself.
        return np.array(found if len(found) < len(self._threads) else [], np.int32)

    def _mostly_within(self, nodes: Ranges) -> list[int]:
        """Find the threads that make most of their launches inside these ranges."""
        calls, found = self._lane.calls, []
        for thread, rows in groups(nodes.thread):
            issued = calls.start[self.launches[calls.thread[self.launches] == thread]]
            if 2 * Intervals.union(nodes.start[rows], nodes.end[rows]).contains(issued).sum() > len(issued):
                found.append(thread)
        return found

    def _launching_gradients(self) -> list[int]:
        lane = self._lane
        if len(lane.foreground) < 2:
            return []
        is_gradient = lane.catalog.kernels_named(marks.of_kernel("backward"))
        launches = lane.ops.launch[is_gradient.take(lane.ops.name) & lane.launched]
        threads, counts = np.unique(lane.calls.thread[launches], return_counts=True)
        # Take the thread with the most of them, but prefer one without the user's ranges, which mark the main thread.
        rank = np.lexsort((counts, ~np.isin(threads, lane.ranges.thread), np.isin(threads, lane.foreground)))
        if not len(threads) or (chosen := threads[rank[-1]]) not in lane.foreground:
            return []
        is_own = lane.calls.thread[self.launches[lane.foreground_calls[self.launches]]] == chosen
        turns = np.count_nonzero(is_own & ~np.append(False, is_own[:-1]))
        return [int(chosen)] if is_own.sum() >= _SHORTEST_TURN * turns else []
