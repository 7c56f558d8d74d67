"""`traceanalyze record`, against a stand-in for nsys."""

import json
import shlex
import signal
import subprocess
from pathlib import Path

import pytest

from traceanalyzer.record import nsys


def planned(record, *options):
    code, out, err = record("--dry-run", *options, "--", "true")
    assert code == 0 and not Path("recordings").exists()
    return shlex.split(out)[2:-2], err


def recorded():
    return sorted(path.relative_to("recordings").as_posix() for path in Path("recordings").glob("*/[!.]*"))


def test_two_runs_each_diagnose_their_own_recording(record, fake, fixtures, monkeypatch):
    code, first, _ = record("true")
    assert code == 0 and "run-1.sqlite" in first and "The capture shows no work on the GPU" not in first
    monkeypatch.setenv("TRACE", str(fixtures / "synthetic-no-gpu-work.sqlite"))
    code, second, _ = record("true")
    assert code == 0 and "run-2.sqlite" in second and "The capture shows no work on the GPU" in second
    assert Path("recordings/run-1/run-1.sqlite").read_bytes() == (fixtures / "synthetic-healthy.sqlite").read_bytes()
    assert sorted(path.name for path in Path("reports").iterdir()) == ["run-1.html", "run-2.html"]


@pytest.mark.parametrize(("program", "expected"), [("true", 2), ("false", 1)])
def test_a_run_without_a_report_diagnoses_no_earlier_one(record, fake, monkeypatch, program, expected):
    record("--record-only", "true")
    monkeypatch.setenv("TRACE", "")
    code, out, err = record("--delay", 9, program)
    assert (code, out) == (expected, "")
    assert "nsys wrote no report" in err and "start the capture sooner" in err
    assert [path.name for path in Path("recordings").iterdir()] == ["run-1"]


def test_a_name_is_not_used_twice(record, fake):
    assert record("--record-only", "--name", "100%", "true")[0] == 0
    code, _, err = record("--name", "100%", "touch", "ran")
    assert code == 2 and "holds a recording already" in err and not Path("ran").exists()
    assert recorded() == ["100%/100%.nsys-rep", "100%/100%.sqlite"]


def test_input_output_environment_and_failure_pass_through(start, fake, monkeypatch):
    monkeypatch.delenv("OPENBLAS_NUM_THREADS", raising=False)
    program = 'read line; echo "$line $0 ${OPENBLAS_NUM_THREADS-unset}"; echo oops >&2; exit 7'
    process = start("sh", "-c", program, "--detail")
    out, err = process.communicate("hello\n", timeout=120)
    assert process.returncode == 7
    assert out.startswith("hello --detail unset\nrun-1.sqlite") and err.startswith("oops\n")


def test_ctrl_c_still_gives_a_diagnosis(start, fake):
    process = start("sh", "-c", "echo started; read line")
    assert process.stdout.readline() == "started\n"
    process.send_signal(signal.SIGINT)
    with pytest.raises(subprocess.TimeoutExpired):  # it waits for nsys
        process.wait(0.5)
    out, _ = process.communicate("\n", timeout=120)
    assert process.returncode == 130 and "run-1.sqlite" in out


@pytest.mark.parametrize(
    ("options", "expected"), [((), 143), (("--duration", 1), 0), (("--nsys-options", "-c cudaProfilerApi"), 0)]
)
def test_being_ended_on_request_is_no_failure(record, fake, options, expected):
    assert record("--record-only", *options, "sh", "-c", "exit 143")[0] == expected


def test_the_options_of_a_recent_nsys(record, fake):
    assert planned(record) == (["--trace=cuda,nvtx,osrt", "--cuda-graph-trace=node"], "")
    options, err = planned(record, "--detail", "--delay", 3, "--duration", 4)
    assert options[0] == "--trace=cuda,nvtx,osrt,python-gil"
    assert options[2:] == ["--cudabacktrace=sync", "--gpu-metrics-devices=cuda-visible", "--delay=3", "--duration=4"]
    assert "slows the host" in err


def test_an_old_nsys_gets_only_what_it_knows(record, fake, monkeypatch):
    (fake / "help").write_text("\t-t, --trace=\n\t  'cuda', 'nvtx', 'osrt'\n\t--gpu-metrics-device=\n\t  'all', 'none'")
    options, err = planned(record, "--detail")
    assert options == ["--trace=cuda,nvtx,osrt", "--gpu-metrics-device=all"]
    assert "cannot record the kernels in CUDA graphs, the GIL" in err
    monkeypatch.setenv("ENDING", "qdrep")
    assert record("--record-only", "true")[0] == 0
    assert recorded() == ["run-1/run-1.qdrep", "run-1/run-1.sqlite"]


@pytest.mark.parametrize("export_help", ["--include-json [true|false]", "--type"])
def test_the_export_keeps_payloads_where_nsys_can(record, fake, monkeypatch, export_help):
    monkeypatch.setenv("EXPORT_HELP", export_help)
    assert record("--record-only", "true")[0] == 0
    assert ("--include-json=true" in (fake / "calls").read_text()) == ("json" in export_help)


def test_what_the_machine_forbids_is_left_out(record, fake, monkeypatch):
    monkeypatch.setenv("SAMPLING", "Fail")
    monkeypatch.setenv("METRICS_EXIT", "1")
    options, err = planned(record, "--detail")
    assert options[2:] == ["--sample=none", "--cpuctxsw=none"]
    assert "does not permit CPU sampling" in err and "GPU metrics are left out" in err


def test_the_users_options_replace_ours(record, fake):
    options, _ = planned(record, "--nsys-options", "-t cuda,mpi", "--nsys-options=--cuda-graph-trace=graph")
    assert options == ["-t", "cuda,mpi", "--cuda-graph-trace=graph"]


def test_without_nsys_the_alternatives_are_given(record, monkeypatch):
    monkeypatch.setattr(nsys, "find_nsys", lambda _: None)
    code, _, err = record("true")
    assert code == 2 and "developer.nvidia.com/nsight-systems" in err and "export_chrome_trace" in err


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (("-o", "report.docx"), "ending"),
        (("--config", "none.toml"), "none.toml"),
        (("--name", "../up"), "not a plain name"),
        (("--into", "bin/help"), "cannot be written"),
        (("--nsys", "true"), "cannot trace CUDA"),
        (("--nsys-options", "-o x"), "must not set nsys's --output"),
        (("--nsys-options", "'"), "quotation"),
        (("train.py",), "no such program"),
    ],
)
def test_a_slip_is_refused_before_the_program_runs(record, fake, arguments, said):
    code, _, err = record(*arguments, "touch", "ran")
    assert code == 2 and said in err and not Path("ran").exists()


def test_each_rank_gets_its_own_file(record, fake, script):
    ranks = 'for n in 0 1; do PMI_RANK=$n PMI_SIZE=2 MPI_LOCALRANKID=$n "$@" || exit; done'
    script("mpirun", f"#!/bin/sh\nshift 2\n{ranks}")
    code, _, _ = record("--detail", "-o", "job.json", "mpirun", "-n", 2, "true")
    assert code == 0 and len(json.loads(Path("job.json").read_text())["job"]["ranks"]) == 2
    assert recorded() == [f"run-1/rank{n}.{ending}" for n in (0, 1) for ending in ("nsys-rep", "sqlite")]
    runs = [line for line in (fake / "calls").read_text().splitlines() if "/rank" in line]
    assert ["--gpu-metrics" in line for line in runs] == [True, False]


def test_ranks_that_srun_started_share_a_folder(record, fake, monkeypatch):
    for name, value in {"JOB_ID": 41, "STEP_NUM_TASKS": 2, "LOCALID": 0}.items():
        monkeypatch.setenv(f"SLURM_{name}", str(value))
    results = []
    for step, rank in [(0, 1), (0, 0), (1, 1), (1, 1)]:
        monkeypatch.setenv("SLURM_STEP_ID", str(step))
        monkeypatch.setenv("SLURM_PROCID", str(rank))
        code, out, err = record("true")
        results.append((code, out, "run: traceanalyze recordings/job-41-0" in err))
    assert results == [(0, "", False), (0, "", True), (0, "", False), (2, "", False)]
    assert recorded()[1::2] == ["job-41-0/rank0.sqlite", "job-41-0/rank1.sqlite", "job-41-1/rank1.sqlite"]


def test_a_batch_script_is_no_rank(record, fake, monkeypatch):
    for name, value in {"PROCID": 0, "NTASKS": 8, "LOCALID": 0}.items():
        monkeypatch.setenv(f"SLURM_{name}", str(value))
    assert "run-1.sqlite" in record("true")[1]


def modes(folder):
    return {path.name: path.stat().st_mode & 0o777 for path in [folder, *folder.glob("[!.]*")]}


@pytest.mark.parametrize("was_there", [False, True])
def test_a_recording_is_private_and_ignored_before_the_program_starts(record, fake, was_there):
    folder = Path("recordings/a")
    if was_there:
        folder.mkdir(parents=True)
        (folder / ".gitignore").write_text("mine")
    program = f"umask > umask; cp -Rp {folder} at-the-start"
    assert record("--record-only", "--name", "a", "sh", "-c", program)[0] == 0
    assert modes(Path("at-the-start")) == {"at-the-start": 0o700}
    ignored = Path("at-the-start/.gitignore").read_text().splitlines()
    assert (ignored[-1], "mine" in ignored) == ("*", was_there)
    assert modes(folder) == {"a": 0o700, "a.nsys-rep": 0o600, "a.sqlite": 0o600}
    assert Path("umask").read_bytes() == subprocess.check_output(["sh", "-c", "umask"])


def test_the_raw_stream_of_a_failed_nsys_is_kept(record, fake, monkeypatch):
    monkeypatch.setenv("TRACE", "")
    monkeypatch.setenv("TMPDIR", str(Path.cwd()))
    code, _, err = record("sh", "-c", 'echo raw > "$TMPDIR/nsys-report.qdstrm"')  # the stand-in passes on its own
    assert (code, recorded()) == (2, ["run-1/nsys-report.qdstrm"]) and "QdstrmImporter" in err


def test_runs_of_one_name_in_two_places_keep_their_reports(record, fake):
    assert [record("--into", place, "true")[0] for place in ("before", "after")] == [0, 0]
    assert sorted(path.name for path in Path("reports").iterdir()) == ["after-run-1.html", "run-1.html"]
