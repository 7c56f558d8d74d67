"""Builds the page's section on ranks: a heat map by step, who waits for whom, and a table of ranks."""

from __future__ import annotations

import math
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from traceanalyzer import units
from traceanalyzer.measure.job.facts import Job, Rank, Stage, WaitFor
from traceanalyzer.trace.tables import Floats
from traceanalyzer.wording import job as phrases
from traceanalyzer.wording.collectives import exchange_name

_MOST_ROWS = 64
_MOST_COLUMNS = 100
_MOST_LABELS = 16
_TABLE_ROWS = 200
_MATCHED_BADGES = {"typical": "typical wait", "slowest": "slowest: waits least"}
_EDGES = (-0.1, -0.02, 0.02, 0.05, 0.1, 0.2)  # of a step
_LEGEND = ("under −10%", "−10 to −2%", "within 2%", "+2 to 5%", "+5 to 10%", "+10 to 20%", "over +20%")


@dataclass(frozen=True)
class HeatRow:
    label: str  # empty where there is no room for it
    title: str
    late: bool


@dataclass(frozen=True)
class HeatMap:
    """A cell is one unit wide and high."""

    rows: list[HeatRow]
    columns: int
    ranks_per_row: int
    steps_per_column: int
    steps: int
    paths: dict[int, str]  # the cells of each level
    legend: tuple[str, ...] = _LEGEND

    @property
    def row_px(self) -> int:
        return min(26, max(7, 360 // len(self.rows)))


@dataclass(frozen=True)
class WaitRow:
    awaited: str
    waiting: str
    exchange: str
    waiting_ns: int


@dataclass(frozen=True)
class JobView:
    lines: list[str]
    heat: HeatMap | None
    ranks: list[tuple[Rank, str]]  # the slowest first, each with its badge
    waits: list[WaitRow]
    stages: list[tuple[Stage, str]]  # each with its ranks in words


def job_view(job: Job) -> JobView:
    late = {rank.rank for rank in job.straggler.ranks} if job.straggler else set()
    badges = {rank.rank: _MATCHED_BADGES[role] if job.waiting else role for role, rank in job.shown.items()}
    badges |= dict.fromkeys(late, "late")
    ranks = _slowest_first(job)
    chosen = {rank.rank for rank in sorted(ranks, key=lambda rank: rank.rank not in badges)[:_TABLE_ROWS]}
    return JobView(
        phrases.job_lines(job),
        heat_map(job, late),
        [(rank, badges.get(rank.rank, "")) for rank in ranks if rank.rank in chosen],
        [_wait_row(job, wait) for wait in job.waits_for],
        [(stage, phrases.stage_ranks(job, stage)) for stage in job.pipeline.stages] if job.pipeline else [],
    )


def _slowest_first(job: Job) -> list[Rank]:
    """Order the ranks by the figure that chose their roles, so that the badges agree with the order."""
    if job.waiting:
        return sorted(job.ranks, key=lambda rank: math.inf if rank.waiting_ns is None else rank.waiting_ns)
    return sorted(job.ranks, key=lambda rank: (rank is not job.judged, -rank.own_ns))


def _wait_row(job: Job, wait: WaitFor) -> WaitRow:
    everyone = 1 < len(wait.waiting) == len(job.ranks) - 1
    waiting = "all other ranks" if everyone else phrases.rank_names(job, wait.waiting)
    return WaitRow(phrases.opening(wait.awaited), waiting, exchange_name(wait.exchange), wait.waiting_ns)


def heat_map(job: Job, late: set[int]) -> HeatMap | None:
    count, steps = job.own_ns.shape
    if count < 2 or steps < 2:
        return None
    step_ns = job.waiting.step_ns if job.waiting else job.judged.own_ns + job.judged.communication_ns
    excess = (job.own_ns - np.nanquantile(job.own_ns, 0.5, axis=0, method="lower")) / max(step_ns, 1)
    per_row, per_column = math.ceil(count / _MOST_ROWS), math.ceil(steps / _MOST_COLUMNS)
    # A row shows its worst rank, since a mean would hide a single late one.
    cells = np.fmax.reduceat(_means(excess, per_column), np.arange(0, count, per_row), axis=0)
    means = _means(excess, steps)[:, 0]
    groups = [range(first, min(first + per_row, count)) for first in range(0, count, per_row)]
    marked = [any(job.ranks[place].rank in late for place in group) for group in groups]
    rows = [
        _row(job, group, means, is_late, labelled)
        for group, is_late, labelled in zip(groups, marked, _labelled(marked), strict=True)
    ]
    return HeatMap(rows, cells.shape[1], per_row, per_column, steps, _paths(cells))


def _means(table: Floats, width: int) -> Floats:
    """Average each group of `width` columns, ignoring NaN."""
    firsts, known = np.arange(0, table.shape[1], width), ~np.isnan(table)
    sums, counts = (np.add.reduceat(part, firsts, axis=1) for part in (np.nan_to_num(table), known.astype(np.int32)))
    return np.where(counts > 0, sums / np.maximum(counts, 1), np.nan)


def _labelled(marked: list[bool]) -> list[bool]:
    """Choose the rows that get a label: late ones first, then evenly spaced ones, skipping any that would collide."""
    every, gap = math.ceil(len(marked) / _MOST_LABELS), 1 if len(marked) <= 24 else 2
    chosen: list[int] = []
    for row in [*np.flatnonzero(marked).tolist(), *range(0, len(marked), every)]:
        if all(abs(row - other) >= gap for other in chosen):
            chosen.append(row)
    return [row in chosen for row in range(len(marked))]


def _row(job: Job, group: range, means: Floats, late: bool, labelled: bool) -> HeatRow:
    worst = max(group, key=lambda place: np.nan_to_num(means[place], nan=-np.inf))
    first, last, name = job.ranks[group[0]], job.ranks[group[-1]], phrases.opening(job.ranks[worst])
    title = f"{name}: no steps to compare"
    if not np.isnan(excess := float(means[worst])):
        title = f"{name}: {units.percent(abs(excess))} of a step {'more' if excess >= 0 else 'less'} than is typical"
    if len(group) > 1:
        title += f", the most of {first.name} to {last.name}"
    return HeatRow("" if not labelled else name if late else phrases.opening(first), title, late)


def _paths(cells: Floats) -> dict[int, str]:
    runs: dict[int, list[str]] = {}
    for y, levels in enumerate(np.where(np.isnan(cells), -1, np.digitize(cells, _EDGES)).tolist()):
        x = 0
        for level, run in groupby(levels):
            width = len(list(run))
            runs.setdefault(level, []).append(f"M{x} {y}h{width}v1h-{width}z")
            x += width
    return {level: "".join(parts) for level, parts in sorted(runs.items()) if level >= 0}
