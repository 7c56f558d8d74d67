"""Follows a job over many runs, such as one for each night, to find the changes that last.

Every run is compared with the first, as `compare` would, which gives its time for the same work. `judge.trend` finds
the changes in that series, and a comparison of the runs before and after each one gives its causes.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from traceanalyzer.gate.align import runs
from traceanalyzer.gate.baseline.digest import Digest
from traceanalyzer.gate.compare import compare_digests
from traceanalyzer.gate.judge.trend import LASTING, Shift, find_course, worst_change
from traceanalyzer.gate.outcome import EXIT_FAILED, EXIT_PASSED, EXIT_UNKNOWN, Outcome
from traceanalyzer.gate.policy import Policy
from traceanalyzer.gate.remarks import Remark, remark

MIN_RUNS = 2 * LASTING
_EXPLAINING_RUNS = 5  # on each side of a change
# These remarks mean that a run's amount of work is unknown. More runs would not settle that, so the run is left out.
_OTHER_READINGS = ("by-step", "by-work", "by-data", "by-count", "by-size", "by-capture", "by-shared-calls")
_UNKNOWN_WORK = (*_OTHER_READINGS, "less-work", "too-few-steps")
_PARTIAL = ("stopped-early", "one-window")

Night = Sequence[Digest]  # a trace, or the repeated runs in one baseline


@dataclass(frozen=True)
class Point:
    """One entry of the history. Changes are fractions of the job's time at the start of the history."""

    digest: Digest  # its first run
    value_ns: int | None = None  # its main step's time, scaled to the work of the first entry's step
    change: float | None = None  # of the whole job; None if it is left out
    fitted: float | None = None  # without noise
    is_odd: bool = False
    obstacle: Remark | None = None  # why it is left out


@dataclass(frozen=True)
class Record:
    """All that a history shows."""

    points: Sequence[Point]
    shifts: Sequence[tuple[Shift, Outcome]]  # each with the comparison of the runs around it
    threshold: float
    metric: str | None = None
    unit: str = "step"
    change: float | None = None  # from the beginning to the end; None with too few runs
    worst_change: float = 0.0  # the most that the runs do not rule out

    @property
    def is_too_noisy(self) -> bool:
        """Whether the runs show no slowdown past the threshold, but cannot rule one out either."""
        return self.change is not None and self.change <= self.threshold < self.worst_change

    @property
    def spikes(self) -> list[float]:
        """For each run that is past the threshold against both of its neighbours, by how much it is slower."""
        times = np.array([1 + point.change for point in self.points if point.change is not None])
        excess = times[1:-1] / np.maximum(times[:-2], times[2:]) - 1
        return list(excess[excess > self.threshold])

    @property
    def unsettled_change(self) -> float | None:
        """Return the smallest slowdown from the first runs to the latest, if it passes the threshold but no trend does.

        Slow runs that differ much from each other do not form a new level, and would otherwise be taken for noise.
        """
        if self.change is None or self.change > self.threshold:
            return None
        first = [1 + point.change for point in self.points if point.change is not None and not point.is_odd][:LASTING]
        latest = [1 + point.change for point in self.points if point.change is not None][-LASTING:]
        least = min(latest) / max(first) - 1
        return least if least > self.threshold else None

    @property
    def exit_code(self) -> int:
        if self.change is not None and self.change > self.threshold:
            return EXIT_FAILED
        is_unknown = self.change is None or self.points[-1].obstacle or self.unsettled_change or self.is_too_noisy
        return EXIT_UNKNOWN if is_unknown else EXIT_PASSED


def follow(nights: Sequence[Night], policy: Policy) -> Record:
    """Find the lasting changes among entries that are in order."""
    # A program drifts over months, so each entry need only be like a neighbour, and not like the first.
    policy = Policy(policy.threshold, policy.metric, force=True)
    points = [Point(night[0], obstacle=_obstacle(nights, place)) for place, night in enumerate(nights)]
    first = next((night for night, point in zip(nights, points, strict=True) if not point.obstacle), ())
    ratios, metric, unit = {}, None, "step"
    for place, point in enumerate(points):
        if not point.obstacle:
            found = compare_digests(first, nights[place], policy)
            main = (found.phases[0].judgement if found.phases else None) or found.judgement
            metric, unit = (metric, unit) if metric else (main.metric, main.unit)
            doubts = [main.doubt] if main.doubt and main.doubt.topic in _UNKNOWN_WORK else []
            obstacle = next(iter(doubts + [it for it in found.warnings if it.topic in _PARTIAL]), main.obstacle)
            if obstacle or (main.metric, main.unit) != (metric, unit):
                points[place] = replace(point, obstacle=obstacle or remark("unlike-steps"))
            else:
                ratios[place] = math.log1p(found.job_change or 0)
                points[place] = replace(point, value_ns=main.candidate.value_ns, change=found.job_change)
    if len(ratios) < MIN_RUNS:
        return Record(points, (), policy.threshold, metric, unit)

    places, values = list(ratios), np.array(list(ratios.values()))
    course = find_course(values, policy.threshold)
    usual = course.fitted[~course.odd]
    for place, fitted, is_odd in zip(places, course.fitted, course.odd.tolist(), strict=True):
        change, level = math.expm1(ratios[place] - usual[0]), math.expm1(fitted - usual[0])
        points[place] = replace(points[place], change=change, fitted=level, is_odd=is_odd)
    shifts = []
    for shift in course.shifts:
        around = shift.before[-_EXPLAINING_RUNS:], shift.after[:_EXPLAINING_RUNS]
        before, after = ([run for own in side for run in nights[places[own]]] for side in around)
        shifts.append((replace(shift, first=places[shift.first]), compare_digests(before, after, policy)))
    whole = math.expm1(usual[-1] - usual[0])
    return Record(points, shifts, policy.threshold, metric, unit, whole, worst_change(values, course))


def _obstacle(nights: Sequence[Night], place: int) -> Remark | None:
    """Return why an entry cannot be used: its capture failed, or its program differs from its neighbours'."""
    own = runs.obstacles(nights[place], ())
    if own:
        return own[0]
    neighbours = [*nights[max(place - 2, 0) : place], *nights[place + 1 : place + 3]]
    is_stray = neighbours and not any(runs.same_program(nights[place][0], other[0]) for other in neighbours)
    return remark("other-program") if is_stray else None
