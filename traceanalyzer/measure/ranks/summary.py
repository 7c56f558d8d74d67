"""Reduces a trace to a small summary for each of its ranks. This part runs in the workers."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from traceanalyzer.measure.job.facts import CAUSE_OF, CAUSES
from traceanalyzer.measure.ledger.summaries import DeviceSummary, StepSummary, device_summary, step_summary
from traceanalyzer.measure.measured import MeasuredTrace
from traceanalyzer.measure.ranks.exchanges import MOST_STEPS, Exchanges, exchanges_of
from traceanalyzer.measure.scope import Scope
from traceanalyzer.measure.timeline import buckets
from traceanalyzer.measure.timeline.steps import Steps
from traceanalyzer.threads import each
from traceanalyzer.trace import Capture, Kind, Notice
from traceanalyzer.trace.ordering import runs
from traceanalyzer.trace.roles import launch_count
from traceanalyzer.trace.successive import Origin, origin_of
from traceanalyzer.trace.tables import Floats, Ints

_JOB_EXCHANGES = 4_000_000  # kept of all ranks together, which bounds the memory of the merge
_EXCHANGES = (2_048, 200_000)  # the least and the most that are kept of one rank
_LARGEST_KERNELS = 64  # by which two ranks' programs are compared
_HELPER_SHARE = 0.02  # of the busiest process's launches: with fewer and no communication, a process is no rank
_COMMUNICATION = buckets.BUSY.index(buckets.COMMUNICATION)


@dataclass(frozen=True, eq=False)
class RankSummary:
    """All that matching and the job's tables need of one rank."""

    process: int | None
    gpu: str | None
    devices: tuple[DeviceSummary, ...]
    steps: StepSummary | None
    step_ns: float
    judged_share: float  # of its span, in its steps
    causes: dict[str, float]  # per step
    scatter: dict[str, float]  # their standard deviation over steps
    communication_ns: float
    launches: float
    mix: dict[str, float]  # the largest compute kernels' shares of compute time
    matrix_share: float  # of compute time
    communicates: bool
    damaged: bool  # some of its GPU records are lost
    step_times: Floats  # of the first steady steps
    work_times: Floats  # of kernels and copies in them
    exchanges: Exchanges | None


@dataclass(frozen=True, eq=False)
class FileSummary:
    capture: Capture
    notices: tuple[Notice, ...]
    ranks: tuple[RankSummary, ...]
    lost: int  # processes that launched kernels of which none was recorded
    origin: Origin | None


def summarize(measured: MeasuredTrace, files: int = 1) -> FileSummary:
    trace, (processes, lost) = measured.trace, rank_processes(measured)
    most = int(np.clip(_JOB_EXCHANGES // (files * max(len(processes), 1)), *_EXCHANGES))
    ranks = each(lambda process: _of_process(measured, process, most), processes, len(measured.ops))
    if not trace.is_timeline and measured.ops.is_compute.any():
        ranks = [_of_summary(Scope.main(measured))]
    return FileSummary(trace.capture, measured.notices, tuple(ranks), lost, origin_of(trace))


def rank_processes(measured: MeasuredTrace) -> tuple[list[int], int]:
    """Find the processes that are ranks. Returns them, and the number of others whose kernels were all lost."""
    launches: dict[int, int] = {}
    communicating = set()
    for device in measured.devices:
        launches[device.process] = launches.get(device.process, 0) + int(device.lane.ops.is_compute.sum())
        if (device.lane.bucket == _COMMUNICATION).any():
            communicating.add(device.process)
    enough = max(1, _HELPER_SHARE * max(launches.values(), default=0))
    ranks = [process for process, count in launches.items() if count >= enough or process in communicating]
    trace = measured.trace
    if ranks and not len(trace.faults.lost_launches):
        return ranks, 0
    is_compute = trace.ops.is_compute
    computing = {process for process, rows in runs(trace.ops.process) if is_compute[rows].any()}
    silent = (trace.calls.take(rows) for process, rows in runs(trace.calls.process) if process not in computing)
    return ranks, sum(launch_count(calls) >= enough for calls in silent)


def _of_process(measured: MeasuredTrace, process: int, most_exchanges: int) -> RankSummary:
    device = measured.busiest(process)
    assert device
    steps, by_slot, own = device.steps, device.ledger.by_slot, Scope(measured, device)
    by_cause = {cause: np.zeros(len(_by_step(steps.duration, steps))) for cause in CAUSES}
    for bucket, ns in by_slot.items():
        if bucket != buckets.COMMUNICATION:
            by_cause[CAUSE_OF[bucket]] += _by_step(ns, steps)
    return replace(
        _of_summary(own),
        process=process,
        devices=tuple(device_summary(other, False) for other in measured.devices if other.process == process),
        steps=step_summary(steps, device.lane.ranges.names),
        judged_share=steps.mean_ns * steps.count / max(device.lane.end_ns - device.lane.start_ns, 1),
        scatter={cause: float(ns.std()) for cause, ns in by_cause.items()},
        damaged=bool(len(device.lane.lost_launches)),
        step_times=_by_step(steps.duration, steps)[:MOST_STEPS].astype(np.float32),
        work_times=(by_cause["kernels"] + by_cause["copies"])[:MOST_STEPS].astype(np.float32),
        exchanges=exchanges_of(own, most_exchanges),
    )


def _by_step(by_slot: Ints, steps: Steps) -> Ints:
    return by_slot[steps.representative] if steps.source else by_slot[steps.judged].sum(keepdims=True)


def _of_summary(scope: Scope) -> RankSummary:
    ops, causes = scope.ops, dict.fromkeys(CAUSES, 0.0)
    for bucket, ns in scope.per_step.items():
        if bucket != buckets.COMMUNICATION:
            causes[CAUSE_OF[bucket]] += ns
    bucket_of = scope.catalog.bucket.take(ops.name)
    compute = buckets.is_compute(bucket_of)
    time = ops.sum_by_name(ops.duration * compute)
    largest = np.lexsort((scope.catalog.alphabetical, -time))[:_LARGEST_KERNELS]
    largest = largest[time[largest] > 0]
    return RankSummary(
        process=None,
        gpu=scope.gpu.name,
        devices=(),
        steps=None,
        step_ns=scope.step_ns,
        judged_share=1.0,
        causes=causes,
        scatter={},
        communication_ns=scope.per_step.get(buckets.COMMUNICATION, 0.0),
        launches=scope.total(ops.count, compute),
        mix={ops.names[code]: float(time[code] / time[largest].sum()) for code in largest},
        matrix_share=scope.compute_share(scope.matrix_kernels),
        communicates=bool(((bucket_of == _COMMUNICATION) | (ops.kind == Kind.PEER)).any()),
        damaged=False,
        step_times=np.zeros(0, np.float32),
        work_times=np.zeros(0, np.float32),
        exchanges=None,
    )


def likeness(one: RankSummary, other: RankSummary) -> float:
    """Return how much of their compute time two ranks spend in the same kernels, from 0 to 1."""
    return sum(min(share, other.mix.get(name, 0)) for name, share in one.mix.items())
