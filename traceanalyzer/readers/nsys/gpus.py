"""Which GPU each operation ran on. An export numbers its GPUs in up to three ways, and lists unused ones too."""

from dataclasses import dataclass, replace

import numpy as np

from traceanalyzer.readers import facts
from traceanalyzer.readers.nsys.events import KERNEL
from traceanalyzer.readers.sqlite import Database
from traceanalyzer.trace.model import Gpu
from traceanalyzer.trace.ordering import runs
from traceanalyzer.trace.tables import UNKNOWN, Ops

_MAX_DEVICE = np.iinfo(np.int16).max
_OLD_MEMORY_IS_MIB_BELOW = 2**24  # the 2020 table gives MiB where later ones give bytes


@dataclass(frozen=True)
class Numbering:
    """`Ops.device` of each used GPU, by the two ways in which other tables name it."""

    of_pair: dict[tuple[int, int], int]  # by process and its CUDA device number
    of_gpu: dict[int, int]  # by TARGET_INFO_GPU.id, where the export tells


def identify(db: Database, ops: Ops, used: list[tuple[int, int]]) -> tuple[Ops, dict[int, Gpu], Numbering]:
    """The operations, renumbered if processes use one number for different GPUs, and the model of each used GPU.

    `used` holds the `used_pairs` of the whole file, of which `ops` may be a part.
    """
    ops, models, numbering = _models(db, ops, used)
    return ops, _with_partitions(db, models), numbering


def _with_partitions(db: Database, models: dict[int, Gpu]) -> dict[int, Gpu]:
    """With the SMs that the program had, where a MIG slice or a green context gave it only a part of each GPU."""
    visible = {facts.natural(sms) for (sms,) in db.rows("TARGET_INFO_CUDA_DEVICE", "{numMultiprocessors}")}
    if len(visible) == 1 and (sms := visible.pop()):
        models = {id_: replace(gpu, sm_count=min(gpu.sm_count or sms, sms)) for id_, gpu in models.items()}
    green = dict(db.rows("TARGET_INFO_CUDA_CONTEXT_INFO", "{contextId}, {numMultiprocessors}", "{isGreenContext}"))
    if not green:
        return models
    used = db.rows(KERNEL, "DISTINCT coalesce(nullif({greenContextId}, 0), {contextId})")
    sizes = {(facts.natural(green[context]) or UNKNOWN) if context in green else None for (context,) in used}
    sm_count = sizes.pop() if len(sizes) == 1 else UNKNOWN
    return {id_: replace(gpu, context_sm_count=sm_count) for id_, gpu in models.items()}


def _models(db: Database, ops: Ops, used: list[tuple[int, int]]) -> tuple[Ops, dict[int, Gpu], Numbering]:
    listed = _listed(db)
    if not len(ops):
        return ops, listed, Numbering({}, {})
    of_pair = {pair: pair[1] for pair in used}
    mapping = db.rows("TARGET_INFO_CUDA_DEVICE", "{pid}, {cudaId}, {gpuId}")
    gpu_id = {(pid, cuda_id): id_ for pid, cuda_id, id_ in mapping if type(id_) is int and 0 <= id_ <= _MAX_DEVICE}
    if not all(pair in gpu_id for pair in used):
        devices = set(of_pair.values())
        of_only_gpu = dict.fromkeys(listed, used[0][1]) if len(listed) == len(devices) == 1 else {}
        return ops, _without_mapping(db, listed, used), Numbering(of_pair, of_only_gpu)
    links = {(device, gpu_id[process, device]) for process, device in used}
    if not len(links) == len({device for device, _ in links}) == len({id_ for _, id_ in links}):
        # With CUDA_VISIBLE_DEVICES set per rank, every rank calls its own GPU 0.
        keys = np.array([process << 16 | device for process, device in used])
        rows = np.searchsorted(keys, ops.process.astype(np.int64) << 16 | ops.device)
        ops = ops.with_columns(device=np.array([gpu_id[pair] for pair in used], np.int16)[rows])
        links = {(id_, id_) for _, id_ in links}
        of_pair = {pair: gpu_id[pair] for pair in used}
    models = {device: listed[id_] for device, id_ in sorted(links) if id_ in listed}
    return ops, models, Numbering(of_pair, {id_: device for device, id_ in links})


def used_pairs(ops: Ops) -> list[tuple[int, int]]:
    """The pairs of process and device, in order."""
    return sorted({(process, device) for process, rows in runs(ops.process) for device, _ in runs(ops.device[rows])})


def _listed(db: Database) -> dict[int, Gpu]:
    """By TARGET_INFO_GPU.id. Windows lists other makers' adapters and software renderers too."""
    select = "coalesce({id}, {deviceId}), {name}, {computeMajor}, {computeMinor}, {smCount}, {totalMemory}"
    described = {
        id_: replace(gpu, memory_bytes_per_s=facts.natural(bandwidth) or None)
        for id_, *rest, bandwidth in db.rows("TARGET_INFO_GPU", select + ", {memoryBandwidth}")
        if type(id_) is int and (gpu := facts.gpu(*rest))
    }
    gpus = dict(sorted(described.items()))
    return {id_: gpu for id_, gpu in gpus.items() if gpu.compute_capability} or gpus


def _without_mapping(db: Database, listed: dict[int, Gpu], used: list[tuple[int, int]]) -> dict[int, Gpu]:
    """A model is known if the 2020 table names it for the process, or if all GPUs of the machine are alike."""
    select = "{pid}, {deviceId}, {name}, {computeCapabilityMajor}, {computeCapabilityMinor}, {numMultiprocessors}"
    own = {}
    for pid, device, *rest, memory in db.rows("TARGET_INFO_CUDA_GPU", select + ", {globalMemorySize}"):
        in_mib = type(memory) is int and memory < _OLD_MEMORY_IS_MIB_BELOW
        own[pid, device] = facts.gpu(*rest, memory * 2**20 if in_mib else memory)  # type: ignore[call-arg]
    candidates: dict[int, list[Gpu]] = {}
    for pair in used:
        candidates.setdefault(pair[1], []).extend([gpu] if (gpu := own.get(pair)) else listed.values())
    return {device: gpu for device, gpus in sorted(candidates.items()) if (gpu := _common(gpus))}


def _common(gpus: list[Gpu]) -> Gpu | None:
    """GPUs of one model can differ in free memory, and in SMs when they are partitioned."""
    if len({gpu.name for gpu in gpus}) != 1:
        return None
    best = max(gpus, key=lambda gpu: gpu.compute_capability is not None)
    sm_counts = {gpu.sm_count for gpu in gpus} - {None}
    return replace(best, sm_count=sm_counts.pop() if len(sm_counts) == 1 else None)
