"""The inputs that a rule can require, and what a scope lacks of them."""

from enum import Enum, auto

from traceanalyzer.measure.ledger.stretch import Obstacle
from traceanalyzer.measure.losses import FINEST_USEFUL_NS
from traceanalyzer.measure.scope import Scope
from traceanalyzer.measure.timeline import buckets

_ALL_HIDDEN = 0.9  # of compute time in opaque graphs; what is left is the odd kernel between two of them


class Need(Enum):
    GPU_WORK = auto()
    KERNEL_NAMES = auto()  # most compute time is outside opaque graphs
    COPIES = auto()
    TIMELINE = auto()
    GAPS = auto()  # timestamps fine enough to measure the gaps between kernels
    CALLS = auto()  # API calls on the GPU's clock, joined to their work
    STEPS = auto()  # at least three


class Lack(Enum):
    COPIES_NOT_LISTED = auto()
    NO_WORK = auto()
    NO_KERNELS = auto()
    HIDDEN_IN_GRAPHS = auto()
    NO_TIMESTAMPS = auto()
    REPLAYED = auto()
    MOSTLY_LOST = auto()
    COARSE_CLOCK = auto()
    FEW_STEPS = auto()
    CHOSEN_KERNELS = auto()


def lacking(scope: Scope, *needs: Need) -> Lack | Obstacle | None:
    """Return why a rule with these needs cannot run, or None if it can."""
    return next((lack for need in needs if (lack := _lacking(scope, need))), None)


def was_replayed(scope: Scope) -> bool:
    """Return whether the profiler ran the kernels again and again to collect metrics."""
    return any(notice.code == "replayed" for notice in scope.trace.notices)


def is_mostly_lost(scope: Scope) -> bool:
    """Return whether nearly all records of the judged process are missing."""
    return scope.device is not None and scope.device.process in scope.trace.faults.mostly_lost


def _lacking(scope: Scope, need: Need) -> Lack | Obstacle | None:
    if is_mostly_lost(scope):
        return Lack.MOSTLY_LOST
    if need is Need.COPIES:
        if not scope.trace.capture.copies_recorded:
            return Lack.COPIES_NOT_LISTED
        if not len(scope.ops):
            return Lack.NO_WORK
        # Beside kernels that were missed, any copy would look like all of the GPU's work.
        may_have_computed = scope.measured.launch_calls or scope.measured.is_lossy
        return Lack.NO_KERNELS if may_have_computed and not scope.has_work else None
    if not (scope.has_kernels if need in (Need.GPU_WORK, Need.KERNEL_NAMES, Need.GAPS) else scope.has_work):
        return Lack.NO_KERNELS
    if need is Need.GPU_WORK:
        return None
    if need is Need.KERNEL_NAMES:
        hidden = scope.bucket_share(buckets.GRAPH) > _ALL_HIDDEN * scope.bucket_share(*buckets.COMPUTE)
        return Lack.HIDDEN_IN_GRAPHS if hidden else None
    if not scope.device:
        return Lack.NO_TIMESTAMPS
    if was_replayed(scope):
        return Lack.REPLAYED
    if need is Need.GAPS and scope.lane.resolution_ns > FINEST_USEFUL_NS:
        return Lack.COARSE_CLOCK
    if need is Need.CALLS:
        return scope.stretch.calls_obstacle
    if need is Need.STEPS and not (scope.has_steps and scope.is_loop):
        return Lack.FEW_STEPS
    return None
