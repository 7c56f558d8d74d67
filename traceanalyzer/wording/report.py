"""The diagnosis in words, as plain data. Renderers lay it out and compute nothing that matters."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from traceanalyzer.engine.checks import Finding
from traceanalyzer.engine.diagnose import Diagnosis
from traceanalyzer.engine.limits import KernelReport, Replayed
from traceanalyzer.engine.plan import PlanStep
from traceanalyzer.measure.features.serving import Latency, measure_latency
from traceanalyzer.measure.job.communication.table import CollectiveRow
from traceanalyzer.measure.job.facts import Job
from traceanalyzer.measure.kernels.counters import Counters
from traceanalyzer.measure.kernels.memory import MemoryUse
from traceanalyzer.measure.kernels.totals import CallRow, CopyRow, KernelRow, Totals, kernel_table
from traceanalyzer.measure.ledger.device import Device
from traceanalyzer.measure.ledger.summaries import (
    DeviceSummary,
    HostSummary,
    StepSummary,
    device_summary,
    host_summary,
    step_summary,
)
from traceanalyzer.measure.program.operators import Efficiency, OperatorRow
from traceanalyzer.measure.program.ranges import RangeRow
from traceanalyzer.measure.program.regions import Region
from traceanalyzer.measure.scope import Scope
from traceanalyzer.measure.timeline import buckets
from traceanalyzer.trace import Capture, Notice
from traceanalyzer.wording import cautions, checks, job, sampling, savings
from traceanalyzer.wording.follow_up import FollowUp, follow_up
from traceanalyzer.wording.phase_reports import PhaseReport, phase_reports, worth_a_line
from traceanalyzer.wording.verdict import Verdict, leading_verdict

_MOST_TIMELINES = 4  # more would not fit the page's size


@dataclass(frozen=True, eq=False)
class Timeline:
    """A device whose events a report draws."""

    label: str
    device: Device
    origin_ns: int  # the time that is shown as zero


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    """For several ranks, the totals and tables cover all, and the rest is of `job.judged`."""

    diagnosis: Diagnosis
    capture: Capture
    gpu: str | None
    framework: str | None
    job: Job | None
    verdict: Verdict
    unit: str  # what shares and savings are parts of: "each step", "the capture" or "GPU time"
    breakdown: Mapping[str, float]  # nanoseconds of that unit, by ledger bucket
    steps: StepSummary | None
    phases: tuple[PhaseReport, ...]  # the main one first, which the other members describe
    findings: tuple[Finding, ...]  # the largest saving first
    next: tuple[Finding, ...]  # hidden behind the findings now; each saving is its worth once those are fixed
    plan: tuple[PlanStep, ...]  # up to three fixes in their best order
    what_if: tuple[savings.WhatIf, ...]
    estimates: savings.Estimates
    checks: tuple[checks.Check, ...]
    notices: tuple[Notice, ...]
    totals: Totals
    kernel_table: Sequence[KernelRow]  # its rows may be made only when they are read
    copies: tuple[CopyRow, ...]
    calls: tuple[CallRow, ...]
    ranges: tuple[RangeRow, ...]
    regions: tuple[Region, ...]
    collectives: tuple[CollectiveRow, ...]
    efficiency: Efficiency | None
    latency: Latency | None  # of a language model
    devices: tuple[DeviceSummary, ...]
    timelines: tuple[Timeline, ...]  # the judged device first; the findings' examples lie on it

    @classmethod
    def of(cls, diagnosis: Diagnosis, ranks: Mapping[str, Scope] | None = None) -> Self:
        """`ranks` are the scopes of a job whose timelines are drawn, by their role in it."""
        given, main = diagnosis.input, diagnosis.main
        scope, review = main.scope, main.review
        cautioned = (cautions.notice(scope, caution) for caution in diagnosis.cautions)
        return cls(
            diagnosis=diagnosis,
            capture=given.capture,
            gpu=scope.gpu.name,
            framework=scope.framework,
            job=scope.job,
            verdict=leading_verdict(diagnosis),
            unit=scope.unit,
            breakdown=scope.per_step,
            steps=step_summary(scope.steps, scope.lane.ranges.names) if scope.device else None,
            phases=phase_reports(diagnosis),
            findings=review.findings,
            next=review.next,
            plan=diagnosis.plan,
            what_if=tuple(savings.what_if(id_, saving) for id_, saving in main.what_if.items()),
            estimates=savings.estimates(scope),
            checks=tuple(checks.check(scope, run) for run in review.runs),
            notices=(*given.notices, *sampling.notices(scope), *cautioned, *checks.rule_notices(review.runs)),
            totals=given.tables.totals,
            kernel_table=given.tables.kernels,
            copies=tuple(given.tables.copies),
            calls=tuple(given.tables.calls),
            ranges=scope.range_rows,
            regions=scope.regions,
            collectives=tuple(scope.communication.table()),
            efficiency=scope.efficiency,
            latency=measure_latency(scope),
            devices=_devices(scope),
            timelines=_rank_timelines(scope.job, ranks) if scope.job and ranks else _device_timelines(scope),
        )

    @property
    def scope(self) -> Scope:
        """The measurements behind the verdict."""
        return self.diagnosis.main.scope

    @cached_property
    def kernels(self) -> tuple[KernelRow, ...]:
        return tuple(self.kernel_table)

    @cached_property
    def operators(self) -> tuple[OperatorRow, ...]:
        """Worked out when first asked for, since it takes the regions of every GPU."""
        return tuple(self.scope.operator_rows())

    @property
    def host(self) -> HostSummary:
        return host_summary(self.scope.host) if self.scope.device else HostSummary()

    @property
    def gpu_metrics(self) -> Counters:
        return self.scope.counters

    @property
    def memory(self) -> MemoryUse:
        return self.scope.memory

    @property
    def tables_follow_phase(self) -> bool:
        """Whether the page's tables hold only the judged steps, since the whole file would mix in other work."""
        scope = self.scope
        return scope.measured.selection.phase is not None or any(not phase.no_fault for phase in self.side_phases)

    @cached_property
    def shown_kernels(self) -> tuple[Totals, Sequence[KernelRow]]:
        """The totals and the kernels that the page shows."""
        if not self.tables_follow_phase:
            return self.totals, self.kernel_table
        scope = self.scope
        is_sampled = scope.weight is not scope.steady
        trace = replace(scope.trace, ops=scope.ops.take(scope.steady))
        return kernel_table(trace, scope.catalog, weight=scope.multiplicity[scope.steady] if is_sampled else None)

    @cached_property
    def follow_up(self) -> FollowUp | None:
        """The question that is most worth asking next."""
        return follow_up(self.diagnosis)

    @property
    def side_phases(self) -> list[PhaseReport]:
        """Those beside the main one that get a line in a short answer."""
        return worth_a_line(self.phases)

    @property
    def lead(self) -> PhaseReport | None:
        """Another phase than the main one, if it holds the largest loss."""
        pairs = zip(self.diagnosis.phases, self.phases, strict=True)
        return next((report for judged, report in pairs if judged is self.diagnosis.lead), None)

    @property
    def beyond_the_plan(self) -> list[savings.WhatIf]:
        """The what-ifs that no finding and no step of the plan stands for."""
        rules = {finding.rule for finding in (*self.findings, *(step.finding for step in self.plan))}
        if isinstance(self.diagnosis.main.limit, Replayed | KernelReport):
            return []  # its times are not the job's
        left = (entry for entry in self.what_if if not savings.is_covered(entry, rules))
        return [entry for entry in left if savings.informs(entry, self.scope)]

    @property
    def input_is_guessed(self) -> bool:
        """Whether only timing says that the time in the input bucket is a loader's."""
        return bool(self.breakdown.get(buckets.INPUT)) and not self.scope.host.input_is_shown

    @property
    def warnings(self) -> list[str]:
        return [notice.text for notice in self.notices]


def _devices(scope: Scope) -> tuple[DeviceSummary, ...]:
    """Those of the file, or in a job those of the judged rank."""
    devices = scope.measured.devices
    own = [device for device in devices if not scope.job or device.process == scope.job.judged.process]
    return tuple(device_summary(device, device is scope.device) for device in own)


def _device_timelines(scope: Scope) -> tuple[Timeline, ...]:
    devices = sorted(scope.measured.devices, key=lambda device: device is not scope.device)[:_MOST_TIMELINES]
    return tuple(Timeline(f"Device {device.id}", device, scope.measured.origin_ns) for device in devices)


def _rank_timelines(of_job: Job, ranks: Mapping[str, Scope]) -> tuple[Timeline, ...]:
    return tuple(
        Timeline(f"{job.opening(rank)} ({role})", device, ranks[role].measured.origin_ns)
        for role, rank in of_job.shown.items()
        if (device := ranks[role].device)
    )
