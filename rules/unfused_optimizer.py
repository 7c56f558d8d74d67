"""The optimizer runs a kernel for each arithmetic operation, and often for each parameter too.

A fused optimizer updates many parameters in one kernel, and passes over their state once. Compiling the model does not
touch the optimizer. The rule finds the optimizer by a named range, by PyTorch's foreach kernels, or by a long repeating
run of elementwise kernels of different sizes in a training step.
"""

from traceanalyzer.rulekit import (
    Advice,
    Need,
    Outcome,
    Passed,
    Problem,
    Scope,
    Thresholds,
    find_unfused_optimizer,
    for_framework,
    percent,
    plural,
    shared_advice,
)

TITLE = "The optimizer is not fused"
ACTION = "fuse the optimizer"
NEEDS = (Need.KERNEL_NAMES, Need.TIMELINE)
THRESHOLDS = {"min_saving": 0.05}


def check(scope: Scope, thresholds: Thresholds) -> Outcome:
    if not scope.stack.trains:
        return Passed("the job does not train")
    if not (optimizer := find_unfused_optimizer(scope)):
        return Passed(
            "the optimizer is fused" if scope.stack.fused_optimizer else "the trace shows no unfused optimizer"
        )
    count = plural(scope.total(scope.ops.count, optimizer.ops), "kernel")
    subject = "The optimizer" if optimizer.is_named else "What is likely the optimizer"
    how = ""
    if optimizer.passes and optimizer.passes > 1:
        each = "passes over its state" if optimizer.foreach else "for each parameter"
        how = f" ({optimizer.passes} {each})"
    forecast = optimizer.forecast
    return Problem(
        f"{subject} runs {count}{scope.per}{how}, and takes {percent(scope.busy_share(optimizer.ops))} of GPU time.",
        scope.share(optimizer.ops),
        forecast.low,
        forecast.high,
        [_advice(scope)],
        {"Kernels": count + scope.per, "Its time": f"{percent(scope.share(optimizer.ops))} of {scope.unit}"},
        optimizer.ops,
        expected=forecast.expected,
    )


def _advice(scope: Scope) -> Advice:
    return for_framework(
        scope,
        Advice("Update many parameters in one kernel: use your framework's fused optimizer."),
        pytorch=Advice(
            "Use the fused form of the optimizer. Compiling the model does not fuse the optimizer.",
            shared_advice.FUSED_OPTIMIZER,
            "If your optimizer has no fused form, compile its step function. Loading an older checkpoint switches "
            "fused off.",
            shared_advice.KEEP_OPTIMIZER,
        ),
        tensorflow=Advice("Let XLA fuse the step, with its update.", "model.compile(..., jit_compile=True)"),
        jax=Advice("Put the update into the jitted step.", shared_advice.JIT, caution=shared_advice.FIXED_BY_JIT),
    )
