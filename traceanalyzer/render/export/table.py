"""Builds the tables that every format exports: the trace's own columns, plus kernel classes and step numbers."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from traceanalyzer.measure.job.facts import Job
from traceanalyzer.measure.measured import MeasuredTrace
from traceanalyzer.measure.timeline.steps import Label
from traceanalyzer.names import short_name
from traceanalyzer.render.export.part import Kept, only_kept
from traceanalyzer.render.export.regions import region_columns
from traceanalyzer.render.privacy import scrub
from traceanalyzer.trace import UNKNOWN, Kind
from traceanalyzer.trace.launch_shapes import EXPORTED_COLUMNS
from traceanalyzer.trace.tables import Ints, groups
from traceanalyzer.version import __version__

FORMAT_VERSION = 1
BATCH_ROWS = 65_536


def about(measured: MeasuredTrace) -> dict[str, str]:
    """Return the metadata of an export, for the formats that can store any."""
    capture = measured.trace.capture
    return {
        "format": "traceanalyze-export",
        "format_version": str(FORMAT_VERSION),
        "version": __version__,
        "source": scrub(capture.source),
        "source_format": capture.format,
    }


def exported_table(
    measured: MeasuredTrace, name: str = "ops", job: Job | None = None, kept: Kept | None = None
) -> pa.Table:
    """Build one table for export.

    Text columns are dictionary-encoded, so a million rows take tens of megabytes however long their names are.
    """
    table = measured.trace.table(name).to_arrow(measured.trace.is_timeline)
    rank = job.judged.rank if job and job.numbering != "order" else measured.trace.capture.rank
    added = {"rank": pa.repeat(pa.scalar(rank, pa.int64()), len(table))}
    if name == "ops":
        step, phase = op_steps(measured)
        added = _classification(measured) | {"step": _nullable(step), "phase": _phases(phase)} | added
        added |= region_columns(measured)
    for key, column in added.items():
        table = table.append_column(key, column)
    # The launch shapes come last, so that a program that reads the other columns by their places keeps working.
    table = table.select(sorted(table.column_names, key=lambda key: key in EXPORTED_COLUMNS))
    table = measured.trace.in_order_of_start(name, table)
    table = only_kept(measured.trace, name, table, kept) if kept else table
    return table.replace_schema_metadata({f"traceanalyze.{key}": value for key, value in about(measured).items()})


def op_steps(measured: MeasuredTrace) -> tuple[Ints, Ints]:
    """Return the number and the label of the step in which each operation starts. Each device has its own steps."""
    ops = measured.trace.ops
    step, phase = np.full(len(ops), UNKNOWN, np.int32), np.full(len(ops), UNKNOWN, np.int8)
    steps_of = {(device.process, device.id): device.steps for device in measured.devices if device.steps.source}
    for process, own in groups(ops.process) if steps_of else ():
        for device, part in groups(ops.device[own]):
            if steps := steps_of.get((process, device)):
                rows = own[part]
                rows = rows[(ops.start[rows] >= steps.edges[0]) & (ops.start[rows] <= steps.edges[-1])]
                slot = steps.slot_of(ops.start[rows])
                step[rows], phase[rows] = steps.number[slot], steps.label[slot]
    return step, phase


def _classification(measured: MeasuredTrace) -> dict[str, pa.Array]:
    ops, catalog = measured.trace.ops, measured.catalog
    classes = [
        found if kind == Kind.KERNEL else None for found, kind in zip(catalog.classes, catalog.kind, strict=True)
    ]
    short = [short_name(name) if found else name for name, found in zip(ops.names, classes, strict=True)]
    name = np.ascontiguousarray(ops.name)
    return {
        "short_name": _by_name(short, name),
        "category": _by_name([found.category if found else None for found in classes], name),
        "precision": _by_name([found.precision if found else None for found in classes], name),
        "tensor_core": pa.array([found and found.tensor_core for found in classes], pa.bool_()).take(name),
    }


def _by_name(texts: Sequence[str | None], name: Ints) -> pa.Array:
    return pa.array(texts, pa.string()).dictionary_encode().take(name)


def _nullable(column: Ints) -> pa.Array:
    return pa.array(column, mask=column == UNKNOWN)


def _phases(phase: Ints) -> pa.Array:
    return pa.DictionaryArray.from_arrays(_nullable(phase), [member.name.lower() for member in Label])
