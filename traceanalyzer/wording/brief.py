"""What the terminal and the Markdown reply say of a report. They leave out whatever repeats or adds nothing."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from traceanalyzer import units
from traceanalyzer.engine import whatif
from traceanalyzer.engine.limits import MostlyLost
from traceanalyzer.measure.timeline import buckets
from traceanalyzer.wording import phases, phrases, regions, short_gaps
from traceanalyzer.wording.plan import plan_lines
from traceanalyzer.wording.verdict import quotes_short_gaps

if TYPE_CHECKING:
    from traceanalyzer.engine.checks import Finding
    from traceanalyzer.measure.replay.fix import Saving
    from traceanalyzer.wording.report import Report

# These are judgements of what is worth reading.
_MOST_IN_FULL = 3
_MOST_PARTS = 5
_LEAST_PART = 0.03
_ABOUT_HALF = 0.42
_LARGE_PART = 0.1  # is listed even if the line must wrap


def findings(result: Report) -> list[tuple[Finding, str]]:
    """List the findings to print, each with the unit of its saving. The phase with the largest loss comes first."""
    own = [(finding, result.unit) for finding in result.findings]
    lead = result.lead
    if not lead or not lead.findings:
        return own
    first, where = lead.findings[0], phases.within_sentence(lead.label)
    if lead.steps:  # otherwise its "each step" would read as the main phase's
        first = replace(first, summary=f"In {where}: {first.summary}")
    return [(first, f"the time in {where}"), *own]


def in_full(result: Report) -> int:
    """Count the findings that get more than a heading: the first, and the next ones unless they are low."""
    later = findings(result)[1:_MOST_IN_FULL]
    return max((place for place, (finding, _) in enumerate(later, 2) if finding.severity != "low"), default=1)


def side_phases(result: Report) -> list[str]:
    """Return a line for each other phase that matters. The verdict covers the leading one, so give only its size."""
    return [phase.heading if phase is result.lead else phrases.side_phase(phase) for phase in result.side_phases]


def time_parts(result: Report, length: int | None = None) -> str:
    """List the largest parts, as in "60% convolution, 35% idle waiting for input". Drop small ones to fit `length`."""
    limit = result.diagnosis.main.limit
    if isinstance(limit, MostlyLost):
        return ""  # what looks idle was not recorded
    total = max(sum(result.breakdown.values()), 1)
    breakdown = short_gaps.gathered(result.scope) if quotes_short_gaps(limit) else result.breakdown
    parts: list[str] = []
    for bucket, ns in sorted(breakdown.items(), key=lambda item: -item[1])[:_MOST_PARTS]:
        guessed = bucket == buckets.INPUT and result.input_is_guessed
        label = "idle, likely waiting for input" if guessed else buckets.label(bucket)
        longer = [*parts, f"{units.percent(ns / total)} {label}"]
        if ns < _LEAST_PART * total or (length and len(", ".join(longer)) > length and ns < _LARGE_PART * total):
            break
        parts = longer
    return ("; " if any("," in part for part in parts) else ", ").join(parts)


def plan(result: Report, explained: int, most_steps: int | None = None) -> list[str]:
    """Return a line for each fix of the plan, or none where it would only repeat one low finding.

    The first `explained` findings are printed with their fixes, so the plan does not repeat their cautions.
    """
    if len(result.plan) == 1 and result.plan[0].finding.severity == "low":
        return []
    cautioned = {advice.caution for finding, _ in findings(result)[:explained] for advice in finding.advice[:1]}
    return plan_lines(result, result.plan[:most_steps], cautioned)


def what_if(result: Report) -> str:
    """Word the what-ifs that neither the verdict nor a finding answers. Leave out a faster loader that gains little."""
    of_what = f" of {result.scope.unit}" if result.side_phases else ""  # after their lines, it would read as of all
    return "; ".join(
        f"{entry.title[0].lower()}{entry.title[1:]} saves {phrases.gain(entry.saving)}{of_what}"
        for entry in result.beyond_the_plan
        if not (entry.id == whatif.FASTER_GPU and (result.verdict.prices_faster_gpu or _is_obvious(entry.saving)))
        and not (entry.id == whatif.PERFECT_INPUT and entry.saving.low < _LEAST_PART)
    )


def what_if_caution(result: Report) -> str:
    """Return the sentences that follow the what-ifs, or nothing if none of them can change the job's results."""
    cautions = [entry.caution for entry in result.beyond_the_plan if entry.caution]
    return " ".join(["Take care:", *cautions]) if cautions else ""


def _is_obvious(faster_gpu: Saving) -> bool:
    """Return whether a GPU twice as fast would simply about halve the time, as anyone expects."""
    return faster_gpu.high >= _ABOUT_HALF


def capture_hint(result: Report) -> str | None:
    """Say how to record more detail, unless the verdict already asks for a new recording."""
    records_again = result.verdict.next_step and result.verdict.bound in ("host", "unknown")
    return None if records_again else regions.capture_hint(result.scope)
