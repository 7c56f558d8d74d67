import io

from rich.console import Console

import traceanalyzer
from tests.browser import browser, visit  # noqa: F401
from tests.handmade import Driven
from tests.phased import checkpointing, training_then_copies
from traceanalyzer.render.terminal import print_report


def terminal(result):
    print_report(result, console := Console(file=io.StringIO(), width=300))
    return console.file.getvalue()


def test_one_phase_looks_like_no_phases():
    job = Driven()
    for _ in range(8):
        job.train()
    result = traceanalyzer.analyze(job.trace())
    assert "hase" not in terminal(result) + result.to_markdown() and 'id="phases"' not in result.to_html()


def test_beside_other_phases_a_what_if_says_what_it_is_a_share_of():
    job = Driven()
    for _ in range(8):
        job.train(stall=1000)  # so that a faster GPU would not simply halve the step
    for _ in range(40):
        job.launch("stencil(float*)", 300)
    text = terminal(traceanalyzer.analyze(job.trace()))
    (line,) = (line for line in text.splitlines() if line.startswith("What if"))
    assert line.rstrip().endswith("of each step")


def test_another_phase_that_loses_the_most_leads_and_keeps_one_line():
    result = traceanalyzer.analyze(training_then_copies().trace())
    for text in (terminal(result), result.to_markdown()):
        assert "The largest loss is in the other loop" in text and "Training is limited by" in text
        (line,) = (line for line in text.split("Plan")[0].splitlines() if line.startswith("1."))
        assert "Heavy device-to-host copies" in line and "of the time in the other loop" in line
        assert text.count("Loop: ") == 1


def test_the_page_opens_on_what_the_other_phases_cost_and_gives_the_verdict_once():
    result = traceanalyzer.analyze(checkpointing().trace())
    opened = result.to_html().split("data-shows=")[1]
    assert "computes nothing during" in opened and "is limited by" not in opened


def test_the_page_switches_phases_and_keeps_the_choice_in_its_address(visit):  # noqa: F811
    page = visit(traceanalyzer.analyze(training_then_copies().trace()).to_html())
    finding = page.locator("#finding-loop-1")
    assert finding.is_hidden()
    page.click('.strip [data-phase="loop"]')
    assert finding.is_visible() and page.locator('[data-shows="train"]').is_hidden()
    page.wait_for_url("**phase=loop*")
    page.reload()
    assert finding.is_visible()
