"""Finds when the host compiles code for the GPU, and whether it keeps doing so.

Dynamo's and XLA's ranges say so, and so do the Python frames of Dynamo and Triton. Without them, the sign is a pause
without any CUDA call that ends in linking or loading a module, which is how every compiler hands its result over.
"""

from dataclasses import dataclass

import numpy as np

from traceanalyzer.measure.features import marked
from traceanalyzer.measure.scope import Scope, per_scope
from traceanalyzer.trace.intervals import Intervals

# Judgements.
_SHORTEST_COMPILATION_NS = 10_000_000  # compiling even one small kernel takes longer
_LEAST_PAUSES = 3  # fewer may be imports or set-up, after which a library loads its kernels


@dataclass(frozen=True, eq=False)
class Compiling:
    instants: Intervals  # in the whole capture
    is_named: bool  # a range or a function shows it. Otherwise it follows from the pauses
    recurs: bool


@per_scope
def find_compiling(scope: Scope) -> Compiling | None:
    if not scope.device:
        return None
    ranges, frames = marked.ranges(scope, "compiling"), marked.frames(scope, "compiling")
    named = Intervals.union(np.append(ranges.start, frames.start), np.append(ranges.end, frames.end))
    instants = named if len(named) else _pauses_before_loading(scope)
    if not len(instants):
        return None
    has_loop = scope.stretch.device.phases[0].repeats
    recurs = marked.keeps_recurring(scope, instants.start)
    if not has_loop:
        recurs = len(marked.ranges(scope, "recompiled_region")) > 0
    return Compiling(instants, len(named) > 0, recurs)


@per_scope
def compiling_share(scope: Scope) -> float:
    """Return the part of the step in which the GPU is idle while the host compiles."""
    compiling = find_compiling(scope)
    idle_ns = scope.stretch.mean_ns(marked.idle_during(scope, compiling.instants)) if compiling else 0
    return idle_ns / max(scope.step_ns, 1)


def _pauses_before_loading(scope: Scope) -> Intervals:
    loads, none = marked.calls(scope, "loads_compiled_code"), Intervals.single(0, 0)
    if len(loads) < _LEAST_PAUSES:
        return none
    calls, starts, ends = scope.lane.calls, [], []
    for thread in np.intersect1d(loads.thread, scope.lane.foreground):
        returned = np.sort(calls.end[calls.thread == thread])
        until = loads.start[(loads.thread == thread) & (loads.start > returned[0])]
        since = returned[returned.searchsorted(until, side="right") - 1]
        long = until - since >= _SHORTEST_COMPILATION_NS
        starts.append(since[long])
        ends.append(until[long])
    if sum(map(len, starts)) < _LEAST_PAUSES:
        return none
    return Intervals.union(np.concatenate(starts), np.concatenate(ends))
