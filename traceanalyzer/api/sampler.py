"""Lets a reader hand a very long file to `measure.sampling`, which readers may not import."""

from traceanalyzer.measure.sampling.question import Question
from traceanalyzer.trace import Trace
from traceanalyzer.trace.long_file import LongFile


class Sampler(Question):
    def sample(self, file: LongFile) -> Trace | None:
        """Return the sampled trace, or None if the file has to be read whole."""
        from traceanalyzer.measure.sampling.search import Search

        return Search(self, file).run() if file.streams else None
