"""Nsight Systems SQLite exports, from exporter 2020 on. Tables and columns are probed, whatever the version."""

from typing import Any

from traceanalyzer.readers.nsys import (
    capture,
    collectives,
    diagnostics,
    events,
    gpu_metrics,
    gpus,
    libraries,
    memory,
    os_calls,
    stacks,
    thread_states,
)
from traceanalyzer.readers.nsys.operators import read_operators
from traceanalyzer.readers.source import ReadOptions, Source
from traceanalyzer.readers.sqlite import Database, capacity, open_database
from traceanalyzer.threads import meanwhile
from traceanalyzer.trace import Calls, Ops, Ranges, Trace, build
from traceanalyzer.trace.host_tables import ThreadStates


def read(source: Source, options: ReadOptions) -> Trace:
    with open_database(source, options.limits) as db, meanwhile(options.while_waiting, capacity(db, events.KERNEL)):
        return _read(db)


def _read(db: Database) -> Trace:
    ops, calls, ranges = _events(db)
    ops, models, numbering = gpus.identify(db, ops)
    facts = capture.read(db, ops, models)
    notices = diagnostics.read(db, len(ops))
    ranges, gil_waits = thread_states.without_gil(ranges)
    further = {
        "operators": read_operators(db, ranges),
        "gpu_metrics": gpu_metrics.read(db, numbering.of_gpu),
        "memory": memory.read(db, numbering.of_pair),
        "os_calls": os_calls.read(db, calls),
        "thread_states": ThreadStates.concat([thread_states.read(db), gil_waits]),
        "collectives": collectives.read(db, ranges),
        "stacks": stacks.read(db, calls),
        "library_calls": libraries.read_calls(db),
        "drawing": libraries.read_drawing(db),
    }
    # The list hands over the only references, so that each unsorted table can be freed once it is sorted.
    held: list[Any] = [ranges, calls, ops]
    del ops, calls, ranges
    return build.timeline(facts, held.pop(), held.pop(), held.pop(), notices, **further)


def _events(db: Database) -> tuple[Ops, Calls, Ranges]:
    """Each table is sorted while the next is scanned."""
    with (
        meanwhile(events.scan_ranges(db), capacity(db, events.NVTX)) as ranges,
        meanwhile(events.scan_ops(db), capacity(db, events.KERNEL)) as ops,
    ):
        calls = events.read_calls(db)
        return ops(), calls, ranges()
