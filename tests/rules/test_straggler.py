from dataclasses import replace

import pytest

import traceanalyzer
from fixtures.simulator import (
    MB,
    MS,
    US,
    Collective,
    Kernel,
    Loader,
    NextBatch,
    Noise,
    Outliers,
    Straggler,
    faster_gpu,
    simulate_ranks,
)
from fixtures.simulator.scenarios import data_parallel
from tests.measure.ranks.jobs import GEMM, check, even, finding, small, together, traces, with_host_pause

SLOW = {
    "kernels": (small(), faster_gpu(small(), 1 / 1.3), "gpu"),
    "host": (with_host_pause(100 * US), with_host_pause(4 * MS), "host"),
    "copies": (small(), small(upload=90 * MB), "transfer"),
    "input": (data_parallel(0), Straggler(0, "loader", 1.5).applied_to(data_parallel(0)), "host"),
}


def analyze(runs):
    return traceanalyzer.analyze(traces(runs))


def late(result):
    return sorted(rank.rank for rank in result.job.straggler.ranks) if result.job.straggler else []


@pytest.mark.parametrize("ranks", [2, 7])
@pytest.mark.parametrize("cause", SLOW)
def test_names_the_rank_its_cause_and_a_saving_that_holds_the_truth(cause, ranks):
    usual, slow, bound = SLOW[cause]
    runs = together([usual, slow, *[usual] * (ranks - 2)])
    result = analyze(runs)
    true_ns = runs[0].truth.mean_step_ns - together([usual] * ranks)[0].truth.mean_step_ns

    assert (late(result), result.job.straggler.cause, result.verdict.bound) == ([1], cause, bound)
    assert result.verdict.text.startswith("The job is limited by rank 1")
    top = result.findings[0]
    assert top.rule == "straggler"
    assert top.saving.low_ns <= true_ns <= 1.03 * top.saving.high_ns
    assert top.saving.low_ns > 0.5 * true_ns
    assert "exposed-communication" not in [found.rule for found in result.findings]
    assert [timeline.label for timeline in result.timelines] == [
        f"Rank {result.job.judged.rank} (typical)",
        "Rank 1 (slowest)",
    ]


def test_splits_communication_into_waiting_and_transfer():
    usual = small(noise=Noise())
    waiting = analyze(together([usual, usual, faster_gpu(usual, 1 / 1.2)])).job.waiting
    assert waiting.waiting_ns == pytest.approx(2 * MS, rel=0.01)  # a fifth of 10 ms of kernels
    assert waiting.transfer_ns == pytest.approx(500 * US, rel=0.01)
    assert waiting.unknown_ns == 0


def test_finds_one_among_256():
    result = analyze(simulate_ranks(small(steps=8), 256, 3, Straggler(171, "kernels", 1.15)))
    assert late(result) == [171]
    assert result.findings[0].title == "The ranks wait for rank 171"


def test_names_all_ranks_of_a_slow_node():
    result = analyze(together([faster_gpu(small(), 0.8) if rank in (4, 5) else small() for rank in range(8)]))
    assert late(result) == [4, 5]
    assert "limited by ranks 4 and 5" in result.verdict.text


def test_the_least_saving_stops_at_the_next_latest_rank():
    jobs = [small()] * 6 + [faster_gpu(small(), 1 / 1.15), faster_gpu(small(), 1 / 1.4)]
    result = analyze(together(jobs))
    assert late(result) == [7]
    assert 0 < finding(result).saving.low_ns <= 2.5 * MS


def test_finds_a_loader_that_stalls_only_every_few_steps():
    job = replace(data_parallel(0), steps=25)
    slow = replace(job, loader=Loader(job.loader.batch_ns * 6, workers=4))
    result = analyze(together([job, job, slow, job, job, job]))
    assert (late(result), result.job.straggler.cause) == ([2], "input")
    assert result.job.straggler.late_steps < result.job.waiting.steps / 2


def test_tells_more_kernels_from_slower_ones():
    result = analyze(together([small(Kernel(GEMM, MS), Kernel(GEMM, MS)), small(), small()]))
    assert "it runs more kernels" in finding(result).summary


def test_what_a_better_input_pipeline_gains_is_taken_from_the_late_rank():
    result = analyze(simulate_ranks(data_parallel(0), 4, 0, Straggler(2, "loader", 1.5)))
    assert next(entry for entry in result.what_if if entry.id == "perfect-input").saving.high > 0.2


def test_a_fix_that_does_nothing_for_the_late_rank_comes_next():
    """Faster kernels cannot help while one rank's loader takes 16 ms for each batch."""
    job = small(kernel="ampere_sgemm_128x64_nn")
    job = replace(job, step=(NextBatch(), *job.step[:-1]), loader=Loader(MS, workers=1))
    result = analyze(together([job, job, replace(job, loader=Loader(16 * MS, workers=1))]))
    assert [found.rule for found in result.findings] == ["straggler"]
    assert "fp32-fallback" in [found.rule for found in result.next]


@pytest.mark.parametrize("seed", range(4))
def test_is_quiet_when_the_ranks_are_even(seed):
    result = analyze(simulate_ranks(data_parallel(seed), 2 + seed, seed))
    assert (check(result).status, late(result), result.verdict.bound) == ("passed", [], "gpu")


@pytest.mark.parametrize("ranks", [2, 3, 16])
@pytest.mark.parametrize("seed", range(4))
def test_blames_nobody_when_the_last_to_arrive_changes(ranks, seed):
    result = analyze(simulate_ranks(small(noise=Noise(step=0.2), steps=30), ranks, seed))
    assert late(result) == []
    assert result.verdict.bound != "communication"
    if ranks == 16:
        assert finding(result).title == "The ranks take turns at being late"
        assert result.job.waiting.cause == "kernels"


def test_a_steady_delay_shows_among_larger_accidents():
    punctual = replace(small(steps=25), outliers=Outliers(at=(7,), slowdown=2))
    steady = replace(faster_gpu(small(steps=25), 1 / 1.08), outliers=Outliers(at=(15,), slowdown=2))
    assert late(analyze(together([punctual, steady]))) == [1]


def test_one_slow_step_makes_no_straggler():
    once = replace(small(), outliers=Outliers(at=(9,), slowdown=6))
    assert late(analyze(together([small()] * 15 + [once]))) == []


def test_a_slow_network_stays_communication():
    result = analyze(simulate_ranks(small(exchange=[Collective(12 * MS)]), 4))
    assert (result.verdict.bound, check(result).status) == ("communication", "passed")
    assert "Waiting for the last rank to arrive takes only" in result.verdict.text


def test_without_the_late_rank_the_wait_for_it_is_not_called_transfer():
    result = analyze(simulate_ranks(small(), 4, 0, Straggler(3, "kernels", 1.6))[:3])
    assert check(result).status == "skipped"
    assert "may also be waiting for one whose trace is missing" in result.verdict.text


def test_is_skipped_with_a_reason_where_it_cannot_tell():
    alone = traceanalyzer.analyze(even()[0].to_trace())
    assert alone.job is None and alone.to_dict()["job"] is None
    assert "one rank" in check(alone).reason
    assert "do not communicate" in check(analyze(simulate_ranks(small(exchange=[]), 3))).reason
    assert check(analyze(simulate_ranks(small(steps=2), 4, 0, Straggler(1)))).status == "skipped"
