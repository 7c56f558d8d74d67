"""Finds the kernels, ranges and calls that carry a mark, and the work and idle time that belong to them.

Each search tests the distinct names first, so it reads no rows where the mark is absent.
"""

import re
from typing import TypeVar

import numpy as np

from traceanalyzer.measure.kernels.memory import own_events
from traceanalyzer.measure.scope import Scope, per_scope
from traceanalyzer.names import marks
from traceanalyzer.trace import Calls, Ranges
from traceanalyzer.trace.distinct import distinct
from traceanalyzer.trace.intervals import Intervals
from traceanalyzer.trace.tables import Frames, Ints, Mask, Table, among, groups

T = TypeVar("T", bound=Table)


def has_kernel(scope: Scope, role: str) -> bool:
    """Return whether any kernel of the file has this role of `kernel_marks.toml`."""
    return bool(scope.catalog.kernels_named(marks.of_kernel(role)).any())


def kernels(scope: Scope, role: str) -> Mask:
    """Return the operations that are kernels with this role."""
    named = scope.catalog.kernels_named(marks.of_kernel(role))
    return named.take(scope.ops.name) if named.any() else np.zeros(len(scope.ops), bool)


def ranges(scope: Scope, role: str) -> Ranges:
    """Return the ranges with this role of `range_marks.toml`, judged or not."""
    return _named(scope.lane.ranges if scope.device else scope.trace.ranges, marks.of_range(role))


def calls(scope: Scope, role: str) -> Calls:
    """Return the CUDA calls with this role of `function_marks.toml`, judged or not."""
    return _named(scope.lane.calls if scope.device else scope.trace.calls, marks.of_function(role))


def frames(scope: Scope, role: str) -> Frames:
    """Return the calls of Python functions with this role. Only a timeline has them."""
    return _named(scope.lane.table(Frames), marks.of_function(role))


def _named(table: T, pattern: re.Pattern[str]) -> T:
    named = marks.found_in(table.names, pattern)
    return table.take(named[table.name] if named.any() else slice(0))


def launched_in(scope: Scope, spans: Ranges) -> Mask:
    """Return the operations that were launched inside one of these ranges, by that range's thread."""
    lane = scope.lane
    inside = np.zeros(len(lane.calls) + 1, bool)  # the spare entry takes the unknown launches
    for thread, rows in groups(spans.thread):
        own = np.flatnonzero(lane.calls.thread == thread)
        inside[own] = Intervals.union(spans.start[rows], spans.end[rows]).contains(lane.calls.start[own])
    return inside.take(lane.ops.launch)


def launched_ns(scope: Scope, role: str) -> int:
    """Return the GPU time that the children of operators with this role launch. It is 0 unless a summary says."""
    pattern = marks.of_range(role)
    return sum(time_ns for name, time_ns in scope.trace.capture.launched_ns.items() if pattern.search(name))


@per_scope
def in_backward_pass(scope: Scope) -> Mask | None:
    """Return the operations that autograd launched, by its ranges or else by its threads. None if neither shows."""
    if not scope.device:
        return None
    nodes = ranges(scope, "backward_node")
    if len(nodes):
        return launched_in(scope, nodes)
    lane = scope.lane
    threads = distinct(lane.calls.thread[lane.ops.launch[kernels(scope, "backward") & lane.launched]])
    if not len(threads) or among(lane.foreground, threads).all():
        return None
    return np.append(among(lane.calls.thread, threads), False).take(lane.ops.launch)


def judged_time(scope: Scope) -> Intervals:
    """Return the instants of the judged steps."""
    return scope.steps.examined_time


def idle_during(scope: Scope, instants: Intervals) -> Intervals:
    """Return those of these instants at which the GPU is idle in a judged step."""
    gaps = scope.stretch.gaps
    return instants & Intervals(gaps.start, gaps.end)


def host_fractions(scope: Scope, instants: Intervals, removed: float = 1.0) -> dict[str, float]:
    """Describe, for `Fix.host`, a change that removes this part of what the host does at these instants."""
    judged, fractions = judged_time(scope), {}
    for bucket, activity in scope.stretch.device.host.activity.items():
        spent = activity & judged
        inside_ns = scope.stretch.mean_ns(spent & instants)
        if inside_ns:
            fractions[bucket] = removed * inside_ns / scope.stretch.mean_ns(spent)
    return fractions


def keeps_recurring(scope: Scope, times: Ints) -> bool:
    """Return whether something that happened at these times belongs to the loop, and not to its warm-up.

    It must happen in several steps, and as late as the second half of them: a job that meets a few shapes compiles
    and tunes in its first steps, and then no more.
    """
    steps = scope.stretch.device.phases[0].steps
    if not steps.source or not steps.judged.any():
        return False
    first = int(np.argmax(steps.judged))
    hit = np.bincount(steps.slot_of(times), minlength=len(steps.judged)) > 0
    slots = first + np.flatnonzero((hit | steps.as_read(hit))[first:])
    return len(slots) > 1 and bool(slots[-1] >= (first + len(steps.judged)) / 2)


def allocated_in(scope: Scope, spans: Ranges) -> float:
    """Return the bytes per step by which the memory in use grows during these ranges. It is 0 where unknown."""
    events = own_events(scope.lane)
    if not len(events):
        return 0.0
    before, after = (
        events.allocated[np.maximum(events.start.searchsorted(times) - 1, 0)] for times in (spans.start, spans.end)
    )
    inside = launched_in(scope, spans)
    part_in_steps = float(scope.steady[inside].mean()) if inside.any() else 0.0
    return float(np.maximum(after - before, 0).sum()) * part_in_steps / scope.step_count
