"""Proposes where iterations might begin: at a range, at a recurring kernel, or after an upload or a wait."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from traceanalyzer.measure.loops.markers import Markers, Marks
from traceanalyzer.measure.loops.sequence import Sequence
from traceanalyzer.measure.loops.signs import Sign
from traceanalyzer.measure.loops.unmarked import with_unmarked_steps
from traceanalyzer.trace.distinct import distinct
from traceanalyzer.trace.tables import Ints, groups

_ANY = -1
_NEAR = 8  # operations. An upload so shortly before a sequence is its first input
_ENTRIES_TRIED = 8
_OTHER_WORK = 1.25  # times the usual distance between two runs of a kernel


@dataclass(frozen=True, eq=False)
class Cue:
    """Something that recurs. An iteration may begin wherever it does."""

    find: Callable[[Sequence], Ints]  # returns those rows
    family: str | None = None  # of the ranges, if it is a range
    named: Marks | None = None  # the ranges, if they are named like steps
    is_stated: bool = False  # the profiler, a serving engine or the user says that these ranges are steps


def of_marks(marks: Marks, stated: bool) -> Cue:
    """Return the cue of ranges that are named like steps."""
    return Cue(partial(_marked, marks), marks.name, marks, stated)


def of_family(markers: Markers, family: str) -> Cue:
    return Cue(lambda sequence: _marked(markers.of_family(family, sequence.rows), sequence), family)


def of_operations(sequence: Sequence) -> Iterator[Cue]:
    """Yield the cues that need no ranges."""
    for name, after in _recurring_kernels(sequence):
        yield Cue(partial(_at_kernel, name, after, False))
        if after == _ANY:
            yield Cue(partial(_at_kernel, name, after, True))
    for sign in (Sign.INPUT, Sign.SMALL_UPLOAD, Sign.WAIT):
        yield Cue(partial(_after, sequence.signs.rows(sign)))
    yield Cue(lambda part: part.rows[part.seams])


def of_halves(first: Ints, length: int) -> Cue:
    """Return a cue at the start and in the middle of the iterations that begin at these places."""
    places = np.union1d(first, first + length // 2)
    return Cue(lambda sequence: sequence.rows[places[places < len(sequence)]])


def of_times(times: Ints) -> Cue:
    """Return a cue at the first kernel from each of these times on."""

    def find(sequence: Sequence) -> Ints:
        places = distinct(sequence.places(sequence.lane.ops.start.searchsorted(times)))
        return sequence.rows[places[places < len(sequence)]]

    return Cue(find)


def _marked(marks: Marks, sequence: Sequence) -> Ints:
    """Return the marks whose first kernel is in the sequence. Of several that lead to one kernel, the last is kept."""
    rows = marks.rows[marks.rows <= sequence.rows[-1]]
    places = sequence.places(rows)
    no_kernel_between = sequence.vocabulary.next_kernel(rows) >= sequence.rows[places]
    kept = np.flatnonzero(no_kernel_between & (np.diff(places, append=len(sequence)) > 0))
    return with_unmarked_steps(sequence, rows[kept], marks.stop_rows[kept])


def _after(rows: Ints, sequence: Sequence) -> Ints:
    """Return the first kernel after each of these rows."""
    ordered = sequence.rows[sequence.in_order]
    following = distinct(np.searchsorted(ordered, rows[rows >= ordered[0] - _NEAR], side="right"))
    if len(following) > 1 and following[0] == following[1] - following[0]:
        following = np.append(0, following)  # a whole iteration comes before the first of them
    return ordered[following[following < len(ordered)]]


def _recurring_kernels(sequence: Sequence) -> Iterator[tuple[int, int]]:
    """Yield kernels that recur, each with the kernel that must come just before it, or with _ANY.

    Those that run equally often mostly cut the sequence alike, so two of them stand for all.
    """
    name = sequence.names_in_order.astype(np.int64)
    name_count = len(sequence.vocabulary.weight_of)
    for keys in (name, name[1:] + (name[:-1] + 1) * name_count):
        present, first_use, counts = np.unique(keys, return_index=True, return_counts=True)
        for count, members in groups(counts):
            by_first_use = present[members[np.argsort(first_use[members])]]
            for key in np.unique(by_first_use[[0, len(members) // 2]]).tolist() if count > 1 else ():
                yield key % name_count, key // name_count - 1


def _at_kernel(name: int, after: int, once_a_round: bool, sequence: Sequence) -> Ints:
    """Return where the iterations begin that hold this kernel.

    With `once_a_round`, the kernel belongs to an inner loop, and only its first run after other work counts.
    """
    names = sequence.names_in_order
    found = np.flatnonzero(names == name)
    if after != _ANY:
        found = found[(found > 0) & (names[found - 1] == after)]
    if once_a_round and len(found) > 1:  # a kernel from a long trace's middle may be off the whole's main stream
        found = found[_entries(found)]
    if len(found) > 1:
        found = found - _offset_in_iteration(names, found)
        one_more = 2 * found[-1] - found[-2]  # the capture may end before the next iteration reaches the kernel
        if one_more < len(names):
            found = np.append(found, one_more)
    return sequence.rows[sequence.in_order[found]]


def _entries(found: Ints) -> Ints:
    """Return the occurrences at which a loop is entered: the first, and each that follows other work."""
    distance = np.diff(found)
    return np.flatnonzero(np.append(True, distance > _OTHER_WORK * np.sort(distance)[(len(distance) - 1) // 2]))


def _offset_in_iteration(names: Ints, found: Ints) -> int:
    """Return how many kernels of its iteration come before a recurring kernel.

    Where the loop is entered, the kernels that lead up to it are the usual ones only back to the iteration's start.
    """
    distance = np.diff(found)
    middle = int(np.argsort(distance, kind="stable")[len(distance) // 2])
    usual = names[found[middle] + 1 : found[middle + 1]][::-1]
    offset = min(len(usual), int(found[0]))
    for entry in found[_entries(found)[:_ENTRIES_TRIED]].tolist():
        differs = names[entry - offset : entry][::-1] != usual[:offset]
        offset = int(np.argmax(differs)) if differs.any() else offset
    return offset
