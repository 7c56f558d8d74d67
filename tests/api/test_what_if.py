from dataclasses import replace

import pytest

from fixtures.simulator import MB, MS, US, Copy, Job, Kernel, Loader, NextBatch, item, simulate
from fixtures.simulator.actions import Cpu, Label
from tests.conftest import ROOT
from tests.handmade import ADAM, GEMM, NCCL, RELU, SGEMM, Driven, reported, summary
from tests.phased import server
from traceanalyzer import InputError, analyze, what_if
from traceanalyzer.api.analysis import analyze_with
from traceanalyzer.api.sampler import Sampler
from traceanalyzer.measure.replay import schedule
from traceanalyzer.settings import Settings

FILES = [path for path in sorted(ROOT.glob("fixtures/synthetic-*")) if "no-gpu-work" not in path.name]


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.name)
def test_all_kernels_twice_as_fast_is_the_reports_faster_gpu(path):
    """Only at its high end does a faster GPU also speed up memsets and its own copies."""
    result = analyze(path)
    own = what_if(result, kernel="*", speedup=2).saving
    (theirs,) = (entry.saving for entry in result.what_if if entry.id == "faster-gpu")
    copies_ns = sum(row.total_ns for row in result.copies if row.kind in ("dtod", "memset")) / result.scope.step_count
    assert (own.low_ns, own.of_ns) == (theirs.low_ns, theirs.of_ns)
    assert 0 <= theirs.high_ns - own.high_ns <= copies_ns


def job(solve=6 * MS, python=2 * MS, **settings):
    step = (
        Label("data", (NextBatch(), Copy(MB))),
        Label("solve", (Kernel("solve", solve),)),
        Label("log", (Cpu(python), Kernel(RELU, 400 * US))),
        item(),
    )
    return Job(step, steps=16, **settings)


@pytest.mark.parametrize(
    ("question", "before", "after", "limit"),
    [
        ({"kernel": "solve", "speedup": 2}, job(), job(solve=3 * MS), "gpu"),
        ({"kernel": "solve", "speedup": 12}, job(), job(solve=MS / 2), "host"),  # what it hid is now in the way
        ({"region": "solve", "speedup": 3}, job(python=0), job(solve=2 * MS, python=0), "gpu"),
        ({"region": "data", "speedup": 2}, job(loader=Loader(20 * MS)), job(loader=Loader(10 * MS)), "input"),
    ],
)
def test_the_prediction_holds_for_the_job_so_changed(question, before, after, limit):
    prediction = what_if(simulate(before).to_trace(), **question)
    gain = 1 - simulate(after).truth.mean_step_ns / simulate(before).truth.mean_step_ns
    assert prediction.saving.low <= gain <= prediction.saving.high and prediction.limit == limit
    assert prediction.after_ns == pytest.approx(prediction.before_ns * (1 - prediction.expected), abs=1)


def now_and_then(every=50, kernel=20_000, pause=0, python=0, speedup=1):
    """One step in `every` also pauses, and runs a long kernel. With `python`, the host is slow and never waits."""
    job = Driven()
    for number in range(600):
        began = job.now
        job.feed()
        for name in [GEMM, RELU] * 5:
            job.launch(name, 200 if name == GEMM else 20)
            job.now += python
        if number % every == 10:
            paused = job.now
            job.now += pause // speedup
            job.launch(SGEMM, kernel // speedup)
            job.range("statistics", paused, job.now)
        job.launch(ADAM, 200)
        if not python:
            job.sync()
        job.range("step", began, job.now)
    return job


@pytest.fixture(params=["read whole", "sampled"])
def as_long_trace(request, monkeypatch):
    """Analyzes a job as if it were so long that only 16 steps are replayed."""
    monkeypatch.setattr(schedule, "_WHOLE_OPS", 400)
    monkeypatch.setattr(schedule, "_SAMPLE_OPS", 200)
    settings = Settings.of()
    sampler = Sampler(settings.selection, least_held_ops=1000, even_ops=600) if request.param == "sampled" else None
    return lambda job: analyze_with(job.trace(), settings, sampler)


@pytest.mark.parametrize(
    ("question", "shape"),
    [
        ({"kernel": SGEMM}, {}),
        ({"kernel": SGEMM}, {"every": 30}),  # the replayed steps have too much of it
        ({"kernel": SGEMM}, {"python": 200}),  # the host catches up, so nothing is gained
        ({"region": "statistics"}, {}),
        ({"region": "statistics"}, {"kernel": 10, "pause": 30_000}),
    ],
)
def test_what_runs_in_rare_steps_is_priced_by_how_often_it_runs(as_long_trace, question, shape):
    before, after = now_and_then(**shape), now_and_then(**shape, speedup=2)
    prediction = what_if(as_long_trace(before), **question, speedup=2)
    assert prediction.expected == pytest.approx(1 - after.now / before.now, abs=0.01)


@pytest.mark.parametrize(("rule", "shape"), [("fp32-fallback", {}), ("host-stall", {"kernel": 10, "pause": 30_000})])
def test_a_problem_of_rare_steps_is_a_finding(as_long_trace, rule, shape):
    assert reported(as_long_trace(now_and_then(**shape)))[rule].saving.expected > 0.1


def test_a_loader_that_is_already_late_leaves_no_sure_gain():
    prediction = what_if(simulate(replace(job(), loader=Loader(60 * MS, workers=2))).to_trace(), kernel="*", speedup=2)
    assert (prediction.saving.low, prediction.limit) == (0, "input")


def test_a_collective_may_only_be_waiting_so_its_gain_is_not_sure():
    ranks = Driven()
    for _ in range(10):
        ranks.forward()
        ranks.launch(NCCL, 2000)
        ranks.sync()
    saving = what_if(ranks.trace(), kernel="nccl*", speedup=2).saving
    assert saving.low == 0 and saving.high == pytest.approx(1000 / 3400, rel=0.1)


def test_other_phases_get_their_own_prediction():
    prediction = what_if(server([None, *[8] * 10] * 5).trace(), kernel=GEMM, speedup=2)
    assert "each step of prefill" in prediction.text
    assert prediction.details["Phases"].startswith("In decoding, with ")


def test_another_phase_names_what_gets_faster_in_it(fixtures):
    prediction = what_if(fixtures / "synthetic-server.sqlite", phase="prefill", kernel="*PagedKVCache*", speedup=2)
    assert prediction.details["Phases"].startswith(
        "In decoding, with the kernel BatchPrefillWithPagedKVCacheKernel twice as fast, each step goes from 8.07 ms"
    )


def test_a_summary_gives_amdahls_bound_and_no_limit():
    prediction = what_if(summary((GEMM, 4, 600), (RELU, 4, 400)), kernel="*gemm*", speedup=float("inf"))
    assert (prediction.expected, prediction.saving.method, prediction.limit) == (0.6, "amdahl", None)


@pytest.mark.parametrize("speedup", [0.5, 0, -2, float("nan")])
def test_only_a_speedup_is_predicted(speedup):
    with pytest.raises(InputError, match="must be at least 1"):
        what_if(summary((GEMM, 4, 600)), kernel="*", speedup=speedup)
