"""Chains of elementwise, cast and copy kernels that a compiler could fuse into one.

Each kernel of a chain reads its input from GPU memory and writes its output back. Fused, the data makes that trip
once. The trace does not show which kernels feed each other, so the low end of the saving assumes that few do.
"""

import numpy as np

from traceanalyzer.rulekit import (
    Advice,
    Fix,
    Kind,
    Need,
    Outcome,
    Passed,
    Problem,
    Scope,
    Skipped,
    Thresholds,
    find_unfused_attention,
    for_framework,
    in_unfused_optimizer,
    launches_block,
    percent,
    plural,
    shared_advice,
    times,
)

TITLE = "Elementwise kernels that could be fused"
ACTION = "fuse the elementwise kernels"
NEEDS = (Need.KERNEL_NAMES, Need.TIMELINE)
THRESHOLDS = {"min_length": 3, "min_share": 0.15, "min_saving": 0.06}  # the share is of compute time
YIELDS_TO = ("short-kernels",)

_LAUNCH_BOUND = 0.12  # the share of launch gaps from which short-kernels reports them, by default
_LEAST_FUSED = 0.25  # a judgement: of what fusing every chain into one kernel would remove
_INTERMEDIATE = 2 / 3  # a kernel reads two arrays and writes one; fused, only its second input still moves
_LISTED_KERNELS = 6


def check(scope: Scope, thresholds: Thresholds) -> Outcome:
    if launches_block(scope):
        return Skipped("each launch waits for its kernel, so fix launch-blocking first")
    ops = scope.ops
    fusible = scope.kernels(lambda k: k.category in ("elementwise", "cast", "copy") and "fused" not in k.traits)
    # Those have rules of their own, and compiling the model does not touch the optimizer.
    fusible &= ~in_unfused_optimizer(scope)
    if attention := find_unfused_attention(scope):
        fusible &= ~attention.between
    rows, chain, length = _chains(scope, fusible, max(2, thresholds["min_length"]))
    chained = np.zeros(len(ops), bool)
    chained[rows] = True
    share = scope.share(chained)
    if not len(rows) or scope.compute_share(chained) < thresholds["min_share"]:
        return Passed(f"chains of elementwise kernels take {percent(share)} of {scope.unit}")
    removed = np.zeros(len(ops), np.float32)
    removed[rows] = 1 - 1 / length
    # Where launches limit the job, the gaps that fusing would close are short-kernels' to report.
    launches = removed * (scope.stretch.launch_gap_share + scope.stretch.node_gap_share < _LAUNCH_BOUND)
    example, repeats = _costliest(scope, rows, chain)
    names = [scope.catalog.short_name(code) for code in ops.name[example[:_LISTED_KERNELS]]]
    if len(example) > _LISTED_KERNELS:
        names.append(f"… ({len(example):,} kernels)")
    count = plural(scope.weight[rows[np.diff(chain, prepend=-1) != 0]].sum() / scope.step_count, "chain")
    return Problem(
        f"Back-to-back elementwise kernels take {percent(share)} of {scope.unit} ({count}{scope.per}). Each kernel "
        "reads and writes GPU memory.",
        share,
        Fix(ops=_LEAST_FUSED * removed, launches=_LEAST_FUSED * launches),
        Fix(ops=removed, launches=launches),
        [_advice(scope)],
        {
            "Costliest chain": " → ".join(names),
            "It runs": times(repeats / scope.step_count) + scope.per,
        },
        chained,
        (int(ops.start[example[0]]), int(ops.end[example[-1]])),
        expected=Fix(ops=_INTERMEDIATE * removed, launches=_INTERMEDIATE * launches),
        doubt="The trace does not show which of these kernels feed each other.",
    )


def _chains(scope: Scope, fusible: np.ndarray, min_length: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Find the long runs of fusible kernels. Returns their rows, and for each row its chain's number and length."""
    on_main = scope.lane.on_main_stream & (scope.ops.kind != Kind.MEMSET) & scope.steady
    starts_step = np.zeros(len(on_main), bool)
    starts_step[scope.steps.rows] = True
    member = fusible[on_main]
    continues = np.append(False, member[:-1]) & ~starts_step[on_main]  # no chain runs across the start of a step
    lengths = np.diff(np.flatnonzero(~continues[member]), append=np.count_nonzero(member))
    long = lengths >= min_length
    rows = np.flatnonzero(fusible & on_main)[np.repeat(long, lengths)]
    return rows, np.repeat(np.flatnonzero(long), lengths[long]), np.repeat(lengths[long], lengths[long])


def _costliest(scope: Scope, rows: np.ndarray, chain: np.ndarray) -> tuple[np.ndarray, float]:
    """One instance of the sequence of kernels with the most time, and how often that sequence occurs."""
    first = np.flatnonzero(np.append(True, chain[1:] != chain[:-1]))
    stop = np.append(first[1:], len(rows))
    place = np.arange(len(rows)) - np.repeat(first, stop - first)
    code = scope.catalog.alphabetical[scope.ops.name[rows]].astype(np.int64) + 1
    # A hash of each chain's names in their order. The constants only scatter the values.
    fingerprint = np.add.reduceat((code * 2654435761 % 1000003) * (place * 40503 % 65521 + 1), first)
    _, kind = np.unique(fingerprint, return_inverse=True)
    chain_ns = np.add.reduceat(scope.ops.duration[rows], first)
    weight = scope.weight[rows[first]]
    instances = np.flatnonzero(kind == np.argmax(np.bincount(kind, chain_ns * weight)))
    middle = instances[len(instances) // 2]
    return rows[first[middle] : stop[middle]], float(weight[instances].sum())


def _advice(scope: Scope) -> Advice:
    unless = (
        "Compiling takes time at start-up, and again for each new input shape. Compiled code may draw different "
        "random numbers."
    )
    if scope.stack.compiled and scope.framework != "jax":
        return Advice(
            "The model is compiled, and these kernels lie outside the compiled parts. Compile their code too.",
            "TORCH_LOGS=graph_breaks python YOUR_SCRIPT" if scope.framework == "pytorch" else None,
            unless,
        )
    return for_framework(
        scope,
        Advice("Merge neighbouring elementwise kernels, so that intermediate values stay in registers."),
        pytorch=Advice("Compile the model.", shared_advice.compile_model(), unless),
        tensorflow=Advice("Let XLA fuse the step.", "model.compile(..., jit_compile=True)", unless),
        jax=Advice("Compile the whole step as one function.", shared_advice.JIT, unless, shared_advice.FIXED_BY_JIT),
        vllm=Advice("Let vLLM compile the model: leave out --enforce-eager.", unless=unless),
        sglang=Advice(
            "Let SGLang compile the model.", "python -m sglang.launch_server ... --enable-torch-compile", unless
        ),
        tensorrt=Advice("Move this work into the network that TensorRT builds, so that TensorRT can fuse the kernels."),
    )
