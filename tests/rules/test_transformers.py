"""The rules for transformers, each on a trace that fires it and on near misses."""

import pytest
from rich.console import Console

import traceanalyzer
from tests.handmade import ADAM, GEMM, SGEMM, Driven, check, reported
from tests.programs import Torch
from traceanalyzer.render.terminal import print_report

TF32_GEMM = "cutlass_80_tensorop_s1688gemm_128x128_16x5_tn_align4"
FLASH = "void flash_fwd_kernel<Flash_fwd_kernel_traits<64, 128, 128, 4, false, false, cutlass::bfloat16_t>>(int)"
SOFTMAX = "void at::native::softmax_warp_forward<float, float, float, 9, false>(float*)"
LOSS = "void at::native::nll_loss_forward_reduce_cuda_kernel_2d<float, float, long>(float*)"
SUM = "void at::native::reduce_kernel<512, 1, at::native::ReduceOp<float, at::native::sum_functor<float>>>(int)"


def elementwise(operation):
    return f"void at::native::vectorized_elementwise_kernel<4, at::native::{operation}_kernel_cuda<float>>(int)"


MUL, EXP, DIV, GELU, SQRT, GRADIENT = map(elementwise, ("mul", "exp", "div", "gelu", "sqrt", "gelu_backward"))


def analyzed(kernels_of_step, steps=8, host_us=0, config=None):
    """Each kernel is a name, its microseconds and its blocks."""
    hand = Driven(framework="pytorch")
    for step in range(steps):
        start = hand.now
        for name, length, blocks in kernels_of_step(step) if callable(kernels_of_step) else kernels_of_step:
            hand.now += host_us
            hand.launch(name, length, blocks=blocks)
        hand.sync()
        hand.range(f"step {step}", start, hand.now)
    return traceanalyzer.analyze(hand.trace(), config=config)


def layers(product, length=1000):
    return [(product, length, 500), (GELU, length // 10, 500)] * 10


def test_tf32_products_take_a_little_over_half_their_time_in_16_bits():
    result = analyzed(layers(TF32_GEMM))
    assert [finding.rule for finding in result.findings] == ["mixed-precision"]
    # Half of the products' 91% goes, and casts add 156 TFLOP/s × 6 B / 1555 GB/s / 1500 = 40% of their old time.
    assert result.findings[0].saving.expected == pytest.approx(0.91 * (0.484 - 0.40) + 0.09 * 0.17, abs=0.01)
    assert result.findings[0].saving == next(it.saving for it in result.what_if if it.id == "mixed-precision")


def test_the_what_if_for_16_bits_has_its_caution_wherever_it_is_printed():
    result = analyzed(layers(TF32_GEMM), config=traceanalyzer.Config(disabled=frozenset({"mixed-precision"})))
    terminal = Console(width=200, record=True)
    print_report(result, terminal)
    for output in (terminal.export_text(), result.to_markdown(), result.to_html(), str(result.to_dict()["what_if"])):
        assert "in place of TF32" in output and "16-bit math rounds more" in output


def test_a_job_in_16_bits_is_not_told_to_mix_precision_nor_that_it_is_near_its_limit_without_a_rate():
    result = analyzed(layers(GEMM))
    assert (result.findings, check(result, "mixed-precision").status) == ((), "passed")
    assert (
        "atrix work in 16 bits or fewer takes 91%" in result.verdict.text
        and "near its limit" not in result.verdict.text
    )


def test_on_ordinary_cores_one_of_the_two_precision_rules_leads():
    (finding,) = analyzed(layers(SGEMM)).findings
    assert (finding.rule, [other.rule for other in finding.related]) == ("fp32-fallback", ["mixed-precision"])


def test_autocasts_launches_cost_a_job_that_barely_launches_in_time():
    roomy, tight = (reported(analyzed(layers(SGEMM, 200), host_us=us)).get("fp32-fallback") for us in (0, 35))
    # The host's 20 launches of 43 µs become 40, of a step of 2.2 ms. The kernels alone would take 0.5 ms.
    assert roomy.saving.expected > 0.7
    assert tight.saving.expected == pytest.approx(1 - 40 * 43 / 2260, abs=0.04)


def attention(*between):
    return [(GEMM, 300, 500), (GEMM, 200, 900), *((name, 300, 9000) for name in between), (GEMM, 200, 900)] * 4


@pytest.mark.parametrize("between", [(MUL, SOFTMAX), (MUL, EXP, SUM, DIV)], ids=["library", "by hand"])
def test_a_softmax_between_two_products_is_attention(between):
    finding = reported(analyzed(attention(*between)))["unfused-attention"]
    assert "scaled_dot_product_attention" in finding.advice[0].code
    assert finding.saving.expected == pytest.approx(300 * len(between) / (700 + 300 * len(between)), abs=0.02)


@pytest.mark.parametrize(
    "kernels",
    [attention(FLASH), attention(MUL, GELU), attention(SOFTMAX, LOSS), [(GEMM, 300, 500), (SOFTMAX, 300, 500)]],
    ids=["fused", "no softmax", "a loss", "a classifier's last layer"],
)
def test_near_misses_of_attention(kernels):
    assert check(analyzed(kernels), "unfused-attention").status == "passed"


@pytest.mark.parametrize(("product", "fires"), [("aten::bmm", True), ("aten::mm", False)])
def test_operators_name_the_module_and_rule_out_plain_layers(tmp_path, product, fires):
    torch = Torch()
    for _ in torch.steps():
        for module, operator, kernel in (
            ("Attend", product, GEMM),
            ("Attend", "aten::_softmax", SOFTMAX),
            ("Attend", product, GEMM),
            ("Mlp", "aten::gelu", GELU),
        ):
            with torch.frame(f"nn.Module: {module}_0"), torch.op(operator):
                torch.kernel(400, kernel)
    finding = reported(torch.analyze(tmp_path)).get("unfused-attention")
    assert (finding is not None) == fires
    assert not fires or "Attend" in [place.name for place in finding.where]


def update(sizes):
    return [(name, 40, blocks) for blocks in sizes for name in (MUL, GELU, MUL, SQRT, DIV, EXP)]


TRAINING = [*layers(GEMM, 300), (GRADIENT, 30, 500), (GEMM, 300, 500)]


def test_many_kernels_for_each_parameter_are_an_unfused_optimizer():
    found = reported(analyzed(TRAINING + update([3, 900, 2000] * 6)))
    assert "108 kernels a step (6 for each parameter)" in found["unfused-optimizer"].summary
    assert found["unfused-optimizer"].saving.expected == pytest.approx(0.5 * 4320 / 7950, abs=0.03)
    assert "fusion-candidates" not in found  # compiling the model does not touch it


@pytest.mark.parametrize(
    "kernels",
    [[*TRAINING, (ADAM, 4000, 500)], layers(GEMM, 300) + update([3, 900, 2000] * 6), TRAINING + update([900] * 18)],
    ids=["fused", "no training", "one size"],
)
def test_near_misses_of_the_optimizer(kernels):
    assert check(analyzed(kernels), "unfused-optimizer").status == "passed"


def decoder(tokens, attended):
    layer = [
        (GEMM, 900, 500),
        (MUL, 50, 8 * tokens),
        (SOFTMAX, 20, attended),
        (GELU, 50, 2 * tokens),
        (DIV, 9, attended),
        (EXP, 50, tokens),
    ]
    return layer * 3


def test_grids_that_grow_with_each_token_show_that_there_is_no_cache():
    finding = analyzed(lambda step: decoder(1000 + step, 1000 + step)).findings[0]
    assert finding.rule == "no-kv-cache" and "likely all 1,00" in finding.summary and finding.saving.expected > 0.7


@pytest.mark.parametrize(
    "kernels",
    [lambda step: decoder(1, 1000 + step), lambda step: decoder(1000, 1000), lambda step: decoder(1000 + step**2, 9)],
    ids=["a cache", "a fixed length", "batches sorted by length"],
)
def test_near_misses_of_the_cache(kernels):
    assert check(analyzed(kernels), "no-kv-cache").status == "passed"
