"""A job in fp32 or TF32 whose time is in matrix work or attention.

In 16 bits, tensor cores have twice the rate of TF32 and memory moves half the bytes. The gain allows for the casts and
launches that autocast adds, so a launch-bound job gains little. Where most of that work runs on ordinary
cores, fp32-fallback leads and this is shown under it.
"""

from traceanalyzer.rulekit import (
    RECORD,
    Need,
    Outcome,
    Passed,
    Problem,
    Scope,
    Skipped,
    Thresholds,
    measure_precision,
    percent,
    precision_advice,
)

TITLE = "Matrix work in 32 bits"
ACTION = "use mixed precision"
NEEDS = (Need.KERNEL_NAMES,)
THRESHOLDS = {"min_share": 0.2, "min_saving": 0.05}  # the share is of compute time
YIELDS_TO = ("conv-fallback",)

_DOUBT = "The gain depends on the 16-bit kernels that the libraries have for these shapes."
_WORTH_NAMING = 0.05  # of the step


def check(scope: Scope, thresholds: Thresholds) -> Outcome:
    gpu, precision, cores = scope.gpu, measure_precision(scope), scope.stack.tools.matrix_cores
    if gpu.tensor_cores is False:
        return Passed(f"{gpu.name or 'this GPU'} has no {cores}")
    # A job that is in 16 bits already leaves the layers on ordinary cores to fp32-fallback.
    wide = precision.wide & ~precision.ordinary if precision.is_mixed else precision.wide
    if (of_compute := scope.compute_share(wide)) < thresholds["min_share"]:
        return Passed(f"libraries' matrix work in fp32 or TF32 takes {percent(of_compute)} of compute time")
    if not precision.tensor_cores_are_likely:
        return Skipped(f"the file does not show whether the GPU has {cores}", RECORD)

    attention = scope.kernels(lambda kernel: kernel.category == "attention")
    tf32 = scope.kernels(lambda kernel: kernel.precision == "tf32")
    parts = {
        "fp32 attention": scope.share(wide & attention),
        "TF32 matmuls and convolutions": scope.share(wide & ~attention & tf32),
        "fp32 matmuls and convolutions": scope.share(wide & ~attention & ~tf32),
    }
    share, largest = scope.share(wide), max(parts, key=parts.__getitem__)
    forecast = precision.of_layers(wide) if precision.is_mixed else precision.whole_job
    opening = "Part of the job is in 16 bits, but matrix" if precision.is_mixed else "Nothing runs in 16 bits: matrix"
    return Problem(
        f"{opening} work in fp32 or TF32 takes {percent(share)} of {scope.unit}, mostly as {largest}.",
        share,
        forecast.low,
        forecast.high,
        precision_advice(scope, or_tf32=False),
        {name: f"{percent(part)} of {scope.unit}" for name, part in parts.items() if part >= _WORTH_NAMING},
        wide,
        part_of=["fp32-fallback"] if precision.mostly_ordinary and not precision.is_mixed else [],
        expected=forecast.expected,
        doubt=_DOUBT if scope.device else None,
    )
