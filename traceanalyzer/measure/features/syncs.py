"""The calls in which the host waits for the GPU, and the idle time that they cause."""

from dataclasses import dataclass

import numpy as np

from traceanalyzer.measure.replay.fix import Fix, Wait
from traceanalyzer.measure.scope import Scope, per_scope
from traceanalyzer.measure.timeline import buckets
from traceanalyzer.trace import UNKNOWN, Kind
from traceanalyzer.trace.tables import Ints

_SINGLE_VALUE_BYTES = 64  # .item() reads up to 16 bytes; a few counters at once are no more of a copy
_NOT_THE_HOSTS = (buckets.QUEUED, buckets.OTHER_GPU, buckets.UNEXPLAINED, buckets.PROFILER)


@dataclass(frozen=True, eq=False)
class Syncs:
    """Each wait in the replayed steps."""

    start: Ints  # on the host
    end: Ints
    op: Ints  # the row of the awaited operation
    call: Ints  # the row of the call, or UNKNOWN for a wait outside CUDA
    steps: int  # how many steps were replayed
    removal: Fix  # the job with none of these waits
    share: float  # the part of the step that is idle because of them

    def __len__(self) -> int:
        return len(self.start)


@per_scope
def measure_syncs(scope: Scope) -> Syncs | None:
    """Find the host's waits for the GPU, and their cost. Returns None if the steps cannot be replayed."""
    replay = scope.stretch.replay if scope.device else None
    if not replay:
        return None
    ops, waits = scope.ops, replay.waits
    is_sync = waits.kind & Wait.SYNC.value != 0
    rows = np.flatnonzero(is_sync & (waits.op != UNKNOWN) & scope.steady[waits.op])
    value_reads = np.float32(1) * ((ops.kind == Kind.DTOH) & (ops.bytes <= _SINGLE_VALUE_BYTES))
    removal = Fix(ops=value_reads, launches=value_reads, host={buckets.SYNC: 1.0}, releases=Wait.SYNC)
    starved = scope.bucket_share(*(bucket for bucket in buckets.IDLE if bucket not in _NOT_THE_HOSTS))
    return Syncs(
        start=waits.start[rows],
        end=waits.end[rows],
        op=waits.op[rows],
        call=waits.call[rows],
        steps=int(replay.judged.sum()),
        removal=removal,
        share=min(scope.best_gain(removal), starved) if len(rows) else 0.0,
    )
