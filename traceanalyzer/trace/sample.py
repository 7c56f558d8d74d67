"""A trace of which only some steps were read in full. `measure/sampling/` explains the method."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from traceanalyzer.trace.intervals import Intervals
from traceanalyzer.trace.tables import Calls, Floats, Ints, Ops, Ranges

Owner = tuple[int, int]
"""A device and the process that uses it."""

EARLIEST_NS, LATEST_NS = -(2**62), 2**62 - 1  # no event lies beyond these, and their difference does not overflow


@dataclass(frozen=True, eq=False)
class FileTotals:
    """The exact sums of a whole file, as the tables of a summary."""

    ops: Ops  # a row for each owner, name, kind of host memory and launch shape
    squares: Floats  # for each row of `ops`, the sum of the squares of its durations
    calls: Calls
    ranges: Ranges


@dataclass(frozen=True, eq=False)
class StandIns:
    """A device's time, cut into cycles wherever its loop begins again."""

    edges: Ints  # one more than cycles
    stand_in: Ints  # for each cycle, the one whose events are taken for its own. That is itself, if it is examined


@dataclass(frozen=True, eq=False)
class Sample:
    """What is known of the events that a sampled trace leaves out."""

    totals: FileTotals
    stand_ins: Mapping[Owner, StandIns]  # of the devices that have such events
    unread: Intervals  # the time for which the host's tables were not read
    step_starts: Mapping[Owner, Ints] = field(default_factory=dict)  # where the loop search must begin the steps
