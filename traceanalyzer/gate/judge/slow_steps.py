"""Finds the slow steps that only one run has, to say when they come and to keep them from widening the interval.

A stretch of slow steps, or one at regular distances, is a property of the run and not noise. Slow steps at random are
noise, but only ever add time. Counting either as scatter on both sides of the mean would hide the worst regressions.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from traceanalyzer.gate.judge import statistics
from traceanalyzer.gate.judge.statistics import Uncertainty
from traceanalyzer.gate.outcome import When
from traceanalyzer.measure import series
from traceanalyzer.trace.tables import Floats, Mask

# These are judgements, whose effect benchmarks/gate_calibration.py measures.
_FAST_QUANTILE = 0.1
_USUAL_QUANTILE = 0.9  # a step is slow if it lies clearly above this quantile of the other run's steps
_CLEARLY = 3  # standard deviations above that quantile
_LEAST_MARGIN = 0.01  # and at least this fraction of a step above it
_CLEARLY_IN_A_STRETCH = 1  # standard deviations; several steps in a row are stronger evidence than one
_MOSTLY = 0.8
_SHARED = 0.25  # a run is slower throughout if even its fastest steps grew by this share of the mean's growth
_LEAST_STRETCH = 4  # the fewest slow steps in a stretch
_LEAST_STRETCH_SHARE = 0.1  # and its smallest share of the run


@dataclass(frozen=True, eq=False)
class Series:
    """The step times of one baseline run and one candidate run. `aligned` says that both have equally many."""

    before: Floats
    after: Floats
    aligned: bool
    threshold: float

    @cached_property
    def error(self) -> Uncertainty:
        """The error of the ratio of the means."""
        before, after = self._levelled
        return statistics.of_two_series(before.tolist(), after.tolist(), self.aligned)

    def around(self, change: float, tail: float = statistics.TAIL) -> tuple[float, float]:
        """Return the interval, narrowed by the fact that a run takes at least as long as without its slow steps.

        That narrowing crosses zero only if the usual steps alone pass the threshold. Two runs always differ a little
        in their usual steps, and one chance slow step must not turn that into a verdict.
        """
        before, after = self._levelled
        low, high = self.error.around(change, tail)
        calm = _clipped(after)
        if calm is not None:
            usual = (1 + change) * float(calm.mean() / after.mean()) - 1
            least = statistics.of_two_series(before.tolist(), calm.tolist(), self.aligned).around(usual, tail)[0]
            low = max(low, least if usual > self.threshold else min(least, 0))
        calm = _clipped(before)
        if calm is not None:
            usual = (1 + change) * float(before.mean() / calm.mean()) - 1
            most = statistics.of_two_series(calm.tolist(), after.tolist(), self.aligned).around(usual, tail)[1]
            high = min(high, most if usual < -self.threshold else max(most, 0))
        return min(low, change), max(high, change)

    def when(self) -> When | None:
        """Say when the candidate is slower, counting its steps from 0. Returns None if there is no clear pattern."""
        sides = self.before, self.after, self.aligned
        before, after = _flattened(*sides)
        growth = after.mean() - before.mean()
        if growth <= 0:
            return None
        half_ns = growth * len(after) / 2  # of the time that the run takes longer
        stretch = _stretch(*sides)
        if stretch and (np.median(after[stretch]) - np.delete(after, stretch).mean()) * len(stretch) >= half_ns:
            return When("from-step", stretch.start, None if stretch.stop >= len(after) - 1 else stretch.stop - 1)
        slow = _slow(*sides)
        if (after[slow] - after[~slow].mean()).sum() >= half_ns:
            return When("now-and-then", every=series.period_of_outliers(slow))
        if np.quantile(self.after, _FAST_QUANTILE) - np.quantile(self.before, _FAST_QUANTILE) >= _SHARED * growth:
            return When("throughout")
        period = series.period(self.after)  # so many steps stall that none stands out
        return When("now-and-then", every=period) if period > 1 else None

    @cached_property
    def _levelled(self) -> tuple[Floats, Floats]:
        return _levelled(self.before, self.after, self.aligned), _levelled(self.after, self.before, self.aligned)


def _levelled(own: Floats, other: Floats, aligned: bool) -> Floats:
    """Spread a run's stretch of slow steps, or its regular slow step, over all steps. The mean stays the same."""
    slow = _slow(other, own, aligned)
    stretch = _stretch(other, own, aligned)
    if stretch:
        slow = np.isin(np.arange(len(own)), stretch)
    elif not series.period_of_outliers(slow):
        return own
    flat = _flattened(other, own, aligned)[1]
    level = own / np.where(slow, np.median(flat[slow]), np.median(flat[~slow]))  # a lone outlier stays noise
    return np.asarray(level * own.mean() / level.mean())


def _slow(before: Floats, after: Floats, aligned: bool, deviations: float = _CLEARLY) -> Mask:
    """Mark the steps of `after` that are clearly slower than those of `before`."""
    before, after = _flattened(before, after, aligned)
    # Differences between neighbours show the noise also where the level shifts.
    deviation = max(series.noise(before), series.noise(np.diff(after)) / np.sqrt(2))
    # If even its fastest steps are longer, the whole run is slower. That much makes no single step slow.
    offset = max(np.quantile(after, _FAST_QUANTILE) - np.quantile(before, _FAST_QUANTILE), 0)
    usual = np.quantile(before, _USUAL_QUANTILE) + offset
    return np.asarray(after > usual + max(deviations * deviation, _LEAST_MARGIN * usual))


def _flattened(before: Floats, after: Floats, aligned: bool) -> tuple[Floats, Floats]:
    """Take out the rise and fall that both series share: a stall of one period, or steps that vary alike."""
    period = series.period(before)
    if period > 1 and series.period(after) == period:
        before, after = (times / series.cycle(times, period) * times.mean() for times in (before, after))
        return before, after
    if aligned and statistics.move_together(before, after):
        return np.full(len(before), before.mean()), after / before * before.mean()
    return before, after


def _clipped(times: Floats) -> Floats | None:
    """Cut the steps that stand out down to a usual length. Returns None if none stands out."""
    limit = series.outlier_limit(times, _CLEARLY)
    return np.minimum(times, limit) if times.max() > limit else None


def _stretch(before: Floats, after: Floats, aligned: bool) -> range | None:
    """Find the unbroken stretch that holds most of the slow steps, if any. A single usual step does not break it."""
    places, count = np.flatnonzero(_slow(before, after, aligned, _CLEARLY_IN_A_STRETCH)), len(after)
    if len(places) < _LEAST_STRETCH:
        return None
    longest = max(np.split(places, np.flatnonzero(np.diff(places) > 2) + 1), key=len)
    steps = range(int(longest[0]), int(longest[-1]) + 1)
    enough = max(_LEAST_STRETCH, _LEAST_STRETCH_SHARE * count, _MOSTLY * len(steps), len(places) / 2)
    return steps if len(longest) >= enough else None
