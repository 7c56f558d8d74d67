"""The figures of a comparison's page, against the JSON of the same comparison."""

import re
from functools import cache

import pytest

from fixtures.simulator import MS, Kernel
from tests.browser import browser, visit  # noqa: F401
from tests.gate.jobs import GEMM, NORM, changed, summary, trace, versus
from tests.gate.phased_jobs import training
from tests.render.printed import cells, figures
from traceanalyzer import compare

# ruff: noqa: F811

GATE = {"budgets": [{"category": "gemm", "threshold": 5}], "max_idle_percent": 20}
MIXED = (*changed(NORM, changed(GEMM, ns=4 * MS), ns=0.5 * MS), Kernel("check_nan", 0.3 * MS))
MADE = {
    "budgets": lambda: versus(MIXED, threshold=2.5, gate=GATE),
    "phases": lambda: compare(training(validation=10), training(validation=10, backward=250, length=150, seed=2)),
    "faster runs": lambda: compare([trace(MIXED, seed) for seed in (1, 2, 3)], [trace(seed=seed) for seed in (4, 5)]),
    "summaries": lambda: compare(summary({GEMM: (10, 30), NORM: (10, 8)}), summary({GEMM: (10, 41), NORM: (10, 7)})),
}


@cache
def made(name):
    return MADE[name]()


def shown(name, visit):
    return visit(made(name).to_html()), made(name).to_dict()


@pytest.mark.parametrize("name", MADE)
def test_the_verdict_and_the_budgets_show_the_figures_of_the_json(name, visit):
    page, data = shown(name, visit)
    change = [data["change"], *(data["interval"] or ())]
    assert figures(page.text_content("h1"))[: len(change)] == [abs(change[0]), *change[1:]]
    stats = [figures(" ".join(stat.locator("dd > *").all_text_contents())) for stat in page.locator(".stat").all()]
    assert stats == [[data["baseline"]["value_ns"]], [data["candidate"]["value_ns"]], change, [data["threshold"]]]

    for row, budget in zip(cells(page, "#budgets"), data["budgets"], strict=True):
        assert (row[0].lower(), row[4]) == (budget["name"].lower(), budget["status"])
        assert figures(" ".join(row[1:4])) == [budget["baseline"], budget["candidate"], budget["limit"]]


@pytest.mark.parametrize("name", MADE)
def test_the_causes_show_the_figures_of_the_json(name, visit):
    page, data = shown(name, visit)
    causes = sorted(data["causes"], key=lambda cause: -abs(cause["delta_ns"]))
    for row, cause in zip(cells(page, "#all-causes"), causes, strict=True):
        assert row[0] == cause["name"]
        assert figures(" ".join(row[2:])) == [cause["baseline_ns"], cause["candidate_ns"], cause["delta_ns"]]

    before_ns, after_ns = data["baseline"]["value_ns"], data["candidate"]["value_ns"]
    not_drawn = {cause["short_name"].lower(): cause["delta_ns"] for cause in causes}
    for bar in page.locator(".fall").all():
        label = bar.locator(".label").evaluate("label => label.innerText.split('\\n')[0].trim().toLowerCase()")
        if label == "whole change":
            delta_ns = after_ns - before_ns
        elif re.fullmatch(r"\d+ smaller causes?", label):
            delta_ns = sum(not_drawn.values())
        else:
            delta_ns = not_drawn.pop(label)
        assert figures(" ".join(bar.locator(".num > *").all_text_contents())) == [delta_ns, delta_ns / before_ns]
    assert causes[0]["short_name"].lower() not in not_drawn


@pytest.mark.parametrize("name", ["budgets", "faster runs"])
def test_the_histograms_show_the_steps_of_the_json(name, visit):
    page, data = shown(name, visit)
    for side in ("baseline", "candidate"):
        caption = page.text_content(f".spread.{side} figcaption .muted")
        assert caption.startswith(f"{sum(run['steps'] for run in data[side]['runs'])} steps ")
        assert figures(caption)[2:] == [data[side]["value_ns"], data[side]["tail_ns"]]


def test_the_phases_and_the_region_show_the_figures_of_the_json(visit):
    page, data = shown("phases", visit)
    phases = [phase for phase in data["phases"] if phase["verdict"]]
    for row, phase in zip(cells(page, "#phases"), phases, strict=True):
        times_ns = [phase[key] for key in ("baseline_ns", "candidate_ns", "baseline_step_ns", "candidate_step_ns")]
        assert figures(" ".join(row[1:4])) == [*times_ns, phase["change"], *phase["interval"]]
        assert row[4] == phase["verdict"]
    spans_ns = [sum(phase[key] for phase in data["phases"]) for key in ("baseline_ns", "candidate_ns")]
    assert figures(" ".join(page.locator("#phases .span .num").all_text_contents())) == spans_ns
    assert figures(page.text_content(".details")) == [data["region"]["baseline_ns"], data["region"]["candidate_ns"]]
