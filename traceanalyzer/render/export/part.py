"""Chooses the rows that an export holds under `--window` or `--phase`."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from traceanalyzer.measure.measured import MeasuredTrace
from traceanalyzer.trace import UNKNOWN, Trace
from traceanalyzer.trace.intervals import Intervals
from traceanalyzer.trace.ordering import by_start
from traceanalyzer.trace.tables import Mask

Kept = Mapping[str, Mask]
"""For each table, its rows that are exported."""


def kept_rows(measured: MeasuredTrace) -> Kept | None:
    """Select the rows to export from each table, or return None if everything is exported.

    It keeps the chosen GPU operations, and the other events that overlap their steps or their launch calls. The launch
    calls matter because the host may run far ahead of the GPU: without them, the launching ranges would be lost.
    """
    trace, selection = measured.trace, measured.selection
    if not selection.window_ns and selection.phase is None:
        return None
    ops, chosen, time = trace.ops, np.zeros(len(trace.ops), bool), Intervals.single(0, 0)
    for device in measured.devices:
        if selection.phase is not None and not device.picked_phase:
            continue
        steps = device.steps
        slots = device.picked_phase.slots if device.picked_phase else np.ones(len(steps.label), bool)
        rows = np.flatnonzero(measured.rows_of(device))
        chosen[rows] = slots[steps.slot_of(ops.start[rows])]
        time |= steps.time_of(slots)
    launches = ops.launch[chosen & (ops.launch != UNKNOWN)]
    time |= Intervals.union(trace.calls.start[launches], trace.calls.start[launches] + 1)
    kept = {
        name: time.overlap(table.start, np.maximum(table.end, table.start + 1)) > 0
        for name, table in trace.tables().items()
    }
    return kept | {"ops": chosen}


def only_kept(trace: Trace, name: str, rows: pa.Table, kept: Kept) -> pa.Table:
    """Filter a table that is in its exported order, and renumber the columns that point to rows of another."""

    def in_order(table: str) -> Mask:
        order = by_start(trace.table(table))
        return kept[table] if order is None else kept[table][order]

    rows = rows.filter(in_order(name))
    for key, column in trace.table(name).schema().items():
        if column.row_of:
            targets = in_order(column.row_of)
            numbers = pa.array(np.cumsum(targets) - 1, rows[key].type, mask=~targets)
            rows = rows.set_column(rows.column_names.index(key), key, numbers.take(rows[key]))
    return rows
