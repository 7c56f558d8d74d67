"""Finds the lasting changes in a series of runs.

Algorithm: set aside each run that stands out from both of its neighbours. Then fit the rest in two ways: as levels with
steps between them, by splitting wherever that explains far more than noise would, and as one straight line. The closer
fit wins, with a charge for each step. The series holds logarithms, so that a change is a ratio.

`series.find_trend` finds one rise among ten or more steps. A history also has falls, several changes, and few runs.
The thresholds are judgements, whose effect benchmarks/gate_calibration.py measures.
"""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from traceanalyzer.gate.judge.statistics import Uncertainty
from traceanalyzer.measure import series
from traceanalyzer.trace.tables import Floats, Ints, Mask

LASTING = 2  # this many runs must show a new level, since a single slow run may be chance
_ODD_DEVIATIONS = 4
_FALSE_ALARMS = 0.01  # the chance that an unchanged series shows a step, and likewise a gradual creep
_LEAST_CHANGE = 0.5  # of the threshold; a smaller change is not reported, however clear
_STEP_CHARGE = 4  # times the variance of the noise
_LEAST_NOISE = 1e-4
_LATEST = 6  # runs stand for the end of a long series; among more, a fault that has just begun would be diluted
_UPPER_TAIL = 0.1  # as when `compare` has several runs a side


@dataclass(frozen=True)
class Shift:
    first: int  # the first run that shows it
    change: float  # a fraction
    before: list[int]  # the runs that stand for the level before it
    after: list[int]
    is_creep: bool = False


@dataclass(frozen=True, eq=False)
class Course:
    shifts: list[Shift]
    fitted: Floats  # for each run
    odd: Mask


def find_course(values: Floats, threshold: float) -> Course:
    """Fit a series of at least four logarithms of times."""
    odd = _stand_out(values, threshold)
    runs, everyone = np.flatnonzero(~odd), np.arange(len(values))
    usual, least = values[runs], math.log1p(_LEAST_CHANGE * threshold)
    edges = [0, *_splits(usual, least), len(usual)]
    parts = [runs[start:stop] for start, stop in pairwise(edges)]
    means = np.array([values[part].mean() for part in parts])
    levels = means[np.searchsorted(runs[edges[1:-1]], everyone, side="right")]

    line = _creep(runs, usual, everyone, least)
    if line is not None:
        off_line, off_levels = (float(np.sum((usual - fit[runs]) ** 2)) for fit in (line, levels))
        charge = _STEP_CHARGE * min(off_line, off_levels) / (len(usual) - 2) * (len(parts) - 2)
        if len(parts) == 1 or off_line < off_levels + charge:
            third = max(len(runs) // 3, 1)
            first = int(np.argmax(np.abs(line - line[0]) >= least))
            ends = runs[:third].tolist(), runs[-third:].tolist()
            return Course([Shift(first, math.expm1(line[runs[-1]] - line[runs[0]]), *ends, is_creep=True)], line, odd)
    shifts = [
        Shift(int(after[0]), math.expm1(rise), before.tolist(), after.tolist())
        for (before, after), rise in zip(pairwise(parts), np.diff(means), strict=True)
    ]
    return Course(shifts, levels, odd)


def worst_change(values: Floats, course: Course) -> float:
    """Return the most by which the latest runs may be slower than the first, given how the runs scatter around the fit.

    One odd run is left out as an accident. If there are several, they are a part of how the job behaves.
    """
    usual = course.fitted[~course.odd]
    off_fit = (values - course.fitted)[~course.odd if course.odd.sum() == 1 else slice(None)]
    latest = min(_LATEST, len(off_fit) // 2)
    earlier, later = off_fit[:-latest], off_fit[-latest:]
    freedom = len(off_fit) - 2
    variance = (earlier.var() * len(earlier) + later.var() * latest) / freedom
    error = Uncertainty(float(variance) * (1 / len(earlier) + 1 / latest), freedom)
    return error.around(math.expm1(usual[-1] - usual[0] + later.mean() - earlier.mean()), _UPPER_TAIL)[1]


def _stand_out(values: Floats, threshold: float) -> Mask:
    """Mark the runs that are far slower than both neighbours, or far faster.

    The first and the last run are each compared with the two runs nearest to them.
    """
    rises = np.diff(values)
    noise = series.noise(rises) / math.sqrt(2)
    level = values - series.level(rises) * np.arange(len(values))  # without a creep, which moves the ends
    above = level - np.r_[level[2], level[:-1]], level - np.r_[level[1:], level[-3]]
    nearest = np.where(above[0] * above[1] > 0, np.minimum(*np.abs(above)), 0)
    odd = nearest > max(_ODD_DEVIATIONS * noise, math.log1p(threshold), _LEAST_NOISE)
    # Beside an odd run, a usual one may seem to stand out too. Keep the one farther from its surroundings.
    around = np.array([series.level(level[max(run - 2, 0) : run + 3]) for run in range(len(level))])
    odd &= np.abs(level - around) > nearest / 2
    return np.asarray(odd if (~odd).sum() > LASTING else odd & False)


def _splits(values: Floats, least: float) -> list[int]:
    """Split the series at its clearest step, and so on in both parts, for as long as the steps are beyond doubt."""
    count = len(values)
    places = np.arange(LASTING, count - LASTING + 1)
    if not len(places):
        return []
    sums = np.cumsum(values - values.mean())[places - 1]
    weights = count / (places * (count - places))
    best = int(np.argmax(sums**2 * weights))
    place, rise = int(places[best]), abs(sums[best] * weights[best])
    earlier, later = _splits(values[:place], least), _splits(values[place:], least)
    splits = [*earlier, place, *(place + own for own in later)]
    squares = sum(float(part.var()) * len(part) for part in np.split(values, splits))
    freedom = count - len(splits) - 1
    error = Uncertainty(max(squares / freedom, _LEAST_NOISE**2) * weights[best], freedom)
    is_clear = rise > max(error.margin(_FALSE_ALARMS / 2 / len(places)), least)
    return splits if is_clear else []


def _creep(runs: Ints, values: Floats, everyone: Ints, least: float) -> Floats | None:
    """Fit a line, and return its value at every run if its slope is beyond doubt."""
    slope, start = np.polyfit(runs, values, 1)
    freedom = len(runs) - 2
    variance = max(float(np.sum((values - start - slope * runs) ** 2)) / freedom, _LEAST_NOISE**2)
    error = Uncertainty(variance / (runs.var() * len(runs)), freedom)
    is_clear = abs(slope) > error.margin(_FALSE_ALARMS / 2) and abs(slope) * (runs[-1] - runs[0]) > least
    return np.asarray(start + slope * everyone) if is_clear else None
