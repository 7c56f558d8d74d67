"""Makes one recording from start to end: chooses the command, runs it, and exports the reports."""

import shutil
import signal
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from traceanalyzer.capture_commands import DETAIL_COST
from traceanalyzer.errors import InputError
from traceanalyzer.readers.nsys.report import convert
from traceanalyzer.readers.source import Source
from traceanalyzer.record import folders
from traceanalyzer.record.foreground import Exit, run_in_foreground
from traceanalyzer.record.launchers import launcher_of, wrap_ranks
from traceanalyzer.record.nsys import choose_profiler, require_nsys
from traceanalyzer.record.ranks import job_name, own_rank
from traceanalyzer.record.request import Request
from traceanalyzer.record.scratch import private_scratch, with_usual_tmpdir

_TERMINATED = 128 + signal.SIGTERM


@dataclass(frozen=True)
class Recording:
    folder: Path
    reports: list[Path]  # the .nsys-rep files of this run, and of no other
    exit_code: int  # the program's


class Session:
    """Records one program. If the command is a launcher, each of its ranks starts a session of its own instead."""

    def __init__(self, request: Request) -> None:
        self.request = request
        self.rank = own_rank()
        self.launcher = launcher_of(request.program)
        self._name = request.name or (job_name() if self.rank else None)
        self._profiler = None if self.launcher else choose_profiler(request, self.rank)
        if self.launcher and self.launcher != "srun":  # srun's ranks run elsewhere, and need no nsys here
            require_nsys(request.nsys)

    @property
    def hints(self) -> list[str]:
        """List what the user should know before the program starts. In a job, only rank 0 lists them."""
        if not self._profiler or (self.rank and self.rank.number):
            return []
        cost = [f"--detail is for finding causes, not for timing. {DETAIL_COST}"] if self.request.detail else []
        return [*cost, *self._profiler.hints]

    def planned_command(self) -> list[str]:
        into = self.request.into
        return self._command(into / self._name if self._name else folders.next_folder(into))

    def record(self) -> Recording:
        program = self.request.program[0]
        if not (shutil.which(program) or shutil.which(program, path=".")):  # nsys looks in this folder too
            hint = "Give the command as you would run it, such as: traceanalyze record -- python train.py"
            raise InputError(program, "no such program, or it is not executable", hint)
        folder = folders.make_folder(self.request.into, self._name)
        stem = self._stem(folder)
        # A launcher that is itself a rank, as torchrun is under srun, shares the folder with those of other nodes.
        own = f"node{self.rank.number}" if self.launcher and self.rank else stem
        with folders.claimed(folder, own, shared=bool(self.rank)):
            ended = self._run(folder)
            reports = folders.reports_in(folder, stem)
        stopped_as_asked = ended.code == _TERMINATED and self.request.ends_early and not ended.interrupted
        return Recording(folder, reports, 0 if stopped_as_asked and reports else ended.code)

    def export(self, recording: Recording, progress: Callable[[str], None]) -> list[Path]:
        """Convert the reports to SQLite, and return the files to diagnose.

        Under a launcher, each rank converts its own report. If a rank was stopped before that, return its report
        instead, which we can read too.
        """
        if not recording.reports:
            raise self._nothing_recorded(recording)
        files = []
        for report in recording.reports:
            export = report.with_suffix(".sqlite")
            if self._profiler:
                progress(f"Converting {report.name} with nsys")
                convert(self._profiler.path, Source(report, str(report)), export)
                folders.make_private(export)
            files.append(export if export.is_file() else report)
        return files

    def _run(self, folder: Path) -> Exit:
        if not self._profiler or sys.platform == "win32":  # on Windows, the temporary folder is private already
            return run_in_foreground(self._command(folder))
        profiler = replace(self._profiler, options=with_usual_tmpdir(self._profiler.options))
        with private_scratch(folder) as environment:
            return run_in_foreground(profiler.command(self._output(folder), self.request.program), environment)

    def _output(self, folder: Path) -> Path:
        return folder / f"{self._stem(folder)}"

    def _stem(self, folder: Path) -> str | None:
        """Return the name of our report without its ending, or None for a launcher, whose ranks name their own."""
        if self.launcher:
            return None
        return f"rank{self.rank.number}" if self.rank else folder.name

    def _command(self, folder: Path) -> list[str]:
        if not self._profiler:
            return wrap_ranks(self.request.program, self.request.for_each_rank(folder))
        return self._profiler.command(self._output(folder), self.request.program)

    def _nothing_recorded(self, recording: Recording) -> InputError:
        if any(recording.folder.glob("*.qdstrm")):
            hint = (
                f"The raw data is in {recording.folder}. To make a report from it, run QdstrmImporter from the same "
                "version of Nsight Systems."
            )
        elif self.request.starts_late:
            hint = "The program may have ended before the capture began. If so, start the capture sooner."
        elif self.launcher and not recording.exit_code:
            hint = "Check that the folder given with --into is on a file system that all ranks share."
        else:
            hint = "The lines above may say why."
        return InputError("", "nsys wrote no report", hint)
