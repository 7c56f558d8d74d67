"""The savings that a report shows, against the JSON of the same result."""

import pytest

from tests.browser import browser, visit  # noqa: F401
from tests.phased import checkpointing
from tests.render.pages import fixture_result
from tests.render.printed import figures
from traceanalyzer import analyze

# ruff: noqa: F811

NARROWEST_RANGE = 0.015  # of the time; a page may leave a narrower one out


@pytest.fixture(params=["gpu-waits.sqlite", "fp16-conversions.sqlite", "checkpoints"])
def result(request):
    return analyze(checkpointing().trace()) if request.param == "checkpoints" else fixture_result(request.param)


def shares(saving):
    """List the expected saving, and the ends of its range if that is wide."""
    low, high = saving["saving"]
    return [saving["expected"], *([low, high] if high - low >= NARROWEST_RANGE else [])]


def ends(text):
    """Read a range. One whose ends round alike is printed as one figure."""
    return figures(text)[0], figures(text)[-1]


def cards(page, data):
    """Pair the card of every finding in every phase with its JSON."""
    found = [(f"finding-{place}", finding) for place, finding in enumerate(data["findings"], 1)]
    for phase in data["phases"]:
        title, findings = phase["name"] or phase["kind"], [] if phase["main"] else phase["findings"]
        found += [(f"finding-{title}-{place}", finding) for place, finding in enumerate(findings, 1)]
        if findings and page.locator("#finding-lead > summary", has_text=findings[0]["title"]).count():
            found.append(("finding-lead", findings[0]))
    assert sorted(page.locator(".card.finding").evaluate_all("all => all.map(card => card.id)")) == sorted(dict(found))
    return [(page.locator(f"#{name}"), finding) for name, finding in found]


def test_each_finding_shows_the_saving_of_the_json(result, visit):
    found = cards(visit(result.to_html()), result.to_dict())
    assert found
    for card, finding in found:
        (low, high), (low_ns, high_ns) = finding["saving"], finding["saving_ns"]
        assert figures(card.locator("> summary .gain").text_content()) == shares(finding)
        bars = card.locator("> summary .gain-bar i").evaluate_all("all => all.map(bar => bar.style.width)")
        assert [float(width.removesuffix("%")) / 100 for width in bars] == pytest.approx([high, low], abs=1e-4)

        expected, _, spread = card.locator("> .halves dt:text-is('Saving') + dd").text_content().partition("(")
        assert figures(expected) == [finding["expected"] * high_ns / high]
        assert ends(spread) == (low_ns, high_ns)
        speedup = card.locator("> .halves dt:text-is('Speed-up') + dd").text_content()
        assert ends(speedup)[0] == 1 / (1 - low)
        assert (1 / (1 - high) > 10) if speedup.endswith("or more") else ends(speedup)[1] == 1 / (1 - high)


def test_the_headline_shows_the_saving_of_the_first_finding(result, visit):
    page = visit(result.to_html())
    first = page.locator("#findings .card.finding").first.get_attribute("id")
    finding = next(finding for card, finding in cards(page, result.to_dict()) if card.get_attribute("id") == first)
    assert figures(page.locator("#verdict .stat", has_text="The best fix saves").text_content()) == shares(finding)


def test_the_plan_and_the_what_ifs_show_the_figures_of_the_json(visit):
    result = fixture_result("gpu-waits.sqlite")
    page, data = visit(result.to_html()), result.to_dict()
    times_ns = [data["plan"][0]["before_ns"], *(step["after_ns"] for step in data["plan"])]
    assert figures(" ".join(page.locator("#plan li > .num").all_text_contents())) == times_ns

    rows = page.locator("#what-if li").all_text_contents()
    what_ifs = {entry["title"]: entry for entry in data["what_if"]}
    assert rows
    for title, _, gain in (row.partition("saves ") for row in rows):
        if gain == "nothing":
            assert what_ifs[title]["saving"][1] < 0.005
        else:
            assert figures(gain) == shares(what_ifs[title])
