"""traceanalyze review"""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from traceanalyzer import units
from traceanalyzer.cli import options, parallel
from traceanalyzer.cli.configuration import load_config
from traceanalyzer.cli.console import complain, console, print_json
from traceanalyzer.printable import printable

if TYPE_CHECKING:
    from traceanalyzer.config import Config
    from traceanalyzer.review.folder import Review
    from traceanalyzer.review.options import Options

ORDER = 4
_FAILURES_SHOWN = 5


def command(
    folder: Annotated[
        Path, typer.Argument(metavar="FOLDER", help="A folder of traces. Subfolders and archives are read too.")
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="DIR", help="The folder for the index, reports and catalogue.")
    ] = Path("reports", "review"),
    json: Annotated[bool, typer.Option("--json", help="Print the index's rows as JSON.")] = False,
    open_page: options.Open = False,
    retry_failed: Annotated[bool, typer.Option("--retry-failed", help="Retry the files that failed before.")] = False,
    prune: Annotated[
        bool, typer.Option("--prune", help="Delete the reports of files that are not in FOLDER now.")
    ] = False,
    jobs: parallel.Jobs = None,
    scheduler: parallel.Scheduler = None,
    time_limit: parallel.TimeLimit = parallel.DEFAULT_TIME_LIMIT,
    memory_limit: parallel.MemoryLimit = parallel.DEFAULT_MEMORY_LIMIT,
    convert: parallel.Convert = False,
    rules: options.Rules = None,
    config: options.ConfigFile = None,
    nsys: options.Nsys = None,
) -> None:
    """Write a report and a short reply for each trace in a folder, and an index page.

    A second run analyzes only new and changed files. A file that fails is listed in the index with the reason; the
    other files are still analyzed, and the exit code is still 0.
    """
    from traceanalyzer.review.folder import review_folder
    from traceanalyzer.review.rows import SCHEMA_VERSION

    chosen = review_options(_operators_config(folder, config, rules), convert, nsys, time_limit, memory_limit)
    with _progress_bar() as progress:
        review = review_folder(
            folder,
            output,
            chosen,
            jobs=jobs,
            scheduler=scheduler,
            retry_failed=retry_failed,
            prune=prune,
            progress=progress,
        )
    if json:
        counts = {"files": review.files, "analyzed": review.analyzed}
        rows, kept = ([row.to_dict() for row in rows] for rows in (review.rows, review.kept))
        print_json({"schema_version": SCHEMA_VERSION, **counts, "rows": rows, "kept": kept})
    else:
        _print_summary(review)
    if review.kept:
        _say_what_is_kept(review)
    console(stderr=json).print(f"Index: {printable(str(output / review.index.name))}", soft_wrap=True)
    if open_page:
        options.open_page(review.index)


def review_options(config: Config, convert: bool, nsys: Path | None, time_limit: str, memory_limit: str) -> Options:
    from traceanalyzer.review.options import Options

    limits = parallel.parse_seconds("--time-limit", time_limit), parallel.parse_size("--memory-limit", memory_limit)
    return Options(config, convert or nsys is not None, nsys, *limits)


def _operators_config(folder: Path, config: Path | None, rules: list[Path] | None) -> Config:
    """Load the settings, but ignore a default settings file that lies inside the reviewed folder.

    Anyone who sent a trace could have put it there, so it is used only if --config names it.
    """
    from traceanalyzer.config import FILE_NAME, Config

    if not config and Path(FILE_NAME).is_file() and Path.cwd().resolve().is_relative_to(folder.resolve()):
        way_out = f"If it is yours, add --config {FILE_NAME}"
        complain("Warning", f"{FILE_NAME} is inside the folder under review, so it is ignored. {way_out}")
        return Config(rule_dirs=tuple(rules or ()))
    return load_config(config, rules)


def _print_summary(review: Review) -> None:
    from traceanalyzer.review.records import FAILED, REPORT, SKIPPED

    counts = Counter(row.entry.status for row in review.rows)
    for row in [row for row in review.rows if row.entry.status == FAILED][:_FAILURES_SHOWN]:
        complain("Failed", f"{row.name}: {printable(row.entry.reason)}")
    if counts[FAILED] > _FAILURES_SHOWN:
        complain("Failed", f"{counts[FAILED] - _FAILURES_SHOWN:,} more, which the index lists.")
    for hint in review.hints:
        complain("Hint", hint)
    console().print(
        f"{units.plural(review.files, 'file')}: {units.plural(counts[REPORT], 'report')}, {counts[FAILED]:,} failed, "
        f"{units.plural(counts[SKIPPED], 'not a profile', 'not profiles')}. {review.analyzed:,} analyzed in this run.",
        soft_wrap=True,
    )


def _say_what_is_kept(review: Review) -> None:
    from traceanalyzer.review.missing import KEPT_BECAUSE

    kept = f"Kept {units.plural(len(review.kept), 'earlier report')}, such as that of {review.kept[0].name}"
    complain("Warning", f"{kept}. {KEPT_BECAUSE} To delete these reports, run with --prune.")


@contextmanager
def _progress_bar() -> Iterator[Callable[[str, int, int], None]]:
    if not sys.stderr.isatty():
        yield lambda stage, done, total: None
        return
    from rich import progress

    columns = ("{task.description}", progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeElapsedColumn())
    with progress.Progress(*columns, console=console(stderr=True), transient=True) as bar:
        task = bar.add_task("Looking for files", total=None)
        yield lambda stage, done, total: bar.update(task, description=stage, completed=done, total=total)
