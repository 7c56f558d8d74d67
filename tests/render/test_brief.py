"""The short answers: one screen, and no line that repeats another or says nothing."""

import io
from dataclasses import replace

import pytest
from rich.console import Console

import traceanalyzer
from tests.handmade import GEMM, RELU, SGEMM, Driven, Hand, reported
from tests.programs import Torch
from traceanalyzer.config import Config
from traceanalyzer.render.markdown import escape
from traceanalyzer.render.terminal import print_report
from traceanalyzer.trace import Notice
from traceanalyzer.wording import brief, regions


def terminal(result):
    print_report(result, console := Console(file=io.StringIO(), width=100))
    return console.file.getvalue()


def training(stall=0):
    job = Driven(framework="pytorch")
    for _ in range(8):
        job.train(stall)
    return job


def looping(*names):
    job = Driven(framework="pytorch")
    for _ in range(12):
        for name in names:
            job.launch(name, 1000)
    return traceanalyzer.analyze(job.trace())


def with_wordy_findings(folder, severities, words):
    for number, severity in enumerate(severities):
        (folder / f"wordy_{number}.py").write_text(
            "from traceanalyzer.rulekit import Fix, Problem\n"
            f"TITLE = 'Wordy {number}'\nNEEDS = ()\nTHRESHOLDS = {{}}\n"
            "def check(profile, thresholds):\n"
            f"    return Problem('about{number} ' * {words}, 0.1, Fix(), Fix(), severity={severity!r})\n"
        )
    return terminal(traceanalyzer.analyze(training().trace(), config=Config(rule_dirs=(folder,))))


@pytest.mark.parametrize(
    ("severities", "words", "explained"),
    [(["high"] * 3, 10, 3), (["high"] * 3, 85, 2), (["high"] * 3, 200, 1), (["high", "low", "low"], 10, 1)],
)
def test_later_findings_shrink_to_headings_when_low_or_off_the_screen(tmp_path, severities, words, explained):
    text = with_wordy_findings(tmp_path, severities, words)
    assert len(text.splitlines()) < 30 and text.count("Wordy") == 3
    assert sum(f"about{number}" in text for number in range(3)) == explained


def test_a_stall_that_only_timing_ties_to_input_is_likely_in_every_output():
    result = traceanalyzer.analyze(training(stall=9000).trace())
    for text in (terminal(result), result.to_markdown()):
        assert "idle, likely waiting for input" in text and "idle waiting" not in text
    assert "Waiting for input (likely)" in result.to_html()


def test_a_faster_gpu_is_priced_once_and_a_loader_only_where_there_may_be_one():
    solver = looping("stencil", "residual")
    assert " ".join(terminal(traceanalyzer.analyze(training(stall=9000).trace())).split()).count("twice as fast") == 1
    assert "twice as fast" not in terminal(solver)  # that it would halve the time is no news
    assert "input" not in terminal(solver) + solver.to_markdown()
    assert "A faster input pipeline would save nothing" in traceanalyzer.analyze(training().trace()).verdict.text


def test_a_pause_of_unknown_cause_promises_no_gain_from_a_loader():
    hand = Hand()
    hand.run(["stencil", "residual"], gap=100_000)
    result = traceanalyzer.analyze(hand.trace())
    assert "input pipeline" not in terminal(result) + result.to_html()


def test_only_a_kernel_that_nothing_else_answers_for_is_sent_to_nsight_compute():
    assert looping("stencil", "residual").verdict.next_step.code.startswith("ncu ")
    assert looping(SGEMM, SGEMM, RELU).verdict.next_step is None  # the finding says what to do
    assert looping(GEMM).verdict.next_step is None  # it is near its limit


def test_a_kernel_that_overlaps_itself_takes_no_more_than_its_part_of_the_step():
    hand = Hand()
    for start in range(0, 20_000, 1000):
        hand.kernel("stencil", start, start + 600).kernel("stencil", start, start + 600, stream=8)
        hand.kernel("residual", start + 600, start + 1000)
    assert "stencil, takes 60%" in traceanalyzer.analyze(hand.trace()).verdict.text


def test_our_commands_are_set_as_code_and_other_backticks_stay_text():
    result = traceanalyzer.analyze(training(stall=9000).trace())
    command = "traceanalyze record -- YOUR_COMMAND"
    assert f": `{command}`." in result.to_markdown() and "\\`" not in result.to_markdown()
    assert f": <code>{command}</code>." in result.to_html() and "`traceanalyze" not in result.to_html()
    assert escape("a `name` and x`nsys y`") == r"a \`name\` and x\`nsys y\`"


@pytest.mark.parametrize(
    ("name", "inside_us", "is_shown"),
    [("attention", 700, True), ("attention", 50, False), ("attention", 990, False), ("{'op': 'add'} " * 9, 700, False)],
)
def test_the_where_line_needs_a_readable_part_that_is_neither_little_nor_all(tmp_path, name, inside_us, is_shown):
    torch = Torch()
    for _ in torch.steps():
        with torch.range(name):
            torch.kernel(inside_us)
        torch.kernel(1000 - inside_us)
    assert bool(regions.parts(torch.analyze(tmp_path).regions, "", str)) == is_shown


def test_short_kernels_are_placed_where_the_gaps_are_and_not_where_they_run_longest(tmp_path):
    torch = Torch()
    for _ in torch.steps():
        for name, length, pause in (("## heavy ##", 30, 30), ("## fiddly ##", 2, 90)):
            with torch.range(name):
                for _ in range(20):
                    torch.now += pause
                    torch.kernel(length, RELU)
    place = reported(torch.analyze(tmp_path))["short-kernels"].where[0]
    assert regions.place(place, str).startswith("the range fiddly (")


def test_ranges_give_away_the_main_thread_though_it_launches_more_gradient_kernels():
    job = Driven(framework="pytorch")
    for _ in range(6):
        began = job.now
        for _ in range(12):
            job.launch("cudnn_dgrad_engine", 100, thread=1)  # a transposed convolution's forward pass
        job.range("forward", began, job.now, thread=1)
        for _ in range(8):
            job.launch("cudnn_wgrad_engine", 100, thread=2)
    assert {region.path: region.launches for region in job.scope().regions if region.kind == "range"} == {
        ("forward",): 12,
        ("backward",): 8,
    }


def test_uploads_on_a_stream_of_their_own_are_not_told_to_get_one():
    def fix(stream):
        job = Driven(framework="pytorch")
        for _ in range(8):
            job.feed(2000, 2**25, stream)
            job.sync()
            job.forward()
            job.backward()
            job.sync()
        return reported(traceanalyzer.analyze(job.trace()))["heavy-htod"].advice[0].text

    assert "on a second stream" in fix(7) and "already" in fix(9)


def test_the_plan_gives_each_fix_a_line_with_its_own_caution(fixtures):
    result = traceanalyzer.analyze(fixtures / "synthetic-gpu-waits.sqlite")
    starts = ["Plan     Speed up the input: from 15.5 ms", "         Then overlap or", "         Then launch fewer"]
    assert all(f"\n{start}" in terminal(result) for start in starts)
    first, *later = result.to_markdown().split("**Plan:**\n\n")[1].split("\n\n")[0].splitlines()
    assert first == "1. Speed up the input: from 15.5 ms to 7.36 ms a step."
    assert later[0].startswith("2. Then overlap or shrink the copies to the GPU: from 7.36 ms to 4.97 ms.")
    lines = brief.plan(result, explained=1)
    assert [line.partition(" Take care: ")[2] for line in lines] == ["", *(step.caution for step in result.plan[1:])]


def test_many_warnings_cost_the_blank_lines_first_and_the_next_question_last():
    trace, shown = training(stall=9000).trace(), []
    for count in range(16):
        notices = tuple(Notice(f"code-{number}", "A warning.") for number in range(count))
        result = traceanalyzer.analyze(replace(trace, notices=notices))
        print_report(result, console := Console(file=io.StringIO(), width=100), "traceanalyze explain run.sqlite")
        text = console.file.getvalue()
        if "\nAsk " not in text:
            break
        assert len(text.splitlines()) + len(result.notices) < 30
        shown.append(text)
    assert "\nAsk " not in text and len(text.splitlines()) + len(result.notices) < 30
    assert shown[0].count("\n\n") == 2 and "\n\n" not in shown[-1] and "Take care" in text
