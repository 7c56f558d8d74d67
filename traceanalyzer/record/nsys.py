"""Asks the installed nsys what it can record, since that varies by version and machine, and builds its command."""

import re
import sys
import tempfile
import textwrap
from dataclasses import dataclass
from pathlib import Path

from traceanalyzer import capture_commands as capture
from traceanalyzer.capture_commands import NsysOption
from traceanalyzer.errors import InputError
from traceanalyzer.readers import ReadOptions
from traceanalyzer.readers.nsys.report import ask_nsys, find_nsys
from traceanalyzer.record.ranks import Rank
from traceanalyzer.record.request import Request

# In `nsys profile --help` an option stands on a line of its own, above the text that lists its values.
_OPTION_HEADING = re.compile(r"^[ \t]*(?:-\w(?:,| or) +)?(--[\w-]+)(?:=.*)?[ \t]*$", re.MULTILINE)
_SAMPLING_FAILS = re.compile(r"(?:Sampling Environment|Profiling Environment \(process-tree\)): *Fail", re.IGNORECASE)


@dataclass(frozen=True)
class Profiler:
    """An nsys, with the options that it will record with."""

    path: Path
    options: list[str]
    hints: list[str]  # what is left out, and why

    def command(self, output: Path, program: tuple[str, ...]) -> list[str]:
        pattern = str(output).replace("%", "%%")  # nsys expands %p and the like
        return [str(self.path), "profile", *self.options, f"--output={pattern}", *program]


def require_nsys(named: Path | None) -> Path:
    if nsys := find_nsys(ReadOptions(nsys=named)):
        return nsys
    hint = (
        f"{capture.GET_NSYS} If it is installed, name it with --nsys.\n"
        "A PyTorch program can record itself instead; then run `traceanalyze trace.json`:\n\n"
        f"{textwrap.indent(capture.PYTORCH_PROFILER, '    ')}"
    )
    raise InputError("", "recording needs nsys, and none was found", hint)


def choose_profiler(request: Request, rank: Rank | None) -> Profiler:
    nsys = require_nsys(request.nsys)
    described = _described_options(nsys)
    wanted = [*capture.DEFAULT_OPTIONS, *(capture.DETAIL_OPTIONS if request.detail else ())]
    hints = []
    if _SAMPLING_FAILS.search(ask_nsys(nsys, "status", "--environment").stdout):
        wanted = [option for option in wanted if option != capture.CUDA_BACKTRACES]  # backtraces need sampling
        wanted += capture.WITHOUT_SAMPLES
        hints.append("This system does not permit CPU sampling; `nsys status --environment` says why.")

    chosen, unknown = [], []
    for option in wanted:
        spelled = _as_spelled(option, described)
        if {option.name, (spelled or option).name} & request.given_options:
            continue  # nsys refuses an option that is given twice, and the user's wins
        if not spelled:
            unknown += [option.records] if option.records else []
        elif option != capture.GPU_METRICS:
            chosen.append(spelled)
        elif rank and rank.on_node:
            continue  # a GPU's counters serve one profiler at a time, so a node's first rank reads them
        elif _can_start(nsys, spelled):
            chosen.append(spelled)
        else:
            hints.append("GPU metrics are left out. They need a Turing or later GPU, and access to its counters.")
    if unknown:
        hints.append(f"This nsys cannot record {', '.join(unknown)}. A newer one may.")

    times_s = {"--delay": request.delay_s, "--duration": request.duration_s}
    timing = [f"{name}={seconds}" for name, seconds in times_s.items() if seconds and name not in request.given_options]
    return Profiler(nsys, [*capture.option_words(tuple(chosen)), *timing, *request.nsys_options], hints)


def _described_options(nsys: Path) -> dict[str, str]:
    """Map the long name of each option of `nsys profile` to its help text."""
    _, *parts = _OPTION_HEADING.split(ask_nsys(nsys, "profile", "--help").stdout)
    described: dict[str, str] = {}
    for name, text in zip(parts[::2], parts[1::2], strict=True):
        described[name] = described.get(name, "") + text
    if not _as_spelled(capture.CUDA, described):
        raise InputError(str(nsys), "cannot trace CUDA", f"Name another nsys with --nsys. {capture.GET_NSYS}")
    return described


def _as_spelled(option: NsysOption, described: dict[str, str]) -> NsysOption | None:
    """Return the option in the spelling that this nsys accepts, current or older, or None if it accepts neither."""
    for name, value in filter(None, [(option.name, option.value), option.older]):
        if value in re.findall(r"[\w-]+", described.get(name, "")):
            return option._replace(name=name, value=value)
    return None


def _can_start(nsys: Path, option: NsysOption) -> bool:
    """Return whether nsys can record an empty program with this option.

    If nsys is asked for GPU counters that it may not read, it does not start the program at all.
    """
    with tempfile.TemporaryDirectory() as folder:
        trial = Profiler(nsys, capture.option_words((option,)), [])
        return ask_nsys(*trial.command(Path(folder, "trial"), (sys.executable, "-c", ""))).returncode == 0
