"""How to record a trace, said once: nsys's options, and the commands that advice, errors and docs print."""

import shlex
import subprocess
import sys
from typing import NamedTuple


class NsysOption(NamedTuple):
    """One thing to record. Values of the same option are joined with commas."""

    records: str
    name: str
    value: str
    older: tuple[str, str] | None = None  # the name and value that earlier versions of nsys know it by


CUDA = NsysOption("CUDA", "--trace", "cuda")
CUDA_BACKTRACES = NsysOption("the stacks of slow CUDA calls", "--cudabacktrace", "sync")
GPU_METRICS = NsysOption("GPU metrics", "--gpu-metrics-devices", "cuda-visible", ("--gpu-metrics-device", "all"))

# CPU samples and scheduling events need no option: nsys takes them wherever the system permits it.
DEFAULT_OPTIONS = (
    CUDA,
    NsysOption("NVTX ranges", "--trace", "nvtx"),
    NsysOption("OS calls", "--trace", "osrt"),
    NsysOption("the kernels in CUDA graphs", "--cuda-graph-trace", "node"),
)
DETAIL_OPTIONS = (
    NsysOption("the GIL", "--trace", "python-gil"),
    NsysOption("Python stacks", "--python-sampling", "true"),
    NsysOption("PyTorch's operators and shapes", "--pytorch", "autograd-shapes-nvtx"),
    NsysOption("PyTorch's modules", "--pytorch", "functions-trace"),
    NsysOption("GPU memory use", "--cuda-memory-usage", "true"),
    CUDA_BACKTRACES,
    GPU_METRICS,
)
WITHOUT_SAMPLES = (NsysOption("", "--sample", "none"), NsysOption("", "--cpuctxsw", "none"))
DETAIL_COST = "It slows the host, so the job looks more host-bound than it is, and the file is much larger."

# Without it an export drops NVTX payloads, which hold Python's stacks and NCCL's message sizes.
KEEP_PAYLOADS = "--include-json"


def option_words(options: tuple[NsysOption, ...]) -> list[str]:
    """The options as nsys takes them, each name once."""
    values: dict[str, list[str]] = {}
    for option in options:
        values.setdefault(option.name, []).append(option.value)
    return [f"{name}={','.join(joined)}" for name, joined in values.items()]


def export_words(report: str, output: str, *, payloads: bool = True) -> list[str]:
    """The arguments with which nsys turns a report into SQLite."""
    return ["export", "--type", "sqlite", *([f"{KEEP_PAYLOADS}=true"] if payloads else []), "--output", output, report]


def shell_command(words: list[str]) -> str:
    """The words as one line that this system's shell takes."""
    return subprocess.list2cmdline(words) if sys.platform == "win32" else shlex.join(words)


def _record(*options: str) -> str:
    return " ".join(["traceanalyze record", *options, "-- YOUR_COMMAND"])


def _profile(*more: NsysOption, output: str = "report") -> str:
    """Unless forced, nsys leaves the files of an earlier run in place."""
    replaced = {option.name for option in more} - {CUDA.name}  # what is traced adds up
    usual = (option for option in DEFAULT_OPTIONS if option.name not in replaced)
    return f"nsys profile {' '.join(option_words((*usual, *more)))} --force-overwrite=true -o {output} YOUR_COMMAND"


def _stats(reports: str) -> str:
    return f"nsys stats -r {reports} -f csv --force-export=true --force-overwrite=true -o report report.nsys-rep"


RECORD = _record()
RECORD_DETAIL = _record("--detail")
RECORD_LATE = _record("--delay 30", "--duration 5")
RECORD_FROM_PROFILER_START = _record("--nsys-options=--capture-range=cudaProfilerApi")
RECORD_WHOLE_GRAPHS = _record("--nsys-options=--cuda-graph-trace=graph")
RECORD_FORKS = _record("--nsys-options=--trace-fork-before-exec=true")
RECORD_EVERY_RANK = "traceanalyze record -- mpirun -n 8 YOUR_COMMAND"

# For a machine that has nsys and not traceanalyze.
NSYS_PROFILE = _profile()
WITH_NSYS_ALONE = {
    RECORD: NSYS_PROFILE,
    # Without the right to read GPU metrics, nsys would refuse to run at all.
    RECORD_DETAIL: _profile(*(option for option in DETAIL_OPTIONS if option != GPU_METRICS)),
    RECORD_LATE: _profile(NsysOption("", "--delay", "30"), NsysOption("", "--duration", "5")),
    RECORD_FROM_PROFILER_START: _profile(NsysOption("", "--capture-range", "cudaProfilerApi")),
    RECORD_WHOLE_GRAPHS: _profile(NsysOption("", "--cuda-graph-trace", "graph")),
    RECORD_FORKS: _profile(NsysOption("", "--trace-fork-before-exec", "true")),
    RECORD_EVERY_RANK: f"mpirun -n 8 {_profile(output='rank%q{OMPI_COMM_WORLD_RANK}')}",
}
NSYS_EXPORT = f"nsys {' '.join(export_words('report.nsys-rep', 'report.sqlite'))} --force-overwrite=true"
NSYS_STATS = _stats("cuda_gpu_kern_sum,cuda_gpu_mem_time_sum,cuda_api_sum")
NSYS_STATS_TIMELINE = _stats("cuda_gpu_trace")
NVPROF_TIMELINE = "nvprof --print-gpu-trace --csv --log-file run.csv YOUR_COMMAND"
ROCPROFV3 = "rocprofv3 --runtime-trace -- YOUR_COMMAND"

# The full set has all that the rules read. As CSV it can be read where Nsight Compute is not installed.
NCU_OUTPUT = "kernels.csv"
NCU_AS_CSV = "--csv --page raw --print-units base"


def ncu_command(selection: str) -> str:
    """Return the command that collects the counters of the launches that these options of ncu select."""
    return f"ncu --set full {selection} {NCU_AS_CSV} --log-file {NCU_OUTPUT} YOUR_COMMAND"


NCU_ALL_KERNELS = ncu_command("-c 20")

GET_NSYS = "Nsight Systems is free at https://developer.nvidia.com/nsight-systems, and comes with the CUDA Toolkit."

PYTORCH_SAVE_TRACE = 'prof.export_chrome_trace("trace.json")'
PYTORCH_PROFILER = f"""\
from torch.profiler import ProfilerActivity, profile

with profile(activities=[ProfilerActivity.CPU, ProfilerActivity.CUDA]) as prof:
    ...  # ten or more steps, after warm-up
{PYTORCH_SAVE_TRACE}"""


SHORTER_CAPTURE = (
    "Use a machine with more memory, or record a shorter time, as with `nsys profile --delay 60 --duration 30`. "
    "A few dozen steps are enough."
)
"""What to do about a trace that does not fit in memory."""
