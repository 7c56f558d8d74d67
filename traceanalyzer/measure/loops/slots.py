"""A device's span as consecutive slots of time, while phases are being assigned to them."""

from dataclasses import dataclass, fields

import numpy as np

from traceanalyzer.measure.loops.kinds import Part
from traceanalyzer.measure.loops.pieces import Pieces
from traceanalyzer.measure.loops.serving import SERVING_KINDS
from traceanalyzer.measure.timeline.lane import Lane
from traceanalyzer.measure.timeline.steps import Label
from traceanalyzer.trace import Kind
from traceanalyzer.trace.intervals import Intervals
from traceanalyzer.trace.tables import Floats, Ints, Mask

# A slot's owner is the number of a repeating phase, from 0, or one of these.
OTHER, STARTUP, CHECKPOINT, WAITING, LOST = range(-1, -6, -1)

OWN_EVENTS = np.iinfo(np.int64).min  # a slot that needs no stand-in

_ALL_BUT = 0.97  # of a step's operations. A window that is copied from the page is rounded


@dataclass(eq=False)
class Slots:
    """Each array has an entry for each slot."""

    start: Ints
    owner: Ints
    loop: Ints  # its owner before warm-up was set apart
    label: Ints  # within its own phase
    is_step: Mask
    tokens: Floats
    stand_in_ns: Ints  # in a sampled trace, an instant of the slot whose events are taken for its own

    @classmethod
    def of(cls, lane: Lane, pieces: Pieces, parts: list[Part]) -> "Slots":
        """Make a slot for each piece. A loop's last step ends with its own work, before any pause or the next input."""
        ops, count = lane.ops, len(pieces.rows)
        owner, serves = np.full(count, OTHER), np.zeros(count, bool)
        for number, part in enumerate(parts):
            owner[part.pieces], serves[part.pieces] = number, part.kind in SERVING_KINDS
        # A server goes from decoding to a prefill as from one step to the next, so there no loop ends.
        goes_on = np.append(serves[:-1] & serves[1:], False)
        next_loop = np.append((owner[:-1] != owner[1:]) & (owner[:-1] >= 0) & (owner[1:] >= 0), False)
        is_last = (next_loop | pieces.is_open) & ~goes_on
        ends_loop = np.flatnonzero(is_last[:-1])
        start = ops.start[pieces.rows]
        if len(ends_loop):
            own_ends = np.where(ops.kind == Kind.HTOD, lane.start_ns, ops.end)
            last_ends = np.maximum.reduceat(own_ends, pieces.rows)[ends_loop]
            start[ends_loop + 1] = np.clip(last_ends, start[ends_loop], start[ends_loop + 1])
        label = np.where(is_last, Label.CUT_OFF, Label.STEADY).astype(np.int8)
        # The last step of each of several captures has no next start to measure to either.
        at_seams = np.searchsorted(start, [ns for ns in lane.seams_ns if lane.start_ns < ns < lane.end_ns]) - 1
        label[at_seams[pieces.is_step[at_seams]]] = Label.CUT_OFF
        tokens, stand_in_ns = np.full(count, np.nan), np.full(count, OWN_EVENTS)
        return cls(start, owner, owner.copy(), label, pieces.is_step.copy(), tokens, stand_in_ns)

    def edges(self, lane: Lane) -> Ints:
        return np.append(self.start, lane.end_ns)

    def durations(self, lane: Lane) -> Ints:
        return np.diff(self.edges(lane))

    def stand_ins(self) -> Ints | None:
        """Return the place of each slot's stand-in, or None if all have their own events."""
        own = self.stand_in_ns == OWN_EVENTS
        if own.all():
            return None
        return np.where(own, np.arange(len(own)), self.start.searchsorted(self.stand_in_ns, side="right") - 1)

    @property
    def in_loops(self) -> Mask:
        """The slots of the repeating phases."""
        return np.asarray(self.owner >= 0)

    def keep(self, chosen: Mask | Ints) -> None:
        """Drop the other slots, each of whose time goes to the one before it. A place given twice repeats a slot."""
        for column in fields(self):
            setattr(self, column.name, getattr(self, column.name)[chosen])

    def split(self, time_ns: int) -> int:
        """Begin a slot at this time, like the one that it lies in, and return its place."""
        place = int(np.searchsorted(self.start, time_ns, side="right")) - 1
        if self.start[place] == time_ns:
            return place
        self.keep(np.insert(np.arange(len(self.start)), place, place))
        self.start[place + 1] = time_ns
        return place + 1

    def carve(self, lane: Lane, pauses: Intervals, owner: int) -> None:
        """Give the pauses slots of their own. Each ends the step that it begins in."""
        if not len(pauses):
            return
        # A pause before a step's first kernel ends where the step's own copies begin.
        within = np.searchsorted(self.start, pauses.start, side="right") - 1
        slot_end = self.edges(lane)[within + 1]
        end = np.minimum(pauses.end, slot_end)
        kernel_starts = lane.ops.start[lane.ops.is_compute]
        goes_on = np.searchsorted(kernel_starts, slot_end) > np.searchsorted(kernel_starts, end)
        # A pause with kernels on both sides leaves its step no time to judge. Copies after it are the next step's.
        self.label[within[goes_on]] = Label.CUT_OFF
        moves = ~goes_on & (within + 1 < len(self.start))
        self.start[within[moves] + 1] = end[moves]
        count, rest = len(self.start), within[goes_on]
        starts = np.concatenate([self.start, pauses.start, end[goes_on]])
        self.keep(np.concatenate([np.arange(count), within, rest]))
        self.start = starts
        self.is_step[count:] = False
        carved = slice(count, count + len(pauses))
        self.owner[carved], self.label[carved] = owner, Label.STEADY
        self.keep(np.argsort(self.start, kind="stable"))

    def clip(self, lane: Lane, whole: Lane) -> int:
        """Keep the slots in the user's window, and return how many steps come before it.

        A step at either end is cut off. If that leaves a phase no step, those that lie almost wholly inside are judged.
        """
        edges = self.edges(whole)
        first, last = np.searchsorted(self.start, [lane.start_ns, lane.ops.start[-1]], side="right") - 1
        kept, had = (np.diff(np.searchsorted(one.ops.start, edges)) for one in (lane, whole))
        steps_before, inside = int(self.is_step[:first].sum()), (kept >= _ALL_BUT * had)[first : last + 1]
        self.keep(np.arange(first, last + 1))
        self.start[0] = lane.start_ns
        if not (self.in_loops & inside).any():  # the user asks about warm-up steps
            self.owner = np.where(self.is_step & (self.loop >= 0), self.loop, self.owner)
        self.label[self.in_loops & (~inside | (np.arange(len(inside)) == len(inside) - 1))] = Label.CUT_OFF
        has_steps = np.isin(self.owner, self.owner[self.label == Label.STEADY])
        self.label[self.in_loops & inside & ~has_steps] = Label.STEADY
        return steps_before

    def tidy(self, lane: Lane) -> None:
        """Drop the slots of no length, and join neighbours that are no steps and have one owner."""
        has_length = self.durations(lane) > 0
        has_length[-1] |= not has_length.any()
        self.keep(has_length)
        self.start[0] = lane.start_ns
        plain = ~self.is_step
        self.keep(np.append(True, ~(plain[1:] & plain[:-1] & (self.owner[1:] == self.owner[:-1]))))
