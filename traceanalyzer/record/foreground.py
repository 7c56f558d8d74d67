"""Runs a command with our standard input and output. We survive a Ctrl-C, so that nsys can finish its report."""

import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from traceanalyzer.errors import InputError

_PASSED_ON = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT") if hasattr(signal, name)]


@dataclass(frozen=True)
class Exit:
    code: int  # as a shell reports it: 128 plus the signal's number if the command was killed
    interrupted: bool


def run_in_foreground(command: Sequence[str], environment: Mapping[str, str] | None = None) -> Exit:
    """Run the command to its end, and forward the signals that we receive.

    The command gets a session of its own. Otherwise a signal to our process group would reach it twice: once directly,
    and once from us.
    """
    received: list[int] = []
    process: subprocess.Popen[bytes] | None = None

    def pass_on(number: int, _: object) -> None:
        received.append(number)
        if process and sys.platform != "win32":  # on Windows, the console signals every process itself
            process.send_signal(number)

    # Leave ignored signals ignored, so that nohup still works.
    before = {n: signal.signal(n, pass_on) for n in _PASSED_ON if signal.getsignal(n) != signal.SIG_IGN}
    try:
        # Pass open file descriptors on, because MPICH's ranks reach their launcher through one.
        process = subprocess.Popen(command, env=environment, start_new_session=True, close_fds=False)
        if received:  # a signal arrived before there was a process to forward it to
            process.terminate()
        code = process.wait()
    except OSError as error:
        raise InputError(command[0], f"cannot be started ({error.strerror})") from error
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
    if received and code:  # torchrun answers Ctrl-C with 1, as if the job had failed
        code = -received[0]
    return Exit(128 - code if code < 0 else code, bool(received))
