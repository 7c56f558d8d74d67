"""Adds Nsight Compute's counters to the trace of a whole job, whose times stay as they are.

A kernel's counters hold only for the same code, on the same GPU and with the same work. So they go to the launches
that have its name and launch shape, and a report that shows another GPU, program or build is refused.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from traceanalyzer.errors import UnusableCounters
from traceanalyzer.names import match_key, short_name
from traceanalyzer.names.shortening import plain_name
from traceanalyzer.trace import UNKNOWN, Gpu, Kind, Notice, Ops, Trace
from traceanalyzer.trace.distinct import distinct_rows
from traceanalyzer.trace.kernel_counters import KernelCounters, mean_counters
from traceanalyzer.trace.launch_shapes import LaunchShape
from traceanalyzer.units import listed, plural

Key = tuple[str, LaunchShape]

_NAMESPACE = re.compile(r"\w+::")
_SHARED_ROUNDING = 1024  # bytes; printed tables round shared memory to as much
_AGAIN = "Collect the counters from the same build, input and GPU as the timeline, or analyze each file by itself."


def with_counters(trace: Trace, report: Trace) -> Trace:
    """Return the trace with the report's counters. Raises UnusableCounters if they belong to something else."""
    if difference := next(_gpu_differences(trace, report), None):
        raise _refusal(trace, report, f"another GPU ({difference})")
    ops = trace.sample.totals.ops if trace.sample else trace.ops  # a sample may lack a rare kernel
    launched = _launched(ops, {plain_name(name) for name in report.ops.names})
    matched: dict[Key, list[KernelCounters]] = defaultdict(list)
    unmatched = {}
    for key, counters in report.kernel_counters.items():
        namesakes = _namesakes(key[0], launched[plain_name(key[0])])
        alike = [other for other in namesakes if _same_shape(key[1], other[1])]
        # Template instances can differ in everything, so a bare name that fits several says nothing of any.
        if len({match_key(name) for name, _ in alike}) == 1:
            for other in alike:
                matched[other].append(counters)
        else:
            unmatched[key] = _why_unmatched(key, namesakes, alike)
    if not matched:
        reason = next(filter(None, unmatched.values()), None)
        raise _refusal(trace, report, reason or f"another program (it never runs {_names(unmatched)})")
    counters_of = {key: mean_counters(parts) for key, parts in matched.items()}
    # A flaw in the counters' file loses none of the timeline's GPU work.
    notices = [replace(it, text=f"{report.capture.source}: {it.text}", lossy=False) for it in report.notices]
    if unmatched:
        text = (
            f"Some counters of {_names(unmatched)} are left out: no launch in the timeline has that name and launch "
            "shape."
        )
        notices.append(Notice("unmatched-counters", text, len(unmatched), limits_trust=False))
    return replace(trace, kernel_counters={**trace.kernel_counters, **counters_of}, notices=(*trace.notices, *notices))


def _refusal(trace: Trace, report: Trace, what: str) -> UnusableCounters:
    cause = f"these counters do not belong to {trace.capture.source}: they are from {what}"
    return UnusableCounters(report.capture.source, cause, _AGAIN)


def _names(keys: dict[Key, str | None]) -> str:
    return listed(list(dict.fromkeys(short_name(name) for name, _ in keys)), most=3)


def _gpu_differences(trace: Trace, report: Trace) -> Iterator[str]:
    """Yield how each of the report's GPUs differs, unless the trace ran on one like it."""
    used = [gpu for device, gpu in trace.capture.gpus.items() if (trace.ops.device == device).any()]
    for measured in report.capture.gpus.values():
        differences = [gpu_difference(measured, gpu) for gpu in used]
        if differences and all(differences):
            yield str(differences[0])


def gpu_difference(one: Gpu, other: Gpu) -> str | None:
    """Say how two GPUs are known to differ, such as "80 SMs, not 108". Returns None if they may be of one model."""
    # nvprof cuts a name short, and older drivers leave out the maker.
    first, second = (gpu.name.removeprefix("NVIDIA ") for gpu in (one, other))
    if not first.startswith(second) and not second.startswith(first):
        return f"{one.name}, not {other.name}"
    if one.compute_capability and other.compute_capability and one.compute_capability != other.compute_capability:
        return "compute capability {}.{}, not {}.{}".format(*one.compute_capability, *other.compute_capability)
    if one.sm_count and other.sm_count and one.sm_count not in (other.sm_count, other.context_sm_count):
        return f"{one.sm_count} SMs, not {other.sm_count}"
    return None


def _launched(ops: Ops, wanted: set[str]) -> dict[str, list[Key]]:
    """Return the names and shapes of the kernels that have these plain names."""
    plain = [plain_name(name) for name in ops.names]
    rows = np.array([name in wanted for name in plain], bool)[ops.name] & (ops.kind == Kind.KERNEL)
    launched = defaultdict(list)
    for code, index in distinct_rows([ops.name[rows], ops.launch_shape[rows]])[0]:
        shape = LaunchShape() if index == UNKNOWN else ops.launch_shapes[index]
        launched[plain[code]].append((ops.names[code], shape))
    return launched


def _namesakes(name: str, candidates: list[Key]) -> list[Key]:
    """Return the launches of the kernel that a report names. It may have stripped namespaces, or all but the name."""
    key = match_key(name)
    keys = {other: match_key(other) for other in {other for other, _ in candidates}}
    exact = [one for one in candidates if keys[one[0]] == key]
    stripped = [one for one in candidates if _NAMESPACE.sub("", keys[one[0]]) == _NAMESPACE.sub("", key)]
    return exact or stripped or [one for one in candidates if "<" not in key or "<" not in keys[one[0]]]


def _same_shape(measured: LaunchShape, launched: LaunchShape) -> bool:
    """Compare what both know. Older reports give only the numbers of blocks and threads, which are kept as x sides."""
    has_sides = any(sides and sides[1:] != (1, 1) for sides in (measured.grid, measured.block))
    compared = ("grid", "block", "registers") if has_sides else ("blocks", "threads", "registers")
    pairs = [(getattr(measured, key), getattr(launched, key)) for key in compared]
    if not all(first == second or None in (first, second) for first, second in pairs):
        return False
    if measured.shared_bytes is None or launched.shared_bytes is None:
        return True
    return abs(measured.shared_bytes - launched.shared_bytes) <= _SHARED_ROUNDING


def _why_unmatched(key: Key, namesakes: list[Key], alike: list[Key]) -> str | None:
    """Return what the counters are from, as it ends a refusal. Returns None for a kernel that the trace lacks."""
    if not namesakes:
        return None
    name, shape, other = short_name(key[0]), key[1], namesakes[0][1]
    if alike:
        return (
            f"a report that gives several template instances the name {name} (print it with --print-kernel-base "
            "demangled)"
        )
    if shape.registers and other.registers and all(it.registers != shape.registers for _, it in namesakes):
        return f"another build ({name} has {shape.registers} registers per thread, not {other.registers})"
    return f"a run with different launch shapes ({name} has {_described(shape)}, not {_described(other)})"


def _described(shape: LaunchShape) -> str:
    block = "×".join(str(side) for side in shape.block or () if side > 1) or "1"
    shared = f" and {shape.shared_bytes:,} bytes of shared memory" if shape.shared_bytes else ""
    return f"{plural(shape.blocks or 0, 'block')} of {block} threads{shared}"
