"""What a sample is drawn for, and from what size on."""

from dataclasses import dataclass

from traceanalyzer.measure.timeline.selection import Selection

MOST_READ = 0.7  # of the operations; a larger sample saves too little


@dataclass(frozen=True)
class Question:
    """The user's selection, and any step or moment that is asked about and so has to be in the sample."""

    selection: Selection
    step: int | None = None
    at_ns: int | None = None  # from the first GPU operation
    # Numbers of GPU operations. The first two are about where each way of sampling begins to pay.
    least_held_ops: int = 1_000_000  # a trace in memory is sampled from here on
    least_ops: int = 3_000_000  # a file is outlined from here on, and never read whole
    even_ops: int = 150_000  # in the even sample
