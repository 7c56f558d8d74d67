"""The gate's answer as data, with no sentences."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

from traceanalyzer.gate.policy import Budget
from traceanalyzer.gate.remarks import Remark
from traceanalyzer.measure.timeline import buckets

EXIT_PASSED, EXIT_FAILED, EXIT_UNKNOWN = 0, 1, 3
PASSING = ("within-limit", "improvement")
STATUS_OF_VERDICT = {
    "regression": "broken",
    "inconclusive": "unknown",
    "within-limit": "passed",
    "improvement": "passed",
}


@dataclass(frozen=True)
class Cause:
    """A part of the change. Times and calls are for one step, or for the capture where there are no steps."""

    name: str
    short_name: str
    bucket: str  # of the ledger
    kind: str  # such as "slower", "added" or "replaced"; docs/gate.md lists them
    baseline_ns: int
    candidate_ns: int
    baseline_calls: float | None = None
    candidate_calls: float | None = None
    replaces: str | None = None  # the kernel that ran in its place
    only_precision: bool = field(default=False, repr=False)  # it replaces the same kernel in another precision

    @property
    def category(self) -> str:
        """A kernel category, a copy direction, "graph" or "idle"."""
        return "idle" if self.bucket in buckets.IDLE else self.bucket

    @property
    def is_kernel(self) -> bool:
        return self.bucket in (*buckets.COMPUTE, buckets.COMMUNICATION) and self.bucket != buckets.GRAPH

    @property
    def delta_ns(self) -> int:
        return self.candidate_ns - self.baseline_ns


@dataclass(frozen=True)
class Side:
    """The baseline or the candidate."""

    labels: tuple[str, ...]  # of its runs
    steps: tuple[int, ...]  # the steady steps of each run
    value_ns: int | None = None  # of the metric: the mean over the runs
    runs_ns: tuple[int, ...] = ()
    step_times_ns: tuple[int, ...] = ()  # a sample, for drawing
    tail_ns: int | None = None  # the 95th percentile of the steps


@dataclass(frozen=True)
class GrownRegion:
    """The region that holds most of a slowdown. Its times are per step, and include the GPU's idle time in it."""

    kind: str  # "range", "module" or "line"
    name: str
    baseline_ns: int
    candidate_ns: int


@dataclass(frozen=True)
class Needed:
    """How many steps or runs each side needs to settle a noisy comparison."""

    count: int
    of: str  # "steps" or "runs"


@dataclass(frozen=True)
class When:
    """When the candidate's steps are slower."""

    kind: Literal["throughout", "from-step", "now-and-then"]
    first: int | None = None  # the first slow step of "from-step"
    last: int | None = None  # and its last one, if the run recovers
    every: int | None = None  # steps, where "now-and-then" is regular


@dataclass(frozen=True)
class Frequency:
    """How often a phase runs on each side, and how many steps the main phase has there."""

    baseline: float
    candidate: float
    baseline_main: int
    candidate_main: int


@dataclass(frozen=True)
class Judgement:
    """The verdict on one measured time, such as a phase's step, with its own interval and causes."""

    verdict: str  # "regression", "improvement", "within-limit" or "inconclusive"
    metric: str  # "step_time" or "gpu_time"
    baseline: Side
    candidate: Side
    unit: str = "step"  # what times are for: "step" or "capture"
    obstacle: Remark | None = None  # why the sides cannot be compared; then all that follows is empty
    change: float | None = None  # a fraction
    interval: tuple[float, float] | None = None  # 95%
    resampled: str | None = None  # "steps" or "runs"
    is_scaled: bool = False  # to equal work
    without_copies: bool = False  # a run does not record them
    needed: Needed | None = None
    doubt: Remark | None = None  # why the verdict is not the one that the numbers give
    warnings: tuple[Remark, ...] = ()
    causes: tuple[Cause, ...] = ()
    changes: tuple[Remark, ...] = ()  # the causes as a programmer would sum them up, such as "fp32 to bf16"
    when: When | None = None  # this and `region` are set only if the candidate is slower
    region: GrownRegion | None = None
    frequency: Frequency | None = None  # the phase runs more or less often; then times include a main step


@dataclass(frozen=True)
class PhaseOutcome:
    """One phase on both sides. Each side's phases add up to its span."""

    kind: str
    name: str
    baseline_ns: int  # all of its time, in the mean run
    candidate_ns: int
    judgement: Judgement | None
    decides: bool  # whether its verdict can fail the gate

    @property
    def title(self) -> str:
        return self.name or self.kind


@dataclass(frozen=True)
class Difference:
    """A difference in the environment. None stands for a variable that is not set."""

    name: str
    baseline: str | None
    candidate: str | None


@dataclass(frozen=True)
class FindingChange:
    """A finding that only one side has."""

    rule: str
    title: str
    severity: str
    change: str  # "appeared" or "went"


@dataclass(frozen=True)
class NewFindings:
    """The budget of `fail_on_new`."""

    severity: str
    titles: tuple[str, ...] = ()  # of those that break it


@dataclass(frozen=True)
class BudgetResult:
    budget: Budget | NewFindings | Literal["threshold", "idle-share"]
    status: str  # "passed", "broken" or "unknown"
    unit: str  # of the three values: "ns", "bytes", "fraction" or "count"
    baseline: float | None
    candidate: float | None
    limit: float | None  # the most that the candidate may be
    unchecked: str | None = None  # why its status is unknown; `wording/comparison/budgets.py` has the reasons


@dataclass(frozen=True)
class Outcome:
    """All that the gate found."""

    judgement: Judgement  # of the phase that decides
    phase: PhaseOutcome | None  # that phase; None where a side has none
    phases: tuple[PhaseOutcome, ...]  # the main one first
    threshold: float  # a fraction
    budgets: tuple[BudgetResult, ...]  # the threshold first
    findings: tuple[FindingChange, ...]
    environment: tuple[Difference, ...]
    warnings: tuple[Remark, ...]
    job_change: float | None = None  # in all recurring time for the same work, on the GPU where it grew most
    gpu: int | None = None  # the index of the deciding GPU, if several GPUs work independently


def exit_code(verdict: str, budget_statuses: Iterable[str]) -> int:
    """Return 0 to pass, 1 for a regression or a broken budget, and 3 if the gate cannot tell."""
    statuses = set(budget_statuses)
    if verdict == "regression" or "broken" in statuses:
        return EXIT_FAILED
    if verdict == "inconclusive" or "unknown" in statuses:
        return EXIT_UNKNOWN
    return EXIT_PASSED
