"""traceanalyze record"""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from traceanalyzer.capture_commands import DETAIL_COST, shell_command
from traceanalyzer.cli import options
from traceanalyzer.cli.commands import report
from traceanalyzer.cli.configuration import load_config
from traceanalyzer.cli.console import complain, console, progress
from traceanalyzer.errors import InputError
from traceanalyzer.printable import printable
from traceanalyzer.render import REPORT_ENDINGS

ORDER = 0
CONTEXT = {"allow_interspersed_args": False}  # options after the program's name are the program's


def command(
    program: Annotated[
        list[str],
        typer.Argument(metavar="COMMAND...", help="The command to record. It may start with torchrun, mpirun or srun."),
    ],
    detail: Annotated[
        bool,
        typer.Option(
            "--detail",
            help=f"Also record Python stacks, the GIL, tensor shapes, GPU metrics and memory use. {DETAIL_COST}",
        ),
    ] = False,
    delay: Annotated[
        int, typer.Option(metavar="SECONDS", min=0, show_default=False, help="Wait this long before recording.")
    ] = 0,
    duration: Annotated[
        int, typer.Option(metavar="SECONDS", min=0, show_default=False, help="Record this long, then end the program.")
    ] = 0,
    into: Annotated[Path, typer.Option(metavar="DIR", help="Where to create each run's folder.")] = Path("recordings"),
    name: Annotated[
        str | None,
        typer.Option("--name", metavar="NAME", help="The name of the run's folder. Default: run-1, run-2 and so on."),
    ] = None,
    nsys_options: Annotated[
        list[str] | None,
        typer.Option(
            metavar="TEXT",
            help="Extra options for nsys. They override default options of the same name. May be repeated.",
        ),
    ] = None,
    nsys: Annotated[Path | None, typer.Option(metavar="PROGRAM", help="The nsys executable to record with.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the command, and record nothing.")] = False,
    record_only: Annotated[bool, typer.Option("--record-only", help="Record, and do not diagnose.")] = False,
    output: options.ReportFiles = None,
    open_page: options.Open = False,
    step_range: options.StepRange = None,
    rules: options.Rules = None,
    config: options.ConfigFile = None,
) -> None:
    """Run a program under Nsight Systems, and diagnose the recording.

    For example: traceanalyze record -- python train.py

    Ctrl-C ends the program and still gives a diagnosis. If the program fails, traceanalyze exits with the program's
    exit code.
    """
    from traceanalyzer.record.request import Request
    from traceanalyzer.record.session import Session

    session = Session(Request(tuple(program), into, name, detail, delay, duration, nsys, _split(nsys_options or [])))
    settings = None
    if not record_only and not session.rank:  # check the options now, so that a mistake cannot waste a long run
        from traceanalyzer.settings import Settings

        options.check_outputs(output or (), REPORT_ENDINGS, ())
        settings = Settings.of(load_config(config, rules), step_range=step_range, nsys=nsys)
    for hint in session.hints:
        complain("Hint", hint)
    if dry_run:
        print(shell_command(session.planned_command()))
        return

    recording = session.record()
    if recording.exit_code and recording.reports:
        complain("Warning", f"The program ended with exit code {recording.exit_code}. It was recorded until then.")
    try:
        with progress("Converting") as stage:
            files = [str(path) for path in session.export(recording, stage)]
        if settings:
            _say(f"Recording: {recording.folder}")
            if len(files) > 1 and not session.launcher:  # captures of one program, not ranks of a job
                complain("Hint", f"nsys wrote {len(files)} reports. Only the last one is diagnosed.")
                files = files[-1:]
            named_after = [str(recording.folder)]  # not the files, which are rank0 and so on in every job
            report.diagnose(files, settings, output or [], named_after, open_page=open_page)
        elif not record_only and session.rank and session.rank.number == 0:
            _say(f"When all ranks have ended, run: {shell_command(['traceanalyze', str(recording.folder)])}")
    except (InputError, typer.Exit) as error:
        if not recording.exit_code:
            raise
        if isinstance(error, InputError):  # print our error, but exit with the program's code: it failed first
            complain("Error", str(error))
    raise typer.Exit(recording.exit_code)


def _split(texts: list[str]) -> tuple[str, ...]:
    try:
        return tuple(word for text in texts for word in shlex.split(text))
    except ValueError as error:
        raise InputError("--nsys-options", str(error).lower(), "Write them as you would in a shell.") from error


def _say(text: str) -> None:
    console(stderr=True).print(printable(text), soft_wrap=True)
