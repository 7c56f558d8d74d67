"""When threads ran and waited: from the scheduler's events, and from the ranges of `--trace=python-gil`."""

import numpy as np

from traceanalyzer.readers import cupti
from traceanalyzer.readers.nsys.events import host_columns, thread_key
from traceanalyzer.readers.sqlite import Database, Raw, scan
from traceanalyzer.trace.host_tables import (
    NO_FREE_CPU,
    OFF_CPU,
    RUNNING,
    WAITING_FOR_FREE_GIL,
    WAITING_FOR_GIL,
    ThreadStates,
)
from traceanalyzer.trace.intervals import Intervals
from traceanalyzer.trace.tables import UNKNOWN, Ints, Mask, Ranges, groups

SCHED = "SCHED_EVENTS"

_GIL_WAIT, _GIL_HELD = "Waiting for GIL", "Holding GIL"
_MOSTLY = 0.5
_STILL_RUNNABLE = 1  # the state of a thread that was preempted; most recordings leave it unknown
_CONTEXT_SWITCH_NS = 20_000  # a judgement: a switch takes a few microseconds, and waking an idle CPU takes longer


def without_gil(ranges: Ranges) -> tuple[Ranges, ThreadStates]:
    """The program's own ranges, and the waits for the GIL that the profiler wrote among them."""
    is_gil = np.array([name in (_GIL_WAIT, _GIL_HELD) for name in ranges.names], bool)
    if not is_gil.any():
        return ranges, ThreadStates.of()
    own = ranges.take(~is_gil[ranges.name])
    names = [name for name, dropped in zip(ranges.names, is_gil, strict=True) if not dropped]
    own = Ranges.of(names, **own.columns() | {"name": (np.cumsum(~is_gil) - 1)[own.name]})
    return own, _gil_waits(ranges.take(is_gil[ranges.name]))


def _gil_waits(ranges: Ranges) -> ThreadStates:
    """Python sampling takes the GIL too, but has no ranges. Only a wait for a thread that does is the program's."""
    is_wait = np.array([name == _GIL_WAIT for name in ranges.names])[ranges.name]
    waits, holds = ranges.take(is_wait), ranges.take(~is_wait)
    no_holder = np.zeros(len(waits), bool)
    holds_of = dict(groups(holds.process))
    for process, rows in groups(waits.process):
        if (own := holds_of.get(process)) is not None:
            held_ns = Intervals.union(holds.start[own], holds.end[own]).overlap(waits.start[rows], waits.end[rows])
            no_holder[rows] = held_ns < _MOSTLY * waits.duration[rows]
    where = {key: getattr(waits, key) for key in ("start", "end", "process", "thread")}
    return ThreadStates.of([WAITING_FOR_GIL, WAITING_FOR_FREE_GIL], name=no_holder, **where)


def read(db: Database) -> ThreadStates:
    """The time between each two scheduling events of a thread."""
    # All events are read even for a sample, since a state lasts until the next one, however late that is.
    columns = {"time": "{start}", "id": "{globalTid}", "cpu": "{cpu}", "in": "{isSchedIn}", "state": "{threadState}"}
    if not (chunks := list(scan(db, SCHED, columns, _edge_chunk))):
        return ThreadStates.of()
    edges = {key: np.concatenate([chunk[key] for chunk in chunks]) for key in chunks[0]}
    thread = thread_key(edges["process"], edges["thread"])
    handed_over = _handed_over(edges, thread)

    order = np.lexsort((edges["start"], thread))
    first, second = order[:-1], order[1:]
    paired = (thread[first] == thread[second]) & (edges["in"][first] != edges["in"][second])
    first, second = first[paired], second[paired]
    running = edges["in"][first]
    # A thread that leaves its CPU to another, and gets one only when another leaves, found none of them free.
    crowded_out = edges["preempted"][first] | (handed_over[first] & handed_over[second])
    return ThreadStates.of(
        [RUNNING, NO_FREE_CPU, OFF_CPU],
        name=np.select([running, crowded_out], [0, 1], 2),
        start=edges["start"][first],
        end=edges["start"][second],
        process=edges["process"][first],
        thread=edges["thread"][first],
        cpu=np.where(running, edges["cpu"][first], UNKNOWN),
    )


def _edge_chunk(raw: Raw) -> Raw:
    edges = host_columns({**raw, "start": raw["time"], "end": raw["time"]}) | {
        "cpu": cupti.known(raw["cpu"], np.int32),
        "in": raw["in"] == 1,
        "preempted": raw["state"] == _STILL_RUNNABLE,
    }
    return cupti.only(edges, edges.pop("end") == edges["start"])


def _handed_over(edges: Raw, thread: Ints) -> Mask:
    """The events at which a CPU passes straight from one recorded thread to another."""
    order = np.lexsort((edges["in"], edges["start"], edges["cpu"]))
    leaves, arrives = order[:-1], order[1:]
    switch = ~edges["in"][leaves] & edges["in"][arrives] & (thread[leaves] != thread[arrives])
    switch &= (edges["cpu"][leaves] == edges["cpu"][arrives]) & (edges["cpu"][leaves] != UNKNOWN)
    switch &= edges["start"][arrives] - edges["start"][leaves] <= _CONTEXT_SWITCH_NS
    found = np.zeros(len(thread), bool)
    found[leaves[switch]] = found[arrives[switch]] = True
    return found
