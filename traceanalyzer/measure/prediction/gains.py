"""What a fix takes off the mean step: by replay, from exposed time, or for a summary by Amdahl's law."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from traceanalyzer.measure.ledger.stretch import Stretch
from traceanalyzer.measure.prediction.runs import Mix, Runs, replayed_gain_ns
from traceanalyzer.measure.replay.fix import Fix
from traceanalyzer.measure.timeline import buckets
from traceanalyzer.trace import Kind
from traceanalyzer.trace.intervals import Intervals
from traceanalyzer.trace.tables import Floats, Ints, among, groups

# Parts of a replayed gain, for noise and for what the replay does not model. Set on simulated fixes.
_MARGIN_BELOW = 0.1
_MARGIN_ABOVE = 0.03
_MOSTLY_EXPLAINED = 0.2  # with more unexplained delay, the replay cannot rule a gain out
_LOADER_BOUND = 0.2  # with this much of the step lost to a loader, nothing else is sure to help
_IDLE_BOUND = 0.5  # likewise with this much idle time of any cause, where there is no replay to tell
_ALWAYS_OPEN = 0.95  # of a step: a range that is open for longer is a loop, not work


@dataclass(frozen=True, eq=False)
class AmdahlGains:
    """For a summary, which shows neither idle time nor overlap."""

    time_ns: Floats  # of each row
    total_ns: float
    method = "amdahl"

    def range_ns(self, low: Fix, high: Fix) -> tuple[float, float]:
        return self.gain_ns(low), self.gain_ns(high)

    def gain_ns(self, fix: Fix, caution: float = 0.0) -> float:
        gain_ns = float((self.time_ns * fix.ops).sum()) + fix.fixed_ns
        return max(0.0, min(gain_ns, self.total_ns - fix.floor_ns)) * fix.portion


class TimelineGains:
    def __init__(self, stretch: Stretch) -> None:
        self._stretch, self._lane, self._steps = stretch, stretch.lane, stretch.steps

    @property
    def method(self) -> str:
        return "exposed" if self._stretch.replay_obstacle else "replay"

    def range_ns(self, low: Fix, high: Fix) -> tuple[float, float]:
        """Return the gain between a fix's least and most effective form."""
        least_ns, most_ns = self.gain_ns(low, caution=1.0), self.gain_ns(high)
        if not self._stretch.replay:
            return least_ns, most_ns
        # The upper margin shrinks with what is left of the step, so it never reaches the whole.
        left_ns = self._steps.mean_ns - most_ns
        return least_ns * (1 - _MARGIN_BELOW), most_ns + min(_MARGIN_ABOVE * most_ns, _MARGIN_BELOW * left_ns)

    def gain_ns(self, fix: Fix, caution: float = 0.0) -> float:
        """Return what the fix takes off the mean step.

        `caution`, from 0 to 1, weighs limits that the trace only hints at.
        """
        changes_timeline = np.any(fix.ops) or np.any(fix.launches) or fix.host or fix.releases
        gain_ns = 0.0
        if changes_timeline:
            gain_ns = self._timeline_gain_ns(fix, caution, self._runs.for_fix(fix) if self._runs else ())
        return float(np.clip(gain_ns + fix.fixed_ns, 0, max(self._steps.mean_ns - fix.floor_ns, 0))) * fix.portion

    @cached_property
    def _runs(self) -> Runs | None:
        return Runs(self._stretch, self._stretch.replay) if self._stretch.replay else None

    def _timeline_gain_ns(self, fix: Fix, caution: float, runs: Mix) -> float:
        step_ns, replay = self._steps.mean_ns, self._stretch.replay
        most_ns = step_ns - self._capacity_ns(fix)
        if not replay:
            return min(self._exposed_gain_ns(fix, caution), most_ns)
        gain_ns = min(replayed_gain_ns(runs, fix, step_ns), most_ns)
        sure_ns = self._allow_for_loader(gain_ns, fix) if caution else 0.0
        if replay.unexplained_share > _MOSTLY_EXPLAINED:
            gain_ns = max(gain_ns, self._exposed_gain_ns(fix, 0.0))
        return caution * sure_ns + (1 - caution) * gain_ns

    def _allow_for_loader(self, gain_ns: float, fix: Fix) -> float:
        """Reduce a gain for a loader in the background, which may become the limit once the steps are faster."""
        if buckets.INPUT in fix.host:
            return gain_ns
        step_ns = self._steps.mean_ns
        gain_ns = min(gain_ns, step_ns - self._background_ns)
        # A loader that is already late may absorb the gain: the trace does not show whether it waits for the step.
        late_share = self._stretch.per_step.get(buckets.INPUT, 0) / max(step_ns, 1)
        return gain_ns * max(0.0, 1 - late_share / _LOADER_BOUND)

    def _capacity_ns(self, fix: Fix) -> float:
        """Return the shortest possible step. However early they start, kernels share the GPU and uploads the link."""
        uploads, upload_ns = self._serial_uploads
        link_ns = float((upload_ns * (1 - np.broadcast_to(fix.ops, len(self._lane.ops))[uploads])).sum())
        compute_ns = float((self._computing_ns * (1 - fix.ops)).sum(dtype=np.float64))
        return max(compute_ns, link_ns) / self._steps.examined_count

    @cached_property
    def _computing_ns(self) -> Floats:
        return np.asarray(self._stretch.exposed_ns * buckets.is_compute(self._lane.bucket))

    @cached_property
    def _serial_uploads(self) -> tuple[Ints, Ints]:
        """The rows and durations of the copies to the GPU, unless several run at once."""
        ops = self._lane.ops
        rows = np.flatnonzero(self._stretch.ops & (ops.kind == Kind.HTOD))
        if Intervals.union(ops.start[rows], ops.end[rows]).total < ops.duration[rows].sum():
            rows = rows[:0]
        return rows, ops.duration[rows] * self._stretch.weight[rows]

    @cached_property
    def _gap_before_ns(self) -> Floats:
        """For each operation, the idle time before it that a cheaper launch would remove."""
        gaps, gap_ns = self._stretch.gaps, np.zeros(len(self._lane.ops), np.int64)
        np.add.at(gap_ns, gaps.next_op, gaps.launch_ns)
        between = np.flatnonzero(gaps.between_nodes)
        np.add.at(gap_ns, gaps.next_op[between], gaps.end[between] - gaps.start[between])
        return gap_ns.astype(np.float32) * self._stretch.weight

    def _exposed_gain_ns(self, fix: Fix, caution: float) -> float:
        """Sum the ledger's time of all that the fix removes, as if no other limit came next."""
        stretch, steps = self._stretch, self._steps
        busy_ns = float((stretch.exposed_ns * fix.ops).sum(dtype=np.float64)) / steps.examined_count
        idle_ns = 0.0
        if np.any(fix.launches):
            idle_ns = float((self._gap_before_ns * fix.launches).sum(dtype=np.float64)) / steps.examined_count
        idle_ns += sum(stretch.per_step.get(bucket, 0) * fraction for bucket, fraction in fix.host.items())
        if caution:  # a GPU that is often idle may just be idle for longer
            still_idle_ns = sum(stretch.per_step.get(bucket, 0) for bucket in buckets.IDLE) - idle_ns
            busy_ns *= 1 - caution * min(1.0, still_idle_ns / max(steps.mean_ns, 1) / _IDLE_BOUND)
        return busy_ns + idle_ns

    @cached_property
    def _background_ns(self) -> float:
        """The time per step that the busiest other thread spends in ranges. It may be a loader, and the next limit."""
        ranges, steps = self._lane.ranges, self._steps
        if not steps.source:
            return 0.0

        def per_step_ns(instants: Intervals) -> float:
            return float((np.diff(instants.covered_until(steps.edges)) * steps.weight).sum()) / steps.examined_count

        others = np.flatnonzero(~among(ranges.thread, self._lane.foreground))
        most_ns = 0.0
        for thread, rows in groups(ranges.thread[others]):
            busy = Intervals.union(ranges.start[others[rows]], ranges.end[others[rows]])
            # Its long CUDA calls wait for the GPU, and so get shorter with the steps.
            calls = self._lane.calls
            own = calls.thread == thread
            always_open = per_step_ns(busy) >= _ALWAYS_OPEN * steps.mean_ns
            busy -= Intervals.union(calls.start[own], calls.end[own])
            if not always_open:
                most_ns = max(most_ns, per_step_ns(busy))
        return most_ns
