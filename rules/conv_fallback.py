"""Convolutions run as im2col and a matrix multiply, the framework's slow path for when cuDNN is off or missing.

The framework unfolds each image into a large matrix and multiplies it, often one image at a time. cuDNN's own
im2col algorithm does not count, and neither does a little unfolding beside real cuDNN convolutions.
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
    for_framework,
    percent,
    plural,
)

TITLE = "Convolutions run without their library"
NEEDS = (Need.KERNEL_NAMES,)
THRESHOLDS = {"min_share": 0.02}  # of compute time, for the unfolding kernels alone

# Judgements.
_LIBRARY_DOMINATES = 5  # times the unfolding's time: cuDNN is on, and the model unfolds for some other reason
_NEIGHBOURS = 2  # operations on either side of an unfolding, among which its multiply lies
# What cuDNN removes: at least of the unfolding, and at most of the multiplies' time and launches.
_LEAST_OF_UNFOLDING = 0.8
_MOST_OF_MULTIPLIES = 0.75
_MOST_OF_MULTIPLY_LAUNCHES = 0.9


def check(scope: Scope, thresholds: Thresholds) -> Outcome:
    unfolding = scope.kernels(lambda kernel: "im2col" in kernel.traits and "cudnn" not in kernel.traits)
    gemm = scope.kernels(lambda kernel: kernel.category == "gemm")
    if (of_compute := scope.compute_share(unfolding)) < thresholds["min_share"] or not gemm.any():
        return Passed(f"im2col kernels take {percent(of_compute)} of compute time")
    library = scope.share(scope.kernels(lambda k: k.category == "conv" and not k.traits & {"im2col", "depthwise"}))
    if library > _LIBRARY_DOMINATES * scope.share(unfolding):
        return Passed("the convolutions run in a library; im2col kernels take little time beside them")
    # 1×1 convolutions need no unfolding, so with no library convolution at all any multiply may be one.
    multiplies = gemm if not library or not scope.device else gemm & _next_to(unfolding)
    both, dnn = unfolding | multiplies, scope.stack.tools.dnn
    return Problem(
        f"Convolutions run as im2col and a matrix multiply{'' if library else f', and no {dnn} convolution appears'}: "
        f"im2col takes {percent(scope.share(unfolding))} of {scope.unit} and the multiplies up to "
        f"{percent(scope.share(multiplies))}.",
        scope.share(both),
        Fix(ops=_LEAST_OF_UNFOLDING * unfolding, launches=_LEAST_OF_UNFOLDING * unfolding),
        Fix(
            ops=unfolding + _MOST_OF_MULTIPLIES * multiplies,
            launches=unfolding + _MOST_OF_MULTIPLY_LAUNCHES * multiplies,
        ),
        [_advice(scope, dnn)],
        {
            "Unfolding": plural(scope.total(scope.ops.count, unfolding), "launch", "launches") + scope.per,
            "Library convolutions": f"{percent(library)} of {scope.unit}" if library else "none",
        },
        both,
        title=f"Convolutions run without {dnn}",
        action=f"turn {dnn} on",
        doubt=f"The gain depends on the algorithms that {dnn} has for these layers.",
    )


def _next_to(ops: np.ndarray) -> np.ndarray:
    """These operations and their neighbours."""
    window = np.ones(2 * _NEIGHBOURS + 1)
    return np.convolve(ops, window, "full")[_NEIGHBOURS:-_NEIGHBOURS] > 0


def _advice(scope: Scope, dnn: str) -> Advice:
    unless = f"{dnn} does not support every case, such as very large tensors, and a model may unfold on purpose."
    caution = f"{dnn} rounds differently and is not always deterministic, which may be why it was switched off."
    return for_framework(
        scope,
        Advice(
            f"Install {dnn}, and use a build of the framework that has it switched on.", unless=unless, caution=caution
        ),
        pytorch=Advice(
            f"Check that {dnn} is installed and that nothing switches it off.",
            "assert torch.backends.cudnn.is_available()\ntorch.backends.cudnn.enabled = True",
            unless,
            caution,
        ),
    )
