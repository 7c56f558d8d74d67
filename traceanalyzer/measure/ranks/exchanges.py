"""What is kept of a rank's communication kernels for matching. This part runs in the workers."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from traceanalyzer.measure.job.communication.kernels import Messages, communication_kernels
from traceanalyzer.measure.scope import Scope
from traceanalyzer.measure.timeline import buckets
from traceanalyzer.measure.timeline.steps import MIN_STEPS
from traceanalyzer.trace import UNKNOWN
from traceanalyzer.trace.collectives import is_message
from traceanalyzer.trace.intervals import Intervals
from traceanalyzer.trace.tables import Floats, Ints, Mask

MOST_STEPS = 2_000  # kept of one rank, which bounds the memory of the merge


@dataclass(frozen=True, eq=False)
class Exchanges:
    """A rank's communication kernels in the order of issue. All ranks share that order, but not the order of starts."""

    names: tuple[str, ...]
    name: Ints
    kind: Ints  # an Exchange
    group: Ints
    sequence: Ints
    row: Ints  # in the device's operations
    step: Ints  # which judged step it starts in, or UNKNOWN
    end: Ints  # on the rank's own clock
    duration: Floats
    exposed: Floats  # the part with no computing alongside
    messages: Messages  # whose `kernel` is a place in these arrays
    step_starts: Ints  # of the judged steps whose exchanges are all here
    seams: Ints  # where one capture was joined to the next, which shifts the clock

    def __len__(self) -> int:
        return len(self.name)

    @property
    def is_message(self) -> Mask:
        return is_message(self.kind)

    def per_step(self, places: Ints | Mask) -> int:
        """Return how many of these exchanges a step usually has."""
        steps = self.step[places]
        counts = np.bincount(steps[steps != UNKNOWN], minlength=len(self.step_starts))
        return int(np.sort(counts)[len(counts) // 2]) if len(counts) else 0


def exchanges_of(scope: Scope, most: int) -> Exchanges | None:
    """Keep up to `most` communication kernels. Warm-up is left out, since it may differ between ranks."""
    ops, steps = scope.ops, scope.steps
    # Not `scope.communication`, whose reference cycle would keep each rank's trace in memory.
    kernels = communication_kernels(ops, scope.catalog, scope.lane)
    if not len(rows := kernels.rows):
        return None
    slot = steps.slot_of(ops.start[rows])
    compared = steps.representative
    step_count = int(compared.sum()) if steps.source else 1  # where nothing repeats, all slots are one step
    number = np.minimum(np.cumsum(compared), step_count) - 1
    step = np.where(compared[slot], number[slot], UNKNOWN)
    issued = ops.correlation[rows]
    order = np.argsort(issued, kind="stable") if (issued != UNKNOWN).all() else np.arange(len(rows))
    first = int(np.argmax(steps.judged)) if steps.count >= MIN_STEPS else 0
    order = order[(slot[order] >= first) & (step[order] < MOST_STEPS)]
    whole_steps = min(step_count, MOST_STEPS)
    if len(order) > most:  # the step that the limit cuts through is incomplete
        order = order[:most]
        whole_steps = max(int(step[order].max()), 1)
        step[step >= whole_steps] = UNKNOWN
    if not len(order):
        return None
    place = np.full(len(rows), UNKNOWN, np.int32)
    place[order] = np.arange(len(order))
    messages = replace(kernels.messages, kernel=place[kernels.messages.kernel])
    codes, name = np.unique(ops.name[rows[order]], return_inverse=True)
    return Exchanges(
        names=tuple(ops.names[code] for code in codes),
        name=_narrow(name),
        kind=kernels.kind[order],
        group=_narrow(kernels.group[order]),
        sequence=_narrow(kernels.sequence[order]),
        row=rows[order].astype(np.int32),
        step=step[order].astype(np.int16),
        end=ops.end[rows[order]],
        duration=ops.duration[rows[order]].astype(np.float32),
        exposed=_exposed_ns(scope, rows)[order].astype(np.float32),
        messages=messages.take(messages.kernel != UNKNOWN),
        step_starts=steps.edges[:-1][compared][:whole_steps],
        seams=np.array(scope.trace.capture.seams_ns, np.int64),
    )


def _exposed_ns(scope: Scope, rows: Ints) -> Ints:
    """Measure each exchange's time with no compute alongside. Where two overlap, the earlier one gets the time."""
    ops, compute = scope.ops, buckets.is_compute(scope.lane.bucket)
    computing = Intervals.union(ops.start[compute], ops.end[compute])
    end = ops.end[rows]
    earlier_end = np.append(ops.start[rows[0]], np.maximum.accumulate(end)[:-1])
    start = np.clip(earlier_end, ops.start[rows], end)
    return np.asarray(end - start - computing.overlap(start, end))


def _narrow(column: Ints) -> Ints:
    """Convert the column to the smallest type that holds its values and UNKNOWN."""
    return column.astype(np.min_scalar_type(-int(column.max()) - 2))
