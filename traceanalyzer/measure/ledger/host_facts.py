"""Explains why the host was late: what it did while the GPU was idle, and what CPUs and workers its loader had."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from traceanalyzer.measure import series
from traceanalyzer.measure.host.activity import NO_INPUT, WORKING, Activity, describe
from traceanalyzer.measure.host.causes import Cause
from traceanalyzer.measure.host.cpus import CpuUse, Helpers
from traceanalyzer.measure.host.pauses import Pauses, spot_check
from traceanalyzer.measure.ledger.stretch import Stretch
from traceanalyzer.measure.timeline import buckets
from traceanalyzer.names import marks
from traceanalyzer.trace.host_tables import Origin, Stacks
from traceanalyzer.trace.intervals import Intervals, innermost
from traceanalyzer.trace.tables import UNKNOWN, Floats, Ints, among
from traceanalyzer.units import percent

# Judgements of what a reader wants to see.
_MOST_SPOTS = 10
_SMALLEST_SPOT = 0.01
_LISTED_ACTIVITIES = 3
_MOSTLY = 0.5
_FILLS = 0.75  # of an idle time; any other cause then explains little of it
_SPOT_CHECKS = 4000  # a share of so many is right to about a percentage point
_TELLING_PERIOD = 3  # any number of workers, or a queue of two batches, can make every other step wait
_LEADING_FUNCTION = 0.2  # of an activity's time; native samples spread over many functions


@dataclass(frozen=True)
class Spot:
    """One activity of the launching threads, in one function."""

    activity: Activity
    function: str  # "" where the trace names none, or no function stands out
    share: float

    @property
    def kind(self) -> str:
        """The activity's name, such as "writing"."""
        return self.activity.name.lower()

    @property
    def name(self) -> str:
        return describe(self.activity, self.function)

    def __str__(self) -> str:
        return f"{self.name} for {percent(self.share)}"


@dataclass(frozen=True)
class Explanation:
    """The cause of most of an idle bucket."""

    cause: Cause
    shown: bool  # the trace shows it; otherwise it follows from timing
    rival: Cause | None  # another cause that fits as well
    downloaded_bytes: int  # just before a typical pause of that cause
    uploaded_bytes: int  # and just after it


@dataclass(frozen=True)
class Workers:
    """A loader's worker processes, for each rank."""

    count: int
    inferred: bool = False  # from the rhythm of the stalls alone
    load: float | None = None  # the part of a CPU that each uses while the GPU waits for input
    restarted: bool = False


class HostFacts:
    def __init__(self, stretch: Stretch, cpu_use: CpuUse) -> None:
        self._stretch, self._cpu_use, self._host = stretch, cpu_use, stretch.device.host
        self._activities: dict[str, list[Spot]] = {}

    @cached_property
    def _idle(self) -> Intervals:
        return Intervals(self._stretch.gaps.start, self._stretch.gaps.end)

    @property
    def _judged(self) -> Intervals:
        return self._stretch.steps.examined_time

    def _weighed_overlap(self, instants: Intervals, start: Ints, end: Ints) -> Floats:
        """Return how much of these idle instants lies in each interval, weighted as its step is."""
        # A pause that reaches into two steps counts with the one in which the GPU first waits for it.
        first = np.minimum(instants.end.searchsorted(start, side="right"), len(instants) - 1)
        weight = self._stretch.weight_at(instants.start[first]) if len(instants) else 1
        return np.asarray(instants.overlap(start, end) * weight)

    def _idle_in(self, bucket: str) -> Intervals:
        paused = self._host.activity.get(bucket)
        return paused & self._idle if paused and not self._stretch.lane.skewed else Intervals.single(0, 0)

    @cached_property
    def _pauses(self) -> Pauses:
        """The host's pauses. A wait on a pipe or a queue for a batch, while workers run, counts as a wait for them."""
        pauses, for_input = self._host.pauses, self._host.activity.get(buckets.INPUT)
        if not for_input or not self._helpers:
            return pauses
        awaits = np.isin(pauses.activity, (Activity.POLLING, Activity.LOCKED)) & for_input.contains(pauses.start)
        return replace(pauses, activity=np.where(awaits, Activity.WORKER, pauses.activity))

    @cached_property
    def _launching(self) -> tuple[list[Spot], float]:
        """What the host did in the short gaps between launches, and the time per step of those gaps."""
        short = self._idle.take(self._stretch.gaps.cause == buckets.IDLE.index(buckets.LAUNCHING)) - self._host.stalls
        checks = spot_check(self._stretch.lane, short, _SPOT_CHECKS)
        return _spots(checks, (checks.end - checks.start) / _SPOT_CHECKS), self._stretch.mean_ns(short)

    def _parts(self, instants: Intervals) -> list[Spot]:
        total_ns = self._stretch.mean_ns(instants) * self._stretch.steps.examined_count
        inside_ns = self._weighed_overlap(instants, self._pauses.start, self._pauses.end)
        return _spots(self._pauses, inside_ns / max(total_ns, 1))

    @cached_property
    def hot(self) -> tuple[Spot, ...]:
        """The largest parts of the GPU's idle time, by what the host did in them."""
        if self._stretch.lane.skewed:
            return ()
        launching, launching_ns = self._launching
        shares = {(spot.activity, spot.function): spot.share for spot in self._parts(self._idle)}
        for spot in launching:
            key = spot.activity, spot.function
            shares[key] = shares.get(key, 0) + spot.share * launching_ns / self._stretch.mean_ns(self._idle)
        spots = sorted((Spot(*key, share) for key, share in shares.items()), key=lambda spot: -spot.share)
        return tuple(spot for spot in spots[:_MOST_SPOTS] if spot.share >= _SMALLEST_SPOT)

    def activities(self, bucket: str) -> list[Spot]:
        """Split an idle bucket by activity. Returns the largest parts, each with its leading function."""
        if bucket not in self._activities:
            spots = self._launching[0] if bucket == buckets.LAUNCHING else self._parts(self._idle_in(bucket))
            self._activities[bucket] = [] if self._stretch.lane.skewed else _by_activity(spots)[:_LISTED_ACTIVITIES]
        return self._activities[bucket]

    def main_activity(self, bucket: str) -> Spot | None:
        """Return the activity that fills most of an idle bucket, if one does. The profiler's time does not count."""
        own = [spot for spot in self.activities(bucket) if spot.activity != Activity.PROFILER]
        profiler = sum(spot.share for spot in self.activities(bucket) if spot.activity == Activity.PROFILER)
        return next((spot for spot in own if spot.share > _MOSTLY * (1 - profiler)), None)

    def explanation(self, bucket: str) -> Explanation | None:
        """Return the cause that most of an idle bucket has, if it is known."""
        causes = self._host.causes
        idle_ns = self._weighed_overlap(self._idle_in(bucket), causes.stalls.start, causes.stalls.end)
        if not (cause := _of_most(causes.cause, idle_ns)):
            return None
        own = np.flatnonzero(causes.cause == cause)
        by_length = own[np.argsort(idle_ns[own], kind="stable")]
        typical = by_length[np.searchsorted(np.cumsum(idle_ns[by_length]), idle_ns[own].sum() / 2)]
        return Explanation(
            cause,
            shown=bool(idle_ns[own] @ causes.shown[own] > _MOSTLY * idle_ns[own].sum()),
            rival=_of_most(causes.rival[own], idle_ns[own]),
            downloaded_bytes=int(causes.downloaded_bytes[typical]),
            uploaded_bytes=int(causes.uploaded_bytes[typical]),
        )

    def pauses_fill(self, share: float) -> bool:
        """Return whether the host's long pauses make up most of this share of the step."""
        per_step = self._stretch.per_step
        return per_step.get(buckets.HOST, 0) > _FILLS * share * sum(per_step.values())

    @property
    def has_slow_task(self) -> bool:
        """Whether the host's pauses are mostly one task that is slow by itself, and not the code between launches."""
        if self.explanation(buckets.HOST):
            return True
        main = self.main_activity(buckets.HOST)
        return main is not None and main.activity in WORKING and main.activity != Activity.COMPUTING

    @property
    def offloads(self) -> bool:
        """Whether the host's pauses are a part of the model or its optimizer, which the copies then serve."""
        why = self.explanation(buckets.HOST)
        return why is not None and why.cause in (Cause.CPU_LAYERS, Cause.CPU_OPTIMIZER)

    @property
    def pauses_are_no_input(self) -> bool:
        """Whether the host's pauses are shown to be work that no loader does, such as writing files."""
        main = self.main_activity(buckets.HOST)
        return main is not None and main.activity in NO_INPUT

    @property
    def is_shown_busy(self) -> bool:
        """Whether the trace shows work in most of the host's pauses, also in those that the GPU's work hides."""
        paused = self._host.stalls & self._judged
        working = self._host.pauses.during(*WORKING) | self._host.in_loader
        return self._stretch.mean_ns(paused & working) >= _MOSTLY * self._stretch.mean_ns(paused)

    def caller(self, start: Ints, end: Ints) -> str | None:
        """Return the function that made most of these CUDA calls, by time, if their backtraces were recorded."""
        lane = self._stretch.lane
        stacks = lane.table(Stacks)
        stacks = stacks.take((stacks.origin == Origin.CUDA_CALL) & among(stacks.thread, lane.foreground))
        order = np.argsort(start, kind="stable")
        row = innermost(stacks.start, stacks.end, start[order])
        if not (known := row != UNKNOWN).any():
            return None
        time_ns = np.bincount(stacks.name[row[known]], (end - start)[order][known])
        return stacks.names[int(time_ns.argmax())] if time_ns.max() > _MOSTLY * (end - start).sum() else None

    # The loader.

    @cached_property
    def input_is_shown(self) -> bool:
        """Whether the trace shows the loader in the stalls before batches, so that this is no guess from timing."""
        stalls = self._idle_in(buckets.INPUT)
        shown = self._host.in_loader | self._pauses.during(Activity.READING, Activity.WORKER, Activity.RECEIVING)
        return self._stretch.mean_ns(stalls & shown) > _MOSTLY * self._stretch.mean_ns(stalls)

    @property
    def cpus(self) -> int | None:
        """The logical CPUs that the job could use."""
        return self._cpu_use.cpus

    @property
    def most_workers(self) -> int | None:
        """The workers that a rank has CPUs for, if the ranks of this trace share the CPUs equally."""
        cpus = self.cpus or self._cpu_use.machine_cpus
        return cpus and max(1, cpus // self._cpu_use.ranks)

    def cpu_load(self, bucket: str) -> float | None:
        """Return the part of those CPUs that the job keeps busy during an idle bucket."""
        load = self._cpu_use.load(self._usual(self._idle_in(bucket)))
        return load / self.cpus if self.cpus and load is not None else None

    @cached_property
    def _helpers(self) -> Helpers | None:
        steps = self._stretch.steps
        return self._cpu_use.helpers(steps.time_of(steps.judged))  # the scheduler's events are never sampled

    def _usual(self, instants: Intervals) -> Intervals:
        """Leave out the instants of a sample's rare steps, unless no others are left."""
        steps = self._stretch.steps
        return (instants & steps.time_of(steps.representative)) or instants

    @cached_property
    def workers(self) -> Workers | None:
        """The loader's worker processes. None if the trace does not show them, as for a loader that uses threads."""
        loads_itself = self._uses("torch_loader_without_workers") or self._fetches_itself()
        if loads_itself and not self._uses("torch_loader_with_workers"):
            return Workers(0)
        if helpers := self._helpers:
            load = self._cpu_use.load(self._usual(self._idle_in(buckets.INPUT)), helpers.processes)
            return Workers(helpers.count, load=load and load / helpers.at_once, restarted=helpers.restarted)
        return Workers(count, inferred=True) if (count := self._rhythm()) else None

    def _uses(self, loader: str) -> bool:
        """Return whether a range of this kind of loader is open in these steps."""
        ranges = self._stretch.lane.ranges
        named = marks.found_in(ranges.names, marks.of_range(loader))
        if not named.any():
            return False
        rows = named[ranges.name]
        return bool(self._judged.overlap(ranges.start[rows], ranges.end[rows]).any())

    def _fetches_itself(self) -> bool:
        """Return whether Python samples show the launching thread where a loader's worker would be."""
        lane = self._stretch.lane
        stacks = lane.table(Stacks)
        rows = marks.found_in(stacks.names, marks.of_function("loader_fetches"))[stacks.name]
        rows &= among(stacks.thread, lane.foreground)
        return bool(self._judged.overlap(stacks.start[rows], stacks.end[rows]).any())

    def _rhythm(self) -> int | None:
        """Infer the number of workers from the stalls.

        Workers take turns, so n of them at their limit deliver n batches together, and every nth step waits. They may
        also drift into equal groups, so this is the least that there are.
        """
        main = self.main_activity(buckets.INPUT)
        loads_itself = main and main.activity in (*WORKING, Activity.LIKELY_COMPUTING)
        if loads_itself or buckets.INPUT not in self._stretch.per_step:
            return None
        slots = np.flatnonzero(self._stretch.steps.judged)
        period = series.period_of_delays(self._stretch.device.ledger.by_slot[buckets.INPUT][slots], slots)
        return period if period and period >= _TELLING_PERIOD else None


def _of_most(causes: Ints, time_ns: Ints) -> Cause | None:
    """Return the known cause that has most of this time, if one does."""
    totals = np.bincount(causes, time_ns, len(Cause))
    largest = Cause(int(totals.argmax()))
    return largest if largest != Cause.UNKNOWN and totals.max() > _MOSTLY * totals.sum() else None


def _spots(pauses: Pauses, share: Floats) -> list[Spot]:
    """Sum the pieces' shares for each activity and function. The largest come first."""
    pairs, of_piece = np.unique(pauses.function * len(Activity) + pauses.activity, return_inverse=True)
    spots = [
        Spot(Activity(pair % len(Activity)), pauses.functions[pair // len(Activity)], total)
        for pair, total in zip(pairs.tolist(), np.bincount(of_piece, share).tolist(), strict=True)
    ]
    return sorted(spots, key=lambda spot: -spot.share)


def _by_activity(spots: list[Spot]) -> list[Spot]:
    found = []
    for activity in Activity:
        own = [spot for spot in spots if spot.activity == activity]
        if (share := sum(spot.share for spot in own)) >= _SMALLEST_SPOT:
            leads = own[0].share >= _LEADING_FUNCTION * share
            found.append(Spot(activity, own[0].function if leads else "", share))
    return sorted(found, key=lambda spot: -spot.share)
