"""Double-precision kernels on a GPU that is slow at double precision.

GeForce, workstation and inference GPUs run fp64 at 1/32 or 1/64 of their fp32 rate. In machine learning it is usually
an accident, from NumPy's default type. On data-centre GPUs with fast fp64 the rule stays quiet.
Nsight Compute's counters take precedence over a kernel's name. They also reveal a stray constant such as 0.5 in
code that otherwise uses floats.
"""

from traceanalyzer.rulekit import (
    MATRIX_CATEGORIES,
    NEXT_LIMIT,
    RECORD,
    WARP,
    Advice,
    Fix,
    KernelCounters,
    Mask,
    Need,
    Outcome,
    Passed,
    Problem,
    Scope,
    Skipped,
    Thresholds,
    capture_commands,
    for_framework,
    forecast_of,
    headroom,
    leading_kernels,
    percent,
    rows_of,
)

TITLE = "Double precision on a GPU that is slow at it"
ACTION = "compute in fp32"
NEEDS = (Need.KERNEL_NAMES,)
JUDGES_SINGLE_KERNELS = True
THRESHOLDS = {"min_share": 0.05, "max_rate": 0.125}  # the share is of compute time; the rate is fp64's over fp32's

# Judgements of the least that fp32 removes: of any fp64 kernel's time, and in addition of a matrix kernel's.
_LEAST_REMOVED = 0.35
_MORE_OF_MATRIX = 0.4
_HALF_THE_BYTES = 0.5
_FP32_SHORTFALL = 2  # a product reaches nearly all of so low a peak, and about half of the fp32 one
_LEADS = 0.9  # of the busiest part of the GPU: the two figures are taken over slightly different times

_NO_COUNTERS = "The gain depends on whether compute or memory limits these kernels. GPU metrics would show which."


def check(scope: Scope, thresholds: Thresholds) -> Outcome:
    measured = {it: it.launches.counters for it in leading_kernels(scope) if it.launches.counters}
    measured = {kernel: counters for kernel, counters in measured.items() if counters.fp64 is not None}
    limited = {kernel: counters for kernel, counters in measured.items() if _is_limited_by_fp64(counters)}
    named = scope.kernels(lambda kernel: kernel.precision == "fp64") & ~rows_of(scope, measured)
    too_small = named & _too_few_threads(scope)
    named &= ~too_small
    tiny = ", apart from launches too small for that to matter" if too_small.any() else ""
    double = named | rows_of(scope, limited)
    share = scope.share(double)
    rate = scope.gpu.fp64_ratio or next((1 / it.fp64_slowdown for it in limited.values() if it.fp64_slowdown), None)
    if scope.compute_share(double) < thresholds["min_share"]:
        if scope.trace.is_kernel_report and not measured:
            return Skipped("the file has no counter of the fp64 pipeline", capture_commands.NCU_ALL_KERNELS)
        return Passed(
            f"kernels known to be {'limited by ' * bool(measured)}fp64 take {percent(share)} of {scope.unit}{tiny}"
        )
    if rate is None:
        return Skipped("fp64 kernels run, but the file does not say on which GPU", RECORD)
    gpu = scope.gpu.name or "this GPU"
    if rate > thresholds["max_rate"]:
        return Passed(f"{gpu} is fast at fp64")
    by_counters = forecast_of(scope, {kernel: _gain(counters, rate) for kernel, counters in limited.items()})
    evidence = {"fp64 rate": f"1/{1 / rate:.0f} of fp32"}
    if limited:
        evidence["fp64 pipeline busy"] = percent(next(iter(limited.values())).fp64 or 0)
    # Matrix work is limited by arithmetic. Other kernels may be limited by memory, where fp32 only halves the bytes.
    matrix = named & scope.kernels(lambda kernel: kernel.category in MATRIX_CATEGORIES and "gemv" not in kernel.traits)
    return Problem(
        f"Double-precision kernels take {percent(share)} of {scope.unit}, and {gpu} runs fp64 at "
        f"1/{1 / rate:.0f} of its fp32 rate.",
        share,
        Fix(ops=_LEAST_REMOVED * named + _MORE_OF_MATRIX * matrix) | by_counters.low,
        Fix(ops=(1 - rate) * named) | by_counters.high,
        [_advice(scope)],
        evidence,
        double,
        expected=Fix(ops=_HALF_THE_BYTES * (named & ~matrix) + (1 - _FP32_SHORTFALL * rate) * matrix)
        | by_counters.expected,
        doubt=_NO_COUNTERS if scope.share(named) > share / 2 else NEXT_LIMIT,
    )


def _too_few_threads(scope: Scope) -> Mask:
    """Find the launches with fewer warps than the GPU has SMs. They wait on latency, whatever their precision."""
    ops = scope.ops
    threads = ops.blocks.astype(float) * ops.threads
    return (ops.blocks > 0) & (ops.threads > 0) & (threads < WARP * (scope.gpu.sm_count or 0))


def _advice(scope: Scope) -> Advice:
    """Advise converting doubles alone: a cast of every array would change large integers and complex numbers."""
    unless = "A job that needs fp64 needs a GPU that is fast at it, such as an A100 or H100."
    caution = "fp32 keeps about seven digits. Compare the results, and keep fp64 where they need it."
    from_numpy = "Convert data that comes from NumPy, which defaults to float64."
    return for_framework(
        scope,
        Advice("Use 32-bit floats: in the data, in constants (1.0f) and in math functions.", None, unless, caution),
        pytorch=Advice(from_numpy, "x = x.float() if x.dtype == torch.float64 else x", unless, caution),
        tensorflow=Advice(from_numpy, "x = tf.cast(x, tf.float32) if x.dtype == tf.float64 else x", unless, caution),
        jax=Advice(
            "Convert the float64 arrays, and create new ones as float32.",
            "single = lambda a: a.astype(jnp.float32) if a.dtype == jnp.float64 else a\n"
            "params, x = jax.tree.map(single, (params, x))",
            unless,
            f"{caution} Switching jax_enable_x64 off would also cut integers to 32 bits.",
        ),
    )


def _is_limited_by_fp64(counters: KernelCounters) -> bool:
    return bool(counters.fp64 and counters.fp64 >= _LEADS * max(counters.compute or 0, counters.memory or 0))


def _gain(counters: KernelCounters, rate: float) -> headroom.Gain:
    """Estimate the gain from fp32. The instruction count stays the same, and the data may be in floats already."""
    others = max(counters.issue or 0.0, counters.memory or 0.0)
    return headroom.less_waste(counters, counters.fp64 or 0.0, 1 - rate, next_limit=others)
