"""The tree of one device's program, and the node that each GPU operation and each idle moment belongs to."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property, partial
from typing import get_args

import numpy as np

from traceanalyzer.measure.ledger.table import Gaps
from traceanalyzer.measure.program.regions import backward, labels
from traceanalyzer.measure.program.regions.labels import Label, RegionKind
from traceanalyzer.measure.program.regions.nesting import ROOT, Nesting, Spans
from traceanalyzer.measure.program.regions.recorded import Labels, recorded_frames, recorded_ranges
from traceanalyzer.measure.program.regions.threads import Threads
from traceanalyzer.measure.timeline.lane import Lane
from traceanalyzer.names.forms import forms_of
from traceanalyzer.threads import blocks, blockwise
from traceanalyzer.trace import UNKNOWN
from traceanalyzer.trace.intervals import Intervals, is_sorted
from traceanalyzer.trace.tables import Floats, Frames, Ints, Mask, among, sum_by

_OUTSIDE_NS = np.iinfo(np.int64).min + 1
_IS_OF_KIND = {kind: partial(labels.is_of_kind, kind) for kind in get_args(RegionKind)}


def region_map_of(lane: Lane, is_pytorch: bool, modules_are_ranges: bool) -> RegionMap | None:
    """Return the lane's regions, or None where no region holds any of its launches."""
    if not lane.launched.any():
        return None
    may_show_backward = is_pytorch and len(lane.foreground) > 1
    if not (len(lane.ranges) or len(lane.table(Frames)) or may_show_backward):
        return None
    region_map = RegionMap(lane, is_pytorch, modules_are_ranges)
    return region_map if region_map.node_of_op.any() else None


class RegionMap:
    """GPU work belongs to the regions that were open on its thread when it was launched. Node 0 is no region."""

    def __init__(self, lane: Lane, is_pytorch: bool, modules_are_ranges: bool) -> None:
        self.lane = lane
        self._tested: dict[Callable[[Label], bool], Mask] = {}
        self._threads = threads = Threads(lane, is_pytorch)
        calls = lane.calls
        own = threads.launch_work(calls.thread)
        times = threads.on_axis(calls.start[own], calls.thread[own])
        times = times if is_sorted(times) else np.sort(times)

        self.nesting = Nesting(self._spans(times, modules_are_ranges))
        self.tree = self.nesting.nodes
        self.piece_of_op = np.concatenate(blockwise(self._pieces_of_ops, len(lane.ops)))
        self.node_of_op = self.nesting.node[self.piece_of_op]

    def _spans(self, times: Ints, modules_are_ranges: bool) -> Spans:
        """Collect the spans of all regions. `times` are the starts of the CUDA calls on the axis, in order."""
        lane, threads, known = self.lane, self._threads, Labels()
        ranges, frames = recorded_ranges(lane, threads, known, times), recorded_frames(lane, threads, known, times)
        backward_label = known.encode([labels.BACKWARD])
        self.labels = known.all()
        passes = backward.passes(lane, threads, ranges, self._test(labels.names_backward_pass)[ranges.spans.label])
        if modules_are_ranges:
            modules = backward.ranges_for_modules(ranges, self._test(labels.may_name_module)[ranges.spans.label])
        else:
            modules = frames.take(self._test(lambda label: label.kind == "module")[frames.label])
        spans = Spans.concat(
            [
                Spans(passes.start, passes.end, backward_label.repeat(len(passes))),
                *backward.forward_modules(lane, threads, ranges, modules),
                frames,
                ranges.spans,
            ]
        )
        # By span, with one more entry for the root, whose span is UNKNOWN.
        self._operator_row = np.broadcast_to(np.int32(UNKNOWN), len(spans) + 1)
        if (ranges.operator != UNKNOWN).any():
            self._operator_row = self._operator_row.copy()
            self._operator_row[len(spans) - len(ranges.spans) : -1] = ranges.operator
        return spans

    def _pieces_of_ops(self, rows: slice) -> Ints:
        return self.nesting.piece_at(self._call_times(self.lane.ops.launch[rows]))

    def _call_times(self, rows: Ints) -> Ints:
        """Return where these calls lie on the axis.

        Unknown ones, and those of threads that launch nothing, lie outside.
        """
        calls, threads = self.lane.calls, self._threads
        thread = calls.thread[rows]
        known = (rows != UNKNOWN) & threads.launch_work(thread)
        return np.where(known, threads.on_axis(calls.start[rows], np.where(known, thread, threads.main)), _OUTSIDE_NS)

    def label(self, node: int) -> Label:
        return labels.OUTSIDE if node == ROOT else self.labels[self.nesting.label[node]]

    def nodes_where(self, test: Callable[[Label], bool]) -> Mask:
        """Return the nodes whose label passes the test, which must not depend on the digits of a name."""
        return np.append(self._test(test), False).take(self.nesting.label)

    def nodes_named(self, kind: RegionKind, name: str) -> Mask:
        codes = [code for code, label in enumerate(self.labels) if label.name == name and label.kind == kind]
        return among(self.nesting.label, codes)

    def of_kind(self, kind: RegionKind) -> Mask:
        return self.nodes_where(_IS_OF_KIND[kind])

    def _test(self, test: Callable[[Label], bool]) -> Mask:
        """Return the labels that pass the test. They may be very many, so one of each form is tested, once."""
        if test not in self._tested:
            examples, form = self._forms
            self._tested[test] = np.fromiter(map(test, examples), bool, len(examples))[form]
        return self._tested[test]

    @cached_property
    def _forms(self) -> tuple[list[Label], Ints]:
        """One of each group of labels that differ only in their digits, and each label's group."""
        of_name = forms_of([label.name for label in self.labels]).of_name.tolist()
        first: dict[tuple[int, RegionKind, bool], int] = {}
        codes = [
            first.setdefault((form, label.kind, label.is_library), code)
            for code, (form, label) in enumerate(zip(of_name, self.labels, strict=True))
        ]
        examples = list(first.values())
        return [self.labels[code] for code in examples], np.searchsorted(examples, codes)

    def path(self, node: int) -> tuple[str, ...]:
        """Return the names of the regions from the outermost down to this one."""
        return tuple(self.label(each).name for each in self.tree.path(node))

    def node_of_calls(self, rows: Ints) -> Ints:
        """Return the region in which each of these CUDA calls was made."""
        return self.node_at(self._call_times(rows))

    def node_at(self, times: Ints) -> Ints:
        """Return the region that the main thread is in at each time."""
        return self.nesting.node[self.nesting.piece_at(times)]

    def operator_calls(self) -> tuple[Ints, Ints, Ints]:
        """Find the innermost operator that launched each operation.

        Returns a number for that call of the operator, the index of its label, and its row in `Operators`. Each is
        UNKNOWN where there is none.
        """
        nesting = self.nesting
        is_operator = self.of_kind("operator")
        piece = nesting.pieces.innermost(is_operator[nesting.node])[self.piece_of_op]
        span = nesting.span[piece]
        return span, nesting.label[nesting.node[piece]], self._operator_row[span]

    def idle_ns(self, gaps: Gaps) -> Ints:
        """Divide these gaps among the nodes.

        Until the next operation is launched, the time goes to the region that the host is in. The rest goes to that
        operation's region.
        """
        lane, nesting = self.lane, self.nesting
        launch = lane.ops.launch[gaps.next_op]
        late = np.flatnonzero((launch != UNKNOWN) & (lane.calls.start[launch] > gaps.start))
        host_ns = np.minimum(lane.calls.start[launch[late]], gaps.end[late]) - gaps.start[late]
        queued_ns = gaps.end - gaps.start
        queued_ns[late] -= host_ns
        queued = sum_by(self.node_of_op[gaps.next_op], queued_ns, len(self.tree))

        # A loader's thread launches when it is ready, and meanwhile it is the main thread that waits.
        thread = np.where(lane.foreground_calls[launch[late]], lane.calls.thread[launch[late]], self._threads.main)
        start = self._threads.on_axis(gaps.start[late], thread)
        waiting = Intervals.union(start, start + host_ns)
        if not len(waiting):
            return queued.astype(np.int64)
        changes, piece_after = nesting.changes
        # Only the changes around these gaps matter, which keeps a question about one pause quick.
        near = slice(changes.searchsorted(waiting.start[0], side="right") - 1, changes.searchsorted(waiting.end[-1]))
        changes, piece_after = changes[near], piece_after[near]

        def of_block(block: slice) -> Floats:
            before = waiting.covered_until(changes[block.start : block.stop + 1])
            before = np.append(before, waiting.total) if block.stop >= len(changes) else before
            return np.bincount(nesting.node[piece_after[block]], np.diff(before), len(self.tree))

        return np.asarray(queued + sum(map(of_block, blocks(len(changes)))), np.int64)

    def entries(self, weight: Mask | Floats) -> Floats:
        """Count the calls of each node, each with the weight of the first operation launched after its start."""
        nesting, launched, chosen = self.nesting, self.lane.launched, weight.astype(bool, copy=False)
        next_ns = self._next_launch(chosen & launched)
        counts = (next_ns < self._next_launch(~chosen & launched)) & nesting.is_first
        if weight is chosen:
            return np.bincount(nesting.node[counts], minlength=len(self.tree))
        rows = np.flatnonzero(chosen & launched)
        times = self._call_times(self.lane.ops.launch[rows])
        order = np.argsort(times, kind="stable")
        following = rows[order[times[order].searchsorted(next_ns[counts])]]
        return np.bincount(nesting.node[counts], weight[following], len(self.tree))

    def _next_launch(self, ops: Mask) -> Ints:
        """Find, for each piece, the first launch of one of these operations from its start on."""
        launch = self.lane.ops.launch
        parts = blockwise(lambda block: self._call_times(launch[block][ops[block]]), len(ops))
        times = np.concatenate([*parts, [np.iinfo(np.int64).max]])
        parts.clear()
        times.sort(kind="stable")
        return np.asarray(times[times.searchsorted(self.nesting.start)])
