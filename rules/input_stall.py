"""The GPU waits each step, or every few steps, while the host prepares the next batch.

The rule applies only to programs that can have a data loader. A pause is a wait for input if a range or a Python stack
shows the loader in it. It is a likely wait for input if a batch goes to the GPU right after it and no other cause fits
better. The rule uses the mean step, because a median would hide a loader that is late only now and then.
"""

from dataclasses import replace

from traceanalyzer.rulekit import (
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
    loader_advice,
    missing,
    noticeable,
    pauses,
    percent,
    plural,
)

TITLE = "The GPU waits for input"
ACTION = "speed up the input"
NEEDS = (Need.TIMELINE,)
THRESHOLDS = {"min_share": noticeable.INPUT_STALL, "min_saving": noticeable.INPUT_SAVING}

# Judgements. The least that a faster loader gains of the stalls; less where no CUDA calls show what the host did.
_LEAST_WITHOUT_CALLS = 0.3
_NOT_HANDOVER = 0.9  # of the gain: taking each batch from a worker still costs the launching thread something
_MORE_CPUS = 2  # times as many, which a job that fills its CPUs is taken to get

_DOUBT = "The gain depends on the CPUs that the loader can use. To find out, time the loader by itself."


def check(scope: Scope, thresholds: Thresholds) -> Outcome:
    if not scope.stack.runtime.has_loader:
        return Passed("the program shows no data loader")
    if len(scope.lane.calls):
        if scope.lane.skewed and (skipped := missing(scope, Need.CALLS)):
            return skipped
        stalls, share = scope.stretch.gaps_of(buckets.INPUT), scope.bucket_share(buckets.INPUT)
        fed = Fix(host={buckets.INPUT: 1.0}, floor_ns=_loaders_pace_ns(scope, share))
        low, expected = replace(fed, portion=noticeable.SURE_PART_OF_STALLS), replace(fed, portion=_NOT_HANDOVER)
        high = Fix(host={buckets.INPUT: 1.0}, releases=Wait.LOADER)
    else:
        if skipped := missing(scope, Need.STEPS):
            return skipped
        stalls = scope.stretch.gaps_before_batches
        share = scope.stretch.mean_ns(stalls) / scope.step_ns
        low = Fix(fixed_ns=_LEAST_WITHOUT_CALLS * share * scope.step_ns)
        high, expected = Fix(fixed_ns=share * scope.step_ns), None
    if share < thresholds["min_share"] or not len(stalls):
        if scope.steps.source is None and scope.bucket_share(buckets.HOST) >= thresholds["min_share"]:
            return missing(scope, Need.STEPS) or Passed()
        return Passed(f"the GPU waits for input for {percent(share)} of {scope.unit}")
    late = scope.stretch.late_steps(buckets.INPUT) or max(1, scope.stretch.steps_with(stalls.start))
    count = scope.steps.count
    if late == 1 and count >= noticeable.STEPS_FOR_ONE_OFF:
        return Passed("the GPU waited for input in one step only")

    often = f"in {late} of {count} steps, for {duration(share * scope.step_ns * count / late)} each time"
    evidence = {"Stalls": often} if scope.per else {}
    evidence["Longest"] = duration(stalls.length.max())
    if inside := scope.enclosing_range(stalls.start, stalls.end):
        evidence["Inside the range"] = inside
    shown = scope.host.input_is_shown
    if doing := scope.host.activities(buckets.INPUT):
        evidence["The host was"] = ", ".join(map(str, doing))
    if resources := _resources(scope):
        evidence["The loader has"] = resources
    if late < noticeable.REGULAR_STALLS * count and not shown:
        evidence["Caution"] = (
            "a pause this rare may also be logging or a checkpoint; to check, put a range around the loader"
        )
    on_average = " on average," if scope.per and late < count else ""
    summary = f"The GPU is idle for {percent(share)} of {scope.unit}{on_average} {_when(scope)}"
    summary += f": {often}." if scope.per else "."
    if main := scope.host.main_activity(buckets.INPUT):
        summary += f" The host is {main.name}."
    why = scope.host.explanation(buckets.INPUT)
    if why and why.rival and not shown:
        summary += f" The pause may also be {pauses.alternative(why.rival)}."
    if not shown:
        tools = scope.stack.tools  # other recorders than ours do not show what a thread waits for
        command = tools.record(_closer_look(scope))
        way = f"put {tools.ranges} around the loader" if tools.recorder else f"record what the host does: `{command}`"
        summary += f" To confirm the cause, {way}."
    return Problem(
        summary,
        share,
        low,
        high,
        loader_advice.advice(scope, share),
        evidence,
        example=stalls.typical(),
        expected=expected,
        doubt=_DOUBT if scope.framework else None,
        basis="observed" if shown else "inferred",
    )


def _loaders_pace_ns(scope: Scope, share: float) -> float:
    """The shortest step that a loader with a worker on each CPU could feed. 0 where the workers are not known."""
    host, workers = scope.host, scope.host.workers
    if (host.cpu_load(buckets.INPUT) or 0) >= loader_advice.CPUS_FULL:
        return scope.step_ns / _MORE_CPUS
    if not workers:
        return 0.0
    cpus = min(
        host.cpus or scope.trace.capture.machine_cpus or loader_advice.MOST_NEW_WORKERS, loader_advice.MOST_NEW_WORKERS
    )
    # Workers load during the whole step; the launching thread only during the stall.
    return scope.step_ns * (workers.count or share) / max(cpus, _MORE_CPUS * workers.count)


def _when(scope: Scope) -> str:
    if scope.host.input_is_shown:
        return "while the host prepares the next batch"
    return "just before a batch is copied, so likely while the host prepares that batch"


def _closer_look(scope: Scope) -> str:
    """Return the record command to advise: with Python's stacks, if the default recording was not enough."""
    return capture_commands.RECORD_DETAIL if len(scope.trace.os_calls) else capture_commands.RECORD


def _resources(scope: Scope) -> str:
    """The workers and CPUs, as far as the trace shows them."""
    workers, cpus, load = scope.host.workers, scope.host.cpus, scope.host.cpu_load(buckets.INPUT)
    parts = []
    if workers and workers.inferred:
        parts.append(f"likely {workers.count} workers or more, since the stalls recur every {workers.count} steps")
    elif workers:
        busy = "" if workers.load is None else f", {percent(workers.load)} busy"
        parts.append(plural(workers.count, "worker") + busy)
    if cpus:
        parts.append(loader_advice.describe_cpus(scope) + ("" if load is None else f", {percent(load)} busy"))
    return "; ".join(parts)
