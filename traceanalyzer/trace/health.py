"""Finds what is wrong with a recorded timeline, so that no conclusion rests on it unannounced."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from traceanalyzer import units
from traceanalyzer.audience import record_command
from traceanalyzer.threads import blocks, each, meanwhile
from traceanalyzer.trace.intervals import Intervals
from traceanalyzer.trace.model import Faults, Notice
from traceanalyzer.trace.ordering import runs
from traceanalyzer.trace.roles import Role
from traceanalyzer.trace.tables import UNKNOWN, Calls, Ints, Kind, Mask, Ops, groups

# Profilers align the two clocks to some microseconds; only a larger error changes an attribution.
_SKEW_TOLERANCE_NS = 50_000
# A few times the depth of CUDA's launch queue: so many launches can be pending when a capture stops.
_PENDING_LAUNCHES = 4096
_LONG_NS = 1_000_000
# Healthy captures skip up to a few thousand correlation ids at once, as when a library starts, and do so rarely.
_LONG_JUMP = 10_000
_MANY_JUMPS = 5
_NEARLY_ALL = 0.9


@dataclass(frozen=True, eq=False)
class Unread:
    """What is known of the events that a sample leaves out, so that they do not seem lost."""

    ops: Ops  # only their process and correlation id
    call_ids: Callable[[int], Ints]  # gives the sorted correlation ids of some of a process's calls, from all the file
    call_count: int  # in the whole file


def examine(
    ops: Ops, calls: Calls, role: Ints, dropped: Ints, unread: Ints, resolution_ns: int, rest: Unread | None
) -> tuple[Faults, list[Notice]]:
    """`dropped` holds the launch rows of operations that were left out for impossible timestamps.

    `unread` holds those of the operations in `rest`, which is None where the whole file was read.
    """
    nothing = np.zeros(0, np.int64)
    ops_of = dict(runs(ops.process))
    answered = np.zeros(len(calls) + 1, bool)  # the extra cell takes UNKNOWN
    answered[ops.launch] = True
    answered[dropped] = True
    answered[unread] = True

    def of_process(group: tuple[int, slice]) -> tuple[int, Ints, Ints]:
        process, part = group
        own = ops.take(ops_of.get(process, slice(0)))
        error = _clock_error(own, calls, part, role[part], _SKEW_TOLERANCE_NS + resolution_ns)
        return process, error, _lost_launches(own, calls, part, role[part], answered[part], int(error.max(initial=0)))

    with meanwhile(partial(_long_rows, ops), len(ops)) as find_long_rows:
        found, long_rows = each(of_process, runs(calls.process), len(calls)), find_long_rows()
    skewed = {process for process, error, _ in found if len(error)}
    errors = np.concatenate([nothing, *(error for _, error, _ in found)])
    lost_rows = np.sort(np.concatenate([nothing, *(lost for _, _, lost in found)]))
    overlong, overlong_end, misplaced = _impossible_durations(ops, calls, skewed, *long_rows)
    # Calls that are never traced use up ids too, so a jump proves a loss only in a process that has lost launches.
    ids_of = partial(_ids_of, calls) if rest is None else rest.call_ids
    skipped = {process: _skipped_ids(ids_of(process)) for process, _, lost in found if len(lost)}
    skipped = {process: ids for process, ids in skipped.items() if ids}
    broken = Faults(frozenset(skewed), frozenset(skipped), nothing, overlong, overlong_end, misplaced)
    lost_copies = _lost_copies(calls, role, answered[:-1])
    notices = [
        *([_skew_notice(len(errors), int(errors.max()))] if skewed else []),
        *([_lost_notice(len(lost_rows), int((role <= Role.GRAPH_LAUNCH).sum()))] if len(lost_rows) else []),
        *([_lost_copies_notice(len(lost_copies))] if len(lost_copies) and len(ops) else []),
        *([_durations_notice(ops, broken)] if len(broken.overlong) or len(broken.misplaced) else []),
        *_hidden_graphs(ops),
        *_missing_launches(ops, calls),
    ]
    if rest:
        notices = [replace(notice, text=f"{notice.text} These figures are the sample's.") for notice in notices]
    if skipped:
        notices.insert(0, _mostly_lost_notice(sum(skipped.values()), rest.call_count if rest else len(calls)))
    unusable = np.sort(np.concatenate([lost_rows, lost_copies, dropped[dropped != UNKNOWN]]))
    return replace(broken, lost_launches=unusable), notices


def repaired(ops: Ops, faults: Faults) -> Ops:
    """The operations without their impossible durations."""
    if len(faults.overlong):
        end = ops.end.copy()
        end[faults.overlong] = faults.overlong_end
        ops = ops.with_columns(end=end)
    return ops.take(np.delete(np.arange(len(ops)), faults.misplaced)) if len(faults.misplaced) else ops


def _clock_error(ops: Ops, calls: Calls, rows: slice, role: Ints, tolerance_ns: int) -> Ints:
    """By how much one process's events break causality, or nothing if too few do. Its calls are these `rows`."""
    joined = ops.launch != UNKNOWN
    early = calls.start[ops.launch]
    early -= ops.start
    early = early[joined & (early > tolerance_ns)]
    launched = int(np.count_nonzero(joined))
    if len(early) > 0.01 * launched and len(early) >= min(3, launched):
        return early
    # The other direction: work that is still running after the sync that waited for it has returned.
    late = [np.zeros(0, np.int64)]
    of_stream = (role == Role.SYNC) & (calls.stream[rows] != UNKNOWN)
    syncs = rows.start + np.flatnonzero(of_stream | (role == Role.DEVICE_SYNC))
    if len(syncs) >= 3 and launched and ops.device.min() == ops.device.max():
        syncs_of = {stream: syncs[part] for stream, part in groups(calls.stream[syncs])}
        if UNKNOWN in syncs_of:
            late.append(_still_running_ns(ops, calls, np.flatnonzero(joined), syncs_of.pop(UNKNOWN)))
        for stream, own in groups(ops.stream) if syncs_of else ():
            if stream in syncs_of:
                late.append(_still_running_ns(ops, calls, own[joined[own]], syncs_of[stream]))
    overdue = (waited := np.concatenate(late))[waited > tolerance_ns]
    return overdue if len(overdue) > max(2, 0.5 * len(waited)) else overdue[:0]


def _still_running_ns(ops: Ops, calls: Calls, own: Ints, syncs: Ints) -> Ints:
    """For each sync, how long after its return the last of the operations `own` that was launched before it ends."""
    issued = calls.start[ops.launch[own]]
    order = np.argsort(issued, kind="stable")
    before = np.searchsorted(issued, calls.start[syncs], sorter=order) - 1
    return np.asarray(ops.end[own[order[before[before >= 0]]]] - calls.end[syncs[before >= 0]])


def _lost_copies(calls: Calls, role: Ints, answered: Mask) -> Ints:
    """Copy calls with no record, if that is most of them. A few copy nothing, or stay on the host."""
    copies = (role == Role.COPY) & (calls.correlation != UNKNOWN)
    missing = copies & ~answered
    if missing.sum() < max(5, 0.8 * copies.sum()) or (role == Role.GRAPH_LAUNCH).any():
        return np.zeros(0, np.int64)
    return np.flatnonzero(missing)


def _lost_launches(ops: Ops, calls: Calls, rows: slice, role: Ints, answered: Mask, skew_ns: int) -> Ints:
    """One process's launches that should have a GPU record and have none."""
    launching = (role <= Role.GRAPH_LAUNCH) & (calls.correlation[rows] != UNKNOWN)
    missing = launching & ~answered
    graphs = role == Role.GRAPH_LAUNCH
    if not _are_many(missing, launching, graphs):  # what follows only makes them fewer
        return np.zeros(0, np.int64)
    start, end = calls.start[rows], calls.end[rows]
    # A runtime call and the driver call inside it are one launch, whichever of them the kernel names.
    recorded = Intervals.union(start[launching & answered], end[launching & answered])
    for block in blocks(len(missing)):
        suspects = block.start + np.flatnonzero(missing[block])
        inside_ns = recorded.overlap(start[suspects], end[suspects])
        missing[suspects] = np.maximum(end[suspects] - start[suspects], 1) > 8 * inside_ns
    missing &= ~(_captured(role, answered) & (role == Role.LAUNCH))
    if len(joined := np.flatnonzero(ops.launch != UNKNOWN)):
        # At either edge of a capture window some launches were queued and their work fell outside it. The busiest
        # stream marks the edges, since an idle side stream runs its work at once.
        _, busiest = max(groups(ops.stream[joined]), key=lambda group: len(group[1]))
        inset = min(8, len(busiest) // 100)  # a stray record from beyond the edge may come first
        first, last = calls.start[ops.launch[joined[busiest[[inset, -1 - inset]]]]]
        slack = max(int(ops.end.max() - ops.start.min()) // 10, 1_000_000) + skew_ns
        leading = missing & (start < first) & (start >= first - slack)
        trailing = missing & (start > last) & (start <= max(ops.end.max(), last) + slack)
        for edge in (leading, trailing):
            if edge.sum() <= _PENDING_LAUNCHES:
                missing &= ~edge
    return rows.start + np.flatnonzero(missing & _are_many(missing, launching, graphs))


def _ids_of(calls: Calls, process: int) -> Ints:
    return np.sort(calls.correlation[(calls.process == process) & (calls.correlation != UNKNOWN)])


def _skipped_ids(sorted_ids: Ints) -> int:
    """Count the correlation ids in long jumps between a process's calls, if those are nearly all of its ids.

    Every call takes the next id, so such jumps are whole buffers of records that were dropped. The ids may be
    those of only every so many calls, so a jump is measured against the usual one.
    """
    jumps = np.diff(sorted_ids)
    long = jumps[jumps >= _LONG_JUMP + np.median(jumps)] if len(jumps) else jumps
    return int(long.sum()) if len(long) >= _MANY_JUMPS and long.sum() >= _NEARLY_ALL * jumps.sum() else 0


def _are_many(missing: Mask, launching: Mask, graphs: Mask) -> bool:
    many = missing.sum() > max(0.005 * launching.sum(), 2) or missing.sum() == launching.sum()
    return bool(missing.any() and (many or (missing & graphs).sum() > 0.05 * graphs.sum()))


def _captured(role: Ints, answered: Mask) -> Mask:
    """Calls that were recorded into a graph and so ran nothing."""
    if (role == Role.BEGIN_CAPTURE).any():
        depth = np.cumsum((role == Role.BEGIN_CAPTURE).astype(np.int32) - (role == Role.END_CAPTURE))
        return depth > depth.min()
    # Older profilers do not record the capture calls. What remains is a run of launches that leads up to a graph.
    if not len(replays := np.flatnonzero(role == Role.GRAPH_LAUNCH)):
        return np.zeros(len(role), bool)
    marks = np.flatnonzero((answered & (role == Role.LAUNCH)) | (role == Role.LOAD))
    instantiated = np.append(role[marks] == Role.LOAD, False)[np.searchsorted(marks, np.arange(len(role)))]
    return instantiated | (np.arange(len(role)) < replays[0])


def _impossible_durations(
    ops: Ops, calls: Calls, skewed: set[int], long: Mask, this: Ints, following: Ints
) -> tuple[Ints, Ints, Ints]:
    """The rows that end too late with the latest that each can have ended, and the rows that start too early.

    Such a record spans several later operations of its stream, or begins before its launch. Brief overlap is real.
    """
    rows = np.flatnonzero(long & (ops.launch != UNKNOWN))
    rows = rows[~np.isin(ops.process[rows], list(skewed))]
    before_launch = rows[calls.start[ops.launch[rows]] - ops.start[rows] > _LONG_NS]
    ahead = ops.start[following] - ops.start[this] > 0.5 * (ops.end[this] - ops.start[this])
    misplaced = np.union1d(before_launch, this[ahead])
    overlong = ~np.isin(this, misplaced)
    # Many such rows mean a format whose stream ids are not real streams, rather than broken records.
    if len(misplaced) + overlong.sum() > min(max(5, 0.01 * len(ops)), len(ops) - 1):
        return rows[:0], rows[:0], rows[:0]
    return this[overlong], ops.start[following[overlong]], misplaced


def _long_rows(ops: Ops) -> tuple[Mask, Ints, Ints]:
    """Which rows are long, those of them that span several later ones of their stream, and the row after each."""
    long = (ops.end - ops.start > _LONG_NS) & (ops.kind != Kind.MIGRATION) & (ops.stream != UNKNOWN)
    found = [np.zeros((2, 0), np.intp)]
    for on_stream in _streams(ops, long):
        at = np.flatnonzero(long[on_stream[:-3]])
        this, following, third = on_stream[at], on_stream[at + 1], on_stream[at + 3]
        spans = ops.end[this] - ops.start[third] > _LONG_NS
        # The nodes of a graph may run side by side under one stream id, and they share one launch.
        spans &= (ops.correlation[this] != ops.correlation[third]) | (ops.correlation[this] == UNKNOWN)
        found.append(np.stack([this[spans], following[spans]]))
    this, following = np.hstack(found)
    return long, this, following


def _streams(ops: Ops, wanted: Mask) -> Iterator[Ints]:
    """The rows of each stream that has a wanted one."""
    for _, of_process in runs(ops.process):
        for _, part in runs(ops.device[of_process]):
            own = slice(of_process.start + part.start, of_process.start + part.stop)
            for _, rows in groups(ops.stream[own]) if wanted[own].any() else ():
                rows += own.start
                if wanted[rows].any():
                    yield rows


def _skew_notice(count: int, worst_ns: int) -> Notice:
    return Notice(
        "clock-skew",
        f"The host and GPU clocks disagree by up to {units.duration(worst_ns)} ({units.plural(count, 'operation')} "
        "out of order with their API calls). GPU times are still right. In the affected processes, the cause of idle "
        "time is unknown and savings are rougher estimates.",
        count,
    )


def _lost_notice(count: int, launches: int) -> Notice:
    return Notice(
        "lost-kernels",
        f"The GPU work of {count:,} of {units.plural(launches, 'launch', 'launches')} is missing from the capture. "
        "Totals are too low, and time that looks idle may have been busy.",
        count,
        lossy=True,
    )


def _mostly_lost_notice(skipped: int, recorded: int) -> Notice:
    return Notice(
        "mostly-lost",
        f"The capture holds {units.plural(recorded, 'API call')}, but their correlation ids show that {skipped:,} "
        "more are missing. Nearly all records were lost, so the capture's times and totals do not describe the "
        "program.",
        skipped,
        lossy=True,
    )


def _lost_copies_notice(count: int) -> Notice:
    return Notice(
        "lost-copies",
        f"{units.plural(count, 'copy call')} have no record on the GPU. Copy times are too low, and the idle time "
        "around those calls is unexplained.",
        count,
    )


def _durations_notice(ops: Ops, faults: Faults) -> Notice:
    count = len(faults.overlong) + len(faults.misplaced)
    excess = int((ops.end[faults.overlong] - faults.overlong_end).sum() + ops.duration[faults.misplaced].sum())
    return Notice(
        "impossible-durations",
        f"{units.plural(count, 'operation')} ran far past later work on the same stream, or before being launched, "
        "which cannot happen. The diagnosis leaves that time out, but the totals still include the extra "
        f"{units.duration(excess)}.",
        count,
    )


def _hidden_graphs(ops: Ops) -> list[Notice]:
    graphs = ops.kind == Kind.GRAPH
    if not (count := int(graphs.sum())):
        return []
    share = ops.duration[graphs].sum() / max(1, ops.duration[ops.is_compute].sum())
    launches = units.plural(count, "CUDA graph launch", "CUDA graph launches")
    text = (
        f"The kernels inside {launches} were not recorded, so they cannot be checked. Over the whole capture, they "
        f"take {units.percent(share)} of the time that the GPU computes. To see them, run `{record_command()}`."
    )
    return [Notice("hidden-graphs", text, count, limits_trust=bool(share > 0.05))]


def _missing_launches(ops: Ops, calls: Calls) -> list[Notice]:
    kernels = ops.is_compute
    count = int((kernels & (ops.launch == UNKNOWN)).sum())
    if not len(calls) or count <= 0.1 * kernels.sum():
        return []
    which = "every kernel" if count == kernels.sum() else f"{count:,} of {int(kernels.sum()):,} kernels"
    text = (
        f"The launch call is missing for {which}, as when a capture is cut to a window. Kernel times are still "
        "right, but the idle time before such a kernel has no known cause."
    )
    return [Notice("missing-launches", text, count)]
