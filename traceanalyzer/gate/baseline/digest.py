"""A run's digest: all that a comparison may use.

These structs are also the baseline file, which msgspec reads and writes. So a file gives the same verdict as its
traces, and a field is never renamed. People edit and merge such files, so every value has bounds.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from statistics import fmean
from typing import TYPE_CHECKING, Annotated, Literal, NamedTuple

from msgspec import Meta, Struct

from traceanalyzer.config import SEVERITIES
from traceanalyzer.measure.loops.phase import KINDS, NO_FAULT
from traceanalyzer.measure.timeline import buckets
from traceanalyzer.names import marks

PLACES = 64  # a step's operations are cut into so many equal slices, one for each bit of a word
LEVELS = ("minor", *SEVERITIES)  # a minor pattern is there, but is worth too little to be a finding

# How far the parts of the steps may be from their sum.
_ROUNDING, _ROUNDING_NS = 1e-4, 1000
_GROUPED = 0.5  # a long run keeps the means of groups, which are not all of one size

Amount = Annotated[float, Meta(ge=0, le=1e30)]
Whole = Annotated[int, Meta(ge=0, le=2**63 - 1)]
Positive = Annotated[int, Meta(ge=1, le=2**63 - 1)]
Text = Annotated[str, Meta(max_length=2000)]
Times = Annotated[tuple[Whole, ...], Meta(max_length=20_000)]
if TYPE_CHECKING:  # mypy takes no Literal of a tuple
    BusyBucket = str
    IdleBucket = str
    Level = str
    PhaseKind = str
else:
    BusyBucket, IdleBucket, Level, PhaseKind = (Literal[own] for own in (buckets.BUSY, buckets.IDLE, LEVELS, KINDS))


class Stored(Struct, frozen=True, omit_defaults=True):
    """A part of the file."""


class Tally(NamedTuple):
    """The sums over an operation's calls."""

    calls: Amount = 0
    ns: Amount = 0
    exposed_ns: Amount = 0  # that time as the ledger counts it, where overlapped time counts only once
    bytes: Amount = 0  # copied; 0 where unknown
    threads: Amount = 0  # launched; 0 where unknown

    def plus(self, other: Tally) -> Tally:
        return Tally(*(own + theirs for own, theirs in zip(self, other, strict=True)))

    def times(self, factor: float) -> Tally:
        return Tally(*(value * factor for value in self))


class Operation(Stored, frozen=True):
    """A kernel, a direction of copies, hidden graphs, or all the smallest kernels of one category."""

    name: Text
    short_name: Text
    base_name: Text  # empty for all but single kernels
    category: BusyBucket
    precision: Text | None = None

    @classmethod
    def rest_of(cls, category: str) -> tuple[str, Operation]:
        """Return the key and the operation that stand for a category's smallest kernels."""
        name = f"smaller kernels ({buckets.label(category)})"
        return f"rest-{category}", cls(name, name, "", category)

    @property
    def is_kernel(self) -> bool:
        return bool(self.base_name)

    @property
    def is_compiled(self) -> bool:
        """Whether torch.compile or XLA wrote it."""
        return bool(marks.of_kernel("compiled").search(self.short_name))

    @property
    def is_transfer(self) -> bool:
        return self.category in buckets.TRANSFER


class Size(NamedTuple):
    """A serving engine's steps that compute about equally many tokens."""

    tokens: Annotated[float, Meta(ge=1, le=1e12)]
    steps: Positive
    mean_ns: Positive


class StepTimes(Stored, frozen=True):
    """The steady steps of a phase. A long run keeps the means of groups of consecutive steps."""

    count: Positive
    source: Literal["ranges", "pattern", "span"]  # with "span" nothing repeats, and the phase counts as one step
    times_ns: Times
    busy_ns: Times
    idle_ns: dict[IdleBucket, Whole]  # over all of them
    marker: Text = ""  # a hash of the range's name
    first: Whole = 1  # the number that reports give the first of them
    quantiles_ns: Times = ()  # of single steps, where `times_ns` holds means
    sizes: Annotated[tuple[Size, ...], Meta(max_length=1000)] = ()  # where an engine's ranges state the tokens
    even_ns: Times = ()  # with sizes: `times_ns` as if all steps were of the mean size

    def __post_init__(self) -> None:
        if not 0 < len(self.times_ns) == len(self.busy_ns) <= self.count:
            raise ValueError("`times_ns` and `busy_ns` must be equally long, from 1 to `count`")
        if self.source != "span" and min(self.times_ns) == 0:
            raise ValueError("`times_ns` must be above zero")
        if self.sizes and (sum(it.steps for it in self.sizes) != self.count or sorted(self.sizes) != list(self.sizes)):
            raise ValueError("`sizes` must rise, and hold `count` steps")
        if len(self.even_ns) != len(self.times_ns) * bool(self.sizes) or (self.sizes and self.source == "span"):
            raise ValueError("`even_ns` must go with `sizes` and `times_ns`")

    @property
    def mean_ns(self) -> float:
        return fmean(self.times_ns)


class Noted(Stored, frozen=True):
    """A finding, without its evidence."""

    title: Text
    severity: Level
    listed: bool = True  # false for one that is minor, part of another, or hidden behind another
    saving: Amount | None = None  # the expected one, as a part of the step


class Phase(Stored, frozen=True):
    """One loop of the tree, with the levels above and below its steps. Start-up and waiting keep only their length."""

    kind: PhaseKind
    total_ns: Whole  # the phases of a run add up to its span
    name: Annotated[str, Meta(pattern=r"^[a-z0-9-]{0,40}\Z")] = ""  # tells phases of one kind apart
    rounds: Positive = 1  # the level above: how often the job turns to this phase
    count: Positive = 1  # its steps, steady or not
    inner: Positive | None = None  # the level below: the iterations within a typical step
    warmup_ns: Times = ()  # the steps just before it that went to start-up
    set_up_steps: Whole = 0  # how many warm-up steps ran up to the last one that mostly loads modules or allocates
    apart_ns: Whole = 0  # one-off pauses: the time by which unsteady steps exceed the slowest steady step
    steps: StepTimes | None = None
    work: dict[str, Tally] = {}  # in the steady steps, by the key of the operation
    places: dict[str, Annotated[str, Meta(pattern=r"^[0-9a-f]{1,16}\Z")]] = {}  # bits, in hexadecimal
    regions: dict[str, Whole] = {}  # GPU and idle time per step, by `region_key`
    flops: Whole = 0  # of matrix work per step, by the operators' shapes; 0 where unknown

    @property
    def recurs(self) -> bool:
        """Whether a longer run has more of it."""
        return self.kind not in NO_FAULT

    @property
    def step_count(self) -> int:
        """Its steady steps, or 0 if nothing repeats."""
        return self.steps.count if self.steps and self.steps.source != "span" else 0

    @property
    def iterations(self) -> int:
        """How often its loop ran, warm-up included."""
        return self.count + len(self.warmup_ns)

    @property
    def adds_up(self) -> bool:
        """Whether busy and idle time make up the steps. They are stored apart, so a lost or edited line shows."""
        if not self.steps:
            return True
        parts_ns = sum(tally.exposed_ns for tally in self.work.values()) + sum(self.steps.idle_ns.values())
        whole_ns = self.steps.mean_ns * self.steps.count
        tolerance = _ROUNDING if len(self.steps.times_ns) == self.steps.count else _GROUPED
        return abs(parts_ns - whole_ns) <= tolerance * whole_ns + _ROUNDING_NS


class Selected(Stored, frozen=True):
    """The options that chose a part of the trace."""

    step_range: Text | None = None
    window_ns: tuple[Whole | None, Whole | None] | None = None
    device: Whole | None = None
    run: Positive | None = None


@dataclass(frozen=True)
class Private:
    """Names of files and ranges, which may hold a host or a path. They are never stored, and never compared."""

    source: str = field(default="", compare=False)
    regions: Mapping[str, tuple[str, str]] = field(default_factory=dict, compare=False)  # kind and name, by key
    loss_texts: tuple[str, ...] = field(default=(), compare=False)
    own_name: str = field(default="", compare=False)  # see `Capture.own_name`


class Digest(Stored, frozen=True):
    """One run of a job, or one GPU of a run."""

    totals: dict[str, Tally]  # of the whole capture on all GPUs, by a hash of the kernel's match key or by bucket
    operations: dict[str, Operation] = {}  # by the same keys. A file lists them once for all runs
    phases: Annotated[tuple[Phase, ...], Meta(max_length=200)] = ()  # of one GPU, the main one first; none in a summary
    span_ns: Whole | None = None
    idle_ns: dict[IdleBucket, Whole] = {}  # in the whole span
    rank_spans_ns: Times = ()  # of a job's ranks. They identify the recording, whichever rank is judged
    gpus: tuple[Digest, ...] = ()  # each by itself, where several work without communicating
    lacks_gpus: bool = False  # the run has such GPUs, but in separate files that were not reduced
    selected: Selected = Selected()
    made_as: Positive | None = None  # the version of the format, if the run was upgraded from an earlier one
    recorded: Annotated[datetime, Meta(tz=True)] | None = None
    label: Text = ""  # the user's, such as a commit
    environment: dict[str, Text] = {}
    variables: dict[str, Text] | None = None  # None if the capture records none
    copies_recorded: bool = True
    summed_runs: Positive = 1  # a log may hold several runs
    page_fault_ns: Whole = 0
    peak_bytes: dict[Literal["tensors", "cuda"], Whole] = {}  # by what the profiler counts
    losses: tuple[Text, ...] = ()  # the codes of the notices for which the capture must not pass
    findings: dict[str, Noted] = {}  # each rule's gravest, in any phase
    checked: tuple[Text, ...] = ()  # the rules that could run
    known_rules: tuple[Text, ...] = ()  # the checked rules, and those that the capture had no data for
    private: Private | None = None

    @property
    def names(self) -> Private:
        return self.private or Private()

    @property
    def step_count(self) -> int:
        return self.phases[0].step_count if self.phases else 0

    @property
    def gpus_used(self) -> int:
        count = self.environment.get("GPUs used", "")
        return max(int(count), 1) if count.isdecimal() and len(count) < 9 else 1

    @property
    def compute_ns(self) -> float:
        """The summed durations of all kernels and graphs."""
        return sum(tally.ns for key, tally in self.totals.items() if not self.operations[key].is_transfer)

    @property
    def graph_share(self) -> float:
        """The part of compute time that is hidden in graphs."""
        return self.totals.get(buckets.GRAPH, Tally()).ns / max(self.compute_ns, 1)

    @property
    def communicates(self) -> bool:
        return any(self.operations[key].category in (buckets.COMMUNICATION, "peer") for key in self.totals)
