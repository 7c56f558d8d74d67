"""Gives the verdict and the list of parts one figure for the short gaps between kernels.

The ledger files such a gap under up to three buckets, and the choice of the limit credits some gaps to the blocking
calls before them. A reader who saw each of those figures would take them for a contradiction.
"""

from collections.abc import Mapping

from traceanalyzer.measure.losses import has_reliable_gaps
from traceanalyzer.measure.scope import Scope
from traceanalyzer.measure.timeline import buckets

LABEL = "idle in short gaps"


def share(scope: Scope) -> float | None:
    """Return the part of the step in short gaps, or None if the trace cannot measure them reliably."""
    return scope.stretch.launch_gap_share if has_reliable_gaps(scope.lane) else None


def gathered(scope: Scope) -> Mapping[str, float]:
    """Return the step's time by bucket, with the short gaps moved out of their buckets and under `LABEL`."""
    if share(scope) is None:
        return scope.per_step
    stretch, gaps = scope.stretch, scope.stretch.gaps
    is_unexplained = gaps.cause == buckets.IDLE.index(buckets.UNEXPLAINED)
    all_ns = stretch.mean_of_gaps(gaps.launch_ns)
    unexplained_ns = stretch.mean_of_gaps(gaps.launch_ns * is_unexplained)
    launching_ns = min(scope.per_step.get(buckets.LAUNCHING, 0), all_ns - unexplained_ns)
    moved_ns = {
        buckets.UNEXPLAINED: unexplained_ns,
        buckets.LAUNCHING: launching_ns,
        buckets.QUEUED: all_ns - unexplained_ns - launching_ns,
    }
    return {bucket: ns - moved_ns.get(bucket, 0) for bucket, ns in scope.per_step.items()} | {LABEL: all_ns}
