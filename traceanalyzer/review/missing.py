"""Decides which earlier reports stay: all but those of files that were deleted or have a new report.

A file may only be out of reach, as when a mount is down, or be from another folder with the same output.
"""

from __future__ import annotations

import os
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path, PurePosixPath

from traceanalyzer.printable import printable
from traceanalyzer.render.privacy import without_host
from traceanalyzer.review.catalog import Catalog
from traceanalyzer.review.options import digest_of
from traceanalyzer.review.records import SKIPPED, SYSTEM, Analysis, Indexed, Reviewed
from traceanalyzer.review.scan import File
from traceanalyzer.workers import Failure

KEPT_BECAUSE = (
    "Such a report is kept if its trace is from another folder or cannot be read now, or if the trace's folder now "
    "holds no traces, as when a mount is down."
)


def reviewed(folder: Path, output: Path) -> Reviewed:
    """Describe the folder for the catalogue. It is known again if the output moves alone, or if both move together."""
    paths = [str(folder)]
    if folder.drive == output.drive:
        paths.append(os.path.relpath(folder, output))
    return Reviewed(without_host(printable(folder.name)), tuple(map(digest_of, paths)), indexed=())


def still_wanted(
    folder: Path, now: Reviewed, files: list[File], current: dict[Indexed, Analysis], catalog: Catalog
) -> list[Reviewed]:
    """Return what stays of the last index, by folder. The first is the folder that is being reviewed."""
    own, others = [], []
    for earlier in catalog.reviewed():
        reports = {
            indexed: analysis
            for indexed in earlier.indexed
            if (analysis := catalog.analysis(indexed.key)) and analysis.reports
        }
        if set(earlier.places) & set(now.places):
            own += _out_of_reach(folder, files, current, reports)
        elif rest := _not_replaced(reports, files, current):
            others.append(replace(earlier, indexed=tuple(rest)))
    return [replace(now, indexed=tuple(own)), *others]


def _not_replaced(
    reports: dict[Indexed, Analysis], files: list[File], current: dict[Indexed, Analysis]
) -> list[Indexed]:
    """Leave out a file that this folder has too, under the same name: the other may be this one before it moved."""
    answered = {indexed.names: analysis.subject for indexed, analysis in current.items() if analysis.reports}
    # Release 0.1.0 took a file's content for the subject.
    contents: dict[tuple[str, ...], str] = {(without_host(file.name),): file.content for file in files}
    return [
        indexed
        for indexed, analysis in reports.items()
        if indexed.names not in answered
        or analysis.subject not in (answered[indexed.names], contents.get(indexed.names))
    ]


def _out_of_reach(
    folder: Path, files: list[File], current: dict[Indexed, Analysis], reports: dict[Indexed, Analysis]
) -> list[Indexed]:
    """Return the reports whose files this run could not read, without good evidence that they were deleted."""
    read = {name for indexed in current for name in indexed.names}
    unreadable = {without_host(file.name) for file in files if file.problem and file.problem.failure == SYSTEM}
    given_up = {analysis.subject for analysis in current.values() if _failed_by_no_fault_of_the_file(analysis)}
    # A mount point may hold a placeholder, so only a trace shows that a folder is really there.
    traces = [name for indexed, analysis in current.items() if _is_trace(analysis) for name in indexed.names]
    folders_with_traces = {parent for name in traces for parent in PurePosixPath(name).parents}

    def may_return(name: str) -> bool:
        return name in unreadable or (name not in read and not _was_deleted(folder, name, folders_with_traces))

    return [
        indexed
        for indexed, analysis in reports.items()
        if analysis.subject in given_up or any(map(may_return, indexed.names))
    ]


def _failed_by_no_fault_of_the_file(analysis: Analysis) -> bool:
    return not analysis.reports and any(entry.failure not in (None, Failure.INPUT) for entry in analysis.entries)


def _is_trace(analysis: Analysis) -> bool:
    return any(entry.status != SKIPPED for entry in analysis.entries)


def _was_deleted(folder: Path, name: str, folders_with_traces: Collection[PurePosixPath]) -> bool:
    """Whether the nearest folder above the file that still exists holds other traces."""
    for parent in PurePosixPath(name).parents:
        try:
            (folder / parent).lstat()
        except (FileNotFoundError, NotADirectoryError):
            continue
        except OSError:
            return False
        return parent in folders_with_traces
    return False
