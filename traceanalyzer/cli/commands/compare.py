"""traceanalyze compare"""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from traceanalyzer.cli import options, parallel
from traceanalyzer.cli.configuration import load_config
from traceanalyzer.cli.console import complain, console, print_json, progress
from traceanalyzer.cli.default_page import DefaultPage
from traceanalyzer.errors import InputError
from traceanalyzer.printable import printable
from traceanalyzer.render.comparison import COMPARISON_ENDINGS

ORDER = 2
_USAGE = "Give BASELINE CANDIDATE, or repeat --baseline RUN and --candidate RUN for repeated runs."


class Metric(StrEnum):
    step_time = "step_time"
    gpu_time = "gpu_time"


def command(
    runs: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[BASELINE CANDIDATE]",
            help="Two runs. A run is a profile, a folder or archive with the ranks of one job, or a baseline file.",
        ),
    ] = None,
    baseline: Annotated[
        list[str] | None,
        typer.Option(metavar="RUN", help="A baseline run. For several, repeat this or quote a 'glob*'."),
    ] = None,
    candidate: Annotated[
        list[str] | None,
        typer.Option(metavar="RUN", help="A candidate run. For several, repeat this or quote a 'glob*'."),
    ] = None,
    threshold: Annotated[
        float | None, typer.Option(metavar="PERCENT", help="A slowdown larger than this is a regression. Default: 3.")
    ] = None,
    metric: Annotated[
        Metric | None, typer.Option(help="What to compare. Default: step_time, or gpu_time for a summary.")
    ] = None,
    force: Annotated[
        bool,
        typer.Option(
            "--force",
            help="Compare even if the runs look like different programs or a capture is incomplete. "
            "An incomplete capture still never passes.",
        ),
    ] = False,
    output: Annotated[
        list[Path] | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help="Write the comparison to FILE. Its ending picks the format: .html, .json, .md or .xml (JUnit). "
            "May be repeated.",
        ),
    ] = None,
    json: options.Json = False,
    open_page: options.Open = False,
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
    """Judge whether the candidate is slower than the baseline, and say why.

    Exits with 0 if the candidate passes, 1 for a regression or a broken budget, and 3 if the result is inconclusive
    or a budget cannot be checked.
    """
    from traceanalyzer.api.gate import compare_with
    from traceanalyzer.gate.policy import Policy
    from traceanalyzer.settings import Settings

    before, after = _sides(runs or [], baseline or [], candidate or [])
    outputs = list(output or ())
    options.check_outputs(outputs, COMPARISON_ENDINGS, [*before, *after])
    loaded = load_config(config, rules)
    policy = Policy.of(loaded, threshold=threshold, metric=metric.value if metric else None, force=force)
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
        found = compare_with(before, after, settings, policy)
        for path in outputs:
            found.save(path)
        if options.needs_page(outputs, open_page):
            outputs.append(DefaultPage.of_comparison(before, after).save(found.to_html()))

    if json:
        print_json(found.to_dict())
    else:
        from traceanalyzer.render.comparison.terminal import print_comparison

        print_comparison(found, console())
    for text in found.warnings:
        complain("Warning", printable(text))
    for path in outputs:
        console(stderr=json).print(f"Comparison: {printable(str(path))}", soft_wrap=True)
    if open_page:
        options.open_page(next(path for path in outputs if path.suffix.lower() == ".html"))
    raise typer.Exit(found.exit_code)


def _sides(runs: list[str], baseline: list[str], candidate: list[str]) -> tuple[list[str], list[str]]:
    if runs and (baseline or candidate):
        # Most likely the shell expanded `--baseline old/*`, and only the first file went to the option.
        raise InputError(
            runs[0], "it is not clear whether this run is a baseline or a candidate", f"{_USAGE} Put a glob in quotes."
        )
    if len(runs) == 2:
        baseline, candidate = runs[:1], runs[1:]
    if not baseline or not candidate:
        raise InputError("", "compare needs a baseline and a candidate", _USAGE)
    if [*baseline, *candidate].count("-") > 1:
        raise InputError("-", "standard input can hold only one run", "Save the others as files.")
    return options.expand(baseline), options.expand(candidate)
