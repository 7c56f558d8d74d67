"""No kernel is in the capture: either nothing ran on the GPU, or the profiler missed it.

Launch calls without kernels mean a failed capture, and so may lost records. CUDA calls without launches mean that the
program reached the GPU and computed on the CPU. With no CUDA calls at all the trace cannot tell, and nvidia-smi can.
"""

from traceanalyzer.rulekit import (
    RECORD,
    Advice,
    Fix,
    Need,
    Outcome,
    Passed,
    Problem,
    Scope,
    Thresholds,
    for_framework,
    plural,
)

TITLE = "No GPU work"
NEEDS: tuple[Need, ...] = ()
JUDGES_SINGLE_KERNELS = True


def check(scope: Scope, thresholds: Thresholds) -> Outcome:
    if scope.trace.capture.unlisted_ns:
        return Passed("the table's total shows GPU work")
    if scope.trace.ops.is_compute.any():
        return Passed("kernels ran")
    if scope.has_work:
        return Passed("the program runs a loop of copies")
    launches, cuda_calls = scope.measured.launch_calls, scope.measured.cuda_calls
    runtime = scope.stack.tools.runtime
    evidence = {
        f"{runtime} calls": f"{cuda_calls:,}",
        "Launch calls": f"{launches:,}",
        "Copies and memsets": f"{int(scope.trace.ops.count.sum()):,}",
    }
    record_again = Advice(
        "Record again with a profiler at least as new as the GPU and its driver, and let the program exit normally so "
        "that its records are flushed. The capture must cover the child processes and the time in which the GPU works.",
        RECORD,
    )
    if launches:
        summary = (
            f"The program made {plural(launches, 'launch call')}, so it did use the GPU, but the profiler "
            "recorded no kernel."
        )
        return Problem(
            summary,
            0.0,
            Fix(),
            Fix(),
            [record_again],
            evidence,
            title="The capture missed the GPU's work",
            severity="high",
        )
    if scope.measured.is_lossy:
        summary = "The capture is incomplete, so the program may have run kernels that were not recorded."
        title = "The capture may have missed the GPU's work"
        return Problem(summary, 0.0, Fix(), Fix(), [record_again], evidence, title=title, severity="high")
    if cuda_calls or len(scope.trace.ops):
        summary = (
            f"The program used {runtime} but launched no kernel while it was recorded, so its computing ran on the CPU "
            "or came later."
        )
    else:
        summary = (
            f"The capture holds no {runtime} activity. Either the program ran on the CPU, or the profiler did not "
            "trace it."
        )
    watch = f"Watch {scope.stack.tools.smi} while the job runs. If the GPU stays at 0%, the job runs on the CPU"
    on_the_gpu = for_framework(
        scope,
        Advice(
            f"{watch}: check that the framework is a GPU build, that it sees the GPU, and that the model and "
            "data are moved there.",
            scope.stack.tools.watch_load,
        ),
        pytorch=Advice(
            f"{watch}: move the model and each batch to the GPU. If the GPU is busy, add ProfilerActivity.CUDA to "
            "the profiler.",
            'assert torch.cuda.is_available()\nmodel, batch = model.to("cuda"), batch.to("cuda")',
        ),
        tensorflow=Advice(
            f"{watch}: check that TensorFlow sees the GPU.", 'print(tf.config.list_physical_devices("GPU"))'
        ),
        jax=Advice(f"{watch}: check that JAX sees the GPU.", "print(jax.devices())"),
    )
    return Problem(summary, 0.0, Fix(), Fix(), [on_the_gpu, record_again], evidence, severity="high")
