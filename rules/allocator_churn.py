"""cudaMalloc, cudaFree and their like are called in steady steps, and the GPU waits for them.

Each call can block the host for milliseconds, and cudaFree also waits for the whole device. Allocations at start-up and
in warm-up steps do not count.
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
    Thresholds,
    Wait,
    amounts,
    buckets,
    distinct,
    duration,
    for_framework,
    marks,
    percent,
    plural,
    runtime_advice,
    times,
)

TITLE = "Memory is allocated in every step"
ACTION = "stop allocating in each step"
NEEDS = (Need.CALLS, Need.STEPS)
THRESHOLDS = {"min_calls_per_step": 0.5, "min_saving": 0.04}

# Judgements.
_MIN_SHARE_OF_STEPS = 0.2  # allocating in fewer steps is a pool that still grows, not churn
_LEAST_REMOVED = 0.8  # of the host's time in these calls
_LISTED_CALLS = 3
_SCATTERED_FREES = 20  # places in a step at which memory is freed. Emptying a cache frees all of it in one place

_CACHE_IS_OFF = Advice(
    "Memory is freed tensor by tensor all through the step, so PyTorch's caching allocator is likely switched off. "
    "Unset the variable that disables it, or remove any pluggable allocator.",
    "unset PYTORCH_NO_CUDA_MEMORY_CACHING PYTORCH_NO_HIP_MEMORY_CACHING",
    "The calls may come from an extension that bypasses PyTorch's allocator.",
)


def check(scope: Scope, thresholds: Thresholds) -> Outcome:
    calls, weight = scope.stretch.allocation_calls, scope.stretch.allocation_weight
    rate = float(weight.sum()) / scope.step_count
    recurs = scope.stretch.steps_with(calls.start) >= max(MIN_STEPS, _MIN_SHARE_OF_STEPS * scope.steps.count)
    if rate < thresholds["min_calls_per_step"] or not recurs:
        steps = scope.steps.count
        return Passed(f"{plural(round(rate * steps), 'allocation call')} in {plural(steps, 'steady step')}")
    high = Fix(host={buckets.ALLOCATING: 1.0}, releases=Wait.ALLOCATION)
    idle = scope.bucket_share(buckets.ALLOCATING)
    share = max(idle, scope.best_gain(high))
    count, time = calls.sum_by_name(calls.count * weight), calls.sum_by_name(calls.duration * weight)
    evidence = {}
    for code in np.argsort(-time, kind="stable")[:_LISTED_CALLS]:
        if count[code]:
            per_step = plural(count[code] / scope.step_count, "call")
            evidence[calls.names[code]] = f"{per_step} a step, {duration(time[code] / count[code])} each"
    return Problem(
        f"The host allocates or frees memory {times(rate)} a step, and the GPU is idle during those calls for "
        f"{percent(idle)} of each step.{amounts.wider_cost(idle, share)}",
        share,
        Fix(host={buckets.ALLOCATING: _LEAST_REMOVED}),
        high,
        [_advice(scope)],
        evidence,
        example=scope.stretch.gaps_of(buckets.ALLOCATING).typical(),
        expected=high,
    )


def _frees_all_through(scope: Scope) -> bool:
    """Return whether memory is freed between many different kernels of each step."""
    calls, lane = scope.stretch.allocation_calls, scope.lane
    frees = calls.start[marks.found_in(calls.names, marks.of_function("blocking_free"))[calls.name]]
    launches = np.sort(lane.calls.start[lane.ops.launch[lane.launched & scope.steady]])
    return len(distinct(np.searchsorted(launches, frees))) >= _SCATTERED_FREES * scope.step_count


def _advice(scope: Scope) -> Advice:
    if scope.framework == "pytorch" and _frees_all_through(scope):
        return _CACHE_IS_OFF
    calls, api = scope.stretch.allocation_calls, scope.stack.tools.runtime.lower()
    pooled = marks.found_in(calls.names, marks.of_function("asynchronous"))[calls.name]
    if calls.duration[pooled].sum() > calls.duration[~pooled].sum():
        return Advice(
            "These calls already use a memory pool, but by default the pool releases its memory at every sync. Raise "
            f"its {api}MemPoolAttrReleaseThreshold, and reuse the streams. Or allocate the buffers once."
        )
    reuse = "Allocate buffers once and reuse them, or use a memory pool"
    caution = (
        "Freeing memory also waits for the GPU. Once you stop freeing, reuse a buffer only after the work that uses it "
        "has ended."
    )
    return for_framework(
        scope,
        Advice(f"{reuse}.", caution=caution),
        **runtime_advice.FEWER_ALLOCATIONS,
        native=Advice(f"{reuse} ({api}MallocAsync).", caution=caution),
        pytorch=Advice(
            "PyTorch normally reuses its memory. Remove any torch.cuda.empty_cache() from the loop. If shapes vary or "
            "memory is nearly full, let the allocator grow its segments.",
            "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True python YOUR_SCRIPT",
            "The calls may come from an extension that bypasses PyTorch's allocator.",
        ),
    )
