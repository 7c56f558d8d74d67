"""An export that is too long to hold: its outline, and the parts of it that a sampler asks for."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import reduce
from operator import or_

import numpy as np

from traceanalyzer.readers.nsys import events, gpus, thread_states, timeline
from traceanalyzer.readers.nsys.outline import CallOutliner, OpOutliner, Stream
from traceanalyzer.readers.sqlite import Database
from traceanalyzer.readers.sums import Sums
from traceanalyzer.threads import blocks
from traceanalyzer.trace import Calls, Ops, Ranges, Trace, build
from traceanalyzer.trace.health import Unread
from traceanalyzer.trace.intervals import Intervals
from traceanalyzer.trace.long_file import LongFile
from traceanalyzer.trace.ordering import runs
from traceanalyzer.trace.sample import EARLIEST_NS, LATEST_NS, FileTotals, Owner, Sample
from traceanalyzer.trace.tables import Ints, Mask


class LongExport(LongFile):
    def __init__(self, db: Database) -> None:
        self._db = db
        ops, calls = OpOutliner(Ops), CallOutliner(Calls)
        summed = events.scan_ops(db, ops)()
        self._used = gpus.used_pairs(summed)
        summed, _, numbering = gpus.identify(db, summed, self._used)
        ranges, _ = thread_states.without_gil(events.scan_ranges(db, Sums(Ranges))())
        self.totals = FileTotals(summed, ops.squares, events.scan_calls(db, calls)(), ranges)
        self._impossible = build.impossible_notice(ops.left_out, ops.left_out + int(summed.count.sum()))
        self._call_keys, self._call_starts = calls.times()
        self._streams: dict[Owner, dict[int, Stream]] = defaultdict(dict)
        for (process, device, stream), outline in sorted(ops.streams.items()):
            self._streams[numbering.of_pair[process, device], process][stream] = outline
        self.streams = self._streams

    def read(self, spans: Mapping[Owner, Intervals]) -> Trace:
        wanted = reduce(or_, (self._host_time(owner, own) for owner, own in spans.items()))
        with self._db.during(wanted):
            ops, host = timeline.read_events(self._db)
            ops, models, numbering = gpus.identify(self._db, ops, self._used)
            ops = ops.take(_start_in(ops, spans))
            call_count = int(self.totals.calls.count.sum())
            rest = Unread(self._work_of(host.calls), lambda process: self._some_calls(process)[0], call_count)
            trace = timeline.complete(self._db, ops, host, models, numbering, rest)
        # The outline has counted the operations with impossible times in the whole file.
        notices = [notice for notice in trace.notices if notice.code != self._impossible.code]
        notices += [self._impossible] if self._impossible.count else []
        sample = Sample(self.totals, {}, wanted.complement(EARLIEST_NS, LATEST_NS))
        return replace(trace, notices=tuple(notices), sample=sample)

    def _some_calls(self, process: int) -> tuple[Ints, Ints]:
        """Return the sorted correlation ids of the process's calls that the outline keeps, and when each began."""
        process_key = process << 32
        known = slice(*self._call_keys.searchsorted([process_key, process_key + 2**32]))
        return self._call_keys[known] - process_key, self._call_starts[known]

    def _host_time(self, owner: Owner, spans: Intervals) -> Intervals:
        """Widen each span to the launches of its operations. The host runs ahead, and its clock may be off."""
        call_ids, call_starts = self._some_calls(owner[1])
        start, end = spans.start.copy(), spans.end.copy()
        for stream in self._streams[owner].values() if len(call_ids) else ():
            for place, (first, stop) in enumerate(stream.start.searchsorted([spans.start, spans.end]).T):
                ids = stream.correlation[first:stop]
                if ids.any():
                    before, after = call_ids.searchsorted([ids[ids > 0].min(), ids.max()])
                    start[place] = min(start[place], call_starts[max(before - 1, 0)])
                    end[place] = max(end[place], call_starts[min(after, len(call_ids) - 1)] + 1)
        return Intervals.union(start, end)

    def _work_of(self, calls: Calls) -> Ops:
        """Return the process and correlation id of the operations that these calls launched, read or not."""
        found = [
            Ops.of(name=np.zeros(len(ids), np.int32), process=process, correlation=ids, names=[""])
            for process, rows in runs(calls.process)
            for ids in self._recorded(process, np.sort(calls.correlation[rows]).astype(np.int64))
        ]
        return Ops.concat(found)

    def _recorded(self, process: int, sorted_ids: Ints) -> Iterator[Ints]:
        """Yield those of a process's correlation ids that an operation has."""
        for streams in (streams for owner, streams in self._streams.items() if owner[1] == process):
            for ids in (it.correlation[block] for it in streams.values() for block in blocks(len(it.start))):
                near = sorted_ids[slice(*sorted_ids.searchsorted([int(ids.min()), int(ids.max()) + 1]))]
                if len(near):
                    yield near[np.isin(near, ids)]


def _start_in(ops: Ops, spans: Mapping[Owner, Intervals]) -> Mask:
    chosen = np.zeros(len(ops), bool)
    for (device, process), own in spans.items():
        chosen |= (ops.device == device) & (ops.process == process) & own.contains(ops.start)
    return chosen
