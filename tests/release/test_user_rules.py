"""Rules written against each release still run, and each member still means what it did."""

import json
from functools import cache

import pytest

from tests.release.samples import STORED, SUMMARY, TIMELINE, printed_json

both_kinds = pytest.mark.parametrize("file", [TIMELINE, SUMMARY], ids=["timeline", "summary"])


@cache
def report(file, release="0.1.0"):
    return printed_json(file, "--rules", STORED / release / "my_rules")


def checks(file):
    return {check["rule"]: check for check in report(file)["checks"]}


def finding(file):
    assert checks(file)["every-member"]["status"] == "fired", checks(file)["every-member"]["reason"]
    found = [each for lead in report(file)["findings"] for each in (lead, *lead["related"])]
    return next(each for each in found if each["rule"] == "every-member")


def seen(file):
    return {key: json.loads(value) for key, value in finding(file)["evidence"].items()}


@both_kinds
def test_each_outcome_reaches_the_checks(file):
    found = checks(file)
    assert found["needs-everything"]["status"] == ("passed" if file == TIMELINE else "skipped")
    assert found["raises"]["status"] == "error"
    assert (found["skips"]["status"], found["skips"]["reason"]) == ("skipped", "no counters")
    assert found["skips"]["capture"].endswith("--counters")
    assert "Record counters too." in report(file)["warnings"]


@both_kinds
def test_a_problem_becomes_a_finding(file):
    found = finding(file)
    assert (found["title"], found["severity"], found["share"]) == ("A title of its own", "low", seen(file)["share"])
    assert found["advice"][0].items() >= {"text": "PyTorch.", "code": "code()", "unless": "it is done"}.items()
    assert 0 < found["saving"][0] < found["saving"][1] < 1
    assert found["kernels"][0]["name"] == seen(file)["top"][0]
    assert (found["example_ns"] is not None) == (file == TIMELINE)


@both_kinds
def test_the_members_agree_with_one_another(file):
    saw = seen(file)
    assert saw["is_profile"]
    assert saw["thresholds"] == {"min_share": 0.1, "min_saving": 0.03}
    assert len(saw["column_lengths"]) == 1
    assert saw["top"][0] in saw["matrix_names"]
    assert saw["cudnn_kernels"] > 0
    assert saw["share"] <= saw["busy_share"] + 1e-9 <= saw["compute_share"] + 2e-9
    assert saw["compute_share"] == pytest.approx(0.27, abs=0.02)  # as the fixture was simulated
    assert saw["all_buckets_share"] == pytest.approx(1)
    assert saw["ledger_ns"] == pytest.approx(saw["step_ns"])
    assert saw["matrix_ns"] == pytest.approx(saw["share"] * saw["step_ns"], rel=0.01)
    assert 0 < saw["best_gain"] <= 1.05 * saw["share"]
    assert saw["framework"] == "pytorch"
    assert saw["trace"] == [file.name, file == TIMELINE, 0]
    assert saw["words"] == ["1.50 ms", "2.00 MB", "25%", "2 kernels", "twice"]


def test_on_a_timeline_the_profile_is_the_mean_steady_step():
    saw, steps = seen(TIMELINE), report(TIMELINE)["steps"]
    assert (saw["step_count"], saw["step_ns"]) == (steps["count"], pytest.approx(steps["mean_ns"], abs=1))
    assert (saw["unit"], saw["per"], saw["gpu"]) == ("each step", " a step", ["NVIDIA TITAN V", True, 80])
    assert saw["has_timeline"] and saw["ends_agree"] and saw["memory_known"] and not saw["grids_unknown"]


def test_on_a_summary_the_profile_is_all_gpu_time():
    saw = seen(SUMMARY)
    assert (saw["step_count"], saw["unit"], saw["per"], saw["gpu"]) == (1, "GPU time", "", [None, None, None])
    assert saw["grids_unknown"] and not saw["has_timeline"] and not saw["memory_known"]


@both_kinds
def test_what_the_second_release_added(file):
    found = report(file, "0.2.0")
    (finding,) = (each for each in found["findings"] if each["rule"] == "every-member")
    low, high = finding["saving"]
    assert 0 < low < (low + high) / 2 < finding["expected"] <= high
    assert finding["doubt"] == "It depends."
    assert "Do as the problem says" in [step["action"] for step in found["plan"]]
    assert [check["status"] for check in found["checks"] if check["rule"] == "heavy-sorting"] == ["passed"]
