"""traceanalyze report"""

from collections.abc import Mapping
from dataclasses import replace
from enum import StrEnum
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from traceanalyzer.cli import asking, options, parallel
from traceanalyzer.cli.configuration import load_config
from traceanalyzer.cli.console import complain, console, print_json, progress
from traceanalyzer.cli.default_page import DefaultPage
from traceanalyzer.printable import printable
from traceanalyzer.render import REPORT_ENDINGS

if TYPE_CHECKING:
    from traceanalyzer.settings import Settings

ORDER = 1


class Severity(StrEnum):
    low = "low"
    medium = "medium"
    high = "high"


def command(
    files: options.JobFiles,
    output: options.ReportFiles = None,
    json: options.Json = False,
    open_page: options.Open = False,
    fail_on: Annotated[Severity | None, typer.Option(help="Exit with 1 if a finding is at least this severe.")] = None,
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
    """Diagnose a profile and write an HTML report."""
    from traceanalyzer.settings import Settings

    files, outputs = options.expand(files), output or []
    options.check_outputs(outputs, REPORT_ENDINGS, files)
    settings = Settings.of(
        load_config(config, rules),
        step_range=step_range,
        window=window,
        device=device,
        phase=phase,
        run=run,
        nsys=nsys,
        jobs=jobs,
        scheduler=scheduler,
    )
    selection = {"--step-range": step_range, "--window": window, "--device": device, "--phase": phase, "--run": run}
    diagnose(files, settings, outputs, files, json=json, open_page=open_page, fail_on=fail_on, selection=selection)


def diagnose(
    files: list[str],
    settings: "Settings",
    named: list[Path],
    named_after: list[str],
    *,
    json: bool = False,
    open_page: bool = False,
    fail_on: str | None = None,
    selection: Mapping[str, object] | None = None,
) -> None:
    """Analyze the files, write the outputs, and print the answer.

    `named` holds the outputs that the user asked for. Without any, the default page is written, and takes its name from
    `named_after`. `selection` holds the options that a follow-up command must repeat to look at the same steps.
    """
    from traceanalyzer.api.analysis import analyze_with
    from traceanalyzer.api.sampler import Sampler
    from traceanalyzer.config import SEVERITIES

    with progress() as stage:
        settings = replace(settings, read=replace(settings.read, progress=stage))
        result = analyze_with(files, settings, Sampler(settings.selection))
        stage("Writing the report")
        outputs = [result.save(path) for path in named]
        if not (named or json) or options.needs_page(named, open_page):
            outputs.append(DefaultPage.of_report(named_after, result.capture.own_name).save(result.to_html()))

    if json:
        print_json(result.to_dict())
    else:
        from traceanalyzer.render.terminal import print_report

        follow_up = result.follow_up and asking.command_line(result.follow_up, files, selection or {})
        print_report(result, console(), follow_up or "")
    for notice in result.notices:
        complain("Warning" if notice.limits_trust else "Hint", printable(notice.text))
    for path in outputs:
        console(stderr=json).print(f"Report: {printable(str(path))}", soft_wrap=True)
    if open_page:
        options.open_page(next(path for path in outputs if path.suffix.lower() == ".html"))
    limit = fail_on or settings.config.fail_on
    at_fault = [phase.findings for phase in result.phases if not phase.no_fault] if result.phases else [result.findings]
    if limit and any(SEVERITIES.index(finding.severity) >= SEVERITIES.index(limit) for finding in chain(*at_fault)):
        raise typer.Exit(1)
