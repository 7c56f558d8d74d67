import pytest

from tests.handmade import check, reported
from tests.programs import H100, HOPPER_GEMM, Torch

AMPERE_GEMM = "ampere_bf16_s16816gemm_bf16_128x128_ldg8_f2f_stages_32x5_tn"


def products(m, k, n, length, kernel=HOPPER_GEMM, blocks=528):
    torch = Torch()
    for _ in torch.steps():
        for _ in range(4):
            with torch.op("aten::mm", [m, k], [k, n]):
                torch.kernel(length, kernel, blocks)
    return torch


@pytest.mark.parametrize(
    ("job", "cause", "advice"),
    [
        ((4096, 768, 50257, 2000), "50257 is not a multiple of 8", "to 50264"),
        ((256, 65536, 256, 400, HOPPER_GEMM, 4), "4 tiles for 132 SMs", "larger batch"),
        ((4096, 4096, 4096, 600, AMPERE_GEMM), "older GPU (sm_80)", "kernels for this GPU"),
        ((4097, 4096, 4096, 600), "peak rate.", "show no cause"),  # the number of rows needs no alignment
    ],
)
def test_a_slow_product_is_found_with_its_cause(tmp_path, job, cause, advice):
    finding = reported(products(*job).analyze(tmp_path))["slow-matmul"]
    assert cause in finding.summary and advice in finding.advice[0].text
    assert finding.where[0].name == "aten::mm"


def test_the_build_is_not_blamed_where_sizes_explain_an_old_kernel_or_new_ones_run_too(tmp_path):
    finding = reported(products(4096, 768, 50257, 2000, AMPERE_GEMM).analyze(tmp_path))["slow-matmul"]
    assert [advice.text.split()[0] for advice in finding.advice] == ["Pad"]
    torch = products(4096, 4096, 4096, 600, AMPERE_GEMM)
    torch.kernel(10, HOPPER_GEMM)
    assert "has newer kernels" in reported(torch.analyze(tmp_path))["slow-matmul"].advice[0].text


def test_the_saving_ends_at_a_rate_that_can_be_reached(tmp_path):
    finding = reported(products(4096, 4096, 4096, 600).analyze(tmp_path))["slow-matmul"]
    reachable_us = 2 * 4096**3 / (0.7 * 989e6)
    assert (finding.saving.low, finding.saving.high) == pytest.approx((0, 1 - reachable_us / 600), abs=0.03)


@pytest.mark.parametrize(
    "job",
    [(1, 8192, 28672, 160), (4096, 4096, 4096, 200), (64, 64, 64, 20)],
    ids=["decoding at full bandwidth", "near the peak", "brief"],
)
def test_near_misses(tmp_path, job):
    assert check(products(*job).analyze(tmp_path), "slow-matmul").status == "passed"


def test_without_the_gpus_limits_it_does_not_guess(tmp_path):
    result = products(4096, 4096, 4096, 600).analyze(tmp_path, H100 | {"name": "Unheard of"})
    assert check(result, "slow-matmul").status == "skipped"
