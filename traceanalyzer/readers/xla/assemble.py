"""From the events of a capture to its Trace."""

from collections.abc import Sequence

import numpy as np

from traceanalyzer.names import detect_framework
from traceanalyzer.readers import cupti
from traceanalyzer.readers.xla import gpu, host
from traceanalyzer.readers.xla.events import Events, Rows, What
from traceanalyzer.readers.xla.scopes import with_scopes
from traceanalyzer.trace import UNKNOWN, Capture, Notice, Trace, build

_TOOLS = {"jax": "JAX profiler", "tensorflow": "TensorFlow profiler"}


def assemble(events: Events, format_: str, is_renamed: bool = False) -> Trace:
    whats = list(events.whats)
    on_gpu, on_host = _numbered_from_one(events.on_gpu.rows(), events.on_host.rows())
    on_gpu, gpu_whats = _work(on_gpu, whats)
    calls = host.calls(on_host, whats, {what.event for what in gpu_whats})
    is_amd = events.is_amd or any(name.startswith("hip") for name in calls.names)
    ops = gpu.operations(on_gpu, gpu_whats, list(events.streams), is_amd)
    ranges = with_scopes(host.ranges(on_host, whats), calls, on_gpu, gpu_whats)
    framework = _framework(whats)
    used = set(np.unique(ops.device).tolist())
    capture = Capture(
        events.source.name,
        format_,
        tool=_TOOLS.get(framework, "XLA profiler"),
        gpus={number: model for number, model in events.gpus.items() if number in used or not used},
        framework=framework,
        profiler="xla",
        vendor="amd" if is_amd else None,
        may_be_named_after_host=not is_renamed,
    )
    notices = events.notices if len(ops) or len(calls) else [*events.notices, _why_empty(events.has_gpu_plane)]
    return build.timeline(capture, ops, calls, ranges, notices, frames=host.frames(on_host, whats))


def _numbered_from_one(*tables: Rows) -> list[Rows]:
    """Let the correlation ids begin at 1, and make those of events without one UNKNOWN.

    The files hold no process id. With their own ids, two runs could pass for successive captures of one process.
    """
    ids = [cupti.correlation(rows.correlation) for rows in tables]
    lowest = min(int(own.min(initial=2**32, where=own != UNKNOWN)) for own in ids)
    for own in ids:
        own[own != UNKNOWN] -= lowest - 1
    return [rows._replace(correlation=own) for rows, own in zip(tables, ids, strict=True)]


def _work(rows: Rows, whats: Sequence[What]) -> tuple[Rows, list[What]]:
    """Return the rows that are work of a GPU's, renumbered to index a list of only their own `whats`."""
    used = [code for code in np.flatnonzero(np.bincount(rows.what)).tolist() if gpu.kind_of(whats[code]) is not None]
    place = np.full(len(whats), UNKNOWN, np.int32)
    place[used] = np.arange(len(used))
    rows = rows._replace(what=place[rows.what])
    is_work = rows.what != UNKNOWN
    return rows if is_work.all() else Rows(*(column[is_work] for column in rows)), [whats[code] for code in used]


def _framework(whats: Sequence[What]) -> str:
    """Return "jax" or "tensorflow", or "xla" where the names do not tell."""
    names = {name for what in whats for name in (what.event, f"module={what.hlo_module}")}
    found = detect_framework((), names)
    return found if found in _TOOLS else "xla"


def _why_empty(has_gpu_plane: bool) -> Notice:
    text = "The profiler traced no GPU: either the framework saw no GPU, or it is a CPU-only build."
    if has_gpu_plane:
        text = (
            "The framework saw a GPU, but the profiler recorded nothing on it. Either the GPU was idle during the "
            "recording, or the tracing library (CUPTI, for NVIDIA's GPUs) did not load. The job's log would show a "
            "failure to load."
        )
    return Notice("no-cuda-events", text, limits_trust=False)
