"""A pause gets the cause that fits all of its evidence and the program, or none."""

import pytest

import traceanalyzer
from tests.handmade import GEMM, RELU, check, reported
from tests.host_evidence import STALL, Watched
from traceanalyzer.measure.host.causes import Cause
from traceanalyzer.measure.timeline import buckets
from traceanalyzer.trace.host_tables import OFF_CPU

MB = 2**20
STENCIL = "stencil(float*)"
ONNX = "void onnxruntime::cuda::_UnaryElementWise<float>(int)"
GGML = "void mul_mat_vec_q<(ggml_type)12>(void*)"


def solver(*during, up=0, down=0, kernel=STENCIL, length=STALL):
    """Ten steps of a program with no framework. Each pauses between an optional download and upload."""
    job = Watched(framework=None)
    for _ in range(10):
        if up:
            job.feed(size=up)
        job.launch(kernel, 500)
        job.launch("halo(float*)", 100)
        job.download(down) if down else job.sync()
        job.pause(*during, length=length)
    return job


def why(job):
    found = job.scope().host.explanation(buckets.HOST)
    return found and (found.cause, found.shown, found.rival)


def analyzed(job):
    return traceanalyzer.analyze(job.trace())


@pytest.mark.parametrize(
    ("job", "expected"),
    [
        (solver(), None),
        (solver(up=MB), (Cause.PREPARING, False, None)),
        (solver(down=MB), (Cause.RESULTS, False, None)),
        (solver(down=8), None),
        (solver(up=2 * MB, down=MB), (Cause.PREPARING, False, Cause.RESULTS)),
        (solver(("os_calls", "nanosleep"), up=2 * MB, down=MB), None),
        (solver(("os_calls", "pwrite"), up=2 * MB, down=MB), (Cause.SAVING, True, None)),
        (solver(("library_calls", "cuvidMapVideoFrame64")), (Cause.VIDEO, True, None)),
        (solver(("ranges", "avcodec_send_packet"), ("thread_states", OFF_CPU)), (Cause.VIDEO, True, None)),
        (solver(("library_calls", "glXSwapBuffers")), (Cause.DRAWING, True, None)),
        (solver(("library_calls", "MPI_Waitall"), up=MB, down=MB), (Cause.MPI, True, None)),
        (solver(("stacks", "opal_progress"), up=MB), (Cause.MPI, True, None)),
        (solver(up=20480, down=20480, kernel=GGML), (Cause.CPU_LAYERS, False, None)),
        (solver(("stacks", "ggml_vec_dot_q4_K_q8_K"), kernel=GGML), (Cause.CPU_LAYERS, True, None)),
        (solver(up=20480, down=MB // 2, kernel=GGML, length=2000), (Cause.RESULTS, False, None)),  # sampling
        (solver(up=2 * MB, down=8192, kernel=ONNX), (Cause.PREPARING, False, None)),  # between two inferences
    ],
)
def test_the_cause_of_a_pause_in_a_program_without_a_loader(job, expected):
    assert why(job) == expected
    assert buckets.INPUT not in job.scope().per_step


def test_a_program_without_a_loader_hears_of_none():
    result = analyzed(solver(("stacks", "mersenne_twister_engine"), up=MB))
    finding = result.findings[0]
    assert (finding.rule, finding.basis) == ("host-stall", "inferred")
    assert "mersenne_twister_engine" in finding.summary
    assert not any(word in result.to_markdown() for word in ("batch", "loader", "worker"))
    assert check(result, "input-stall").reason == "the program shows no data loader"


def test_two_causes_that_fit_alike_are_both_named():
    result = analyzed(solver(up=2 * MB, down=MB))
    assert (
        "either while the host prepares data" in result.verdict.text and "results from the GPU" in result.verdict.text
    )


def test_exchanges_within_an_inference_are_nodes_on_the_cpu():
    job = Watched(framework=None)
    for _ in range(10):
        job.range("step", job.now, job.now + STALL + 1400)
        job.feed(size=4 * MB)
        job.launch(ONNX, 500)
        job.download(MB)
        job.pause()
        job.feed(size=3 * MB)
        job.launch(GEMM, 500)
        job.download(MB // 2)
        job.now += 100
    assert why(job) == (Cause.CPU_LAYERS, False, None)
    assert "execution provider" in analyzed(job).findings[0].advice[0].text


@pytest.mark.parametrize(("down", "rule"), [(320 * MB, "host-stall"), (0, "input-stall")])
def test_a_pause_after_a_rare_large_download_is_not_the_loaders(down, rule):
    job = Watched()
    for step in range(34):
        job.train()
        if step % 8 == 7:
            job.download(down) if down else None
            job.pause()
    result = analyzed(job)
    assert result.findings[0].rule == rule
    assert ("workers" in result.findings[0].advice[0].text) == (rule == "input-stall")


@pytest.mark.parametrize("up", [2_400_000_000, 1_200_000_000], ids=["same type", "16-bit weights"])
def test_a_pause_between_gradients_going_down_and_weights_coming_up_is_the_optimizer(up):
    job = Watched()
    for _ in range(8):
        job.feed(size=8192)
        job.forward()
        job.backward()
        job.download(2_400_000_000)
        job.pause()
        job.feed(size=up)
    assert why(job) == (Cause.CPU_OPTIMIZER, False, None)
    assert "likely while the optimizer runs on the CPU" in analyzed(job).verdict.text


def test_predictions_that_go_to_the_host_in_each_step_leave_the_loader_a_suspect():
    job = Watched()
    for _ in range(8):
        job.train(STALL, size=40 * MB)
        job.download(30 * MB)
    finding = reported(analyzed(job))["input-stall"]
    assert finding.basis == "inferred" and "may also be time in which the host saves or processes" in finding.summary


def with_output(writes):
    """A solver that copies 78 kB after every tenth step and is then blocked, but for some brief write calls."""
    job = Watched(framework=None)
    for step in range(60):
        job.launch(STENCIL, 500)
        job.launch("halo(float*)", 100)
        job.sync()
        if step % 10 == 9:
            job.download(78_000, length=10)
            for at in range(job.now + 100, job.now + 100 + 1000 * writes, 1000):
                job.add("os_calls", "pwrite", at, at + 10)
            job.pause(("thread_states", OFF_CPU), length=8000)
    return analyzed(job)


def test_periodic_output_is_a_checkpoint_and_leads():
    result = with_output(writes=7)
    assert result.lead.kind == "checkpoint" and result.verdict.text.startswith("The GPU computes nothing during")
    assert result.plan[0].action == "save less often or in the background"


def test_one_line_of_a_log_is_no_output_and_a_blocked_thread_is_not_displaced():
    result = with_output(writes=1)
    assert "checkpoint" not in [phase.kind for phase in result.phases]
    finding = reported(result)["host-stall"]
    assert finding.basis == "inferred" and "does not show why" in finding.advice[0].text


@pytest.mark.parametrize(
    ("evidence", "bound"), [("drawing", "gpu"), ("cudaGraphicsMapResources", "gpu"), ("cudaGetLastError", "unknown")]
)
def test_kernels_that_wait_behind_the_programs_own_drawing(evidence, bound):
    job = Watched(framework=None)
    for _ in range(10):
        if evidence == "drawing":
            job.add("drawing", "glClear", job.now + 100, job.now + 3000)
        else:
            job.call(evidence, job.now - 1, job.now)
        job.launch(STENCIL, 4000, after=job.now + 3000)
        job.launch(RELU, 100)
        job.sync()
    verdict = analyzed(job).verdict
    assert verdict.bound == bound and ("graphics" in verdict.text) == (bound == "gpu")


def test_equal_copies_around_a_pause_between_two_tasks_show_no_round_trip():
    job = Watched(framework="openmp")
    for name in ("first(float*)", "second(float*)"):
        job.feed(size=MB)
        job.launch(name, 500)
        job.download(MB)
        job.pause()
    assert why(job) is None
