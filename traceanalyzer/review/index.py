"""The static page that accounts for every file of a folder."""

from __future__ import annotations

import hashlib
import statistics
from collections import Counter, defaultdict
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from traceanalyzer.errors import InputError
from traceanalyzer.render.privacy import keeping, scrub_member, without_host
from traceanalyzer.review.missing import KEPT_BECAUSE
from traceanalyzer.review.options import Options, digest_of
from traceanalyzer.review.records import FAILED, REPORT, SKIPPED
from traceanalyzer.review.rows import Row
from traceanalyzer.review.store import INDEX, Store, write_durably
from traceanalyzer.version import __version__
from traceanalyzer.workers import Failure

PAGE_FOLDERS = (Path(__file__).parent / "templates", Path(__file__).parent / "assets")


@dataclass(frozen=True)
class Listing:
    """All that the index shows."""

    title: str
    files: int
    rows: list[Row]
    kept: list[Row]  # earlier reports, of files that are out of reach or in another folder
    hints: list[str]  # what the operator can do about the failures


@dataclass(frozen=True)
class Problem:
    rule: str
    title: str
    traces: int
    median_saving: float


def common_problems(rows: list[Row]) -> list[Problem]:
    """The most frequent first. A copy of a trace does not count again."""
    found = defaultdict(list)
    for row in rows:
        if row.entry.diagnosis and not row.same_as:
            for finding in row.entry.diagnosis["findings"]:
                found[finding["rule"]].append(finding)
    problems = [
        Problem(
            rule,
            statistics.mode(finding["title"] for finding in findings),
            len(findings),
            statistics.median(finding["expected"] for finding in findings),
        )
        for rule, findings in found.items()
    ]
    return sorted(problems, key=lambda problem: (-problem.traces, -problem.median_saving, problem.rule))


def operator_hints(rows: list[Row], options: Options) -> list[str]:
    """A row's reason is worded for the file's sender. These name the options that only the operator can give."""
    failed = [row for row in rows if row.entry.status == FAILED]
    hints = []
    if not options.convert and any(row.name.endswith((".nsys-rep", ".qdrep")) for row in failed):
        hints.append("To have nsys convert the .nsys-rep files, add --convert.")
    if not options.convert and any(row.name.endswith(".ncu-rep") for row in failed):
        hints.append("To have ncu convert the .ncu-rep files, add --convert.")
    if any(row.entry.failure == Failure.LIMIT for row in failed):
        hints.append("To raise the limits for each trace, use --time-limit and --memory-limit.")
    return hints


def write_index(store: Store, listing: Listing) -> Path:
    """A page that would come out the same is left alone, which spares the imports that drawing it takes."""
    path = store.folder / INDEX
    shown = digest_of([__version__, asdict(listing)])
    try:
        if not path.is_file() or store.catalog.note("index") != [shown, _hash(path)]:
            with keeping(row.entry.own_name for row in listing.rows):
                write_durably(staged := store.new_staging_path(), _page(listing))
            staged.replace(path)
            store.catalog.set_note("index", [shown, _hash(path)])
    except OSError as error:
        raise InputError(str(path), f"cannot be written ({error.strerror})", "Make room, and run again.") from error
    return path


def _hash(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def _fit_to_forward(rows: list[Row]) -> list[Row]:
    """Take hosts and users' folders out of the names. Those that then look alike are numbered, in the files' order."""
    seen: Counter[str] = Counter()
    names: dict[str, str] = {}  # as shown, by the real one
    cleaned = []
    for row in rows:
        # An earlier release stored members as they were.
        entry = replace(row.entry, member=scrub_member(row.entry.member))
        shown = replace(row, files=list(map(without_host, row.files)), entry=entry)
        seen[shown.name] += 1
        number = f" ({seen[shown.name]})" if seen[shown.name] > 1 else ""
        names.setdefault(row.name, shown.name + number)
        entry = replace(entry, members=list(map(scrub_member, entry.members)))
        cleaned.append(replace(shown, entry=entry, number=number, same_as=row.same_as and names[row.same_as]))
    return cleaned


def _page(listing: Listing) -> str:
    from traceanalyzer.render.html.page import render_page

    rows = _fit_to_forward(listing.rows) + _fit_to_forward(listing.kept)
    reports, failed, skipped = ([row for row in rows if row.entry.status == s] for s in (REPORT, FAILED, SKIPPED))
    return render_page(
        "index.html.j2",
        title=f"Review of {listing.title}",
        scripts=["list.js", "index.js"],
        styles=["review.css"],
        folders=PAGE_FOLDERS,
        listing=listing,
        kept_because=KEPT_BECAUSE,
        reports=reports,
        failed=failed,
        skipped=skipped,
        distinct=[row for row in reports if not row.same_as],
        problems=common_problems(rows),
    )
