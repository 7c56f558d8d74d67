"""One screen gives one figure for one thing, and says what each figure is a part of."""

import re

import pytest

import traceanalyzer
from tests.handmade import RELU, Hand, reported
from traceanalyzer.measure.program.regions import Place
from traceanalyzer.measure.timeline import buckets
from traceanalyzer.wording import brief, regions, short_gaps


def idle_percent(sentence):
    return int(re.search(r"idle for (\d+)%", sentence)[1])


def kernels_with_gaps(without_call_every=None):
    """Kernels of 5 µs, one every 20 µs. Every other one is launched early, so its gap is a wait in the queue."""
    hand = Hand()
    for number in range(200):
        at, has_call = 20 * number, not without_call_every or number % without_call_every
        launch = (at - 10, at - 8) if number % 2 else (at + 4, at + 8)
        hand.kernel(RELU, at + 15, at + 20, launch if has_call else None)
    return traceanalyzer.analyze(hand.trace())


@pytest.mark.parametrize("without_call_every", [None, 4])
def test_short_gaps_have_one_figure_in_the_verdict_the_parts_and_the_finding(without_call_every):
    result = kernels_with_gaps(without_call_every)
    assert result.breakdown[buckets.LAUNCHING] < 0.7 * sum(result.breakdown.values())
    assert idle_percent(result.verdict.text) == idle_percent(reported(result)["short-kernels"].summary) == 75
    assert brief.time_parts(result) == "75% idle in short gaps, 25% elementwise"


def test_gathering_the_short_gaps_neither_adds_nor_loses_time():
    result = kernels_with_gaps(without_call_every=4)
    gathered = short_gaps.gathered(result.scope)
    assert sum(gathered.values()) == pytest.approx(sum(result.breakdown.values()))
    assert min(gathered.values()) > -1


@pytest.mark.parametrize(
    ("file", "rule"),
    [
        ("xplane/keras-cnn-batch8.xplane.pb", "short-kernels"),
        ("nsys/jax-oneshot-3090-compiling.sqlite", "recompilation"),
    ],
)
def test_the_verdict_quotes_the_idle_time_of_its_finding(corpus, file, rule):
    result = traceanalyzer.analyze(corpus / file)
    assert idle_percent(result.verdict.text) == idle_percent(reported(result)[rule].summary)


@pytest.mark.parametrize(("share", "text"), [(0.68, "68% in the range backward"), (0.99, "the range backward")])
def test_a_findings_place_follows_its_share(share, text):
    assert regions.where([Place(kind="range", name="backward", share=share)], str) == f" Where: {text}."
