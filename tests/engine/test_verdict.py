"""The verdict follows from measurements, whatever the rules say."""

from dataclasses import replace

import pytest

import traceanalyzer
from fixtures.simulator import simulate
from fixtures.simulator.scenarios import SCENARIOS
from tests.handmade import GEMM, Hand
from traceanalyzer.engine.rule import load_rules
from traceanalyzer.trace import Notice
from traceanalyzer.wording import phrases

ALL_OFF = traceanalyzer.Config(disabled=frozenset(rule.id for rule in load_rules(traceanalyzer.Config())))


def bounds(source):
    """With all rules, with none, and without each one that fired."""
    result = traceanalyzer.analyze(source)
    fired = [check.rule for check in result.checks if check.status == "fired"]
    configs = [ALL_OFF, *(traceanalyzer.Config(disabled=frozenset({rule})) for rule in fired)]
    return {result.verdict.bound, *(traceanalyzer.analyze(source, config=config).verdict.bound for config in configs)}


@pytest.mark.parametrize("rule", sorted(SCENARIOS))
def test_no_disabled_rule_changes_the_bound(rule):
    assert len(bounds(simulate(SCENARIOS[rule](1).job, 1).to_trace())) == 1


@pytest.mark.parametrize(("name", "bound"), [("jax-md-rtx4070", "sync"), ("native-2024-unified-memory", "transfer")])
def test_nor_on_real_traces_whose_idle_time_belongs_to_another_cause(corpus, name, bound):
    assert bounds(traceanalyzer.load(corpus / "nsys" / f"{name}.sqlite")) == {bound}


def test_a_capture_that_lost_records_does_not_prove_that_no_kernel_ran():
    whole = Hand().upload(100, 200).trace()
    lossy = replace(whole, notices=(Notice("lost-records", "Two were lost.", 2, lossy=True),))
    assert traceanalyzer.analyze(whole).verdict.bound == "no-gpu"
    result = traceanalyzer.analyze(lossy)
    assert result.verdict.bound == "unknown"
    assert [finding.title for finding in result.findings] == ["The capture may have missed the GPU's work"]
    assert "CPU" not in result.to_markdown()


def test_idle_time_that_paging_causes_is_not_called_moving_data():
    paging, copying = (
        traceanalyzer.analyze(simulate(SCENARIOS[rule](1).job, 1).to_trace()).verdict
        for rule in ("unified-memory", "heavy-htod")
    )
    assert (paging.bound, copying.bound) == ("transfer", "transfer")
    assert "limited by unified memory" in paging.text and "moving data" not in paging.text
    assert "limited by copies" in copying.text


def test_one_rank_alone_cannot_say_what_its_exchanges_wait_for():
    hand = (
        Hand().kernel(GEMM, 10, 110, launch=(1, 3)).kernel("ncclDevKernel_AllGather_RING_LL", 110, 9000, launch=(4, 6))
    )
    verdict = traceanalyzer.analyze(hand.trace()).verdict
    assert verdict.bound == "communication"
    assert verdict.text.endswith("and only if the exchanges are waiting for other ranks' kernels.")
    assert "all ranks' traces" in verdict.next_step.text


def test_the_runs_of_a_log_are_not_called_devices():
    hand = Hand(runs=3)
    for run in range(3):
        hand.kernel(GEMM, 1000 * run, 1000 * run + 100 * (run + 1), process=run)
    assert phrases.scope(traceanalyzer.analyze(hand.trace())).endswith("300 µs in the busiest of 3 runs.")
