"""What the user asked to have recorded."""

import shlex
import sys
from dataclasses import dataclass
from pathlib import Path

from traceanalyzer.errors import InputError

# The short forms of those options of `nsys profile` that we set or look for.
_LONG_NAMES = {
    "-c": "--capture-range",
    "-d": "--duration",
    "-o": "--output",
    "-s": "--sample",
    "-t": "--trace",
    "-y": "--delay",
}


@dataclass(frozen=True)
class Request:
    program: tuple[str, ...]
    into: Path
    name: str | None = None  # of the run's folder; None chooses one
    detail: bool = False
    delay_s: int = 0
    duration_s: int = 0  # 0 records until the program ends
    nsys: Path | None = None
    nsys_options: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if "--output" in self.given_options:
            raise InputError("--nsys-options", "must not set nsys's --output", "Use --into and --name.")
        if self.name is not None and (Path(self.name).name != self.name or self.name[:1] in ("", ".")):
            raise InputError("--name", f"{self.name!r} is not a plain name", "Give its parent folder with --into.")

    @property
    def given_options(self) -> set[str]:
        """Return the long names of the options that the user passed through --nsys-options."""
        options = (word for word in self.nsys_options if word.startswith("-"))
        return {_LONG_NAMES.get(word[:2]) or word.partition("=")[0] for word in options}

    @property
    def starts_late(self) -> bool:
        return bool(self.delay_s or self.given_options & {"--delay", "--capture-range"})

    @property
    def ends_early(self) -> bool:
        """Return whether nsys will end the program once it has recorded enough."""
        return bool(self.duration_s or self.given_options & {"--duration", "--capture-range"})

    def for_each_rank(self, folder: Path) -> list[str]:
        """Return the words to put before a rank's program, so that the rank records itself into `folder`.

        Each rank chooses its own nsys options, since a compute node may have other permissions than the node that
        starts the job.
        """
        words = [sys.executable, "-P", "-m", "traceanalyzer", "record", "--record-only"]
        words += [f"--into={folder.parent.absolute()}", f"--name={folder.name}"]
        words += ["--detail"] if self.detail else []
        words += [f"--delay={self.delay_s}"] if self.delay_s else []
        words += [f"--duration={self.duration_s}"] if self.duration_s else []
        words += [f"--nsys={self.nsys.absolute() if self.nsys.exists() else self.nsys}"] if self.nsys else []
        words += [f"--nsys-options={shlex.join(self.nsys_options)}"] if self.nsys_options else []
        return [*words, "--"]
