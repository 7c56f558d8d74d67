"""Regions and operators in each output."""

import json

from rich.console import Console

from tests.browser import browser, visit  # noqa: F401
from tests.programs import Torch, training
from traceanalyzer.render.terminal import print_report

MARKUP = "<img src=x onerror=alert(1)>\"'[bold]*x*"


def test_every_output_names_the_place_and_none_the_user(tmp_path):
    result, console = training().analyze(tmp_path), Console(width=300, record=True)
    print_report(result, console)
    terminal = console.export_text()
    assert "Where    per step, in train.py(10): step: Attention 400 µs busy, Mlp 400 µs busy, backward" in terminal
    for text in (terminal, result.to_markdown()):
        assert "Where: train.py(10): step." in text
    for text in (terminal, result.to_markdown(), result.to_html(), json.dumps(result.to_dict())):
        assert "train.py(30): log" in text and "alice" not in text


def test_a_path_in_a_range_is_scrubbed_before_it_is_cut_and_the_hint_is_said_once(tmp_path):
    torch = Torch()
    for _ in torch.steps():
        for name in ("load /data/alice/" + "long/" * 30 + "shard.tar", "forward"):
            with torch.range(name):
                torch.kernel(400)
                torch.now += 900 if "load" in name else 0
        torch.sync()
    result, console = torch.analyze(tmp_path), Console(width=80, record=True)
    print_report(result, console)
    for text in (console.export_text(), result.to_markdown().replace("\\", ""), result.to_html()):
        assert "load …/shard.tar" in text and "alice" not in text
        assert text.count("To see source lines") == 1


def test_the_flame_graph_zooms_leads_to_the_timeline_and_keeps_names_as_text(tmp_path, visit):  # noqa: F811
    page = visit(training(module=MARKUP).analyze(tmp_path).to_html())
    box, whole = page.locator("#flame .module", has_text=MARKUP).last, page.locator("#flame").bounding_box()["width"]
    assert box.inner_text() == MARKUP and box.bounding_box()["width"] < whole / 10
    box.click()
    assert box.bounding_box()["width"] > whole - 2 and not page.locator("#flame .line", has_text="log").is_visible()
    assert page.inner_text("#flame-detail").startswith(f"{MARKUP}: 400 µs on the GPU")
    assert page.locator("main img").count() == 0

    start, end = map(int, box.get_attribute("data-span").split())
    page.click("#flame-show")
    first, last = map(int, page.get_attribute("#lanes", "data-shown").split())
    assert end - start == 400_000 and first <= start < end <= last < first + 2_100_000
    page.click("#flame-reset")
    assert box.bounding_box()["width"] < whole / 10


def test_a_dot_lies_under_its_roof_by_the_share_that_it_reaches(tmp_path, visit):  # noqa: F811
    page = visit(training().analyze(tmp_path).to_html())
    dot, peak = page.locator("#roofline i"), page.locator("#roofline .peak")
    assert peak.inner_text() == "bf16: 989 TFLOP/s" and "69% of the compute limit" in dot.get_attribute("title")
    assert dot.bounding_box()["y"] > peak.bounding_box()["y"]
