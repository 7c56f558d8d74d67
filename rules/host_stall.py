"""In many steps, the GPU waits through a long pause in which the host makes no CUDA call and loads no batch.

The rule looks at what the thread did in each pause, and at the copies around it, to choose a cause: writing output,
work that runs on the CPU, a video codec, MPI, and others. If no cause fits, OS calls, samples and Python stacks may
still show what the thread did. The advice depends on the cause.
Checkpoints that form a phase are judged here too.
"""

from dataclasses import replace

import numpy as np

from traceanalyzer.rulekit import (
    Advice,
    Cause,
    Fix,
    Kind,
    Need,
    Outcome,
    Passed,
    Problem,
    Scope,
    Thresholds,
    buckets,
    capture_commands,
    duration,
    missing,
    pauses,
    percent,
    plural,
    shared_advice,
    size,
)

TITLE = "The GPU waits for other host work"
ACTION = "take the host's work out of the loop"
NEEDS = (Need.TIMELINE,)
THRESHOLDS = {"min_share": 0.1, "min_saving": 0.08}
YIELDS_TO = ("host-sync", "heavy-dtoh", "round-trip", "warmup-overhead")

_MIN_LATE_STEPS = 2  # one pause may be an accident
# Cautious judgements, since the trace does not show how much of that work is needed.
_LEAST_REMOVED = 0.3  # of the pauses
_LEAST_OF_SAVING = 0.5  # of the checkpoints' time, as by saving half as often
_RANGE_NAME_LENGTH = 60
_GUESSES = ("likely_computing", "off_cpu")  # activities that only follow from what the thread was not seen to do

_SERVER = "A server that waits for requests is idle by design."
_COMPUTING = Advice(
    "Do this work less often, on the GPU, or in another thread or process while the GPU keeps working.",
    unless="The next launch may need its result.",
    caution=shared_advice.COPY_FOR_THREAD,
)
_BY_ACTIVITY = {
    "computing": _COMPUTING,
    "reading": Advice(
        "Read ahead in another thread, keep what is read again in memory, or use faster storage.",
        unless="Reading from a pipe or a socket looks the same.",
    ),
    "gc": Advice(
        "Exclude long-lived objects from Python's garbage collection, and call gc.collect() only rarely.",
        "gc.freeze()  # once, after the model and the data are set up",
    ),
    "gil": Advice(
        "Another Python thread holds the GIL. Move its work to a process, or into code that releases the GIL.",
        unless="Python sampling takes the GIL too, so confirm this in a recording without it.",
    ),
    "no_cpu": Advice(
        "The job's other threads and processes fill its CPUs. Give it more CPUs, or fewer workers and threads "
        "(OMP_NUM_THREADS)."
    ),
    "sleeping": Advice("Remove the sleep, or wait on an event in place of sleeping between checks.", unless=_SERVER),
    "polling": Advice(
        "The host waits for another process or machine. Speed up the other side, or queue GPU work before waiting for "
        "it.",
        unless=_SERVER,
    ),
    "locked": Advice(
        "The host waits for another thread. Speed that thread up, or queue GPU work before waiting for it.",
        unless=_SERVER,
    ),
    "system": Advice("Start processes and threads once, and reuse large buffers in place of allocating them anew."),
}
_SCHEDULING = Advice(
    "The server schedules and prepares requests in these pauses. Give it more CPUs, and more requests at once.",
    unless=_SERVER,
)
_ALL_ON_THE_GPU = Advice(
    "The optimizer is fused already. Check that all parameters and the optimizer's state are on the GPU."
)
_FUSE_OPTIMIZER = Advice(
    "Use a fused optimizer, and check that all parameters are on the GPU.",
    shared_advice.FUSED_OPTIMIZER,
    caution=shared_advice.KEEP_OPTIMIZER,
)


def check(scope: Scope, thresholds: Thresholds) -> Outcome:
    if scope.phase and scope.phase.kind == "checkpoint":
        return _checkpoints(scope)
    if skipped := missing(scope, Need.CALLS, Need.STEPS):
        return skipped
    share, stalls = scope.bucket_share(buckets.HOST), scope.stretch.gaps_of(buckets.HOST)
    if share < thresholds["min_share"] or not len(stalls):
        return Passed(f"long pauses on the host take {percent(share)} of each step")
    late = scope.stretch.late_steps(buckets.HOST)
    if late < _MIN_LATE_STEPS:
        return Passed("the host paused in one step only")
    inside = scope.enclosing_range(stalls.start, stalls.end)
    evidence = {
        "Pauses": f"{plural(scope.stretch.count_of(stalls.start), 'pause')} in {late} of {scope.steps.count:,} steps",
        "Longest": duration(stalls.length.max()),
    }
    if doing := scope.host.activities(buckets.HOST):
        evidence["The host was"] = ", ".join(map(str, doing))
    if inside:
        evidence["Inside the range"] = inside
    why, main = scope.host.explanation(buckets.HOST), scope.host.main_activity(buckets.HOST)
    is_shown = why.shown if why else main is not None and main.kind not in _GUESSES
    named = why.cause if why and not why.rival else None
    return Problem(
        f"The GPU is idle for {percent(share)} of each step{_meanwhile(scope, inside)}",
        share,
        Fix(host={buckets.HOST: _LEAST_REMOVED}),
        Fix(host={buckets.HOST: 1.0}),
        [pauses.advice(scope, named) if named else _advice(scope, main.kind if main else None)],
        evidence,
        example=stalls.typical(),
        title=pauses.title(named) if named else None,
        action=pauses.action(named) if named else None,
        doubt="The trace does not show how much of this work the next step needs.",
        basis="observed" if is_shown else "inferred",
    )


def _checkpoints(scope: Scope) -> Problem:
    """Price a phase of checkpoints. Saving in the background leaves only the copies to the host."""
    assert scope.phase
    count, downloads = int(scope.phase.slots.sum()), scope.ops.kind == Kind.DTOH
    copied = scope.total(np.maximum(scope.ops.bytes, 0), downloads) / count
    beside_copies_ns = scope.step_ns * (1 - scope.share(downloads))
    return Problem(
        f"The GPU computes nothing during {plural(count, 'checkpoint')} of {duration(scope.step_ns / count)}"
        + (f", which {'copies' if count == 1 else 'each copy'} {size(copied)} to the host." if copied else "."),
        1.0,
        Fix(fixed_ns=_LEAST_OF_SAVING * scope.step_ns),
        Fix(fixed_ns=max(beside_copies_ns, _LEAST_OF_SAVING * scope.step_ns)),
        [pauses.advice(scope, Cause.SAVING)],
        example=scope.stretch.gaps_of(*buckets.IDLE).typical(),
        title=pauses.title(Cause.SAVING),
        action=pauses.action(Cause.SAVING),
    )


def _meanwhile(scope: Scope, inside: str | None) -> str:
    """Return the rest of the summary: what the host does in the pauses, and where."""
    why, main = scope.host.explanation(buckets.HOST), scope.host.main_activity(buckets.HOST)
    # Where the capture has regions, the finding's place names the range.
    where = f", mostly inside the range “{inside[:_RANGE_NAME_LENGTH]}”" if inside and not scope.places else ""
    doing = main and (main.activity.label if main.function == inside else main.name)
    if why:
        adds_to_it = main and main.function and (main.kind == "computing" or not why.shown)
        seen = f"For most of that time the host is {doing}." if adds_to_it else None
        if seen and main and why.shown and main.function != inside:  # "computing" would read as a rival cause
            seen = f"Most of that is CPU work, in {main.function}."
        return " ".join(filter(None, (f"{pauses.clause(why)}{where}.", pauses.grounds(why), seen)))
    if doing:
        return f" while the host is {doing}{where}."
    unknown = "" if inside or scope.host.activities(buckets.HOST) else "; the trace does not say on what"
    return f" while the host works outside {scope.stack.tools.runtime}{where}{unknown}."


def _advice(scope: Scope, activity: str | None) -> Advice:
    """Choose the advice for pauses of no known cause, by what the thread does in them."""
    if scope.stack.serves and activity in (None, "computing", "likely_computing"):
        return _SCHEDULING
    if activity == "optimizer":
        return _ALL_ON_THE_GPU if scope.stack.fused_optimizer else _FUSE_OPTIMIZER
    if activity == "off_cpu":
        return Advice(
            "The thread is not running, and the trace does not show why. Usually it is blocked on a file, a driver "
            "or another thread. Record what it waits for.",
            capture_commands.RECORD_DETAIL if len(scope.trace.os_calls) else capture_commands.RECORD,
            "It may also have lost its CPU to another job.",
        )
    if activity == "likely_computing":
        return replace(
            _COMPUTING,
            text=f"{_COMPUTING.text} To find the function, record with:",
            code=capture_commands.RECORD_DETAIL,
        )
    if activity in _BY_ACTIVITY:
        return _BY_ACTIVITY[activity]
    return Advice(
        f"Find what the CPU does in these pauses, by recording its stacks or with {scope.stack.tools.ranges} around "
        "the parts of the loop. Then do it less often, on the GPU, or in another thread.",
        capture_commands.RECORD_DETAIL if len(scope.trace.os_calls) else capture_commands.RECORD,
        _SERVER,
        shared_advice.COPY_FOR_THREAD,
    )
