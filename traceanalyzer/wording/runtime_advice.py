"""Advice in the terms of runtimes other than the learning frameworks, by topic and then by runtime.

A rule passes a topic to `for_framework`, beside advice in plain words for every runtime that is not listed.
"""

from traceanalyzer.engine.outcomes import Advice
from traceanalyzer.wording.shared_advice import ASYNC_COPY, GRAPH_BUFFERS, KEEP_WAIT

_NEEDED = "A wait has to stay if the next launch depends on the value, or if it is there to time a benchmark."
_NEW_DATA = "The sizes match, but the copy to the GPU may still hold new data."
_ACC_UPDATE = (
    "Inside the region, use `update self` before the host reads an array, and `update device` after it writes one."
)
_OMP_UPDATE = (
    "Inside the region, use `target update from` before the host reads an array, and `to` after it writes one."
)
_NUMBA_UPDATE = "Call copy_to_host before the host reads an array, and copy_to_device after it writes one."
PIN_ONCE = "Allocating or pinning a buffer for each copy costs more than it saves."

FEWER_WAITS = {
    "openacc": Advice(
        "Each OpenACC construct waits for its kernel unless it has an async clause. Put the loops on one queue, and "
        "wait only where the host needs a result.",
        "#pragma acc parallel loop async(1)  // on each loop and update; in Fortran, !$acc\n"
        "#pragma acc wait(1)  // before the host or MPI reads the data",
        _NEEDED,
        KEEP_WAIT,
    ),
    "openmp": Advice(
        "Each target region waits for its kernel unless it has a nowait clause. Add nowait, order the regions with "
        "depend, and wait only where the host needs a result.",
        "#pragma omp target teams distribute parallel for nowait depend(inout: YOUR_ARRAY)\n"
        "#pragma omp taskwait  // before the host or MPI reads the data",
        _NEEDED,
        f"Regions may run in any order unless depend names every array that they share. {KEEP_WAIT}",
    ),
    "cupy": Advice(
        "Keep values on the GPU and read them rarely. These all wait for the GPU: .get(), float(), printing an array, "
        "branching on one, and indexing with a boolean mask (use cupy.where).",
        unless=_NEEDED,
        caution="If you test for convergence less often, the loop stops later.",
    ),
    "numba": Advice(
        "Pass device arrays to the kernels, since a NumPy argument makes each launch wait. Call copy_to_host and "
        "cuda.synchronize only where the host needs a result.",
        unless=_NEEDED,
        caution=f"{_NUMBA_UPDATE} {KEEP_WAIT}",
    ),
}

KEEP_ON_GPU = {
    "openacc": Advice(
        "Put a data region around the whole loop, so that the arrays stay on the GPU between the constructs in it.",
        "#pragma acc data copy(YOUR_ARRAY[0:N])  // around the loop; in Fortran, !$acc data",
        _NEW_DATA,
        _ACC_UPDATE,
    ),
    "openmp": Advice(
        "Put a data region around the whole loop, so that the arrays stay on the GPU between the target regions in it.",
        "#pragma omp target data map(tofrom: YOUR_ARRAY[0:N])  // around the loop; in Fortran, !$omp target data",
        _NEW_DATA,
        _OMP_UPDATE,
    ),
    "cupy": Advice(
        "Convert the arrays with cupy.asarray once before the loop, use CuPy's functions in place of NumPy's inside "
        "it, and call .get() once after it.",
        unless=_NEW_DATA,
        caution="The GPU's array is a copy: call .get() before the host reads it, and .set() after the host writes.",
    ),
    "numba": Advice(
        "A NumPy array that is passed to a kernel is copied both ways at each launch. Pass device arrays instead.",
        "on_gpu = cuda.to_device(YOUR_ARRAY)  # once, before the loop",
        _NEW_DATA,
        _NUMBA_UPDATE,
    ),
}

PINNING = {
    "openacc": Advice(
        "Have the compiler allocate the arrays in pinned memory: with NVIDIA's, -gpu=mem:separate:pinnedalloc, or in "
        "older releases -gpu=pinned.",
        unless=PIN_ONCE,
    ),
    "cupy": Advice(
        "Copy through a pinned array from cupyx.empty_pinned that is allocated once: fill it and call array.set, or "
        "read into it with array.get(out=...).",
        unless=PIN_ONCE,
        caution=ASYNC_COPY,
    ),
    "numba": Advice(
        "Copy through a pinned array from cuda.pinned_array that is allocated once.",
        unless=PIN_ONCE,
        caution=ASYNC_COPY,
    ),
}

FEWER_LAUNCHES = {
    "openacc": Advice(
        "Merge neighbouring loops into one construct, or give each construct more work.",
        caution="Merge only loops that do not need each other's results at other indices.",
    ),
    "openmp": Advice(
        "Merge neighbouring loops into one target region, or give each region more work.",
        caution="Merge only loops that do not need each other's results at other indices.",
    ),
    "cupy": Advice(
        "Each array operation is a launch. Fuse chains of them with cupy.fuse or an ElementwiseKernel, work on larger "
        "arrays, or capture the loop's body in a graph with Stream.begin_capture.",
        caution=GRAPH_BUFFERS,
    ),
    "numba": Advice(
        "Merge the kernels, or give each launch more work, and pass them device arrays.",
        caution=f"Merge only kernels that do not need each other's results at other indices. {_NUMBA_UPDATE}",
    ),
}

FEWER_ALLOCATIONS = {
    "openacc": Advice(
        "Create the arrays on the GPU once, with a data region or `enter data` outside the loop.", caution=_ACC_UPDATE
    ),
    "openmp": Advice(
        "Create the arrays on the GPU once, with `target data` or `target enter data` outside the loop.",
        caution=_OMP_UPDATE,
    ),
    "cupy": Advice(
        "CuPy normally reuses its memory. Keep its memory pool switched on, and do not call free_all_blocks in the "
        "loop.",
        unless="The calls may come from a library that bypasses the pool.",
    ),
    "numba": Advice(
        "Make the device arrays once, outside the loop, and pass those to the kernels in place of NumPy arrays.",
        caution=_NUMBA_UPDATE,
    ),
}

CPU_LAYERS = {
    "llama.cpp": Advice(
        "Put more layers on the GPU with -ngl. If they do not fit, use a smaller quantization or a shorter context.",
        unless="The log says how many layers were offloaded. A long pause may also be a slow sampler or grammar.",
        caution="A smaller quantization changes the model's answers.",
    ),
    "onnxruntime": Advice(
        "List the nodes that fall back to the CPU, and export the model with operators, types and an opset that the "
        "CUDA execution provider supports.",
        "options.log_severity_level = 0  # of the SessionOptions: logs where each node is placed",
        "Your own CPU code between two models looks the same in a trace.",
    ),
}
