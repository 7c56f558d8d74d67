"""A whole trace with the measurements that all of its scopes share."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from operator import call

import numpy as np

from traceanalyzer.errors import InputError
from traceanalyzer.measure.host.cpus import CpuUse
from traceanalyzer.measure.kernels.totals import Tables, tables_of
from traceanalyzer.measure.ledger.device import Device
from traceanalyzer.measure.loops.lost import lost_notice
from traceanalyzer.measure.loops.markers import Markers
from traceanalyzer.measure.program.operators import OperatorCalls
from traceanalyzer.measure.program.regions import RegionMap, region_map_of
from traceanalyzer.measure.timeline import buckets
from traceanalyzer.measure.timeline.catalog import Catalog
from traceanalyzer.measure.timeline.lane import Lane
from traceanalyzer.measure.timeline.runtime import runtime_of
from traceanalyzer.measure.timeline.selection import Selection, in_window, select, split_into_lanes
from traceanalyzer.names import marks
from traceanalyzer.threads import each
from traceanalyzer.trace import Notice, Trace
from traceanalyzer.trace.health import repaired
from traceanalyzer.trace.roles import cuda_call_count, launch_count
from traceanalyzer.trace.tables import Mask

# How many range names an error lists, and how much of each: about two lines of a terminal.
_LISTED_RANGES = 8
_LISTED_LENGTH = 40


class MeasuredTrace:
    """The operations that the user selected, split into devices. A summary has no devices."""

    def __init__(
        self,
        trace: Trace,
        selection: Selection | None = None,
        thin: "Callable[[MeasuredTrace], list[Device]] | None" = None,
    ) -> None:
        """`thin` may replace the devices by samples of them, before anything but their steps is measured."""
        self.trace = trace
        self.selection = selection or Selection()
        self.catalog = Catalog(trace.ops)
        self.runtime = runtime_of(trace, self.catalog)
        ops = repaired(trace.ops, trace.faults)
        self.origin_ns = int(ops.start.min()) if trace.is_timeline and len(ops) else 0
        self.ops = select(trace, ops, self.selection, self.origin_ns)
        lanes = split_into_lanes(trace, self.ops, self.catalog) if trace.is_timeline else []
        whole = {
            lane.owner: lane
            for lane in (split_into_lanes(trace, ops, self.catalog) if self.selection.window_ns else lanes)
        }
        self.devices = [self._device(lane, whole[lane.owner]) for lane in lanes]
        self._region_maps: dict[Device, RegionMap | None] = {}
        self._operators: dict[Device, OperatorCalls | None] = {}
        self._check_step_range()
        self._check_phase()
        if thin:
            self.devices = thin(self)
        if len(self.devices) > 1:
            each(call, [*(device.measure for device in self.devices), lambda: self.tables], len(self.ops))

    def _device(self, lane: Lane, whole: Lane) -> Device:
        selection = self.selection
        if int(lane.ops.process[0]) in self.trace.faults.mostly_lost:  # any rhythm in what is left is the profiler's
            selection = replace(selection, as_one_step=True)
        return Device(lane, whole, self.trace.capture.gpus, selection, self.runtime)

    def busiest(self, process: int | None = None) -> Device | None:
        """Return the device with the most work of its own, of one process or of all. The others wait for it."""
        devices = [device for device in self.devices if process in (None, device.process)]
        if len(devices) < 2:
            return devices[0] if devices else None
        return max(devices, key=_own_work_ns)

    @property
    def notices(self) -> tuple[Notice, ...]:
        """The reader's notices, and one for any loss of records that only the steps reveal."""
        lost = [phase for device in self.devices for phase in device.phases if phase.records_lost]
        return (*self.trace.notices, lost_notice(lost)) if lost else self.trace.notices

    @property
    def framework(self) -> str | None:
        return self.runtime.framework

    @cached_property
    def tables(self) -> Tables:
        return tables_of(self.trace, self.catalog)

    def measure_ahead(self, device: Device) -> None:
        """Compute what every report needs of a device. In a long trace the parts run side by side."""
        parts: list[Callable[[], object]] = [
            device.measure,
            lambda: (self.region_map(device), self.operators(device)),
            lambda: (self.tables, device.lane.busy, device.lane.later_nodes),
        ]
        each(call, parts, len(device.lane.ops))

    def rows_of(self, device: Device) -> Mask:
        """Return the rows of the trace's operations that are in a device's lane."""
        ops = self.trace.ops
        own = (ops.process == device.process) & (ops.device == device.id)
        own[self.trace.faults.misplaced] = False
        return np.asarray(own & in_window(ops, self.selection, self.origin_ns))

    def region_map(self, device: Device) -> RegionMap | None:
        """Return the regions behind a device's work, or None where the capture has none."""
        if device not in self._region_maps:
            from_emit_nvtx = not self.trace.capture.modules_are_frames and len(self.trace.operators) > 0
            self._region_maps[device] = region_map_of(device.lane, self.framework == "pytorch", from_emit_nvtx)
        return self._region_maps[device]

    def operators(self, device: Device) -> OperatorCalls | None:
        """Return the operators behind a device's work, or None where the capture has none."""
        if device not in self._operators:
            has_operators = marks.found_in(device.lane.ranges.names, marks.of_range("namespaced")).any()
            region_map = self.region_map(device) if has_operators else None
            self._operators[device] = OperatorCalls(region_map) if region_map else None
        return self._operators[device]

    @cached_property
    def cpu_use(self) -> CpuUse:
        return CpuUse(self.trace)

    @property
    def is_lossy(self) -> bool:
        return any(notice.lossy for notice in self.trace.notices)

    @property
    def launch_calls(self) -> int:
        return launch_count(self.trace.calls)

    @property
    def cuda_calls(self) -> int:
        return cuda_call_count(self.trace.calls)

    def _check_phase(self) -> None:
        wanted = self.selection.phase
        device = None if wanted is None else self.busiest()
        if device and not device.picked_phase:
            titles = ", ".join(phase.title for phase in device.phases)
            raise InputError(self.trace.capture.source, f"it has no phase {wanted!r}", f"Its phases: {titles}.")

    def _check_step_range(self) -> None:
        wanted = self.selection.step_range
        device = None if wanted is None else self.busiest()
        if not device or wanted is None:
            return
        markers = Markers(device.whole)
        if len(markers.matching(wanted)) > 1:
            return
        found = [*markers.longest(named=True), *markers.longest(named=False)][:_LISTED_RANGES]
        names = ", ".join(repr(name[:_LISTED_LENGTH]) for name in found)
        raise InputError(
            self.trace.capture.source,
            f"fewer than two ranges named {wanted!r} launch GPU work",
            f"The longest ranges are {names}." if found else "It has no ranges.",
        )


def _own_work_ns(device: Device) -> int:
    """Sum the device's GPU time without collectives, whose length includes waiting for others."""
    lane = device.lane
    own = lane.bucket != buckets.BUSY.index(buckets.COMMUNICATION)
    return int((lane.ops.duration[own] * device.multiplicity[own]).sum())
