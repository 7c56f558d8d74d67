"""Reduces the times of a phase's steps to a form whose size does not grow with their number."""

import numpy as np
from msgspec.structs import replace

from traceanalyzer.gate.baseline.digest import Size, StepTimes
from traceanalyzer.gate.baseline.names import hashed
from traceanalyzer.measure import series
from traceanalyzer.measure.ledger.table import Ledger
from traceanalyzer.measure.timeline import buckets
from traceanalyzer.measure.timeline.steps import MIN_STEPS, Steps
from traceanalyzer.trace.tables import Floats, Ints, Mask

_MAX_TIMES = 256  # more are averaged in groups
_MAX_SIZES = 64  # more are merged with their neighbours
_PERCENTILES = np.linspace(0, 1, 101)


def judged_slots(steps: Steps) -> Mask:
    """Pick the steady steps. If a stall returns every few steps, keep whole cycles: a part would tilt the mean."""
    judged = steps.judged.copy()
    slots = np.flatnonzero(judged)
    if steps.source:
        judged[slots[: len(slots) % series.period(steps.duration[slots])]] = False
    return judged


def step_times(ledger: Ledger, steps: Steps, judged: Mask) -> StepTimes:
    times_ns = steps.duration[judged]
    idle_ns = sum((ledger.by_slot[name][judged] for name in buckets.IDLE if name in ledger.by_slot), 0 * times_ns)
    if not steps.source:  # the slots together stand in for one step
        times_ns, idle_ns = times_ns.sum(keepdims=True), idle_ns.sum(keepdims=True)
    quantiles_ns = np.quantile(times_ns, _PERCENTILES) if len(times_ns) > _MAX_TIMES else ()
    found = StepTimes(
        count=len(times_ns),
        source="ranges" if steps.source == "ranges" else "pattern" if steps.source else "span",
        times_ns=_grouped(times_ns),
        busy_ns=_grouped(times_ns - idle_ns),
        idle_ns=idle_by_bucket(ledger, judged),
        marker=hashed(steps.marker or "") if steps.source == "ranges" else "",
        first=int(steps.number[np.argmax(judged)]),
        quantiles_ns=tuple(round(float(ns)) for ns in quantiles_ns),
    )
    if steps.tokens is None or not steps.source or not (steps.tokens[judged] > 0).all():
        return found
    tokens = steps.tokens[judged]
    return replace(found, sizes=_sizes(tokens, times_ns), even_ns=_grouped(_at_mean_size(tokens, times_ns)))


def idle_by_bucket(ledger: Ledger, slots: Mask | slice = slice(None)) -> dict[str, int]:
    return {bucket: ns for bucket, ns in sorted(ledger.totals(slots).items()) if bucket in buckets.IDLE}


def _grouped(values: Ints | Floats) -> tuple[int, ...]:
    """Return the values, or the means of consecutive groups where there are too many."""
    size = -(-len(values) // _MAX_TIMES)
    return tuple(round(float(part.mean())) for part in np.array_split(values, len(values) // size))


def _sizes(tokens: Floats, times_ns: Ints) -> tuple[Size, ...]:
    distinct, place = np.unique(tokens, return_inverse=True)
    if len(distinct) > _MAX_SIZES:
        place = place * _MAX_SIZES // len(distinct)
    counts = np.bincount(place)
    columns = (np.bincount(place, tokens) / counts).round(2), counts, np.bincount(place, times_ns) / counts
    return tuple(Size(float(size), int(count), round(float(ns))) for size, count, ns in zip(*columns, strict=True))


def _at_mean_size(tokens: Floats, times_ns: Ints) -> Floats:
    """Scale each step's time to what it would be at the mean token count.

    The usual time for a token count is the mean of its steps if it recurs, and else comes from a line fitted to all.
    """
    _, place, counts = np.unique(tokens, return_inverse=True, return_counts=True)
    usual_ns = (np.bincount(place, times_ns) / counts)[place]
    if len(counts) > 1:
        line_ns = np.polyval(np.polyfit(tokens, times_ns, 1), tokens)
        usual_ns = np.where(counts[place] >= MIN_STEPS, usual_ns, np.maximum(line_ns, times_ns.min()))
    return np.asarray(times_ns / usual_ns * times_ns.mean())
