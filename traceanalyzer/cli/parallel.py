"""The options of commands that spread files over worker processes."""

import re
from typing import Annotated

import typer

from traceanalyzer.errors import InputError

_BYTES = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12, "ki": 2**10, "mi": 2**20, "gi": 2**30, "ti": 2**40}
_SECONDS = {"": 1, "s": 1, "m": 60, "min": 60, "h": 3600}
_NUMBER = r"(\d{1,15}(?:\.\d+)?)\s*"


def parse_size(option: str, text: str) -> int:
    """A bare number is refused, as it could mean bytes or gigabytes."""
    match = re.fullmatch(rf"{_NUMBER}(?=[a-z])((?:[kmgt]i?)?)b?", text.strip().lower())
    if not match or (size_bytes := int(float(match[1]) * _BYTES[match[2]])) < 1:
        raise InputError(option, f"{text!r} is not a size", "For example: 500MB or 8GB")
    return size_bytes


def parse_seconds(option: str, text: str) -> float:
    match = re.fullmatch(rf"{_NUMBER}(s|m|min|h|)", text.strip().lower())
    if not match or not float(match[1]):
        raise InputError(option, f"{text!r} is not a length of time", "For example: 90 (seconds), 10m or 1h")
    return float(match[1]) * _SECONDS[match[2]]


Jobs = Annotated[
    int | None,
    typer.Option(
        "--jobs", "-j", metavar="N", min=1, help="Analyze this many files at once. Default: one per core, up to 8."
    ),
]
Scheduler = Annotated[
    str | None,
    typer.Option(
        "--scheduler",
        metavar="ADDRESS",
        help="Analyze files on this Dask cluster. Its workers must see the files at the same paths.",
    ),
]
TimeLimit = Annotated[
    str, typer.Option(metavar="TIME", help="The time allowed for each trace, such as 90 (seconds), 10m or 1h.")
]
MemoryLimit = Annotated[
    str, typer.Option(metavar="SIZE", help="The memory allowed for each trace, such as 500MB or 8GB.")
]
Convert = Annotated[
    bool,
    typer.Option(
        "--convert",
        help="Also open .nsys-rep and .ncu-rep files, by running nsys or ncu on them. Give this only if you trust "
        "everyone who sends files. --nsys turns it on too.",
    ),
]
DEFAULT_TIME_LIMIT, DEFAULT_MEMORY_LIMIT = "10m", "8GB"
