"""A device's span as consecutive slots, of which some are judged as steps. `loops/` finds them."""

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

import numpy as np

from traceanalyzer.trace.intervals import Intervals, is_sorted
from traceanalyzer.trace.tables import Floats, Ints, Mask

MIN_STEPS = 3  # with fewer, the usual cannot be told from the accidental
_MANY_TIMES_A_SLOT = 8  # from here on it is quicker to look up each edge among the times


class Label(IntEnum):
    """What a slot is to the phase that is judged. The names are released, in `set_apart` and in exports."""

    STEADY = 0
    STARTUP = 1  # before the first step
    WARMUP = 2
    OTHER = 3  # of another phase
    CUT_OFF = 4  # a step with no next start to measure to
    PAUSE = 5  # one step that dwarfs the rest


@dataclass(frozen=True, eq=False)
class Steps:
    """The slots cover the whole span. Where nothing repeats, the judged ones together stand in for one step."""

    edges: Ints  # one more than slots
    rows: Ints  # for each slot, the first operation that starts in it or after it
    number: Ints  # of each slot, as outputs show it: from 1, warm-up included, with 0 for start-up
    label: Ints
    judged: Mask  # the slots that count as steps; times and shares are their means
    source: str | None = None  # "ranges", "pattern", or None where nothing repeats
    marker: str | None = None  # the range's name, or the kernel that begins a step
    tokens: Floats | None = None  # for each slot of a serving engine, how many it computes; NaN where unknown
    stand_in: Ints | None = None  # in a sampled trace, for each slot the one whose events are taken for its own

    @cached_property
    def duration(self) -> Ints:
        return np.diff(self.edges)

    @cached_property
    def count(self) -> int:
        return int(self.judged.sum()) if self.source else 1

    @cached_property
    def mean_ns(self) -> float:
        return int(self.duration[self.judged].sum()) / self.count

    @cached_property
    def is_read(self) -> Mask:
        """The slots that have their own events. That is all of them, unless the trace is sampled."""
        slots = np.arange(len(self.label))
        return np.asarray(self.as_read(slots) == slots)

    def as_read(self, by_slot: Floats) -> Floats:
        """Give each slot that was not read its stand-in's value."""
        return by_slot if self.stand_in is None else by_slot[self.stand_in]

    def standing_for(self, chosen: Mask) -> Floats:
        """Return for each slot how many times its events count, if they are to add up to the chosen slots' time."""
        if self.stand_in is None:
            return chosen
        time_ns = np.bincount(self.stand_in, self.duration * chosen, len(chosen))
        return np.asarray(time_ns / np.maximum(self.duration, 1))

    @cached_property
    def multiplicity(self) -> Floats:
        """How many times each slot's events count in a sum over the whole span."""
        return self.standing_for(np.ones(len(self.label), bool))

    @cached_property
    def examined(self) -> Mask:
        """The slots whose events are judged: the judged ones, or in a sampled trace their stand-ins."""
        return self.judged if self.stand_in is None else self.standing_for(self.judged) > 0

    @cached_property
    def examined_count(self) -> int:
        return int(self.examined.sum()) if self.source else 1

    @cached_property
    def examined_time(self) -> Intervals:
        return self.time_of(self.examined)

    @cached_property
    def weight(self) -> Floats:
        """How much each slot's events count in a sum that is divided by `examined_count` to give the mean step.

        Unless the trace is sampled, this is just the mask `judged`. In a sample, a rare step weighs less than 1.
        """
        if self.stand_in is None:
            return self.judged
        return (self.standing_for(self.judged) * self.examined_count / max(self.count, 1)).astype(np.float32)

    @cached_property
    def representative(self) -> Mask:
        """The examined slots for a measurement that cannot weigh them.

        Of a sample's steps that have a tenth of the usual weight, only every tenth is taken.
        """
        if self.stand_in is None:
            return self.judged
        slots = np.flatnonzero(self.judged & self.examined)
        slots = slots[np.argsort(-self.duration[slots], kind="stable")]  # so that a lone stall is never taken
        part = np.minimum(self.weight[slots] / np.median(self.weight[slots]), 1)
        chosen = np.zeros(len(self.judged), bool)
        chosen[slots] = np.diff(np.floor(np.cumsum(part)), prepend=0) > 0
        return chosen

    def time_of(self, slots: Mask) -> Intervals:
        return Intervals.union(self.edges[:-1][slots], self.edges[1:][slots])

    @cached_property
    def comparable(self) -> Mask:
        """The judged slots that do the same amount of work: for a serving engine, those of the most common size."""
        if self.tokens is None or np.isnan(sizes := self.tokens[self.judged]).any():
            return self.judged
        distinct, counts = np.unique(sizes, return_counts=True)
        return np.asarray(self.judged & (self.tokens == distinct[np.argmax(counts)]))

    @property
    def tokens_per_s(self) -> float | None:
        """Within the judged steps, where a serving engine's ranges give the counts."""
        if self.tokens is None or not self.judged.any() or np.isnan(tokens := self.tokens[self.judged].sum()):
            return None
        time_ns = self.duration[self.judged].sum()
        return float(tokens) / time_ns * 1e9 if time_ns else None

    @property
    def typical(self) -> int:
        """The judged slot nearest to the median. For a start-up that is all waiting, the first slot."""
        if not len(slots := np.flatnonzero(self.examined)):
            return 0
        return int(slots[np.argmin(np.abs(self.duration[slots] - np.median(self.duration[self.judged])))])

    @property
    def slowest(self) -> int:
        return int(np.argmax(self.duration * (self.judged & self.is_read)))

    def slot_of(self, times: Ints) -> Ints:
        inner = self.edges[1:-1]
        if np.size(times) > _MANY_TIMES_A_SLOT * len(self.edges) and is_sorted(times):
            counts = np.diff(np.searchsorted(times, inner), prepend=0, append=len(times))
            return np.repeat(np.arange(len(counts)), counts)
        return np.searchsorted(inner, times, side="right")

    def bounds(self, slot: int) -> tuple[int, int]:
        return int(self.edges[slot]), int(self.edges[slot + 1])
