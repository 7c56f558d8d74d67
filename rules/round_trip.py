"""Data goes to the host and comes straight back, with no kernel between.

Either the program copies its arrays around every kernel, as OpenACC, OpenMP and Numba do by default, or a part of the
computation runs on the CPU. A trace holds sizes and no addresses, so the cause is inferred: an upload of the same size
counts only where it is unlikely to be new input.
"""

from traceanalyzer.rulekit import (
    Advice,
    Cause,
    Copies,
    Fix,
    Need,
    Outcome,
    Passed,
    Problem,
    Scope,
    Thresholds,
    Wait,
    buckets,
    for_framework,
    noticeable,
    pauses,
    percent,
    plural,
    runtime_advice,
    size,
)

TITLE = "Data goes to the host and straight back"
ACTION = "keep the data on the GPU"
NEEDS = (Need.COPIES, Need.TIMELINE)
THRESHOLDS = {"min_share": noticeable.COPIES, "min_saving": 0.06}  # the share is of busy time

# Judgements.
_MIN_TRIPS = 2  # one may be a check of the first result
_SURELY_REMOVED = (0.5, 0.9)  # of the copies' time: if the host may need the data, and if it has no time to use it
_HOST_BYTES_PER_NS = 100  # about what a loop on all cores of a CPU reads from memory
_CPU_WORK = (Cause.ROUND_TRIP, Cause.CPU_OPTIMIZER, Cause.CPU_LAYERS, Cause.MPI)
_KEEP = Advice(
    "Keep the data on the GPU between kernels, and do any work in between there too.",
    unless=(
        "The sizes match, but the copy to the GPU may still hold new data. Data for other ranks needs a GPU-aware MPI "
        "instead."
    ),
)


def check(scope: Scope, thresholds: Thresholds) -> Outcome:
    trips = scope.stretch.device.host.round_trips
    both = (trips.uploads | trips.downloads) & scope.steady
    share, returning = scope.share(both), Copies.of(scope, trips.uploads)
    if scope.busy_share(both) < thresholds["min_share"]:
        return Passed(f"copies that come straight back take {percent(share)} of {scope.unit}")
    if (trips.uploads & scope.steady).sum() < _MIN_TRIPS:
        return Passed("data comes straight back only once")
    why = scope.host.explanation(buckets.HOST)
    cause = why.cause if why and why.cause in _CPU_WORK else None
    summary = (
        f"The job copies {size(returning.bytes or 0)}{scope.per} to the host, and copies arrays of the same sizes "
        f"back before its next kernel. These copies take {percent(share)} of {scope.unit}."
    )
    gone = Fix(ops=1.0 * both, launches=1.0 * both, host={buckets.STAGING: 1.0})
    most = gone | Fix(releases=Wait.SYNC | Wait.UPLOAD)
    if why and cause:
        summary += f" The GPU is idle for another {percent(scope.bucket_share(buckets.HOST))}{pauses.clause(why)}."
        most |= Fix(host={buckets.HOST: 1.0})
    advice = pauses.advice(scope, cause) if cause and cause is not Cause.ROUND_TRIP else None
    return Problem(
        summary,
        share,
        Fix(ops=_surely_removed(scope, returning.bytes or 0) * both),
        most,
        [advice or for_framework(scope, _KEEP, **runtime_advice.KEEP_ON_GPU)],
        {
            "Round trips": plural(returning.count, "round trip") + scope.per,
            **Copies.of(scope, both).evidence(scope.per),
        },
        both,
        expected=None if cause else gone,  # where the host does nothing with the data, it needs none of it
        doubt="The trace does not show how much of this data the host needs.",
        basis="inferred",
    )


def _surely_removed(scope: Scope, size_bytes: float) -> float:
    """Return the part of the copies that the fix removes at least.

    The host can need only as much of the data as it has time to touch, outside its waits for copies and kernels.
    """
    stretch, activity = scope.stretch, scope.stretch.device.host.activity
    waits = (
        activity[bucket] & scope.steps.examined_time for bucket in (buckets.SYNC, buckets.STAGING) if bucket in activity
    )
    free_ns = scope.step_ns - sum(map(stretch.mean_ns, waits))
    least, most = _SURELY_REMOVED
    return min(max(1 - free_ns * _HOST_BYTES_PER_NS / max(size_bytes, 1), least), most)
