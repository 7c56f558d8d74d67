"""A device's steps, ranges, host activity, calls, operations and idle gaps, all in one shape."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from traceanalyzer.measure.host.activity import Activity, describe
from traceanalyzer.measure.ledger.device import Device
from traceanalyzer.measure.timeline import buckets
from traceanalyzer.render.html.slot_names import slot_names
from traceanalyzer.trace import Kind
from traceanalyzer.trace.intervals import Intervals
from traceanalyzer.trace.roles import Role, roles_by_name
from traceanalyzer.trace.tables import Ints
from traceanalyzer.units import capitalized

COLOURS = (*buckets.BUSY, *buckets.IDLE, "range", "step", "set_apart")

# A call has the colour of the idle time that it can cause.
_ROLE_COLOURS = {
    Role.LAUNCH: buckets.LAUNCHING,
    Role.GRAPH_LAUNCH: buckets.LAUNCHING,
    Role.MEMSET: buckets.LAUNCHING,
    Role.COPY: buckets.STAGING,
    Role.SYNC: buckets.SYNC,
    Role.DEVICE_SYNC: buckets.SYNC,
    Role.ALLOCATE: buckets.ALLOCATING,
    Role.LOAD: buckets.LOADING,
    Role.PROFILER: buckets.PROFILER,
}


Detail = Callable[[Ints], Ints]
"""A number for each of the given rows, for tooltips; negative where there is none."""


@dataclass(frozen=True, eq=False)
class Source:
    """Events of one kind, sorted by start."""

    kind: str  # "steps", "unread", "ranges", "host", "calls", "ops" or "idle"
    start: Ints
    end: Ints
    name: Ints  # index into names
    names: Sequence[str]
    colour: Ints  # for each name, its index in COLOURS
    owner: Ints | None = None  # the stream or thread, each of which gets a lane
    leading: Sequence[int] = ()  # owners whose lanes come first
    details: Mapping[str, Detail] = field(default_factory=dict)


def sources(device: Device) -> list[Source]:
    """From the top of the timeline down."""
    lane, gaps = device.lane, device.ledger.gaps
    ranges, launching = lane.ranges, lane.foreground.tolist()
    range_colours = np.broadcast_to(COLOURS.index("range"), len(ranges.names))
    idle_labels = [capitalized(buckets.label(bucket)) for bucket in buckets.IDLE]
    found = [
        *([_steps(device)] if device.steps.source else []),
        _not_read(device),
        Source("ranges", ranges.start, ranges.end, ranges.name, ranges.names, range_colours, ranges.thread, launching),
        _pauses(device),
        _calls(device, launching),
        _ops(device),
        Source("idle", gaps.start, gaps.end, gaps.cause, idle_labels, np.arange(len(buckets.IDLE)) + len(buckets.BUSY)),
    ]
    return [source for source in found if len(source.start)]


def _steps(device: Device) -> Source:
    """The page puts each step's number in place of the # in its name."""
    steps = device.steps
    names, name_of_slot = slot_names(device)
    titles = [name.title("step #") for name in names]
    colour = np.array([COLOURS.index("step" if name.is_steady else "set_apart") for name in names])
    details: dict[str, Detail] = {"number": lambda rows: steps.number[rows]}
    return Source("steps", steps.edges[:-1], steps.edges[1:], name_of_slot, titles, colour, details=details)


def _not_read(device: Device) -> Source:
    """The stretches that a sampled trace leaves out, in which the lanes below would pass for idle."""
    steps = device.steps
    time = steps.time_of(~steps.is_read)
    name, colour = np.zeros(len(time), np.int64), np.array([COLOURS.index("set_apart")])
    return Source("unread", time.start, time.end, name, ["Not in the sample"], colour)


def _pauses(device: Device) -> Source:
    """What the launching threads did outside CUDA, in the colour of the idle time that it can cause."""
    pieces = device.host.pauses
    whole_start, whole_end, leading = pieces.wholes()
    start, end = np.append(whole_start, pieces.start), np.append(whole_end, pieces.end)
    activity = np.append(leading, pieces.activity)
    function = np.append(np.full(len(leading), len(pieces.functions)), pieces.function)  # the spare code marks a whole
    for_input = device.host.activity.get(buckets.INPUT, Intervals.single(0, 0)).contains(start)

    def label(row: int) -> str:
        own = Activity(activity[row])
        return f"chiefly {own.label}" if row < len(leading) else describe(own, pieces.functions[function[row]])

    kind = 2 * (function * len(Activity) + activity) + for_input
    _, examples, name = np.unique(kind, return_index=True, return_inverse=True)
    colour = np.where(for_input[examples], COLOURS.index(buckets.INPUT), COLOURS.index(buckets.HOST))
    order = np.argsort(start, kind="stable")
    return Source("host", start[order], end[order], name[order], list(map(label, examples)), colour)


def _calls(device: Device, launching: list[int]) -> Source:
    calls = device.lane.calls
    role = roles_by_name(calls)
    of_role = np.array([COLOURS.index(_ROLE_COLOURS.get(role, buckets.OTHER_CALLS)) for role in Role])
    return Source("calls", calls.start, calls.end, calls.name, calls.names, of_role[role], calls.thread, launching)


def _ops(device: Device) -> Source:
    lane, ops = device.lane, device.lane.ops

    def since_launch(rows: Ints) -> Ints:
        if lane.skewed or not len(lane.calls):
            return np.full(len(rows), -1)
        return np.where(lane.launched[rows], ops.start[rows] - lane.calls.start[ops.launch[rows]], -1)

    details: dict[str, Detail] = {
        "lag": since_launch,
        "stream": lambda rows: ops.stream[rows],
        "size": lambda rows: np.where(ops.kind[rows] == Kind.KERNEL, ops.blocks[rows], ops.bytes[rows]),
    }
    main = [int(ops.stream[np.argmax(lane.on_main_stream)])]
    return Source("ops", ops.start, ops.end, ops.name, ops.names, lane.catalog.bucket, ops.stream, main, details)
