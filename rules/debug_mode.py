"""One of PyTorch's debugging modes is left on: anomaly detection, or the filling of new tensors.

Anomaly detection tests every result of the backward pass for NaN, waits for each answer, and saves a Python stack for
every forward operator. Deterministic mode fills each new tensor, in case the program reads it before writing it.
A program's own check of its loss, and tensors that it fills itself, do not count.
"""

import numpy as np

from traceanalyzer.rulekit import (
    Advice,
    Fix,
    Kind,
    Mask,
    Need,
    Outcome,
    Passed,
    Problem,
    Scope,
    Thresholds,
    Wait,
    marked,
    percent,
    plural,
)

TITLE = "A debugging mode is on"
NEEDS = (Need.KERNEL_NAMES,)
THRESHOLDS = {"min_checked": 0.05, "min_fill_share": 0.02}  # NaN checks for each launch; of compute time
LEADS_OVER = ("host-sync", "short-kernels", "fusion-candidates", "heavy-dtoh", "host-stall")

# Judgements.
_LEAST_CHECKS = 5  # a step
_OF_FORWARD = (0.0, 0.5, 0.9)  # the part of the forward pass's host time that saves stacks, from poor to good
_LEAST_OF_FILLS = 0.9
_MANY_FILLS = 0.3  # of all launches; a job that clears each gradient by itself has about half as many
_ALIKE = 0.8  # the smaller of two counts over the larger

_NO_ANOMALY_DETECTION = Advice(
    "Switch anomaly detection off. Look for set_detect_anomaly(True), `with detect_anomaly()` and a trainer's "
    "detect_anomaly option.",
    "torch.autograd.set_detect_anomaly(False)",
    caution="A NaN will no longer stop the job, so check the loss or the gradients' norm now and then.",
)
_FILLING_TITLE, _FILLING_ACTION = "Deterministic mode fills every new tensor", "stop filling new tensors"
_NO_FILLING = Advice(
    "Keep the deterministic algorithms, and switch only the filling off.",
    "torch.utils.deterministic.fill_uninitialized_memory = False",
    caution="Results stay deterministic only if no code reads a tensor from torch.empty before writing to it.",
)


def check(scope: Scope, thresholds: Thresholds) -> Outcome:
    if scope.framework != "pytorch":
        return Passed("only PyTorch has these modes")
    if scope.device:
        found = _anomaly_detection(scope, thresholds) or _filling(scope, thresholds)
    else:
        found = _anomaly_in_summary(scope, thresholds) or _filling_in_summary(scope, thresholds)
    return found or Passed("nothing shows anomaly detection or deterministic filling")


def _anomaly_detection(scope: Scope, thresholds: Thresholds) -> Problem | None:
    if not marked.has_kernel(scope, "any") or not scope.stack.trains:
        return None
    checks, backward = _nan_checks(scope), marked.in_backward_pass(scope)
    if backward is not None:
        checks &= backward
    count = scope.total(scope.ops.count, checks & (scope.ops.kind == Kind.DTOH))
    if count < max(_LEAST_CHECKS, thresholds["min_checked"] * scope.total(scope.ops.count, scope.ops.is_compute)):
        return None
    forward = ~backward & ~scope.kernels(lambda kernel: kernel.category == "optimizer") if backward is not None else 0
    # The launch after a check pays for reading its answer.
    launches = checks | np.append(False, checks[:-1])
    low, expected, high = (
        Fix(1.0 * checks, np.maximum(launches, of_forward * forward), releases=Wait.SYNC) for of_forward in _OF_FORWARD
    )
    share = scope.best_gain(low)
    where = " in the backward pass" if backward is not None else ""
    return Problem(
        f"Anomaly detection is {'on' if where else 'likely on'}: {plural(count, 'tensor')}{scope.per} are checked for "
        f"NaN{where}, and the host waits for each answer. The checks alone cost {percent(share)} of {scope.unit}.",
        share,
        low,
        high,
        [_NO_ANOMALY_DETECTION],
        {"Checks": f"{count:,.0f}{scope.per}", "Their kernels": f"{percent(scope.share(checks))} of {scope.unit}"},
        checks,
        title="Anomaly detection is on",
        expected=expected,
        doubt="Anomaly detection also saves a stack for each forward operator, at a cost that the trace does not show.",
        action="switch anomaly detection off",
        basis="observed" if where else "inferred",
        has_place=False,
    )


def _nan_checks(scope: Scope) -> Mask:
    """Find each comparison that is followed by an any() and the download of its answer, and those two."""
    ops = scope.ops
    rows = np.flatnonzero(ops.kind != Kind.MEMSET)  # a large reduction clears its counters first
    compares, reduces = marked.kernels(scope, "compare")[rows], marked.kernels(scope, "any")[rows]
    first = np.flatnonzero(compares[:-2] & reduces[1:-1] & (ops.kind[rows[2:]] == Kind.DTOH))
    checks = np.zeros(len(ops), bool)
    checks[rows[np.concatenate([first, first + 1, first + 2])]] = True
    return checks


def _anomaly_in_summary(scope: Scope, thresholds: Thresholds) -> Problem | None:
    ops = scope.ops
    compares, reduces = marked.kernels(scope, "compare"), marked.kernels(scope, "any")
    count = named = int(marked.ranges(scope, "nan_check").count.sum())
    if not named and scope.stack.trains:
        fewer, more = sorted(scope.total(ops.count, kernels) for kernels in (compares, reduces))
        count = int(fewer) if fewer >= _ALIKE * more else 0
    if count < max(_LEAST_CHECKS, thresholds["min_checked"] * scope.total(ops.count, ops.is_compute)):
        return None
    checks = compares | reduces
    return Problem(
        f"Anomaly detection is likely on: {plural(count, 'tensor')} are checked for NaN. The host waits for each "
        "answer, which costs more than the GPU time that a summary shows.",
        scope.share(checks),
        Fix(ops=1.0 * checks),
        Fix(ops=1.0 * checks),
        [_NO_ANOMALY_DETECTION],
        {"Checks": f"{count:,}"},
        checks,
        title="Anomaly detection is on",
        severity="high",
        action="switch anomaly detection off",
        basis="inferred",
    )


def _filling(scope: Scope, thresholds: Thresholds) -> Problem | None:
    fills = marked.kernels(scope, "fill")
    if scope.compute_share(fills) < thresholds["min_fill_share"]:
        return None
    allocations = marked.ranges(scope, "allocates_tensor")
    is_shown = len(allocations) > 0
    ops = scope.ops
    if is_shown:
        fills &= marked.launched_in(scope, allocations)
    else:
        # cuBLAS needs this variable in deterministic mode, so a job that sets it likely uses the mode.
        asks_for_determinism = "CUBLAS_WORKSPACE_CONFIG" in (scope.trace.capture.variables or {})
        are_many = scope.total(ops.count, fills) >= _MANY_FILLS * scope.total(ops.count, ops.is_compute)
        fills &= asks_for_determinism and are_many
    if scope.compute_share(fills) < thresholds["min_fill_share"]:
        return None
    share, least = scope.share(fills), _LEAST_OF_FILLS if is_shown else _LEAST_OF_FILLS / 2
    count = plural(scope.total(ops.count, fills), "fill") + scope.per
    return Problem(
        f"Deterministic mode {'fills' if is_shown else 'likely fills'} every new tensor before it is used: {count} "
        f"take {percent(share)} of {scope.unit}.",
        share,
        Fix(least * fills, least * fills),
        Fix(1.0 * fills, 1.0 * fills),
        [_NO_FILLING],
        {"Shown by": "fill_ inside aten::empty" if is_shown else "many fills, and CUBLAS_WORKSPACE_CONFIG"},
        fills,
        title=_FILLING_TITLE,
        action=_FILLING_ACTION,
        basis="observed" if is_shown else "inferred",
        has_place=False,
    )


def _filling_in_summary(scope: Scope, thresholds: Thresholds) -> Problem | None:
    """Go by the GPU time within the operators that allocate, which PyTorch's printed table gives."""
    filling_ns = marked.launched_ns(scope, "allocates_new_tensor")
    share = filling_ns / max(scope.step_ns, 1)
    if not filling_ns or share < thresholds["min_fill_share"]:
        return None
    return Problem(
        f"Deterministic mode fills every new tensor before it is used, which takes {percent(share)} of {scope.unit}.",
        share,
        Fix(fixed_ns=_LEAST_OF_FILLS * filling_ns),
        Fix(fixed_ns=filling_ns),
        [_NO_FILLING],
        {"Shown by": "GPU time inside aten::empty"},
        title=_FILLING_TITLE,
        action=_FILLING_ACTION,
    )
