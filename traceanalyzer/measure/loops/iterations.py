"""Cuts a sequence at a cue, and decides which of the pieces are iterations of one loop."""

from dataclasses import dataclass

import numpy as np

from traceanalyzer.measure.loops import likeness
from traceanalyzer.measure.loops.cues import Cue
from traceanalyzer.measure.loops.sequence import Sequence
from traceanalyzer.measure.loops.signs import Sign
from traceanalyzer.measure.timeline.steps import MIN_STEPS
from traceanalyzer.trace.distinct import distinct
from traceanalyzer.trace.tables import Floats, Ints, Mask

MOSTLY = 0.75


@dataclass(frozen=True, eq=False)
class Iterations:
    first: Ints  # the place at which each begins
    stop: Ints
    typical: slice  # the places of the typical one
    described: float  # their work, less their differences from the typical one
    # For each whole iteration, whether it runs more or less of the same. One more may follow that the capture cuts.
    stretched: Mask
    is_elastic: bool = False  # many are stretched, as steps are whose work follows their input's


def find_iterations(sequence: Sequence, cued: Ints, cue: Cue) -> Iterations:
    """Return the iterations that begin at these places."""
    cut = _Cut(sequence, distinct(np.append(cued, sequence.seams)), cue)
    too_unlike = cut.member.mean() < MOSTLY or len(cut.first) < MIN_STEPS
    if cue.named and cue.is_stated and (cue.named.all_are_steps or too_unlike):
        return cut.all_pieces(last_row=cue.named.stop_rows[-1])
    cut.drop_a_first_part()
    cut.trim_other_work()
    return cut.iterations()


class _Cut:
    """Each array has an entry for each piece. The `member`s are those that count as iterations so far."""

    def __init__(self, sequence: Sequence, first: Ints, cue: Cue) -> None:
        self.sequence, self.cue = sequence, cue
        self.first, self.stop = first, np.append(first[1:], len(sequence))
        self.contents = sequence.contents(self.first, self.stop)
        self.piece = likeness.most_typical(self.contents)
        self.typical, self.places = self.contents[self.piece], slice(first[self.piece], self.stop[self.piece])
        self.length = self.places.stop - self.places.start

        alike = likeness.alike(self.contents, self.typical)
        self.stretched = likeness.stretched(self.contents, self.typical)
        self.stretched[-1] &= self.stop[-1] - first[-1] > self.length  # a shorter last one is cut off
        self.is_elastic = bool(alike.sum() < MOSTLY * (alike | self.stretched).sum())
        if not self.is_elastic:
            self.stretched &= self._are_single_steps()
        self.member = alike | self.stretched

    def _are_single_steps(self) -> Mask:
        """Find the pieces that run every kernel of the typical one, for as many inputs and updates, as a retry does."""
        rows, found = self.sequence.rows, (self.contents[:, self.typical > 0] > 0).all(axis=1)
        for sign in (Sign.OPTIMIZER, Sign.INPUT):
            count = self.sequence.signs.count(sign, rows[self.first], rows[self.stop - 1] + 1)
            found &= count == count[self.piece]
        return np.asarray(found)

    def all_pieces(self, last_row: int) -> Iterations:
        """Take every piece for an iteration, since the program says so. The last one ends with its range."""
        self.stop[-1] = np.clip(self.sequence.places(np.array(last_row)), self.first[-1] + 1, self.stop[-1])
        work = float(self.sequence.work(self.first, self.stop).sum())
        return Iterations(self.first, self.stop, self.places, work, np.zeros(len(self.first), bool))

    def drop_a_first_part(self) -> None:
        """Drop a short piece at the capture's start, unless its first kernel shows that it begins an iteration."""
        opens_capture = self.sequence.rows[self.first[0]] == self.sequence.vocabulary.next_kernel(np.array(0))
        if opens_capture and self.stop[0] < self.length:
            self.member[0] = self.stretched[0] and not self.cue.family

    def trim_other_work(self) -> None:
        """Find the long pieces that are a loop's last iteration followed by other work, and cut that work off."""
        first, stop, member = self.first, self.stop, self.member
        long = np.flatnonzero(~member & np.append(False, member[:-1]) & (stop - first > self.length))
        if not len(long):
            return
        heads = self.sequence.contents(first[long], first[long] + self.length, len(self.typical))
        is_iteration = likeness.alike(heads, self.typical)
        long = long[is_iteration]
        own_stop = first[long] + self.length
        if self.cue.named:  # all that a step's own range launched is the step's
            ranges = np.searchsorted(self.cue.named.rows, self.sequence.rows[first[long]], side="right") - 1
            own_stop = np.clip(self.sequence.places(self.cue.named.stop_rows[ranges]), own_stop, stop[long])
        member[long], stop[long], self.contents[long] = True, own_stop, heads[is_iteration]

    def iterations(self) -> Iterations:
        """Return the members that follow one another, with the parts of one in which the capture begins and ends."""
        member = self.member & (np.append(False, self.member[:-1]) | np.append(self.member[1:], False))
        member[self.piece] |= not member.any()
        first, stop, stretched = self.first[member], self.stop[member], self.stretched[member]
        described = likeness.described(self.contents[member], self.typical, stretched)
        if self.cue.family:  # a kernel's cue moves back to the capture's start, and a range cannot
            described += self._part_of_an_iteration(0, first[0])
        cut_off = self._part_of_an_iteration(stop[-1], len(self.sequence))
        if cut_off:
            first, stop = np.append(first, stop[-1]), np.append(stop, len(self.sequence))
        return Iterations(first, stop, self.places, described + cut_off, stretched, self.is_elastic)

    def _part_of_an_iteration(self, first: int, stop: int) -> float:
        """Return the work between these places if it is a part of one iteration, and else 0."""
        if not 0 < self.sequence.work(first, stop) <= self.typical.sum():
            return 0
        piece: Floats = self.sequence.contents(np.array([first]), np.array([stop]), len(self.typical))[0]
        return float(np.minimum(piece, self.typical).sum()) if likeness.is_part_of(piece, self.typical) else 0
