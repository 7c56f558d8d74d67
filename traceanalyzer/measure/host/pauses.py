"""What the launching threads did in their pauses, and in the short gaps between launches, as far as the trace shows."""

from dataclasses import dataclass, field

import numpy as np

from traceanalyzer.measure.host.activity import Activity
from traceanalyzer.measure.host.thread_evidence import Evidence, ThreadEvidence
from traceanalyzer.measure.timeline.lane import Lane
from traceanalyzer.trace.distinct import distinct
from traceanalyzer.trace.intervals import Intervals
from traceanalyzer.trace.roles import issues_work
from traceanalyzer.trace.tables import Ints, Mask

_SHORTEST_FRAME_NS = 50_000  # a judgement of how finely a long pause is worth dividing


def _none() -> Ints:
    return np.zeros(0, np.int64)


@dataclass(frozen=True, eq=False)
class Pauses:
    """Sorted pieces of time that do not overlap, each with one activity in one function."""

    start: Ints = field(default_factory=_none)
    end: Ints = field(default_factory=_none)
    activity: Ints = field(default_factory=_none)
    function: Ints = field(default_factory=_none)  # index into functions
    functions: tuple[str, ...] = ()  # "" where the trace names none
    in_loader: Mask = field(default_factory=lambda: np.zeros(0, bool))  # the Python stack shows a loader

    def __len__(self) -> int:
        return len(self.start)

    def instants(self, chosen: Mask) -> Intervals:
        return Intervals.union(self.start[chosen], self.end[chosen])

    def wholes(self) -> tuple[Ints, Ints, Ints]:
        """Join adjacent pieces into runs. Returns the start, end and longest activity of each run of several pieces."""
        runs = Intervals.union(self.start, self.end)
        run = np.searchsorted(runs.start, self.start, side="right") - 1
        time_ns = np.bincount(run * len(Activity) + self.activity, self.end - self.start, len(runs) * len(Activity))
        several = np.bincount(run, minlength=len(runs)) > 1
        return runs.start[several], runs.end[several], time_ns.reshape(-1, len(Activity))[several].argmax(axis=1)

    def during(self, *activities: Activity) -> Intervals:
        return self.instants(np.isin(self.activity, activities))


def explain(lane: Lane, outside_cuda: Intervals) -> Pauses:
    """Split these pauses into pieces, each with what the launching threads did in it."""
    if not len(outside_cuda) or not (evidence := Evidence.of(lane, outside_cuda, _SHORTEST_FRAME_NS)):
        return Pauses()
    times = [column for table in evidence.tables for column in (table.start, table.end)]
    edges = distinct(np.concatenate([outside_cuda.start, outside_cuda.end, *times]))
    inside = outside_cuda.contains(edges[:-1])
    return _observe(lane, evidence, Intervals(edges[:-1][inside], edges[1:][inside]))


def spot_check(lane: Lane, gaps: Intervals, count: int) -> Pauses:
    """Sample `count` instants from gaps that are too many and too short to be explained whole."""
    if gaps.total < count:
        return Pauses()
    # At random, since even distances could fall on the same launch of every step.
    offset_ns = np.sort(np.random.default_rng(0).choice(gaps.total, count, replace=False))
    until_ns = np.cumsum(gaps.length)
    gap = np.searchsorted(until_ns, offset_ns, side="right")
    times = gaps.end[gap] - (until_ns[gap] - offset_ns)
    instants = Intervals(times, times + 1)
    evidence = Evidence.of(lane, instants, in_cuda=True)
    return _observe(lane, evidence, instants) if evidence else Pauses()


def _observe(lane: Lane, evidence: Evidence, pieces: Intervals) -> Pauses:
    """Label each piece with what the evidence shows at its start."""
    before, after = _bordering_threads(lane, pieces.start)
    activity = np.full(len(pieces), len(Activity))
    function, in_loader = np.zeros(len(pieces), np.int64), np.zeros(len(pieces), bool)
    codes = {"": 0}
    for thread in lane.foreground.tolist():
        rows = np.flatnonzero((before == thread) | (after == thread))
        seen = ThreadEvidence(evidence, thread, pieces.start[rows])
        own = seen.activity()
        counts = (own < activity[rows]) | ((own == activity[rows]) & (after[rows] == thread))
        activity[rows[counts]], function[rows[counts]] = own[counts], seen.function(own, codes)[counts]
        in_loader[rows] |= seen.in_loader()
    return _joined(Pauses(pieces.start, pieces.end, activity, function, tuple(codes), in_loader))


def _bordering_threads(lane: Lane, times: Ints) -> tuple[Ints, Ints]:
    """Return the thread that last issued work before each time, and the one that issues it next."""
    issuing = np.flatnonzero(issues_work(lane.role) & lane.foreground_calls)
    if not len(issuing):
        return np.full(len(times), lane.foreground[0]), np.full(len(times), lane.foreground[0])
    following = issuing.searchsorted(lane.calls.start.searchsorted(times, side="right"))
    before, after = issuing.take(following - 1, mode="clip"), issuing.take(following, mode="clip")
    return lane.calls.thread[before], lane.calls.thread[after]


def _joined(pieces: Pauses) -> Pauses:
    """Merge neighbouring pieces that are alike, and drop those that show nothing."""
    same = pieces.start[1:] == pieces.end[:-1]
    for column in (pieces.activity, pieces.function, pieces.in_loader):
        same &= column[1:] == column[:-1]
    shown = pieces.activity != Activity.NOT_SHOWN
    first, last = np.append(True, ~same) & shown, np.append(~same, True) & shown
    activity, function, in_loader = pieces.activity[first], pieces.function[first], pieces.in_loader[first]
    return Pauses(pieces.start[first], pieces.end[last], activity, function, pieces.functions, in_loader)
