"""Finds steps that get slower during the run, which part of them grew, and whether they only have more to do."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from traceanalyzer.measure.ledger.stretch import Stretch
from traceanalyzer.measure.scope import Scope, per_scope
from traceanalyzer.measure.series import Pace, Trend, find_pace
from traceanalyzer.measure.timeline import buckets
from traceanalyzer.measure.timeline.steps import MIN_STEPS
from traceanalyzer.trace import Kind
from traceanalyzer.trace.tables import Floats, Ints, Mask, groups

PARTS = {
    "kernels": buckets.COMPUTE,
    "input": (buckets.INPUT,),
    "host": (buckets.HOST, buckets.LAUNCHING, buckets.SYNC, buckets.ALLOCATING, buckets.LOADING, buckets.OTHER_CALLS),
    "copies": (*buckets.TRANSFER, buckets.STAGING),
    "communication": (buckets.COMMUNICATION, buckets.OTHER_GPU),
    "queued": (buckets.QUEUED,),
    "unexplained": (buckets.UNEXPLAINED,),
}
"""The parts of a step that can grow, with their buckets."""

# All of these are judgements.
_LARGER = 1.05  # a smaller change in launches, blocks or bytes is the same work
_EXPLAINS = 0.3  # of the growth must be in larger operations; others may have grown without showing it
_KEEPS_PACE = 1 / 3  # of the kernels' mean growth: a kernel that grew by less was not slowed
_BROAD = 1 / 3  # of kernel time. Lower clocks or a neighbour slow at least this much of it


MoreWork = Literal["launches", "sizes", "attention", "few-kernels", "lone-kernel"]
"""The sign that later steps have more to do: more operations, larger grids or copies, or only some kernels grow."""


@dataclass(frozen=True, eq=False)
class Drift:
    trend: Trend  # over `slots`
    slots: Ints  # the judged slots that are comparable
    grown_ns: dict[str, float]  # from an early step to a late one, by key of PARTS, the largest first
    more_work: MoreWork | None

    @property
    def cause(self) -> str:
        return next(iter(self.grown_ns))


def own_time_ns(scope: Scope) -> Floats:
    """Return the length of each slot, without the profiler's pauses and without sleep kernels."""
    paused_ns = scope.stretch.device.ledger.by_slot.get(buckets.PROFILER, 0)
    return np.asarray(scope.steps.duration - paused_ns - _parked_ns(scope.stretch), np.float64)


@per_scope
def pace_by_size(scope: Scope) -> list[tuple[Ints, Pace]]:
    """Judge the times of the steps, for `drift` and `step-jitter` alike. Returns slots with their pace.

    A serving engine's steps are compared only with those of as many tokens. The most common size comes first.
    """
    steps, time_ns = scope.steps, own_time_ns(scope)
    others = np.flatnonzero(steps.judged & ~steps.comparable)
    rarer = [others[rows] for _, rows in groups(steps.tokens[others].astype(int))] if steps.tokens is not None else []
    sizes = [np.flatnonzero(steps.comparable), *(slots for slots in rarer if len(slots) >= MIN_STEPS)]
    # A server's first tokens keep their users waiting like any others.
    return [(slots, find_pace(time_ns[slots], may_settle=not scope.is_serving)) for slots in sizes]


@per_scope
def measure_drift(scope: Scope) -> Drift | None:
    """Measure how the judged steps slow down. Returns None if they do not."""
    if not scope.device:
        return None
    stretch = scope.stretch
    slots, pace = pace_by_size(scope)[0]
    trend = pace.trend
    if not trend:
        return None
    early, late = slots[trend.early], slots[trend.late]
    by_slot, nothing = stretch.device.ledger.by_slot, np.zeros(len(stretch.steps.judged))
    parts = {part: np.sum([by_slot.get(name, nothing) for name in names], axis=0) for part, names in PARTS.items()}
    parts["kernels"] = parts["kernels"] - _parked_ns(stretch)
    grown_ns = {part: float(ns[late].mean() - ns[early].mean()) for part, ns in parts.items()}
    grown_ns = dict(sorted(grown_ns.items(), key=lambda item: -item[1]))
    before, after = _Work.of(stretch, early), _Work.of(stretch, late)
    more_work = _more_work(stretch, before, after, grown_ns)
    if not more_work and trend.onset is not None and _one_kernel_grew(stretch, after, grown_ns):
        more_work = "lone-kernel"
    return Drift(trend, slots, grown_ns, more_work)


def _parked_ns(stretch: Stretch) -> Floats:
    """Return the time of sleep kernels in each slot."""
    rows = np.flatnonzero(stretch.lane.parked)
    slot = stretch.steps.slot_of(stretch.lane.ops.start[rows])
    time_ns = stretch.device.ledger.exposed_in(stretch.steps.examined)[rows] if len(rows) else rows
    return stretch.steps.as_read(np.bincount(slot, time_ns, len(stretch.steps.judged)))


@dataclass(frozen=True, eq=False)
class _Work:
    """The launches, size and time of each kernel name in a mean step."""

    launches: Floats
    size: Floats  # thread blocks of a kernel, bytes of a copy; launches where the file has neither
    time_ns: Floats

    @classmethod
    def of(cls, stretch: Stretch, slots: Ints) -> "_Work":
        lane, ops = stretch.lane, stretch.lane.ops
        every_slot = np.arange(len(stretch.steps.judged))
        uses = np.bincount(stretch.steps.as_read(every_slot)[slots], minlength=len(every_slot)).astype(np.int32)
        uses = np.repeat(uses, np.diff(stretch.device.ledger.first_rows))
        rows = np.flatnonzero((uses > 0) & ~lane.parked & (ops.kind != Kind.MIGRATION))
        size = np.maximum(np.maximum(ops.blocks[rows], ops.bytes[rows]), 1)
        columns = (column * uses[rows] for column in (ops.count[rows], size, ops.duration[rows]))
        return cls(*(np.bincount(ops.name[rows], column, len(ops.names)) / len(slots) for column in columns))


def _one_kernel_grew(stretch: Stretch, late: _Work, grown_ns: dict[str, float]) -> bool:
    """Return whether the steps run a single kernel, so that no other can show that the GPU itself slowed down."""
    catalog = stretch.lane.catalog
    running = catalog.kind[buckets.is_compute(catalog.bucket) & (late.launches > 0)]
    return next(iter(grown_ns)) == "kernels" and running.tolist() == [Kind.KERNEL]


def _more_work(stretch: Stretch, early: _Work, late: _Work, grown_ns: dict[str, float]) -> MoreWork | None:
    """Look for a sign that the late steps have more to do than the early ones."""
    if late.launches.sum() > _LARGER * early.launches.sum():
        return "launches"
    larger = late.size > _LARGER * early.size
    added_ns = late.time_ns - early.time_ns
    # Larger inputs also take longer to load and to launch, which shows in no kernel's time.
    mostly_larger = late.time_ns[larger].sum() > (1 - _EXPLAINS) * late.time_ns.sum()
    if mostly_larger or added_ns[larger].sum() >= _EXPLAINS * sum(grown_ns.values()):
        return "sizes"
    if next(iter(grown_ns)) != "kernels":
        return None
    bucket = stretch.lane.catalog.bucket
    compute = buckets.is_compute(bucket)

    def growth(names: Mask) -> float:
        return float(added_ns[names].sum() / max(early.time_ns[names].sum(), 1))

    attention = bucket == buckets.BUSY.index("attention")
    outgrows_the_rest = growth(compute & ~attention) < _KEEPS_PACE * growth(attention)
    if outgrows_the_rest and added_ns[attention].sum() >= _EXPLAINS * added_ns[compute].sum():
        return "attention"
    slowed = compute & (added_ns > _KEEPS_PACE * growth(compute) * early.time_ns)
    is_broad = early.time_ns[slowed].sum() >= _BROAD * early.time_ns[compute].sum()
    return None if is_broad else "few-kernels"
