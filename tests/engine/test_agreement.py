"""The parts of an answer agree with one another, and claim no more than the capture holds."""

import pytest

import traceanalyzer
from tests.handmade import ADAM, GEMM, NCCL, RELU, US, Hand, check, reported, table
from tests.host_evidence import Watched
from traceanalyzer.trace import Calls, Ops, Ranges, build
from traceanalyzer.trace.collectives import Collectives

MB = 2**20


def saving(pause_us):
    """25 steps of about 4.5 ms, and a checkpoint after every eighth."""
    job = Watched()
    for step in range(25):
        job.train()
        if step % 8 == 7:
            job.download(320 * MB)
            job.pause(("os_calls", "write"), length=pause_us)
    return traceanalyzer.analyze(job.trace())


def test_checkpoints_that_lose_the_most_lead_the_verdict_the_findings_and_the_plan():
    result = saving(40_000)
    assert result.verdict.bound == "gpu" and "3 checkpoints" in result.verdict.sentences[0]
    assert "1. **The GPU waits while data is saved**" in result.to_markdown()
    first = result.plan[0]
    assert first.before_ns == pytest.approx(result.steps.mean_ns + 3 * 40_100 * US / result.steps.count, rel=0.02)
    assert "save less often" in first.action and first.after_ns < 0.75 * first.before_ns
    page = result.to_html()
    assert all(f'href="#{id_}"' in page and f'id="{id_}"' in page for id_ in ("finding-lead", "finding-checkpoint-1"))


def test_matrix_work_with_no_measured_rate_is_not_called_near_its_limit():
    hand = Hand(framework="pytorch")
    hand.run(([GEMM] * 9 + [RELU]) * 10)
    result = traceanalyzer.analyze(hand.trace())
    assert "near its limit" not in result.verdict.text
    assert "could not run on this file" in result.to_markdown() and "twice as fast" not in result.to_markdown()


def test_two_kernels_are_no_pattern_of_launching():
    hand = Hand().kernel("a(float*)", 10, 110, (0, 5)).kernel("b(float*)", 210, 310, (200, 205))
    verdict = traceanalyzer.analyze(hand.trace()).verdict
    assert verdict.bound == "unknown" and "only 2 kernels" in verdict.text


@pytest.mark.parametrize(("jump", "lost", "judged"), [(60_000, True, False), (60_000, False, True), (900, True, True)])
def test_long_jumps_in_the_calls_numbers_beside_lost_launches_leave_no_verdict(jump, lost, judged):
    hand = Hand()
    for burst in range(20):
        for place in range(5):
            at, number = burst * 180_000 + place * 20, burst * jump + place + 1
            hand.call("cudaLaunchKernel", at, at + 5, correlation=number)
            if not (lost and place == 4):
                hand.kernel(RELU, at + 8, at + 15, correlation=number)
    result = traceanalyzer.analyze(hand.trace())
    assert ("mostly-lost" not in [notice.code for notice in result.notices]) == judged
    if not judged:
        assert (result.verdict.bound, result.steps, result.findings) == ("unknown", None, ())


def ranks(steps=10, first_us=(0, 0, 0, 0), late_us=0, transfer_us=1000, marked=False):
    """Four ranks that train, and all-reduce 50 MB in each step. Rank 2 is late, and the first steps take longer."""
    names = ["embedding_lookup", GEMM, RELU, GEMM, "cross_entropy_loss", "loss_backward", GEMM, "relu_backward", GEMM]
    hands, rows, now = [Hand(rank=rank, world_size=4) for rank in range(4)], [[] for _ in range(4)], 1000
    for step in range(steps):
        arrivals = []
        for rank, hand in enumerate(hands):
            at = now
            for name in names:
                length = 1000 + (late_us * (rank == 2) + first_us[rank] * (step == 0)) // 4 if name == GEMM else 50
                hand.kernel(name, at + 10, at + length, (at, at + 5))
                at += length
            arrivals.append(at)
        end = max(arrivals) + transfer_us
        for hand, own, at in zip(hands, rows, arrivals, strict=True):
            hand.kernel(NCCL, at + 10, end, (at, at + 5)).kernel(ADAM, end + 10, end + 500, (end, end + 5))
            own.append(
                {"name": "all_reduce", "start": at * US, "end": (at + 6) * US, "bytes": 50 * MB, "group_size": 4}
            )
            if marked:
                hand.range(f"ProfilerStep#{step}", now, end + 510)
        now = end + 520
    return [
        build.timeline(
            hand.capture,
            table(Ops, hand.ops),
            table(Calls, hand.calls),
            table(Ranges, hand.ranges),
            collectives=table(Collectives, own),
        )
        for hand, own in zip(hands, rows, strict=True)
    ]


@pytest.mark.parametrize("marked", [False, True])
@pytest.mark.parametrize("steps", [4, 10])
@pytest.mark.parametrize("first_us", [(9000, 0, 0, 20_000), (300_000, 0, 0, 100_000)])
def test_a_late_rank_is_named_although_the_first_steps_differ(first_us, steps, marked):
    result = traceanalyzer.analyze(ranks(steps, first_us, late_us=12_000, marked=marked))
    assert [rank.rank for rank in result.job.straggler.ranks] == [2]
    assert "slow-link" not in reported(result)  # the others wait 13 ms for 50 MB, but the link is not to blame


def test_first_steps_that_differ_make_no_straggler():
    assert traceanalyzer.analyze(ranks(4, (9000, 0, 0, 20_000))).job.straggler is None


def test_large_messages_that_crawl_with_no_rank_late_are_a_slow_link():
    result = traceanalyzer.analyze(ranks(transfer_us=40_000))
    finding = result.findings[0]
    assert finding.rule == "slow-link" and "1.97 GB/s" in finding.summary and "NCCL_DEBUG" in finding.advice[0].code
    assert check(traceanalyzer.analyze(ranks(transfer_us=4000)), "slow-link").status == "passed"
    assert check(traceanalyzer.analyze(ranks(transfer_us=40_000)[0]), "slow-link").status == "skipped"


@pytest.mark.parametrize(("cpu", "limits"), [("259.555ms", True), ("40.000ms", False)])
def test_a_table_with_no_kernel_rows_still_compares_host_and_gpu(tmp_path, cpu, limits):
    columns = "Name  Self CPU %  Self CPU  CPU total %  CPU total  CPU time avg  Self CUDA  Self CUDA %  CUDA total"
    (tmp_path / "table.txt").write_text(
        f"{columns}  CUDA time avg  # of Calls\n"
        "aten::mm  20.85%  8.122ms  25.84%  9.061ms  3.146us  25.917ms  83.53%  25.917ms  8.999us  2880\n"
        f"Self CPU time total: {cpu}\nSelf CUDA time total: 31.026ms\n"
    )
    if not limits:
        with pytest.raises(traceanalyzer.InputError, match="lists only operators"):
            traceanalyzer.analyze(tmp_path / "table.txt")
        return
    result = traceanalyzer.analyze(tmp_path / "table.txt")
    assert "host likely limits" in result.verdict.text and "lists no kernels" in result.verdict.text
    assert not result.findings


def test_a_short_set_up_loop_does_not_lead_through_one_pause_in_it():
    job = Watched(framework=None)
    for step in range(200):
        job.now += 25_000 * (step == 120) + 4
        job.launch("fill(float*)", 2)
    for _ in range(100):
        job.launch("stencil(float*)", 60)
        job.launch("residual(float*)", 20)
    result = traceanalyzer.analyze(job.trace())
    assert len([phase for phase in result.phases if phase.steps]) == 2 and result.lead is None
