"""A device's operations as a sequence of weighted tokens, in which loops are sought.

A *row* is an index into the lane's table of operations, and a *place* is an index into a sequence.
"""

from functools import cached_property

import numpy as np

from traceanalyzer.measure.loops.signs import Sign, Signs
from traceanalyzer.measure.timeline import buckets
from traceanalyzer.measure.timeline.lane import Lane
from traceanalyzer.names import MATRIX_CATEGORIES
from traceanalyzer.threads import BLOCK_ROWS
from traceanalyzer.trace import Kind
from traceanalyzer.trace.distinct import distinct
from traceanalyzer.trace.intervals import prefix_sums
from traceanalyzer.trace.ordering import runs
from traceanalyzer.trace.tables import Floats, Ints, Mask, rows_from

MANY_REPEATS = 8  # fewer tell little: start-up repeats itself a few times, and so do the rounds of a benchmark

# Tokens are hashed into columns, so that a table of iterations stays small however many there are.
_MOST_COLUMNS = 251
_MOST_CELLS = 8_000_000
_MAIN_STREAM_SHARE = 0.4  # of the work. With less, the work is spread over streams and the main one shows too little


class Vocabulary:
    """Each name's token and weight, which are the same for all sequences of a lane."""

    def __init__(self, lane: Lane) -> None:
        self.lane, self.signs = lane, Signs(lane)
        catalog, ops = lane.catalog, lane.ops
        # A loader's kernels run ahead of the step at their own pace, and autotuning's are no part of it.
        aside = catalog.kernels_where(lambda kernel: kernel.category == "preprocessing" or "autotune" in kernel.traits)
        self.is_kernel = (catalog.kind <= Kind.GRAPH) & ~aside
        self.is_copy = (catalog.kind >= Kind.HTOD) & (catalog.kind < Kind.MEMSET)

        calls = np.bincount(catalog.identity, ops.sum_by_name(ops.count), len(ops.names))
        time_ns = np.bincount(catalog.identity, ops.sum_by_name(ops.duration), len(ops.names))
        # A collective lasts as long as it waits, which says nothing of its importance.
        time_ns[catalog.bucket == buckets.BUSY.index(buckets.COMMUNICATION)] = 0
        self.mean_ns_of: Floats = time_ns / np.maximum(calls, 1)
        # Weigh half by time and half by count, so that neither a few long kernels nor many short ones decide alone.
        # All calls of a name weigh the same, so a step that is only slow stays like the others.
        mean_ns = time_ns[self.is_kernel].sum() / max(1, calls[self.is_kernel].sum())
        self.weight_of: Floats = self.mean_ns_of + mean_ns + 1

        # A library picks a matrix kernel by shape, so where shapes vary only its category repeats.
        is_matrix = catalog.kernels_where(lambda kernel: kernel.category in MATRIX_CATEGORIES)
        token = np.where(is_matrix, -1 - catalog.bucket.astype(np.int32), catalog.alphabetical)
        tokens = np.unique(token[calls > 0])
        self.token_of: Ints = np.searchsorted(tokens, token)
        self.columns = max(1, min(len(tokens), _MOST_COLUMNS))

    def next_kernel(self, rows: Ints) -> Ints:
        """Return the row of the first kernel at or after each row. After the last kernel, that is the lane's end."""
        return self._kernel_rows[np.searchsorted(self._kernel_rows, rows)]

    def free_memory(self) -> None:
        """Drop what is as long as the lane, since phases keep their vocabulary. It is computed again if needed."""
        vars(self).pop("_kernel_rows", None)
        self.signs.free_memory()

    @cached_property
    def _kernel_rows(self) -> Ints:
        return np.append(np.flatnonzero(self.is_kernel.take(self.lane.ops.name)), len(self.lane.ops))


class Sequence:
    """Some of a lane's kernels, or some of its copies, in order."""

    def __init__(self, vocabulary: Vocabulary, rows: Ints, resumes_at: Ints) -> None:
        """`resumes_at` holds the rows at which the sequence goes on after the steps of a loop that was found before."""
        self.vocabulary, self.lane, self.signs = vocabulary, vocabulary.lane, vocabulary.signs
        self.rows, self._resumes_at = rows, resumes_at
        self._places_with: dict[Sign, Ints] = {}
        self.name = self.lane.catalog.identity[self.lane.ops.name[rows]]
        self._weight_before = prefix_sums(vocabulary.weight_of[self.name], np.float64)
        self.seams = distinct(self.places(resumes_at[resumes_at <= rows[-1]]))  # `resumes_at`, as places

    def __len__(self) -> int:
        return len(self.rows)

    def part(self, places: slice) -> "Sequence":
        rows = self.rows[places].copy()  # a view would keep all of the rows in memory
        return Sequence(self.vocabulary, rows, self._resumes_at[self._resumes_at >= rows[0]])

    def work(self, first: Ints | int, stop: Ints | int) -> Floats:
        """Return the weight from each first place up to its stop."""
        return self._weight_before[stop] - self._weight_before[first]

    def places(self, rows: Ints) -> Ints:
        return np.searchsorted(self.rows, rows)

    def places_with(self, sign: Sign) -> Ints:
        if sign not in self._places_with:
            self._places_with[sign] = np.flatnonzero(np.isin(self.rows, self.signs.rows(sign), assume_unique=True))
        return self._places_with[sign]

    def contents(self, first: Ints, stop: Ints, columns: int = 0) -> Floats:
        """Tabulate what runs from each first place up to its stop: a row for each, with the weight of each token."""
        columns = columns or max(1, min(self.vocabulary.columns, _MOST_CELLS // max(len(first), 1)))
        table = np.empty((len(first), columns))
        # Pieces that begin in the same block are summed together, which keeps the temporary arrays small.
        for _, pieces in runs(first // BLOCK_ROWS):
            table[pieces] = self._contents(first[pieces], stop[pieces], columns)
        return table

    def _contents(self, first: Ints, stop: Ints, columns: int) -> Floats:
        lengths = stop - first
        inside: slice | Ints = slice(first[0], stop[-1])
        if lengths.sum() < stop[-1] - first[0]:
            inside = rows_from(first, lengths)
        cell = np.repeat(np.arange(len(first)) * columns, lengths)
        name = self.name[inside].astype(np.intp)
        cell += (self.vocabulary.token_of % columns).take(name)
        return np.bincount(cell, self.vocabulary.weight_of.take(name), len(first) * columns).reshape(-1, columns)

    @cached_property
    def mix(self) -> Floats:
        """All that it runs, in a form that can be compared between the sequences of a lane."""
        return self.contents(np.array([0]), np.array([len(self)]))[0]

    @cached_property
    def in_order(self) -> Ints:
        """The places whose order repeats: those of kernels that the main stream runs, unless that is too few."""
        runs_on_main = np.zeros(len(self.vocabulary.weight_of), bool)
        runs_on_main[self.name[self.lane.on_main_stream[self.rows]]] = True
        main = runs_on_main[self.name]
        is_most = self.vocabulary.weight_of[self.name[main]].sum() >= _MAIN_STREAM_SHARE * self._weight_before[-1]
        return np.flatnonzero(main) if is_most else np.arange(len(self))

    @cached_property
    def names_in_order(self) -> Ints:
        return self.name[self.in_order]

    @cached_property
    def follows_a_wait(self) -> Mask:
        """For each place, whether the host has waited for the GPU since the place before."""
        waits = self.signs.rows(Sign.WAIT)
        follows = np.zeros(len(self), bool)
        follows[self.rows.searchsorted(waits[waits < self.rows[-1]], side="right")] = True
        return follows

    @cached_property
    def input_before(self) -> Floats:
        """Prefix sums of the bytes that are uploaded just before each kernel."""
        inputs = self.signs.rows(Sign.INPUT)
        inputs = inputs[slice(*np.searchsorted(inputs, [self.rows[0], self.rows[-1]]))]
        places = self.places(inputs)
        is_own = self.rows[places] == self.vocabulary.next_kernel(inputs)
        return prefix_sums(np.bincount(places, self.lane.ops.bytes[inputs] * is_own, len(self)), np.float64)

    @cached_property
    def recurring_names(self) -> Ints:
        return np.flatnonzero(np.bincount(self.name) >= MANY_REPEATS)

    @cached_property
    def is_copies(self) -> bool:
        return bool(self.vocabulary.is_copy[self.name[0]])

    @cached_property
    def size_before(self) -> Floats:
        """Prefix sums of how much each operation is given to do: a kernel's blocks, or a copy's bytes."""
        ops = self.lane.ops
        size = (ops.bytes if self.is_copies else ops.blocks)[self.rows]
        return prefix_sums(np.maximum(size, 1), np.float64)
