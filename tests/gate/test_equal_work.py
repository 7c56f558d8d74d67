"""The gate compares equal work, and passes only what it measured."""

import random
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.gate_digests import digest
from fixtures.simulator import MS, Kernel, Loader, NextBatch, item, simulate
from fixtures.simulator.job import Slowdown
from tests.gate.jobs import JOB, STEP, adds_up, changed, summary, trace
from tests.handmade import ADAM, GEMM, Driven
from tests.programs import Torch
from traceanalyzer import Baseline, analyze, baseline, compare
from traceanalyzer.api.comparison import comparison_of
from traceanalyzer.trace import Kind

KERNELS = ("blur_rows", "blur_columns", "tone_map", "threshold_pixels")


def frames(
    count=24,
    *,
    clock=1.0,
    chunks=1,
    size=1.0,
    kernels=KERNELS,
    copies=True,
    marked=False,
    update=False,
    stall_every=0,
    growth=0.0,
    keep=1.0,
    seed=1,
):
    """Frames that are copied in, filtered and copied out, whole or in chunks. The capture ends after `keep` of them."""
    job, dice, part = Driven(), random.Random(seed), size / chunks
    for frame in range(count):
        began, slowness = job.now, clock * (1 + growth * frame / count) * dice.uniform(0.998, 1.002)
        if stall_every and frame % stall_every == stall_every - 1:
            job.now += round(30_000 * clock)
        for chunk in range(chunks):
            if (frame + chunk / chunks) / count >= keep:
                return job.trace()
            if copies:
                job.feed(round(6000 * part * slowness), size=round(6e7 * part))
            for name in kernels:
                job.launch(name, round(3000 * part * slowness), blocks=round(6000 * part), threads=256)
            if copies:
                job.copy(Kind.DTOH, *job._slot(round(3000 * part * slowness), 0, 7), size=round(3e7 * part))
            job.sync()
        if update:
            job.launch(ADAM, round(600 * slowness), blocks=100, threads=256)
            job.sync()
        if marked:
            job.range("step", began, job.now)
    return job.trace()


JOBS = st.fixed_dictionaries(
    {
        "count": st.sampled_from([1, 2, 5, 24, 40]),
        "kernels": st.sampled_from([KERNELS, KERNELS[:1], (GEMM, *KERNELS[:2])]),
        "copies": st.booleans(),
        "marked": st.booleans(),
        "update": st.booleans(),
        "stall_every": st.sampled_from([0, 0, 4]),
        "growth": st.sampled_from([0, 0, 1]),
    }
)


@settings(max_examples=120, derandomize=True, deadline=None)
@given(
    job=JOBS,
    keep=st.sampled_from([1, 0.9, 0.8, 0.55, 0.3, 0.12, 0.05]),
    chunks=st.sampled_from([1, 1, 2, 3, 4]),
    unmarked=st.booleans(),
    renamed=st.integers(0, 4),
)
def test_a_stretched_clock_never_passes(job, keep, chunks, unmarked, renamed):
    kernels = [f"new_{name}" if place < renamed else name for place, name in enumerate(job["kernels"])]
    changes = {"kernels": kernels, "marked": job["marked"] and not unmarked, "keep": keep, "chunks": chunks}
    found = compare(frames(**job), frames(**job | changes, clock=1.2, seed=2))
    assert not found.passed, found.text


@pytest.mark.parametrize("copies", [True, False])
@pytest.mark.parametrize("kernels", [KERNELS, KERNELS[:1]])
def test_chunks_are_compared_for_the_same_work(copies, kernels):
    whole, thirds = (frames(copies=copies, kernels=kernels, **own) for own in ({}, {"chunks": 3, "clock": 1.4}))
    slower, faster = compare(whole, thirds), compare(thirds, whole)
    assert (slower.verdict, slower.change) == ("regression", pytest.approx(0.4, abs=0.02))
    assert (faster.verdict, faster.change) == ("improvement", pytest.approx(1 / 1.4 - 1, abs=0.02))
    assert "for the same work" in slower.text
    assert adds_up(slower)


def test_one_measure_alone_neither_scales_nor_passes():
    found = compare(frames(copies=False), frames(17, copies=False, chunks=3, clock=1.2))
    assert found.verdict == "inconclusive"
    assert "record the same number of steps" in found.text


def test_fewer_threads_in_equally_many_steps_are_an_optimization():
    found = compare(*(frames(copies=False, kernels=KERNELS[:1], size=size, clock=c) for size, c in ((1, 1), (0.25, 3))))
    assert (found.verdict, found.change) == ("improvement", pytest.approx(-0.25, abs=0.01))


@pytest.mark.parametrize("copies", [True, False])
def test_a_smaller_batch_passes_only_if_each_sample_is_no_slower(copies):
    usual = frames(marked=True, copies=copies)
    assert compare(usual, frames(marked=True, copies=copies, size=0.5, seed=2)).passed
    for size, clock in ((0.5, 1.2), (2, 1)):
        found = compare(usual, frames(marked=True, copies=copies, size=size, clock=clock, seed=2))
        assert (found.verdict, "make a new baseline" in found.text) == ("inconclusive", True)


def batches(count, size, clock=1.0):
    """Marked steps whose kernels fill the GPU with the same grid, whatever the size of the batch."""
    job, dice = Driven(), random.Random(count)
    for _ in range(count):
        began, length = job.now, size * clock * dice.uniform(0.998, 1.002)
        job.feed(round(2000 * length), size=round(2e7 * size))
        for name in KERNELS:
            job.launch(name, round(3000 * length), blocks=108, threads=256)
        job.sync()
        job.range("step", began, job.now)
    return job.trace()


def test_the_same_input_in_more_steps_passes_only_if_it_is_no_slower():
    found = compare(batches(40, 1), batches(80, 0.5, clock=1.4))
    assert (found.verdict, "a step now does 0.5× the work" in found.text) == ("inconclusive", True)
    assert compare(batches(40, 1), batches(80, 0.5)).passed


@pytest.mark.parametrize("clock", [0.98, 1, 1.02])
def test_twice_the_batch_in_equally_long_captures_is_no_regression(clock):
    """A timer would also cut the captures so, but then the larger input would have to match the time by chance."""
    for found in (
        compare(batches(40, 1), batches(20, 2, clock)),
        compare(frames(40, marked=True), frames(20, marked=True, size=2, clock=clock, seed=2)),
        compare(
            *(
                fixed_grids(size, size * own, 40 // size, [Kind.DTOH], marked=False)
                for size, own in ((1, 1), (2, clock))
            )
        ),
    ):
        assert (found.verdict, "make a new baseline" in found.text) == ("inconclusive", True)


def test_slower_steps_in_captures_that_a_timer_cuts_are_a_regression():
    assert compare(batches(40, 1), batches(20, 1, clock=2)).verdict == "regression"
    assert compare(batches(60, 1), batches(20, 2, clock=1.5)).verdict == "regression"  # more than the input explains


def fixed_grids(size=1.0, time=1.0, count=40, copies=(), helpers=0, marked=True, upload=None):
    """The main kernels' grids never change. Only `copies` and the grids of some short `helpers` follow `size`."""
    job, dice = Driven(), random.Random(count)
    for _ in range(count):
        began = job.now
        if upload:
            job.feed(size=upload)
        for kind in copies:
            job.copy(kind, *job._slot(50, 0, 7), size=round(2e6 * size))
        for name in KERNELS:
            job.launch(name, round(3000 * time * dice.uniform(0.998, 1.002)), blocks=108, threads=256)
        for name in ("gather", "mask", "loss")[:helpers]:
            job.launch(name, 20, blocks=round(1000 * size), threads=256)
        job.sync()
        if marked:
            job.range("step", began, job.now)
    return job.trace()


@pytest.mark.parametrize("marked", [True, False])
@pytest.mark.parametrize(
    ("job", "count", "sign"),
    [
        ({}, 80, "2 times as many steps"),
        ({"copies": [Kind.HTOD]}, 40, "the copies to the GPU"),
        ({"copies": [Kind.DTOH]}, 40, "the copies to the host"),
        ({"copies": [Kind.DTOD]}, 40, "the copies within the GPU"),
        ({"copies": [Kind.MEMSET]}, 50, "the memsets"),
        ({"helpers": 3}, 40, "kernel launches"),
    ],
)
def test_half_the_batch_on_fixed_grids_passes_only_if_each_sample_is_no_slower(job, count, sign, marked):
    usual = Baseline.from_json(baseline(fixed_grids(**job, marked=marked)).to_json())
    found = compare(usual, fixed_grids(0.5, 0.8, count, **job, marked=marked))
    assert found.exit_code == 3 and sign in found.text
    assert compare(usual, fixed_grids(0.5, 0.48, count, **job, marked=marked)).passed


@pytest.mark.parametrize(
    ("job", "change"),
    [
        ({}, {"time": 0.8}),  # this may be half the batch too, but nothing in the trace says so
        ({}, {"time": 0.8, "count": 70}),
        ({}, {"count": 80}),
        ({"copies": [Kind.HTOD, Kind.DTOH]}, {"size": 0.5}),
        ({"helpers": 2}, {"size": 0.5, "time": 0.8}),
        ({"helpers": 3, "upload": 2**21}, {"size": 0.5, "time": 0.8, "count": 80}),
    ],
)
def test_a_gain_with_no_sign_of_a_smaller_batch_passes(job, change):
    assert compare(fixed_grids(**job), fixed_grids(**job, **change)).passed


def test_the_shapes_show_a_smaller_batch(tmp_path):
    def run(rows, length, count=12):
        torch = Torch()
        for _ in torch.steps(count):
            with torch.op("aten::mm", [rows, 4096], [4096, 4096]):
                torch.kernel(length)
            torch.sync()
        return torch.analyze(tmp_path)

    usual = Baseline.from_json(baseline(run(4096, 1000)).to_json())
    found = compare(usual, run(2048, 800))
    assert found.exit_code == 3 and "the operators' shapes, a step now does 0.5× the work" in found.text
    assert compare(usual, run(4096, 800, count=24)).verdict == "improvement"


def test_a_single_pass_over_less_data_is_no_gain():
    assert not compare(frames(1), frames(1, size=0.5, clock=1.2)).passed


@pytest.mark.parametrize("marked", [True, False])
@pytest.mark.parametrize("part", [0.62, 0.7, 0.8, 0.93])
def test_a_steady_trace_passes_against_its_own_first_part(marked, part):
    whole = trace(steps=30, markers=marked)
    cut = replace(whole, ops=whole.ops.take(slice(round(part * len(whole.ops)))))
    assert [compare(*sides).verdict for sides in ((whole, cut), (cut, whole))] == ["within-limit"] * 2


def test_steps_that_grow_do_not_reward_a_short_capture():
    whole = trace(steps=40, slowdown=Slowdown(3))
    found = compare(whole, trace(changed(STEP[3].name, ns=5 * MS), seed=2, steps=10, slowdown=Slowdown(1.46)))
    assert (found.verdict, "if the longer one is cut to match" in found.text) == ("inconclusive", True)


def test_a_short_candidate_keeps_its_idle_time():
    def stalling(steps):
        return trace((NextBatch(), *STEP, item()), seed=2, steps=steps, loader=Loader(20 * MS))

    assert compare(trace(), stalling(3)).verdict == "regression"
    assert "only 2 steady steps" in compare(trace(), trace(seed=2, steps=3)).text


def two_gpus(stall=0, seed=1, steps=(20, 20), second=900):
    job, dice = Driven(), random.Random(seed)
    for device, length, pause in ((0, 1000, 0), (1, second, stall)):
        job.now = 0
        for _ in range(steps[device]):
            job.now += pause + dice.randrange(10)
            for name in KERNELS:
                job.kernel(name, job.now + 10, job.now + length, (job.now, job.now + 5), device=device, thread=device)
                job.now += length
    return job.trace()


def test_every_independent_gpu_is_judged():
    saved = Baseline.from_json(baseline(two_gpus()).to_json())
    assert compare(saved, two_gpus(seed=2)).verdict == "within-limit"
    found = compare(saved, two_gpus(stall=3600, seed=2))
    assert (found.verdict, found.gpu, found.change) == ("regression", 1, pytest.approx(1, abs=0.01))
    assert compare(saved, two_gpus(stall=3600, seed=2), device=0).passed


@pytest.mark.parametrize("steps", [(20, 10), (10, 20), (40, 20)])
def test_an_independent_gpu_that_stops_early_does_not_pass(steps):
    found = compare(Baseline.from_json(baseline(two_gpus()).to_json()), two_gpus(seed=2, steps=steps))
    assert found.exit_code == 3 and f"GPU {steps.index(min(steps))} (counted from 0) ran fewer steps" in found.text
    assert not compare([two_gpus(), two_gpus(seed=3)], [two_gpus(seed=4), two_gpus(seed=2, steps=steps)]).passed


@pytest.mark.parametrize(("steps", "second"), [((10, 10), 900), ((20, 19), 900), ((20, 20), 450), ((20, 40), 450)])
def test_a_shorter_capture_or_a_faster_gpu_is_no_early_stop(steps, second):
    assert compare(two_gpus(), two_gpus(seed=2, steps=steps, second=second)).passed


def test_an_independent_gpu_without_steps_is_judged_too():
    def job(length):
        job = Driven()
        for device, kernels, each in ((0, KERNELS * 20, 1000), (1, [f"once_{name}" for name in "abcdefgh"], length)):
            job.now = 0
            for name in kernels:
                job.kernel(name, job.now + 10, job.now + each, (job.now, job.now + 5), device=device, thread=device)
                job.now += each
        return job.trace()

    assert compare(job(3000), job(3010)).passed
    found = compare(job(3000), job(3800))
    assert (found.verdict, found.gpu) == ("regression", 1)


def test_the_work_of_two_gpus_on_one_does_not_pass():
    job = Driven()
    for name in KERNELS * 40:
        job.kernel(name, job.now + 10, job.now + 1000, (job.now, job.now + 5))
        job.now += 1000
    found = compare(two_gpus(), job.trace())
    assert found.exit_code == 3 and "fewer GPUs" in found.text


def test_every_file_of_ranks_that_do_not_communicate_is_judged(tmp_path):
    def folder(name, seed, stalled=()):
        (tmp_path / name).mkdir()
        for rank in range(3):
            step = (NextBatch(), *changed(STEP[3].name, ns=(3.1 - rank / 10) * MS), item())
            job = replace(JOB, step=step, steps=12, loader=Loader((8 if rank in stalled else 0.1) * MS))
            simulate(job, seed + rank).write_nsys(tmp_path / name / f"rank{rank}.sqlite")
        return tmp_path / name

    before, slow = baseline(folder("before", 10)), folder("slow", 30, stalled=[2])
    assert compare(before, folder("same", 20)).passed
    assert (compare(before, slow).verdict, compare(before, slow).gpu) == ("regression", 2)
    assert "only the busiest file was measured" in compare(before, analyze(slow)).text


def runs(*factors):
    return [digest({"train": np.full(10, 1e7 * factor)}) for factor in factors]


def test_an_odd_run_is_named_and_hides_nothing():
    usual = runs(1, 1.003, 0.999)
    found = comparison_of(usual, runs(1.2, 1.21, 1.75))
    assert (found.verdict, found.change) == ("regression", pytest.approx(0.204, abs=0.002))
    assert "candidate's run 3" in found.warnings[0]
    assert comparison_of(usual, runs(1.002, 1.001, 1.75)).verdict == "inconclusive"
    assert comparison_of(runs(1, 1.003, 1.75), runs(1.1, 1.101, 1.099)).verdict == "regression"
    assert comparison_of(usual, runs(1.1, 1.5, 2)).verdict == "regression"


def test_several_baselines_decide_on_one_candidate():
    nights = runs(1, 1.012, 0.991, 1.004, 0.987, 1.009, 0.996, 1.001)
    assert [comparison_of(nights, runs(factor)).exit_code for factor in (1.01, 1.025, 1.05)] == [0, 3, 1]


def test_a_kernel_that_moved_in_its_source_file_is_the_same():
    sides = (trace((Kernel(f"nvkernel_solve_F1L{line}_2", ms * MS), item())) for line, ms in ((204, 2), (210, 1)))
    found = compare(*sides)
    assert (found.verdict, found.causes[0].kind) == ("improvement", "faster")


def test_a_gpu_is_the_same_with_or_without_its_maker():
    gpus = (replace(JOB.gpu, name=name) for name in ("A100-SXM4-40GB", "NVIDIA A100-SXM4-40GB"))
    found = compare(*(trace(seed=seed, gpu=gpu) for seed, gpu in enumerate(gpus)))
    assert (found.environment, found.warnings) == ((), ())


def test_more_and_shorter_calls_in_a_summary_may_be_chunks():
    before = summary({"blur_rows": (40, 400), "tone_map": (40, 200)})
    assert compare(before, summary({"blur_rows": (120, 480), "tone_map": (120, 240)})).verdict == "inconclusive"


def test_work_that_is_gone_from_a_summary_is_a_gain_but_hides_no_loss():
    rows = dict.fromkeys((*KERNELS, "to_planar"), (40, 100))
    assert compare(summary(rows), summary(dict.fromkeys(KERNELS, (40, 100)))).verdict == "improvement"
    assert compare(summary(rows), summary(dict.fromkeys(KERNELS, (40, 120)))).verdict == "inconclusive"
