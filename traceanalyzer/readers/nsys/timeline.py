"""Puts the tables of an export together as a trace."""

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
from traceanalyzer.trace.host_tables import ThreadStates
from traceanalyzer.trace.tables import Table


def read_whole(db: Database) -> Trace:
    ops, calls, ranges = read_events(db)
    ops, models, numbering = gpus.identify(db, ops, gpus.used_pairs(ops))
    return complete(db, ops, calls, ranges, models, numbering)


def complete(
    db: Database,
    ops: Ops,
    calls: Calls,
    ranges: Ranges,
    models: dict[int, Gpu],
    numbering: gpus.Numbering,
    elsewhere: Ops | None = None,
) -> Trace:
    """Make the trace, and read its further tables meanwhile. `elsewhere` is as for `build.timeline`."""
    facts, notices = capture.read(db, ops, models), diagnostics.read(db, len(ops))
    ranges, gil_waits = thread_states.without_gil(ranges)

    def further() -> dict[str, Table]:
        return {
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

    with meanwhile(further, len(calls)) as further_tables:
        return build.with_events(build.timeline(facts, ops, calls, ranges, notices, elsewhere), further_tables())


def read_events(db: Database) -> tuple[Ops, Calls, Ranges]:
    """Each table is sorted while the next is scanned."""
    with (
        meanwhile(events.scan_ranges(db), capacity(db, events.NVTX)) as ranges,
        meanwhile(events.scan_ops(db), capacity(db, events.KERNEL)) as ops,
    ):
        calls = events.read_calls(db)
        return ops(), calls, ranges()
