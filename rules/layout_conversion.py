"""Kernels that only convert tensors between NCHW and NHWC take a real share of the GPU's work.

Tensor cores want channels last (NHWC). Given NCHW tensors, cuDNN converts each input before a convolution and each
output after it. Keeping the whole model in one layout removes the conversions. Only kernels whose own name is a
conversion count; a convolution that mentions a layout does not.
"""

from collections import Counter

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
    marks,
    noticeable,
    percent,
    plural,
    shared_advice,
    top_kernels,
)

TITLE = "Layout conversions"
ACTION = "use one tensor layout"
NEEDS = (Need.KERNEL_NAMES,)
THRESHOLDS = {"min_share": noticeable.LAYOUT_CONVERSIONS}  # of compute time

# Judgements. The least that one layout removes of the conversions' time and launches.
_LEAST_OF_TIME = 0.6
_LEAST_OF_LAUNCHES = 0.5
_INNER = 0.9  # of the conversions lie between layers and go; those at the model's ends stay
_MOST_NHWC_GAIN = 0.15  # of the convolutions' and norms' own time
_LISTED_CONVOLUTIONS = 3
_SHORTENED_NAMES = 20  # shortening is slow, so only the costliest names are merged

_CONVERTS_BACK = "An operator without NHWC support, such as some GroupNorm and InstanceNorm versions, converts back."
_REORDER = "Also reorder the inputs and any saved weights, and update axis arguments, as in batch norm."


def check(scope: Scope, thresholds: Thresholds) -> Outcome:
    conversions = scope.kernels(lambda kernel: kernel.category == "layout")
    if (of_compute := scope.compute_share(conversions)) < thresholds["min_share"]:
        return Passed(f"conversions take {percent(of_compute)} of compute time")
    share, calls = scope.share(conversions), scope.total(scope.ops.count, conversions)
    evidence = {
        "Conversions": f"{plural(calls, 'launch', 'launches')}{scope.per}, {percent(of_compute)} of compute time"
    }
    if served := _served(scope, conversions):
        evidence["Convolutions served" if scope.device else "Convolutions likely served"] = ", ".join(served)
    # Weights are reordered whatever the layout of the data, and TensorRT's reformat may be a mere cast.
    certain = conversions & ~scope.kernels(lambda kernel: kernel.traits & {"filter-layout", "maybe-cast"})
    # Convolutions and batch norm often have faster NHWC kernels as well.
    helped = scope.kernels(lambda kernel: kernel.category in ("conv", "norm")) * min(_MOST_NHWC_GAIN, of_compute)
    return Problem(
        f"Converting tensors between NCHW and NHWC takes {percent(share)} of {scope.unit}, and computes nothing.",
        share,
        Fix(ops=np.float32(_LEAST_OF_TIME) * certain, launches=np.float32(_LEAST_OF_LAUNCHES) * certain),
        Fix(ops=conversions + helped, launches=conversions.astype(np.float32)),
        [_advice(scope)],
        evidence,
        conversions,
        expected=Fix(ops=_INNER * certain + helped / 2, launches=np.float32(_INNER) * certain),
    )


def _served(scope: Scope, conversions: np.ndarray) -> list[str]:
    """Name the convolutions next to the conversions. A summary has no order, so name those on tensor cores."""
    convolutions = scope.kernels(lambda kernel: kernel.category == "conv")
    if not scope.device:
        on_tensor_cores = convolutions & scope.kernels(lambda kernel: kernel.tensor_core)
        likely = on_tensor_cores if on_tensor_cores.any() else convolutions
        return [kernel.short_name for kernel in top_kernels(scope, likely, _LISTED_CONVOLUTIONS)]
    ops = scope.ops
    candidates, rows = np.flatnonzero(convolutions), np.flatnonzero(conversions & scope.steady)
    if not len(candidates):
        return []
    at = np.searchsorted(candidates, rows)
    before, after = candidates[np.maximum(at - 1, 0)], candidates[np.minimum(at, len(candidates) - 1)]
    outputs = marks.found_in(ops.names, marks.of_kernel("to_nchw"))[ops.name[rows]]
    inputs = marks.found_in(ops.names, marks.of_kernel("to_nhwc"))[ops.name[rows]]
    serves_previous = outputs | (~inputs & (rows - before < after - rows))
    nearest = np.where(serves_previous, before, after)
    time = np.bincount(ops.name[nearest], ops.duration[rows], len(ops.names))
    by_name: Counter[str] = Counter()
    for code in np.lexsort((scope.catalog.alphabetical, -time))[:_SHORTENED_NAMES]:
        by_name[scope.catalog.short_name(code)] += int(time[code])
    return [name for name, ns in by_name.most_common(_LISTED_CONVOLUTIONS) if ns]


def _advice(scope: Scope) -> Advice:
    dnn, cores = scope.stack.tools.dnn, scope.stack.tools.matrix_cores
    tensor_cores_used = scope.kernels(lambda kernel: kernel.category == "conv" and kernel.tensor_core).any()
    if scope.stack.engine == "tensorrt":
        return Advice(
            "Give the engine its inputs and outputs in the format and precision that its layers use, and keep "
            "neighbouring layers in one precision, so that TensorRT need not reformat between them.",
            unless="A plugin that supports one format only forces a reformat on each side of it.",
            caution="The code that fills and reads the engine's buffers must use their new format and type.",
        )
    if scope.framework == "tensorflow" and not tensor_cores_used:
        return Advice(
            f"These convolutions run on ordinary cores, where {dnn} works in NCHW, so TensorFlow transposes around "
            "each. Build the model channels first.",
            'tf.keras.backend.set_image_data_format("channels_first")',
            f"With mixed precision on a GPU that has {cores}, channels_last is the faster layout.",
            _REORDER,
        )
    if not tensor_cores_used:
        return Advice(
            f"Keep tensors in one layout through the whole model. These convolutions do not use {cores}, and on "
            "ordinary cores NCHW is usually the faster one.",
            unless=f"With mixed precision on a GPU that has {cores}, choose NHWC (channels last) instead.",
            caution=_REORDER,
        )
    return for_framework(
        scope,
        Advice(
            f"Keep tensors in NHWC through the whole model: use NHWC descriptors for every {dnn} call.",
            unless=_CONVERTS_BACK,
            caution=_REORDER,
        ),
        pytorch=Advice(
            "Convert the convolutions' weights to channels last before you create the optimizer.",
            shared_advice.CHANNELS_LAST,
            _CONVERTS_BACK,
            shared_advice.NEW_STRIDES,
        ),
        tensorflow=Advice(
            "Build the model channels last.",
            'tf.keras.backend.set_image_data_format("channels_last")',
            "TensorFlow reorders the filters of each convolution in either layout.",
            _REORDER,
        ),
        jax=Advice(
            "Put the whole model in one jit, so that XLA chooses the layouts.",
            shared_advice.JIT,
            caution=shared_advice.FIXED_BY_JIT,
        ),
    )
