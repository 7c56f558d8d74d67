"""Refuses a trace that surely does not fit in memory. Linux would otherwise kill the program without a word."""

from contextlib import suppress
from pathlib import Path

from traceanalyzer import units
from traceanalyzer.capture_commands import SHORTER_CAPTURE
from traceanalyzer.errors import InputError

# Less than any analysis was seen to take, so that nothing is refused that would have fitted.
_OP_BYTES, _CALL_BYTES = 90, 24
_ALWAYS_FITS_BYTES = 2**28
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def check_room(label: str, op_count: int, call_count: int) -> None:
    """Raise an InputError if a trace with so many GPU operations and API calls cannot be held whole."""
    least_bytes = op_count * _OP_BYTES + call_count * _CALL_BYTES
    if least_bytes > _ALWAYS_FITS_BYTES and least_bytes > (limit_bytes := memory_limit_bytes()):
        cause = (
            f"its {op_count:,} GPU operations need more than {units.size(least_bytes)} of memory, "
            f"and there is only {units.size(limit_bytes)}"
        )
        raise InputError(label, cause, SHORTER_CAPTURE)


def memory_limit_bytes() -> int:
    """Return the machine's memory, or that of the container if it has less, with all of the swap space."""
    import psutil

    limits = [psutil.virtual_memory().total]
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # there is no such file, or it says "max"
            limits.append(int(Path(path).read_text()))
    return int(min(limits) + psutil.swap_memory().total)
