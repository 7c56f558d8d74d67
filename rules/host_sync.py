"""Blocking calls that leave the GPU idle.

While the host synchronizes, polls or reads a value, it launches nothing. The GPU's queue drains, and it then waits
for the host to catch up. The cost is that idle time, found by replaying the steps without the waits. A long blocking
call is harmless as long as the GPU stays busy.
"""

from collections import Counter

import numpy as np

from traceanalyzer.rulekit import (
    UNKNOWN,
    Advice,
    Fix,
    Need,
    Outcome,
    Passed,
    Problem,
    Scope,
    Skipped,
    Thresholds,
    Wait,
    buckets,
    distinct,
    for_framework,
    marks,
    measure_syncs,
    noticeable,
    percent,
    runtime_advice,
    shared_advice,
    times,
)

TITLE = "Blocking calls leave the GPU idle"
ACTION = "stop waiting for the GPU"
NEEDS = (Need.CALLS,)
THRESHOLDS = {"min_share": noticeable.SYNCS, "min_saving": 0.06, "min_calls": noticeable.SYNC_COUNT}
YIELDS_TO = (
    "input-stall",
    "heavy-htod",
    "heavy-dtoh",
    "round-trip",
    "pageable-copy",
    "allocator-churn",
    "warmup-overhead",
    "unified-memory",
)

_LEAST_GAINED = 0.4  # of the gain without any sync; a judgement, since some of them have to stay
_LISTED_CALLS = 3
_MOSTLY = 0.5
_RANGE_NAME_LENGTH = 60
_POLLING = Advice(
    "The host polls until the GPU has finished, which costs as much as a blocking call. Queue the next work before "
    "you poll. To order two streams, make one wait for the other's event, which does not block the host.",
    unless="A wait has to stay if the next launch depends on the result.",
    caution=shared_advice.KEEP_WAIT,
)
_OVERLAP_HOST_WORK = Advice(
    "Queue the next GPU work before the host starts its own, or do the host's work less often or in another thread.",
    unless="The next launch may need its result.",
    caution=shared_advice.COPY_FOR_THREAD,
)


def check(scope: Scope, thresholds: Thresholds) -> Outcome:
    if (syncs := measure_syncs(scope)) is None:
        return Skipped("the trace has too many operations and no repeating step")
    if not len(syncs):
        return Passed("the host never waits for the GPU in a steady step")
    # Without a loop, the work after a wait usually needs its result.
    if not scope.is_loop and len(syncs) < thresholds["min_calls"]:
        return Passed("there are only a few blocking calls")
    if (share := syncs.share) < thresholds["min_share"]:
        return Passed(f"blocking calls leave the GPU idle for {percent(share)} of {scope.unit}")
    if scope.host.pauses_fill(share) and scope.host.has_slow_task:
        return Passed("the GPU is idle after blocking calls because slow host work follows them")

    lane, steps = scope.lane, syncs.steps
    # A read is often a copy call and then a sync, both waiting for the same operation.
    count = times(len(np.unique(syncs.op)) / steps)
    calls = syncs.call
    codes, counts = np.unique(lane.calls.name[calls[calls != UNKNOWN]], return_counts=True)
    names = Counter({lane.calls.names[code]: n for code, n in zip(codes, counts, strict=True)})
    names[f"a wait outside {scope.stack.tools.runtime}"] = int((calls == UNKNOWN).sum())
    ranked = sorted((+names).items(), key=lambda item: (-item[1], item[0]))[:_LISTED_CALLS]
    evidence = {"Waits": ", ".join(f"{name} ({n / steps:.3g}{scope.per})" for name, n in ranked)}
    if inside := scope.enclosing_range(syncs.start, syncs.end):
        evidence["Inside the range"] = inside
    if caller := scope.host.caller(syncs.start, syncs.end):
        evidence["Called from"] = caller
    gaps = scope.stretch.gaps
    after = np.unique(np.minimum(np.searchsorted(gaps.end, syncs.end), len(gaps.end) - 1))
    by_length = after[np.argsort(gaps.end[after] - gaps.start[after], kind="stable")]
    upper_quartile = by_length[len(by_length) * 3 // 4]  # a clear example, but no outlier
    then = _meanwhile(scope, share) if (calls != UNKNOWN).mean() > _MOSTLY else ""  # or else the pauses are the waits
    advice = [_POLLING if marks.of_function("query").search(ranked[0][0]) else _advice(scope)]
    if then and advice[0] is not _POLLING and not scope.stack.serves:
        advice.insert(0, _OVERLAP_HOST_WORK)
    return Problem(
        f"The host stops to wait for the GPU {count}{scope.per}. The GPU then has nothing queued, which leaves it "
        f"idle for {percent(share)} of {scope.unit}{then}.",
        share,
        Fix(releases=Wait.SYNC, portion=_LEAST_GAINED),
        syncs.removal,
        advice,
        evidence,
        example=(int(gaps.start[upper_quartile]), int(gaps.end[upper_quartile])),
        doubt="The trace does not show which of these waits the program needs.",
    )


def _meanwhile(scope: Scope, share: float) -> str:
    """What the host does in the idle time, where long pauses fill it."""
    if not scope.host.pauses_fill(share):
        return ""
    main = scope.host.main_activity(buckets.HOST)
    places = scope.places.of_fix(Fix(host={buckets.HOST: 1.0})) if scope.places else ()
    if inside := [place.name for place in places if place.kind == "range" and place.share > _MOSTLY]:
        doing = f"is {main.activity.label}" if main else "works"
        return f" while the host {doing} in the range “{inside[0][:_RANGE_NAME_LENGTH].rstrip(' #')}”"
    return f" while the host is {main.name}" if main else ""


def _advice(scope: Scope) -> Advice:
    unless = "A wait has to stay if the next launch depends on the value, or if it is there to time a benchmark."
    text = "Queue more work before waiting, and read results only every few iterations."
    caution = f"{shared_advice.KEEP_WAIT} If you test for convergence less often, the loop stops later."
    between_streams = (
        f"Order streams with {scope.stack.tools.runtime.lower()}StreamWaitEvent, which does not block the host."
    )
    has_streams = len(distinct(scope.ops.stream[scope.steady])) > 1
    in_order = "Kernels on one stream run in order without any wait between them."
    return for_framework(
        scope,
        Advice(text, None, unless, caution),
        **runtime_advice.FEWER_WAITS,
        native=Advice(f"{text} {between_streams if has_streams else in_order}", None, unless, caution),
        pytorch=Advice(
            "Keep values on the GPU and read them rarely. These all wait for the GPU: .item(), .cpu(), nonzero(), "
            "printing a tensor, branching on one, and a blocking .to(device).",
            'torch.cuda.set_sync_debug_mode("warn")  # names each line that waits'
            + ("\nrunning_loss += loss.detach().double()  # instead of loss.item()" if scope.stack.trains else ""),
            unless,
        ),
        vllm=Advice(
            "Let vLLM prepare the next step while this one runs.",
            "vllm serve ... --async-scheduling",
            "Newer releases do so by default, except with some options.",
        ),
        sglang=Advice("Let SGLang prepare the next step while this one runs: leave out --disable-overlap-schedule."),
        tensorflow=Advice(
            "Run several steps per call, and read metrics less often.",
            "model.compile(..., steps_per_execution=32)",
            unless,
            shared_advice.STEPS_PER_CALL,
        ),
        jax=Advice(
            "Printing an array, converting one and block_until_ready() all wait for the GPU. Use them only every few "
            "steps.",
            unless=unless,
        ),
    )
