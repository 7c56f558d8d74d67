"""The job in words, for the rule, the verdict and every output."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from traceanalyzer.measure.job.facts import SIMILAR_STEP_RATIO, Unmatched
from traceanalyzer.measure.timeline.steps import MIN_STEPS
from traceanalyzer.units import duration, listed, percent, plural
from traceanalyzer.wording.amounts import only

if TYPE_CHECKING:
    from traceanalyzer.measure.job.facts import Job, Pipeline, Rank, Stage, Straggler, WaitFor
    from traceanalyzer.measure.job.lateness import RankWaits

CAUSE_LABELS = {
    "kernels": "kernels",
    "copies": "copies",
    "input": "wait for input",
    "host": "wait for the host",
    "other": "other idle time",
}
_BECAUSE = {
    "kernels": "its kernels take {} longer",
    "copies": "its copies take {} longer",
    "input": "it waits {} longer for its input",
    "host": "its GPU waits {} longer for the host",
    "other": "its GPU is idle {} longer, and the trace does not show why",
}
_UNMATCHED = {
    Unmatched.ONE_RANK: "only one rank could be read",
    Unmatched.SUMMARIES: "a summary has no timestamps",
    Unmatched.LOST_RECORDS: "GPU records were lost",
    Unmatched.NO_COMMUNICATION: "the ranks do not communicate through GPU kernels, such as an all-reduce",
    Unmatched.UNKNOWN_PARTNERS: (
        "their sends and receives do not end together, and the traces do not name the partner of each"
    ),
    Unmatched.MISALIGNED: (
        "their exchanges do not line up, as when captures cover different steps or the ranks run different stages"
    ),
    Unmatched.SENDS_END_APART: "too many of their sends and receives end at different times",
    Unmatched.EXCHANGES_END_APART: "too many of their exchanges end at different times",
}
# How many late ranks a sentence lists.
_LISTED_NAMES = 3
_LISTED_NUMBERS = 8
_UNEVEN = 0.05  # a judgement: ranks whose kernel times differ by less compute for "about" the same time
_NEARLY_ALL_MATCHED = 0.2  # of the communication, at most, in exchanges whose waiting is unknown
_NO_WAITING = 0.001  # of the step; a smaller share is not worth a figure
_NO_NETWORK = "looks like communication, but a faster network would not shorten it."


def with_reason(job: Job) -> Job:
    """Return the job with `unmatched` filled in: a clause that says why the waiting between ranks is unknown."""
    return replace(job, unmatched=_UNMATCHED[job.obstacle]) if job.obstacle else job


def opening(rank: Rank) -> str:
    """The rank's name at the start of a sentence. A file's name keeps its case."""
    named_after_file = rank.name.startswith(rank.source)
    if named_after_file:
        return rank.name
    return rank.name.replace("rank ", "Rank ", 1).replace("process ", "Process ", 1)


def late_ranks(job: Job, straggler: Straggler) -> str:
    return rank_names(job, straggler.ranks)


def rank_names(job: Job, ranks: Sequence[Rank]) -> str:
    if len(ranks) == 1 or job.numbering == "order":
        return listed([rank.name for rank in ranks], _LISTED_NAMES)
    return f"ranks {listed(sorted(rank.rank for rank in ranks), _LISTED_NUMBERS)}"


def because(straggler: Straggler) -> str:
    """Why the latest rank is late, as a clause."""
    if straggler.cause not in _BECAUSE:
        return "no single cause stands out"
    text = _BECAUSE[straggler.cause].format(duration(straggler.excess_ns[straggler.cause]))
    if straggler.cause == "kernels" and straggler.has_more_kernels:
        return f"it runs more kernels, which take {duration(straggler.excess_ns['kernels'])} longer"
    return text


def job_lines(job: Job) -> list[str]:
    """A few sentences: what was judged, how communication divides, and who is late."""
    of = f" of {job.world_size:,}" if job.world_size and job.world_size != len(job.ranks) else ""
    role = "a typical rank" if job.waiting else "which has the most work"
    count = f"{len(job.ranks):,}{of} ranks" if of else plural(len(job.ranks), "rank")
    covered = "all ranks" if not of else f"all {len(job.ranks):,}" if job.ranks[1:] else "that rank"
    lines = [f"{count}. Times and findings are for {job.judged.name}, {role}; totals cover {covered}."]
    if not (waiting := job.waiting):
        return [*lines, *_spread(job), f"Time spent waiting for other ranks is unknown: {job.unmatched}."]
    unit, whole = "each step" if job.judged.steps else "the capture", max(waiting.step_ns, 1)
    parts = {
        "waiting for later ranks": waiting.waiting_ns,
        "transfer"
        if waiting.complete
        else "transfer (or waiting for ranks whose traces are missing)": waiting.transfer_ns,
        "unknown": waiting.unknown_ns,
    }
    split = listed([f"{percent(ns / whole)} {label}" for label, ns in parts.items() if ns or label != "unknown"])
    lines.append(f"Communication takes {percent(waiting.communication_ns / whole)} of {unit}: {split}.")
    if job.pipeline:
        lines.append(_stages(job.pipeline))
    if late := job.straggler:
        link = ". Main difference:" if late.cause in _BECAUSE else ":"  # it need not account for all of the lag
        lines.append(
            f"{opening(late.ranks[0])} is late in {late.late_steps:,} of {plural(waiting.steps, 'step')}, by "
            f"{duration(late.lag_ns)} a step{link} {because(late)}."
            + (f" Also late: {listed([rank.name for rank in late.ranks[1:]])}." if late.ranks[1:] else "")
        )
    elif waiting.steps < MIN_STEPS and job.waits_for and not job.pipeline:
        lines.append(_longest_wait(job.waits_for[0]))
    elif waiting.steps >= MIN_STEPS and not job.pipeline:
        lines.append(f"{'No single rank' if waiting.complete else 'None of these ranks'} stands out as late.")
    return lines


def _stages(pipeline: Pipeline) -> str:
    batches = f" and {plural(pipeline.micro_batches, 'micro-batch', 'micro-batches')}" if pipeline.micro_batches else ""
    return f"The ranks form a pipeline of {len(pipeline.stages)} stages{batches}."


def stage_ranks(job: Job, stage: Stage) -> str:
    numbers = set(stage.ranks)
    return rank_names(job, [rank for rank in job.ranks if rank.rank in numbers])


def _slow_stage(job: Job, pipeline: Pipeline) -> str:
    stage = pipeline.stages[pipeline.slowest]
    others = [other.own_ns for other in pipeline.stages if other is not stage]
    return (
        f"Stage {pipeline.slowest} ({stage_ranks(job, stage)}) is the slowest: it works for {duration(stage.own_ns)}, "
        f"and the others for {duration(sum(others) / len(others))}."
    )


def _longest_wait(wait: WaitFor) -> str:
    who = f"{wait.waiting[0].name} waits" if len(wait.waiting) == 1 else f"{len(wait.waiting):,} ranks wait"
    return f"The longest wait is for {wait.awaited.name}: {who} {duration(wait.waiting_ns)} for it."


def _spread(job: Job) -> list[str]:
    """A sentence on the ranks' kernel times, if they can be compared."""
    times = sorted(rank.causes["kernels"] for rank in job.ranks)
    periods = sorted(rank.own_ns + rank.communication_ns for rank in job.ranks)
    stepped = {rank.steps is not None for rank in job.ranks}
    different_steps = job.judged.steps and periods[-1] > SIMILAR_STEP_RATIO * periods[0]
    if len(times) < 2 or len(stepped) > 1 or different_steps:
        return []
    per = " a step" if job.judged.steps else ""
    if times[-1] <= (1 + _UNEVEN) * times[0]:
        return [f"Each rank computes for about {duration(times[len(times) // 2])}{per}."]
    most = max(job.ranks, key=lambda rank: rank.causes["kernels"])
    return [f"The ranks compute for {duration(times[0])} to {duration(times[-1])}{per}; {most.name} takes the longest."]


def uneven_ranks(waits: RankWaits, unit: str) -> list[str]:
    """The verdict's sentences, where waiting for other ranks limits the job."""
    waiting, late = waits.waiting, waits.job.straggler
    share = f"{percent(waits.share)} of {unit}"
    if waits.job.pipeline and waits.bubble_share > waits.share:
        return _bubble(waits, waits.job.pipeline, unit)
    if late:
        several = len(late.ranks) > 1
        subject = f"{opening(late.ranks[0])} is the latest" if several else f"{opening(late.ranks[0])} is late"
        link = " because" if late.cause in _BECAUSE and late.cause != "other" else ":"
        return [
            f"The job is limited by {late_ranks(waits.job, late)}: the other ranks wait for "
            f"{'them' if several else 'it'} for {share}.",
            f"{subject}{link} {because(late)}.",
            f"The waiting {_NO_NETWORK}",
        ]
    spent = f"The ranks spend {share} waiting for one another"
    if waiting.steps < MIN_STEPS:
        worst = waits.job.waits_for
        whom = f", most of all for {worst[0].awaited.name}" if worst else ""
        return [
            f"The ranks wait for one another{whom}: of {duration(waiting.communication_ns)} in communication, "
            f"{duration(waiting.waiting_ns)} is waiting, which is {share}.",
            f"The waiting {_NO_NETWORK}",
            "Too few steps were recorded to tell whether one rank is always late.",
        ]
    if waiting.point_to_point:
        return [f"{spent} in sends and receives, as stages of a pipeline do.", "No single rank is late."]
    sentences = [
        "The job is limited by uneven steps.",
        f"{spent}, and which rank arrives last changes from step to step.",
        f"The waiting {_NO_NETWORK}",
    ]
    return [*sentences, _what_varies(waiting.cause)] if waiting.cause else sentences


def _bubble(waits: RankWaits, pipeline: Pipeline, unit: str) -> list[str]:
    return [
        "The job is limited by its pipeline's bubble: the average stage waits for the others for "
        f"{percent(waits.bubble_share)} of {unit}.",
        _slow_stage(waits.job, pipeline) if pipeline.is_uneven else "No rank is to blame.",
        f"The waiting {_NO_NETWORK}",
    ]


def waiting_within_communication(waits: RankWaits, unit: str) -> str:
    """The verdict's sentence on waiting, for a job that is limited by the transfers themselves."""
    waiting, late = waits.waiting, waits.job.straggler
    if waits.bubble_share > waits.share:
        return f"The pipeline's bubble is {percent(waits.bubble_share)} of {unit}."
    whom = late_ranks(waits.job, late) if late else "the last rank to arrive"
    sure = waiting.complete and waiting.unknown_ns <= _NEARLY_ALL_MATCHED * waiting.communication_ns
    unseen = "" if waiting.complete else " The ranks may also be waiting for one whose trace is missing."
    if waits.share < _NO_WAITING:
        return f"The traces show almost no waiting for {whom}.{unseen}"
    amount = only(waits.share) if sure else f"at least {percent(waits.share)}"
    return f"Waiting for {whom} takes {amount} of {unit}.{unseen}"


def waiting_as_well(waits: RankWaits, unit: str) -> str:
    """The verdict's sentence on waiting, for a job that something else limits."""
    late = waits.job.straggler
    whom = late_ranks(waits.job, late) if late else "one another"
    return f"The ranks also wait for {whom} for {percent(waits.share)} of {unit}."


def _what_varies(cause: str) -> str:
    return f"The ranks differ most in their {CAUSE_LABELS[cause]}."


@dataclass(frozen=True)
class Lateness:
    """The job's phrases that rules share with the verdict."""

    who: str  # such as "ranks 1 and 5"; empty where the last to arrive changes
    why: str  # a sentence, or nothing
    labels: dict[str, str]  # by cause
    slow_stage: str  # a sentence, for a pipeline


def describe_lateness(job: Job) -> Lateness:
    """Which ranks are late, and why."""
    waiting, late = job.waiting, job.straggler
    stage = _slow_stage(job, job.pipeline) if job.pipeline else ""
    if not waiting or not late:
        return Lateness("", _what_varies(waiting.cause) if waiting and waiting.cause else "", CAUSE_LABELS, stage)
    why = (
        f"{opening(late.ranks[0])} is late in {late.late_steps:,} of {plural(waiting.steps, 'step')}: {because(late)}."
    )
    return Lateness(late_ranks(job, late), why, CAUSE_LABELS, stage)
