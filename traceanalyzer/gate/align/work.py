"""Sets the work of two runs side by side, kernel family by kernel family. The thresholds are judgements."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from traceanalyzer.gate.baseline.digest import Digest, Operation, Phase, Tally
from traceanalyzer.measure.timeline import buckets
from traceanalyzer.names import MATRIX_CATEGORIES

INPUT, OUTPUT = "htod", "dtoh"
COUNT_TOLERANCE = 0.02  # a capture's edges and its warm-up blur call counts by about so much
_TOLERANCE_PER_FACTOR = 0.15  # a larger factor gets a larger tolerance: this fraction of its logarithm
_DATA_BYTES = 1024  # a smaller copy holds a loss or a flag, whose size says nothing about the work
_MAX_GRAPH_SHARE_GAP = 0.2  # past it, one side hides so many calls in CUDA graphs that counts say nothing
_WEIGHT_OF_TIME = 2 / 3  # of a family's vote. The rest is equal for all, so that one long kernel does not decide alone

Family = tuple[str, str]  # a category and a name
Families = Mapping[Family, Tally]


class Shared(NamedTuple):
    """A family that both runs have."""

    family: Family
    before: Tally
    after: Tally

    @property
    def category(self) -> str:
        return self.family[0]

    @property
    def is_copy(self) -> bool:
        return self.category in (INPUT, OUTPUT)

    @property
    def calls(self) -> float:
        """How many times as often it is called."""
        return self.after.calls / self.before.calls

    @property
    def is_sized(self) -> bool:
        """Whether both runs tell how much its calls do."""
        if self.is_copy:
            return all(tally.bytes >= _DATA_BYTES * tally.calls for tally in (self.before, self.after))
        return bool(self.before.threads and self.after.threads)

    @property
    def work(self) -> float:
        """How many times as much it does: by bytes or threads where they are known, and else by calls."""
        if not self.is_sized:
            return self.calls
        return self.after.bytes / self.before.bytes if self.is_copy else self.after.threads / self.before.threads

    @property
    def ns(self) -> float:
        """Its time at the smaller of the two counts, so that extra calls do not add to its weight."""
        return self.before.ns * min(self.calls, 1)


def family_of(operation: Operation) -> Family:
    """Return what an operation is counted under. A library picks matrix kernels by size, so those count together."""
    is_named = operation.is_kernel and operation.category not in MATRIX_CATEGORIES
    return operation.category, loosest_name(operation) if is_named else ""


def loosest_name(kernel: Operation) -> str:
    """Return the base name. A generic kernel covers many operations, so there it is the short name."""
    return kernel.short_name if "<" in kernel.short_name else kernel.base_name


def per_step(run: Digest, phase: Phase) -> Families:
    return _families(run, phase.work, max(phase.step_count, 1))


def per_capture(run: Digest) -> Families:
    return _families(run, run.totals, run.summed_runs)


def _families(run: Digest, work: Mapping[str, Tally], units: int) -> Families:
    """Sum the kernels, the graphs, and the copies to and from the host, which carry a step's input and results."""
    families: dict[Family, Tally] = {}
    for key, tally in work.items():
        operation = run.operations[key]
        if tally.calls and (operation.is_kernel or operation.category in (INPUT, OUTPUT, buckets.GRAPH)):
            family = family_of(operation)
            families[family] = families.get(family, Tally()).plus(tally.times(1 / units))
    return families


def shared(before: Families, after: Families) -> list[Shared]:
    return [Shared(family, tally, after[family]) for family, tally in sorted(before.items()) if family in after]


def kernels_of(families: Families) -> Families:
    return {family: tally for family, tally in families.items() if family[0] not in (INPUT, OUTPUT)}


def time_ns(families: Families) -> float:
    return sum(tally.ns for tally in families.values())


def weight_ns(rows: Iterable[Shared]) -> float:
    return sum(row.ns for row in rows)


def agree(ratio: float, factor: float) -> bool:
    """Return whether a measured ratio is about this factor."""
    return abs(math.log(ratio / factor)) <= max(COUNT_TOLERANCE, _TOLERANCE_PER_FACTOR * abs(math.log(factor)))


def votes(rows: Sequence[Shared]) -> list[float]:
    """Give each family its part of the vote. The parts add up to 1."""
    total_ns = weight_ns(rows) or 1
    return [_WEIGHT_OF_TIME * row.ns / total_ns + (1 - _WEIGHT_OF_TIME) / len(rows) for row in rows]


def typical(rows: Sequence[Shared], ratio: Callable[[Shared], float]) -> float:
    """Return the median of the families' ratios, by their votes."""
    rows, passed = sorted(rows, key=ratio), 0.0
    for row, vote in zip(rows, votes(rows), strict=True):
        passed += vote
        if passed >= 0.5:
            return ratio(row)
    return ratio(rows[-1])


def graphs_hide_calls(reference: Digest, run: Digest) -> bool:
    return abs(reference.graph_share - run.graph_share) > _MAX_GRAPH_SHARE_GAP


def same_calls(reference: Digest, run: Digest) -> bool:
    """Return whether two captures run the same kernels equally often in all, as reruns of one command do."""
    before, after = kernels_of(per_capture(reference)), kernels_of(per_capture(run))
    return before.keys() == after.keys() and all(agree(row.calls, 1) for row in shared(before, after))
