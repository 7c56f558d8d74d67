"""The routes of each release still answer, and an output folder that it wrote opens whole."""

import hashlib
import json
import tarfile
from operator import getitem

import pytest

from tests.release.samples import AFTER, RELEASES, STORED, SUMMARY, TIMELINE, review
from tests.release.shapes import broken_pins, pinned
from tests.review.helpers import serving

UPLOADS = {release: json.loads((STORED / release / "uploads.json").read_bytes()) for release in RELEASES}
TOKEN = "a-token-for-this-test"


def unpacked(folder, release):
    with tarfile.open(STORED / release / "review.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder / "inbox", folder / "answers"


def originals(answers):
    return {hashlib.sha256(path.read_bytes()).hexdigest() for path in (answers / "originals").iterdir()}


@pytest.fixture(scope="module", params=RELEASES)
def release(request):
    return request.param


@pytest.fixture
def ids(release):
    return dict(zip(("notes", "summary", "before"), (upload["id"] for upload in UPLOADS[release]), strict=True))


@pytest.fixture(scope="module")
def server(tmp_path_factory, release):
    _, answers = unpacked(tmp_path_factory.mktemp("release"), release)
    with serving(answers, "--jobs", "1", "--max-upload", "1MB", token=TOKEN) as server:
        for upload in UPLOADS[release]:
            server.finished(upload["id"])  # a later release analyzes them again
        yield server


def test_a_review_goes_on_in_the_old_folder_and_keeps_the_uploads(tmp_path, release):
    inbox, answers = unpacked(tmp_path, release)
    (inbox / "new.sqlite").write_bytes(TIMELINE.read_bytes())  # the other rows may come from the catalogue
    found = review(inbox, answers)
    assert list(broken_pins(pinned("review-json"), [found], getitem)) == []
    assert {row["name"]: (row["status"], row["failure"], row["same_as"]) for row in found["rows"]} == {
        "broken.sqlite": ("failed", "input", None),
        "new.sqlite": ("report", None, None),
        "notes.txt": ("skipped", None, None),
        "summary.txt": ("report", None, None),
        "the-same.txt": ("report", None, "summary.txt"),
    }
    links = [row[key] for row in found["rows"] for key in ("report", "reply") if row[key]]
    assert [link for link in ("index.html", *links) if not (answers / link).is_file()] == []
    assert originals(answers) == {upload["sha256"] for upload in UPLOADS[release]}


def test_the_server_lists_the_old_uploads(server, release):
    listed = server.client.get("/api/uploads").json()
    assert list(broken_pins(pinned("uploads-json"), [listed], getitem)) == []
    assert [{key: upload[key] for key in UPLOADS[release][0]} for upload in listed["uploads"]] == UPLOADS[release]
    assert [upload["traces"][0]["status"] for upload in listed["uploads"]] == ["skipped", "report", "report"]
    assert [refusal["name"] for refusal in listed["refused"]] == ["empty.txt"] * (release != "0.1.0")
    assert originals(server.folder) == {upload["sha256"] for upload in UPLOADS[release]}


@pytest.mark.parametrize(
    ("route", "status", "content_type"),
    [
        ("GET /", 200, "text/html"),
        ("GET /api/uploads/{before}", 200, "application/json"),
        ("GET /traces/{before}-0/report.html", 200, "text/html"),
        ("GET /traces/{before}-0/reply.md", 200, "text/plain"),
        ("GET /traces/{summary}/report.json", 200, "application/json"),
        ("GET /compare?baseline={before}-0&candidate={before}-0", 200, "text/html"),
        ("GET /api/compare?baseline={before}-0&candidate={before}-0", 200, "application/json"),
        ("POST /api/session", 204, ""),
    ],
)
def test_routes(server, ids, route, status, content_type):
    answer = server.client.request(*route.format(**ids).split())
    assert (answer.status_code, answer.headers.get("content-type", "").partition(";")[0]) == (status, content_type)


@pytest.mark.parametrize(
    ("route", "keywords", "status"),
    [
        ("POST /api/uploads?name=empty", {}, 400),
        ("POST /api/uploads?name=taken&id={before}", {"content": b"other"}, 409),
        ("GET /api/compare", {}, 400),
        ("GET /api/uploads", {"headers": {"Authorization": "Bearer wrong"}}, 401),
        ("GET /api/uploads/absent", {}, 404),
        ("GET /traces/{notes}-0/report.html", {}, 404),
        ("POST /api/uploads?name=large", {"content": bytes(1_000_001)}, 413),
        ("POST /api/uploads?name=form", {"files": {"file": b"text"}}, 415),
    ],
)
def test_refusals(server, ids, route, keywords, status):
    server.client.cookies.clear()
    answer = server.client.request(*route.format(**ids).split(), **keywords)
    assert answer.status_code == status
    assert isinstance(answer.json()["error"], str)


def test_a_new_upload_compares_with_an_old_one_and_is_deleted(server, ids):
    accepted = server.send(AFTER.name, AFTER.read_bytes())
    assert accepted.status_code == 202
    upload = server.finished(accepted.json()["id"])
    sides = {"baseline": f"{ids['before']}-0", "candidate": upload["traces"][0]["id"]}
    comparison = server.client.get("/api/compare", params=sides).json()
    with_findings = server.analyzed(TIMELINE.name, TIMELINE.read_bytes())
    listed = server.client.get("/api/uploads").json()
    for new in (upload, with_findings):
        assert server.client.delete(f"/api/uploads/{new['id']}").status_code == 204
    assert server.client.get(f"/api/uploads/{upload['id']}").status_code == 404
    assert (comparison["verdict"], comparison["change"]) == ("within-limit", pytest.approx(0.021, abs=0.004))
    assert list(broken_pins(pinned("uploads-json"), [listed], getitem)) == []


def test_an_upload_takes_an_id_and_a_size_and_is_renamed(server):
    own, content = "0123456789abcdef", SUMMARY.read_bytes()
    accepted = server.client.post(f"/api/uploads?name=a.txt&id={own}&size_bytes={len(content)}", content=content)
    renamed = server.client.patch(f"/api/uploads/{own}?name=b.txt")
    assert server.client.delete(f"/api/uploads/{own}").status_code == 204
    assert (accepted.status_code, accepted.json()["id"], renamed.json()["name"]) == (202, own, "b.txt")
