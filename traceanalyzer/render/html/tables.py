"""Prepares the notes and groupings that the page adds to its tables and its list of checks."""

from __future__ import annotations

from collections import Counter, defaultdict
from typing import TYPE_CHECKING

from traceanalyzer import units
from traceanalyzer.measure.timeline import buckets

if TYPE_CHECKING:
    from traceanalyzer.wording.checks import Check
    from traceanalyzer.wording.report import Report


def category_notes(result: Report) -> dict[str, str]:
    """Map each category's heading to its totals. They include the kernels that the table has no room for."""
    totals, _ = result.shown_kernels
    notes = {}
    for row in totals.categories:
        label, share = buckets.label(row.category), row.total_ns / max(totals.kernel_time_ns, 1)
        figures = units.percent(share), units.duration(row.total_ns), units.plural(row.kernels, "kernel")
        notes[units.capitalized(label)] = " · ".join(figures)
    return notes


def passed_and_hidden_checks(result: Report) -> tuple[list[Check], list[Check]]:
    """Split the passed checks into those that found nothing, and those whose problem matters only after other fixes."""
    upcoming = {finding.rule for finding in result.next}
    quiet = [check for check in result.checks if check.status == "passed"]
    return [c for c in quiet if c.rule not in upcoming], [c for c in quiet if c.rule in upcoming]


def skipped_checks(result: Report) -> dict[str | None, dict[str, list[Check]]]:
    """Group the skipped checks by the command that would let them run, and then by reason.

    Checks that no command would help come last.
    """
    found: dict[str | None, dict[str, list[Check]]] = defaultdict(lambda: defaultdict(list))
    for check in sorted(result.checks, key=lambda check: not check.capture):
        if check.status == "skipped":
            found[check.capture][check.reason].append(check)
    return found


def capture_facts(result: Report) -> list[tuple[str, str]]:
    capture = result.capture
    gpus = Counter(gpu.name for gpu in capture.gpus.values() if gpu.name)
    listed = ", ".join(name if count == 1 else f"{count} × {name}" for name, count in gpus.most_common(4))
    rank = f"{capture.rank}" + (f" of {capture.world_size}" if capture.world_size else "")
    facts = {
        "File": capture.source,
        "Format": capture.format,
        "Recorded by": capture.tool,
        "GPU": listed or result.gpu,
        "Rank": None if capture.rank is None else rank,
        "Runs summed": str(capture.runs) if capture.runs > 1 else None,
    }
    versions = [(units.capitalized(name) if name.islower() else name, v) for name, v in capture.versions.items()]
    return [(name, value) for name, value in (*facts.items(), *versions[:30]) if value]
