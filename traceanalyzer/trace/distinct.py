"""Finds the distinct values of long integer columns, faster than `np.unique` does."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

_DENSE = 2  # up to this many entries for each value, a table is quicker than a search
_LONG_RUNS = 0.25  # of the values begin a run of equal ones; with fewer, it pays to sort only those
_QUICKLY_SEARCHED = 256  # distinct values; among more, a binary search is slower than a sort
_SCATTER = np.uint64(0x9E37_79B9_7F4A_7C15)  # any large odd number would do


def distinct(values: NDArray[Any]) -> NDArray[Any]:
    """Return the distinct integers in ascending order.

    From numpy 2.3 on, a plain `np.unique` hashes. For a million different values that is 100 times slower than sorting.
    """
    is_new = _differs_from_last(values)
    if np.count_nonzero(is_new) < _LONG_RUNS * len(values):  # as in a column of streams or threads
        values = values[is_new]
    ordered = np.sort(values)
    return ordered[_differs_from_last(ordered)]


def _differs_from_last(values: NDArray[Any]) -> NDArray[np.bool_]:
    differs = np.ones(len(values), bool)
    differs[1:] = values[1:] != values[:-1]
    return differs


def with_places(values: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return the distinct integers in ascending order, and the place of each value among them."""
    present, row_bits = distinct(values), len(values).bit_length()
    if not len(present) or present[0] < 0:
        return present, present.searchsorted(values)
    if present[-1] <= _DENSE * len(values):
        place_of = np.zeros(int(present[-1]) + 1, np.int32)
        place_of[present] = np.arange(len(present))
        return present, place_of[values]
    if len(present) <= _QUICKLY_SEARCHED or int(present[-1]).bit_length() + row_bits > 63:
        return present, present.searchsorted(values)
    return present, _places_by_sorting(values, row_bits)


def _places_by_sorting(values: NDArray[Any], row_bits: int) -> NDArray[Any]:
    """Sort the values with their row numbers in the low bits, which is several times as fast as `argsort`."""
    packed = np.left_shift(values, row_bits, dtype=np.int64, casting="unsafe")
    packed |= np.arange(len(values), dtype=np.min_scalar_type(len(values)))
    packed.sort()
    place_in_order = np.zeros(len(values), np.int32)
    np.cumsum((packed[1:] ^ packed[:-1]) >= 1 << row_bits, out=place_in_order[1:])
    packed &= (1 << row_bits) - 1
    places = np.empty(len(values), np.int32)
    places[packed] = place_in_order
    return places


def distinct_rows(columns: Sequence[NDArray[Any]]) -> tuple[list[list[int]], NDArray[Any]]:
    """Return the distinct rows of integer columns in ascending order, and the place of each row among them.

    Rows are told apart by a hash. `np.unique(axis=0)` is far slower, so it is used only if two different rows collide.
    """
    hashes = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        hashes = (hashes ^ column.astype(np.uint64)) * _SCATTER
        hashes ^= hashes >> np.uint64(32)
    present, group = with_places(hashes)
    example = np.zeros(len(present), np.intp)  # one row of each group
    example[group] = np.arange(len(group))
    if not all(np.array_equal(column[example].take(group), column) for column in columns):
        group = example = np.arange(len(group))
    rows, place = np.unique(np.column_stack([column[example] for column in columns]), axis=0, return_inverse=True)
    return rows.tolist(), place.ravel().take(group)
