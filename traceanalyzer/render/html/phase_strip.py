"""Lays out a strip that shows the capture from left to right, coloured by phase."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import groupby
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from traceanalyzer.wording.phase_reports import PhaseReport
    from traceanalyzer.wording.report import Report

_COLUMNS = 1000  # about one for each pixel
_MOST_SHOWN = 6  # there are as many colours
_LEAST_SHARE = 0.01


@dataclass(frozen=True)
class Strip:
    phases: list[PhaseReport]  # that the reader can switch to, the main one first
    runs: list[tuple[int | None, int]]  # a place in `phases`, or None for a smaller one, and a width in columns


def phase_strip(result: Report) -> Strip | None:
    """Lay out the strip, or return None if only the main phase matters."""
    if not result.side_phases:
        return None
    phases = [judged.phase for judged in result.diagnosis.phases]
    places = [
        place
        for place, report in enumerate(result.phases)
        if report.main or report.findings or report.share >= _LEAST_SHARE
    ][:_MOST_SHOWN]
    steps = phases[0].steps
    owner = np.argmax([phase.slots for phase in phases], axis=0)
    leading = max(range(len(phases)), key=lambda place: phases[place].lead_ns)
    since_start_ns = (np.arange(_COLUMNS) + 0.5) / _COLUMNS * sum(phase.total_ns for phase in phases)
    since_first_op_ns = since_start_ns.astype(np.int64) - phases[leading].lead_ns
    columns = np.where(since_first_op_ns < 0, leading, owner[steps.slot_of(steps.edges[0] + since_first_op_ns)])
    runs = [
        (places.index(place) if place in places else None, len(list(run))) for place, run in groupby(columns.tolist())
    ]
    return Strip([result.phases[place] for place in places], runs)
