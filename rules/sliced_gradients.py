"""A tensor is sliced many times, as by x[:, t] in a loop, and each slice gets a gradient of the whole tensor's size.

Autograd fills that gradient with zeros, copies the slice's part in, and adds it to the others. unbind and split join
the parts once instead. Tensors that are each sliced only once have nothing to add, and do not count.
"""

from traceanalyzer.rulekit import (
    RECORD,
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
    marked,
    missing,
    percent,
    plural,
)

TITLE = "Each slice creates a full-size gradient"
ACTION = "use unbind instead of slicing"
NEEDS = (Need.KERNEL_NAMES,)
THRESHOLDS = {"min_share": 0.05}  # of compute time
LEADS_OVER = ("fusion-candidates",)

# Judgements.
_ADDED = 0.25  # sums for each fill. Two slices of a tensor make one sum, and a fill for each of their dimensions
_LEAST_REMOVED = 0.6
_LIKELY_NEEDLESS = 0.5  # of the nodes' time, where a summary does not show the sums

_UNBIND = Advice(
    "Split the tensor once, before the loop: with unbind for single positions, or split for ranges.",
    "parts = torch.unbind(x, dim=1)  # then parts[t] in place of x[:, t]",
    "Slices that overlap cannot be split apart.",
    "PyTorch does not let you change these parts in place: clone one first.",
)


def check(scope: Scope, thresholds: Thresholds) -> Outcome:
    if not scope.device:
        return _in_summary(scope, thresholds)
    if skipped := missing(scope, Need.CALLS):
        return skipped
    nodes = marked.ranges(scope, "slice_backward")
    if not len(nodes):
        if scope.framework == "pytorch" and scope.stack.trains and not scope.operators:
            return Skipped("the capture has no operators, which would show the slices")
        return Passed("no backward pass of a slice was recorded")
    ops, inside = scope.ops, marked.launched_in(scope, nodes)
    fills = inside & (marked.kernels(scope, "fill") | (ops.kind == Kind.MEMSET))
    sums = inside & marked.kernels(scope, "add")
    fill_count, sum_count = scope.total(ops.count, fills), scope.total(ops.count, sums)
    needless = fills | sums
    share = scope.share(needless)
    if scope.compute_share(needless) < thresholds["min_share"]:
        return Passed(f"gradients of slices take {percent(share)} of {scope.unit}")
    if sum_count < _ADDED * fill_count:
        return Passed("few tensors are sliced more than once")
    return Problem(
        f"The backward pass of slices fills {plural(fill_count, 'full-size gradient')}{scope.per} with zeros and adds "
        f"them up, which takes {percent(share)} of {scope.unit}.",
        share,
        Fix(_LEAST_REMOVED * needless, _LEAST_REMOVED * needless),
        Fix(1.0 * needless, 1.0 * inside),
        [_UNBIND],
        {"Fills": f"{fill_count:,.0f}{scope.per}", "Sums": f"{sum_count:,.0f}{scope.per}"},
        needless,
    )


def _in_summary(scope: Scope, thresholds: Thresholds) -> Outcome:
    """Go by the GPU time within the nodes, which PyTorch's printed table gives.

    The sums are the time by which a node's evaluation exceeds the node. Where the table is cut off between the two
    rows, they are unknown.
    """
    whole_ns, making_ns = marked.launched_ns(scope, "slice_backward"), marked.launched_ns(scope, "slice_gradient")
    if not whole_ns:
        return Skipped("the summary gives no GPU time for the backward pass of slices", RECORD)
    share = whole_ns / max(scope.step_ns, 1)
    if share * (1 if making_ns else _LIKELY_NEEDLESS) < thresholds["min_share"]:
        return Passed(f"gradients of slices take {percent(share)} of {scope.unit}")
    if whole_ns - making_ns < _ADDED * making_ns:
        return Passed("few tensors are sliced more than once")
    count = int(marked.ranges(scope, "slice_backward").count.sum())
    return Problem(
        f"The backward pass of slices makes {plural(count, 'full-size gradient')}, and "
        f"{'adds' if making_ns else 'likely adds'} them up, which takes {percent(share)} of {scope.unit}.",
        share,
        Fix(fixed_ns=_LEAST_REMOVED * (whole_ns - making_ns) if making_ns else 0),
        Fix(fixed_ns=whole_ns),
        [_UNBIND],
        {"Slices": f"{count:,}"},
        basis="observed" if making_ns else "inferred",
    )
