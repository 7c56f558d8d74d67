"""Simulated jobs of each kind of parallelism: a planted fault, its fix really applied, and a healthy twin."""

from dataclasses import replace

import numpy as np
import pytest

import traceanalyzer
from benchmarks.many_ranks import FAULTS, HEALTHY, with_slow_rank
from fixtures.simulator import MB, MS, US, Kernel, Loader, NextBatch, faster_gpu, simulate_jobs
from fixtures.simulator.scenarios.parallel import experts, gradients, pipeline, tensor_parallel, unrecorded
from tests.handmade import RELU, check
from tests.measure.ranks.jobs import small, traces

ADVICE = {
    "unbucketed gradients": "buckets",
    "FSDP without prefetching": "prefetch",
    "large tensor-parallel group": "smaller group",
    "slow rank in a tensor-parallel group": "throttling",
    "few micro-batches": "16 micro-batches",
    "slow stage": "from stage 2",
    "slow rank within a stage": "throttling",
    "exposed dispatch and combine": "Overlap the all-to-alls",
    "uneven experts": "Balance the router",
}


def analyze(jobs):
    return traceanalyzer.analyze(traces(simulate_jobs(jobs)))


def gain(jobs, changed):
    return 1 - simulate_jobs(changed)[0].truth.mean_step_ns / simulate_jobs(jobs)[0].truth.mean_step_ns


def what_if(result, name):
    return next(entry.saving for entry in result.what_if if entry.id == name)


@pytest.mark.parametrize("capture", [list, unrecorded])
@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_found_with_fitting_advice_and_its_true_gain(name, capture):
    rule, late, jobs, fixed = FAULTS[name]
    result = analyze(capture(jobs))
    assert [finding.rule for finding in result.findings] == [rule]
    finding, straggler = result.findings[0], result.job.straggler
    assert ADVICE[name] in finding.advice[0].text
    assert finding.saving.low <= gain(jobs, fixed) <= finding.saving.high
    assert (straggler and straggler.ranks[0].rank) == late
    faster = what_if(result, "faster-gpu")
    assert faster.low <= gain(jobs, [faster_gpu(job, 2) for job in jobs]) <= faster.high


@pytest.mark.parametrize("capture", [list, unrecorded])
@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_twin_is_quiet(name, capture):
    result = analyze(capture(HEALTHY[name]))
    assert (result.verdict.bound, result.findings, result.job.straggler) == ("gpu", (), None)
    assert result.job.waiting.unknown_ns == 0


@pytest.mark.parametrize("alternating", [False, True])
@pytest.mark.parametrize(("stages", "micro_batches", "replicas"), [(2, 2, 1), (2, 3, 2), (3, 5, 1), (8, 8, 2)])
def test_a_pipeline_s_bubble_is_what_its_schedule_implies(stages, micro_batches, replicas, alternating):
    result = analyze(pipeline([1] * stages, micro_batches, replicas, alternating))
    found = result.job.pipeline
    assert [stage.ranks[0] for stage in found.stages] == list(range(0, stages * replicas, replicas))
    assert (found.micro_batches, found.implied_share) == (micro_batches, (stages - 1) / (micro_batches + stages - 1))
    assert result.findings[0].share == pytest.approx(found.implied_share, abs=0.02)
    assert "No rank is to blame" in result.verdict.text


def test_one_rank_of_each_stage_is_enough_but_a_missing_stage_is_no_pipeline():
    ranks = traces(simulate_jobs(pipeline(replicas=2)))
    assert len(traceanalyzer.analyze(ranks[::2]).job.pipeline.stages) == 4
    for given in (ranks[:6], [ranks[0], ranks[6]], ranks[:1]):
        assert check(traceanalyzer.analyze(given), "pipeline-bubble").status == "skipped"


def test_unrecorded_batches_of_messages_leave_only_the_micro_batches_unknown():
    jobs = pipeline(micro_batches=6, alternating=True)
    result = analyze(unrecorded(jobs))
    assert (len(result.job.pipeline.stages), result.job.pipeline.micro_batches) == (4, None)
    saving = result.findings[0].saving
    assert saving.low <= gain(jobs, pipeline(micro_batches=12, alternating=True)) <= saving.high


def one_unmarked_step(jobs):
    return analyze([replace(job, steps=1, markers=False) for job in jobs])


@pytest.mark.parametrize(("count", "alternating"), [(4, False), (8, False), (16, True)])
def test_one_unmarked_step_shows_the_bubble(count, alternating):
    result = one_unmarked_step(pipeline(micro_batches=count, alternating=alternating))
    assert (result.job.pipeline.micro_batches, result.findings[0].rule) == (count, "pipeline-bubble")


def test_the_layers_of_one_unmarked_step_are_not_taken_for_even_steps():
    result = one_unmarked_step(with_slow_rank(tensor_parallel(), 1))
    assert (result.steps, result.job.slowest.rank, check(result, "straggler").status) == (None, 1, "skipped")


def test_micro_batches_that_pass_for_steps_show_a_slow_stage_but_no_schedule():
    even, uneven = (one_unmarked_step(pipeline((first, 1, 1, 1), 320, alternating=True)) for first in (1, 1.5))
    assert (even.job.pipeline.micro_batches, check(even, "pipeline-bubble").status) == (None, "skipped")
    assert uneven.findings[0].title.startswith("Stage 0")


def test_a_pipeline_needs_no_collective():
    jobs = [replace(job, step=(*job.step[:-3], *job.step[-2:])) for job in unrecorded(pipeline())]
    assert analyze(jobs).findings[0].rule == "pipeline-bubble"


def with_peers_by_rank_in_the_job(trace):
    """As PyTorch records them, where NCCL gives the rank in the communicator."""
    calls = trace.collectives
    peer = np.where(calls.group_peer < 0, -1, trace.capture.rank + 2 * calls.group_peer - 1)
    return replace(trace, collectives=calls.with_columns(peer=peer, group_peer=-1, group=5))


@pytest.mark.parametrize("alternating", [False, True])
@pytest.mark.parametrize("record", [lambda trace: trace, with_peers_by_rank_in_the_job])
def test_a_stage_waits_for_its_recorded_peer(record, alternating):
    ranks = traces(simulate_jobs(pipeline((1, 1, 1.5, 1), 16, alternating=alternating)))
    worst = traceanalyzer.analyze([record(trace) for trace in ranks]).job.waits_for[0]
    assert (worst.awaited.rank, [rank.rank for rank in worst.waiting]) == (2, [1, 3])


def test_waiting_passes_from_one_group_to_the_next():
    job = analyze(with_slow_rank(tensor_parallel(2, 4), 5)).job
    waits = {wait.awaited.rank: [rank.rank for rank in wait.waiting] for wait in job.waits_for}
    assert waits == {5: [1, 3, 4, 7], 4: [0, 2, 6]}


def test_a_single_step_splits_waiting_from_transfer_but_names_no_straggler():
    result = analyze([replace(job, steps=1) for job in experts((1, 1, 2, 1))])
    assert (result.job.slowest.rank, result.job.straggler, result.job.waits_for[0].awaited.rank) == (2, None, 2)
    assert result.job.waiting.waiting_ns > 5 * MS


def test_a_gain_ends_where_another_rank_sets_the_pace():
    usual = replace(small(), step=(NextBatch(), *small(Kernel(RELU, 10 * US)).step))  # PyTorch, so it has a loader
    jobs = [usual] * 4 + [replace(usual, loader=Loader(6 * MS)), faster_gpu(usual, 1 / 1.3)]
    true = gain(jobs, [replace(job, loader=None) for job in jobs])
    saving = what_if(analyze(jobs), "perfect-input")
    assert saving.low <= true <= saving.high < true + 0.03  # rank 4 alone would gain twice as much


def test_bus_bandwidth_leaves_the_waiting_out():
    (row,) = analyze(with_slow_rank(gradients(tensors=1), 1)).collectives
    assert (row.name, row.bytes, row.group_size, row.calls_per_step) == ("all_reduce", 16 * MB, 4, 1)
    assert row.waiting_ns > 10 * (row.total_ns - row.waiting_ns)
    assert row.bus_bytes_per_s == pytest.approx(24 * MB / 260e-6, rel=0.03)  # 240 µs of transfer, 20 of latency
