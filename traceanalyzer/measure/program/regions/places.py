"""Finds the place in the program behind some work or idle time: its line, module, range and operator."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from traceanalyzer.measure.ledger.table import Gaps
from traceanalyzer.measure.program.regions.labels import Label, RegionKind
from traceanalyzer.measure.program.regions.nesting import ROOT
from traceanalyzer.measure.program.regions.times import RegionTimes, weighed_idle_ns
from traceanalyzer.measure.replay.fix import Fix
from traceanalyzer.measure.timeline import buckets
from traceanalyzer.names.ranges import names_a_step
from traceanalyzer.trace import UNKNOWN
from traceanalyzer.trace.tables import Floats, Ints, Mask, among

# These are judgements of what tells a reader where to look.
_LEAST_SHARE = 0.2  # of the finding
_MOST = 0.5
_WHOLE_PROGRAM = 0.95  # of the step: a region that holds this much is true of any finding
_MOST_PLACES = 5


@dataclass(frozen=True)
class Place:
    """A place in the user's program, and the part of a finding that comes from it."""

    kind: RegionKind
    name: str
    share: float


class Places:
    """Finds the places of a scope's findings."""

    def __init__(self, times: RegionTimes) -> None:
        self._times, self._region_map = times, times.region_map

    def of_ops(self, chosen: Mask) -> tuple[Place, ...]:
        """Find where these operations are launched, weighted by their time. Only judged ones count, if any are."""
        judged = chosen * self._times.stretch.weight
        return self._largest(
            self._times.by_node(self._region_map.lane.ops.duration * (judged if judged.any() else chosen))
        )

    def of_nodes(self, time_ns: Floats) -> tuple[Place, ...]:
        """Find the places of some time that is given for each node, without its children."""
        return self._largest(time_ns)

    def of_launches(self, chosen: Mask) -> tuple[Place, ...]:
        """Find where the GPU waits for these operations' launches, which may not be where they run longest."""
        gaps = self._times.stretch.gaps
        gaps = gaps.take(chosen[gaps.next_op] & (gaps.launch_ns > 0))
        return self._of_gaps(gaps) if len(gaps.start) and not self._region_map.lane.skewed else self.of_ops(chosen)

    def of_idle(self, start_ns: int, end_ns: int) -> tuple[Place, ...]:
        """Return where the host is while the GPU idles in this stretch of time, judged or not."""
        gaps = self._times.stretch.device.ledger.gaps
        inside = gaps.take((gaps.start < end_ns) & (gaps.end > start_ns))
        return () if self._region_map.lane.skewed else self._largest(self._region_map.idle_ns(inside))

    def of_fix(self, fix: Fix) -> tuple[Place, ...]:
        """Find where the time is that a fix removes: its idle time, or else its operations."""
        gaps = self._times.stretch.gaps
        if causes := [buckets.IDLE.index(bucket) for bucket in fix.host if bucket in buckets.IDLE]:
            return self._of_gaps(gaps.take(among(gaps.cause, causes)))
        return self.of_ops(self._times.stretch.ops & (np.maximum(fix.ops, fix.launches) > 0))

    def _of_gaps(self, gaps: Gaps) -> tuple[Place, ...]:
        if self._region_map.lane.skewed:
            return ()
        return self._largest(weighed_idle_ns(self._region_map, self._times.stretch, gaps))

    def of_waits(self, start: Ints, end: Ints, call: Ints) -> tuple[Place, ...]:
        """Find where the host blocks. A call costs the idle gap in which it returns, and calls in one gap share it."""
        region_map, gaps = self._region_map, self._times.stretch.gaps
        gap = gaps.end.searchsorted(end)
        gap_ns = np.append(gaps.end - gaps.start, 0)[gap] * (np.append(gaps.start, 0)[gap] <= end)
        cost_ns = gap_ns / np.maximum(np.bincount(gap, gap_ns > 0)[gap], 1)
        weight = cost_ns if cost_ns.any() else np.ones(len(gap))
        outside_cuda = region_map.node_at(start + (end - start) // 2)
        node = np.where(call == UNKNOWN, outside_cuda, region_map.node_of_calls(call))
        return self._largest(np.bincount(node, weight, len(region_map.tree)))

    def _largest(self, weight: Ints | Floats) -> tuple[Place, ...]:
        """Choose the places that hold much of the nodes' weight. Of equal ones, the user's own come first."""
        region_map, shares, vague = self._region_map, dict[Label, float](), set[Label]()
        if not (total := weight.sum()):
            return ()
        weighty = np.flatnonzero(weight > 0)
        for node in (of_all[weighty] for of_all in self._candidates):
            code_of = region_map.nesting.label[node]
            share = np.bincount(code_of + 1, weight[weighty] / total, len(region_map.labels) + 1)[1:]
            for code in np.flatnonzero(share >= _LEAST_SHARE).tolist():
                label = region_map.labels[code]
                shares[label] = round(float(share[code]), 2)
                if label.kind != "operator" and self._is_whole_program[node[code_of == code]].all():
                    vague.add(label)
        # The function or module that runs everything is worth naming only where no part of it is.
        has_part = any(label.kind in ("line", "module") for label in shares.keys() - vague)
        named = [label for label in shares if label not in vague or (label.kind != "range" and not has_part)]
        if all(shares[label] < _MOST for label in named):  # it is spread out, so name the region around it too
            held = region_map.tree.with_children(weight) / total
            telling = self._is_users_own & ~self._is_whole_program if named else self._is_named
            around = np.flatnonzero((held > _MOST) & telling)
            if len(around):  # they lie on one path, and the last is the innermost
                label = region_map.label(around[-1])
                shares[label] = round(float(held[around[-1]]), 2)
                named = [label, *(other for other in named if other != label)]
        named.sort(key=lambda label: (-shares[label], label.is_library))
        return tuple(Place(label.kind, label.name, shares[label]) for label in named[:_MOST_PLACES])

    @cached_property
    def _is_whole_program(self) -> Mask:
        total_ns = self._times.total_ns
        return np.asarray(total_ns >= _WHOLE_PROGRAM * total_ns[self._region_map.tree.levels[0]].sum())

    @cached_property
    def _is_named(self) -> Mask:
        region_map = self._region_map
        return region_map.of_kind("line") | region_map.of_kind("module") | region_map.nodes_where(_is_part_of_step)

    @cached_property
    def _is_users_own(self) -> Mask:
        return self._is_named & self._region_map.nodes_where(_is_no_library)

    @cached_property
    def _candidates(self) -> list[Ints]:
        """For each kind of place, the node that is named in place of each node. The root means that there is none."""
        region_map, tree = self._region_map, self._region_map.tree

        def innermost(chosen: Mask) -> tuple[Ints, Ints]:
            """Find the innermost chosen node among the user's own, and among all."""
            return tree.innermost(chosen & region_map.nodes_where(_is_no_library)), tree.innermost(chosen)

        own_line, any_line = innermost(region_map.of_kind("line"))
        own_module, any_module = innermost(region_map.of_kind("module"))
        own_range, any_range = innermost(region_map.nodes_where(_is_part_of_step))
        # Where the user's code only calls a library's model, the model's own line says more.
        in_library_model = self._is_whole_program[own_line] & (own_module > own_line)
        is_operator = region_map.of_kind("operator")
        return [
            np.where((own_line == ROOT) | in_library_model, any_line, own_line),
            np.where(own_module == ROOT, any_module, own_module),
            np.where(own_range == ROOT, any_range, own_range),
            tree.innermost(is_operator & ~is_operator[tree.parent]),  # the one that the user called
        ]


def _is_no_library(label: Label) -> bool:
    return not label.is_library


def _is_part_of_step(label: Label) -> bool:
    return label.kind == "range" and not names_a_step(label.name)
