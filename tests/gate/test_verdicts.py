"""The ways in which a gate passes wrongly, or cries wolf."""

from dataclasses import replace

import pytest

from fixtures.simulator import (
    MB,
    MS,
    V100,
    Copy,
    Graph,
    Kernel,
    Loader,
    NextBatch,
    Noise,
    Outliers,
    Straggler,
    Warmup,
    item,
    scenarios,
    simulate,
    simulate_ranks,
    write_nsys,
)
from tests.gate.jobs import ADAM, BODY, CONV, GEMM, JOB, NORM, SOFTMAX, STEP, adds_up, changed, summary, trace, versus
from traceanalyzer import InputError, analyze, compare
from traceanalyzer.trace import Kind, Notice, PageFaults


def warned(found, text):
    return any(text in warning for warning in found.warnings)


def test_two_percent_fails_at_one_and_is_reported_at_three():
    slower = changed(GEMM, ns=3.2 * MS)
    strict, usual = versus(slower, threshold=1), versus(slower)
    assert (strict.verdict, strict.exit_code, strict.metric) == ("regression", 1, "step_time")
    assert strict.interval[0] < 0.0202 < strict.interval[1]
    assert "between runs is not measured" in strict.method
    assert (usual.verdict, usual.exit_code) == ("within-limit", 0)
    assert "2.0% longer" in usual.text
    assert strict == versus(slower, threshold=1)


def test_an_improvement_passes():
    found = versus(changed(GEMM, ns=2 * MS))
    assert (found.verdict, found.exit_code) == ("improvement", 0)


def test_length_and_warm_up_do_not_count():
    found = versus(STEP, threshold=1, steps=70, warmup=Warmup(2, load_ns=50 * MS))
    assert found.verdict == "within-limit"
    assert [warning[:13] for warning in found.warnings] == ["Start-up grew"]


def test_noise_is_inconclusive_and_asks_for_more_steps():
    noise = Noise(step=0.05)
    found = compare(*(trace(seed=seed, steps=12, noise=noise) for seed in (1, 2)), threshold=2)
    assert (found.verdict, found.exit_code, found.needed.of) == ("inconclusive", 3, "steps")
    assert found.needed.count > 12
    assert f"{found.needed.count:,} steady steps" in found.text


def test_work_that_recurs_between_steady_steps_never_passes():
    def interrupted(*at):
        return versus(STEP, steps=30, outliers=Outliers(at, extra=(Kernel("recompute_cache", 12 * MS),) * 4))

    assert not interrupted(4, 11, 16, 24).passed
    assert interrupted(11).verdict == "inconclusive"
    epochs = Outliers((30, 61, 95, 127), extra=(Kernel("validate", 12 * MS),) * 4)
    assert not versus(STEP, steps=140, outliers=epochs).passed


def test_several_runs_measure_the_noise_between_them():
    runs = [trace(seed=seed, noise=Noise(step=0.001, run=0.03)) for seed in range(6)]
    found = compare(runs[:3], runs[3:], threshold=0.5)
    assert (found.verdict, found.resampled, found.needed.of) == ("inconclusive", "runs", "runs")
    assert found.interval[1] - found.interval[0] > 0.04
    assert "3 baseline runs and 1 candidate run" in compare(runs[:3], runs[3]).method


def test_a_run_given_twice_counts_once():
    found = compare([trace(), trace()], [trace(seed=2), trace(seed=2)])
    assert found.resampled == "steps"
    assert warned(found, "more than once")


def test_a_noisy_run_against_itself_passes_with_a_warning():
    noisy = trace(noise=Noise(step=0.2))
    found = compare(noisy, noisy)
    assert (found.verdict, found.change, found.causes) == ("within-limit", 0, ())
    assert warned(found, "same recording")


@pytest.mark.parametrize("steps", [30, 31, 32, 33])
def test_a_stall_every_few_steps_neither_hides_nor_cries_wolf(steps):
    def stalling(batch_ms, seed, steps):
        return trace((NextBatch(), *STEP, item()), seed, steps=steps, loader=Loader(batch_ms * MS, workers=4))

    assert compare(stalling(80, 1, 41), stalling(80, 2, steps)).verdict == "within-limit"
    slower = compare(stalling(80, 1, 41), stalling(88, 2, steps))
    assert (slower.verdict, slower.causes[0].category) == ("regression", "idle")
    assert adds_up(slower)


def test_ranges_against_a_pattern_of_another_size():
    found = compare(trace(STEP * 3), trace(seed=2, markers=False, steps=50))
    assert found.verdict == "within-limit"
    assert warned(found, "0.333× the work")
    slower = compare(trace(STEP * 3), trace(changed(GEMM, ns=4 * MS), seed=2, markers=False, steps=50))
    assert (slower.verdict, slower.change) == ("regression", pytest.approx(0.1, abs=0.01))


@pytest.mark.parametrize("markers", [True, False])
def test_twice_the_kernels_in_a_step_is_a_regression(markers):
    found = compare(trace(markers=markers), trace((STEP[0], *BODY, *BODY, STEP[-1]), seed=2, markers=markers))
    assert (found.verdict, found.causes[0].kind) == ("regression", "more-calls")
    assert found.change == pytest.approx(0.91, abs=0.02)


def test_twice_everything_within_one_marked_step_is_a_regression():
    assert versus(STEP * 2).change == pytest.approx(1, abs=0.01)


def test_twice_the_kernels_for_each_input_never_passes_unmarked():
    sides = (trace((Copy(MB), *BODY * times), seed=times, markers=False) for times in (1, 2))
    assert not compare(*sides).passed


def solver(sweeps, checks, sweep_ms=1.0):
    step = (*[Kernel("sweep", sweep_ms * MS)] * sweeps, Kernel("residual", 2 * MS), Kernel("reduce_max", MS), item())
    return trace(step, seed=sweeps, steps=checks, markers=False)


def test_the_same_work_with_rarer_checks_is_no_regression():
    found = compare(solver(20, 40), solver(40, 20))
    assert (found.verdict, found.change) == ("improvement", pytest.approx(-1.5 / 23, abs=0.01))
    assert compare(solver(20, 40), solver(40, 20, sweep_ms=1.2)).verdict == "regression"
    assert compare(solver(20, 40), solver(40, 40)).verdict == "regression"


def test_equal_windows_do_not_hide_a_slowdown():
    slower = tuple(replace(action, ns=action.ns * 1.25) if isinstance(action, Kernel) else action for action in STEP)
    before, after = trace(steps=40), trace(slower, seed=2, steps=40)
    assert compare(before, after, window="0:0.3").change == pytest.approx(0.24, abs=0.01)


def test_few_steps_keep_their_idle_time_but_do_not_fail_on_it_alone():
    waits = trace((NextBatch(), *STEP, item()), seed=2, steps=2, loader=Loader(30 * MS))
    found = compare(trace(steps=2), waits)
    assert (found.verdict, found.metric, found.interval) == ("inconclusive", "step_time", None)
    assert "no confidence interval" in found.method
    assert "which leaves out idle time" in found.text
    assert compare(trace(steps=2), trace(seed=2, steps=2)).passed
    assert compare(trace(steps=2), waits, metric="gpu_time").passed
    assert compare(trace(steps=2), waits, metric="step_time").verdict == "regression"


def test_a_job_that_stopped_during_start_up_never_passes():
    start_up = (*BODY, Kernel("init_weights", 2 * MS))
    whole, stopped = trace(startup=start_up), trace(start_up, seed=2, steps=1, markers=False)
    for sides in ((whole, stopped), (stopped, whole)):
        assert compare(*sides).verdict != "improvement"
    cut = trace(start_up[:2] + start_up[4:], seed=2, steps=1, markers=False)
    assert compare(whole, cut, force=True).verdict == "inconclusive"


def test_gpu_time_on_request_leaves_idle_time_out():
    waits = trace((NextBatch(), *STEP, item()), seed=2, steps=33, loader=Loader(30 * MS))
    found = compare(trace(), waits, metric="gpu_time")
    assert (found.verdict, found.metric, found.resampled) == ("within-limit", "gpu_time", "steps")


ROWS = {CONV: (300, 900), NORM: (300, 100), GEMM: (100, 300), SOFTMAX: (100, 50), ADAM: (100, 50)}


def times(factor, slower=1.0, rows=ROWS):
    return {name: (calls * factor, ms * factor * slower) for name, (calls, ms) in rows.items()}


@pytest.mark.parametrize("factor", [0.8, 0.97, 2, 10])
def test_more_iterations_are_normalised_and_start_up_is_not(factor):
    start_up = {"init_weights": (7, 200), Kind.HTOD: (13, 150)}
    before = summary(ROWS | start_up)
    found = compare(before, summary(times(factor) | start_up))
    assert (found.verdict, found.change) == ("within-limit", pytest.approx(0, abs=1e-6))
    assert warned(found, "iterations")
    slower = compare(before, summary(times(factor, slower=1.1) | start_up))
    assert (slower.verdict, slower.change) == ("regression", pytest.approx(0.08))
    assert adds_up(slower)


def test_more_calls_for_each_optimizer_step_are_not_normalised():
    found = compare(summary(ROWS), summary(times(2) | {ADAM: ROWS[ADAM]}))
    assert (found.verdict, found.change) == ("regression", pytest.approx(1350 / 1400))


def test_more_calls_of_one_kernel_are_not_normalised():
    rows = {name: row for name, row in ROWS.items() if name != ADAM}
    assert compare(summary(rows), summary(rows | {CONV: (600, 1800)})).verdict == "regression"


def test_counts_that_may_mean_either_never_pass():
    rows = {name: row for name, row in ROWS.items() if name != ADAM}
    found = compare(summary(rows), summary(times(2, rows=rows) | {SOFTMAX: ROWS[SOFTMAX]}))
    assert found.verdict == "inconclusive"
    assert "the number of iterations changed" in found.text


def test_runs_summed_in_one_log_count_as_their_mean():
    found = compare(summary(ROWS), summary(times(3), runs=3))
    assert found.change == 0
    assert warned(found, "3 runs")


def test_copy_noise_in_summaries_decides_nothing():
    def with_copies(ms, calls=100, slower=1.0):
        return summary(times(1, slower) | {Kind.HTOD: (calls, ms)})

    assert compare(with_copies(500), with_copies(700)).verdict == "inconclusive"
    assert compare(with_copies(700), with_copies(500)).verdict == "within-limit"
    assert compare(with_copies(700), with_copies(500, slower=1.1)).verdict == "inconclusive"
    assert compare(with_copies(500), with_copies(1500)).verdict == "regression"
    assert compare(with_copies(500), with_copies(700, calls=140)).verdict == "regression"


def test_page_fault_noise_decides_nothing():
    def faulting(ms):
        return summary(ROWS | {CONV: (300, 900 + ms)}, page_faults=PageFaults(50, ms * MS))

    assert compare(faulting(400), faulting(520)).verdict == "inconclusive"
    assert compare(faulting(400), faulting(1200)).verdict == "regression"


def test_a_report_of_kernels_alone_against_one_with_copies():
    found = compare(summary(ROWS, copies_recorded=False), summary(ROWS | {Kind.HTOD: (100, 900)}))
    assert (found.verdict, found.change) == ("within-limit", 0)
    assert "Copies are not compared" in found.method


def test_one_run_in_three_formats(fixtures):
    for ending in ("csv", "txt"):
        found = compare(
            fixtures / "synthetic-fp16-conversions.sqlite", fixtures / f"synthetic-fp16-conversions.{ending}"
        )
        assert (found.verdict, found.metric, found.findings) == ("within-limit", "gpu_time", ())
        assert abs(found.change) < 0.001


def test_step_time_of_a_summary_is_inconclusive():
    assert compare(summary(ROWS), summary(ROWS), metric="step_time").exit_code == 3


def test_different_programs_need_force():
    other = (Kernel("stencil", 3 * MS), Kernel("halo_pack", MS))
    found = versus(other)
    assert (found.verdict, found.change, found.causes) == ("inconclusive", None, ())
    assert "different programs" in found.text
    forced = compare(trace(), trace(other), force=True)
    assert forced.verdict == "improvement"
    assert warned(forced, "different programs") and not warned(forced, "Kernels common to both")
    assert compare([trace(), trace(other)], trace(seed=2)).verdict == "inconclusive"


def test_a_costly_new_kernel_is_no_other_program():
    assert versus((*STEP, Kernel("check_nan", 40 * MS))).verdict == "regression"


def test_another_precision_is_no_other_program():
    step = changed(GEMM, to="ampere_fp16_s16816gemm_fp16_128x128_ldg8_f2f_stages_32x5_nn", ns=MS)
    step = changed(CONV, step, to="sm80_xmma_fprop_implicit_gemm_f16f16_f16f32_f32_nhwckrsc_nhwc", ns=MS)
    assert versus(step).verdict == "improvement"


def test_work_hidden_in_graphs_is_neither_lost_nor_another_program():
    found = versus((STEP[0], Graph(tuple(STEP[1:]))))
    assert found.verdict == "within-limit"
    assert all(abs(cause.delta_ns) < 0.1 * MS for cause in found.causes)
    assert adds_up(found)


@pytest.mark.parametrize("side", [0, 1])
def test_a_lossy_capture_never_passes(side):
    def lossy(whole):
        return replace(whole, notices=(Notice("lost-events", "Records were lost.", lossy=True),))

    sides = [trace(), trace(seed=2)]
    sides[side] = lossy(sides[side])
    assert "Records were lost" in compare(*sides).text
    assert compare(*sides).exit_code == compare(*sides, force=True).exit_code == 3
    assert compare(sides[0], lossy(trace(changed(GEMM, ns=9 * MS))), force=True).verdict == "regression"


def test_a_capture_with_no_gpu_work_never_passes(fixtures):
    empty = fixtures / "synthetic-no-gpu-work.sqlite"
    for sides in ((trace(), empty), (empty, trace()), (empty, empty)):
        assert compare(*sides, force=True).verdict == "inconclusive"


def test_another_gpu_is_the_first_warning():
    found = versus(STEP, gpu=V100)
    assert found.warnings[0].startswith("Different GPUs")
    assert (found.environment[0].name, found.environment[0].candidate) == ("GPU", V100.name)


@pytest.mark.parametrize("one_file", [True, False])
def test_one_slow_rank_fails_the_job(tmp_path, one_file):
    job = replace(scenarios.data_parallel(1), steps=12)

    def write(name, seed, straggler=None):
        runs = simulate_ranks(job, 3, seed, straggler)
        (tmp_path / name).mkdir()
        for number, group in enumerate([runs] if one_file else [[run] for run in runs]):
            write_nsys(group, tmp_path / name / f"rank{number}.sqlite")
        return tmp_path / name

    before = write("before", 1)
    assert compare(before, write("same", 2), threshold=5).verdict == "within-limit"
    found = compare(before, write("slow", 3, Straggler(2, "kernels", 1.4)))
    assert found.verdict == "regression"
    assert adds_up(found)


def test_a_folder_of_repeated_runs_is_pointed_out(tmp_path):
    for seed in (1, 2):
        simulate(JOB, seed).write_nsys(tmp_path / f"run{seed}.sqlite")
    assert warned(compare(tmp_path, trace(seed=3)), "its own --baseline")


def test_results_and_traces_give_the_same_comparison():
    assert compare(analyze(trace()), analyze(trace(seed=2))) == compare(trace(), trace(seed=2))


def test_a_side_without_runs_is_refused():
    with pytest.raises(InputError, match="no run"):
        compare([], trace())
