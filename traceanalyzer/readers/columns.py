"""Collect a table chunk by chunk in narrow columns, so that a large file is never held twice."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from traceanalyzer.threads import blocks, each
from traceanalyzer.trace.launch_shapes import LaunchShape, renumbered
from traceanalyzer.trace.ordering import by_owner
from traceanalyzer.trace.tables import Ints, Table, narrowest

T = TypeVar("T", bound=Table)
Chunk = Mapping[str, Any]
Lookup = Callable[[list[int]], Sequence[str | None]]
"""Gives the name for each of a file's name ids, or None where rows of that name are not wanted."""

_DENSE_IDS = 2**24  # up to here an array indexed by id is cheaper than sorting


class Collector(Generic[T]):
    """The rows of one table. Until `finish`, the column `name` holds the file's own ids."""

    def __init__(self, table: type[T], capacity: int) -> None:
        self._table = table
        self._capacity = capacity
        self._length = 0
        self._columns: dict[str, Any] = {}  # a single value for as long as all rows agree
        self._launch_shapes: dict[LaunchShape, int] = {}

    def add(self, chunk: Chunk) -> None:
        begin, end = self._length, self._length + np.size(chunk["name"])
        if begin == end:
            return
        if end > self._capacity:
            self._grow(2 * end)
        if shapes := chunk.get("launch_shapes"):  # each chunk numbers its own
            chunk = {**chunk, "launch_shape": renumbered(chunk["launch_shape"], shapes, self._launch_shapes)}
        for key, declared in self._table.schema().items():
            values = np.asarray(chunk.get(key, declared.default))
            first = values.flat[0]
            column = self._columns.setdefault(key, first)
            if not isinstance(column, np.ndarray):
                if first == column and key not in ("name", "start", "end") and (values == first).all():
                    continue
                self._allocate(key, narrowest(np.append(values, column)) if declared.is_id else declared.dtype)
            elif declared.is_id and not np.can_cast(narrowest(values), column.dtype):
                self._allocate(key, narrowest(values))
            self._columns[key][begin:end] = values
        self._length = end

    def _grow(self, capacity: int) -> None:
        self._capacity = capacity
        for key, column in self._columns.items():
            if isinstance(column, np.ndarray):
                self._allocate(key, column.dtype)

    def _allocate(self, key: str, dtype: DTypeLike) -> None:
        """Give a column a new array of the whole capacity, with the rows that it has so far."""
        before = np.asarray(self._columns[key])
        self._columns[key] = np.empty(self._capacity, dtype)
        self._columns[key][: self._length] = before[: self._length] if before.ndim else before

    def finish(self, lookup: Lookup, sort_names: bool = False) -> T:
        """The table, with only the names in use and equal names merged. They are in order of id, unless sorted."""
        if not self._length:
            return self._table.of()
        columns = {key: value[: self._length] if np.ndim(value) else value for key, value in self._columns.items()}
        self._columns = {}
        names, columns["name"] = _encode(columns["name"], lookup, sort_names)
        if not (wanted := columns["name"] >= 0).all():
            for key in columns:
                columns[key] = columns[key][wanted] if np.ndim(columns[key]) else columns[key]
        # Sorting here, column by column, spares `build.timeline` a second copy of the whole table.
        if (order := by_owner(self._table.of(names, **columns))) is not None:

            def reorder(key: str) -> None:
                columns[key] = columns[key].take(order)

            each(reorder, [key for key in columns if np.ndim(columns[key])], len(order))
        if self._launch_shapes:
            columns["launch_shapes"] = list(self._launch_shapes)
        return self._table.of(names, **columns)


def _encode(ids: Ints, lookup: Lookup, sort_names: bool) -> tuple[list[str], Ints]:
    low, high = int(ids.min()), int(ids.max())
    if high - low < _DENSE_IDS:
        ids -= low
        present = np.zeros(high - low + 1, bool)
        for block in blocks(len(ids)):  # indexing widens the ids to 64 bits
            present[ids[block].astype(np.intp)] = True
        slots = np.flatnonzero(present)
        distinct = slots + low
    else:
        distinct, ids = np.unique(ids, return_inverse=True)
        slots = np.arange(len(distinct))
    names = lookup(distinct.tolist())
    in_order = sorted(name for name in dict.fromkeys(names) if name is not None) if sort_names else ()
    codes = {name: code for code, name in enumerate(in_order)}
    code_of = np.zeros(slots[-1] + 1, np.int32)
    code_of[slots] = [-1 if name is None else codes.setdefault(name, len(codes)) for name in names]
    for block in blocks(len(ids)):
        ids[block] = code_of.take(ids[block])
    return list(codes), ids
