"""Turns a job and its collectives into JSON data; see docs/json.md."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from traceanalyzer.render.privacy import scrub

if TYPE_CHECKING:
    from traceanalyzer.measure.job.communication.table import CollectiveRow
    from traceanalyzer.measure.job.facts import Job, Pipeline, Rank, Straggler, WaitFor, Waiting
    from traceanalyzer.measure.ledger.summaries import StepSummary

Data = dict[str, Any]
StepsData = Callable[["StepSummary | None"], Data | None]


def job_data(job: Job, steps: StepsData) -> Data:
    return {
        "rank_count": len(job.ranks),
        "world_size": job.world_size,
        "numbering": job.numbering,
        "judged": job.judged.rank,
        "slowest": job.slowest.rank,
        "waiting": _waiting(job.waiting) if job.waiting else None,
        "unmatched": job.unmatched,
        "straggler": _straggler(job.straggler) if job.straggler else None,
        "ranks": [_rank(rank, steps) for rank in job.ranks],
        "waits_for": [_wait_for(wait) for wait in job.waits_for],
        "pipeline": _pipeline(job.pipeline) if job.pipeline else None,
    }


def _waiting(waiting: Waiting) -> Data:
    return {
        "steps": waiting.steps,
        "step_ns": waiting.step_ns,
        "waiting_ns": waiting.waiting_ns,
        "transfer_ns": waiting.transfer_ns,
        "unknown_ns": waiting.unknown_ns,
        "point_to_point": waiting.point_to_point,
        "complete": waiting.complete,
        "cause": waiting.cause,
    }


def _straggler(late: Straggler) -> Data:
    return {
        "ranks": [rank.rank for rank in late.ranks],
        "cause": late.cause,
        "excess_ns": dict(late.excess_ns),
        "late_steps": late.late_steps,
        "lag_ns": late.lag_ns,
        "lead_ns": late.lead_ns,
        "rank": late.ranks[0].rank,
    }


def _rank(rank: Rank, steps: StepsData) -> Data:
    return {
        "rank": rank.rank,
        "name": rank.name,
        "source": rank.source,
        "process": rank.process,
        "gpu": rank.gpu,
        "steps": steps(rank.steps),
        "own_ns": rank.own_ns,
        "communication_ns": rank.communication_ns,
        "waiting_ns": rank.waiting_ns,
        "causes": dict(rank.causes),
        "launches": rank.launches,
    }


def _wait_for(wait: WaitFor) -> Data:
    return {
        "rank": wait.awaited.rank,
        "waiting": [rank.rank for rank in wait.waiting],
        "waiting_ns": wait.waiting_ns,
        "collective": wait.exchange,
    }


def _pipeline(pipeline: Pipeline) -> Data:
    return {
        "stages": [
            {"ranks": list(stage.ranks), "own_ns": stage.own_ns, "bubble_ns": stage.bubble_ns}
            for stage in pipeline.stages
        ],
        "micro_batches": pipeline.micro_batches,
        "implied_share": pipeline.implied_share,
    }


def collective_data(row: CollectiveRow) -> Data:
    return {
        "name": row.name,
        "group": row.group and scrub(row.group),
        "group_size": row.group_size,
        "parallelism": row.parallelism,
        "bytes": row.bytes,
        "rank_bytes": row.rank_bytes,
        "calls": row.calls,
        "calls_per_step": row.calls_per_step,
        "total_ns": row.total_ns,
        "exposed_ns": row.exposed_ns,
        "hidden_ns": row.hidden_ns,
        "waiting_ns": row.waiting_ns,
        "bus_bytes_per_s": row.bus_bytes_per_s,
        "link": row.link and {"name": row.link.name, "bytes_per_s": row.link.bytes_per_s},
    }
