"""Kernels that keep values in local memory because they lack registers. The rule needs Nsight Compute's counters.

Local memory lies in DRAM, behind the caches, so a warp that reloads a spilled value waits for it. Only recent releases
of Nsight Compute count spills. With older ones, the rule goes by all loads from local memory, which include arrays.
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
    plural,
)

TITLE = "Registers spill to local memory"
ACTION = "stop the spills"
NEEDS = (Need.KERNEL_NAMES,)
JUDGES_SINGLE_KERNELS = True
THRESHOLDS = {"min_waiting": 0.03}  # the part of a warp's time that its loads from local memory are estimated to take
YIELDS_TO = ("uncoalesced-access", "bank-conflicts")

_L2_CYCLES = 200  # about what a load from the L2 cache takes, on every GPU since Volta
_DRAM_OVER_L2 = 2.5
_LOADS = 0.5  # of the spill instructions: a value is stored, and then loaded
_MOST_REGISTERS = 255


def check(scope: Scope, thresholds: Thresholds) -> Outcome:
    return judge_own_kernels(scope, lambda kernel: _judge(kernel, thresholds), "counters of local memory")


def _judge(kernel: LeadingKernel, thresholds: Thresholds) -> Flaw | Passed | None:
    launches, counters = kernel.launches, kernel.launches.counters
    if not counters:
        return None
    loads = counters.local_loads if counters.spills is None else _LOADS * counters.spills
    if loads == 0:
        return Passed("spills no registers")
    if loads is None or not counters.instructions or not counters.cycles_per_instruction or launches.limit is None:
        return None
    warp_cycles = counters.instructions * counters.cycles_per_instruction
    waiting = min(loads * _L2_CYCLES / warp_cycles, 1.0)
    if waiting < thresholds["min_waiting"]:
        return Passed(f"waits for local memory for about {percent(waiting)} of its time")
    own_instructions = min(loads / _LOADS / counters.instructions, 1.0)
    most = min(_DRAM_OVER_L2 * waiting, 1.0)
    if launches.occupancy and launches.occupancy.limit == "registers" and launches.limit == "latency":
        # Code that needs fewer registers also lets more warps run.
        most = 1 - (1 - most) * (1 - headroom.more_warps(launches.of_peak or 0.0, 2).high)
    # The spills may be any part of the memory traffic, so only the remaining arithmetic is sure to stay.
    gain = headroom.Gain(own_instructions, waiting, most).within((counters.compute or 0.0) * (1 - own_instructions))
    known = counters.spills is not None
    registers = (
        f"With {plural(launches.shape.registers, 'register')} per thread, it" if launches.shape.registers else "It"
    )
    return Flaw(
        f"{registers} {'reloads a spilled value' if known else 'loads from local memory'} once every "
        f"{plural(counters.instructions / loads, 'instruction')}. Those loads take roughly {percent(waiting)} of its "
        "time.",
        gain,
        _advice(kernel, known),
        {"Loads per launch": f"{loads:,.0f}"},
        title=None if known else "Spills or arrays in local memory",
        action=None if known else "keep the values in registers",
        doubt=(
            "The counters give the number of loads but not how long each one waits or how many registers a rewrite "
            "would free."
        ),
    )


def _advice(kernel: LeadingKernel, are_spills: bool) -> Advice:
    fewer = "keep fewer values alive at once: split the kernel, unroll less, or recompute cheap values."
    text = fewer.capitalize()
    if (kernel.launches.shape.registers or _MOST_REGISTERS) < _MOST_REGISTERS:
        text = (
            "If a register cap or a large block size limits the kernel's registers, relax that limit. Otherwise "
            f"{fewer}"
        )
    if not are_spills:
        text += " An array stays in registers only if every index is a constant."
    unless = "Do not cap its registers to raise occupancy: it would spill more."
    flag = Advice(f"{text} NVIDIA's compilers show the spills with -gpu=ptxinfo.", unless=unless)
    return for_author(
        kernel,
        Advice(f"{text} nvcc shows the spills with -Xptxas -v.", unless=unless),
        numba=Advice(text, unless=unless),
        openacc=flag,
        openmp=flag,
    )
