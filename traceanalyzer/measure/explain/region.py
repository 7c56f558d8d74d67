"""A region's part of the mean step: its time, its kernels, its children and its single calls."""

from functools import cached_property

import numpy as np

from traceanalyzer.measure.explain.parts import (
    KernelSums,
    KernelTime,
    RegionTime,
    busy_breakdown,
    by_size,
    first_division,
    largest,
)
from traceanalyzer.measure.program.operators import Efficiency, efficiency
from traceanalyzer.measure.program.regions import Place, RegionMap, RegionTimes
from traceanalyzer.measure.program.regions.labels import names_backward_pass
from traceanalyzer.measure.program.regions.nesting import Tree
from traceanalyzer.measure.program.regions.times import weighed_idle_ns
from traceanalyzer.measure.scope import Scope, per_scope
from traceanalyzer.measure.timeline import buckets
from traceanalyzer.trace import Kind
from traceanalyzer.trace.distinct import with_places
from traceanalyzer.trace.intervals import Intervals
from traceanalyzer.trace.tables import Floats, Ints, Mask, sum_by

# Judgements.
_MOST_LAYERS = 128  # more calls in a step are no layers
_LAYERS_DIFFER = 1.25  # the longest over the shortest
_MOSTLY = 0.5


class KernelsByRegion:
    """The judged time of each kernel in each region. Any region's kernels are one slice of it, so a page can ask often.

    The nodes are numbered in preorder, in which a node's descendants follow it directly.
    """

    def __init__(self, scope: Scope, region_map: RegionMap) -> None:
        ops, self._names = scope.ops, len(scope.ops.names)
        self._first, self._size = _preorder(region_map.tree)
        counted = scope.steady & ops.is_compute
        keys = (self._first * self._names)[region_map.node_of_op[counted]]
        keys += ops.name[counted]
        self._keys, index = with_places(keys)
        del keys
        self._calls = sum_by(index, scope.weight[counted], len(self._keys)) / scope.step_count
        self._time_ns = sum_by(index, ops.duration[counted] * scope.weight[counted], len(self._keys)) / scope.step_count

    def within(self, nodes: Ints, without: Ints | None = None) -> KernelSums:
        """Sum the kernels in these nodes and below them, but for those in the descendants `without`."""
        entries = self._entries(nodes)
        if without is not None and len(without):
            entries = np.setdiff1d(entries, self._entries(without), assume_unique=True)
        name = self._keys[entries] % self._names
        return KernelSums(*(np.bincount(name, column[entries]) for column in (self._calls, self._time_ns)))

    def _entries(self, nodes: Ints) -> Ints:
        first = self._first[nodes]
        bounds = self._keys.searchsorted(np.stack([first, first + self._size[nodes]], axis=1) * self._names)
        return np.concatenate([np.arange(start, stop) for start, stop in bounds.tolist()])


def _preorder(tree: Tree) -> tuple[Ints, Ints]:
    """Return each node's number in preorder, and the size of its subtree. Siblings are adjacent within a level."""
    size = tree.with_children(np.ones(len(tree), np.int64))
    first = np.zeros(len(tree), np.int64)
    for level in tree.levels:
        parent = tree.parent[level]
        before = np.cumsum(size[level]) - size[level]
        first[level] = first[parent] + 1 + before - before[parent.searchsorted(parent)]
    return first, size


@per_scope
def kernels_by_region(scope: Scope) -> KernelsByRegion:
    assert scope.region_map
    return KernelsByRegion(scope, scope.region_map)


class RegionFigures:
    """Figures are per step. `nodes` are the region's places in the tree, of which none lies inside another."""

    def __init__(self, scope: Scope, nodes: Ints) -> None:
        times = scope.region_times
        assert times
        self.scope, self.nodes = scope, nodes
        self._times: RegionTimes = times
        self.region_map = times.region_map
        count = scope.step_count
        self.gpu_ns = int(times.gpu_ns[nodes].sum()) // count
        self.idle_ns = None if times.idle_ns is None else int(times.idle_ns[nodes].sum()) // count
        self.span_ns = self.gpu_ns + (self.idle_ns or 0)
        self.launches = float(times.launches[nodes].sum()) / count
        self.kernel_sums = kernels_by_region(scope).within(nodes)
        by_time = nodes[np.argsort(-times.total_ns[nodes], kind="stable")]
        self.labels = list(dict.fromkeys(map(self.region_map.label, by_time.tolist())))

    @property
    def largest_kernel(self) -> KernelTime | None:
        return next((self.kernel_sums.row(self.scope, code) for code in largest(self.kernel_sums.time_ns, 1)), None)

    @cached_property
    def _chosen(self) -> Mask:
        return np.isin(np.arange(len(self.region_map.tree)), self.nodes)

    @cached_property
    def _inside(self) -> Mask:
        """Its nodes, and all below them."""
        return np.asarray(self.region_map.tree.innermost(self._chosen) > 0)

    @cached_property
    def ops(self) -> Mask:
        """The operations that it launches, in any step."""
        return np.asarray(self._inside[self.region_map.node_of_op] & (self.scope.ops.kind != Kind.MIGRATION))

    @property
    def host_time(self) -> Intervals:
        """When the launching threads are in it."""
        nesting = self.region_map.nesting
        pieces = self._chosen[nesting.node]
        return Intervals.union(nesting.start[pieces], nesting.end[pieces])

    @property
    def breakdown(self) -> dict[str, int]:
        """Its operations by bucket, and its idle time with each gap under the gap's largest cause."""
        found = busy_breakdown(self.scope, np.flatnonzero(self.ops & self.scope.steady))
        gaps = self.scope.stretch.gaps
        for cause in np.unique(gaps.cause).tolist() if self.idle_ns else ():
            idle_ns = weighed_idle_ns(self.region_map, self.scope.stretch, gaps.take(gaps.cause == cause))
            found[buckets.IDLE[cause]] = int(idle_ns[self._inside].sum()) / self.scope.step_count
        return by_size(found)

    @property
    def children(self) -> tuple[RegionTime, ...]:
        times, count = self._times, self.scope.step_count
        idle_ns = None if times.idle_ns is None else times.idle_ns / count
        return first_division(self.region_map, self._chosen, times.gpu_ns / count, idle_ns, wrappers=("line",))

    @property
    def backward_ns(self) -> int:
        """The part of `span_ns` that lies in a backward pass."""
        return int(self._times.total_ns[self._chosen & self._in_backward].sum()) // self.scope.step_count

    @cached_property
    def _in_backward(self) -> Mask:
        return np.asarray(self.region_map.tree.innermost(self.region_map.nodes_where(names_backward_pass)) > 0)

    @property
    def efficiency(self) -> Efficiency | None:
        """Its rate over its own time, idle time included."""
        scope = self.scope
        if not scope.operators or not scope.operators.has_shapes:
            return None
        wall_ns = self.span_ns * scope.step_count
        return efficiency(scope.operators, scope.ops.duration, self.ops * scope.weight, wall_ns, scope.gpu)

    @cached_property
    def layers_ns(self) -> Floats | None:
        """The median GPU time of its first, second and later calls in a step, if they differ.

        The tree merges a model's layers. Only forward calls count, since autograd enters a module once for each node.
        """
        scope, nesting = self.scope, self.region_map.nesting
        forward = self._chosen & ~self._in_backward
        is_call = (forward if forward.any() else self._chosen)[nesting.node]
        piece = nesting.pieces.innermost(is_call)[self.region_map.piece_of_op]
        rows = np.flatnonzero((piece > 0) & scope.steady)
        if not len(rows):
            return None
        _, first, call = np.unique(nesting.span[piece[rows]], return_index=True, return_inverse=True)
        in_order = np.argsort(scope.ops.launch[rows[first]], kind="stable")
        time_ns = np.bincount(call, scope.ops.duration[rows])[in_order]
        slot = scope.steps.slot_of(scope.ops.start[rows[first]])[in_order]
        calls = np.bincount(slot)
        usual = int(np.bincount(calls[calls > 0]).argmax())
        if not 1 < usual <= _MOST_LAYERS:
            return None
        by_step = np.argsort(slot, kind="stable")
        layers_ns = np.median(time_ns[by_step][calls[slot[by_step]] == usual].reshape(-1, usual), axis=0)
        return layers_ns if layers_ns.max() >= _LAYERS_DIFFER * layers_ns.min() else None

    def holds_place(self, place: Place) -> bool:
        """Return whether most of the time of a finding's place lies in this region."""
        named, total_ns = self.region_map.nodes_named(place.kind, place.name), self._times.total_ns
        return bool(total_ns[named & self._inside].sum() > _MOSTLY * total_ns[named].sum())

    def holds_kernel(self, name: str) -> bool:
        """Return whether most of a kernel's time lies in this region."""
        ops = self.scope.ops
        own = ops.name == ops.names.index(name)
        return self.scope.total(ops.duration, own & self.ops) > _MOSTLY * self.scope.total(ops.duration, own)
