"""The few figures of a device and of its steps that a report keeps."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from traceanalyzer.measure.ledger.device import Device
from traceanalyzer.measure.ledger.host_facts import HostFacts, Spot
from traceanalyzer.measure.timeline.steps import Label, Steps
from traceanalyzer.names.ranges import shown_family
from traceanalyzer.trace.tables import Ints


@dataclass(frozen=True)
class Percentiles:
    """Of some times. They are interpolated between the two nearest, as the gate's are."""

    count: int
    median_ns: int
    p95_ns: int
    p99_ns: int
    max_ns: int


@dataclass(frozen=True)
class StepSummary:
    count: int  # of judged steps
    examined: int  # how many of them were read in full: fewer only in a sampled trace
    mean_ns: int
    median_ns: int
    p95_ns: int
    p99_ns: int
    min_ns: int
    max_ns: int
    source: str  # "ranges" or "pattern"
    marker: str  # the range, or the kernel that begins a step
    set_apart: Mapping[str, tuple[int, int]]  # slots and nanoseconds, by label


@dataclass(frozen=True)
class DeviceSummary:
    id: int
    process: int
    gpu: str | None
    judged: bool  # whether the verdict and the findings are about this device
    span_ns: int
    busy_ns: int
    ledger: Mapping[str, int]  # sums to span_ns
    steady_ledger: Mapping[str, int]  # over the judged steps
    steps: StepSummary | None


@dataclass(frozen=True)
class HostSummary:
    cpus: int | None = None
    workers: int | None = None  # of the loader
    hot: tuple[Spot, ...] = ()  # what the launching threads did in the GPU's idle time


def host_summary(host: HostFacts) -> HostSummary:
    return HostSummary(host.cpus, host.workers.count if host.workers else None, host.hot)


def percentiles(times_ns: Ints) -> Percentiles:
    median_ns, p95_ns, p99_ns, max_ns = map(round, np.quantile(times_ns, (0.5, 0.95, 0.99, 1)).tolist())
    return Percentiles(len(times_ns), median_ns, p95_ns, p99_ns, max_ns)


def step_summary(steps: Steps, range_names: Sequence[str]) -> StepSummary | None:
    """Summarize the judged steps. Returns None if nothing repeats."""
    if steps.source is None:
        return None
    times_ns = steps.duration[steps.judged]
    spread = percentiles(times_ns)
    marker = steps.marker or ""
    set_apart = {
        label.name.lower(): (int(slots.sum()), int(steps.duration[slots].sum()))
        for label in Label
        if label != Label.STEADY and (slots := steps.label == label).any()
    }
    return StepSummary(
        count=steps.count,
        examined=int((steps.judged & steps.is_read).sum()),
        mean_ns=round(steps.mean_ns),
        median_ns=spread.median_ns,
        p95_ns=spread.p95_ns,
        p99_ns=spread.p99_ns,
        min_ns=int(times_ns.min()),
        max_ns=spread.max_ns,
        source=steps.source,
        marker=shown_family(marker, range_names) if steps.source == "ranges" else marker,
        set_apart=set_apart,
    )


def device_summary(device: Device, judged: bool) -> DeviceSummary:
    lane, ledger = device.lane, device.ledger
    return DeviceSummary(
        id=device.id,
        process=device.process,
        gpu=device.gpu.name if device.gpu else None,
        judged=judged,
        span_ns=lane.end_ns - lane.start_ns,
        busy_ns=ledger.busy_ns,
        ledger=ledger.totals(),
        steady_ledger=ledger.totals(device.steps.judged),
        steps=step_summary(device.steps, lane.ranges.names),
    )
