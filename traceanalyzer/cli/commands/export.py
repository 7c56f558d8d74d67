"""traceanalyze export"""

from pathlib import Path
from typing import Annotated

import typer

from traceanalyzer.cli import options
from traceanalyzer.cli.configuration import load_config
from traceanalyzer.cli.console import complain, console, progress
from traceanalyzer.cli.help import late_choice
from traceanalyzer.printable import printable

ORDER = 6


def _table_names() -> list[str]:
    from traceanalyzer.trace import Trace

    return list(Trace.table_types())


def command(
    files: Annotated[
        list[str],
        typer.Argument(metavar="FILE...", help="A profile, or several reports of one run; - for standard input."),
    ],
    output: Annotated[
        list[Path],
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help="Write the export to FILE. Its ending picks the format: .parquet, .csv, .sqlite (or .db), or .json "
            "for Perfetto. May be repeated.",
        ),
    ],
    table: Annotated[
        str,
        late_choice(_table_names, help="The table to write to Parquet or CSV. `ops` is the work that ran on the GPU."),
    ] = "ops",
    step_range: options.StepRange = None,
    window: Annotated[
        str | None,
        typer.Option(
            metavar="START:END",
            help="Export only this time window, counted from the first GPU operation, such as 1.5:3 (seconds).",
        ),
    ] = None,
    phase: Annotated[str | None, typer.Option(metavar="KIND", help="Export only this phase, such as decode.")] = None,
    run: options.Run = None,
    config: options.ConfigFile = None,
    nsys: options.Nsys = None,
) -> None:
    """Write a profile's events as a table, or as a timeline for Perfetto."""
    from traceanalyzer import readers
    from traceanalyzer.measure.measured import MeasuredTrace
    from traceanalyzer.render.export import EXPORT_ENDINGS, export
    from traceanalyzer.settings import Settings

    files = options.expand(files)
    options.check_outputs(output, EXPORT_ENDINGS, files)
    loaded = load_config(config, runs_rules=False)
    with progress() as stage:
        settings = Settings.of(
            loaded, step_range=step_range, window=window, phase=phase, run=run, nsys=nsys, progress=stage
        )
        trace = readers.load(files, settings.read)
        stage("Writing")
        export(MeasuredTrace(trace, settings.selection), output, table)
    for notice in trace.notices:
        if notice.limits_trust:
            complain("Warning", printable(notice.text))
    for path in dict.fromkeys(output):
        console().print(f"Exported: {printable(str(path))}", soft_wrap=True)
