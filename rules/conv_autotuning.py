"""Convolution algorithms are benchmarked again in many steps, because the input's size keeps changing.

With cudnn.benchmark, and by default in TensorFlow, each new size starts a search that runs every algorithm for every
layer. A search during warm-up is normal, and counts only if it takes much of the judged time.
"""

from dataclasses import replace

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
    duration,
    find_conv_search,
    for_framework,
    marked,
    percent,
    plural,
    shared_advice,
)

TITLE = "Convolutions are tuned again and again"
ACTION = "stop the search for convolution algorithms"
NEEDS = (Need.KERNEL_NAMES,)
THRESHOLDS = {"min_share": 0.05, "min_first_share": 0.2}
LEADS_OVER = (
    "warmup-overhead",
    "host-sync",
    "allocator-churn",
    "host-stall",
    "step-jitter",
    "short-kernels",
    "layout-conversion",
    "fp32-fallback",
)

# Judgements.
_LEAST_REMOVED = 0.8  # without a search, the library may choose a slower kernel
_SEARCHES_IN_SUMMARY = 10  # each asks once for the free memory
_TRIALS_PER_SEARCH = 3


def check(scope: Scope, thresholds: Thresholds) -> Outcome:
    if not scope.device:
        return _in_summary(scope, thresholds)
    search = find_conv_search(scope)
    if not search:
        return Passed("no convolution algorithms are benchmarked")
    idle = marked.idle_during(scope, search.instants)
    share = scope.share(search.trials) + (scope.stretch.mean_ns(idle) if len(idle) else 0) / max(scope.step_ns, 1)
    if share < thresholds["min_share" if search.recurs else "min_first_share"]:
        return Passed(f"the search for algorithms takes {percent(share)} of {scope.unit}")

    def fix(removed: float) -> Fix:
        trials = removed * search.trials
        return Fix(trials, trials, marked.host_fractions(scope, search.instants, removed))

    summary = f"{scope.stack.tools.dnn}'s search for the fastest algorithms takes {percent(share)} of {scope.unit}"
    if percent(share) != percent(scope.share(search.trials)):  # the verdict quotes the trials alone
        summary += ", idle time included"
    if not search.recurs:
        summary += ". The search runs once for each input size, so it costs little in a longer run with the same sizes."
    elif scope.is_loop:
        hit = scope.stretch.steps_with(scope.ops.start[search.trials])
        summary += (
            f". The search runs in {hit} of {scope.steps.count:,} steps, as happens when the input size keeps changing."
        )
    else:
        summary += ". The search keeps recurring, as happens when the input size keeps changing."
    searches = search.instants & marked.judged_time(scope)
    return Problem(
        summary,
        share,
        fix(_LEAST_REMOVED),
        fix(1.0),
        [_stop_searching(scope)] if search.recurs else [_RECORD_LATER, _stop_searching(scope)],
        {
            "Searches": f"{scope.stretch.count_of(searches.start) / scope.steps.count:.3g}{scope.per}",
            "Timed kernels": plural(scope.total(scope.ops.count, search.trials), "launch", "launches") + scope.per,
        },
        search.trials,
        searches.typical(),
        title=None if search.recurs else "Tuning convolutions fills the capture",
        part_of=[] if search.recurs else ["warmup-overhead"],
        action=None if search.recurs else "record after the search",
    )


_RECORD_LATER = Advice("Run a few steps first, and record only those after them.")


def _in_summary(scope: Scope, thresholds: Thresholds) -> Outcome:
    """Take the host's waits for events as the time of the trials, where the counts of calls fit a search."""
    searches = int(marked.calls(scope, "asks_free_memory").count.sum())
    waits = marked.calls(scope, "waits_for_event")
    convolutions = scope.kernels(lambda kernel: kernel.category == "conv")
    trials, launches = int(waits.count.sum()), scope.total(scope.ops.count, convolutions)
    if searches < _SEARCHES_IN_SUMMARY or not _TRIALS_PER_SEARCH * searches <= trials <= launches:
        return Skipped("the summary lists no calls that show a search", RECORD)
    timed = min(waits.duration.sum() / max(scope.total(scope.ops.duration, convolutions), 1), 1)
    share = timed * scope.share(convolutions)
    if share < thresholds["min_first_share"]:
        return Passed(f"the search for algorithms takes about {percent(share)} of {scope.unit}")
    return Problem(
        f"The calls suggest {plural(searches, 'search', 'searches')} for the fastest convolution algorithms, whose "
        f"trials take {percent(share)} of {scope.unit} or more. A summary cannot show whether they recur.",
        share,
        Fix(),
        Fix(ops=min(2 * timed, 1) * convolutions),  # each rival also runs once before it is timed
        [replace(_stop_searching(scope), unless="If the input's size is fixed, record after the first steps instead.")],
        {"Waits for a timed kernel": f"{trials:,}, {duration(waits.duration.sum())} in all"},
        convolutions,
        title="Convolutions are being tuned",
        basis="inferred",
    )


def _stop_searching(scope: Scope) -> Advice:
    text = "If the input's size varies, switch the search off, or pad the inputs to a few fixed sizes."
    advice = Advice(text, caution=shared_advice.PADDING)
    return for_framework(
        scope,
        advice,
        pytorch=replace(advice, code="torch.backends.cudnn.benchmark = False"),
        tensorflow=replace(advice, code="TF_CUDNN_USE_AUTOTUNE=0 python YOUR_SCRIPT"),
        mxnet=replace(advice, code="MXNET_CUDNN_AUTOTUNE_DEFAULT=0 python YOUR_SCRIPT"),
    )
