"""Attention runs as separate kernels: matmul, scale, softmax, matmul.

The scores, a number for each pair of tokens and each head, pass through GPU memory once for each of these. A fused
kernel never writes them. The pattern is a softmax, the library's or one made of exp, sum and divide, between two
matmuls; where operators were recorded, both must be batched. A loss, a sampler or a router does not count.
"""

from traceanalyzer.rulekit import (
    Advice,
    Need,
    Outcome,
    Passed,
    Problem,
    Scope,
    Thresholds,
    find_unfused_attention,
    for_framework,
    noticeable,
    percent,
    shared_advice,
    times,
)

TITLE = "Attention is not fused"
ACTION = "fuse the attention"
NEEDS = (Need.KERNEL_NAMES, Need.TIMELINE)
THRESHOLDS = {"min_share": noticeable.UNFUSED_ATTENTION, "min_saving": 0.04}  # the share is of compute time

_NEEDS_WEIGHTS = (
    "Fused attention does not return the attention weights, and can change the scores only by a mask or a bias."
)
_KEEP = "Give fused attention the model's own mask, scale and dropout."
_PYTORCH = """\
out = torch.nn.functional.scaled_dot_product_attention(  # shape: (batch, heads, tokens, size)
    q, k, v, attn_mask=mask, scale=scale, dropout_p=dropout_p if self.training else 0.0)"""
_JAX = """\
q, k, v = (jnp.moveaxis(a, YOUR_HEADS_AXIS, 2) for a in (q, k, v))
out = jax.nn.dot_product_attention(q, k, v, mask=mask, scale=scale, implementation="cudnn")
out = jnp.moveaxis(out, 2, YOUR_HEADS_AXIS)"""


def check(scope: Scope, thresholds: Thresholds) -> Outcome:
    if not (attention := find_unfused_attention(scope)):
        return Passed("no softmax lies between two matrix multiplies")
    share, forecast = scope.share(attention.ops), attention.forecast
    if scope.compute_share(attention.ops) < thresholds["min_share"]:
        return Passed(f"unfused attention takes {percent(share)} of {scope.unit}")
    scores = percent(scope.share(attention.between))
    return Problem(
        f"{'Attention' if scope.operators else 'What looks like attention'} runs as separate matmul and softmax "
        f"kernels, and takes {percent(share)} of {scope.unit}. Passing the scores through GPU memory alone takes "
        f"{scores} of {scope.unit}.",
        share,
        forecast.low,
        forecast.high,
        [_advice(scope)],
        {
            "It runs": times(attention.calls) + scope.per,
            "Its matmuls": f"{percent(scope.share(attention.products))} of {scope.unit}",
            "Scale, mask and softmax": scores,
        },
        attention.ops,
        expected=forecast.expected,
    )


def _advice(scope: Scope) -> Advice:
    backend = Advice("Let the server choose its attention backend, or name a fused one.", "--attention-backend NAME")
    return for_framework(
        scope,
        Advice("Use a fused attention kernel, such as FlashAttention.", unless=_NEEDS_WEIGHTS, caution=_KEEP),
        pytorch=Advice(
            'Use scaled_dot_product_attention, or in Transformers attn_implementation="sdpa".',
            _PYTORCH,
            f"{_NEEDS_WEIGHTS} If you call it already, it fell back: give it 16-bit tensors with four dimensions.",
            f"{_KEEP} In a boolean mask, True means attend; a float mask is added to the scores. With a KV cache, "
            "is_causal=True is wrong.",
        ),
        jax=Advice(
            "Use the fused attention, with 16-bit inputs.",
            _JAX,
            _NEEDS_WEIGHTS,
            "JAX's fused attention takes (batch, tokens, heads, size), and has no dropout. Pass on the model's own "
            "scale and mask, True where a token may attend.",
        ),
        tensorrt=Advice(
            "Build the engine in 16 bits with a newer TensorRT, which fuses plainly written attention.",
            caution=shared_advice.FEWER_BITS,
        ),
        vllm=backend,
        sglang=backend,
    )
