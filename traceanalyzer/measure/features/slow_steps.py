"""Finds the steps that are much slower than those around them, and where their extra time went."""

from dataclasses import dataclass

import numpy as np

from traceanalyzer.measure.features.drift import own_time_ns, pace_by_size
from traceanalyzer.measure.scope import Scope
from traceanalyzer.measure.series import level
from traceanalyzer.measure.timeline import buckets
from traceanalyzer.trace.tables import Floats, Ints, Mask

# Judgements.
_LARGER = 1.15  # times a usual step's launches or thread blocks
_MOSTLY = 0.7  # of a slow step's extra time


@dataclass(frozen=True, eq=False)
class SlowSteps:
    """The arrays have an entry for each slot. A step that is slow because it has more to do is `larger`, not `slow`."""

    slow: Mask
    larger: Mask
    time_ns: Floats
    usual_ns: Floats  # at that point of the run, for a step of that size
    extra_ns: dict[str, float]  # in a mean slow step, by ledger bucket, the largest first

    @property
    def excess_ns(self) -> float:
        """The extra time of a mean slow step."""
        return float((self.time_ns - self.usual_ns)[self.slow].mean())

    @property
    def are_computing(self) -> bool:
        """Whether the extra time is mostly the GPU's own work."""
        return sum(self.extra_ns.get(bucket, 0) for bucket in buckets.COMPUTE) >= _MOSTLY * self.excess_ns

    @property
    def stretches(self) -> int:
        """How many runs of consecutive slow steps there are."""
        return int(np.count_nonzero(self.slow & ~np.append(False, self.slow[:-1])))


def find_slow_steps(scope: Scope, min_ratio: float) -> SlowSteps:
    """Find the steps that take at least `min_ratio` times the usual time, and stand out from the noise."""
    by_slot, time_ns = scope.stretch.device.ledger.by_slot, own_time_ns(scope)
    usual_ns, stands_out = time_ns.copy(), np.zeros(len(time_ns), bool)
    for slots, pace in pace_by_size(scope):
        usual_ns[slots], stands_out[slots] = pace.course, pace.tail(min_ratio)
    ordinary = scope.steps.judged & ~stands_out
    usual_ns += level((time_ns - usual_ns)[ordinary])  # where very many steps are slow, they pull the median up
    larger = stands_out & _have_more_work(scope, ordinary, time_ns - usual_ns) if stands_out.any() else stands_out
    slow = stands_out & ~larger
    extra_ns = {
        bucket: float(ns[slow].mean() - ns[ordinary].mean())
        for bucket, ns in by_slot.items()
        if slow.any() and bucket != buckets.PROFILER
    }
    return SlowSteps(slow, larger, time_ns, usual_ns, dict(sorted(extra_ns.items(), key=lambda item: -item[1])))


def _have_more_work(scope: Scope, ordinary: Mask, excess_ns: Floats) -> Mask:
    """Find the steps that launch more or larger kernels than ordinary ones, and spend their extra time on those."""
    ledger = scope.stretch.device.ledger
    launches = np.diff(ledger.first_rows)
    blocks = np.diff(np.append(0, np.cumsum(np.maximum(scope.ops.blocks, 0), dtype=np.float64))[ledger.first_rows])

    def are_more(amounts: Ints | Floats) -> Mask:
        amounts = scope.steps.as_read(amounts)
        return np.asarray(amounts > _LARGER * level(amounts[ordinary]))

    def explain(*names: str) -> Mask:
        time_ns = np.sum([ledger.by_slot.get(name, np.zeros(len(ordinary))) for name in names], axis=0)
        return np.asarray(time_ns - level(time_ns[ordinary]) >= _MOSTLY * excess_ns)

    by_size = are_more(blocks) & explain(*buckets.COMPUTE)
    return np.asarray(by_size | (are_more(launches) & explain(*buckets.COMPUTE, buckets.LAUNCHING, buckets.QUEUED)))
