"""Each trap in each form that shows it, its near misses, and its price against the job with the fix made."""

import random
from dataclasses import replace

import numpy as np
import pytest

import traceanalyzer
from tests.handmade import A100, ADAM, GEMM, RELU, SGEMM, US, check, reported, summary
from tests.rules.traps import (
    ANY,
    ATTENTION,
    AUTOGRAD,
    FILL,
    GRADIENT,
    NORM,
    NOT_EQUAL,
    Job,
    analyzed,
    finding,
    true_gain,
    with_host_rows,
)
from traceanalyzer.trace import Kind


def leads(before, after, rule):
    """The rule's finding comes first, and its range holds the true gain."""
    found = analyzed(before).findings[0]
    assert found.rule == rule and found.advice and found.evidence
    assert found.saving.low <= true_gain(before, after) <= found.saving.high + 0.02
    assert not finding(after, rule)
    return found


def under(found):
    return {other.rule for other in found.related}


def torch_summary(*rows, **host):
    return with_host_rows(summary(*rows, gpu=A100, framework="pytorch"), **host)


# ---- recompilation

DYNAMO = "_compile.compile_inner (dynamo_timed)"


def compiling(in_steps, range_name=None, then="cuModuleLoadData", framework="pytorch"):
    job = Job(framework)
    for step in job.steps(12):
        job.launch(NORM, 20)
        if step in in_steps:
            job.now += 50_000
            if range_name:
                job.range(range_name, job.now - 50_000, job.now)
            job.host(then)
        job.layers()
    return job


@pytest.mark.parametrize(
    ("range_name", "framework", "basis", "advised"),
    [
        (DYNAMO, "pytorch", "observed", "TORCH_LOGS=recompiles"),
        ("XlaCompile:#module=jit_step#", "jax", "observed", "JAX_EXPLAIN_CACHE_MISSES"),
        (None, None, "inferred", "Compile each kernel once"),
    ],
)
def test_compiling_in_every_step(range_name, framework, basis, advised):
    found = leads(compiling(range(12), range_name, framework=framework), compiling(()), "recompilation")
    assert "compiles again" in found.summary and found.basis == basis and "host-stall" in under(found)
    assert "compiles" in analyzed(compiling(range(12), range_name, framework=framework)).verdict.text
    assert advised in f"{found.advice[0].text} {found.advice[0].code}"


def test_compiling_now_and_then_recurs():
    found = analyzed(compiling([5, 9], DYNAMO)).findings[0]
    assert found.rule == "recompilation" and "again, in 2 of" in found.summary


def test_compiling_in_the_first_steps_does_not_recur():
    result = analyzed(compiling(range(3), DYNAMO))
    assert not any("compiles again" in it.summary for phase in result.phases for it in phase.findings)


def test_a_pause_before_a_library_loads_its_kernels_is_no_compiling():
    assert not finding(compiling(range(12), then="cuLibraryLoadData"), "recompilation")


TABLE = """\
Name    Self CPU %  Self CPU  CPU total %  CPU total  CPU time avg  Self CUDA  Self CUDA %  CUDA total  CUDA time avg  # of Calls
{}  1.00%  90.000ms  90.00%  9.000s  1.000s  0.000us  0.00%  0.000us  0.000us  9
ampere_sgemm_128x64_tn  0.00%  0.000us  0.00%  0.000us  0.000us  50.000ms  100.00%  50.000ms  1.000ms  50
Self CPU time total: 10.000s
Self CUDA time total: 50.000ms
"""  # noqa: E501


@pytest.mark.parametrize(
    ("row", "rule"),
    [(DYNAMO, "recompilation"), ("aten::_is_any_true", "debug-mode"), ("CheckpointFunctionBackward", "recomputation")],
)
def test_a_printed_table_shows_a_trap_by_its_operators(tmp_path, row, rule):
    for name, fires in ((row, True), ("aten::linear", False)):
        (path := tmp_path / f"{fires}.txt").write_text(TABLE.format(name))
        assert (rule in reported(traceanalyzer.analyze(path))) is fires


# ---- graph-breaks


def regions(between_us, nested=True, kernel_us=10):
    job = Job()
    for _ in job.steps():
        starts = []
        for number in range(4):
            starts.append(job.now)
            job.now += between_us if number else 100
            for name in (GEMM, RELU, NORM):
                job.launch(name, kernel_us)
            if not nested:
                job.range(f"Torch-Compiled Region: {number}/0", starts.pop(), job.now)
            job.now += 1
        for number, start in enumerate(starts):
            job.range(f"Torch-Compiled Region: {number}/0", start, job.now + 4 - number)
        job.now += 5
    return job


def test_graph_breaks():
    found = finding(regions(80), "graph-breaks")
    assert "4 regions" in found.summary and "graph_breaks" in found.advice[0].code
    assert found.saving.low <= true_gain(regions(80), regions(0, nested=False)) <= found.saving.high


def test_regions_compiled_apart_and_breaks_behind_a_busy_gpu_are_quiet():
    assert not finding(regions(80, nested=False), "graph-breaks")
    assert not finding(regions(80, kernel_us=500), "graph-breaks")


# ---- conv-autotuning

RIVALS = [
    f"sm80_xmma_fprop_implicit_gemm_f16f16_f16f32_f32_nhwckrsc_nhwc_tilesize{n}x32x64" for n in (16, 32, 64, 96, 128)
]


def searching(in_steps, rivals=RIVALS, waits=True, after=(RELU, 20)):
    job = Job()
    for step in job.steps(12):
        job.launch(NORM, 20)
        for _ in range(2):
            with job.inside("aten::cudnn_convolution"):
                if step in in_steps:
                    job.host("cudaMemGetInfo")
                    for rival in rivals:
                        for call in ("cudaDeviceSynchronize", "cudaEventSynchronize"):
                            job.launch(rival, 400)
                            if waits:
                                job.wait(call)
                job.launch(RIVALS[0], 300)
            job.launch(*after)
            job.launch(RELU, 20)
    return job


@pytest.mark.parametrize("waits", [True, False], ids=["by the waits", "by the operator"])
def test_a_search_in_every_step(waits):
    job = searching(range(12), waits=waits)
    found = leads(job, searching(()), "conv-autotuning")
    assert found.evidence["Timed kernels"] == "20 launches a step" and "The search runs in" in found.summary
    assert found.advice[0].code == "torch.backends.cudnn.benchmark = False"
    verdict = analyzed(job).verdict.text
    assert "near its limit" not in verdict and "trial runs of convolution algorithms" in verdict


def test_a_search_in_the_warm_up_and_a_benchmark_of_one_kernel_are_quiet():
    assert not finding(searching([0]), "conv-autotuning")
    job = searching(range(12), RIVALS[:1] * 5)
    for rival in RIVALS:
        job.launch(rival, 10)
    assert not finding(job, "conv-autotuning")


def test_a_job_that_searches_is_not_told_to_search():
    for in_steps, is_told in ((range(12), False), ((), True)):
        job = searching(in_steps, after=("volta_scudnn_128x64_relu_small_nn_v1", 2000))
        assert ("benchmark = True" in finding(job, "fp32-fallback").advice[0].code) is is_told


def test_a_search_in_a_summary():
    rows = [(rival, 100, 40_000) for rival in RIVALS]
    calls = [("cudaMemGetInfo", 40, 100), ("cudaEventSynchronize", 200, 80_000)]
    assert finding(torch_summary(*rows, calls=calls), "conv-autotuning").saving.high == pytest.approx(0.8)
    assert not finding(torch_summary(*rows, calls=calls[1:]), "conv-autotuning")


# ---- debug-mode


def checking(in_backward=0, in_forward=0):
    job = Job()

    def check_tensors(count, thread):
        for _ in range(count):
            job.launch(NOT_EQUAL, 10, thread=thread)
            job.launch(ANY, 10, thread=thread)
            job.copy(Kind.DTOH, *job._slot(2, 0, 7), size=1, thread=thread)
            job.wait(thread=thread)
            job.now += 30

    for _ in job.steps():
        job.layers()
        check_tensors(in_forward, 0)
        for _ in range(8):
            job.launch(GRADIENT, 20, thread=AUTOGRAD)
            job.launch(GEMM, 100, thread=AUTOGRAD)
            check_tensors(in_backward, AUTOGRAD)
        job.launch(ADAM, 50)
    return job


def test_anomaly_detection_without_operators():
    found = leads(checking(in_backward=2), checking(), "debug-mode")
    assert "16 tensors a step" in found.summary and "host-sync" in under(found)
    assert not finding(checking(in_forward=16), "debug-mode")


def test_anomaly_detection_in_a_summary():
    rows = [(GEMM, 500, 9000), (GRADIENT, 200, 900), (NOT_EQUAL, 400, 900)]
    assert finding(torch_summary(*rows, (ANY, 400, 900)), "debug-mode").basis == "inferred"
    assert not finding(torch_summary(*rows, (ANY, 10, 20)), "debug-mode")


def filling(operator, **capture):
    job = Job(**capture)
    for _ in job.steps():
        for name in (GEMM, ATTENTION, GEMM):
            if operator:
                with job.inside(operator):
                    job.launch(FILL, 40)
            job.launch(name, 200)
    return job


def test_deterministic_filling():
    assert leads(filling("aten::empty"), filling(None), "debug-mode").basis == "observed"
    assert not finding(filling("aten::zero_"), "debug-mode")
    without_operators = filling("layer", variables={"CUBLAS_WORKSPACE_CONFIG": ":4096:8"})
    assert finding(without_operators, "debug-mode").basis == "inferred"


# ---- Traps that a kernel's name shows

INDEX_BACKWARD = "void (anonymous namespace)::indexing_backward_kernel<float, 4>(long const*)"
LOOKUP = "void at::native::vectorized_gather_kernel<16, long>(char*)"
ALIGN = "void cutlass::Kernel2<cutlass_{}>(Params)"
DEPTHWISE = "void at::native::(anonymous namespace)::conv_depthwise2d_forward_kernel<3, {}, int>(int)"
BY_NAME = [
    ("slow-indexing", [(INDEX_BACKWARD, 900), (LOOKUP, 30)], [(INDEX_BACKWARD, 900), (LOOKUP, 400)]),
    (
        "unaligned-matmul",
        [(ALIGN.format("75_tensorop_bf16_s1688gemm_bf16_128x64_tn_align1"), 900)],
        [(ALIGN.format("80_tensorop_bf16_s16816gemm_bf16_256x128_64x3_tn_align8"), 900)],
    ),
    (
        "unaligned-matmul",
        [(ALIGN.format("80_tensorop_s1688gemm_256x64_16x4_tn_align1"), 900)],
        [(ALIGN.format("80_simt_sgemm_128x32_8x5_nn_align1"), 900)],
    ),
    (
        "unaligned-matmul",
        [("turing_fp16_s1688gemm_fp16_128x128_ldg1_nn", 900)],
        [("turing_fp16_s1688gemm_fp16_128x128_ldg8_f2f_nn", 900)],
    ),
    ("slow-depthwise", [(DEPTHWISE.format("c10::BFloat16"), 900)], [(DEPTHWISE.format("float"), 900)]),
    (
        "dequantization",
        [("void kDequantizeBlockwise<__half, 512, 64, 8, 2>(float*)", 900)],
        [("void kgemm_4bit_inference_naive<__half, 128, 16>(int)", 900)],
    ),
    ("dequantization", [("void kInt8VectorQuant<__half, 1024, 1>(int)", 900)], [("quantize_with_block_size", 900)]),
]


def running(kernels):
    job = Job()
    for _ in job.steps():
        job.layers()
        with job.inside("head"):
            for name, length in kernels:
                job.launch(name, length)
    return job


@pytest.mark.parametrize(("rule", "trap", "near_miss"), BY_NAME)
def test_a_kernels_name_shows_the_trap_on_a_timeline_and_in_a_summary(rule, trap, near_miss):
    def summed(kernels):
        return torch_summary((GEMM, 32, 6400), *((name, 8, 8 * length) for name, length in kernels))

    found = finding(running(trap), rule)
    assert "head" in [place.name for place in found.where] and found.advice[0].caution
    assert 0.1 < found.saving.expected < found.share
    assert finding(summed(trap), rule)
    assert not finding(running(near_miss), rule) and not finding(summed(near_miss), rule)


def test_quantized_training_needs_its_format_where_memory_is_tight():
    def training(gigabytes):
        job = Job()
        for _ in job.steps():
            job.holds(gigabytes)
            job.launch("void kDequantizeBlockwise<__half, 512, 64, 8, 2>(float*)", 900)
            job.gradients()
        return job

    assert finding(training(5), "dequantization") and not finding(training(30), "dequantization")


# ---- data-parallel

BROADCAST, REDUCE = "ncclDevKernel_Broadcast_RING_LL(int)", "ncclDevKernel_Reduce_Sum_f32_RING_LL(int)"


def replicated(range_name="forward", devices=(0, 1), gradients=REDUCE):
    job = Job()
    for _ in job.steps():
        with job.inside(range_name):
            for device in devices:
                for name, length in ((BROADCAST, 900), (GEMM, 300), (RELU, 30), (GRADIENT, 300), (gradients, 900)):
                    job.launch(name, length, device)
        job.launch(ADAM, 50)
    return job


@pytest.mark.parametrize(("range_name", "basis"), [("DataParallel.forward", "observed"), ("forward", "inferred")])
def test_data_parallel(range_name, basis):
    result = analyzed(replicated(range_name))
    found = result.findings[0]
    assert (found.rule, found.basis) == ("data-parallel", basis) and "2 GPUs" in found.summary
    assert "exposed-communication" in under(found) and "ranks' traces" not in result.to_markdown()


def test_one_rank_of_a_sharded_job_and_all_reduces_are_no_data_parallel():
    assert not finding(replicated(devices=[0]), "data-parallel")
    all_reducing = replicated(
        "DistributedDataParallel.forward", gradients="ncclDevKernel_AllReduce_Sum_f32_RING_LL(int)"
    )
    assert not finding(all_reducing, "data-parallel")


def test_data_parallel_in_a_summary():
    rows = [(GEMM, 90, 9000), (BROADCAST, 9, 4000), (REDUCE, 9, 4000)]
    assert finding(torch_summary(*rows, ranges=[("DataParallel.forward", 9, 100)]), "data-parallel")
    assert not finding(torch_summary(*rows), "data-parallel")


# ---- recomputation

BLOCK = ((NORM, 20), (GEMM, 200), (ATTENTION, 60))


def checkpointed(repeated=BLOCK, gigabytes=None, block_gigabytes=0, operators=False):
    job = Job()
    operator = {NORM: "aten::layer_norm", GEMM: "aten::linear", ATTENTION: "aten::scaled_dot_product_attention"}
    for _ in job.steps():
        for name, length in BLOCK * 4:
            job.launch(name, length)
        for _ in range(4):
            if gigabytes:
                job.holds(gigabytes)
            with job.inside("autograd::engine::evaluate_function: AddBackward0" if operators else "a", AUTOGRAD):
                for name, length in repeated:
                    with job.inside(operator[name] if operators else "b", AUTOGRAD):
                        if gigabytes:
                            job.holds(gigabytes + block_gigabytes)
                        job.launch(name, length, thread=AUTOGRAD)
                job.launch(GRADIENT, 100, thread=AUTOGRAD)
                job.launch(GEMM, 400, thread=AUTOGRAD)
        job.launch(ADAM, 50)
    return job


@pytest.mark.parametrize("operators", [True, False])
def test_recomputation_with_memory_to_spare(operators):
    found = leads(checkpointed(gigabytes=4, operators=operators), checkpointed(()), "recomputation")
    assert found.share == pytest.approx(0.26, abs=0.02) and "only 10%" in found.summary
    assert not finding(checkpointed(gigabytes=35, operators=operators), "recomputation")
    assert not finding(checkpointed(BLOCK[:1], gigabytes=4, operators=operators), "recomputation")


def test_only_the_blocks_that_fit_are_priced():
    found = finding(checkpointed(gigabytes=8, block_gigabytes=8, operators=True), "recomputation")
    assert found.evidence["Keeping all activations"] == "about 32.0 GB more"
    assert found.saving.high == pytest.approx(found.share * 20 / 32, rel=0.05)


def test_recomputation_is_a_low_finding_where_memory_is_unknown():
    found = finding(checkpointed(), "recomputation")
    assert (found.severity, found.saving.low) == ("low", 0)


# ---- time-slicing

KERNELS = ((NORM, 40), (GEMM, 400), (ATTENTION, 200), (RELU, 60), (GRADIENT, 150), (ADAM, 300))


def sliced(delay, queued=False):
    """`delay` gives a launch's extra time from a random source, its place in the step and its own time."""
    job, chance = Job(), random.Random(0)
    for _ in job.steps(12):
        for place, (name, length) in enumerate(KERNELS * 4):
            extra = delay(chance, place, length)
            after = max(job.free.get((0, 7), 0), job.now) + extra
            job.launch(name, length, after=after) if queued else job.launch(name, length + extra)
    return job


@pytest.mark.parametrize("queued", [False, True])
def test_time_slices(queued):
    job = sliced(lambda chance, *_: 2000 * (chance.random() < 0.1), queued)
    found = leads(job, sliced(lambda *_: 0), "time-slicing")
    assert found.basis == "inferred" and found.evidence["A slice"] == "2.00 ms" and not found.where
    assert "another process" in analyzed(job).verdict.text
    assert "near its limit" not in analyzed(job).verdict.text


@pytest.mark.parametrize(
    "delay",
    [
        lambda chance, place, length: 2000 * (place < len(KERNELS)),
        lambda chance, place, length: 20 * length * (chance.random() < 0.1),
        lambda chance, place, length: chance.randrange(800, 9000) * (chance.random() < 0.1),
    ],
    ids=["a larger layer", "in proportion", "of any length"],
)
def test_other_delays_are_no_time_slices(delay):
    assert not finding(sliced(delay), "time-slicing")


def test_kernels_of_one_length_that_slow_down_together_are_no_time_slices():
    job = Job()
    for step in job.steps(12):
        for name, _ in KERNELS:
            job.launch(name, 3000 if step % 4 == 3 else 2000)
    assert not finding(job, "time-slicing")


@pytest.mark.parametrize(
    ("waits_us", "fires"), [((2440, 2360), True), ((2440,), False), ((2440, 1200), False), ((2440, 2360, 900), False)]
)
def test_two_equal_waits_for_an_idle_gpu_show_slices_in_a_short_capture(waits_us, fires):
    job = Job()
    for (name, length), wait_us in zip(KERNELS, (0, *waits_us, 0, 0, 0, 0), strict=False):
        job.launch(name, length, after=max(job.free.values(), default=job.now) + wait_us)
    assert bool(finding(job, "time-slicing")) is fires


def test_a_summary_without_longest_launches_cannot_show_time_slices():
    assert check(analyzed(torch_summary((GEMM, 20, 8000))), "time-slicing").status == "skipped"


@pytest.mark.parametrize("product", [SGEMM, ALIGN.format("80_tensorop_s1688gemm_256x64_16x4_tn_align1")])
def test_one_interrupted_product_is_no_case_for_a_faster_kernel(product):
    job = Job()
    for number, (name, _) in enumerate(KERNELS):
        job.launch(name, 10, after=max(job.free.values(), default=job.now) + 2400)
        job.launch(product, 2410 if number == 3 else 10, blocks=22)
    found = reported(analyzed(job))
    assert "time-slicing" in found and not found.keys() & {
        "fp32-fallback",
        "mixed-precision",
        "small-grids",
        "unaligned-matmul",
    }


def test_time_slices_in_a_summary():
    trace = torch_summary(*((name, 20, 20 * length) for name, length in KERNELS))
    mean_ns = trace.ops.duration // 20
    for longest_ns, fires in ((mean_ns + 2000 * US, True), (mean_ns * 20, False)):
        ops = trace.ops.with_columns(max_ns=np.array(longest_ns), end=trace.ops.end + longest_ns - mean_ns)
        assert bool(finding(replace(trace, ops=ops), "time-slicing")) is fires


# ---- repeated-casts

CAST = (
    "void at::native::vectorized_elementwise_kernel<4, "
    "at::native::float16_copy_kernel_cuda(at::TensorIteratorBase&)::{lambda(float)#1}>(int)"
)


def casting(weights=True, trains=False):
    job = Job()
    for _ in job.steps():
        for _ in range(4):
            job.launch(NORM, 20)
            for casts_input in (True, False):
                for length in [20] * casts_input + [80] * weights:
                    job.launch(CAST, length)
                job.launch(GEMM, 200)
        if trains:
            job.gradients()
    return job


def test_weights_that_are_cast_for_every_batch():
    assert "torch.float16" in leads(casting(), casting(weights=False), "repeated-casts").advice[0].code
    assert not finding(casting(trains=True), "repeated-casts")
    assert finding(torch_summary((GEMM, 80, 16_000), (CAST, 120, 7000)), "repeated-casts")
    assert not finding(torch_summary((GEMM, 80, 16_000), (CAST, 40, 7000)), "repeated-casts")


# ---- allocator-retries


def allocating(*calls):
    job = Job()
    for _ in job.steps():
        job.layers()
        for number, name in enumerate(calls):
            if "Free" in name and "Free" not in calls[number - 1]:
                job.wait(name)
            job.host(name, 300)
        job.gradients()
    return job


def test_allocator_retries():
    found = leads(allocating("cudaMalloc", *["cudaFree"] * 4, "cudaMalloc"), allocating(), "allocator-retries")
    assert "once a step" in found.summary and "allocator-churn" in under(found)
    assert "expandable_segments" in found.advice[0].code


def test_a_job_with_expandable_segments_is_not_told_to_use_them():
    found = finding(allocating("cuMemCreate", *["cuMemRelease"] * 4, "cuMemCreate"), "allocator-retries")
    assert [advice.code for advice in found.advice] == [None]


def test_emptying_the_cache_is_no_retry():
    found = reported(analyzed(allocating(*["cudaFree"] * 4, "cudaMalloc")))
    assert "allocator-churn" in found and "allocator-retries" not in found


# ---- Real traces


@pytest.mark.parametrize(
    ("file", "rule", "said"),
    [
        ("kineto/timesformer-h100-naive-attention-shapes.json.gz", "unaligned-matmul", "the size 3137"),
        # Only its cheap products have shapes, so their sizes say nothing about the costly ones.
        ("kineto/recsys-a100-graphs-rank0.json.gz", "unaligned-matmul", "a size is likely"),
        ("kineto/moe-2xa100-before-rank0.json.gz", "time-slicing", "2.43 ms"),
        ("kineto/moe-2xa100-before-rank1.json.gz", "time-slicing", "2.40 ms"),
        ("nsys/lm-forward-a800-seq512-2-bf16.sqlite", "repeated-casts", "The rest of the 17%"),
        ("kineto/deepseek-v3-dualpipe-h800-rank0.json.gz", "recomputation", None),  # it repeats its norms alone
    ],
)
def test_real_traces(corpus, file, rule, said):
    found = reported(traceanalyzer.analyze(corpus / file)).get(rule)
    assert said in found.summary if said else not found
