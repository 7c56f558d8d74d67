"""Lays out the step chart. Heights are fractions of the chart's height, and a column is one unit wide."""

from __future__ import annotations

import math
from dataclasses import dataclass
from itertools import groupby
from typing import TYPE_CHECKING

import numpy as np

from traceanalyzer import units
from traceanalyzer.measure.timeline import buckets
from traceanalyzer.measure.timeline.steps import Label, Steps
from traceanalyzer.render.html.ledger import GROUPS
from traceanalyzer.render.html.slot_names import WARM_UP, SlotName, slot_names
from traceanalyzer.trace.tables import Floats, Ints

if TYPE_CHECKING:
    from traceanalyzer.wording.report import Timeline

_COLUMNS = 200
_MOST_COLUMNS = 260  # with those that other phases add
_LEAST_STEPS = 3
_LABEL_WIDTH = 0.5  # of the chart, on a phone


@dataclass(frozen=True)
class Column:
    title: str
    slot: int  # of its slowest step
    span_ns: tuple[int, int]  # of that step, which a click opens
    steady: bool
    parts: list[tuple[str, float, float]]  # group, top and height
    peak: float  # the slowest of the column's steps
    clipped: bool  # whether that step is taller than the chart

    @property
    def slowest_ns(self) -> int:
        return self.span_ns[1] - self.span_ns[0]


@dataclass(frozen=True)
class Callout:
    """A label above a bar, which opens the bar's slowest step."""

    label: str
    span_ns: tuple[int, int]
    left: float  # of the bar's middle
    row: int

    @property
    def flipped(self) -> bool:
        """Return whether the label extends to the left of its bar, because it has no room on the right."""
        return self.left + _LABEL_WIDTH > 1

    def overlaps(self, other: Callout) -> bool:
        own, theirs = (callout.left - _LABEL_WIDTH * callout.flipped for callout in (self, other))
        return self.row == other.row and abs(own - theirs) < _LABEL_WIDTH


@dataclass(frozen=True)
class StepChart:
    columns: list[Column]
    per_column: int
    bar_width: float
    groups: dict[str, str]
    ticks: list[tuple[float, str]]
    numbers: list[tuple[int, int]]  # column and step number, along the bottom
    bands: list[tuple[str, int, int]]  # what is set apart: its name, first column and width
    mean: float

    @property
    def callouts(self) -> list[Callout]:
        """Choose the bars that get a label.

        The slowest steady step always gets one. Warm-up and bars that are taller than the chart follow, longest first,
        while their labels fit.
        """
        names = {first + n: name for name, first, width in self.bands for n in range(width)}
        longest_first = sorted(range(len(self.columns)), key=lambda index: -self.columns[index].slowest_ns)
        slowest = next((index for index in longest_first if self.columns[index].steady), longest_first[0])
        found = [self._callout(slowest, names.get(slowest, "Slowest"), 0)]
        for index in longest_first:
            name, column = names.get(index, ""), self.columns[index]
            is_news = not name or not any(callout.label.startswith(name) for callout in found)
            if index == slowest or not is_news or not (column.clipped or name.lower() == WARM_UP):
                continue
            # Warm-up or a pause may be far longer than any steady step, so its label may use a second row.
            tries = (self._callout(index, name, row) for row in ((0, 1) if name else (0,)))
            if fitting := next((new for new in tries if not any(map(new.overlaps, found))), None):
                found.append(fitting)
            elif column.clipped:
                break  # if a shorter step got a label now, readers would take it for the next longest
        return found

    def _callout(self, index: int, name: str, row: int) -> Callout:
        column = self.columns[index]
        label = " ".join(filter(None, (name, "↑" * column.clipped, units.duration(column.slowest_ns))))
        return Callout(label, column.span_ns, (index + 0.5) / len(self.columns), row)


def step_chart(timeline: Timeline) -> StepChart | None:
    steps = timeline.device.steps
    slots = np.flatnonzero((steps.label != Label.STARTUP) & (steps.label != Label.CUT_OFF))
    if not steps.source or len(slots) < _LEAST_STEPS:
        return None
    names, name_of_slot = slot_names(timeline.device)
    members = _members(slots, name_of_slot[slots])
    per_column = max(map(len, members))
    top_ns, ticks = _scale(steps, slots)
    first = np.array([int(own[0]) for own in members])
    column_names = [names[code] for code in name_of_slot[first].tolist()]
    means = _group_means(timeline, members)
    columns = [
        _column(timeline, own, column_names[index], {group: float(ns[index]) for group, ns in means.items()}, top_ns)
        for index, own in enumerate(members)
    ]
    every = max(1, int(_round_up(len(columns) / 10)))
    numbers = [(index, n) for index, n in enumerate(steps.number[first].tolist()) if column_names[index].is_step]
    return StepChart(
        columns,
        per_column,
        min(0.72, round(0.028 * len(columns), 3)),
        {group: GROUPS[group] for group, ns in means.items() if ns.max() >= 0.002 * top_ns},
        ticks,
        [(index, n) for index, n in numbers if (n if per_column == 1 else index) % every == 0],
        _bands(column_names),
        steps.mean_ns / top_ns,
    )


def _members(slots: Ints, name: Ints) -> list[Ints]:
    """Group the slots into columns, in order of time. Slots with different names never share a column.

    The slots are cut into runs of equal length, and each run gets one column for each name in it.
    """
    per_stretch = math.ceil(len(slots) / _COLUMNS)
    while True:
        column = np.arange(len(slots)) // per_stretch * (int(name.max()) + 1) + name
        order = np.argsort(column, kind="stable")
        members = np.split(slots[order], np.flatnonzero(np.diff(column[order])) + 1)
        if len(members) <= _MOST_COLUMNS or per_stretch >= len(slots):
            return sorted(members, key=lambda own: int(own[0]))
        per_stretch = math.ceil(1.5 * per_stretch)


def _group_means(timeline: Timeline, members: list[Ints]) -> dict[str, Floats]:
    slots, sizes = np.concatenate(members), np.array([len(own) for own in members])
    sums = {group: np.zeros(len(members)) for group in GROUPS}
    for bucket, ns in timeline.device.ledger.by_slot.items():
        sums[buckets.group(bucket)] += np.add.reduceat(ns[slots], np.cumsum(sizes) - sizes)
    return {group: ns / sizes for group, ns in sums.items()}


def _round_up(value: float) -> float:
    """Round up to 1, 2 or 5 times a power of ten."""
    power = 10.0 ** math.floor(math.log10(value))
    return next(factor * power for factor in (1, 2, 5, 10) if factor * power >= value)


def _scale(steps: Steps, slots: Ints) -> tuple[float, list[tuple[float, str]]]:
    """Choose the top of the time axis, and its ticks.

    Very long steps are ignored: a warm-up step may take a thousand times as long as the rest, and would flatten them.
    """
    duration = steps.duration[slots]
    tallest = int(duration[duration <= 3 * np.quantile(steps.duration[steps.judged], 0.95, method="higher")].max())
    top = max(tallest, steps.mean_ns, 1) * (1.25 if tallest < duration.max() else 1.1)
    gap = _round_up(top / 5)
    unit, scale = next(pair for pair in (("s", 1e9), ("ms", 1e6), ("µs", 1e3), ("ns", 1)) if top >= pair[1])
    return top, [(ns / top, f"{ns / scale:g} {unit}" if ns else "0") for ns in np.arange(0, top, gap).tolist()]


def _column(timeline: Timeline, slots: Ints, name: SlotName, means: dict[str, float], top_ns: float) -> Column:
    steps = timeline.device.steps
    slowest = int(slots[np.argmax(steps.duration[slots])])
    start, end = steps.bounds(slowest)
    mean = sum(means.values())
    time = units.duration(end - start)
    if len(slots) > 1:
        time = f"mean {units.duration(mean)}, slowest {time}"
    parts, reached = [], 0.0
    for group, ns in means.items():
        if (height := ns / max(top_ns, mean)) >= 0.002:
            reached += height
            parts.append((group, round(1 - reached, 4), round(height, 4)))
    return Column(
        f"{name.title(_numbered(steps.number[slots]))}: {time}, {units.percent(means['idle'] / max(mean, 1))} idle",
        slowest,
        (start - timeline.origin_ns, end - timeline.origin_ns),
        name.is_steady,
        parts,
        round(min((end - start) / top_ns, 1), 4),
        end - start > top_ns,
    )


def _numbered(numbers: Ints) -> str:
    """Return "step 7", "steps 7–9", or "2 of steps 7–9" where the others have a column of their own."""
    low, high = int(numbers[0]), int(numbers[-1])
    if low == high:
        return f"step {low:,}"
    return ("" if len(numbers) > high - low else f"{len(numbers):,} of ") + f"steps {low:,}–{high:,}"


def _bands(names: list[SlotName]) -> list[tuple[str, int, int]]:
    bands, at = [], 0
    for role, run in groupby("" if name.is_steady else name.role for name in names):
        width = len(list(run))
        if role:
            bands.append((role.capitalize(), at, width))
        at += width
    return bands
