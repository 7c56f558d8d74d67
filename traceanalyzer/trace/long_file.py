"""What a reader offers of a file that is too long to hold in memory."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

from traceanalyzer.trace.intervals import Intervals
from traceanalyzer.trace.model import Trace
from traceanalyzer.trace.sample import FileTotals, Owner
from traceanalyzer.trace.tables import Floats, Ints


@dataclass(frozen=True, eq=False)
class StreamOutline:
    """Every operation of one stream, in order of start, in as few bytes as will do."""

    start: Ints
    duration: Floats
    name: Ints  # index into the names of `FileTotals.ops`


class LongFile(ABC):
    """The outline of a whole file, and any part of its time in full."""

    totals: FileTotals
    streams: Mapping[Owner, Mapping[int, StreamOutline]]  # by stream id

    @abstractmethod
    def read(self, spans: Mapping[Owner, Intervals]) -> Trace:
        """Read the operations that start in their device's spans, with all that the host did around them."""


class Sampling(Protocol):
    """Asks a reader for a sample of a long file. A reader that cannot give one reads the whole file."""

    @property
    def least_ops(self) -> int:
        """A file with fewer operations is read whole."""

    def sample(self, file: LongFile) -> Trace | None:
        """Return the sampled trace, or None if the file has to be read whole after all."""
