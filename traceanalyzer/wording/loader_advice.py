"""What to do about a late loader, given what the host did and the CPUs and workers that the job has."""

import math
from dataclasses import replace

from traceanalyzer.engine.outcomes import Advice
from traceanalyzer.measure.scope import Scope
from traceanalyzer.measure.timeline import buckets
from traceanalyzer.trace import Kind, Memory
from traceanalyzer.units import plural
from traceanalyzer.wording import amounts, shared_advice

# Judgements.
CPUS_FULL = 0.85  # with more load than this, another worker only takes time from the others
_WORKERS_IDLE = 0.4  # of a CPU: a worker that is late and uses less than this mostly waits
_FEWEST_WORKERS, MOST_NEW_WORKERS = 4, 16
_MOSTLY = 0.5

_BY_ACTIVITY = {
    "computing": Advice(
        "The thread that launches the kernels also prepares each batch. Move that work into a loader's workers, or "
        "into a thread that prefetches."
    ),
    "likely_computing": Advice(
        "The thread that launches the kernels waits for no worker, so it likely prepares each batch itself. Move that "
        "work into a loader's workers, or into a thread that prefetches."
    ),
    "gil": Advice("Another Python thread holds the GIL. Prepare batches in processes, not in threads."),
}
_FASTER_STORAGE = "data to a local SSD, cache it in memory, or pack small files into large ones."
_READS_ITSELF = Advice(
    f"The thread that launches the kernels also reads the files. Copy the {_FASTER_STORAGE}",
    unless="Reading from a pipe or a socket looks the same.",
)
_IS_INDEXED = (
    "indexed = not isinstance(dataset, torch.utils.data.IterableDataset)\n"
    "# An IterableDataset gets no extra workers, because each one would repeat all its samples."
)
_CONFIRM = "To confirm the cause first, time the loop on one batch that is already on the GPU."


def describe_cpus(scope: Scope) -> str:
    cpus, machine = scope.host.cpus or 0, scope.trace.capture.machine_cpus or 0
    return f"{cpus} of the machine's {machine} CPUs" if machine > cpus else plural(cpus, "CPU")


def advice(scope: Scope, share: float) -> list[Advice]:
    """Choose what to try for a loader that costs this share of the step, the most promising first."""
    host, workers = scope.host, scope.host.workers
    uses_dali = scope.kernels(lambda kernel: "dali" in kernel.traits).any()
    on_gpu = [] if uses_dali else [_on_the_gpu(scope)]
    main = host.main_activity(buckets.INPUT)
    load = host.cpu_load(buckets.INPUT)
    if load is not None and load >= CPUS_FULL:
        return [_more_cpus(f"The job may use {describe_cpus(scope)}, and they are all busy."), *on_gpu]
    if main and main.kind == "receiving":
        return [_cheaper_handover(scope)]
    # A worker's batches come through a pipe, so beside workers a read need not be a file's.
    if main and main.kind == "reading" and not (workers and workers.count):
        return [_READS_ITSELF, _in_parallel(scope, share)]
    has_no_workers = workers and not workers.count
    if main and main.kind in _BY_ACTIVITY and not has_no_workers:
        return [replace(_BY_ACTIVITY[main.kind], caution=shared_advice.more_workers(scope)), *on_gpu]
    if uses_dali:
        return [
            Advice(
                "DALI cannot keep up, likely in reading or decoding on the CPU. Give it more threads and a deeper "
                "queue.",
                "pipe = my_pipeline(..., num_threads=N, prefetch_queue_depth=D)  # twice what they are now",
                _unless(scope),
            )
        ]
    if workers and workers.load is not None and workers.load < _WORKERS_IDLE:
        return [_idle_workers(workers.load)]
    if workers and host.most_workers and workers.count >= host.most_workers:
        return [_more_cpus("The loader already has a worker for each CPU that the job may use."), *on_gpu]
    return [_in_parallel(scope, share), *(on_gpu if workers and workers.count else [])]


def _on_the_gpu(scope: Scope) -> Advice:
    return Advice(
        "Or make each batch cheaper: prepare the data once and store the result, or decode and augment on the GPU "
        f"({scope.stack.tools.loader}).",
        unless="Preprocessing on the GPU takes time from the model, so it pays only while the GPU has idle time.",
        caution=shared_advice.RANDOM_ONCE,
    )


def _more_cpus(reason: str) -> Advice:
    return Advice(
        f"{reason} More workers will not help until the job has more CPUs, so request more.",
        "srun --cpus-per-task=N ...  # or raise the limit that taskset or the container sets",
    )


def _idle_workers(load: float) -> Advice:
    return Advice(
        f"The workers each use {amounts.only(load)} of a CPU's time. If other jobs or a container's quota hold them "
        f"back, ask for more CPUs. Otherwise they wait for storage: copy the {_FASTER_STORAGE}",
        "top  # during the run: a worker in state R wants a CPU, and one in D or S waits for data",
        "Workers that are starting up look the same.",
    )


def _cheaper_handover(scope: Scope) -> Advice:
    text = "The workers pass each tensor of a batch separately, so have collate_fn return few, large tensors."
    if not _is_pageable(scope):
        return Advice(text)
    return Advice(
        f"Pin the batches, so that a background thread receives them from the workers. {text}",
        "loader = DataLoader(dataset, ..., pin_memory=True)",
    )


def _is_pageable(scope: Scope) -> bool:
    uploads = scope.steady & (scope.ops.kind == Kind.HTOD)
    return scope.share(uploads & (scope.ops.memory == Memory.PAGEABLE)) > _MOSTLY * scope.share(uploads)


def _unless(scope: Scope) -> str:
    """Say what the trace leaves open about the loader, and how to find out."""
    host, doubts = scope.host, []
    if not host.input_is_shown:
        doubts.append("Only their timing suggests that the loader causes these pauses.")
        if not scope.stack.trains:
            doubts.append("A server that waits for requests is idle by design.")
    if host.cpu_load(buckets.INPUT) is None:
        doubts.append("This does not help if the CPUs are full or storage is the limit.")
        # Where the input is not shown, the summary says so. Only our recorder takes the CPU's load.
        if host.input_is_shown and not len(scope.trace.os_calls) and not scope.stack.tools.recorder:
            doubts.append(f"To check the CPUs, run `{scope.stack.tools.record()}`.")
    return " ".join([*doubts, _CONFIRM])


def _in_parallel(scope: Scope, share: float) -> Advice:
    unless, caution, workers = _unless(scope), shared_advice.more_workers(scope), scope.host.workers
    stale = "Persistent workers miss later changes to the dataset." if workers and workers.restarted else None
    text = "Prepare the next batches in other threads or processes while the GPU works on this one."
    if scope.stack.lacks_dataloader:
        return Advice(text, None, unless, caution)
    return shared_advice.for_framework(
        scope,
        Advice(text, None, unless, caution),
        pytorch=Advice(*_more_workers(scope, share), unless, shared_advice.joined(caution, stale)),
        tensorflow=Advice(
            "Run the input pipeline in parallel and ahead of the model.",
            "dataset = dataset.map(load, num_parallel_calls=tf.data.AUTOTUNE)  # in place of your map\n"
            "dataset = dataset.prefetch(tf.data.AUTOTUNE)  # as the last step",
            unless,
            "A function mapped in parallel must share no state. Use stateless random ops for repeatable runs.",
        ),
    )


def _more_workers(scope: Scope, share: float) -> tuple[str, str]:
    """The advice and its code, with only the DataLoader arguments that the trace does not show to be set."""
    workers = scope.host.workers
    wanted = _workers_needed(workers.count, share) if workers else 0
    possible = min(wanted, scope.host.most_workers or wanted)
    # The trace does not show the dataset's type, so the snippet tests it.
    harmless = max(workers.count, 1) if workers and not workers.inferred else 1
    arguments = f"num_workers={possible or 'N'} if indexed else {harmless}"
    if workers and workers.restarted:
        arguments += ", persistent_workers=True"
    if _is_pageable(scope):
        arguments += ", pin_memory=True"
    code = f"{_IS_INDEXED}\nloader = DataLoader(dataset, ..., {arguments})"
    if not workers:
        return "Load batches in more worker processes, up to one for each CPU that the job may use.", code
    cpus = (
        f" The job has only {describe_cpus(scope)}, so request more CPUs too."
        if scope.host.cpus and possible < wanted
        else ""
    )
    if not workers.count:
        return (
            f"The loader has no workers, so the GPU waits for each batch. Load the batches in worker processes.{cpus}",
            code,
        )
    if workers.inferred:
        limit = (
            f"The stalls recur every {workers.count} steps, so the loader likely has at least {workers.count} workers"
        )
        return f"{limit}, all fully busy. Add workers if the job has CPUs to spare.", code
    return f"The loader has {plural(workers.count, 'worker')} and cannot keep up. Add workers.{cpus}", code


def _workers_needed(now: int, share: float) -> int:
    """Return how many workers, as a power of two, would deliver batches as fast as the GPU takes them."""
    # Workers load during the whole step; the launching thread only during the stall.
    needed = (now or share) / max(1 - share, 1 / MOST_NEW_WORKERS)
    wanted = max(2 ** round(math.log2(max(needed, _FEWEST_WORKERS))), 2 * now)
    return int(min(wanted, max(MOST_NEW_WORKERS, 2 * now)))
