"""Kernels in which many threads of each warp sit idle. The rule needs Nsight Compute's counters.

A warp runs one instruction for its 32 threads at a time. Where they take different branches, or loop for different
lengths, it runs each path in turn. Threads that a small block never had do not count: that is `low-occupancy`.
"""

from traceanalyzer.rulekit import (
    WARP,
    Advice,
    Flaw,
    LeadingKernel,
    Need,
    Outcome,
    Passed,
    Scope,
    Thresholds,
    headroom,
    judge_own_kernels,
    warps_of,
)

TITLE = "Threads diverge at branches"
ACTION = "make warps branch together"
NEEDS = (Need.KERNEL_NAMES,)
JUDGES_SINGLE_KERNELS = True
THRESHOLDS = {"min_idle": 0.25}  # of a warp's threads, in the mean instruction
YIELDS_TO = ("uncoalesced-access", "bank-conflicts", "register-spills", "small-grids")

_AVOIDABLE = 0.5  # a judgement: the data cause the divergence, and seldom can all of it be arranged away


def check(scope: Scope, thresholds: Thresholds) -> Outcome:
    return judge_own_kernels(scope, lambda kernel: _judge(kernel, thresholds), "counters of active threads")


def _judge(kernel: LeadingKernel, thresholds: Thresholds) -> Flaw | Passed | None:
    launches, counters = kernel.launches, kernel.launches.counters
    threads = launches.shape.threads
    if not counters or not counters.active_threads or not threads or launches.limit is None:
        return None
    present = min(threads / warps_of(threads), WARP)
    idle = 1 - counters.active_threads / present
    active = f"{counters.active_threads:.0f} of a warp's {present:.0f} threads"
    if idle < thresholds["min_idle"]:
        return Passed(f"keeps {active} active")
    # Each warp then runs fewer instructions, which shortens a kernel that waits as much as one that computes.
    gain = headroom.Gain(0.0, _AVOIDABLE * idle, idle).within(counters.memory or 0.0)
    return Flaw(
        f"On average, only {active} are active in each instruction.",
        headroom.Gain() if launches.limit == "memory" else gain,
        Advice(
            "Give neighbouring threads the same branches and loop lengths: sort or group the items by the work that "
            "they need, or give each long item a whole warp.",
            unless="Divergence that follows the data, as in a search or in rejection sampling, may have no remedy.",
        ),
        {"Active threads a warp": f"{counters.active_threads:.1f}"},
        doubt="The counters do not show how much of the divergence can be avoided.",
    )
