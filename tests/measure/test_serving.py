import pytest

import traceanalyzer
from tests.handmade import GEMM, Hand
from tests.phased import server, serving
from tests.programs import Torch
from traceanalyzer.wording.regions import rate
from traceanalyzer.wording.serving import latency_text


def test_the_time_between_tokens_includes_the_prefills_that_interrupt():
    result = traceanalyzer.analyze(server([8] * 20 + [None, *[8] * 20] * 4).trace(), phase="decode")
    latency, decode = result.latency, result.steps
    assert (latency.prefill.count, latency.interruptions) == (4, 4)
    assert latency.between_tokens.median_ns == decode.median_ns == decode.p99_ns
    assert latency.between_tokens.p99_ns == latency.prefill.median_ns + decode.median_ns
    assert latency_text(latency).endswith(
        "at p99. A prefill delayed the next token 4 times. The figures include such delays, but not time in the "
        "request queue."
    )
    assert result.to_dict()["latency"]["between_tokens"]["p99_ns"] == latency.between_tokens.p99_ns


def test_a_prefill_interrupts_nobody_in_a_batch_of_one():
    latency = traceanalyzer.analyze(server([None, *[1] * 20] * 4).trace()).latency
    assert latency.interruptions == 0 and latency.between_tokens.max_ns < 0.1 * latency.prefill.median_ns


def test_without_an_engine_prefills_are_left_out_and_the_reader_is_told():
    latency = traceanalyzer.analyze(serving().trace()).latency
    assert latency.interruptions is None and latency.between_tokens.max_ns < 0.1 * latency.prefill.median_ns
    assert "The time between tokens leaves out prefills." in latency_text(latency)


def test_training_has_percentiles_but_no_latency(fixtures):
    result = traceanalyzer.analyze(fixtures / "synthetic-gpu-waits.sqlite")
    steps = result.steps
    assert result.latency is None and steps.median_ns < steps.p95_ns < steps.p99_ns < steps.max_ns


@pytest.mark.parametrize(("rows", "length", "peak"), [(1, 80, "memory bandwidth"), (8192, 2000, "of peak")])
def test_the_rate_is_given_against_the_peak_that_limits_the_products(rows, length, peak, tmp_path):
    torch = Torch()
    for _ in torch.steps():
        with torch.op("aten::mm", [rows, 8192], [8192, 8192]):
            torch.kernel(length)
        torch.sync()
        torch.now += length
    result = torch.analyze(tmp_path)
    moved = 2 * (8192 * 8192 + 2 * rows * 8192)
    assert result.efficiency.bytes_per_s == pytest.approx(moved / result.steps.mean_ns * 1e9)
    assert result.efficiency.of_bandwidth == pytest.approx(result.efficiency.bytes_per_s / 3.35e12, rel=0.01)
    assert peak in rate(result.efficiency)


@pytest.mark.filterwarnings("error")
def test_a_step_of_no_length_has_no_rate_of_tokens():
    hand = Hand().kernel(GEMM, 10, 10, (2, 7)).range("step[EXTEND bs=1 toks=9]", 1, 15)
    assert {phase.tokens_per_s for phase in traceanalyzer.analyze(hand.trace()).phases} == {None}
