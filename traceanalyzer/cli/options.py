"""The options that several commands share, so that each has one name and one meaning."""

from __future__ import annotations

import glob
import os
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import Annotated

import typer

from traceanalyzer.cli.console import complain
from traceanalyzer.errors import InputError
from traceanalyzer.files import check_replaceable, ending

Json = Annotated[
    bool, typer.Option("--json", help="Print the result as JSON. Files are written only with -o or --open.")
]
JsonAnswer = Annotated[bool, typer.Option("--json", help="Print the answer as JSON.")]
JobFiles = Annotated[
    list[str],
    typer.Argument(
        metavar="FILE...",
        help="A profile, or the parts or ranks of one job: files, folders, archives, or - for standard input.",
    ),
]
ReportFiles = Annotated[
    list[Path] | None,
    typer.Option(
        "--output",
        "-o",
        metavar="FILE",
        help="Write the report to FILE instead of reports/NAME.html. Its ending picks the format: .html, .json or .md. "
        "May be repeated.",
    ),
]
Open = Annotated[bool, typer.Option("--open", help="Open the HTML page in a browser.")]
StepRange = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="The NVTX or profiler range that marks a step. Numbers in its name may vary."),
]
Window = Annotated[
    str | None,
    typer.Option(
        metavar="START:END",
        help="Analyze only this time window, counted from the first GPU operation. "
        "Examples: 1.5:3 (seconds), 200ms:900ms, 2s: (to the end).",
    ),
]
Device = Annotated[int | None, typer.Option(metavar="N", min=0, help="Analyze only this GPU.")]
Phase = Annotated[
    str | None,
    typer.Option(metavar="KIND", help="Report on this phase of the job, such as prefill, decode, eval or startup."),
]
Run = Annotated[int | None, typer.Option(metavar="N", min=1, help="Read only this run of a log that holds several.")]
Nsys = Annotated[
    Path | None, typer.Option(metavar="PROGRAM", help="The nsys executable that converts .nsys-rep files.")
]
ConfigFile = Annotated[
    Path | None,
    typer.Option(
        "--config",
        metavar="FILE",
        help="The settings file. Default: traceanalyze.toml in this folder, if there is one.",
    ),
]
Rules = Annotated[
    list[Path] | None, typer.Option("--rules", metavar="DIR", help="A folder of your own rules. May be repeated.")
]


def expand(files: Iterable[str]) -> list[str]:
    """Expand `rank*.sqlite` where the shell has not, as on Windows."""
    return [match for name in files for match in ([] if Path(name).exists() else sorted(glob.glob(name))) or [name]]  # noqa: PTH207


def check_outputs(outputs: Iterable[Path], endings: Collection[str], inputs: Iterable[str | Path]) -> None:
    """Refuse a bad output before any slow work. Neither an input nor any other profile is written over."""
    existing = [status for status in map(_status, inputs) if status]
    for output in outputs:
        status = _status(output)
        if status and any(os.path.samestat(status, other) for other in existing):
            raise InputError(str(output), "is an input, and inputs are never changed", "Choose another name with -o.")
        ending(output, endings)
        check_replaceable(output)


def _status(file: str | Path) -> os.stat_result | None:
    """For `-`, that of the file which standard input was redirected from."""
    try:
        return os.fstat(0) if file == "-" else Path(file).stat()
    except (OSError, ValueError):
        return None


def needs_page(outputs: Sequence[Path], open_page: bool) -> bool:
    """Return whether --open has no page to open among the outputs."""
    return open_page and not any(path.suffix.lower() == ".html" for path in outputs)


def open_page(path: Path) -> None:
    import webbrowser

    if not webbrowser.open(path.resolve().as_uri()):
        complain("Warning", f"No browser was found to open {path}.")
