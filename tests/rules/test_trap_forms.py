"""The traps that operators show, as users bring them: in Nsight Systems with `emit_nvtx`, and in printed tables."""

import pytest

from tests.handmade import GEMM, RELU
from tests.readers.samples import KERNEL_SUMMARY
from tests.rules import test_traps as jobs
from tests.rules.traps import AUTOGRAD, FILL, Job, finding, printed_table, with_emit_nvtx

EVALUATES = "autograd::engine::evaluate_function: "


def slicing():
    job = Job()
    for _ in job.steps():
        job.layers(1)
        for _ in range(6):
            with job.inside(f"{EVALUATES}SelectBackward0", AUTOGRAD):
                job.launch(FILL, 50, thread=AUTOGRAD)
                job.launch(RELU, 90, thread=AUTOGRAD)
        job.gradients(1)
    return job


@pytest.mark.parametrize(
    ("rule", "make"),
    [
        ("recompilation", lambda: jobs.compiling(range(12), jobs.DYNAMO)),
        ("graph-breaks", lambda: jobs.regions(80)),
        ("conv-autotuning", lambda: jobs.searching(range(12), waits=False)),
        ("debug-mode", lambda: jobs.checking(in_backward=2)),
        ("debug-mode", lambda: jobs.filling("aten::empty")),
        ("data-parallel", lambda: jobs.replicated("DataParallel.forward")),
        ("recomputation", lambda: jobs.checkpointed(operators=True)),
        ("sliced-gradients", slicing),
    ],
)
def test_emit_nvtx_gives_the_finding_of_the_plain_operators(tmp_path, rule, make):
    job = make()
    plain, found = finding(job, rule), finding(with_emit_nvtx(job, tmp_path / "run.sqlite"), rule)
    assert (found.summary, found.basis) == (plain.summary, plain.basis)


def region(function, calls, cpu_ms):
    return f"Torch-Compiled Region: {function}/0", calls, cpu_ms, 10


def test_graph_breaks_in_a_table(tmp_path):
    def found(*rows):
        return finding(printed_table(tmp_path / "table.txt", *rows), "graph-breaks")

    nested = found(region(0, 10, 90), region(1, 10, 60), region(2, 10, 30))
    assert "3 regions" in nested.summary and (nested.basis, nested.severity) == ("inferred", "low")
    assert not found(region(0, 10, 90), region(1, 10, 60))
    assert not found(region(0, 10, 30), region(1, 10, 60), region(2, 10, 20))
    assert not found(region(0, 120, 90), region(1, 10, 60), region(2, 10, 30))


def test_deterministic_filling_in_a_table(tmp_path):
    def found(*rows):
        return finding(printed_table(tmp_path / "table.txt", *rows), "debug-mode")

    filled = found(("aten::empty", 90, 3, 15), ("aten::empty_strided", 30, 1, 5))
    assert filled.saving.high == pytest.approx(0.2) and "fill_uninitialized_memory" in filled.advice[0].code
    assert not found(("aten::empty", 90, 3, 0), ("aten::fill_", 90, 3, 20), ("aten::resize_", 9, 1, 20))
    # A kernel that the profiler puts down to `empty` itself is no fill, which has an operator of its own.
    path = printed_table(tmp_path / "table.txt", ("aten::empty", 90, 3, 15))
    path.write_text(path.read_text().replace("0.000us  0.00%  15.000ms", "15.000ms  15.00%  15.000ms"))
    assert not finding(path, "debug-mode")


def test_sliced_gradients_in_a_table(tmp_path):
    def found(*rows):
        return finding(printed_table(tmp_path / "table.txt", *rows), "sliced-gradients")

    whole = (f"{EVALUATES}SelectBackward0", 600, 20, 40)
    added = found(whole, ("SelectBackward0", 600, 10, 15))
    assert (added.saving.low, added.saving.high) == pytest.approx((0.6 * 0.25, 0.4)) and added.basis == "observed"
    assert not found(whole, ("SelectBackward0", 600, 10, 39))
    assert (found(whole).basis, found(whole).saving.low) == ("inferred", 0)
    assert not found((*whole[:3], 7))


def test_an_allocator_that_gives_memory_back_in_a_table(tmp_path):
    def found(*rows):
        return finding(printed_table(tmp_path / "table.txt", *rows), "allocator-retries")

    frees = found(("cudaFree", 400, 80, 0), ("cudaMalloc", 420, 20, 0))
    assert "400 cached blocks" in frees.summary and "empty_cache()" in frees.summary and frees.saving.high == 0
    assert not found(("cudaFree", 4, 900, 0))
    assert not found(("cudaFree", 400, 2, 0))


def test_a_summary_of_ranges_under_emit_nvtx_shows_a_trap(tmp_path):
    ranges = "".join(
        f'1.0,10,1,10.0,10.0,10,10,0.0,PushPop,":aten::_is_any_true, op_id = {number}"\n' for number in range(9)
    )
    header = "Time (%),Total Time (ns),Instances,Avg (ns),Med (ns),Min (ns),Max (ns),StdDev (ns),Style,Range\n"
    kernels = KERNEL_SUMMARY.decode().replace("scale(float *)", GEMM)
    (path := tmp_path / "stats.csv").write_text(f"{header}{ranges}\n{kernels}")
    assert "9 tensors" in finding(path, "debug-mode").summary
