"""Add up a table chunk by chunk into a summary, whose size does not grow with the file."""

from typing import Any

import numpy as np
import pyarrow as pa

from traceanalyzer.readers.columns import Chunk, Collector, Lookup, T
from traceanalyzer.trace import arrow, build
from traceanalyzer.trace.launch_shapes import LaunchShape, renumbered
from traceanalyzer.trace.tables import UNKNOWN, Floats, Mask

_KEYS = ("process", "device", "name", "kind", "memory", "launch_shape")
# How each figure of two rows with equal keys is combined.
_FIGURES = {"count": "sum", "end": "sum", "squares": "sum", "min_ns": "min", "max_ns": "max"}
_SIZES = {"bytes": "sum", "least_bytes": "min"}
_ROWS_AT_ONCE = 2**19


class Sums(Collector[T]):
    """A collector that makes a summary. Rows with impossible times are left out, as a timeline leaves them out."""

    def __init__(self, table: type[T]) -> None:
        super().__init__(table, 0)
        self._keys = [key for key in _KEYS if key in table.schema()]
        self._figures = _FIGURES | (_SIZES if "bytes" in table.schema() else {})
        self._parts: list[pa.Table] = []
        self._waiting_rows = 0
        self._shapes: dict[LaunchShape, int] = {}
        self.left_out = 0  # rows
        self.squares: Floats = np.zeros(0)  # once finished, the sum of the squared durations of each row

    def add(self, chunk: Chunk) -> None:
        times = self._table.of(name=chunk["name"], start=chunk["start"], end=chunk["end"])
        possible = build.possible_in_chunk(times)
        self.left_out += len(possible) - int(np.count_nonzero(possible))
        self._add(chunk, possible)

    def _add(self, chunk: Chunk, possible: Mask) -> None:
        if shapes := chunk.get("launch_shapes"):
            chunk = {**chunk, "launch_shape": renumbered(chunk["launch_shape"], shapes, self._shapes)}
        duration, size = chunk["end"] - chunk["start"], chunk.get("bytes", UNKNOWN)
        figures = {"count": 1, "end": duration, "min_ns": duration, "max_ns": duration}
        figures |= {"bytes": size, "least_bytes": size}
        columns = {key: chunk.get(key, self._table.schema()[key].default) for key in self._keys}
        columns |= {key: figures[key] for key in self._figures if key in figures}
        arrays = {key: np.broadcast_to(it, len(duration))[possible].astype(np.int64) for key, it in columns.items()}
        arrays["squares"] = np.square(arrays["end"], dtype=np.float64)
        self._parts.append(pa.table({key: arrow.array(values) for key, values in arrays.items()}))
        self._waiting_rows += len(duration)
        if self._waiting_rows > _ROWS_AT_ONCE:
            self._fold()

    def _fold(self) -> pa.Table:
        """Merge all rows so far that have equal keys."""
        merged = pa.concat_tables(self._parts).group_by(self._keys, use_threads=False)
        sums = merged.aggregate(list(self._figures.items()))
        sums = sums.rename_columns({f"{key}_{how}": key for key, how in self._figures.items()})
        self._parts, self._waiting_rows = [sums.select(self._parts[0].column_names)], 0
        return sums

    def finish(self, lookup: Lookup, sort_names: bool = False) -> T:
        if not self._parts:
            return self._table.of()
        sums = self._fold()
        columns: dict[str, Any] = {key: sums[key].to_numpy() for key in sums.column_names}
        if "bytes" in columns:
            columns["bytes"] = np.where(columns["least_bytes"] == UNKNOWN, UNKNOWN, columns["bytes"])
        # A summary has no starts, so that column can carry each row's number through the sorting.
        super().add(columns | {"start": np.arange(len(sums))})
        self._launch_shapes = self._shapes
        table = super().finish(lookup, sort_names)
        self.squares = columns["squares"][table.start]
        return table.with_columns(start=0)
