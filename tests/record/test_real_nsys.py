import shlex
import shutil
import signal
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing

import pytest

from traceanalyzer import capture_commands

pytestmark = pytest.mark.skipif(not shutil.which("nsys"), reason="nsys is not on PATH")

RECORD_COMMANDS = {name: command for name, command in vars(capture_commands).items() if name.startswith("RECORD")}


def test_ctrl_c_gives_a_detailed_recording_and_the_verdict_of_no_gpu_work(start):
    program = "import time\nfor _ in range(30): time.sleep(0.01)\nprint('started', flush=True)\ntime.sleep(100)"
    process = start("--detail", "--", sys.executable, "-c", program)
    assert "started\n" in iter(process.stdout.readline, "")
    process.send_signal(signal.SIGINT)
    out, _ = process.communicate(timeout=90)
    assert process.returncode == 130 and "The capture shows no work on the GPU" in out
    with closing(sqlite3.connect("recordings/run-1/run-1.sqlite")) as db:
        assert db.execute("SELECT 1 FROM OSRT_API").fetchone()
        assert db.execute("SELECT 1 FROM NVTX_EVENTS WHERE jsonText LIKE '%Frames%'").fetchone()


def test_a_duration_ends_the_program_and_is_no_failure(record):
    code, out, _ = record("--duration", 1, "sleep", 100)
    assert code == 0 and "The capture shows no work on the GPU" in out


@pytest.mark.parametrize("own", ["", "-e B=2", "--env-var=B=2"])
def test_the_raw_stream_is_private_and_the_program_keeps_its_tmpdir(record, tmp_path, monkeypatch, own):
    (shared := tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(shared))
    monkeypatch.setattr(tempfile, "tempdir", None)
    program = 'echo "$TMPDIR $B" > seen; ls -ld $(dirname $(find tmp -name "*.qdstrm")) >> seen'
    assert record("--record-only", f"--nsys-options={own}", "sh", "-c", program)[0] == 0
    variables, folder = (tmp_path / "seen").read_text().splitlines()
    assert (variables, folder[:10]) == (f"{shared} {own[-1:]}", "drwx------")
    assert list(shared.glob("traceanalyze-*")) == []


@pytest.mark.parametrize("name", RECORD_COMMANDS)
def test_nsys_accepts_each_record_command(record, script, name):
    script("mpirun", '#!/bin/sh\nshift 2\nexec "$@"')
    words = shlex.split(RECORD_COMMANDS[name].replace("YOUR_COMMAND", "echo it ran"))
    assert words[:2] == ["traceanalyze", "record"]
    code, out, err = record("--record-only", *words[2:])
    assert "it ran" in out
    assert code == 0 or "start the capture sooner" in err


def test_nsys_accepts_each_of_its_own_commands():
    commands = [text for name, text in vars(capture_commands).items() if name.startswith("NSYS_")]
    assert len(commands) >= 4  # in the order in which each needs the one before
    for command in commands:
        done = subprocess.run(shlex.split(command.replace("YOUR_COMMAND", "true")), capture_output=True, text=True)
        assert done.returncode == 0 and "ERROR" not in done.stdout + done.stderr, command
