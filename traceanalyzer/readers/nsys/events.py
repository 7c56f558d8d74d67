"""The event tables of an export: GPU operations, API calls and NVTX ranges.

Each column that a query returns adds a tenth to its time, so one that only filters is folded into another.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from traceanalyzer.readers import cupti
from traceanalyzer.readers.columns import Chunk, Collector
from traceanalyzer.readers.sqlite import NULL, Database, Raw, Text, capacity, scan, scan_all
from traceanalyzer.trace.tables import PROFILER_PAUSE, UNKNOWN, Calls, Ints, Kind, Ops, Ranges

KERNEL = "CUPTI_ACTIVITY_KIND_KERNEL"
MEMCPY = "CUPTI_ACTIVITY_KIND_MEMCPY"
MEMSET = "CUPTI_ACTIVITY_KIND_MEMSET"
GRAPH = "CUPTI_ACTIVITY_KIND_GRAPH_TRACE"
RUNTIME = "CUPTI_ACTIVITY_KIND_RUNTIME"
SYNC = "CUPTI_ACTIVITY_KIND_SYNCHRONIZATION"
OVERHEADS = ("PROFILER_OVERHEAD", "CUPTI_ACTIVITY_KIND_OVERHEAD")
NVTX = "NVTX_EVENTS"
OP_TABLES = (KERNEL, MEMCPY, MEMSET, GRAPH)

_ID_MASK = 2**24 - 1  # a global id holds the machine, then 24 bits of process and 24 of thread
_BACKTRACE_CLASS = 67  # a second row for a call that has a backtrace
_STREAM_SYNC = 3
_RANGE_TYPES = (59, 60, 70, 71)  # push/pop and start/end, from the API and from imported NVTXT files
_PAUSE_ID, _LOADING_ID, _BACKTRACE_ID = -2, -3, -4

_TIMES = {"start": "{start}", "end": "{end}"}
_GPU = _TIMES | {"device": "{deviceId}", "stream": "{streamId}", "correlation": "{correlationId}", "id": "{globalPid}"}
HOST_COLUMNS = _TIMES | {"id": "{globalTid}"}


def process_of(global_id: Ints) -> Ints:
    return (global_id >> 24) & _ID_MASK


def thread_of(global_id: Ints) -> Ints:
    return global_id & _ID_MASK


def thread_key(process: Ints, thread: Ints) -> Ints:
    """One number for each thread of each process."""
    return process.astype(np.int64) << 24 | thread


def _strings(db: Database, ids: list[int]) -> dict[int, str]:
    return db.strings("StringIds", "id", [id_ for id_ in ids if id_ >= 0])  # we give the negative ones


def scan_ops(db: Database, into: Collector[Ops] | None = None) -> Callable[[], Ops]:
    """Reads the rows. The function that it gives then names and sorts them."""
    name = "coalesce({demangledName}, {mangledName}, {shortName})"
    copy = {"copy": "{copyKind}", "from": "{srcKind}", "to": "{dstKind}", "bytes": "{bytes}"}
    parts: dict[str, tuple[dict[str, str], cupti.Convert]] = {
        KERNEL: (cupti.KERNEL_SHAPE | {"name": name}, cupti.kernel_columns),
        MEMCPY: (copy, partial(cupti.copy_columns, pageable=0, pinned=1)),
        MEMSET: ({"bytes": "{bytes}"}, partial(cupti.plain_columns, kind=Kind.MEMSET)),
        GRAPH: ({}, partial(cupti.plain_columns, kind=Kind.GRAPH)),
    }
    ops = into or Collector(Ops, capacity(db, *parts))
    for table in parts:
        db.require(table, "start", "end")
    scans = [(table, columns | _GPU, partial(_op_chunk, convert)) for table, (columns, convert) in parts.items()]
    for chunk in scan_all(db, scans):
        ops.add(chunk)
    return partial(ops.finish, lambda ids: cupti.op_names(ids, _strings(db, ids)))


def _op_chunk(convert: cupti.Convert, raw: Raw) -> Chunk:
    return cupti.gpu_columns(raw) | convert(raw) | {"process": process_of(raw["id"])}


def host_columns(raw: Raw) -> dict[str, Ints]:
    return cupti.times(raw) | {"process": process_of(raw["id"]), "thread": thread_of(raw["id"])}


def scan_calls(db: Database, into: Collector[Calls] | None = None) -> Callable[[], Calls]:
    """Reads the rows. The function that it gives then names and sorts them."""
    db.require(RUNTIME, "start", "end")
    calls = into or Collector(Calls, capacity(db, RUNTIME, *OVERHEADS))
    name = f"CASE {{eventClass}} WHEN {_BACKTRACE_CLASS} THEN {_BACKTRACE_ID} ELSE {{nameId}} END"
    columns = HOST_COLUMNS | {"name": name, "correlation": "{correlationId}"}
    for chunk in scan(db, RUNTIME, columns, _call_chunk):
        calls.add(chunk)
    for table in OVERHEADS:
        for raw in scan(db, table, HOST_COLUMNS | {"name": "{nameId}"}, dict):
            calls.add(_overhead_chunk(db, raw))

    def names(ids: list[int]) -> list[str]:
        known = _strings(db, ids) | {_PAUSE_ID: PROFILER_PAUSE, _LOADING_ID: cupti.MODULE_LOADING}
        return [cupti.call_name(known.get(id_) or cupti.UNNAMED_CALL) for id_ in ids]

    return partial(calls.finish, names)


def _call_chunk(raw: Raw) -> Chunk:
    raw = cupti.only(raw, raw["name"] != _BACKTRACE_ID)
    name = cupti.known(raw["name"], np.int32)
    return host_columns(raw) | {"name": name, "correlation": cupti.correlation(raw["correlation"])}


def _overhead_chunk(db: Database, raw: Raw) -> Chunk:
    ids, rows = np.unique(cupti.known(raw["name"]), return_inverse=True)
    texts = _strings(db, ids.tolist())
    own_id = {PROFILER_PAUSE: _PAUSE_ID, cupti.MODULE_LOADING: _LOADING_ID, None: UNKNOWN}
    name = np.array([own_id[cupti.overhead_name(texts.get(id_, ""))] for id_ in ids.tolist()], np.int64)[rows]
    return cupti.only(host_columns(raw) | {"name": name}, (name != UNKNOWN) & (raw["end"] > raw["start"]))


def with_sync_streams(db: Database, calls: Calls) -> Calls:
    """Give each call that waits for a stream the id of that stream."""
    columns = {
        # A new exporter that reads an old recording writes 0 to syncType and the real type to the other column.
        "type": "coalesce(nullif({deprecatedSyncType}, 0), {syncType})",
        "id": "{globalPid}",
        "correlation": "{correlationId}",
        "stream": "{streamId}",
    }

    def convert(raw: Raw) -> Ints:
        raw = cupti.only(raw, raw["type"] == _STREAM_SYNC)
        return np.stack([cupti.call_key(process_of(raw["id"]), raw["correlation"]), cupti.stream(raw["stream"])])

    keys, streams = np.hstack([np.empty((2, 0), np.int64), *scan(db, SYNC, columns, convert)])
    return cupti.with_sync_streams(calls, keys, streams)


def scan_ranges(db: Database, into: Collector[Ranges] | None = None) -> Callable[[], Ranges]:
    """Reads the rows. The function that it gives then names and sorts them."""
    ranges = into or Collector(Ranges, capacity(db, NVTX))
    text = Text("{text}", cupti.RANGE_NUMBERING, cupti.RANGE_COUNTER)
    end = "CASE {eventType} " + " ".join(f"WHEN {type_} THEN {{end}}" for type_ in _RANGE_TYPES) + " END"
    for chunk in scan(db, NVTX, {**HOST_COLUMNS, "end": end, "text": text, "textId": "{textId}"}, _range_chunk):
        ranges.add(chunk)

    def names(ids: list[int]) -> list[str]:
        registered, inline = _strings(db, ids), list(text.codes)
        return [
            (inline[-2 - id_] if id_ < UNKNOWN else cupti.range_name(registered.get(id_, ""))) or cupti.UNNAMED_RANGE
            for id_ in ids
        ]

    return partial(ranges.finish, names, sort_names=True)  # the ids of texts depend on which thread met each first


def _range_chunk(raw: Raw) -> Chunk:
    raw = cupti.only(raw, raw["end"] != NULL)
    inline = (raw["textId"] == NULL) & (raw["text"] != NULL)
    return host_columns(raw) | {"name": np.where(inline, -2 - raw["text"], cupti.known(raw["textId"], np.int32))}
