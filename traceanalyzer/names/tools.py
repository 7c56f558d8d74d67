"""The tools of a GPU's vendor, of a framework and of a profiler, from `data/`, for the sentences that name them."""

from dataclasses import dataclass

from traceanalyzer.audience import record_command
from traceanalyzer.capture_commands import NSYS_STATS, RECORD, RECORD_EVERY_RANK, RECORD_LATE, WITH_NSYS_ALONE
from traceanalyzer.names.patterns import load


@dataclass(frozen=True)
class Tools:
    runtime: str  # the API that launches kernels
    dnn: str  # the library of convolutions
    loader: str  # the library that decodes and augments on the GPU
    link: str  # between GPUs
    multiprocessor: str  # what runs a block of threads; its plural ends in "s"
    matrix_cores: str  # the units for matrix multiplies, in the plural
    ranges: str
    smi: str  # the status program; the next six are commands for it
    watch_load: str
    watch_clocks: str
    show_clocks: str
    show_processes: str
    show_topology: str
    show_pcie: str
    kernel_profiler: str
    profile_kernel: str | None = None  # its command, with a field for the kernel; ncu's is in capture_commands.py
    recorder: str | None = None  # to quote, in place of `traceanalyze record`
    recorder_code: str | None = None  # and to copy
    late_code: str | None = None  # the same, for a recording that begins after start-up
    every_rank_code: str | None = None  # and for all ranks of a job

    def record(self, command: str = RECORD) -> str:
        """Return what a sentence quotes for one of our record commands, given the GPU and the reader."""
        return self.recorder or record_command(command)

    def code(self, code: str | None) -> str | None:
        """Return code to copy as it is, unless it is exactly one of our record commands, which not everyone can run."""
        if code == NSYS_STATS:
            return self.recorder_code or code
        if code not in WITH_NSYS_ALONE:
            return code
        special = {RECORD_LATE: self.late_code, RECORD_EVERY_RANK: self.every_rank_code}.get(code)
        return special or self.recorder_code or record_command(code)


@dataclass(frozen=True)
class Profiler:
    """What made a capture. None means that it has no such option."""

    stacks_option: str | None = None  # that records Python's stacks
    shapes_option: str | None = None  # and operators' shapes
    for_message_sizes: str | None = None  # how to record the sizes of collectives, as the end of a sentence
    is_advised: bool = False  # it is a framework's own, and its users are told to record with it again


def profiler_named(name: str | None) -> Profiler:
    """Return what is known of the profiler in `Capture.profiler`."""
    return Profiler(**load("profilers.toml").get(name or "", {}))


def tools_of(vendor: str, framework: str | None = None, profiler: str | None = None) -> Tools:
    """Return the vendor's tools, with the recorder that suits the job.

    That is `traceanalyze record`, unless it cannot record this vendor's GPUs or the user has chosen another way. Then
    it is the framework's own profiler, or else the vendor's.
    """
    recorders = load("recorders.toml")
    needs_another = vendor in recorders or profiler_named(profiler).is_advised
    recorder = recorders.get(framework or "", recorders.get(vendor, {})) if needs_another else {}
    return Tools(**load("tools.toml")[vendor] | recorder)
