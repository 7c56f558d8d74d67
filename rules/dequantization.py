"""A model that bitsandbytes loaded in 4 or 8 bits spends its time converting numbers.

That format saves memory, not time. In 4 bits each weight is unpacked before each matmul. In 8 bits each input is
quantized, and each result converted back. Training with nearly full memory needs the format, and does not count.
"""

from traceanalyzer.rulekit import (
    Advice,
    Fix,
    Need,
    Outcome,
    Passed,
    Problem,
    Scope,
    Thresholds,
    Wait,
    marked,
    percent,
    size,
)

TITLE = "Quantized weights are converted for every matmul"
ACTION = "use 16 bits, or fused quantized kernels"
NEEDS = (Need.KERNEL_NAMES,)
THRESHOLDS = {"min_share": 0.1, "max_memory": 0.3}  # of compute time; of the GPU's memory, for 16 bits to fit
LEADS_OVER = ("short-kernels", "host-sync", "fusion-candidates")

_LEAST_REMOVED = 0.4  # a judgement: the new products read more bytes, or unpack as they go


def check(scope: Scope, thresholds: Thresholds) -> Outcome:
    in_8_bits = marked.has_kernel(scope, "llm_int8")
    if not in_8_bits and not marked.has_kernel(scope, "unpacks_weights"):
        return Passed("no conversion kernel of bitsandbytes runs")
    converting = marked.kernels(scope, "llm_int8") | marked.kernels(scope, "unpacks_weights")
    share = scope.share(converting)
    if scope.compute_share(converting) < thresholds["min_share"]:
        return Passed(f"converting takes {percent(share)} of {scope.unit}")
    peak, capacity = scope.memory.step_peak_bytes, scope.memory.capacity_bytes
    is_tight = bool(peak and capacity and peak > thresholds["max_memory"] * capacity)
    if scope.stack.trains and is_tight:
        return Passed("the weights would likely not fit in 16 bits")
    advice = [_16_BITS] * (not is_tight) + [_FUSED] * (not scope.stack.trains)
    evidence = {"Conversions": f"{scope.total(scope.ops.count, converting):,.0f}{scope.per}"}
    if peak and capacity:
        evidence["Peak memory"] = f"{size(peak)} of {size(capacity)}"
    return Problem(
        f"bitsandbytes converts to and from {8 if in_8_bits else 4} bits around each matrix multiply, which takes "
        f"{percent(share)} of {scope.unit}. Its formats save memory, but cost time.",
        share,
        Fix(_LEAST_REMOVED * converting, _LEAST_REMOVED * converting),
        # In 8 bits the host also waits before each product, to learn which columns hold outliers.
        Fix(1.0 * converting, 1.0 * converting, releases=Wait.SYNC if in_8_bits else Wait.NONE),
        advice,
        evidence,
        converting,
        severity="low" if scope.stack.trains and not peak else None,  # the format may be all that lets it fit
    )


_16_BITS = Advice(
    "If the model fits in 16 bits, load it without load_in_4bit and load_in_8bit.",
    caution=(
        "The results change a little, since the weights are no longer rounded. Check any adapter that was trained on "
        "the quantized weights."
    ),
)
_FUSED = Advice(
    "If memory is tight, use a checkpoint in a format with fused kernels, such as AWQ or GPTQ in vLLM.",
    caution="Another format rounds the weights differently, so check the model's quality again.",
)
