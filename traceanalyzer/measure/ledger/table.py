"""Puts every nanosecond of a device's span into exactly one bucket, slot by slot.

Busy time goes to compute if any runs, else to communication, else to transfers. Operations of the same tier that
overlap share the time equally.

An idle gap is split where the launch of the next operation returned. Before that the GPU waited for the host, so the
time goes to what the host was doing. After it the work was queued. A gap whose launch is unknown stays unexplained.
"""

from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np

from traceanalyzer.measure.host.states import Host
from traceanalyzer.measure.timeline import buckets
from traceanalyzer.measure.timeline.exposure import Overruns, divide
from traceanalyzer.measure.timeline.lane import Lane
from traceanalyzer.measure.timeline.steps import Steps
from traceanalyzer.threads import blocks
from traceanalyzer.trace.distinct import distinct
from traceanalyzer.trace.intervals import Intervals
from traceanalyzer.trace.tables import Floats, Ints, Mask

# From the return of a launch call to the start of its kernel on an idle GPU. A longer wait is the device's own.
_LAUNCH_LATENCY_NS = 20_000
# A judgement: queued work that waits longer is held up by another process or GPU, which no cheaper launch changes.
_LONG_QUEUE_WAIT_NS = 5 * _LAUNCH_LATENCY_NS
# Likewise for a launch onto a GPU that was already idle. Drivers that submit launches in batches (Windows, WSL) hold
# one back for longer, but still for less than another process's time slice of a millisecond or more.
_LONG_SUBMIT_WAIT_NS = 500_000
_FLOAT_ERROR_NS = 1e-3  # keeps a sum that falls just short of a whole number from rounding down


@dataclass(frozen=True, eq=False)
class Gaps:
    """The stretches in which nothing ran."""

    start: Ints
    end: Ints
    next_op: Ints  # the row of the operation that ends the gap
    cause: Ints  # the index in buckets.IDLE of its largest part
    launch_ns: Ints  # the part that faster launching could remove; for a gap of unknown cause, all of a short one
    between_nodes: Mask  # the GPU's own short pause inside a CUDA graph launch, which has no launch_ns
    slot: Ints

    @property
    def node_ns(self) -> Ints:
        """The length of each gap between nodes, and 0 for the others."""
        return np.asarray((self.end - self.start) * self.between_nodes)

    def take(self, chosen: Mask) -> "Gaps":
        rows = np.flatnonzero(chosen)
        contiguous = len(rows) and rows[-1] - rows[0] < len(rows)
        part = slice(rows[0], rows[-1] + 1) if contiguous else rows  # a slice copies nothing
        return Gaps(*(column[part] for column in vars(self).values()))


@dataclass(frozen=True, eq=False)
class Ledger:
    """Where a device's time went: by bucket and slot, by gap, and by operation."""

    by_slot: dict[str, Ints]  # nanoseconds of each bucket that occurs, for each slot of the steps
    gaps: Gaps
    first_rows: Ints  # of the operations that start in each slot, and their number in all
    exposed_ns: Floats  # for each operation, the part of the slot in which it starts that is put down to it
    overruns: tuple[Overruns, ...]  # and the parts of later slots

    def exposed_in(self, slots: Mask | Floats) -> Floats:
        """Return each operation's time within these slots, as the ledger counts it. The slots may have weights."""
        exposed_ns = self.exposed_ns * np.repeat(slots, np.diff(self.first_rows))
        for overruns in self.overruns:
            exposed_ns[overruns.op] += overruns.in_slots(slots)
        return exposed_ns

    @property
    def busy_ns(self) -> int:
        return sum(ns for bucket, ns in self.totals().items() if bucket in buckets.BUSY)

    def totals(self, slots: Mask | slice = slice(None)) -> dict[str, int]:
        """Return the nanoseconds of each bucket that occurs in these slots."""
        return {bucket: total for bucket, ns in self.by_slot.items() if (total := int(ns[slots].sum()))}


def build_ledger(lane: Lane, steps: Steps, host: Host) -> Ledger:
    """Divide the lane's time among the buckets."""
    busy, exposed_ns, overruns = _busy(lane, steps)
    idle, gaps = _idle(lane, steps, host)
    first_rows = np.append(np.searchsorted(lane.ops.start, steps.edges[:-1]), len(lane.ops))
    by_slot = busy | idle
    if steps.stand_in is not None:
        by_slot, gaps = _from_stand_ins(by_slot, steps), gaps.take(steps.is_read[gaps.slot])
    return Ledger(by_slot, gaps, first_rows, exposed_ns, overruns)


def _from_stand_ins(by_slot: dict[str, Ints], steps: Steps) -> dict[str, Ints]:
    """Divide each slot that was not read as its stand-in is divided. Its largest bucket absorbs the rounding."""
    stretch = steps.duration / np.maximum(steps.as_read(steps.duration), 1)
    table = np.array([(steps.as_read(ns) * stretch).astype(np.int64) for ns in by_slot.values()])
    table[table.argmax(axis=0), np.arange(len(stretch))] += steps.duration - table.sum(axis=0)
    return {bucket: ns for bucket, ns in zip(by_slot, table, strict=True) if ns.any()}


def _busy(lane: Lane, steps: Steps) -> tuple[dict[str, Ints], Floats, tuple[Overruns, ...]]:
    """Divide the busy time. Returns the nanoseconds of each busy bucket by slot, and each operation's part."""
    by_slot: dict[str, Ints] = {}
    exposed_ns = np.zeros(len(lane.ops), np.float32)
    overruns = []
    earlier_tiers: list[Intervals] = []  # when each runs, on the clock that the tiers before it have stopped
    compute = buckets.is_compute(lane.bucket)
    communication = lane.bucket == buckets.BUSY.index(buckets.COMMUNICATION)
    for tier in filter(np.any, (compute, communication, ~(compute | communication))):
        start, end = lane.ops.start[tier], lane.ops.end[tier]
        slot, edges = steps.slot_of(start), steps.edges
        for taken in earlier_tiers:  # stop the clock while an earlier tier runs, so that only exposed time counts
            start, end, edges = (times - taken.covered_until(times) for times in (start, end, edges))
        share, later = divide(start, end, slot, edges)
        own = Intervals.union(start, end)
        del start, end
        exposed_ns[tier] = share
        overruns.append(replace(later, op=np.flatnonzero(tier)[later.op]))
        by_slot |= _whole_ns(lane.bucket[tier], slot, share, later, np.diff(own.covered_until(edges)))
        earlier_tiers.append(own)
    return by_slot, exposed_ns, tuple(overruns)


def _whole_ns(bucket: Ints, slot: Ints, share: Floats, later: Overruns, exact: Ints) -> dict[str, Ints]:
    """Sum shares by bucket and slot. Each slot's largest bucket absorbs the rounding, so that it adds up exactly."""
    present = np.flatnonzero(np.bincount(bucket))
    cell = (np.searchsorted(present, np.arange(len(buckets.BUSY))) * len(exact))[bucket]
    cell += slot
    sums = np.bincount(cell, share, len(present) * len(exact)).reshape(len(present), -1)
    for code in np.unique(bucket[later.op]):
        sums[present.searchsorted(code)] += later.by_slot(bucket[later.op] == code)
    table = np.floor(sums + _FLOAT_ERROR_NS).astype(np.int64)
    table[sums.argmax(axis=0), np.arange(len(exact))] += exact - table.sum(axis=0)
    return {buckets.BUSY[code]: row for code, row in zip(present, table, strict=True) if row.any()}


def _idle(lane: Lane, steps: Steps, host: Host) -> tuple[dict[str, Ints], Gaps]:
    """Divide the idle time. Returns the nanoseconds of each idle bucket by slot, and the gaps."""
    start, end = _gaps(lane, steps)
    by_slot: dict[str, Ints] = defaultdict(lambda: np.zeros(len(steps.label), np.int64))
    parts = [_divide_gaps(lane, steps, host, start[block], end[block], by_slot) for block in blocks(len(start))]
    keys = ("next_op", "cause", "launch_ns", "between_nodes", "slot")
    columns = {key: np.concatenate([getattr(part, key) for part in parts]) for key in keys}
    found = {name: by_slot[name] for name in buckets.IDLE if name in by_slot and by_slot[name].any()}
    return found, Gaps(start, end, **columns)


def _divide_gaps(lane: Lane, steps: Steps, host: Host, start: Ints, end: Ints, by_slot: dict[str, Ints]) -> Gaps:
    """Find the causes of these gaps, and add their nanoseconds to those of each idle bucket in `by_slot`."""
    next_op = np.minimum(np.searchsorted(lane.ops.start, end), len(lane.ops) - 1)
    length, slot = end - start, steps.slot_of(start)
    known = lane.launched[next_op] & (not lane.skewed)
    if len(lane.unread):  # a sample does not show what the host did all through such a gap
        known &= lane.unread.overlap(start, end) == 0
    short = length < host.stall_ns
    if len(lane.lost_launches):
        truly_idle = _no_lost_launch(lane, start, end, next_op)
        known &= truly_idle
        short &= truly_idle

    # The GPU starts a graph's later nodes by itself, whether or not cudaGraphLaunch has returned.
    in_graph = lane.later_nodes[next_op]
    between_nodes = in_graph & (length <= _LAUNCH_LATENCY_NS)
    known |= between_nodes

    # Until the next operation's launch has returned, the GPU waits for the host; from then on the work is queued.
    returned = _of_launches(lane, lane.calls.end, next_op)
    rows = np.flatnonzero(known & (returned > start) & ~between_nodes)
    since, until = start[rows], np.minimum(returned[rows], end[rows])
    host_ns = np.minimum(until + _LAUNCH_LATENCY_NS, end[rows]) - since
    queued = length * known
    queued[rows] -= host_ns

    other_gpu_ns = np.zeros(0, np.int64)
    if lane.other_gpus:  # queued work that is held up for long while another GPU computes depends on that
        other_gpu_ns = lane.other_gpus.overlap(end - queued, end) * (queued > _LONG_QUEUE_WAIT_NS)
        queued -= other_gpu_ns
    np.add.at(by_slot[buckets.QUEUED], slot, queued)
    np.add.at(by_slot[buckets.UNEXPLAINED], slot, length * ~known)
    code = buckets.IDLE.index
    cause = np.where(known, np.int8(code(buckets.QUEUED)), np.int8(code(buckets.UNEXPLAINED)))
    largest = queued[rows]
    if lane.other_gpus:
        np.add.at(by_slot[buckets.OTHER_GPU], slot, other_gpu_ns)
        cause[other_gpu_ns > queued] = code(buckets.OTHER_GPU)
        largest = np.maximum(largest, other_gpu_ns[rows])

    # The host's part goes to what the host was doing. What no activity claims is launching.
    launching = host_ns
    for bucket in (*host.activity, buckets.LAUNCHING):
        if bucket == buckets.LAUNCHING:
            ns = launching
        else:
            ns = host.activity[bucket].overlap(since, until)
            launching = launching - ns
        np.add.at(by_slot[bucket], slot[rows], ns)
        cause[rows[ns > largest]] = code(bucket)
        largest = np.maximum(largest, ns)

    launch_ns = np.where(known, queued * (queued <= _LONG_QUEUE_WAIT_NS), length * short)
    launch_ns[rows] = launching + queued[rows] * (queued[rows] <= _LONG_SUBMIT_WAIT_NS)
    launch_ns[in_graph] *= returned[in_graph] > start[in_graph]  # only while the driver still submits the graph
    launch_ns[between_nodes] = 0
    return Gaps(start, end, next_op.astype(np.int32), cause, launch_ns, between_nodes, slot.astype(np.int32))


def _of_launches(lane: Lane, times: Ints, ops: Ints) -> Ints:
    """Look up a time of each operation's launch call. It is 0 for an operation that has none."""
    if not len(times):
        return np.zeros(len(ops), np.int64)
    return times.take(lane.ops.launch[ops]) * lane.launched[ops]


def _no_lost_launch(lane: Lane, start: Ints, end: Ints, next_op: Ints) -> Mask:
    """Find the gaps that were surely idle: no launch with a lost record was made since that of the operation before."""
    previous_op = np.maximum(next_op - 1, 0)
    previous_launch = _of_launches(lane, lane.calls.start, previous_op)
    next_lost = np.append(lane.lost_launches, np.iinfo(np.int64).max)
    return np.asarray(next_lost[next_lost.searchsorted(np.minimum(previous_launch, start))] >= end)


def _gaps(lane: Lane, steps: Steps) -> tuple[Ints, Ints]:
    """Find the idle gaps, cut so that each lies in one slot. Returns their starts and ends.

    Only a step that begins with an operation of no length has its edge inside a gap.
    """
    idle = lane.busy.complement(lane.start_ns, lane.end_ns)
    inside = distinct(steps.edges[idle.contains(steps.edges) & idle.contains(steps.edges - 1)])
    if not len(inside):
        return idle.start, idle.end
    return np.sort(np.append(idle.start, inside)), np.sort(np.append(idle.end, inside))
