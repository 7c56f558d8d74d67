"""An explanation as plain data, and the phrases that all kinds of it share."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from traceanalyzer.engine.checks import Finding
from traceanalyzer.measure.explain.parts import KernelTime, RegionTime
from traceanalyzer.measure.program.regions import Place
from traceanalyzer.measure.scope import Scope
from traceanalyzer.measure.timeline import buckets
from traceanalyzer.units import duration, percent, plural
from traceanalyzer.wording import phases, phrases, regions

_NAME_LENGTH = 80
_MOST_PLACES = 3
_MOST_FINDINGS = 3


@dataclass(frozen=True)
class Table:
    """Text in columns: a name, and then figures."""

    heads: tuple[str, ...]
    rows: Sequence[tuple[str, ...]]


@dataclass(frozen=True, repr=False)
class Answer:
    """Times are those of one step or pause, or those per step of a region or kernel."""

    text: str
    span_ns: int
    breakdown: Mapping[str, int]
    kernels: Sequence[KernelTime]
    regions: Sequence[RegionTime]
    details: Mapping[str, str]  # by label
    tables: Sequence[Table]  # what a reader is shown of the rows
    phase: str | None = None
    step: int | None = None
    start_ns: int | None = None  # counted from the first GPU operation
    usual_ns: int | None = None
    usual_breakdown: Mapping[str, int] | None = None
    layers_ns: Sequence[int] | None = None
    warnings: Sequence[str] = field(default_factory=tuple)


def known(details: Mapping[str, str | None]) -> dict[str, str]:
    return {label: text for label, text in details.items() if text}


def cut(name: str, length: int = _NAME_LENGTH) -> str:
    return name if len(name) <= length else name[: length - 1] + "…"


def cause(scope: Scope, bucket: str) -> str:
    """Name a bucket as the report does, which says so where only timing points to a loader."""
    is_guess = bucket == buckets.INPUT and not scope.host.input_is_shown
    return "idle, likely waiting for input" if is_guess else buckets.label(bucket)


def part_of_step(scope: Scope, time_ns: float) -> str:
    """Such as "3.1 ms of each step (20%)"."""
    share = percent(time_ns / max(scope.step_ns, 1))
    if not scope.has_steps:
        return f"{duration(time_ns)} ({share} of {unit(scope)})"
    return f"{duration(time_ns)} of {unit(scope)} ({share})"


def unit(scope: Scope) -> str:
    """Such as "each step", or among several phases "each step of decoding"."""
    if not scope.device or not scope.phase:
        return scope.unit
    is_alone = scope.stands_for_capture and sum(phase.repeats for phase in scope.device.phases) <= 1
    if is_alone:
        return scope.unit
    return f"each step of {phases.label(scope.phase)}" if scope.has_steps else phases.label(scope.phase)


def places(found: Iterable[Place]) -> str:
    return ", ".join(regions.place(place, str) for place in list(found)[:_MOST_PLACES])


def findings(found: Sequence[Finding], scope: Scope) -> str:
    """List findings by their headings. A saving is the whole finding's, also where part of it lies elsewhere."""
    headings = (
        f"{finding.title} [{finding.rule}]"
        + (
            f": fixing it everywhere saves {phrases.gain(finding.saving)} of {scope.unit}"
            if finding.saving.high_ns
            else ""
        )
        for finding in found[:_MOST_FINDINGS]
    )
    return "\n".join(headings)


def kernel_table(kernels: Sequence[KernelTime], whole_ns: float) -> Table:
    def cells(row: KernelTime) -> tuple[str, ...]:
        launches = plural(row.calls, "launch").partition(" ")[0]
        return row.short_name, duration(row.total_ns), percent(row.total_ns / max(whole_ns, 1)), launches

    return Table(("Kernel", "Time", "Share", "Launches"), list(map(cells, kernels)))


def region_table(head: str, found: Sequence[RegionTime]) -> Table:
    def cells(row: RegionTime) -> tuple[str, ...]:
        return row.path[-1], duration(row.gpu_ns), "–" if row.idle_ns is None else duration(row.idle_ns)

    return Table((head, "GPU", "Idle"), list(map(cells, found)))
