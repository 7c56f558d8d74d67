"""Hands a very long file or trace to `measure.sampling`, which is imported only then, and never by a reader."""

from __future__ import annotations

from typing import TYPE_CHECKING

from traceanalyzer.measure.sampling.question import Question
from traceanalyzer.trace import Trace
from traceanalyzer.trace.long_file import LongFile

if TYPE_CHECKING:
    from traceanalyzer.measure.ledger.device import Device
    from traceanalyzer.measure.measured import MeasuredTrace


class Sampler(Question):
    def sample(self, file: LongFile) -> Trace | None:
        """Return the sampled trace, or None if the file has to be read whole."""
        from traceanalyzer.measure.sampling.search import Search

        return Search(self, file).run() if file.streams else None

    def thin(self, measured: MeasuredTrace) -> list[Device]:
        """Return the devices of a trace that is in memory, with only a sample of their steps if it is long."""
        if measured.trace.sample or len(measured.ops) < self.least_held_ops:
            return measured.devices
        from traceanalyzer.measure.sampling.thinning import thinned

        return thinned(measured, self)
