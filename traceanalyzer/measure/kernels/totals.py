"""Whole-file tables: totals, kernels, copies and API calls."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from traceanalyzer.measure.kernels.launches import Launches, describe_launches, name_codes, sum_by_launch
from traceanalyzer.measure.lazy_rows import LazyRows
from traceanalyzer.measure.timeline.catalog import Catalog
from traceanalyzer.names import MATRIX_CATEGORIES, GpuFacts, KernelClass, short_name
from traceanalyzer.names.gpus import facts_of
from traceanalyzer.threads import blocks
from traceanalyzer.trace import UNKNOWN, Kind, Memory, Ops, Trace
from traceanalyzer.trace.intervals import with_neighbour
from traceanalyzer.trace.tables import Floats, Ints, Table, groups


@dataclass(frozen=True)
class CategoryRow:
    category: str
    kernels: int  # distinct names
    total_ns: int


@dataclass(frozen=True)
class Totals:
    kernel_count: int
    kernel_time_ns: int
    htod_time_ns: int | None
    unclassified_share: float | None  # of kernel time
    matrix_time_ns: int
    tensor_core_time_ns: int  # of matrix work
    ordinary_core_time_ns: int  # of matrix work; the rest of it does not say where it ran
    categories: tuple[CategoryRow, ...] = field(repr=False)  # the most time first


@dataclass(frozen=True)
class KernelRow:
    name: str
    calls: int
    total_ns: int
    min_ns: int | None
    max_ns: int | None
    stdev_ns: int | None
    category: str
    precision: str | None
    tensor_core: bool | None
    launches: Launches | None = None  # those of the launch shape that takes the most time

    @cached_property
    def short_name(self) -> str:
        return short_name(self.name)


@dataclass(frozen=True)
class CopyRow:
    kind: str  # its ledger bucket, such as "htod"
    memory: str | None  # "pageable" or "pinned"
    calls: int
    total_ns: int
    bytes: int | None


@dataclass(frozen=True)
class CallRow:
    name: str
    calls: int
    total_ns: int


@dataclass(frozen=True)
class Tables:
    """The tables of a whole file, or of all files of a job. The rows with the most time come first."""

    totals: Totals
    kernels: Sequence[KernelRow]
    copies: list[CopyRow]
    calls: list[CallRow]


def tables_of(trace: Trace, catalog: Catalog) -> Tables:
    squares = None
    if trace.sample:
        whole = trace.sample.totals
        trace, squares = replace(trace, ops=whole.ops, calls=whole.calls, is_timeline=False), whole.squares
        catalog = Catalog(whole.ops)
    copies = copy_rows(trace.ops)
    return Tables(*kernel_table(trace, catalog, copies, squares), copies, call_rows(trace.calls))


def _by_time(table: Table, total: Floats, present: Ints) -> Ints:
    """Sort the name codes `present` by time, the longest first, and ties by name."""
    codes = present[np.argsort(-total[present], kind="stable")]
    same = total[codes[1:]] == total[codes[:-1]]
    tied = np.flatnonzero(with_neighbour(same))
    by_name = np.array(sorted(codes[tied].tolist(), key=table.names.__getitem__), np.intp)
    codes[tied] = by_name[np.argsort(-total[by_name], kind="stable")]
    return codes


def kernel_table(
    trace: Trace,
    catalog: Catalog,
    copies: Sequence[CopyRow] = (),
    squares: Floats | None = None,
    weight: Floats | None = None,
) -> tuple[Totals, Sequence[KernelRow]]:
    """Return the totals, and a row for each kernel name.

    For a summary, `squares` may give each row's sum of squared durations. For a sample, `weight` says how many times
    each operation counts.
    """
    ops = trace.ops
    duration = ops.end - ops.start  # not `ops.duration`, which would stay in memory beside each lane's own
    calls = ops.sum_by_name(ops.count)
    total = ops.sum_by_name(duration)
    low = np.full(len(calls), np.iinfo(np.int64).max)
    high = np.full(len(calls), UNKNOWN)
    np.minimum.at(low, ops.name, duration if trace.is_timeline else ops.min_ns)
    np.maximum.at(high, ops.name, duration if trace.is_timeline else ops.max_ns)
    stdev = np.full(len(calls), UNKNOWN)
    if trace.is_timeline:
        mean = total / np.maximum(calls, 1)
        offsets = ((ops.name[block], duration[block] - mean.take(ops.name[block])) for block in blocks(len(ops)))
        deviations = sum(np.bincount(name, np.square(offset), len(calls)) for name, offset in offsets)
        stdev = np.sqrt(deviations / np.maximum(calls - 1, 1)).round()
    elif squares is not None:
        deviations = np.maximum(ops.sum_by_name(squares) - np.square(total) / np.maximum(calls, 1), 0)
        stdev = np.sqrt(deviations / np.maximum(calls - 1, 1)).round()
    if weight is not None:
        calls, total = np.rint(ops.sum_by_name(weight)), ops.sum_by_name(duration * weight)
    codes = _by_time(ops, total, np.flatnonzero((calls > 0) & (catalog.kind == Kind.KERNEL)))
    figures = np.stack([column.astype(np.int64) for column in (calls, total, low, high, stdev)], axis=1)
    launches_of = _costliest_launches(trace, duration)

    def row(code: int) -> KernelRow:
        count, total_ns, *spread = figures[code].tolist()
        min_ns, max_ns, stdev_ns = (None if value == UNKNOWN else value for value in spread)
        kind = catalog.classes[code]
        facts = kind.category, kind.precision, kind.tensor_core
        return KernelRow(ops.names[code], count, total_ns, min_ns, max_ns, stdev_ns, *facts, launches_of(code))

    return _totals(trace, _by_class(catalog, codes, calls, total), copies), LazyRows(row, codes.tolist())


def _costliest_launches(trace: Trace, duration: Ints) -> Callable[[int], Launches | None]:
    """Find each kernel's launch shape that takes the most time. The result describes those launches for a name code."""
    ops = trace.ops
    if not ops.launch_shapes and not trace.kernel_counters:
        return lambda code: None
    keys, time_ns = sum_by_launch(ops, duration)
    first = np.searchsorted(name_codes(ops, keys), np.arange(len(ops.names) + 1))  # of each name's keys
    device_of = np.zeros(len(ops.names), np.int16)
    device_of[ops.name] = ops.device
    gpus = {device: facts_of(gpu) for device, gpu in trace.capture.gpus.items()}

    def describe(code: int) -> Launches | None:
        at = max(reversed(range(first[code], first[code + 1])), key=time_ns.__getitem__, default=None)
        if at is None:
            return None
        return describe_launches(trace, int(keys[at]), float(time_ns[at]), gpus.get(int(device_of[code]), GpuFacts()))

    return describe


def copy_rows(ops: Ops) -> list[CopyRow]:
    """Return a row for each kind of transfer and of host memory."""
    copies = ops.take(~ops.is_compute)
    rows = []
    kind_and_memory = copies.kind * len(Memory) + copies.memory
    for _, members in groups(kind_and_memory):
        part = copies.take(members)
        memory = Memory(int(part.memory[0]))
        rows.append(
            CopyRow(
                Kind(int(part.kind[0])).name.lower(),
                None if memory == Memory.UNKNOWN else memory.name.lower(),
                int(part.count.sum()),
                int(part.duration.sum()),
                None if (part.bytes == UNKNOWN).any() else int(part.bytes.sum()),
            )
        )
    return sorted(rows, key=lambda row: -row.total_ns)


def call_rows(calls: Table) -> list[CallRow]:
    """Return a row for each API function."""
    count = calls.sum_by_name(calls.count)
    total = calls.time_by_name
    codes = _by_time(calls, total, np.flatnonzero(count))
    return [CallRow(calls.names[code], int(count[code]), int(total[code])) for code in codes.tolist()]


class _ClassSums(NamedTuple):
    kind: KernelClass
    kernels: int  # distinct names
    calls: int
    total_ns: int


def _by_class(catalog: Catalog, codes: Ints, calls: Ints, total_ns: Ints) -> list[_ClassSums]:
    """Add up these kernels by their class. The arrays are indexed by name code."""
    members = (codes[rows] for _, rows in groups(catalog.class_code[codes]))
    return [
        _ClassSums(catalog.classes[own[0]], len(own), int(calls[own].sum()), int(total_ns[own].sum()))
        for own in members
    ]


def _totals(trace: Trace, classes: Sequence[_ClassSums], copies: Sequence[CopyRow]) -> Totals:
    time = sum(it.total_ns for it in classes)
    matrix = [it for it in classes if it.kind.category in MATRIX_CATEGORIES]
    htod_ns = sum(row.total_ns for row in copies if row.kind == "htod")
    unclassified_ns = sum(it.total_ns for it in classes if it.kind.category == "unknown")
    return Totals(
        kernel_count=sum(it.calls for it in classes),
        kernel_time_ns=time,
        htod_time_ns=htod_ns if trace.capture.copies_recorded else None,
        unclassified_share=unclassified_ns / time if time else None,
        matrix_time_ns=sum(it.total_ns for it in matrix),
        tensor_core_time_ns=sum(it.total_ns for it in matrix if it.kind.tensor_core),
        ordinary_core_time_ns=sum(it.total_ns for it in matrix if it.kind.tensor_core is False),
        categories=by_category(CategoryRow(it.kind.category, it.kernels, it.total_ns) for it in classes),
    )


def by_category(parts: Iterable[CategoryRow]) -> tuple[CategoryRow, ...]:
    """Add up the parts of each category. The most time comes first."""
    kernels: Counter[str] = Counter()
    time_ns: Counter[str] = Counter()
    for part in parts:
        kernels[part.category] += part.kernels
        time_ns[part.category] += part.total_ns
    rows = (CategoryRow(category, kernels[category], ns) for category, ns in time_ns.items())
    return tuple(sorted(rows, key=lambda row: (-row.total_ns, row.category)))
