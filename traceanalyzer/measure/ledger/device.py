"""The measurements of one device's whole span, each computed when first asked for."""

from collections.abc import Mapping
from copy import copy
from functools import cached_property

import numpy as np

from traceanalyzer.measure.host.states import Host
from traceanalyzer.measure.ledger.table import Ledger, build_ledger
from traceanalyzer.measure.loops.assemble import find_phases
from traceanalyzer.measure.loops.phase import AT_REST, Phase
from traceanalyzer.measure.timeline.lane import Lane
from traceanalyzer.measure.timeline.runtime import Runtime
from traceanalyzer.measure.timeline.selection import Selection
from traceanalyzer.measure.timeline.steps import Steps
from traceanalyzer.trace import Gpu
from traceanalyzer.trace.intervals import Intervals
from traceanalyzer.trace.tables import Floats


class Device:
    """What one process ran on one GPU, on a timeline."""

    def __init__(
        self, lane: Lane, whole: Lane, gpus: Mapping[int, Gpu], selection: Selection, runtime: Runtime
    ) -> None:
        """`whole` is the lane without the user's window, and before any sample is drawn from it."""
        self.lane, self.whole = lane, whole
        self.id, self.process = lane.owner
        self.gpu = gpus.get(self.id)
        self._selection, self._runtime = selection, runtime

    @cached_property
    def phases(self) -> list[Phase]:
        """They cover the span, and all have the same slots. The first leads unless the user picks another."""
        return find_phases(self.lane, self.whole, self._selection)

    @property
    def picked_phase(self) -> Phase | None:
        """The one that the user named. Of several of that kind, the longest."""
        named = (phase for phase in self.phases if self._selection.phase in (phase.kind, phase.name or None))
        return max(named, key=lambda phase: phase.total_ns, default=None) if self._selection.phase else None

    @property
    def main_phase(self) -> Phase:
        return self.picked_phase or self.phases[0]

    @property
    def steps(self) -> Steps:
        """Those of the main phase."""
        return self.main_phase.steps

    @property
    def multiplicity(self) -> Floats:
        """For each operation, how many of the device's whole span it stands for. That is 1, but in a sampled trace."""
        steps = self.steps
        if steps.stand_in is None:
            return np.broadcast_to(1, len(self.lane.ops))
        return steps.multiplicity[steps.slot_of(self.lane.ops.start)]

    @cached_property
    def host(self) -> Host:
        return self._measure_host()

    @cached_property
    def ledger(self) -> Ledger:
        return build_ledger(self.lane, self.steps, self.host)

    def with_sample(self, lane: Lane, phases: list[Phase]) -> "Device":
        """Return this device with only some of its events, and with phases that say what those stand for."""
        sampled = copy(self)
        sampled.lane, sampled.phases = lane, phases
        return sampled

    # Threads can call the next two, where `cached_property` would make them take turns.

    def find_phases(self) -> None:
        if "phases" not in vars(self):
            self.phases = find_phases(self.lane, self.whole, self._selection)

    def measure(self) -> None:
        """Work out the costly parts now."""
        if "ledger" not in vars(self):
            self.find_phases()
            self.host = self._measure_host()
            self.ledger = build_ledger(self.lane, self.steps, self.host)

    def _measure_host(self) -> Host:
        steps = self.phases[0].steps  # whichever phase is picked, the host did the same

        def during(kinds: tuple[str, ...]) -> Intervals:
            slots = np.zeros(len(steps.label), bool)
            for phase in self.phases:
                slots |= phase.slots & (phase.kind in kinds)
            return steps.time_of(slots)

        return Host(self.lane, steps, self._runtime, at_rest=during(AT_REST), generating=during(("decode",)))
