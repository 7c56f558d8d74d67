"""Matrix multiplies and convolutions that run on ordinary cores although the GPU has tensor cores.

Either the whole job is fp32 and needs mixed precision (or TF32), or it is a mixed-precision job in which some layers
fall back. TF32 runs on tensor cores and does not count. Nor do fp64, matrix-vector products and depthwise
convolutions, which tensor cores cannot help. If the file names no GPU, a tensor-core kernel proves that the GPU has
them, and a kernel built for Volta or later makes that likely. AMD calls its tensor cores matrix cores.
"""

from traceanalyzer.rulekit import (
    RECORD,
    Advice,
    Fix,
    Need,
    Outcome,
    Passed,
    Problem,
    Scope,
    Skipped,
    Thresholds,
    find_conv_search,
    measure_precision,
    noticeable,
    percent,
    precision_advice,
    shared_advice,
)

TITLE = "Matrix work on ordinary cores"
NEEDS = (Need.KERNEL_NAMES,)
THRESHOLDS = {"min_share": noticeable.FP32_FALLBACKS}  # of compute time
YIELDS_TO = ("conv-fallback",)

# Judgements.
_ONE_PERCENT = 0.01
_MOSTLY_CONVOLUTIONS = 0.7  # of the time on ordinary cores
_FEW_CONVOLUTIONS = 0.3
_LEAST_OF_FALLBACK = 0.25  # of those kernels' time: some layers have no kernel for tensor cores

_DOUBT = "The gain depends on the 16-bit kernels that the libraries have for these shapes."


def check(scope: Scope, thresholds: Thresholds) -> Outcome:
    gpu, precision, cores = scope.gpu, measure_precision(scope), scope.stack.tools.matrix_cores
    if gpu.tensor_cores is False:
        return Passed(f"{gpu.name or 'this GPU'} has no {cores}")
    ordinary = precision.ordinary
    if (of_compute := scope.compute_share(ordinary)) < thresholds["min_share"]:
        return Passed(f"matrix work on ordinary cores takes {percent(of_compute)} of compute time")
    on_tensor_cores = scope.kernels(lambda kernel: kernel.tensor_core)
    if gpu.tensor_cores:
        proof, doubt = f"{gpu.name or 'this GPU'} has them", ""
    elif on_tensor_cores.any():
        proof, doubt = "the file names no known GPU, but other kernels in it run on them", ""
    elif precision.tensor_cores_are_likely:
        proof = "likely: the file names no known GPU, but its kernels were built for Volta or later"
        doubt = f" The file names no GPU, but the kernels' names suggest that it has {cores}."
    else:
        return Skipped(f"the file does not show whether the GPU has {cores}", RECORD)

    share, tensor = scope.share(ordinary), scope.share(on_tensor_cores)
    evidence = {
        "On ordinary cores": f"{percent(share)} of {scope.unit}",
        f"On {cores}": percent(tensor),
        cores.capitalize(): proof,
    }
    if precision.is_mixed:
        limit = 1 / max(1 - tensor, _ONE_PERCENT)
        evidence["Limit"] = f"until this is fixed, even infinitely fast {cores} would give only a {limit:.1f}× speedup"
        return Problem(
            f"The job uses 16-bit precision, but matrix work that takes {percent(share)} of {scope.unit} falls back "
            f"to ordinary cores ({percent(tensor)} is on {cores}).{doubt}",
            share,
            Fix(ops=_LEAST_OF_FALLBACK * ordinary),
            precision.of_layers(ordinary).high,
            [_fallback_advice(scope)],
            evidence,
            ordinary,
            title=f"Some layers fall back from the {cores}",
            action=f"move those layers to {cores}",
            doubt=f"The trace does not show which of these layers can move to {cores}.",
        )
    conv = scope.kernels(lambda kernel: kernel.category == "conv")
    # Where TF32 is on already, cuDNN has no such kernel for these layers.
    has_tf32 = (conv & scope.kernels(lambda kernel: kernel.precision == "tf32")).any()
    lacks_tf32_kernels = has_tf32 and scope.share(ordinary & conv) > _MOSTLY_CONVOLUTIONS * share
    forecast = precision.whole_job if precision.mostly_ordinary else precision.of_layers(ordinary)
    return Problem(
        f"Matrix work in fp32 on ordinary cores takes {percent(share)} of {scope.unit}"
        + (f"; another {percent(tensor)} is on {cores}." if tensor >= _ONE_PERCENT else f"; the {cores} are unused.")
        + doubt,
        share,
        forecast.low,
        forecast.high,
        precision_advice(scope, or_tf32=not lacks_tf32_kernels),
        evidence,
        ordinary,
        title=f"fp32 matrix work does not use the {cores}",
        part_of=[] if precision.mostly_ordinary else ["mixed-precision"],
        expected=forecast.expected,
        action="use mixed precision",
        doubt=_DOUBT if scope.device else None,
    )


def _fallback_advice(scope: Scope) -> Advice:
    searches = find_conv_search(scope) is not None
    search = "" if searches else f" Let {scope.stack.tools.dnn} search for a faster algorithm."
    text = (
        "Find the layers behind these kernels. Check that they run in 16 bits, and use channels last for convolutions."
        f"{search}"
    )
    is_nvidia = scope.stack.vendor == "nvidia"
    if is_nvidia:
        text += " With cuDNN 7 or cuBLAS 10, also make channel counts and matrix sizes multiples of 8, or upgrade."
    unless = (
        "A first convolution with 3 input channels, and layers kept in fp32 on purpose, will stay on ordinary cores."
    )
    code = f"torch.backends.cudnn.benchmark = True  # only if input shapes are fixed\n{shared_advice.CHANNELS_LAST}"
    ordinary = measure_precision(scope).ordinary
    convolutions = ordinary & scope.kernels(lambda kernel: kernel.category == "conv")
    if scope.share(convolutions) < _FEW_CONVOLUTIONS * scope.share(ordinary):
        text = (
            "Find the layers behind these kernels and run them in 16 bits: look for code outside the mixed-precision "
            "region and for casts to float."
        )
        if is_nvidia:
            text += " With cuBLAS 10 and older, also make matrix sizes multiples of 8."
        return Advice(text, caution=shared_advice.FEWER_BITS)
    if scope.framework == "pytorch" and not scope.stack.engine:
        code = shared_advice.CHANNELS_LAST if searches else code
        return Advice(text, code, unless, f"{shared_advice.NEW_STRIDES} {shared_advice.FEWER_BITS}")
    return Advice(text, None, unless, shared_advice.FEWER_BITS)
