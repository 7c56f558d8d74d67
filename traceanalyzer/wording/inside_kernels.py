"""A kernel's limit and figures in words, for the verdict, the page and the comparison."""

from collections.abc import Sequence
from dataclasses import dataclass

from traceanalyzer.measure.kernels import headroom
from traceanalyzer.measure.kernels.launches import START_AND_END_NS, Launches
from traceanalyzer.measure.kernels.readings import SHARES, KernelChange, Move
from traceanalyzer.units import duration, percent
from traceanalyzer.wording.amounts import only

LABELS = {
    "threads": "threads per block",
    "blocks": "blocks",
    "registers": "registers per thread",
    "shared_bytes": "bytes of shared memory per block",
    "occupancy": "occupancy",
    "achieved_occupancy": "achieved occupancy",
    "wasted_sectors": "sectors wasted",
    "wasted_wavefronts": "wavefronts lost to bank conflicts",
    "spills": "spill instructions",
    "active_threads": "active threads per warp",
    "instructions": "instructions",
    "compute": "SMs busy",
    "fp64": "fp64 pipeline busy",
    "caches": "caches busy",
    "dram": "DRAM busy",
}
"""What each of a kernel's `readings` is called."""

_TOO_BRIEF_NS = 2 * START_AND_END_NS

FROM_COUNTERS = ("achieved_occupancy", "wasted_sectors", "wasted_wavefronts", "spills", "active_threads")
"""The readings that are listed as facts of a kernel, where it has counters."""

OCCUPANCY_LIMITS = {"registers": "registers", "shared_memory": "shared memory", "block_size": "block size"}


def value(key: str, amount: float) -> str:
    """Format one of a kernel's `readings`."""
    if key in SHARES:
        return percent(amount)
    if amount >= 1e6:
        return f"{amount / 1e9:.3g} billion" if amount >= 0.9995e9 else f"{amount / 1e6:.3g} million"
    return f"{amount:.1f}" if key == "active_threads" else f"{amount:,.0f}"


def limit_clause(launches: Launches) -> str | None:
    """Say what limits a kernel, to follow its name. Returns None without counters."""
    counters, busiest = launches.counters, percent(launches.of_peak or 0)
    if not counters or not launches.limit:
        return None
    if launches.limit == "latency":
        if counters.duration_ns < _TOO_BRIEF_NS:
            return (
                f"runs for only {duration(counters.duration_ns)}, much of it launch overhead, so only fewer and "
                "larger launches would help"
            )
        of_peak = "of peak compute or memory throughput"
        if (caches := headroom.caches_busy(counters)) >= headroom.SATURATED:
            return (
                f"is limited by latency: overall it reaches {busiest} {of_peak}, though one cache by itself is "
                f"{percent(caches)} busy"
            )
        return f"is limited by latency: it reaches {only(launches.of_peak or 0)} {of_peak}"
    if launches.limit == "compute":
        in_doubles = (counters.fp64 or 0) >= 0.9 * (counters.compute or 0)
        return f"is limited by {'fp64 arithmetic' if in_doubles else 'compute'}, at {busiest} of peak throughput"
    if counters.dram is None:
        return f"is limited by memory, at {busiest} of peak throughput"
    if counters.dram >= headroom.SATURATED:
        return f"uses {percent(counters.dram)} of the DRAM bandwidth, so only moving fewer bytes would help"
    if counters.dram >= (counters.memory or 0):
        return f"is limited by DRAM, at {busiest} of peak bandwidth"
    return f"is limited by the caches, which are {busiest} busy while DRAM is at {percent(counters.dram)}"


def kernel_sentence(subject: str, share: str, launches: Launches | None) -> str:
    """Say how much of the time a kernel takes, and with counters what limits it."""
    clause = limit_clause(launches) if launches else None
    return f"{subject} takes {share}" + (f", and {clause}." if clause else ".")


def lacks_counters(launches: Launches | None) -> bool:
    """Return whether the full set of counters could still show why a kernel is slow."""
    counters = launches.counters if launches else None
    if not launches or not counters or not launches.limit:
        return True
    return counters.excess_sectors is None and (counters.dram or 0) < headroom.SATURATED


@dataclass(frozen=True)
class CounterChange:
    """The counters of one kernel that moved between a baseline and a candidate."""

    name: str  # in the candidate
    baseline_name: str
    baseline_ns: int  # of a mean launch
    candidate_ns: int
    baseline_limit: str | None
    candidate_limit: str | None
    moves: tuple[Move, ...]
    title: str

    @property
    def rows(self) -> list[tuple[str, str, str]]:
        """The label and both values of each figure that moved."""
        rows = [("time of a launch", duration(self.baseline_ns), duration(self.candidate_ns))]
        if self.baseline_limit and self.candidate_limit and self.baseline_limit != self.candidate_limit:
            rows.append(("limit", self.baseline_limit, self.candidate_limit))
        return rows + [(LABELS[key], value(key, before), value(key, after)) for key, before, after in self.moves]


def counter_changes(changes: Sequence[KernelChange]) -> tuple[CounterChange, ...]:
    """Word the kernel whose time changed most, and the others in which a counter moved."""
    return tuple(_counter_change(change) for place, change in enumerate(changes) if change.moves or not place)


def _counter_change(change: KernelChange) -> CounterChange:
    old, new = change.baseline, change.candidate
    title = f"{old.short_name} → {new.short_name}" if old.short_name != new.short_name else new.short_name
    return CounterChange(
        name=new.name,
        baseline_name=old.name,
        baseline_ns=old.total_ns // old.calls,
        candidate_ns=new.total_ns // new.calls,
        baseline_limit=old.launches.limit if old.launches else None,
        candidate_limit=new.launches.limit if new.launches else None,
        moves=change.moves,
        title=title if change.moves else f"{title} (no counter moved)",
    )
