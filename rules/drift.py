"""The same work gets slower during the run, gradually or from some step on.

The finding says whether kernels, input or host time grew. Steps with more work do not count: more launches,
larger grids, or attention alone growing with the sequence length. Nor do noise, a few slow steps or periodic stalls.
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
    Skipped,
    Thresholds,
    duration,
    measure_drift,
    percent,
)

TITLE = "The same work gets slower"
ACTION = "stop the slowdown"
NEEDS = (Need.STEPS,)
# Boost clocks wander by about a tenth in a healthy run.
THRESHOLDS = {"min_growth": 0.15, "min_steps": 10}

_NOTICEABLE_PART = 0.1  # of the growth, to be listed
_LARGE_PART = 0.3  # of the growth, for the rules about that part to account for it
# Of the excess. A judgement: cooling or a quieter machine may bring back only some of the first steps' pace.
_LEAST_RECOVERED = 0.4
_MOST_RECOVERED = 1.1  # the fitted course is itself a little uncertain

_MORE_WORK = {
    "launches": "later steps launch more operations, so they have more work to do",
    "sizes": "later steps have larger grids or copies, so they have more work to do",
    "attention": "only attention grows, as it does with the sequence length",
    "few-kernels": "only a few kernels grow while the others keep their pace, as when their data grows",
    "lone-kernel": "the time of the only kernel changes suddenly, as when its arguments change",
}
_PART_NAMES = {
    "kernels": "kernel time",
    "input": "waiting for input",
    "host": "host time",
    "copies": "copy time",
    "communication": "communication",
    "queued": "idle time with work queued",
    "unexplained": "idle time of unknown cause",
}
_EXPLAINED_BY = {
    "input": ("input-stall",),
    "host": ("host-stall", "host-sync", "short-kernels", "allocator-churn"),
    "copies": ("heavy-htod", "heavy-dtoh", "round-trip", "pageable-copy", "unified-memory"),
    "communication": ("straggler", "exposed-communication", "slow-link"),
}
_LOOK_AT = {
    "input": Advice(
        "Look for a cache that ran out, storage or CPUs shared with another job, and loader workers that leak memory.",
        unless="A loader that was always too slow looks like this until its prefetched batches are used up.",
    ),
    "host": Advice(
        "Look for a leak, such as a list or an autograd graph that grows with each step, and watch the process's "
        "memory. If memory is steady, look for another job on the same CPU cores, or a CPU that throttles."
    ),
    "copies": Advice(
        "Look for another job on the same PCIe link, and for host or GPU memory that fills up and is paged."
    ),
    "communication": Advice(
        "Another GPU slowed down, or the network got busier. Analyze all ranks' traces together to see which."
    ),
    "unexplained": Advice("Record again with API calls, to see what the host does in the later steps."),
}


def check(scope: Scope, thresholds: Thresholds) -> Outcome:
    steps = scope.steps
    if steps.count < thresholds["min_steps"]:
        return Skipped(f"{steps.count} steady steps are too few to show a trend; record more iterations")
    drift = measure_drift(scope)
    if not drift:
        return Passed("step times show no lasting rise")
    trend = drift.trend
    if trend.growth < thresholds["min_growth"]:
        return Passed(f"the last steps take {percent(trend.growth)} longer than the first")
    if drift.more_work:
        return Passed(_MORE_WORK[drift.more_work])

    when = f"gradually over {steps.count} steps"
    if trend.onset is not None:
        when = f"from {'about ' if trend.of_means else ''}step {steps.number[drift.slots[trend.onset]]} on"
    grown_ns = sum(drift.grown_ns.values())
    shares = {part: ns / max(grown_ns, 1) for part, ns in drift.grown_ns.items()}
    lost_ns = float(trend.excess_ns.mean())
    return Problem(
        f"Steps that run the same work get {percent(trend.growth)} slower {when}: {duration(trend.first_ns)} at "
        f"first, {duration(trend.last_ns)} at the end. What grew most is {_PART_NAMES[drift.cause]}.",
        lost_ns / steps.mean_ns,
        Fix(fixed_ns=_LEAST_RECOVERED * lost_ns),
        Fix(fixed_ns=_MOST_RECOVERED * lost_ns),
        [_advice(scope, drift.cause)],
        {
            _PART_NAMES[part].capitalize(): f"+{duration(ns)} from an early to a late step"
            for part, ns in drift.grown_ns.items()
            if shares[part] >= _NOTICEABLE_PART
        }
        | {"Cost": f"{percent(lost_ns / steps.mean_ns)} of the mean step"},
        example=steps.bounds(int(steps.as_read(np.arange(len(steps.label)))[drift.slots[trend.late]].max())),
        part_of=[rule for part in shares if shares[part] >= _LARGE_PART for rule in _EXPLAINED_BY.get(part, ())],
    )


def _advice(scope: Scope, cause: str) -> Advice:
    if cause == "kernels":
        return Advice(
            "Watch the GPU's clocks, power and temperature during a run: the GPU is likely throttling. If the clocks "
            "are steady, look for another process on the GPU.",
            scope.stack.tools.watch_clocks,
            "A kernel whose work depends on its data can take longer with the same grid.",
        )
    if cause == "queued":
        return Advice("Look for another process that began to use this GPU.", scope.stack.tools.show_processes)
    return _LOOK_AT[cause]
