"""Puts the tables of an export together as a trace."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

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
from traceanalyzer.readers.sqlite import Database, capacity
from traceanalyzer.threads import meanwhile
from traceanalyzer.trace import Calls, Gpu, Ops, Ranges, Trace, build
from traceanalyzer.trace.health import Unread
from traceanalyzer.trace.host_tables import ThreadStates
from traceanalyzer.trace.tables import Table


@dataclass(frozen=True)
class HostTables:
    """What the export holds of the CPU's side."""

    calls: Calls
    ranges: Ranges
    further: dict[str, Table]  # by their names on `Trace`


def read_whole(db: Database) -> Trace:
    ops, host = read_events(db)
    ops, models, numbering = gpus.identify(db, ops, gpus.used_pairs(ops))
    return complete(db, ops, host, models, numbering)


def read_events(db: Database) -> tuple[Ops, HostTables]:
    """Read the GPU's operations last. The host's tables take longer to put together, and that is done meanwhile."""
    with meanwhile(events.scan_ranges(db), capacity(db, events.NVTX)) as ranges:
        finish_host = partial(_host_tables, db, events.scan_calls(db), ranges)
        with meanwhile(finish_host, capacity(db, events.RUNTIME)) as host:
            return events.scan_ops(db)(), host()


def _host_tables(db: Database, finish_calls: Callable[[], Calls], finish_ranges: Callable[[], Ranges]) -> HostTables:
    ranges, gil_waits = thread_states.without_gil(finish_ranges())
    calls = events.with_sync_streams(db, finish_calls())
    further: dict[str, Table] = {
        "operators": read_operators(db, ranges),
        "os_calls": os_calls.read(db, calls),
        "thread_states": ThreadStates.concat([thread_states.read(db), gil_waits]),
        "collectives": collectives.read(db, ranges),
        "stacks": stacks.read(db, calls),
        "library_calls": libraries.read_calls(db),
    }
    return HostTables(calls, ranges, further)


def complete(
    db: Database,
    ops: Ops,
    host: HostTables,
    models: dict[int, Gpu],
    numbering: gpus.Numbering,
    rest: Unread | None = None,
) -> Trace:
    """Make the trace, and read the GPU's further tables meanwhile. `rest` is as for `build.timeline`."""
    facts, notices = capture.read(db, ops, models), diagnostics.read(db, len(ops))

    def of_gpus() -> dict[str, Table]:
        return {
            "gpu_metrics": gpu_metrics.read(db, numbering.of_gpu),
            "memory": memory.read(db, numbering.of_pair),
            "drawing": libraries.read_drawing(db),
        }

    with meanwhile(of_gpus, len(ops)) as further:
        trace = build.timeline(facts, ops, host.calls, host.ranges, notices, rest)
        return build.with_events(trace, host.further | further())
