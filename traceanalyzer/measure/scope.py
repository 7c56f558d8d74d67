"""What is judged: one phase of one device, and the job that it is part of. Rules and the engine take a scope."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property, wraps
from threading import RLock
from typing import TypeVar, cast

import numpy as np

from traceanalyzer.measure.job.communication.table import Communication
from traceanalyzer.measure.job.facts import Job
from traceanalyzer.measure.job.lateness import RankWaits, rank_waits
from traceanalyzer.measure.kernels.counters import Counters, measure_counters
from traceanalyzer.measure.kernels.memory import MemoryUse, measure_memory
from traceanalyzer.measure.ledger.device import Device
from traceanalyzer.measure.ledger.host_facts import HostFacts
from traceanalyzer.measure.ledger.stretch import Stretch
from traceanalyzer.measure.loops.phase import Phase
from traceanalyzer.measure.loops.serving import SERVING_KINDS
from traceanalyzer.measure.measured import MeasuredTrace
from traceanalyzer.measure.prediction.gains import AmdahlGains, TimelineGains
from traceanalyzer.measure.prediction.job_gains import JobGains
from traceanalyzer.measure.profile import Profile
from traceanalyzer.measure.program import ranges
from traceanalyzer.measure.program.operators import Efficiency, OperatorCalls, OperatorRow, efficiency, operator_rows
from traceanalyzer.measure.program.regions import Places, Region, RegionMap, RegionTimes
from traceanalyzer.measure.program.stack import Program, describe_program
from traceanalyzer.measure.replay.fix import Fix, Saving
from traceanalyzer.measure.timeline import buckets
from traceanalyzer.measure.timeline.lane import Lane
from traceanalyzer.measure.timeline.steps import MIN_STEPS, Steps
from traceanalyzer.names import MATRIX_CATEGORIES, GpuFacts
from traceanalyzer.names.gpus import facts_of
from traceanalyzer.trace import Gpu, Kind
from traceanalyzer.trace.distinct import distinct
from traceanalyzer.trace.intervals import Intervals
from traceanalyzer.trace.tables import Floats, Ints, Mask

T = TypeVar("T")

_SAMPLED_OPS = 100_000  # enough to tell which GPUs a scope uses
_EVEN_ODDS = 0.5

_MOST_OF_CAPTURE = 0.75  # a judgement: a smaller phase is not called "the capture"


class Scope(Profile):
    """The measurements of one phase of one device. Without a device, it is a whole summary or an empty timeline.

    The members that `Profile` lacks serve the built-in rules, and may change between releases. What only a few rules
    need is a function in `measure.features`.
    """

    def __init__(
        self,
        measured: MeasuredTrace,
        device: Device | None,
        phase: Phase | None = None,
        job: Job | None = None,
        slowest_rank: Scope | None = None,
        slowest_of: Job | None = None,
    ) -> None:
        self.measured, self.device, self.job = measured, device, job
        self.trace, self.catalog, self.framework = measured.trace, measured.catalog, measured.framework
        self._slowest_rank, self._slowest_of = slowest_rank, slowest_of
        self._features: dict[object, object] = {}  # the results of `per_scope` functions
        self.phase = phase or (device.main_phase if device else None)
        self.is_main = not device or self.phase is device.main_phase
        self._stretch = Stretch(device, self.phase.steps, self.is_main) if device and self.phase else None
        if stretch := self._stretch:
            self.ops, self.steady, self.exposed_ns = stretch.lane.ops, stretch.ops, stretch.exposed_ns
            self.per_step, self.step_ns = stretch.per_step, stretch.steps.mean_ns
            self.weight, self.step_count = stretch.weight, stretch.steps.examined_count
        else:
            self._measure_summary()
        self.has_steps = bool(stretch and stretch.steps.source)
        self.unit = "each step" if self.has_steps else self._whole_unit()
        self.per = " a step" if self.has_steps else ""
        self.gpu = self._gpu_facts()

    @classmethod
    def main(cls, measured: MeasuredTrace) -> Scope:
        """Return the scope that a trace's report is about: the main phase of its busiest device."""
        if device := measured.busiest():
            measured.measure_ahead(device)
        return cls(measured, device)

    @property
    def stands_for_capture(self) -> bool:
        """Whether it is the phase that leads when the user picks none."""
        return not self.device or self.phase is self.device.phases[0]

    def _whole_unit(self) -> str:
        if not self.device:
            return "GPU time"
        is_most = self.device.phases[0].total_ns >= _MOST_OF_CAPTURE * sum(it.total_ns for it in self.device.phases)
        return "the capture" if self.stands_for_capture and is_most else "the phase"

    def _measure_summary(self) -> None:
        ops = self.ops = self.measured.ops
        # Rows cut off from a summary still took their time. Without it, the listed ones would look larger.
        unlisted_ns = self.trace.capture.unlisted_ns if self.measured.selection.device is None else 0
        self.steady = self.weight = np.ones(len(ops), bool)
        self.exposed_ns = np.asarray(ops.duration * (ops.kind != Kind.MIGRATION))  # migrations lie inside kernels
        self.step_ns, self.step_count = float(self.exposed_ns.sum()) + unlisted_ns, 1
        time_ns = np.bincount(self.catalog.bucket[ops.name], self.exposed_ns, len(buckets.BUSY)).astype(float)
        time_ns[buckets.BUSY.index("unknown")] += unlisted_ns
        self.per_step = {bucket: float(ns) for bucket, ns in zip(buckets.BUSY, time_ns, strict=True) if ns}

    def _gpu_facts(self) -> GpuFacts:
        listed = self.trace.capture.gpus
        used = {listed[id_] for id_ in distinct(self.ops.device[:_SAMPLED_OPS]).tolist() if id_ in listed}
        candidates = used or set(listed.values())
        one_model = len({gpu.name for gpu in candidates}) == 1
        return facts_of(min(candidates, key=str) if one_model else Gpu(""))

    # Only a timeline has `stretch`, `lane` and `steps`. A rule makes sure of one with `Need.TIMELINE`.

    @property
    def stretch(self) -> Stretch:
        """The judged steps on the timeline: their idle gaps, calls and ledger."""
        if self._stretch is None:
            raise ValueError("a summary has no timeline")
        return self._stretch

    @property
    def lane(self) -> Lane:
        return self.stretch.lane

    @property
    def multiplicity(self) -> Floats:
        """How many times each operation counts in a total of the judged steps. Unless sampled, that is `steady`."""
        return self.weight if self.weight is self.steady else self.weight * (self.steps.count / self.step_count)

    @property
    def steps(self) -> Steps:
        return self.stretch.steps

    # What a fix is worth.

    @cached_property
    def gains(self) -> TimelineGains | AmdahlGains:
        if waits := self.rank_waits:
            return JobGains(self.stretch, waits.job, waits.job.judged, waits.fraction)
        if self._slowest_of:
            return JobGains(self.stretch, self._slowest_of, self._slowest_of.slowest, 0.0)
        return TimelineGains(self._stretch) if self._stretch else AmdahlGains(self.exposed_ns, self.step_ns)

    def saving(self, low: Fix, high: Fix, expected: Fix | None = None) -> Saving:
        """Price a fix, between its least and its most effective form."""
        least_ns, most_ns = self.gains.range_ns(low, high)
        modelled_ns = int(self.expected_gain_ns(expected)) if expected else None
        return Saving(int(min(least_ns, most_ns)), int(most_ns), round(self.step_ns), self.gains.method, modelled_ns)

    def expected_gain_ns(self, fix: Fix) -> float:
        return self.gains.gain_ns(fix, self._loader_runs_beside)

    @cached_property
    def _loader_runs_beside(self) -> float:
        """How likely it is, from 0 to 1, that batches are prepared in the background and could limit faster steps."""
        if not self.device:
            return 0.0
        if self.catalog.kernels_where(lambda kernel: "dali" in kernel.traits).any():
            return 1.0
        workers = self.host.workers if self.bucket_share(buckets.INPUT) else None
        return float(workers.count > 0) if workers else _EVEN_ODDS

    def best_gain(self, fix: Fix) -> float:
        return self.gains.gain_ns(fix) / max(self.step_ns, 1)

    # Where in the program. Each is None or empty where the capture has no regions, operators or shapes.

    @property
    def region_map(self) -> RegionMap | None:
        """The tree of regions, and the node of each operation."""
        return self.measured.region_map(self.device) if self.device else None

    @cached_property
    def region_times(self) -> RegionTimes | None:
        return RegionTimes(self.region_map, self.stretch) if self.region_map else None

    @property
    def regions(self) -> tuple[Region, ...]:
        """The GPU and idle time per step of each region that matters."""
        return self.region_times.rows if self.region_times else ()

    @cached_property
    def range_rows(self) -> tuple[ranges.RangeRow, ...]:
        """The program's ranges with their times, over the device's whole span."""
        return tuple(ranges.range_rows(self.trace, self.device))

    @cached_property
    def places(self) -> Places | None:
        return Places(self.region_times) if self.region_times else None

    @property
    def operators(self) -> OperatorCalls | None:
        """The operator, shapes, FLOPs and bytes of each operation."""
        return self.measured.operators(self.device) if self.device else None

    def operator_rows(self) -> list[OperatorRow]:
        """Sum the operators by name and shapes over the whole file, on all GPUs of this model."""
        found = ((self.measured.operators(device), device.multiplicity) for device in self.alike_devices)
        return operator_rows([(calls, weight) for calls, weight in found if calls], self.gpu)

    @property
    def alike_devices(self) -> list[Device]:
        return [device for device in self.measured.devices if self.device and device.gpu == self.device.gpu]

    @cached_property
    def efficiency(self) -> Efficiency | None:
        if not self.operators or not self.operators.has_shapes:
            return None
        return efficiency(self.operators, self.ops.duration, self.weight, self.step_ns * self.step_count, self.gpu)

    # Measurements that the verdict and the rules share.

    @property
    def is_loop(self) -> bool:
        """Whether enough steps are judged to tell what is usual from an accident."""
        return bool(self.device) and self.steps.count >= MIN_STEPS

    @property
    def is_serving(self) -> bool:
        """Whether a language model reads prompts or generates tokens in it."""
        return self.phase is not None and self.phase.kind in SERVING_KINDS

    @cached_property
    def has_kernels(self) -> bool:
        return bool((self.ops.is_compute & self.steady).any())

    @property
    def has_work(self) -> bool:
        """Whether there is anything to judge: kernels, a loop of copies, or a phase between others' kernels."""
        if self.has_kernels or not self.device:
            return self.has_kernels
        return bool(self.ops.is_compute.any()) or (self.has_steps and not self.measured.launch_calls)

    @property
    def matrix_kernels(self) -> Mask:
        return self.kernels(lambda kernel: kernel.category in MATRIX_CATEGORIES)

    @cached_property
    def stack(self) -> Program:
        return describe_program(self, self.measured.runtime, self.region_map)

    @cached_property
    def parked(self) -> Mask:
        """The sleep, spin and delay kernels, which hold the GPU on purpose and are no work."""
        return self.catalog.parked(self.ops)

    def running_ns(self, chosen: Mask) -> float:
        """Return the time per step in which at least one of these operations runs, hidden or not."""
        rows = chosen & self.steady
        running = Intervals.union(self.ops.start[rows], self.ops.end[rows])
        return self.stretch.mean_ns(running) if self.device else running.total

    def enclosing_range(self, start: Ints, end: Ints) -> str | None:
        """Return the name of the range that encloses most of the time of these intervals, if one does."""
        return ranges.usual_range(self.lane, start, end)

    @cached_property
    def counters(self) -> Counters:
        """The means of the GPU's hardware counters, as far as they were sampled."""
        return measure_counters(self.lane, self.steps) if self.device else Counters()

    @cached_property
    def memory(self) -> MemoryUse:
        if not self.device:
            return MemoryUse()
        return measure_memory(self.lane, self.steps, self.device.gpu.memory_bytes if self.device.gpu else None)

    @property
    def larger_batch_may_fit(self) -> bool:
        """Whether advice may suggest a larger batch: the trace does not show that memory is too full for one."""
        return self.memory.larger_batch_may_fit(self.framework)

    @cached_property
    def host(self) -> HostFacts:
        """What the host did while the GPU was idle, and its CPUs and workers. Only a timeline has it."""
        return HostFacts(self.stretch, self.measured.cpu_use)

    @cached_property
    def rank_waits(self) -> RankWaits | None:
        """This rank's waiting for the others, or None where that is not known."""
        return rank_waits(self, self.job) if self.job else None

    @property
    def knows_waiting(self) -> bool:
        """Whether the ranks were matched, so that gains allow for the ranks that this one waits for."""
        return isinstance(self.gains, JobGains)

    @cached_property
    def communication(self) -> Communication:
        """The kind, size, group and purpose of each communication kernel."""
        return Communication(self, self.device, self.rank_waits, self.stack)

    @property
    def pace_setter(self) -> Scope | None:
        """The scope of the straggler, if this rank waits for one. A change to all ranks gains what it gains there."""
        waits = self.rank_waits
        return self._slowest_rank if waits and waits.for_straggler else None


def per_scope(measure: Callable[[Scope], T]) -> Callable[[Scope], T]:
    """Make a function of a scope run once for each scope, and keep its result there.

    Rules run side by side on threads, so a second caller waits for the first and shares its result.
    """
    lock = RLock()

    @wraps(measure)
    def cached(scope: Scope) -> T:
        with lock:
            if cached not in scope._features:
                scope._features[cached] = measure(scope)
            return cast("T", scope._features[cached])

    return cached
