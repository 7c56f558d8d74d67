"""The whole default run against NVIDIA's tools, on traces of a million kernels and more. Linux only.

    python -m benchmarks.scale --corpus CORPUS --tiler tile_trace.py [--nsys NSYS] [--only NAME ...]

The tiler repeats a real trace up to a number of kernels. Inputs are built once in --data and take about 5 GB.
The input of a hundred million kernels takes 22 GB more, and runs only with `--only unet-100M`.
"""

import argparse
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path
from statistics import median

SOURCES = {
    "unet": "nsys/ddp-unet3d-1-baseline.sqlite",
    "h100": "nsys/nsysai-h100-2gpu-1s.sqlite",
    "vit": "nsys/vit-a100-sc23-3-bf16.sqlite",
}
KERNEL, NAMES = "CUPTI_ACTIVITY_KIND_KERNEL", 50_000
COMMAND = [sys.executable, "-m", "traceanalyzer"]


def without_nvtx(db: sqlite3.Connection) -> None:
    db.execute("DROP TABLE NVTX_EVENTS")


def many_names(db: sqlite3.Connection) -> None:
    """Give each kernel name enough numbered variants for 50,000 in all, and likewise the ranges."""
    (first,) = db.execute("SELECT max(id) + 1 FROM StringIds").fetchone()
    used = db.execute(
        f"SELECT s.id, s.value, count(*) FROM {KERNEL} JOIN StringIds s ON s.id = demangledName GROUP BY 1"
    ).fetchall()
    total = sum(calls for _, _, calls in used)
    db.execute("CREATE TEMP TABLE variant (old INTEGER PRIMARY KEY, first, count)")
    for old, name, calls in used:
        count = -(-calls * NAMES // total)
        cut = min((at for at in (name.find("<", 1), name.find("(")) if at > 0), default=len(name))
        variants = ((first + i, f"{name[:cut]}_{i}{name[cut:]}") for i in range(count))
        db.executemany("INSERT INTO StringIds VALUES (?, ?)", variants)
        db.execute("INSERT INTO variant VALUES (?, ?, ?)", (old, first, count))
        first += count
    scattered = f"({KERNEL}.rowid * 2654435761 >> 7)"
    db.execute(
        f"UPDATE {KERNEL} SET demangledName = (SELECT first + {scattered} % count FROM variant WHERE old = "
        "demangledName)"
    )
    db.execute(
        "UPDATE NVTX_EVENTS SET textId = NULL, text = 'range ' || hex(rowid % ?) || char(97 + rowid % ? % 26) "
        "WHERE eventType = 59 AND coalesce(text, '') NOT LIKE 'step%'",
        (NAMES, NAMES),
    )


INPUTS = {
    **{
        f"{source}-1M{suffix}": (source, 1_000_000, change)
        for source in ("unet", "h100")
        for suffix, change in (("", None), ("-no-nvtx", without_nvtx), ("-50k-names", many_names))
    },
    "vit-1M": ("vit", 1_000_000, None),
    "unet-10M": ("unet", 10_000_000, None),
    "unet-100M": ("unet", 100_000_000, None),
}


def build(name: str, options: argparse.Namespace) -> Path:
    source, kernels, change = INPUTS[name]
    if not (path := options.data / f"{name}.sqlite").exists():
        options.data.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(".partial")
        tile = [sys.executable, options.tiler, options.corpus / SOURCES[source], partial, str(kernels)]
        subprocess.run(tile, check=True, stdout=subprocess.DEVNULL)
        if change:
            with closing(sqlite3.connect(partial)) as db, db:
                change(db)
        partial.replace(path)
    return path.resolve()


def measure(command: list, fresh: Path | None = None) -> tuple[float, float]:
    """Seconds and peak megabytes. nsys writes into its input, so each of its runs gets a fresh copy."""
    with tempfile.TemporaryDirectory(dir=fresh and fresh.parent) as folder:
        files = [shutil.copy(fresh, folder)] if fresh else []
        os.sync()  # so that no run pays for writing out an earlier one's files
        began = time.perf_counter()
        child = subprocess.Popen([*command, *files], cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
        if child.returncode:
            sys.exit(f"{command} ended with {child.returncode}")
        return time.perf_counter() - began, usage.ru_maxrss / 1024


def typical(runs: list[tuple[float, float]]) -> tuple[float, float]:
    """The median time and the highest peak."""
    return median(seconds for seconds, _ in runs), max(megabytes for _, megabytes in runs)


def compare(name: str, path: Path, options: argparse.Namespace) -> float:
    ours, theirs = [], []
    for _ in range(options.repeats):  # in turn, so that a slow spell of the machine hits both
        ours.append(measure([*COMMAND, path]))
        if options.nsys and INPUTS[name][1] <= 1_000_000:
            theirs.append(measure([options.nsys, "stats"], path))
    seconds, megabytes = typical(ours)
    row = [name, f"{seconds:.1f} s, {megabytes:,.0f} MB"]
    if theirs:
        stats, stats_megabytes = typical(theirs)
        row += [f"{stats:.1f} s, {stats_megabytes:,.0f} MB", f"{seconds / stats:.2f}"]
        analysis = 0 if options.no_analyze else measure([options.nsys, "analyze"], path)[0]
        row += [f"{analysis:.0f} s", f"1/{(stats + analysis) / seconds:.1f}"] if analysis else ["", ""]
    else:
        row += [""] * 4
    print(f"| {' | '.join(row)} |", flush=True)
    if name == "unet-10M":
        seconds_of_window, megabytes = typical([measure([*COMMAND, path, "--window", "300:310"]) for _ in ours])
        print(f"| ten seconds of it | {seconds_of_window:.1f} s, {megabytes:,.0f} MB | | | | |", flush=True)
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--corpus", type=Path, required=True)
    parser.add_argument("--tiler", type=Path, required=True)
    parser.add_argument("--data", type=Path, default=Path(__file__).parent / "data")
    parser.add_argument("--nsys", default=shutil.which("nsys"))
    parser.add_argument("--no-analyze", action="store_true", help="leave out `nsys analyze`, which takes minutes")
    parser.add_argument("--only", nargs="*", choices=list(INPUTS), default=list(INPUTS)[:-1])
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
    paths = {name: build(name, options) for name in options.only}

    print("| Input | traceanalyze | `nsys stats` | Ratio | `nsys analyze` | Ratio to both |")
    print("|---" * 6 + "|")
    seconds = {name: compare(name, path, options) for name, path in paths.items()}
    if {"unet-1M", "unet-10M"} <= seconds.keys():
        print(f"\nTen times the kernels take {seconds['unet-10M'] / seconds['unet-1M']:.1f} times as long.")
    fixture = Path(__file__).resolve().parent.parent / "fixtures/synthetic-fp16-conversions.sqlite"
    commands = ([sys.executable, "-c", "import pandas"], [*COMMAND, fixture], [*COMMAND, "--help"])
    pandas, small, usage = (typical([measure(command) for _ in range(9)])[0] for command in commands)
    print(
        f"\nImporting pandas {pandas:.2f} s; a small trace {small:.2f} s ({small / pandas:.1f}×); --help {usage:.2f} s."
    )


if __name__ == "__main__":
    main()
