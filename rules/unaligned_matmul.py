"""Matrix multiplies run in a fallback kernel that loads one or two numbers at a time, because a size is unaligned.

The fast tensor-core kernels load rows in pieces of 16 bytes. For other sizes, such as a vocabulary of 50,257, cuBLAS
takes a kernel named `align1` or `align2`, or one for an older GPU. The name shows it, so no shapes are needed.
Kernels for ordinary cores always have such names, and do not count.
"""

import numpy as np

from traceanalyzer.rulekit import (
    Advice,
    Fix,
    Mask,
    Need,
    Outcome,
    Passed,
    Problem,
    Scope,
    Thresholds,
    marks,
    own_part,
    percent,
    scalable,
    target_architecture,
    top_kernels,
)

TITLE = "An unaligned size slows matmuls"
ACTION = "pad the unaligned size"
NEEDS = (Need.KERNEL_NAMES,)
THRESHOLDS = {"min_share": 0.05, "min_call_us": 20}  # of compute time; a briefer kernel is limited by its launch
YIELDS_TO = ("unfused-attention",)
LEADS_OVER = ("slow-matmul",)

# Judgements: the part of such a kernel's time that an aligned one saves, from poor to good.
_REMOVED = (0.25, 0.5, 0.75)
_LOADING_TWO = 0.7  # of that, for a kernel that loads four bytes at a time
_REACHABLE = 0.8  # of the roofline
_AMPERE = (8, 0)
_MULTIPLE = {"fp16": 8, "bf16": 8, "tf32": 4}


def check(scope: Scope, thresholds: Thresholds) -> Outcome:
    ops, by_name = scope.ops, _slowness_by_name(scope)
    if not by_name.any():
        return Passed("no matmul runs in a kernel for unaligned sizes")
    slowness = by_name[ops.name] * (ops.duration * own_part(scope) >= thresholds["min_call_us"] * 1000 * ops.count)
    slow = slowness > 0
    share = scope.share(slow)
    if scope.compute_share(slow) < thresholds["min_share"]:
        return Passed(f"kernels for unaligned sizes take {percent(share)} of {scope.unit}")

    odd_size, room = _from_shapes(scope, slow)
    low, expected, high = (Fix(ops=np.minimum(part * slowness, room) * scalable(ops)) for part in _REMOVED)
    (costliest,) = top_kernels(scope, slow, most=1)
    multiple = _MULTIPLE[scope.catalog.classes[ops.names.index(costliest.name)].precision or ""]
    if odd_size:
        cause = f"the size {odd_size} is not a multiple of {multiple}"
        what = f"the size {odd_size} to {-(-odd_size // 64) * 64}"
    else:
        cause = f"a size is likely not a multiple of {multiple}"
        what = "the unaligned size, often the vocabulary or the sequence length, to a multiple of 64"
    return Problem(
        f"Matrix multiplies that take {percent(share)} of {scope.unit} run in slow kernels for unaligned rows, such as "
        f"{costliest.short_name}: {cause}.",
        share,
        low,
        high,
        [
            Advice(
                f"Pad {what}. Pad weights once, not in each call.",
                unless="A slice that starts at an unaligned element has the same effect. Copy it first.",
                caution="Cut padded outputs off before the softmax, the loss or sampling, and mask padded inputs.",
            )
        ],
        {"The costliest": costliest.short_name},
        slow,
        expected=expected,
        doubt="The gain depends on the aligned kernel that the library has for these shapes.",
    )


def _slowness_by_name(scope: Scope) -> np.ndarray:
    """Rate each kernel name: 1 for the slowest fallbacks, and 0 for a kernel that is none."""
    catalog = scope.catalog
    products = catalog.kernels_where(lambda it: it.category == "gemm" and it.tensor_core and it.precision in _MULTIPLE)
    one, two, whole = (
        products & catalog.kernels_named(marks.of_kernel(role)) for role in ("loads_one", "loads_two", "loads_16_bytes")
    )
    is_16_bit = catalog.kernels_where(lambda kernel: kernel.precision != "tf32")
    slowness = np.where(one & is_16_bit, 1.0, _LOADING_TWO * ((two & is_16_bit) | one))
    if catalog.newest_target >= _AMPERE:  # so the library has newer kernels, and could not use them
        for code in np.flatnonzero(products & ~whole & (slowness == 0)).tolist():
            slowness[code] = _LOADING_TWO * ((target_architecture(catalog.names[code]) or _AMPERE) < _AMPERE)
    return slowness.astype(np.float32)


def _from_shapes(scope: Scope, slow: Mask) -> tuple[int | None, np.ndarray | float]:
    """Find the costliest product's odd size, and the part of each operation's time that the roofline lets go."""
    operators = scope.operators
    if not operators or not operators.has_shapes:
        return None, 1.0
    room, odd_size = np.ones(len(operators.works) + 1, np.float32), None
    slow_times = operators.times(scope.gpu, slow * scope.weight)
    costliest = max(slow_times, key=lambda time: time.gpu_ns, default=None)
    for time in slow_times:
        count = time.work.count
        if time.reached:
            room[time.index] = max(1 - time.reached.of_peak / _REACHABLE, 0)
        if time is costliest and count and count.product:
            _, m, n, k = count.product
            row_lengths = (n, k, m) if time.work.is_transposed else (n, k)
            odd_size = next((it for it in row_lengths if it % _MULTIPLE.get(count.precision or "", 1)), None)
    return odd_size, room[operators.work]
