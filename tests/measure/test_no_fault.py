"""Time that is no fault: sleep kernels, kernels that start early and wait, and gaps within a CUDA graph."""

import pytest

import traceanalyzer
from tests.handmade import A100, GEMM, RELU, US, Driven, Hand, reported
from traceanalyzer.measure.kernels.top_kernels import top_kernels
from traceanalyzer.measure.replay.fix import Fix
from traceanalyzer.measure.timeline import buckets
from traceanalyzer.trace import Gpu

H100 = Gpu("NVIDIA H100 80GB HBM3", (9, 0), 132)
SPIN = "at::cuda::(anonymous namespace)::spin_kernel(long)"
NORM = "rms_norm_kernel"


def benchmark(name, blocks=1):
    job = Driven()
    for _ in range(12):
        job.launch(name, 3000, blocks=blocks)
        job.launch(GEMM, 800, blocks=1000)
        job.launch(RELU, 200, blocks=1000)
        job.sync()
    return traceanalyzer.analyze(job.trace())


@pytest.mark.parametrize("name", [SPIN, "delayKernel(long long)", "block_stream(int const volatile*)"])
def test_a_sleep_kernel_is_no_work(name):
    result = benchmark(name)
    data = result.to_dict()
    assert result.findings == () and "ncu " not in str(data)
    assert result.verdict.text.startswith("A sleep kernel pauses the GPU on purpose for 75% of each step")
    assert "The GPU computes for 25%" in result.verdict.text
    faster = next(entry for entry in result.what_if if entry.id == "faster-gpu")
    assert faster.saving.high == pytest.approx(0.125, abs=0.01)


def test_a_grid_of_many_blocks_is_work_whatever_its_name():
    result = benchmark("spin_kernel", blocks=8)
    assert "small-grids" in reported(result) and "sleep" not in result.verdict.text


def graph_launch(job, start, nodes, call_us=5):
    """`nodes` are (name, start, end), counted from `start`."""
    correlation = len(job.calls) + 1
    job.call("cudaGraphLaunch", start - 10, start - 10 + call_us, correlation=correlation)
    for name, first, last in nodes:
        job.kernel(name, start + first, start + last, correlation=correlation)


def overlapping(nodes, gpu=H100, graph=True):
    """Ten steps of 110 µs, all launched ahead."""
    job = Hand(gpu)
    for step in range(11):
        start, correlation = 1000 + 110 * step, 1000 + step
        if graph:
            job.call("cudaGraphLaunch", 20 * step, 20 * step + 5, correlation=correlation)
        for index, (name, first, last) in enumerate(nodes):
            call = {"correlation": correlation} if graph else {"launch": (20 * step + 6 * index,) * 2}
            job.kernel(name, start + first, start + last, **call)
    return job


@pytest.mark.parametrize("graph", [False, True])
def test_a_kernel_that_starts_early_is_charged_what_it_adds(graph):
    job = overlapping([(GEMM, 0, 100), (NORM, 5, 103), (RELU, 10, 110)], graph=graph)
    scope = job.scope()
    assert scope.per_step == {"gemm": 100 * US, "norm": 3 * US, "elementwise": 7 * US}
    norms = scope.kernels(lambda kernel: kernel.category == "norm")
    assert top_kernels(scope, norms)[0].share == pytest.approx(3 / 110)
    assert scope.best_gain(Fix(ops=1.0 * norms)) == pytest.approx(3 / 110)
    assert traceanalyzer.analyze(job.trace()).totals.kernel_time_ns == 11 * (100 + 98 + 100) * US


@pytest.mark.parametrize(
    ("nodes", "gpu", "norm_us"),
    [
        ([(GEMM, 0, 100), (NORM, 0, 110)], H100, 60),  # they start together
        ([(GEMM, 0, 60), (RELU, 10, 20), (NORM, 30, 110)], H100, 65),  # one overtakes, so the graph has branches
        ([(GEMM, 0, 100), (NORM, 10, 110)], A100, 55),  # the GPU has no dependent launch
    ],
)
def test_nodes_that_run_side_by_side_share_their_time(nodes, gpu, norm_us):
    assert overlapping(nodes, gpu).scope().per_step["norm"] == norm_us * US


def test_a_kernel_on_another_stream_did_not_wait():
    job = Hand(H100).kernel(GEMM, 0, 100).kernel(NORM, 10, 110, stream=9)
    assert job.scope().per_step["norm"] == 55 * US


def graphed(call_us=5, eager=0):
    """Each step is a graph of 100 nodes of 2 µs that are 1 µs apart, then `eager` kernels that are 18 µs apart."""
    job, period = Hand(), 310 + 20 * eager
    for step in range(12):
        start = 1000 + period * step
        nodes = [(f"stage_{chr(97 + node % 7)}" if node else GEMM, 3 * node, 3 * node + 2) for node in range(100)]
        graph_launch(job, start, nodes, call_us)
        if not eager:
            job.call("cudaStreamSynchronize", start - 10 + call_us, start + 299)
        for at in range(start + 317, start + period, 20):
            job.kernel("tail", at - 10, at - 8, launch=(at - 18, at - 13))
    return job


@pytest.mark.parametrize("call_us", [5, 200])
def test_gaps_between_graph_nodes_are_queued_even_while_the_launch_call_runs(call_us):
    scope = graphed(call_us).scope()
    assert scope.per_step[buckets.QUEUED] == 99 * US
    assert scope.stretch.node_gap_share == pytest.approx(99 / 310)
    assert scope.stretch.launch_gap_share == pytest.approx(11 / 310)


def test_a_graph_with_gaps_is_not_limited_by_launching():
    result = traceanalyzer.analyze(graphed().trace())
    assert result.verdict.bound == "gpu"
    assert (
        "32% goes to gaps between graph nodes" in result.verdict.text and "another process" not in result.verdict.text
    )
    assert "still leaves gaps between its nodes" in reported(result)["short-kernels"].advice[0].text


def test_advice_to_capture_a_graph_is_priced_without_the_gaps_within_one():
    result = traceanalyzer.analyze(graphed(eager=40).trace())
    finding, outside = reported(result)["short-kernels"], (1110 - 299 - 80) / 1110
    assert result.verdict.bound == "launch" and "Capture the whole step" in finding.advice[0].text
    assert finding.share == pytest.approx(outside)
    assert finding.saving.high == pytest.approx(outside, abs=0.03)


@pytest.mark.parametrize(("wait_us", "bound"), [(200, "launch"), (2000, "unknown")])
def test_a_batched_launch_is_told_from_a_shared_gpu(wait_us, bound):
    job, period = Hand(), 110 + wait_us
    for step in range(24):
        at = 1000 + period * step
        job.kernel((GEMM, RELU)[step % 2], at + 10 + wait_us, at + period, launch=(at + 5, at + 10))
    assert traceanalyzer.analyze(job.trace()).verdict.bound == bound
