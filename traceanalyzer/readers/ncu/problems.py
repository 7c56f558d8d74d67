"""What to tell someone whose Nsight Compute output is incomplete, misleading or of no use."""

from collections.abc import Iterator

from traceanalyzer.capture_commands import NCU_ALL_KERNELS
from traceanalyzer.errors import UnusableCounters
from traceanalyzer.readers.ncu.printed import Printed
from traceanalyzer.trace import Notice
from traceanalyzer.units import plural

MESSAGES = {
    "no-permission": "ERR_NVGPUCTRPERM",
    "no-kernels": "No kernels were profiled",
    "error": "==ERROR==",
    "saved": "==PROF== Report: ",
    "debug": "compiled in debug mode",
}
"""Text that marks each of the profiler's messages that we act on."""


def refusal(label: str, printed: Printed, failed: int) -> UnusableCounters:
    """Return the error for output in which no launch has a duration. `failed` launches have one that is no number."""
    messages = printed.messages
    if "no-permission" in messages:
        cause = (
            "Nsight Compute measured nothing, because it had no permission to read the GPU's counters "
            "(ERR_NVGPUCTRPERM)"
        )
        hint = "Run it as root, or have the administrator allow it: https://developer.nvidia.com/ERR_NVGPUCTRPERM"
    elif failed or ("error" in messages and not printed.launches):
        cause = "Nsight Compute measured nothing, because the kernel's launch or the profiler failed"
        hint = "See its ==ERROR== lines, and check that the program runs without the profiler."
    elif printed.cut:
        cause, hint = "this Nsight Compute output is cut off before its first duration", "Copy or record it again."
    elif printed.launches:
        cause = "this Nsight Compute output has no durations, which are needed to rank kernels and estimate savings"
        hint = f"Add gpu__time_duration.sum to --metrics, or collect all the metrics that we read: `{NCU_ALL_KERNELS}`."
    elif "no-kernels" in messages:
        cause = "this Nsight Compute output has no kernels: none was launched, or none matched its filter"
        hint = "Check -k and -s. If a script starts the program, add `--target-processes all`."
    elif "saved" in messages:
        cause, hint = "this is only Nsight Compute's log; the results went to a report", "Give the .ncu-rep file."
    else:
        cause = "this Nsight Compute output has no results for any kernel"
        hint = "Give its whole output, with the line that names each kernel."
    return UnusableCounters(label, cause, hint)


def notices(printed: Printed, untimed: int) -> Iterator[Notice]:
    """Yield the warnings for output that has results. `untimed` launches are left out for want of a duration."""
    if printed.cut:
        yield Notice("truncated", "The file is cut off, so kernels or some of their counters are missing.", lossy=True)
    if rows := printed.unreadable_rows:
        yield Notice(
            "unreadable-rows",
            f"Left out {plural(rows, 'row')} that could not be read, or whose kernel is not named.",
            rows,
            lossy=True,
        )
    if untimed:
        text = (
            f"Left out {plural(untimed, 'launch', 'launches')} with no duration, which may mean that the launch failed."
        )
        yield Notice("unmeasured-launches", text, untimed, lossy=True)
    elif "error" in printed.messages:
        yield Notice("profiler-error", "Nsight Compute reported an error, so later kernels may be missing.", lossy=True)
    if not all(launch.is_named for launch in printed.launches):
        text = "The lines that name the kernels are missing, so each launch is treated as a separate custom kernel."
        yield Notice("unnamed-kernels", text, limits_trust=False)
    if "debug" in printed.messages:
        text = (
            "The kernels were compiled in debug mode (nvcc -G), which switches optimization off. Build without it and "
            "profile again before you act on anything here."
        )
        yield Notice("debug-build", text)
