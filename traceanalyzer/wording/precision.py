"""How to move a job from fp32 to 16 bits or to TF32. Two rules give this advice."""

from traceanalyzer.engine.outcomes import Advice
from traceanalyzer.measure.scope import Scope
from traceanalyzer.wording.shared_advice import FEWER_BITS, joined

_AMPERE = (8, 0)  # the first compute capability with bf16 and TF32

_TRAIN_IN_BF16 = """\
with torch.autocast("cuda", dtype=torch.bfloat16):
    loss = loss_fn(model(x), y)"""
# Small fp16 gradients round to zero unless the loss is scaled. The scaler must then make the optimizer's step too.
_TRAIN_IN_FP16 = """\
scaler = torch.amp.GradScaler()
for x, y in loader:
    optimizer.zero_grad()
    with torch.autocast("cuda", dtype=torch.float16):
        loss = loss_fn(model(x), y)
    scaler.scale(loss).backward()
    scaler.unscale_(optimizer)  # if you clip the gradients, do it after this line
    scaler.step(optimizer)
    scaler.update()"""
# Casting the stored parameters would round small updates away, and casting integers would change token ids.
_JAX_MIXED = """\
def mixed_model(params, x):  # call it in place of the model
    half = lambda a: a.astype(jnp.{dtype}) if a.dtype == jnp.float32 else a
    return model(*jax.tree.map(half, (params, x))).astype(jnp.float32)"""
_JAX_SCALED_LOSS = """
grads = jax.grad(lambda p: 1024 * loss_fn(mixed_model(p, x), y))(params)  # in training
grads = jax.tree.map(lambda g: g / 1024, grads)"""
_TF32_ROUNDS = "TF32 rounds operands to about three digits. Compare the results with an fp32 run."


def precision_advice(scope: Scope, or_tf32: bool) -> list[Advice]:
    """Mixed precision, and with `or_tf32` the smaller change as well, where this GPU has it."""
    gpu = scope.gpu
    ampere = gpu.tf32 if gpu.tf32 is not None else scope.catalog.newest_target >= _AMPERE
    mixed = _mixed(scope, "bfloat16" if ampere or scope.stack.vendor == "amd" else "float16")
    # TF32 pays even where its peak is that of fp32, as on GeForce: products reach far less of the fp32 peak there.
    return [mixed, _tf32(scope)] if or_tf32 and ampere and not scope.stack.engine else [mixed]


def _mixed(scope: Scope, dtype: str) -> Advice:
    code: str | None
    caution = None
    match scope.stack.engine or scope.framework:
        case "vllm" | "sglang":
            text, code = "Start the server with 16-bit weights.", f"--dtype {dtype}"
        case "tensorrt":
            text = (
                "Convert the model to mixed precision, then build the engine. Up to TensorRT 10, trtexec --fp16 does "
                "both."
            )
            code = "python -m modelopt.onnx.autocast --onnx_path model.onnx --output_path model_fp16.onnx"
        case "pytorch" if not scope.stack.trains:
            text = "Run the model in mixed precision."
            code = f'with torch.autocast("cuda", dtype=torch.{dtype}):\n    output = model(x)'
        case "pytorch" if dtype == "bfloat16":
            text, code = "Turn on mixed precision for the forward pass and the loss.", _TRAIN_IN_BF16
        case "pytorch":
            text, code = "Turn on mixed precision, with a scaled loss.", _TRAIN_IN_FP16
            caution = "Scale the loss. Unscale the gradients once for each update, before you clip them."
        case "tensorflow":
            text = "Turn on mixed precision before the model is built."
            code = 'tf.keras.mixed_precision.set_global_policy("mixed_float16")'
            caution = 'Give the last layer dtype="float32". A custom training loop needs a LossScaleOptimizer.'
        case "jax":
            text = "Convert the parameters and inputs to 16 bits inside the model's function."
            code, caution = _JAX_MIXED.format(dtype=dtype), "Store and update the parameters in fp32."
            if dtype == "float16":
                code += _JAX_SCALED_LOSS
                caution += " Scale the loss, and skip an update whose gradients are not finite."
        case _:
            text, code = "Give the matrix multiplies and convolutions 16-bit operands (mixed precision).", None
    return Advice(text, code, caution=joined(caution, FEWER_BITS))


def _tf32(scope: Scope) -> Advice:
    if (scope.trace.capture.variables or {}).get("NVIDIA_TF32_OVERRIDE") == "0":
        return Advice("NVIDIA_TF32_OVERRIDE=0 is set, which forbids TF32. Unset it.", caution=_TF32_ROUNDS)
    text = "Or allow TF32, which keeps fp32 storage and needs no other change."
    code = {
        "pytorch": 'torch.set_float32_matmul_precision("high")',
        "tensorflow": "tf.config.experimental.enable_tensor_float_32_execution(True)",
        "jax": 'jax.config.update("jax_default_matmul_precision", "tensorfloat32")',
    }.get(scope.framework or "")
    if not code and scope.stack.vendor == "nvidia":
        text += " In cuBLAS that is CUBLAS_COMPUTE_32F_FAST_TF32."
    return Advice(text, code, caution=_TF32_ROUNDS)
