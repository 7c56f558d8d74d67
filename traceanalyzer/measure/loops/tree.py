"""The loop tree: the nested repetitions in a device's work.

Algorithm: try every cue, and keep the loop with the best score. Its iterations are the steps. Then search again in
what it leaves out, such as validation or a second benchmark. The level above follows from the steps, since those that
run one after another form a round. The levels below are found by the same search inside the typical step.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from traceanalyzer.measure.loops import cues, likeness
from traceanalyzer.measure.loops.cues import Cue
from traceanalyzer.measure.loops.evidence import Scored
from traceanalyzer.measure.loops.loop import Loop
from traceanalyzer.measure.loops.markers import PROFILER_STEP, Markers, Marks
from traceanalyzer.measure.loops.sequence import MANY_REPEATS, Sequence, Vocabulary
from traceanalyzer.measure.loops.signs import Sign
from traceanalyzer.measure.timeline.lane import Lane
from traceanalyzer.measure.timeline.steps import MIN_STEPS
from traceanalyzer.trace import Kind
from traceanalyzer.trace.tables import Ints

_WORTH_A_PHASE = 0.03  # of the GPU's time: as small as the smallest saving that is reported

# These are judgements. Each comment says what it separates.
_LEAST_SCORE = 0.2  # a few like pieces in a start-up score less
_MOST_SEARCHES = 5  # real jobs seldom run more loops one after another
# A long sequence is searched in its middle, over each of these lengths in turn until one shows a sure loop.
_SEARCHED_OPS = (15_000, 60_000, 400_000)
_NEARLY_ALL = 0.97  # a fit that leaves no room for a better loop
_SAME_LENGTH = 0.03  # of a step's kernels; one that the capture's end or other work cuts into differs by more
_MOSTLY_COPIES = 10  # copies for each kernel
_SAME_SIZE = 0.8  # the evenness of a loop of copies; those that load or save a model differ more


@dataclass(frozen=True, eq=False)
class Node:
    """One loop of the program, wherever in the capture it runs."""

    first_rows: Ints  # of each iteration
    stop_rows: Ints
    typical: Sequence  # the kernels of its typical iteration
    family: str | None  # of the ranges that mark it
    stated: Marks | None  # those ranges, if they are known to be steps
    is_whole: bool  # its kernels or its ranges show that an iteration is a whole one

    @classmethod
    def of(cls, found: Scored) -> "Node":
        loop, cue = found.loop, found.loop.cue
        stated = cue.named if cue.is_stated else None
        return cls(loop.first_rows, loop.stop_rows, loop.typical, cue.family, stated, found.is_whole)

    def with_more(self, first_rows: Ints, stop_rows: Ints) -> "Node":
        first_rows, stop_rows = np.append(self.first_rows, first_rows), np.append(self.stop_rows, stop_rows)
        return replace(self, first_rows=np.sort(first_rows), stop_rows=np.sort(stop_rows))

    @property
    def marker(self) -> str:
        """The family of its ranges, or else the kernel that begins an iteration."""
        return self.family or self.typical.lane.ops.names[self.typical.name[0]]

    @cached_property
    def inner(self) -> "Node | None":
        """The loop inside its typical iteration, such as that of the micro-batches, the chunks or the layers."""
        found = max(_scored(self.typical, cues.of_operations(self.typical)), key=lambda it: it.loop.fit, default=None)
        return Node.of(found) if found and found.loop.fit >= _LEAST_SCORE else None


def find_loops(vocabulary: Vocabulary, markers: Markers | None, stated: Marks | None) -> list[Node]:
    """Return the loops whose iterations are steps, the surest first. `stated` are ranges that need no search."""
    nodes: list[Node] = []
    for _ in range(_MOST_SEARCHES):
        sequence = _left_over(vocabulary, nodes)
        if sequence is None:
            break
        if stated and not nodes:
            found = next(_scored(sequence, [cues.of_marks(stated, stated=True)]), None)
        elif _add_missed_steps(nodes, sequence):
            continue
        else:
            found = _begun_as_sampled(_halved(_search(sequence, markers, is_first=not nodes)))
        if not found or not _add(nodes, found):
            break
    return nodes


def _left_over(vocabulary: Vocabulary, nodes: list[Node]) -> Sequence | None:
    """Return the kernels that are in no step yet, or the copies where nearly all that is left are copies."""
    ops = vocabulary.lane.ops
    change = np.zeros(len(ops) + 1, np.int8)
    for node in nodes:
        change[node.first_rows] += 1
        change[node.stop_rows] -= 1
    left = np.cumsum(change[:-1], dtype=np.int8) == 0
    resumes_at = np.flatnonzero(left[1:] & ~left[:-1]) + 1
    kernels = np.flatnonzero(left & vocabulary.is_kernel.take(ops.name))
    left[: min((node.first_rows[0] for node in nodes), default=0)] = False  # the first copies load the model
    copies = np.flatnonzero(left & vocabulary.is_copy.take(ops.name))
    # Data that never comes back, in a trace with no steps, is a model that was loaded and not run.
    copies_may_loop = nodes or (not len(kernels) and (ops.kind[copies] == Kind.DTOH).any())
    rows = copies if copies_may_loop and len(copies) > _MOSTLY_COPIES * len(kernels) else kernels
    return Sequence(vocabulary, rows, resumes_at) if len(rows) else None


def _add_missed_steps(nodes: list[Node], sequence: Sequence) -> bool:
    """Add to the first loop each stretch between its steps that is one more of them, as where a range is missing."""
    if not nodes or not len(sequence.seams):
        return False
    first, stop = sequence.seams, np.append(sequence.seams[1:], len(sequence))
    mix = nodes[0].typical.mix
    contents = sequence.contents(first, stop, len(mix))
    missed = likeness.alike(contents, mix) & np.isclose(stop - first, len(nodes[0].typical), rtol=_SAME_LENGTH)
    nodes[0] = nodes[0].with_more(sequence.rows[first[missed]], sequence.rows[stop[missed] - 1] + 1)
    return bool(missed.any())


def _search(sequence: Sequence, markers: Markers | None, is_first: bool) -> Scored | None:
    named, others = [], []
    if markers:
        named = [cues.of_marks(it, stated=is_first and it.name == PROFILER_STEP) for it in markers.named_like_steps]
        others = [cues.of_family(markers, family) for family in markers.longest(named=False)]
    best = None
    for length in _SEARCHED_OPS:
        if len(sequence) <= 2 * length:
            return _best(sequence, [*named, *others, *cues.of_operations(sequence)])
        middle = sequence.part(slice((len(sequence) - length) // 2, (len(sequence) + length) // 2))
        best = _best(middle, [*named, *others, *cues.of_operations(middle)])
        if best and _is_final(best):
            break
    return _best(sequence, [*named, best.loop.cue] if best else named)


def _is_final(found: Scored) -> bool:
    """Return whether no longer stretch of the sequence could show a better loop around this one."""
    loop = found.loop
    if len(loop.sequence.signs.rows(Sign.OPTIMIZER)) and not loop.shows(Sign.OPTIMIZER):
        return False  # they may be micro-batches
    return loop.repeats >= MANY_REPEATS and (found.is_whole or loop.fit >= _NEARLY_ALL)


def _best(sequence: Sequence, proposed: Iterable[Cue]) -> Scored | None:
    """Return the loop with the best score, of those that do not merely repeat another. The earliest wins a tie."""
    scored = [one for one in _scored(sequence, proposed) if one.score >= _LEAST_SCORE]
    steps = [one for one in scored if not any(map(one.only_repeats, scored))]
    return max(steps, key=lambda one: (round(one.score, 2), -one.loop.first_rows[0]), default=None)


def _scored(sequence: Sequence, proposed: Iterable[Cue]) -> Iterator[Scored]:
    """Score the loop that each cue shows. Of cues that cut the sequence alike, the first stands for all."""
    seen = set()
    for cue in proposed:
        rows = cue.find(sequence)
        key = hash(sequence.places(rows).tobytes())
        if len(rows) >= (1 if cue.is_stated else 2) and key not in seen:
            seen.add(key)
            loop = Loop(sequence, cue, rows)
            if loop.fit > 0:
                yield Scored.of(loop)


def _halved(best: Scored | None) -> Scored | None:
    """Halve iterations whose halves run the same kernels in another order.

    Such steps swap their parts each time, so no one kernel begins them all, and the cues find only pairs of them.
    """
    if not best:
        return None
    loop = best.loop
    one, other = np.array_split(loop.typical.name, 2)
    if np.array_equal(one, other) or not np.array_equal(np.sort(one), np.sort(other)):
        return best
    return next(_scored(loop.sequence, [cues.of_halves(loop.first, loop.length)]), best)


def _begun_as_sampled(best: Scored | None) -> Scored | None:
    """Begin the steps of a loop without ranges where a sample was cut, if that gives steps of the same length."""
    if not best or best.loop.cue.family or best.loop.sequence.lane.step_starts is None:
        return best
    shifted = next(_scored(best.loop.sequence, [cues.of_times(best.loop.sequence.lane.step_starts)]), best)
    return shifted if shifted.loop.length == best.loop.length else best


def _add(nodes: list[Node], found: Scored) -> bool:
    """Add a loop to the tree, or its iterations to a loop that runs the same. Return False if they are no steps."""
    loop, new = found.loop, Node.of(found)
    if loop.sequence.is_copies and loop.evenness_of_size < _SAME_SIZE:
        return False
    for place, node in enumerate(nodes):
        if likeness.alike(new.typical.mix, node.typical.mix):
            nodes[place] = node.with_more(new.first_rows, new.stop_rows)
            return True
    if nodes and not _stands_beside(nodes, found):
        return False
    nodes.append(new)
    return True


def least_phase_ns(lane: Lane) -> float:
    """Return the GPU time from which a loop is worth a phase. The steps that a sample leaves out count too."""
    return _WORTH_A_PHASE * int(lane.ops.duration.sum()) / lane.read_share


def _stands_beside(nodes: list[Node], found: Scored) -> bool:
    """Return whether a further loop is one of its own, and not start-up, a trifle, or the inside of one step."""
    loop, ops = found.loop, found.loop.sequence.lane.ops
    if any(likeness.is_part_of(loop.repeats * loop.typical.mix, node.typical.mix) for node in nodes):
        return False
    matters = loop.coverage * ops.duration[loop.sequence.rows].sum() >= least_phase_ns(loop.sequence.lane)
    recurs = loop.repeats >= (MIN_STEPS if loop.shows(Sign.INPUT) else MANY_REPEATS)
    is_start_up = any(node.is_whole and loop.first_rows[-1] < node.first_rows[0] for node in nodes)
    return found.is_whole or bool(matters and recurs and not is_start_up)
