"""Turns a report into JSON data; see docs/json.md.

Every key is written out here, so that renaming an attribute cannot rename or remove a key that users rely on.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from traceanalyzer.render.job_data import collective_data, job_data
from traceanalyzer.render.privacy import scrub
from traceanalyzer.version import __version__
from traceanalyzer.wording.plan import action

if TYPE_CHECKING:
    from traceanalyzer.engine.checks import Finding
    from traceanalyzer.engine.outcomes import Advice
    from traceanalyzer.measure.features.serving import Latency
    from traceanalyzer.measure.kernels.counters import Counters
    from traceanalyzer.measure.kernels.memory import MemoryUse
    from traceanalyzer.measure.kernels.top_kernels import KernelShare
    from traceanalyzer.measure.kernels.totals import KernelRow, Totals
    from traceanalyzer.measure.ledger.summaries import DeviceSummary, HostSummary, Percentiles, StepSummary
    from traceanalyzer.measure.program.operators import Efficiency, OperatorRow
    from traceanalyzer.measure.program.regions import Region
    from traceanalyzer.measure.replay.fix import Saving
    from traceanalyzer.wording.follow_up import FollowUp
    from traceanalyzer.wording.phase_reports import PhaseReport
    from traceanalyzer.wording.report import Report
    from traceanalyzer.wording.verdict import Verdict

SCHEMA_VERSION = 1

Data = dict[str, Any]


def report_data(report: Report) -> Data:
    estimates = report.estimates
    return {
        "schema_version": SCHEMA_VERSION,
        "version": __version__,
        "verdict": _verdict(report.verdict),
        "unit": "step" if report.steps else "span" if report.devices else "gpu_time",
        "findings": [_finding(finding) for finding in report.findings],
        "next": [_finding(finding) for finding in report.next],
        "plan": [
            {
                "rule": step.finding.rule,
                "action": action(step),
                "before_ns": step.before_ns,
                "after_ns": step.after_ns,
                "caution": step.caution,
            }
            for step in report.plan
        ],
        "what_if": [
            {"id": entry.id, "title": entry.title, "caution": entry.caution, **_saving(entry.saving)}
            for entry in report.what_if
        ],
        "gpu_metrics": _gpu_metrics(report.gpu_metrics),
        "memory": _memory(report.memory),
        "estimates": {
            "method": estimates.method,
            "note": estimates.note,
            "unchanged_error": estimates.unchanged_error,
            "unexplained_share": estimates.unexplained_share,
        },
        "warnings": report.warnings,
        "notices": [
            {
                "code": row.code,
                "text": row.text,
                "count": row.count,
                "lossy": row.lossy,
                "limits_trust": row.limits_trust,
            }
            for row in report.notices
        ],
        "steps": _steps(report.steps),
        "breakdown": {bucket: round(ns) for bucket, ns in report.breakdown.items()},
        "phases": [_phase(phase) for phase in report.phases],
        "devices": _devices(report),
        "job": job_data(report.job, _steps) if report.job else None,
        "host": _host(report.host),
        "totals": _totals(report.totals),
        "checks": [
            {"rule": row.rule, "title": row.title, "status": row.status, "reason": row.reason, "capture": row.capture}
            for row in report.checks
        ],
        "capture": _capture(report),
        "kernels": [_kernel(row) for row in report.kernels],
        "copies": [
            {"kind": row.kind, "memory": row.memory, "calls": row.calls, "total_ns": row.total_ns, "bytes": row.bytes}
            for row in report.copies
        ],
        "api_calls": [{"name": row.name, "calls": row.calls, "total_ns": row.total_ns} for row in report.calls],
        "ranges": [
            {
                "name": row.name,
                "calls": row.calls,
                "total_ns": row.total_ns,
                "gpu_ns": row.gpu_ns,
                "idle_ns": row.idle_ns,
            }
            for row in report.ranges
        ],
        "regions": [_region(row) for row in report.regions],
        "operators": [_operator(row) for row in report.operators],
        "collectives": [collective_data(row) for row in report.collectives],
        "efficiency": _efficiency(report.efficiency) if report.efficiency else None,
        "latency": _latency(report.latency) if report.latency else None,
        "follow_up": _follow_up(report.follow_up) if report.follow_up else None,
    }


def _host(host: HostSummary) -> Data:
    return {
        "cpus": host.cpus,
        "workers": host.workers,
        "hot": [{"name": spot.name, "share": spot.share} for spot in host.hot],
    }


def _phase(phase: PhaseReport) -> Data:
    return {
        "kind": phase.kind,
        "name": phase.name,
        "main": phase.main,
        "total_ns": phase.total_ns,
        "share": phase.share,
        "steps": _steps(phase.steps),
        "tokens_per_s": phase.tokens_per_s,
        "verdict": _verdict(phase.verdict),
        "breakdown": {bucket: round(ns) for bucket, ns in phase.breakdown.items()},
        "findings": [_finding(finding) for finding in phase.findings],
        "kernels": [_kernel_share(row) for row in phase.kernels],
    }


def _verdict(verdict: Verdict) -> Data:
    return {"bound": verdict.bound, "text": verdict.text, "next_step": verdict.next_step and _advice(verdict.next_step)}


def _advice(advice: Advice) -> Data:
    return {"text": advice.text, "code": advice.code, "unless": advice.unless, "caution": advice.caution}


def _gpu_metrics(counters: Counters) -> Data:
    return {"sm_active": counters.sm_active, "tensor_active": counters.tensor_active, "dram": counters.dram}


def _memory(memory: MemoryUse) -> Data:
    return {"peak_bytes": memory.peak_bytes, "capacity_bytes": memory.capacity_bytes, "counts": memory.counts}


def _saving(saving: Saving) -> Data:
    return {
        "expected": saving.expected,
        "saving_ns": [saving.low_ns, saving.high_ns],
        "saving": [saving.low, saving.high],
        "method": saving.method,
    }


def _finding(finding: Finding) -> Data:
    return {
        "rule": finding.rule,
        "title": finding.title,
        "severity": finding.severity,
        "summary": finding.summary,
        "share": finding.share,
        **_saving(finding.saving),
        "doubt": finding.doubt,
        "basis": finding.basis,
        "evidence": dict(finding.evidence),
        "kernels": [_kernel_share(row) for row in finding.kernels],
        "advice": [_advice(advice) for advice in finding.advice],
        "example_ns": list(finding.example_ns) if finding.example_ns else None,
        "where": [{"kind": place.kind, "name": scrub(place.name), "share": place.share} for place in finding.where],
        "related": [_finding(other) for other in finding.related],
    }


def _kernel_share(row: KernelShare) -> Data:
    return {"name": row.name, "short_name": row.short_name, "calls": row.calls, "share": row.share}


def _region(row: Region) -> Data:
    return {
        "path": [scrub(name) for name in row.path],
        "kind": row.kind,
        "calls": row.calls,
        "launches": row.launches,
        "gpu_ns": row.gpu_ns,
        "idle_ns": row.idle_ns,
    }


def _operator(row: OperatorRow) -> Data:
    return {
        "name": row.name,
        "shapes": None if row.shapes is None else [list(shape) for shape in row.shapes],
        "dtype": row.dtype,
        "calls": row.calls,
        "gpu_ns": row.gpu_ns,
        "flops": row.flops,
        "bytes": row.bytes,
        "limit": row.limit,
        "of_peak": row.of_peak,
    }


def _efficiency(efficiency: Efficiency) -> Data:
    return {
        "flops_per_s": efficiency.flops_per_s,
        "of_peak": efficiency.of_peak,
        "covered": efficiency.covered,
        "bytes_per_s": efficiency.bytes_per_s,
        "of_bandwidth": efficiency.of_bandwidth,
    }


def _follow_up(follow_up: FollowUp) -> Data:
    return {"question": follow_up.question, "command": follow_up.command, "options": list(follow_up.options)}


def _latency(latency: Latency) -> Data:
    return {
        "prefill": _percentiles(latency.prefill) if latency.prefill else None,
        "between_tokens": _percentiles(latency.between_tokens) if latency.between_tokens else None,
        "interruptions": latency.interruptions,
    }


def _percentiles(times: Percentiles) -> Data:
    return {
        "count": times.count,
        "median_ns": times.median_ns,
        "p95_ns": times.p95_ns,
        "p99_ns": times.p99_ns,
        "max_ns": times.max_ns,
    }


def _steps(steps: StepSummary | None) -> Data | None:
    if steps is None:
        return None
    return {
        "count": steps.count,
        "examined": steps.examined,
        "mean_ns": steps.mean_ns,
        "median_ns": steps.median_ns,
        "p95_ns": steps.p95_ns,
        "p99_ns": steps.p99_ns,
        "min_ns": steps.min_ns,
        "max_ns": steps.max_ns,
        "source": steps.source,
        "marker": steps.marker,
        "set_apart": {label: {"count": count, "total_ns": ns} for label, (count, ns) in steps.set_apart.items()},
    }


def _devices(report: Report) -> list[Data]:
    if not (job := report.job):
        return [_device(device, report.capture.rank) for device in report.devices]
    return [
        _device(device, rank.rank)
        for rank in job.ranks
        for device in (report.devices if rank is job.judged else rank.devices)
    ]


def _device(device: DeviceSummary, rank: int | None) -> Data:
    return {
        "id": device.id,
        "process": device.process,
        "gpu": device.gpu,
        "judged": device.judged,
        "span_ns": device.span_ns,
        "busy_ns": device.busy_ns,
        "ledger": dict(device.ledger),
        "steady_ledger": dict(device.steady_ledger),
        "steps": _steps(device.steps),
        "rank": rank,
    }


def _totals(totals: Totals) -> Data:
    return {
        "kernel_count": totals.kernel_count,
        "kernel_time_ns": totals.kernel_time_ns,
        "htod_time_ns": totals.htod_time_ns,
        "unclassified_share": totals.unclassified_share,
        "matrix_time_ns": totals.matrix_time_ns,
        "tensor_core_time_ns": totals.tensor_core_time_ns,
        "ordinary_core_time_ns": totals.ordinary_core_time_ns,
    }


def _capture(report: Report) -> Data:
    capture = report.capture
    return {
        "source": capture.source,
        "format": capture.format,
        "tool": capture.tool or None,
        "gpu": report.gpu,
        "framework": report.framework,
        "versions": dict(capture.versions),
        "variables": None if capture.variables is None else dict(capture.variables),
        "rank": capture.rank,
        "world_size": capture.world_size,
        "runs": capture.runs,
    }


def _kernel(row: KernelRow) -> Data:
    launches = row.launches
    occupancy = launches.occupancy if launches else None
    return {
        "name": row.name,
        "calls": row.calls,
        "total_ns": row.total_ns,
        "min_ns": row.min_ns,
        "max_ns": row.max_ns,
        "stdev_ns": row.stdev_ns,
        "category": row.category,
        "precision": row.precision,
        "tensor_core": row.tensor_core,
        "short_name": row.short_name,
        "registers": launches.shape.registers if launches else None,
        "waves": launches.waves if launches else None,
        "occupancy": occupancy.share if occupancy else None,
        "occupancy_limit": occupancy.limit if occupancy else None,
        "limit": launches.limit if launches else None,
        "of_peak": launches.of_peak if launches else None,
    }
