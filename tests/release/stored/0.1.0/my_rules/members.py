"""A user's rule that uses every member that release 0.1.0 documents. Its evidence holds what it saw, as JSON."""

import json

from traceanalyzer.rulekit import (
    MATRIX_CATEGORIES,
    UNKNOWN,
    Advice,
    Fix,
    KernelClass,
    Kind,
    Memory,
    Need,
    Outcome,
    Passed,
    Problem,
    Profile,
    Thresholds,
    Wait,
    buckets,
    duration,
    for_framework,
    missing,
    percent,
    plural,
    size,
    times,
    top_kernels,
)

ID = "every-member"
TITLE = "Every member"
NEEDS = (Need.KERNEL_NAMES,)
THRESHOLDS = {"min_share": 0.1}
YIELDS_TO = ("raises",)
COLUMNS = ("name", "kind", "start", "end", "duration", "count", "stream", "bytes", "memory", "blocks", "threads")


def is_fast_matrix_work(kernel: KernelClass) -> bool:
    return kernel.category in MATRIX_CATEGORIES and kernel.tensor_core and kernel.precision == "fp16"


def check(profile: Profile, thresholds: Thresholds) -> Outcome:
    ops = profile.ops
    matrix = profile.kernels(is_fast_matrix_work)
    share = profile.share(matrix)
    if share < thresholds["min_share"]:
        return Passed(f"only {percent(share)}")
    uploads = ops.kind == Kind.HTOD
    top = top_kernels(profile, matrix, 1)[0]
    every_field = Fix(
        ops=0.9 * matrix,
        launches=0.5 * matrix,
        host={buckets.HOST: 0.5},
        releases=Wait.SYNC | Wait.UPLOAD,
        floor_ns=0.1 * profile.step_ns,
        fixed_ns=1000,
        portion=0.9,
    )
    seen = {
        "is_profile": isinstance(profile, Profile),
        "thresholds": dict(thresholds),
        "column_lengths": sorted({len(getattr(ops, column)) for column in COLUMNS} | {len(profile.steady), len(ops)}),
        "matrix_names": sorted({ops.names[index] for index in ops.name[matrix]}),
        "cudnn_kernels": int(profile.kernels(lambda kernel: "cudnn" in kernel.traits).sum()),
        "ends_agree": bool((ops.end == ops.start + ops.duration).all()),
        "grids_unknown": bool((ops.blocks[matrix] == UNKNOWN).all()),
        "memory_known": bool((ops.memory[uploads] != Memory.UNKNOWN).all()),
        "share": share,
        "busy_share": profile.busy_share(matrix),
        "compute_share": profile.compute_share(matrix),
        "all_buckets_share": profile.bucket_share(*buckets.BUSY, *buckets.IDLE),
        "ledger_ns": sum(profile.per_step.values()),
        "matrix_ns": profile.total(ops.duration, matrix),
        "best_gain": profile.best_gain(Fix(ops=1.0 * matrix)),
        "step_ns": profile.step_ns,
        "step_count": profile.step_count,
        "unit": profile.unit,
        "per": profile.per,
        "gpu": [profile.gpu.name, profile.gpu.tensor_cores, profile.gpu.sm_count],
        "framework": profile.framework,
        "trace": [profile.trace.capture.source, profile.trace.is_timeline, len(profile.trace.notices)],
        "has_timeline": missing(profile, Need.TIMELINE) is None,
        "top": [top.name, top.short_name, top.calls, top.share],
        "words": [duration(1.5e6), size(2e6), percent(0.25), plural(2, "kernel"), times(2)],
    }
    longest = (ops.duration * (matrix & profile.steady)).argmax()
    return Problem(
        f"Matrix work takes {percent(share)} of {profile.unit}.",
        share,
        low=Fix(ops=0.5 * matrix),
        high=every_field | Fix(launches=0.6 * matrix),
        advice=[for_framework(profile, Advice("Other."), pytorch=Advice("PyTorch.", "code()", "it is done"))],
        evidence={key: json.dumps(value) for key, value in seen.items()},
        ops=matrix,
        example=(int(ops.start[longest]), int(ops.end[longest])) if profile.trace.is_timeline else None,
        title="A title of its own",
        part_of=("skips",),
        severity="low",
    )
