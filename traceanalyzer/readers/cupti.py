"""What the formats share because they all come from CUPTI, NVIDIA's tracing library."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np

from traceanalyzer.readers.sqlite import NULL, Raw
from traceanalyzer.trace.distinct import distinct_rows
from traceanalyzer.trace.launch_shapes import LaunchShape, indexed_columns
from traceanalyzer.trace.tables import OP_NAMES, PROFILER_PAUSE, UNKNOWN, Calls, Ints, Kind, Mask, Memory, narrowest

Convert = Callable[[Raw], dict[str, Ints]]

MODULE_LOADING = "[module loading]"
UNNAMED_KERNEL = "[unnamed kernel]"
UNNAMED_RANGE = "[unnamed range]"
UNNAMED_CALL = "[unnamed call]"

# PyTorch's emit_nvtx numbers every operator, which would make each of millions of ranges a name of its own.
RANGE_NUMBERING = r", (?:stashed seq|seq|op_id) = (?:\d.*|$)"
RANGE_COUNTER = ", op_id = "

# Each column that a query returns adds a tenth to its time, so a launch's nine numbers travel in two, as wide as CUDA
# lets them be. Shared memory is one more than its bytes, which leaves zero for unknown.
KERNEL_SHAPE = {
    "grid": "{gridX} | ({gridY} << 31) | ({gridZ} << 47)",
    "block": "{blockX} | ({blockY} << 11) | ({blockZ} << 22) | (coalesce({registersPerThread}, 0) << 33)"
    " | (coalesce({staticSharedMemory} + {dynamicSharedMemory} + 1, 0) << 42)",
}

COUNT_AND_TIME = "count(1), total(min(max({end} - {start}, 0), 1e12))"

_MAX_TIME_NS = 2**62  # beyond it, a difference of two times could overflow
_API_SUFFIX = re.compile(r"(?:_v\d{1,5}|_ptsz|_ptds){1,3}$")
_LOADING = re.compile(r"module load|function load|\bjit\b|compil", re.IGNORECASE)

# By CUpti_ActivityMemcpyKind, and Nsight Systems' three kinds for unified memory. A CUDA array is device memory.
_COPY_KINDS = np.array(
    [Kind.OTHER_COPY, Kind.HTOD, Kind.DTOH, Kind.HTOD, Kind.DTOH, *[Kind.DTOD] * 4, Kind.OTHER_COPY, Kind.PEER]
    + [Kind.MIGRATION] * 3
    + [Kind.OTHER_COPY]
)


def call_name(name: str) -> str:
    return _API_SUFFIX.sub("", name)


def demangled(name: str) -> str:
    if not name.startswith("_Z"):
        return name
    from traceanalyzer.names import demangle

    return demangle(name)


def range_name(name: str) -> str:
    return re.sub(RANGE_NUMBERING, "", name)


def overhead_name(description: str) -> str | None:
    """Our name for an overhead record. Not all that CUPTI files under overhead is the profiler's doing."""
    if _LOADING.search(description):
        return MODULE_LOADING
    # A full command buffer is a launch that waits for a busy GPU, and the launch call already holds that time.
    return (
        None
        if description.strip("<>").lower() in ("", "unknown", "unrecognized", "command buffer full")
        else PROFILER_PAUSE
    )


def only(raw: Raw, wanted: Mask) -> Raw:
    return raw if wanted.all() else {key: column[wanted] for key, column in raw.items()}


def times(raw: Raw) -> dict[str, Ints]:
    """Start and end. A row that lacks either gets an end before its start, so that it is dropped and counted."""
    start, end = raw["start"], raw["end"]
    usable = (np.minimum(start, end) > -_MAX_TIME_NS) & (np.maximum(start, end) < _MAX_TIME_NS)
    if usable.all():
        return {"start": start, "end": end}
    return {"start": np.where(usable, start, 0), "end": np.where(usable, end, -1)}


def known(values: Ints, dtype: type = np.int64) -> Ints:
    """Counts and sizes: unknown where empty, and capped at what the column holds."""
    return np.clip(values, UNKNOWN, np.iinfo(dtype).max)


def correlation(values: Ints) -> Ints:
    """CUPTI's ids are unsigned 32-bit numbers from 1, which some files store as signed."""
    unsigned = values & 0xFFFF_FFFF
    return np.where(unsigned == 0, UNKNOWN, unsigned)


def stream(values: Ints) -> Ints:
    return np.where((values < 0) | (values >= 2**31), UNKNOWN, values)


def gpu_columns(raw: Raw) -> dict[str, Ints]:
    """The columns that every GPU operation has."""
    return times(raw) | {
        "device": np.clip(raw["device"], 0, np.iinfo(np.int16).max),
        "stream": stream(raw["stream"]),
        "correlation": correlation(raw["correlation"]),
    }


def kernel_columns(raw: Raw) -> dict[str, Any]:
    """Return the name and the launch shape of rows that were read with `KERNEL_SHAPE`."""
    packed, index = distinct_rows([np.maximum(raw["grid"], 0), np.maximum(raw["block"], 0)])
    return {"name": known(raw["name"], np.int32)} | indexed_columns([_unpacked(*row) for row in packed], index)


def _unpacked(grid: int, block: int) -> LaunchShape:
    return LaunchShape.of(
        (grid % 2**31, (grid >> 31) % 2**16, grid >> 47),
        (block % 2**11, (block >> 11) % 2**11, (block >> 22) % 2**11),
        registers=(block >> 33) % 2**9,
        shared_bytes=(block >> 42) - 1,
    )


def kind_columns(kinds: Ints) -> dict[str, Ints]:
    """Operations that are no kernels get name ids below those of any string table, and below UNKNOWN."""
    return {"kind": kinds, "name": -1 - kinds}


def plain_columns(raw: Raw, kind: Kind) -> dict[str, Ints]:
    """For a table whose rows are all of one kind."""
    sizes = {"bytes": known(raw["bytes"])} if "bytes" in raw else {}
    return kind_columns(np.full(len(raw["start"]), kind)) | sizes


def op_names(ids: list[int], kernel_names: dict[int, str]) -> list[str]:
    return [
        OP_NAMES[Kind(-1 - id_)] if id_ < UNKNOWN else demangled(kernel_names.get(id_) or UNNAMED_KERNEL) for id_ in ids
    ]


def copy_columns(raw: Raw, pageable: int, pinned: int) -> dict[str, Ints]:
    """`pageable` and `pinned` are the format's numbers for these kinds of memory."""
    kinds = _COPY_KINDS[np.clip(raw["copy"], 0, len(_COPY_KINDS) - 1)]
    host = np.select([kinds == Kind.HTOD, kinds == Kind.DTOH], [raw["from"], raw["to"]], NULL)
    memory = np.select([host == pageable, host == pinned], [Memory.PAGEABLE, Memory.PINNED], Memory.UNKNOWN)
    return kind_columns(kinds) | {"memory": memory, "bytes": known(raw["bytes"])}


def call_key(process: Ints, correlation_id: Ints) -> Ints:
    """Correlation ids are unique only within a process."""
    return (process.astype(np.int64) << 32) | (correlation_id.astype(np.int64) & 0xFFFF_FFFF)


def with_overhead_threads(calls: Calls) -> Calls:
    """Overhead that names no thread goes to that of the latest call before it, which is most often what caused it."""
    is_overhead = np.array([name in (PROFILER_PAUSE, MODULE_LOADING) for name in calls.names], bool)[calls.name]
    orphans, real = np.flatnonzero(is_overhead & (calls.thread == 0)), np.flatnonzero(~is_overhead)
    if not len(orphans) or not len(real):
        return calls
    real = real[np.argsort(calls.start[real], kind="stable")]
    causes = real[np.maximum(np.searchsorted(calls.start[real], calls.start[orphans], side="right") - 1, 0)]
    process, thread = calls.process.copy(), calls.thread.copy()
    process[orphans], thread[orphans] = process[causes], thread[causes]
    return calls.with_columns(process=process, thread=thread)


def with_sync_streams(calls: Calls, keys: Ints, streams: Ints) -> Calls:
    """Give each stream sync the stream of the synchronization record that has its `call_key`."""
    is_sync = np.array(["StreamSynchronize" in name for name in calls.names], bool)
    if not len(keys) or not is_sync.any():
        return calls
    rows = np.flatnonzero(is_sync.take(calls.name))
    rows = rows[calls.correlation[rows] != UNKNOWN]
    wanted = call_key(calls.process[rows], calls.correlation[rows])
    order = np.argsort(keys)
    nearest = order[np.minimum(np.searchsorted(keys[order], wanted), len(keys) - 1)]
    column = np.full(len(calls), UNKNOWN, narrowest(streams))
    column[rows] = np.where(keys[nearest] == wanted, streams[nearest], UNKNOWN)
    return calls.with_columns(stream=column)
