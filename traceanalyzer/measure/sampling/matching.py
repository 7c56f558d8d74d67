"""Holds the cycles against the steps that were found in a sample, and gives stand-ins to those left out.

A cycle can be copied only if it begins and ends where slots do. One that does not, such as the last of an epoch, whose
pause goes to the evaluation after it, has to be read with all others of its kind.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np

from traceanalyzer.measure.loops.filling import nearest_edges
from traceanalyzer.measure.sampling.cycles import Cycles
from traceanalyzer.trace.sample import StandIns
from traceanalyzer.trace.tables import Ints, Mask, groups

# These are judgements.
_SAME_EDGE = 0.02  # of the shorter cycle beside it
_MOSTLY = 0.5


class Match:
    """One device's cycles, of which some were read, and the edges of the slots that were found in those."""

    def __init__(self, cycles: Cycles, slot_edges: Ints) -> None:
        self._cycles = cycles
        length_ns = np.diff(cycles.edges)
        apart_ns = np.abs(slot_edges[nearest_edges(slot_edges, cycles.edges[1:-1])] - cycles.edges[1:-1])
        self._meets = np.r_[True, apart_ns <= _SAME_EDGE * np.minimum(length_ns[:-1], length_ns[1:]), True]
        self._regular = self._meets[:-1] & self._meets[1:]

    @property
    def cycles_are_steps(self) -> bool:
        """If not, the sample shows another loop than the cycles were cut by, or the same one from another kernel on."""
        known = self._cycles.may_stand_in
        return bool(known.any() and self._regular[known].mean() > _MOSTLY)

    @cached_property
    def misfits(self) -> Mask:
        """The cycles that have to be examined after all, and are not."""
        cycles, examined = self._cycles, self._cycles.examined
        known, kinds = cycles.may_stand_in, len(cycles.places)
        irregular, seen = (np.bincount(cycles.kind[it], minlength=kinds) for it in (known & ~self._regular, known))
        of_irregular_kind = (irregular > _MOSTLY * seen)[cycles.kind]
        loose_border = ~self._meets[1:-1] & (examined[:-1] != examined[1:])
        return np.asarray(
            (of_irregular_kind | np.append(loose_border, False) | np.append(False, loose_border)) & ~examined
        )

    def mended(self) -> Cycles:
        """Return the cycles such that the next sample examines the misfits."""
        return replace(self._cycles, is_usual=self._cycles.is_usual & ~self.misfits)

    def stand_ins(self) -> StandIns:
        return StandIns(self._cycles.edges, stand_ins(self._cycles, self._cycles.may_stand_in & self._regular))


def stand_ins(cycles: Cycles, usable: Mask) -> Ints:
    """Give each cycle that is not examined a usable one of the nearest kind. The others stand for themselves."""
    known, unknown = np.flatnonzero(usable), np.flatnonzero(~cycles.examined)
    of_kind = {kind: known[rows] for kind, rows in groups(cycles.kind[known])}
    kinds, stand_in = np.array(list(of_kind)), np.arange(len(cycles))
    for kind, rows in groups(cycles.kind[unknown]):
        nearest = of_kind[int(kinds[cycles.distance(kind)[kinds].argmin()])]
        # Early ones stand for early ones, and each for equally many.
        stand_in[unknown[rows]] = nearest[np.arange(len(rows)) * len(nearest) // len(rows)]
    return stand_in
