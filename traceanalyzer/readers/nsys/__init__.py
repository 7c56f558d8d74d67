"""Nsight Systems SQLite exports, from exporter 2020 on. Tables and columns are probed, whatever the version."""

from traceanalyzer.readers.nsys import events, timeline
from traceanalyzer.readers.room import check_room
from traceanalyzer.readers.source import ReadOptions, Source
from traceanalyzer.readers.sqlite import capacity, open_database
from traceanalyzer.threads import meanwhile
from traceanalyzer.trace import Trace


def read(source: Source, options: ReadOptions) -> Trace:
    with open_database(source, options.limits) as db, meanwhile(options.while_waiting, capacity(db, events.KERNEL)):
        op_count, sampler = capacity(db, *events.OP_TABLES), options.sampler
        if sampler and op_count >= sampler.least_ops:
            from traceanalyzer.readers.nsys.long_export import LongExport

            if sample := sampler.sample(LongExport(db)):
                return sample
        check_room(source.label, op_count, capacity(db, events.RUNTIME))
        return timeline.read_whole(db)
