"""Expected gains, and the plan that puts fixes in order."""

import pytest

import traceanalyzer
from tests.handmade import GEMM, SGEMM, Driven
from traceanalyzer.measure.replay.fix import Fix

USERS_RULE = """
from traceanalyzer.rulekit import Fix, Problem

TITLE = "Slow products"

def check(profile, thresholds):
    products = profile.kernels(lambda kernel: kernel.category == "gemm")
    return Problem("They are slow.", 1.0, Fix(ops=0.2 * products), Fix(ops=0.6 * products))
"""


def job(product, stall_us=0, launch_us=0, length=1000):
    hand = Driven(framework="pytorch")
    for step in range(8):
        start = hand.now
        hand.now += stall_us
        hand.feed(10)
        for _ in range(10):
            hand.now += launch_us
            hand.launch(product, length)
        hand.sync()
        hand.range(f"step {step}", start, hand.now)
    return hand


def test_a_fix_that_another_hides_comes_second_with_the_time_after_each():
    result = traceanalyzer.analyze(job(SGEMM, stall_us=500_000).trace())
    assert [finding.rule for finding in result.findings] == ["input-stall"]
    first, second = result.to_dict()["plan"]
    assert (first["rule"], second["rule"]) == ("input-stall", "fp32-fallback")
    assert first["before_ns"] == pytest.approx(510e6, rel=0.01)
    assert first["after_ns"] == second["before_ns"] == first["before_ns"] - result.findings[0].saving.expected_ns
    # What is left of the stall stays, and most of the 10 ms of products goes.
    assert second["before_ns"] - second["after_ns"] == pytest.approx(8.5e6, rel=0.1)
    assert "Speed up the input: from 510 ms to" in result.to_markdown()


def test_a_job_without_findings_has_no_plan():
    assert traceanalyzer.analyze(job(GEMM).trace()).plan == ()


def test_a_rule_that_states_only_least_and_most_gets_an_expected_gain_and_a_step(tmp_path):
    (tmp_path / "mine.py").write_text(USERS_RULE)
    data = traceanalyzer.analyze(job(GEMM).trace(), config=traceanalyzer.Config(rule_dirs=(tmp_path,))).to_dict()
    (finding,) = data["findings"]
    assert finding["expected"] == pytest.approx(sum(finding["saving"]) / 2) == pytest.approx(0.4, abs=0.01)
    assert data["plan"][0]["action"] == "fix “Slow products”"


@pytest.mark.parametrize(("launch_us", "left_us"), [(2, 5000), (392, 8000)], ids=["host ahead", "host behind"])
def test_added_launch_time_costs_only_where_the_host_becomes_the_limit(launch_us, left_us):
    scope = job(GEMM, launch_us=launch_us).scope()
    gain = scope.best_gain(Fix(ops=0.5 * scope.matrix_kernels, launches=-1.0))
    last_kernel_us = 500 * (left_us > 5000)
    assert scope.step_ns * (1 - gain) == pytest.approx((left_us + last_kernel_us) * 1000, rel=0.03)


def test_added_kernel_time_is_set_against_what_is_removed():
    scope = job(GEMM).scope()
    odd = scope.matrix_kernels.cumsum() % 2 == 1
    gain = scope.best_gain(Fix(ops=scope.matrix_kernels * (0.8 * odd - 0.2)))
    assert gain == pytest.approx((0.6 - 0.2) / 2, abs=0.01)
