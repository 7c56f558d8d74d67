"""The first pass over a long export: exact totals, and a few narrow columns of every GPU operation."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from traceanalyzer.readers import cupti
from traceanalyzer.readers.columns import Chunk, Lookup
from traceanalyzer.readers.sums import Sums
from traceanalyzer.trace.intervals import is_sorted
from traceanalyzer.trace.long_file import StreamOutline
from traceanalyzer.trace.tables import UNKNOWN, Calls, Ints, Mask, Ops, groups

_COLUMNS = {"start": np.int64, "duration": np.float32, "name": np.int32, "correlation": np.uint32}
_CALLS_APART = 64  # the time of one call in so many is kept


@dataclass(frozen=True, eq=False)
class Stream(StreamOutline):
    correlation: Ints  # 0 where it is unknown


class OpOutliner(Sums[Ops]):
    """Sums the operations, and keeps the outline of each stream."""

    def __init__(self, table: type[Ops]) -> None:
        super().__init__(table)
        # A bytearray grows in place, where joining arrays would hold each column twice.
        self._buffers: dict[tuple[int, int, int], dict[str, bytearray]] = defaultdict(lambda: defaultdict(bytearray))
        self.streams: dict[tuple[int, int, int], Stream] = {}  # once finished, by process, CUDA device and stream

    def _add(self, chunk: Chunk, possible: Mask) -> None:
        super()._add(chunk, possible)
        duration = chunk["end"] - chunk["start"]
        columns = {**chunk, "duration": duration, "correlation": np.maximum(chunk["correlation"], 0)}
        timed = np.flatnonzero(possible)
        for process, own in groups(chunk["process"][timed]):
            for device, on_device in groups(chunk["device"][timed[own]]):
                rows = timed[own[on_device]]
                for stream, part in groups(chunk["stream"][rows]):
                    for key, dtype in _COLUMNS.items():
                        self._buffers[process, device, stream][key] += columns[key][rows[part]].astype(dtype).tobytes()

    def finish(self, lookup: Lookup, sort_names: bool = False) -> Ops:
        name_of: dict[int, str | None] = {}

        def remembered(ids: list[int]) -> Sequence[str | None]:
            names = lookup(ids)
            name_of.update(zip(ids, names, strict=True))
            return names

        ops = super().finish(remembered, sort_names)
        code_of = {name: code for code, name in enumerate(ops.names)}
        ids = np.array(sorted(name_of), np.int32)
        codes = np.array([code_of[name_of[id_] or ""] for id_ in ids.tolist()], np.int32)
        while self._buffers:
            key, buffers = self._buffers.popitem()
            columns = {name: np.frombuffer(buffers[name], dtype) for name, dtype in _COLUMNS.items()}
            columns["name"][:] = codes[np.searchsorted(ids, columns["name"])]
            if not is_sorted(columns["start"]):
                order = np.argsort(columns["start"], kind="stable")
                for column in columns.values():
                    column[:] = column[order]
            self.streams[key] = Stream(**columns)
        return ops


class CallOutliner(Sums[Calls]):
    """Sums the calls, and keeps enough of their times to tell roughly when any operation was launched."""

    def __init__(self, table: type[Calls]) -> None:
        super().__init__(table)
        self._some = [np.zeros((2, 0), np.int64)]

    def _add(self, chunk: Chunk, possible: Mask) -> None:
        super()._add(chunk, possible)
        if "correlation" in chunk:
            rows = np.flatnonzero(possible & (chunk["start"] != 0) & (chunk["correlation"] != UNKNOWN))[::_CALLS_APART]
            keys = cupti.call_key(chunk["process"][rows], chunk["correlation"][rows])
            self._some.append(np.stack([keys, chunk["start"][rows]]))

    def times(self) -> tuple[Ints, Ints]:
        """Return the sorted `call_key` of some calls, and when each began."""
        keys, start = np.hstack(self._some)
        order = np.argsort(keys)
        return keys[order], start[order]
