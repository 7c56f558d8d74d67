"""DALI or image-decoding kernels compete with the model on a GPU that is already saturated.

Preprocessing on the GPU pays when the CPU cannot keep up. Once the GPU is busy all the time, it only takes time from
the model. The saving assumes that the CPU could do the work in time, which the trace cannot show.
"""

from traceanalyzer.rulekit import (
    Advice,
    Fix,
    Need,
    Outcome,
    Passed,
    Problem,
    Scope,
    Thresholds,
    buckets,
    percent,
    plural,
    shared_advice,
)

TITLE = "Preprocessing competes for the GPU"
ACTION = "move preprocessing off the GPU"
NEEDS = (Need.KERNEL_NAMES, Need.TIMELINE)
THRESHOLDS = {"min_share": 0.03, "min_busy_share": 0.9, "min_saving": 0.02}

# Judgements of what moving the work off the GPU gains.
_LEAST_OF_SHARE = 0.4  # of its share in the ledger
_MOST_OF_RUNNING = 1.05  # of the time in which it runs, with a margin for noise


def check(scope: Scope, thresholds: Thresholds) -> Outcome:
    ops = scope.ops
    preprocessing = scope.kernels(lambda kernel: kernel.category == "preprocessing")
    share = scope.share(preprocessing)
    busy = scope.bucket_share(*buckets.COMPUTE, buckets.COMMUNICATION, "dtod", "memset")
    if share < thresholds["min_share"]:
        return Passed(f"preprocessing takes {percent(share)} of {scope.unit}")
    if busy < thresholds["min_busy_share"]:
        return Passed(f"the GPU computes for {percent(busy)} of {scope.unit}, so it has room for preprocessing")
    # On a saturated GPU the model loses between a part of the ledger's share and all the time that they run.
    running_ns = scope.running_ns(preprocessing)
    return Problem(
        f"The GPU is already busy for {percent(busy)} of {scope.unit}, so input is not the limit. Preprocessing "
        f"kernels take {percent(share)} of {scope.unit} away from the model.",
        share,
        Fix(fixed_ns=_LEAST_OF_SHARE * share * scope.step_ns),
        Fix(fixed_ns=_MOST_OF_RUNNING * running_ns),
        [
            Advice(
                "Move the costliest operators back to the CPU, or apply them to the data once, ahead of training.",
                'images = fn.decoders.image(files, ..., device="cpu")  # and .gpu() after the heavy operators'
                if scope.kernels(lambda kernel: "decode" in kernel.traits).any()
                else None,
                "If the CPU cannot keep up, the GPU will wait for input instead, which may cost more. Measure both.",
                shared_advice.RANDOM_ONCE,
            )
        ],
        {
            "Preprocessing": plural(scope.total(ops.count, preprocessing), "launch", "launches") + scope.per,
            "GPU busy": percent(busy),
        },
        preprocessing,
    )
