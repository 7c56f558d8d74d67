"""What a sample is drawn for."""

from dataclasses import dataclass

from traceanalyzer.measure.timeline.selection import Selection


@dataclass(frozen=True)
class Question:
    """The user's selection, and any step or moment that is asked about and so has to be in the sample."""

    selection: Selection
    step: int | None = None
    at_ns: int | None = None  # from the first GPU operation
    least_ops: int = 2_000_000  # a trace with fewer GPU operations is read whole, which is about as quick
