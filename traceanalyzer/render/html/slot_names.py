"""Names each slot of a device's time, so that the step chart and the timeline call it the same."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from traceanalyzer.measure.timeline.steps import Label
from traceanalyzer.units import capitalized
from traceanalyzer.wording import phases

if TYPE_CHECKING:
    from traceanalyzer.measure.ledger.device import Device
    from traceanalyzer.measure.loops.phase import Phase
    from traceanalyzer.trace.tables import Ints

WARM_UP = "warm-up"
_SET_APART = {Label.STARTUP: "start-up", Label.WARMUP: WARM_UP, Label.CUT_OFF: "cut off", Label.PAUSE: "long pause"}


@dataclass(frozen=True)
class SlotName:
    """What some slots have in common, such as being steps of an evaluation."""

    role: str  # the phase, or why the slot is set apart; empty for the steady steps of a job with one loop
    is_steady: bool
    is_step: bool  # false for a checkpoint or other time between steps
    follows_step: bool

    def title(self, steps: str) -> str:
        """Return a title such as "Step 7 (evaluation)" or "Checkpoint after step 7", given "step 7"."""
        if self.is_step:
            text = f"{steps} ({self.role})" if self.role else steps
        else:
            text = f"{self.role} after {steps}" if self.follows_step else self.role
        return capitalized(text)


def slot_names(device: Device) -> tuple[list[SlotName], Ints]:
    """Return the distinct names, and for each slot the index of its own."""
    steps, has_several_loops = device.steps, sum(phase.repeats for phase in device.phases) > 1
    is_step = steps.judged | (np.diff(steps.number, prepend=0) > 0)
    place = np.zeros(len(steps.label), np.int64)
    for index, phase in enumerate(device.phases):
        place[phase.slots] = index
    facts = (place, steps.label, steps.judged, is_step, steps.number > 0)
    kind = np.ravel_multi_index(facts, (len(device.phases), len(Label), 2, 2, 2))
    _, examples, kind_of_slot = np.unique(kind, return_index=True, return_inverse=True)

    def name(slot: int) -> SlotName:
        role, is_steady = _phase_name(device.phases[place[slot]]), bool(steps.judged[slot])
        if not is_steady:
            role = _SET_APART.get(Label(steps.label[slot]), role)
        elif not has_several_loops:
            role = ""
        return SlotName(role, is_steady, bool(is_step[slot]), bool(steps.number[slot]))

    names: dict[SlotName, int] = {}
    codes = np.array([names.setdefault(name(slot), len(names)) for slot in examples.tolist()])
    return list(names), codes[kind_of_slot]


def _phase_name(phase: Phase) -> str:
    return "checkpoint" if phase.kind == "checkpoint" else phases.label(phase)  # a slot holds only one
