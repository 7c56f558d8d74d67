"""Samples a trace that is already in memory, and whose steps are known: each slot is a cycle."""

from dataclasses import replace
from operator import call

import numpy as np

from traceanalyzer.measure.ledger.device import Device
from traceanalyzer.measure.measured import MeasuredTrace
from traceanalyzer.measure.sampling.choice import around, choose
from traceanalyzer.measure.sampling.cycles import WARM_UP, Cycles, describe
from traceanalyzer.measure.sampling.matching import stand_ins
from traceanalyzer.measure.sampling.question import MOST_READ, Question
from traceanalyzer.measure.timeline.lane import Lane
from traceanalyzer.threads import blocks, each
from traceanalyzer.trace import UNKNOWN, Calls, Ops, Ranges
from traceanalyzer.trace.intervals import Intervals
from traceanalyzer.trace.long_file import StreamOutline
from traceanalyzer.trace.sample import EARLIEST_NS, LATEST_NS
from traceanalyzer.trace.tables import Ints, Table, rows_from


def thinned(measured: MeasuredTrace, asked: Question) -> list[Device]:
    """Return the devices with a sample of their steps, or as they are where that would save too little."""
    devices = measured.devices
    each(call, [*(device.find_phases for device in devices), lambda: measured.tables], len(measured.ops))
    cycles = {device.lane.owner: _cycles(device) for device in devices if device.steps.source}
    if not any(len(it.wanted) for it in cycles.values()):
        return devices
    needed = Intervals.single(0, 0)
    for moment_ns in _moments(measured, asked):
        needed |= around(cycles, moment_ns)
    cycles = choose(cycles, needed, asked.even_ops)
    read_ops = sum(it.op_count[it.is_read].sum() for it in cycles.values())
    if read_ops > MOST_READ * sum(it.op_count.sum() for it in cycles.values()):
        return devices
    return each(lambda it: _sample_of(it, cycles.get(it.lane.owner)), devices, len(measured.ops))


def _cycles(device: Device) -> Cycles:
    """Describe each slot. Only the steady steps of a phase that has many can be left out."""
    ops, steps = device.lane.ops, device.steps
    is_usual, phase_of = np.zeros(len(steps.label), bool), np.zeros(len(steps.label), np.int32)
    for place, phase in enumerate(device.phases):
        judged = phase.steps.judged & phase.repeats
        is_usual |= judged & (np.cumsum(judged) > WARM_UP)
        phase_of[phase.slots] = place
    is_usual[[0, -1]] = False
    edges = np.r_[EARLIEST_NS, steps.edges[1:-1], LATEST_NS]
    outline = StreamOutline(ops.start, ops.duration, ops.name)
    return describe([outline], device.lane.catalog.identity, edges, is_usual, np.ones(len(is_usual), bool), phase_of)


def _moments(measured: MeasuredTrace, asked: Question) -> list[int]:
    """Return the moment that is asked about, or one in the step that is asked about on each device."""
    if asked.at_ns is not None:
        return [min(measured.origin_ns + asked.at_ns, LATEST_NS)]
    every = (device.steps for device in measured.devices)
    return [sum(it.bounds(slot)) // 2 for it in every for slot in np.flatnonzero(it.number == asked.step)[:1]]


def _sample_of(device: Device, cycles: Cycles | None) -> Device:
    if not cycles or cycles.examined.all():
        return device
    lane = _part(device.lane, cycles.time_read)
    rows = np.minimum(lane.ops.start.searchsorted(device.steps.edges[:-1]), len(lane.ops) - 1)
    stand_in = stand_ins(cycles, cycles.may_stand_in)
    phases = [replace(it, steps=replace(it.steps, rows=rows, stand_in=stand_in)) for it in device.phases]
    return device.with_sample(lane, phases)


def _part(lane: Lane, spans: Intervals) -> Lane:
    """Keep the operations that start in these spans, and what the host did from their launch until they ran."""
    first, stop = lane.ops.start.searchsorted([spans.start, spans.end])
    ops = lane.ops.take(rows_from(first, stop - first))
    launched = ops.launch != UNKNOWN
    span, issued = (
        spans.start.searchsorted(ops.start[launched], side="right") - 1,
        lane.calls.start[ops.launch[launched]],
    )
    start, end = spans.start.copy(), spans.end.copy()
    np.minimum.at(start, span, issued)
    np.maximum.at(end, span, issued + 1)
    wanted = Intervals.union(start, end)

    kept = _rows_during(lane.calls, wanted)
    calls, ranges = lane.calls.take(kept), lane.ranges.take(_rows_during(lane.ranges, wanted))
    ops = ops.with_columns(launch=np.where(launched, kept.searchsorted(ops.launch), UNKNOWN))
    tables: dict[type[Table], Table] = {**lane.tables, Ops: ops, Calls: calls, Ranges: ranges}
    unread = wanted.complement(EARLIEST_NS, LATEST_NS)
    return replace(lane, ops=ops, calls=calls, role=lane.role[kept], ranges=ranges, tables=tables, unread=unread)


def _rows_during(table: Table, time: Intervals) -> Ints:
    parts = (it.start + np.flatnonzero(time.touches(table.start[it], table.end[it])) for it in blocks(len(table)))
    return np.concatenate(list(parts))
