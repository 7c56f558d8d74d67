"""Which ranks are present, which are not, and whether the files are of one job at all."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from traceanalyzer.audience import advice
from traceanalyzer.errors import InputError
from traceanalyzer.measure.job.facts import Job
from traceanalyzer.measure.ranks.members import Member, Roster
from traceanalyzer.measure.ranks.summary import FileSummary, likeness
from traceanalyzer.readers.jobs import rank_in, says_place
from traceanalyzer.render.privacy import without_host
from traceanalyzer.trace import Notice
from traceanalyzer.units import listed, plural

_UNRELATED = 0.2  # likeness under which two traces are of different programs
_SAMPLE_ABSENT = 0.5  # of the ranks: nobody loses half of their files by accident, so the rest are a sample


def list_ranks(labels: Sequence[str], files: dict[int, FileSummary], failures: Sequence[tuple[str, str]]) -> Roster:
    """The job's ranks, numbered and named, with warnings about those that are absent.

    `files` holds those that were read, by their place in `labels`; `failures` the label and reason of the others.
    """
    numbering, numbers = _numbers(labels, files)
    sizes = {file.capture.world_size for file in files.values()} - {None, 1} if numbering == "recorded" else set()
    if len(sizes) > 1:
        counts = listed(sorted(map(str, sizes)))
        raise InputError("", f"these files are from jobs with {counts} ranks", _if_not_one_job())
    world_size = next(iter(sizes), None)
    if len(labels) == 1 and files[0].lost:
        world_size = len(files[0].ranks) + files[0].lost
    distinct = len({without_host(file.capture.source) for file in files.values()}) == len(files)
    members: list[Member] = []
    for place, file in files.items():
        # Folders may hold a user's name, and pages hide hosts, so files that look alike get their place.
        source = file.capture.source if distinct else f"{file.capture.source} ({place + 1})"
        for summary in file.ranks:
            rank = numbers.get(place, len(members))
            process = f"process {summary.process}" + (f" of {source}" if len(files) > 1 else "")
            if numbers:
                name = f"rank {rank}"
            elif len(file.ranks) + file.lost > 1:
                name = process
            else:
                name = source
            members.append(Member(place, file.capture.source, rank, name, summary))
    members.sort(key=lambda member: member.rank)
    several_files = len({member.file for member in members}) > 1
    presumed = several_files and not numbers and not all(map(says_place, labels))
    if presumed:
        _refuse_unrelated(members)
    notices = [
        *_unreadable(failures),
        *_without_kernels(files),
        *(_absent(set(numbers.values()), numbering, world_size, failures) if numbers else ()),
        *_of_files(files),
    ]
    return Roster(members, numbering, world_size, presumed, notices)


def _numbers(labels: Sequence[str], files: dict[int, FileSummary]) -> tuple[str, dict[int, int]]:
    """Each file's rank, where every file is one rank and says which."""
    if len(labels) < 2 or any(len(file.ranks) + file.lost > 1 for file in files.values()):
        return "order", {}
    recorded = {place: file.capture.rank for place, file in files.items() if file.capture.rank is not None}
    named = {place: rank for place in files if (rank := rank_in(labels[place])) is not None}
    for numbering, numbers in (("recorded", recorded), ("names", named)):
        if len(set(numbers.values())) == len(files):
            return numbering, numbers
    for numbers in (recorded, named):
        for rank, count in Counter(numbers.values()).most_common(1):
            twice = [labels[place] for place in numbers if numbers[place] == rank]
            # node0_rank0 and node1_rank0 count ranks within a host, and a launcher's environment is no rank's own.
            by_host = all(says_place(label.lower().replace("rank", "")) for label in twice)
            if count > 1 and not by_host:
                raise InputError(
                    "", f"{listed(twice, 2)} are each rank {rank}, so they are not one job", _if_not_one_job()
                )
    return "order", {}


def _refuse_unrelated(members: list[Member]) -> None:
    """Raises an InputError if the files run different programs and do not all communicate."""
    alike = (likeness(members[0].summary, other.summary) >= _UNRELATED for other in members[1:])
    if not any(alike) and not all(member.summary.communicates for member in members):
        cause = f"{listed([member.name for member in members], 2)} run different programs and do not communicate"
        raise InputError("", cause, _if_not_one_job())


def doubts(roster: Roster, job: Job) -> list[Notice]:
    """The warnings that follow from matching the ranks' exchanges."""
    if job.waiting:
        return _left_out([rank.name for rank in job.ranks if rank.waiting_ns is None])
    text = "Nothing shows that these files are ranks of one job: they name no rank, and no communication joins them."
    return [Notice("not-one-job", f"{text} {_if_not_one_job()}", len(roster.members))] if roster.presumed else []


def _unreadable(failures: Sequence[tuple[str, str]]) -> Iterator[Notice]:
    if failures:
        names = [label.replace("\\", "/").rpartition("/")[2] for label, _ in failures]
        text = (
            f"{plural(len(names), 'file')} of the job could not be read ({listed(names)}: {failures[0][1]}). "
            "The totals and the comparison of ranks leave that work out, and may miss the slowest rank."
        )
        yield Notice("unreadable-ranks", text, len(names), lossy=True)


def _without_kernels(files: dict[int, FileSummary]) -> Iterator[Notice]:
    if lost := sum(file.lost for file in files.values()):
        where = f" ({listed([f.capture.source for f in files.values() if f.lost])})" if len(files) > 1 else ""
        text = f"{plural(lost, 'rank')}{where} launched kernels, but none of those kernels was recorded."
        yield Notice(
            "lost-ranks", f"{text} The totals are too low, and the report may miss the slowest rank.", lost, True
        )
    idle = [file.capture.source for file in files.values() if not file.ranks and not file.lost]
    if idle:
        text = (
            f"The comparison of ranks leaves out {plural(len(idle), 'file')} with no kernels to judge ({listed(idle)})."
        )
        yield Notice("idle-ranks", text, len(idle))


def _absent(
    present: set[int], numbering: str, world_size: int | None, failures: Sequence[tuple[str, str]]
) -> Iterator[Notice]:
    first = min(1, *present) if numbering == "names" else 0  # people count from 0 or from 1
    size = max(world_size or 0, max(present) + 1) - first
    count = size - len(present) - len(failures)
    if count <= 0:
        return
    of = f"{size:,}" if world_size else f"at least {size:,}"
    if count >= _SAMPLE_ABSENT * size:
        text = f"This is a sample: {len(present):,} of {of} ranks. Totals cover only these ranks."
        yield Notice("rank-sample", f"{text} The slowest rank may be among the missing ones.", count)
        return
    seen = present | {rank_in(label) for label, _ in failures}
    absent = [rank for rank in range(first, first + size) if rank not in seen]
    which = f" ({listed(absent)})" if len(absent) == count else ""
    text = f"{count:,} of {of} ranks {'is' if count == 1 else 'are'} missing{which}."
    yield Notice(
        "missing-ranks", f"{text} The totals are too low, and the report may miss the slowest rank.", count, True
    )


def _of_files(files: dict[int, FileSummary]) -> Iterator[Notice]:
    """Each kind of warning once, in the words of the file that it concerns most."""
    by_code = defaultdict(list)
    for file in files.values():
        for notice in file.notices:
            by_code[notice.code].append((notice, file.capture.source))
    for found in by_code.values():
        if len(files) == 1:
            yield from (notice for notice, _ in found)
            continue
        worst, source = max(found, key=lambda entry: (entry[0].lossy, entry[0].limits_trust, entry[0].count))
        others = len({name for _, name in found}) - 1
        where = f"In {source}" + (f", and likewise in {plural(others, 'other file')}" if others else "")
        yield replace(worst, text=f"{where}: {worst.text}", count=sum(notice.count for notice, _ in found))


def _left_out(names: list[str]) -> list[Notice]:
    if not names:
        return []
    text = (
        f"The communication calls of {plural(len(names), 'rank')} ({listed(names)}) do not line up with those of the "
        "other ranks. The captures may cover different steps, or the ranks may run different stages. So the trace "
        "cannot show whether the other ranks wait for them."
    )
    return [Notice("unmatched-ranks", text, len(names))]


def _if_not_one_job() -> str:
    return "Files given together are read as the ranks of one job. " + advice(
        "Use `traceanalyze compare` for two runs, or `traceanalyze review` for a report on each.",
        to_sender="For a report on each, send each by itself.",
    )
