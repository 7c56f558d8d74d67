"""Picks the operations that the user asked about, and splits them by process and GPU."""

from dataclasses import dataclass
from typing import cast

import numpy as np

from traceanalyzer import units
from traceanalyzer.errors import InputError
from traceanalyzer.measure.timeline import buckets
from traceanalyzer.measure.timeline.catalog import Catalog
from traceanalyzer.measure.timeline.early_starts import without_early_starts
from traceanalyzer.measure.timeline.lane import Lane
from traceanalyzer.trace import UNKNOWN, Calls, Ops, Ranges, Trace
from traceanalyzer.trace.intervals import Intervals
from traceanalyzer.trace.ordering import runs
from traceanalyzer.trace.roles import roles
from traceanalyzer.trace.tables import Mask, Table


@dataclass(frozen=True)
class Selection:
    """The user's overrides of what is judged. Totals always cover the whole file."""

    step_range: str | None = None  # the range that marks a step
    window_ns: tuple[int | None, int | None] | None = None  # counted from the file's first GPU operation
    device: int | None = None
    phase: str | None = None  # the kind or name of the phase that leads the report
    as_one_step: bool = False  # no user's choice: set for a job whose ranks find only loops within one step


def select(trace: Trace, ops: Ops, selection: Selection, origin_ns: int) -> Ops:
    """The operations on the chosen device that start in the chosen window."""
    source = trace.capture.source
    if selection.device is not None:
        chosen = ops.device == selection.device
        if not chosen.any():
            used = ", ".join(map(str, np.unique(ops.device))) or "none"
            raise InputError(source, f"no work ran on device {selection.device}", f"Devices with work: {used}.")
        ops = ops.take(chosen)
    if not trace.is_timeline and (
        selection.window_ns or selection.step_range is not None or selection.phase is not None
    ):
        raise InputError(source, "a summary has no timestamps", "Leave out --window, --step-range and --phase.")
    if selection.window_ns:
        if not (chosen := in_window(ops, selection, origin_ns)).any():
            hint = _instead_of_window(ops, selection.window_ns, origin_ns)
            raise InputError(source, "no GPU work starts in that window", hint)
        ops = ops.take(chosen)
    return ops


def _instead_of_window(ops: Ops, window_ns: tuple[int | None, int | None], origin_ns: int) -> str:
    """Say what the GPU does in a window in which nothing starts, and how to ask about that."""
    first_ns, start, end = window_ns[0] or 0, ops.start - origin_ns, ops.end - origin_ns
    last_end_ns = int(end.max(initial=0))
    earlier, later = start < first_ns, start >= first_ns
    if first_ns >= last_end_ns or not earlier.any():
        first_start_ns = int(start.min(initial=last_end_ns))
        return f"The work runs from {units.duration(first_start_ns)} to {units.duration(last_end_ns)}."
    busy_until_ns, next_ns = int(end[earlier].max()), int(start.min(initial=last_end_ns, where=later))
    middle_ns = (first_ns + min(window_ns[1] or next_ns, next_ns)) // 2
    what = "An operation that began earlier is still running"
    if busy_until_ns <= middle_ns:
        what = f"It lies in a pause of {units.duration(next_ns - busy_until_ns)}"
    seconds = f"{middle_ns / 1e9:.9f}".rstrip("0").rstrip(".")
    return f"{what}. To see why, run `traceanalyze explain FILE --at {seconds}`."


def in_window(ops: Ops, selection: Selection, origin_ns: int) -> Mask:
    """The operations that start in the user's window, or all if there is none."""
    if not selection.window_ns:
        return np.ones(len(ops), bool)
    first, last = selection.window_ns
    start = ops.start - origin_ns
    return np.asarray((start >= (first or 0)) & (last is None or start < last))


def split_into_lanes(trace: Trace, ops: Ops, catalog: Catalog) -> list[Lane]:
    """A lane for each process and GPU among `ops`, with its part of every other table."""
    others = [table for table in trace.tables().values() if table is not trace.ops]
    rows_of = {type(table): dict(runs(getattr(table, table.BELONGS_TO))) for table in others}
    lost, resolution_ns = trace.faults.lost_launches, trace.capture.resolution_ns

    def parts(belongs_to: str, owner: int) -> dict[type[Table], Table]:
        owned = (table for table in others if belongs_to == table.BELONGS_TO)
        return {type(table): table.take(rows_of[type(table)].get(owner, slice(0))) for table in owned}

    lanes = []
    for process, rows in runs(ops.process):
        own, of_process = ops.take(rows), parts("process", process)
        calls, ranges = cast(Calls, of_process[Calls]), cast(Ranges, of_process[Ranges])
        if first_call := rows_of[Calls].get(process, slice(0, 0)).start:
            own = own.with_columns(launch=np.where(own.launch == UNKNOWN, UNKNOWN, own.launch - first_call))
        lost_times = trace.calls.start[lost[trace.calls.process[lost] == process]]
        skewed = process in trace.faults.skewed_processes
        role = roles(calls)
        of_device = {device: own.take(part) for device, part in runs(own.device)}
        anywhere = _computing(catalog, own) if len(of_device) > 1 else None
        for device, recorded in of_device.items():
            part = without_early_starts(recorded, trace.capture.gpus.get(device), resolution_ns)
            elsewhere = anywhere and anywhere - _computing(catalog, part)
            tables = of_process | parts("device", device) | {Ops: part}
            lanes.append(
                Lane(
                    part,
                    calls,
                    role,
                    ranges,
                    catalog,
                    skewed,
                    lost_times,
                    resolution_ns,
                    elsewhere,
                    tables,
                    trace.capture.seams_ns,
                    trace.sample.stand_ins.get((device, process)) if trace.sample else None,
                    trace.sample.unread if trace.sample else Intervals.single(0, 0),
                    trace.sample.step_starts.get((device, process)) if trace.sample else None,
                )
            )
    return sorted(lanes, key=lambda lane: lane.owner)


def _computing(catalog: Catalog, ops: Ops) -> Intervals:
    """When a compute kernel runs."""
    compute = buckets.is_compute(catalog.bucket.take(ops.name))
    return Intervals.union(ops.start[compute], ops.end[compute])
