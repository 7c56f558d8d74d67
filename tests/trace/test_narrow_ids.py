"""Ids are held in the narrowest type that fits them, and nothing that uses them can tell."""

import numpy as np
import pyarrow as pa
import pytest

from traceanalyzer.readers.columns import Collector
from traceanalyzer.trace import Calls, Capture, Ops, build
from traceanalyzer.trace.successive import joined


def collected(table, name, *chunks, delay_ns=0):
    """Return a table with a row for each correlation id, in the order given."""
    collector, done = Collector(table, 0), 0
    for ids in chunks:
        start = 1000 + delay_ns + 100 * (done + np.arange(len(ids)))
        collector.add({"name": np.zeros(len(ids), int), "start": start, "end": start + 10, "correlation": ids})
        done += len(ids)
    return collector.finish(lambda _: [name])


def timeline(op_ids, call_ids):
    ops, calls = collected(Ops, "k", op_ids, delay_ns=900), collected(Calls, "cudaLaunchKernel", call_ids)
    return build.timeline(Capture("t", "test"), ops, calls)


@pytest.mark.parametrize(
    ("chunks", "dtype"),
    [
        ([[-1, 127]], np.int8),
        ([[1, 2], [128]], np.int16),
        ([[70_000, 70_000], [1]], np.int32),
        ([[1, 2], [2**31 - 1], [3]], np.int32),
        ([[1, 2], [2**31], [3]], np.int64),
    ],
)
def test_a_column_widens_when_a_chunk_needs_it(chunks, dtype):
    calls = collected(Calls, "cudaMalloc", *chunks)
    assert calls.correlation.dtype == dtype
    exported = calls.to_arrow()["correlation"]
    assert exported.type == pa.int64()
    assert exported.fill_null(-1).to_pylist() == [id_ for ids in chunks for id_ in ids]


@pytest.mark.parametrize(
    ("op_ids", "call_ids", "launches"),
    [
        ([127, 126, 1], [126, 127], [1, 0, -1]),
        ([126, 126 + 256, 2**32 - 1], [126, 127], [0, -1, -1]),
        ([1, 100], [2**31, 2**31 + 1], [-1, -1]),
        ([1, 100 + 256, 100], [1, 100], [0, -1, 1]),
        ([1, 100], [100, 1 + 2**16, 1], [2, 0]),
    ],
)
def test_ids_of_different_widths_join(op_ids, call_ids, launches):
    assert timeline(op_ids, call_ids).ops.launch.tolist() == launches


def test_joined_captures_number_their_ids_past_the_narrow_type():
    whole = joined([timeline([1, 127], [1, 127])] * 2, "both")
    assert whole.ops.correlation.tolist() == [1, 127, 129, 255]
    assert whole.ops.launch.tolist() == [0, 1, 2, 3]
