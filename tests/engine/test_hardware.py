"""The means of the GPU's counters, and what the verdict makes of them."""

from dataclasses import replace

import numpy as np
import pytest

import traceanalyzer
from tests.counters import GPU, loop, sampled
from tests.handmade import GEMM

UNKNOWN = {"sm_active": None, "tensor_active": None, "dram": None}


def shares(sm=1.0, tensor=0.0, read=0.1, write=0.1):
    return {"sm_active": sm, "tensor_active": tensor, "dram_read": read, "dram_write": write}


def added(hand, **counters):
    """The sentences that the counters add to the verdict."""
    without, result = (traceanalyzer.analyze(trace) for trace in (hand.trace(), sampled(hand.trace(), **counters)))
    assert result.verdict.bound == without.verdict.bound
    return " ".join(sentence for sentence in result.verdict.sentences if sentence not in without.verdict.sentences)


def test_means_are_over_the_judged_steps_only():
    # Steps run from 1,000 to 10,000 µs; the last kernel has no next start, so it is not judged.
    sm = np.r_[np.ones(10), np.tile([0.2, 0.6], 45), np.ones(20)]
    trace = sampled(loop().trace(), 0, 12_000, sm_active=sm, dram_read=0.5, dram_write=0.25)
    assert traceanalyzer.analyze(trace).to_dict()["gpu_metrics"] == {
        "sm_active": 0.4,
        "tensor_active": None,
        "dram": 0.75,
    }


@pytest.mark.parametrize("sampling", [{"end": 4000}, {"period": 5000}, {"start": 20_000, "end": 30_000}])
def test_too_few_samples_give_no_mean(sampling):
    trace = sampled(loop().trace(), **sampling, **shares(read=0.8))
    assert traceanalyzer.analyze(trace).to_dict()["gpu_metrics"] == UNKNOWN


@pytest.mark.parametrize(
    ("counters", "says"),
    [
        (shares(read=0.55, write=0.26), "bandwidth is the limit, at 81% of its peak"),
        (shares(tensor=0.88, read=0.62), "tensor cores are the limit: they are active for 88%"),
        (shares(sm=0.18), "are 20% active while kernels run"),
    ],
)
def test_the_verdict_names_the_part_that_limits(counters, says):
    assert says in added(loop(busy=900) if counters["sm_active"] < 1 else loop(), **counters)


def test_middling_counters_say_nothing():
    assert not added(loop(), **shares(sm=0.5, tensor=0.6, read=0.4, write=0.2))


def test_an_idle_gpu_s_inactive_sms_say_nothing():
    assert not added(loop(busy=200), **shares(sm=0.05))


def test_activity_beyond_the_job_s_own_kernels_is_another_process_s():
    assert "bandwidth" in added(loop(busy=850), **shares(sm=0.85, read=0.7))
    assert not added(loop(busy=850), **shares(sm=1, read=0.7))


def test_counters_of_a_shared_gpu_say_nothing():
    assert not added(loop().kernel(GEMM, 2000, 2100, process=5), **shares(read=0.8))


@pytest.mark.parametrize(
    "part", [{"name": "NVIDIA A100-SXM4-40GB MIG 1g.5gb"}, {"context_sm_count": 16}, {"sm_count": 14}]
)
def test_a_job_with_a_part_of_the_gpu_cannot_fill_the_rest(part):
    assert not added(loop(gpu=replace(GPU, **part)), **shares(sm=0.14))


def test_a_real_vector_addition_is_limited_by_bandwidth(corpus):
    result = traceanalyzer.analyze(corpus / "nsys/vecadd-a100-memory-bound-gpu-metrics.sqlite")
    assert "bandwidth is the limit, at 81%" in result.verdict.text
