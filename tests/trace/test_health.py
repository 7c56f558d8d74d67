import pytest

import traceanalyzer
from tests.handmade import GEMM, US, Hand, check
from traceanalyzer.trace import UNKNOWN, Kind
from traceanalyzer.trace.environment import allowed_variables
from traceanalyzer.trace.roles import Role, role_of


def loop(count=200, lost=(), skew=0, process=0):
    """A kernel every 200 µs, launched 10 µs before it starts."""
    hand = Hand()
    for i in range(count):
        at = 1000 + 200 * i
        hand.kernel(GEMM, at + 10 + skew, at + 110 + skew, (at, at + 5), process=process)
        if i in lost:
            hand.ops.pop()
    return hand


def notices(hand):
    return {notice.code: notice for notice in hand.trace().notices}


def test_a_sound_capture_has_no_warning():
    assert notices(loop()) == {}


def test_correlation_ids_join_within_a_process_only():
    hand = Hand()
    for process, at in ((1, 10), (2, 20)):
        hand.call("cudaLaunchKernel", at, at + 1, correlation=5, process=process)
        hand.kernel(GEMM, 100 - at, 101 - at, correlation=5, process=process)
    trace = hand.kernel(GEMM, 200, 201, correlation=5, process=3).trace()
    assert (trace.ops.process.tolist(), trace.ops.launch.tolist()) == ([1, 2, 3], [0, 1, UNKNOWN])


@pytest.mark.parametrize("step", [1, 10**9])
def test_exports_are_in_order_of_start_and_their_launches_follow(step):
    hand = Hand()
    for number, process in enumerate((2, 1, 2, 1)):
        hand.call("cudaLaunchKernel", 10 + number, 11 + number, correlation=1 + number * step, process=process)
        hand.kernel(GEMM, 100 - number, 101 - number, correlation=1 + number * step, process=process)
    ops, calls = (hand.trace().to_arrow(name).to_pydict() for name in ("ops", "calls"))
    assert (ops["process"], calls["process"], ops["launch"]) == ([1, 2, 1, 2], [2, 1, 2, 1], [3, 2, 1, 0])


@pytest.mark.parametrize(("start", "end"), [(0, 0), (5000, 4000), (0, 30_000), (5000, 10**15)])
def test_impossible_timestamps_are_dropped_and_counted(start, end):
    hand = loop().kernel(GEMM, start, end)
    assert notices(hand)["impossible-timestamps"].count == 1
    assert len(hand.trace().ops) == 200


def test_a_timeline_may_begin_at_zero():
    hand = Hand()
    hand.run([GEMM] * 300)
    assert len(hand.trace().ops) == 300


def test_a_process_whose_every_record_is_impossible():
    hand = Hand().kernel(GEMM, 50, 40, (1, 2)).call("cudaLaunchKernel", 3, 4, correlation=9)
    assert traceanalyzer.analyze(hand.trace()).verdict.bound == "unknown"


def test_a_kernel_that_runs_far_past_its_stream_is_cut_for_the_diagnosis():
    hand = loop()
    hand.ops[50]["end"] += 10**9
    result = traceanalyzer.analyze(hand.trace())
    assert notices(hand)["impossible-durations"].count == 1
    assert result.devices[0].busy_ns == (199 * 100 + 200) * US
    assert result.totals.kernel_time_ns == 200 * 100 * US + 10**9


def test_lost_kernels_are_counted_and_their_gaps_unexplained():
    hand = loop(lost=range(50, 120))
    assert (notices(hand)["lost-kernels"].count, notices(hand)["lost-kernels"].lossy) == (70, True)
    assert hand.device().ledger.totals()["idle_unexplained"] == (70 * 200 + 100) * US


def test_launches_still_queued_when_the_capture_ends_are_not_lost():
    assert notices(loop(lost=range(195, 200))) == {}


def test_a_capture_that_stops_recording_early_has_lost_the_rest():
    assert notices(loop(lost=range(20, 200)))["lost-kernels"].count > 170


def test_launches_recorded_into_a_graph_are_not_lost():
    hand = loop(lost=range(50, 120))
    hand.call("cudaStreamBeginCapture", 10_950, 10_960).call("cudaStreamEndCapture", 24_900, 24_910)
    assert notices(hand) == {}


def test_clock_skew_makes_idle_time_unexplained():
    result = traceanalyzer.analyze(loop(skew=-500).trace())
    assert [notice.count for notice in result.notices if notice.code == "clock-skew"] == [200]
    assert set(result.devices[0].ledger) == {"gemm", "idle_unexplained"}
    assert (result.verdict.bound, result.estimates.method) == ("unknown", "exposed")
    assert check(result, "host-sync").status == "skipped"


def test_a_late_gpu_clock_shows_in_syncs_that_return_too_early():
    hand = loop(skew=5000)
    for i in range(200):
        hand.call("cudaDeviceSynchronize", 1006 + 200 * i, 1115 + 200 * i)
    assert "clock-skew" in notices(hand)


def test_graph_launches_are_busy_time_with_hidden_kernels():
    hand = Hand()
    for at in range(0, 10_000, 1000):
        hand.kernel("[CUDA graph]", at + 10, at + 1000, (at, at + 5), "cudaGraphLaunch", kind=Kind.GRAPH)
    result = traceanalyzer.analyze(hand.trace())
    assert (result.verdict.bound, result.totals.kernel_count, result.notices[0].count) == ("gpu", 0, 10)
    assert check(result, "fp32-fallback").status == "skipped"
    assert "Over the whole capture, they take 100% of the time that the GPU computes." in result.notices[0].text


@pytest.mark.parametrize(("launched", "unlaunched", "which"), [(0, 1, "every kernel"), (2, 1, "1 of 3 kernels")])
def test_kernels_without_a_launch_call_are_counted(launched, unlaunched, which):
    hand = loop(launched).call("cudaDeviceSynchronize", 0, 5)
    for at in range(5000, 5000 + 200 * unlaunched, 200):
        hand.kernel(GEMM, at, at + 100)
    assert notices(hand)["missing-launches"].text.startswith(f"The launch call is missing for {which}, as when")


@pytest.mark.parametrize(
    ("name", "role"),
    [
        ("cuLaunchKernelEx", Role.LAUNCH),
        ("hipExtModuleLaunchKernel", Role.LAUNCH),
        ("cuLaunchHostFunc", Role.OTHER),
        ("cudaGraphLaunch", Role.GRAPH_LAUNCH),
        ("cuMemcpyDtoHAsync", Role.COPY),
        ("cuCtxSynchronize", Role.DEVICE_SYNC),
        ("cuMemHostAlloc", Role.ALLOCATE),
        ("cuModuleGetLoadingMode", Role.OTHER),
        ("cudaStreamWaitEvent", Role.STREAM_WAIT),
    ],
)
def test_roles(name, role):
    assert role_of(name) == role


def test_only_listed_variables_with_plain_values_pass():
    given = {"AWS_SECRET": "x", "NCCL_ALGO": "Ring", "TF_GPU_ALLOCATOR": "/home/someone/x"}
    assert allowed_variables(given.items()) == {"NCCL_ALGO": "Ring", "TF_GPU_ALLOCATOR": "(withheld)"}
