"""So many small messages between GPUs that latency, not bandwidth, sets their cost.

Each collective costs a launch and a round of signals between the ranks, however little it moves. A message counts as
small by its recorded size, or where the trace has none by its transfer time. The saving assumes that they are merged:
their launches and their fixed cost go, and the time to move their bytes stays.
"""

from dataclasses import replace

import numpy as np

from traceanalyzer.rulekit import (
    UNKNOWN,
    Advice,
    Fix,
    Need,
    Outcome,
    Passed,
    Problem,
    Scope,
    Thresholds,
    describe_collectives,
    duration,
    for_framework,
    percent,
    plural,
    shared_advice,
    size,
)

TITLE = "Many small messages between GPUs"
ACTION = "send fewer, larger messages"
NEEDS = (Need.GPU_WORK, Need.TIMELINE)
# A collective's latency is some tens of microseconds, in which a link of 25 GB/s moves a megabyte.
THRESHOLDS = {"min_count": 50, "max_bytes": 1_000_000, "max_us": 50}  # the count is per step

_MOSTLY = 0.5
_NEEDED_AT_ONCE = ("tensor", "expert")
_WORTH_A_NEW_LAYOUT = 0.1  # of the step; a judgement, since only another division of the model makes those fewer
_QUICKEST = 0.1  # the quantile of their times that is taken as the fixed cost of one
# The part of the calls that goes. Buckets leave a few of hundreds. Exchanges that the next kernel needs cannot be
# merged, only spread over twice the batch or made half as often.
_BY_BUCKETS = (0.5, 0.9, 1.0)
_BY_LARGER_STEPS = (0.25, 0.5, 0.9)

_MERGE = Advice(
    "Send fewer, larger messages: pack the tensors into one buffer, put the calls into one group, or exchange "
    "less often.",
    caution="Exchanging less often changes the algorithm. Packing and grouping do not.",
)
_ADVICE = {
    "data": Advice("Flatten the gradients into buckets of some tens of megabytes, and all-reduce each bucket once."),
    "sharded": Advice("Shard in larger units, such as a whole transformer block each, not every small module."),
    "tensor": Advice(
        "Each layer needs its exchange, so they cannot be merged. Use a smaller tensor-parallel group, or a larger "
        "batch, which spreads each call's fixed cost."
    ),
    "expert": Advice("Send more tokens at once with a larger batch, or spread the experts over fewer ranks."),
}
_DDP = Advice(
    "Let DistributedDataParallel gather the gradients into buckets (bucket_cap_mb, 25 by default), in place of one "
    "all-reduce for each parameter."
)


def check(scope: Scope, thresholds: Thresholds) -> Outcome:
    communication = scope.communication
    if not len(communication):
        return Passed("there is no communication between GPUs")
    transfer_ns, sizes = communication.transfer_ns, communication.bytes
    small = np.where(sizes == UNKNOWN, transfer_ns < 1000 * thresholds["max_us"], sizes < thresholds["max_bytes"])
    small &= ~communication.between_stages  # fewer messages would mean fewer micro-batches, and a larger bubble
    merged = communication.of_kinds_mostly(small, _MOSTLY)
    steady = scope.steady[communication.rows]
    own = small & merged & steady
    weight = scope.weight[communication.rows]
    count = weight[own].sum() / scope.step_count
    if count < thresholds["min_count"]:
        return Passed(f"{plural(weight[small].sum() / scope.step_count, 'small message')}{scope.per}")
    parallelism, _ = communication.main_parallelism(merged & steady)
    ops = communication.of_ops(merged)
    if parallelism in _NEEDED_AT_ONCE and scope.share(ops) < _WORTH_A_NEW_LAYOUT:
        return Passed(f"{count:,.0f} small messages{scope.per} take {percent(scope.share(ops))} of {scope.unit}")
    duration_ns = np.maximum(scope.ops.duration[communication.rows], 1)

    def fix(part: float, fixed_cost_ns: float) -> Fix:
        cut = np.minimum(transfer_ns, fixed_cost_ns) / duration_ns
        return Fix(ops=communication.of_ops(part * cut * merged), launches=part * ops)

    low, usual, high = _BY_BUCKETS if parallelism in ("data", "sharded") else _BY_LARGER_STEPS
    quickest_ns, median_ns, slowest_ns = np.quantile(transfer_ns[own], (_QUICKEST, 0.5, 1 - _QUICKEST))
    known = sizes[own & (sizes != UNKNOWN)]
    typical = f"of typically {size(np.median(known))}" if len(known) else f"typically done in {duration(median_ns)}"
    advice = _ADVICE.get(parallelism or "", _MERGE)
    if parallelism in _NEEDED_AT_ONCE:
        advice = replace(advice, caution=shared_advice.larger_batch(scope))
    total = weight[merged].sum() / scope.step_count
    exchanges = f"{plural(total, 'exchange')}{scope.per}"
    small_ones = exchanges if round(count) == round(total) else f"Of {exchanges}, {count:,.0f}"
    return Problem(
        f"{small_ones} are small, {typical}. Their cost is the latency of each call, so a faster link would not help.",
        scope.share(ops),
        fix(low, quickest_ns),
        fix(high, slowest_ns),
        [for_framework(scope, advice, pytorch=_DDP) if parallelism == "data" else advice],
        {
            "Exchanges": describe_collectives(communication.table(merged & scope.steady[communication.rows])),
            "Median transfer": duration(median_ns),
            "With no computing alongside": f"{percent(scope.share(ops))} of {scope.unit}",
        },
        ops,
        expected=fix(usual, median_ns),
    )
