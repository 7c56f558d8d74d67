"""What to tell someone whose file we recognise, but which has no GPU timings."""

from traceanalyzer.audience import record_command
from traceanalyzer.capture_commands import NSYS_STATS, NVPROF_TIMELINE, PYTORCH_SAVE_TRACE
from traceanalyzer.errors import InputError
from traceanalyzer.readers.source import Source
from traceanalyzer.readers.text.lines import not_a_profile
from traceanalyzer.readers.text.notices import counted, why_unreadable
from traceanalyzer.readers.text.runs import Process
from traceanalyzer.readers.text.scan import Log
from traceanalyzer.readers.text.sheets import API, COPIES, COPY_SIZES, KERNELS, RANGES, Flaws

_RECORD = "Record a timeline with `{record}`."
_NVPROF = f"Run nvprof without --metrics, --events or --print-api-*: `{NVPROF_TIMELINE}`."
_STATS = f"Give the .nsys-rep or .sqlite file itself, or add the GPU reports: `{NSYS_STATS}`."
_TORCH = f"Better, record with torch.profiler and give the file from `{PYTORCH_SAVE_TRACE}`."
_WHOLE = "Give the profiler's whole output, as it wrote it."

# The first that was seen in the file explains it best.
REFUSALS = {
    "nsight-compute": (
        "this looks like a part of Nsight Compute's output, without the lines that name its kernels",
        _WHOLE,
    ),
    "metrics": ("this is nvprof output of metrics or events, which has no GPU timings", _NVPROF),
    "unsupported-gpu": ("nvprof recorded nothing, because it does not support this GPU", _RECORD),
    "no-permission": ("nvprof recorded nothing, because it had no permission (ERR_NVGPUCTRPERM)", _RECORD),
    "nvprof-api": ("this nvprof output lists only CUDA API calls, which are timed on the host, not the GPU", _NVPROF),
    "nsys-api": (
        "this `nsys stats` report lists only CUDA API calls, which are timed on the host, not the GPU",
        _STATS,
    ),
    "nvprof-ranges": ("this nvprof output has only its NVTX section, not the table of all GPU activities", _WHOLE),
    "nsys-ranges": ("this `nsys stats` report lists only NVTX ranges, and no GPU timings", _STATS),
    "nsys-copy-sizes": ("this `nsys stats` report lists only the sizes of copies, and no GPU timings", _STATS),
    "pytorch-operators": (
        "this PyTorch table has GPU time, but it lists only operators, and not the kernels that they launch",
        "Print all rows with `table(row_limit=-1)`. " + _TORCH,
    ),
    "pytorch-legacy": ("this table is from PyTorch's old autograd profiler, which records no kernels", _TORCH),
    "pytorch-cpu": (
        "this PyTorch table has no GPU time: either the job ran on the CPU alone, or the GPU was not profiled",
        "Check that the model and its inputs are on the GPU, and that `activities` has ProfilerActivity.CUDA. If "
        "both are true, look for a warning from CUPTI in the log.",
    ),
    "pytorch-other-device": ("this PyTorch table times a device that is not an NVIDIA or AMD GPU", ""),
    "pytorch-table": (
        "this has the header of PyTorch's printed table, but columns or rows are missing, or its lines are wrapped",
        "Give the table as it was printed. " + _TORCH,
    ),
    "missing-column": (
        "its table lacks a column: a summary needs name, time and calls, and a trace needs name, start and duration",
        _WHOLE,
    ),
    "headless": ("this looks like rows of an nvprof summary, without the header and the units", _WHOLE),
    "other-report": ("this is output of nsys, but has no report of GPU kernels or copies that can be read", _STATS),
    "empty-table": ("this has the header of a profiler's table, but no rows of GPU work", _WHOLE),
    "unfinished": (
        "this nvprof log has no results: the program or the profiler stopped early, or the results went to another "
        "file",
        "nvprof prints to standard error; save that with `--log-file nvprof.log`. " + _RECORD,
    ),
}


def refusal(source: Source, logs: list[Log], processes: list[Process]) -> InputError:
    sheets = [sheet for process in processes for sheet in process.sheets]
    flaws = Flaws()
    for sheet in sheets:
        if sheet.parts & {KERNELS, COPIES}:
            flaws.add(sheet.flaws)
    if flaws.unreadable:
        rows = counted(flaws.unreadable.total(), "row")
        return InputError(source.label, f"no GPU work can be read from its {rows} ({why_unreadable(flaws)})", _WHOLE)
    seen = set[str]().union(*(log.sightings for log in logs))
    seen |= {table.why_no_kernels for log in logs for table in log.torch_tables}
    seen |= {f"{sheet.tool}-{part}" for sheet in sheets for part in sheet.parts & {API, RANGES, COPY_SIZES}}
    for table in (table for log in logs for output in log.outputs for table in output.tables):
        if table.header.has("percent") or table.header.has("stream"):
            seen.add("other-report" if table.rows_seen and table.context.tool == "nsys" else "empty-table")
    known = next((key for key in REFUSALS if key in seen), None)
    if not known:
        return not_a_profile(source)
    cause, hint = REFUSALS[known]
    return InputError(source.label, cause, hint.format(record=record_command()))
