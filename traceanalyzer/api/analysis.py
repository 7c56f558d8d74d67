"""The public functions.

The layers above the readers take a quarter of a second to import, so that is put off until the file is being read.
"""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from os import PathLike
from typing import TYPE_CHECKING

from traceanalyzer import readers
from traceanalyzer.api.preloading import preload
from traceanalyzer.api.sampler import Sampler
from traceanalyzer.config import Config
from traceanalyzer.errors import InputError
from traceanalyzer.readers.captures import latest_captures
from traceanalyzer.readers.jobs import spoiled_ranks
from traceanalyzer.settings import Settings, Window
from traceanalyzer.trace import Trace

if TYPE_CHECKING:
    from traceanalyzer.api.result import Result

File = str | PathLike[str]
Files = File | Sequence[File]


def load(
    source: Files, *, run: int | None = None, nsys: File | None = None, config: Config | File | None = None
) -> Trace:
    """Read one profile, in any format, or several reports of one run.

    `run` picks one run (from 1) of a log that holds several. `nsys` is the program that converts .nsys-rep files.
    Raises InputError for a file that cannot be used.
    """
    return readers.load(source, Settings.of(config, run=run, nsys=nsys).read)


def analyze(
    source: Trace | Sequence[Trace] | Files,
    *,
    step_range: str | None = None,
    window: Window | None = None,
    device: int | None = None,
    phase: str | None = None,
    run: int | None = None,
    nsys: File | None = None,
    config: Config | File | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> Result:
    """Diagnose a trace, a file, or the traces or files of one job. The arguments are the command's options.

    `window` is "START:END" or a pair of seconds, counted from the first GPU operation. No configuration file is read
    unless `config` names one.
    """
    settings = Settings.of(
        config,
        step_range=step_range,
        window=window,
        device=device,
        phase=phase,
        run=run,
        nsys=nsys,
        jobs=jobs,
        scheduler=scheduler,
    )
    return analyze_with(source, settings)


def analyze_with(source: Trace | Sequence[Trace] | Files, settings: Settings, sampler: Sampler | None = None) -> Result:
    """Diagnose with these settings. With a `sampler`, a single very long file is judged from a sample of its steps."""
    given = [source] if isinstance(source, Trace | str | PathLike) else list(source)
    if not given:
        raise InputError("", "no file was given", "Name a trace.")
    paths = [os.fspath(entry) for entry in given if not isinstance(entry, Trace)]
    traces = [entry for entry in given if isinstance(entry, Trace)]
    with readers.open_inputs(paths, settings.read) as inputs:
        # A path that is not there is a slip of the hand, not a rank that was lost.
        for unit in inputs.units:
            if unit.error and unit.label in paths and not os.path.lexists(unit.label):
                raise unit.error
        inputs = replace(inputs, units=latest_captures(inputs.units))
        if traces and len(given) > 1:
            traces, inputs = _with_counters_joined(traces, inputs, settings)
        if len(inputs.units) > 1 and all(unit.holds_counters for unit in inputs.units):
            raise _several_reports()
        if (spoiled := spoiled_ranks(inputs)) or len(traces) + len(inputs.units) > 1:
            from traceanalyzer.api.jobs import analyze_job

            return analyze_job([*traces, *inputs.units], settings, spoiled)
        options = replace(settings.read, while_waiting=preload, sampler=sampler)
        trace = traces[0] if traces else readers.read_unit(inputs.units[0], options)
    return _analyze_trace(trace, settings, sampler)


def _analyze_trace(trace: Trace, settings: Settings, sampler: Sampler | None) -> Result:
    from traceanalyzer.api.result import Result
    from traceanalyzer.engine.diagnose import Input, diagnose
    from traceanalyzer.measure.measured import MeasuredTrace
    from traceanalyzer.measure.scope import Scope

    if settings.read.progress:
        settings.read.progress("Analyzing")
    measured = MeasuredTrace(trace, settings.selection, sampler.thin if sampler else None)
    if len({device.process for device in measured.devices}) > 1 or len(trace.faults.lost_launches):
        from traceanalyzer.api.jobs import analyze_processes

        return analyze_processes(measured, settings)
    return Result.of(diagnose(Scope.main(measured), settings.config, Input.of(measured)))


def _with_counters_joined(
    traces: list[Trace], inputs: readers.Inputs, settings: Settings
) -> tuple[list[Trace], readers.Inputs]:
    """Join Nsight Compute's reports with the traces beside them, where some of either are already loaded."""
    units = inputs.units
    is_little = all(unit.holds_counters for unit in units) or (len(units) == 1 and not units[0].error)
    loaded = [*traces, *(readers.read_unit(unit, settings.read) for unit in units if is_little)]
    reports = [trace for trace in loaded if trace.is_kernel_report]
    if not reports:
        return traces, inputs
    if len(reports) == len(loaded) or not is_little:
        cause = "if a job's traces are files, give its counters as a file too"
        raise _several_reports() if is_little else InputError("", cause)
    from traceanalyzer.readers.ncu.join import with_counters

    joined = [reduce(with_counters, reports, trace) for trace in loaded if not trace.is_kernel_report]
    return joined, readers.Inputs([], inputs.skipped)


def _several_reports() -> InputError:
    cause = "these are several Nsight Compute reports, with no timeline to attach them to"
    return InputError("", cause, "Name one of them, or compare two.")
