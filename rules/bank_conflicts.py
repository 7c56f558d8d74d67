"""Kernels whose accesses to shared memory collide in its banks. The rule needs Nsight Compute's counters.

Shared memory has 32 banks, each 4 bytes wide. Threads of a warp that want different words of one bank take turns, and
each turn is a wavefront. Conflicts cost nothing while the kernel waits for DRAM or for arithmetic anyway.
"""

from traceanalyzer.rulekit import (
    Advice,
    Flaw,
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

TITLE = "Bank conflicts in shared memory"
ACTION = "remove the bank conflicts"
NEEDS = (Need.KERNEL_NAMES,)
JUDGES_SINGLE_KERNELS = True
THRESHOLDS = {"min_waste": 0.3}  # of the wavefronts
YIELDS_TO = ("uncoalesced-access",)


def check(scope: Scope, thresholds: Thresholds) -> Outcome:
    return judge_own_kernels(scope, lambda kernel: _judge(kernel, thresholds), "counters of memory accesses")


def _judge(kernel: LeadingKernel, thresholds: Thresholds) -> Flaw | Passed | None:
    launches, counters = kernel.launches, kernel.launches.counters
    if not counters or counters.excess_wavefronts is None or launches.limit is None:
        return None
    waste = counters.excess_wavefronts / counters.wavefronts if counters.wavefronts else 0.0
    if waste < thresholds["min_waste"] or waste >= 1:
        return Passed(f"loses {percent(waste)} of its passes through shared memory to conflicts")
    busy = headroom.l1_busy(counters)
    # Global memory goes through the same hardware, so the conflicts may be a small part of its work. An SM handles one
    # wavefront a cycle.
    removed = waste
    if launches.sm_cycles and counters.memory:
        removed = min(waste, counters.excess_wavefronts / launches.sm_cycles / min(busy or 1.0, counters.memory))
    others = max(counters.dram or 0.0, counters.l2 or 0.0, counters.compute or 0.0)
    return Flaw(
        f"Its shared-memory accesses take {1 / (1 - waste):.1f} times as many passes as necessary, because threads of "
        "a warp hit the same bank.",
        headroom.less_waste(counters, busy, removed, next_limit=others),
        _advice(kernel),
        {"Wavefronts wasted": percent(waste), "Shared memory and L1 busy": percent(busy)},
    )


def _advice(kernel: LeadingKernel) -> Advice:
    text = "Pad each row of the shared array by one element, so that a column's elements fall into different banks."
    unless = "Rows that are loaded as vectors or for tensor cores must stay aligned: pad those by 16 bytes."
    in_directives = Advice(
        "Make neighbouring threads access neighbouring elements of the shared array, or make each row one element "
        "longer."
    )
    return for_author(
        kernel,
        Advice(
            text,
            "__shared__ float tile[TILE][TILE + 1];",
            unless,
            "Code that computes flat indices must use the new row length.",
        ),
        numba=Advice(text, "tile = cuda.shared.array((32, 33), float32)"),
        openacc=in_directives,
        openmp=in_directives,
    )
