"""The time in which kernels wait because the GPU draws for the same program."""

import numpy as np

from traceanalyzer.measure.scope import Scope, per_scope
from traceanalyzer.measure.timeline import buckets
from traceanalyzer.names import marks
from traceanalyzer.trace.host_tables import Drawing
from traceanalyzer.trace.intervals import Intervals


@per_scope
def drawing_share(scope: Scope) -> float:
    """Return the part of the step in which work is queued behind the program's graphics.

    Where drawing was not recorded, it is the wait of the first operation after each shared buffer is taken back.
    """
    if not scope.stack.draws:
        return 0.0
    lane, gaps = scope.lane, scope.stretch.gaps
    gaps = gaps.take((gaps.cause == buckets.IDLE.index(buckets.QUEUED)) & (2 * gaps.launch_ns < gaps.end - gaps.start))
    if len(drawing := lane.table(Drawing)):
        chosen = Intervals.union(drawing.start, drawing.end).overlap(gaps.start, gaps.end) > 0
    else:
        takes_back = marks.found_in(lane.calls.names, marks.of_function("graphics_interop"))
        taken_so_far = np.cumsum(takes_back[lane.calls.name])[lane.ops.launch]
        chosen = taken_so_far[gaps.next_op] > taken_so_far[gaps.next_op - 1]
    share = scope.stretch.mean_ns(Intervals(gaps.start, gaps.end).take(chosen)) / max(scope.step_ns, 1)
    return min(share, scope.bucket_share(buckets.QUEUED))
