"""A history finds what lasts, and ignores one bad night."""

import io
import json
import re
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pytest
from rich.console import Console

from benchmarks import gate_calibration
from benchmarks.gate_digests import digest
from fixtures.simulator import MS, Kernel
from tests.browser import browser, visit  # noqa: F401
from tests.gate.jobs import GEMM, changed, trace
from tests.gate.phased_jobs import training
from tests.gate.test_equal_work import KERNELS, frames
from traceanalyzer import Baseline, InputError, baseline, history
from traceanalyzer.cli.app import run
from traceanalyzer.render.comparison.history import print_history

HOSTILE = "<img src=x onerror=alert>[bold]|`"
DAY_ONE = datetime(2025, 3, 1, tzinfo=UTC)


def nights(levels, noise=0.005, seed=0):
    rng = np.random.default_rng(seed)
    return history([Baseline((digest({"train": np.full(5, 1e7 * it * rng.normal(1, noise))}),)) for it in levels])


def changes(found):
    return [(change.kind, change.index, round(change.change, 2)) for change in found.changes]


@pytest.mark.parametrize(
    ("levels", "expected", "exit_code"),
    [
        ([1] * 9 + [1.05] * 7, [("step", 9, 0.05)], 1),
        ([1] * 14 + [1.1] * 2, [("step", 14, 0.1)], 1),
        ([1] * 8 + [0.8] * 8, [("step", 8, -0.2)], 0),
        ([1] * 6 + [1.25] * 5 + [1] * 5, [("step", 6, 0.25), ("step", 11, -0.2)], 0),
        ([1] * 6 + [1.02] * 6 + [1.05] * 6, [("step", 6, 0.02), ("step", 12, 0.03)], 1),
        ([1] * 4 + [1.3] + [1] * 4 + [1.05] * 7, [("step", 9, 0.05)], 1),
    ],
)
def test_lasting_steps(levels, expected, exit_code):
    found = nights(levels, noise=0.001)
    assert (changes(found), found.exit_code) == (expected, exit_code)


def test_five_nights_that_each_pass_add_up():
    found = nights(1.015 ** np.arange(6), noise=0.001)
    assert ([change.kind for change in found.changes], found.exit_code) == (["creep"], 1)
    assert found.change == pytest.approx(0.077, abs=0.005)


@pytest.mark.parametrize("night", [0, 1, 7, 14, 15])
@pytest.mark.parametrize("level", [1.3, 0.7])
def test_one_odd_night_is_no_change(night, level):
    found = nights([level if place == night else 1 for place in range(16)])
    assert (found.changes, found.exit_code) == ((), 0)
    assert [place for place, one in enumerate(found.runs) if one.odd] == [night]
    assert ("The next run will show" in found.text) == (night == 15)


@pytest.mark.parametrize("levels", [[1, 1, 1.5, 2], [1] * 10 + [1.5, 1.2], [1] * 4 + [1.1, 1.3, 1.9, 1.4]])
def test_slow_nights_that_fit_no_level_do_not_pass(levels):
    found = nights(levels)
    assert (found.exit_code, "latest two runs are at least" in found.text) == (3, True)


@pytest.mark.parametrize("levels", [[1, 1.2] * 8, [1] * 12 + [1.1, 1] * 3, [1] * 60 + [1.1, 1] * 2])
def test_every_other_night_being_slow_does_not_pass(levels):
    found = nights(levels, noise=0.002)
    assert (found.changes, found.exit_code) == ((), 3)
    assert "may be up to" in found.text and "slower than the runs just before and after" in found.text


@pytest.mark.parametrize("levels", [[1, 1.05] * 10, [1, 1.1] * 2 + [1] * 20])
def test_slow_nights_that_are_no_worse_at_the_end_pass_and_are_pointed_out(levels):
    found = nights(levels, noise=0.002)
    assert (found.exit_code, "slower than the runs just before and after" in found.text) == (0, True)


@pytest.mark.parametrize("count", [1, 3])
def test_too_few_runs_cannot_tell(count):
    assert nights([1] * count).exit_code == 3


def test_a_small_calibration():
    assert gate_calibration.history_tally("unchanged", 100)["change"] <= 4
    assert gate_calibration.history_tally("a 5% step", 100)["placed"] >= 93


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Eight baselines whose names are in the wrong order. The matrix kernel is slower from the fifth on."""
    folder = tmp_path_factory.mktemp("nights")
    for night in range(8):
        recorded = trace(changed(GEMM, ns=(4 if night >= 4 else 3) * MS), seed=night, steps=8)
        label = HOSTILE if night == 4 else f"commit-{night}"
        baseline(recorded, label=label, recorded=DAY_ONE + timedelta(night)).save(folder / f"{9 - night}.json")
    (folder / "README.md").write_text("One baseline for each night.")
    return folder


def test_a_folder_is_ordered_by_time_and_each_change_has_its_causes(folder):
    found = history(folder)
    assert (changes(found), found.changes[0].causes[0].name) == ([("step", 4, 0.1)], GEMM)
    console = Console(file=io.StringIO(), width=200)
    print_history(found, console)
    for text in (console.file.getvalue(), found.to_markdown(), found.to_html(), json.dumps(found.to_dict())):
        assert GEMM in text and "onerror" in text and "10.1% slower" in text


def test_the_command(folder, tmp_path, capsys):
    assert run(["history", str(folder), "--json", "-o", str(tmp_path / "h.html")]) == 1
    data = json.loads(capsys.readouterr().out)
    docs = (Path(__file__).parents[2] / "docs" / "gate.md").read_text(encoding="utf-8")
    assert not [key for key in (*data, *data["runs"][0], *data["changes"][0]) if f"`{key}`" not in docs]
    assert run(["history", str(folder), "--threshold", "20"]) == 0
    assert run(["history", str(folder), "-o", str(folder / "5.json")]) == 2
    assert "is an input" in capsys.readouterr().err


def test_files_without_times_go_by_the_numbers_in_their_names(tmp_path):
    for night in (8, 9, 10, 11):
        Baseline((digest({"train": np.full(5, 1e7 + night)}),)).save(tmp_path / f"night-{night}.json")
    history(tmp_path).save(tmp_path / "history.json")
    assert [int(re.search(r"\d+", one.source)[0]) for one in history(tmp_path).runs] == [8, 9, 10, 11]


def test_an_empty_folder_is_refused(tmp_path):
    with pytest.raises(InputError, match="no run"):
        history(tmp_path)


def test_a_run_that_cannot_be_compared_is_left_out_and_the_latest_never_passes():
    usual, other = [baseline(trace(seed=seed, steps=6)) for seed in range(5)], trace((Kernel("stencil", MS),))
    for place in (0, 2, 5):
        found = history([*usual[:place], other, *usual[place:]])
        assert (found.changes, found.exit_code) == ((), 3 if place == 5 else 0)
        assert "a different program" in found.runs[place].note


def test_a_latest_night_that_stopped_early_does_not_pass():
    found = history(
        [*(frames(1, seed=seed, clock=1 + seed / 1000) for seed in range(5)), frames(1, kernels=KERNELS[:2])]
    )
    assert (found.exit_code, "stopped early" in found.runs[-1].note) == (3, True)


def test_it_follows_equal_work_and_every_phase():
    chunked = history([frames(12, seed=n, **({"chunks": 3, "clock": 1.2} if n > 2 else {})) for n in range(6)])
    assert changes(chunked) == [("step", 3, 0.2)]
    validating = history([training(validation=10, length=300 if n > 2 else 200, seed=n) for n in range(6)])
    assert (validating.exit_code, validating.changes[0].comparison.phase) == (1, "eval")


@pytest.mark.parametrize("width", [390, 1280])
def test_the_page(folder, visit, width):  # noqa: F811
    page = visit(history(folder).to_html(), viewport={"width": width, "height": 900})
    heights = [dot.bounding_box()["y"] for dot in page.locator(".night").all()]
    assert len(heights) == 8 and max(heights[4:]) + 100 < min(heights[:4])
    assert HOSTILE in page.inner_text("h1") and page.locator("img").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def printed(found):
    print_history(found, console := Console(file=io.StringIO(), width=200))
    return console.file.getvalue()


def test_causes_that_cover_a_part_of_the_change_say_what_the_rest_is():
    def night(train_ms, eval_ms):
        return Baseline((digest({"train": np.full(40, train_ms * MS), "eval": np.full(40, eval_ms * MS)}),))

    found = history([night(10 + tiny, 5) for tiny in (0, 0.001)] + [night(11 + tiny, 5) for tiny in (0, 0.001)])
    for text in (printed(found), found.to_markdown(), found.to_html()):
        assert "add up to +10.0%. They cover only these steps" in text and "+6.7% also includes" in text
    assert "Each percentage is a share of the earlier 10.00 ms." in printed(found)
    assert "only a few runs on each side" in printed(nights(1.015 ** np.arange(6), noise=0.001))
    assert "add up to" not in printed(nights([1] * 4 + [1.1] * 4, noise=0.001))
