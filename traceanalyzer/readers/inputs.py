"""From the paths that a user gave to the traces that they hold."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from traceanalyzer.errors import InputError, NotAProfile
from traceanalyzer.readers import detect, formats, grouping
from traceanalyzer.readers.containers.scratch import Scratch
from traceanalyzer.readers.containers.streams import system_errors
from traceanalyzer.readers.gather import File, gather, printable
from traceanalyzer.readers.side_files import with_side_files
from traceanalyzer.readers.sorter import Sorter
from traceanalyzer.readers.source import ReadOptions, Source
from traceanalyzer.readers.unit import Unit

if TYPE_CHECKING:
    from traceanalyzer.trace import Trace

PathArgument = str | os.PathLike[str]

# The codes of notices that say so.
_INCOMPLETE = ("truncated", "zeroed-bytes", "undecodable-bytes", "cut-off-table", "missing-wal")


@dataclass(frozen=True)
class Inputs:
    units: list[Unit]  # in natural order; every path that was given has at least one, or counts with another
    skipped: list[tuple[str, InputError]]  # by label: files that are no profiles, or that repeat a unit


@contextmanager
def open_inputs(paths: Sequence[PathArgument], options: ReadOptions | None = None) -> Iterator[Inputs]:
    """Expand folders and archives; `-` is standard input.

    A missing or broken file does not raise here. It becomes a unit that raises when read, so that the others go on.
    """
    options = options or ReadOptions()
    with Scratch(options.limits) as scratch:
        found = {given: gather(given, options, scratch) for given in dict.fromkeys(os.fspath(path) for path in paths)}
        files, side_files = with_side_files(list(_distinct(found)), scratch)
        if len(files) == 1 and files[0].named:
            yield Inputs([Unit.of([files[0].source], files[0].error)], list(side_files.items()))
            return
        sorter = Sorter(options, scratch)
        units = sorter.units(files)
        for given, own in found.items():
            labels = [file.source.label for file in own if file.source.label not in side_files]
            if own and not labels:
                continue
            if all(label in sorter.skipped and label not in sorter.repeats for label in labels):
                units.append(_nothing_in(printable(given), [sorter.skipped[label] for label in labels]))
        units.sort(key=lambda unit: grouping.natural_order(unit.label))
        units, joined = _with_counters_attached(units)
        skipped = sorter.skipped | side_files | joined
        yield Inputs(units, sorted(skipped.items(), key=lambda item: grouping.natural_order(item[0])))


def _with_counters_attached(units: list[Unit]) -> tuple[list[Unit], dict[str, InputError]]:
    """Hand Nsight Compute's reports to the traces beside them. Returns the units left, and by label those handed on."""
    traces = [unit for unit in units if not unit.holds_counters]
    reports = [unit for unit in units if unit.holds_counters]
    if not traces or not reports:
        return units, {}
    # The ranks of a job need not all run the same kernels.
    counters = tuple(replace(unit, may_not_fit=unit.may_not_fit or len(traces) > 1) for unit in reports)
    cause = "this file holds Nsight Compute counters, which are analyzed together with the trace beside it"
    joined: dict[str, InputError] = {unit.label: NotAProfile(unit.label, cause) for unit in reports}
    return [replace(unit, counters=counters) for unit in traces], joined


def read_unit(unit: Unit, options: ReadOptions | None = None) -> Trace:
    if unit.error:
        raise unit.error
    trace = _read(unit, options or ReadOptions())
    losses = [notice for notice in trace.notices if notice.lossy and notice.code in _INCOMPLETE]
    has_totals = trace.capture.host_ns is not None and not len(trace.ops)  # a table that was read for them alone
    if losses and not trace.ops.is_compute.any() and not has_totals:  # it would pass for a job that ran no kernel
        raise InputError(unit.label, "the file is incomplete, and what is left holds no kernels", losses[0].text)
    for report in unit.counters:
        trace = _joined(trace, report, options)
    return replace(trace, notices=(*unit.notices, *trace.notices)) if unit.notices else trace


def _joined(trace: Trace, report: Unit, options: ReadOptions | None) -> Trace:
    from traceanalyzer.readers.ncu.join import with_counters
    from traceanalyzer.trace import Notice

    try:
        return with_counters(trace, read_unit(report, options))
    except InputError as error:
        if not report.may_not_fit:
            raise
        notice = Notice("unused-counters", f"{report.name} is left out: {error.cause}.", limits_trust=False)
        return replace(trace, notices=(*trace.notices, notice))


def _read(unit: Unit, options: ReadOptions) -> Trace:
    sources = [Source(*pair) for pair in zip(unit.paths, unit.labels or [unit.label] * len(unit.paths), strict=True)]
    with Scratch(options.limits) as scratch:
        if len(sources) == 1:
            return detect.read_file(sources[0], options, scratch)
        with system_errors(unit.label):
            return detect.read_parts(sources, options, scratch)


def load(paths: PathArgument | Sequence[PathArgument], options: ReadOptions | None = None) -> Trace:
    """The one trace that these files, folders or archives hold."""
    given = [paths] if isinstance(paths, str | os.PathLike) else paths
    if not given:
        raise InputError("", "no file was given", "Name a trace.")
    with open_inputs(given, options) as inputs:
        units = inputs.units
        if len(units) == 1:
            return read_unit(units[0], options)
        for unit in units:
            if unit.error:
                raise unit.error
        names = ", ".join(unit.name for unit in units[:3]) + (", ..." if len(units) > 3 else "")
        label = printable(os.fspath(given[0])) if len(given) == 1 else ""
        raise InputError(label, f"these are several traces ({len(units):,}: {names}), not one", "Name one of them.")


def _distinct(found: dict[str, list[File]]) -> Iterator[File]:
    """A file that was reached twice counts once, as named if it was. Namesakes in an archive are numbered."""
    paths, labels = set(), set()
    for file in sorted((file for own in found.values() for file in own), key=lambda file: not file.named):
        if not file.error and (path := os.path.abspath(file.source.path)) in paths:  # noqa: PTH100
            continue
        label = file.source.label
        if not file.error:
            paths.add(path)
            label = f"{label} ({len(paths)})" if label in labels else label
        labels.add(label)
        yield replace(file, source=replace(file.source, label=label))


def _nothing_in(label: str, reasons: list[InputError]) -> Unit:
    """A file that we recognise says more about what went wrong than the folder around it."""
    recognised = [error for error in reasons if not isinstance(error, NotAProfile)] or reasons[: len(reasons) == 1]
    error = recognised[0] if recognised else NotAProfile(label, "it holds no profile", formats.what_we_read())
    return Unit(label, Source(Path(), label.rstrip("/\\")).name, (), error=error)
