"""Lays out the comparison's charts. Every position is a fraction of the chart's width."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from traceanalyzer.gate.outcome import Cause
from traceanalyzer.render.comparison.leading import Line, leading_causes
from traceanalyzer.wording.comparison import numbers, phrases
from traceanalyzer.wording.comparison.worded import WordedComparison

_CAUSES_SHOWN = 12
_BINS = 60
# A few stalls among many steps would squeeze all others into one bin, so steps past these go into the end bins.
_AXIS_QUANTILES = (0.01, 0.98)
_MANY_STEPS = 200
_TICKS = (0.1, 0.5, 0.9)


@dataclass(frozen=True)
class Axis:
    low: float
    high: float

    @classmethod
    def around(cls, values: Sequence[float], margin: float) -> "Axis":
        low, high = min(values), max(values)
        pad = margin * (high - low) or 0.01 * abs(high) or 1
        return cls(low - pad, high + pad)

    def __call__(self, value: float) -> float:
        return (value - self.low) / (self.high - self.low)


@dataclass(frozen=True)
class Bar:
    cause: Cause | None  # None for the smaller causes together, and for the total
    label: str
    delta_ns: int
    left: float
    width: float
    end: float  # where the next bar starts


@dataclass(frozen=True)
class Waterfall:
    bars: Sequence[Bar]  # the total last
    zero: float


def waterfall(found: WordedComparison) -> Waterfall | None:
    """Lay out a bar for each cause, starting where the previous one ends, so that they add up to the whole change."""
    parts = leading_causes(found, _CAUSES_SHOWN)
    if not parts:
        return None
    levels = [0, *accumulate(ns for _, _, ns in parts)]
    axis = Axis.around(levels, margin=0.02)
    spans = [*zip(parts, levels, strict=False), (Line(None, "Whole change", levels[-1]), 0)]
    bars = [
        Bar(cause, label, ns, axis(min(start, start + ns)), abs(ns) / (axis.high - axis.low), axis(start + ns))
        for (cause, label, ns), start in spans
    ]
    return Waterfall(bars, axis(0))


@dataclass(frozen=True)
class Histogram:
    name: str
    heights: Sequence[float]  # of the side's tallest bin
    mean: float
    run_means: Sequence[float]
    text: str


@dataclass(frozen=True)
class Distributions:
    sides: Sequence[Histogram]
    ticks: Sequence[tuple[float, str]]


def distributions(found: WordedComparison) -> Distributions | None:
    """Build a histogram of each side's step times, on a shared axis. Returns None if a side has no steps."""
    sides = {"baseline": found.baseline, "candidate": found.candidate}
    if not all(side.step_times_ns for side in sides.values()):
        return None
    times = [ns for side in sides.values() for ns in side.step_times_ns]
    means = [ns for side in sides.values() for ns in side.runs_ns]
    ends = np.quantile(times, _AXIS_QUANTILES).tolist() if len(times) >= _MANY_STEPS else times
    axis = Axis.around([*ends, *means], margin=0.05)
    axis = Axis(max(axis.low, 0), axis.high)
    histograms = []
    for name, side in sides.items():
        counts, _ = np.histogram(np.clip(side.step_times_ns, axis.low, axis.high), _BINS, (axis.low, axis.high))
        text = phrases.step_spread(side)
        runs = [axis(ns) for ns in side.runs_ns] if len(side.runs_ns) > 1 else []
        histograms.append(Histogram(name, (counts / counts.max()).tolist(), axis(side.value_ns or 0), runs, text))
    ticks = [(at, numbers.precise(axis.low + at * (axis.high - axis.low))) for at in _TICKS]
    return Distributions(histograms, ticks)


@dataclass(frozen=True)
class Span:
    name: str
    total_ns: int
    widths: Sequence[float]  # of the phases that are shown


def spans(found: WordedComparison) -> list[Span]:
    """Lay out each capture as a bar divided into its phases, with both on the same scale."""
    shown = phrases.shown_phases(found)
    before_ns = sum(phase.baseline_ns for phase in found.phases)
    after_ns = sum(phase.candidate_ns for phase in found.phases)
    longer_ns = max(before_ns, after_ns, 1)
    return [
        Span("baseline", before_ns, [phase.baseline_ns / longer_ns for phase in shown]),
        Span("candidate", after_ns, [phase.candidate_ns / longer_ns for phase in shown]),
    ]


@dataclass(frozen=True)
class Gauge:
    """The positions of zero, the threshold, the change and the ends of its interval, on one axis."""

    zero: float
    limit: float
    change: float
    low: float
    high: float


def gauge(found: WordedComparison) -> Gauge | None:
    if found.change is None:
        return None
    values = (0, found.threshold, found.change, *(found.interval or (found.change, found.change)))
    return Gauge(*map(Axis.around(values, margin=0.15), values))
