"""Activation checkpointing repeats the forward pass inside the backward pass, although memory is free.

Checkpointing trades time for memory, and is right where memory is tight. Where the trace does not record memory, the
finding is of low severity, whatever the repeats cost.
"""

import numpy as np

from traceanalyzer.rulekit import (
    Advice,
    Fix,
    Need,
    Outcome,
    Passed,
    Problem,
    Scope,
    Thresholds,
    amounts,
    buckets,
    find_recomputation,
    marked,
    percent,
    size,
)

TITLE = "The forward pass is recomputed"
ACTION = "checkpoint fewer layers"
NEEDS = (Need.KERNEL_NAMES,)
THRESHOLDS = {"min_share": 0.05, "max_memory": 0.7}  # of compute time; of the GPU's memory, at the peak

# Judgements.
_USABLE = 0.9  # of the GPU's memory
_UNMEASURED = 0.3  # the least part of the blocks that fits, where memory is to spare but their sizes are unknown
_LEAST_OF_MEASURED = 0.7


def check(scope: Scope, thresholds: Thresholds) -> Outcome:
    found = find_recomputation(scope)
    if not found:
        return Passed("nothing shows forward work inside the backward pass")
    share = float((scope.exposed_ns * found.repeated).sum()) / scope.step_count / max(scope.step_ns, 1)
    if share < thresholds["min_share"] * scope.bucket_share(*buckets.COMPUTE):
        return Passed(f"recomputation takes {percent(share)} of {scope.unit}")
    peak, capacity = scope.memory.step_peak_bytes, scope.memory.capacity_bytes
    about = "" if found.blocks else "about " if scope.device else "up to "
    cost = f"{about}{percent(share)} of {scope.unit}"
    summary = f"Activation checkpointing repeats forward work in the backward pass, which takes {cost}"
    evidence = {"Recomputed": cost}
    if peak and capacity:
        if peak > thresholds["max_memory"] * capacity:
            return Passed(
                f"recomputation saves memory that the job needs: the peak is {percent(peak / capacity)} of GPU memory"
            )
        summary += f". At its peak, the job uses {amounts.only(peak / capacity)} of the GPU's memory."
        evidence["Peak memory"] = f"{size(peak)} of {size(capacity)}"
        spare, needed = _USABLE * capacity - peak, marked.allocated_in(scope, found.blocks) if found.blocks else 0
        if needed:
            evidence["Keeping all activations"] = f"about {size(needed)} more"
            most = min(spare / needed, 1)
            least = _LEAST_OF_MEASURED * most
        else:  # no block can need more than the peak
            surely_fit = spare / peak / (len(found.blocks) / scope.step_count) if found.blocks else 0
            least, most = float(np.clip(surely_fit, _UNMEASURED, _LEAST_OF_MEASURED)), 1.0
    else:
        summary += ". That is worth it if memory is tight, which this file does not show."
        least, most = 0.0, 1.0
    return Problem(
        summary,
        share,
        Fix(least * found.repeated, least * found.repeated),
        Fix(most * found.repeated, most * found.repeated),
        [
            Advice(
                "Checkpoint fewer layers, or none, as long as torch.cuda.max_memory_allocated() still fits the GPU. In "
                "Transformers the switch is gradient_checkpointing.",
                unless="The largest batch of the run must still fit, and may not be in this capture.",
            )
        ],
        evidence,
        found.ops,
        severity=None if peak and capacity else "low",
        expected=None if peak and capacity else Fix(_UNMEASURED * found.repeated, _UNMEASURED * found.repeated),
        doubt="The gain depends on how many layers' activations fit in memory.",
    )
