"""traceanalyze explain"""

from typing import Annotated, Any

import typer

from traceanalyzer.cli import options, parallel
from traceanalyzer.cli.asking import ask
from traceanalyzer.cli.configuration import load_config

ORDER = 1.3


def command(
    files: options.JobFiles,
    step: Annotated[
        str | None, typer.Option(metavar="N|slowest", help="Show how this step differs from a typical step.")
    ] = None,
    at: Annotated[
        str | None,
        typer.Option(
            metavar="SECONDS",
            help="Show what ran at this time, counted from the first GPU operation. "
            "If the GPU was idle, explain the whole pause.",
        ),
    ] = None,
    region: Annotated[
        str | None, typer.Option(metavar="NAME", help="Show what this range, module, function or operator costs.")
    ] = None,
    kernel: Annotated[
        str | None, typer.Option(metavar="GLOB", help="Show which code launches these kernels, and with which shapes.")
    ] = None,
    json: options.JsonAnswer = False,
    step_range: options.StepRange = None,
    window: options.Window = None,
    device: options.Device = None,
    phase: options.Phase = None,
    run: options.Run = None,
    rules: options.Rules = None,
    config: options.ConfigFile = None,
    nsys: options.Nsys = None,
    jobs: parallel.Jobs = None,
    scheduler: parallel.Scheduler = None,
) -> None:
    """Explain one step, moment, region or kernel of a profile."""
    from traceanalyzer.api.questions import explain

    number: Any = int(step) if step and step.isascii() and step.isdigit() and len(step) < 19 else step
    selection: dict[str, Any] = {"step_range": step_range, "window": window, "device": device, "phase": phase}
    reading: dict[str, Any] = {"run": run, "nsys": nsys, "jobs": jobs, "scheduler": scheduler}
    files, loaded = options.expand(files), load_config(config, rules)
    ask(
        lambda: explain(files, step=number, at=at, region=region, kernel=kernel, config=loaded, **selection, **reading),
        json=json,
    )
