"""Divides the time in which the GPU does not compute into losses, each of which could limit the job.

The ledger gives the first split. It files idle time under what the host was doing, which is not always the cause: after
a blocking call, the GPU waits for launches only because its queue ran dry. So the idle time that a replay without
paging, or without blocking calls, would remove is moved to those causes.
"""

from traceanalyzer.measure import noticeable
from traceanalyzer.measure.features.copies import Copies
from traceanalyzer.measure.features.drawing import drawing_share
from traceanalyzer.measure.features.paging import measure_paging
from traceanalyzer.measure.features.syncs import measure_syncs
from traceanalyzer.measure.replay.fix import Fix, Wait
from traceanalyzer.measure.scope import Scope
from traceanalyzer.measure.timeline import buckets
from traceanalyzer.measure.timeline.lane import Lane
from traceanalyzer.trace import Kind

WAITS = ("launch", "sync", "host", "unknown")
"""The losses in which the GPU is idle. The others are "transfer" and "communication"."""

HOST_CAUSES = (buckets.INPUT, buckets.HOST, buckets.ALLOCATING, buckets.LOADING, buckets.OTHER_CALLS)
ON_DEVICE = ("dtod", "memset")  # these wait for the GPU's own memory, like a kernel
SAME_TIME = 0.6  # a cause explains another's time if removing it recovers this much of it
FINEST_USEFUL_NS = 2_000  # a coarser clock cannot measure launch gaps, which are a few microseconds


def losses(scope: Scope) -> dict[str, float]:
    """Return each loss of a timeline as a share of the step."""
    found = _by_ledger(scope)
    _reassign(found, "transfer", paging_share(scope), ("launch", "host", "unknown"))
    _reassign(found, "sync", _sync_share(scope), ("launch", "host"))
    return found


def has_reliable_gaps(lane: Lane) -> bool:
    """Return whether the short gaps between kernels can be measured and told from missing work."""
    return lane.resolution_ns <= FINEST_USEFUL_NS and not lane.skewed and not len(lane.lost_launches)


def _by_ledger(scope: Scope) -> dict[str, float]:
    share, lane = scope.bucket_share, scope.lane
    launch = scope.stretch.launch_gap_share
    host = share(*HOST_CAUSES)
    explained = launch + scope.stretch.node_gap_share + drawing_share(scope)  # these two are the GPU's own work
    unknown = max(0.0, share(buckets.LAUNCHING, buckets.QUEUED, buckets.UNEXPLAINED, buckets.PROFILER) - explained)
    if not has_reliable_gaps(lane):
        doubtful = min(launch, share(buckets.UNEXPLAINED))
        launch, unknown = launch - doubtful, unknown + doubtful
    elif not len(lane.calls):  # long gaps with nothing launched are the host's, though the trace cannot say why
        host, unknown = unknown, 0.0
    return {
        "transfer": share(*(name for name in buckets.TRANSFER if name not in ON_DEVICE), buckets.STAGING),
        "communication": share(buckets.COMMUNICATION),
        "launch": launch,
        "sync": share(buckets.SYNC),
        "host": host,
        "unknown": unknown,
    }


def _reassign(found: dict[str, float], cause: str, share: float, sources: tuple[str, ...]) -> None:
    """Raise a cause to `share` by taking from the sources, the largest first."""
    for source in sorted(sources, key=found.__getitem__, reverse=True):
        moved = max(0.0, min(share - found[cause], found[source]))
        found[source] -= moved
        found[cause] += moved


def paging_share(scope: Scope) -> float:
    """Return the most that unified memory costs, with the stalls and the idle time that it causes."""
    paging = measure_paging(scope)
    if not paging or paging.busy_share < noticeable.PAGING:
        return 0.0
    return scope.saving(Fix(), paging.removal).high


def _sync_share(scope: Scope) -> float:
    """Return what the blocking calls cost, or 0 if they only wait for something slow that is the real cause."""
    syncs = measure_syncs(scope)
    if not syncs or syncs.share < noticeable.SYNCS:
        return 0.0
    if not scope.is_loop and len(syncs) < noticeable.SYNC_COUNT:
        return 0.0
    if any(_explains(scope, slow_thing, syncs.removal) for slow_thing in _slow_things(scope)):
        return 0.0
    # Launches and the host's own work follow each wait. They are the cause only if most of their cost would remain.
    for host_work in (Fix(launches=1.0 * ~scope.lane.later_nodes), Fix(host={buckets.HOST: 1.0})):
        if _explains(scope, host_work, syncs.removal) and not _explains(scope, syncs.removal, host_work):
            return 0.0
    return scope.saving(Fix(), syncs.removal).high


def _explains(scope: Scope, fix: Fix, other: Fix) -> bool:
    """Return whether little of the other fix's gain is left once the first is made."""
    own, theirs = scope.saving(Fix(), fix).high, scope.saving(Fix(), other).high
    return own >= SAME_TIME * theirs and scope.best_gain(fix | other) - own <= (1 - SAME_TIME) * theirs


def _slow_things(scope: Scope) -> list[Fix]:
    """List a fix for each slow thing that the host may block on: input, allocation, loading, paging and copies."""
    ops = scope.ops
    waits = {buckets.INPUT: Wait.LOADER, buckets.ALLOCATING: Wait.ALLOCATION, buckets.LOADING: Wait.ALLOCATION}
    found = [Fix(host={bucket: 1.0}, releases=wait) for bucket, wait in waits.items() if bucket in scope.per_step]
    if scope.host.has_slow_task:
        found.append(Fix(host={buckets.HOST: 1.0}))
    if paging := measure_paging(scope):
        found.append(paging.removal)
    for kind, wait in ((Kind.HTOD, Wait.UPLOAD), (Kind.DTOH, Wait.SYNC)):
        copies = ops.kind == kind
        reads_values = kind == Kind.DTOH and Copies.of(scope, copies).single_values
        if scope.busy_share(copies) >= noticeable.COPIES and not reads_values:
            found.append(Fix(ops=1.0 * copies, launches=1.0 * copies, host={buckets.STAGING: 1.0}, releases=wait))
    return found
