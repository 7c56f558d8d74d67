"""Turns a comparison into JSON data. Keys are never renamed or removed; see docs/gate.md."""

from typing import Any

from traceanalyzer.gate.outcome import Cause, Difference, FindingChange, GrownRegion, Side, When
from traceanalyzer.render.privacy import scrub
from traceanalyzer.version import __version__
from traceanalyzer.wording.comparison.worded import BudgetCheck, PhaseChange, WordedComparison
from traceanalyzer.wording.inside_kernels import CounterChange

SCHEMA_VERSION = 1


def comparison_data(found: WordedComparison) -> dict[str, Any]:
    return {
        "schema_version": SCHEMA_VERSION,
        "version": __version__,
        "verdict": found.verdict,
        "passed": found.passed,
        "exit_code": found.exit_code,
        "text": found.text,
        "metric": found.metric,
        "unit": found.unit,
        "threshold": found.threshold,
        "change": found.change,
        "interval": list(found.interval) if found.interval else None,
        "resampled": found.resampled,
        "method": found.method,
        "needed": {"count": found.needed.count, "of": found.needed.of} if found.needed else None,
        "phase": found.phase,
        "gpu": found.gpu,
        "phases": [_phase(phase) for phase in found.phases],
        "when": _when(found.when) if found.when else None,
        "region": _region(found.region) if found.region else None,
        "warnings": list(found.warnings),
        "baseline": _side(found.baseline),
        "candidate": _side(found.candidate),
        "budgets": [_budget(budget) for budget in found.budgets],
        "environment": [difference_data(difference) for difference in found.environment],
        "findings": [_finding(finding) for finding in found.findings],
        "causes": [cause_data(cause) for cause in found.causes],
        "counters": [_counters(change) for change in found.counters],
    }


def _counters(change: CounterChange) -> dict[str, Any]:
    return {
        "name": change.name,
        "baseline_name": change.baseline_name,
        "baseline_ns": change.baseline_ns,
        "candidate_ns": change.candidate_ns,
        "baseline_limit": change.baseline_limit,
        "candidate_limit": change.candidate_limit,
        "moved": [{"name": key, "baseline": before, "candidate": after} for key, before, after in change.moves],
    }


def _phase(phase: PhaseChange) -> dict[str, Any]:
    return {
        "kind": phase.kind,
        "name": phase.name,
        "verdict": phase.verdict,
        "decides": phase.decides,
        "change": phase.change,
        "interval": list(phase.interval) if phase.interval else None,
        "baseline_ns": phase.baseline_ns,
        "candidate_ns": phase.candidate_ns,
        "baseline_step_ns": phase.baseline_step_ns,
        "candidate_step_ns": phase.candidate_step_ns,
        "note": phase.note,
    }


def _when(when: When) -> dict[str, Any]:
    return {"kind": when.kind, "first": when.first, "last": when.last, "every": when.every}


def _region(region: GrownRegion) -> dict[str, Any]:
    return {
        "kind": region.kind,
        "name": scrub(region.name),
        "baseline_ns": region.baseline_ns,
        "candidate_ns": region.candidate_ns,
    }


def _side(side: Side) -> dict[str, Any]:
    values = side.runs_ns or [None] * len(side.labels)
    runs = zip(side.labels, side.steps, values, strict=True)
    return {
        "value_ns": side.value_ns,
        "tail_ns": side.tail_ns,
        "runs": [{"source": label, "steps": steps, "value_ns": ns} for label, steps, ns in runs],
    }


def _budget(budget: BudgetCheck) -> dict[str, Any]:
    return {
        "name": budget.name,
        "status": budget.status,
        "unit": budget.unit,
        "baseline": budget.baseline,
        "candidate": budget.candidate,
        "limit": budget.limit,
        "note": budget.note,
    }


def difference_data(difference: Difference) -> dict[str, Any]:
    return {
        "name": difference.name,
        "baseline": difference.baseline,
        "candidate": difference.candidate,
    }


def _finding(finding: FindingChange) -> dict[str, Any]:
    return {
        "rule": finding.rule,
        "title": finding.title,
        "severity": finding.severity,
        "change": finding.change,
    }


def cause_data(cause: Cause) -> dict[str, Any]:
    return {
        "name": cause.name,
        "short_name": cause.short_name,
        "bucket": cause.bucket,
        "kind": cause.kind,
        "baseline_ns": cause.baseline_ns,
        "candidate_ns": cause.candidate_ns,
        "baseline_calls": cause.baseline_calls,
        "candidate_calls": cause.candidate_calls,
        "replaces": cause.replaces,
        "category": cause.category,
        "delta_ns": cause.delta_ns,
    }
