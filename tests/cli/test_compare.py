"""The compare and baseline commands."""

import json

import pytest

from traceanalyzer.cli.app import run


@pytest.fixture
def upgrade(fixtures, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return [str(fixtures / f"synthetic-upgrade-{side}.sqlite") for side in ("before", "after")]


def test_exit_codes_and_files(upgrade, fixtures, tmp_path, capsys):
    assert run(["compare", *upgrade]) == 0
    assert "WITHIN LIMIT" in capsys.readouterr().out
    assert list(tmp_path.iterdir()) == []
    names = ["c.html", "c.json", "c.md", "c.xml"]
    assert run(["compare", *upgrade, "--threshold", "1", "--json", *(f"-o{name}" for name in names)]) == 1
    assert json.loads(capsys.readouterr().out) == json.loads((tmp_path / "c.json").read_text(encoding="utf-8"))
    assert sorted(path.name for path in tmp_path.iterdir()) == names
    assert run(["compare", upgrade[0], str(fixtures / "synthetic-no-gpu-work.sqlite")]) == 3


def test_a_committed_baseline_and_settings(upgrade, tmp_path, capsys):
    assert run(["baseline", upgrade[0], "-o", "base.json"]) == 0
    assert "1 run, 29 steady steps" in capsys.readouterr().out
    (tmp_path / "traceanalyze.toml").write_text("[gate]\nthreshold = 1\n")
    assert run(["compare", "--baseline", "base*.json", "--candidate", upgrade[1]]) == 1


def test_a_baseline_that_cannot_pass_says_so(upgrade, fixtures, capsys):
    run(["baseline", str(fixtures / "synthetic-no-gpu-work.sqlite"), "-o", "base.json"])
    assert "will be inconclusive" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "needs a baseline"),
        (["A"], "needs a baseline"),
        (["A", "B", "B"], "needs a baseline"),
        (["--baseline", "A", "B", "--candidate", "B"], "a baseline or a candidate"),
        (["A", "missing.sqlite"], "missing.sqlite"),
        (["A", "B", "--threshold", "nan"], "must be a number"),
        (["A", "B", "--threshold", "-1"], "zero or more"),
        (["A", "B", "-o", "c.pdf"], "Use .html"),
        (["A", "B", "-o", "A"], "is an input"),
        (["-", "-"], "only one run"),
    ],
)
def test_bad_usage(upgrade, capsys, arguments, message):
    files = dict(zip("AB", upgrade, strict=True))
    assert run(["compare", *(files.get(word, word) for word in arguments)]) == 2
    assert message in capsys.readouterr().err
