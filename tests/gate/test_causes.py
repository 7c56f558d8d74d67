import io
import re
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.console import Console

from fixtures.simulator import MB, MS, Copy, Kernel, Loader, NextBatch, item, scenarios, simulate
from tests.gate.jobs import CONV, GEMM, NORM, SOFTMAX, STEP, adds_up, changed, summary, trace, versus
from traceanalyzer import compare, gate
from traceanalyzer.render.comparison.terminal import print_comparison
from traceanalyzer.trace import Kind
from traceanalyzer.wording.comparison.remarks import TEMPLATES

WINOGRAD = "ampere_scudnn_winograd_128x128_ldg1_ldg4_relu_tile148t_nt_v1"


@pytest.mark.parametrize(
    ("step", "name", "category", "kind", "delta_ms"),
    [
        (changed(GEMM, ns=4 * MS), GEMM, "gemm", "slower", 1),
        (changed(GEMM, ns=2 * MS), GEMM, "gemm", "faster", -1),
        ((*STEP, Kernel("check_nan", MS)), "check_nan", "unknown", "added", 1),
        (STEP[:2] + STEP[3:], NORM, "norm", "removed", -1),
        ((*STEP, STEP[3]), GEMM, "gemm", "more-calls", 3),
        (changed(CONV, to=WINOGRAD, ns=5.4 * MS), WINOGRAD, "conv", "replaced", 1.4),
        ((Copy(35 * MB), *STEP[1:]), "copies to the GPU", "htod", "slower", 1),
    ],
)
def test_the_first_cause_is_what_changed(step, name, category, kind, delta_ms):
    found = versus(step)
    first = found.causes[0]
    assert (first.name, first.category, first.kind) == (name, category, kind)
    assert first.delta_ns == pytest.approx(delta_ms * MS, rel=0.02)
    assert adds_up(found)


def test_idle_time_has_its_cause_and_its_finding():
    found = versus((NextBatch(), *STEP, item()), loader=Loader(8 * MS))
    assert (found.causes[0].category, found.causes[0].bucket) == ("idle", "idle_input")
    assert ("input-stall", "appeared") in [(finding.rule, finding.change) for finding in found.findings]
    back = compare(trace((NextBatch(), *STEP, item()), loader=Loader(8 * MS)), trace())
    assert ("input-stall", "went") in [(finding.rule, finding.change) for finding in back.findings]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("scale(int *, int)", "scale(unsigned int *, int)"),
        ("void scale<(int)4, float>(T2 *)", "_Z5scaleILi4EfEvPT0_"),
        ("void scale<4, float>(float*)", "void scale<8, float>(float*)"),
        ("triton_poi_fused_add_mul_12", "triton_poi_fused_add_mul_15"),
    ],
)
def test_another_spelling_is_the_same_kernel(before, after):
    found = compare(trace((*STEP, Kernel(before, MS))), trace((*STEP, Kernel(after, 2 * MS)), seed=2))
    assert found.causes[0].kind == "slower"
    assert {cause.kind for cause in found.causes}.isdisjoint({"added", "removed", "replaced"})


def layers(convolutions, lengths_ms):
    between = [Kernel(f"stage_{letter}", 0.2 * MS) for letter in "abcdefgh"]
    return tuple(
        kernel
        for index, (name, ms) in enumerate(zip(convolutions, lengths_ms, strict=True))
        for kernel in (Kernel(name, ms * MS), *between[2 * index : 2 * index + 2], Kernel(NORM, 0.1 * MS))
    )


@pytest.mark.parametrize("turn", [0, 5])
def test_replacements_pair_by_place_even_where_times_mislead_and_steps_start_elsewhere(turn):
    old = [f"volta_scudnn_128x{size}_relu_small_nn_v1" for size in (16, 32, 64, 128)]
    new = [f"volta_scudnn_winograd_{size}x128_ldg1_ldg4_tile148t_nt_v1" for size in (16, 32, 64, 128)]
    step = layers(new, (4, 3, 2, 1.5))
    found = compare(trace(layers(old, (1, 2, 3, 4))), trace(step[turn:] + step[:turn], seed=2))
    pairs = {cause.replaces: cause.name for cause in found.causes if cause.kind == "replaced"}
    assert pairs == dict(zip(old, new, strict=True))


def test_an_upgrade_that_moves_some_layers_to_another_algorithm(fixtures):
    found = compare(*(fixtures / f"synthetic-upgrade-{side}.sqlite" for side in ("before", "after")), threshold=1)
    assert (found.verdict, found.change) == ("regression", pytest.approx(0.021, abs=0.002))
    assert [(cause.category, cause.kind) for cause in found.causes[:2]] == [("conv", "replaced")] * 2
    assert sum(cause.delta_ns for cause in found.causes[:2]) == pytest.approx(0.021 * found.baseline.value_ns, rel=0.1)
    assert [difference.name for difference in found.environment] == ["CUDA", "cuDNN", "TF_AUTOTUNE_THRESHOLD"]
    assert adds_up(found)


def test_only_listed_variables_differ():
    variables = (("NCCL_ALGO", "Tree"), ("HF_TOKEN", "hunter2"))
    found = versus(STEP, environment=variables)
    assert [(d.name, d.baseline, d.candidate) for d in found.environment] == [("NCCL_ALGO", None, "Tree")]


def test_what_one_side_does_not_record_is_no_difference():
    assert compare(summary({GEMM: (10, 30)}), trace(environment=(("NCCL_ALGO", "Tree"),))).environment == ()


@pytest.mark.parametrize("rule", sorted(scenarios.FIXABLE))
def test_undoing_each_fix_is_a_regression_whose_causes_add_up(rule):
    case = scenarios.SCENARIOS[rule](1)
    fixed, broken = (simulate(replace(job, steps=12), 1) for job in (case.fixed, case.job))
    found = compare(fixed.to_trace(), broken.to_trace(), threshold=0.5)
    assert found.change == pytest.approx(broken.truth.mean_step_ns / fixed.truth.mean_step_ns - 1, rel=0.15)
    assert not found.passed
    assert adds_up(found)


NAMES = [GEMM, CONV, WINOGRAD, NORM, SOFTMAX, "scale(int)", "scale(float)", "void scale<4>()", Kind.HTOD, Kind.GRAPH]
SUMMARIES = st.dictionaries(st.sampled_from(NAMES), st.tuples(st.integers(1, 64), st.floats(0.001, 1e4)), min_size=1)


@given(st.lists(SUMMARIES, min_size=1, max_size=2), SUMMARIES)
def test_causes_add_up_for_any_summaries(before, after):
    found = compare([summary(rows) for rows in before], summary(after), force=True)
    assert adds_up(found)
    assert all(cause.baseline_ns >= 0 and cause.candidate_ns >= 0 for cause in found.causes)


BF16_GEMM = "ampere_bf16_s16816gemm_bf16_128x128_ldg8_f2f_stages_64x3_tn"
FUNCTORS = [
    f"{verb}{noun}Functor" for verb in ("Add", "Mul", "Div", "Pow", "Sub") for noun in ("Left", "Right", "Self")
]
EAGER = tuple(
    Kernel(f"void at::native::vectorized_elementwise_kernel<4, {it}<float>>(int)", 0.2 * MS) for it in FUNCTORS
)
COMPILED = (Kernel("triton_poi_fused_add_mul_0", 0.3 * MS), Kernel("triton_per_fused_pow_sum_1", 0.2 * MS))


@pytest.mark.parametrize(
    ("before", "after", "said"),
    [
        ((STEP[3], STEP[2]), (Kernel(BF16_GEMM, MS), STEP[2]), "Matrix work went from fp32 to bf16."),
        (STEP, changed(CONV, to=WINOGRAD, ns=5.4 * MS), "Convolutions now use different algorithms."),
        (
            (STEP[3], *EAGER),
            (STEP[3], *COMPILED),
            "Compiled kernels replace elementwise ones: 2 calls instead of 15.",
        ),
        ((STEP[3], *COMPILED), (STEP[3], *EAGER), "Uncompiled kernels replace the compiled ones"),
        (STEP, changed(GEMM, ns=4 * MS), "Most of the change is in matrix multiply."),
        (
            STEP[1:],
            tuple(replace(it, ns=1.1 * it.ns) for it in STEP[1:]),
            "All kinds of kernels changed by a similar factor",
        ),
        ((*STEP[1:3] * 4, *STEP[3:]), (*STEP[1:3] * 6, *STEP[3:]), "now runs 6 times instead of 4."),
    ],
)
def test_the_verdict_says_what_changed(before, after, said):
    found = compare(trace(before), trace(after, seed=2))
    assert said in found.text
    assert adds_up(found)


def test_compiling_is_one_cause():
    first = compare(trace((STEP[3], *EAGER)), trace((STEP[3], *COMPILED), seed=2)).causes[0]
    assert (first.category, first.delta_ns) == ("elementwise", pytest.approx(-2.5 * MS, rel=0.01))


def test_noise_gets_no_table_of_causes():
    found = versus(STEP)
    assert found.causes and "By category" not in found.to_markdown() and "What changed" not in found.to_html()


def test_faster_steps_that_are_needed_more_often_say_so():
    found = compare(trace(), trace(changed(GEMM, ns=2 * MS), seed=2, steps=30))
    assert found.passed and "whole capture changed in the opposite direction" in found.warnings[0]


def test_every_remark_of_the_gate_has_a_sentence_and_the_reverse():
    source = "".join(path.read_text(encoding="utf-8") for path in Path(gate.__file__).parent.rglob("*.py"))
    assert set(re.findall(r'remark\(\s*"([a-z-]+)"', source)) <= TEMPLATES.keys()
    assert [topic for topic in TEMPLATES if f'"{topic}"' not in source] == []


def test_the_terminal_says_what_the_percentages_are_of_and_sums_up_several_categories():
    def printed(step):
        print_comparison(versus(step), console := Console(file=io.StringIO(), width=100))
        return console.file.getvalue()

    text = printed((*STEP, Kernel(GEMM, 2 * MS)))
    before = re.search(r"Step time: ([\d.]+ ms) →", text)[1]
    assert f"Causes of the change per step. Each percentage is a share of the baseline's {before}." in text
    assert "Totals by category" not in text
    text = printed((*STEP, Kernel(GEMM, 2 * MS), Kernel(NORM, 1 * MS)))
    assert re.search(r"Totals by category: matrix multiply \+[\d.]+ ms, normalisation \+", text)
