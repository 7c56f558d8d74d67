"""The GPU and idle time of a scope's mean step, region by region."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from traceanalyzer.measure.ledger.stretch import Stretch
from traceanalyzer.measure.ledger.table import Gaps
from traceanalyzer.measure.program.regions.labels import OUTSIDE, RegionKind
from traceanalyzer.measure.program.regions.nesting import ROOT
from traceanalyzer.measure.program.regions.region_map import RegionMap
from traceanalyzer.trace import Kind
from traceanalyzer.trace.tables import Floats, Ints, groups, sum_by

# More data must not mean a longer answer. Smaller regions still count in their parents.
_LEAST_SHARE = 0.0005
_MOST_ROWS = 1000
_LEVELS_OF_A_DOUBLING = 4


@dataclass(frozen=True)
class Region:
    """A node of the program's tree. Figures are per step, and include its children's."""

    path: tuple[str, ...]
    kind: RegionKind
    is_library: bool
    calls: float
    launches: float
    gpu_ns: int  # the sum of its operations' durations
    idle_ns: int | None  # None where the host's clock and the GPU's disagree
    parent: int | None  # its index among the rows
    node: int  # in `RegionMap.tree`
    first_ns: int  # orders regions by when they were first entered

    @property
    def name(self) -> str:
        return self.path[-1]

    @property
    def total_ns(self) -> int:
        return self.gpu_ns + (self.idle_ns or 0)


def weighed_idle_ns(region_map: RegionMap, stretch: Stretch, gaps: Gaps) -> Ints:
    """Divide some gaps of the judged steps among the nodes, each weighted as its step is."""
    if stretch.steps.stand_in is None:
        return region_map.idle_ns(gaps)
    # Steps of nearly equal weight are divided together, since each pass has a fixed cost.
    weight, length = stretch.weight_at(gaps.start), gaps.end - gaps.start
    level = np.rint(np.log2(weight) * _LEVELS_OF_A_DOUBLING).astype(np.int64)
    total = np.zeros(len(region_map.tree))
    for value, rows in groups(level):
        total += region_map.idle_ns(gaps.take(level == value)) * np.average(weight[rows], weights=length[rows])
    return total.astype(np.int64)


class RegionTimes:
    """Sums over the judged steps for each node, children included. The root holds the total."""

    def __init__(self, region_map: RegionMap, stretch: Stretch) -> None:
        self.region_map, self.stretch = region_map, stretch
        ops, tree = region_map.lane.ops, region_map.tree
        counted = stretch.weight * (ops.kind != Kind.MIGRATION)  # migrations lie inside kernels
        self.launches = tree.with_children(sum_by(region_map.node_of_op, counted, len(tree)))
        self.gpu_ns = tree.with_children(self.by_node(ops.duration * counted))
        self.idle_ns = (
            None if region_map.lane.skewed else tree.with_children(weighed_idle_ns(region_map, stretch, stretch.gaps))
        )
        self.total_ns = self.gpu_ns if self.idle_ns is None else self.gpu_ns + self.idle_ns

    def by_node(self, values: Ints) -> Ints:
        """Sum a value of the operations by node, without children."""
        return sum_by(self.region_map.node_of_op, values, len(self.region_map.tree)).astype(np.int64)

    @cached_property
    def rows(self) -> tuple[Region, ...]:
        """The regions that matter, each before its children, the larger first. The roots hold all of the time."""
        region_map = self.region_map
        listed = self.total_ns > _LEAST_SHARE * self.total_ns[ROOT]
        listed[ROOT] = False
        nodes = np.flatnonzero(listed)
        nodes = nodes[np.argsort(-self.total_ns[nodes], kind="stable")[:_MOST_ROWS]]
        children: dict[int, list[int]] = {}
        for node, above in zip(nodes.tolist(), region_map.tree.parent[nodes].tolist(), strict=True):
            children.setdefault(above, []).append(node)

        entries, rows = region_map.entries(self.stretch.weight), list[Region]()

        first_ns = np.full(len(region_map.tree), np.iinfo(np.int64).max)
        np.minimum.at(first_ns, region_map.nesting.node, region_map.nesting.start)

        def add(node: int, parent: int | None) -> None:
            label, index = region_map.label(node), len(rows)
            path = (*(rows[parent].path if parent is not None else ()), label.name)
            calls = float(entries[node]) / self.stretch.steps.examined_count
            figures = calls, *self._per_step(node, [])
            rows.append(Region(path, label.kind, label.is_library, *figures, parent, node, int(first_ns[node])))
            for child in children.get(node, ()):
                add(child, index)

        roots = children.get(ROOT, [])
        for node in roots:
            add(node, None)
        rest = Region((OUTSIDE.name,), OUTSIDE.kind, False, 0, *self._per_step(ROOT, roots), None, ROOT, 0)
        return (*rows, rest) if rest.total_ns else tuple(rows)

    def _per_step(self, node: int, without: list[int]) -> tuple[float, int, int | None]:
        """Return a node's launches, GPU time and idle time.

        Times are rounded down, so that children never outgrow it.
        """
        count = self.stretch.steps.examined_count

        def total(values: Ints | Floats) -> float:
            return max(float(values[node] - values[without].sum()), 0.0)

        idle_ns = None if self.idle_ns is None else int(total(self.idle_ns)) // count
        return total(self.launches) / count, int(total(self.gpu_ns)) // count, idle_ns

    def examples(self) -> tuple[Ints, Ints]:
        """Find when the GPU ran or awaited one call of each node in the typical step.

        Half of the node's time is in calls at least as long as that one, so a crowd of brief calls cannot stand for it.
        Returns starts and ends, or 0.
        """
        region_map, steps = self.region_map, self.stretch.steps
        nesting, ops, slot = region_map.nesting, region_map.lane.ops, steps.typical
        first_rows = self.stretch.device.ledger.first_rows
        rows = slice(first_rows[slot], first_rows[slot + 1])
        begin, end = steps.bounds(slot)
        launching = region_map.piece_of_op[rows]
        in_step = (nesting.start < end) & (nesting.end > begin)
        in_step[launching] = True
        pieces = np.flatnonzero(nesting.pieces.with_children(in_step))  # a long trace has millions of others
        parent = pieces.searchsorted(nesting.pieces.parent[pieces])
        start, stop = np.full(len(pieces), end), np.full(len(pieces), begin)
        np.minimum.at(start, pieces.searchsorted(launching), ops.start[rows])
        np.maximum.at(stop, pieces.searchsorted(launching), ops.end[rows])
        for whole_level in reversed(nesting.pieces.levels):
            level = slice(*pieces.searchsorted([whole_level.start, whole_level.stop]))
            np.minimum.at(start, parent[level], start[level].copy())
            np.maximum.at(stop, parent[level], stop[level].copy())
        if not region_map.lane.skewed:  # a region that never launches is shown where the host was in it
            idle_only = self.launches[nesting.node[pieces]] == 0
            start = np.where(idle_only, np.maximum(nesting.start[pieces], begin), start)
            stop = np.where(idle_only, np.minimum(nesting.end[pieces], end), stop)
        shown = np.flatnonzero(start < stop)
        nodes, middle = _middle_by_time(nesting.node[pieces[shown]], (stop - start)[shown])
        found = np.zeros((2, len(region_map.tree)), np.int64)
        found[:, nodes] = start[shown[middle]], stop[shown[middle]]
        return found[0], found[1]


def _middle_by_time(node: Ints, duration_ns: Ints) -> tuple[Ints, Ints]:
    """Return the distinct nodes, and for each the row of its median call, with each call weighted by its duration."""
    order = np.lexsort((duration_ns, node))
    nodes, first = np.unique(node[order], return_index=True)
    reached_ns = np.append(0, np.cumsum(duration_ns[order]))
    halfway_ns = (reached_ns[first] + reached_ns[np.append(first, len(order))[1:]]) // 2
    return nodes, order[reached_ns.searchsorted(halfway_ns, side="right") - 1]
