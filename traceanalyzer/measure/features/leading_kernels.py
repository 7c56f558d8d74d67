"""The kernels that take enough of a scope's time to be looked into, each with one launch shape."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np

from traceanalyzer.measure.kernels.headroom import Gain
from traceanalyzer.measure.kernels.launches import (
    START_AND_END_NS,
    Launches,
    describe_launches,
    launch_keys,
    name_codes,
    sum_by_launch,
)
from traceanalyzer.measure.replay.fix import Fix, Forecast
from traceanalyzer.measure.scope import Scope, per_scope
from traceanalyzer.names import KernelClass
from traceanalyzer.names.authors import Author, author_of
from traceanalyzer.trace import Kind
from traceanalyzer.trace.tables import Ints, Mask

_NOTICEABLE = 0.005  # of kernel time, for all launch shapes of a kernel together
_MOST_SHAPES = 20_000  # bounds the time for a solver whose grid changes with every launch


@dataclass(frozen=True, eq=False)
class LeadingKernel:
    key: int  # of `launch_keys`
    code: int  # of its name
    name: str
    short_name: str
    kind: KernelClass
    author: Author
    launches: Launches
    share: float  # of the step
    mean_ns: float
    alone: float  # the part of its time that the ledger puts down to it, and not to kernels beside it


@per_scope
def leading_kernels(scope: Scope) -> tuple[LeadingKernel, ...]:
    """List them, the one with the largest share first."""
    ops, catalog = scope.ops, scope.catalog
    judged = scope.steady & (ops.kind == Kind.KERNEL) & (ops.duration > 0) & (ops.count > 0)
    weight = scope.weight * judged
    keys, time_ns = sum_by_launch(ops, ops.duration * weight)
    calls = sum_by_launch(ops, ops.count * weight)[1]
    exposed_keys, sums = sum_by_launch(ops, scope.exposed_ns * judged)
    exposed_ns = np.zeros(len(keys))
    exposed_ns[np.searchsorted(keys, exposed_keys)] = sums
    codes = name_codes(ops, keys)
    noticeable = np.bincount(codes, time_ns)[codes] >= _NOTICEABLE * time_ns.sum()
    order = np.lexsort((catalog.alphabetical[codes], -exposed_ns))
    names = {code: ops.names[code] for code in np.unique(codes[noticeable]).tolist()}
    short_names = {code: catalog.short_name(code) for code in names}
    runtime, profiled = scope.stack.engine or scope.framework, {name for name, _ in scope.trace.kernel_counters}
    authors = {code: author_of(name, runtime, name in profiled) for code, name in names.items()}
    chosen = order[noticeable[order]][:_MOST_SHAPES]
    columns = (column[chosen].tolist() for column in (keys, codes, time_ns, calls, exposed_ns))
    return tuple(
        LeadingKernel(
            key=key,
            code=code,
            name=names[code],
            short_name=short_names[code],
            kind=catalog.classes[code],
            author=authors[code],
            launches=describe_launches(scope.trace, key, total_ns, scope.gpu),
            share=own_ns / scope.step_count / max(scope.step_ns, 1),
            mean_ns=total_ns / count,
            alone=own_ns / total_ns,
        )
        for key, code, total_ns, count, own_ns in zip(*columns, strict=True)
    )


def rows_of(scope: Scope, kernels: Collection[LeadingKernel]) -> Mask:
    """Return which of the scope's operations are launches of these kernels."""
    return _places(scope, kernels) < len(kernels)


def forecast_of(scope: Scope, gains: Mapping[LeadingKernel, Gain]) -> Forecast:
    """Turn each kernel's gain into a fix of the timeline. Time that no change to the code removes is left."""
    scales = [max(1 - START_AND_END_NS / kernel.mean_ns, 0.0) for kernel in gains]
    table = np.array([*gains.values(), Gain()], np.float32) * np.array([*scales, 0], np.float32)[:, None]
    places = _places(scope, gains)
    own_work = 1 - scope.lane.faulting if scope.device else 1.0  # the rest waits for pages of unified memory
    return Forecast(*(Fix(ops=column[places] * own_work) for column in table.T))


def _places(scope: Scope, kernels: Collection[LeadingKernel]) -> Ints:
    """Return each operation's place among the kernels, or their number for an operation that is none of them."""
    ops = scope.ops
    places = np.full(len(ops), len(kernels), np.int32)
    if kernels:
        keys = np.array([kernel.key for kernel in kernels])
        named = np.zeros(len(ops.names), bool)
        named[name_codes(ops, keys)] = True
        rows, order = np.flatnonzero(named[ops.name]), np.argsort(keys)
        wanted = launch_keys(ops, rows)
        nearest = order[np.minimum(np.searchsorted(keys[order], wanted), len(keys) - 1)]
        places[rows] = np.where(keys[nearest] == wanted, nearest, len(kernels))
    return places
