"""Many short kernels with gaps between them: the GPU finishes each one before the next arrives.

Every launch costs the host some microseconds, and a framework adds more. When kernels are shorter than that, the GPU
waits. Fewer, larger launches or a CUDA graph remove the gaps. Gaps between the nodes of a graph count only
where the advice is to fuse, since no graph removes them. Short kernels that run back to back do not count. A summary
has no gaps, so there a flood of tiny launches gives only a hint.
"""

from dataclasses import replace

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
    buckets,
    capture_commands,
    duration,
    for_framework,
    in_unfused_optimizer,
    launches_block,
    missing,
    percent,
    plural,
    runtime_advice,
    shared_advice,
)

TITLE = "Short kernels with wide gaps"
ACTION = "launch fewer kernels"
NEEDS = (Need.GPU_WORK,)
THRESHOLDS = {"max_kernel_us": 50, "min_share": 0.12, "min_kernels": 6, "min_saving": 0.05}
YIELDS_TO = ("host-sync", "allocator-churn", "conv-fallback")

_NS_PER_US = 1000
_EPSILON = 1e-12

# Judgements.
_LEAST_REMOVED = 0.5  # of the short kernels' launch time
_REMOVED_BY_GRAPHS = 0.9  # of the host's time: launching the graph and copying its inputs remain
_NODE_GAP_NS = 1000
_MOSTLY_GRAPHS = 0.8  # with more launched from CUDA graphs, advising one makes no sense
_PARTLY_GRAPHS = 0.1  # from here on the advice is about the rest of the step
_READS_PER_KERNEL = 0.2
_EXAMPLE_GAPS = 30
_SEARCHED_GAPS = 5000  # for the example
# A summary earns the hint with this many kernels that are shorter than a launch, if launching them would take this
# part of the kernel time.
_LAUNCH_NS = 10_000  # a rough host cost of one launch
_MANY_LAUNCHES = 1000
_NOTICEABLE_LAUNCHING = 0.2

_KEPT_OUTPUTS = "With CUDA graphs, each step overwrites the model's outputs, so clone any that you keep."
_STATIC = (
    "A graph needs fixed shapes and no reads of results within a step. Profiling also slows each launch, so "
    "confirm the gain with the profiler off."
)
_DECIDE_ON_GPU = Advice(
    "The host reads a result after every few kernels, so the loop cannot be captured in a graph. Run several "
    "iterations between two reads, or move the loop and its test into one kernel.",
    caution="If you test for convergence less often, the loop stops later.",
)


def check(scope: Scope, thresholds: Thresholds) -> Outcome:
    if skipped := missing(scope, Need.GAPS):
        return replace(skipped, hint=_flood_hint(scope))
    if launches_block(scope):
        return Skipped("each launch waits for its kernel, so fix launch-blocking first")
    ops, gaps = scope.ops, scope.stretch.gaps
    stretch = scope.stretch
    in_graphs = stretch.graph_launched_share > _MOSTLY_GRAPHS or stretch.node_gap_share > stretch.launch_gap_share
    # Only fusing closes the gaps within a graph, so they count where that is the advice.
    gap_ns = gaps.launch_ns + gaps.node_ns if in_graphs else gaps.launch_ns
    affected = in_graphs | ~scope.lane.later_nodes
    brief = ops.duration <= thresholds["max_kernel_us"] * _NS_PER_US
    # A longer kernel is still short next to a gap as long as itself.
    brief[gaps.next_op] |= ops.duration[gaps.next_op] <= gap_ns
    short = brief & affected & (ops.kind == Kind.KERNEL)
    # A gap counts on either side of a short operation: the GPU ran dry after it, or had little to wait for.
    counted = (brief[gaps.next_op] | brief[gaps.next_op - 1]) & (gap_ns > 0)
    lost = gap_ns[counted]
    share = stretch.mean_of_gaps(gap_ns * counted) / max(scope.step_ns, 1)
    all_gaps = share if in_graphs else share + stretch.node_gap_share
    of_active = all_gaps / max(all_gaps + scope.share(ops.is_compute), _EPSILON)
    short &= scope.steady
    if of_active < thresholds["min_share"] or short.sum() < thresholds["min_kernels"]:
        return Passed(f"gaps around short kernels take {percent(share)} of {scope.unit}")
    count = max(round(scope.total(ops.count, short)), 1)
    between = plural(count, "short kernel") if count > 1 else "short kernels"
    # The verdict quotes all launch gaps, so say why this figure is smaller.
    is_part = not in_graphs and stretch.launch_gap_share > share and percent(stretch.launch_gap_share) != percent(share)
    of_all = f" ({percent(stretch.launch_gap_share)} in all launch gaps)" if is_part else ""
    typical = np.median(ops.duration[short])
    launches = np.zeros(len(ops), np.float32)
    launches[brief | np.append(False, brief[:-1])] = 1
    captured = affected & ~_stays_eager(scope)
    kernels = scope.total(ops.count, ops.kind == Kind.KERNEL)
    evidence = {
        "Short kernels": f"{plural(count, 'short kernel')}{scope.per} of {kernels:,.0f}",
        "Median duration": duration(typical),
        "Mean gap": duration(lost.mean()),
    }
    if stretch.node_gap_share:
        note = "" if in_graphs else ", not counted"
        evidence["Gaps within graphs"] = f"{percent(stretch.node_gap_share)} of {scope.unit}{note}"
    if not in_graphs and (doing := scope.host.activities(buckets.LAUNCHING)):
        evidence["The host was"] = ", ".join(map(str, doing))
    return Problem(
        f"The GPU is idle for {percent(share)} of {scope.unit} in the gaps between {between}{of_all}. A typical "
        f"kernel runs for {duration(typical)}, and the mean gap is {duration(lost.mean())}.",
        share,
        Fix(launches=_LEAST_REMOVED * launches * captured),
        Fix(launches=affected.astype(np.float32)),
        [_fuse_nodes(scope) if in_graphs else _advice(scope)],
        evidence,
        short & captured if (short & captured).any() else short,
        _densest(scope, gap_ns * counted),
        expected=None if in_graphs else _with_graphs(scope, captured),
        doubt="The gain depends on how much of the step fits in one graph, and is smaller with the profiler off.",
    )


def _with_graphs(scope: Scope, captured: np.ndarray) -> Fix:
    """Model a graph: the host's launches go, but each node keeps the gap that queued kernels have on this GPU."""
    ops = scope.ops
    gap_ns = max(_NODE_GAP_NS, scope.per_step.get(buckets.QUEUED, 0) / max(scope.total(ops.count, scope.steady), 1))
    removed = np.float32(_REMOVED_BY_GRAPHS) * captured
    return Fix(ops=-removed * np.float32(gap_ns) / np.maximum(ops.duration, 1, dtype=np.float32), launches=removed)


def _stays_eager(scope: Scope) -> np.ndarray:
    """The operations that are launched one by one even when the model runs from a graph."""
    ops = scope.ops
    copies = (ops.kind == Kind.HTOD) | (ops.kind == Kind.DTOH)
    if scope.framework != "pytorch" or scope.stretch.graph_launched_share > _PARTLY_GRAPHS:
        return copies  # the advice is to capture all of the step
    return copies | in_unfused_optimizer(scope) | scope.kernels(lambda k: k.category in ("optimizer", "communication"))


def _densest(scope: Scope, gap_ns: np.ndarray) -> tuple[int, int]:
    """The start and end of the run of gaps in which the GPU is idlest, from a typical step on."""
    gaps, steps = scope.stretch.gaps, scope.steps
    rows = np.flatnonzero(gap_ns)
    in_typical_step = np.searchsorted(gaps.start[rows], steps.edges[steps.typical])
    first = min(in_typical_step, max(0, len(rows) - _EXAMPLE_GAPS))
    rows = rows[first : first + _SEARCHED_GAPS]
    width = min(_EXAMPLE_GAPS, len(rows))
    idle = np.convolve(gap_ns[rows], np.ones(width), "valid")
    start, end = gaps.start[rows[: len(idle)]], gaps.end[rows[width - 1 :]]
    best = np.argmax(idle / (end - start))
    return int(start[best]), int(end[best])


def _flood_hint(scope: Scope) -> str | None:
    """A warning for a file without gaps, if it has so many tiny kernels that launching may limit the job."""
    ops = scope.ops
    kernels = ops.kind == Kind.KERNEL
    tiny = int(ops.count[kernels & (ops.duration < _LAUNCH_NS * ops.count)].sum())
    if tiny < _MANY_LAUNCHES or tiny * _LAUNCH_NS < _NOTICEABLE_LAUNCHING * ops.duration[kernels].sum():
        return None
    return (
        f"{tiny:,} of {int(ops.count[kernels].sum()):,} launches run for under 10 µs, so the GPU may be "
        f"waiting between them. This file cannot show gaps. To see them, run `{scope.stack.tools.record()}`."
    )


def _fuse_nodes(scope: Scope) -> Advice:
    whole_graphs = scope.stack.tools.record(capture_commands.RECORD_WHOLE_GRAPHS)
    return Advice(
        f"The kernels already run from a {scope.stack.tools.runtime} graph, which still leaves gaps between its "
        "nodes. Fuse the kernels or give each more work. For gaps between graph launches, put more iterations into "
        "one graph.",
        unless=None if scope.stack.tools.recorder else f"Tracing each node widens the gaps; try `{whole_graphs}`.",
    )


def _advice(scope: Scope) -> Advice:
    stack = scope.stack
    uses_graphs = scope.stretch.graph_launched_share > _PARTLY_GRAPHS or scope.bucket_share(buckets.GRAPH) > 0
    graph = f"{stack.tools.runtime} graph"
    if stack.serves:
        return _for_server(scope, uses_graphs)
    if uses_graphs:
        return Advice(
            f"Part of the step already runs from {graph}s, and these gaps lie outside them. Capture the whole step "
            "in one graph, or fuse the kernels between the graphs.",
            unless=_STATIC,
            caution=shared_advice.GRAPH_BUFFERS,
        )
    batch = " A larger batch also helps, if it fits." if scope.larger_batch_may_fit else ""
    batch_caution = shared_advice.larger_batch(scope) if batch else None
    by_hand = Advice(
        f"Fuse the kernels, give each more work, or capture the loop in a {graph} and replay it.",
        None,
        _STATIC,
        shared_advice.GRAPH_BUFFERS,
    )
    if scope.framework is None and _reads_between_kernels(scope):
        return _DECIDE_ON_GPU
    pytorch = f"Compile the model so that it runs as a {graph}."
    tensorflow = Advice(
        "Let XLA fuse the step, and run several steps per call.",
        "model.compile(..., jit_compile=True, steps_per_execution=32)",
        "XLA recompiles for each new input shape.",
        shared_advice.STEPS_PER_CALL,
    )
    if stack.compiled:
        pytorch = f"The model is compiled, but launches its kernels one by one. Choose the mode that uses {graph}s."
        tensorflow = Advice(
            "Run several steps per call.",
            "model.compile(..., steps_per_execution=32)",
            caution=shared_advice.STEPS_PER_CALL,
        )
    if scope.framework == "pytorch" and not scope.stack.runs_a_model:
        return by_hand
    return for_framework(
        scope,
        by_hand,
        **runtime_advice.FEWER_LAUNCHES,
        pytorch=Advice(
            pytorch + batch,
            shared_advice.compile_model("reduce-overhead"),
            _STATIC,
            shared_advice.joined(_KEPT_OUTPUTS, batch_caution),
        ),
        tensorflow=tensorflow,
        jax=Advice(
            "Compile the whole step as one function, and turn Python loops into lax.scan.",
            shared_advice.JIT,
            "jit recompiles for each new input shape.",
            shared_advice.FIXED_BY_JIT,
        ),
        tensorrt=Advice(
            "Capture enqueueV3 in a CUDA graph. trtexec does so by default from TensorRT 11, and before that with "
            f"--useCudaGraph.{batch}",
            unless=_STATIC,
            caution=shared_advice.GRAPH_BUFFERS,
        ),
    )


def _reads_between_kernels(scope: Scope) -> bool:
    """Return whether the host fetches a result after every few kernels, which would cut any graph short."""
    ops = scope.ops
    return scope.total(ops.count, ops.kind == Kind.DTOH) >= _READS_PER_KERNEL * scope.total(ops.count, ops.is_compute)


def _for_server(scope: Scope, uses_graphs: bool) -> Advice:
    unless = "Graphs take memory from the KV cache. Profiling slows each launch, so confirm the gain without it."
    if scope.stack.engine == "sglang":
        text = "Part of the step runs outside SGLang's graphs. Serve more requests at once, to spread that cost."
        eager = (
            "SGLang runs these steps without graphs. Drop any option that disables them, and let them cover the batch."
        )
        code = "sglang serve ... --cuda-graph-max-bs-decode N  # before SGLang 0.5.14: --cuda-graph-max-bs"
        if scope.phase and scope.phase.kind == "prefill":
            code = "sglang serve ... --cuda-graph-max-bs-prefill N  # as of SGLang 1.0"
        return Advice(text) if uses_graphs else Advice(eager, code, unless)
    if uses_graphs:
        return Advice(
            "Part of the step runs outside vLLM's CUDA graphs. Capture attention in the graphs too, if it is not yet.",
            """vllm serve ... --compilation-config '{"cudagraph_mode": "FULL_AND_PIECEWISE"}'""",
            unless,
        )
    return Advice(
        "vLLM runs these steps without CUDA graphs. Leave out --enforce-eager, and let the graphs cover the batch.",
        "vllm serve ... --max-cudagraph-capture-size N  # N: the number of tokens in a step",
        unless,
    )
