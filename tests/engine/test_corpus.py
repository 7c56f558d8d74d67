"""The diagnosis of real traces, where the corpus is at hand."""

import json
from dataclasses import replace

import pytest

import traceanalyzer
from traceanalyzer.trace import Ranges


@pytest.fixture(scope="module")
def labelled(corpus):
    cases = json.loads((corpus / "expected.json").read_text())["files"]
    return {c["file"]: (c["diagnosis"], traceanalyzer.analyze(corpus / c["file"])) for c in cases if "diagnosis" in c}


def faults(want, result):
    fired = [finding.rule for finding in result.findings]
    yield from (f"{rule} is quiet" for rule in want.get("fires", []) if rule not in fired)
    yield from (f"{rule} fired" for rule in want.get("quiet", []) if rule in fired)
    yield from (check.reason for check in result.checks if check.status == "error")
    if "top" in want and fired[:1] != [want["top"]]:
        yield f"led by {fired[:1]}"
    if result.verdict.bound not in want.get("bound", [result.verdict.bound]):
        yield f"bound by {result.verdict.bound}"
    if "step_ms" in want and result.steps.mean_ns / 1e6 != pytest.approx(want["step_ms"], rel=0.08):
        yield f"a step is {result.steps.mean_ns} ns"
    if (result.estimates.unchanged_error or 0) > 0.01:
        yield "the unchanged replay is off"


def test_the_labels_hold_and_so_do_steps_without_ranges(labelled):
    assert {name: found for name, case in labelled.items() if (found := list(faults(*case)))} == {}
    marked = [result for _, result in labelled.values() if result.scope.is_loop and result.steps.source == "ranges"]
    assert len(marked) >= 5
    for result in marked:
        profile, steps = result.scope, result.scope.device.steps
        start = (int(steps.edges[:-1][steps.judged][0]) - profile.measured.origin_ns) / 1e9
        bare = traceanalyzer.analyze(replace(profile.trace, ranges=Ranges.of()), window=(start, None))
        assert (bare.steps.source, bare.steps.mean_ns) == ("pattern", pytest.approx(result.steps.mean_ns, rel=0.05))


def test_the_titan_v_question(corpus):
    result = traceanalyzer.analyze(corpus / "nvprof-text/titanv-resnet50-fp16-pasted.txt")
    assert all(
        part in result.verdict.text
        for part in ("27% of GPU time is on tensor cores", "1.4×", "layout conversion (16%)", "17%")
    )


def test_pinned_copies_lead_with_no_advice_to_pin(corpus):
    finding = traceanalyzer.analyze(corpus / "nsys/nsysai-h100-2gpu-1s.sqlite").findings[0]
    assert finding.rule == "heavy-htod"
    assert not any("pin" in f"{advice.text} {advice.code}" for advice in finding.advice)


@pytest.mark.parametrize(
    ("name", "lost"),
    [("jacobi-nccl-4ranks-kernels-missing", True), ("unet3d-ddp-clock-skew", False), ("jacobi-cudagraph-nodes", False)],
)
def test_lost_kernels_are_told_from_the_edges_of_a_capture(corpus, name, lost):
    assert any(n.code == "lost-kernels" for n in traceanalyzer.load(corpus / f"nsys/{name}.sqlite").notices) == lost


def test_a_loader_threads_stall_is_found_without_ranges(corpus):
    trace = traceanalyzer.load(corpus / "nsys/unet3d-a100-4-dali-amp.sqlite")
    assert traceanalyzer.analyze(replace(trace, ranges=Ranges.of())).findings[0].rule == "input-stall"


@pytest.mark.parametrize("window", ["0.5:2.4", "0.2:3.1"])
def test_a_few_steps_of_a_deep_model_are_not_cut_into_layers(corpus, window):
    result = traceanalyzer.analyze(corpus / "nsys/lm-2p7b-eager-native2024.sqlite", window=window)
    assert result.steps.mean_ns == pytest.approx(841e6, rel=0.03)
