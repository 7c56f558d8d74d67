"""Each generated token computes the whole sequence again.

The sign is steps in which nearly every kernel grows by the same amount each time: the rows of the matrix products,
where shapes were recorded, and otherwise the grids of the elementwise kernels. With a KV cache only attention grows.
"""

from traceanalyzer.rulekit import (
    Advice,
    Need,
    Outcome,
    Passed,
    Problem,
    Scope,
    Skipped,
    Thresholds,
    buckets,
    find_recomputed_prompt,
    for_framework,
    plural,
)

TITLE = "The prompt is recomputed for each token"
ACTION = "use a KV cache"
NEEDS = (Need.KERNEL_NAMES, Need.STEPS)
THRESHOLDS = {"min_saving": 0.05}

_UNLESS = "A cache needs causal attention. A benchmark that lengthens its input in each step looks the same."
_CAUTION = "Give the new token its true position. It must attend to the whole cache, so do not pass is_causal=True."


def check(scope: Scope, thresholds: Thresholds) -> Outcome:
    if scope.stack.trains or scope.stack.serves:
        return Passed("the job trains" if scope.stack.trains else "the server keeps a cache")
    if not (prompt := find_recomputed_prompt(scope)):
        if (scope.ops.blocks[scope.steady] <= 0).all() and not (scope.operators and scope.operators.has_shapes):
            return Skipped("the file has neither shapes nor grid sizes")
        return Passed("the work does not grow by a token with each step")
    sign = "The matmuls' row count grows" if prompt.from_shapes else "Nearly every kernel's grid grows"
    text = "Keep each layer's keys and values, and feed the model only the new token."
    return Problem(
        f"{sign} by one token with each step, so {'' if prompt.from_shapes else 'likely '}all "
        f"{plural(prompt.tokens, 'token')} are computed again for each new one.",
        scope.bucket_share(*buckets.COMPUTE),
        prompt.forecast.low,
        prompt.forecast.high,
        [
            for_framework(
                scope,
                Advice(text, unless=_UNLESS, caution=_CAUTION),
                pytorch=Advice(
                    f"{text} In Transformers, pass use_cache=True and hand past_key_values back to the model.",
                    unless=_UNLESS,
                    caution=_CAUTION,
                ),
            )
        ],
        {"Sequence": f"about {plural(prompt.tokens, 'token')}"},
        scope.matrix_kernels,
        expected=prompt.forecast.expected,
    )
