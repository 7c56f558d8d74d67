"""Round trips, and advice that is in the program's own terms and is not what it already does."""

import pytest

import traceanalyzer
from tests.handmade import GEMM, RELU, Hand, check, reported
from tests.host_evidence import Watched
from traceanalyzer.trace import Gpu, Kind, Memory

MB = 2**20
KERNELS = {
    "openacc": "solve_210_gpu",
    "openmp": "nvkernel_solve_F1L204_2",
    "numba": "cudapy::__main__::solve(Array)",
    "cupy": "cupy_add__float64_float64_float64",
    "cuda": "solve(float*)",
    "onnxruntime": "void onnxruntime::cuda::_UnaryElementWise<float>(int)",
}


def analyzed(job):
    return traceanalyzer.analyze(job.trace())


def first_advice(job, rule):
    advice = reported(analyzed(job))[rule].advice[0]
    return f"{advice.text} {advice.code}"


def copying(runtime, ups, downs, **columns):
    """Ten steps that upload arrays of these sizes, compute for 0.5 ms, and download. Each copy takes 2 ms."""
    job = Watched(framework=None)
    for _ in range(10):
        for size in ups:
            job.feed(2000, size, **columns)
        job.launch(KERNELS[runtime], 500)
        for size in downs:
            job.download(size, 2000, **columns)
        job.sync()
    return job


@pytest.mark.parametrize(
    ("runtime", "advised"),
    [("openacc", "acc data"), ("openmp", "omp target data"), ("numba", "cuda.to_device"), ("cuda", "Keep the data")],
)
def test_arrays_that_come_straight_back_are_a_round_trip(runtime, advised):
    job = copying(runtime, [8 * MB] * 2, [8 * MB] * 2)
    result = analyzed(job)
    assert [(finding.rule, finding.basis) for finding in result.findings] == [("round-trip", "inferred")]
    assert result.plan[-1].after_ns == pytest.approx(500_000, rel=0.2)
    assert advised in first_advice(job, "round-trip")


@pytest.mark.parametrize(("size", "surely"), [(800 * MB, 0.9), (MB, 0.5)])
def test_the_host_cannot_need_data_that_it_has_no_time_to_touch(size, surely):
    [finding] = analyzed(copying("openmp", [size] * 2, [size] * 2)).findings
    assert finding.saving.low / finding.share == pytest.approx(surely * 0.9, abs=0.01)  # less the replay's margin


@pytest.mark.parametrize(
    ("ups", "downs"),
    [([8 * MB], [8 * MB]), ([8 * MB] * 2, [8 * MB]), ([8 * MB, 8192], [8 * MB]), ([8 * MB] * 2, [4 * MB] * 2)],
    ids=["a filter", "a sum of two", "a filter with its weights", "other sizes"],
)
def test_copies_that_may_be_new_input_are_none(ups, downs):
    result = analyzed(copying("cuda", ups, downs))
    assert check(result, "round-trip").status == "passed" and "heavy-htod" in reported(result)
    assert "uint8" not in result.to_markdown()


@pytest.mark.parametrize(("runtime", "advised"), [("cuda", "cudaHostAlloc"), ("cupy", "empty_pinned")])
def test_pinning_is_the_first_advice_for_pageable_uploads_that_dominate(runtime, advised):
    assert advised in first_advice(copying(runtime, [8 * MB] * 2, [], memory=Memory.PAGEABLE), "heavy-htod")
    assert advised not in first_advice(copying(runtime, [8 * MB] * 2, []), "heavy-htod")


@pytest.mark.parametrize(
    ("runtime", "advised"),
    [
        ("openacc", "async(1)"),
        ("openmp", "nowait"),
        ("numba", "device arrays"),
        ("cupy", "boolean mask"),
        ("cuda", "one stream run in order"),
        ("onnxruntime", "Queue more work"),
    ],
)
def test_a_wait_after_each_kernel_gets_the_runtimes_own_fix(runtime, advised):
    job = Watched(framework=None)
    for _ in range(40):
        job.launch(KERNELS[runtime], 30)
        job.sync()
        job.now += 15
    text = first_advice(job, "host-sync")
    assert advised in text and "StreamWaitEvent" not in text


@pytest.mark.parametrize(("scattered", "advised"), [(True, "switched off"), (False, "empty_cache")])
def test_frees_all_through_a_step_show_that_the_cache_is_off(scattered, advised):
    job = Watched()
    for step in range(6):
        start = job.now
        for place, name in enumerate([GEMM, RELU] * 15, 1):
            job.launch(name, 20)
            for _ in range(1 if scattered else 30 * (place == 30)):
                job.call("cudaFree", job.now, job.now + 200).now += 200
        job.range(f"ProfilerStep#{step}", start, job.now - 1)
    assert advised in first_advice(job, "allocator-churn")


def migrating(call):
    hand = Hand()
    for at in range(0, 20_000, 2000):
        hand.call(call, at, at + 20).copy(Kind.MIGRATION, at + 50, at + 900)
        hand.kernel(KERNELS["cuda"], at + 920, at + 1400, (at + 30, at + 35))
    return analyzed(hand)


def test_a_prefetch_is_no_page_fault():
    assert "unified-memory" in reported(migrating("cudaGetLastError"))
    result = migrating("cudaMemPrefetchAsync")
    assert "unified-memory" not in reported(result) and "page faults" not in result.verdict.text


def test_decode_attention_is_no_fallback_from_the_tensor_cores():
    hand = Hand()
    hand.run([GEMM, "void flashinfer::BatchDecodeWithPagedKVCacheKernel<Params>(Params)", RELU] * 20)
    assert "fp32-fallback" not in reported(analyzed(hand))


def test_the_reason_for_passing_small_grids_counts_the_short_ones():
    hand = Hand()
    for at in range(0, 400, 4):
        hand.kernel(KERNELS["cuda"], at, at + 4, blocks=16)
    assert check(analyzed(hand), "small-grids").reason.startswith("small grids take 100% of")


def test_the_hosts_work_after_a_migration_is_no_page_fault():
    hand = Hand()
    for at in range(0, 80_000, 8000):
        hand.kernel(KERNELS["cuda"], at + 10, at + 3000, (at, at + 5)).copy(Kind.MIGRATION, at + 3050, at + 3300)
    result = analyzed(hand)
    assert result.findings[0].rule == "host-stall" and "unified memory" not in result.verdict.text


def test_no_graph_is_advised_across_reads_of_a_flag():
    job = Watched(framework=None)
    for _ in range(60):
        for name in ("reset()", KERNELS["cuda"]):
            job.launch(name, 1)
        job.download(4, length=1)
    assert "cannot be captured in a graph" in first_advice(job, "short-kernels")


def test_memsets_that_outweigh_the_kernels_get_a_next_step():
    hand = Hand()
    for at in range(0, 10_000, 1000):
        hand.copy(Kind.MEMSET, at, at + 700).kernel(KERNELS["cuda"], at + 700, at + 1000)
    assert "Clear and copy only" in analyzed(hand).verdict.next_step.text


@pytest.mark.parametrize(
    ("names", "framework"),
    [
        ([KERNELS["openmp"], "__pgi_uacc_cuda_fill_42_gpu"], "openmp"),
        (["step[abi:v1,cw51cXTLSUwv1sDU](Array)"], "numba"),
    ],
)
def test_the_runtime_follows_from_the_programs_own_kernels(names, framework):
    hand = Hand()
    hand.run(names * 10)
    assert analyzed(hand).framework == framework


@pytest.mark.parametrize(("blocks", "fires"), [(4000, True), (1, False)])
def test_doubles_do_not_limit_a_launch_of_one_warp(blocks, fires):
    hand = Hand(gpu=Gpu("Tesla T4", (7, 5), 40))
    for at in range(0, 2000, 100):
        hand.kernel("solve(double*, double*)", at, at + 100, blocks=blocks, threads=32)
    assert ("fp64-math" in reported(analyzed(hand))) == fires


@pytest.mark.parametrize(("call", "advised"), [("cudaMalloc", "cudaMallocAsync"), ("cudaMallocAsync", "Threshold")])
def test_a_program_that_uses_a_pool_is_not_told_to_use_one(call, advised):
    job = Watched(framework=None)
    for _ in range(10):
        job.call(call, job.now, job.now + 600).now += 600
        job.launch(KERNELS["cuda"], 100)
        job.sync()
    assert advised in first_advice(job, "allocator-churn")


def test_the_last_kernel_of_an_openacc_reduction_is_no_small_grid():
    hand = Hand()
    for at in range(0, 2000, 200):
        hand.kernel("main_16_gpu", at, at + 100, blocks=65535).kernel("main_16_gpu__red", at + 100, at + 200, blocks=1)
    assert "small-grids" not in reported(analyzed(hand))


def test_a_program_that_shows_operators_and_no_dataloader_is_given_no_options_for_one():
    job = Watched()
    for _ in range(8):
        job.now += 5000
        job.range("aten::copy_", job.now, job.now + 5).feed(4000, 8 * MB, memory=Memory.PAGEABLE)
        job.forward()
        job.sync()
    result = analyzed(job)
    assert {"input-stall", "heavy-htod"} <= set(reported(result)) and "DataLoader(" not in str(result.to_dict())


def test_a_small_grid_that_only_runs_on_into_the_steps_is_no_finding():
    hand = Hand().kernel("prepare(float*)", 900, 15_000, blocks=1, stream=8)
    for at in range(1000, 101_000, 1000):
        hand.kernel(KERNELS["cuda"], at, at + 200, (at - 10, at - 5), blocks=5000).range("step", at - 20, at + 900)
    assert check(traceanalyzer.analyze(hand.trace(), step_range="step"), "small-grids").status == "passed"
