"""What is known of a kernel's launches of one shape: occupancy and waves, and with counters what limits them."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from traceanalyzer.names import GpuFacts
from traceanalyzer.names.occupancy import Occupancy, Resource, occupancy, warps_of
from traceanalyzer.threads import blocks
from traceanalyzer.trace import UNKNOWN, Ops, Trace
from traceanalyzer.trace.distinct import with_places
from traceanalyzer.trace.kernel_counters import KernelCounters
from traceanalyzer.trace.launch_shapes import LaunchShape
from traceanalyzer.trace.tables import Floats, Ints

WAITING_BELOW = 0.6
"""With every part of the GPU less busy than this, a kernel mostly waits. Nsight Compute draws the same line."""

START_AND_END_NS = 2000
"""An empty kernel takes about as long, so no change to a kernel's code removes this."""

_DENSE_KEYS = 2**20  # up to here an array indexed by key is quicker than sorting
_SAME_OCCUPANCY = 0.005


@dataclass(frozen=True)
class Launches:
    """All launches of one kernel that have one shape."""

    shape: LaunchShape
    total_ns: float
    occupancy: Occupancy | None
    waves: float | None  # how many times the grid fills the GPU
    counters: KernelCounters | None
    sm_count: int | None

    @property
    def of_peak(self) -> float | None:
        """How near the busiest part of the GPU comes to its peak."""
        if not self.counters or self.counters.compute is None or self.counters.memory is None:
            return None
        return max(self.counters.compute, self.counters.memory)

    @property
    def sm_cycles(self) -> float | None:
        """The cycles of one launch, on all SMs together."""
        sm_count: float | None = self.sm_count
        if not sm_count and self.waves and self.occupancy and self.shape.blocks:  # old details pages do not say
            sm_count = self.shape.blocks / (self.waves * self.occupancy.blocks)
        return self.counters.cycles * sm_count if self.counters and self.counters.cycles and sm_count else None

    @property
    def limit(self) -> Literal["memory", "compute", "latency"] | None:
        if not self.counters or self.of_peak is None:
            return None
        if self.of_peak < WAITING_BELOW:
            return "latency"
        return "memory" if self.of_peak == self.counters.memory else "compute"


def launch_keys(ops: Ops, rows: Ints | slice = slice(None)) -> Ints:
    """Return a number for each row that is equal where name and launch shape are."""
    return np.asarray(ops.name[rows].astype(np.int64) * (len(ops.launch_shapes) + 1) + ops.launch_shape[rows] + 1)


def name_codes(ops: Ops, keys: Ints) -> Ints:
    return keys // (len(ops.launch_shapes) + 1)


def sum_by_launch(ops: Ops, values: Ints | Floats) -> tuple[Ints, Floats]:
    """Add up a value of each row. Returns the keys whose sum is not zero, in ascending order, and the sums."""
    parts = [_sums(launch_keys(ops, block), values[block]) for block in blocks(len(ops))]
    return _sums(*(np.concatenate(column) for column in zip(*parts, strict=True)))


def _sums(keys: Ints, values: Ints | Floats) -> tuple[Ints, Floats]:
    if keys.max(initial=0) < _DENSE_KEYS:
        sums = np.bincount(keys, values)
        return np.flatnonzero(sums), sums[sums != 0]
    distinct, index = with_places(keys)
    sums = np.bincount(index, values)
    return distinct[sums != 0], sums[sums != 0]


def describe_launches(trace: Trace, key: int, total_ns: float, gpu: GpuFacts) -> Launches:
    """Gather the facts for one of the `launch_keys`."""
    ops = trace.ops
    code, place = divmod(key, len(ops.launch_shapes) + 1)
    shape = LaunchShape() if place - 1 == UNKNOWN else ops.launch_shapes[place - 1]
    counters = trace.kernel_counters.get((ops.names[code], shape))
    resident = occupancy(shape, gpu.compute_capability)
    reported = _reported_occupancy(counters, shape) if counters else None
    # The profiler also knows of limits that the launch shape does not show, such as clusters and barriers.
    if reported and not (resident and abs(resident.share - reported.share) < _SAME_OCCUPANCY):
        resident = reported
    waves = counters.waves if counters else None
    if not waves and resident and shape.blocks and gpu.sm_count:
        waves = shape.blocks / (resident.blocks * gpu.sm_count)
    return Launches(shape, total_ns, resident, waves, counters, gpu.sm_count)


def _reported_occupancy(counters: KernelCounters, shape: LaunchShape) -> Occupancy | None:
    by_size = min(filter(None, (counters.blocks_by_sm, counters.blocks_by_warps)), default=None)
    if not counters.occupancy or not shape.threads or not by_size:
        return None
    limits: dict[Resource, float | None] = {"block_size": by_size, "registers": counters.blocks_by_registers}
    if shape.shared_bytes != 0:  # otherwise that limit only reflects how the driver has divided the cache
        limits["shared_memory"] = counters.blocks_by_shared
    known = {resource: most for resource, most in limits.items() if most}
    limit = min(known, key=known.__getitem__)
    blocks_per_sm = max(round(known[limit]), 1)
    warps = blocks_per_sm * warps_of(shape.threads)
    most_warps = max(round(warps / counters.occupancy), warps)
    return Occupancy(blocks_per_sm, warps, most_warps, limit if warps < most_warps else None)
