"""Relates the program's own ranges to the GPU: the work launched inside each, and the idle time that each encloses."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from traceanalyzer.measure.ledger.device import Device
from traceanalyzer.measure.timeline.lane import Lane
from traceanalyzer.names.ranges import family, shown_family
from traceanalyzer.threads import blocks, blockwise
from traceanalyzer.trace import UNKNOWN, Ranges, Trace
from traceanalyzer.trace.distinct import distinct
from traceanalyzer.trace.intervals import prefix_sums
from traceanalyzer.trace.tables import Floats, Ints, among

# Limits on the work, chosen by judgement.
_DEEPEST = 24  # levels of nested ranges
_LONGEST_INTERVALS = 200  # that are looked up to find their usual range
_MIN_GAP_NS = 5_000  # a shorter gap is the ordinary one between two kernels
# A name holds a counter if it is used this rarely, and more than this many such names differ only in their numbers.
_RARE_USES = 2
_FEW_VARIANTS = 2
_USUAL_SHARE = 0.4  # a judgement: of the intervals' time, for one range to be named as their place


@dataclass(frozen=True, slots=True)
class RangeRow:
    name: str
    calls: int
    total_ns: int  # on the host
    gpu_ns: int | None  # of the operations launched inside, nested ranges included
    idle_ns: int | None  # of the gaps whose innermost range it is


def labels(ranges: Ranges) -> tuple[list[str], Ints]:
    """Make readable labels, in which a number that only counts calls is `#`. Returns them, and each name's label."""
    uses = ranges.sum_by_name(ranges.count)
    rare = np.flatnonzero((uses > 0) & (uses <= _RARE_USES))
    counted = {code: family(ranges.names[code]) for code in rare.tolist()}
    variants = Counter(counted.values())
    names = list(ranges.names)
    for code, name in counted.items():
        if variants[name] > _FEW_VARIANTS:
            names[code] = name
    codes: dict[str, int] = {}
    of_name = np.array([codes.setdefault(name, len(codes)) for name in names], np.int32)
    return list(codes), of_name


def enclosing(lane: Lane, start: Ints, end: Ints) -> Ints:
    """Find the innermost range of a launching thread that covers most of each interval. Returns its row or UNKNOWN."""
    found, ranges = np.full(len(start), UNKNOWN), lane.ranges
    if lane.skewed or not len(start):
        return found
    half = (end - start) // 2
    middle = start + half
    shortest_ns, middles_then_never = half.min(), np.append(np.sort(middle), np.iinfo(np.int64).max)

    def may_cover(block: slice) -> Ints:
        """Keep the long ranges that hold the middle of an interval. Only those can cover most of one."""
        long = ranges.end[block] - ranges.start[block] >= shortest_ns
        rows = block.start + np.flatnonzero(long & among(ranges.thread[block], lane.foreground))
        return rows[middles_then_never[middles_then_never.searchsorted(ranges.start[rows])] <= ranges.end[rows]]

    left = np.concatenate(blockwise(may_cover, len(ranges)))
    for _ in range(_DEEPEST):  # peel off the outermost ranges, level by level
        if not len(left):
            break
        ends = ranges.end[left]
        outer = np.append(True, ends[1:] > np.maximum.accumulate(ends)[:-1])
        level, left = left[outer], left[~outer]
        row = level[np.maximum(np.searchsorted(ranges.start[level], middle, side="right") - 1, 0)]
        covers = np.minimum(ranges.end[row], end) - np.maximum(ranges.start[row], start) > half
        found[covers] = row[covers]
    return found


def usual_range(lane: Lane, start: Ints, end: Ints) -> str | None:
    """Return the range that encloses most of the time of these intervals, if one does."""
    longest = np.argsort(start - end, kind="stable")[:_LONGEST_INTERVALS]
    start, end = start[longest], end[longest]
    time: Counter[str] = Counter()
    for row, ns in zip(enclosing(lane, start, end).tolist(), (end - start).tolist(), strict=True):
        if row != UNKNOWN:
            time[family(lane.ranges.names[lane.ranges.name[row]])] += ns
    usual = (name for name, ns in time.most_common(1) if ns >= _USUAL_SHARE * (end - start).sum())
    return next((shown_family(name, lane.ranges.names) for name in usual), None)


def range_rows(trace: Trace, device: Device | None) -> list[RangeRow]:
    """Sum the ranges of the judged device's process, or of a summary. The most time comes first."""
    ranges = device.whole.ranges if device else trace.ranges
    if device and trace.sample:
        ranges = trace.sample.totals.ranges.take(trace.sample.totals.ranges.process == device.process)
    if not len(ranges):
        return []
    names, of_name = labels(ranges)
    calls, total = (
        np.bincount(of_name, it, len(names)) for it in (ranges.sum_by_name(ranges.count), ranges.time_by_name)
    )
    gpu = idle = None
    if device and device.lane.launched.any() and len(device.lane.ranges):
        if trace.sample:  # the sample numbers its own names
            label_of = dict(zip(ranges.names, of_name.tolist(), strict=True))
            of_name = np.array([label_of.get(name, 0) for name in device.lane.ranges.names], np.int32)
        gpu = _launched_inside(device, of_name, len(names))
        idle = None if device.lane.skewed else _idle_inside(device, of_name, len(names))
    used = np.array(sorted(np.flatnonzero(calls).tolist(), key=names.__getitem__), np.intp)
    weight = sum((ns.astype(np.int64) for ns in (gpu, idle) if ns is not None), np.zeros(len(names), np.int64))
    used = used[np.lexsort((-total[used], -weight[used]))]
    columns = (
        [None] * len(used) if ns is None else ns[used].astype(np.int64).tolist() for ns in (calls, total, gpu, idle)
    )
    return list(map(RangeRow, [names[code] for code in used.tolist()], *columns))


def _idle_inside(device: Device, label_of_name: Ints, labels: int) -> Floats:
    """Sum the idle gaps by the label of their innermost range."""
    gaps, steps = device.ledger.gaps, device.steps
    long = np.flatnonzero(gaps.end - gaps.start >= _MIN_GAP_NS)
    row = enclosing(device.lane, gaps.start[long], gaps.end[long])
    time_ns = (gaps.end[long] - gaps.start[long]) * steps.multiplicity[gaps.slot[long]] * (row != UNKNOWN)
    return np.bincount(label_of_name[device.lane.ranges.name[row]], time_ns, labels)


def _launched_inside(device: Device, label_of_name: Ints, labels: int) -> Floats:
    """Sum the GPU time that is launched inside each label's ranges.

    The launching threads count as one, so that `backward` gets what the autograd thread launches.
    """
    lane = device.lane
    ranges, calls = lane.ranges, lane.calls
    launched_ns = np.zeros(len(calls) + 1, np.int64)  # by call; the spare entry takes the unknown launches
    np.add.at(launched_ns, lane.ops.launch, (lane.ops.duration * device.multiplicity).astype(np.int64, copy=False))
    launching = launched_ns[:-1] > 0
    background = distinct(calls.thread[launching & ~lane.foreground_calls])
    time = np.zeros(labels)
    for threads in (lane.foreground, *background[:, None]):
        own = launching & among(calls.thread, threads)
        before, issued = prefix_sums(launched_ns[:-1][own]), calls.start[own]
        counted = np.zeros(labels, np.int64)  # by label, the launches up to which its ranges have reached
        for block in blocks(len(ranges)):
            mine = block.start + np.flatnonzero(among(ranges.thread[block], threads))
            first, stop = issued.searchsorted(ranges.start[mine]), issued.searchsorted(ranges.end[mine])
            label, active = label_of_name[ranges.name[mine]], np.flatnonzero(stop > first)
            active = active[np.argsort(label[active], kind="stable")]
            label, first, stop = label[active], first[active], stop[active]
            # A range inside another of the same label must not count its launches twice.
            offset = label.astype(np.int64) * (len(issued) + 1)
            reached = np.maximum(np.append(0, np.maximum.accumulate(stop + offset))[:-1] - offset, counted[label])
            time += np.bincount(label, before[stop] - before[np.clip(reached, first, stop)], labels)
            np.maximum.at(counted, label, stop)
    return time
