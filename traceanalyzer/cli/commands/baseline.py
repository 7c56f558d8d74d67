"""traceanalyze baseline"""

from pathlib import Path
from typing import Annotated

import typer

from traceanalyzer import units
from traceanalyzer.cli import options, parallel
from traceanalyzer.cli.configuration import load_config
from traceanalyzer.cli.console import complain, console, progress
from traceanalyzer.printable import printable

ORDER = 3


def command(
    runs: Annotated[
        list[str],
        typer.Argument(
            metavar="RUN...", help="Repeated runs of one job. Each is a profile, or a folder or archive of its ranks."
        ),
    ],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="The JSON file to write.")],
    label: Annotated[
        str | None,
        typer.Option(metavar="TEXT", help="The name that `history` shows for these runs, such as their commit."),
    ] = None,
    recorded: Annotated[
        str | None,
        typer.Option(
            metavar="TIME",
            help="When the runs were recorded, such as 2025-03-01T02:00Z. `history` sorts by it. Default: now.",
        ),
    ] = None,
    step_range: options.StepRange = None,
    window: options.Window = None,
    device: options.Device = None,
    run: options.Run = None,
    rules: options.Rules = None,
    config: options.ConfigFile = None,
    nsys: options.Nsys = None,
    jobs: parallel.Jobs = None,
    scheduler: parallel.Scheduler = None,
) -> None:
    """Write a small baseline file that you can commit, and that `compare` takes instead of the traces."""
    from traceanalyzer.api.gate import baseline_with
    from traceanalyzer.settings import Settings
    from traceanalyzer.wording.comparison.remarks import baseline_warnings

    runs = options.expand(runs)
    # Accept any file ending, since a baseline is recognised by its content.
    options.check_outputs([output], (output.suffix.lower(),), runs)
    loaded = load_config(config, rules)
    with progress() as stage:
        settings = Settings.of(
            loaded,
            step_range=step_range,
            window=window,
            device=device,
            run=run,
            nsys=nsys,
            progress=stage,
            jobs=jobs,
            scheduler=scheduler,
        )
        baseline = baseline_with(runs, settings, label, recorded)
        baseline.save(output)

    for text in baseline_warnings(baseline.runs):
        complain("Warning", printable(text))
    steps = sum(digest.step_count for digest in baseline.runs)
    held = f"{units.plural(len(baseline.runs), 'run')}, {units.plural(steps, 'steady step')}"
    size = units.size(output.stat().st_size)
    console().print(f"Baseline: {printable(str(output))} ({held}, {size})", soft_wrap=True)
