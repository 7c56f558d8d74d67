"""One level of repetition, and how briefly it describes a sequence.

"The typical iteration, so many times" describes a part of the sequence. What must still be spelled out is the typical
iteration itself, each iteration's differences from it, and all that lies outside the loop. `fit` is the part
of the sequence that need not be.
"""

import math
from functools import cached_property

import numpy as np

from traceanalyzer.measure.loops.cues import Cue
from traceanalyzer.measure.loops.iterations import MOSTLY, find_iterations
from traceanalyzer.measure.loops.sequence import Sequence
from traceanalyzer.measure.loops.signs import Sign
from traceanalyzer.measure.timeline.steps import MIN_STEPS
from traceanalyzer.trace.tables import Floats, Ints

_NAMES_PART = 0.5  # of the fit depends on running every kernel that recurs, however little work that is
_SAME_ORDER = 0.97  # of the kernels. Two pieces may be alike by chance, so they must also run in one order


class Loop:
    """`first` and `stop` hold each iteration's places in the sequence, and `first_rows` and `stop_rows` its rows."""

    def __init__(self, sequence: Sequence, cue: Cue, cue_rows: Ints) -> None:
        self.sequence, self.cue = sequence, cue
        cued = sequence.places(cue_rows)
        self._found = found = find_iterations(sequence, cued, cue)
        self.first, self.stop, self.is_elastic = found.first, found.stop, found.is_elastic
        self.repeats = len(found.stretched)  # how many iterations are whole
        self.length = int(found.typical.stop - found.typical.start)  # of the typical iteration, in operations
        self.work = float(sequence.work(found.typical.start, found.typical.stop))
        self.coverage = found.described / float(sequence.work(0, len(sequence)))

        # A range may begin with a copy, and the copies between two iterations belong to the earlier one.
        nearest = np.minimum(np.searchsorted(cued, self.first), len(cued) - 1)
        self.first_rows = np.where(cued[nearest] == self.first, cue_rows[nearest], sequence.rows[self.first])
        self._next_rows = np.append(self.first_rows[1:], len(sequence.lane.ops))
        joins_next = np.append(self.first[1:] == self.stop[:-1], False) & ~np.isin(self.stop, sequence.seams)
        self.stop_rows = np.where(joins_next, self._next_rows, sequence.rows[self.stop - 1] + 1)
        self._sign_counts: dict[Sign, Ints] = {}

    @cached_property
    def typical(self) -> Sequence:
        return self.sequence.part(self._found.typical)

    @cached_property
    def fit(self) -> float:
        """The part of the sequence that need not be spelled out, from 0 to 1."""
        if self.cue.is_stated:
            return self.coverage
        if self.repeats < MIN_STEPS and not self.cue.named and not self._repeats_exactly():
            return 0.0
        saved = self.coverage * max(0.0, 1 - self.work / self._found.described)
        recurring = self.sequence.recurring_names
        left_out = int(np.isin(recurring, self.typical.name, invert=True).sum()) / max(len(recurring), 1)
        return saved * (1 - _NAMES_PART * left_out)

    def _repeats_exactly(self) -> bool:
        """Return whether the kernels of the first iteration come again in the same order, up to the capture's end."""
        if len(self.first) < 2 or self.length < MIN_STEPS:
            return False
        start, again, end = np.searchsorted(self.sequence.in_order, [self.first[0], self.first[1], self.stop[1]])
        one, other = self.sequence.names_in_order[start:again], self.sequence.names_in_order[again:end]
        shared = min(len(one), len(other))
        return bool(np.count_nonzero(one[:shared] == other[:shared]) >= _SAME_ORDER * len(other) > 0)

    @cached_property
    def equal_parts(self) -> int:
        """Into how many parts the typical iteration divides, each with the same kernels, uploads and waits.

        A cue that comes at every second layer makes iterations of two such parts.
        """
        sequence, places = self.sequence, self._found.typical
        uploads = np.count_nonzero(np.diff(sequence.input_before[places.start : places.stop + 1]))
        waits = np.count_nonzero(sequence.follows_a_wait[places])
        return math.gcd(uploads, waits, *np.unique(sequence.name[places], return_counts=True)[1].tolist())

    @cached_property
    def likeness(self) -> float:
        """How nearly the iterations run the same kernels. It is 1 if they all do."""
        return min(1.0, self._found.described / float(self.sequence.work(self.first, self.stop).sum()))

    @cached_property
    def size(self) -> Floats:
        """How much each whole iteration is given to do: the bytes of its input, or else the blocks of its kernels."""
        sequence = self.sequence
        if sequence.is_copies or not self.shows(Sign.INPUT) or self.repeats < MIN_STEPS:
            return (sequence.size_before[self.stop] - sequence.size_before[self.first])[: self.repeats]
        size = sequence.input_before[self.stop] - sequence.input_before[self.first]
        return np.maximum(size[1 : self.repeats], 1)  # before the first iteration the model is uploaded too

    @cached_property
    def evenness_of_size(self) -> float:
        return _evenness(self.size)

    @cached_property
    def evenness_of_work(self) -> float:
        work = self.sequence.work(self.first, self.stop)[: self.repeats]
        if self.shows(Sign.OPTIMIZER) and not self.is_elastic:  # a pass that is retried makes no second step
            work[self._found.stretched] = self.work
        return _evenness(work)

    def shows(self, sign: Sign) -> bool:
        return self.usual_count(sign) > 0

    def share_with(self, sign: Sign) -> float:
        return float(np.mean(self._counts(sign) > 0))

    def usual_count(self, sign: Sign) -> int:
        """Return how often, at the least, most iterations give a sign."""
        return int(self._counts(sign)[int((1 - MOSTLY) * self.repeats)])

    def _counts(self, sign: Sign) -> Ints:
        """Count a sign in each whole iteration and in the copies after it. The counts are sorted."""
        if sign not in self._sign_counts:
            counts = self.sequence.signs.count(sign, self.first_rows, self._rows_after_copies)
            self._sign_counts[sign] = np.sort(counts[: self.repeats])
        return self._sign_counts[sign]

    @cached_property
    def _rows_after_copies(self) -> Ints:
        return np.minimum(self._next_rows, self.sequence.vocabulary.next_kernel(self.stop_rows))


def _evenness(amounts: Floats) -> float:
    """Return how nearly each iteration has the usual amount, and that of the one before. It is 1 if they all do."""
    others = (np.median(amounts), np.append(amounts[:1], amounts[:-1]))
    return float(np.mean([np.minimum(amounts, other).sum() / np.maximum(amounts, other).sum() for other in others]))
