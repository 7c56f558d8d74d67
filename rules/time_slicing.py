"""Launches of many different kernels lose the same fixed time, as when another process shares the GPU.

The trace holds only this process, so the cause is inferred. A kernel that is slow at the same place in every step,
delays of many lengths, and kernels that overlap the job's own do not count.
"""

from dataclasses import replace

import numpy as np

from traceanalyzer.rulekit import (
    RECORD,
    UNKNOWN,
    Advice,
    Fix,
    Mask,
    Need,
    Outcome,
    Passed,
    Problem,
    Scope,
    Skipped,
    Thresholds,
    duration,
    find_time_slices,
    percent,
)

TITLE = "Another process likely shares the GPU"
ACTION = "give the job a GPU of its own"
NEEDS = (Need.KERNEL_NAMES,)
THRESHOLDS = {"min_share": 0.03}
LEADS_OVER = ("step-jitter", "slow-matmul", "drift")

_LEAST_REMOVED = 0.75  # a judgement: the cause is inferred, and some of the delays may have another


def check(scope: Scope, thresholds: Thresholds) -> Outcome:
    if scope.trace.is_kernel_report:
        return Skipped("the profiler ran each kernel alone", RECORD)
    if not scope.device and (scope.ops.max_ns == UNKNOWN).all():
        return Skipped("the summary does not give each kernel's longest launch", RECORD)
    slices = find_time_slices(scope)
    if not slices:
        return Passed("the kernels show no recurring delay of a fixed length")
    ops, hit = scope.ops, slices.hit & scope.steady
    queued_ns = scope.total(slices.queued_ns, hit)
    share = (scope.total(slices.inside_ns, hit) + queued_ns) / max(scope.step_ns, 1)
    if share < thresholds["min_share"]:
        return Passed(f"delays of {duration(slices.slice_ns)} take {percent(share)} of {scope.unit}")
    inside = slices.inside_ns / np.maximum(ops.duration, 1)
    high = Fix(ops=inside, fixed_ns=queued_ns)
    evidence = {"A slice": duration(slices.slice_ns), "Kernels that lose it": str(slices.kernels)}
    if scope.device:
        delayed, launches = (scope.multiplicity[chosen].sum() for chosen in (hit, ops.is_compute))
        evidence["Delayed launches"] = f"{delayed:,.0f} of {launches:,.0f}"
    tools = scope.stack.tools
    return Problem(
        f"Now and then, {slices.kernels} different kernels, short or long, are delayed by the same "
        f"{duration(slices.slice_ns)}. Such delays{', within and between kernels,' * bool(queued_ns)} cost "
        f"{'' if scope.device else 'at least '}{percent(share)} of {scope.unit}, and look like the time slices of "
        "another process.",
        share,
        replace(high, portion=_LEAST_REMOVED),
        high,
        [
            Advice(
                "Find what else uses this GPU (another job, a second rank, a desktop) and run it elsewhere. Then "
                "record again, since the other figures here include that process's time.",
                tools.show_processes,
                "A container may hide the other process, and a virtual GPU is shared by design.",
            )
        ],
        evidence,
        example=_example(scope, hit),
        basis="inferred",
        has_place=False,
    )


def _example(scope: Scope, hit: Mask) -> tuple[int, int] | None:
    if not scope.device:
        return None
    row = np.flatnonzero(hit)[hit.sum() // 2]
    return int(scope.ops.start[row]), int(scope.ops.end[row])
