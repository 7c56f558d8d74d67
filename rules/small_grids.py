"""Long kernels whose grids leave most of the GPU's multiprocessors empty, throughout or in their last wave.

A block runs on one multiprocessor (an SM, or on AMD a compute unit). So a grid of 8 blocks leaves 100 of an A100's 108
SMs empty, though the GPU counts as busy. A wave is as many blocks as the GPU holds at once. A grid of 1.1 waves can
take as long as a grid of two waves.
Short kernels, collectives, sleep kernels and kernels that run beside others do not count. Nor do those that Nsight
Compute's counters show to be at the limit of memory or arithmetic.
"""

import math

import numpy as np

from traceanalyzer.rulekit import (
    RECORD,
    UNKNOWN,
    Advice,
    Author,
    Fix,
    Flaw,
    Kind,
    LeadingKernel,
    Need,
    Outcome,
    Passed,
    Problem,
    Scope,
    Skipped,
    Thresholds,
    amounts,
    author_of,
    headroom,
    judge_own_kernels,
    leading_kernels,
    marks,
    missing,
    own_part,
    percent,
    plural,
    rows_of,
    shared_advice,
    top_kernels,
)

TITLE = "Launches too small to fill the GPU"
ACTION = "use more of the GPU"
NEEDS = (Need.KERNEL_NAMES,)
JUDGES_SINGLE_KERNELS = True
THRESHOLDS = {"max_sm_share": 0.5, "min_kernel_us": 20, "min_share": 0.15, "min_saving": 0.06, "min_last_wave": 0.25}

_NS_PER_US = 1000
# Judgements.
_RUNS_ALONE = 0.7  # the exposed part of a kernel's time; with less, other kernels fill the empty SMs
_LEAST_FILLED = 0.25  # of the gain from filling every SM
_FEWEST_WAVES = 0.005  # Nsight Compute prints fewer as 0.00

_SERIAL = "Serial work cannot be spread."
_SPLIT = Advice(
    "Split the work into more, smaller blocks, or run independent kernels on several streams.",
    unless=_SERIAL,
    caution="Threads that share memory or wait for one another must stay in one block.",
)
_IN_DIRECTIVES = {
    Author.OPENACC: Advice(
        "Give the construct more parallel iterations: collapse the nested loops. -Minfo=accel shows those left `seq`.",
        "#pragma acc parallel loop gang vector collapse(2)",
        _SERIAL,
        shared_advice.INDEPENDENT_LOOPS,
    ),
    Author.OPENMP: Advice(
        "Spread the loop over teams as well as threads, and collapse the nested loops.",
        "#pragma omp target teams distribute parallel for collapse(2)",
        _SERIAL,
        shared_advice.INDEPENDENT_LOOPS,
    ),
}


def check(scope: Scope, thresholds: Thresholds) -> Outcome:
    if scope.trace.is_kernel_report:
        return _part_waves(scope, thresholds)
    if skipped := missing(scope, Need.TIMELINE):
        return skipped
    few_blocks = _few_blocks(scope, thresholds)
    if isinstance(few_blocks, Passed) and isinstance(part_waves := _part_waves(scope, thresholds), Problem):
        return part_waves
    return few_blocks


def _few_blocks(scope: Scope, thresholds: Thresholds) -> Outcome:
    """Look for grids with fewer blocks than SMs, in any kernel: more work for each launch fills a library's too."""
    ops, sms, sm_name = scope.ops, scope.gpu.sm_count, scope.stack.tools.multiprocessor
    if (ops.blocks[ops.kind == Kind.KERNEL] == UNKNOWN).all():
        return Skipped("the file has no grid sizes", RECORD)
    if not sms:
        return Skipped(f"the file does not say how many {sm_name}s the GPU has", RECORD)
    small = scope.kernels(lambda kernel: kernel.category != "communication" and "autotune" not in kernel.traits)
    small &= ~scope.parked & (ops.blocks > 0) & (ops.blocks <= thresholds["max_sm_share"] * sms)
    any_share = scope.share(small)
    small &= ops.duration * own_part(scope) >= thresholds["min_kernel_us"] * _NS_PER_US
    small &= scope.exposed_ns >= _RUNS_ALONE * scope.weighted(ops.duration)
    small &= ~marks.found_in(ops.names, marks.of_kernel("final_reduction"))[ops.name]
    small &= ~rows_of(scope, [it for it in leading_kernels(scope) if it.launches.limit in ("memory", "compute")])
    share = scope.share(small)
    largest = top_kernels(scope, small, most=1)  # none, if they began before the judged steps and run on into them
    if not largest or not share or scope.compute_share(small) < thresholds["min_share"]:
        reason = f"small grids take {percent(any_share)} of {scope.unit}"
        if percent(share) != percent(any_share):
            reason += f", but kernels that could gain from more blocks take {amounts.only(share)} of {scope.unit}"
        return Passed(reason)
    blocks = np.average(ops.blocks[small], weights=ops.duration[small])
    empty = np.where(small, 1 - ops.blocks / sms, 0)
    return Problem(
        f"Kernels that take {percent(share)} of {scope.unit} launch {plural(blocks, 'block')} on average, on a GPU "
        f"with {sms} {sm_name}s, so most of the GPU is idle while they run.",
        share,
        Fix(ops=_LEAST_FILLED * empty),
        Fix(ops=empty),
        [_advice(scope, author_of(largest[0].name, scope.stack.engine or scope.framework))],
        {
            "Launches": plural(scope.total(ops.count, small), "launch", "launches") + scope.per,
            f"{sm_name[0].upper()}{sm_name[1:]}s in use": f"at most {percent(blocks / sms)}",
        },
        small,
    )


def _advice(scope: Scope, author: Author) -> Advice:
    if author is not Author.LIBRARY:
        return _IN_DIRECTIVES.get(author, _SPLIT)
    if not scope.framework:
        return Advice(
            "These are a library's kernels, so give each call more work: use its batched form, or run independent "
            "calls on several streams.",
            unless=_SERIAL,
        )
    if not scope.larger_batch_may_fit:
        return Advice("Give each launch more work: combine the small operations into one call.", unless=_SERIAL)
    return Advice(
        "Give each launch more work: use a larger batch if it fits in memory, or combine the small operations into "
        "one call.",
        unless=f"A larger batch raises the samples per second; it does not shorten one step. {_SERIAL}",
        caution=shared_advice.larger_batch(scope),
    )


def _part_waves(scope: Scope, thresholds: Thresholds) -> Outcome:
    return judge_own_kernels(scope, lambda kernel: _judge(kernel, thresholds), "grid sizes")


def _judge(kernel: LeadingKernel, thresholds: Thresholds) -> Flaw | Passed | None:
    launches = kernel.launches
    waves, of_peak = launches.waves, launches.of_peak
    if waves is None:
        return None
    passed = Passed(f"fills the GPU {waves:.2f} times")
    if kernel.mean_ns < thresholds["min_kernel_us"] * _NS_PER_US or kernel.alone < _RUNS_ALONE:
        return passed
    if waves > 1:
        return _last_wave(kernel, waves) if 1 - waves / math.ceil(waves) >= thresholds["min_last_wave"] else passed
    if of_peak is None or launches.limit != "latency" or waves > thresholds["max_sm_share"]:
        return passed
    gain = headroom.more_warps(of_peak, 1 / max(waves, _FEWEST_WAVES))
    return Flaw(
        f"Its grid of {plural(launches.shape.blocks or 0, 'block')} fills {percent(max(waves, _FEWEST_WAVES))} of the "
        f"GPU's capacity for blocks, and no part of the GPU is more than {percent(of_peak)} busy.",
        gain._replace(low=_LEAST_FILLED * gain.expected),
        _IN_DIRECTIVES.get(kernel.author, _SPLIT),
        {"Waves": f"{waves:.2f}"},
    )


def _last_wave(kernel: LeadingKernel, waves: float) -> Flaw:
    """Price a partial last wave: at worst it takes as long as a full one, and at best it costs nothing extra."""
    launches = kernel.launches
    most = 1 - waves / math.ceil(waves)
    blocks = launches.shape.blocks or 0
    one_wave = round(blocks / waves)
    return Flaw(
        f"Its {plural(blocks, 'block')} make {waves:.2f} waves of {one_wave:,}, so the last wave runs on a GPU that is "
        f"{percent(math.ceil(waves) - waves)} empty.",
        headroom.Gain(0.0, most / 2, most).within(launches.of_peak or 0.0),
        _IN_DIRECTIVES.get(kernel.author)
        or Advice(
            f"Launch {one_wave:,} blocks that loop over the work, or many more that each do less.",
            "for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)"
            if kernel.author is Author.CUDA
            else None,
            "It helps only if the work can be divided more finely than it is now.",
        ),
        {"Waves": f"{waves:.2f}"},
        title="A last wave that leaves the GPU mostly empty",
        action="even out the waves",
        doubt="The last blocks run faster on a GPU that is nearly empty, by an amount that the trace does not show.",
    )
