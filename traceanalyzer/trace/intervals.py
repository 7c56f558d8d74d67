"""Arithmetic on half-open intervals of integer nanoseconds."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from traceanalyzer.trace.tables import UNKNOWN, Ints, Mask, rows_from


def is_sorted(values: Ints) -> bool:
    return bool(np.all(values[1:] >= values[:-1]))


def with_neighbour(linked: Mask) -> Mask:
    """Given whether each element is linked to the next, the elements that are linked on either side."""
    return np.append(linked, False) | np.append(False, linked)


def prefix_sums(values: Ints, dtype: type = np.int64) -> Ints:
    """Return the sum of the values before each place, and last the sum of all."""
    sums: Ints = np.zeros(len(values) + 1, dtype)
    np.cumsum(values, dtype=dtype, out=sums[1:])
    return sums


def innermost(start: Ints, end: Ints, times: Ints) -> Ints:
    """For each of the sorted times, the last of these intervals that holds it, or UNKNOWN.

    Where they are sorted by start, that is the innermost one.
    """
    first, stop = np.searchsorted(times, start), np.searchsorted(times, end)
    rows = np.flatnonzero(stop > first)
    found = np.full(len(times), UNKNOWN)
    # Two blocks of 2**level times cover an interval's. Each block then hands its row down to its two halves.
    levels = np.log2((stop - first)[rows]).astype(int)
    for level in range(levels.max(initial=-1), -1, -1):
        own, size = rows[levels == level], 1 << level
        found[size:] = np.maximum(found[size:], found[:-size])
        np.maximum.at(found, first[own], own)
        np.maximum.at(found, stop[own] - size, own)
    return found


@dataclass(frozen=True, eq=False)
class Intervals:
    """A set of instants, as sorted intervals that are neither empty nor overlapping."""

    start: Ints
    end: Ints

    @classmethod
    def union(cls, start: Ints, end: Ints) -> Intervals:
        """The instants that any of the given intervals covers. They may come in any order."""
        if not (keep := end > start).all():
            start, end = start[keep], end[keep]
        if (start[1:] > end[:-1]).all():
            return cls(start, end)
        if not is_sorted(start):
            order = np.argsort(start, kind="stable")
            start, end = start[order], end[order]
        reach = np.maximum.accumulate(end)
        gap = np.concatenate([[True], start[1:] > reach[:-1], [True]])  # before each interval, and after the last
        return cls(start[gap[:-1]], reach[gap[1:]])

    @classmethod
    def single(cls, start: int, end: int) -> Intervals:
        return cls.union(np.array([start], np.int64), np.array([end], np.int64))

    def __len__(self) -> int:
        return len(self.start)

    @property
    def length(self) -> Ints:
        return self.end - self.start

    @cached_property
    def _before(self) -> Ints:
        return prefix_sums(self.length)

    @cached_property
    def total(self) -> int:
        return int(self.length.sum())

    def typical(self) -> tuple[int, int] | None:
        """The interval of the length at which half of the total is reached."""
        if not len(self):
            return None
        order = np.argsort(self.length, kind="stable")
        row = order[np.searchsorted(np.cumsum(self.length[order]), self.total / 2)]
        return int(self.start[row]), int(self.end[row])

    def take(self, rows: Ints | Mask) -> Intervals:
        return Intervals(self.start[rows], self.end[rows])

    def covered_until(self, times: Ints) -> Ints:
        """How much of the set lies before each time."""
        if not len(self) or not len(times):
            return np.zeros(len(times), np.int64)
        begun = np.searchsorted(self.start, times, side="right")
        ahead = np.maximum(self.end[begun - 1], times) - times
        return np.where(begun > 0, self._before[begun] - ahead, 0)

    def overlap(self, start: Ints, end: Ints) -> Ints:
        """How much of the set lies in each of the given intervals."""
        return self.covered_until(end) - self.covered_until(start)

    def touches(self, start: Ints, end: Ints) -> Mask:
        """Return which of the given intervals, which may have no length, meet the set."""
        return np.asarray(np.searchsorted(self.start, end, side="right") > np.searchsorted(self.end, start))

    def contains(self, times: Ints) -> Mask:
        if not len(self):
            return np.zeros(len(times), bool)
        begun = np.searchsorted(self.start, times, side="right")
        return (begun > 0) & (times < self.end[begun - 1])

    def complement(self, start: int, end: int) -> Intervals:
        """The gaps between `start` and `end`."""
        if len(self) and (start, end) == (self.start[0], self.end[-1]):
            inner = Intervals(self.end[:-1], self.start[1:])  # which shares this set's memory
            return inner if (keep := inner.end > inner.start).all() else inner.take(keep)
        near = slice(self.end.searchsorted(start, side="right"), self.start.searchsorted(end))
        gaps = Intervals(np.append(start, self.end[near]), np.append(self.start[near], end))
        return gaps.take(gaps.end > gaps.start)

    def __and__(self, other: Intervals) -> Intervals:
        few, many = (self, other) if len(self) <= len(other) else (other, self)
        first = np.searchsorted(many.end, few.start, side="right")
        counts = np.searchsorted(many.start, few.end, side="left") - first
        mine = np.repeat(np.arange(len(few)), counts)
        theirs = rows_from(first, counts)
        return Intervals(np.maximum(few.start[mine], many.start[theirs]), np.minimum(few.end[mine], many.end[theirs]))

    def __sub__(self, other: Intervals) -> Intervals:
        if not len(self) or not len(other):
            return self
        return self & other.complement(int(self.start[0]), int(self.end[-1]))

    def __or__(self, other: Intervals) -> Intervals:
        return Intervals.union(np.append(self.start, other.start), np.append(self.end, other.end))
