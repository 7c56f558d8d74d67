"""The ranks wait for one that is late.

A collective cannot end before the last rank has started it. On every other rank that wait lies inside the NCCL kernel
and looks like communication. With the traces of several ranks, the shortest duration of each collective is its real
transfer and the rest is waiting. A rank is named only if it is late too regularly for chance. Where the last to arrive
changes from step to step, the finding says that and blames none.
"""

from traceanalyzer.rulekit import (
    MIN_STEPS,
    Advice,
    Need,
    Outcome,
    Passed,
    Problem,
    Scope,
    Skipped,
    Thresholds,
    capture_commands,
    describe_lateness,
    duration,
    noticeable,
    percent,
    shared_advice,
)

TITLE = "One rank holds the others up"
ACTION = "speed up the late rank"
NEEDS = (Need.GPU_WORK,)
THRESHOLDS = {
    "min_share": noticeable.STRAGGLER,
    "min_share_in_turns": noticeable.LATE_IN_TURNS,
}  # of the step, spent waiting

_WORTH_LISTING = 0.15  # a judgement: of the late rank's lag, for a cause to be shown as evidence

_CHECK = {
    "kernels": (
        "Check that rank's GPU for throttling or another process. If the rank is also late on another GPU, its "
        "batches are larger: balance them by size or sequence length."
    ),
    "input": "Look at that rank's data: slower storage, a shard with larger samples, or fewer CPU cores for its "
    "loader. More loader workers on that rank can hide the difference.",
    "host": "Look for work that only that rank does, such as logging or checkpoints, and for other processes on its "
    "CPU cores. Bind each rank to the cores next to its GPU.",
    "copies": "Check that rank's PCIe link for fewer lanes or a lower generation, and that its process runs on the CPU "
    "socket next to its GPU.",
}
_LOOK_ALONE = "Check whether another process shares that rank's GPU, then analyze its trace alone."
_UNEQUAL_BATCHES = "If the ranks' batches differ in size, weight each one's loss by its samples."
_REGROUPED = "Keep shuffling when you group samples by size, and mask packed samples from one another."
_MORE_WORK = Advice("Spread that rank's extra work over all ranks, or take it out of the step.")
_OTHER_GPU = Advice(
    "That rank runs on another GPU model. Use one model throughout, or give it a smaller batch.",
    caution=_UNEQUAL_BATCHES,
)
_EXPERTS = Advice(
    "Some experts likely get more tokens than others. Balance the router with an auxiliary loss or a bias, or place "
    "and copy the busy experts so that all ranks have equal work.",
    caution=shared_advice.EXPERT_BALANCE,
)
_LESS_OFTEN = Advice(
    "Exchange less often, so that differences between steps average out.",
    caution="Exchanging less often changes the algorithm. Compare the results.",
)
_IN_TURNS = {
    "kernels": "Give the ranks equal work in each step: group samples by size or sequence length, or pack them.",
    "input": "All ranks wait whenever one rank's batch is late. Use more loader workers, and prefetch more batches.",
    "host": "Make pauses coincide: run garbage collection, logging and checkpoints at the same step on all ranks.",
}


def check(scope: Scope, thresholds: Thresholds) -> Outcome:
    if not (job := scope.job):
        if not scope.kernels(lambda kernel: kernel.category == "communication").any():
            return Skipped("there is one rank, and it does not communicate")
        return Skipped("this is one rank; give the traces of all ranks together", capture_commands.RECORD_EVERY_RANK)
    if not (waits := scope.rank_waits):
        return Skipped(job.unmatched or "the ranks cannot be matched")
    waiting, share = waits.waiting, waits.share
    if job.straggler and share >= thresholds["min_share"]:
        return _late_rank(scope)
    if waiting.steps < MIN_STEPS:
        return Skipped("the ranks have fewer than three steady steps in common; record more iterations")
    if job.pipeline:
        return Passed("the ranks wait for other stages of their pipeline, and none is late within its stage")
    if share >= thresholds["min_share_in_turns"] and not waiting.point_to_point:
        return _in_turns(scope)
    noticeable_ns = thresholds["min_share_in_turns"] * waiting.step_ns
    if waiting.unknown_ns > max(waiting.waiting_ns, noticeable_ns):
        return Skipped("most of the communication is in sends and receives whose partners the traces do not name")
    if not waiting.complete and waiting.transfer_ns >= noticeable_ns:
        return Skipped(
            "none of these ranks holds the others up, but they may all wait for a rank whose trace is missing"
        )
    even = "" if job.straggler else ", and no single rank stands out as late"
    return Passed(f"waiting for other ranks takes {percent(share)} of each step{even}")


def _late_rank(scope: Scope) -> Problem:
    waits = scope.rank_waits
    assert waits and waits.job.straggler
    late, words = waits.job.straggler, describe_lateness(waits.job)
    latest, typical = late.ranks[0], waits.job.judged
    tools = scope.stack.tools
    commands = {"kernels": tools.show_clocks, "input": None, "host": tools.show_topology, "copies": tools.show_pcie}
    advice = Advice(
        _CHECK.get(late.cause, _LOOK_ALONE), commands.get(late.cause, tools.smi), caution=_caution(scope, late.cause)
    )
    if late.cause == "kernels" and latest.gpu and typical.gpu and latest.gpu != typical.gpu:
        advice = _OTHER_GPU
    elif late.cause == "kernels" and late.has_more_kernels:
        advice = _MORE_WORK
    elif late.cause == "kernels" and _waits_for_experts(scope):
        advice = _EXPERTS
    evidence = {"Latest rank": latest.name + (f" ({latest.source})" if latest.source not in latest.name else "")}
    for cause, ns in sorted(late.excess_ns.items(), key=lambda item: -item[1]):
        if ns >= _WORTH_LISTING * late.lag_ns:
            evidence[f"Its {words.labels[cause]}"] = f"+{duration(ns)} a step, to {duration(latest.causes[cause])}"
    opening = f"The other ranks wait {duration(waits.share * waits.waiting.step_ns)} a step for {words.who}"
    return _problem(scope, f"The ranks wait for {words.who}", opening, words.why, advice, evidence)


def _in_turns(scope: Scope) -> Problem:
    waits = scope.rank_waits
    assert waits
    waiting = waits.waiting
    advice = _LESS_OFTEN
    if waiting.cause == "kernels" and _waits_for_experts(scope):
        advice = _EXPERTS
    elif waiting.cause in _IN_TURNS:
        advice = Advice(_IN_TURNS[waiting.cause], caution=_caution(scope, waiting.cause))
    opening = f"A rank waits {duration(waiting.waiting_ns)} a step for the last rank to arrive"
    why = "Which rank is last changes from step to step, so no single rank is to blame."
    if not waits.job.straggler:
        why = f"{why} {describe_lateness(waits.job).why}".rstrip()
    return _problem(scope, "The ranks take turns at being late", opening, why, advice, {})


def _caution(scope: Scope, cause: str) -> str | None:
    return {"kernels": _REGROUPED, "input": shared_advice.more_workers(scope)}.get(cause)


def _waits_for_experts(scope: Scope) -> bool:
    assert scope.rank_waits
    waited_ns = (scope.exposed_ns * scope.rank_waits.fraction)[scope.communication.rows]
    return scope.communication.main_parallelism(waited_ns)[0] == "expert"


def _problem(scope: Scope, title: str, opening: str, why: str, advice: Advice, evidence: dict[str, str]) -> Problem:
    waits = scope.rank_waits
    assert waits
    waiting = waits.waiting
    of_communication = percent(waits.share * waiting.step_ns / max(waiting.communication_ns, 1))
    parts = {"Waiting": waiting.waiting_ns, "Real transfer": waiting.transfer_ns, "Not matched": waiting.unknown_ns}
    return Problem(
        f"{opening}, which is {of_communication} of what looks like communication. {why}",
        waits.share,
        waits.least,
        waits.most,
        [advice],
        evidence | {label: f"{duration(ns)} a step" for label, ns in parts.items() if ns},
        waits.fraction > 0,
        title=title,
    )
