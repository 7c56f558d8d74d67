"""Graph breaks split a function of torch.compile into several regions, and the GPU waits between them.

At a break Dynamo returns to Python, and calls the rest of the function as a new region inside the first. Regions that
only follow one another were compiled separately, and do not count. Nor do breaks that a busy GPU hides.
"""

from collections import Counter
from itertools import pairwise

import numpy as np

from traceanalyzer.rulekit import (
    RECORD,
    Advice,
    Fix,
    Mask,
    Need,
    Outcome,
    Passed,
    Problem,
    Scope,
    Skipped,
    Thresholds,
    distinct,
    marked,
    marks,
    missing,
    percent,
    plural,
)

TITLE = "Graph breaks split the compiled model"
ACTION = "remove the graph breaks"

_LEAST_REMOVED = 0.5  # of the host's time before a region's first launch; a judgement, since that launch stays
_LEAST_IN_SUMMARY = 3  # regions; two are as likely a model and its loss

_FIND_THEM = Advice(
    "Have PyTorch print each graph break with its line. Move prints, .item() and branches on a tensor's value out of "
    "the compiled function. Then pass fullgraph=True, which makes any new break an error.",
    "TORCH_LOGS=graph_breaks python YOUR_SCRIPT",
    "DistributedDataParallel and FSDP split the graph on purpose, to overlap their communication.",
)


def check(scope: Scope, thresholds: Thresholds) -> Outcome:
    if scope.stack.engine:
        return Passed("the engine splits its graph on purpose")
    if not scope.device:
        return _in_summary(scope)
    if skipped := missing(scope, Need.CALLS):
        return skipped
    regions = marked.ranges(scope, "compiled_region")
    if not len(regions):
        if scope.framework == "pytorch" and scope.stack.compiled and not scope.operators:
            return Skipped("the capture has no operators, which would show the compiled regions")
        return Passed("no compiled region was recorded")
    is_resumed = np.zeros(len(regions), bool)
    for thread in np.unique(regions.thread):
        rows = np.flatnonzero(regions.thread == thread)
        is_resumed[rows[1:]] = regions.end[rows[1:]] <= np.maximum.accumulate(regions.end[rows])[:-1]
    if not is_resumed.any():
        return Passed("each compiled function runs as one region")

    per_call = len(regions) / np.count_nonzero(~is_resumed)
    after_break = _next_launches(scope, regions.start[is_resumed])
    # Each region has a node of its own in the backward pass, and one of them would stay.
    backward = _next_launches(scope, marked.ranges(scope, "compiled_backward").start)
    removed = after_break + (1 - 1 / per_call) * backward
    high = Fix(launches=removed)
    share = scope.best_gain(high)
    return Problem(
        f"Graph breaks split each call of the compiled code into {plural(per_call, 'region')}. The GPU is idle for "
        f"{percent(share)} of {scope.unit} while the host goes from one region to the next.",
        share,
        Fix(launches=_LEAST_REMOVED * removed),
        high,
        [_FIND_THEM],
        {"Regions in a call": f"{per_call:.3g}", "Not counted": "kernels that could fuse across the breaks"},
        after_break,
    )


def _in_summary(scope: Scope) -> Outcome:
    """Look for regions that seem to hold one another: each is called as often as the one before it, and is shorter.

    A summary shows no idle time, so the finding has no price.
    """
    regions = marked.ranges(scope, "compiled_region")
    if not len(regions):
        return Skipped("the summary lists no compiled region", RECORD)
    calls: Counter[int] = Counter()
    time_ns: Counter[int] = Counter()
    for code, count, duration_ns in zip(regions.name, regions.count, regions.duration, strict=True):
        found = marks.of_range("compiled_region").search(regions.names[code])
        function = int(found[1] or 0) if found else 0
        calls[function] += int(count)
        time_ns[function] += int(duration_ns)
    depth = deepest = 1
    for outer, inner in pairwise(sorted(calls)):
        depth = depth + 1 if calls[inner] == calls[outer] and time_ns[inner] < time_ns[outer] else 1
        deepest = max(deepest, depth)
    if deepest < _LEAST_IN_SUMMARY:
        return Skipped("a summary does not show whether one compiled region calls another", RECORD)
    return Problem(
        f"Graph breaks likely split each call of the compiled code into {deepest} regions, unless you compiled them "
        "separately. A summary cannot show how long the GPU waits between them.",
        0.0,
        Fix(),
        Fix(),
        [_FIND_THEM],
        {"Regions in a call": str(deepest)},
        severity="low",
        basis="inferred",
    )


def _next_launches(scope: Scope, moments: np.ndarray) -> Mask:
    """Find the first operation that is launched after each of these moments."""
    lane = scope.lane
    launches = distinct(lane.ops.launch[lane.foreground_ops])
    following = lane.calls.start[launches].searchsorted(moments)
    return np.isin(lane.ops.launch, launches[following[following < len(launches)]])
