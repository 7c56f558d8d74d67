"""The snippets and cautions that several rules give.

A snippet that is followed as printed must keep the job's results, which tests/rules checks by running it.
What only the reader can know is a placeholder in capitals, so that it fails loudly if it is left unchanged.
"""

from traceanalyzer.engine.outcomes import Advice
from traceanalyzer.measure.profile import Profile
from traceanalyzer.measure.scope import Scope

# `model = torch.compile(model)` would put "_orig_mod." before every key of the model's checkpoints.
_IN_PLACE = "  # unlike torch.compile(model), keeps checkpoint keys"

# `model.to(memory_format=...)` raises on a weight of the other rank.
CHANNELS_LAST = """\
torch.nn.utils.convert_conv2d_weight_memory_format(model, torch.channels_last)
torch.nn.utils.convert_conv3d_weight_memory_format(model, torch.channels_last_3d)"""
FUSED_OPTIMIZER = "optimizer = torch.optim.YOUR_OPTIMIZER(..., fused=True)  # Adam, AdamW and SGD have it"
JIT = "step = jax.jit(step)"

# Cautions. The plan prints them without the advice or its code, so each must make sense alone.
ASYNC_COPY = "Wait for an asynchronous copy to end before you read its target or change its source."
COPY_FOR_THREAD = "Give another thread its own copy of the data, since the next step may change it."
EXPERT_BALANCE = "A new loss or bias for the router changes the model. Moving or copying experts does not."
INDEPENDENT_LOOPS = "Collapse only loops whose iterations do not depend on one another."
FEWER_BITS = "16-bit math rounds more. Compare with an fp32 run, and keep fp32 where needed."
FIXED_BY_JIT = "jit runs your Python once: pass in all that changes, such as the learning rate and random keys."
GRAPH_BUFFERS = "Each replay of a graph reuses its buffers: copy new inputs in, and copy out what you keep."
KEEP_OPTIMIZER = "Keep your optimizer's algorithm, parameter groups and settings, and only add fused=True."
KEEP_WAIT = "Still synchronize before the host reads a result or reuses a buffer that the GPU is working on."
MICRO_BATCHES = "Keep the total batch, and weight each micro-batch's loss by its size. Batch norm will differ."
NEW_STRIDES = (
    "Channels last changes strides, so replace a failing .view() with .reshape(), and give custom kernels "
    ".contiguous() inputs."
)
PADDING = "Mask whatever you pad, in attention, norms and the loss."
RANDOM_ONCE = "Do not store the result of random augmentation, or every epoch sees the same samples."
SMALLER_TYPE = "A smaller type must still hold the values: 16-bit floats corrupt token ids and labels."
STEPS_PER_CALL = "Callbacks then run only every 32 steps, so a learning-rate callback acts less often."


def for_framework(profile: Profile, other: Advice, **advice: Advice) -> Advice:
    """Return the advice for the trace's framework (`pytorch=`, `tensorflow=`, `jax=`, ...), or else `other`.

    That for its inference engine (`vllm=`, `sglang=`, `tensorrt=`) comes first. `native=` is for a program with no
    framework, and so calls CUDA or HIP itself.
    """
    engine = profile.stack.engine if isinstance(profile, Scope) else None
    return advice.get(engine or "") or advice.get(profile.framework or "native", other)


def compile_model(mode: str | None = None) -> str:
    """Return the line that compiles a PyTorch model."""
    return f'model.compile(mode="{mode}"){_IN_PLACE}' if mode else f"model.compile(){_IN_PLACE}"


def larger_batch(scope: Scope) -> str | None:
    """Return the caution for a larger batch, which changes only a job that trains."""
    return "A larger batch changes the training, so tune the learning rate again." if scope.stack.trains else None


def more_workers(scope: Scope) -> str:
    """Return the caution for loading in more workers."""
    caution = "Each worker needs its own part of the data and its own random seed, or samples repeat."
    if scope.framework == "pytorch":
        return f"{caution} An IterableDataset must shard itself by get_worker_info()."
    return caution


def joined(*sentences: str | None) -> str | None:
    """Return the sentences that apply as one text, or None if none does."""
    return " ".join(filter(None, sentences)) or None
