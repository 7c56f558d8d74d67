"""Builds the section on where the time went: grouped buckets, a bar for each device, and idle time by range."""

from __future__ import annotations

import heapq
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from traceanalyzer.measure.timeline import buckets

if TYPE_CHECKING:
    from traceanalyzer.measure.ledger.summaries import DeviceSummary
    from traceanalyzer.wording.report import Report

GROUPS = {"compute": "Computing", "communication": "Communicating", "transfer": "Copying", "idle": "Idle"}
_MOST_DEVICES = 8
_MOST_IDLE_RANGES = 5
_LEAST_SHARE = 0.005  # smaller buckets are summed into one line


@dataclass(frozen=True)
class Group:
    title: str
    ns: float
    parts: dict[str, float]
    minor: dict[str, float]


@dataclass(frozen=True)
class DeviceBar:
    title: str
    device: DeviceSummary
    ledger: dict[str, float]


@dataclass(frozen=True)
class LedgerView:
    total_ns: float
    ordered: dict[str, float]
    groups: list[Group]
    devices: list[DeviceBar]  # over the whole span; none where that would only repeat the main bar
    idle_ns: int  # of the judged device's whole span
    idle_ranges: list[tuple[str, int]]


def ordered(ledger: Mapping[str, float]) -> dict[str, float]:
    """Sort the buckets by group, and within a group by time, largest first. Empty buckets are dropped."""
    rank = list(GROUPS).index
    return dict(
        sorted(((k, ns) for k, ns in ledger.items() if ns > 0), key=lambda x: (rank(buckets.group(x[0])), -x[1]))
    )


def ledger_view(result: Report) -> LedgerView | None:
    ledger = ordered(result.breakdown)
    if not ledger:
        return None
    total = sum(ledger.values())
    groups = []
    for group, title in GROUPS.items():
        if parts := {name: ns for name, ns in ledger.items() if buckets.group(name) == group}:
            minor = {name: ns for name, ns in list(parts.items())[1:] if ns < _LEAST_SHARE * total}
            minor = minor if len(minor) > 1 else {}
            groups.append(Group(title, sum(parts.values()), {k: parts[k] for k in parts if k not in minor}, minor))
    judged = next((device for device in result.devices if device.judged), None)
    idle_ns = judged.span_ns - judged.busy_ns if judged else 0
    idle_ranges = _idle_ranges(result, idle_ns) if judged and idle_ns >= 0.05 * judged.span_ns else []
    return LedgerView(total, ledger, groups, _devices(result), idle_ns, idle_ranges)


def _devices(result: Report) -> list[DeviceBar]:
    """Build bars for the judged device and the first few others, unless they would only repeat the main bar."""
    if len(result.devices) == 1 and not result.steps:
        return []
    shown = sorted(sorted(range(len(result.devices)), key=lambda i: not result.devices[i].judged)[:_MOST_DEVICES])
    processes = Counter(device.id for device in result.devices)
    return [
        DeviceBar(
            f"Device {device.id}" + (f", process {device.process}" if processes[device.id] > 1 else ""),
            device,
            ordered(device.ledger),
        )
        for device in (result.devices[index] for index in shown)
    ]


def _idle_ranges(result: Report, idle_ns: int) -> list[tuple[str, int]]:
    large = ((row.name, row.idle_ns) for row in result.ranges if row.idle_ns and row.idle_ns >= 0.02 * idle_ns)
    return heapq.nlargest(_MOST_IDLE_RANGES, large, key=lambda row: row[1])
