"""traceanalyze what-if"""

from typing import Annotated, Any

import typer

from traceanalyzer.cli import options, parallel
from traceanalyzer.cli.asking import ask
from traceanalyzer.cli.configuration import load_config

ORDER = 1.6


def command(
    files: options.JobFiles,
    speedup: Annotated[
        float,
        typer.Option(
            metavar="FACTOR", help="How many times as fast, such as 2 or 1.5. With inf, the work takes no time."
        ),
    ],
    kernel: Annotated[str | None, typer.Option(metavar="GLOB", help="The kernels that get faster.")] = None,
    region: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="The range, module, function or operator that gets faster, on both the GPU and the host.",
        ),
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
    """Predict the step time if some kernels or a region of the program were faster."""
    from traceanalyzer.api.questions import what_if

    selection: dict[str, Any] = {"step_range": step_range, "window": window, "device": device, "phase": phase}
    reading: dict[str, Any] = {"run": run, "nsys": nsys, "jobs": jobs, "scheduler": scheduler}
    files, loaded = options.expand(files), load_config(config, rules)
    ask(
        lambda: what_if(files, speedup=speedup, kernel=kernel, region=region, config=loaded, **selection, **reading),
        json=json,
    )
