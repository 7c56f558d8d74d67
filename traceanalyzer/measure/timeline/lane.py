"""One device's operations, with the calls and ranges of the process behind it. All measurements start from these."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeVar, cast

import numpy as np

from traceanalyzer.measure.timeline import buckets
from traceanalyzer.measure.timeline.catalog import Catalog
from traceanalyzer.trace import UNKNOWN, Calls, Kind, Ops, Ranges
from traceanalyzer.trace.distinct import with_places
from traceanalyzer.trace.intervals import Intervals
from traceanalyzer.trace.roles import Role
from traceanalyzer.trace.sample import StandIns
from traceanalyzer.trace.tables import Floats, Ints, Mask, Table, among, sum_by

T = TypeVar("T", bound=Table)

FAULT_COST = 5  # handling page faults takes up to this many times as long as moving the pages
LONGEST_FAULT_NS = 1_000_000  # a longer gap between two migrations is other work
BATCH_BYTES = 4096  # scalars and index lists are smaller; even a batch of tokens is larger

# A judgement. A thread with a smaller part of the main stream's launches only strayed onto it.
_MIN_FOREGROUND_SHARE = 0.001


@dataclass(frozen=True, eq=False)
class Lane:
    """What one process ran on one GPU. `ops.launch` holds rows of this lane's `calls`."""

    ops: Ops
    calls: Calls
    role: Ints  # of each call
    ranges: Ranges
    catalog: Catalog
    skewed: bool  # host times cannot be compared with GPU times
    lost_launches: Ints  # when the launches whose work is missing were issued
    resolution_ns: int
    other_gpus: Intervals | None = None  # when the process computes on its other GPUs alone
    tables: Mapping[type[Table], Table] = field(default_factory=dict)  # its part of each table of the trace
    seams_ns: tuple[int, ...] = ()  # where successive captures were joined
    stand_ins: StandIns | None = None  # where the tables hold only a sample of its steps
    unread: Intervals = field(default_factory=lambda: Intervals.single(0, 0))  # the time that the host's tables lack
    step_starts: Ints | None = None  # the times at which a sample's steps have to begin

    def table(self, kind: type[T]) -> T:
        """Return the rows of this lane's process, or of its GPU for a table that belongs to a device.

        Only `ops` are cut to the user's window; `Table.during` cuts the others to the time that is measured.
        """
        return cast(T, self.tables[kind])

    @property
    def owner(self) -> tuple[int, int]:
        """Its device and its process."""
        return int(self.ops.device[0]), int(self.ops.process[0])

    @cached_property
    def start_ns(self) -> int:
        return int(self.ops.start[0])

    @cached_property
    def end_ns(self) -> int:
        return int(self.ops.end.max())

    @cached_property
    def read_share(self) -> float:
        """The part of its span that the tables cover. That is all of it, unless the trace is sampled."""
        span = Intervals.single(self.start_ns, self.end_ns)
        return max((span - self.unread).total, 1) / max(span.total, 1)

    @cached_property
    def bucket(self) -> Ints:
        """Each operation's index in `buckets.BUSY`."""
        return self.catalog.bucket.take(self.ops.name)

    @cached_property
    def busy(self) -> Intervals:
        """When any operation runs."""
        return Intervals.union(self.ops.start, self.ops.end)

    @cached_property
    def launched(self) -> Mask:
        """The operations whose launch call was recorded."""
        return np.asarray(self.ops.launch != UNKNOWN)

    @cached_property
    def parked(self) -> Mask:
        """The sleep, spin and delay kernels."""
        return self.catalog.parked(self.ops)

    @cached_property
    def later_nodes(self) -> Mask:
        """The operations of each CUDA graph launch but its first. The GPU starts them without the host."""
        graph_launches = np.append(self.role == Role.GRAPH_LAUNCH, False)  # the spare entry takes unknown launches
        if not graph_launches.any():
            return np.zeros(len(self.ops), bool)
        later = graph_launches.take(self.ops.launch)
        nodes = np.flatnonzero(later)
        later[nodes[np.unique(self.ops.launch[nodes], return_index=True)[1]]] = False
        return later

    @cached_property
    def on_main_stream(self) -> Mask:
        """The operations on the stream with the most compute time, which shows the job's sequence without side work."""
        counted = buckets.is_compute(self.bucket) & (self.bucket != buckets.BUSY.index("preprocessing"))
        if not counted.any():
            counted = self.ops.kind != Kind.MIGRATION
        streams, place = with_places(self.ops.stream)
        time_ns = sum_by(place, (self.ops.duration + 1) * counted, len(streams))
        return np.asarray(self.ops.stream == streams[np.argmax(time_ns)])

    @cached_property
    def foreground(self) -> Ints:
        """The threads that feed the main stream, such as PyTorch's main and autograd threads.

        They take turns, so they are treated as one. Data loaders' threads work beside them and are left out.
        """
        feeding = self.launched & self.on_main_stream
        launches = self.ops.launch[feeding if feeding.any() else self.launched]
        threads, counts = np.unique(self.calls.thread[launches], return_counts=True)
        return threads[counts >= _MIN_FOREGROUND_SHARE * counts.sum()]

    @cached_property
    def foreground_calls(self) -> Mask:
        """The calls that the foreground threads made."""
        return among(self.calls.thread, self.foreground)

    @cached_property
    def foreground_ops(self) -> Mask:
        """The operations that the foreground threads launched."""
        return np.append(self.foreground_calls, False).take(self.ops.launch)

    @cached_property
    def paging(self) -> Floats:
        """The part of each kernel during which managed memory was migrating."""
        return self._migrating(0)

    @cached_property
    def faulting(self) -> Floats:
        """The largest part of each kernel that may have gone to page faults: whole bursts of migrations count."""
        if not self.paging.any():
            return self.paging
        return np.clip(self._migrating(LONGEST_FAULT_NS), np.minimum(FAULT_COST * self.paging, 1), 1)

    def _migrating(self, bridge_ns: int) -> Floats:
        """Return the part of each kernel that overlaps migrations, or gaps of up to `bridge_ns` between two of them."""
        ops, migrations = self.ops, self.ops.kind == Kind.MIGRATION
        if not migrations.any():
            return np.broadcast_to(np.float32(0), len(ops))
        bursts = Intervals.union(ops.start[migrations], ops.end[migrations] + bridge_ns)
        overlap = Intervals(bursts.start, bursts.end - bridge_ns).overlap(ops.start, ops.end)
        return (ops.kind == Kind.KERNEL) * overlap / np.maximum(ops.duration, 1)
