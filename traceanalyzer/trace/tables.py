"""Columnar tables of GPU operations, API calls and ranges.

Columns are numpy arrays and names are dictionary-encoded, so the tables convert to Arrow without copying. A column
that a format lacks is one broadcast value and takes no memory. Columns are never written to.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from enum import IntEnum
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from traceanalyzer.threads import blocks, each
from traceanalyzer.trace.distinct import distinct
from traceanalyzer.trace.launch_shapes import EXPORTED_COLUMNS, LaunchShape, renumbered

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

Ints = NDArray[Any]
Floats = NDArray[Any]
Mask = NDArray[np.bool_]

UNKNOWN = -1
"""What an integer column holds where the file does not say."""

_FEW_GROUPS = 12  # up to here a pass over the column for each is quicker than sorting it


class Kind(IntEnum):
    KERNEL = 0
    GRAPH = 1  # a whole graph launch whose kernels were not recorded
    HTOD = 2
    DTOH = 3
    DTOD = 4
    PEER = 5
    OTHER_COPY = 6  # host to host, or no direction given
    MEMSET = 7
    MIGRATION = 8  # unified memory, in any direction


OP_NAMES = {
    Kind.GRAPH: "[CUDA graph]",
    Kind.HTOD: "[memcpy HtoD]",
    Kind.DTOH: "[memcpy DtoH]",
    Kind.DTOD: "[memcpy DtoD]",
    Kind.PEER: "[memcpy PtoP]",
    Kind.OTHER_COPY: "[memcpy]",
    Kind.MEMSET: "[memset]",
    Kind.MIGRATION: "[unified memory migration]",
}
"""The name of each operation that is not a kernel, whatever the format called it."""


class Memory(IntEnum):
    """The host side of a copy to or from the device."""

    UNKNOWN = -1
    PAGEABLE = 0
    PINNED = 1


def is_constant(column: Ints | Floats) -> bool:
    """Whether the column is one broadcast value."""
    return len(column) > 0 and column.strides == (0,)


def groups(column: Ints) -> Iterator[tuple[int, Ints]]:
    """Each distinct value with its rows, both in ascending order."""
    if not len(column):
        return
    present = distinct(column[:1] if is_constant(column) else column)
    if len(present) == 1:
        yield int(present[0]), np.arange(len(column))
        return
    if len(present) <= _FEW_GROUPS:
        yield from ((value, np.flatnonzero(column == value)) for value in present.tolist())
        return
    keys = column
    if int(present[-1]) - int(present[0]) < 2**16:
        keys = (column - present[0]).astype(np.uint16)  # which numpy sorts by radix, several times faster
    order = np.argsort(keys, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(keys[order])) + 1):
        yield int(column[rows[0]]), rows


def among(values: Ints, few: ArrayLike) -> Mask:
    """`np.isin`, which by default builds a table even where comparing with each of a few is ten times as fast."""
    return np.isin(values, few, kind="sort")


def narrowest(values: Ints) -> np.dtype[Any]:
    """Return the smallest signed type that holds these integers."""
    return np.min_scalar_type(min(int(values.min(initial=0)), -1 - int(values.max(initial=0))))


def sum_by(keys: Ints, values: Ints | Floats | Mask, count: int) -> Floats:
    """Return the sum of the values for each key below `count`. Exact for integer sums under 2**53 (104 days).

    `np.bincount` first widens both of its inputs, which for a whole table takes more memory than they do.
    """
    return np.asarray(sum(np.bincount(keys[block], values[block], count) for block in blocks(len(keys))))


def sum_from(first: Ints, values: Ints | Floats | Mask) -> Floats:
    """Sum the values from each of these sorted rows up to the next, and from the last up to the end.

    `np.add.reduceat` by itself gives an empty stretch the value that follows it.
    """
    has_rows = np.diff(first, append=len(values)) > 0
    sums = np.zeros(len(first))
    sums[has_rows] = np.add.reduceat(values, first[has_rows], dtype=np.float64)
    return sums


def rows_from(first: Ints, counts: Ints) -> Ints:
    """Return so many consecutive rows from each first row on, joined into one array."""
    return np.asarray(np.arange(counts.sum()) + np.repeat(first - (np.cumsum(counts) - counts), counts))


@dataclass(frozen=True)
class Column:
    """How a table stores and exports one of its fields."""

    dtype: type
    default: float  # where a reader gives none
    enum: type[IntEnum] | None  # exported as its members' names
    row_of: str | None  # the table whose row numbers it holds
    is_id: bool  # it is compared and never computed with, so it may be held in a narrower type than it is exported in


def stored_as(
    dtype: type,
    default: float = UNKNOWN,
    *,
    enum: type[IntEnum] | None = None,
    row_of: str | None = None,
    is_id: bool = False,
) -> Any:
    """Declares a field of a table as a column. In a column of floats, unknown is NaN: give that as `default`."""
    return field(metadata={"column": Column(dtype, default, enum, row_of, is_id)})


@dataclass(frozen=True, eq=False)
class Table:
    """Named intervals. In a summary a row stands for `count` events: start is 0 and end is their total time."""

    names: Sequence[str]
    name: Ints = stored_as(np.int32, 0)  # index into names
    start: Ints = stored_as(np.int64, 0)  # nanoseconds
    end: Ints = stored_as(np.int64, 0)
    count: Ints = stored_as(np.int64, 1)
    process: Ints = stored_as(np.int32, 0, is_id=True)

    # The column that says whose a row is. A table that belongs to a device declares the column `device`.
    BELONGS_TO: ClassVar[Literal["process", "device"]] = "process"
    # The columns that order rows of equal times, the most significant last.
    TIE_BREAKERS: ClassVar[tuple[str, ...]] = ()
    # The fields that, like `names`, are no columns but what a column indexes.
    INDEXED: ClassVar[tuple[str, ...]] = ()

    @classmethod
    @cache
    def schema(cls) -> Mapping[str, Column]:
        """The declared columns, in order."""
        return {field.name: field.metadata["column"] for field in fields(cls) if "column" in field.metadata}

    @classmethod
    def of(cls, names: Sequence[str] = (), **columns: Any) -> Self:
        """Build a table from arrays or single values; `name` sets its length and missing columns get defaults."""
        indexed = {key: columns.pop(key) for key in cls.INDEXED if key in columns}
        if extra := columns.keys() - cls.schema().keys():
            raise TypeError(f"{cls.__name__} has no column {sorted(extra)}")
        length = np.size(columns.get("name", ()))
        built = {}
        for column, declared in cls.schema().items():
            values: Ints = np.asarray(columns.get(column, declared.default))
            if values.ndim and is_constant(values):
                values = values[0]
            if not (declared.is_id and values.dtype.kind == "i" and np.can_cast(values.dtype, declared.dtype)):
                values = values.astype(declared.dtype, copy=False)
            built[column] = values if values.shape == (length,) else np.broadcast_to(values, length)
        return cls(names, **built, **indexed)

    @classmethod
    def concat(cls, tables: Sequence[Self]) -> Self:
        """The rows of all tables, with equal names merged."""
        tables = [table for table in tables if len(table)]
        if not tables:
            return cls.of()
        codes: dict[str, int] = {}
        recoded = [np.array([codes.setdefault(n, len(codes)) for n in t.names], np.int32)[t.name] for t in tables]
        columns: dict[str, ArrayLike] = {"name": np.concatenate(recoded)}
        for column in cls.schema().keys() - {"name"}:
            parts = [getattr(table, column) for table in tables]
            same = all(is_constant(part) and part[0] == parts[0][0] for part in parts)
            columns[column] = parts[0][0] if same else np.concatenate(parts)
        return cls.of(list(codes), **columns)

    def __len__(self) -> int:
        return len(self.name)

    @property
    def duration(self) -> Ints:
        return self.end - self.start

    def columns(self) -> dict[str, Ints]:
        return {key: getattr(self, key) for key in self.schema()}

    def take(self, rows: Ints | Mask | slice) -> Self:
        """The chosen rows. Names keep their codes."""
        if isinstance(rows, slice) and len(range(len(self))[rows]) == len(self) and rows.step is None:
            return self  # with what it has cached
        if not isinstance(rows, slice) and rows.dtype == bool:
            rows = np.flatnonzero(rows)
        columns = self.columns()
        varying = [key for key, column in columns.items() if key == "name" or not is_constant(column)]
        taken = each(lambda key: columns[key][rows], varying, 0 if isinstance(rows, slice) else len(rows))
        constant = {key: column[0] for key, column in columns.items() if key not in varying}
        return self._like(**constant, **dict(zip(varying, taken, strict=True)))

    def during(self, start_ns: int, end_ns: int) -> Self:
        """The rows of a timeline that start in this window or reach into it, with their whole times."""
        return self.take((self.start < end_ns) & ((self.start >= start_ns) | (self.end > start_ns)))

    def with_columns(self, **columns: Any) -> Self:
        return self._like(**{**self.columns(), **columns})

    def _like(self, **columns: Any) -> Self:
        """Build a table of these columns, which index what this table's do."""
        return self.of(self.names, **{key: getattr(self, key) for key in self.INDEXED} | columns)

    def sum_by_name(self, values: Ints | Floats, where: Mask | None = None) -> Floats:
        """The sum of `values` for each entry of `names`. Exact for integer sums under 2**53 (104 days)."""
        if where is not None:
            chosen = (block.start + np.flatnonzero(where[block]) for block in blocks(len(self)))
            return np.asarray(sum(np.bincount(self.name[rows], values[rows], len(self.names)) for rows in chosen))
        if is_constant(values):
            return self._rows_by_name * float(values[0])
        return sum_by(self.name, values, len(self.names))

    @cached_property
    def time_by_name(self) -> Floats:
        """The total time of each entry of `names`. It is summed in blocks, which spares a column of durations."""
        parts = ((self.name[block], self.end[block] - self.start[block]) for block in blocks(len(self)))
        return np.asarray(sum(np.bincount(*part, len(self.names)) for part in parts))

    @cached_property
    def _rows_by_name(self) -> Ints:
        return np.asarray(sum(np.bincount(self.name[block], minlength=len(self.names)) for block in blocks(len(self))))

    def to_arrow(self, timed: bool = True) -> pa.Table:
        """The table as Arrow, with null for what is unknown. `timed` is false for a summary, which has no starts."""
        import pyarrow as pa

        from traceanalyzer.trace import arrow

        arrays = {
            "name": arrow.labelled(arrow.array(self.name), self.names),
            "start_ns": arrow.array(self.start) if timed else pa.nulls(len(self), pa.int64()),
            "duration_ns": arrow.array(self.duration),
        }
        for key, declared in self.schema().items():
            if key in ("name", "start", "end"):
                continue
            values = getattr(self, key).astype(declared.dtype, copy=False)
            unknown = np.isnan(values) if values.dtype.kind == "f" else values == UNKNOWN
            arrays[key] = arrow.array(values, unknown)
            if declared.enum:
                labels = [member.name.lower() for member in declared.enum if member != UNKNOWN]
                arrays[key] = arrow.labelled(arrays[key], labels)
        return pa.table(arrays)

    def to_pandas(self, timed: bool = True) -> pd.DataFrame:
        from traceanalyzer.trace.arrow import to_pandas

        return to_pandas(self.to_arrow(timed))


@dataclass(frozen=True, eq=False)
class Ops(Table):
    """What ran on a GPU: kernels, copies, memsets and graph launches."""

    kind: Ints = stored_as(np.int8, Kind.KERNEL, enum=Kind)
    device: Ints = stored_as(np.int16, 0)
    stream: Ints = stored_as(np.int32, is_id=True)
    correlation: Ints = stored_as(np.int64, is_id=True)  # ties the operation to its API call, within one process
    launch: Ints = stored_as(np.int32, row_of="calls")  # that call; filled in by trace.build
    bytes: Ints = stored_as(np.int64)  # of a copy or memset; in a summary, the total
    memory: Ints = stored_as(np.int8, enum=Memory)
    blocks: Ints = stored_as(np.int32)  # thread blocks in a kernel's grid; readers cap it at the type's maximum
    threads: Ints = stored_as(np.int16)  # threads in a block
    min_ns: Ints = stored_as(np.int64)  # a summary's shortest and longest event
    max_ns: Ints = stored_as(np.int64)
    launch_shape: Ints = stored_as(np.int32, is_id=True)  # index into launch_shapes; both come from `launch_columns`
    launch_shapes: Sequence[LaunchShape] = ()

    TIE_BREAKERS = ("stream", "device", "correlation")
    INDEXED = ("launch_shapes",)

    @classmethod
    def concat(cls, tables: Sequence[Self]) -> Self:
        numbers: dict[LaunchShape, int] = {}
        alike = [
            table.with_columns(launch_shape=renumbered(table.launch_shape, table.launch_shapes, numbers))
            if table.launch_shapes
            else table
            for table in tables
        ]
        return replace(super().concat(alike), launch_shapes=list(numbers))

    def to_arrow(self, timed: bool = True) -> pa.Table:
        """The table as Arrow, with each row's launch shape written out."""
        from traceanalyzer.trace import arrow

        table = super().to_arrow(timed).drop_columns("launch_shape")
        shapes = np.array([shape.exported() for shape in (*self.launch_shapes, LaunchShape())], np.int32)
        for key, by_shape in zip(EXPORTED_COLUMNS, shapes.T, strict=True):
            values = by_shape[self.launch_shape]
            table = table.append_column(key, arrow.array(values, values == UNKNOWN))
        return table

    @cached_property
    def duration(self) -> Ints:
        """Kept, unlike that of other tables, since nearly every measurement reads it."""
        return self.end - self.start

    @property
    def is_compute(self) -> Mask:
        """Which rows are kernels (NCCL's too) or graph launches, and so no copy, memset or migration."""
        return np.asarray(self.kind <= Kind.GRAPH)


@dataclass(frozen=True, eq=False)
class Calls(Table):
    """CUDA runtime and driver calls on the host, and the profiler's own pauses (named by `PROFILER_PAUSE`)."""

    thread: Ints = stored_as(np.int32, 0, is_id=True)
    correlation: Ints = stored_as(np.int64, is_id=True)
    stream: Ints = stored_as(np.int32, is_id=True)  # the stream that a sync waits for

    TIE_BREAKERS = ("thread", "correlation")


PROFILER_PAUSE = "[profiler overhead]"


@dataclass(frozen=True, eq=False)
class Ranges(Table):
    """Named stretches of host time: NVTX ranges, profiler steps and framework operators."""

    thread: Ints = stored_as(np.int32, 0, is_id=True)  # the same numbering as Calls.thread


@dataclass(frozen=True, eq=False)
class Frames(Table):
    """Calls of Python functions and modules, as PyTorch's profiler names them.

    A name is `path(line): function`, `<built-in ...>` or `nn.Module: Class_N`. A path may hold a user's name.
    """

    thread: Ints = stored_as(np.int32, 0)


ARGUMENTS = ", args = "


@dataclass(frozen=True, eq=False)
class Operators(Table):
    """Those ranges that are PyTorch operators with recorded arguments or an autograd sequence number.

    A name is the operator's, and then `ARGUMENTS` with Kineto's keys as JSON, or the `sizes` of `emit_nvtx`.
    """

    thread: Ints = stored_as(np.int32, 0)
    sequence: Ints = stored_as(np.int64)  # shared by a forward operator and the node that computes its gradient


@dataclass(frozen=True, eq=False)
class GpuMetrics(Table):
    """Samples of a GPU's hardware counters, each a share of its peak. They count every process on the GPU."""

    device: Ints = stored_as(np.int16, 0)
    sm_active: Floats = stored_as(np.float32, np.nan)
    tensor_active: Floats = stored_as(np.float32, np.nan)
    dram_read: Floats = stored_as(np.float32, np.nan)
    dram_write: Floats = stored_as(np.float32, np.nan)

    BELONGS_TO = "device"
    TIE_BREAKERS = ("device",)

    @property
    def dram(self) -> Floats:
        """Reads and writes share one bandwidth."""
        return np.asarray(np.minimum(self.dram_read + self.dram_write, 1))


@dataclass(frozen=True, eq=False)
class MemoryEvents(Table):
    """Allocations and frees of GPU memory, with the process's totals on that GPU after each."""

    device: Ints = stored_as(np.int16, 0)
    bytes: Ints = stored_as(np.int64)
    allocated: Ints = stored_as(np.int64)  # in tensors where `reserved` is known, and otherwise from CUDA
    reserved: Ints = stored_as(np.int64)  # what a framework's allocator holds, in use or not

    BELONGS_TO = "device"
    FREE: ClassVar[str] = "free"

    @classmethod
    def at(cls, time: Ints, frees: Mask, **columns: ArrayLike) -> Self:
        """Events at these instants; those that are no frees are allocations."""
        return cls.of(["allocation", cls.FREE], name=frees, start=time, end=time, **columns)


@dataclass(frozen=True, eq=False)
class OsCalls(Table):
    """Calls into the C library that can block, such as `read`, `poll` and `pthread_mutex_lock`."""

    thread: Ints = stored_as(np.int32, 0)  # the same numbering as Calls.thread

    TIE_BREAKERS = ("thread",)
