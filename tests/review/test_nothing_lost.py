"""Uploads stay until they are deleted, and reports until they are replaced or their own file is deleted."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from tests.review.helpers import EMPTY, Trap, put, serving, stored_files, summary
from traceanalyzer.cli.app import run
from traceanalyzer.config import Config
from traceanalyzer.review.folder import review_folder
from traceanalyzer.review.options import Options


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """A stopped server's folder with two uploads, and a backup of its catalogue from when it had one."""
    folder = tmp_path_factory.mktemp("served") / "data"
    with serving(folder, "-j", "1") as server:
        uploads = [server.analyzed("first.txt", summary())]
        shutil.copy(folder / "catalog.sqlite", folder.parent / "backup")
        uploads.append(server.analyzed("second.txt", summary(1)))
    return folder, {upload["sha256"] for upload in uploads}


@pytest.mark.parametrize("catalogue", ["missing", "emptied", "restored"])
def test_uploads_that_the_catalogue_lacks_are_listed_again(served, tmp_path, catalogue):
    folder, contents = shutil.copytree(served[0], tmp_path / "data"), served[1]
    (folder / "catalog.sqlite").unlink()
    if catalogue != "missing":
        put(folder, {"catalog.sqlite": b"" if catalogue == "emptied" else (served[0].parent / "backup").read_bytes()})
    review_folder(put(tmp_path / "in", {"notes": b""}), folder, Options(), jobs=1)  # it shares the folder
    assert stored_files(folder / "originals") == contents
    if catalogue == "missing":
        (folder / "catalog.sqlite").unlink()

    with serving(folder, "-j", "1") as server:
        listed = [server.finished(upload["id"]) for upload in server.client.get("/api/uploads").json()["uploads"]]
        assert {upload["sha256"]: upload["traces"][0]["status"] for upload in listed} == dict.fromkeys(
            contents, "report"
        )
        assert ("first.txt" in [upload["name"] for upload in listed]) == (catalogue == "restored")
        server.client.delete(f"/api/uploads/{listed[0]['id']}")
        assert stored_files(folder / "originals") == {listed[1]["sha256"]}
    assert "Added, with names like" in (tmp_path / "data.log").read_text()


def reply(server, upload):
    return server.client.get(f"/traces/{upload['id']}-0/reply.md").text


def test_a_renamed_upload_keeps_its_report_until_there_is_a_new_one(tmp_path):
    trap, folder = Trap(tmp_path / "rules"), tmp_path / "data"
    with serving(folder, "--rules", trap.folder, "-j", "1") as server:
        upload = server.analyzed("old.txt", summary())
        path, old = f"/api/uploads/{upload['id']}", reply(server, upload)
        server.client.patch(path, params={"name": "hang.txt"})
        trap.hanging_worker()
        assert (server.get(upload["id"])["status"], reply(server, upload)) == ("analyzing", old)
        server.client.patch(path, params={"name": "crash.txt"})
        (trace,) = server.finished(upload["id"])["traces"]
        assert "a new analysis failed" in trace["diagnosis"]["warnings"][0]

    with serving(folder, "--rules", trap.folder, "-j", "1") as server:
        assert "old.txt" in old and reply(server, server.finished(upload["id"])) == old
        server.client.patch(path, params={"name": "new.txt"})
        assert "new.txt" in reply(server, server.finished(upload["id"]))
        assert len(list((folder / "reports").iterdir())) == 1
        server.client.patch(path, params={"name": "crash.txt"})
        server.client.delete(path)
        assert stored_files(folder) == EMPTY


def as_of_an_earlier_release(folder):
    with closing(sqlite3.connect(folder / "catalog.sqlite")) as catalog, catalog:
        catalog.execute("UPDATE analyses SET version = '0.0'")


def test_an_upload_keeps_its_report_if_a_new_release_fails_on_it(tmp_path):
    with serving(tmp_path / "data", "-j", "1") as server:
        old = reply(server, upload := server.analyzed("crash.txt", summary()))
    as_of_an_earlier_release(tmp_path / "data")
    with serving(tmp_path / "data", "--rules", Trap(tmp_path / "rules").folder, "-j", "1") as server:
        assert reply(server, server.finished(upload["id"])) == old


def test_so_does_a_file_in_a_review(tmp_path):
    folder, output = put(tmp_path / "in", {"crash.txt": summary()}), tmp_path / "out"
    (old,) = review_folder(folder, output, Options(), jobs=1).rows
    as_of_an_earlier_release(output)
    new = review_folder(folder, output, Options(Config(rule_dirs=(Trap(tmp_path / "rules").folder,))), jobs=1)
    assert ([row.entry.failure for row in new.rows], [row.report for row in new.kept]) == (["died"], [old.report])
    assert (output / old.report).is_file()


def test_a_second_folder_leaves_the_reports_of_the_first(tmp_path, capsys):
    alice = put(tmp_path / "alice", {"run.txt": summary(), "other.txt": summary(1)})
    bob, output = put(tmp_path / "bob", {"run.txt": summary(2)}), tmp_path / "out"
    review_folder(alice, output, Options(), jobs=1)
    hers = stored_files(output / "reports")
    for _ in range(2):
        second = review_folder(bob, output, Options(), jobs=1)
        assert [row.name for row in second.kept] == ["alice/other.txt", "alice/run.txt"]
        assert stored_files(output / "reports") > hers
    assert all(row.report in second.index.read_text(encoding="utf-8") for row in second.kept)

    (alice / "other.txt").unlink()
    third = review_folder(alice, output, Options())
    assert (third.analyzed, [row.name for row in third.kept]) == (0, ["bob/run.txt"])
    moved = review_folder(alice.rename(tmp_path / "moved"), output, Options())
    assert (moved.analyzed, [row.name for row in moved.kept]) == (0, ["bob/run.txt"])
    assert len(list((output / "reports").iterdir())) == 2

    assert run(["review", str(bob), "-o", str(output), "--prune"]) == 0
    assert len(list((output / "reports").iterdir())) == 1
