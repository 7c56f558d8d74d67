"""Merges overlapping spans of time into a tree, and tells which of its nodes is open at any time.

The tree is built a level at a time, with no loop over spans. The spans that lie in no other form the top level. They
are removed, and the same is done with the rest. Spans with the same label under the same node become one node.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np

from traceanalyzer.trace import UNKNOWN
from traceanalyzer.trace.distinct import with_places
from traceanalyzer.trace.intervals import with_neighbour
from traceanalyzer.trace.tables import Ints, Mask, rows_from

Values = TypeVar("Values", bound=np.ndarray)

ROOT = 0
_DEEPEST = 128  # deeper spans count as part of their parents; real stacks are about half as deep
_INDEX = np.int32  # of a span, piece or node: millions of each are held
_BEFORE_ALL = np.iinfo(np.int64).min


@dataclass(frozen=True, eq=False)
class Spans:
    """Labelled stretches of time."""

    start: Ints
    end: Ints
    label: Ints

    @classmethod
    def concat(cls, parts: Sequence[Spans]) -> Spans:
        if len(filled := [part for part in parts if len(part)]) == 1:
            return filled[0]
        return cls(*(np.concatenate([getattr(part, key) for part in parts]) for key in ("start", "end", "label")))

    def __len__(self) -> int:
        return len(self.start)

    def take(self, rows: Ints | Mask) -> Spans:
        return Spans(self.start[rows], self.end[rows], self.label[rows])


@dataclass(frozen=True, eq=False)
class Tree:
    """Nodes in order of depth. Node 0 is the root, and its own parent."""

    parent: Ints
    levels: Sequence[slice]  # the nodes of each depth below the root

    def __len__(self) -> int:
        return len(self.parent)

    def with_children(self, own: Values) -> Values:
        """Add to each node's value those of all nodes below it."""
        total = own.copy()
        for level in reversed(self.levels):
            np.add.at(total, self.parent[level], total[level].copy())
        return total

    def innermost(self, chosen: Mask) -> Ints:
        """Find, for each node, the nearest chosen one among itself and its ancestors, or else the root."""
        found = np.arange(len(self), dtype=_INDEX) * chosen
        for level in self.levels:
            found[level] = np.where(chosen[level], found[level], found[self.parent[level]])
        return found

    def path(self, node: int) -> list[int]:
        """Return the nodes from below the root down to this one."""
        nodes = []
        while node != ROOT:
            nodes.append(node)
            node = int(self.parent[node])
        return nodes[::-1]


class Nesting:
    """A tree of spans. The path at a time is all spans that are open then, the earliest first.

    A span may outlast the one around it, as a range does that `__enter__` opens. It is cut into pieces that do nest. Of
    spans with equal times, the one given first is the outer.
    """

    def __init__(self, spans: Spans) -> None:
        root, unknown = np.array([ROOT], _INDEX), np.array([UNKNOWN], _INDEX)
        start, end, span = [np.array([_BEFORE_ALL])], [np.array([_BEFORE_ALL])], [unknown]
        parent, node, node_parent, node_label = [root], [root], [root], [unknown]
        is_first = [np.zeros(1, bool)]
        piece_levels, node_levels = [slice(0, 1)], [slice(0, 1)]
        labels = int(spans.label.max(initial=0)) + 1
        left = _in_order(spans)
        while len(left[0]) and len(piece_levels) <= _DEEPEST:
            (rows, begin, stop), left = _outermost(*left)
            above = start[-1].searchsorted(begin, side="right") - 1
            keys, own = with_places(node[-1][above].astype(np.int64) * labels + spans.label[rows])
            start.append(begin)
            end.append(stop)
            span.append(rows)
            is_first.append(begin == spans.start[rows])
            parent.append((piece_levels[-1].start + above).astype(_INDEX))
            node.append((node_levels[-1].stop + own).astype(_INDEX))
            node_parent.append((keys // labels).astype(_INDEX))
            node_label.append((keys % labels).astype(_INDEX))
            piece_levels.append(_following(piece_levels[-1], len(rows)))
            node_levels.append(_following(node_levels[-1], len(keys)))

        self.nodes = Tree(_joined(node_parent), node_levels[1:])
        self.label = _joined(node_label)  # of each node
        self.pieces = Tree(_joined(parent), piece_levels[1:])
        # Of each piece:
        self.start, self.end, self.span, self.node = map(_joined, (start, end, span, node))
        self.is_first: Mask = _joined(is_first)  # of its span

    @cached_property
    def changes(self) -> tuple[Ints, Ints]:
        """The times at which a piece opens or closes, in order, and the innermost piece from each on."""
        # At one time, inner pieces close before outer ones, and then outer pieces open before inner ones.
        times = np.concatenate([self.start[:1], self.end[:0:-1], self.start[1:]])
        order = np.argsort(times, kind="stable")
        times.sort(kind="stable")
        closed, opened = self.pieces.parent[:0:-1], np.arange(1, len(self.start), dtype=_INDEX)
        return times, np.concatenate([self.pieces.parent[:1], closed, opened])[order]

    def piece_at(self, times: Ints) -> Ints:
        """Return the innermost piece that is open at each time, or the root."""
        changes, piece_after = self.changes
        return piece_after[changes.searchsorted(times, side="right") - 1]


def _in_order(spans: Spans) -> _Pieces:
    """Sort the spans by start, and the longer first of those that start together. Empty ones are dropped."""
    rows = np.argsort(spans.start, kind="stable").astype(_INDEX)
    rows = rows[(spans.end > spans.start)[rows]]
    start = spans.start[rows]
    if (same := start[1:] == start[:-1]).any():
        tied = np.flatnonzero(with_neighbour(same))
        rows[tied] = rows[tied][np.lexsort((-spans.end[rows[tied]], start[tied]))]
    return rows, start, spans.end[rows]


def _joined(parts: list[Ints]) -> Ints:
    """Concatenate the arrays and empty the list, which frees their memory."""
    whole = np.concatenate(parts)
    parts.clear()
    return whole


def _following(level: slice, length: int) -> slice:
    return slice(level.stop, level.stop + length)


_Pieces = tuple[Ints, Ints, Ints]  # the rows of spans, and where their pieces start and end


def _outermost(rows: Ints, start: Ints, end: Ints) -> tuple[_Pieces, _Pieces]:
    """Split off the pieces that lie in no other. Returns them and the rest, both in order of start."""
    reach = np.append(_BEFORE_ALL, end[:-1])
    np.maximum.accumulate(reach, out=reach)
    outer, inner = end > reach, start < reach
    level = rows[outer], np.maximum(start[outer], reach[outer]), end[outer]
    end = np.minimum(end, reach, out=reach)[inner]
    del reach  # this is where a trace with millions of ranges needs the most memory
    rows, start = rows[inner], start[inner]
    if not (outer & inner).any():
        return level, (rows, start, end)
    # What was cut at the edge of an outer piece also cuts all that lies across that edge.
    first, last = level[2].searchsorted(start, side="right"), level[2].searchsorted(end)
    counts = last - first + 1
    of = np.repeat(np.arange(len(rows)), counts)
    within = rows_from(first, counts)
    start, end = np.maximum(start[of], level[1][within]), np.minimum(end[of], level[2][within])
    order = np.argsort(start, kind="stable")
    return level, (rows[of][order], start[order], end[order])
