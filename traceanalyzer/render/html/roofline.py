"""Lays out the roofline: each operator's rate against its FLOPs per byte, on logarithmic axes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from math import ceil, floor, log10, sqrt
from typing import TYPE_CHECKING

from traceanalyzer.names import MATRIX_CATEGORIES

if TYPE_CHECKING:
    from traceanalyzer.measure.program.operators import OperatorRow
    from traceanalyzer.names import GpuFacts

_MOST_DOTS = 60
_MOST_ROOFS = 2
_LEAST_SHARE = 0.002  # of the operators' time; briefer ones would only stretch the axes
_SMALLEST_PX, _LARGEST_PX = 7, 44
_HEADROOM = 1.6  # above the highest roof, for its label
_MOST_LABELS = 5
# Labels are laid out for a phone's plot, and so also keep apart on a wider one.
_PLOT_WIDTH_PX, _PLOT_HEIGHT_PX = 260, 300
_LABEL_PX = 16


@dataclass(frozen=True)
class Dot:
    """`x` and `y` are parts of the plot, from its lower left corner."""

    row: OperatorRow
    x: float
    y: float
    size_px: float


@dataclass(frozen=True)
class Roof:
    """One precision's limit. It rises from `y_left` at the left edge to the ridge at (`x`, `y`), then is level."""

    precision: str
    flops_per_s: float
    y_left: float
    x: float
    y: float


@dataclass(frozen=True)
class Chart:
    dots: list[Dot]  # the largest first
    labels: list[float]  # for each of the first dots, the height of its number, straight above or below it
    roofs: list[Roof]
    bytes_per_s: float
    x_ticks: list[tuple[float, str]]  # FLOPs per byte
    y_ticks: list[tuple[float, str]]  # TFLOP/s


class _Axis:
    """A logarithmic axis, from the power of ten below the smallest value up to `top`."""

    def __init__(self, values: Sequence[float], top: float) -> None:
        self.low, self.high = floor(log10(min(values))), log10(top)

    def at(self, value: float) -> float:
        return (log10(value) - self.low) / (self.high - self.low)

    def ticks(self) -> list[tuple[float, str]]:
        return [(self.at(10**power), f"{10**power:,g}") for power in range(self.low, floor(self.high) + 1)]


def roofline_chart(operators: Sequence[OperatorRow], gpu: GpuFacts) -> Chart | None:
    """Lay out the chart, or return None if the GPU's peak is unknown for all of the matrix work."""
    total_ns, bytes_per_s = sum(row.gpu_ns for row in operators), gpu.peak_bytes_per_s()
    points = [
        (row, row.flops / row.bytes, row.flops / row.gpu_ns / 1000)
        for row in operators
        if row.limit and row.flops and row.bytes and row.gpu_ns >= _LEAST_SHARE * total_ns
    ][:_MOST_DOTS]
    time_ns: Counter[str] = Counter()
    for row, _, _ in points:
        if row.dtype and row.category in MATRIX_CATEGORIES:
            time_ns[row.dtype] += row.gpu_ns
    peaks = {peak: name for name, _ in time_ns.most_common(_MOST_ROOFS) if (peak := gpu.peak_flops_per_s(name))}
    if not peaks or not bytes_per_s:
        return None
    rows, intensities, tflops = zip(*points, strict=True)
    reach = [*intensities, *(peak / bytes_per_s for peak in peaks)]
    across = _Axis(reach, 10 ** ceil(log10(2 * max(reach))))
    up = _Axis(tflops, _HEADROOM * max(*tflops, max(peaks) / 1e12))
    y_left = up.at(10**across.low * bytes_per_s / 1e12)
    dots = [
        Dot(row, across.at(x), up.at(y), max(_LARGEST_PX * sqrt(row.gpu_ns / total_ns), _SMALLEST_PX))
        for row, x, y in zip(rows, intensities, tflops, strict=True)
    ]
    roofs = [
        Roof(name, peak, y_left, across.at(peak / bytes_per_s), up.at(peak / 1e12)) for peak, name in peaks.items()
    ]
    return Chart(dots, _label_heights(dots), roofs, bytes_per_s, across.ticks(), up.ticks())


def _label_heights(dots: list[Dot]) -> list[float]:
    """Place the numbers of the largest dots, each at the nearest height that is free of other numbers and of dots."""
    heights = [px / _PLOT_HEIGHT_PX for px in range(_LABEL_PX // 2, _PLOT_HEIGHT_PX - _LABEL_PX // 2, 2)]
    taken = [(dot.x, dot.y, dot.size_px) for dot in dots]

    def cost(dot: Dot, height: float) -> tuple[int, float]:
        overlaps = sum(
            max(abs(x - dot.x) * _PLOT_WIDTH_PX, abs(y - height) * _PLOT_HEIGHT_PX) < (size_px + _LABEL_PX) / 2
            for x, y, size_px in taken
        )
        # Above a dot there may be the roof and its label, so below is better.
        return overlaps, dot.y - height if height < dot.y else 3 * (height - dot.y)

    for dot in dots[:_MOST_LABELS]:
        taken.append((dot.x, min(heights, key=partial(cost, dot)), _LABEL_PX))
    return [height for _, height, _ in taken[len(dots) :]]
