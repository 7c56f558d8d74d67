"""The gate's answer with its sentences, as plain data. Renderers lay it out and decide nothing."""

from dataclasses import dataclass

from traceanalyzer.gate import outcome
from traceanalyzer.gate.outcome import Cause, Difference, FindingChange, GrownRegion, Needed, Side, When
from traceanalyzer.wording.inside_kernels import CounterChange


@dataclass(frozen=True)
class BudgetCheck:
    """A budget, and how the candidate stands against it."""

    name: str
    status: str  # "passed", "broken" or "unknown"
    unit: str  # of the three values: "ns", "bytes", "fraction" or "count"
    baseline: float | None
    candidate: float | None
    limit: float | None  # the most that the candidate may be
    note: str = ""


@dataclass(frozen=True)
class PhaseChange:
    """One phase on both sides."""

    kind: str
    name: str  # tells phases of one kind apart; else empty
    baseline_ns: int  # all of its time; a side's phases add up to its span
    candidate_ns: int
    baseline_step_ns: int | None = None  # where its steps are compared
    candidate_step_ns: int | None = None
    verdict: str | None = None  # None where it is not judged
    decides: bool = False  # whether its verdict can fail the gate
    change: float | None = None  # of its step if the phase has a verdict, and else of its total time
    interval: tuple[float, float] | None = None
    note: str = ""


@dataclass(frozen=True, repr=False)
class WordedComparison:
    """Whether the candidate is slower than the baseline, and why. The public Comparison has these attributes."""

    verdict: str  # "regression", "improvement", "within-limit" or "inconclusive"
    text: str  # the verdict in a sentence or two
    metric: str  # "step_time" or "gpu_time"
    threshold: float  # a fraction, as the change and the interval are
    baseline: Side
    candidate: Side
    unit: str = "step"  # what times are for: "step" or "capture"
    change: float | None = None  # None if the sides cannot be compared
    interval: tuple[float, float] | None = None  # 95%
    resampled: str | None = None  # "steps" or "runs"
    method: str = ""  # what was compared, and what the interval covers
    needed: Needed | None = None
    causes: tuple[Cause, ...] = ()
    budgets: tuple[BudgetCheck, ...] = ()  # the overall threshold first
    findings: tuple[FindingChange, ...] = ()
    environment: tuple[Difference, ...] = ()
    warnings: tuple[str, ...] = ()
    phase: str | None = None  # the deciding phase, which the verdict, the change and the causes describe
    phases: tuple[PhaseChange, ...] = ()  # the main one first
    when: When | None = None  # this and `region` are set only if the candidate is slower
    region: GrownRegion | None = None
    gpu: int | None = None  # the index of the deciding GPU, if several GPUs work independently
    is_noise: bool = False  # the change is too small to be worth a table of causes
    counters: tuple[CounterChange, ...] = ()  # if both sides have Nsight Compute counters; largest change first

    @property
    def exit_code(self) -> int:
        """0 to pass; 1 for a regression or a broken budget; 3 if the gate cannot tell."""
        return outcome.exit_code(self.verdict, (budget.status for budget in self.budgets))

    @property
    def shown_causes(self) -> tuple[Cause, ...]:
        """The causes, unless they are noise and no budget is broken."""
        return () if self.is_noise and self.exit_code != outcome.EXIT_FAILED else self.causes

    @property
    def passed(self) -> bool:
        return self.exit_code == outcome.EXIT_PASSED
