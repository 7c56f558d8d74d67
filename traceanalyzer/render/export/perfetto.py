"""Writes the timeline in Chrome's trace event format, which ui.perfetto.dev opens.

Arrow's string functions build the lines a batch at a time, so that no event needs a Python object.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc

from traceanalyzer.measure.measured import MeasuredTrace
from traceanalyzer.measure.timeline import buckets
from traceanalyzer.measure.timeline.steps import Label, Steps
from traceanalyzer.render.export.nesting import rows_of
from traceanalyzer.render.export.part import Kept
from traceanalyzer.render.export.table import BATCH_ROWS, about, op_steps
from traceanalyzer.trace import UNKNOWN, Calls, Ranges
from traceanalyzer.trace.tables import Ints, Mask, Table, groups

_BATCH_BYTES = 16 * 2**20  # of names


@dataclass(frozen=True, eq=False)
class _Slices:
    """A table, and the extra fields to write with its events. UNKNOWN in a column leaves that field out."""

    table: Table
    categories: Sequence[str]  # of each name
    may_nest: bool
    arguments: Mapping[str, Ints] = field(default_factory=dict)
    flow: tuple[str, Ints] | None = None  # which end of an arrow each event is, and the arrow's id

    def heads(self) -> pa.Array:
        pairs = zip(self.table.names, self.categories, strict=True)
        return pa.array([b",\n" + orjson.dumps({"ph": "X", "name": n, "cat": c})[:-1] for n, c in pairs], pa.string())


def write(measured: MeasuredTrace, path: Path, table: str, kept: Kept | None) -> None:
    trace = measured.trace
    # Perfetto reads times as doubles, which cannot hold nanoseconds since 1970.
    origin_ns = min((int(part.start.min()) for part in (trace.ops, trace.calls, trace.ranges) if len(part)), default=0)
    header = {"displayTimeUnit": "ns", "otherData": about(measured) | {"origin_ns": str(origin_ns)}}
    with path.open("wb") as file:
        file.write(orjson.dumps(header)[:-1] + b',"traceEvents":[\n')
        writer = _Writer(file, origin_ns)
        kept = kept or {name: np.broadcast_to(True, len(rows)) for name, rows in trace.tables().items()}
        flows = np.where(kept["ops"], _flows(measured), UNKNOWN)
        _write_gpus(writer, measured, flows, kept["ops"])
        _write_hosts(writer, trace.ranges, trace.calls, flows, kept)
        file.write(b"\n]}\n")


def _flows(measured: MeasuredTrace) -> Ints:
    """Return the row of each operation's launch call, or UNKNOWN where an arrow from it would point back in time."""
    ops, calls = measured.trace.ops, measured.trace.calls
    return np.where(np.append(calls.start, 0)[ops.launch] <= ops.start, ops.launch, UNKNOWN)


def _write_gpus(writer: _Writer, measured: MeasuredTrace, flows: Ints, kept: Mask) -> None:
    ops, gpus = measured.trace.ops, measured.trace.capture.gpus
    arguments = {"step": op_steps(measured)[0], "bytes": ops.bytes, "blocks": ops.blocks, "threads": ops.threads}
    categories = [buckets.BUSY[code] for code in measured.catalog.bucket]
    slices = _Slices(ops, categories, False, arguments | {"correlation": ops.correlation}, ("flow_in", flows))
    devices = {(device.process, device.id): device for device in measured.devices if device.steps.source}
    for process, own in _by_process(ops, kept):
        for device, part in groups(ops.device[own]):
            model = f", {gpus[device].name}" if device in gpus else ""
            writer.begin_group(f"GPU {device}{model} (process {process})")
            if stepped := devices.get((process, device)):
                steps, phase = stepped.steps, stepped.picked_phase
                slots = np.flatnonzero(phase.slots) if phase else np.arange(len(steps.label))
                writer.track("Steps", _step_slices(steps), slots)
            for stream, rows in groups(ops.stream[own[part]]):
                writer.track("No stream" if stream == UNKNOWN else f"Stream {stream}", slices, own[part[rows]])


def _by_process(table: Table, kept: Mask) -> Iterator[tuple[int, Ints]]:
    """Yield each process that has rows to export, with those rows."""
    for process, own in groups(table.process):
        if len(rows := own[kept[own]]):
            yield process, rows


def _step_slices(steps: Steps) -> _Slices:
    phases = [Label(phase) for phase in steps.label.tolist()]
    names = [
        f"Step {number}" if phase == Label.STEADY else f"Step {number} ({phase.name.lower()})" if number else "Start-up"
        for number, phase in zip(steps.number.tolist(), phases, strict=True)
    ]
    table = Ranges.of(names, name=np.arange(len(names)), start=steps.edges[:-1], end=steps.edges[1:])
    return _Slices(table, ["step"] * len(names), False)


def _write_hosts(writer: _Writer, ranges: Ranges, calls: Calls, flows: Ints, kept: Kept) -> None:
    launches = np.full(len(calls) + 1, UNKNOWN)  # writes to the index UNKNOWN land in the extra last cell
    launches[flows] = flows
    of_calls = _Slices(
        calls, ["api"] * len(calls.names), True, {"correlation": calls.correlation}, ("flow_out", launches[:-1])
    )
    kinds = {"Ranges": (_Slices(ranges, ["range"] * len(ranges.names), True), ranges), "CUDA calls": (of_calls, calls)}
    tracks = [
        (process, thread, label, own[rows])
        for label, (_, table) in kinds.items()
        for process, own in _by_process(table, kept["calls" if table is calls else "ranges"])
        for thread, rows in groups(table.thread[own])  # type: ignore[attr-defined]
    ]
    current = None
    for process, thread, label, rows in sorted(tracks, key=lambda track: track[:2]):
        if process != current:
            writer.begin_group(f"Host (process {(current := process)})")
        writer.track(f"{label}, thread {thread}", kinds[label][0], rows)


class _Writer:
    """Writes events to tracks. It makes up the process and thread ids, to set the order in which tracks appear."""

    def __init__(self, file: BinaryIO, origin_ns: int) -> None:
        self._file, self._origin_ns = file, origin_ns
        self._pid = self._last_id = 0
        self._heads: dict[_Slices, tuple[pa.Array, Ints]] = {}

    def begin_group(self, name: str) -> None:
        self._pid = self._last_id + 1
        self._describe("process_name", name)

    def track(self, name: str, slices: _Slices, rows: Ints) -> None:
        table = slices.table
        for level, part in groups(rows_of(table.start[rows], table.end[rows], slices.may_nest)):
            self._describe("thread_name", f"{name} (overlap {level})" if level else name)
            for batch in self._batches(slices, rows[part]):
                self._events(slices, batch)

    def _describe(self, what: str, name: str) -> None:
        self._file.write(b",\n" if self._last_id else b"")
        self._last_id += 1
        event = {"ph": "M", "name": what, "pid": self._pid, "tid": self._last_id, "args": {"name": name}}
        self._file.write(orjson.dumps(event))

    def _batches(self, slices: _Slices, rows: Ints) -> Iterator[Ints]:
        if slices not in self._heads:
            heads = slices.heads()
            self._heads[slices] = heads, pc.binary_length(heads).to_numpy()
        for first in range(0, len(rows), BATCH_ROWS):
            batch = rows[first : first + BATCH_ROWS]
            size = np.cumsum(self._heads[slices][1][slices.table.name[batch]], dtype=np.int64)
            yield from np.split(batch, np.flatnonzero(np.diff(size // _BATCH_BYTES)) + 1)

    def _events(self, slices: _Slices, rows: Ints) -> None:
        table = slices.table
        parts = [
            self._heads[slices][0].take(table.name[rows]),
            f',"pid":{self._pid},"tid":{self._last_id},"ts":',
            *_microseconds(table.start[rows] - self._origin_ns),
            ',"dur":',
            *_microseconds(table.end[rows] - table.start[rows]),
        ]
        if slices.flow:  # ids start at 1, since 0 may be read as none
            end, ids = slices.flow[0], slices.flow[1][rows]
            parts.append(_field(f',"{end}":true,"bind_id":', np.where(ids == UNKNOWN, UNKNOWN, ids + 1)))
        if slices.arguments:
            fields = (_field(f',"{key}":', column[rows]) for key, column in slices.arguments.items())
            parts += [',"args":{', pc.utf8_ltrim(pc.binary_join_element_wise(*fields, ""), ","), "}"]
        lines = pc.binary_join_element_wise(*parts, "}", "")
        self._file.write(lines.buffers()[2][: pc.sum(pc.binary_length(lines)).as_py()])


def _text(numbers: Ints) -> pa.Array:
    return pa.array(numbers).cast(pa.string())


def _microseconds(ns: Ints) -> list[pa.Array | str]:
    return [_text(ns // 1000), ".", pc.utf8_lpad(_text(ns % 1000), 3, "0")]


def _field(prefix: str, values: Ints) -> pa.Array:
    return pc.if_else(values == UNKNOWN, "", pc.binary_join_element_wise(prefix, _text(values), ""))
