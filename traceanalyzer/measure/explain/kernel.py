"""Some kernels' part of the mean step: who launches them, with which shapes, and how their durations spread."""

from functools import cached_property

import numpy as np

from traceanalyzer.measure.explain.parts import KernelSums, RegionTime, busy_breakdown, by_size, largest, region_row
from traceanalyzer.measure.kernels.launches import Launches, describe_launches, launch_keys
from traceanalyzer.measure.ledger.summaries import Percentiles, percentiles
from traceanalyzer.measure.program.operators import WorkTime
from traceanalyzer.measure.program.regions import Place
from traceanalyzer.measure.scope import Scope, per_scope
from traceanalyzer.trace.tables import Ints, Mask

_MOST_SHAPES = 3


@per_scope
def judged_kernels(scope: Scope) -> KernelSums:
    return KernelSums.of(scope, np.flatnonzero(scope.steady), scope.step_count, scope.weight)


class KernelFigures:
    """Figures are per step. `named` is a mask of names."""

    def __init__(self, scope: Scope, named: Mask) -> None:
        self.scope, self._named = scope, named
        judged = judged_kernels(scope)
        self.sums = KernelSums(judged.calls * named, judged.time_ns * named)
        self.codes = np.flatnonzero(self.sums.calls)
        self.span_ns, self.calls = round(self.sums.time_ns.sum()), float(self.sums.calls.sum())

    @cached_property
    def launches(self) -> Mask:
        """Their operations, in any step."""
        return np.asarray(self._named[self.scope.ops.name])

    @cached_property
    def ops(self) -> Mask:
        """Those in the judged steps."""
        return np.asarray(self.launches & self.scope.steady)

    @cached_property
    def _rows(self) -> Ints:
        return np.flatnonzero(self.ops)

    @property
    def breakdown(self) -> dict[str, int]:
        return by_size(busy_breakdown(self.scope, self._rows))

    @property
    def durations(self) -> Percentiles | None:
        """Of single launches. A summary does not have them."""
        return percentiles(self.scope.ops.duration[self._rows]) if self.scope.device else None

    @property
    def extremes_ns(self) -> tuple[int, int] | None:
        """The shortest and the longest launch, where the file tells."""
        ops, rows = self.scope.ops, self._rows
        low, high = (ops.duration, ops.duration) if self.scope.device else (ops.min_ns, ops.max_ns)
        return (int(low[rows].min()), int(high[rows].max())) if low[rows].min() >= 0 else None

    @cached_property
    def shapes(self) -> tuple[list[tuple[Launches, float]], int]:
        """The launch shapes that take the most time, each with its mean duration, and how many there are in all."""
        scope, ops = self.scope, self.scope.ops
        keys, index = np.unique(launch_keys(ops, self._rows), return_inverse=True)
        time_ns, calls = (np.bincount(index, scope.weighted(it)[self._rows]) for it in (ops.duration, ops.count))
        shapes = [
            (describe_launches(scope.trace, int(keys[at]), time_ns[at], scope.gpu), time_ns[at] / (calls[at] or 1))
            for at in largest(time_ns, _MOST_SHAPES)
        ]
        return shapes, len(keys)

    @property
    def works(self) -> list[WorkTime]:
        """The operators whose longest kernel is one of these, by their shapes. The most time comes first."""
        operators = self.scope.operators
        found = operators.times(self.scope.gpu, self.ops * self.scope.weight) if operators else []
        return sorted(found, key=lambda time: -time.gpu_ns)[:_MOST_SHAPES]

    @property
    def places(self) -> tuple[Place, ...]:
        return self.scope.places.of_ops(self.ops) if self.scope.places else ()

    @property
    def launchers(self) -> tuple[RegionTime, ...]:
        """The innermost regions that launch them, each with these kernels' time in it."""
        times = self.scope.region_times
        if not times:
            return ()
        time_ns = times.by_node(self.scope.ops.duration * self.ops * self.scope.weight) / self.scope.step_count
        return tuple(region_row(times.region_map, node, time_ns[node], None) for node in largest(time_ns))
