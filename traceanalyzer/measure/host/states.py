"""Tells what the launching threads were doing at each instant.

The idle buckets claim time in a fixed order, starting with CUDA calls: the profiler's, module loads, allocations, syncs
and long copies. A long pause outside CUDA is a stall. `causes.py` finds why it happened, and it counts as input if that
is a loader. All that is left is launching.
"""

from functools import cached_property

import numpy as np

from traceanalyzer.measure.host.causes import Cause, weigh
from traceanalyzer.measure.host.hidden_waits import polling_loops
from traceanalyzer.measure.host.pauses import explain
from traceanalyzer.measure.host.round_trips import find_round_trips
from traceanalyzer.measure.host.signs import Signs
from traceanalyzer.measure.timeline import buckets
from traceanalyzer.measure.timeline.lane import Lane
from traceanalyzer.measure.timeline.runtime import Runtime
from traceanalyzer.measure.timeline.steps import Steps
from traceanalyzer.trace import UNKNOWN, Kind
from traceanalyzer.trace.intervals import Intervals
from traceanalyzer.trace.roles import Role, is_bookkeeping, issues_work
from traceanalyzer.trace.tables import Mask

_LONG_CALL_NS = 100_000  # an asynchronous call takes 2-30 µs

# The thresholds below are judgements; each comment says what it is meant to separate.
_LAZY_LOAD_NS = 500_000  # a kernel's first launch that takes longer was loading its module
# A stall is this part of a step, within these limits. Framework code between two launches takes less.
_STALL_SHARE = 0.2
_MIN_STALL_NS = 250_000
_MAX_STALL_NS = 1_000_000


class Host:
    """The host's time by idle bucket. The sets in `activity` are disjoint, and the time outside them is launching."""

    def __init__(self, lane: Lane, steps: Steps, runtime: Runtime, at_rest: Intervals, generating: Intervals) -> None:
        """Divide the host's time. `at_rest` are checkpoints and waits for requests, and `generating` is decoding."""
        self.lane, self.steps = lane, steps
        self.activity: dict[str, Intervals] = {}
        self._taken = Intervals.single(0, 0)
        role = lane.role
        long = lane.calls.duration > _LONG_CALL_NS
        self._claim(buckets.PROFILER, self._during(role == Role.PROFILER))
        self._claim(buckets.LOADING, self._during((role == Role.LOAD) | self._lazy_loads()))
        self._claim(buckets.ALLOCATING, self._during(role == Role.ALLOCATE))
        syncs = self._during((role == Role.SYNC) | (role == Role.DEVICE_SYNC)) | self._polling()
        copies = self._during((role == Role.COPY) & long)
        if lane.other_gpus:
            self._claim(buckets.OTHER_GPU, (syncs | copies) & lane.other_gpus)
        self._claim(buckets.SYNC, syncs)
        self._claim(buckets.STAGING, copies)
        self._claim(buckets.OTHER_CALLS, self._during(is_bookkeeping(role) & long))
        stalls = self._stalls()
        self.stalls = stalls - self._taken  # without the CUDA calls in them
        self.pauses = explain(lane, self.stalls)
        self.round_trips = find_round_trips(lane, runtime)
        signs = Signs(lane, steps, stalls, self.stalls, self.pauses, self.round_trips)
        self.causes = weigh(signs, runtime, at_rest, generating)
        for_input = self.causes.cause == Cause.INPUT
        self.in_loader = stalls.take(for_input & self.causes.shown)
        self._claim(buckets.INPUT, stalls.take(for_input))
        self._claim(buckets.HOST, stalls.take(~for_input))

    @cached_property
    def stall_ns(self) -> int:
        """The shortest pause of the host that counts as a stall."""
        return int(np.clip(_STALL_SHARE * self.steps.mean_ns, _MIN_STALL_NS, _MAX_STALL_NS))

    def _during(self, calls: Mask) -> Intervals:
        """Return when a foreground thread is in one of these calls."""
        rows = np.flatnonzero(calls & self.lane.foreground_calls)
        return Intervals.union(self.lane.calls.start[rows], self.lane.calls.end[rows])

    def _claim(self, bucket: str, instants: Intervals) -> None:
        """Give the bucket those of the instants that no earlier bucket has."""
        if len(free := instants - self._taken):
            self.activity[bucket] = free
            self._taken = self._taken | free

    def _polling(self) -> Intervals:
        first, last, _ = polling_loops(self.lane)
        return Intervals.union(self.lane.calls.start[first], self.lane.calls.end[last])

    def _lazy_loads(self) -> Mask:
        """Return the first launches that load their kernel's module, which older profilers do not record separately."""
        lane = self.lane
        first_launch = np.full(len(lane.ops.names), UNKNOWN, np.int32)
        first_launch[lane.ops.name[::-1]] = lane.ops.launch[::-1]
        rows = first_launch[(lane.catalog.kind == Kind.KERNEL) & (first_launch != UNKNOWN)]
        loads = np.zeros(len(lane.calls), bool)
        loads[rows] = lane.calls.end[rows] - lane.calls.start[rows] > _LAZY_LOAD_NS
        return loads

    def _stalls(self) -> Intervals:
        """Find the long pauses outside CUDA, between two calls that issue work."""
        calls = self.lane.calls
        issuing = issues_work(self.lane.role) & self.lane.foreground_calls & (calls.end > calls.start)
        returned, resumed = np.maximum.accumulate(calls.end[issuing])[:-1], calls.start[issuing][1:]
        pauses = Intervals(returned, resumed).take(np.flatnonzero(resumed - returned >= self.stall_ns))
        pauses = pauses.take(~self.lane.unread.touches(pauses.start, pauses.end))  # it issued work then too
        outside_cuda_ns = pauses.length - self._taken.overlap(pauses.start, pauses.end)
        return pauses.take(outside_cuda_ns >= self.stall_ns)
