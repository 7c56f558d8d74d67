"""Finds where the options of torchrun, mpirun or srun end, so that each rank's program can be recorded by itself."""

import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from traceanalyzer.errors import InputError

# An option takes one value, unless it is listed here. Names are without their leading dashes.
_NO_VALUE = {
    "torchrun": "m module no-python run-path standalone virtual-local-rank",
    # Open MPI's first, then those of Hydra, which MPICH and Intel MPI use.
    "mpirun": """allow-run-as-root bind-to-core bind-to-none bind-to-socket bycore bynode byslot bysocket continuous d
        debug-daemons debug-daemons-file debug-devel disable-recovery display-allocation display-devel-allocation
        display-devel-map display-diffable-map display-map display-topo do-not-resolve enable-recovery fwd-mpirun-port
        get-stack-traces index-argv-by-rank leave-session-attached merge-stderr-to-stdout nolocal nooversubscribe
        noprefix novm output-proctable oversubscribe pernode preload-binary q quiet report-bindings
        report-child-jobs-separately report-state-on-timeout set-cwd-to-session-dir show-progress tag-output
        timestamp-output use-hwthread-cpus v verbose xml
        disable-auto-cleanup disable-hostname-propagation disable-x enable-x envall envnone genvall genvnone l noconf
        ordered-output prepend-rank print-all-exitcodes print-rank-map profile prot rr skip-launch-node""",
    "srun": """container-mount-home container-readonly container-remap-root container-writable contiguous disable-status
        E exact exclusive external-launcher H hold I immediate K k kill-on-bad-exit l label no-allocate
        no-container-mount-home no-container-remap-root no-kill O overcommit overlap oversubscribe preserve-env
        propagate pty Q quiet quit-on-interrupt reboot s spread-job u unbuffered use-min-nodes v verbose X Z""",
}
_TWO_VALUES = {"mpirun": "env genv gmca mca pmixmca prtemca"}
_ALIASES = {"mpiexec": "mpirun", "mpiexec.hydra": "mpirun", "orterun": "mpirun"}


def launcher_of(command: Sequence[str]) -> str | None:
    if _name_length(command) > 1:
        return "torchrun"
    name = Path(command[0]).name.removesuffix(".exe")
    name = _ALIASES.get(name, name)
    return name if name in _NO_VALUE else None


def wrap_ranks(command: Sequence[str], wrapper: Sequence[str]) -> list[str]:
    """Insert `wrapper` before the program that each rank runs. With nested launchers, that is the innermost one's."""
    if not (launcher := launcher_of(command)):
        return [*wrapper, *command]
    start = _program_start(launcher, command)
    before, program = list(command[:start]), list(command[start:])
    if launcher == "torchrun" and program:
        return _wrap_torchrun(before, program, wrapper)
    several_programs = ":" in program
    if not program or several_programs or not shutil.which(program[0]):
        hint = f"Put the launcher first: {launcher} OPTIONS traceanalyze record -- PROGRAM"
        raise InputError(launcher, "cannot tell which program it starts", hint)
    return [*before, *wrap_ranks(program, wrapper)]


def _name_length(command: Sequence[str]) -> int:
    """Count the words that name the launcher: three for `python -m torch.distributed.run`, and otherwise one."""
    return 3 if list(command[1:3]) == ["-m", "torch.distributed.run"] else 1


def _program_start(launcher: str, command: Sequence[str]) -> int:
    place = _name_length(command)
    while place < len(command) and command[place].startswith("-"):
        place += 1 + _value_count(launcher, command[place], "".join(command[place + 1 : place + 2]))
    return place


def _value_count(launcher: str, option: str, next_word: str) -> int:
    """Count the words after the option that are its values."""
    name = _name(option)
    # A short option may hold its value, as in -N2 and -pgpu. For mpirun only digits count, since -np is a long option.
    is_short_with_value = re.fullmatch(r"-\w\d+" if launcher == "mpirun" else r"-\w.+", option)
    if option == "--" or "=" in option or is_short_with_value or name in _NO_VALUE[launcher].split():
        return 0
    if re.fullmatch(r"--?[A-Za-z][\w-]*(?:=.*)?", next_word):
        return 0  # another option follows, so this one is a switch that is not listed
    return 2 if name in _TWO_VALUES.get(launcher, "").split() and "=" not in next_word else 1  # -genv A 1, or A=1


def _name(option: str) -> str:
    return option.lstrip("-").replace("_", "-")


def _wrap_torchrun(before: list[str], script: list[str], wrapper: Sequence[str]) -> list[str]:
    """Make torchrun start the wrapper, and the wrapper start Python.

    torchrun normally starts Python itself, which leaves no place for a wrapper. So pass --no-python, and write out the
    Python command that torchrun would have run.
    """
    length = _name_length(before)
    torchrun, options = before[:length], before[length:]
    flags = {word: _name(word) for word in options if word.startswith("-")}
    if "no-python" in flags.values():
        return [*before, *wrapper, *script]
    as_module = ["-m"] if {"m", "module"} & set(flags.values()) else []
    kept = [word for word in options if flags.get(word) not in ("m", "module", "run-path", "")]
    python = os.environ.get("PYTHON_EXEC") or (torchrun[0] if length > 1 else _python_of(torchrun[0]))
    return [*torchrun, *kept, "--no-python", *wrapper, python, "-u", *as_module, *script]


def _python_of(torchrun: str) -> str:
    """Find the interpreter that torchrun runs in. It may be neither ours nor the first on PATH."""
    script = Path(shutil.which(torchrun) or torchrun)
    if script.is_file():
        with script.open("rb") as file:
            if shebang := re.fullmatch(rb"#!\s*(/\S*python[\d.]*)\s*", file.readline(4096)):
                return os.fsdecode(shebang[1])
    return shutil.which("python", path=script.resolve().parent) or "python"
