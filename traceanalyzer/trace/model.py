"""A trace: its tables, and what is known about the capture. What a file lacks is unknown, never zero."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING, get_type_hints

import numpy as np

from traceanalyzer.trace.collectives import Collectives
from traceanalyzer.trace.host_tables import Drawing, LibraryCalls, Stacks, ThreadStates
from traceanalyzer.trace.kernel_counters import CountersByLaunch
from traceanalyzer.trace.ordering import by_start
from traceanalyzer.trace.sample import Sample
from traceanalyzer.trace.tables import (
    UNKNOWN,
    Calls,
    Frames,
    GpuMetrics,
    Ints,
    MemoryEvents,
    Operators,
    Ops,
    OsCalls,
    Ranges,
    Table,
)

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

HOST_OVER_GPU = 3
"""`Capture.host_ns` over the GPU's time, from which the GPU must be mostly idle.

A thread that waits for the GPU or for the backward pass counts as working, which can double the host's time.
"""


@dataclass(frozen=True)
class Gpu:
    """A GPU as the file describes it."""

    name: str
    compute_capability: tuple[int, int] | None = None
    sm_count: int | None = None
    memory_bytes: int | None = None
    memory_bytes_per_s: int | None = None
    context_sm_count: int | None = None  # of the green context that ran its kernels; UNKNOWN if they ran in several


@dataclass(frozen=True)
class PageFaults:
    """Unified-memory page faults. They are no GPU operations: the kernels that they stall already hold their time."""

    gpu_groups: int = 0
    gpu_time_ns: int = 0
    cpu_faults: int = 0


@dataclass(frozen=True)
class Notice:
    """A warning about the capture. `text` gives the count and says what it does to the conclusions."""

    code: str  # stable, such as "cut-off-table"
    text: str
    count: int = 1
    lossy: bool = False  # GPU work is missing or mistimed, so the gate must not pass this trace
    limits_trust: bool = True  # false for a mere hint


@dataclass(frozen=True)
class Capture:
    """Facts about the recording. None of them may hold a host name, a user name, a path or a command line."""

    source: str  # the file's name without its folder
    format: str  # such as "nsys-sqlite"
    tool: str = ""  # such as "Nsight Systems 2025.6.3"
    gpus: Mapping[int, Gpu] = field(default_factory=dict)  # by Ops.device
    versions: Mapping[str, str] = field(default_factory=dict)  # "driver", "CUDA", "cuDNN", "NCCL", "PyTorch", ...
    variables: Mapping[str, str] | None = None  # through environment.allowed_variables; None if not recorded
    framework: str | None = None  # "pytorch", "tensorflow", "jax", ... only where the file itself says
    rank: int | None = None
    world_size: int | None = None
    copies_recorded: bool = True  # false where a report lists kernels only, so copy time is unknown
    resolution_ns: int = 1  # the coarsest step between timestamps
    page_faults: PageFaults | None = None
    unlisted_ns: int = 0  # the GPU time of rows that are cut off from a summary, by its Time(%) column
    host_ns: int | None = None  # the time of all host threads, where a summary gives it
    launched_ns: Mapping[str, int] = field(default_factory=dict)  # in a summary, by each operator's children
    runs: int = 1  # how many runs of a program were summed
    machine_cpus: int | None = None  # logical ones
    allotted_cpus: int | None = None  # what the cluster's scheduler gave each task
    groups: Mapping[int, str] = field(default_factory=dict)  # what the program calls each `Collectives.group`
    seams_ns: tuple[int, ...] = ()  # where successive captures of the process were joined
    vendor: str | None = None  # "amd" where the file itself says so
    profiler: str | None = None  # a table of names/data/profilers.toml, for advice on how to record
    modules_are_frames: bool = False  # PyTorch's modules are recorded as Python frames, and so never as ranges
    kernels_ran_alone: bool = False  # the profiler replayed each by itself, to read its counters
    may_be_named_after_host: bool = False  # its profiler names files so, and nothing shows that this one was renamed

    @property
    def own_name(self) -> str:
        """The file's name, or nothing where that may be just its host's."""
        return "" if self.may_be_named_after_host else self.source


def _no_rows() -> Ints:
    return np.zeros(0, np.int64)


@dataclass(frozen=True, eq=False)
class Faults:
    """Where a timeline cannot be trusted. Each has its Notice."""

    skewed_processes: frozenset[int] = frozenset()  # host and GPU clocks disagree
    mostly_lost: frozenset[int] = frozenset()  # the processes of which nearly all records are missing
    lost_launches: Ints = field(default_factory=_no_rows)  # rows of calls whose GPU work is missing
    overlong: Ints = field(default_factory=_no_rows)  # rows of ops whose end is impossible
    overlong_end: Ints = field(default_factory=_no_rows)  # the latest that each of those can have ended
    misplaced: Ints = field(default_factory=_no_rows)  # rows of ops whose start is impossible


@dataclass(frozen=True, eq=False)
class Trace:
    """One profile. Readers make it with `trace.build.timeline` or `trace.build.summary`.

    In a timeline each table is sorted by its owner (process, GPU, or for operations both) and then by start.
    A summary has one row per name (and device) and no timestamps.
    Each field that holds a `Table` is sorted, sliced and exported under its name. Give a table that few formats have
    an empty default: `field(default_factory=ItsClass.of)`.
    """

    capture: Capture
    ops: Ops
    calls: Calls
    ranges: Ranges
    is_timeline: bool
    notices: tuple[Notice, ...] = ()
    faults: Faults = field(default_factory=Faults)
    frames: Frames = field(default_factory=Frames.of)
    operators: Operators = field(default_factory=Operators.of)
    gpu_metrics: GpuMetrics = field(default_factory=GpuMetrics.of)
    memory: MemoryEvents = field(default_factory=MemoryEvents.of)
    os_calls: OsCalls = field(default_factory=OsCalls.of)
    thread_states: ThreadStates = field(default_factory=ThreadStates.of)
    stacks: Stacks = field(default_factory=Stacks.of)
    collectives: Collectives = field(default_factory=Collectives.of)
    kernel_counters: CountersByLaunch = field(default_factory=dict)  # from Nsight Compute
    library_calls: LibraryCalls = field(default_factory=LibraryCalls.of)
    drawing: Drawing = field(default_factory=Drawing.of)
    sample: Sample | None = None  # where the tables hold only some of a long file's steps

    @property
    def is_kernel_report(self) -> bool:
        """Whether it is Nsight Compute's: a summary of kernels that each ran alone, with times unlike the job's."""
        return self.capture.kernels_ran_alone

    @classmethod
    @cache
    def table_types(cls) -> Mapping[str, type[Table]]:
        """The class of each event table, by its name."""
        hints = get_type_hints(cls)
        return {name: hint for name, hint in hints.items() if isinstance(hint, type) and issubclass(hint, Table)}

    def tables(self) -> dict[str, Table]:
        """Each event table by its name."""
        return {name: getattr(self, name) for name in self.table_types()}

    def to_arrow(self, table: str = "ops") -> pa.Table:
        """A table such as "ops", "calls" or "ranges". What is unknown is null, such as the starts of a summary."""
        return self.in_order_of_start(table, self.table(table).to_arrow(self.is_timeline))

    def table(self, name: str) -> Table:
        tables = self.tables()
        if name not in tables:
            raise ValueError(f"there is no table {name!r}; choose from {', '.join(tables)}")
        return tables[name]

    def in_order_of_start(self, name: str, rows: pa.Table) -> pa.Table:
        """A table's rows, given in the order of memory, as they are exported. Row numbers in them follow suit."""
        from traceanalyzer.trace import arrow

        if not self.is_timeline:
            return rows
        table = self.table(name)
        for key, column in table.schema().items():
            if column.row_of and (target := by_start(self.table(column.row_of))) is not None:
                exported = np.append(np.argsort(target), UNKNOWN).astype(column.dtype)[getattr(table, key)]
                rows = rows.set_column(rows.column_names.index(key), key, arrow.array(exported, exported == UNKNOWN))
        order = by_start(table)
        return rows if order is None else rows.take(arrow.array(order))

    def to_pandas(self, table: str = "ops") -> pd.DataFrame:
        from traceanalyzer.trace.arrow import to_pandas

        return to_pandas(self.to_arrow(table))
