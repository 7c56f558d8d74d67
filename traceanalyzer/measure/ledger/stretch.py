"""A set of a device's steps on its timeline: the operations, idle gaps and calls that belong to them."""

from enum import Enum, auto
from functools import cached_property

import numpy as np

from traceanalyzer.measure.host import hidden_waits
from traceanalyzer.measure.ledger.device import Device
from traceanalyzer.measure.ledger.table import Gaps
from traceanalyzer.measure.replay import schedule
from traceanalyzer.measure.replay.schedule import Replay
from traceanalyzer.measure.timeline import buckets
from traceanalyzer.measure.timeline.lane import BATCH_BYTES
from traceanalyzer.measure.timeline.steps import Steps
from traceanalyzer.trace import Calls, Kind
from traceanalyzer.trace.intervals import Intervals
from traceanalyzer.trace.roles import Role
from traceanalyzer.trace.tables import Floats, Ints, Mask, among

_MOSTLY_LAUNCHED = 0.9  # the share of operations with a launch call below which the capture's health check warns too
_NOTICEABLY_UNEXPLAINED = 0.02  # of a step: less than the smallest saving that is reported
_REAL_TIME = 0.1  # of a bucket's time in a typical bad step; less is ordinary noise


class Obstacle(Enum):
    """Why the host's calls cannot explain a stretch, or why it cannot be replayed."""

    NO_CALLS = auto()
    CLOCK_SKEW = auto()
    MISSING_LAUNCHES = auto()
    LOST_RECORDS = auto()
    TOO_LONG = auto()  # to replay: very many operations, and no step that repeats


class Stretch:
    """The judged steps of one phase, which need not be adjacent."""

    def __init__(self, device: Device, steps: Steps, is_main: bool = True) -> None:
        self._most_replayed_ops = schedule.MAX_OPS if is_main else schedule.MAX_OPS_OF_SIDE_PHASE
        self.device, self.lane, self.steps = device, device.lane, steps
        self.exposed_ns = device.ledger.exposed_in(steps.weight)
        self.per_step = {bucket: ns / steps.count for bucket, ns in device.ledger.totals(steps.judged).items()}
        ops_by_slot = np.diff(device.ledger.first_rows)
        self.ops: Mask = np.repeat(steps.examined, ops_by_slot)
        self.weight = self.ops if steps.stand_in is None else np.repeat(steps.weight, ops_by_slot)  # of each operation

    @cached_property
    def gaps(self) -> Gaps:
        """The idle gaps in these steps."""
        gaps = self.device.ledger.gaps
        return gaps.take(self.steps.examined[gaps.slot])

    def weight_at(self, times: Ints) -> Floats:
        """Return how much an event at each of these times counts. Only in a sampled trace do they differ."""
        if self.steps.stand_in is None:
            return np.broadcast_to(1, len(times))
        return self.steps.weight[self.steps.slot_of(times)]

    def mean_ns(self, instants: Intervals) -> float:
        """Return the time per step of some instants of these steps."""
        return self._mean(instants.length, instants.start)

    def mean_of_gaps(self, time_ns: Ints) -> float:
        """Return the sum per step of a time that is given for each of `gaps`."""
        return self._mean(time_ns, self.gaps.start)

    def _mean(self, time_ns: Ints, times: Ints) -> float:
        return float(np.einsum("i,i", time_ns, self.weight_at(times))) / self.steps.examined_count

    def gaps_of(self, *causes: str) -> Intervals:
        """Return the idle gaps whose largest part is one of these idle buckets."""
        chosen = among(self.gaps.cause, [buckets.IDLE.index(cause) for cause in causes])
        return Intervals(self.gaps.start[chosen], self.gaps.end[chosen])

    @cached_property
    def gaps_before_batches(self) -> Intervals:
        """Long gaps that end with a large copy to the GPU: without API calls, the only sign of a late loader."""
        gaps, lane = self.gaps, self.lane
        # A gap must span a few ticks of a coarse clock to be told from none.
        long = gaps.end - gaps.start >= max(self.device.host.stall_ns, 4 * lane.resolution_ns)
        batch = (lane.ops.kind[gaps.next_op] == Kind.HTOD) & (lane.ops.bytes[gaps.next_op] >= BATCH_BYTES)
        chosen = long & batch
        return Intervals(gaps.start[chosen], gaps.end[chosen])

    @cached_property
    def launch_gap_share(self) -> float:
        """The part of the step in gaps that faster launching could close."""
        return self.mean_of_gaps(self.gaps.launch_ns) / max(self.steps.mean_ns, 1)

    @cached_property
    def node_gap_share(self) -> float:
        """The part of the step in gaps between the nodes of a CUDA graph, which only fewer nodes could close."""
        between = self.gaps.take(self.gaps.between_nodes)
        return self.mean_ns(Intervals(between.start, between.end)) / max(self.steps.mean_ns, 1)

    def late_steps(self, bucket: str) -> int:
        """Count the steps that lose real time to an idle bucket, compared with those that lose the most."""
        if bucket not in self.per_step:
            return 0
        ns = np.sort(self.device.ledger.by_slot[bucket][self.steps.judged])
        typical_bad_ns = ns[np.searchsorted(np.cumsum(ns), ns.sum() / 2)]
        return int((ns >= _REAL_TIME * typical_bad_ns).sum())

    def steps_with(self, times: Ints) -> int:
        """Count the judged steps in which any of these times falls."""
        hit = np.zeros(len(self.steps.judged), bool)
        hit[self.steps.slot_of(times)] = True
        return int(self.steps.as_read(hit)[self.steps.judged].sum())

    def count_of(self, times: Ints) -> int:
        """Count the events at these times. A step outside a sample is taken to have as many as its stand-in."""
        steps = self.steps
        if steps.stand_in is None:
            return len(times)
        return int(steps.as_read(np.bincount(steps.slot_of(times), minlength=len(steps.judged)))[steps.judged].sum())

    @cached_property
    def calls(self) -> Mask:
        """The calls made while the steps were being launched, which may be well before they ran."""
        lane = self.lane
        if len(self.steps.judged) == 1:
            return np.asarray(lane.calls.end >= lane.start_ns) & (lane.calls.start <= lane.end_ns)
        return self._by_call(self.steps.examined)

    def _by_call(self, by_slot: Floats) -> Floats:
        """Give each call the value of the slot that was being launched, and zero before the first."""
        lane, steps = self.lane, self.steps
        issued = np.where(lane.launched[steps.rows], lane.calls.start[lane.ops.launch[steps.rows]], steps.edges[:-1])
        first_calls = np.searchsorted(lane.calls.start, np.minimum.accumulate(issued[::-1])[::-1])
        return np.repeat(np.append(False, by_slot), np.diff(np.r_[0, first_calls, len(lane.calls)]))

    @property
    def allocation_calls(self) -> Calls:
        """The launching threads' calls of cudaMalloc, cudaFree and their like."""
        return self.lane.calls.take(self._allocating)

    @property
    def allocation_weight(self) -> Floats:
        """How much each of `allocation_calls` counts in a sum over the examined steps."""
        return (self.calls if self.steps.stand_in is None else self._by_call(self.steps.weight))[self._allocating]

    @property
    def _allocating(self) -> Mask:
        return np.asarray((self.lane.role == Role.ALLOCATE) & self.calls & self.lane.foreground_calls)

    @cached_property
    def launches_block(self) -> bool | None:
        """Whether launches return only when their kernel has ended. None if too few kernels can tell."""
        return hidden_waits.launches_block(self.lane, np.flatnonzero(self.ops))

    @property
    def graph_launched_share(self) -> float:
        """The part of the launched operations that a CUDA graph launched."""
        lane = self.lane
        launches = lane.ops.launch[lane.launched & self.ops]
        return float(np.mean(lane.role[launches] == Role.GRAPH_LAUNCH)) if len(launches) else 0.0

    @cached_property
    def calls_obstacle(self) -> Obstacle | None:
        """Why the host's calls cannot explain these steps, if they cannot."""
        lane = self.lane
        if not len(lane.calls):
            return Obstacle.NO_CALLS
        if lane.skewed:
            return Obstacle.CLOCK_SKEW
        work = self.ops & (lane.ops.kind != Kind.MIGRATION)
        mostly_launched = work.any() and lane.launched[work].mean() >= _MOSTLY_LAUNCHED
        if not mostly_launched or not lane.foreground_ops[work].any():
            return Obstacle.MISSING_LAUNCHES
        unexplained_ns = self.per_step.get(buckets.UNEXPLAINED, 0)
        if len(lane.lost_launches) and unexplained_ns > _NOTICEABLY_UNEXPLAINED * self.steps.mean_ns:
            return Obstacle.LOST_RECORDS
        return None

    @cached_property
    def replay_obstacle(self) -> Obstacle | None:
        if self.calls_obstacle:
            return self.calls_obstacle
        count = len(self.lane.ops)
        slots = schedule.sample(self.steps, count)
        first_rows = np.append(self.steps.rows, count)
        return Obstacle.TOO_LONG if first_rows[slots.stop] - first_rows[slots.start] > self._most_replayed_ops else None

    @cached_property
    def replay(self) -> Replay | None:
        return None if self.replay_obstacle else Replay(self.lane, self.steps, self.device.host)
