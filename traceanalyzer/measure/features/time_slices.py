"""Finds the time that a GPU gives to another process, from launches that all lose about the same time.

A GPU runs the processes that share it in turns of a fixed length. A kernel that is interrupted seems longer by the
other's turn, and one that is queued starts that much later. So each launch is compared with its like: the same kernel
and grid at the same place in the other steps. Slices are delays of one length that hit many different kernels. More
work or a lower clock would lengthen each kernel in proportion instead.
"""

from dataclasses import dataclass

import numpy as np

from traceanalyzer.measure.scope import Scope, per_scope
from traceanalyzer.measure.timeline import buckets
from traceanalyzer.trace import Kind
from traceanalyzer.trace.distinct import distinct
from traceanalyzer.trace.tables import Floats, Ints, Mask

_SHORTEST_SLICE_NS = 800_000  # turns last a millisecond or more
_LONGEST_SLICE_NS = 50_000_000
_LEAST_KERNELS = 4  # the forward pass and the two gradients of one larger layer are three, with a like excess
_LEAST_KEPT_WAITING = 2  # kernels, where nothing but waits in the queue shows the slices
_TIME_BITS = 35  # hold 34 s in nanoseconds, and leave the rest of an integer for a group's number
# Judgements.
_ALIKE = 1.1  # the longest over the shortest delay that count as one length
_UNLIKE = 2  # the longest over the shortest of the kernels that lose it
_OF_ALL_DELAYS = 0.3  # the others are several slices in a row, or turns that the other process ends early
_LEAST_LIKE = 3  # launches, to tell their usual time
_OVERLAP_NS = 50_000  # a kernel that shares the GPU with one of its own for longer may be slowed by that
_SAMPLED_OPS = 100_000  # enough to find slices that matter, and bounds the cost where there are none
_RARE = 4  # in a summary, a kernel's longest launch over its mean


@dataclass(frozen=True, eq=False)
class TimeSlices:
    slice_ns: int
    kernels: int  # the different ones that lose that time
    inside_ns: Floats  # what each operation loses while it runs. For a summary's row, the least that it loses
    queued_ns: Floats  # and before it starts

    @property
    def hit(self) -> Mask:
        return np.asarray(self.inside_ns + self.queued_ns > 0)


@per_scope
def find_time_slices(scope: Scope) -> TimeSlices | None:
    if not scope.device:
        return _in_summary(scope)
    first = int(np.argmax(scope.steady)) if len(scope.ops) > _SAMPLED_OPS else 0
    found = _on_timeline(scope, slice(first, first + _SAMPLED_OPS))
    return _on_timeline(scope, slice(0, len(scope.ops))) if found and len(scope.ops) > _SAMPLED_OPS else found


def share_inside_kernels(scope: Scope) -> float:
    """Return the part of the step that looks like computing, but belongs to the other process."""
    slices = find_time_slices(scope)
    return scope.total(slices.inside_ns, slices.hit) / max(scope.step_ns, 1) if slices else 0.0


def own_part(scope: Scope) -> Floats | float:
    """Return the part of each operation's time that a faster kernel would shorten.

    A kernel that is hit again and again meets fewer slices once it is faster. One that was hit once or twice had bad
    luck, and that time says nothing about it.
    """
    slices = find_time_slices(scope)
    if not slices:
        return 1.0
    ops = scope.ops
    is_rare = (np.bincount(ops.name[slices.inside_ns > 0], minlength=len(ops.names)) < _LEAST_LIKE)[ops.name]
    return np.asarray(1 - is_rare * slices.inside_ns / np.maximum(ops.duration, 1), np.float32)


def _on_timeline(scope: Scope, part: slice) -> TimeSlices | None:
    ops, rows = scope.ops, _kernels_alone(scope, part)
    queued = _queued_ns(scope, rows)
    extent = ops.duration[rows] + queued
    is_ever_long = np.bincount(ops.name[rows[extent >= _SHORTEST_SLICE_NS]], minlength=len(ops.names)) > 0
    if is_ever_long.sum() < _LEAST_KEPT_WAITING:
        return None
    chosen = is_ever_long[ops.name[rows]]
    rows, queued, extent = rows[chosen], queued[chosen], extent[chosen]
    usual, like = _lower_quartile(_places(scope, rows), extent)
    waits_for_ranks = scope.lane.bucket[rows] == buckets.BUSY.index(buckets.COMMUNICATION)  # so it has no usual time
    delay = np.where((like >= _LEAST_LIKE) & ~waits_for_ranks, extent - usual, queued)
    late = (delay >= _SHORTEST_SLICE_NS) & (delay <= _LONGEST_SLICE_NS)
    rows, delay, queued = rows[late], delay[late], np.minimum(queued, delay)[late]
    own_ns = np.where(2 * queued > delay, 0, ops.duration[rows] - delay)  # a wait in the queue is no slower kernel
    common = _common_length(delay, own_ns, ops.name[rows]) or _equal_waits(delay, queued, ops.name[rows])
    if not common:
        return None
    inside_ns, queued_ns = np.zeros((2, len(ops)), np.float32)
    inside_ns[rows], queued_ns[rows] = delay - queued, queued
    return TimeSlices(*common, inside_ns, queued_ns)


def _kernels_alone(scope: Scope, part: slice) -> Ints:
    """Return the rows of the kernels that nothing of the job's own can have held up."""
    ops, lane = scope.ops, scope.lane
    rows = part.start + np.flatnonzero(ops.kind[part] == Kind.KERNEL)
    start, end = ops.start[rows], ops.end[rows]
    overlaps = np.zeros(len(rows), bool)
    overlaps[1:] = np.maximum.accumulate(end)[:-1] > start[1:] + _OVERLAP_NS
    overlaps[:-1] |= end[:-1] > start[1:] + _OVERLAP_NS
    return np.asarray(rows[~overlaps & ~lane.parked[rows] & (lane.paging[rows] == 0)])


def _queued_ns(scope: Scope, rows: Ints) -> Ints:
    """Return how long the GPU was idle before each of these operations, although it had been launched."""
    gaps, lane = scope.stretch.device.ledger.gaps, scope.lane
    gaps = gaps.take(gaps.end - gaps.start >= _SHORTEST_SLICE_NS)
    gaps = gaps.take(~np.isin(gaps.cause, [buckets.IDLE.index(it) for it in (buckets.UNEXPLAINED, buckets.OTHER_GPU)]))
    is_given = np.zeros(len(lane.ops) + 1, bool)  # the spare entry takes a gap that no operation ends
    is_given[rows] = lane.launched[rows]
    gaps = gaps.take(is_given[gaps.next_op])
    queued = np.zeros(len(rows), np.int64)
    ready = np.maximum(gaps.start, lane.calls.end[lane.ops.launch[gaps.next_op]])
    queued[rows.searchsorted(gaps.next_op)] = np.maximum(gaps.end - ready, 0)
    return queued


def _places(scope: Scope, rows: Ints) -> Ints:
    """Number the launches from 0, so that like ones share a number: the n-th of one kernel and grid in each step."""
    ops = scope.ops
    keys = ops.name[rows].astype(np.int64) << 32 | ops.blocks[rows].astype(np.uint32)
    kernel = distinct(keys).searchsorted(keys)
    if not scope.is_loop:
        return kernel
    step = scope.steps.slot_of(ops.start[rows])
    order = np.argsort(kernel.astype(np.min_scalar_type(kernel.max())), kind="stable")  # narrow types sort by radix
    kernel, step, position = kernel[order], step[order], np.arange(len(rows))
    is_first_of_kernel = np.diff(kernel, prepend=-1) != 0
    is_first_in_step = is_first_of_kernel | (np.diff(step, prepend=-1) != 0)
    turn = position - np.maximum.accumulate(position * is_first_in_step)
    places = np.empty(len(rows), np.int64)
    places[order] = np.maximum.accumulate(position * is_first_of_kernel) + turn
    return places


def _lower_quartile(group: Ints, values: Ints) -> tuple[Ints, Ints]:
    """Return, for each value, its group's lower quartile and size. A long kernel may be hit more often than not."""
    sizes = np.bincount(group)
    ordered = np.sort(group << _TIME_BITS | np.minimum(values, 2**_TIME_BITS - 1))  # far quicker than lexsort
    quartile = ordered[np.cumsum(sizes) - sizes + sizes // 4] & (2**_TIME_BITS - 1)
    return quartile[group], sizes[group]


def _common_length(delay: Ints, own_ns: Ints, name: Ints) -> tuple[int, int] | None:
    """Find a length that many of the delays have. Returns it, and how many different kernels it hits."""
    if len(delay) < _LEAST_KERNELS:
        return None
    order = np.argsort(delay)
    delay, own_ns, name = delay[order], own_ns[order], name[order]
    counts = delay.searchsorted(_ALIKE * delay, side="right") - np.arange(len(delay))
    first = int(np.argmax(counts))
    alike = slice(first, first + counts[first])
    kernels = len(np.unique(name[alike]))
    if kernels < _LEAST_KERNELS or counts[first] < _OF_ALL_DELAYS * len(delay):
        return None
    if own_ns[alike].max() < _UNLIKE * own_ns[alike].min():  # a lower clock delays kernels of one length alike too
        return None
    return int(np.median(delay[alike])), kernels


def _equal_waits(delay: Ints, queued: Ints, name: Ints) -> tuple[int, int] | None:
    """Find slices in a capture that holds only a few. Returns their length, and how many different kernels they hit.

    No larger layer explains a kernel that waits for an idle GPU, so fewer kernels prove it. Against chance, every delay
    must be such a wait, and all of one length.
    """
    kernels = len(np.unique(name))
    if kernels < _LEAST_KEPT_WAITING or delay.max() > _ALIKE * queued.min():
        return None
    return int(np.median(delay)), kernels


def _in_summary(scope: Scope) -> TimeSlices | None:
    """Compare each kernel's longest launch with its mean. That shows one slice in each, and not how many there are."""
    ops = scope.ops
    mean = ops.duration // np.maximum(ops.count, 1)
    delay = ops.max_ns - mean
    late = scope.kernels(lambda kernel: kernel.category != buckets.COMMUNICATION) & (ops.max_ns >= _RARE * mean)
    late &= (delay >= _SHORTEST_SLICE_NS) & (delay <= _LONGEST_SLICE_NS)
    common = _common_length(delay[late], mean[late], ops.name[late])
    return TimeSlices(*common, (delay * late).astype(np.float32), np.zeros(len(ops), np.float32)) if common else None
