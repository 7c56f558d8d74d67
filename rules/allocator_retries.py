"""Memory is so full that PyTorch's allocator keeps freeing its cache and retrying.

When an allocation fails, the allocator waits for the GPU, frees every unused block, and retries. The blocks must then
be allocated anew. The sign is an allocation, several frees and another allocation, with no launch between them.
empty_cache() frees without the first allocation, and does not count.
"""

import numpy as np

from traceanalyzer.rulekit import (
    RECORD,
    Advice,
    Fix,
    Intervals,
    Need,
    Outcome,
    Passed,
    Problem,
    Scope,
    Skipped,
    Thresholds,
    Wait,
    amounts,
    buckets,
    duration,
    marked,
    marks,
    missing,
    percent,
    plural,
    shared_advice,
    size,
    times,
)

TITLE = "The allocator runs out of memory and retries"
ACTION = "use less GPU memory"
LEADS_OVER = ("allocator-churn", "step-jitter", "host-sync")

# Judgements.
_LEAST_RETRIES = 2  # one may be the end of the warm-up
_LEAST_FREES = 2  # in a retry
_OF_ALL_FREES = 0.8  # without a caching allocator, frees come anywhere
_NEARLY_FULL = 0.8  # of the GPU's memory
_LEAST_REMOVED = 0.6
_LEAST_FREES_IN_SUMMARY = 50  # libraries free a few blocks as they start
_OF_GPU_TIME = 0.2  # in a summary, the host's time in frees


def check(scope: Scope, thresholds: Thresholds) -> Outcome:
    if not scope.device:
        return _in_summary(scope)
    if skipped := missing(scope, Need.CALLS):
        return skipped
    if scope.framework != "pytorch" or len(marked.calls(scope, "returns_memory")) < _LEAST_RETRIES * _LEAST_FREES:
        return Passed("PyTorch's allocator does not keep freeing its cache")
    retries, freed, all_frees = _retries(scope)
    if len(retries) < _LEAST_RETRIES or freed < _OF_ALL_FREES * all_frees:
        return Passed("the frees do not follow failed allocations")
    high = Fix(host={buckets.ALLOCATING: 1.0}, releases=Wait.ALLOCATION)
    idle = scope.bucket_share(buckets.ALLOCATING)
    share = max(idle, scope.best_gain(high))
    count = scope.stretch.count_of(retries.end)
    evidence = {"Retries": f"{count}, which free {plural(round(freed * count / len(retries)), 'block')}"}
    peak, capacity = scope.memory.step_peak_bytes, scope.memory.capacity_bytes
    if peak and capacity:
        evidence["Peak memory"] = f"{size(peak)} of {size(capacity)}"
    is_full = bool(peak and capacity and peak >= _NEARLY_FULL * capacity)
    return Problem(
        f"PyTorch's allocator {'runs' if is_full else 'likely runs'} out of memory "
        f"{times(count / scope.steps.count)}{scope.per}, frees its cache and tries again. The GPU is idle "
        f"during allocation calls for {percent(idle)} of {scope.unit}." + amounts.wider_cost(idle, share),
        share,
        Fix(host={buckets.ALLOCATING: _LEAST_REMOVED}),
        high,
        [_USE_LESS] if len(marked.calls(scope, "expands_segment")) else [_EXPAND, _USE_LESS],
        evidence,
        example=retries.typical(),
        expected=high,
        basis="observed" if is_full else "inferred",
    )


_EXPAND = Advice(
    "Let the allocator grow its segments, which reduces fragmentation. "
    'torch.cuda.memory_stats()["num_alloc_retries"] should then stop rising.',
    "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True python YOUR_SCRIPT",
    "Another process may hold part of the GPU's memory.",
)
_KEEP_THE_CACHE = Advice(
    'Remove any torch.cuda.empty_cache() from the loop. If torch.cuda.memory_stats()["num_alloc_retries"] rises, '
    "the cause is full memory instead."
)
_USE_LESS = Advice(
    "Leave some memory free: split the batch into micro-batches, or checkpoint activations.",
    caution=shared_advice.MICRO_BATCHES,
)


def _in_summary(scope: Scope) -> Outcome:
    """Report many frees without a price. A summary shows neither what caused them nor how long the GPU was idle."""
    frees = marked.calls(scope, "returns_memory")
    count, time_ns = int(frees.count.sum()), int(frees.duration.sum())
    if scope.framework != "pytorch" or count < _LEAST_FREES_IN_SUMMARY or time_ns < _OF_GPU_TIME * scope.step_ns:
        return Skipped("the summary lists no costly frees by PyTorch's allocator", RECORD)
    if scope.bucket_share("conv") and len(marked.calls(scope, "asks_free_memory")):
        return Skipped(
            "a search for convolution algorithms also frees memory, and a summary cannot tell the two apart", RECORD
        )
    return Problem(
        f"PyTorch's allocator freed {plural(count, 'cached block')}, which blocked the host for {duration(time_ns)}; "
        f"GPU time is {duration(scope.step_ns)}. The allocator does that when it runs out of memory, and in "
        "empty_cache().",
        0.0,
        Fix(),
        Fix(),
        [_KEEP_THE_CACHE, _USE_LESS if len(marked.calls(scope, "expands_segment")) else _EXPAND],
        {"Frees": f"{count:,}, {duration(time_ns)} in all"},
        title="The allocator keeps freeing its cache",
        severity="low",
        basis="inferred",
    )


def _retries(scope: Scope) -> tuple[Intervals, int, int]:
    """Find the retries in the judged steps. Returns them, the blocks that they free, and the count of all frees."""
    lane, calls = scope.lane, scope.lane.calls
    takes, returns = (
        marks.found_in(calls.names, marks.of_function(role))[calls.name] for role in ("takes_memory", "returns_memory")
    )
    launches = np.zeros(len(calls) + 1, bool)  # the spare entry takes the unknown ones
    launches[lane.ops.launch] = True
    rows = np.flatnonzero((takes | returns | launches[:-1]) & lane.foreground_calls & scope.stretch.calls)
    edges = np.flatnonzero(np.diff(returns[rows], prepend=False, append=False))
    first, beyond = edges[::2], edges[1::2]  # of each run of frees
    is_allocation = np.append(takes[rows], False)  # the spare entry is before the first call, and after the last
    is_retry = is_allocation[first - 1] & is_allocation[beyond] & (beyond - first >= _LEAST_FREES)
    retries = Intervals(calls.start[rows[first[is_retry] - 1]], calls.end[rows[beyond[is_retry]]])
    return retries, int((beyond - first)[is_retry].sum()), int((beyond - first).sum())
