"""The OS runtime calls of an export, which `--trace=osrt` records."""

from functools import cache

import numpy as np

from traceanalyzer.readers import cupti
from traceanalyzer.readers.columns import Chunk, Collector
from traceanalyzer.readers.nsys.events import HOST_COLUMNS, host_columns, thread_key
from traceanalyzer.readers.sqlite import Database, Raw, capacity, scan
from traceanalyzer.trace.distinct import distinct
from traceanalyzer.trace.tables import Calls, Ints, OsCalls

OSRT = "OSRT_API"


def read(db: Database, cuda_calls: Calls) -> OsCalls:
    """Those of the threads that call CUDA. Most of the others are pools of idle threads."""

    @cache
    def cuda_threads() -> Ints:
        return distinct(thread_key(cuda_calls.process, cuda_calls.thread))

    def convert(raw: Raw) -> Chunk:
        columns = host_columns(raw) | {"name": cupti.known(raw["name"], np.int32)}
        wanted = np.isin(thread_key(columns["process"], columns["thread"]), cuda_threads(), kind="sort")
        # The profiler marks its own start and end with rows of no length.
        return cupti.only(columns, wanted & (columns["end"] > columns["start"]))

    def names(ids: list[int]) -> list[str | None]:
        known = db.strings("StringIds", "id", ids)
        return [known.get(id_) for id_ in ids]

    calls = Collector(OsCalls, capacity(db, OSRT))
    for chunk in scan(db, OSRT, HOST_COLUMNS | {"name": "{nameId}"}, convert):
        calls.add(chunk)
    return calls.finish(names)
