"""Adds the regions that no profiler records: the backward pass, and the modules whose gradients it computes.

Autograd gives each node the sequence number of its forward operator. That links a node to the modules that were open
when the operator ran.
"""

import numpy as np

from traceanalyzer.measure.program.regions import labels
from traceanalyzer.measure.program.regions.nesting import ROOT, Nesting, Spans
from traceanalyzer.measure.program.regions.recorded import Recorded
from traceanalyzer.measure.program.regions.threads import Threads
from traceanalyzer.measure.timeline.lane import Lane
from traceanalyzer.names.operators import operator_name
from traceanalyzer.trace import UNKNOWN
from traceanalyzer.trace.intervals import Intervals
from traceanalyzer.trace.tables import Ints, Mask, Operators, among


def passes(lane: Lane, threads: Threads, recorded: Recorded, named: Mask) -> Intervals:
    """Find each unbroken run of autograd's work. Work inside the `named` ranges is left out, as it has a region."""
    spans, calls, nodes = recorded.spans, lane.calls, recorded.is_backward_node
    thread = calls.thread[threads.launches]
    own, others = threads.launches[among(thread, threads.autograd)], threads.launches[thread == threads.main]
    work = Intervals.union(
        np.append(spans.start[nodes], calls.start[own]), np.append(spans.end[nodes], calls.end[own] + 1)
    )
    work = work.take(~Intervals.union(spans.start[named], spans.end[named]).contains(work.start))
    if not len(work):
        return work
    breaks = calls.start[others]
    ended = work.end.searchsorted(breaks, side="right")
    interrupted = np.zeros(len(work) + 1, bool)  # before each stretch of work, and after the last
    interrupted[[0, -1]] = True
    interrupted[ended[breaks < work.start.take(ended, mode="clip")]] = True
    return Intervals(work.start[interrupted[:-1]], work.end[interrupted[1:]])


def ranges_for_modules(recorded: Recorded, may_name_one: Mask) -> Spans:
    """Pick the ranges that stand for modules, which is how Nsight Systems records those.

    A range in which autograd works is left out, since it holds its gradients already.
    """
    spans = recorded.spans
    nodes = spans.take(recorded.is_backward_node)
    return spans.take(may_name_one & (Intervals.union(nodes.start, nodes.end).overlap(spans.start, spans.end) == 0))


def forward_modules(lane: Lane, threads: Threads, recorded: Recorded, modules: Spans) -> list[Spans]:
    """Make spans that put each of autograd's nodes inside the modules of its forward operator, the outer first."""
    operators, spans = lane.table(Operators), recorded.spans.take(recorded.is_backward_node)
    if not len(modules) or not len(spans):
        return []
    inside = Intervals.union(spans.start, spans.end)
    numbered = np.flatnonzero((operators.sequence != UNKNOWN) & threads.launch_work(operators.thread))
    times = threads.on_axis(operators.start[numbered], operators.thread[numbered])
    is_forward = ~inside.contains(times)

    # In `emit_nvtx` the range that evaluates a node has no number, so the first one within it is taken.
    names_a_node = labels.compute_gradients([operator_name(text) for text in operators.names])
    nodes = np.flatnonzero(~is_forward & names_a_node[operators.name[numbered]])
    nodes = nodes[np.argsort(times[nodes], kind="stable")]
    spans = spans.take(np.argsort(spans.start, kind="stable"))
    spans = spans.take(np.append(True, spans.end[1:] > np.maximum.accumulate(spans.end)[:-1]))
    first, beyond = times[nodes].searchsorted(spans.start), times[nodes].searchsorted(spans.end)
    spans, rows = spans.take(first < beyond), numbered[nodes[first[first < beyond]]]

    forward = _latest_with_number(operators.sequence, numbered[is_forward], rows)
    nesting = Nesting(modules)
    made_at = np.append(times[is_forward], 0)[forward]
    node = np.where(forward == UNKNOWN, ROOT, nesting.node[nesting.piece_at(made_at)])
    found = []
    while (left := node != ROOT).any():
        spans, node = spans.take(left), node[left]
        found.append(Spans(spans.start, spans.end, nesting.label[node]))
        node = nesting.nodes.parent[node]
    return found[::-1]


def _latest_with_number(sequence: Ints, forward: Ints, backward: Ints) -> Ints:
    """Find each backward row's forward operator. Returns its index in `forward`, or UNKNOWN.

    Operators carry the number that the next node will get, so the last one with a number made that node.
    """
    if not len(forward):
        return np.full(len(backward), UNKNOWN)
    keys = np.unique(sequence, return_inverse=True)[1] * len(sequence) + np.arange(len(sequence))
    order = np.argsort(keys[forward])
    at = keys[forward][order].searchsorted(keys[backward]) - 1
    return np.where((at >= 0) & (sequence[forward[order[at]]] == sequence[backward]), order[at], UNKNOWN)
