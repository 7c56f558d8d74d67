import numpy as np
import pytest

from tests.readers.samples import event, kernel, kineto, nsys, write
from tests.readers.text.samples import read as read_text
from traceanalyzer.readers import load
from traceanalyzer.readers.columns import Collector
from traceanalyzer.trace import UNKNOWN, Ops
from traceanalyzer.trace.launch_shapes import LaunchShape, launch_columns

TILED = LaunchShape((64, 3, 2), (16, 8, 1), 40, 4096)


def launched(*grids):
    block = [(32, 1, 1)] * len(grids)
    return {"name": np.zeros(len(grids), int), "start": np.arange(len(grids)), "end": 9} | launch_columns(grids, block)


def shapes(ops):
    return [None if index == UNKNOWN else ops.launch_shapes[index] for index in ops.launch_shape]


def test_each_shape_is_kept_once_and_follows_its_rows():
    ops = Ops.of(["k"], **launched((4, 2, 1), (1, 1, 1), (4, 2, 1)))
    assert len(ops.launch_shapes) == 2
    assert (ops.blocks.tolist(), ops.threads.tolist()) == ([8, 1, 8], [32] * 3)
    assert [shape.grid for shape in shapes(ops.take(np.array([2, 1])).with_columns(stream=3))] == [(4, 2, 1), (1, 1, 1)]


def test_tables_and_chunks_that_number_their_shapes_differently_are_merged():
    parts = [launched((9, 1, 1)), {"name": [0], "start": [0], "end": [9]}, launched((2, 1, 1), (9, 1, 1))]
    collector = Collector(Ops, 0)
    for number, part in enumerate(parts):
        collector.add(part | {"process": number})
    for ops in Ops.concat([Ops.of(["k"], **part) for part in parts]), collector.finish(lambda ids: ["k"]):
        assert [shape and shape.blocks for shape in shapes(ops)] == [9, None, 2, 9]
        assert len(ops.launch_shapes) == 2


@pytest.mark.parametrize("shape", [TILED, LaunchShape((2**31 - 1, 65535, 65535), (1024, 1024, 64), 255, 232_448)])
def test_an_export_gives_the_shape(tmp_path, shape):
    sides = {
        f"{part}{axis}": side
        for part in ("grid", "block")
        for axis, side in zip("XYZ", getattr(shape, part), strict=True)
    }
    shared = {"staticSharedMemory": 96, "dynamicSharedMemory": shape.shared_bytes - 96}
    row = kernel(1, 2, **sides, **shared, registersPerThread=shape.registers)
    assert shapes(load(nsys(tmp_path / "run.sqlite", kernel=[row])).ops) == [shape]


def test_pytorch_gives_the_shape_and_it_is_exported(tmp_path):
    arguments = {"grid": [64, 3, 2], "block": [16, 8, 1], "registers per thread": 40, "shared memory": 4096}
    events = [event("kernel", "k", 10, 2, 0, 7, **arguments), event("kernel", "k", 20, 2, 0, 7, grid=[0, 0, 0])]
    trace = load(write(tmp_path / "t.json", kineto(events)))
    assert shapes(trace.ops) == [TILED, None]
    known, unknown = trace.to_arrow().select(["grid_y", "block_x", "registers", "shared_bytes", "blocks"]).to_pylist()
    assert list(known.values()) == [3, 16, 40, 4096, 384]
    assert set(unknown.values()) == {None}


def test_nvprofs_gpu_trace_gives_the_shape(tmp_path):
    log = (
        "Start  Duration  Grid Size  Block Size  Regs*  SSMem*  DSMem*  Device  Context  Stream  Name\n"
        "1.0000ms  2.0000us  (64 3 2)  (16 8 1)  40  3.0000KB  1024B  Tesla T4 (0)  1  7  k [49]\n"
    )
    assert shapes(read_text(tmp_path, log).ops) == [TILED]
