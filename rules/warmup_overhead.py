"""Autotuning, JIT compilation and module loading that distort the capture, or that come back in steady steps.

Done once, they say nothing about a long job's speed, and the capture should start after them. If they recur, input
shapes usually keep changing, so that each step is tuned or compiled anew.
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
    Wait,
    buckets,
    capture_commands,
    duration,
    for_framework,
    percent,
    shared_advice,
)

TITLE = "Autotuning and loading"
ACTION = "finish warming up first"
NEEDS = (Need.GPU_WORK,)
THRESHOLDS = {"min_share": 0.05, "min_capture_share": 0.2}

_MIN_RECURRENCES = 2  # steady steps; one may be the end of the warm-up
# Judgements. The least that the fix removes: of the autotuning kernels, and of the idle time while loading.
_LEAST_OF_TUNING = 0.8
_LEAST_OF_LOADING = 0.5
_SPAN_WEIGHT = 0.5  # idle start-up distorts the totals less than autotuning kernels do


def check(scope: Scope, thresholds: Thresholds) -> Outcome:
    tuning = scope.kernels(lambda kernel: "autotune" in kernel.traits)
    device = scope.device
    looping = scope.has_steps and scope.is_loop
    if looping and not (tuning & scope.steady & ~scope.parked).any():
        tuning &= ~scope.steady  # a delay kernel alone in each step is a benchmark's
    # Outside a loop, a CUDA call that is slow for no other reason is creating the context or compiling for it.
    idle = (buckets.LOADING,) if looping else (buckets.LOADING, buckets.OTHER_CALLS)
    tuned, loaded = scope.share(tuning), scope.bucket_share(*idle)
    share = tuned + loaded
    gone = tuning.astype(np.float32)
    low = Fix(ops=_LEAST_OF_TUNING * gone, host=dict.fromkeys(idle, _LEAST_OF_LOADING))
    high = Fix(ops=gone, launches=gone, host=dict.fromkeys(idle, 1.0), releases=Wait.ALLOCATION)
    evidence = {"Autotuning kernels": f"{percent(tuned)} of {scope.unit}"} if tuned else {}
    evidence |= {"Idle while loading": f"{percent(loaded)} of {scope.unit}"} if loaded else {}
    example = scope.stretch.gaps_of(*idle).typical() if device else None

    if device and looping:
        hit = scope.stretch.steps_with(np.append(scope.stretch.gaps_of(*idle).start, scope.ops.start[tuning]))
        if share >= thresholds["min_share"] and hit >= _MIN_RECURRENCES:
            summary = (
                f"Autotuning or module loading comes back in {hit} of {scope.steps.count:,} steady steps and takes "
                f"{percent(share)} of each step."
            )
            return Problem(
                summary,
                share,
                low,
                high,
                [_recurring(scope)],
                evidence,
                tuning,
                example,
                "Autotuning or loading recurs",
            )
        return (
            _set_apart(scope, tuning, thresholds)
            if scope.is_main
            else Passed("autotuning and loading do not recur in this phase's steps")
        )
    little_tuning = tuned < thresholds["min_share"] * scope.bucket_share(*buckets.COMPUTE)
    if little_tuning and loaded < thresholds["min_capture_share"]:
        return Passed(f"autotuning and loading take {percent(share)} of {scope.unit}")
    return Problem(
        f"Autotuning and loading take {percent(share)} of {scope.unit}. That is start-up cost, so this capture says "
        "little about the speed of a long run.",
        share,
        low,
        high,
        [_start_later(scope)],
        evidence,
        tuning,
        example,
        "Start-up distorts the capture",
    )


def _set_apart(scope: Scope, tuning: np.ndarray, thresholds: Thresholds) -> Outcome:
    """The outcome for start-up outside the steps, which costs nothing per step but may dominate the file's totals."""
    lane, steps = scope.lane, scope.steps
    tuned_ns = int(lane.ops.duration[tuning & ~scope.steady].sum())
    loaded_ns = scope.stretch.device.ledger.totals(~steps.judged).get(buckets.LOADING, 0)
    of_span = (tuned_ns + loaded_ns) / max(lane.end_ns - lane.start_ns, 1)
    of_busy = tuned_ns / max(scope.stretch.device.ledger.busy_ns, 1)
    if max(_SPAN_WEIGHT * of_span, of_busy) < thresholds["min_capture_share"]:
        return Passed("start-up and warm-up lie outside the steady steps")
    return Problem(
        f"Autotuning and loading take {percent(of_span)} of the capture. They are left out of the steps and cost "
        "little in a long run, but they distort the file's totals.",
        0.0,
        Fix(),
        Fix(),
        [_start_later(scope)],
        {"Autotuning kernels": duration(tuned_ns), "Idle while loading": duration(loaded_ns)},
        example=(lane.start_ns, int(steps.edges[np.argmax(steps.judged)])),
        title="Start-up distorts the capture",
        severity="low",
    )


def _start_later(scope: Scope) -> Advice:
    text = "Run a few steps first and record only those after them."
    cache = " (CUDA_CACHE_MAXSIZE)" if scope.stack.tools.runtime == "CUDA" else ""
    unless = f"If the job really is this short, cache the compiled code{cache} or switch autotuning off."
    if scope.framework == "pytorch" and not scope.stack.tools.recorder:
        text += " Call torch.cuda.profiler.start() where the recording should begin."
        return Advice(text, capture_commands.RECORD_FROM_PROFILER_START, unless)
    return Advice(text, capture_commands.RECORD_LATE, unless)


def _recurring(scope: Scope) -> Advice:
    text = "Pad or bucket inputs to a few fixed shapes, so that each is tuned and compiled once."
    or_no_search = f"{text} If shapes must vary, switch {scope.stack.tools.dnn}'s search off."
    return for_framework(
        scope,
        Advice(f"{text} Load modules once, outside the loop.", caution=shared_advice.PADDING),
        pytorch=Advice(or_no_search, "torch.backends.cudnn.benchmark = False", caution=shared_advice.PADDING),
        tensorflow=Advice(or_no_search, "TF_CUDNN_USE_AUTOTUNE=0 python YOUR_SCRIPT", caution=shared_advice.PADDING),
        jax=Advice(
            text,
            'jax.config.update("jax_log_compiles", True)  # shows each recompilation',
            caution=shared_advice.PADDING,
        ),
    )
