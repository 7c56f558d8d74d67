import gzip
import json

import pytest

from fixtures.profilers import WRITERS, Loop
from tests.render.pages import named_result
from tests.review.helpers import review, zipped
from traceanalyzer import analyze, compare, history
from traceanalyzer.cli.app import run
from traceanalyzer.render.privacy import clean, scrub


@pytest.mark.parametrize(
    ("text", "scrubbed"),
    [
        ("/home/someone/project/train.py(12): main", "…/train.py(12): main"),
        ("f<(lambda at /Users/someone/src/k.cu:10:3)>", "f<(lambda at …/k.cu:10:3)>"),
        ("acc_compute_construct@../../home/someone/a.f90:7", "acc_compute_construct@..…/a.f90:7"),
        ("load /global/homes/s/some.one", "load …"),
        ("/home#/someone/shard-#.tar", "…/shard-#.tar"),
        ("/lustre/project/someone/data", "…"),
        ("/data/someone/model.py:3", "…/model.py:3"),
        (r"C:\Users\Some One\code\net.py", "…/net.py"),
        (r"'C:\\Users\\someone\\data'", "'…'"),
        (r"\\somehost\share\a.cpp", "…/a.cpp"),
        ("file:///home/someone/a.json", "…/a.json"),
        ("~someone/data", "…"),
        ("/tmp/torchinductor_someone/ab/c", "/tmp/torchinductor_user/ab/c"),
        ("some-host.example_41.1700000000123456789.pt.trace.json.gz", "host_41.1700000000123456789.pt.trace.json.gz"),
        ("gpu-7.example.xplane.pb (2)", "host.xplane.pb (2)"),
        ("a.trace.json.gz → b.kernel_stats.pb", "host.trace.json.gz → host.kernel_stats.pb"),
        ("events.out.tfevents.1700000000.gpu-7.example.41.0.v2", "events.out.tfevents.1700000000.host.41.0.v2"),
        ("events.out.tfevents.1700000000.gpu-7", "events.out.tfevents.1700000000.host"),
        ("out/gpu-7/41_results.db", "out/host/41_results.db"),
        (r"gpu-7\41_hip_api_trace.csv", r"host\41_hip_api_trace.csv"),
        ("gpu_01_41.1619499959628.pt.trace.json and 3 more", "host_41.1619499959628.pt.trace.json and 3 more"),
    ],
)
def test_names_of_users_and_hosts_go(text, scrubbed):
    assert scrub(text) == scrubbed
    assert scrub(scrubbed) == scrubbed


@pytest.mark.parametrize(
    "text",
    [
        "/encoder/layer.0/attention/MatMul",
        "/job:localhost/replica:0/task:0/device:GPU:0",
        "model/user/embedding/Gather",
        "torch/nn/modules/module.py(1501): _call_impl",
        "Tensor::~Tensor() at 7.99 GB/s of 31 GB/s",
        "rank0.pt.trace.json",
        "model.pt.trace.json.gz",
        "1700000000.5-TP-0.trace.json.gz",
        "perfetto_trace.json.gz",
        "run/results.db",
    ],
)
def test_other_names_stay(text):
    assert scrub(text) == text


def test_a_cut_does_not_leave_part_of_a_path():
    assert clean("x" * 20 + " /data/someone/deep/model.py", 35) == "x" * 20 + " …/model.py"


def test_control_codes_go_and_line_breaks_stay():
    assert clean("a\x1b[31m\u202eb\nc\ud800") == "a\ufffd[31m\ufffdb\nc\ufffd"


def test_no_output_for_forwarding_holds_them():
    result = named_result(
        "void run<(lambda at /home/someone/k.cu:10:3)>(int)",
        "/home/someone/train.py(5): next_batch",
        "somehost_12.1700000000123.pt.trace.json",
    )
    assert "someone" in str(result.to_dict())
    for output in (result.to_html(), result.to_markdown(), result._repr_html_()):
        assert "someone" not in output
        assert "somehost" not in output
        assert "host_12.1700000000123" in output
    assert "…/train.py(5): next_batch" in result.to_html()


def profile(form, path):
    """Write a file of TensorFlow's, which records the host "secret-host" if it is an XPlane, or one of PyTorch's."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if form == "pytorch":
        kernel = {"ph": "X", "cat": "kernel", "name": "add", "pid": 0, "tid": 7, "dur": 50, "args": {"device": 0}}
        content = json.dumps({"traceEvents": [kernel | {"ts": 100 * step} for step in range(1, 9)]}).encode()
    else:
        written = WRITERS[form](path.parent, Loop())
        content = written.read_bytes()
        written.unlink()
    path.write_bytes(gzip.compress(content) if path.suffix == ".gz" else content)
    return path


@pytest.mark.parametrize(
    ("form", "name", "shown"),
    [
        ("pytorch", "before.trace.json.gz", "before.trace.json.gz"),
        ("xplane", "before.xplane.pb", "before.xplane.pb"),
        ("xplane", "Secret-Host.example.xplane.pb", "host.xplane.pb"),
        ("xplane", "10.1.2.3_6009.xplane.pb", "host.xplane.pb"),
        ("xplane", "2025_03_01_12_00_00/secret-alias.xplane.pb", "host.xplane.pb"),
        ("xplane-json", "secret-host.trace.json.gz", "host.trace.json.gz"),
    ],
)
def test_a_file_keeps_its_name_if_its_content_shows_that_this_is_no_host(tmp_path, form, name, shown):
    path = profile(form, tmp_path / name)
    result = analyze(path)
    for found in (result, compare(result, result), history([result] * 4)):
        page = found.to_html()
        assert shown in page and (path.name in page) == (path.name == shown)
    assert shown in result.to_markdown()
    assert scrub(path.name).startswith("host.")  # outside those pages


def test_the_default_page_and_a_review_keep_such_a_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = profile("pytorch", tmp_path / "in" / "before.trace.json.gz")
    profile("xplane", tmp_path / "in" / "secret-host.xplane.pb")
    (tmp_path / "in" / "all.zip").write_bytes(zipped({"after.trace.json.gz": path.read_bytes()}))
    assert run([str(path)]) == 0 and (tmp_path / "reports" / "before.trace.html").is_file()
    review(tmp_path / "in", tmp_path / "out")
    index = (tmp_path / "out" / "index.html").read_text(encoding="utf-8")
    assert path.name in index and "after.trace.json.gz" in index and "secret-host" not in index
