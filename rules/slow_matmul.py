"""A costly matrix multiply that runs far below what the GPU allows for its shapes.

The limit is the roofline: the peak rate for its precision, or the memory's bandwidth if moving its matrices
takes longer. So decoding, which does few FLOPs at nearly full bandwidth, is not slow. Short matmuls, which launch
latency limits, and those that share the GPU with other kernels do not count. The rule needs recorded shapes.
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
    Skipped,
    Thresholds,
    duration,
    launches_block,
    percent,
    plural,
    shared_advice,
)

TITLE = "Matrix multiplies far below the GPU's limit"
ACTION = "speed up the slow matmuls"
NEEDS = (Need.KERNEL_NAMES, Need.TIMELINE)
THRESHOLDS = {"max_of_peak": 0.35, "min_call_us": 50, "min_share": 0.1, "min_saving": 0.05}
YIELDS_TO = ("unfused-attention", "fp32-fallback", "fp64-math")

# Judgements. Well-shaped products reach 60 to 80% of a data sheet's peak, and `max_of_peak` is half of that.
_REACHABLE = 0.7
_ALONE = 0.9  # of a kernel's time, in which no other computes
_LEAST_GAIN = 0.25  # of what is reachable, where the shapes show a cause; without one, no more is expected
# Tensor cores load rows of 16 bytes.
_ALIGNMENT = {"fp16": 8, "bf16": 8, "tf32": 4, "fp8": 16, "int8": 16}


def check(scope: Scope, thresholds: Thresholds) -> Outcome:
    operators, ops = scope.operators, scope.ops
    if not operators or not operators.has_shapes:
        return Skipped("the capture has no shapes of operators")
    alone = scope.weight * (scope.exposed_ns >= _ALONE * scope.weighted(ops.duration))
    products = [time for time in operators.times(scope.gpu, alone) if time.work.count and time.work.count.product]
    reached = {time: time.reached.of_peak for time in products if time.reached}
    if products and not reached:
        return Skipped("this GPU's limits for these matmuls are not known")
    slow = [
        time
        for time, of_peak in reached.items()
        if of_peak < thresholds["max_of_peak"] and time.gpu_ns >= time.calls * thresholds["min_call_us"] * 1000
    ]
    removable = np.zeros(len(operators.works) + 1)
    removable[[time.index for time in slow]] = [max(1 - reached[time] / _REACHABLE, 0) for time in slow]
    removed = removable[operators.work]
    share = scope.share(removed > 0)
    if not slow or scope.compute_share(removed > 0) < thresholds["min_share"]:
        return Passed(f"matmuls far below their limit take {percent(share)} of {scope.unit}")

    worst = max(slow, key=lambda time: time.gpu_ns)
    count = worst.work.count
    assert count and count.product and worst.reached
    batch, m, n, k = count.product
    sizes = f"{m}×{k} by {k}×{n}" + (f", {batch} at once" if batch > 1 else "")
    unaligned = _unaligned((n, k, m) if worst.work.is_transposed else (n, k), count.precision)
    causes = [
        *unaligned,
        *_few_tiles(int(ops.blocks[worst.kernel]), scope),
        # cuBLAS falls back to older kernels for unaligned sizes, so those are then no cause of their own.
        *([] if unaligned else _older_kernel(operators.built_for(worst.kernel), scope)),
    ]
    limit = "peak rate" if worst.reached.limit == "compute" else "memory bandwidth"
    return Problem(
        f"Slow matrix multiplies take {percent(share)} of {scope.unit}. The costliest, {worst.work.signature.name} of "
        f"{sizes}, reaches {percent(reached[worst])} of the GPU's {limit}"
        + (f", likely because {causes[0][0]}." if causes else "."),
        share,
        Fix(ops=_LEAST_GAIN * removed * bool(causes)),
        Fix(ops=removed),
        [advice for _, advice in causes] or [_other_kernels("The shapes show no cause.", scope)],
        {
            "Slow shapes": f"{len(slow)} of {len(reached)}",
            "The costliest": f"{plural(worst.calls / scope.step_count, 'call')}{scope.per}, "
            f"{duration(worst.gpu_ns / worst.calls)} each",
            "Its rate": f"{count.flops * worst.calls / worst.gpu_ns / 1000:.3g} TFLOP/s in {count.precision}",
        },
        removed > 0,
        expected=None if causes else Fix(ops=_LEAST_GAIN * removed),
    )


def _other_kernels(because: str, scope: Scope) -> Advice:
    unless = "A GPU that is shared, throttled or short of power is slow in every matmul."
    if launches_block(scope):
        return Advice("The shapes show no cause. Record again once launches no longer wait for their kernels.")
    if scope.stack.engine:
        return Advice(f"{because} A newer release of the engine may have faster kernels.", unless=unless)
    return Advice(
        f"{because} Let the compiler try other kernels for this matmul.",
        shared_advice.compile_model("max-autotune-no-cudagraphs"),
        unless,
    )


def _unaligned(row_lengths: tuple[int, ...], precision: str | None) -> list[tuple[str, Advice]]:
    multiple = _ALIGNMENT.get(precision or "", 1)
    odd = [size for size in row_lengths if size % multiple and size > multiple]
    if not odd:
        return []
    padded = -(-odd[0] // multiple) * multiple
    advice = Advice(
        f"Pad the size {odd[0]} to {padded}, or to a multiple of 64: the vocabulary, hidden size or sequence length.",
        caution=shared_advice.PADDING,
    )
    return [(f"{odd[0]} is not a multiple of {multiple}", advice)]


def _few_tiles(blocks: int, scope: Scope) -> list[tuple[str, Advice]]:
    sm_count = scope.gpu.sm_count
    if not sm_count or not 0 < blocks <= sm_count / 2:
        return []
    batch = "use a larger batch if it fits in memory, or " if scope.larger_batch_may_fit else ""
    advice = Advice(
        f"Make the result larger: {batch}merge matmuls that share an input into one.",
        caution=shared_advice.larger_batch(scope) if batch else None,
    )
    return [
        (f"its output has only {plural(blocks, 'tile')} for {sm_count} {scope.stack.tools.multiprocessor}s", advice)
    ]


def _older_kernel(built_for: tuple[int, int] | None, scope: Scope) -> list[tuple[str, Advice]]:
    if not built_for or not (gpu := scope.gpu.compute_capability):
        return []
    # GeForce cards of 12.0 have no newer matrix instructions for 16 bits than Ampere's, and rightly run its kernels.
    current = 8 if gpu[0] >= 12 else gpu[0]
    if built_for[0] >= current:
        return []
    if scope.catalog.newest_target >= (current, 0):  # so the build is not at fault
        advice = _other_kernels("The library has newer kernels, but did not use them here.", scope)
    else:
        advice = Advice(f"Use a build of PyTorch and {scope.stack.tools.runtime} that has kernels for this GPU.")
    return [(f"its kernel was built for an older GPU (sm_{built_for[0]}{built_for[1]})", advice)]
