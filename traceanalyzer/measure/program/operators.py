"""The operator behind each GPU operation, its FLOPs and bytes, and how near it comes to the GPU's limit."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from traceanalyzer.measure.program.regions import RegionMap
from traceanalyzer.names import MATRIX_CATEGORIES, GpuFacts, target_architecture
from traceanalyzer.names.operators import Count, Signature, count, parse_recorded
from traceanalyzer.names.roofline import Roofline, is_above_peak, roofline
from traceanalyzer.trace import UNKNOWN, Kind
from traceanalyzer.trace.tables import Floats, Ints, Operators

Shapes = tuple[tuple[int, ...], ...]

_MOSTLY = 0.5
_MOST_IMPOSSIBLE = 0.25  # of the counted matrix time; a rate that leaves out more would pass a busy GPU for an idle one


@dataclass(frozen=True)
class Work:
    """What one call of an operator does. Calls with equal arguments, whose kernels have one precision, share it."""

    signature: Signature  # its name and shapes
    count: Count | None  # None for an operator without a formula, or without recorded shapes

    @property
    def is_transposed(self) -> bool:
        """Whether a product's left matrix is stored by columns, so that its rows in memory are `m` long."""
        product = self.count.product if self.count else None
        left = product and (product.m, product.k)
        return any(it.strides and it.shape[-2:] == left and it.strides[-2] == 1 for it in self.signature.arguments)


@dataclass(frozen=True, eq=False)
class WorkTime:
    """Some calls that do the same work, and the time that they took."""

    index: int  # in `OperatorCalls.works`
    work: Work
    calls: int
    gpu_ns: int
    reached: Roofline | None
    kernel: int  # the row of the longest operation among them


class OperatorCalls:
    """One device's operations by the innermost operator that launched them. Arrays have an entry for each."""

    def __init__(self, region_map: RegionMap) -> None:
        self._lane = lane = region_map.lane
        span, label, row = region_map.operator_calls()
        rows = np.flatnonzero(span != UNKNOWN)
        spans, call = np.unique(span[rows], return_inverse=True)
        self.call = np.full(len(span), UNKNOWN, np.int32)  # numbers the calls of operators from 0
        self.call[rows] = call
        self._call_ns = np.bincount(call, lane.ops.duration[rows], len(spans))
        # A call's longest kernel tells its precision.
        by_length = np.lexsort((lane.ops.duration[rows], lane.ops.kind[rows] == Kind.KERNEL, call))
        self._longest = longest = rows[by_length[np.cumsum(np.bincount(call)) - 1]]

        operators = lane.table(Operators)
        text = np.append(operators.name, UNKNOWN)[row[longest]]
        key = np.where(text == UNKNOWN, len(operators.names) + label[longest], text).astype(np.int64)
        _, first, of_call = np.unique(key * len(lane.ops.names) + lane.ops.name[longest], True, True)
        numbers: dict[Work, int] = {}
        of_key = []
        for one in first.tolist():
            name = region_map.labels[label[longest[one]]].name
            signature = Signature(name) if text[one] == UNKNOWN else parse_recorded(operators.names[text[one]])
            signature = replace(signature, name=name)  # as the regions show it
            of_key.append(numbers.setdefault(self._work(signature, longest[one]), len(numbers)))
        self.works = list(numbers)
        self._work_of_call = np.array(of_key, np.int64)[of_call]
        self.work = np.append(self._work_of_call, UNKNOWN).astype(np.int32)[self.call]  # in `works`, or UNKNOWN

    def _work(self, signature: Signature, op: int) -> Work:
        ops = self._lane.ops
        if ops.kind[op] not in (Kind.KERNEL, Kind.DTOD, Kind.MEMSET):  # the link to the host limits these
            return Work(signature, None)
        found = count(signature, self._lane.catalog.classes[ops.name[op]].precision)
        is_unseen = found and found.kind in MATRIX_CATEGORIES and ops.kind[op] != Kind.KERNEL
        return Work(signature, None if is_unseen else found)

    @property
    def has_shapes(self) -> bool:
        return any(work.signature.arguments for work in self.works)

    @cached_property
    def flops(self) -> Floats:
        """Each operation's part of its call's FLOPs, by its time. NaN where they are unknown."""
        return self._spread([work.count.flops if work.count else None for work in self.works])

    @cached_property
    def bytes(self) -> Floats:
        """Each operation's part of the bytes that its call must move. NaN where they are unknown."""
        return self._spread([work.count.bytes if work.count else None for work in self.works])

    def _spread(self, amounts: list[int | None]) -> Floats:
        per_ns = np.array(amounts, np.float64)[self._work_of_call] / np.maximum(self._call_ns, 1)
        return np.asarray(np.append(per_ns, np.nan)[self.call] * self._lane.ops.duration)

    def times(self, gpu: GpuFacts, weight: Floats | None = None) -> list[WorkTime]:
        """Sum the calls by their work. Each has the `weight` of its longest kernel, which may be a mask."""
        counts = np.ones(len(self._longest)) if weight is None else weight[self._longest]
        calls = np.flatnonzero(counts)
        calls = calls[np.argsort(self._call_ns[calls], kind="stable")]
        work = self._work_of_call[calls]
        number, time_ns = np.bincount(work, counts[calls]), np.bincount(work, self._call_ns[calls] * counts[calls])
        kernel = np.zeros(len(number), np.int64)
        kernel[work] = self._longest[calls]
        found = []
        for index in np.flatnonzero(number).tolist():
            done, mean_ns = self.works[index].count, time_ns[index] / number[index]
            reached = roofline(done.flops, done.bytes, mean_ns, done.precision, gpu) if done else None
            figures = max(round(number[index]), 1), int(time_ns[index]), reached, int(kernel[index])
            found.append(WorkTime(index, self.works[index], *figures))
        return found

    def built_for(self, op: int) -> tuple[int, int] | None:
        """Return the compute capability that an operation's kernel was built for, if its name says."""
        ops = self._lane.ops
        return target_architecture(ops.names[ops.name[op]])


@dataclass(frozen=True)
class OperatorRow:
    """The sums for one operator with one set of shapes and types."""

    name: str
    shapes: Shapes | None
    dtype: str | None
    calls: int
    gpu_ns: int
    flops: int | None
    bytes: int | None
    limit: str | None  # "compute" or "memory"
    of_peak: float | None
    category: str | None  # what kind of work was counted
    is_above_peak: bool = False  # then its rate is unknown


def operator_rows(devices: Iterable[tuple[OperatorCalls, Floats]], gpu: GpuFacts) -> list[OperatorRow]:
    """Sum the operators of these devices, which are of one model. The most time comes first.

    Each device comes with how many times each of its operations counts.
    """
    merged: dict[tuple[str, Shapes | None, str | None, bool], list[WorkTime]] = {}
    for time in (time for calls, weight in devices for time in calls.times(gpu, weight)):
        signature, done = time.work.signature, time.work.count
        shapes = signature.shapes if signature.arguments else None
        merged.setdefault((signature.name, shapes, done.precision if done else None, not done), []).append(time)
    rows = [_row(name, shapes, dtype, times, gpu) for (name, shapes, dtype, _), times in merged.items()]
    return sorted(rows, key=lambda row: (-row.gpu_ns, row.name, row.shapes or ()))


def _row(name: str, shapes: Shapes | None, dtype: str | None, times: list[WorkTime], gpu: GpuFacts) -> OperatorRow:
    calls, gpu_ns = sum(time.calls for time in times), sum(time.gpu_ns for time in times)
    counts = [(time.calls, time.work.count) for time in times if time.work.count]
    flops = sum(number * done.flops for number, done in counts)
    moved = sum(number * (done.bytes or 0) for number, done in counts)
    if not counts or max(flops, moved) >= 2**63:
        return OperatorRow(name, shapes, dtype, calls, gpu_ns, None, None, None, None, None)
    known_bytes = None if any(done.bytes is None for _, done in counts) else moved
    limit, of_peak = roofline(flops, known_bytes, gpu_ns, dtype, gpu) or (None, None)
    too_fast = is_above_peak(flops, gpu_ns, gpu.most_flops_per_s(dtype)) or is_above_peak(
        known_bytes, gpu_ns, gpu.peak_bytes_per_s()
    )
    category = counts[0][1].kind
    return OperatorRow(name, shapes, dtype, calls, gpu_ns, flops, known_bytes, limit, of_peak, category, too_fast)


@dataclass(frozen=True)
class Efficiency:
    """The matrix work and the memory traffic of the judged steps, per second of wall time."""

    flops_per_s: float | None  # None where no matrix work is counted
    of_peak: float | None  # each product against the peak for its own precision
    covered: float  # the share of GPU time whose counts are known
    bytes_per_s: float | None = None  # the least that the counted operators must move
    of_bandwidth: float | None = None
    products_of_bandwidth: float | None = None  # while they run, if memory and not arithmetic limits them


def efficiency(
    calls: OperatorCalls, duration: Ints, weight: Floats, wall_ns: float, gpu: GpuFacts
) -> Efficiency | None:
    """Measure the rate of some operations' matrix work and memory traffic. `weight` is a mask, or as `Scope.weight`.

    Returns None if no work among them is counted. Work that seems faster than the GPU can be counts as unknown. Where
    there is much of it, so does the rate.
    """
    known = (weight > 0) & ~np.isnan(calls.flops)
    if not duration[known].sum() or not wall_ns:
        return None
    work, counted = calls.work[known], weight[known]
    flops, time_ns = (np.bincount(work, of[known] * counted, len(calls.works)) for of in (calls.flops, duration))
    counts = [work.count for work in calls.works]
    peak = np.array([(done and gpu.peak_flops_per_s(done.precision)) or np.nan for done in counts])
    possible = ~(flops > peak * gpu.above_peak * time_ns / 1e9)
    matrix = possible & (flops > 0) & np.array([done is not None and done.kind in MATRIX_CATEGORIES for done in counts])
    if time_ns[~possible].sum() > _MOST_IMPOSSIBLE * time_ns[matrix].sum():
        matrix[:] = False
    per_s = flops[matrix] / (wall_ns / 1e9)
    of_peak = float((per_s / peak[matrix]).sum())  # NaN where a peak is unknown
    moved = np.bincount(work, np.nan_to_num(calls.bytes[known]) * counted, len(calls.works))
    bandwidth = gpu.peak_bytes_per_s() or np.nan
    memory_ns = moved / bandwidth * 1e9  # the least time that each work's bytes take
    moving = possible & (moved > 0) & ~(memory_ns > time_ns)
    bytes_per_s = None
    if moving.any() and time_ns[memory_ns > time_ns].sum() <= _MOST_IMPOSSIBLE * time_ns[moving].sum():
        bytes_per_s = float(moved[moving].sum() / (wall_ns / 1e9))
    of_bandwidth = bytes_per_s / bandwidth if bytes_per_s and bandwidth > 0 else None
    by_memory = matrix & moving & (memory_ns > flops / peak * 1e9)
    products = None
    if time_ns[by_memory].sum() > _MOSTLY * time_ns[matrix].sum():
        products = float(memory_ns[matrix & moving].sum() / time_ns[matrix & moving].sum())
    return Efficiency(
        flops_per_s=float(per_s.sum()) if matrix.any() else None,
        of_peak=min(of_peak, 1.0) if 0 < of_peak <= gpu.above_peak else None,
        covered=float(time_ns[possible].sum() / (duration * weight).sum()),
        bytes_per_s=bytes_per_s,
        of_bandwidth=of_bandwidth and min(of_bandwidth, 1.0),
        products_of_bandwidth=products if of_bandwidth else None,
    )
