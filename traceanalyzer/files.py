"""Writes outputs whole or not at all, and never over a profile."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from traceanalyzer.errors import InputError

_HEAD_BYTES = 4096
# How our own pages and JSON files begin, in every release. The readers cannot be asked about these: a timeline for
# Perfetto has a profile's form, and a page's long lines are past their limits.
_OUR_OUTPUT = re.compile(
    rb'<!doctype html>\s*<html lang="en">\s*<head>\s*(?:<meta [^>]*>\s*)*<meta name="generator" content="traceanalyze '
    rb'|\{\s*"schema_version": \d+,\s*"version": "'
    rb'|\{\s*"format": "traceanalyze-baseline"'
    rb'|\{"displayTimeUnit":"ns","otherData":\{"format":"traceanalyze-export"'
)


def check_replaceable(path: Path) -> None:
    """Raise InputError if writing to `path` would destroy a profile. It goes by content, so links are covered too."""
    if not os.path.exists(path) or is_our_output(path):  # noqa: PTH110 - Path.exists raises on some errors
        return
    if not path.is_file():
        raise InputError(str(path), "cannot be written (it is a folder or a device)", "Name a file with -o.")
    from traceanalyzer.readers.probe import holds_profile  # late: most outputs are new, or ours

    if holds_profile(path):
        cause = "holds a profile" if os.access(path, os.R_OK) else "cannot be read and may hold a profile"
        raise InputError(str(path), f"{cause}, so it is not replaced", "Choose another name with -o.")


def is_our_output(path: Path) -> bool:
    """Return whether the file is a page or a JSON file that we wrote."""
    try:
        if not path.is_file():  # reading a pipe would block
            return False
        with path.open("rb") as file:
            return _OUR_OUTPUT.match(file.read(_HEAD_BYTES)) is not None
    except OSError:
        return False


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A temporary path to write to, which takes the place of `path` only if the block succeeds."""
    temporary = path.with_name(f".{os.urandom(6).hex()}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        check_replaceable(path)  # only now does a path such as new/../run.sqlite lead to its file
        yield temporary
        temporary.replace(path)
    except OSError as error:
        raise InputError(
            str(path), f"cannot be written ({error.strerror or error})", "Choose another place with -o."
        ) from error
    finally:
        if os.path.lexists(temporary):
            temporary.unlink()


def write_text(path: Path, text: str) -> Path:
    with replacing(path) as temporary:
        temporary.write_text(text, encoding="utf-8", errors="replace", newline="\n")
    return path


def ending(path: Path, known: Collection[str]) -> str:
    """The ending that picks an output's format."""
    if (suffix := path.suffix.lower()) not in known:
        raise InputError(
            str(path), "the name's ending picks the format, and this one is not known", f"Use {', '.join(known)}."
        )
    return suffix
