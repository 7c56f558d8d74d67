"""One step beside the usual step of its phase."""

from functools import cached_property

import numpy as np

from traceanalyzer.errors import InputError
from traceanalyzer.measure import series
from traceanalyzer.measure.explain.parts import (
    MOST_ROWS,
    KernelSums,
    KernelTime,
    RegionTime,
    by_size,
    first_division,
    largest,
    region_row,
)
from traceanalyzer.measure.loops.phase import Phase
from traceanalyzer.measure.program.regions import Place
from traceanalyzer.measure.program.regions.nesting import ROOT
from traceanalyzer.measure.scope import Scope, per_scope
from traceanalyzer.measure.timeline.steps import Label
from traceanalyzer.trace import Kind
from traceanalyzer.trace.tables import Floats, Ints, rows_from

_NEAR_THE_MEDIAN = 0.05
_MOST_USUAL_STEPS = 20
_NOTICEABLE = 0.02  # of the step


def slot_of_step(scope: Scope, step: int | str) -> int:
    """Find the slot of a step's number, or of "slowest". That may be a step set apart as one long pause."""
    source = scope.trace.capture.source
    if not scope.device:
        raise InputError(source, "it has no timeline, so it has no steps", "Ask about a kernel with --kernel.")
    steps = scope.steps
    if not any(phase.repeats for phase in scope.device.phases) or (step == "slowest" and not scope.has_steps):
        raise InputError(source, "no repeating step was found in what is judged", "Ask about a moment with --at.")
    if step == "slowest":
        return int(np.argmax(steps.duration * (steps.judged | (steps.label == Label.PAUSE)) * steps.is_read))
    slots = np.flatnonzero(steps.number == step)
    if not len(slots) or not step:
        hint = f"Its steps run from {max(steps.number[0], 1)} to {steps.number[-1]}."
        raise InputError(source, f"it has no step {step}", hint)
    return int(slots[0])  # a checkpoint or other work after the step carries its number too


def phase_of_slot(scope: Scope, slot: int) -> Phase:
    return next(phase for phase in scope.stretch.device.phases if phase.slots[slot])


def is_step(scope: Scope, slot: int) -> bool:
    """Return whether a slot is the step of its number, and not a checkpoint or other work after that."""
    number, phases = scope.steps.number, scope.stretch.device.phases
    return any(phase.repeats for phase in phases) and bool(number[slot] > (number[slot - 1] if slot else 0))


class Slots:
    """The mean of some slots."""

    def __init__(self, scope: Scope, slots: Ints) -> None:
        self._scope, self.slots, self._ledger = scope, slots, scope.stretch.device.ledger
        first_rows = self._ledger.first_rows
        self._rows = rows_from(first_rows[slots], first_rows[slots + 1] - first_rows[slots])
        self.breakdown = {bucket: float(ns[slots].sum()) / len(slots) for bucket, ns in self._ledger.by_slot.items()}
        self.tokens = None if scope.steps.tokens is None else series.level(scope.steps.tokens[slots])

    @cached_property
    def kernels(self) -> KernelSums:
        return KernelSums.of(self._scope, self._rows, len(self.slots))

    @cached_property
    def by_node(self) -> tuple[Floats, Floats]:
        """The GPU time and the idle time of each region, without its children."""
        region_map, ops, gaps = self._scope.region_map, self._scope.ops, self._ledger.gaps
        assert region_map
        rows = self._rows[ops.kind[self._rows] != Kind.MIGRATION]
        gpu_ns = np.bincount(region_map.node_of_op[rows], ops.duration[rows], len(region_map.tree))
        idle_ns = region_map.idle_ns(gaps.take(np.isin(gaps.slot, self.slots))) * (not region_map.lane.skewed)
        return gpu_ns / len(self.slots), idle_ns / len(self.slots)


@per_scope
def _usual_steps(scope: Scope) -> dict[Phase, tuple[int, Slots]]:
    """For each phase that repeats, its median time and the steps that are near it."""
    found = {}
    for phase in (phase for phase in scope.stretch.device.phases if phase.repeats):
        slots = np.flatnonzero(phase.steps.examined)
        median_ns = series.level(phase.steps.duration[phase.steps.judged])
        distance = np.abs(phase.steps.duration[slots] - median_ns)
        nearest = np.argsort(distance, kind="stable")[:_MOST_USUAL_STEPS]
        near = nearest[distance[nearest] <= max(distance.min(), _NEAR_THE_MEDIAN * median_ns)]
        found[phase] = round(median_ns), Slots(scope, slots[near])
    return found


class StepFigures:
    """A step's ledger, kernels and regions. Warm-up is compared with the judged phase, since it leads up to that."""

    def __init__(self, scope: Scope, slot: int) -> None:
        self.scope, self.slot, self.phase = scope, slot, phase_of_slot(scope, slot)
        self.number, self.span_ns = int(scope.steps.number[slot]), int(scope.steps.duration[slot])
        self.start_ns = int(scope.steps.edges[slot]) - scope.measured.origin_ns
        self.label = Label((self.phase if self.phase.repeats else scope).steps.label[slot])
        self.own = Slots(scope, np.array([slot]))
        self.breakdown = by_size(self.own.breakdown)
        peer = scope.phase if self.label == Label.WARMUP else self.phase
        has_peer = peer and peer.repeats and peer.steps.count > (peer is self.phase) and self.label != Label.CUT_OFF
        usual = _usual_steps(scope)[peer] if peer and has_peer else None
        self.usual_ns, self.usual = (usual[0] if usual else None), (usual[1] if usual else None)

    @cached_property
    def usual_breakdown(self) -> dict[str, int]:
        """The mean of the steps near the median, scaled to add up to the median."""
        if not self.usual or not self.usual_ns:
            return {}
        scale = self.usual_ns / sum(self.usual.breakdown.values())
        return by_size({bucket: scale * ns for bucket, ns in self.usual.breakdown.items()})

    @cached_property
    def changes_ns(self) -> dict[str, int]:
        """How much longer each bucket is than usual. The largest change in either direction comes first."""
        own, usual = self.breakdown, self.usual_breakdown
        changes = {bucket: own.get(bucket, 0) - usual.get(bucket, 0) for bucket in own | usual}
        return dict(sorted(changes.items(), key=lambda item: -abs(item[1])))

    @property
    def following(self) -> list[tuple[Phase, int]]:
        """The other phases that come before the next step, each with its time."""
        steps = self.scope.steps
        slots = np.flatnonzero(steps.number == self.number)[1:].tolist()
        return [(phase_of_slot(self.scope, slot), int(steps.duration[slot])) for slot in slots]

    @property
    def kernels(self) -> tuple[KernelTime, ...]:
        """The largest, and with them those that changed most."""
        own, usual = self.own.kernels, self.usual.kernels if self.usual else None
        rows = dict.fromkeys((*own.largest(self.scope, usual), *self.changed_kernels))
        return tuple(sorted(rows, key=lambda row: -row.total_ns))

    @cached_property
    def changed_kernels(self) -> tuple[KernelTime, ...]:
        if not self.usual:
            return ()
        own, usual = self.own.kernels, self.usual.kernels
        return tuple(own.row(self.scope, code, usual) for code in largest(np.abs(own.time_ns - usual.time_ns), 3))

    @property
    def regions(self) -> tuple[RegionTime, ...]:
        region_map = self.scope.region_map
        if not region_map:
            return ()
        gpu_ns, idle_ns = map(region_map.tree.with_children, self.own.by_node)
        is_root, knows_idle = np.arange(len(gpu_ns)) == ROOT, not region_map.lane.skewed
        rows = first_division(region_map, is_root, gpu_ns, idle_ns if knows_idle else None, ("line", "range", "module"))
        own_gpu_ns, own_idle_ns = (time_ns[ROOT] for time_ns in self.own.by_node)
        outside = region_row(region_map, ROOT, own_gpu_ns, own_idle_ns if knows_idle else None)
        rows += (outside,) * (outside.total_ns >= _NOTICEABLE * self.span_ns)
        return tuple(sorted(rows, key=lambda row: -row.total_ns)[:MOST_ROWS])

    @property
    def places_of_extra_time(self) -> tuple[Place, ...]:
        if not self.usual or not self.scope.places:
            return ()
        extra_ns = np.add(*self.own.by_node) - np.add(*self.usual.by_node)
        return self.scope.places.of_nodes(np.maximum(extra_ns, 0))
