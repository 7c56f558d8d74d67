"""Kernels whose warps request far more bytes of global memory than they use. The rule needs Nsight Compute's counters.

Memory moves in sectors of 32 bytes. When the threads of a warp read or write addresses far apart, each takes a sector
of its own. The waste loads the caches, and DRAM only as far as they fail to absorb it. A kernel whose useful bytes
already fill DRAM gains nothing.
"""

from traceanalyzer.rulekit import (
    Advice,
    Flaw,
    KernelCounters,
    LeadingKernel,
    Need,
    Outcome,
    Passed,
    Scope,
    Thresholds,
    for_author,
    headroom,
    judge_own_kernels,
    percent,
)

TITLE = "Uncoalesced access to global memory"
ACTION = "coalesce the accesses"
NEEDS = (Need.KERNEL_NAMES,)
JUDGES_SINGLE_KERNELS = True
THRESHOLDS = {"min_waste": 0.3}  # of the sectors; a row that is not aligned wastes up to a fifth

_SECTOR_BYTES = 32
_NEGLIGIBLE = 0.01  # wasted sectors for each cycle of one SM, which can handle several

_UNLESS = "Addresses that come from the data, as in a gather or a hash table, need the data sorted first."


def check(scope: Scope, thresholds: Thresholds) -> Outcome:
    return judge_own_kernels(scope, lambda kernel: _judge(kernel, thresholds), "counters of memory accesses")


def _judge(kernel: LeadingKernel, thresholds: Thresholds) -> Flaw | Passed | None:
    counters = kernel.launches.counters
    if not counters or counters.excess_sectors is None or kernel.launches.limit is None:
        return None
    waste = counters.excess_sectors / counters.sectors if counters.sectors else 0.0
    if waste < thresholds["min_waste"] or waste >= 1:
        return Passed(f"wastes {percent(waste)} of the sectors that it asks for")
    if counters.excess_sectors < _NEGLIGIBLE * (kernel.launches.sm_cycles or 0):
        return Passed("wastes too few sectors to matter")
    caches = headroom.caches_busy(counters)
    dram = counters.dram or 0.0
    dram_left = dram * _useful_part_of_dram(counters)
    relieved = max(caches, dram if dram_left < dram else 0.0)
    return Flaw(
        f"It requests {1 / (1 - waste):.1f} times as many bytes as it needs, because neighbouring threads do not read "
        "or write neighbouring addresses.",
        headroom.less_waste(counters, relieved, waste, next_limit=max(dram_left, counters.compute or 0.0)),
        _advice(kernel),
        {"Sectors wasted": percent(waste), "Caches busy": percent(caches), "DRAM busy": percent(dram)},
    )


def _useful_part_of_dram(counters: KernelCounters) -> float:
    """Return the part of DRAM's traffic that would remain. Coalesced, it moves no more than the warps ask for."""
    if not counters.dram_bytes_per_s or not counters.sectors or counters.excess_sectors is None:
        return 1.0
    moved_bytes = counters.dram_bytes_per_s * counters.duration_ns / 1e9
    return min((counters.sectors - counters.excess_sectors) * _SECTOR_BYTES / moved_bytes, 1.0)


def _advice(kernel: LeadingKernel) -> Advice:
    innermost = "over the index that is contiguous in memory: the last in C, the first in Fortran."
    return for_author(
        kernel,
        Advice(
            "Make consecutive threads in x access consecutive addresses: swap the indices, use a structure of arrays "
            "instead of an array of structures, or stage a transpose through shared memory.",
            unless=_UNLESS,
        ),
        openacc=Advice(f"Make the `vector` loop, or the innermost of a `collapse`, run {innermost}", unless=_UNLESS),
        openmp=Advice(f"Make the innermost loop of the `parallel for` run {innermost}", unless=_UNLESS),
    )
