"""Finds the steps between two ranges whose own ranges are missing, as when the profiler drops events.

Without this, they would pass for more work of the step before. The end of that step's range tells the two apart: what
a range launched is one step however much it is, and whole steps that follow it are steps of their own.
"""

import numpy as np

from traceanalyzer.measure.loops import likeness
from traceanalyzer.measure.loops.sequence import Sequence
from traceanalyzer.trace.tables import Ints, rows_from


def with_unmarked_steps(sequence: Sequence, rows: Ints, stop_rows: Ints) -> Ints:
    """Return the rows at which steps begin, given the rows at which their ranges begin and stop."""
    if len(rows) < 2:
        return rows
    places = sequence.places(rows)
    lengths = np.diff(places)
    usual = np.argsort(lengths, kind="stable")[(len(lengths) - 1) // 2]
    # A range need not cover all of its step, so only what follows beyond the usual can be another step.
    after_range = np.maximum(places[1:] - sequence.places(stop_rows[:-1]), 0)
    spare = np.minimum(after_range - np.quantile(after_range, 0.5, method="lower"), lengths - 1)
    long = np.flatnonzero(2 * spare > lengths[usual])
    if not len(long):
        return rows

    first, stop = places[long + 1] - spare[long], places[long + 1]
    contents = sequence.contents(first, stop)
    typical = sequence.contents(places[[usual]], places[[usual + 1]], contents.shape[1])[0]
    # Count by the scarcest kernel, so that validation passes, which lack the update, add up to no step.
    counts = np.rint((contents[:, typical > 0] / typical[typical > 0]).min(axis=1)).astype(np.int64)
    counts *= likeness.alike(contents - np.outer(counts - 1, typical), typical)
    gap = np.repeat(np.arange(len(long)), counts)
    number = rows_from(np.zeros_like(counts), counts)
    found = first[gap] + number * (stop - first)[gap] // counts[gap]
    leading_copies = sequence.rows[places[usual + 1]] - rows[usual + 1]
    return np.union1d(rows, np.maximum(sequence.rows[found] - leading_copies, sequence.rows[found - 1] + 1))
