"""The files of TensorFlow, JAX and rocprof, in a reviewed folder and as uploads."""

from fixtures.profilers import WRITERS, Loop
from tests.review.helpers import review, zipped

RUNS = {
    "tensorflow": ("xplane", "xplane-json"),
    "v3": ("rocpd", "rocprofv3-json"),
    "csv": ("rocprofv3-csv",),
    "v1": ("rocprof-db", "rocprof-json"),
}


def written(folder):
    for name, forms in RUNS.items():
        (folder / name).mkdir(parents=True)
        for form in forms:
            WRITERS[form](folder / name, Loop())
    return folder


def test_a_reviewed_run_has_one_report_however_many_files_it_has(tmp_path):
    rows = review(written(tmp_path / "uploads"), tmp_path / "out")["rows"]
    assert {row["name"]: len(row["files"]) for row in rows if row["diagnosis"]} == {
        "tensorflow/host.xplane.pb": 1,
        "v3/700_results.db": 1,
        "csv/700_kernel_trace.csv": 5,
        "v1/results.db": 2,
    }
    assert [row["status"] for row in rows if not row["diagnosis"]] == ["skipped"] * 3


def test_the_server_takes_a_file_or_a_packed_set(server, tmp_path):
    folder = written(tmp_path)
    uploads = {name: (folder / name).read_bytes() for name in ("tensorflow/host.xplane.pb", "v3/700_results.db")}
    uploads["set.zip"] = zipped({path.name: path.read_bytes() for path in (folder / "csv").iterdir()})
    for name, content in uploads.items():
        (trace,) = server.analyzed(name, content)["traces"]
        assert server.client.get(f"/traces/{trace['id']}/report.json").json()["totals"]["kernel_count"] == 48


def test_no_host_is_forwarded(tmp_path):
    folder = written(tmp_path / "uploads")
    for path in list((folder / "tensorflow").iterdir()):
        path.rename(path.with_name(path.name.replace("host", "secret-host").replace(".json", ".json.gz")))
    (folder / "v3").rename(folder / "secret-host-a")
    (folder / "csv").rename(folder / "secret-host-b")
    packed = {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.glob("*/*")}
    (folder / "all.zip").write_bytes(zipped(packed))
    rows = review(folder, tmp_path / "out")["rows"]
    assert sum(row["status"] == "report" for row in rows) == 8
    assert "tensorflow/secret-host.xplane.pb" in {row["name"] for row in rows}  # for the owner
    outputs = [path for path in (tmp_path / "out").rglob("*") if path.is_file()]
    assert [path.name for path in outputs if b"secret-host" in path.read_bytes()] == []
