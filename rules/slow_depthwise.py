"""Depthwise convolutions in 16 bits run in PyTorch's own kernels, which are slower than cuDNN's.

PyTorch hands them to cuDNN when the tensors are channels last, and otherwise only for some fp16 shapes. In fp32 cuDNN's
kernels are often no faster, so those do not count.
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
    marked,
    percent,
    scalable,
    shared_advice,
)

TITLE = "Depthwise convolutions use slow kernels"
ACTION = "use channels last"
NEEDS = (Need.KERNEL_NAMES,)
THRESHOLDS = {"min_share": 0.1}  # of compute time

_REMOVED = (0.0, 0.35, 0.7)  # judgements, from poor to good: cuDNN has no fast kernel for some filters and strides


def check(scope: Scope, thresholds: Thresholds) -> Outcome:
    if not marked.has_kernel(scope, "torch_depthwise"):
        return Passed("PyTorch's depthwise kernels do not run")
    if scope.stack.vendor != "nvidia" or scope.gpu.tensor_cores is False:
        return Passed("the faster kernels are for NVIDIA's GPUs since Volta")
    slow = marked.kernels(scope, "torch_depthwise") & scope.kernels(lambda kernel: kernel.precision in ("fp16", "bf16"))
    share = scope.share(slow)
    if scope.compute_share(slow) < thresholds["min_share"]:
        return Passed(f"PyTorch's 16-bit depthwise kernels take {percent(share)} of {scope.unit}")
    low, expected, high = (Fix(ops=part * slow * scalable(scope.ops)) for part in _REMOVED)
    return Problem(
        f"Depthwise convolutions run in PyTorch's own kernels and take {percent(share)} of {scope.unit}. With channels "
        "last they go to cuDNN, which is usually faster in 16 bits.",
        share,
        low,
        high,
        [
            Advice(
                "Convert the convolutions' weights to channels last, and time the step before and after.",
                shared_advice.CHANNELS_LAST,
                "For a Conv1d, or a filter that cuDNN has no fast kernel for, this gains nothing.",
                shared_advice.NEW_STRIDES,
            )
        ],
        {"Launches": f"{scope.total(scope.ops.count, slow):,.0f}{scope.per}"},
        slow,
        expected=expected,
        doubt="The gain depends on the kernels that cuDNN has for these filters.",
    )
