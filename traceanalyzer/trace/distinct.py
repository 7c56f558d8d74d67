"""Finds the distinct values of long integer columns, faster than `np.unique` does."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

_DENSE = 2  # up to this many entries for each value, a table is quicker than a search
_SCATTER = np.uint64(0x9E37_79B9_7F4A_7C15)  # any large odd number would do


def distinct(values: NDArray[Any]) -> NDArray[Any]:
    """Return the distinct integers in ascending order.

    From numpy 2.3 on, a plain `np.unique` hashes. For a million different values that is 100 times slower than sorting.
    """
    ordered = np.sort(values)
    is_new = np.ones(len(ordered), bool)
    is_new[1:] = ordered[1:] != ordered[:-1]
    return ordered[is_new]


def with_places(values: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return the distinct integers in ascending order, and the place of each value among them."""
    present = distinct(values)
    if not len(present) or present[0] < 0 or present[-1] > _DENSE * len(values):
        return present, present.searchsorted(values)
    place_of = np.zeros(int(present[-1]) + 1, np.int32)
    place_of[present] = np.arange(len(present))
    return present, place_of[values]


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
