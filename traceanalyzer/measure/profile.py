"""The part of a scope that users' rules may rely on. docs/rules.md describes it."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from traceanalyzer.measure.replay.fix import Fix
from traceanalyzer.measure.timeline import buckets
from traceanalyzer.measure.timeline.catalog import Catalog
from traceanalyzer.names import GpuFacts, KernelClass
from traceanalyzer.trace import Ops, Trace
from traceanalyzer.trace.tables import Floats, Ints, Mask, is_constant

_NOTHING = 1e-12  # keeps a share of no time at all from dividing by zero


class Profile(ABC):
    """Times and shares are those of the mean judged step; for a summary, of all GPU time."""

    trace: Trace
    ops: Ops  # of the judged device. A mask has one entry for each row
    steady: Mask  # the operations that start in a judged step
    step_ns: float
    step_count: int  # how many steps `steady` covers. In a sampled trace, more are judged
    per_step: dict[str, float]  # nanoseconds by ledger bucket; a summary has no idle buckets
    unit: str  # what shares are shares of, to follow "of": "each step", "the capture" or "GPU time"
    per: str  # what follows a count or a size: " a step", or nothing where there are no steps
    gpu: GpuFacts  # every field is None where the file does not tell
    framework: str | None

    # These are not released.
    weight: Floats  # how much each operation counts in a sum over the judged steps: `steady`, but in a sampled trace
    catalog: Catalog
    exposed_ns: Floats  # for each operation, the judged time that the ledger puts down to it

    @abstractmethod
    def best_gain(self, fix: Fix) -> float:
        """Return the part of the step that a fix recovers at most."""

    def kernels(self, test: Callable[[KernelClass], object]) -> Mask:
        """Return the kernels whose class passes the test."""
        by_name = self.catalog.kernels_where(test)
        return by_name.take(self.ops.name) if by_name.any() else np.zeros(len(self.ops), bool)

    def bucket_share(self, *names: str) -> float:
        """Return the part of the step that lies in these buckets of the ledger."""
        return sum(self.per_step.get(name, 0) for name in names) / max(self.step_ns, 1)

    def share(self, ops: Mask) -> float:
        """Return the part of the step that these operations take. Time that is hidden behind compute does not count."""
        exposed_ns = float((self.exposed_ns * ops).sum(dtype=np.float64)) if np.any(ops) else 0.0
        return exposed_ns / self.step_count / max(self.step_ns, 1)

    def busy_share(self, ops: Mask) -> float:
        """Return their part of the GPU's busy time, which is how much they would matter if it never waited."""
        return self.share(ops) / max(self.bucket_share(*buckets.BUSY), _NOTHING)

    def compute_share(self, ops: Mask) -> float:
        """Return their part of the time in which the GPU computes."""
        return self.share(ops) / max(self.bucket_share(*buckets.COMPUTE), _NOTHING)

    def weighted(self, column: Ints) -> Floats:
        """Return a column for a sum over steady operations. In a sampled trace, a rare step's rows count less."""
        return column if self.weight is self.steady else column * self.weight

    def total(self, column: Ints, ops: Mask) -> float:
        """Return the sum per step of a column, such as `ops.duration` or `ops.count`, over these operations."""
        chosen = ops & self.steady
        if self.weight is not self.steady:
            return float((column * self.weight).sum(where=chosen, dtype=np.float64)) / self.step_count
        if is_constant(column):
            return float(column[0].item() * int(np.count_nonzero(chosen))) / self.step_count
        return float(column.sum(where=chosen, dtype=np.float64)) / self.step_count
