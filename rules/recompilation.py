"""The GPU waits while the host compiles: again and again in the loop, or for much of a short capture.

torch.compile, XLA and Triton compile a function anew for each new shape or Python value. Their ranges show it, and so
do pauses that end in linking or loading a module. A first compilation outside the judged steps does not count.
"""

from dataclasses import replace

from traceanalyzer.rulekit import (
    RECORD,
    Advice,
    Fix,
    Outcome,
    Passed,
    Problem,
    Scope,
    Skipped,
    Thresholds,
    compiling_share,
    duration,
    find_compiling,
    for_framework,
    marked,
    percent,
    shared_advice,
    times,
)

TITLE = "Code is compiled again and again"
ACTION = "stop the recompilation"
THRESHOLDS = {"min_share": 0.05, "min_first_share": 0.2}
LEADS_OVER = ("host-stall", "input-stall", "host-sync", "warmup-overhead", "step-jitter", "short-kernels")

_LEAST_REMOVED = 0.7  # a judgement: dynamic shapes or a cache still leave a few compilations


def check(scope: Scope, thresholds: Thresholds) -> Outcome:
    if not scope.device:
        return _in_summary(scope, thresholds)
    compiling = find_compiling(scope)
    if not compiling:
        return Passed("the trace shows no compilation")
    idle, share = marked.idle_during(scope, compiling.instants), compiling_share(scope)
    if share < thresholds["min_share" if compiling.recurs else "min_first_share"]:
        return Passed(f"the GPU waits for a compiler for {percent(share)} of {scope.unit}")

    judged = compiling.instants & marked.judged_time(scope)
    sign = "the compiler's own ranges or functions" if compiling.is_named else "pauses that end in loading a module"
    count, total_ns = scope.stretch.count_of(judged.start), scope.stretch.mean_ns(judged) * scope.steps.count
    evidence = {"Compiling": f"{times(count)}, {duration(total_ns)} in all", "Shown by": sign}
    compiles = "compiles" if compiling.is_named else "likely compiles"
    summary = f"The GPU is idle for {percent(share)} of {scope.unit} while the host {compiles}"
    if not compiling.recurs:
        summary += ". This looks like each function's first compilation, which happens only once in a longer run."
    elif scope.is_loop:
        hit = scope.stretch.steps_with(idle.start)
        summary += f" again, in {hit} of {scope.steps.count:,} steps. Usually a shape or a Python value keeps changing."
    else:
        summary += " again. Usually a shape or a Python value keeps changing."
    if not compiling.is_named:
        summary += " Each such pause ends in linking or loading a module."
    high = Fix(host=marked.host_fractions(scope, compiling.instants))
    if not compiling.is_named:
        # These pauses are the launching thread's own, so all of their idle time goes. The replay would keep those
        # that end with a helper thread's upload, as XLA's do.
        high = replace(high, fixed_ns=max(share - scope.best_gain(high), 0) * scope.step_ns)
    return Problem(
        summary,
        share,
        replace(high, portion=_LEAST_REMOVED),
        high,
        [_stop_recompiling(scope) if compiling.recurs else _compile_once(scope)],
        evidence,
        example=idle.typical(),
        title=None if compiling.recurs else "Compiling fills the capture",
        action=None if compiling.recurs else "compile before you record",
        basis="observed" if compiling.is_named else "inferred",
    )


def _in_summary(scope: Scope, thresholds: Thresholds) -> Outcome:
    """Report the compiler's ranges without a price, since a summary shows neither steps nor idle time."""
    compilations = marked.ranges(scope, "compiles_function")
    compiling_ns = int(compilations.duration.sum())
    if not compiling_ns:
        return Skipped("the summary lists no compiler ranges", RECORD)
    if compiling_ns < thresholds["min_first_share"] * scope.step_ns:
        return Passed(f"compiling takes {duration(compiling_ns)}")
    recurs = len(marked.ranges(scope, "recompiled_region")) > 0
    return Problem(
        f"The host compiled {times(compilations.count.sum())} for {duration(compiling_ns)}; GPU time is "
        f"{duration(scope.step_ns)}. "
        + (
            "One function was compiled three times or more." if recurs else "A summary cannot show whether that recurs."
        ),
        0.0,
        Fix(),
        Fix(),
        [_stop_recompiling(scope)] if recurs else [_compile_once(scope), _stop_recompiling(scope)],
        {"Compiling": duration(compiling_ns)},
        title=None if recurs else "Compiling fills the capture",
        severity="high" if recurs else "medium",
    )


def _stop_recompiling(scope: Scope) -> Advice:
    pad = "pad the inputs to a few fixed shapes"
    uses_dynamo = len(marked.ranges(scope, "compiled_region")) or len(marked.ranges(scope, "compiles_function"))
    other = Advice(
        f"Compile each kernel once and keep it. Pass values that change as arguments, not as constants, and {pad}.",
        caution=shared_advice.PADDING,
    )
    return for_framework(
        scope,
        other,
        pytorch=Advice(
            "Have PyTorch print why it recompiles. If sizes change, compile with dynamic=True, or "
            f"{pad}. If a Python number changes, pass it as a tensor.",
            "TORCH_LOGS=recompiles python YOUR_SCRIPT",
            caution=shared_advice.PADDING,
        )
        if uses_dynamo
        else other,
        jax=Advice(
            f"Have JAX print why it recompiles. Call jax.jit once, outside the loop, and {pad}.",
            "JAX_EXPLAIN_CACHE_MISSES=1 python YOUR_SCRIPT",
            caution=shared_advice.PADDING,
        ),
    )


def _compile_once(scope: Scope) -> Advice:
    text = "Run a few steps first, and record only those after them. If the job really is this short, "
    return for_framework(
        scope,
        Advice(f"{text}keep the compiler's cache from one run to the next."),
        pytorch=Advice(f"{text}do without torch.compile, or keep its cache (TORCHINDUCTOR_CACHE_DIR) between runs."),
        jax=Advice(
            f"{text}keep the compiled code between runs.",
            "JAX_COMPILATION_CACHE_DIR=YOUR_FOLDER JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS=0 python YOUR_SCRIPT",
        ),
    )
