"""Your own kernels that leave warps part empty, or keep too few warps on each SM to hide latency.

A warp has 32 lanes, so a block of 16 threads wastes half of them. An SM hides the wait for memory by switching between
warps, and a kernel's block size, registers and shared memory set how many it holds: the occupancy. Low occupancy alone
proves nothing. With Nsight Compute's counters the rule needs the kernel to be limited by latency. Without them it flags
only very low occupancy, and never in matrix kernels, which trade warps for registers on purpose. Libraries' kernels
never count.
"""

import math

from traceanalyzer.rulekit import (
    MATRIX_CATEGORIES,
    WARP,
    Advice,
    Flaw,
    LeadingKernel,
    Need,
    Occupancy,
    Outcome,
    Passed,
    Scope,
    Thresholds,
    describe_block,
    for_author,
    headroom,
    judge_own_kernels,
    percent,
    plural,
    shared_advice,
    warps_of,
)

TITLE = "Occupancy is too low to hide latency"
ACTION = "raise the occupancy"
NEEDS = (Need.KERNEL_NAMES,)
JUDGES_SINGLE_KERNELS = True
THRESHOLDS = {
    "min_warp_fill": 0.7,  # for blocks of more than one warp
    "max_occupancy": 0.5,  # with counters
    "max_warps": 8,  # on an SM, without counters: two for each of its four schedulers
}
YIELDS_TO = ("uncoalesced-access", "bank-conflicts", "register-spills", "small-grids", "fp64-math")

_FILLS_THE_GPU = 0.9  # waves; with fewer, the grid limits the warps and not the SM
_RUNS_ALONE = 0.7  # of a kernel's time; with less, other kernels' warps fill the SMs
# Judgements for a kernel without counters.
_LIKELY_BUSY = 0.5
_EVEN_ODDS = 0.5
_LEAST_OF_GAIN = 0.25
_TOO_FEW_TO_SATURATE = 0.25  # of the threads that an SM can hold

_NO_COUNTERS = "Without counters, the trace does not show how close the kernel already is to peak memory bandwidth."


def check(scope: Scope, thresholds: Thresholds) -> Outcome:
    return judge_own_kernels(scope, lambda kernel: _judge(kernel, thresholds), "occupancy")


def _judge(kernel: LeadingKernel, thresholds: Thresholds) -> Flaw | Passed | None:
    launches = kernel.launches
    occupancy, threads = launches.occupancy, launches.shape.threads
    if not occupancy or not threads or launches.waves is None:
        return None
    has = f"has {percent(occupancy.share)} occupancy"
    if launches.waves < _FILLS_THE_GPU or kernel.alone < _RUNS_ALONE:
        why = "it runs beside other kernels" if kernel.alone < _RUNS_ALONE else "its grid is too small to fill the GPU"
        return Passed(f"{has} in theory, but {why}")
    fill = threads / (WARP * warps_of(threads))
    if threads < WARP or fill < thresholds["min_warp_fill"]:
        return _part_empty_warps(kernel, occupancy, fill)
    counters = launches.counters
    if launches.limit is None or not counters:
        is_lowest = occupancy.warps <= thresholds["max_warps"] and kernel.kind.category not in MATRIX_CATEGORIES
        return _few_warps(kernel, occupancy) if is_lowest else Passed(has)
    if occupancy.share > thresholds["max_occupancy"]:
        return Passed(has)
    if launches.limit != "latency":
        return Passed(f"{has}, which is enough to reach {percent(launches.of_peak or 0)} of its {launches.limit} limit")
    if occupancy.limit == "registers" and (counters.local_loads if counters.spills is None else counters.spills):
        return Passed(f"{has}, but it already uses local memory, so fewer registers would slow it")
    return _few_warps(kernel, occupancy)


def _part_empty_warps(kernel: LeadingKernel, occupancy: Occupancy, fill: float) -> Flaw:
    """Full warps do the same work with fewer instructions. Where the number of blocks was the limit, more also fit."""
    launches = kernel.launches
    more_warps = 1 / occupancy.share if occupancy.limit == "block_size" else 1.0
    more_warps = max(min(more_warps, (launches.waves or 1) * fill), 1.0)  # the grid has only so many
    most = 1 - fill / more_warps
    # More warps gain between nothing and their full factor. The estimate takes the geometric middle.
    expected = 1 - fill / math.sqrt(more_warps)
    least = _LEAST_OF_GAIN * most if occupancy.share * fill <= _TOO_FEW_TO_SATURATE else 0.0
    gain = headroom.Gain(least, expected, most)
    description = f"Its blocks have {describe_block(launches.shape)}, so its 32-thread warps are {percent(fill)} full"
    if more_warps > 1:
        description += f", and an SM holds only {occupancy.warps} of a possible {occupancy.most_warps} warps"
    return Flaw(
        f"{description}.",
        gain.within(launches.counters.dram or 0.0) if launches.counters else gain,
        _larger_blocks(kernel),
        _evidence(kernel, occupancy),
        title="Blocks leave their warps partly empty",
        action="use blocks of 128 to 256 threads",
        doubt=None if launches.counters else _NO_COUNTERS,
    )


def _few_warps(kernel: LeadingKernel, occupancy: Occupancy) -> Flaw:
    """Registers and shared memory can seldom be cut by more than half. Larger blocks cost nothing."""
    launches, shape = kernel.launches, kernel.launches.shape
    factor = 1 / occupancy.share if occupancy.limit == "block_size" else min(2, 1 / occupancy.share)
    if launches.of_peak is None:
        likely = _EVEN_ODDS * headroom.more_warps(_LIKELY_BUSY, factor).expected
        gain, proof = headroom.Gain(0.0, likely, 1 - 1 / factor), "That may be too few to hide latency."
    else:
        gain = headroom.more_warps(launches.of_peak, factor)
        proof = f"The kernel is limited by latency, at {percent(launches.of_peak)} of peak throughput."
    causes = {
        "registers": f"{shape.registers} registers per thread",
        "shared_memory": f"{(shape.shared_bytes or 0) / 1024:.3g} KiB of shared memory per block",
    }
    cause = causes.get(occupancy.limit or "", f"blocks of {describe_block(shape)}")
    return Flaw(
        f"With {cause}, an SM holds only {occupancy.warps} of a possible {occupancy.most_warps} warps. {proof}",
        gain,
        _advice(kernel, occupancy),
        _evidence(kernel, occupancy),
        doubt=_NO_COUNTERS if launches.of_peak is None else None,
    )


def _evidence(kernel: LeadingKernel, occupancy: Occupancy) -> dict[str, str]:
    return {"Theoretical occupancy": percent(occupancy.share), "Blocks per SM": f"{occupancy.blocks}"}


def _advice(kernel: LeadingKernel, occupancy: Occupancy) -> Advice:
    if occupancy.limit == "registers":
        return _fewer_registers(kernel, occupancy)
    if occupancy.limit == "shared_memory":
        return Advice(
            "Use half the shared memory for each thread: smaller tiles, or more threads that share the same tile.",
            unless="Smaller tiles reuse less, so measure the change.",
        )
    return _larger_blocks(kernel)


def _fewer_registers(kernel: LeadingKernel, occupancy: Occupancy) -> Advice:
    cap = 65_536 // (2 * occupancy.warps * WARP) // 8 * 8  # an SM's registers, for twice the warps, in units of 8
    text = (
        f"Cap the kernel at {plural(cap, 'register')} per thread to double the warps. Time the result, because spills "
        "can make it slower."
    )
    unless = "A kernel that spills already gets slower with fewer registers."
    flag = Advice(f"{text} With NVIDIA's compilers:", f"-gpu=maxregcount:{cap}", unless)
    bounds = (
        f"__global__ void __launch_bounds__({kernel.launches.shape.threads}, {2 * occupancy.blocks}) my_kernel(...)"
    )
    return for_author(
        kernel,
        Advice(f"{text} In CUDA C++:", bounds, unless),
        numba=Advice(text, f"@cuda.jit(max_registers={cap})", unless),
        openacc=flag,
        openmp=flag,
    )


def _larger_blocks(kernel: LeadingKernel) -> Advice:
    text = "Launch blocks of 128 to 256 threads, a multiple of 32, and shrink the grid to match."
    caution = "Check all code that assumes the old size, such as shared arrays and bounds tests."
    block = kernel.launches.shape.block
    is_flat = not block or block[1:] == (1, 1)
    return for_author(
        kernel,
        Advice(text, "dim3 block(256);" if is_flat else "dim3 block(32, 8);", caution=caution),
        numba=Advice(text, f"my_kernel[blocks, {256 if is_flat else (32, 8)}](...)", caution=caution),
        openacc=Advice(
            "Give each gang a full vector: set its length, and collapse the loops if the inner one is short.",
            "#pragma acc parallel loop gang vector collapse(2) vector_length(128)",
            caution=shared_advice.INDEPENDENT_LOOPS,
        ),
        openmp=Advice(
            "Spread the loop over each team's threads with `parallel for`, and collapse the loops if one is short.",
            "#pragma omp target teams distribute parallel for collapse(2) thread_limit(128)",
            caution=shared_advice.INDEPENDENT_LOOPS,
        ),
    )
