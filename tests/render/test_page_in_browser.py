"""The report in Chromium. `visit` also fails each test for any console error or request."""

from dataclasses import replace

import pytest

from tests.browser import browser, visit  # noqa: F401
from tests.render.pages import MARKUP, fixture_result, named_result
from traceanalyzer.render.html.timeline import pack

# ruff: noqa: F811


@pytest.fixture
def result():
    return fixture_result("gpu-waits.sqlite")


def shown(page):
    start, end = map(int, page.get_attribute("#lanes", "data-shown").split())
    return start, end


def length(page):
    start, end = shown(page)
    return end - start


def fills(view, span):
    return view[0] <= span[0] and span[1] <= view[1] and view[1] - view[0] < 1.1 * (span[1] - span[0])


def step_span(result, slot):
    (timeline,) = result.timelines
    return tuple(time - timeline.origin_ns for time in timeline.device.steps.bounds(slot))


def pixels(page):
    page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")
    return page.evaluate("document.querySelector('#lanes').toDataURL()")


def kernel_column(page, column):
    return page.locator(f"#kernel-table tbody tr:visible td:nth-child({column})").all_inner_texts()


def test_the_timeline_opens_on_the_typical_step_and_links_move_it(visit, result):
    page, steps = visit(result.to_html()), result.timelines[0].device.steps
    assert fills(shown(page), step_span(result, steps.typical))
    page.click("[data-view=slowest]")
    assert fills(shown(page), step_span(result, steps.slowest))
    page.click("#steps [data-step] >> nth=2")
    assert fills(shown(page), step_span(result, 2))
    for place, finding in enumerate(result.findings[:3], 1):
        page.click(f"#finding-{place} > .halves [data-example]")
        (start, end), example = shown(page), finding.example_ns
        assert start <= example[0] < example[1] <= end <= start + 6 * (example[1] - example[0])
        assert 0 < page.locator("#lanes").bounding_box()["y"] < 600


def test_the_mouse_and_the_touchpad_zoom_and_pan(visit, result):
    page = visit(result.to_html())
    page.hover("#lanes")
    before, picture = shown(page), pixels(page)
    page.keyboard.down("Control")
    page.mouse.wheel(0, -100)
    page.keyboard.up("Control")
    assert pixels(page) != picture
    zoomed = shown(page)
    assert before[0] < zoomed[0] < zoomed[1] < before[1]

    box = page.locator("#lanes").bounding_box()
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] / 2 + 200, box["y"] + 40)
    page.mouse.up()
    dragged = shown(page)
    assert dragged[0] < zoomed[0]
    assert length(page) == pytest.approx(zoomed[1] - zoomed[0], abs=2)
    page.mouse.wheel(120, 0)
    pixels(page)
    assert shown(page)[0] > dragged[0]

    page.click("#minimap", position={"x": 110, "y": 10})
    assert shown(page)[0] < 0


def test_two_fingers_zoom(visit, result):
    page = visit(result.to_html(), has_touch=True, viewport={"width": 390, "height": 800})
    page.locator("#lanes").scroll_into_view_if_needed()
    before, y = length(page), page.locator("#lanes").bounding_box()["y"] + 60
    session = page.context.new_cdp_session(page)
    for kind, apart in (("touchStart", 40), ("touchMove", 60), ("touchMove", 100)):
        fingers = [{"x": 195 + side * apart, "y": y, "id": side + 1} for side in (-1, 1)]
        session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})
    pixels(page)
    assert length(page) < 0.7 * before


def test_the_keyboard_zooms_pans_and_reads_events(visit, result):
    page = visit(result.to_html())
    page.focus("#steps [data-step] >> nth=0")
    for key in ("ArrowRight", "Enter"):
        page.keyboard.press(key)
    before = shown(page)
    assert fills(before, step_span(result, 1))
    page.keyboard.press("ArrowDown")
    assert page.inner_text("#tip b") == "Step 2"
    page.keyboard.press(".")
    assert page.text_content("#spoken").startswith("GPU steps: Step 3, ")
    page.keyboard.press("+")
    assert length(page) == pytest.approx(0.7 * (before[1] - before[0]), abs=2)
    zoomed = shown(page)
    page.keyboard.press("ArrowRight")
    assert shown(page)[0] > zoomed[0]
    page.keyboard.press("0")
    assert fills(shown(page), (0, result.devices[0].span_ns))


def test_search_counts_matches_and_goes_to_them(visit, result):
    page = visit(result.to_html())
    picture = pixels(page)
    kernel = next(row for row in result.kernels if "softmax" in row.name)
    page.fill("#search", "SOFTMAX")
    assert page.inner_text("#matches").startswith(f"{kernel.calls} matches, ")
    assert pixels(page) != picture
    page.press("#search", "Enter")
    assert page.inner_text("#tip b") == kernel.short_name
    assert length(page) < 50 * kernel.max_ns
    page.fill("#search", "no such thing")
    assert page.inner_text("#matches") == "No match"


def test_hovering_names_the_cause_of_a_gap(visit, result):
    page = visit(result.to_html())
    box = page.locator("#lanes").bounding_box()
    page.hover("#lanes", position={"x": 0.8 * box["width"], "y": box["height"] - 12})
    assert page.inner_text("#tip b") == "Idle waiting for input"


def test_kernels_sort_filter_group_and_unfold(visit, result):
    page = visit(result.to_html())
    page.click("#kernel-table th >> text=Calls")
    calls = sorted(row.calls for row in result.kernels)
    assert kernel_column(page, 4) == [str(count) for count in reversed(calls)]
    page.click("#kernel-table th >> text=Calls")
    assert kernel_column(page, 4) == [str(count) for count in calls]
    page.fill("#kernel-table [data-filter]", "cudnn bn_")
    assert kernel_column(page, 7) == ["Normalisation"] * 2
    page.click("#kernel-table summary:visible >> nth=0")
    assert "void cudnn::bn_" in kernel_column(page, 1)[0]
    page.fill("#kernel-table [data-filter]", "")
    page.click("text=Group by category")
    assert page.locator("tr.group").count() == len({row.category for row in result.kernels})
    assert page.inner_text("tr.group >> nth=0").startswith("Convolution84% · ")


def test_a_long_table_folds(visit, result):
    many = tuple(replace(result.kernels[0], name=f"kernel_{index}") for index in range(40))
    page = visit(replace(result, kernel_table=many).to_html())
    assert len(kernel_column(page, 1)) == 12
    page.click("text=Show all 40")
    assert len(kernel_column(page, 1)) == 40


def test_markup_in_a_name_stays_text(visit):
    page = visit(named_result(MARKUP, MARKUP, MARKUP).to_html())
    assert MARKUP in page.text_content("#kernel-table")
    assert MARKUP in page.title()
    page.fill("#search", "onerror")
    page.press("#search", "Enter")
    assert MARKUP in page.text_content("#tip")
    assert page.locator("img").count() == 0
    assert page.evaluate("window.injected") is None


def test_the_policy_stops_a_script_and_a_request_that_got_into_the_page(visit, result):
    page = visit(result.to_html().replace("</main>", '<script>window.ran = 1</script><img src="x.png"></main>'))
    assert page.evaluate("window.ran") is None
    assert sum("Content Security Policy" in error for error in page.errors) == len(page.errors) == 2
    page.errors.clear()
    page.requests.clear()


def test_a_thinned_timeline_says_where_exact_events_are_missing(visit, result, monkeypatch):
    monkeypatch.setattr(pack, "EVENTS", 1500)
    page = visit(result.to_html())
    assert page.is_visible("#thinned")
    assert not page.is_visible("#view-note")
    kept = pack.timeline_data(result)["devices"][0]["exact"]
    gap = max(
        zip(kept, [*kept[1:], [result.devices[0].span_ns]], strict=True), key=lambda pair: pair[1][0] - pair[0][1]
    )
    (timeline,) = result.timelines
    slot = timeline.device.steps.slot_of(timeline.origin_ns + (gap[0][1] + gap[1][0]) // 2)
    page.click(f"#steps [data-step] >> nth={slot}")
    pixels(page)
    assert "--window 0." in page.inner_text("#view-note")


def test_the_device_switch_and_links_back_to_the_first(visit, result):
    other = replace(fixture_result("healthy.sqlite").timelines[0], label="Device 1")
    page = visit(replace(result, timelines=(*result.timelines, other)).to_html())
    before = shown(page)
    page.select_option("#device", "Device 1")
    assert shown(page) != before
    page.click("[data-example] >> nth=0")
    assert page.input_value("#device") == "Device 0"


def test_the_theme_follows_the_system_and_the_switch_and_print_is_light(visit, result):
    page = visit(result.to_html(), color_scheme="dark")
    ground = "Number(getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0])"
    dark = pixels(page)
    assert page.evaluate(ground) < 50
    page.click("#theme")
    light = pixels(page)
    assert page.evaluate(ground) > 200
    assert light != dark
    page.click("#theme")
    page.emulate_media(media="print")
    assert page.evaluate(ground) == 255
    assert pixels(page) == light


def test_the_fix_is_copied_as_written(visit, result):
    page = visit(result.to_html(), permissions=["clipboard-read", "clipboard-write"])
    page.click("#finding-1 [data-copy] >> nth=0")
    page.wait_for_selector("text=Copied")
    assert page.evaluate("navigator.clipboard.readText()") == result.findings[0].advice[0].code


@pytest.mark.parametrize("fixture", ["fp16-conversions.sqlite", "fp16-conversions.csv", "no-gpu-work.sqlite"])
def test_nothing_spills_over_a_phones_width(visit, fixture):
    page = visit(fixture_result(fixture).to_html(), viewport={"width": 340, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 340


def test_the_answer_and_the_charts_need_no_javascript(visit, result):
    page = visit(result.to_html(), java_script_enabled=False)
    for part in ("h1", "#ledger .stack >> nth=0", "#finding-1 pre", "#steps svg", "#kernel-table tbody tr >> nth=-1"):
        assert page.is_visible(part)
    assert page.locator("button:visible:not(#flame *), input:visible, canvas:visible").count() == 0


def test_in_a_notebook_the_report_works_in_its_frame(visit, result):
    page = visit(f'<!doctype html><meta charset="utf-8">{result._repr_html_()}')
    assert result.verdict.text in page.inner_text(".traceanalyze")
    frame = page.frames[1]
    frame.click("text=Start here")
    assert frame.url == "about:srcdoc"
    assert frame.evaluate("document.activeElement.id") == "finding-1"
    before = shown(frame)
    frame.click("[data-example] >> nth=1")
    assert shown(frame) != before
