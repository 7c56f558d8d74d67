"""What the GPU's counters and its memory use say."""

from traceanalyzer import units
from traceanalyzer.engine.limits import HardwareLimit, Part
from traceanalyzer.measure.scope import Scope

_LIMITS = {
    Part.BANDWIDTH: "Memory bandwidth is the limit, at {share} of its peak, so look for ways to move fewer bytes.",
    Part.TENSOR_CORES: (
        "The tensor cores are the limit: they are active for {share} of the time, so tuning has little to gain."
    ),
    Part.INACTIVE_SMS: "Yet most of the GPU is unused: its multiprocessors (SMs) are {share} active while kernels run.",
}
_COUNTED = {
    "tensors": "That counts PyTorch's tensors; the faint area is the memory that PyTorch's allocator has reserved.",
    "cuda": "That counts what was allocated on the GPU during the capture, a framework's unused cache included.",
}


def hardware_limit(limit: HardwareLimit) -> str:
    return _LIMITS[limit.part].format(share=units.percent(limit.share))


def lane_notes(scope: Scope) -> list[str]:
    """The figures behind the timeline's counter and memory lanes, and what they cover."""
    return [note for note in (_means(scope), _peak(scope)) if note]


def _means(scope: Scope) -> str | None:
    counters = scope.counters
    shares = {"SMs active": counters.sm_active, "tensor cores": counters.tensor_active, "bandwidth": counters.dram}
    known = [f"{label} {units.percent(share)}" for label, share in shares.items() if share is not None]
    if not known:
        return None
    return f"Means over {scope.unit}: {', '.join(known)}. These counters cover the whole GPU, other processes included."


def _peak(scope: Scope) -> str | None:
    memory = scope.memory
    if memory.peak_bytes is None or memory.counts is None:
        return None
    of_capacity = f" of {units.size(memory.capacity_bytes)}" if memory.capacity_bytes else ""
    return (
        f"GPU memory peaks at {units.size(memory.peak_bytes)}{of_capacity}. {_COUNTED[memory.counts]} "
        "Allocations are drawn when the host makes them, which may be ahead of the GPU's work."
    )
