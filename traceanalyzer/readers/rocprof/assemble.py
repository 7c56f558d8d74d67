"""From the records of a run to its Trace."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from traceanalyzer import units
from traceanalyzer.capture_commands import ROCPROFV3
from traceanalyzer.errors import InputError
from traceanalyzer.readers import facts, losses
from traceanalyzer.readers.kernel_names import kernel_name
from traceanalyzer.readers.rocprof.linking import call_rows
from traceanalyzer.readers.rocprof.records import HipCalls, Records, Total, Work, copy_kind
from traceanalyzer.trace import UNKNOWN, Calls, Capture, Gpu, Kind, Notice, Ops, Ranges, Trace, build
from traceanalyzer.trace.environment import allowed_variables, stated_versions
from traceanalyzer.trace.tables import OP_NAMES, Ints, Mask, groups

_BARRIER = "<barrier packet>"  # one queue's wait for another, which v1 lists among the kernels
_KIND_OF_NAME = {name: kind for kind, name in OP_NAMES.items()}
_HIP_COPY_KINDS = {1: Kind.HTOD, 2: Kind.DTOH, 3: Kind.DTOD}  # by hipMemcpyKind
_COPY_FUNCTIONS = {"hipMemcpyHtoD": Kind.HTOD, "hipMemcpyDtoH": Kind.DTOH, "hipMemcpyDtoD": Kind.DTOD}


def assemble(records: Records) -> Trace:
    names = records.names.names()
    kernels = records.kernels.finish(lambda codes: [_kernel_name(names[code]) for code in codes])
    if not len(kernels):
        if any(total.kind == Kind.KERNEL for total in records.totals):
            return _summary(records)
        if records.is_truncated or records.unreadable:
            raise losses.nothing_readable(records.source.label)
        _refuse_without_kernels(records)
    copies = records.copies.finish(lambda codes: [OP_NAMES[copy_kind(names[code])] for code in codes])
    copies = copies.with_columns(kind=np.array([_KIND_OF_NAME[name] for name in copies.names], np.int8)[copies.name])
    # `__hipPushCallConfiguration` and the like are the compiler's bookkeeping, two for each launch.
    calls = records.calls.finish(lambda codes: [names[c] if names[c].startswith("hip") else None for c in codes])
    ranges = records.ranges.finish(lambda codes: [_range_name(names[code]) for code in codes])
    ranges = ranges.take(ranges.end > ranges.start + 1)  # marks are instants, which v1 gives a nanosecond

    work = _with_process(Work.concat([kernels, copies]), calls, ranges)
    launch = call_rows(work, calls)
    work = _with_arguments(work, calls, launch)
    device, gpus = _devices(work, records)
    ops = Ops.of(work.names, launch_shapes=work.launch_shapes, **{key: getattr(work, key) for key in Ops.schema()})
    ops = ops.with_columns(
        device=device, stream=_streams(work), correlation=np.append(calls.correlation, UNKNOWN)[launch]
    )
    capture = _capture(records, gpus, copies_recorded=records.lists_copies or len(copies) > 0)
    plain_calls = Calls.of(calls.names, **{key: getattr(calls, key) for key in Calls.schema()})
    return build.timeline(capture, ops, plain_calls, ranges, _notices(records, len(ops)))


def _kernel_name(recorded: str) -> str | None:
    return None if recorded.strip('"') == _BARRIER else kernel_name(recorded)


def _range_name(message: str) -> str | None:
    """ROCTx's calls that make no range are listed under their functions' names."""
    return None if message.startswith("roctx") else message or None


def _refuse_without_kernels(records: Records) -> None:
    """Refuse a set of files that has no list of kernels, which says nothing of whether any ran."""
    if records.is_whole_run:
        return
    cause = "this rocprof output has no list of kernels and their times"
    if records.has_counters:
        cause = "this rocprof output has the counters of single kernels, and no timings of the job"
    hint = f"Give the whole folder that rocprof wrote, or record with `{ROCPROFV3}`."
    raise InputError(records.source.label, cause, hint)


def _with_process(work: Work, calls: HipCalls, ranges: Ranges) -> Work:
    """Where the list of kernels names no process, its run has only one."""
    unnamed = work.process == UNKNOWN
    if not unnamed.any():
        return work
    process = next((table.process[0] for table in (calls, ranges) if len(table)), 0)
    return work.with_columns(process=np.where(unnamed, process, work.process.astype(np.int32)))


def _with_arguments(work: Work, calls: HipCalls, launch: Ints) -> Work:
    """Give copies the direction and the size that only their calls state."""
    rows = np.flatnonzero(~work.is_compute & (launch != UNKNOWN))
    if not len(rows):
        return work
    call = launch[rows]
    by_name = [_COPY_FUNCTIONS.get(name.removesuffix("Async"), Kind.OTHER_COPY) for name in calls.names]
    stated = np.array(by_name, np.int8)[calls.name[call]]
    for number, direction in _HIP_COPY_KINDS.items():
        stated[calls.copy_kind[call] == number] = direction
    kind, size_bytes, name = work.kind.copy(), work.bytes.copy(), work.name.copy()
    kind[rows] = np.where(kind[rows] == Kind.OTHER_COPY, stated, kind[rows])
    is_whole = np.bincount(call)[call] == 1  # a large copy from pageable memory is made in pieces
    size_bytes[rows] = np.where(is_whole & (size_bytes[rows] == UNKNOWN), calls.bytes[call], size_bytes[rows])
    codes = {text: code for code, text in enumerate(work.names)}
    for value, part in groups(kind[rows]):
        name[rows[part]] = codes.setdefault(OP_NAMES[Kind(value)], len(codes))
    return replace(work.with_columns(kind=kind, bytes=size_bytes, name=name), names=list(codes))


def _streams(work: Work) -> Ints:
    """Return each operation's stream. Unless HIP is traced, all have stream 0, and only their queues differ."""
    streams, queues = work.stream[work.is_compute], work.queue[work.is_compute]
    if not len(streams) or streams.min() < streams.max() or (streams[0] != UNKNOWN and queues.min() == queues.max()):
        return work.stream
    return work.queue


def _devices(work: Work, records: Records) -> tuple[Ints, dict[int, Gpu]]:
    """Return the GPU number of each operation, and the GPUs. Without a list of agents, their ids are the numbers."""
    agent = work.device.copy()
    is_known = np.isin(agent, list(records.agents)) if records.agents else agent != UNKNOWN
    _fill_from_kernels(agent, work, ~work.is_compute & ~is_known)
    used = np.unique(agent).tolist()
    if set(used) <= records.agents.keys():
        found = {id_: records.agents[id_] for id_ in used}
    else:  # older releases of v1 count only the GPUs
        by_number = {own.number: own for own in records.agents.values()}
        found = {id_: by_number[id_] for id_ in used if id_ in by_number}
    number = np.array([found[id_].number if id_ in found else max(id_, 0) for id_ in used], np.int16)
    listed = found.values() if used else records.agents.values()
    return number[np.searchsorted(used, agent)], {own.number: own.gpu for own in listed if own.gpu}


def _fill_from_kernels(agent: Ints, work: Work, lacking: Mask) -> None:
    """Put each copy that names no GPU on that of its process's latest kernel."""
    for process, part in groups(work.process[lacking]):
        rows = np.flatnonzero(lacking)[part]
        kernels = np.flatnonzero(work.is_compute & (work.process == process))
        if len(kernels):
            kernels = kernels[np.argsort(work.start[kernels], kind="stable")]
            agent[rows] = agent[kernels[np.maximum(work.start[kernels].searchsorted(work.start[rows]) - 1, 0)]]


def _capture(records: Records, gpus: dict[int, Gpu], copies_recorded: bool) -> Capture:
    environment = records.environment
    rank, world_size = facts.stated_rank(environment)
    return Capture(
        records.source.name,
        records.format,
        records.tool,
        gpus,
        versions=stated_versions(environment.items()),
        variables=allowed_variables(environment.items()) if environment else None,
        rank=rank,
        world_size=world_size,
        copies_recorded=copies_recorded,
        allotted_cpus=facts.natural(environment.get("SLURM_CPUS_PER_TASK")) or None,
        vendor="amd",
    )


def _notices(records: Records, op_count: int, is_summary: bool = False) -> Iterator[Notice]:
    if records.is_truncated:
        yield losses.truncated(op_count)
    if records.unreadable:
        yield losses.unreadable(records.unreadable, is_gpu_work=True)
    if records.unlisted_ns and is_summary:
        text = (
            "Rows are missing from the summary. Judging by the Percentage column, they hold about "
            f"{units.duration(records.unlisted_ns)} of GPU time. Totals are too low and shares too high. Give the "
            "whole file."
        )
        yield Notice("cut-off-table", text, lossy=True)
    if records.has_counters:
        text = (
            "rocprof was collecting counters, so kernels ran one at a time, and the gaps between them are the "
            "profiler's. Record again without counters."
        )
        yield Notice("replayed", text, lossy=True)


def _summary(records: Records) -> Trace:
    on_gpu = [
        total._replace(name=name)
        for total in records.totals
        if total.kind is not None and (name := OP_NAMES.get(total.kind) or _kernel_name(total.name))
    ]
    calls = [total for total in records.totals if total.kind is None]
    names, columns = _summed(on_gpu)
    extremes = {key: [getattr(total, key) for total in on_gpu] for key in ("kind", "min_ns", "max_ns")}
    call_names, call_columns = _summed(calls)
    models = {agent.gpu for agent in records.agents.values()}
    model = models.pop() if len(models) == 1 else None  # a summary does not say which of them ran the kernels
    has_copies = any(total.kind != Kind.KERNEL for total in on_gpu)
    return build.summary(
        replace(_capture(records, {0: model} if model else {}, has_copies), unlisted_ns=records.unlisted_ns),
        Ops.of(names, **columns, **extremes),
        Calls.of(call_names, **call_columns),
        notices=_notices(records, len(on_gpu), is_summary=True),
    )


def _summed(totals: list[Total]) -> tuple[list[str], dict[str, list[int]]]:
    codes: dict[str, int] = {}
    columns = {
        "name": [codes.setdefault(total.name, len(codes)) for total in totals],
        "count": [total.calls for total in totals],
        "end": [total.total_ns for total in totals],
    }
    return list(codes), columns
