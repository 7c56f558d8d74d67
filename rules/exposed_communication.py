"""Collectives and transfers between GPUs that run with no compute alongside.

Communication hidden behind kernels costs nothing. A collective also lasts as long as it waits for the slowest rank,
so one rank's trace cannot tell a slow network from a late peer; analyze all ranks together for that. The advice depends
on the kind of parallelism, as shown by the names of groups, ranges and kernels, or else by the pattern of exchanges.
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
    Thresholds,
    describe_collectives,
    duration,
    for_framework,
    missing,
    percent,
    plural,
    shared_advice,
)

TITLE = "Communication is not hidden behind compute"
ACTION = "overlap the communication"
NEEDS = (Need.GPU_WORK,)
THRESHOLDS = {"min_share": 0.08, "min_saving": 0.05}  # the share is of busy time
YIELDS_TO = ("straggler", "small-collectives", "slow-link")

_FORWARD = 1 / 3  # of a training step's compute, during which no gradient is ready
_LAST_BUCKET = 0.05  # of the gradients, ready only when the backward pass has ended
_HALVED = 0.5  # by 16-bit values, half as many ranks or a link twice as fast
# Judgements.
_LEAST_HIDDEN = 0.3  # of the exchanges' time, by overlapping them with compute
_LEAST_COVER = 0.1  # of their time; less compute than this hides too little to be worth the work
_WORTH_MENTIONING = 0.05  # of their time, hidden already
_MOSTLY = 0.5

_LOSSY = "Sending 16-bit values rounds them, and exchanging less often changes the algorithm. Compare the results."
_ACCUMULATING = (
    "The last micro-batch must all-reduce, or the ranks' weights diverge. More micro-batches make a larger batch."
)
_OVERLAP = Advice(
    "Run communication on its own stream while other compute goes on, exchange less often, or send 16-bit values.",
    caution=_LOSSY,
)
_SHORTEN = Advice(
    "There is hardly any compute to overlap it with. Exchange less often, send 16-bit values, or use fewer GPUs.",
    caution=_LOSSY,
)
_NO_SYNC = """\
for number, (x, y) in enumerate(micro_batches, 1):
    with model.no_sync() if number < len(micro_batches) else contextlib.nullcontext():
        (loss_fn(model(x), y) / len(micro_batches)).backward()"""


def check(scope: Scope, thresholds: Thresholds) -> Outcome:
    ops, waits = scope.ops, scope.rank_waits
    exchanges = scope.kernels(lambda kernel: kernel.category == "communication") | (ops.kind == Kind.PEER)
    if not exchanges.any():
        return Passed("there is no communication between GPUs")
    if skipped := missing(scope, Need.TIMELINE):
        return skipped
    # A pipeline's stages wait inside their receives, but that is its bubble, which has a rule of its own.
    part = exchanges * (1 - waits.fraction) if waits and waits.job.pipeline else 1.0 * exchanges
    exposed_ns = scope.exposed_ns * part
    share = float(exposed_ns.sum()) / scope.step_count / max(scope.step_ns, 1)
    if scope.busy_share(exchanges) * share <= thresholds["min_share"] * scope.share(exchanges):
        return Passed(f"exposed communication takes {percent(share)} of {scope.unit}")
    count, total_ns = scope.total(ops.count, exchanges), scope.total(ops.duration * part, exchanges)
    hidden = max(0.0, 1 - share * scope.step_ns / max(total_ns, 1))
    communication = scope.communication
    parallelism, inferred = communication.main_parallelism(exposed_ns[communication.rows])
    evidence = {
        "Exchanges": f"{plural(count, 'launch', 'launches')}{scope.per}, {duration(total_ns)}",
        "Most of the time in": describe_collectives(communication.table(scope.steady[communication.rows])),
        "Used for": f"{'likely ' * inferred}{parallelism} parallelism" if parallelism else "",
        "Hidden behind compute": percent(hidden),
        "Median duration": duration(np.median(ops.duration[exchanges & scope.steady])),
    }
    compute_share = scope.share(scope.kernels(lambda kernel: kernel.category != "communication"))
    unusable_ns = _FORWARD * compute_share * scope.step_ns if parallelism == "data" else 0.0
    overlap = Fix(ops=(1 - _LAST_BUCKET) * part, floor_ns=total_ns + unusable_ns)
    waiting = _mostly_waiting(scope)
    must_come_first = parallelism in ("tensor", "pipeline")  # the next kernel needs the result
    nothing_to_hide_behind = compute_share < _LEAST_COVER * share and not must_come_first
    can_overlap = hidden < _MOSTLY and not (waiting or must_come_first or nothing_to_hide_behind)
    fix = _SHORTEN if nothing_to_hide_behind else _for_parallelism(scope, parallelism, overlapped=hidden >= _MOSTLY)
    return Problem(
        f"Communication takes {percent(share)} of {scope.unit} with no computing alongside"
        + (
            f"; another {duration(hidden * total_ns)}{scope.per} overlaps compute."
            if hidden >= _WORTH_MENTIONING
            else "."
        ),
        share,
        # Overlap hides a part, but the exchanges still take their time. At best they are all waiting, and vanish.
        Fix(ops=_LEAST_HIDDEN * part, floor_ns=0 if waiting else min(total_ns, scope.step_ns)),
        Fix(ops=part),
        [_advice(scope, parallelism, fix)],
        {label: text for label, text in evidence.items() if text},
        exchanges,
        title="The ranks wait for one another" if waiting else None,
        action="even out the ranks" if waiting else None if can_overlap else "shorten the communication",
        expected=overlap if can_overlap else Fix(ops=_HALVED * part),
    )


def _mostly_waiting(scope: Scope) -> bool:
    waits = scope.rank_waits
    return bool(
        waits and not waits.job.pipeline and waits.waiting.waiting_ns > _MOSTLY * waits.waiting.communication_ns
    )


def _advice(scope: Scope, parallelism: str | None, for_transfers: Advice) -> Advice:
    waiting = scope.job.waiting if scope.job else None
    if waiting and _mostly_waiting(scope):
        worst = scope.job.waits_for if scope.job else ()
        whom = f", most of all {worst[0].awaited.name}," if worst else ","
        fix = "Balance the experts' load." if parallelism == "expert" else "Even out the ranks' work."
        return Advice(
            f"{percent(waiting.waiting_ns / waiting.communication_ns)} of the communication is waiting for ranks that "
            f"arrive later{whom} which a faster network would not shorten. {fix}"
            + ("" if scope.is_loop else " Record more steps to see whether the same rank is always late."),
            caution=shared_advice.EXPERT_BALANCE if parallelism == "expert" else None,
        )
    unless = None if waiting and waiting.complete else "A long collective may only be waiting for a late rank."
    if unless and not scope.job:
        unless += " Analyze all ranks' traces together to find out."
    return replace(for_transfers, unless=shared_advice.joined(for_transfers.unless, unless))


def _for_parallelism(scope: Scope, parallelism: str | None, overlapped: bool) -> Advice:
    if parallelism == "data":
        return _for_gradients(scope, overlapped)
    if parallelism == "sharded":
        return _for_shards(scope, overlapped)
    if parallelism == "tensor":
        return _for_tensors(scope)
    if parallelism == "expert":
        return _for_experts(scope)
    if parallelism == "pipeline":
        alone = "" if scope.job else " More micro-batches cut the wait for other stages."
        return Advice(
            f"Overlap the stages' sends and receives with compute, and send 16-bit activations.{alone}",
            caution=shared_advice.FEWER_BITS,
        )
    return _OVERLAP


def _for_gradients(scope: Scope, overlapped: bool) -> Advice:
    if overlapped:
        text = (
            "The gradients' all-reduces already overlap the backward pass, but take longer than it. Send the "
            "gradients in 16 bits, or accumulate them and all-reduce only on the last micro-batch."
        )
        code = _NO_SYNC if scope.framework == "pytorch" else None
        return Advice(text, code, caution=f"{_ACCUMULATING} 16 bits round the gradients.")
    if scope.stack.uses_ddp:
        return Advice(
            "DistributedDataParallel already sends the gradients in buckets, but little of that overlaps the backward "
            "pass. Start the all-reduces sooner with a smaller bucket_cap_mb, or accumulate gradients and all-reduce "
            "only on the last micro-batch.",
            _NO_SYNC,
            caution=_ACCUMULATING,
        )
    return for_framework(
        scope,
        Advice(
            "All-reduce the gradients in buckets while the backward pass goes on, and send 16-bit values.",
            caution=shared_advice.FEWER_BITS,
        ),
        pytorch=Advice(
            "Let DistributedDataParallel all-reduce the gradients in buckets during the backward pass; a smaller "
            "bucket_cap_mb starts them sooner. When accumulating gradients, exchange only on the last micro-batch.",
            _NO_SYNC,
            caution=_ACCUMULATING,
        ),
    )


def _for_shards(scope: Scope, overlapped: bool) -> Advice:
    if overlapped:
        return Advice(
            "The parameters' all-gathers already overlap compute, but take longer than it. Give each GPU a larger "
            "batch, shard only within a host (hybrid sharding), or keep the parameters gathered between the forward "
            "and backward passes.",
            caution=shared_advice.larger_batch(scope),
        )
    return for_framework(
        scope,
        Advice("Prefetch the next layer's parameters while this one computes, and shard layer by layer."),
        pytorch=Advice(
            "Wrap each layer as its own FSDP unit, and prefetch the next one's parameters while it computes: "
            "forward_prefetch=True and backward_prefetch=BACKWARD_PRE, or set_modules_to_forward_prefetch in FSDP2."
        ),
    )


def _for_tensors(scope: Scope) -> Advice:
    how = {"vllm": "--tensor-parallel-size", "sglang": "--tp-size"}.get(scope.stack.engine or "", "if the model fits")
    return Advice(
        "Tensor parallelism communicates in every layer, and the next kernel needs the result. Use a smaller group "
        f"({how}) and more replicas, and keep each group on GPUs that {scope.stack.tools.link} joins.",
        scope.stack.tools.show_topology,
    )


def _for_experts(scope: Scope) -> Advice:
    text = (
        "Overlap the all-to-alls to and from the experts with another micro-batch's compute, or with a shared "
        "expert. Balance the experts' load, since all ranks wait for the busiest."
    )
    advice = Advice(text, caution=shared_advice.EXPERT_BALANCE)
    return for_framework(
        scope,
        advice,
        vllm=replace(
            advice,
            text=f"{text} vLLM's overlap needs a DeepEP, NIXL or Mooncake back end, with its kernels installed.",
            code="vllm serve ... --enable-dbo --all2all-backend deepep_low_latency  # as of vLLM 0.36",
        ),
        sglang=replace(
            advice,
            text=f"{text} SGLang's overlap needs an all-to-all back end, such as DeepEP, to be installed.",
            code="sglang serve ... --enable-two-batch-overlap --moe-a2a-backend deepep  # as of SGLang 1.0",
        ),
    )
