"""The notices and errors for a file that is cut short, or that has records which cannot be read."""

from traceanalyzer import units
from traceanalyzer.errors import InputError
from traceanalyzer.trace import Notice


def truncated(op_count: int) -> Notice:
    text = (
        f"The file is truncated after {units.plural(op_count, 'GPU operation')}. Events are not written in "
        "time order, so work may be missing anywhere: totals are too low and idle time too high."
    )
    return Notice("truncated", text, lossy=True)


def unreadable(count: int, is_gpu_work: bool) -> Notice:
    effect = "GPU work is missing and looks like idle time." if is_gpu_work else "None of them is GPU work."
    text = f"Left out {units.plural(count, 'event')} that could not be read. {effect}"
    return Notice("unreadable-events", text, count, is_gpu_work, limits_trust=is_gpu_work)


def nothing_readable(label: str) -> InputError:
    """Return the error for a damaged file without a kernel, which would pass for a job that ran none."""
    return InputError(label, "the file is damaged, and no kernel in it can be read", "Copy or record it again.")
