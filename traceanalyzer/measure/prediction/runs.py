"""Chooses the runs of steps on which a fix is replayed.

In a long trace one typical run stands for all steps. That misleads if the fix acts on something that the run has too
little or too much of, such as a kernel of every 50th step. A second run is then replayed that errs the other way. The
two are weighed so that together they hold as much of what the fix removes as all steps do.
"""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from traceanalyzer.measure.ledger.stretch import Stretch
from traceanalyzer.measure.replay.fix import Fix
from traceanalyzer.measure.replay.schedule import Replay
from traceanalyzer.trace.tables import Floats, sum_from

# The typical run is enough if the time that a fix removes from it is off by less than either of these.
_OF_THE_REMOVED = 0.03  # the upper margin of a saving's range
_OF_THE_STEP = 0.002  # too little to show in an answer
_KEPT_REPLAYS = 8

Mix = tuple[tuple[Replay, float], ...]  # each run with the part of the time that it stands for; the typical first


def replayed_gain_ns(runs: Mix, fix: Fix, step_ns: float) -> float:
    """Return what the fix takes off a mean step of this length."""
    gain_ns = sum(run.gain(fix) * part for run, part in runs) * step_ns
    if len(runs) == 1:
        return gain_ns
    # A host that got ahead during a rare kernel may take longer than a run to lose its lead, and with it the gain.
    # So no step gets shorter than the typical run's would with GPU work that takes no time.
    typical, _ = runs[0]
    typical_ns = min(typical.measured_ns / int(typical.judged.sum()), step_ns)
    return min(gain_ns, step_ns - typical_ns * (1 - typical.gain(replace(fix, ops=1.0))))


class Runs:
    def __init__(self, stretch: Stretch, typical: Replay) -> None:
        self._stretch, self._typical = stretch, typical
        lane, steps, host = typical.lane, typical.steps, typical.host
        self._replay = lru_cache(_KEPT_REPLAYS)(lambda first, stop: Replay(lane, steps, host, slice(first, stop)))

    def for_fix(self, fix: Fix) -> Mix:
        """Return the runs that together show the fix as all steps would."""
        typical, steps = self._typical, self._stretch.steps
        alone: Mix = ((typical, 1.0),)
        if typical.judged.sum() == steps.judged.sum():
            return alone
        removed_ns = self._removed_ns(fix)

        def share(weight: Floats, slots: slice) -> float:
            return float((removed_ns * weight)[slots].sum() / max((steps.duration * weight)[slots].sum(), 1))

        overall, in_typical = share(steps.weight, slice(None)), share(steps.judged, typical.slots)
        if abs(overall - in_typical) <= max(_OF_THE_REMOVED * abs(overall), _OF_THE_STEP):
            return alone
        other = self._run_with(np.sign(overall - in_typical) * (removed_ns - overall * steps.duration))
        if not other:
            return alone
        part = (overall - in_typical) / (share(steps.judged, other.slots) - in_typical)
        return (typical, 1 - part), (other, part)

    def _removed_ns(self, fix: Fix) -> Floats:
        """Return for each slot the time that the fix acts on, whether or not the step gets that much shorter."""
        ledger, ops = self._stretch.device.ledger, self._stretch.lane.ops
        removed_ns = self._sum_by_slot(ops.duration * fix.ops)
        if np.any(fix.launches):
            launch_ns = ledger.gaps.launch_ns * np.broadcast_to(fix.launches, len(ops))[ledger.gaps.next_op]
            removed_ns += np.bincount(ledger.gaps.slot, launch_ns, len(removed_ns))
        return removed_ns + sum(ledger.by_slot.get(bucket, 0) * fraction for bucket, fraction in fix.host.items())

    def _sum_by_slot(self, by_op: Floats) -> Floats:
        return sum_from(self._stretch.device.ledger.first_rows[:-1], by_op)

    def _run_with(self, excess_ns: Floats) -> Replay | None:
        """Find a run whose excess adds up to more than zero, given that of each slot.

        It begins with a step whose excess is typical, and goes on while it can, since later steps may undo a gain.
        """
        steps = self._stretch.steps
        usable = steps.judged & steps.is_read & (self._sum_by_slot(self._stretch.lane.foreground_ops) > 0)
        slots = np.flatnonzero(usable & (excess_ns > 0))
        if not len(slots):
            return None
        slots = slots[np.argsort(excess_ns[slots], kind="stable")]
        summed_ns = np.cumsum((excess_ns * steps.weight)[slots])
        first = int(slots[summed_ns.searchsorted(summed_ns[-1] / 2)])
        longest = slice(first, first + len(self._typical.judged))
        goes_on = usable[longest] & (np.cumsum(excess_ns[longest]) > 0)
        return self._replay(first, first + int(np.argmin(np.append(goes_on, False))))
