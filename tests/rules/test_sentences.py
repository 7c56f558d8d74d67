"""Sentences read well at extreme values, agree with the verdict's figures, and use the GPU vendor's words."""

import json
import re

import pytest

import traceanalyzer
from tests.engine.test_agreement import ranks
from tests.handmade import A100, GEMM, RELU, SGEMM, Hand, check, reported, summary
from traceanalyzer.readers.text.notices import about_flaws
from traceanalyzer.readers.text.sheets import Flaws
from traceanalyzer.trace import Gpu
from traceanalyzer.wording import amounts

MI300X = Gpu("AMD Instinct MI300X", sm_count=304)
ABSURD_SHARE = re.compile(r"(?:[Oo]nly|at least|about) (?:0%|<0\.1%|100)|(?<![\d.])0% at most|100\.0%")


def all_text(result):
    return json.dumps(result.to_dict(), ensure_ascii=False)


@pytest.mark.parametrize(("share", "text"), [(0, "none"), (0.0001, "under 0.1%"), (0.004, "only 0.4%")])
def test_only_never_stands_before_nothing(share, text):
    assert amounts.only(share) == text


@pytest.mark.parametrize(("saving", "text"), [(0, "nothing"), (0.004, "nothing"), (0.12, "12% at most")])
def test_a_saving_of_nothing_has_no_upper_bound(saving, text):
    assert amounts.at_most(saving) == text


def test_ranks_that_never_wait_get_no_share_of_zero():
    result = traceanalyzer.analyze(ranks(transfer_us=30_000))
    assert "almost no waiting for the last rank to arrive" in result.verdict.text
    assert ABSURD_SHARE.findall(all_text(result)) == []


def test_small_grids_that_are_all_too_short_get_no_share_of_zero():
    hand = Hand(gpu=A100)
    for at in range(0, 200, 10):
        hand.kernel(RELU, at + 3, at + 13, (at, at + 2), blocks=2)
    assert (
        "could gain from more blocks take none of" in check(traceanalyzer.analyze(hand.trace()), "small-grids").reason
    )


@pytest.mark.parametrize(("listed_ns", "amount"), [(0, "nearly all"), (3000, "25%")])
def test_a_table_that_lacks_all_its_rows_does_not_lack_about_100_percent(listed_ns, amount):
    (notice,) = about_flaws(Flaws(cut_tables=1, missing_ns=1000), listed_ns, is_timeline=False, is_pytorch=True)
    assert f"they hold {amount} of the GPU time" in notice.text


def allocating(host_work_us):
    """Steps with a kernel of 1 ms, an allocation of 7 ms, and then other work on the host."""
    hand, step_us = Hand(), 8040 + host_work_us
    for at in range(0, 10 * step_us, step_us):
        hand.kernel(GEMM, at + 20, at + 1020, (at, at + 15)).call("cudaMalloc", at + 1020, at + 8020)
    return traceanalyzer.analyze(hand.trace())


def idle_percent(sentence):
    return int(re.search(r"idle [a-z ]*for (\d+)%", sentence)[1])


def test_the_verdict_and_the_finding_give_one_figure_for_the_same_idle_time():
    result = allocating(host_work_us=0)
    assert idle_percent(result.verdict.text) == idle_percent(reported(result)["allocator-churn"].summary) == 87
    assert "of each step while memory is allocated" in result.verdict.text


def test_a_verdict_whose_figure_covers_more_than_the_named_cause_says_mostly():
    result = allocating(host_work_us=180)
    assert idle_percent(result.verdict.text) > idle_percent(reported(result)["allocator-churn"].summary)
    assert "of each step, mostly while memory is allocated" in result.verdict.text


def test_a_cost_beyond_the_idle_time_is_named_as_a_cost():
    assert amounts.wider_cost(0.87, 0.88) == ""
    assert amounts.wider_cost(0.4, 0.6).endswith("the calls cost 60%.")


def small_grids_in_fp32(gpu):
    hand = Hand(gpu=gpu, framework="pytorch")
    for at in range(0, 20_000, 1000):
        hand.kernel(SGEMM, at + 10, at + 1000, (at, at + 5), blocks=8)
    return hand.trace()


def partly_in_16_bits(gpu):
    return summary((SGEMM, 9, 500), (GEMM, 9, 900), (RELU, 9, 900), gpu=gpu)


@pytest.mark.parametrize(
    ("trace_on", "nvidia", "amd"),
    [(small_grids_in_fp32, "108 SMs", "304 compute units"), (partly_in_16_bits, "on tensor cores", "on matrix cores")],
)
def test_the_parts_of_a_gpu_have_their_vendors_names(trace_on, nvidia, amd):
    assert nvidia in traceanalyzer.analyze(trace_on(A100)).to_markdown()
    result = traceanalyzer.analyze(trace_on(MI300X))
    assert amd in result.to_markdown() and "fp32-fallback" in reported(result)
    assert re.findall(r".{0,40}(?:\bSMs?\b|[Tt]ensor[ -]core|cuBLAS|cuDNN).{0,40}", all_text(result)) == []
    assert re.findall(r".{0,40}(?:\bSMs\b|[Tt]ensor cores).{0,40}", result.to_html()) == []
