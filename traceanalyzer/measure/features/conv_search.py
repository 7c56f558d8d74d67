"""Finds the kernels that a library runs only to time rival algorithms for a convolution.

cuDNN's front end, TensorFlow and XLA run each rival and wait for an event after it. So the launches are cut at those
waits, and a search is a run of pieces that hold only convolution work, and end in several different kernels. Older
cuDNN hides its waits. There the sign is one call of an operator that runs many different convolution kernels.
"""

from dataclasses import dataclass

import numpy as np

from traceanalyzer.measure.features import marked
from traceanalyzer.measure.scope import Scope, per_scope
from traceanalyzer.names import KernelClass
from traceanalyzer.trace import UNKNOWN, Kind
from traceanalyzer.trace.distinct import distinct
from traceanalyzer.trace.intervals import Intervals
from traceanalyzer.trace.tables import Ints, Mask

_LEAST_RIVALS = 3  # a judgement: a program that times its own layers repeats one kernel
_LEAST_RIVALS_IN_OPERATOR = 5  # a backward operator runs two algorithms, each of up to two convolution kernels
_PARTS_OF_ALGORITHMS = ("conv", "gemm", "fft", "layout", "copy", "other")


@dataclass(frozen=True, eq=False)
class ConvSearch:
    trials: Mask  # the operations that run only to be timed
    instants: Intervals  # each search, from the launch before it to the launch after it
    recurs: bool


@per_scope
def find_conv_search(scope: Scope) -> ConvSearch | None:
    if not scope.device or scope.catalog.kernels_where(_is_rival).sum() < _LEAST_RIVALS:
        return None
    waits = marked.calls(scope, "waits_for_event").start
    trials = _timed_by_events(scope, waits) if len(waits) >= _LEAST_RIVALS else None
    if (trials is None or not trials.any()) and len(marked.calls(scope, "asks_free_memory")):
        trials = _within_one_operator(scope)
    if trials is None or not trials.any():
        return None
    return ConvSearch(trials, _around(scope, trials), marked.keeps_recurring(scope, scope.ops.start[trials]))


def share_of_trials(scope: Scope) -> float:
    """Return the part of the step that looks like computing, but only times rival kernels."""
    search = find_conv_search(scope)
    return scope.share(search.trials) if search else 0.0


def _is_rival(kernel: KernelClass) -> bool:
    return kernel.category == "conv" and "helper" not in kernel.traits


def _may_be_in_trial(kernel: KernelClass) -> bool:
    return kernel.category in _PARTS_OF_ALGORITHMS or bool(kernel.traits & {"cudnn", "helper", "autotune"})


def _timed_by_events(scope: Scope, waits: Ints) -> Mask:
    lane, ops = scope.lane, scope.ops
    rows = np.flatnonzero(lane.launched)
    piece = waits.searchsorted(lane.calls.start[ops.launch[rows]])
    is_kernel = ops.kind[rows] == Kind.KERNEL
    is_foreign = (is_kernel & ~scope.kernels(_may_be_in_trial)[rows]) | (ops.kind[rows] == Kind.HTOD)
    is_trial = np.bincount(piece, is_foreign, len(waits) + 1) == 0
    is_trial[-1] = False  # no wait ends it

    rival = scope.kernels(_is_rival)[rows]
    timed = np.full(len(is_trial), UNKNOWN)  # the name of each piece's last convolution kernel
    timed[piece[rival]] = ops.name[rows[rival]]
    # A piece with other work ends a run. The first rival of the next search is at its end, so it starts that run.
    run = np.cumsum(~is_trial)
    named = is_trial & (timed != UNKNOWN)
    is_search = _distinct_in_groups(run[named], timed[named], run[-1] + 1)[run] >= _LEAST_RIVALS

    last_foreign = np.full(len(is_trial), UNKNOWN)
    last_foreign[piece[is_foreign]] = rows[is_foreign]
    is_first_rival = (rows > last_foreign[piece]) & (ops.name[rows] == timed[piece])
    trials = np.zeros(len(ops), bool)
    trials[rows] = is_search[piece] & (is_trial[piece] | is_first_rival)
    return trials


def _within_one_operator(scope: Scope) -> Mask | None:
    if not scope.operators:
        return None
    call, ops = scope.operators.call, scope.ops
    rows = np.flatnonzero(scope.kernels(_is_rival) & (call != UNKNOWN))
    rivals = _distinct_in_groups(call[rows], ops.name[rows], call.max() + 2)  # the spare entry takes the unknown ones
    trials = np.asarray(rivals[call] >= _LEAST_RIVALS_IN_OPERATOR)
    last = np.zeros(len(rivals), np.int64)
    last[call[rows]] = rows
    trials[last[rivals > 0]] = False  # the winner does the real work
    return trials


def _distinct_in_groups(group: Ints, name: Ints, groups: int) -> Ints:
    """Count the different names in each group."""
    names = int(name.max(initial=0)) + 1
    return np.bincount(distinct(group.astype(np.int64) * names + name) // names, minlength=groups)


def _around(scope: Scope, trials: Mask) -> Intervals:
    """Extend each run of trials to its neighbours' launches, since the host also builds plans and allocates for it."""
    lane = scope.lane
    rows = np.flatnonzero(lane.launched)
    issued = lane.calls.start[lane.ops.launch[rows]]
    at = np.flatnonzero(trials[rows])
    return Intervals.union(issued[np.maximum(at - 1, 0)], issued[np.minimum(at + 1, len(rows) - 1)])
