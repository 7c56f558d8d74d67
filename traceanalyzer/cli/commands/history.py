"""traceanalyze history"""

from pathlib import Path
from typing import Annotated

import typer

from traceanalyzer.cli import options, parallel
from traceanalyzer.cli.commands.compare import Metric
from traceanalyzer.cli.configuration import load_config
from traceanalyzer.cli.console import complain, console, print_json, progress
from traceanalyzer.cli.default_page import DefaultPage
from traceanalyzer.printable import printable
from traceanalyzer.render.comparison import HISTORY_ENDINGS

ORDER = 3.5
_WARNINGS_SHOWN = 5


def command(
    runs: Annotated[
        list[str], typer.Argument(metavar="RUN...", help="Baseline files or traces of one job, or one folder of them.")
    ],
    threshold: Annotated[
        float | None,
        typer.Option(metavar="PERCENT", help="Fail if the lasting slowdown is larger than this. Default: 3."),
    ] = None,
    metric: Annotated[
        Metric | None, typer.Option(help="What to compare. Default: step_time, or gpu_time for summaries.")
    ] = None,
    output: Annotated[
        list[Path] | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help="Write the history to FILE. Its ending picks the format: .html, .json or .md. May be repeated.",
        ),
    ] = None,
    json: options.Json = False,
    open_page: options.Open = False,
    step_range: options.StepRange = None,
    window: options.Window = None,
    device: options.Device = None,
    run: options.Run = None,
    config: options.ConfigFile = None,
    nsys: options.Nsys = None,
    jobs: parallel.Jobs = None,
    scheduler: parallel.Scheduler = None,
) -> None:
    """Find lasting changes in a job's speed over many runs, such as nightly ones, and say why.

    Exits with 1 if the job has slowed down by more than the threshold since the first runs. Exits with 3 if the runs
    are too few or too noisy, or if the latest run cannot be compared.
    """
    from traceanalyzer.api.history import history_with
    from traceanalyzer.gate.policy import Policy
    from traceanalyzer.settings import Settings

    runs, outputs = options.expand(runs), list(output or ())
    within = [path for name in runs if Path(name).is_dir() for path in outputs if _is_entry(path, Path(name))]
    options.check_outputs(outputs, HISTORY_ENDINGS, [*runs, *within])
    loaded = load_config(config, None)
    policy = Policy.of(loaded, threshold=threshold, metric=metric.value if metric else None)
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
        found = history_with(runs, settings, policy)
        for path in outputs:
            found.save(path)
        if options.needs_page(outputs, open_page):
            outputs.append(DefaultPage.of_history(runs).save(found.to_html()))

    if json:
        print_json(found.to_dict())
    else:
        from traceanalyzer.render.comparison.history import print_history

        print_history(found, console())
    for text in found.warnings[-_WARNINGS_SHOWN:]:
        complain("Warning", printable(text))
    for path in outputs:
        console(stderr=json).print(f"History: {printable(str(path))}", soft_wrap=True)
    if open_page:
        options.open_page(next(path for path in outputs if path.suffix.lower() == ".html"))
    raise typer.Exit(found.exit_code)


def _is_entry(output: Path, folder: Path) -> bool:
    """Return whether an output would replace one of the baselines in the folder."""
    from traceanalyzer.gate.baseline.store import is_baseline

    return output.resolve().parent == folder.resolve() and is_baseline(output)
