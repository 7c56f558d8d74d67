"""Each phase gets its own verdict, and no time goes unaccounted for."""

import numpy as np
import pytest
from msgspec.structs import replace

from benchmarks.gate_digests import digest
from fixtures.simulator import MS, Kernel, Outliers, Warmup
from tests.gate.jobs import BODY, STEP, adds_up, trace, versus
from tests.gate.phased_jobs import serving, training
from tests.phased import sleeping_server
from traceanalyzer import Baseline, Config, InputError, analyze, baseline, compare
from traceanalyzer.api.comparison import comparison_of


def phase(found, kind):
    return next(phase for phase in found.phases if phase.kind == kind)


def budget(before, after, **table):
    return compare(before, after, threshold=500, config=Config(gate={"budgets": [table]})).budgets[1]


def test_slower_decoding_among_unchanged_prefills():
    found = compare(serving(), serving(decode=1.25, seed=2))
    assert (found.verdict, found.phase, found.exit_code) == ("regression", "decode", 1)
    assert found.change == phase(found, "decode").change == pytest.approx(0.21, abs=0.01)
    assert phase(found, "prefill").verdict == "within-limit"
    assert found.text.startswith("Step time in decoding")
    assert adds_up(found)


def test_a_gain_in_one_phase_does_not_hide_a_loss_in_another():
    found = compare(serving(), serving(prefill=0.5, decode=1.25, seed=2))
    assert (found.verdict, found.phase, phase(found, "prefill").verdict) == ("regression", "decode", "improvement")


@pytest.mark.parametrize(
    "mix",
    [
        {"prompts": (2048,) * 5 + (1024,), "batches": (16, 16, 16, 8)},
        {"prompts": (1100, 1300, 1500, 1700, 1900, 2000), "batches": (10, 12, 14)},
        {"tokens": 60},  # decoding becomes the main phase
    ],
)
def test_another_mix_of_requests_is_no_regression_and_hides_none(mix):
    same = compare(serving(), serving(**mix, seed=2))
    assert same.passed
    assert all(abs(phase(same, kind).change) < 0.01 for kind in ("prefill", "decode"))
    slower = compare(serving(), serving(**mix, prefill=1.1, seed=2))
    assert (slower.verdict, slower.phase, slower.change) == ("regression", "prefill", pytest.approx(0.1, abs=0.01))


@pytest.mark.parametrize("prompts", [(1024, 2048, 8192) * 2, (8192,) * 6])
def test_steps_of_sizes_that_the_baseline_lacks_neither_fail_nor_pass(prompts):
    found = compare(serving(), serving(prompts, seed=2))
    assert found.exit_code == 3
    assert "size" in found.text


def test_the_phases_add_up_to_both_spans():
    sides = training(validation=10), training(30, checkpoint=20_000, seed=2)
    found = compare(*sides)
    totals = sum(own.baseline_ns for own in found.phases), sum(own.candidate_ns for own in found.phases)
    assert totals == tuple(sum(own.total_ns for own in analyze(side).phases) for side in sides)


def test_slower_validation_fails_unless_it_is_too_small_to_matter():
    found = compare(training(validation=10), training(validation=10, length=240, seed=2))
    assert (found.verdict, found.phase, phase(found, "train").verdict) == ("regression", "eval", "within-limit")

    def with_small_phase(factor):
        noise = np.random.default_rng(round(factor * 10)).normal(1, 0.001, 40)
        return [digest({"train": 100 * MS * noise[:30], "eval": factor * 5 * MS * noise[30:]})]

    small = comparison_of(with_small_phase(1), with_small_phase(1.5))
    assert (small.passed, phase(small, "eval").verdict, phase(small, "eval").decides) == (True, "regression", False)
    assert comparison_of(with_small_phase(1), with_small_phase(4)).exit_code == 1


def test_more_phases_need_more_evidence():
    def sides(kinds):
        noise = np.random.default_rng(0).normal(1, 0.05, (2, 30))
        noise /= noise.mean(axis=1, keepdims=True)
        quiet = {kind: np.full(30, 10.0 * MS) for kind in kinds}
        return [[digest({"train": 10 * MS * own, **quiet})] for own in noise * [[1], [1.04]]]

    alone, among = comparison_of(*sides(())), comparison_of(*sides(("eval", "loop", "decode", "prefill")))
    assert (alone.verdict, among.verdict, among.interval) == ("regression", "inconclusive", alone.interval)


@pytest.mark.parametrize(("kind", "work"), [("eval", {"validation": 10}), ("checkpoint", {"checkpoint": 20_000})])
def test_a_phase_that_is_new_gone_or_more_frequent_is_a_change_in_cost(kind, work):
    without, usual, frequent = training(48), training(48, **work, seed=2), training(48, every=4, **work, seed=3)
    for before, after, word in ((without, usual, "new"), (usual, frequent, "more frequent")):
        found = compare(before, after)
        spans = [sum(own.total_ns for own in analyze(side).phases) for side in (before, after)]
        assert (found.verdict, found.phase) == ("regression", kind)
        assert found.change == pytest.approx(spans[1] / spans[0] - 1, abs=0.02)
        assert word in found.text
        assert adds_up(found)
    gone = compare(usual, without)
    assert (gone.passed, phase(gone, kind).verdict) == (True, "improvement")


@pytest.mark.parametrize("steps", [17, 26, 33, 70])
@pytest.mark.parametrize("work", [{"validation": 10}, {"checkpoint": 20_000}])
def test_a_longer_or_shorter_capture_of_the_same_phases_passes(work, steps):
    assert compare(training(40, **work), training(steps, **work, seed=2)).verdict == "within-limit"


def test_a_phase_that_the_baseline_may_have_stopped_short_of_is_not_called_a_regression():
    assert compare(training(20, every=30), training(40, every=30, validation=20, seed=2)).exit_code == 3


def test_work_that_the_baseline_holds_as_no_loop_is_not_surely_new():
    before, after = baseline(training(48, validation=10)), training(24, every=4, validation=10, seed=2)
    main, validation, *rest = before.runs[0].phases
    regrouped = replace(before.runs[0], phases=(main, replace(validation, kind="other", rounds=2), *rest))
    assert compare(Baseline((regrouped,)), after).verdict == "inconclusive"


def test_a_new_phase_that_faster_steps_pay_for_passes():
    found = compare(training(48), training(48, checkpoint=6000, backward=50, seed=2))
    assert (found.verdict, found.phase, phase(found, "checkpoint").decides) == ("improvement", "train", False)


def test_fewer_and_longer_validation_steps_are_no_regression():
    found = compare(training(48, validation=20), training(48, validation=10, length=400, seed=2))
    assert (found.passed, phase(found, "eval").verdict) == (True, "improvement")


def test_slower_checkpoints():
    found = compare(training(48, checkpoint=20_000), training(48, checkpoint=30_000, seed=2))
    assert (found.verdict, found.phase, found.change) == ("regression", "checkpoint", pytest.approx(0.4, abs=0.01))


def test_waiting_for_requests_is_never_judged():
    busy = sleeping_server().trace()
    found = compare(busy, busy)
    assert (phase(found, "waiting").verdict, phase(found, "waiting").change) == (None, None)


@pytest.mark.parametrize("outliers", [Outliers((10,), slowdown=40), Outliers((19,), slowdown=5)])
def test_a_pause_or_a_slow_last_step_never_passes(outliers):
    found = versus(STEP, outliers=outliers)
    assert found.exit_code == 3
    assert "a one-off pause or the last step" in found.text
    assert compare(*(trace(seed=seed, outliers=outliers) for seed in (1, 2))).passed


@pytest.mark.parametrize("slow_steps", [1, 2, 3])
def test_a_candidate_cannot_win_by_having_more_warm_up(slow_steps):
    slow_start = Outliers(tuple(range(slow_steps)), slowdown=3)
    found = versus(STEP, outliers=slow_start)
    assert found.exit_code == 3
    assert "slow only in the candidate" in found.text
    assert compare(*(trace(seed=seed, outliers=slow_start) for seed in (1, 2))).passed


def test_a_slow_start_that_outlasts_warm_up_counts_whole():
    found = versus(STEP, outliers=Outliers(tuple(range(6)), slowdown=2))
    assert (found.verdict, found.change) == ("regression", pytest.approx(0.96 * 6 / 19, abs=0.01))
    assert (found.when.first, found.when.last) == (1, 6)


def test_start_up_is_reported_and_fails_only_under_a_budget():
    before, after = (trace(seed=ms, warmup=Warmup(1, load_ns=ms * MS)) for ms in (10, 30))
    found = compare(before, after)
    assert (found.passed, phase(found, "startup").verdict) == (True, None)
    assert phase(found, "startup").change > 1
    assert found.warnings[0].startswith("Start-up grew")
    assert budget(before, after, phase="startup", threshold=50).status == "broken"
    assert budget(before, after, phase="startup", max_ms=500).status == "passed"


def test_an_unmarked_step_that_runs_its_model_twice_is_one_slow_step():
    step = (*STEP[:-1], *BODY, STEP[-1])
    job = (*STEP * 4, *step, *STEP * 5)
    found = compare(trace(steps=40, markers=False), trace(job, seed=2, steps=4, markers=False))
    assert (found.verdict, found.change) == ("regression", pytest.approx(0.09, abs=0.01))


def test_steps_that_only_run_other_kernels_are_no_new_cost():
    def job(odd):
        other = (STEP[0], *(Kernel(f"other_{n}", 2.375 * MS) for n in range(4)))
        return tuple(action for n in range(30) for action in (other if n in odd else STEP))

    found = compare(*(trace(job(odd), seed=len(odd), steps=1, markers=False) for odd in ((), (5, 13, 17, 26))))
    assert found.verdict != "regression"


def test_budgets_can_name_a_phase():
    sides = serving(), serving(decode=1.25, seed=2)
    assert budget(*sides, phase="decode", threshold=10).status == "broken"
    assert budget(*sides, phase="prefill", threshold=10).status == "passed"
    within = budget(*sides, phase="decode", category="gemm", threshold=10)
    assert (within.name, within.candidate / within.baseline) == ("category gemm in phase decode", pytest.approx(1.25))
    assert budget(*sides, phase="eval", threshold=10).status == "unknown"
    assert budget(training(), training(checkpoint=20_000), phase="checkpoint", max_ms=0).status == "broken"
    with pytest.raises(InputError, match="phase must be one of"):
        budget(*sides, phase="decoding", threshold=10)


def test_the_region_that_grew_is_named_by_the_side_that_is_a_trace(tmp_path):
    before, after = training(), training(backward=250, seed=2)
    saved = baseline(before).save(tmp_path / "before.json"), baseline(after).save(tmp_path / "after.json")
    assert "backward pass" not in saved[0].read_text()
    for sides in ((before, after), (saved[0], after), (before, saved[1])):
        region = compare(*sides).region
        assert (region.kind, region.name) == ("range", "backward pass")
        assert region.candidate_ns - region.baseline_ns == pytest.approx(12 * 50_000, rel=0.01)
    assert compare(*saved).region is None
    assert budget(*saved, range="backward pass", threshold=10).status == "broken"


def test_a_renamed_range_is_not_the_region_that_grew():
    assert compare(training(), training(backward=250, part="gradients", seed=2)).region is None


@pytest.mark.parametrize(
    ("table", "status"),
    [
        ({"range": "backward pass", "threshold": 10}, "broken"),
        ({"range": "back*", "threshold": 30}, "passed"),
        ({"range": "backward pass", "phase": "train", "max_ms": 3}, "broken"),
        ({"range": "misspelt", "threshold": 10}, "unknown"),
    ],
)
def test_budgets_can_name_a_range(table, status):
    assert budget(baseline(training()), training(backward=250, seed=2), **table).status == status
