import pytest

import traceanalyzer
from tests.handmade import GEMM, Driven, check, reported
from tests.phased import server


def solver(lengths):
    job = Driven()
    for length in lengths:
        job.range("step", job.now, job.now + 16)
        job.launch(GEMM, length, blocks=500)
        job.launch("update", length // 4, blocks=500)
        job.sync()
    return traceanalyzer.analyze(job.trace())


def test_a_slow_stretch_that_passes_is_jitter_and_no_drift():
    result = solver([1000] * 50 + [2400] * 20 + [1000] * 51)
    assert reported(result)["step-jitter"].summary.startswith("20 of 120 steps, in 1 stretch, took 3.0")
    assert check(result, "drift").status == "passed"


def test_work_that_shrinks_for_good_is_no_tail():
    result = solver([1000 + 3000 * 0.9**step // 1 for step in range(120)])
    assert check(result, "step-jitter").status == "passed"


def test_the_usual_step_is_a_fast_one_where_nearly_half_are_slow():
    finding = reported(solver([1000, 1010, 1900, 5000, 5000] * 20 + [1000]))["step-jitter"]
    assert "against the usual 1.2" in finding.summary


@pytest.mark.parametrize("slow", [range(100, 112), range(0, 12), range(7, 400, 33)], ids=["stretch", "start", "alone"])
def test_a_servers_heavy_tail_is_a_finding_though_the_mean_hardly_moves(slow):
    result = traceanalyzer.analyze(server([8] * 400, stalls=dict.fromkeys(slow, 1300)).trace())
    finding = reported(result)["step-jitter"]
    assert result.steps.p99_ns > 2 * result.steps.median_ns
    assert (finding.severity, finding.share < 0.04) == ("medium", True)


def test_a_slow_token_is_found_in_a_batch_of_any_size():
    batches = [size for size in range(2, 42) for _ in range(5)]
    assert "step-jitter" not in reported(traceanalyzer.analyze(server(batches).trace()))
    stalled = server(batches, stalls=dict.fromkeys((22, 63, 111, 152), 9000))
    assert reported(traceanalyzer.analyze(stalled.trace()))["step-jitter"].summary.startswith("4 of ")
