"""Some steps are much slower than the rest: singly, periodically, or for a while.

The finding says where their extra time went. If another rule explains that time, such as an input stall, the slow
steps are shown under that finding. A lasting rise is `drift`, and steps that simply have more work do not count.
A server's heavy tail is reported however little it adds to the mean.
"""

import numpy as np

from traceanalyzer.rulekit import (
    MIN_STEPS,
    Advice,
    Fix,
    Need,
    Outcome,
    Passed,
    Problem,
    Scope,
    Skipped,
    SlowSteps,
    Thresholds,
    buckets,
    duration,
    find_slow_steps,
    measure_drift,
    percent,
    plural,
    shared_advice,
)

TITLE = "Some steps are much slower"
ACTION = "even out the slow steps"
NEEDS = (Need.STEPS,)
THRESHOLDS = {"min_ratio": 1.25, "min_steps": 6, "min_saving": 0.04}

# Judgements.
_HEAVY_TAIL = {"medium": 2.0, "low": 1.5}  # a server's 99th percentile, in medians
_COSTLY = 0.1  # of the mean step; from here on the saving alone makes it at least medium
_STRETCH_STEPS = 3  # slow steps that come so many at a time are told as stretches
# Parts of a slow step's extra time.
_MAIN_CAUSE = 0.3  # from which another rule may account for the slow steps
_WORTH_LISTING = 0.1
_LEAST_GAINED = 0.4
_MOST_GAINED = 1.05
_MAIN_CAUSES = 2
_LISTED_CAUSES = 3

_EXPLAINED_BY = {
    buckets.INPUT: ("input-stall",),
    buckets.HOST: ("host-stall", "host-sync"),
    buckets.ALLOCATING: ("allocator-churn",),
    buckets.LOADING: ("warmup-overhead",),
    buckets.LAUNCHING: ("short-kernels", "host-sync"),
    buckets.COMMUNICATION: ("straggler", "exposed-communication"),
    "htod": ("heavy-htod", "pageable-copy", "round-trip"),
    "dtoh": ("heavy-dtoh", "round-trip"),
}
_LOOK_FOR = {
    buckets.INPUT: "The loader fell behind. Look for the start of an epoch or slow storage, and prefetch more batches.",
    buckets.HOST: "Look for periodic work on the host: logging, checkpoints, evaluation or Python's garbage collector.",
    buckets.LAUNCHING: (
        "The host launched more slowly. Look for other processes or loader workers that compete for its CPU core."
    ),
    buckets.ALLOCATING: "The allocator needed new memory. Use fixed shapes, or run the largest batch first.",
    buckets.LOADING: "New code was loaded or compiled, usually for a new input shape. Use a few fixed shapes.",
    buckets.COMMUNICATION: "Another rank was late, or the network was busy. Analyze all ranks' traces together.",
}


def check(scope: Scope, thresholds: Thresholds) -> Outcome:
    steps = scope.steps
    if steps.count < thresholds["min_steps"]:
        return Skipped(f"{steps.count} steady steps are too few to show outliers; record more iterations")
    found = find_slow_steps(scope, thresholds["min_ratio"])
    if not found.slow.any():
        if found.larger.any():
            return Passed("the slow steps launch more or larger grids, so they have more work to do")
        ratio = (found.time_ns / np.maximum(found.usual_ns, 1))[steps.judged].max()
        return Passed(f"no step takes more than {ratio:.2f}× what is usual for its size and its place in the run")

    extra_ns, excess_ns, ranked = found.extra_ns, found.excess_ns, list(found.extra_ns)
    per_step_ns = excess_ns * found.slow.sum() / steps.count
    share = float(per_step_ns / steps.mean_ns)
    evidence = {
        buckets.label(bucket).capitalize(): f"+{duration(extra_ns[bucket])} in a slow step"
        for bucket in ranked[:_LISTED_CAUSES]
        if extra_ns[bucket] >= _WORTH_LISTING * excess_ns
    }
    evidence["Cost"] = f"{percent(share)} of the mean step"
    main_causes = [bucket for bucket in ranked[:_MAIN_CAUSES] if extra_ns[bucket] >= _MAIN_CAUSE * excess_ns]
    part_of = [rule for bucket in main_causes for rule in _EXPLAINED_BY.get(bucket, ())]
    drift = measure_drift(scope)
    severity = "low" if found.are_computing and share >= thresholds["min_saving"] else None
    if found.are_computing or share < _COSTLY:
        severity = _severity_of_tail(scope, found) or severity
    return Problem(
        _summary(scope, found),
        share,
        Fix(fixed_ns=0 if found.are_computing else _LEAST_GAINED * per_step_ns),
        Fix(fixed_ns=_MOST_GAINED * per_step_ns),
        [_advice(scope, ranked[0])],
        evidence,
        severity=severity,
        example=steps.bounds(int(np.argmax(found.time_ns * found.slow * steps.is_read))),
        part_of=[*part_of, "drift"] if drift and drift.trend.of_means else part_of,  # stalls that grow
    )


def _summary(scope: Scope, found: SlowSteps) -> str:
    count, (bucket, extra_ns) = int(found.slow.sum()), next(iter(found.extra_ns.items()))
    slow_ns, usual_ns = (float(ns[found.slow].mean()) for ns in (found.time_ns, found.usual_ns))
    together = ""
    if count >= _STRETCH_STEPS * found.stretches:
        together = f", in {plural(found.stretches, 'stretch', 'stretches')},"
    return (
        f"{count:,} of {scope.steps.count:,} steps{together} took {duration(slow_ns)}, against the usual "
        f"{duration(usual_ns)}. The largest increase, {duration(extra_ns)}, is in “{buckets.label(bucket)}”."
    )


def _severity_of_tail(scope: Scope, found: SlowSteps) -> str | None:
    """Rate a server's slow steps by its 99th percentile, which is what its latency target is about."""
    if not scope.is_serving or found.slow.sum() < MIN_STEPS:
        return None
    slowdown = np.where(found.slow, found.time_ns / np.maximum(found.usual_ns, 1), 1)[scope.steps.judged]
    return next((severity for severity, ratio in _HEAVY_TAIL.items() if np.quantile(slowdown, 0.99) >= ratio), None)


def _advice(scope: Scope, bucket: str) -> Advice:
    """What to look for, given the bucket that grew most in the slow steps."""
    tools = scope.stack.tools
    if bucket in _LOOK_FOR:
        text = _LOOK_FOR[bucket]
    elif bucket == buckets.QUEUED:
        text = f"The GPU had work queued and did not run it. Check with {tools.smi} whether another process shares it."
    elif bucket in buckets.IDLE:
        text = (
            f"The trace does not show what delayed the GPU in the slow steps. Record again with {tools.runtime} and "
            "OS calls."
        )
    else:
        text = (
            "The GPU's own work took longer. Look for larger inputs in those steps, or for throttling "
            f"({tools.show_clocks})."
        )
    return Advice(
        text,
        unless="One slow step in a short capture may be chance. To check, record more steps.",
        caution=shared_advice.PADDING if bucket in (buckets.ALLOCATING, buckets.LOADING) else None,
    )
