"""Copies from the GPU to the host that the GPU waits for.

Reading a single number does not count; host-sync covers that. Data that comes straight back is left to round-trip.
"""

from traceanalyzer.rulekit import (
    Advice,
    Copies,
    Fix,
    Kind,
    Need,
    Outcome,
    Passed,
    Problem,
    Scope,
    Thresholds,
    Wait,
    buckets,
    noticeable,
    percent,
    runtime_advice,
    shared_advice,
    size,
)

TITLE = "Heavy device-to-host copies"
ACTION = "copy less to the host"
NEEDS = (Need.COPIES,)
# The shares are of busy time.
THRESHOLDS = {"min_share": noticeable.COPIES, "min_summary_share": 0.15, "min_saving": 0.06}

# Judgements of the least that the fix removes of the copies' time. In a summary, kernels may hide them already.
_LEAST_REMOVED = 0.5
_LEAST_IN_SUMMARY = 0.2

_COPY_BACK = """\
pinned_buffer.copy_(result, non_blocking=True)  # a buffer of the same shape and type
copied = torch.cuda.current_stream().record_event()
...  # queue the next work
copied.synchronize()  # only now may the buffer be read"""


def check(scope: Scope, thresholds: Thresholds) -> Outcome:
    downloads = scope.ops.kind == Kind.DTOH
    trips = scope.stretch.device.host.round_trips if scope.device else None
    if trips:
        downloads &= ~trips.downloads
    share, copies = scope.share(downloads), Copies.of(scope, downloads)
    apart = ", apart from round trips" if trips and trips.downloads.any() else ""
    if scope.busy_share(downloads) < thresholds["min_share" if scope.device else "min_summary_share"]:
        return Passed(f"{'exposed ' if scope.device else ''}copies take {percent(share)} of {scope.unit}{apart}")
    if copies.single_values:
        return Passed("the copies read single values, so their cost is the wait that host-sync measures")
    summary = f"Copies to the host take {percent(share)} of {scope.unit}"
    summary += f" ({size(copies.bytes)}{scope.per})" if copies.bytes else ""
    summary += ", with no computing alongside." if scope.device else "; kernels may overlap some of that."
    evidence = copies.evidence(scope.per)
    if trips and (trips.possible & ~trips.uploads & scope.steady).any():
        evidence["Round trips"] = "possibly: a copy of the same size goes to the GPU next, but it may be new input"
    return Problem(
        summary,
        share,
        Fix(ops=(_LEAST_REMOVED if scope.device else _LEAST_IN_SUMMARY) * downloads),
        Fix(ops=1.0 * downloads, host={buckets.STAGING: 1.0}, releases=Wait.SYNC),
        [_advice(scope)],
        evidence,
        downloads,
        part_of=["host-stall"] if scope.device and scope.host.offloads else [],
    )


def _advice(scope: Scope) -> Advice:
    if scope.stack.runtime.maps_arrays and not scope.device:  # a summary cannot show that the data comes back
        return runtime_advice.KEEP_ON_GPU[scope.framework or ""]
    text = (
        "Reduce results on the GPU and copy only what is needed, less often. Make those copies non-blocking, into "
        "pinned memory, and read them later."
    )
    if scope.stack.serves:
        return Advice("Ask the server for less, such as fewer log-probabilities, and offload nothing to the CPU.")
    return Advice(text, _COPY_BACK if scope.framework == "pytorch" else None, caution=shared_advice.ASYNC_COPY)
