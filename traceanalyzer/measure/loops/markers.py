"""Finds the ranges that might mark steps, and the GPU operation with which each of them begins."""

from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property

import numpy as np

from traceanalyzer.measure.timeline.lane import Lane
from traceanalyzer.names import marks
from traceanalyzer.names.forms import forms_of
from traceanalyzer.names.ranges import READ_LENGTH, family, names_a_step
from traceanalyzer.trace.intervals import is_sorted
from traceanalyzer.trace.tables import Ints, Mask, among

PROFILER_STEP = "ProfilerStep##"  # the family of the ranges that PyTorch's profiler makes

_PUNCTUATION = " #_:=-"  # around the number in a range's name
_BRIEF = 0.02  # of the span: a family with less time in all is some operator's
_LEADING_COPIES = 64  # a step may begin with so many before its first kernel
# These bound the cost where a trace has thousands of long names.
_FAMILIES_READ = 2000
_FAMILIES_TRIED = 24


@dataclass(frozen=True, eq=False)
class Marks:
    """The ranges of one family that launched anything."""

    name: str
    rows: Ints  # of the first operation launched from each on
    stop_rows: Ints  # of the first one launched after it
    ranges: Ints  # their rows among the lane's ranges
    all_are_steps: bool = False  # as a serving engine's are, however unlike

    def __len__(self) -> int:
        return len(self.rows)


class Markers:
    def __init__(self, lane: Lane) -> None:
        self.lane = lane
        ranges = lane.ranges
        codes: dict[str, int] = {}
        examples, form = forms_of(ranges.names)
        self._family_of = np.array([codes.setdefault(family(name), len(codes)) for name in examples], np.int32)[form]
        self._families = list(codes)
        self._count = np.bincount(self._family_of, ranges.sum_by_name(ranges.count), len(codes))
        self._time_ns = np.bincount(self._family_of, ranges.time_by_name, len(codes))

    @cached_property
    def _issued(self) -> tuple[Ints, Ints]:
        """The main stream's operations in order of issue, followed by the lane's end, and when each was issued."""
        counted = self.lane.on_main_stream & self.lane.launched
        rows = np.flatnonzero(np.append(counted, True))
        times = self.lane.calls.start[self.lane.ops.launch[counted]]
        if not is_sorted(times):
            rows[:-1] = rows[np.argsort(times, kind="stable")]
            times.sort(kind="stable")
        return rows, times

    def longest(self, named: bool) -> Iterator[str]:
        """Return the families with the most time, of those that are (or are not) named like a step."""
        least_ns = 0 if named else _BRIEF * (self.lane.end_ns - self.lane.start_ns) * self.lane.read_share
        codes = np.flatnonzero((self._count > 0) & (self._time_ns >= least_ns))
        codes = codes[np.argsort(-self._time_ns[codes], kind="stable")[:_FAMILIES_READ]].tolist()
        order = sorted(codes, key=lambda code: (-self._time_ns[code], self._families[code]))
        found = (self._families[code] for code in order if names_a_step(self._families[code]) == named)
        found = (name for name in found if not marks.of_range("library_call").search(name))
        return (name for name, _ in zip(found, range(_FAMILIES_TRIED), strict=False))

    @cached_property
    def named_like_steps(self) -> list[Marks]:
        return [self.of_family(name) for name in self.longest(named=True)]

    def with_role(self, role: str) -> Mask:
        """Return for each range name whether it has a role of names/data/range_marks.toml."""
        pattern = marks.of_range(role)
        found = np.array([bool(pattern.search(name[:READ_LENGTH])) for name in self._families], bool)
        return found[self._family_of]

    def of_family(self, name: str, around: Ints | None = None) -> Marks:
        """Return the marks of one family. `around` limits the search to the time in which those rows were launched."""
        ranges = self.lane.ranges
        first, stop = (0, len(ranges)) if around is None else self._ranges_around(int(around[0]), int(around[-1]))
        return self._marks(name, first + np.flatnonzero(self.in_family(name).take(ranges.name[first:stop])))

    def _ranges_around(self, first_row: int, last_row: int) -> tuple[int, int]:
        """Return the span of ranges that can lead to these rows: from the launch of a somewhat earlier one on."""
        rows, times = self._issued
        first, last = np.searchsorted(rows[:-1], [first_row - _LEADING_COPIES, last_row])
        starts = self.lane.ranges.start
        stop = int(starts.searchsorted(times[last], side="right")) if last < len(times) else len(starts)
        return (int(starts.searchsorted(times[first - 1])) if first else 0), stop

    def in_family(self, name: str) -> Mask:
        """Return for each range name whether it is of this family."""
        return self._family_of == (self._families.index(name) if name in self._families else -1)

    def of_names(self, label: str, chosen: Mask) -> Marks:
        """Return the marks of the ranges whose names are chosen."""
        rows = np.flatnonzero(chosen[self.lane.ranges.name]) if chosen.any() else np.zeros(0, np.int64)
        return self._marks(label, rows)

    def matching(self, wanted: str) -> Marks:
        """Return the marks that `--step-range` means: those of a name, a family, a glob, or else a prefix."""
        names, stem = self.lane.ranges.names, family(wanted).strip(_PUNCTUATION)
        exact = [name == wanted or family(name).strip(_PUNCTUATION) == stem for name in names]
        loose = exact if any(exact) else [fnmatchcase(name, wanted) or name.startswith(wanted) for name in names]
        return self.of_names(wanted, np.array(loose, bool))

    def _marks(self, name: str, found: Ints) -> Marks:
        ranges = self.lane.ranges
        if not len(found):
            return Marks(name, found, found, found)
        if (own := among(ranges.thread[found], self.lane.foreground)).any():
            found = found[own]
        end = ranges.end[found]
        found = found[np.append(True, end[1:] > np.maximum.accumulate(end)[:-1])]  # the outermost
        rows, times = self._issued
        first = np.searchsorted(times, ranges.start[found])
        # Of several ranges that lead to one operation, the last is the one that launched it.
        keep = (first < len(times)) & np.append(first[:-1] != first[1:], True)
        found, first_rows = found[keep], rows[first[keep]]
        stop_rows = rows[np.searchsorted(times, ranges.end[found])]
        order = np.argsort(first_rows, kind="stable")
        return Marks(name, first_rows[order], stop_rows[order], found[order])
