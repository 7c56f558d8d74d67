"""Pairs the operations of two sides.

Algorithm: pair equal keys, and then ever looser forms of the names. Of the kernels that are left, one replaces another
if they are of one category, run at the same place in the step, and are called about equally often. The thresholds and
weights are judgements.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import NamedTuple

from traceanalyzer.gate.align.samples import Row
from traceanalyzer.gate.align.work import loosest_name
from traceanalyzer.gate.baseline.digest import PLACES, Operation, Tally
from traceanalyzer.names import MATRIX_CATEGORIES

_MAX_REPLACED = 60  # kernels of a category that are tried; the rest are too small to matter
_MIN_EXTRA_CALLS = 0.5  # per step: at least one, once rounded
# A digest sums its smallest kernels into one row. A kernel may be in the other side's such row if its time is at most
# this many times the 10th percentile of that side's kernels.
_SMALL_DECILE_FACTOR = 2

# What a replacement may differ by. Gaps are logarithms of ratios.
_MAX_DISTANCE = PLACES // 12  # slices of the step
_MAX_CALLS_GAP = 0.7  # a factor of two
_MAX_CALLS_GAP_WITHOUT_PLACES = 0.02  # there, equal counts are the only evidence
_CALLS_WEIGHT, _TIME_WEIGHT = 4, 0.5  # against a distance of one slice
_NO_CALLS = 1e-9  # stands in for 0 under a logarithm


class Pair(NamedTuple):
    """An operation on both sides, on only one, or with the one that replaced it."""

    before: Row | None
    after: Row | None
    replaced: bool = False

    @property
    def operation(self) -> Operation:
        """The candidate's operation, if it has one."""
        row = self.after or self.before
        assert row
        return row.operation

    @property
    def tallies(self) -> tuple[Tally, Tally]:
        """The baseline's and the candidate's, empty where a side lacks the operation."""
        return self.before.tally if self.before else Tally(), self.after.tally if self.after else Tally()

    @property
    def delta_ns(self) -> float:
        before, after = self.tallies
        return after.exposed_ns - before.exposed_ns


def pair_up(baseline: Mapping[str, Row], candidate: Mapping[str, Row]) -> list[Pair]:
    """Put every operation into a pair. The pairs' differences add up to the difference between the sides."""
    baseline, candidate = _lump_small(baseline, candidate), _lump_small(candidate, baseline)
    pairs = [Pair(row, candidate[key]) for key, row in sorted(baseline.items()) if key in candidate]
    gone = [row for key, row in sorted(baseline.items()) if key not in candidate]
    new = [row for key, row in sorted(candidate.items()) if key not in baseline]
    pairs += _take_same_named(gone, new, lambda kernel: (kernel.short_name, kernel.category, kernel.precision))
    pairs += _take_same_named(gone, new, lambda kernel: (kernel.short_name, kernel.category))
    pairs += _take_same_named(gone, new, loosest_name)
    # Two runs' steps may begin at different kernels, so rotate one step until the shared kernels line up best.
    known = [(old.places, row.places) for old, row, _ in pairs if old and row and old.places]
    shift = max(range(PLACES), key=lambda by: sum(_overlap(_turned(old, by), row) for old, row in known))

    # One kernel often serves several layers, and only some of them may have gone over to another.
    lost = {calls: pair for pair in pairs if (calls := _extra_calls(pair.before, pair.after, -shift))}
    gained = {calls: pair for pair in pairs if (calls := _extra_calls(pair.after, pair.before, shift))}
    gone += lost
    new += gained
    replaced = []
    for category in sorted({row.operation.category for row in gone}):
        replaced += _take_replacements(gone, new, category, shift)

    # If a kernel's extra calls were paired as a replacement, its other calls are equal on both sides, and need no pair.
    settled = {id(pair) for calls, pair in lost.items() if calls not in gone}
    settled |= {id(pair) for calls, pair in gained.items() if calls not in new}
    return [
        *(pair for pair in pairs if id(pair) not in settled),
        *replaced,
        *(Pair(row, None) for row in gone if row not in lost),
        *(Pair(None, row) for row in new if row not in gained),
    ]


def _extra_calls(more: Row | None, fewer: Row | None, shift: int) -> Row | None:
    """Split off the calls of a matrix kernel that one side makes beyond the other's, with their time and places."""
    if not more or not fewer:
        return None
    is_matrix_kernel = more.operation.is_kernel and more.operation.category in MATRIX_CATEGORIES
    extra = more.tally.plus(fewer.tally.times(-1))
    costs_more = extra.calls >= _MIN_EXTRA_CALLS and extra.ns > 0 and extra.exposed_ns > 0
    if not (is_matrix_kernel and costs_more):
        return None
    kept = _widened(_turned(fewer.places, shift))
    return Row(more.operation, extra, more.places & ~kept)


def _merged(rows: Sequence[Row]) -> Row:
    """Sum several rows, under the name of the longest."""
    tally, all_places = Tally(), 0
    for row in rows:
        tally = tally.plus(row.tally)
        all_places |= row.places
    return Row(max(rows, key=lambda row: row.tally.ns).operation, tally, all_places)


def _lump_small(own: Mapping[str, Row], other: Mapping[str, Row]) -> dict[str, Row]:
    """Sum up the small kernels that the other side lacks, where that side has summed up its own smallest ones."""
    rows = dict(own)
    other_times = sorted(row.tally.ns for row in other.values() if row.operation.is_kernel)
    if not other_times:
        return rows
    small_ns = _SMALL_DECILE_FACTOR * other_times[len(other_times) // 10]
    for key, row in own.items():
        lump, operation = Operation.rest_of(row.operation.category)
        if lump in other and key not in other and row.tally.ns <= small_ns:
            so_far = rows[lump].tally if lump in rows else Tally()
            rows[lump] = Row(operation, so_far.plus(rows.pop(key).tally))
    return rows


def _take_same_named(gone: list[Row], new: list[Row], name: Callable[[Operation], Hashable]) -> list[Pair]:
    """Pair the kernels whose `name` is equal, and take them out of the two lists."""
    groups: dict[Hashable, tuple[list[Row], list[Row]]] = defaultdict(lambda: ([], []))
    for side, rows in enumerate((gone, new)):
        for row in rows:
            if row.operation.is_kernel:
                groups[name(row.operation)][side].append(row)
    paired = {key: sides for key, sides in groups.items() if all(sides)}
    for rows in (gone, new):
        rows[:] = [row for row in rows if not row.operation.is_kernel or name(row.operation) not in paired]

    pairs = []
    for old_rows, new_rows in paired.values():
        before, after = _merged(old_rows), _merged(new_rows)
        precisions = {before.operation.precision, after.operation.precision} - {None}
        pairs.append(Pair(before, after, replaced=len(precisions) > 1))
    return pairs


def _longest_kernels(rows: Sequence[Row], category: str) -> list[Row]:
    kernels = [row for row in rows if row.operation.category == category and row.operation.is_kernel]
    return sorted(kernels, key=lambda row: -row.tally.ns)[:_MAX_REPLACED]


def _take_replacements(gone: list[Row], new: list[Row], category: str, shift: int) -> list[Pair]:
    """Pair a category's kernels with their replacements, the closest first, and take them out of the lists."""
    before, after = _longest_kernels(gone, category), _longest_kernels(new, category)
    only_choice = len(before) == len(after) == 1 and category not in ("unknown", "other")
    costs = sorted(
        (cost, i, j)
        for i, old in enumerate(before)
        for j, row in enumerate(after)
        if (cost := _replacement_cost(old, row, shift, only_choice)) is not None
    )
    pairs = []
    for _, i, j in costs:
        if before[i] in gone and after[j] in new:
            gone.remove(before[i])
            new.remove(after[j])
            pairs.append(Pair(before[i], after[j], replaced=True))
    return pairs


def _replacement_cost(old: Row, new: Row, shift: int, only_choice: bool) -> float | None:
    """Return how unlike two kernels of one category are, or None if nothing says that one took the other's place."""
    calls_gap = abs(math.log(max(new.tally.calls, _NO_CALLS) / max(old.tally.calls, _NO_CALLS)))
    time_gap = abs(math.log((new.tally.ns + 1) / (old.tally.ns + 1)))
    if not (old.places and new.places):
        return time_gap if only_choice or calls_gap <= _MAX_CALLS_GAP_WITHOUT_PLACES else None
    turned = _turned(old.places, shift)
    distance = (_distance(turned, new.places) + _distance(new.places, turned)) / 2
    similar_calls = only_choice or calls_gap <= _MAX_CALLS_GAP
    if distance > _MAX_DISTANCE or not similar_calls:
        return None
    return distance + _CALLS_WEIGHT * calls_gap + _TIME_WEIGHT * time_gap


def _turned(places: int, shift: int) -> int:
    """Move a kernel's places `shift` slices later. The last slice of a step is next to the first."""
    return (places << shift % PLACES | places >> -shift % PLACES) % 2**PLACES


def _widened(places: int) -> int:
    return places | _turned(places, 1) | _turned(places, -1)


def _overlap(places: int, others: int) -> float:
    return (places & others).bit_count() / (places | others).bit_count()


def _distance(places: int, reached: int) -> float:
    """Return the mean number of slices from each of these places to the nearest of the others."""
    total = 0
    while places & ~reached:
        total += (places & ~reached).bit_count()
        reached = _widened(reached)
    return total / places.bit_count()
