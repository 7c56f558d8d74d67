"""The figures that a page shows, against the JSON of the same result."""

import re
from functools import cache

import numpy as np
import pytest

from fixtures.simulator import Straggler, simulate_ranks
from tests.browser import browser, visit  # noqa: F401
from tests.measure.ranks.jobs import small, traces
from tests.phased import checkpointing, server, serving, training_then_copies
from tests.programs import training
from tests.render.pages import events, fixture_result, page_data
from tests.render.printed import cells
from traceanalyzer import analyze, units
from traceanalyzer.render.html import step_chart as charts

# ruff: noqa: F811

MADE = {
    "checkpoints": checkpointing,
    "two loops": training_then_copies,
    "serving": lambda: serving("vllm"),
    "often interrupted": lambda: server([8, 8, 8, 8, 8, 8, None] * 90, stalls={100: 400}),
}
FIXTURES = ["gpu-waits.sqlite", "server.sqlite", "fp16-conversions.sqlite"]
CORPUS = ["nsys/mnist-cnn-1-baseline.sqlite", "nsys/vecadd-a100-memory-bound-gpu-metrics.sqlite"]


@cache
def made(name):
    return analyze(MADE[name]().trace())


@pytest.fixture(params=[*MADE, *FIXTURES, *CORPUS])
def result(request):
    if request.param in CORPUS:
        return analyze(request.getfixturevalue("corpus") / request.param)
    return made(request.param) if request.param in MADE else fixture_result(request.param)


def test_the_bars_add_up_to_the_steps_of_the_json(result, monkeypatch):
    """Each bar's mean is taken as the chart computes it, before rounding."""
    bars, column = [], charts._column

    def noted(timeline, slots, name, means, top_ns):
        bars.append((slots, sum(means.values())))
        return column(timeline, slots, name, means, top_ns)

    monkeypatch.setattr(charts, "_column", noted)
    chart, steps = charts.step_chart(result.timelines[0]), result.to_dict()["steps"]
    duration = result.scope.steps.duration
    assert [mean for _, mean in bars] == pytest.approx([duration[slots].mean() for slots, _ in bars])
    steady = [bar for bar, column in zip(bars, chart.columns, strict=True) if column.steady]
    assert sum(len(slots) for slots, _ in steady) == steps["count"]
    assert sum(len(slots) * mean for slots, mean in steady) / steps["count"] == pytest.approx(steps["mean_ns"], abs=1)
    assert len(chart.columns) <= 260


def test_the_page_shows_the_figures_of_the_json(result, visit):
    page, data = visit(result.to_html()), result.to_dict()
    steps = data["steps"]
    leading_ns = data["latency"]["between_tokens"]["median_ns"] if data["latency"] else steps["mean_ns"]
    assert units.duration(leading_ns) in page.inner_text("#verdict .stats")
    figures = re.findall(r"[\d.,]+ [nµm]?s\b", page.inner_text("#steps .lead"))
    keys = ["min_ns", "max_ns", "median_ns", *(["p95_ns", "p99_ns"] if steps["count"] >= 20 else [])]
    assert figures == [units.duration(steps[key]) for key in keys]

    slowest = page.locator(".callout").first
    assert slowest.inner_text().replace("↑ ", "") == f"Slowest {units.duration(steps['max_ns'])}"
    start, end = map(int, slowest.get_attribute("data-open-step").split())
    assert end - start == steps["max_ns"]
    assert page_data(result.to_html())["devices"][0]["slowest"] == [start, end]

    parts = (
        page.locator("#ledger .stack").first.locator("i").evaluate_all("all => all.map(i => [i.className, i.title])")
    )
    assert parts
    for name, title in parts:
        ns = result.breakdown[name.removeprefix("b-")]
        assert round(ns) == data["breakdown"][name.removeprefix("b-")]
        assert title.endswith(f": {units.duration(ns)}, {units.percent(ns / steps['mean_ns'])}")

    for place, finding in enumerate(data["findings"], 1):
        assert finding["title"] in page.text_content(f"#finding-{place} > summary")
    calls = [[row["name"], units.duration(row["total_ns"]), f"{row['calls']:,}"] for row in data["api_calls"]]
    assert [row[:3] for row in cells(page, "#calls")] == calls
    kernels = cells(page, "#kernel-table")
    if result.tables_follow_phase:  # the table holds the judged steps, whose largest kernels the JSON has per step
        totals = {row[0]: row[2] for row in kernels}
        main = next(phase for phase in data["phases"] if phase["main"])
        for row in main["kernels"][:1]:
            assert totals[row["name"]] == units.duration(row["share"] * steps["mean_ns"] * steps["count"])
    else:
        expected = [[row["name"], units.duration(row["total_ns"]), f"{row['calls']:,}"] for row in data["kernels"]]
        assert [[row[0], *row[2:4]] for row in kernels] == expected


def test_a_step_has_one_name_and_one_time_in_the_chart_and_on_the_timeline(result):
    chart, steps = charts.step_chart(result.timelines[0]), result.scope.steps
    on_timeline = {(start, end): label for start, end, label in events(page_data(result.to_html()), "steps")}
    for column in chart.columns:
        name, _, figures = column.title.partition(": ")
        if figures.startswith("mean"):
            assert f"slowest {units.duration(column.slowest_ns)}," in figures
        else:
            assert figures.startswith(f"{units.duration(column.slowest_ns)},")
            assert name == on_timeline[column.span_ns].replace("#", f"{steps.number[column.slot]:,}")


@pytest.mark.parametrize(
    ("job", "title"),
    [("checkpoints", "Checkpoint after step 8:"), ("serving", "Step 14 (prefill):"), ("serving", "Step 2 (decoding):")],
)
def test_other_phases_have_their_own_names(job, title):
    titles = [column.title for column in charts.step_chart(made(job).timelines[0]).columns]
    assert any(one.startswith(title) for one in titles)
    assert not any("other work" in one.lower() for one in titles)


def test_phases_that_take_turns_share_no_bar():
    result = made("often interrupted")
    prefill_ns = np.median(result.scope.steps.duration[6::7])
    for column in charts.step_chart(result.timelines[0]).columns:
        assert ("(prefill)" in column.title) == (column.slowest_ns > prefill_ns / 2)


def test_the_table_of_ranks_shows_the_figures_of_the_json(visit):
    result = analyze(traces(simulate_ranks(small(steps=9), 4, 0, Straggler(2, "kernels", 1.5))))
    ranks = sorted(result.to_dict()["job"]["ranks"], key=lambda rank: rank["waiting_ns"])
    for row, rank in zip(cells(visit(result.to_html()), "#rank-table"), ranks, strict=True):
        times = (rank["waiting_ns"], rank["own_ns"], *rank["causes"].values(), rank["communication_ns"])
        assert row[0].startswith(rank["name"]) and row[1:] == [units.duration(ns) for ns in times]


def test_regions_and_operators_show_the_figures_of_the_json(visit, tmp_path):
    result = training().analyze(tmp_path)
    page, data = visit(result.to_html()), result.to_dict()
    boxes = page.locator("#flame button:not(.kernel)").evaluate_all("all => all.map(box => box.title)")
    regions = {f"{row['path'][-1]}: {units.duration(row['gpu_ns'])}" for row in data["regions"]}
    assert boxes and {title.partition(" on the GPU")[0] for title in boxes} <= regions
    expected = [[units.duration(row["gpu_ns"]), f"{row['calls']:,}"] for row in data["operators"]]
    assert [row[3:5] for row in cells(page, "#operator-table")] == expected
