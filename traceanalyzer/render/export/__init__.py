"""Exports a trace's tables as Parquet, CSV or SQLite, and its timeline as JSON for Perfetto. See docs/python.md."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from traceanalyzer.errors import InputError
from traceanalyzer.files import ending, replacing

if TYPE_CHECKING:
    from traceanalyzer.measure.measured import MeasuredTrace

_WRITERS = {".parquet": "parquet", ".csv": "csv", ".sqlite": "sqlite", ".db": "sqlite", ".json": "perfetto"}
EXPORT_ENDINGS = tuple(_WRITERS)


def export(measured: MeasuredTrace, paths: Sequence[Path], table: str = "ops") -> None:
    """Write all of the files, or none if one fails. Parquet and CSV hold a single table, which `table` chooses."""
    writers = {path: _WRITERS[ending(path, EXPORT_ENDINGS)] for path in paths}
    if "perfetto" in writers.values() and not measured.trace.is_timeline:
        hint = "Export its table as .csv, .parquet or .sqlite."
        raise InputError(measured.trace.capture.source, "a summary has no timeline for Perfetto", hint)
    kept = import_module(f"{__name__}.part").kept_rows(measured)
    with ExitStack() as finished:
        for path, writer in writers.items():
            import_module(f"{__name__}.{writer}").write(measured, finished.enter_context(replacing(path)), table, kept)
