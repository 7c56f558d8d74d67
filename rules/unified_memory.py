"""Managed (unified) memory migrates between the host and the GPU while the job runs.

A kernel that touches a page on the host stalls until the page arrives, so the cost hides inside kernel time. The
first touch before the steady steps does not count.
"""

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
    duration,
    for_framework,
    measure_paging,
    missing,
    noticeable,
    percent,
    plural,
    size,
)

TITLE = "Unified-memory migrations"
ACTION = "stop the page faults"
NEEDS = (Need.GPU_WORK,)
THRESHOLDS = {"min_share": noticeable.PAGING}  # of busy time

# Judgements. The least that prefetching removes: of the kernels' stalls, and of the cost between kernels.
_LEAST_OF_STALLS = 0.5
_LEAST_BETWEEN_KERNELS = 0.2
_WORTH_MENTIONING = 0.01  # of a step


def check(scope: Scope, thresholds: Thresholds) -> Outcome:
    ops, faults = scope.ops, scope.trace.capture.page_faults
    if not (paging := measure_paging(scope)):
        return missing(scope, Need.COPIES) or Passed("no pages migrated in the judged time, other than by a prefetch")
    share = paging.cost_ns / max(scope.step_ns, 1)
    if paging.busy_share < thresholds["min_share"]:
        return Passed(f"migrations take {percent(share)} of {scope.unit}")
    migrations, moved_ns, faulting_ns, stalled = paging.migrations, paging.moved_ns, paging.faulting_ns, paging.stalled

    evidence = {
        "Migrations": f"{plural(scope.total(ops.count, migrations), 'transfer')}{scope.per}, {duration(moved_ns)}"
    }
    if migrations.any() and (ops.bytes[migrations] != UNKNOWN).all():
        evidence["Data"] = size(scope.total(ops.bytes, migrations)) + scope.per
    if faults:
        evidence["Page faults in the run"] = (
            f"{faults.gpu_groups:,} groups on the GPU, {faults.cpu_faults:,} on the CPU"
        )
    text = (
        f"Managed memory migrates between the host and the GPU for {percent(share)} of {scope.unit}, and kernels "
        "stall while their pages are on the way."
    )
    if faulting_ns >= _WORTH_MENTIONING * scope.step_ns:
        text += f" The GPU idles for another {percent(faulting_ns / scope.step_ns)} between page faults."
    return Problem(
        text,
        share,
        Fix(ops=_LEAST_OF_STALLS * stalled, fixed_ns=_LEAST_BETWEEN_KERNELS * paging.between_kernels_ns),
        paging.removal,
        [_advice(scope)],
        evidence,
        migrations | (stalled > 0) if scope.device else None,
    )


def _advice(scope: Scope) -> Advice:
    unless = "Data larger than GPU memory has to migrate; process it in pieces that fit."
    untouched = "do not access them from the host between kernels"
    if scope.stack.prefetches:
        text = "The program already prefetches, but pages still fault. Prefetch all buffers that a kernel uses"
        return Advice(f"{text}, and {untouched}.", unless=unless)
    api = scope.stack.tools.runtime.lower()
    in_directives = Advice(
        "Run the loops that touch these arrays on the GPU too, so that they stay there. Or compile without managed "
        "memory, and keep them there with a data region.",
        unless=unless,
    )
    return for_framework(
        scope,
        Advice(f"Prefetch managed buffers before the kernels that use them, and {untouched}.", unless=unless),
        native=Advice(
            f"Prefetch managed buffers before the kernels that use them ({api}MemPrefetchAsync), and {untouched}. Or "
            f"use {api}Malloc with explicit copies.",
            unless=unless,
        ),
        openacc=in_directives,
        openmp=in_directives,
    )
