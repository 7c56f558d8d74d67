"""Large copies from or to pageable host memory that cost wall time.

The driver moves pageable data through a staging buffer, which is slower than a pinned copy and blocks the calling
thread until the GPU has caught up. Small copies and copies that already reach the link's rate gain little.
"""

from traceanalyzer.rulekit import (
    RECORD,
    Copies,
    Fix,
    Kind,
    Memory,
    Need,
    Outcome,
    Passed,
    Problem,
    Scope,
    Skipped,
    Thresholds,
    Wait,
    buckets,
    percent,
    pinning_advice,
    size,
)

TITLE = "Copies from pageable memory"
ACTION = "pin the memory"
NEEDS = (Need.COPIES, Need.TIMELINE)
THRESHOLDS = {"min_bytes": 256 * 1024, "min_share": 0.02}
YIELDS_TO = ("heavy-htod", "heavy-dtoh", "round-trip")

# Judgements.
_MIN_COPIES_WITHOUT_STEPS = 10  # fewer do not show that a buffer is reused
_PINNED_RATE = 0.85  # of the link's nominal rate
_GAIN_ON_UNKNOWN_LINK = 0.6  # of the copies' time
_LEAST_OF_GAIN = 0.5
_MARGIN_ABOVE = 0.1
_MOSTLY = 0.5


def check(scope: Scope, thresholds: Thresholds) -> Outcome:
    ops = scope.ops
    crosses_link = (ops.kind == Kind.HTOD) | (ops.kind == Kind.DTOH)
    large = crosses_link & (ops.bytes >= thresholds["min_bytes"]) & scope.steady
    if large.any() and (ops.memory[large] == Memory.UNKNOWN).all():
        return Skipped("the file does not say which copies are pageable", RECORD)
    pageable = large & (ops.memory == Memory.PAGEABLE)
    share = scope.share(pageable) + (scope.bucket_share(buckets.STAGING) if pageable.any() else 0)
    if share < thresholds["min_share"] * scope.bucket_share(*buckets.BUSY) or not pageable.any():
        return Passed(f"large pageable copies take {percent(share)} of {scope.unit}")
    if not scope.has_steps and pageable.sum() < _MIN_COPIES_WITHOUT_STEPS:
        return Passed("there are only a few pageable copies, and pinning pays only for a buffer that is reused")
    copies = Copies.of(scope, pageable)
    rate, link = copies.gb_per_s or 1, copies.link_gb_per_s
    faster = max(0.0, 1 - rate / (_PINNED_RATE * link)) if link else _GAIN_ON_UNKNOWN_LINK
    mostly_uploads = scope.share(pageable & (ops.kind == Kind.HTOD)) >= _MOSTLY * scope.share(pageable)
    return Problem(
        f"{size(copies.bytes or 0)}{scope.per} moves through pageable memory at {rate:.3g} GB/s, which blocks the "
        f"host and costs {percent(share)} of {scope.unit}.",
        share,
        Fix(ops=_LEAST_OF_GAIN * faster * pageable),
        Fix(ops=min(1.0, faster + _MARGIN_ABOVE) * pageable, host={buckets.STAGING: 1.0}, releases=Wait.UPLOAD),
        [pinning_advice(scope)],
        copies.evidence(scope.per),
        pageable,
        part_of=["heavy-htod" if mostly_uploads else "heavy-dtoh", "round-trip"],
        expected=Fix(ops=faster * pageable, host={buckets.STAGING: 1.0}),
    )
