"""Prices a fix for a whole job. Every rank gets the fix, and the step ends when the last rank is done.

One rank is replayed without its waiting. Each other rank gains as much, corrected for how much more or less time it
spends on what the fix shortens. A rank that waits today can also use that slack. The job gains what the worst rank
gains.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from traceanalyzer.measure.job.facts import CAUSE_OF, CAUSES, Job, Rank
from traceanalyzer.measure.ledger.stretch import Stretch
from traceanalyzer.measure.prediction.gains import TimelineGains
from traceanalyzer.measure.prediction.runs import Mix
from traceanalyzer.measure.replay.fix import Fix
from traceanalyzer.measure.timeline import buckets
from traceanalyzer.trace.tables import Floats


class JobGains(TimelineGains):
    def __init__(self, stretch: Stretch, job: Job, rank: Rank, waited: Floats | float) -> None:
        """Take the steps of `rank`. `waited` is the part of each of its operations that is waiting."""
        super().__init__(stretch)
        self._job, self._rank, self._waited = job, rank, waited
        self._exchanges = stretch.lane.bucket == buckets.BUSY.index(buckets.COMMUNICATION)
        matched = [other for other in job.ranks if other.waiting_ns is not None]
        self._waiting_ns = np.array([other.waiting_ns for other in matched], float)
        self._excess_ns = np.array([[other.causes[key] - rank.causes[key] for key in CAUSES] for other in matched])
        self._unwaited_ns: dict[object, float] = {}  # by caution and runs

    def _timeline_gain_ns(self, fix: Fix, caution: float, runs: Mix) -> float:
        replayed = partial(super()._timeline_gain_ns, caution=caution, runs=runs)
        if np.broadcast_to(fix.ops, len(self._exchanges))[self._exchanges].any():
            return replayed(fix)  # an exchange is the same one on all ranks, waiting included
        key = caution, *((run.slots.start, run.slots.stop, part) for run, part in runs)
        if key not in self._unwaited_ns:
            self._unwaited_ns[key] = replayed(Fix(ops=self._waited)) if np.any(self._waited) else 0.0
        own_ns = replayed(replace(fix, ops=fix.ops + self._waited)) - self._unwaited_ns[key]
        removed, least_wait_ns = self._removed(fix), self._waiting_ns.min()
        by_rank_ns = own_ns + self._excess_ns @ [removed[key] for key in CAUSES] + self._waiting_ns - least_wait_ns
        gain_ns = max(float(by_rank_ns.min()), 0.0)
        # Even the slowest rank waits: for other stages, or when it is another's turn to be late. That shrinks too.
        if self._job.pipeline:
            return float(gain_ns + least_wait_ns * gain_ns / max(self._job.slowest.own_ns, 1))
        varying = self._job.waiting.cause if self._job.waiting else None
        return float(gain_ns + (least_wait_ns * removed[varying] if varying and gain_ns else 0))

    def _removed(self, fix: Fix) -> dict[str, float]:
        """Return the part of each of CAUSES that the fix removes."""
        stretch = self._stretch
        cut_ns = (
            np.bincount(stretch.lane.bucket, stretch.exposed_ns * fix.ops, len(buckets.BUSY))
            / stretch.steps.examined_count
        )
        by_bucket = dict(zip(buckets.BUSY, cut_ns.tolist(), strict=True))
        by_bucket[buckets.LAUNCHING] = stretch.per_step.get(buckets.LAUNCHING, 0) * float(np.mean(fix.launches))
        by_bucket |= {bucket: stretch.per_step.get(bucket, 0) * part for bucket, part in fix.host.items()}
        removed = {}
        for cause in CAUSES:
            own = [bucket for bucket, key in CAUSE_OF.items() if key == cause]
            time_ns = sum(stretch.per_step.get(bucket, 0) for bucket in own)
            # A fix for what this rank does not suffer from still acts on those that do.
            aimed_at = max(fix.host.get(bucket, 0) for bucket in own)
            removed[cause] = sum(by_bucket.get(bucket, 0) for bucket in own) / time_ns if time_ns else aimed_at
        return removed
