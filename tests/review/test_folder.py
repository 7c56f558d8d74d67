import json
import os
import re
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import replace

import pytest

from fixtures.simulator import Straggler, simulate_ranks
from fixtures.simulator.scenarios import data_parallel
from tests.browser import browser, visit  # noqa: F401
from tests.readers.samples import while_writing
from tests.review.helpers import COMMAND, Trap, by_name, fixture_bytes, put, review, stored_files, summary, zipped
from tests.workers.tasks import gone, wait_for
from traceanalyzer.cli.app import run
from traceanalyzer.config import Config
from traceanalyzer.errors import InputError
from traceanalyzer.review import scan
from traceanalyzer.review.folder import review_folder
from traceanalyzer.review.options import Options
from traceanalyzer.review.store import open_store

POSIX = os.name == "posix"
MARKUP = "<img src=x onerror=alert(1)> 100% #1.txt" if POSIX else "100% #1.txt"
_TABLE = b"Time (%%),Total Time (ns),%s,Avg (ns),Min (ns),Max (ns),Name\n100.0,900,3,300.0,300,300,%s\n"
KERNELS, CALLS = _TABLE % (b"Instances", b"add"), _TABLE % (b"Num Calls", b"cudaLaunchKernel")


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    """One review of every kind of upload, started inside the folder, with the output inside it too."""
    root = tmp_path_factory.mktemp("mixed")
    runs = simulate_ranks(data_parallel(1), 3, 1, Straggler(1, "kernels", 1.5))
    for rank, simulated in enumerate(runs):
        simulated.write_nsys(root / f"rank{rank}.sqlite")
    ranks = {f"job/{path.name}": path.read_bytes() for path in sorted(root.glob("rank*"))}
    planted = {
        "traceanalyze.toml": b'rule_dirs = ["."]\n[rules.layout-conversion]\nenabled = false\n',
        "planted.py": f"open({str(root / 'ran')!r}, 'w')".encode(),
    }
    trace = fixture_bytes("gpu-waits.sqlite")
    files = {
        "ann/waits.sqlite": trace,
        "bob/copy.bin": trace,
        "bob/run_cuda_gpu_kern_sum.csv": KERNELS,
        "bob/run_cuda_api_sum.csv": CALLS,
        "bob/cut.sqlite": trace[:9000],
        "bob/report.nsys-rep": b"NVIDIA Tegra Profiler Report" + bytes(100),
        "job.zip": zipped({**ranks, "job/notes.txt": b"hello", **planted}),
        "several.zip": zipped({"a.txt": summary(1), "crash.txt": summary(2), "z.txt": summary(3)}),
        "crash.txt": summary(4),
        ".hidden": b"",
        MARKUP: summary(),
        **planted,
    }
    folder = put(root / "uploads", files)
    if POSIX:
        (folder / "outside").symlink_to(root / "rank0.sqlite")
        (folder / "outside-folder").symlink_to(root)
        (folder / "inside").symlink_to("bob/copy.bin")
        (folder / "loop").symlink_to("loop")
        os.mkfifo(folder / "pipe")
    options = ("--rules", Trap(root / "rules").folder)
    return folder, files, options, review(".", "out", *options, cwd=folder)


def test_every_file_is_accounted_for(mixed):
    _, files, _, answer = mixed
    special = {"outside", "outside-folder", "inside", "loop", "pipe"} if POSIX else set()
    assert {name for row in answer["rows"] for name in row["files"]} == {*files, *special}
    assert answer["files"] == len(files) + len(special)
    rows = by_name(answer)
    assert {name for name, row in rows.items() if row["status"] == "failed"} == {
        *("bob/cut.sqlite", "bob/report.nsys-rep", "crash.txt", "several.zip/crash.txt")
    }
    assert "truncated" in rows["bob/cut.sqlite"]["reason"]
    assert "switched off" in rows["bob/report.nsys-rep"]["reason"]
    assert rows["crash.txt"]["failure"] == rows["several.zip/crash.txt"]["failure"] == "died"
    assert rows["job.zip/job/notes.txt"]["status"] == rows[".hidden"]["status"] == "skipped"


@pytest.mark.skipif(not POSIX, reason="needs links and pipes")
def test_links_are_followed_only_within_the_folder(mixed):
    rows = by_name(mixed[3])
    assert "out of the folder" in rows["outside"]["reason"]
    assert "out of the folder" in rows["outside-folder"]["reason"]
    assert rows["inside"]["same_as"] == "ann/waits.sqlite"
    assert rows["pipe"]["status"] == rows["loop"]["status"] == "skipped"


def test_copies_parts_ranks_and_separate_traces(mixed):
    rows = by_name(mixed[3])
    assert rows["bob/copy.bin"]["same_as"] == "ann/waits.sqlite"
    assert rows["bob/copy.bin"]["diagnosis"] == rows["ann/waits.sqlite"]["diagnosis"]
    assert rows["bob/run_cuda_gpu_kern_sum.csv"]["files"][1:] == ["bob/run_cuda_api_sum.csv"]
    job = rows["job.zip/job/rank*.sqlite"]
    assert job["members"] == [f"job/rank{rank}.sqlite" for rank in range(3)]
    assert job["diagnosis"]["ranks"] == 3
    assert "straggler" in [finding["rule"] for finding in job["diagnosis"]["findings"]]
    assert rows["several.zip/a.txt"]["status"] == rows["several.zip/z.txt"]["status"] == "report"
    assert rows["several.zip/a.txt"]["report"] != rows["several.zip/z.txt"]["report"]


def test_a_copy_shows_nothing_of_its_twin(mixed):
    folder, _, _, answer = mixed
    names = {"ann/waits.sqlite": [True, False], "bob/copy.bin": [False, True]}
    for name, expected in names.items():
        page = folder / "out" / by_name(answer)[name]["report"]
        for ending in (".html", ".md", ".json"):
            text = page.with_suffix(ending).read_text(encoding="utf-8")
            assert ["waits.sqlite" in text, "copy.bin" in text] == expected


def test_uploaded_settings_and_rules_are_not_used(mixed):
    folder, _, _, answer = mixed
    assert not (folder.parent / "ran").exists()
    assert "layout-conversion" in [finding["rule"] for finding in by_name(answer)[MARKUP]["diagnosis"]["findings"]]


def test_a_second_run_reads_no_trace_and_imports_nothing_heavy(mixed):
    folder, _, options, answer = mixed
    script = (
        "import sys\n"
        "from traceanalyzer.cli.app import run\n"
        "from traceanalyzer.review import scan\n"
        "scan._hashed = None\n"
        "sys.exit(run(sys.argv[1:]) or sorted({'numpy', 'pandas', 'jinja2', 'psutil'} & set(sys.modules)) or 0)"
    )
    command = [sys.executable, "-c", script, "review", folder, "-o", folder / "out", "--json", *options]
    done = subprocess.run(command, capture_output=True, check=False)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == answer | {"analyzed": 0}


def test_the_moved_index_sorts_searches_and_links(mixed, tmp_path, visit):  # noqa: F811
    folder, _, _, answer = mixed
    moved = shutil.copytree(folder / "out", tmp_path / "moved")
    assert not any(str(folder).encode() in (moved / name).read_bytes() for name in stored_files(moved))
    page = visit(moved / "index.html")
    links = page.eval_on_selector_all("#reports a", "links => links.map(link => link.getAttribute('href'))")
    assert set(links) == {row[key] for row in answer["rows"] for key in ("report", "reply") if row[key]}
    assert all((moved / link).stat().st_size for link in links)
    assert MARKUP in page.inner_text("#reports")
    assert "truncated" in page.inner_text("#failed")
    assert re.search(r"layout-conversion\s+3 of 6", page.inner_text("#problems"))

    page.click("#reports th:has-text('Saving') button")
    values = page.eval_on_selector_all("#reports td.num", "cells => cells.map(cell => cell.dataset.value)")
    savings = [float(value) for value in values if value]
    assert len(set(savings)) > 1
    assert savings == sorted(savings, reverse=True)
    page.fill("#reports [data-filter]", "straggler")
    assert page.locator("#reports tbody tr:visible").count() == 1
    page.click("#reports tbody tr:visible a")
    assert "rank 1" in page.inner_text("main").lower()

    page.click("#way-back")
    page.wait_for_url("**/index.html")
    assert page.input_value("#reports [data-filter]") == "straggler"
    assert page.locator("#reports tbody tr:visible").count() == 1
    assert page.inner_text("#reports th[aria-sort=descending]") == "Saving"


def test_only_what_changed_is_done_again(tmp_path):
    trap, folder, output = Trap(tmp_path / "rules"), tmp_path / "in", tmp_path / "out"
    options = Options(Config(rule_dirs=(trap.folder,)))

    def again():
        return {row.name: row for row in review_folder(folder, output, options, jobs=1).rows}

    put(folder, {"a.txt": summary() + b"\n ", "b.txt": summary(1), "c.txt": summary(2), "d.txt": summary(3)})
    put(folder, {"e.txt": summary(4)})
    before = again()
    assert trap.seen() == ["a.txt", "b.txt", "c.txt", "d.txt", "e.txt"]

    put(folder, {"a.txt": summary() + b" \n"})  # of the same size and modification time
    (folder / "b.txt").rename(folder / "renamed.txt")
    (folder / "moved").mkdir()
    (folder / "e.txt").rename(folder / "moved/e.txt")
    (folder / "c.txt").unlink()
    (output / before["d.txt"].reply).unlink()
    after = again()
    assert trap.seen() == (["a.txt", "d.txt", "renamed.txt"] if POSIX else ["d.txt", "renamed.txt"])
    assert after["moved/e.txt"].report == before["e.txt"].report
    assert not (output / before["b.txt"].report).parent.exists()
    assert not (output / before["c.txt"].report).parent.exists()


def test_results_are_keyed_by_settings_rules_and_version(tmp_path, monkeypatch):
    config = Config(rule_dirs=(Trap(tmp_path / "rules").folder,))
    key = Options(config).key("0")
    assert Options(config, time_limit_s=5).key("0") == key
    assert Options(config, convert=True).key("0") != key
    assert Options(replace(config, disabled=frozenset({"trap"}))).key("0") != key
    assert Options(replace(config, thresholds={"trap": {"min_saving": 0.5}})).key("0") != key
    with monkeypatch.context() as patch:
        patch.setattr("traceanalyzer.review.options.__version__", "99")
        assert Options(config).key("0") != key
    (tmp_path / "rules" / "trap.py").write_text("# edited")
    assert Options(config).key("0") != key


def test_what_failed_under_a_limit_is_retried_when_the_limits_change(tmp_path):
    trap = Trap(tmp_path / "rules")
    folder = put(tmp_path / "in", {"hog.txt": summary(), "cut.gz": b"\x1f\x8b\x08\0"})
    options = Options(Config(rule_dirs=(trap.folder,)), memory_limit_bytes=400_000_000)
    first = review_folder(folder, tmp_path / "out", options)
    assert "memory limit of 400 MB" in first.rows[1].entry.reason
    assert review_folder(folder, tmp_path / "out", options).analyzed == 0

    assert "--" not in first.rows[1].entry.reason
    assert first.hints == ["To raise the limits for each trace, use --time-limit and --memory-limit."]

    trap.release()
    more = replace(options, memory_limit_bytes=2 * 10**9)
    third = review_folder(folder, tmp_path / "out", more)
    assert (third.analyzed, third.rows[1].entry.status) == (1, "report")
    assert review_folder(folder, tmp_path / "out", more, retry_failed=True).analyzed == 1  # cut.gz


def test_a_killed_run_resumes(tmp_path):
    trap, output = Trap(tmp_path / "rules"), tmp_path / "out"
    folder = put(tmp_path / "in", {"a.txt": summary(), "hang.txt": summary(1), "z.txt": summary(2)})
    options = ("--rules", trap.folder, "--jobs", "1")
    with subprocess.Popen([*COMMAND, "review", folder, "-o", output, *options]) as first:
        worker = trap.hanging_worker()
        with closing(sqlite3.connect(output / "catalog.sqlite", timeout=30)) as catalog:
            wait_for(lambda: catalog.execute("SELECT key FROM analyses").fetchall())
        with pytest.raises(InputError, match="another review or server"):
            review_folder(folder, output, Options())
        first.kill()
    wait_for(lambda: gone(worker))
    trap.seen()
    trap.release()
    assert [row["status"] for row in review(folder, output, *options)["rows"]] == ["report"] * 3
    assert trap.seen() == ["hang.txt", "z.txt"]
    assert sorted(path.name for path in output.iterdir()) == [".lock", "catalog.sqlite", "index.html", "reports"]


def test_files_that_change_or_vanish_under_way(tmp_path):
    folder = put(tmp_path / "in", {"grows.txt": b"not yet", "goes.txt": summary(1), "twin.txt": summary(1)})

    def meddle(stage, done, total):
        if stage == "Analyzing" and (folder / "goes.txt").exists():
            (folder / "goes.txt").unlink()
            (folder / "grows.txt").write_bytes(summary())

    rows = review_folder(folder, tmp_path / "out", Options(), jobs=1, progress=meddle).rows
    assert [(row.name, row.entry.status, row.same_as) for row in rows] == [
        ("grows.txt", "report", None),
        ("twin.txt", "report", None),
    ]


@pytest.mark.skipif(sys.platform != "linux", reason="needs names that are not text")
def test_an_unreadable_file_with_a_name_that_is_not_text(tmp_path, monkeypatch):
    folder = put(tmp_path / "in", {os.fsdecode(b"caf\xe9\n.txt"): b"hello"})

    def denied(*_, **__):  # permissions do not bind root, as whom tests often run
        raise PermissionError(13, "Permission denied")

    with monkeypatch.context() as patch:
        patch.setattr(scan, "open", denied, raising=False)
        (row,) = review_folder(folder, tmp_path / "out", Options()).rows
    assert (row.name, row.entry.status) == ("caf\ufffd .txt", "failed")
    assert "Permission denied" in (tmp_path / "out" / "index.html").read_text()
    assert review_folder(folder, tmp_path / "out", Options()).rows[0].entry.status == "skipped"


@pytest.mark.skipif(not POSIX, reason="stands in for nsys with a shell script")
def test_nsys_runs_only_when_the_operator_allows_it(tmp_path, monkeypatch):
    (nsys := tmp_path / "nsys").write_text(f"#!/bin/sh\ntouch {tmp_path}/started\nexit 1\n")
    nsys.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("TRACEANALYZE_CACHE", str(tmp_path / "cache"))
    folder = put(tmp_path / "in", {"a.nsys-rep": b"NVIDIA Tegra Profiler Report" + bytes(100)})
    for convert in (False, True):
        review_folder(folder, tmp_path / "out", Options(convert=convert))
        assert (tmp_path / "started").exists() == convert
    assert not (tmp_path / "cache").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("missing -o out", "cannot be read"),
        ("in/a.txt -o out", "not a folder"),
        ("in -o in", "a folder of its own"),
        ("in -o in/a.txt", "cannot be written"),
        ("in -o site", "index.html but no review catalogue"),
        ("in -o damaged", "catalogue is damaged"),
        ("in -o newer", "has version 4"),
        ("in -o out --rules missing", "no such folder of rules"),
        ("in -o out --config typo.toml", "is not known"),
        ("in -o out --nsys missing", "no such program"),
        ("in -o out --memory-limit 8", "500MB or 8GB"),
        ("in -o out --time-limit 0", "not a length of time"),
    ],
)
def test_the_operators_mistakes_are_refused(tmp_path, monkeypatch, capsys, arguments, message):
    files = {"in/a.txt": b"", "site/index.html": b"mine", "damaged/catalog.sqlite": b"x" * 999}
    monkeypatch.chdir(put(tmp_path, files | {"typo.toml": b"[rules.no-such-rule]\nenabled = false"}))
    if "newer" in arguments:
        with open_store(tmp_path / "newer"), closing(sqlite3.connect("newer/catalog.sqlite")) as catalog:
            catalog.execute("PRAGMA user_version = 4")
    assert run(["review", *arguments.split()]) == 2
    assert message in capsys.readouterr().err
    assert (tmp_path / "site" / "index.html").read_bytes() == b"mine"


def test_a_database_is_reviewed_with_its_side_files_and_again_when_they_change(tmp_path):
    parts = while_writing(tmp_path / "source", "WAL")
    folder = put(tmp_path / "in", {"alone.sqlite": parts[""], "run.sqlite": parts[""], "run.sqlite-wal": parts["-wal"]})
    before = stored_files(folder)

    def replies():
        rows = review_folder(folder, tmp_path / "out", Options(), jobs=1).rows
        return {row.name: (tmp_path / "out" / row.reply).read_text() if row.reply else row.entry.reason for row in rows}

    first = replies()
    assert "without its -wal file" in first["alone.sqlite"]
    assert "-wal" not in first["run.sqlite"]
    assert "side file" in first["run.sqlite-wal"]
    assert stored_files(folder) == before
    put(folder, {"run.sqlite-wal": parts["-wal"][:-9]})
    assert "cannot be merged" in replies()["run.sqlite"]
