"""Replays steady steps with a fix applied.

The recording is a graph. Its nodes are the ends of GPU operations and moments on the launching thread; its edges are
stream order, launches, waits and the host's own progress. A fix moves a node earlier by the least, over all paths that
lead to it, of the time removed along the path plus the slack that the path already had. That is a shortest path, so
Dijkstra's algorithm replays the job without a Python loop.
"""

from functools import cached_property
from hashlib import blake2b

import numpy as np

from traceanalyzer.measure.host.states import Host
from traceanalyzer.measure.replay.dependencies import find_dependencies
from traceanalyzer.measure.replay.fix import Fix, Wait
from traceanalyzer.measure.replay.waits import WaitFinder
from traceanalyzer.measure.timeline import buckets
from traceanalyzer.measure.timeline.lane import Lane
from traceanalyzer.measure.timeline.steps import Steps
from traceanalyzer.trace import UNKNOWN, Kind
from traceanalyzer.trace.distinct import distinct
from traceanalyzer.trace.intervals import Intervals
from traceanalyzer.trace.tables import Floats, Ints, Mask

# These bound a replay's cost. Beyond _WHOLE_OPS, a run of steps of about _SAMPLE_OPS stands for all.
_WHOLE_OPS = 60_000
_SAMPLE_OPS = 30_000
MAX_OPS = 600_000  # a larger sample is not replayed
MAX_OPS_OF_SIDE_PHASE = 2 * _WHOLE_OPS
_ERROR_DECIMALS = 3  # samples that are this close to the mean step are equally good, and the first is taken
_CLEARLY_BETTER = 0.02  # a shorter run has to be so much closer, since its ends distort a gain more
_REMOVABLE_GAP_NS = 100_000  # a judgement: a longer gap between dependent operations is no launch overhead

Edges = tuple[Ints, Ints, Floats]  # from which node, to which, and the weight


def sample(steps: Steps, ops: int) -> slice:
    """Choose the slots to replay: all steady ones, or in a long trace the run of them with the most typical mean."""
    steady = np.flatnonzero(steps.judged)
    span = slice(int(steady[0]), int(steady[-1]) + 1)
    duration, judged, is_read = steps.duration[span], steps.judged[span], steps.is_read[span]
    op_count = steps.as_read(np.diff(steps.rows, append=ops))[span]
    length = min(run_length(op_count), len(judged))
    if is_read.all() and (length == len(judged) or op_count.sum() <= _WHOLE_OPS):
        return span
    best, error = typical_run(duration, judged, is_read, length)
    if not is_read.all():  # a sample may have no good run of that length, so try one that fits its usual stretch
        stretch = np.cumsum(~is_read)[is_read]
        usual = int(np.median(np.bincount(stretch)[stretch[judged[is_read]]])) if judged[is_read].any() else 1
        shorter, its_error = typical_run(duration, judged, is_read, min(length, usual))
        best = shorter if its_error + _CLEARLY_BETTER < error else best
    return slice(span.start + best.start, span.start + best.stop)


def run_length(op_count: Ints | Floats) -> int:
    """Return how many slots of a long trace are replayed, given the number of operations in each."""
    return max(1, int(len(op_count) * _SAMPLE_OPS / max(1, op_count.sum())))


def typical_run(duration: Ints, judged: Mask, usable: Mask, length: int) -> tuple[slice, float]:
    """Find the run of so many usable slots that is most like all judged ones. Returns it, and how far it is off."""
    time_ns, count = _moving_sum(duration * judged, length), _moving_sum(judged, length)
    off_the_mean = np.abs(time_ns / np.maximum(count, 1) / max(duration[judged].mean(), 1) - 1)
    not_steady = 1 - count / length
    error = np.where(_moving_sum(usable, length) == length, off_the_mean + not_steady, np.inf)
    best = int(np.argmin(np.round(error, _ERROR_DECIMALS)))
    return slice(best, best + length), float(error[best])


def _moving_sum(values: Ints, length: int) -> Ints:
    total = np.append(0, np.cumsum(values))
    return total[length:] - total[:-length]


class Replay:
    """The graph of some steps. Its nodes are numbered: the operations, then the host's moments, then the source."""

    def __init__(self, lane: Lane, steps: Steps, host: Host, slots: slice | None = None) -> None:
        self.lane, self.steps, self.host = lane, steps, host
        self.slots = slots or sample(steps, len(lane.ops))
        edges = steps.edges[self.slots.start : self.slots.stop + 1]
        self._bounds = np.searchsorted(lane.ops.start, edges)  # the first row from each edge on
        # An edge lies at the start of a step's first operation, or else where the work before it ends.
        self._at_start = lane.ops.start[np.minimum(self._bounds, len(lane.ops) - 1)] == edges
        if self.slots.stop == len(steps.label):
            self._bounds[-1], self._at_start[-1] = len(lane.ops), False
        rows = np.arange(max(0, self._bounds[0] - (not self._at_start[0])), self._bounds[-1] + self._at_start[-1])
        self.rows = rows[lane.ops.kind[rows] != Kind.MIGRATION]  # its time is inside the kernel that it stalls
        self.judged = steps.judged[self.slots]
        self.measured_ns = int(steps.duration[self.slots][self.judged].sum())
        self.depends = find_dependencies(lane, self.rows)
        self.waits = WaitFinder(lane, self.rows, int(self.judged.sum())).find()
        self._own = lane.foreground_ops[self.rows]
        self.moments = distinct(np.concatenate([self.depends.issued[self._own], self.waits.start, self.waits.end]))
        # A background thread is paced by the foreground, so its launches follow the moment before them.
        self._moment_of = np.maximum(np.searchsorted(self.moments, self.depends.issued, side="right") - 1, 0)
        self._returns = np.searchsorted(self.moments, self.waits.end)
        # Between each moment and the one before it: when the host stopped waiting and went on working.
        self._since = np.append(self.moments[:1], self.moments[:-1])
        self._resumed = self._since.copy()
        np.maximum.at(self._resumed, self._returns, self.waits.until)
        self._replayed: dict[object, float] = {}

    @cached_property
    def unexplained_share(self) -> float:
        """The part of the replayed time in which the GPU sat idle for no reason that the model knows."""
        start = self.lane.ops.start[self.rows]
        delays = Intervals.union(start - self.depends.unexplained, start)
        span = Intervals.single(int(start[0]), int(start[-1]))
        return ((delays & span) - self.lane.busy).total / max(1, span.total)

    @cached_property
    def _activity(self) -> dict[str, Ints]:
        """The host's time between each moment and the one before it, by activity. Its waits are left out."""
        spent = {key: instants.overlap(self._resumed, self.moments) for key, instants in self.host.activity.items()}
        return spent | {buckets.LAUNCHING: self.moments - self._resumed - sum(spent.values())}

    def _per_op(self, fraction: Floats | float) -> Floats:
        """Return a fix's fraction for each replayed operation."""
        return np.broadcast_to(fraction, len(self.lane.ops))[self.rows].astype(np.float64)

    def _host_cut(self, fix: Fix, launches: Floats) -> Floats:
        """Compute the host time that the fix removes before each moment."""
        # A moment that is no launch takes the fraction of the next launch.
        own = np.flatnonzero(self._own)
        own = own[np.argsort(self._moment_of[own], kind="stable")]
        following = np.minimum(np.searchsorted(self._moment_of[own], np.arange(len(self.moments))), len(own) - 1)
        cut = launches[own[following]] * self._activity[buckets.LAUNCHING]
        for activity, fraction in fix.host.items():
            cut = cut + fraction * self._activity.get(activity, 0)
        return np.minimum(cut, self.moments - self._resumed)

    def _gains(self, fix: Fix, op_cut: Floats, launches: Floats, host_cut: Floats) -> Floats:
        """Compute how much earlier each operation ends."""
        from scipy.sparse import csr_array
        from scipy.sparse.csgraph import dijkstra

        count = len(self.rows)
        source = count + len(self.moments)
        edges = [
            (np.array([source, source]), np.array([0, count]), np.array([op_cut[0], 0.0])),
            *self._stream_edges(fix, op_cut, launches),
            self._launch_edges(op_cut),
            self._host_edges(host_cut),
            self._wait_edges(fix, host_cut, source),
        ]
        tail, head, weight = (np.concatenate(column) for column in zip(*edges, strict=True))
        delay = self._delays(op_cut, host_cut)
        if delay[:source].any():
            weight = np.maximum(weight + delay[head] - delay[tail], 0)
        order = np.argsort(tail, kind="stable")
        # Built from its parts, since the usual constructor would add up parallel edges.
        pointers = np.append(0, np.cumsum(np.bincount(tail, minlength=source + 1))).astype(np.int32)
        graph = csr_array((weight[order], head[order].astype(np.int32), pointers), shape=(source + 1, source + 1))
        return np.asarray(dijkstra(graph, indices=source)[:count] - delay[:count])

    def _delays(self, op_cut: Floats, host_cut: Floats) -> Floats:
        """Sum, for each node, all the time that the fix adds before it.

        Added time is a negative edge. Edges run forward in time, so adding the difference of this sum between their
        ends makes each one positive and keeps the shortest paths, as in Johnson's algorithm.
        """
        added = np.maximum(-np.concatenate([op_cut, host_cut]), 0)
        delay = np.zeros(len(added) + 1)
        if added.any():
            order = np.argsort(np.concatenate([self.lane.ops.end[self.rows], self.moments]), kind="stable")
            delay[order] = np.cumsum(added[order])
        return delay

    def _stream_edges(self, fix: Fix, op_cut: Floats, launches: Floats) -> list[Edges]:
        """Link each operation to the one before it on its stream, and to the one that it waits for on another."""
        depends, ops = self.depends, self.lane.ops
        start, end = ops.start[self.rows], ops.end[self.rows]
        edges = []
        for before, slack in ((depends.previous, depends.slack[0]), (depends.other, depends.slack[1])):
            holds = before != UNKNOWN
            if Wait.LOADER in fix.releases and before is depends.other:
                by_loader = self.lane.launched[self.rows[before]] & ~self._own[before]
                holds &= ~by_loader
            gap = start - end[before] - slack
            removable_gap = np.where(gap <= _REMOVABLE_GAP_NS, np.maximum(gap, 0), 0)
            weight = slack + op_cut + np.maximum(launches, 0) * removable_gap
            edges.append((before[holds], np.flatnonzero(holds), weight[holds]))
        return edges

    def _launch_edges(self, op_cut: Floats) -> Edges:
        """Link each operation to the moment of its launch."""
        launched = np.flatnonzero(self.lane.launched[self.rows])
        weight = self.depends.slack[2] + op_cut
        return len(self.rows) + self._moment_of[launched], launched, weight[launched]

    def _host_edges(self, host_cut: Floats) -> Edges:
        """Link each moment of the host to the one before it."""
        node = len(self.rows) + np.arange(1, len(self.moments))
        waited_ns = self._resumed - self._since
        return node - 1, node, (waited_ns + host_cut)[1:]

    def _wait_edges(self, fix: Fix, host_cut: Floats, source: int) -> Edges:
        """Link the return of each blocking call that the fix leaves to the operation that it waits for."""
        waits, resumed = self.waits, self._resumed[self._returns]
        # A full queue only ever slows a host that is far ahead, so it goes with any other wait that is released.
        released = fix.releases | Wait.QUEUE if fix.releases else fix.releases
        holds = (waits.kind & released.value) == 0
        # A wait has slack if its operation was done before the call, or before another wait that ends with it.
        done_early = (waits.until <= waits.start) | (waits.until < resumed)
        replayed = waits.op != UNKNOWN
        slack = np.maximum(resumed - self.lane.ops.end[waits.op], 0) * (done_early & replayed)
        awaited = np.where(replayed, np.searchsorted(self.rows, waits.op), source)
        weight = slack + host_cut[self._returns]
        return awaited[holds], len(self.rows) + self._returns[holds], weight[holds]

    def gain(self, fix: Fix) -> float:
        """Return the part of the steady time that the fix recovers."""
        fractions, launches = self._per_op(fix.ops), self._per_op(fix.launches)
        # The rules, the verdict and the plan often ask about the same fix.
        key = (blake2b(fractions.tobytes() + launches.tobytes()).digest(), tuple(fix.host.items()), fix.releases)
        if key not in self._replayed:
            self._replayed[key] = self._replay(fix, fractions, launches)
        return self._replayed[key]

    def _replay(self, fix: Fix, fractions: Floats, launches: Floats) -> float:
        ops = self.lane.ops
        op_cut = fractions * ops.duration[self.rows]
        host_cut = self._host_cut(fix, launches)
        gains = self._gains(fix, op_cut, launches, host_cut)
        after = np.searchsorted(self.rows, self._bounds)
        first_ops = np.minimum(after, len(self.rows) - 1)
        earlier = (gains - op_cut)[first_ops]  # how much earlier each edge comes
        if not self._at_start.all():
            end = ops.end[self.rows] - ops.start[self.rows[0]]
            earlier_end = np.append(0, np.maximum.accumulate(end) - np.maximum.accumulate(end - gains))
            earlier = np.where(self._at_start, earlier, earlier_end[after])
        gain = float(np.diff(earlier)[self.judged].sum()) / max(1, self.measured_ns)
        return min(gain, self._host_limit(first_ops, host_cut))

    def _host_limit(self, first_ops: Ints, host_cut: Floats) -> float:
        """Return the largest gain that the host allows. A step takes at least the CPU time of launching it."""
        known = self._own[first_ops] & self._at_start
        if not (known[:-1] & known[1:])[self.judged].all() or self.judged.sum() < 2:
            return 1.0
        moment = self._moment_of[first_ops]
        # How long the host needs is scaled to the GPU's period, since its lead may have grown or shrunk meanwhile.
        work = np.diff(np.cumsum(self.moments - self._resumed - host_cut)[moment])[self.judged].sum()
        elapsed = np.diff(self.moments[moment])[self.judged].sum()
        return max(0.0, 1 - float(work) / max(int(elapsed), self.measured_ns, 1))
