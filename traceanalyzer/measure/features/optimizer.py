"""Finds an optimizer that runs one kernel for each arithmetic operation, and forecasts a fused one.

It shows as elementwise kernels in a range named for the optimizer, as a long run of them that repeats for each
parameter, or as several of PyTorch's foreach kernels.
"""

from dataclasses import dataclass

import numpy as np

from traceanalyzer.measure import series
from traceanalyzer.measure.replay.fix import Fix, Forecast
from traceanalyzer.measure.scope import Scope, per_scope
from traceanalyzer.names import marks
from traceanalyzer.trace import Kind
from traceanalyzer.trace.distinct import distinct
from traceanalyzer.trace.tables import Mask

# Judgements.
_FEWEST_NAMED = 12  # kernels a step, in a range named for the optimizer
_FEWEST_UNNAMED = 60  # kernels in a row; the longest chains in a model, a hand-written norm's gradient, have 30
_SAMPLED_KERNELS = 2000
_FEWEST_FOREACH_PASSES = 5  # Adam's make eight or more. SGD's three leave little to gain
# A fused Adam reads four arrays and writes three, which is what about three elementwise kernels move.
_FUSED_PASSES = (5, 3, 2)  # from poor to good
_LAUNCHES_REMOVED = (0.7, 0.9, 1.0)  # Python still walks over the parameters


@dataclass(frozen=True, eq=False)
class UnfusedOptimizer:
    ops: Mask
    passes: int | None  # kernels that each parameter goes through, where that shows
    foreach: bool  # each kernel takes many parameters
    is_named: bool  # a range or a kernel names it; if False, only the sequence of kernels suggests it

    @property
    def forecast(self) -> Forecast:
        fixes = (
            Fix(
                ops=np.float32(max(0, 1 - fused / (self.passes or _FEWEST_FOREACH_PASSES))) * self.ops,
                launches=np.float32(launches) * self.ops,
            )
            for fused, launches in zip(_FUSED_PASSES, _LAUNCHES_REMOVED, strict=True)
        )
        return Forecast(*fixes)


@per_scope
def find_unfused_optimizer(scope: Scope) -> UnfusedOptimizer | None:
    if not scope.device or not scope.stack.trains or scope.stack.fused_optimizer:
        return None
    found = [each for each in (_by_parameter(scope), _foreach(scope)) if each]
    return max(found, key=lambda each: scope.share(each.ops), default=None)


def in_unfused_optimizer(scope: Scope) -> Mask:
    """Return the mask of an unfused optimizer's kernels, which a change to the model does not touch."""
    optimizer = find_unfused_optimizer(scope)
    return optimizer.ops if optimizer else np.zeros(len(scope.ops), bool)


def _by_parameter(scope: Scope) -> UnfusedOptimizer | None:
    ops, region_map = scope.ops, scope.region_map
    plain = scope.kernels(lambda kernel: kernel.category in ("elementwise", "cast") and "fused" not in kernel.traits)
    plain &= scope.steady
    if region_map:
        ranges = region_map.nodes_where(
            lambda label: label.kind == "range" and bool(marks.of_range("optimizer").search(label.name))
        )
        named = plain & (region_map.tree.innermost(ranges) > 0)[region_map.node_of_op]
        if scope.total(ops.count, named) >= _FEWEST_NAMED:
            passes = series.period_of_labels(ops.name[named][:_SAMPLED_KERNELS])
            return UnfusedOptimizer(named, passes, foreach=False, is_named=True)

    rows = np.flatnonzero(scope.lane.on_main_stream & (ops.kind == Kind.KERNEL))
    edges = np.flatnonzero(np.diff(plain[rows], prepend=False, append=False)).reshape(-1, 2)
    runs = edges[edges[:, 1] - edges[:, 0] >= _FEWEST_UNNAMED]
    if not len(runs):
        return None
    longest = rows[slice(*runs[np.argmax(runs[:, 1] - runs[:, 0])])]
    # Parameters differ in size. A loop over time steps or over a batch keeps its grids.
    one_size = len(np.unique(ops.blocks[longest])) == 1 and ops.blocks[longest[0]] > 0
    if one_size or not (passes := series.period_of_labels(ops.name[longest][:_SAMPLED_KERNELS])):
        return None
    opened = np.bincount(runs[:, 0], minlength=len(rows) + 1) - np.bincount(runs[:, 1], minlength=len(rows) + 1)
    chosen = np.zeros(len(ops), bool)
    chosen[rows] = np.cumsum(opened)[:-1] > 0
    return UnfusedOptimizer(chosen, passes, foreach=False, is_named=False)


def _foreach(scope: Scope) -> UnfusedOptimizer | None:
    """Find PyTorch's default optimizer, which runs a kernel for each operation over many parameters at once."""
    chosen = scope.kernels(lambda kernel: kernel.category == "optimizer") & scope.steady
    passes = len(distinct(scope.ops.name[chosen]))
    return UnfusedOptimizer(chosen, passes, foreach=True, is_named=True) if passes >= _FEWEST_FOREACH_PASSES else None
