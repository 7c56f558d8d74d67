"""Successive captures of one process, as a profiler's schedule with `repeat` writes them, and how they are joined."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import TypeVar

import numpy as np

from traceanalyzer.trace import build
from traceanalyzer.trace.model import Trace
from traceanalyzer.trace.tables import UNKNOWN, Table

K = TypeVar("K")
T = TypeVar("T", bound=Table)

_PROFILER_STEP = re.compile(r"ProfilerStep#([0-9]{1,18})")
_SEAM_NS = 1_000  # between two joined captures, so that nothing of one touches the other


@dataclass(frozen=True)
class Origin:
    """Whose capture a trace is, and where in that process's life it lies."""

    process: Hashable  # equal for all captures of one process
    first: int  # of a counter that only rises while the process lives
    last: int


def origin_of(trace: Trace) -> Origin | None:
    """Containers give every run the same process id, so that alone does not tell. A counter that went on does."""
    ops, capture = trace.ops, trace.capture
    if not trace.is_timeline or not len(ops) or (ops.process != ops.process[0]).any():
        return None
    steps = [int(found[1]) for name in trace.ranges.names if (found := _PROFILER_STEP.fullmatch(name))]
    counter = np.array(steps) if steps else ops.correlation[ops.correlation != UNKNOWN]
    if not len(counter):
        return None
    gpus = tuple(sorted((number, gpu.name) for number, gpu in capture.gpus.items()))
    process = (capture.format, capture.rank, capture.world_size, int(ops.process[0]), gpus, bool(steps))
    return Origin(process, int(counter.min()), int(counter.max()))


def chains(origins: Mapping[K, Origin | None]) -> list[list[K]]:
    """The keys by process, each process's in the order of its captures. Captures that overlap are of several."""
    by_process: dict[Hashable, list[tuple[Origin, K]]] = defaultdict(list)
    for key, origin in origins.items():
        if origin:
            by_process[origin.process].append((origin, key))
    chain_of: dict[K, list[K]] = {}
    for found in by_process.values():
        found.sort(key=lambda entry: entry[0].first)
        if all(earlier.last < later.first for (earlier, _), (later, _) in pairwise(found)):
            keys = [key for _, key in found]
            chain_of |= dict.fromkeys(keys, keys)
    return [chain for key in origins if (chain := chain_of.get(key, [key]))[0] == key]


def joined(traces: Sequence[Trace], source: str) -> Trace:
    """One trace in which each capture follows at once on the one before. What ran between them was not recorded."""
    parts: dict[str, list[Table]] = defaultdict(list)
    seams: list[int] = []
    end_ns, next_id = None, 0
    for trace in traces:
        timed = [table for table in (trace.ops, trace.calls, trace.ranges) if len(table)]
        shift_ns = 0 if end_ns is None else end_ns + _SEAM_NS - min(int(table.start.min()) for table in timed)
        for name, table in trace.tables().items():
            parts[name].append(_moved(table, shift_ns, next_id))
        seams += [] if end_ns is None else [end_ns]
        end_ns = shift_ns + max(int(table.end.max()) for table in timed)
        next_id += 1 + max(int(table.correlation.max(initial=0)) for table in (trace.ops, trace.calls))
    tables = {name: type(own[0]).concat(own) for name, own in parts.items()}
    groups = {group: name for trace in traces for group, name in trace.capture.groups.items()}
    capture = replace(traces[0].capture, source=source, groups=groups, seams_ns=tuple(seams))
    whole = build.timeline(capture, **tables)  # type: ignore[arg-type]
    # The capture's health has been checked anew. What a reader noticed is kept, once for each kind.
    notices = {notice.code: notice for trace in traces for notice in trace.notices}
    notices |= {notice.code: notice for trace in traces for notice in trace.notices if notice.lossy}
    notices |= {notice.code: notice for notice in whole.notices}
    return replace(whole, notices=tuple(notices.values()))


def _moved(table: T, shift_ns: int, first_id: int) -> T:
    """Later by so much, and with correlation ids that no earlier capture has."""
    columns = {"start": table.start + shift_ns, "end": table.end + shift_ns}
    if (ids := table.columns().get("correlation")) is not None:
        columns["correlation"] = np.where(ids == UNKNOWN, UNKNOWN, ids.astype(np.int64) + first_id)
    return table.with_columns(**columns)
