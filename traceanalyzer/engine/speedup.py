"""Prices a user's own what-if: some kernels or a region so many times as fast, and what limits the job then."""

from dataclasses import dataclass, replace

import numpy as np

from traceanalyzer.engine.whatif import faster_kernels
from traceanalyzer.measure.explain.region import RegionFigures
from traceanalyzer.measure.replay.fix import Fix, Saving, Wait
from traceanalyzer.measure.scope import Scope
from traceanalyzer.measure.timeline import buckets
from traceanalyzer.trace import Kind
from traceanalyzer.trace.tables import Mask

_LIMITING = 0.2  # of the step that is left, as for the verdict
_SMALL_CHANGE = 0.05  # of the step
_LOADER_TAKES = 0.75  # of the replayed gain. A low end below that allows for a loader, and not only for noise


@dataclass(frozen=True)
class Speedup:
    saving: Saving
    limit: str | None  # a verdict's bound, or "input". None where the trace cannot tell
    leaves_collectives: bool  # some were chosen along with other kernels, and are not counted on
    loader_may_limit: bool  # it may not keep up with the shorter step, which is why the range is wide
    removed: float  # the part of the step's time that goes, whether or not the step gets that much shorter

    def agreeing_with(self, bound: str) -> "Speedup":
        """Take the limit from the verdict where that is unknown, or where the change is too small to move it."""
        if bound == "unknown":
            return replace(self, limit=None)
        change = self.removed if bound == "gpu" else self.saving.high
        is_finer = (self.limit, bound) == ("input", "host")
        return self if change >= _SMALL_CHANGE or is_finer else replace(self, limit=bound)


def of_kernels(scope: Scope, chosen: Mask, factor: float) -> Speedup:
    return _speedup(scope, chosen, factor, Fix())


def of_region(region: RegionFigures, factor: float) -> Speedup:
    """Make all of it faster: its work on the GPU, its launches, and what else the host does in it."""
    scope, cut = region.scope, 1 - 1 / factor
    judged, host_time = scope.steps.examined_time, region.host_time
    host = {}
    for bucket, instants in scope.stretch.device.host.activity.items():
        spent = instants & judged
        if bucket not in (buckets.SYNC, buckets.OTHER_GPU) and (own_ns := (spent & host_time).total):
            host[bucket] = cut * own_ns / spent.total
    return _speedup(scope, region.ops, factor, Fix(launches=cut * (region.ops & ~scope.lane.later_nodes), host=host))


def _speedup(scope: Scope, chosen: Mask, factor: float, on_host: Fix) -> Speedup:
    is_collective = scope.catalog.bucket.take(scope.ops.name) == buckets.BUSY.index(buckets.COMMUNICATION)
    collectives, own = chosen & is_collective, chosen & ~is_collective
    if (own & ~scope.parked).any():  # sleep kernels count only where they alone are named
        own &= ~scope.parked
    has_own_work = bool((own & scope.ops.is_compute).any())
    # A collective also waits for other ranks, and that part is known only where they were matched.
    sure, maybe = own.astype(np.float32), collectives & (not scope.knows_waiting)
    if scope.knows_waiting and not has_own_work:
        sure += collectives * (1 - (scope.rank_waits.fraction if scope.rank_waits else 0))
    low, high = faster_kernels(scope, sure, maybe, factor)
    low, high = low | on_host, high | on_host
    saving = scope.saving(low, high).at_most(1 - 1 / factor)
    limit = _limit_after(scope, low)
    has_doubt = saving.method == "replay" and saving.low < _LOADER_TAKES * scope.best_gain(low) - _SMALL_CHANGE
    return Speedup(
        saving,
        limit,
        leaves_collectives=has_own_work and bool(collectives.any()),
        loader_may_limit=has_doubt and limit != "input",
        removed=max(scope.share(chosen) * (1 - 1 / factor), saving.high),
    )


def _limit_after(scope: Scope, fix: Fix) -> str | None:
    """Find the further fix that would gain most of what is left. If none gains much, the GPU's own work limits."""
    if not scope.device or scope.stretch.replay_obstacle:
        return None
    ops, gained = scope.ops, scope.best_gain(fix)
    left = max(1 - gained, 1e-9)
    computing = buckets.is_compute(scope.lane.bucket) * np.maximum(1 - fix.ops - scope.lane.faulting, 0)
    computing_ns = float((scope.exposed_ns * computing).sum(dtype=np.float64)) / scope.step_count
    if computing_ns >= (1 - _LIMITING) * left * scope.step_ns:
        return "gpu"
    copies = np.maximum(np.isin(ops.kind, (Kind.HTOD, Kind.DTOH, Kind.PEER)), scope.lane.faulting)
    further = {
        "input": Fix(host={buckets.INPUT: 1.0}, releases=Wait.LOADER),
        "host": Fix(host=dict.fromkeys((buckets.HOST, buckets.ALLOCATING, buckets.LOADING, buckets.OTHER_CALLS), 1.0)),
        "launch": Fix(launches=1.0),
        "sync": Fix(releases=Wait.SYNC),
        "transfer": Fix(ops=copies, host={buckets.STAGING: 1.0}),
        "communication": Fix(ops=1.0 * (scope.lane.bucket == buckets.BUSY.index(buckets.COMMUNICATION))),
    }
    gains = {limit: (scope.best_gain(fix.then(other)) - gained) / left for limit, other in further.items()}
    limit = max(gains, key=gains.__getitem__)
    if gains[limit] >= _LIMITING:
        return limit
    if computing_ns > left * scope.step_ns / 2:
        return "gpu"
    # A host that is about as slow as the rest gains nothing from any one fix.
    return limit if gains[limit] >= _LIMITING / 2 else None
