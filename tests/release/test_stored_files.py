"""Baselines and settings from each release open whole."""

import tomllib
import zipfile
from pathlib import Path

import pytest

import traceanalyzer
from tests.release.samples import AFTER, BEFORE, RELEASES, STORED, SUMMARY, TIMELINE, command, fixture, printed_json

BASELINE = "baseline-timeline.json"
SETTINGS = "traceanalyze.toml"


@pytest.fixture(autouse=True, params=RELEASES)
def release(request, monkeypatch):
    """Run each test in the folder of each release's files."""
    monkeypatch.chdir(STORED / request.param)
    return request.param


@pytest.mark.parametrize(
    ("baseline", "candidate", "verdict", "change"),
    [
        (BASELINE, BEFORE, "within-limit", 0),
        (BASELINE, AFTER, "regression", 0.021),  # as the fixtures were simulated
        (AFTER, BASELINE, "improvement", -0.021),
        (BASELINE, fixture("no-gpu-work.sqlite"), "inconclusive", None),
        ("baseline-summaries.json", SUMMARY, "within-limit", 0),
    ],
)
def test_a_baseline_gives_its_verdicts(baseline, candidate, verdict, change):
    found = traceanalyzer.compare(baseline, candidate, threshold=1)
    assert (found.verdict, found.change) == (verdict, pytest.approx(change, abs=0.004))


def test_a_baseline_gives_the_causes_and_the_environment_of_its_trace():
    stored, direct = (traceanalyzer.compare(baseline, AFTER) for baseline in (BASELINE, BEFORE))
    stored_swaps, direct_swaps = (
        {(cause.name, cause.replaces) for cause in found.causes if cause.kind == "replaced"}
        for found in (stored, direct)
    )
    assert stored_swaps == direct_swaps != set()
    assert {"CUDA", "cuDNN", "TF_AUTOTUNE_THRESHOLD"} <= {difference.name for difference in stored.environment}


def test_a_baseline_loses_nothing_when_it_is_saved_again(tmp_path):
    traceanalyzer.Baseline.load(BASELINE).save(tmp_path / BASELINE)
    old, new = (traceanalyzer.compare(path, AFTER).to_dict() for path in (BASELINE, tmp_path / BASELINE))
    assert old == new


def test_every_setting_of_a_rule_is_taken():
    rules = {rule["rule"]: rule for rule in printed_json("rules", "--config", SETTINGS)["rules"]}
    for rule, settings in tomllib.loads(Path(SETTINGS).read_text())["rules"].items():
        assert settings.items() <= {"enabled": rules[rule]["enabled"], **rules[rule]["thresholds"]}.items()


def test_the_settings_reach_a_report():
    assert command(TIMELINE, "--json", "--config", SETTINGS)[0] == 1  # by fail_on
    for config in (SETTINGS, traceanalyzer.Config.load(SETTINGS)):
        fired = {
            check.rule for check in traceanalyzer.analyze(SUMMARY, config=config).checks if check.status == "fired"
        }
        assert {"every-member", "layout-conversion"} <= fired
        assert "fp32-fallback" not in fired


def test_the_settings_reach_the_gate(release):
    found = printed_json("compare", BASELINE, AFTER, "--config", SETTINGS)
    assert (found["verdict"], found["threshold"], found["metric"]) == ("within-limit", 0.1, "step_time")
    added = ["passed", "unknown"] if release == "0.2.0" else []  # of start-up, and of a range that this job lacks
    assert sorted(budget["status"] for budget in found["budgets"]) == ["broken", *["passed"] * 4, *added]
    assert (found["passed"], found["exit_code"]) == (False, 1)


def test_the_ranges_in_a_baseline_are_known_by_their_hashes(release):
    found = traceanalyzer.compare("baseline-ranges.json", fixture("gpu-waits.sqlite"), config=SETTINGS)
    assert (found.verdict, found.change) == ("regression", pytest.approx(1.39, abs=0.02))
    if release != "0.1.0":  # which stored none
        assert found.region.name == "data"
        assert [budget.status for budget in found.budgets if "backward" in budget.name] == ["passed"]


def test_the_settings_reach_the_readers(tmp_path):
    with zipfile.ZipFile(tmp_path / "three.zip", "w") as archive:
        for rank in range(3):
            archive.write(SUMMARY, f"rank{rank}.txt")
    with pytest.raises(traceanalyzer.InputError, match="archive_members"):
        traceanalyzer.analyze(tmp_path / "three.zip", config=SETTINGS)
