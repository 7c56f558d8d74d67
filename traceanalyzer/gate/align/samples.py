"""One run's time in the unit of the comparison, divided among its operations and its reasons for idling."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce
from typing import NamedTuple

from traceanalyzer.gate.align.steps import Scale
from traceanalyzer.gate.align.work import family_of
from traceanalyzer.gate.baseline.digest import Digest, Operation, Phase, Tally
from traceanalyzer.measure.timeline import buckets


class Row(NamedTuple):
    operation: Operation
    tally: Tally  # its `exposed_ns` is the operation's part of the sample's value
    places: int = 0


@dataclass(frozen=True)
class Sample:
    """One run, or the mean of several."""

    rows: Mapping[str, Row]
    idle_ns: Mapping[str, float] = field(default_factory=dict)
    times_ns: tuple[float, ...] = ()  # of consecutive steps
    spread_ns: tuple[float, ...] = ()  # the distribution of single steps
    regions_ns: Mapping[str, float] = field(default_factory=dict)
    apart_ns: float = 0  # one-off pauses, divided by the number of steps; `value_ns` leaves them out
    first_step: int = 1  # the number that reports give the first of `times_ns`

    @cached_property
    def value_ns(self) -> float:
        return self.busy_ns + sum(self.idle_ns.values())

    @property
    def busy_ns(self) -> float:
        return sum(row.tally.exposed_ns for row in self.rows.values())

    def times(self, factor: float) -> Sample:
        """Scale the rows, the idle time and the regions."""
        rows = {key: row._replace(tally=row.tally.times(factor)) for key, row in self.rows.items()}
        return Sample(rows, _scaled(self.idle_ns, factor), regions_ns=_scaled(self.regions_ns, factor))

    def plus(self, other: Sample) -> Sample:
        rows = dict(self.rows)
        for key, row in other.rows.items():
            rows[key] = rows[key]._replace(tally=rows[key].tally.plus(row.tally)) if key in rows else row
        idle_ns, regions_ns = _added(self.idle_ns, other.idle_ns), _added(self.regions_ns, other.regions_ns)
        return Sample(rows, idle_ns, regions_ns=regions_ns)

    @classmethod
    def mean(cls, samples: Sequence[Sample]) -> Sample:
        return reduce(cls.plus, (sample.times(1 / len(samples)) for sample in samples), cls({}))


def _scaled(times_ns: Mapping[str, float], factor: float) -> dict[str, float]:
    return {key: ns * factor for key, ns in times_ns.items()}


def _added(one: Mapping[str, float], other: Mapping[str, float]) -> dict[str, float]:
    return {key: one.get(key, 0) + other.get(key, 0) for key in {**one, **other}}


def of_steps(run: Digest, phase: Phase, factor: float = 1, *, with_idle: bool, with_copies: bool = True) -> Sample:
    """Make a sample of a phase's mean steady step, divided by `factor`."""
    steps = phase.steps
    assert steps
    per_step = 1 / (steps.count * factor)
    rows = {
        key: Row(run.operations[key], tally.times(per_step), int(phase.places.get(key, "0"), 16))
        for key, tally in phase.work.items()
    }
    idle_ns = _scaled(steps.idle_ns, per_step)
    if not with_copies:  # on the side that does not record them, they look like idle time
        copy_ns = sum(row.tally.exposed_ns for row in rows.values() if row.operation.is_transfer)
        rows = {key: row for key, row in rows.items() if not row.operation.is_transfer}
        idle_ns = {buckets.UNEXPLAINED: sum(idle_ns.values()) + copy_ns}

    times_ns = tuple(ns / factor for ns in (steps.times_ns if with_idle else steps.busy_ns))
    spread_ns = tuple(ns / factor for ns in steps.quantiles_ns if with_idle) or times_ns
    if len(steps.sizes) > 1:  # steps that are longer because they handle more tokens are neither noise nor outliers
        at_mean_size = zip(times_ns, steps.even_ns, steps.times_ns, strict=True)
        times_ns = spread_ns = tuple(ns * even_ns / own_ns for ns, even_ns, own_ns in at_mean_size)
    regions_ns, apart_ns = _scaled(phase.regions, 1 / factor), phase.apart_ns * per_step * with_idle
    return Sample(rows, idle_ns if with_idle else {}, times_ns, spread_ns, regions_ns, apart_ns, steps.first)


def of_gpu_time(run: Digest, scale: Scale, *, with_copies: bool, with_overlap: bool) -> Sample:
    """Make a sample of the whole capture's busy time, at the baseline's number of iterations."""
    rows = {}
    for key, tally in run.totals.items():
        operation = run.operations[key]
        # Migrations lie inside the kernels that wait for them.
        if (operation.is_transfer and not with_copies) or (operation.category == "migration" and not with_overlap):
            continue
        counted = tally if with_overlap else tally._replace(exposed_ns=tally.ns)
        rows[key] = Row(operation, counted.times(1 / (run.summed_runs * scale.of(family_of(operation)))))
    return Sample(rows)


def of_span(run: Digest, *, with_copies: bool, with_waiting: bool) -> Sample:
    """Make a sample of the whole span. Its busy time is that of the mean GPU."""
    span_ns = run.span_ns or 0
    if not with_waiting:
        span_ns -= sum(phase.total_ns for phase in run.phases if phase.kind == "waiting")
    busy = of_gpu_time(run, Scale(), with_copies=with_copies, with_overlap=True)
    busy = busy.times(min(1 / run.gpus_used, span_ns / max(busy.value_ns, 1)))
    reasons_ns = run.idle_ns if with_copies and any(run.idle_ns.values()) else {buckets.UNEXPLAINED: 1}
    return Sample(busy.rows, _scaled(reasons_ns, max(span_ns - busy.value_ns, 0) / sum(reasons_ns.values())))
