"""The options, names, keys and columns that the user docs of 0.1.0 and 0.2.0 show are all still there."""

from operator import getitem

import pytest

import traceanalyzer
from tests.release import interface, samples
from tests.release.samples import AFTER, BEFORE, SUMMARY, TIMELINE, command, fixture, printed_json
from tests.release.shapes import broken_pins, pinned

FACTS = {"commands": interface.command_facts, "python": interface.python_facts, "rulekit": interface.rulekit_facts}
SHAPES = {
    "report-json": lambda: [result.to_dict() for result in samples.results()],
    "finding-json": samples.finding_objects,
    "comparison-json": lambda: [found.to_dict() for found in samples.comparisons()],
    "rules-json": lambda: [printed_json("rules")],
    "result-attributes": samples.results,
    "finding-attributes": samples.findings,
    "comparison-attributes": samples.comparisons,
}


@pytest.mark.parametrize("name", FACTS)
def test_options_names_and_signatures(name):
    assert sorted(set(pinned(name)) - set(FACTS[name]())) == []


def test_columns_of_exports(tmp_path):
    assert sorted(set(pinned("exports")) - set(interface.export_facts(tmp_path))) == []


@pytest.mark.parametrize("name", SHAPES)
def test_keys_and_attributes_with_their_types(name):
    get = getitem if name.endswith("json") else getattr
    assert list(broken_pins(pinned(name), SHAPES[name](), get)) == []


def test_a_pin_allows_additions_and_nothing_else():
    def faults(*rows):
        return list(broken_pins(["rows[].ns: integer"], [{"rows": rows}], getitem))

    assert faults({"ns": 1, "new": 2}, {"ns": None}) == []
    assert faults({"ns": 1}, {"time_ns": 1}) == ["rows[].ns is missing"]
    assert faults({"ns": 1.5}) == ["rows[].ns is number, and was integer"]
    assert faults() == ["rows[].ns is in no sample"]


def test_the_command_prints_what_python_gives():
    report, comparison = printed_json(TIMELINE), printed_json("compare", BEFORE, AFTER, "--threshold", "1")
    assert report == samples.results()[0].to_dict()
    assert comparison == samples.comparisons()[0].to_dict()
    assert (report["schema_version"], comparison["schema_version"]) == (1, 1)
    assert (report["unit"], printed_json(SUMMARY)["unit"]) == ("step", "gpu_time")


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        (["--version"], 0),
        (["report", "-h"], 0),
        ([SUMMARY], 0),
        ([fixture("no-gpu-work.sqlite")], 0),
        ([SUMMARY, "--fail-on", "low"], 1),
        ([SUMMARY, "--fail-on", "medium"], 1),
        ([fixture("healthy.sqlite"), "--fail-on", "high"], 0),
        ([TIMELINE, "--window", "0.01:9", "--device", "0", "--step-range", "step", "--phase", "train"], 0),
        ([SUMMARY, "--run", "1", "-o", "answer.md"], 0),
        (["absent.sqlite"], 2),
        ([SUMMARY, "--no-such-option"], 2),
        (["compare", BEFORE, AFTER], 0),
        (["compare", BEFORE, AFTER, "--metric", "step_time"], 0),
        (["compare", SUMMARY, SUMMARY, "--metric", "gpu_time"], 0),
        (["compare", "--baseline", BEFORE, "--candidate", AFTER, "--threshold", "1"], 1),
        (["compare", "--baseline", fixture("upgrade-b*.sqlite"), "--candidate", AFTER, "-o", "gate/junit.xml"], 0),
        (["compare", BEFORE], 2),
        (["compare", BEFORE, fixture("no-gpu-work.sqlite")], 3),
        (["baseline", SUMMARY, "-o", "baseline.json"], 0),
        (["baseline", SUMMARY], 2),
        (["export", SUMMARY, "-o", "ops.csv"], 0),
        (["export", SUMMARY, "-o", "ops.unknown"], 2),
        (["rules", "host-sync"], 0),
        (["rules", "no-such-rule"], 2),
        (["review", "absent"], 2),
        (["serve", "--max-queue", "0"], 2),
    ],
)
def test_exit_codes(arguments, code, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert command(*arguments)[0] == code


def test_results_are_of_the_public_classes():
    result, trace = samples.results()[0], traceanalyzer.load(TIMELINE)
    assert isinstance(result, traceanalyzer.Result)
    assert all(isinstance(finding, traceanalyzer.Finding) for finding in samples.findings())
    assert isinstance(samples.comparisons()[0], traceanalyzer.Comparison)
    assert isinstance(trace, traceanalyzer.Trace)
    assert (trace.capture.source, trace.is_timeline, list(trace.notices)) == (TIMELINE.name, True, [])
    assert traceanalyzer.analyze(trace, config=traceanalyzer.Config()).to_dict() == result.to_dict()


def test_a_run_may_be_a_path_a_trace_a_result_or_a_baseline(tmp_path):
    baseline = traceanalyzer.baseline([BEFORE])
    assert isinstance(baseline, traceanalyzer.Baseline)
    baseline.save(tmp_path / "baseline.json")
    loaded = traceanalyzer.Baseline.load(tmp_path / "baseline.json")
    runs = [str(BEFORE), traceanalyzer.load(BEFORE), traceanalyzer.analyze(BEFORE), baseline, loaded]
    assert {traceanalyzer.compare(run, AFTER, threshold=1).verdict for run in runs} == {"regression"}


def test_results_render_and_save_themselves(tmp_path):
    result, comparison = samples.results()[0], samples.comparisons()[0]
    for found in (result, comparison):
        assert found.save(tmp_path / "out.md").read_text(encoding="utf-8") == found.to_markdown()
        assert found.save(str(tmp_path / "out.html")).read_text(encoding="utf-8") == found.to_html()
        assert '"schema_version"' in found.save(tmp_path / "out.json").read_text(encoding="utf-8")
    assert "<testsuite" in comparison.to_junit()
    assert comparison.save(tmp_path / "out.xml").read_text(encoding="utf-8") == comparison.to_junit()
    assert TIMELINE.name in result._repr_html_()


def test_an_input_error_has_a_source_a_cause_and_a_hint(tmp_path):
    (tmp_path / "notes.txt").write_text("No profile.\n")
    with pytest.raises(traceanalyzer.InputError) as raised:
        traceanalyzer.analyze(tmp_path / "notes.txt")
    assert raised.value.source.endswith("notes.txt")
    assert raised.value.cause in str(raised.value)
    assert raised.value.hint in str(raised.value)
