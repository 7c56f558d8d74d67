"""One process drives several GPUs with nn.DataParallel, and so copies the whole model to them in every step.

It broadcasts the weights before the forward pass, and reduces the gradients to one GPU after the backward pass, with
no computing alongside. Its threads also share the GIL. One process for each GPU does none of this.
"""

import numpy as np

from traceanalyzer.rulekit import (
    Advice,
    Fix,
    Need,
    Outcome,
    Passed,
    Problem,
    Scope,
    Thresholds,
    find_replicas,
    marked,
    percent,
)

TITLE = "DataParallel copies the model in every step"
ACTION = "use one process for each GPU"
NEEDS = (Need.GPU_WORK,)
LEADS_OVER = ("exposed-communication", "small-collectives", "straggler", "slow-link", "host-stall", "short-kernels")

# Judgements, from poor to good. An all-reduce moves more than a reduction, but runs beside the backward pass.
_OF_REDUCTIONS = (-0.3, 0.5, 1.0)
_OF_HOST = (0.3, 0.7, 1.0)  # of the host's work for the other GPUs, which moves to their own processes


def check(scope: Scope, thresholds: Thresholds) -> Outcome:
    replicas = find_replicas(scope)
    if not replicas:
        return Passed("no process copies its model to other GPUs")
    copying = replicas.broadcasts | replicas.peer_copies
    moving = copying | replicas.reductions
    for_others = 1 - 1 / (replicas.gpus or 1)

    def fix(of_reductions: float, of_host: float) -> Fix:
        removed = of_host * for_others
        host = marked.host_fractions(scope, replicas.in_forward, removed) if scope.device else {}
        return Fix(copying + of_reductions * replicas.reductions, np.maximum(copying, removed), host)

    low, expected, high = map(fix, _OF_REDUCTIONS, _OF_HOST)
    share = scope.share(moving)
    gpus = f"{replicas.gpus} GPUs" if replicas.gpus else "several GPUs"
    parts = {
        "Broadcasting weights": replicas.broadcasts,
        "Reducing gradients": replicas.reductions,
        "Copies between GPUs": replicas.peer_copies,
    }
    return Problem(
        f"One process drives {gpus}, {'with' if replicas.is_named else 'likely with'} nn.DataParallel. For every "
        f"batch, it copies the weights to the other GPUs and collects their results, which takes {percent(share)} of "
        f"{scope.unit}.",
        share,
        low,
        high,
        [_TRAINING if scope.stack.trains or replicas.reductions.any() else _INFERENCE],
        {label: f"{percent(scope.share(ops))} of {scope.unit}" for label, ops in parts.items() if ops.any()},
        moving,
        expected=expected,
        doubt="The gain depends on how much of the all-reduce hides behind the backward pass.",
        basis="observed" if replicas.is_named else "inferred",
        has_place=False,
    )


_TRAINING = Advice(
    "Wrap the model in DistributedDataParallel instead, and start one process for each GPU.",
    "torchrun --nproc-per-node gpu YOUR_SCRIPT",
    caution=(
        "Give each process its own part of the data (DistributedSampler), and divide the batch size by the number of "
        "processes, or the training changes."
    ),
)
_INFERENCE = Advice(
    "Start one process for each GPU, and let each keep its own copy of the model.",
    "torchrun --nproc-per-node gpu YOUR_SCRIPT",
    caution="Give each process its own GPU and its own part of the data, and gather their results.",
)
