"""The backward pass of x[indices] takes far longer than the lookup, as it does where indices repeat.

PyTorch sorts the indices, and adds the gradients of equal ones one after another. With a few distinct indices, most of
the GPU has nothing to do. A backward pass that costs about as much as its lookup does not count.
"""

from traceanalyzer.rulekit import (
    Advice,
    Fix,
    Need,
    Outcome,
    Passed,
    Problem,
    Scope,
    Thresholds,
    duration,
    marked,
    percent,
    plural,
    scalable,
)

TITLE = "The backward pass of x[indices] is slow"
ACTION = "look rows up with index_select"
NEEDS = (Need.KERNEL_NAMES,)
THRESHOLDS = {"min_share": 0.08}  # of compute time
LEADS_OVER = ("small-grids", "low-occupancy")

# Judgements.
_OF_LOOKUP = 4  # with distinct indices the gradient also reads its target, and is sorted first
_LEAST_REMOVED = 0.5  # atomic additions to one row also wait for each other
_MOST_REMOVED = 0.97


def check(scope: Scope, thresholds: Thresholds) -> Outcome:
    if not marked.has_kernel(scope, "index_backward"):
        return Passed("no backward pass of x[indices] runs")
    ops, backward = scope.ops, marked.kernels(scope, "index_backward")
    share = scope.share(backward)
    if scope.compute_share(backward) < thresholds["min_share"]:
        return Passed(f"the backward pass of x[indices] takes {percent(share)} of {scope.unit}")
    backward_ns = scope.total(ops.duration, backward)
    lookup_ns = scope.total(ops.duration, marked.kernels(scope, "index_forward"))
    if backward_ns < _OF_LOOKUP * lookup_ns:
        return Passed("the backward pass takes about as long as the lookups")
    launches = scope.total(ops.count, backward)
    evidence = {
        "Backward": f"{plural(launches, 'launch', 'launches')}{scope.per}, {duration(backward_ns / launches)} each"
    }
    if lookup_ns:
        evidence["Lookups"] = duration(lookup_ns) + scope.per
    removable = backward * scalable(ops)
    return Problem(
        f"The backward pass of x[indices] takes {percent(share)} of {scope.unit}. It adds the gradients of equal "
        "indices one after another, so it is slow when indices repeat.",
        share,
        Fix(ops=_LEAST_REMOVED * removable),
        Fix(ops=min(_MOST_REMOVED, 1 - lookup_ns / backward_ns) * removable),
        [
            Advice(
                "Look the rows up with index_select, or with an embedding, whose gradients add in parallel.",
                "rows = torch.index_select(table, 0, indices.flatten()).unflatten(0, indices.shape)  # table[indices]",
                "index_put_ with accumulate=True runs this kernel too: use index_add_ there. In deterministic mode, "
                "all of these operators run it.",
                "The indices must be integers from 0 up, not a mask. Gradients are then added in no fixed order.",
            )
        ],
        evidence,
        backward,
        doubt="The trace does not show how often the indices repeat.",
    )
