"""Sums a trace's operations by name: their calls, time, bytes and threads."""

from collections.abc import Mapping, Sequence

import numpy as np

from traceanalyzer.gate.baseline.digest import PLACES, Operation, Tally
from traceanalyzer.gate.baseline.names import cleaned, hashed
from traceanalyzer.measure.ledger.device import Device
from traceanalyzer.measure.timeline import buckets
from traceanalyzer.measure.timeline.catalog import Catalog
from traceanalyzer.measure.timeline.steps import Steps
from traceanalyzer.names import base_name, demangle, match_key, short_name
from traceanalyzer.trace import Kind, Ops
from traceanalyzer.trace.tables import Floats, Ints, Mask

_MAX_KERNELS = 400  # the rest are summed by category, which keeps a baseline small
_PLACED_STEPS = 5  # from the middle of the capture; they show where in a step each kernel runs
_CALLS, _TIME = 0, 1  # columns of Tally


class Keys:
    """Gives each name of a trace a key that is the same from run to run, and sums tables by those keys.

    A table has a row for each name, with the columns of Tally. A kernel keeps a key of its own if it is among the
    largest, in the capture or in the main phase.
    """

    def __init__(self, catalog: Catalog, totals: Floats, main: Floats) -> None:
        self.operations: dict[str, Operation] = {}
        self._keys: dict[int, str] = {}
        weight = np.maximum(*(table[:, _TIME] / max(table[:, _TIME].sum(), 1) for table in (totals, main)))
        kernels = 0
        for code in sorted(np.flatnonzero(totals[:, _CALLS]).tolist(), key=lambda it: (-weight[it], catalog.names[it])):
            name, category = catalog.names[code], buckets.BUSY[catalog.bucket[code]]
            if catalog.kind[code] != Kind.KERNEL:
                key, operation = category, Operation(buckets.label(category), buckets.label(category), "", category)
            elif kernels >= _MAX_KERNELS:
                key, operation = Operation.rest_of(category)
            else:
                kernels += 1
                whole, short, base = (cleaned(form(name)) or "?" for form in (demangle, short_name, base_name))
                key = hashed(match_key(name))
                operation = Operation(whole, short, base, category, catalog.classes[code].precision)
            self._keys[code] = key
            self.operations.setdefault(key, operation)

    def summed(self, table: Floats) -> dict[str, Tally]:
        work: dict[str, Tally] = {}
        for code, key in self._keys.items():
            if table[code].any():
                work[key] = work.get(key, Tally()).plus(Tally(*table[code].round().tolist()))
        return dict(sorted(work.items()))

    def places(self, device: Device, steps: Steps) -> dict[str, str]:
        """Mark the slices of the step in which each kernel runs. Slices follow launch order, which no stall shifts."""
        ops = device.lane.ops
        by_name, is_compute = np.zeros(len(ops.names), np.uint64), ops.is_compute
        slots = np.flatnonzero(steps.judged) if steps.source else np.zeros(0, int)
        first = max(0, (len(slots) - _PLACED_STEPS) // 2)
        for slot in slots[first : first + _PLACED_STEPS]:
            rows = slice(*np.searchsorted(ops.start, steps.bounds(slot)))
            names = ops.name[rows][is_compute[rows]]
            slices = (np.arange(len(names)) * PLACES // max(len(names), 1)).astype(np.uint64)
            np.bitwise_or.at(by_name, names, np.uint64(1) << slices)
        by_key: dict[str, int] = {}
        for code, key in self._keys.items():
            by_key[key] = by_key.get(key, 0) | int(by_name[code])
        return {key: f"{bits:x}" for key, bits in sorted(by_key.items()) if bits}


def total_table(ops: Ops, devices: Sequence[Device]) -> Floats:
    """Sum the whole capture on these devices. A summary has none, and its `ops` are taken as they are."""
    if not devices:
        return _table(ops, ops.duration * (ops.kind != Kind.MIGRATION))
    lanes = [(device.lane, device.ledger.totals()) for device in devices]
    return np.sum([_table(lane.ops, _shared_out(ns, lane.bucket, lane.ops.duration)) for lane, ns in lanes], axis=0)


def step_table(device: Device, steps: Steps, judged: Mask) -> Floats:
    """Sum the judged steps."""
    lane, ledger = device.lane, device.ledger
    rows = np.repeat(judged, np.diff(ledger.first_rows))
    exposed_ns = _shared_out(ledger.totals(judged), lane.bucket[rows], ledger.exposed_in(steps.judged)[rows])
    return _table(lane.ops.take(rows), exposed_ns)


def _table(ops: Ops, exposed_ns: Floats) -> Floats:
    copied = np.maximum(ops.bytes, 0) * ~ops.is_compute
    threads = np.maximum(ops.blocks, 0).astype(float) * np.maximum(ops.threads, 0) * ops.count
    columns = ops.count, ops.duration, exposed_ns, copied, threads
    return np.stack([ops.sum_by_name(column) for column in columns], axis=1)


def _shared_out(ledger: Mapping[str, int], bucket: Ints, weight: Floats) -> Floats:
    """Divide each bucket's time among its operations, by weight."""
    summed = np.bincount(bucket, weight, len(buckets.BUSY))
    return weight * (np.array([ledger.get(name, 0) for name in buckets.BUSY]) / np.maximum(summed, 1))[bucket]
