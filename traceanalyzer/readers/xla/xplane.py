"""An `.xplane.pb` file: planes for the host and each GPU, which hold lines of events, which hold statistics."""

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from traceanalyzer.errors import InputError
from traceanalyzer.names import marks
from traceanalyzer.readers import facts
from traceanalyzer.readers.captures import is_in_log_folder
from traceanalyzer.readers.source import ReadOptions, Source
from traceanalyzer.readers.xla import framing, messages
from traceanalyzer.readers.xla.assemble import assemble
from traceanalyzer.readers.xla.events import CORRELATION, GPU_STATS, HOST_STATS, Events, Rows, is_host, thread_number
from traceanalyzer.readers.xla.scopes import TENSORFLOW_OP
from traceanalyzer.trace import Notice, Trace

_MOST_BYTES = 2**31  # protobuf writes no larger message
_COPY_AGAIN = "Copy or record it again, and check that the disk did not fill up."

# The profiler's own messages hold the host's name, so none of their text is passed on.
_WHY_UNTRACED = {
    r"privilege|permission": (
        "CUPTI, NVIDIA's tracing library, lacked the permission to trace it",
        "Record as root, or allow all users to profile (NVreg_RestrictProfilingToAdminUsers=0).",
    ),
    r"load libcupti": (
        "CUPTI, NVIDIA's tracing library, failed to load",
        "Install the CUPTI of the framework's CUDA version, put its folder on the library path, and record again.",
    ),
    r"cupti": (
        "CUPTI, NVIDIA's tracing library, reported an error",
        "Check that its version fits the driver and that no other profiler runs, and record again.",
    ),
}


def read(source: Source, options: ReadOptions) -> Trace:
    if source.path.stat().st_size > _MOST_BYTES:
        raise InputError(source.label, "the XPlane is damaged: it is over 2 GiB, the limit of that format", _COPY_AGAIN)
    events = Events(source, options.limits)
    try:
        complaints, hosts = _read_space(memoryview(source.path.read_bytes()), events)
    except (framing.Malformed, DecodeError) as error:
        raise InputError(source.label, "the XPlane is damaged", _COPY_AGAIN) from error
    if not len(events.on_gpu):
        for pattern, (cause, hint) in _WHY_UNTRACED.items():
            if re.search(pattern, complaints, re.IGNORECASE):
                raise InputError(source.label, f"the GPU was not traced, because {cause}", hint)
    if "events dropped" in complaints:
        text = (
            "The profiler reported that it dropped GPU events, so GPU time is understated and idle time overstated. "
            "Record fewer steps."
        )
        events.notices.append(Notice("lost-events", text, lossy=True))
    return assemble(events, "xplane", _is_renamed(source, hosts))


def _is_renamed(source: Source, hosts: list[str]) -> bool:
    """Return whether the file has another name than the profiler gave it. One that records no host cannot tell.

    The profiler names it after the host, or after the ADDRESS_PORT of a remote capture, in a folder named for the time.
    """
    if not hosts or is_in_log_folder(source.label) or re.search(r"_\d{2,5}\.xplane\.pb", source.name):
        return False
    return not any(re.split(r"[.:]", host)[0].lower() in source.name.lower() for host in hosts)


def _read_space(data: memoryview, events: Events) -> tuple[str, list[str]]:
    """Add the events of all planes. Returns the profiler's errors and warnings, and the hosts that it recorded."""
    try:
        planes, others = framing.split(data, messages.PLANES)
    except framing.Truncated:
        raise InputError(events.source.label, "the XPlane is truncated", _COPY_AGAIN) from None
    for plane in planes:
        lines, described = framing.split(plane, messages.LINES)
        _read_plane(messages.Plane.FromString(described), lines, events)
    space = messages.Space.FromString(others)
    return _text(b"\n".join([*space.errors, *space.warnings])), list(map(_text, space.hosts))


def _read_plane(plane: Any, lines: list[memoryview], events: Events) -> None:
    gpu = events.gpu_of(_text(plane.name))
    if gpu is None and not is_host(_text(plane.name)):
        return
    legend = _Legend(plane, gpu is None, events)
    if gpu is not None:
        _add_gpu(gpu, legend.stats(plane.stats), events)
    for data in lines:
        described, pieces = framing.pieces(data, messages.EVENTS)
        line = messages.Line.FromString(described)
        lane = thread_number(line.id) if gpu is None else events.stream_lane(gpu, _text(line.name))
        if lane is None:
            continue
        for piece in pieces:
            rows = _rows(messages.Line.FromString(piece).events, legend, lane, line.timestamp_ns)
            (events.on_host if gpu is None else events.on_gpu).add(rows)


class _Legend(dict[tuple[Any, ...], int]):
    """What a plane's ids stand for. As a dict, it gives the code of `(event id, stat id, value, stat id, ...)`."""

    def __init__(self, plane: Any, on_host: bool, events: Events) -> None:
        self._events = events
        self._wanted = wanted = HOST_STATS if on_host else GPU_STATS
        self._stat_names = {entry.key: _text(entry.value.name) for entry in plane.stat_metadata}
        self._metadata = {entry.key: entry.value for entry in plane.event_metadata}
        self.correlation_id = next((id_ for id_, name in self._stat_names.items() if name == CORRELATION), None)
        self.wanted_ids = {id_ for id_, name in self._stat_names.items() if name in wanted or name == CORRELATION}
        names = {id_: _text(metadata.name) for id_, metadata in self._metadata.items()} if on_host else {}
        self.ignored_ids = {id_ for id_, name in names.items() if marks.of_range("xla_instant").search(name)}
        self.plain_ids = {id_ for id_, name in names.items() if _is_plain(name)}

    def __missing__(self, key: tuple[Any, ...]) -> int:
        if key[0] not in self._metadata:
            raise framing.Malformed
        metadata = self._metadata[key[0]]
        stats = {name: text for name, text in self.stats(metadata.stats).items() if name in self._wanted}
        stats |= {self._stat_names[id_]: self._value(value) for id_, value in zip(key[1::2], key[2::2], strict=True)}
        code = self[key] = self._events.code_of(_text(metadata.name), stats)
        return code

    def stats(self, stats: Iterable[Any]) -> dict[str, str]:
        return {self._stat_names.get(s.metadata_id, ""): self._value(s.reference or _inline(s)) for s in stats}

    def _value(self, value: int | bytes) -> str:
        return self._stat_names.get(value, "") if isinstance(value, int) else _text(value)


def _is_plain(name: str) -> bool:
    """Return whether a host event is surely no call and no step mark, so that its statistics need not be read."""
    return name.startswith("$") or bool(TENSORFLOW_OP.fullmatch(name) or marks.of_range("xla_plumbing").search(name))


def _rows(line_events: Iterable[Any], legend: _Legend, lane: int, timestamp_ns: int) -> Rows:
    """Turn events into columns. Nearly all of the time of reading an XPlane goes into this loop."""
    wanted, correlation_id = legend.wanted_ids, legend.correlation_id
    ignored, plain = legend.ignored_ids, legend.plain_ids
    cells: list[int] = []
    for event in line_events:
        event_id = event.metadata_id
        if event_id in ignored:
            continue
        key, correlation = (event_id,), 0
        for stat in () if event_id in plain else event.stats[:]:  # a list is quicker to go through
            id_ = stat.metadata_id
            if id_ == correlation_id:
                correlation = stat.unsigned or stat.signed
            elif id_ in wanted:
                key += (id_, stat.reference or _inline(stat))  # type: ignore[assignment]
        cells += (legend[key], event.offset_ps, event.duration_ps, correlation)
    what, offset_ps, duration_ps, correlations = np.array(cells, np.int64).reshape(-1, 4).T
    start = timestamp_ns + (offset_ps + 500) // 1000
    return Rows(np.full(len(what), lane), what, start, start + (duration_ps + 500) // 1000, correlations)


def _inline(stat: Any) -> bytes:
    """Return a value that is held in the statistic itself, as text."""
    return stat.text or b"%d" % (stat.unsigned or stat.signed)


def _text(data: bytes) -> str:
    return data.decode(errors="replace")


def _add_gpu(number: int, stats: dict[str, str], events: Events) -> None:
    """Describe a GPU. Only recent planes of NVIDIA's name it, so the others are called by their size."""
    cores, memory_bytes = facts.natural(stats.get("core_count")), stats.get("memory_size")
    if stats.get("device_vendor") == "AMD":
        # Its "compute capability" is no CUDA one, and its bandwidth is half of the true figure on an MI300X.
        events.is_amd = True
        name = stats.get("gpu_device_name") or (cores and f"AMD GPU with {cores} CUs")
        gpu = facts.gpu(name, None, None, cores, memory_bytes)
    else:
        name = stats.get("gpu_device_name") or (cores and f"NVIDIA GPU with {cores} SMs")
        gpu = facts.gpu(name, stats.get("compute_cap_major"), stats.get("compute_cap_minor"), cores, memory_bytes)
        gpu = gpu and replace(gpu, memory_bytes_per_s=facts.natural(stats.get("memory_bandwidth")) or None)
    if gpu:
        events.gpus[number] = gpu
