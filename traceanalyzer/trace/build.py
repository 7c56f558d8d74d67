"""The last step of every reader: from raw tables to a checked, ordered and joined Trace."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from traceanalyzer import units
from traceanalyzer.threads import blockwise, each
from traceanalyzer.trace import health
from traceanalyzer.trace.intervals import is_sorted
from traceanalyzer.trace.model import Capture, Notice, Trace
from traceanalyzer.trace.ordering import by_owner, runs
from traceanalyzer.trace.roles import Role, roles
from traceanalyzer.trace.tables import UNKNOWN, Calls, Ints, Kind, Mask, Ops, Ranges, Table, is_constant

T = TypeVar("T", bound=Table)

_MONTH_NS = 30 * 86_400 * 10**9
_SPARSE_IDS = 4  # unused ids for each used one; with fewer, an array indexed by id is quicker than a search


def timeline(
    capture: Capture,
    ops: Ops,
    calls: Calls | None = None,
    ranges: Ranges | None = None,
    notices: Iterable[Notice] = (),
    rest: health.Unread | None = None,
    **further: Table,
) -> Trace:
    """Drop impossible rows, sort the rest, join operations to their calls, and check the capture's health.

    `further` holds any other tables, by their names on `Trace`. `rest` is given if only a part of a file was read.
    """
    notices = list(notices)
    calls, ranges = calls or Calls.of(), ranges or Ranges.of()
    anchor = _typical_start(next(filter(len, (ops, calls, ranges)), ops))
    possible = _possible(ops, anchor)
    if dropped := len(ops) - int(possible.sum()):
        notices.append(impossible_notice(dropped, len(ops)))
    gone = ops.take(~possible)
    ops = _ordered(ops, possible)
    calls = _ordered(calls, _possible(calls, anchor))
    ranges = _ordered(ranges, _possible(ranges, anchor))
    role = roles(calls)
    ops = ops.with_columns(launch=_launches(ops, calls, role))
    unread = _launches(rest.ops if rest else Ops.of(), calls, role)
    faults, found = health.examine(ops, calls, role, _launches(gone, calls, role), unread, capture.resolution_ns, rest)
    return with_events(Trace(capture, ops, calls, ranges, True, (*notices, *found), faults), further)


def with_events(trace: Trace, further: Mapping[str, Table]) -> Trace:
    """Add further tables to a timeline, sorted and without their impossible rows."""
    anchor = _typical_start(next(filter(len, (trace.ops, trace.calls, trace.ranges, *further.values())), trace.ops))
    return _with_tables(trace, {name: _ordered(table, _possible(table, anchor)) for name, table in further.items()})


def summary(
    capture: Capture,
    ops: Ops,
    calls: Calls | None = None,
    ranges: Ranges | None = None,
    notices: Iterable[Notice] = (),
    **further: Table,
) -> Trace:
    """Rows give `count` and their total time as `end`. Measurements add up the rows that share a name."""
    trace = Trace(capture, ops, calls or Calls.of(), ranges or Ranges.of(), False, tuple(notices))
    return _with_tables(trace, further)


def _with_tables(trace: Trace, tables: Mapping[str, Any]) -> Trace:
    for name, table in tables.items():
        if trace.table_types().get(name) is not type(table):
            raise TypeError(f"Trace has no field `{name}: {type(table).__name__}`")
    return replace(trace, **tables)


def possible_in_chunk(chunk: Table) -> Mask:
    """Return the rows that a timeline would keep, as far as these rows alone can tell."""
    possible = _possible(chunk, _typical_start(chunk))
    if isinstance(chunk, Ops) and (zero := chunk.start == 0).any():
        # Only the file's first operation can begin at zero, and it is then about as long as the others.
        possible &= ~zero | ((chunk.end > 0) & (chunk.end <= chunk.duration.max(initial=0, where=possible & ~zero)))
    return possible


def _typical_start(table: Table) -> int:
    sample = table.start[:: max(1, len(table) // 1000)]
    sample = np.sort(sample[sample != 0])
    return int(sample[len(sample) // 2]) if len(sample) else 0


def _possible(table: Table, anchor: int) -> Mask:
    """CUPTI writes zeros, or an end before the start, once it runs out of buffers."""
    low, high = max(anchor - _MONTH_NS, -(2**62)), min(anchor + _MONTH_NS, 2**62)
    possible = (table.end >= table.start) & (table.start >= low) & (table.end <= high)
    zero = possible & (table.start == 0)
    if zero.any() and isinstance(table, Ops):
        # A timeline may well begin at zero, but then its first operation ends about when the next begins.
        later = possible & (table.start > 0)
        if later.any():
            runs_on = table.end > table.end[later].min() + 100 * int(table.duration[later].max())
            after_many = table.end > np.partition(table.start[later], k := min(100, later.sum() - 1))[k]
            overtaken = after_many & (later.sum() > 100) & (table.duration > table.duration[later].max())
            possible &= ~(zero & ((table.end == 0) | runs_on | overtaken))
    return possible


def impossible_notice(count: int, of: int) -> Notice:
    return Notice(
        "impossible-timestamps",
        f"Left out {units.plural(count, 'GPU operation')} of {of:,} with impossible timestamps (zero, or an end "
        "before the start). Their time is missing from the totals and looks like idle time.",
        count,
        lossy=count > 0.01 * of,
    )


def _ordered(table: T, keep: Mask) -> T:
    if not keep.all():
        table = table.take(keep)
    order = by_owner(table)
    return table if order is None else table.take(order)


def _launches(ops: Ops, calls: Calls, role: Ints) -> Ints:
    """The row of each operation's API call. Where a runtime and a driver call share an id, the outer one."""
    if not len(ops) or (is_constant(ops.correlation) and ops.correlation[0] == UNKNOWN):
        return np.broadcast_to(UNKNOWN, len(ops))
    usable = (calls.correlation != UNKNOWN) & ((role <= Role.MEMSET) | (role == Role.OTHER))
    calls_of, launch = dict(runs(calls.process)), np.full(len(ops), UNKNOWN, np.int32)

    def join(group: tuple[int, slice]) -> None:  # a correlation id is unique only within its process
        process, own = group
        part = calls_of.get(process, slice(0, 0))
        rows = np.arange(part.start, part.stop, dtype=np.int32)[usable[part]]
        if len(rows):
            launch[own] = _first_with(calls.correlation[part][usable[part]], rows, ops.correlation[own])

    each(join, runs(ops.process), len(ops))
    launch[ops.kind == Kind.MIGRATION] = UNKNOWN
    return launch


def _first_with(ids: Ints, rows: Ints, wanted: Ints) -> Ints:
    """For each wanted id, the first of the rows that has it, or UNKNOWN."""
    low, high = int(ids.min()), int(ids.max())
    if high - low < _SPARSE_IDS * len(ids):
        row_of = np.full(high - low + 3, UNKNOWN, np.int32)  # a cell at either end takes the ids beyond
        before_low = np.int64(low - 1)  # typed, so that narrow ids are widened
        row_of[ids[::-1] - before_low] = rows[::-1]
        return row_of.take(wanted - before_low, mode="clip")
    if not is_sorted(ids):
        order = np.argsort(ids, kind="stable")
        ids, rows = ids[order], rows[order]
        del order
    ids = ids.astype(np.promote_types(ids.dtype, wanted.dtype), copy=False)  # once, and not in every search

    def search(block: slice) -> Ints:
        at = np.minimum(np.searchsorted(ids, wanted[block]), len(ids) - 1)
        return np.where(ids[at] == wanted[block], rows[at], UNKNOWN)

    return np.concatenate(blockwise(search, len(wanted)))
