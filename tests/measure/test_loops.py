"""Which level of a program's nested loops is its step, outside deep learning too."""

import numpy as np
import pytest

import traceanalyzer
from tests.handmade import ADAM, GEMM, RELU, US, Driven, Hand
from tests.measure import jobs
from tests.measure.jobs import Job
from tests.measure.test_jobs import assert_true_steps, phases_of, run
from tests.phased import server
from traceanalyzer.measure.loops import tree
from traceanalyzer.measure.measured import MeasuredTrace
from traceanalyzer.measure.timeline import catalog
from traceanalyzer.measure.timeline.steps import Label
from traceanalyzer.trace import Kind

X_SWEEP, Z_SWEEP = ["halo_x", "flux_x", "update"] * 3, ["halo_z", "flux_z", "update"] * 3


def sweeps(swapping):
    hand = Hand()
    hand.run(
        [name for step in range(40) for name in (Z_SWEEP + X_SWEEP if swapping and step % 2 else X_SWEEP + Z_SWEEP)]
    )
    return hand


def trials():
    """Each trial uploads a vector, and then its matrix in one more chunk than the last."""
    job = Job()
    for chunks in range(1, 17):
        first = len(job.ops)
        job.feed(5, size=8192)
        for _ in range(chunks):
            job.now += 16_000 // chunks
            job.feed(size=2**24 // chunks)
            job.launch("matrix_vector", 50, blocks=1)
            job.read(512)
        job.note("loop", first)
    return job


def rounds(kernels, count=3, steps=200):
    job = Job()
    for _ in range(count):
        job.feed(size=2**26)
        job.play(["initialise"])
        for _ in range(steps):
            job.step("loop", kernels, size=20, fed=False, read=False)
        job.play(["checksum"])
        job.read(2**26)
    return job


def videos():
    job = Job()
    for _ in range(2):
        job.play(["clear_surface"] * 22)
        for _ in range(299):
            job.step("loop", ["convert_nv12", "to_rgb"], fed=False)
    return job


def cold_pass():
    """Each layer loads its kernels, and waits for them."""
    job = Job()
    job.play([jobs.LOOKUP])
    for _ in range(12):
        job.now += 3000
        job.play(jobs.encoder(1)[2:-2])
        job.sync()
    job.play([jobs.NORM, jobs.SMALL_GEMM])
    return job


def detector(head=(jobs.LOOKUP_FEW, jobs.ARGMAX)):
    job = Job()
    for _ in range(5):
        job.step("loop", jobs.cnn(norm=jobs.BN_EVAL), head, size=0.1)
    return job.range("ProfilerStep#1", 1000, job.now)


def partly_marked():
    job = Job()
    for number in range(64):
        job.step("loop", jobs.encoder(), named="step" if 20 <= number < 34 else None)
    return job


def compiling():
    job = Job()
    for name in "abcd":
        began = job.now
        job.now += 50_000
        job.play([f"trial_{name}", "fill", "trial", "compare"])
        job.range("compile_step", began, job.now)
    for _ in range(20):
        job.step("loop", ["fused_a", "fused_b"], fed=False)
    return job


def updates_in_the_backward_pass():
    """TensorFlow updates each layer as soon as it has the gradient."""
    job = Job()
    for _ in range(12):
        job.step("train", jobs.cnn(10), [jobs.LOSS], [jobs.BN_GRAD, jobs.DGRAD, jobs.WGRAD, ADAM] * 10)
    return job


def missing_ranges():
    job = Job()
    for number in range(20):
        job.step("train", jobs.cnn(), [jobs.LOSS], jobs.cnn_backward(), [ADAM], named=None if number == 9 else "step")
    return job


def autotuned():
    job = Job()
    job.play([jobs.CONV] * 150)
    for _ in range(5):
        job.step("loop", jobs.cnn(30, jobs.BN_EVAL), fed=False, read=False)
    return job


def quiet_epochs():
    """The data lies on the GPU, and the host never waits."""
    job = Job()
    for _ in range(10):
        for _ in range(12):
            job.step("train", jobs.cnn(4), [jobs.LOSS], jobs.cnn_backward(4), [ADAM], fed=False, read=False)
        job.play([*jobs.cnn(4), jobs.LOSS, jobs.ARGMAX, "accuracy"])
    return job


def reads_each_parameter():
    job = Job()
    for _ in range(10):
        first = len(job.ops)
        job.step(None, jobs.cnn(4), jobs.cnn_backward(4))
        for _ in range(30):
            job.step(None, [jobs.MEAN, ADAM], fed=False)
        job.note("train", first)
    return job


def after_one_product(kernels=("flux", "update"), products=1):
    job = Job()
    job.play([jobs.SMALL_GEMM] * products)
    for _ in range(50):
        job.step("loop", kernels, size=20, fed=False, read=False)
    return job


def frames_with_statistics():
    job = Job()
    for frame in range(200):
        job.step("loop", ["blur", "sharpen", "threshold"], ["histogram"] * (frame % 10 == 0), size=20, read=False)
    return job


def ranges_around_many_passes():
    job = Job()
    for _ in range(10):
        began = job.now
        for _ in range(20):
            job.step("loop", jobs.encoder(2), [jobs.ARGMAX])
        job.range("outer_iteration", began, job.now)
    return job


def retries():
    """Every tenth step runs its kernels twice before the update."""
    job, kernels = Job(), [GEMM, *(f"kernel_{name}" for name in "abcdefghijklmnopqrs")]
    for number in range(100):
        job.step("train", kernels * (1 + (number % 10 == 5)), [ADAM], read=False)
    return job


JOBS = {
    "epochs with no upload or wait": quiet_epochs,
    "an optimizer that waits for each parameter": reads_each_parameter,
    "a solver after one product": after_one_product,
    "small steps after autotuning": lambda: after_one_product([GEMM, RELU], products=8),
    "frames with statistics now and then": frames_with_statistics,
    "a range around many passes": ranges_around_many_passes,
    "retries": retries,
    "three rounds of one kernel": lambda: rounds(["stencil"]),
    "three rounds of one product": lambda: rounds([GEMM]),
    "five rounds of a few kernels": lambda: rounds(["flux", "limit", "update"], count=5, steps=40),
    "two videos": videos,
    "batches in one profiler step": detector,
    "batches with no sampler in one profiler step": lambda: detector(head=()),
    "a range around some of the passes": partly_marked,
    "ranges around compilation": compiling,
    "updates in the backward pass": updates_in_the_backward_pass,
    "a range that is missing": missing_ranges,
    "a few passes after autotuning": autotuned,
}


@pytest.mark.parametrize("name", JOBS)
def test_the_step_is_what_the_loop_counter_counts(name):
    job = JOBS[name]()
    [(kind, times)] = (item for item in job.true_steps.items() if item[0])
    main = next(iter(phases_of(job.trace()).values()))
    assert (main.kind, main.steps.mean_ns) == (
        kind,
        pytest.approx(np.mean(times), rel=0.05),
    )
    assert len(times) - 12 <= main.steps.count <= len(times)


@pytest.mark.parametrize("fed", [True, False])
@pytest.mark.parametrize("kernels", [jobs.encoder(2), ["flux", "limit", "update"]], ids=["model", "solver"])
@pytest.mark.parametrize("step_range", [None, "step"])
@pytest.mark.parametrize(("count", "missing"), [(20, [9]), (20, [9, 10]), (20, range(8, 13)), (6, [2, 3])])
def test_steps_whose_ranges_are_missing_are_still_steps(fed, kernels, step_range, count, missing):
    job = Job()
    for number in range(count):
        job.step("loop", kernels, fed=fed, read=fed, named=None if number in missing else "step")
    steps = job.device(step_range=step_range).steps
    times_ns = steps.duration[steps.judged]
    assert steps.count >= count - 2 and times_ns.max() < 1.05 * times_ns.min()


def test_a_range_that_holds_twice_the_work_is_one_step():
    job = Job()
    for number in range(20):
        job.step("loop", ["flux", "limit", "update"] * (2 if number == 9 else 1), fed=False, read=False, named="step")
    steps = job.device(step_range="step").steps
    assert steps.duration[steps.slowest] == pytest.approx(2 * steps.duration[steps.typical], rel=0.05)


def test_a_missing_range_of_a_server_does_not_double_a_token():
    job = server([None, *[8] * 10] * 5)
    del job.ranges[15:17]
    steps = phases_of(job.trace())["decode"].steps
    assert steps.duration[steps.slowest] == steps.duration[steps.typical]


@pytest.mark.parametrize("swapping", [False, True])
def test_two_sweeps_are_one_time_step_in_either_order(swapping):
    [phase] = phases_of(sweeps(swapping).trace()).values()
    assert (phase.steps.count, phase.steps.mean_ns) == (39, 18 * 100 * US)


def test_chunks_that_share_an_input_are_no_steps():
    main = next(iter(phases_of((job := trials()).trace()).values()))
    assert main.steps.count >= 14
    assert main.steps.mean_ns == pytest.approx(np.mean(job.true_steps["loop"]), rel=0.1)


def test_the_report_says_how_many_rounds_there_were():
    assert " in 3 bursts" in traceanalyzer.analyze(jobs.training_with_evaluation().trace()).to_markdown()


def test_the_layers_of_a_cold_pass_are_no_steps():
    assert not any(phase.repeats for phase in phases_of(cold_pass().trace()).values())


def test_a_range_that_counts_a_few_passes_as_one_step_is_believed():
    job = Job()
    for _ in range(10):
        job.step("loop", *[[*jobs.encoder(), jobs.ARGMAX]] * 2, named="step")
    assert_true_steps(job)


@pytest.mark.parametrize("named", [None, "step"])
@pytest.mark.parametrize("part", [0.05, 0.3, 0.6, 0.9])
def test_a_capture_that_stops_inside_a_step_gains_no_phase(named, part):
    job, step = Job(), [*jobs.cnn(), jobs.LOSS, *jobs.cnn_backward(), ADAM]
    for _ in range(8):
        job.step("train", step, named=named)
    job.step(None, step[: round(part * len(step))], read=False)  # its range never closed
    phases = assert_true_steps(job)
    assert "other" not in phases and phases["train"].steps.count >= 7


def test_decoding_alone_has_no_prefill():
    job = Job()
    for _ in range(20):
        job.step("decode", jobs.engine_pass([jobs.FLASH_DECODE])[1:], [jobs.ARGMAX], size=0.02, fed=256)
    assert "prefill" not in assert_true_steps(job)


def test_a_transposed_convolution_is_no_backward_pass():
    assert list(run([jobs.RANDOM, *[jobs.DGRAD, jobs.BN_EVAL, RELU] * 5, "tanh"] * 10)) == ["loop"]


@pytest.mark.parametrize("then", [lambda job: job.play(["first_real_kernel"]), lambda job: job.read(2**20)])
def test_a_loop_that_is_a_trifle_of_the_time_does_not_lead(then):
    job = Job()
    for _ in range(128):
        job.step("loop", ["set_up_a", "set_up_b"], fed=False)
    job.now += 5_000_000
    then(job)
    main = next(iter(phases_of(job.trace()).values()))
    assert (main.kind, main.total_ns > 5_000_000 * US) == ("other", True)


def test_two_like_pieces_do_not_make_start_up_of_all_that_comes_before():
    job = Job()
    job.feed(150_000, size=2**31)
    for _ in range(2):
        job.step("loop", ["score", "number", "sort"], fed=False)
    assert list(phases_of(job.trace())) == ["other"]


def test_two_like_set_ups_around_a_long_pause_are_no_steps():
    job = Job()
    for _ in range(2):
        job.step("loop", ["seed", "initialise", "connect"], fed=False)
        job.now += 2_000_000
    assert list(phases_of(job.trace())) == ["other"]


@pytest.mark.parametrize(("call", "warm_up_steps"), [("cuModuleLoadData", 3), ("cudaGetDevice", 0)])
def test_a_program_that_starts_over_warms_up_again(call, warm_up_steps):
    job = Job()
    for number in [*range(15)] * 3:
        job.play(["initialise"] * 90 * (not number))
        job.forward()
        if not number:
            job.call(call, job.now, job.now + (9000 if warm_up_steps else 5)).now += 9000
        job.backward()
        job.sync()
    steps = job.device().steps
    assert ((steps.label == Label.WARMUP).sum(), steps.count) == (warm_up_steps, 42 - warm_up_steps)


def test_trials_before_the_training_are_start_up():
    job = Job()
    for _ in range(20):
        job.step(None, ["trial_kernel"], size=20, fed=False)
    for _ in range(10):
        job.train()
    assert list(phases_of(job.trace())) == ["train", "startup"]


def test_training_leads_however_long_the_work_after_it():
    job = Driven()
    for _ in range(10):
        job.train()
    job.now += 1_000_000
    job.launch("export_model", 100)
    assert job.device().main_phase.kind == "train"


def test_all_that_a_named_step_launches_is_its_own():
    job = Job()
    for number in range(10):
        job.step("train", jobs.cnn(), [ADAM], ["render_sample"] * 90 * (number == 5), named=f"ProfilerStep#{number}")
    phases = phases_of(job.trace())
    assert ("other" in phases, phases["train"].steps.count) == (False, 9)


def test_two_named_steps_need_not_run_in_one_order():
    job = Job()
    for kernels in ("abcdefgh", "acbdfegh"):
        job.step("loop", kernels, named="step")
    assert job.device().steps.source == "ranges"


@pytest.mark.parametrize(("kind", "trained"), [(Kind.DTOH, True), (Kind.HTOD, False)])
def test_saving_or_loading_a_model_is_no_loop_of_copies(kind, trained):
    job = Job()
    for _ in range(10 * trained):
        job.train()
    for _ in range(60):
        job.copy(kind, *job._slot(500, 0, 7), size=job.dice.choice([2**17, 2**24]) if trained else 2**24)
    assert "loop" not in phases_of(job.trace())


def test_a_pause_that_happens_once_is_an_event():
    job = Driven()
    for step in range(15):
        job.train(stall=60_000 * (step == 8))
    result = traceanalyzer.analyze(job.trace())
    assert result.verdict.bound == "gpu"
    assert any("Step 8 has a pause of 60.0 ms" in warning for warning in result.warnings)


def test_a_long_trace_is_searched_until_the_update_shows(monkeypatch):
    monkeypatch.setattr(tree, "_SEARCHED_OPS", (2000, 15_000))
    assert_true_steps(jobs.accumulation(updates=8, micro=24))


def test_a_loop_that_is_seen_only_off_the_main_stream_is_no_crash(monkeypatch):
    monkeypatch.setattr(tree, "_SEARCHED_OPS", (200,))
    job = Job()
    job.play(["main_kernel"] * 10, size=1000)
    job.sync()
    job.play((X_SWEEP + Z_SWEEP) * 40, stream=9)
    assert sum(phase.share for phase in traceanalyzer.analyze(job.trace()).phases) == pytest.approx(1)


def test_the_tree_keeps_the_levels_below_the_step():
    step = phases_of(jobs.accumulation(micro=4).trace())["train"].node
    micro_batch = step.inner
    assert (len(micro_batch.first_rows), len(micro_batch.inner.first_rows)) == (4, 6)


class TestWindow:
    job = jobs.training_with_evaluation(steps=10)
    whole = job.device().steps

    def steps_in(self, first, stop, margin_ns=0):
        origin = self.whole.edges[0]
        window = int(self.whole.edges[first] - origin + margin_ns), int(self.whole.edges[stop] - origin - margin_ns)
        device = self.job.device(window_ns=window)
        return [phase.kind for phase in device.phases], device.steps

    def test_one_step_is_that_step(self):
        kinds, steps = self.steps_in(4, 5)
        assert (kinds, steps.count, steps.number.tolist()) == (["train"], 1, [self.whole.number[4]])
        assert steps.mean_ns == pytest.approx(self.whole.duration[4], rel=0.02)

    def test_the_steps_that_it_cuts_are_not_judged(self):
        _, steps = self.steps_in(3, 8, margin_ns=3000 * US)
        assert steps.label.tolist() == [Label.CUT_OFF, *[Label.STEADY] * 3, Label.CUT_OFF]
        assert steps.duration[steps.judged].tolist() == self.whole.duration[4:7].tolist()

    def test_the_layers_inside_a_step_are_no_steps(self):
        kinds, steps = self.steps_in(4, 5, margin_ns=1000 * US)
        assert (kinds, steps.source) == (["train"], None)

    def test_a_warm_up_step_is_judged_if_it_is_all_that_was_asked_for(self):
        job = Driven()
        for step in range(12):
            job.train(stall=30_000 * (step == 1))
        whole = job.device().steps
        warm = int(np.argmax(whole.label == Label.WARMUP))
        device = job.device(window_ns=tuple(int(ns - whole.edges[0]) for ns in whole.bounds(warm)))
        assert (device.main_phase.kind, device.steps.count, device.steps.source) == ("train", 1, "pattern")


def test_a_small_result_is_read_back_within_its_step():
    job = Driven()
    for _ in range(10):
        job.train()
        job.copy(Kind.DTOH, *job._slot(2, 0, 7), size=4)
    assert "other" not in phases_of(job.trace())


def offloaded(name_of=lambda name, layer: name, marked_every=None):
    """Each layer of 60 kernels uploads its own weights, so two of them are as long and as fed as a whole pass."""
    job, layer_kernels = Job(), [jobs.NORM, GEMM, jobs.MUL, RELU, jobs.GELU, jobs.NEG] * 9 + [jobs.COS] * 5
    for step in range(10):
        first = len(job.ops)
        job.play([jobs.LOOKUP])
        for layer in range(24):
            began = job.now
            job.feed()
            job.play([name_of(name, 24 * step + layer) for name in [jobs.COPY, *layer_kernels]])
            if marked_every and layer % marked_every == 0:
                job.range("checkpointed", began, job.now)
        job.play([jobs.ARGMAX])
        job.read()
        job.note("loop", first)
    return job


def test_a_long_name_is_one_kernel_however_many_digits_its_number_has(monkeypatch):
    monkeypatch.setattr(catalog, "_MANY_NAMES", 100)
    arguments = "<" + "at::native::Functor, " * 40 + "float>(int)"

    def numbered(name, layer):
        return f"generated_{layer * 1000 ** (layer % 2) + 100}{arguments}" if name == jobs.COPY else name

    identity = catalog.Catalog(offloaded(numbered).trace().ops).identity
    assert len(set(identity)) == len(offloaded().trace().ops.names)


@pytest.mark.parametrize("marked_every", [None, 1, 2, 3])
def test_a_range_at_every_few_layers_makes_no_steps_of_them(marked_every):
    assert_true_steps(offloaded(marked_every=marked_every))


def test_a_stack_of_equal_layers_with_one_input_is_a_whole_pass():
    job = Job()
    for _ in range(10):
        job.step("loop", [jobs.NORM, GEMM, jobs.GELU, GEMM, RELU] * 20)
    assert MeasuredTrace(job.trace()).busiest().main_phase.node.is_whole
