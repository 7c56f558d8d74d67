"""In inference, autocast converts the same fp32 weights to 16 bits again for every batch.

Autocast keeps a converted weight only until its block ends, and not at all under inference_mode. The sign is a cast
right before nearly every matmul, or two before many. Training does not count, since its weights change in each step.
"""

import numpy as np

from traceanalyzer.rulekit import (
    UNKNOWN,
    Advice,
    Fix,
    KernelClass,
    Kind,
    Mask,
    Need,
    Outcome,
    Passed,
    Problem,
    Scope,
    Thresholds,
    marked,
    percent,
)

TITLE = "Weights are cast again for every batch"
ACTION = "store the weights in 16 bits"
NEEDS = (Need.KERNEL_NAMES,)
THRESHOLDS = {"min_share": 0.04}  # of compute time
LEADS_OVER = ("fusion-candidates",)

# Judgements, as parts of the products. With weights in 16 bits only inputs are cast: those that come from a norm, which
# is up to five of a transformer layer's seven, and both of them in attention that is written out.
_AFTER_A_CAST = 0.85
_AFTER_TWO_CASTS = 0.3
_CASTS_IN_SUMMARY = 1.3
_WORTH_NAMING = 0.02  # of the step


def check(scope: Scope, thresholds: Thresholds) -> Outcome:
    if scope.framework != "pytorch" or scope.stack.trains or scope.stack.engine:
        return Passed("the rule applies only to inference with PyTorch's autocast")
    casts = marked.kernels(scope, "torch_cast") & scope.kernels(lambda kernel: kernel.category == "cast")
    if scope.compute_share(casts) < thresholds["min_share"]:
        return Passed(f"casts take {percent(scope.share(casts))} of {scope.unit}")
    products = scope.kernels(_is_16_bit_product) & scope.steady
    found = _before_products(scope, casts, products) if scope.device else _in_summary(scope, products)
    if not found:
        return Passed("the casts are too few to include the weights")
    operands, least, most = found
    share = scope.share(operands)
    is_bf16 = scope.kernels(lambda kernel: kernel.precision == "bf16")[products].any()
    dtype = "bfloat16" if is_bf16 else "float16"
    all_casts = scope.bucket_share("cast")
    summary = (
        f"Casts of matmul and convolution inputs to 16 bits take {percent(share)} of {scope.unit}. There are so many "
        "that the weights are likely among them, although they never change."
    )
    if all_casts - share >= _WORTH_NAMING:
        summary += f" The rest of the {percent(all_casts)} in casts likely converts activations, and would stay."
    return Problem(
        summary,
        share,
        Fix(least, least),
        Fix(most, most),
        [
            Advice(
                "Keep autocast, but convert its layers' weights to 16 bits once. Add your own layer classes to the "
                "list.",
                "for layer in model.modules():\n"
                "    if isinstance(layer, (torch.nn.Linear, torch.nn.Conv1d, torch.nn.Conv2d, torch.nn.Conv3d)):\n"
                f"        layer.weight = torch.nn.Parameter(layer.weight.to(torch.{dtype}), requires_grad=False)",
                "Leave out layers that run with autocast switched off.",
                "Convert a copy of the model if you still train or save it: the fp32 weights are gone afterwards.",
            )
        ],
        {
            "Casts": f"{scope.total(scope.ops.count, operands):,.0f}{scope.per}",
            "Matmuls and convolutions": f"{scope.total(scope.ops.count, products):,.0f}{scope.per}",
        },
        operands,
        doubt="The trace does not show which casts convert weights and which convert activations.",
        basis="inferred",
    )


def _is_16_bit_product(kernel: KernelClass) -> bool:
    return (
        kernel.category in ("gemm", "conv") and kernel.precision in ("fp16", "bf16") and "helper" not in kernel.traits
    )


def _before_products(scope: Scope, casts: Mask, products: Mask) -> tuple[Mask, np.ndarray, np.ndarray] | None:
    """Find the casts right before products. Returns them, and the least and the most of them that are of weights."""
    ops = scope.ops
    prepares = scope.kernels(lambda kernel: kernel.category == "layout" or "helper" in kernel.traits)
    others = np.flatnonzero(~casts & ~prepares & (ops.kind != Kind.MEMSET))
    rows = np.flatnonzero(casts)
    following = np.append(others, UNKNOWN)[others.searchsorted(rows)]
    is_operand = np.append(products, False)[following]
    rows, product = rows[is_operand], following[is_operand]
    _, first, count = np.unique(product, return_index=True, return_counts=True)
    total = np.count_nonzero(products)
    if not total or (len(count) < _AFTER_A_CAST * total and np.count_nonzero(count > 1) < _AFTER_TWO_CASTS * total):
        return None
    # A lone cast is the weight's. Of several, the two longest are the input's and the weight's, in either order.
    rows = rows[np.lexsort((-ops.duration[rows], product))]
    operands, least, most = np.zeros((3, len(ops)), bool)
    operands[rows] = least[rows[first + (count > 1)]] = most[rows[first]] = True
    return operands, 1.0 * least, 1.0 * most


def _in_summary(scope: Scope, products: Mask) -> tuple[Mask, np.ndarray, np.ndarray] | None:
    casts = marked.kernels(scope, "to_16_bits")
    cast_count, product_count = (scope.total(scope.ops.count, chosen) for chosen in (casts, products))
    if not product_count or cast_count < _CASTS_IN_SUMMARY * product_count:
        return None
    return casts, 0.2 * casts, 0.9 * casts  # the weights may be far smaller or far larger than the inputs
