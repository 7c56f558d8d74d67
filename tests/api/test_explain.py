import json
from collections import Counter

import pytest

import traceanalyzer
from tests.conftest import ROOT
from tests.handmade import GEMM, RELU, US, Driven, Hand, summary
from tests.host_evidence import Watched
from tests.phased import checkpointing, server
from tests.programs import Torch, training
from traceanalyzer import InputError, analyze, explain

TIMELINES = [path for path in sorted(ROOT.glob("fixtures/*.sqlite")) if "no-gpu-work" not in path.name]


def stalled(stall=20_000):
    """Twenty steps, of which the tenth is followed by a wait for the next batch."""
    job = Driven()
    for step in range(1, 21):
        job.train(stall * (step == 11))
    return analyze(job.trace())


@pytest.mark.parametrize("path", TIMELINES, ids=lambda path: path.stem)
def test_the_steps_explanations_add_up_to_the_ledger(path):
    result = analyze(path)
    steps, ledger = result.scope.steps, Counter()
    for number in steps.number[steps.judged].tolist():
        answer = explain(result, step=number)
        assert sum(answer.breakdown.values()) == answer.span_ns and answer.usual_ns == result.steps.median_ns
        ledger.update(answer.breakdown)
    assert ledger == result.devices[0].steady_ledger
    assert explain(result, step="slowest").span_ns == result.steps.max_ns


def test_a_slow_step_is_compared_with_the_usual_one_cause_by_cause():
    result = stalled()
    answer = explain(result, step="slowest")
    assert answer.text.startswith("Step 10 takes 24.2 ms against the usual 4.2") and "+20.0 ms idle" in answer.text
    assert answer.breakdown["idle_input"] - answer.usual_breakdown.get("idle_input", 0) == pytest.approx(20e6, rel=0.01)
    assert "about the usual" in explain(result, step=4).text
    assert result.follow_up.options == ("--step", "10")


def test_a_step_names_the_kernel_that_changed_or_its_other_amount_of_work():
    job = Driven()
    for step in range(1, 21):
        job.range(f"ProfilerStep#{step}", job.now, job.now + 40)
        for name in (GEMM, *["fix_up"] * (step == 12), "solve", RELU):
            job.launch(name, 3000 if (name, step) == ("solve", 7) else 1000)
        job.sync()
    result = analyze(job.trace())
    assert explain(result, step=7).text.endswith("The kernel that changed most is solve (+2.00 ms).")
    assert explain(result, step=12).text.endswith("It launches 4 kernels, against the usual 3.")
    assert [(row.total_ns, row.usual_ns) for row in explain(result, step=7).kernels[:1]] == [(3000 * US, 1000 * US)]


def test_a_step_of_another_phase_is_compared_with_that_phase():
    result = analyze(server([None, *[8] * 10] * 5).trace())
    answer = explain(result, step=14)
    decode = next(phase for phase in result.phases if phase.kind == "decode")
    assert (result.phases[0].kind, answer.phase, answer.usual_ns) == ("prefill", "decode", decode.steps.median_ns)


def test_a_step_names_the_checkpoint_that_follows_it():
    assert explain(checkpointing().trace(), step=8).details["Then"] == "checkpoints, for 100 ms"


def test_any_moment_of_a_pause_gives_the_whole_pause_and_what_the_thread_did():
    result = analyze(checkpointing().trace())
    gaps = result.scope.device.ledger.gaps
    longest = (gaps.end - gaps.start).argmax()
    start_ns, end_ns = (int(ns[longest]) - result.scope.measured.origin_ns for ns in (gaps.start, gaps.end))
    early, late = (explain(result, at=f"{ns}ns") for ns in (start_ns, end_ns - 1))
    assert early.to_dict() == late.to_dict()
    assert (early.start_ns, early.span_ns, early.phase) == (start_ns, end_ns - start_ns, "checkpoint")
    assert sum(early.breakdown.values()) == early.span_ns
    assert "writing files" in early.text and early.details["OS"] == "write 95.0 ms"


def test_a_copy_in_the_middle_does_not_end_a_pause():
    job = Watched()
    for step in range(12):
        began = job.now
        job.train()
        if step == 5:
            job.range("evaluate on the CPU", job.now, job.now + 20_020)
            job.now += 10_000
            job.feed(2, size=4)
            job.now += 10_000
            job.launch(RELU, 20)
        job.range(f"ProfilerStep#{step}", began, job.now)
    result = analyze(job.trace())
    slow = explain(result, step="slowest")
    answer = explain(result, at=(slow.start_ns + 8e6) / 1e9)
    assert answer.span_ns == pytest.approx(20e6, rel=0.01) and answer.breakdown["htod"] == 2 * US
    assert answer.details["Ranges"] == "ProfilerStep#5 > evaluate on the CPU"


def test_a_moment_in_a_kernel_gives_that_kernel_and_who_launched_it(tmp_path):
    answer = explain(training().analyze(tmp_path), at="100us")
    assert (answer.span_ns, answer.breakdown, answer.step) == (400 * US, {"gemm": 400 * US}, 1)
    assert answer.regions[0].path[-3:] == ("Attention", "aten::linear", "aten::mm")


def test_a_region_has_the_reports_time_with_its_backward_pass(tmp_path):
    result = training().analyze(tmp_path)
    answer = explain(result, region="Attention")
    rows = [row for row in result.regions if row.name == "Attention"]
    assert answer.span_ns == pytest.approx(sum(row.total_ns for row in rows), abs=2) and len(rows) == 2
    assert (
        answer.breakdown["gemm"] == answer.kernels[0].total_ns == 1200 * US and "backward" in answer.details["Passes"]
    )
    assert explain(result, region="backward > attention").breakdown["gemm"] == 800 * US
    assert "in which the GPU is idle" in explain(result, region="log").text
    assert "host-" in explain(result, region="step").details["Findings"]
    assert "Findings" not in answer.details


@pytest.mark.parametrize(("third", "layers_ns"), [(900, [300 * US, 300 * US, 900 * US, 300 * US]), (310, None)])
def test_layers_are_listed_where_they_differ(third, layers_ns, tmp_path):
    torch = Torch()
    for _ in torch.steps():
        for layer, length in enumerate((300, 300, third, 300)):
            with torch.frame(f"nn.Module: Block_{layer}"):
                torch.kernel(length)
        torch.sync()
    assert explain(torch.analyze(tmp_path), region="Block").layers_ns == layers_ns


def test_a_kernel_has_its_shapes_its_counters_and_its_findings(fixtures):
    files = [fixtures / "synthetic-stencil.sqlite", fixtures / "synthetic-stencil-counters.csv"]
    result = analyze(files)
    answer = explain(result, kernel="rel*")
    assert answer.span_ns == pytest.approx(result.findings[0].kernels[0].share * result.steps.mean_ns, rel=1e-3)
    assert "limited by the caches" in answer.details["Inside"] and "[uncoalesced-access]" in answer.details["Findings"]
    assert "blocks of" in answer.tables[0].rows[0][0] and "median" in answer.details["Spread"]


def test_a_name_with_brackets_and_stars_matches_itself_in_a_summary():
    name = "void step<[abi:v1]>(float*)"
    answer = explain(summary((name, 4, 900), ("other", 1, 100)), kernel=name)
    assert answer.text.endswith("takes 900 µs (90% of GPU time), in 4 launches of 225 µs on average.")


def test_a_kernel_that_runs_only_in_another_phase_is_explained_there():
    job = Driven()
    for _ in range(12):
        job.train()
    for _ in range(12):
        job.launch("decode_boxes", 900)
        job.launch("match_boxes", 300)
        job.sync()
    assert explain(job.trace(), kernel="decode_boxes").span_ns == 900 * US
    with pytest.raises(InputError, match="Leave out --phase"):
        explain(job.trace(), kernel="decode_boxes", phase="train")


@pytest.mark.parametrize(
    ("question", "message"),
    [
        ({}, "exactly one of --step, --at, --region and --kernel"),
        ({"step": 1, "at": 0}, "exactly one"),
        ({"step": "fastest"}, "not a number"),
        ({"step": 0}, "from 1 to 5"),
        ({"step": 6}, "from 1 to 5"),
        ({"at": -1}, "not a time"),
        ({"at": float("nan")}, "not a time"),
        ({"at": 1e15}, "outside"),
        ({"region": "Atention"}, "nearest names:\n  Attention\n"),
        ({"kernel": "xmma"}, "nearest names:\n  sm90_xmma"),
    ],
)
def test_a_question_without_an_answer_says_why(question, message, tmp_path):
    with pytest.raises(InputError, match=message):
        explain(training().analyze(tmp_path), **question)


@pytest.mark.parametrize("question", [{"step": 1}, {"at": 0}, {"region": "*"}])
def test_a_summary_answers_only_about_kernels(question):
    with pytest.raises(InputError, match="--kernel"):
        explain(summary((GEMM, 4, 900)), **question)


def test_a_result_has_the_parts_of_its_json(tmp_path):
    result = training().analyze(tmp_path)
    data = json.loads(json.dumps(result.to_dict()))
    for key in ("regions", "operators", "efficiency", "host", "memory", "gpu_metrics", "follow_up"):
        part, own = (
            value[0] if key in ("regions", "operators") else value for value in (data[key], getattr(result, key))
        )
        assert [name for name in part if not hasattr(own, name)] == [], key
    assert [place.name for place in result.findings[0].where] == [
        place["name"] for place in data["findings"][0]["where"]
    ]
    assert traceanalyzer.explain(result, step=1).to_dict().keys() >= {
        "text",
        "span_ns",
        "breakdown",
        "kernels",
        "regions",
    }


def test_the_question_about_a_pause_gives_the_length_that_its_answer_does():
    hand = Hand()
    for at in range(0, 100_000, 10_000):
        hand.kernel("solve(float*)", at + 10, at + 1000, (at, at + 5))
        for part in (4000, 7000):
            hand.upload(at + part + 10, at + part + 20, (at + part, at + part + 5), size=64)
    result = traceanalyzer.analyze(hand.trace())
    assert result.follow_up.question == "What happens in a pause of 9.01 ms?"
    assert "pauses for 9.01 ms" in traceanalyzer.explain(result, at=result.follow_up.options[-1]).text
