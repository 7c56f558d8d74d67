"""The rows that every explanation lists: its largest kernels, regions and buckets."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np

from traceanalyzer.measure.program.regions import RegionMap
from traceanalyzer.measure.scope import Scope
from traceanalyzer.measure.timeline import buckets
from traceanalyzer.names import short_name
from traceanalyzer.threads import blocks
from traceanalyzer.trace import Kind
from traceanalyzer.trace.tables import Floats, Ints, Mask

MOST_ROWS = 6  # of each kind, so that an answer fits one screen
_WRAPS = 0.9  # a region with this much of the time only wraps the parts
_LEAST_PART = 0.01


@dataclass(frozen=True)
class KernelTime:
    name: str
    calls: float
    total_ns: int
    usual_ns: int | None = None  # in the usual step, where one step is explained

    @property
    def short_name(self) -> str:
        return short_name(self.name)


@dataclass(frozen=True)
class RegionTime:
    """Its times include its children's."""

    path: tuple[str, ...]
    kind: str
    gpu_ns: int
    idle_ns: int | None

    @property
    def total_ns(self) -> int:
        return self.gpu_ns + (self.idle_ns or 0)


@dataclass(frozen=True, eq=False)
class KernelSums:
    """The calls and the time of each name, with copies left at zero."""

    calls: Floats
    time_ns: Floats

    @classmethod
    def of(cls, scope: Scope, rows: Ints, steps: int = 1, weight: Floats | None = None) -> "KernelSums":
        """Sum these rows, each with its `weight` if there is one, and divide by the steps."""
        ops = scope.ops
        calls, time_ns = np.zeros((2, len(ops.names)))
        for block in blocks(len(rows)):
            own = rows[block][ops.kind[rows[block]] <= Kind.GRAPH]
            own_weight = 1 if weight is None else weight[own]
            calls += np.bincount(ops.name[own], ops.count[own] * own_weight, len(calls))
            time_ns += np.bincount(ops.name[own], ops.duration[own] * own_weight, len(calls))
        return cls(calls / steps, time_ns / steps)

    def row(self, scope: Scope, code: int, usual: "KernelSums | None" = None) -> KernelTime:
        usual_ns = round(usual.time_ns[code]) if usual else None
        return KernelTime(scope.ops.names[code], float(self.calls[code]), round(self.time_ns[code]), usual_ns)

    def largest(self, scope: Scope, usual: "KernelSums | None" = None) -> tuple[KernelTime, ...]:
        return tuple(self.row(scope, code, usual) for code in largest(self.time_ns))


def largest(values: Floats | Ints, most: int = MOST_ROWS) -> list[int]:
    """Return the places of the largest values above zero, the largest first."""
    places = np.flatnonzero(values > 0)
    return places[np.argsort(-values[places], kind="stable")[:most]].tolist()


def by_size(breakdown: Mapping[str, float]) -> dict[str, int]:
    """Round the times, drop the empty ones, and put the largest first."""
    return {bucket: round(ns) for bucket, ns in sorted(breakdown.items(), key=lambda item: -item[1]) if round(ns)}


def busy_breakdown(scope: Scope, rows: Ints) -> dict[str, float]:
    """Sum these operations' durations per step, by their ledger bucket."""
    ops = scope.ops
    time_ns = np.bincount(
        scope.catalog.bucket[ops.name[rows]], ops.duration[rows] * scope.weight[rows], len(buckets.BUSY)
    )
    return dict(zip(buckets.BUSY, (time_ns / scope.step_count).tolist(), strict=True))


def region_row(region_map: RegionMap, node: int, gpu_ns: float, idle_ns: float | None) -> RegionTime:
    label = region_map.label(node)
    path = region_map.path(node) or (label.name,)
    return RegionTime(path, label.kind, int(gpu_ns), None if idle_ns is None else int(idle_ns))


def first_division(
    region_map: RegionMap, above: Mask, gpu_ns: Floats, idle_ns: Floats | None, wrappers: Collection[str]
) -> tuple[RegionTime, ...]:
    """List the regions below these nodes. One of a kind in `wrappers` that holds nearly all gives way to its parts.

    The times are each node's, children included. Regions with one name count as one, under the largest's path.
    """
    tree, label = region_map.tree, region_map.nesting.label
    time_ns = gpu_ns if idle_ns is None else gpu_ns + idle_ns
    least_ns, rows = _LEAST_PART * time_ns[above].sum(), tuple[RegionTime, ...]()

    def row(nodes: Ints) -> RegionTime:
        idle = None if idle_ns is None else idle_ns[nodes].sum()
        return region_row(region_map, int(nodes[time_ns[nodes].argmax()]), gpu_ns[nodes].sum(), idle)

    while True:
        children = np.flatnonzero(above[tree.parent][1:]) + 1
        by_label = np.bincount(label[children], time_ns[children], 1)
        alike = [children[label[children] == code] for code in largest(by_label) if by_label[code] >= least_ns]
        if not alike or (rows and by_label.sum() < rows[0].total_ns / 2):  # the wrapper does most of the work itself
            return rows
        rows = tuple(map(row, alike))
        if by_label.max() < _WRAPS * by_label.sum() or rows[0].kind not in wrappers:
            return rows
        above = np.isin(np.arange(len(tree)), alike[0])
