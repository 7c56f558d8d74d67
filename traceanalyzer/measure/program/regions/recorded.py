"""A lane's ranges, operators and Python frames as labelled spans on the axis of its threads."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import compress

import numpy as np

from traceanalyzer.measure.program import ranges as range_names
from traceanalyzer.measure.program.regions import labels
from traceanalyzer.measure.program.regions.labels import Label
from traceanalyzer.measure.program.regions.nesting import Spans
from traceanalyzer.measure.program.regions.threads import Threads
from traceanalyzer.measure.timeline.lane import Lane
from traceanalyzer.names import marks
from traceanalyzer.names.operators import operator_name
from traceanalyzer.threads import blockwise
from traceanalyzer.trace import UNKNOWN, Ranges
from traceanalyzer.trace.tables import Frames, Ints, Mask, Operators

# A judgement: most Python calls and views are briefer and launch nothing. Their idle time goes to their callers.
_BRIEF_NS = 50_000
_MIX = np.uint64(0x9E3779B97F4A7C15)  # odd, with its bits well spread


class Labels:
    """Numbers the distinct labels."""

    def __init__(self) -> None:
        self._codes: dict[Label, int] = {}

    def encode(self, found: Iterable[Label | None]) -> Ints:
        codes = self._codes
        return np.array([codes.setdefault(label, len(codes)) if label else UNKNOWN for label in found], np.int32)

    def all(self) -> list[Label]:
        return list(self._codes)


@dataclass(frozen=True, eq=False)
class Recorded:
    """Spans, and for each what else the profiler said of it."""

    spans: Spans
    operator: Ints  # its row in the lane's `Operators`, or UNKNOWN
    is_backward_node: Mask


def recorded_ranges(lane: Lane, threads: Threads, known: Labels, call_times: Ints) -> Recorded:
    """Turn the ranges and operators into spans. `call_times` are the starts of the CUDA calls on the axis, in order."""
    ranges, operators = lane.ranges, lane.table(Operators)
    plain = [operator_name(text) for text in operators.names]
    # Old profilers file annotations as operators too, so only a tensor among the arguments proves one.
    shape, namespaced = marks.of_range("tensor_shape"), marks.of_range("namespaced")
    with_shapes = {name for name, text in zip(plain, operators.names, strict=True) if shape.search(text, len(name))}
    families, family_of = range_names.labels(ranges)
    facts = zip(ranges.names, marks.found_in(ranges.names, namespaced).tolist(), family_of.tolist(), strict=True)
    shown = [name if is_namespaced else families[code] for name, is_namespaced, code in facts]
    label = known.encode(labels.of_ranges(shown, with_shapes))
    # A node of autograd's lies inside a range that evaluates it, and the two have one label.
    evaluates = marks.of_range("evaluates_node")
    evaluated = {evaluates.sub("", name) for name in compress(ranges.names, marks.found_in(ranges.names, evaluates))}
    label[[name in evaluated for name in ranges.names]] = UNKNOWN
    is_node = labels.are_backward_nodes(ranges.names)
    rows, spans = _spans(ranges, label, threads, call_times, is_node)
    unknown = np.broadcast_to(np.int32(UNKNOWN), len(rows))
    operator = _operator_rows(ranges.take(rows), operators, plain) if len(operators) else unknown
    return Recorded(spans, operator, is_node[ranges.name[rows]])


def recorded_frames(lane: Lane, threads: Threads, known: Labels, call_times: Ints) -> Spans:
    frames = lane.table(Frames)
    return _spans(frames, known.encode(map(labels.of_frame, frames.names)), threads, call_times)[1]


def _spans(
    table: Ranges | Frames, label_of_name: Ints, threads: Threads, call_times: Ints, always: Mask | None = None
) -> tuple[Ints, Spans]:
    """Keep the labelled rows that hold a call, last a while, or have a name in `always`. Returns rows and spans."""
    has_label, calls_then_never = label_of_name != UNKNOWN, np.append(call_times, np.iinfo(np.int64).max)

    def of_block(block: slice) -> tuple[Ints, Spans]:
        rows = block.start + np.flatnonzero(has_label[table.name[block]] & threads.launch_work(table.thread[block]))
        name, thread = table.name[rows], table.thread[rows]
        start, end = threads.on_axis(table.start[rows], thread), threads.on_axis(table.end[rows], thread)
        next_call = calls_then_never[call_times.searchsorted(start)]
        kept = (end - start >= _BRIEF_NS) | (next_call < end)
        if always is not None:
            kept |= always[name]
        return rows[kept].astype(np.int32), Spans(start[kept], end[kept], label_of_name[name[kept]])

    rows, spans = zip(*blockwise(of_block, len(table)), strict=True)
    return np.concatenate(rows), Spans.concat(spans)


def _operator_rows(ranges: Ranges, operators: Operators, plain_names: list[str]) -> Ints:
    """Find, for each range, the row of `operators` with the same name, thread and times."""
    code_of = {name: code for code, name in enumerate(ranges.names)}
    name = np.array([code_of.get(name, UNKNOWN) for name in plain_names])[operators.name]
    keys, wanted = _hashed(name, operators), _hashed(ranges.name, ranges)
    order = np.argsort(keys, kind="stable")
    rows = order[np.minimum(keys[order].searchsorted(wanted), len(order) - 1)]
    return np.where(keys[rows] == wanted, rows, UNKNOWN)


def _hashed(name: Ints, table: Ranges | Operators) -> Ints:
    key = table.start.astype(np.uint64)
    for column in (table.end, table.thread, name):
        key = key * _MIX + column.astype(np.uint64)
    return key
