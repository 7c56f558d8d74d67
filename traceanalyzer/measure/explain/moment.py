"""One moment on the timeline: the operations that run then, or the whole pause, and what the host does meanwhile."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from traceanalyzer.errors import InputError
from traceanalyzer.measure.explain.parts import RegionTime, by_size, largest, region_row
from traceanalyzer.measure.explain.step import is_step, phase_of_slot
from traceanalyzer.measure.host.activity import Activity, describe
from traceanalyzer.measure.host.causes import Cause
from traceanalyzer.measure.ledger.host_facts import Explanation
from traceanalyzer.measure.ledger.table import Gaps, build_ledger
from traceanalyzer.measure.loops.phase import Phase
from traceanalyzer.measure.program.regions import Place, labels
from traceanalyzer.measure.scope import Scope, per_scope
from traceanalyzer.measure.timeline import buckets
from traceanalyzer.trace import Calls, Ranges
from traceanalyzer.trace.host_tables import FRAME_SEPARATOR, Origin, Stacks
from traceanalyzer.trace.tables import Frames, Ints, OsCalls, among

_MOST_NAMES = 3
_MOSTLY = 0.5


@dataclass(frozen=True)
class Spent:
    """A name, and how much of a stretch the launching threads spend in it."""

    name: str
    time_ns: int
    calls: int = 1


@dataclass(frozen=True, eq=False)
class Moment:
    """A stretch of the judged device's time. What the host does in it is unknown where the clocks disagree."""

    scope: Scope
    start_ns: int
    end_ns: int

    @property
    def span_ns(self) -> int:
        return self.end_ns - self.start_ns

    @cached_property
    def slot(self) -> int:
        return int(self.scope.steps.slot_of(np.array([(self.start_ns + self.end_ns) // 2]))[0])

    @property
    def phase(self) -> Phase:
        return phase_of_slot(self.scope, self.slot)

    @property
    def step(self) -> int | None:
        """The number of the step that it lies in, if it lies in one."""
        return int(self.scope.steps.number[self.slot]) if is_step(self.scope, self.slot) else None

    @property
    def breakdown(self) -> dict[str, int]:
        """The ledger of just this stretch."""
        lane, steps = self.scope.lane, self.scope.steps
        edges = np.unique([lane.start_ns, self.start_ns, self.end_ns, lane.end_ns])
        if not self.span_ns:
            return {}
        own_slots = replace(steps, edges=edges, label=np.zeros(len(edges) - 1, np.int8), stand_in=None)
        ledger = build_ledger(lane, own_slots, self.scope.stretch.device.host)
        return by_size(ledger.totals(edges[:-1] == self.start_ns))

    @property
    def activities(self) -> list[Spent]:
        """What the launching threads do outside CUDA, each activity with its leading function."""
        pieces = self.scope.stretch.device.host.pauses
        rows = slice(pieces.end.searchsorted(self.start_ns, "right"), pieces.start.searchsorted(self.end_ns))
        time_ns = self._overlap(pieces.start[rows], pieces.end[rows])
        found = []
        for activity in largest(np.bincount(pieces.activity[rows], time_ns), _MOST_NAMES):
            by_function = np.bincount(pieces.function[rows], time_ns * (pieces.activity[rows] == activity))
            leads = by_function.max() > _MOSTLY * by_function.sum()
            function = pieces.functions[by_function.argmax()] if leads else ""
            found.append(Spent(describe(Activity(activity), function), int(by_function.sum())))
        return found

    @property
    def cuda_calls(self) -> list[Spent]:
        return self._by_name(self.scope.lane.calls)

    @property
    def os_calls(self) -> list[Spent]:
        return self._by_name(self.scope.lane.table(OsCalls))

    @property
    def ranges(self) -> list[str]:
        """The ranges that are open for most of it, the outermost first."""
        return self._open(self.scope.lane.ranges)

    @property
    def stack(self) -> list[str]:
        """The functions that the thread is in for most of it, the outermost first. Python's are preferred."""
        if frames := self._open(self.scope.lane.table(Frames)):
            return [label.name for label in map(labels.of_frame, frames) if label] or frames
        stacks = self.scope.lane.table(Stacks)
        for chosen in (stacks.origin == Origin.PYTHON_SAMPLE, stacks.origin != Origin.PYTHON_SAMPLE):
            for spent in self._by_name(stacks.take(chosen))[:1]:
                return spent.name.split(FRAME_SEPARATOR)
        return []

    def _overlap(self, start: Ints, end: Ints) -> Ints:
        overlap_ns = np.minimum(end, self.end_ns) - np.maximum(start, self.start_ns)
        return np.asarray(np.maximum(overlap_ns, 0) * (not self.scope.lane.skewed))

    def _on_launching_threads(self, table: Calls | OsCalls | Stacks | Ranges | Frames) -> Ints:
        """Return each row's time in this stretch, and 0 for the rows of other threads."""
        return np.asarray(self._overlap(table.start, table.end) * among(table.thread, self.scope.lane.foreground))

    def _by_name(self, table: Calls | OsCalls | Stacks) -> list[Spent]:
        """Sum by name the rows of the thread that the GPU waits for. Others, such as autograd's, may only sleep."""
        time_ns = self._on_launching_threads(table)
        if (own := time_ns * (table.thread == self._awaited_thread)).any():
            time_ns = own
        by_name, calls = np.bincount(table.name, time_ns), np.bincount(table.name, time_ns > 0)
        codes = largest(by_name, _MOST_NAMES)
        return [Spent(table.names[code], int(by_name[code]), int(calls[code])) for code in codes]

    def _open(self, table: Ranges | Frames) -> list[str]:
        rows = np.flatnonzero(self._on_launching_threads(table) > _MOSTLY * self.span_ns)
        rows = rows[np.lexsort((-table.end[rows], table.start[rows]))]
        return [table.names[code] for code in table.name[rows].tolist()]

    @cached_property
    def _awaited_thread(self) -> int:
        """The launching thread of the next operation that one of them launches, or -1."""
        lane = self.scope.lane
        first = int(lane.ops.start.searchsorted(self.end_ns))
        later = np.flatnonzero(lane.foreground_ops[first:])
        return int(lane.calls.thread[lane.ops.launch[first + later[0]]]) if len(later) else -1


@dataclass(frozen=True, eq=False)
class Running(Moment):
    """The time of one operation."""

    rows: Ints  # of all operations that run at the moment asked for, that one first

    @property
    def regions(self) -> tuple[RegionTime, ...]:
        region_map, ops = self.scope.region_map, self.scope.ops
        if not region_map:
            return ()
        return tuple(region_row(region_map, region_map.node_of_op[row], ops.duration[row], None) for row in self.rows)


@dataclass(frozen=True, eq=False)
class Pause(Moment):
    """Idle gaps of one cause, with nothing but copies between them."""

    gaps: Gaps

    @property
    def bucket(self) -> str:
        return buckets.IDLE[self.gaps.cause[0]]

    @property
    def idle_ns(self) -> int:
        return int((self.gaps.end - self.gaps.start).sum())

    @property
    def why(self) -> Explanation | None:
        """The cause that the report gives to the host's pause behind this one, where it knows one."""
        causes = self.scope.stretch.device.host.causes
        if self.bucket not in (buckets.INPUT, buckets.HOST) or not len(causes.stalls):
            return None
        at = int(self._overlap(causes.stalls.start, causes.stalls.end).argmax())
        if causes.cause[at] == Cause.UNKNOWN:
            return None
        rival = Cause(causes.rival[at]) if causes.rival[at] != Cause.UNKNOWN else None
        copied = int(causes.downloaded_bytes[at]), int(causes.uploaded_bytes[at])
        return Explanation(Cause(causes.cause[at]), bool(causes.shown[at]), rival, *copied)

    @cached_property
    def _idle_by_node(self) -> Ints | None:
        region_map = self.scope.region_map
        return region_map.idle_ns(self.gaps) if region_map and not self.scope.lane.skewed else None

    @property
    def places(self) -> tuple[Place, ...]:
        places, idle_ns = self.scope.places, self._idle_by_node
        return places.of_nodes(idle_ns.astype(np.float64)) if places and idle_ns is not None else ()

    @property
    def regions(self) -> tuple[RegionTime, ...]:
        """The innermost regions that the host is in."""
        region_map, idle_ns = self.scope.region_map, self._idle_by_node
        if not region_map or idle_ns is None:
            return ()
        return tuple(region_row(region_map, node, 0, idle_ns[node]) for node in largest(idle_ns, _MOST_NAMES))


def moment_at(scope: Scope, at_ns: int) -> Running | Pause:
    """Find what happens `at_ns` after the file's first GPU operation."""
    source = scope.trace.capture.source
    if not scope.device:
        raise InputError(source, "it has no timeline", "Ask about a kernel with --kernel.")
    lane, ops, origin_ns = scope.lane, scope.ops, scope.measured.origin_ns
    time_ns = min(origin_ns + at_ns, np.iinfo(np.int64).max)
    if not lane.start_ns <= time_ns < lane.end_ns:
        span = f"from {(lane.start_ns - origin_ns) / 1e9:.6f} to {(lane.end_ns - origin_ns) / 1e9:.6f} s"
        raise InputError(source, f"{at_ns / 1e9:g} s is outside the judged GPU's work", f"That runs {span}.")
    rows = np.flatnonzero((ops.start <= time_ns) & (ops.end > time_ns))
    if len(rows):
        rows = rows[np.lexsort((-ops.duration[rows], ~ops.is_compute[rows]))][:_MOST_NAMES]
        return Running(scope, int(ops.start[rows[0]]), int(ops.end[rows[0]]), rows)
    gap = int(scope.stretch.device.ledger.gaps.end.searchsorted(time_ns, side="right"))
    first, stop = _long_pauses(scope)
    at = int(stop.searchsorted(gap, side="right"))
    is_long = at < len(first) and first[at] <= gap
    return _pause(scope, first[at], stop[at]) if is_long else _pause(scope, gap, gap + 1)


def longest_pauses(scope: Scope, most: int, within_ns: tuple[int, int]) -> list[Pause]:
    gaps, (first, stop) = scope.stretch.device.ledger.gaps, _long_pauses(scope)
    start, end = gaps.start[first], gaps.end[stop - 1]
    length = (end - start) * ((start >= within_ns[0]) & (end <= within_ns[1]))
    return [_pause(scope, first[at], stop[at]) for at in largest(length, most)]


def _pause(scope: Scope, first: int, stop: int) -> Pause:
    gaps = Gaps(*(column[first:stop] for column in vars(scope.stretch.device.ledger.gaps).values()))
    return Pause(scope, int(gaps.start[0]), int(gaps.end[-1]), gaps)


@per_scope
def _long_pauses(scope: Scope) -> tuple[Ints, Ints]:
    """Join the long gaps that only copies part, as a loader's own uploads do. Returns each pause's range of gaps."""
    device, ops = scope.stretch.device, scope.ops
    gaps = device.ledger.gaps
    long = np.flatnonzero(gaps.end - gaps.start >= device.host.stall_ns)
    kernels_before = ops.start[ops.is_compute].searchsorted(gaps.start[long], side="right")
    same = (np.diff(kernels_before) == 0) & (np.diff(gaps.cause[long]) == 0) & (np.diff(gaps.slot[long]) == 0)
    return long[np.append(True, ~same)[: len(long)]], long[np.append(~same, True)[: len(long)]] + 1
