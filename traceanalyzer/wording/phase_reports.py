"""Each phase's diagnosis in words, and the line that an output gives to those beside the main one."""

from collections.abc import Mapping
from dataclasses import dataclass

from traceanalyzer.engine import limits
from traceanalyzer.engine.checks import Finding
from traceanalyzer.engine.diagnose import Diagnosis, JudgedPhase
from traceanalyzer.measure.kernels.top_kernels import KernelShare, top_kernels
from traceanalyzer.measure.ledger.device import Device
from traceanalyzer.measure.ledger.summaries import StepSummary, step_summary
from traceanalyzer.units import capitalized, duration, percent, plural
from traceanalyzer.wording import phases
from traceanalyzer.wording.verdict import Verdict, evident_verdict, verdict

_WORTH_A_LINE = 0.05  # of the time, unless it has a finding above low
_MOST_LINES = 3
_MOST_KERNELS = 10
LIMITS = {
    "gpu": "limited by the GPU's own work",
    "transfer": "limited by copies",
    "communication": "limited by communication",
    "launch": "limited by launch overhead",
    "sync": "limited by synchronisation",
    "host": "limited by the host",
    "no-gpu": "with no GPU work",
    "unknown": "with an unknown limit",
}


@dataclass(frozen=True, eq=False)
class PhaseReport:
    kind: str
    name: str  # tells phases of one kind apart; else empty
    label: str  # for a reader
    main: bool
    total_ns: int
    share: float  # of all time
    steps: StepSummary | None
    tokens_per_s: float | None
    verdict: Verdict
    unit: str
    breakdown: Mapping[str, float]  # nanoseconds of that unit, by ledger bucket
    findings: tuple[Finding, ...]
    kernels: tuple[KernelShare, ...]  # the largest; none where the phase is not measured
    measured: bool  # false where the verdict follows from the phase's kind or size alone
    no_fault: bool  # start-up or waiting

    @property
    def title(self) -> str:
        """What `--phase` calls it."""
        return self.name or self.kind

    @property
    def size(self) -> str:
        """Such as "11 prefills of 62.6 ms, 57% of the time"."""
        time = duration(self.total_ns)
        if steps := self.steps:
            noun = "prefill" if self.kind == "prefill" else "step"
            time = f"{plural(steps.count, noun)} of {duration(steps.mean_ns)}"
        rate = f", {self.tokens_per_s:,.0f} tokens a second" if self.tokens_per_s else ""
        return f"{time}{rate}, {percent(self.share)} of the time"

    @property
    def heading(self) -> str:
        """Its name and size, as a sentence."""
        return f"{capitalized(self.label)}: {self.size}."

    @property
    def line(self) -> str:
        if self.kind == "startup":
            return self.heading
        if not self.measured:
            return f"{self.heading} {self.verdict.text}"
        return f"{self.heading[:-1]}, {LIMITS[self.verdict.bound]}."


def phase_reports(diagnosis: Diagnosis) -> tuple[PhaseReport, ...]:
    device = diagnosis.main.scope.device
    return tuple(_report(device, judged) for judged in diagnosis.phases) if device else ()


def _report(device: Device, judged: JudgedPhase) -> PhaseReport:
    phase, judgement = judged.phase, judged.judgement
    if judgement:
        worded = verdict(judgement)
    else:
        assert isinstance(judged.limit, limits.OfPhase)
        worded = evident_verdict(judged.limit)
    totals = device.ledger.totals(phase.steps.judged)
    return PhaseReport(
        kind=phase.kind,
        name=phase.name,
        label=phases.label(phase),
        main=phase is device.main_phase,
        total_ns=phase.total_ns,
        share=judged.share,
        steps=step_summary(phase.steps, device.lane.ranges.names),
        tokens_per_s=phase.steps.tokens_per_s,
        verdict=worded,
        unit=judgement.scope.unit if judgement else "the phase",
        breakdown={bucket: ns / phase.steps.count for bucket, ns in totals.items()},
        findings=judged.findings,
        kernels=top_kernels(judgement.scope, judgement.scope.steady, _MOST_KERNELS) if judgement else (),
        measured=not isinstance(judged.limit, limits.OfPhase),
        no_fault=phase.is_no_fault,
    )


def worth_a_line(reports: tuple[PhaseReport, ...]) -> list[PhaseReport]:
    """Choose the few other phases that a short answer names. Returns none if start-up would be the only one."""
    chosen = [report for report in reports if not report.main and _stands_out(report)]
    if all(report.kind == "startup" for report in chosen):
        return []
    return sorted(chosen, key=lambda report: report.kind == "startup")[:_MOST_LINES]


def _stands_out(report: PhaseReport) -> bool:
    return report.share >= _WORTH_A_LINE or any(finding.severity != "low" for finding in report.findings)
