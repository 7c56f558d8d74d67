"""Copies from the host to the GPU that the GPU waits for.

Only exposed time counts: a copy hidden behind kernels costs nothing. The advice follows the evidence. Pageable memory
should be pinned; pinned copies can overlap with compute if there is enough of it; at the link's limit only fewer bytes
help. A summary cannot show overlap, so there the threshold is higher, and a few large copies count as a one-time load.
"""

from dataclasses import replace

import numpy as np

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
    for_framework,
    noticeable,
    percent,
    pinning_advice,
    runtime_advice,
    shared_advice,
    size,
)

TITLE = "Heavy host-to-device copies"
ACTION = "overlap or shrink the copies to the GPU"
NEEDS = (Need.COPIES,)
# The shares are of busy time.
THRESHOLDS = {"min_share": noticeable.COPIES, "min_summary_share": 0.15, "min_saving": 0.06}

# Judgements. The least that overlap hides of the copies' time; in a summary, kernels may hide them already.
_LEAST_HIDDEN = 0.6
_LEAST_IN_SUMMARY = 0.2
_PINNING_GAIN = 0.3  # of a pageable copy's time
_LITTLE_COMPUTE = 0.25  # of the copies' time: too little to hide them behind
_MOSTLY_PAGEABLE = 0.5  # pageable shares of the copies' time
_MOSTLY_PINNED = 0.2
_MOSTLY = 0.5
_FEW_COPIES = 10  # a loop worth profiling has more steps than this, and each of them would copy
_FAR_MORE_OFTEN = 5

_ONE_TIME = "A one-time load of the model or the data needs no fix."


def check(scope: Scope, thresholds: Thresholds) -> Outcome:
    uploads = scope.ops.kind == Kind.HTOD
    returning = scope.stretch.device.host.round_trips.uploads if scope.device else np.zeros(len(uploads), bool)
    uploads &= ~returning  # round-trip reports those
    apart = ", apart from round trips" if returning.any() else ""
    share, copies = scope.share(uploads), Copies.of(scope, uploads)
    if scope.busy_share(uploads) < thresholds["min_share" if scope.device else "min_summary_share"]:
        return Passed(f"{'exposed ' if scope.device else ''}copies take {percent(share)} of {scope.unit}{apart}")
    if not scope.device and _loads_once(scope, uploads):
        return Passed("a few large copies take most of that time, as when weights or data are loaded once")
    amount = ""
    if copies.bytes and copies.gb_per_s:
        memory = f", {copies.memory}" if copies.memory else ""
        amount = f" ({size(copies.bytes)}{scope.per} at {copies.gb_per_s:.3g} GB/s{memory})"
    if scope.device:
        summary = f"The GPU waits for copies from the host for {percent(share)} of {scope.unit}{amount}."
    else:
        summary = f"Copies from the host take {percent(share)} of GPU time{amount}; kernels may overlap some of that."
    # At least: overlap hides a part, though never more than there is compute. At most: the copies are not made at all.
    least = _LEAST_HIDDEN if scope.device else _LEAST_IN_SUMMARY
    pinned_ns = copies.time_ns * (1 - _PINNING_GAIN * (copies.pageable or 0))
    gone = uploads.astype(np.float32)
    return Problem(
        summary,
        share,
        Fix(ops=least * gone, floor_ns=pinned_ns),
        Fix(
            ops=gone,
            launches=gone,
            host={buckets.STAGING: 1.0} if copies.pageable else {},
            releases=Wait.UPLOAD,
        ),
        _advice(scope, uploads),
        copies.evidence(scope.per),
        uploads,
        part_of=["host-stall"] if scope.device and scope.host.offloads else [],
        doubt="The gain depends on how much of this data you can avoid sending." if scope.device else None,
    )


def _loads_once(scope: Scope, uploads: np.ndarray) -> bool:
    """Whether a summary's copying time lies in a few copies, beside kernels or copies that come back far more often."""
    ops = scope.ops
    total_ns, longest_ns, count = ops.duration[uploads].sum(), ops.max_ns[uploads].max(), ops.count[uploads].sum()
    large = total_ns / longest_ns if longest_ns > 0 else count  # how many like the longest would fill the time
    repeats = max(count, ops.count[ops.is_compute].max(initial=0))
    return bool(large <= _FEW_COPIES and repeats >= _FAR_MORE_OFTEN * large)


def _advice(scope: Scope, uploads: np.ndarray) -> list[Advice]:
    share, copies = scope.share(uploads), Copies.of(scope, uploads)
    unless = None if scope.per else _ONE_TIME
    if scope.gpu.integrated:
        return [
            Advice(
                "This GPU shares its memory with the CPU. Use mapped or managed buffers, and skip the copy.",
                unless=unless,
                caution="Wait for the kernels that use a shared buffer before the CPU reads or changes it.",
            )
        ]
    if scope.stack.serves:
        return [Advice("Keep the weights and the KV cache on the GPU: switch the server's offloading to the CPU off.")]
    if copies.tiny:
        text = (
            "The copies are tiny, so the cost is the overhead of each call. Merge them into one copy, or create the "
            "values on the GPU."
        )
        return [Advice(text, unless=unless)]
    if scope.stack.runtime.maps_arrays and scope.per:
        keep = runtime_advice.KEEP_ON_GPU[scope.framework or ""]
        return [replace(keep, unless="Data that the host changes in each step has to be sent again.")]
    less = _send_less(scope, copies.near_link_limit, unless)
    if scope.bucket_share(*buckets.COMPUTE) < _LITTLE_COMPUTE * share or not scope.device:
        if (copies.pageable or 0) > _MOSTLY_PAGEABLE and not copies.near_link_limit:
            pin = pinning_advice(scope)
            return [replace(pin, text=f"{pin.text} Do not resend data that is already on the GPU."), less]
        return [less] if scope.device else [less, _overlap(scope, copies.pageable)]
    is_pinned = copies.pageable is not None and copies.pageable < _MOSTLY_PINNED
    if is_pinned and scope.share(uploads & ~scope.lane.on_main_stream) > _MOSTLY * share:
        return [
            Advice("The copies have a stream of their own already, but start too late. Prefetch further ahead."),
            less,
        ]
    return [_overlap(scope, copies.pageable), less]


def _send_less(scope: Scope, near_link_limit: bool, unless: str | None) -> Advice:
    opening = "The link is near its limit, so send less" if near_link_limit else "Send less"
    unless = unless or "Data that does not fit in GPU memory needs a smaller type or more GPUs."
    if not scope.stack.runtime.has_loader:
        how = (
            "upload data that does not change only once, keep results on the GPU, and send only the parts that changed"
        )
        return Advice(f"{opening}: {how}.", unless=unless)
    return Advice(
        f"{opening}: keep weights and other reused data on the GPU, and send inputs in a compact type (uint8, 16-bit) "
        "and convert them on the GPU.",
        unless=unless,
        caution=shared_advice.SMALLER_TYPE,
    )


def _overlap(scope: Scope, pageable: float | None) -> Advice:
    pinned, api = pageable is not None and pageable < _MOSTLY_PINNED, scope.stack.tools.runtime.lower()
    prefetch = (
        "with torch.cuda.stream(copy_stream):  # a torch.cuda.Stream() that you make once\n"
        "    next_batch = next_batch.to(device, non_blocking=True)\n"
        "...  # queue the current step\ntorch.cuda.current_stream().wait_stream(copy_stream)\n"
        "next_batch.record_stream(torch.cuda.current_stream())"
    )
    next_one = "batch" if scope.stack.runtime.has_loader else "input"
    text = f"Copy the next {next_one} on a second stream while the current one computes."
    if not pinned:
        text += " That needs pinned host memory" + (", and these copies use pageable memory." if pageable else ".")
    return for_framework(
        scope,
        Advice(text, caution=shared_advice.ASYNC_COPY),
        native=Advice(
            text if pinned else f"{text} Reuse {api}HostAlloc buffers with {api}MemcpyAsync.",
            caution=shared_advice.ASYNC_COPY,
        ),
        pytorch=Advice(
            text,
            prefetch
            if pinned or scope.stack.lacks_dataloader
            else f"loader = DataLoader(dataset, ..., pin_memory=True)\n{prefetch}",
            None if pinned else "Calling tensor.pin_memory() just before each copy is slower than not pinning.",
            shared_advice.ASYNC_COPY,
        ),
        tensorflow=Advice(
            "Let tf.data copy the next batch while the current one computes.",
            'dataset = dataset.prefetch(tf.data.AUTOTUNE).apply(tf.data.experimental.prefetch_to_device("/gpu:0"))',
            "prefetch_to_device must be the last step of the pipeline.",
        ),
        jax=Advice(
            "Start copying the next batch before the current step runs.", "next_batch = jax.device_put(next_batch)"
        ),
    )
