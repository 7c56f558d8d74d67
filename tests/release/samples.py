"""The product's answers for a few traces, got only through what the releases document."""

import io
import json
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import traceanalyzer
from fixtures.simulator import (
    MS,
    US,
    Collective,
    Job,
    Kernel,
    Noise,
    Straggler,
    item,
    simulate,
    simulate_jobs,
    simulate_ranks,
)
from fixtures.simulator.scenarios.parallel import pipeline
from tests.conftest import ROOT
from tests.programs import training
from traceanalyzer.cli.app import run

PINS = Path(__file__).parent / "pins"
STORED = Path(__file__).parent / "stored"  # a folder for each release
RELEASES = ("0.1.0", "0.2.0")
GEMM = Kernel("ampere_fp16_s16816gemm_fp16_128x128_ldg8_f2f_stages_32x5_nn", 2 * MS)


def fixture(name):
    return ROOT / "fixtures" / f"synthetic-{name}"


BEFORE, AFTER = fixture("upgrade-before.sqlite"), fixture("upgrade-after.sqlite")
TIMELINE, SUMMARY = fixture("fp16-conversions.sqlite"), fixture("fp16-conversions.txt")


def command(*arguments):
    """The exit code and the standard output of `traceanalyze ARGUMENTS`."""
    output = io.TextIOWrapper(io.BytesIO(), encoding="utf-8", write_through=True)
    with redirect_stdout(output), redirect_stderr(io.StringIO()):
        code = run([str(argument) for argument in arguments])
    return code, output.buffer.getvalue().decode()


def printed_json(*arguments):
    return json.loads(command(*arguments, "--json")[1])


def review(folder, output):
    """What `review --json` prints. It runs as a process of its own, since it starts workers."""
    arguments = [sys.executable, "-m", "traceanalyzer", "review", folder, "-o", output, "--json", "--jobs", "1"]
    return json.loads(subprocess.run(arguments, stdout=subprocess.PIPE, check=True).stdout)


@cache
def results():
    """Timelines, a summary, a trace with a warning, a job with a straggler, a pipeline, and operators with shapes."""
    files = [TIMELINE, SUMMARY, BEFORE, fixture("gpu-waits.sqlite"), fixture("no-gpu-work.sqlite")]
    job = Job((GEMM, GEMM, Collective(500 * US), item()), steps=20, noise=Noise(kernel=0.01))
    with TemporaryDirectory() as folder:
        for rank in simulate_ranks(job, 4, 0, Straggler(1)):
            rank.write_nsys(Path(folder, f"rank{rank.rank}.sqlite"))
        cut_off = Path(folder, "cut-off.log")
        cut_off.write_bytes(b"\n".join(SUMMARY.read_bytes().splitlines()[:12]))
        ranks = sorted(Path(folder).glob("rank*"))
        stages = [rank.to_trace() for rank in simulate_jobs(pipeline())]
        found = [traceanalyzer.analyze(source, jobs=1) for source in (*files, cut_off, ranks, stages)]
        return [*found, training().analyze(Path(folder))]


def findings():
    """Wherever they stand in a result."""
    leads = [finding for result in results() for finding in (*result.findings, *result.next)]
    return [finding for lead in leads for finding in (lead, *lead.related)]


def finding_objects():
    """The JSON of `findings()`, in the same order."""
    reports = [result.to_dict() for result in results()]
    leads = [finding for report in reports for finding in (*report["findings"], *report["next"])]
    return [finding for lead in leads for finding in (lead, *lead["related"])]


@cache
def comparisons():
    """A regression, one too noisy to judge, one with a new finding, two summaries, and a range that grew."""
    noisy = Job((GEMM, item()), steps=12, noise=Noise(step=0.08))
    converting = replace(noisy, step=(Kernel("nchwToNhwcKernel", 2 * MS), *noisy.step))
    first, second, changed = (simulate(job, seed).to_trace() for seed, job in enumerate((noisy, noisy, converting)))
    return [
        traceanalyzer.compare(BEFORE, AFTER, threshold=1),
        traceanalyzer.compare(first, second, threshold=2),
        traceanalyzer.compare(first, changed, force=True),
        traceanalyzer.compare(SUMMARY, fixture("fp16-conversions.csv")),
        traceanalyzer.compare(fixture("gpu-waits-fixed.sqlite"), fixture("gpu-waits.sqlite")),
    ]
