"""Estimates the 95% interval of a change, from steps or from runs.

The standard error of a mean under resampling has a closed form, which is what endless resamples would give, so no
random numbers are drawn. A percentile interval would treat that error as known; on 30 correlated steps or 3 runs it is
both too small and very uncertain. So it is corrected for its bias, and widened by Student's t.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from traceanalyzer.measure import series
from traceanalyzer.trace.tables import Floats

TAIL = 0.025  # at each end of a 95% interval
_MAX_LOG_MARGIN = 20  # keeps the interval of wild data finite

# The rest are judgements, whose effect benchmarks/gate_calibration.py measures.
_MAX_CORRELATION = 0.9  # between consecutive steps; nearer to 1, the correction for it grows without bound
# A few steps cannot show their correlation, so the estimate is blended with a usual value, weighted as this many steps.
_USUAL_CORRELATION, _USUAL_WEIGHT = 0.4, 10
_MIN_BLOCKS, _MAX_BLOCKS = 4, 16  # per run. Within these bounds, a block's length is the root of the step count
_OVERLAP_GAIN = 1.5  # overlapping blocks are worth half as many again as separate ones

# Two runs rise and fall together if they have at least this many steps, whose times and ranks correlate this well.
_MIN_PAIRED_STEPS = 20
_MIN_PAIRED_CORRELATION = 0.93
_MIN_PAIRED_RANK_CORRELATION = 0.5
_MIN_DRIFT_CORRELATION = 0.4  # of each run's steps with their numbers

_MIN_RUNS_FOR_ODD_ONE = 3
_ODD_DEVIATIONS = 5
_GROWTH_STEP, _MAX_GROWTH = 1.1, 10_000  # the amounts of data that `growth_needed` tries


@dataclass(frozen=True)
class Uncertainty:
    """The error of a mean relative to its size, or of the logarithm of a ratio of means."""

    variance: float
    degrees_of_freedom: float

    def __add__(self, other: "Uncertainty") -> "Uncertainty":
        """Add independent errors, by Welch and Satterthwaite's rule."""
        total = self.variance + other.variance
        spread = self.variance**2 / self.degrees_of_freedom + other.variance**2 / other.degrees_of_freedom
        return Uncertainty(total, total**2 / spread if spread else self.degrees_of_freedom + other.degrees_of_freedom)

    def margin(self, tail: float = TAIL) -> float:
        """Return half the width of the interval that leaves out `tail` at each end."""
        from scipy.special import stdtrit

        return float(stdtrit(self.degrees_of_freedom, 1 - tail)) * math.sqrt(self.variance)

    def around(self, change: float, tail: float = TAIL) -> tuple[float, float]:
        """Return the interval of a change that has this error."""
        margin = min(self.margin(tail), _MAX_LOG_MARGIN)
        return (1 + change) * math.exp(-margin) - 1, (1 + change) * math.exp(margin) - 1


def of_steps(times: Sequence[float]) -> Uncertainty:
    """Estimate the error of the mean of three or more consecutive steps, by the circular block bootstrap."""
    values = np.asarray(times, float)
    count = len(values)
    if values.min() == values.max():
        return Uncertainty(0.0, count - 1)
    offsets = values / values.mean() - 1
    period = series.period(times)
    length = _block_length(count, period)
    running = np.cumsum(np.r_[0, offsets, offsets[:length]])
    sums = running[length : length + count] - running[:count]
    variance = float(np.mean(sums**2)) / (length * count)
    residuals = offsets - series.cycle(offsets, period)
    freedom = min(count - 1, _OVERLAP_GAIN * (count / length - 1))
    return Uncertainty(variance * _variance_correction(count, length, _correlation(residuals)), freedom)


def _block_length(count: int, period: int) -> int:
    """Choose the steps in a block. It spans whole periods, so that it holds the same stalls wherever it starts."""
    length = max(1, min(round(math.sqrt(count)), count // _MIN_BLOCKS), count // _MAX_BLOCKS)
    return math.ceil(length / period) * period


def of_two_series(baseline: Sequence[float], candidate: Sequence[float], aligned: bool) -> Uncertainty:
    """Estimate the error of the ratio of two runs' means. `aligned` says that both have the same number of steps.

    Seeded batches of varying size, or a solver that speeds up, make both runs rise and fall together. That is the
    job and not noise, so then the differences between like steps are resampled.
    """
    before, after = (np.asarray(side) / np.mean(side) for side in (baseline, candidate))
    if aligned and move_together(before, after):
        return of_steps((1 + after - before).tolist())
    shared = _shared_drift(before, after) if aligned else 0
    return of_steps((before - shared).tolist()) + of_steps((after - shared).tolist())


def _shared_drift(before: Floats, after: Floats) -> Floats | float:
    """Fit the line along which both series drift, as on a GPU that warms up. Returns 0 if they share none."""
    if not len(before) == len(after) >= _MIN_PAIRED_STEPS or not (before.std() and after.std()):
        return 0
    place = np.arange(len(before)) - (len(before) - 1) / 2
    slopes = [float(place @ side / (place @ place)) for side in (before, after)]
    weakest = min(abs(slope) * place.std() / side.std() for slope, side in zip(slopes, (before, after), strict=True))
    return place * min(slopes, key=abs) if slopes[0] * slopes[1] > 0 and weakest >= _MIN_DRIFT_CORRELATION else 0


def move_together(before: Floats, after: Floats) -> bool:
    """Return whether two series of step times correlate, in size and in rank."""
    if not len(before) == len(after) >= _MIN_PAIRED_STEPS:
        return False
    before, after = before - before.mean(), after - after.mean()
    if before @ after <= _MIN_PAIRED_CORRELATION * np.linalg.norm(before) * np.linalg.norm(after):
        return False
    # Two unrelated series may drift the same way, or share one slow step, but not their ranks throughout.
    ranks = [np.argsort(np.argsort(side, kind="stable")) for side in (before, after)]
    return bool(np.corrcoef(ranks[0], ranks[1])[0, 1] > _MIN_PAIRED_RANK_CORRELATION)


def _correlation(offsets: Floats) -> float:
    """Estimate the correlation between consecutive steps."""
    count, energy = len(offsets), float(offsets @ offsets)
    seen = float(offsets[1:] @ offsets[:-1]) / energy if energy else 0.0
    seen += (1 + 4 * seen) / count  # the estimate's bias on a short series
    blended = (count * seen + _USUAL_WEIGHT * _USUAL_CORRELATION) / (count + _USUAL_WEIGHT)
    return min(max(blended, 0.0), _MAX_CORRELATION)


def _variance_correction(count: int, length: int, correlation: float) -> float:
    """Return the factor by which blocks understate the variance of the mean, for a first-order autoregression.

    Blocks cut the correlation at their ends, and are measured from the sample's own mean. Both hide variance.
    """
    lags = np.arange(1, count)
    true = (1 + 2 * float((1 - lags / count) @ correlation**lags)) / count
    lags = lags[: length - 1]
    wrapped = (1 - lags / count) * correlation**lags + lags / count * correlation ** (count - lags)
    of_block = (1 + 2 * float((1 - lags / length) @ wrapped)) / length
    return true / ((of_block - true) * length / count)


def of_short_run(longer: Sequence[float], count: int) -> Uncertainty:
    """Estimate the error against a run of one or two steps, which are taken to vary as the longer run's do."""
    variance = float(np.var(longer, ddof=1) / np.mean(longer) ** 2)
    return Uncertainty(variance * (1 / count + 1 / len(longer)), len(longer) - 1)


def of_runs(baseline: Sequence[float], candidate: Sequence[float]) -> Uncertainty:
    """Estimate the error of the ratio of two means of runs. The runs of both sides show the machine's noise."""
    freedom = len(baseline) + len(candidate) - 2
    squares = sum(float(np.var(side) * len(side) / np.mean(side) ** 2) for side in (baseline, candidate))
    return Uncertainty(squares / freedom * (1 / len(baseline) + 1 / len(candidate)), freedom)


def odd_run(side: Sequence[float], other: Sequence[float], threshold: float) -> int | None:
    """Return the place of a run that is far slower than the rest of its side, if there is one."""
    if len(side) < _MIN_RUNS_FOR_ODD_ONE:
        return None
    *rest, slowest = sorted(side)
    error = of_runs(rest, other)
    deviation = math.sqrt(error.variance / (1 / len(rest) + 1 / len(other)))
    return side.index(slowest) if slowest / rest[-1] - 1 > max(threshold, _ODD_DEVIATIONS * deviation) else None


def verdict(change: float, bounds: tuple[float, float] | None, threshold: float) -> str:
    """Give the verdict on a change that lies within these bounds. Without bounds it is taken as exact."""
    low, high = bounds or (change, change)
    if change > threshold and low > 0:
        return "regression"
    if change < -threshold and high < 0:
        return "improvement"
    return "within-limit" if high <= threshold else "inconclusive"


def growth_needed(change: float, error: Uncertainty, threshold: float, upper_tail: float = TAIL) -> float | None:
    """Return how many times as much data would settle the verdict, or None if no practical amount would."""
    factor = _GROWTH_STEP
    while factor <= _MAX_GROWTH:
        smaller = Uncertainty(error.variance / factor, error.degrees_of_freedom * factor)
        bounds = smaller.around(change)[0], smaller.around(change, upper_tail)[1]
        if verdict(change, bounds, threshold) != "inconclusive":
            return factor
        factor *= _GROWTH_STEP
    return None
