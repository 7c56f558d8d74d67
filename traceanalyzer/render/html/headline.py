"""Builds the top of the report: the verdict's first sentence, the rest of it, and a few key figures."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from traceanalyzer import units
from traceanalyzer.measure.ledger.summaries import Percentiles
from traceanalyzer.measure.timeline import buckets
from traceanalyzer.names import framework_title
from traceanalyzer.render.html.tables import passed_and_hidden_checks
from traceanalyzer.wording import brief, serving
from traceanalyzer.wording import phrases as words

if TYPE_CHECKING:
    from traceanalyzer.wording.report import Report

_BOUNDS = {
    "gpu": "GPU-bound",
    "transfer": "Transfer-bound",
    "communication": "Communication-bound",
    "launch": "Launch-bound",
    "sync": "Sync-bound",
    "host": "Host-bound",
    "no-gpu": "No GPU work",
    "unknown": "Limit unknown",
}

Stat = tuple[str, str, str]  # label, value and note


@dataclass(frozen=True)
class Headline:
    bound: str
    claim: str  # the verdict's first sentence
    rest: str
    facts: list[str]
    stats: list[Stat]
    scope: str
    latency_note: str


def headline(result: Report) -> Headline:
    claim, *rest = result.verdict.sentences
    framework, tool = framework_title(result.framework) or "", result.capture.tool
    facts = [fact for fact in (result.gpu, "" if framework in tool else framework, tool) if fact]
    stats = [stat for stat in (*_opening_stats(result), _gain(result)) if stat]
    of_claim = (result.lead or result).verdict.bound
    bound = _BOUNDS.get(of_claim, of_claim)
    if result.verdict.bound == "unknown" and result.breakdown and not result.devices:
        bound = "Kernel counters" if result.scope.trace.is_kernel_report else "Summary"
    note = serving.latency_note(result.latency) if result.latency else ""
    return Headline(bound, claim, " ".join(rest), facts, stats, words.scope(result), note)


def _opening_stats(result: Report) -> list[Stat | None]:
    """Lead with a server's latency, and otherwise with the step's time."""
    if not result.latency:
        return [_time(result), _busy(result), _tensor_cores(result) or _launches(result)]
    latency = result.latency
    return [_latency("Prefill", latency.prefill), _latency("Between tokens", latency.between_tokens), _busy(result)]


def _latency(label: str, times: Percentiles | None) -> Stat | None:
    if not times:
        return None
    note = f"median; {serving.tail(times)}" if times.count > 1 else "the only one"
    return label, units.duration(times.median_ns), note


def _time(result: Report) -> Stat | None:
    total = sum(result.breakdown.values())
    if steps := result.steps:
        return "Step time", units.duration(steps.mean_ns), f"mean of {units.plural(steps.count, 'steady step')}"
    if result.devices:
        return "Time judged", units.duration(total), "no repeating step"
    return (
        ("GPU time", units.duration(total), "kernels and copies" if result.capture.copies_recorded else "kernels")
        if total
        else None
    )


def _busy(result: Report) -> Stat | None:
    total = sum(result.breakdown.values())
    if not total:
        return None
    share = dict.fromkeys(("compute", "communication", "transfer", "idle"), 0.0)
    for bucket, ns in result.breakdown.items():
        share[buckets.group(bucket)] += ns / total
    if not result.devices:
        return "In kernels", units.percent(share["compute"] + share["communication"]), "of GPU time"
    busy, computing = units.percent(1 - share["idle"]), units.percent(share["compute"])
    return (
        "GPU busy",
        busy,
        f"of {result.unit}" + (f"; {computing} computing" if 1 - share["idle"] - share["compute"] >= 0.1 else ""),
    )


def _tensor_cores(result: Report) -> Stat | None:
    totals, _ = result.shown_kernels
    label = f"Matrix work on {result.scope.stack.tools.matrix_cores}"
    known = totals.tensor_core_time_ns + totals.ordinary_core_time_ns
    if not totals.matrix_time_ns or totals.matrix_time_ns < 0.05 * totals.kernel_time_ns:
        return None
    if known < 0.5 * totals.matrix_time_ns:
        return label, "Unknown", "the kernels’ names do not say"
    unknown = 1 - known / totals.matrix_time_ns
    whole, of = (
        (totals.kernel_time_ns, "kernel time") if result.devices else (sum(result.breakdown.values()), "GPU time")
    )
    note = f"that is {units.percent(totals.tensor_core_time_ns / max(whole, 1))} of {of}"
    if not totals.tensor_core_time_ns:
        note = "matrix work runs on ordinary cores"
    if unknown >= 0.02:
        note = f"another {units.percent(unknown)} is unknown"
    return label, units.percent(totals.tensor_core_time_ns / totals.matrix_time_ns), note


def _launches(result: Report) -> Stat | None:
    totals, kernels = result.shown_kernels
    count = totals.kernel_count
    return ("Kernel launches", f"{count:,}", units.plural(len(kernels), "distinct kernel")) if count else None


def _gain(result: Report) -> Stat | None:
    if not result.breakdown:
        return None
    for finding, unit in brief.findings(result)[:1]:
        if finding.saving.high >= 0.005:
            return (
                "The best fix saves",
                words.expected_share(finding.saving),
                f"of {unit}{words.beside(finding.saving)}",
            )
    passed = len(passed_and_hidden_checks(result)[0])
    label = "Findings in this phase" if result.side_phases else "Findings"
    return label, str(len(result.findings) or "None"), f"{units.plural(passed, 'check')} passed"
