"""The sampled answer against the full one, for real traces that are repeated until they are long.

    python -m benchmarks.sampling --tiler tile_trace.py EXPORT.sqlite...

Each is sampled in both ways: in memory, and from an outline of its file, as a much longer one would be.
"""

import argparse
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from traceanalyzer.api.analysis import analyze_with
from traceanalyzer.api.result import Result
from traceanalyzer.api.sampler import Sampler
from traceanalyzer.settings import Settings


def shares(result: Result) -> dict[str, float]:
    """Each bucket's part of the step, and each phase's part of the time."""
    step_ns = sum(result.breakdown.values())
    of_step = {bucket: ns / step_ns for bucket, ns in result.breakdown.items()}
    return of_step | {f"phase {place}": phase.share for place, phase in enumerate(result.phases)}


def largest_difference(one: dict[str, float], other: dict[str, float]) -> float:
    return max((100 * abs(one.get(key, 0) - other.get(key, 0)) for key in one | other), default=0)


def compare(sampled: Result, full: Result) -> str:
    """Return the cells of one row."""
    if not sampled.steps or sampled.steps.examined == sampled.steps.count:
        return "all | | | | |"
    savings = [{found.rule: found.saving.expected for found in result.findings} for result in (full, sampled)]
    counts = [result.steps.count if result.steps else 0 for result in (full, sampled)]
    cells = (
        f"{len(sampled.scope.ops) / len(full.scope.ops):.0%}",
        "same" if counts[0] == counts[1] else f"{counts[0]:,} against {counts[1]:,}",
        "same" if full.verdict.bound == sampled.verdict.bound else "DIFFERS",
        ", ".join(sorted(savings[0].keys() ^ savings[1].keys())) or "same",
        f"{largest_difference(shares(full), shares(sampled)):.2f}",
        f"{largest_difference(*savings):.1f}",
    )
    return " | ".join(cells)


def has_kernels(path: Path) -> bool:
    with closing(sqlite3.connect(f"{path.resolve().as_uri()}?immutable=1", uri=True)) as db:
        tables = {name for (name,) in db.execute("SELECT name FROM sqlite_master")}
    return {"CUPTI_ACTIVITY_KIND_KERNEL", "CUPTI_ACTIVITY_KIND_RUNTIME"} <= tables


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("exports", type=Path, nargs="+")
    parser.add_argument("--tiler", type=Path, required=True)
    parser.add_argument("--kernels", type=int, default=1_000_000)
    options = parser.parse_args()
    print("| Trace | Sampled | Operations examined | Steps | Verdict | Findings | Shares, points | Savings, points |")
    print("|---" * 8 + "|")
    for source in filter(has_kernels, options.exports):
        with tempfile.TemporaryDirectory() as folder:
            long = Path(folder, source.name)
            tile = [sys.executable, options.tiler, source, long, str(options.kernels)]
            subprocess.run(tile, check=True, stdout=subprocess.DEVNULL)
            settings = Settings()
            full, usual = analyze_with(long, settings), Sampler(settings.selection)
            in_memory = analyze_with(long, settings, usual)
            print(f"| {source.stem} | in memory | {compare(in_memory, full)} |", flush=True)
            outlined = analyze_with(long, settings, replace(usual, least_ops=1))
            cells = compare(outlined, full) if outlined.scope.trace.sample else "the file is read whole | | | | |"
            print(f"| {source.stem} | from an outline | {cells} |", flush=True)


if __name__ == "__main__":
    main()
