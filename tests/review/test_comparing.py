"""Choosing two uploads, and reading their comparison."""

import re

import pytest
from playwright.sync_api import expect

from tests.browser import browser, visit  # noqa: F401
from tests.review.helpers import fixture_bytes, summary
from tests.review.page import PHONE, answer_dialog, chosen, names, row
from traceanalyzer.audience import addressing_senders
from traceanalyzer.wording.comparison import remarks

NOT_FOR_SENDERS = re.compile(
    r"(?i)exit code|runs on each side|(?:three|more) runs|\s--[a-z]+|traceanalyze[ .]\w+|a budget|a new baseline"
)
NEVER_SAID_OF_UPLOADS = {"summary-has-no-steps", "with-odd-run"}  # they take --metric, or several runs a side


def tick(page, *traces):
    for name in traces:
        page.get_by_role("checkbox", name=f"Compare {name}", exact=True).check()


def compare(page):
    """Press Compare, and return what the comparison's header says was compared."""
    page.click("#compare")
    page.wait_for_url("**/compare?*")
    header = page.inner_text(".subject")
    page.click("#way-back")
    return header


def test_a_new_pair_replaces_the_old_one_that_a_search_hides(server, open_page):
    for name in ("ann-1", "ann-2", "bob-1", "bob-2"):
        server.analyzed(name, summary())
    page = open_page()
    tick(page, "ann-1", "ann-2")
    assert compare(page) == "ann-1 → ann-2"
    page.fill("[data-filter]", "bob")
    tick(page, "bob-1", "bob-2")
    assert compare(page) == "bob-1 → bob-2"


@pytest.mark.parametrize("screen", [{"viewport": {"width": 1280, "height": 600}}, PHONE], ids=["desktop", "phone"])
def test_the_pair_stays_in_view_and_can_be_swapped_changed_and_cleared(server, open_page, screen):
    first, last = "a-long-name-" * 5, "last"
    server.analyzed(first, summary())
    for number in range(12):
        server.send(f"empty-{number}", b"")
    for name in ("other", last):
        server.analyzed(name, summary())
    page = open_page(**screen)
    tick(page, last, first)
    for top in (0, 10_000):
        page.evaluate("top => scrollTo(0, top)", top)
        for part in ("#compare", "#baseline", "#candidate"):
            expect(page.locator(part)).to_be_in_viewport(ratio=1)
    bottom_row = page.locator("tbody tr").last.bounding_box()
    assert bottom_row["y"] + bottom_row["height"] <= page.locator("#chosen").bounding_box()["y"]

    page.fill("[data-filter]", "other")
    page.click("#swap")
    assert chosen(page) == [first, last]
    page.get_by_label("Remove the candidate").click()
    expect(page.locator("#compare")).to_be_disabled()
    tick(page, "other")
    assert compare(page) == f"{first} → other"
    page.click("#clear")
    expect(page.locator("#chosen")).to_be_hidden()
    expect(page.locator("tbody input:checked")).to_have_count(0)


def test_uploads_of_one_name_are_told_apart_everywhere(server, open_page):
    older, newer = (server.analyzed("run.txt", summary(variant))["id"] for variant in range(2))
    page = open_page()
    expect(page.locator("tbody a")).to_have_count(2)
    assert names(page) == ["run.txt (2)", "run.txt"]
    tick(page, "run.txt (2)", "run.txt")
    assert chosen(page) == ["run.txt (2)", "run.txt"]
    with page.expect_request(f"**/compare?baseline={newer}-0&candidate={older}-0"):
        assert compare(page) == "run.txt (2) → run.txt"
    question = answer_dialog(page, row(page, "run.txt (2)").get_by_text("Delete"), False)
    assert question == "Delete run.txt (2) and its report?"


def test_a_comparison_asks_nothing_that_takes_the_command_line(server, open_page):
    files = ("upgrade-before.sqlite", "upgrade-after.sqlite", "gpu-waits.sqlite", "fp16-conversions.txt")
    uploads = [server.analyzed(name, fixture_bytes(name))["id"] for name in files]
    page = open_page()
    for candidate in uploads:
        page.goto(f"{server.address}compare?baseline={uploads[0]}&candidate={candidate}")
        text = page.inner_text("main")
        assert "baseline" in text.lower()
        assert not NOT_FOR_SENDERS.findall(text)


def test_no_remark_asks_for_the_command_line_either():
    """The fixtures provoke few of the remarks, so this reads all of their wording."""
    with addressing_senders():
        texts = list(remarks._ways_out().values())
    texts += [text for topic, text in remarks.TEMPLATES.items() if topic not in NEVER_SAID_OF_UPLOADS]
    assert not NOT_FOR_SENDERS.findall(" ".join(texts))
