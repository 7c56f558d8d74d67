"""What the migration of managed (unified) memory costs."""

from dataclasses import dataclass

import numpy as np

from traceanalyzer.measure.ledger.stretch import Stretch
from traceanalyzer.measure.replay.fix import Fix
from traceanalyzer.measure.scope import Scope, per_scope
from traceanalyzer.measure.timeline.lane import FAULT_COST, LONGEST_FAULT_NS, Lane
from traceanalyzer.names import marks
from traceanalyzer.trace import Kind
from traceanalyzer.trace.intervals import Intervals
from traceanalyzer.trace.tables import Floats, Mask

_PREFETCH_GAP_NS = 200_000  # a judgement: the parts of one prefetch follow its call and each other sooner
_MOST_STALLED = 0.98  # of a kernel: some of its time is its own work, however much it faults


@dataclass(frozen=True, eq=False)
class Paging:
    """Times are per step."""

    migrations: Mask
    moved_ns: float  # in which pages move
    cost_ns: float  # moved_ns, or the recorded time of page faults if that is longer
    between_kernels_ns: float  # exposed migrations, and the idle time beside them
    faulting_ns: float  # idle time in short gaps between two migrations
    busy_ns: float
    stalled: Floats  # the part of each kernel during which pages moved
    removal: Fix  # the job with no fault at all

    @property
    def busy_share(self) -> float:
        """The cost of paging as a part of the GPU's busy time."""
        return (self.cost_ns + self.faulting_ns) / self.busy_ns


@per_scope
def measure_paging(scope: Scope) -> Paging | None:
    """Measure what unified memory costs. Returns None if no page moved, other than by a prefetch."""
    ops, faults = scope.ops, scope.trace.capture.page_faults
    migrations = (ops.kind == Kind.MIGRATION) & scope.steady
    if scope.device:
        migrations &= ~_prefetched(scope.lane)
    moved_ns = scope.total(ops.duration, migrations)
    fault_ns = faults.gpu_time_ns if faults and not scope.per else 0  # recorded for the whole run only
    if not moved_ns and not fault_ns:
        return None
    busy_ns = max(scope.share(np.ones(len(ops), bool)) * scope.step_ns, 1)
    cost_ns = min(max(moved_ns, fault_ns), busy_ns)
    if scope.device:
        stalled, at_most = scope.lane.paging, scope.lane.faulting
        beside_ns, faulting_ns = _idle_around(scope.stretch, migrations)
    else:  # a summary does not say which kernels stalled, so all share the cost
        kernels = ops.kind == Kind.KERNEL
        stalled = kernels * min(1.0, cost_ns / max(scope.total(ops.duration, kernels), 1))
        at_most = stalled * (1 if fault_ns > moved_ns else FAULT_COST)
        beside_ns = faulting_ns = 0.0
    between_ns = scope.share(migrations) * scope.step_ns + beside_ns
    removal = Fix(ops=np.minimum(at_most, _MOST_STALLED), fixed_ns=between_ns)
    return Paging(migrations, moved_ns, cost_ns, between_ns, faulting_ns, busy_ns, stalled, removal)


def _prefetched(lane: Lane) -> Mask:
    """Find the migrations that the program asked for: those of the burst that begins with each prefetch call.

    They stall no kernel, and cost what a copy would.
    """
    ops, calls = lane.ops, lane.calls
    asks = marks.found_in(calls.names, marks.of_function("prefetch"))[calls.name]
    migrations = ops.kind == Kind.MIGRATION
    if not asks.any() or not migrations.any():
        return np.zeros(len(ops), bool)
    bursts = Intervals.union(ops.start[migrations], ops.end[migrations] + _PREFETCH_GAP_NS)
    asked = Intervals.union(calls.start[asks], calls.end[asks] + _PREFETCH_GAP_NS)
    return migrations & bursts.take(asked.contains(bursts.start)).contains(ops.start)


def _idle_around(stretch: Stretch, migrations: Mask) -> tuple[float, float]:
    """Measure the idle time per step beside a migration, and the part of it in short gaps between two.

    Pages that move between kernels are ones that the host touches, and it stalls for each. But a fault is soon
    served, so a long gap is the host's own work, whatever borders it.
    """
    gaps = stretch.gaps
    length = gaps.end - gaps.start
    follows, precedes = migrations[gaps.next_op - 1], migrations[gaps.next_op]
    short = length < LONGEST_FAULT_NS
    beside, between = (follows | precedes) & short, follows & precedes & short
    return stretch.mean_of_gaps(length * beside), stretch.mean_of_gaps(length * between)
