"""Means of the GPU's hardware counters. They count the work of every process on the GPU."""

from dataclasses import dataclass

import numpy as np

from traceanalyzer.measure.timeline.lane import Lane
from traceanalyzer.measure.timeline.steps import Steps
from traceanalyzer.trace.intervals import Intervals
from traceanalyzer.trace.tables import Floats, GpuMetrics, Ints

# Judgements: with fewer samples, or with less of the time sampled, a mean does not stand for the steps.
_MIN_SAMPLES = 5
_MIN_COVERED = 0.5


@dataclass(frozen=True)
class Counters:
    """Each is a share of its peak, idle time included, or None where it was not sampled."""

    sm_active: float | None = None
    tensor_active: float | None = None
    dram: float | None = None  # reads plus writes
    kernels_running: float | None = None  # the part of the sampled time in which the lane's own kernels ran


def measure_counters(lane: Lane, steps: Steps) -> Counters:
    """Average the counters over the judged steps."""
    samples = lane.table(GpuMetrics)
    if not len(samples):
        return Counters()
    judged = steps.examined_time
    weight = 1 if steps.stand_in is None else steps.weight[steps.slot_of(samples.start)]
    weight_ns, total_ns = judged.overlap(samples.start, samples.end) * weight, steps.mean_ns * steps.examined_count
    if not weight_ns.any():
        return Counters()
    compute = lane.ops.is_compute
    running = Intervals.union(lane.ops.start[compute], lane.ops.end[compute]) & judged
    return Counters(
        sm_active=_mean(samples.sm_active, weight_ns, total_ns),
        tensor_active=_mean(samples.tensor_active, weight_ns, total_ns),
        dram=_mean(samples.dram, weight_ns, total_ns),
        kernels_running=float((running.overlap(samples.start, samples.end) * weight).sum() / weight_ns.sum()),
    )


def _mean(shares: Floats, weight_ns: Ints | Floats, total_ns: float) -> float | None:
    known = (weight_ns > 0) & ~np.isnan(shares)
    if known.sum() < _MIN_SAMPLES or weight_ns[known].sum() < _MIN_COVERED * total_ns:
        return None
    return round(float(np.average(shares[known], weights=weight_ns[known])), 4)  # samples are whole percentages
