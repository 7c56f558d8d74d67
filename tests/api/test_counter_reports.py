import io

import pytest
from rich.console import Console

from tests.kernel_reports import FULL, NAME, STRIDED, Measured, raw_csv, saved, timeline
from traceanalyzer import analyze, compare
from traceanalyzer.render.comparison.terminal import print_comparison


@pytest.fixture
def compared(tmp_path):
    def of(before, after):
        return compare(saved(tmp_path, raw_csv(*before), "before.csv"), saved(tmp_path, raw_csv(*after), "after.csv"))

    return of


SLOW = Measured(STRIDED | {"us": 4000})


def test_the_counters_that_moved_are_in_every_output(compared):
    found = compared([SLOW, Measured(name="other()")], [Measured(), Measured(name="other()")])
    (change,) = found.to_dict()["counters"]
    assert (found.verdict, change["baseline_ns"], change["candidate_ns"]) == ("improvement", 4_000_000, 1_000_000)
    moved = {move["name"]: (move["baseline"], move["candidate"]) for move in change["moved"]}
    assert moved == {"wasted_sectors": (0.75, 0), "compute": (0.05, 0.205), "caches": (0.9, 0.3), "dram": (0.18, 0.85)}
    print_comparison(found, console := Console(file=io.StringIO(), width=100))
    for text in (console.file.getvalue(), found.to_markdown(), found.to_html()):
        assert "sectors wasted" in text.lower() and "75%" in text


def test_a_renamed_kernel_that_does_the_same_work_is_compared(compared):
    found = compared([SLOW], [Measured(name="tiled(const float *, float *)")])
    assert (found.verdict, found.counters[0].title) == ("improvement", "stencil → tiled")


def test_reports_of_different_programs_are_not(compared):
    found = compared([SLOW], [Measured(name="render(int)", shape=FULL._replace(grid=(9, 1, 1)))])
    assert (found.verdict, found.counters) == ("inconclusive", ())


def test_the_page_shows_a_kernel_as_far_as_it_was_measured(tmp_path):
    trace = timeline((NAME.replace("3", "<b>"), FULL, 100))
    page = analyze(trace).to_html()
    assert 'id="inside"' in page and "DRAM busy" not in page and "float, <b>" not in page
    page = analyze([timeline((NAME, FULL, 100)), saved(tmp_path, raw_csv(SLOW))]).to_html()
    assert "DRAM busy" in page and "This kernel is limited by the caches" in page
    assert 'id="inside"' not in analyze(timeline(("volta_sgemm_128x64_nn", FULL, 100))).to_html()
