"""Assembles the commands, and turns every way of ending into its exit code."""

import gc
import os
import pkgutil
import signal
import sys
import traceback
from collections.abc import Sequence
from importlib import import_module
from typing import Annotated, NoReturn

import typer
from typer.core import TyperGroup

from traceanalyzer.capture_commands import SHORTER_CAPTURE
from traceanalyzer.cli import commands
from traceanalyzer.cli.allocator import reuse_freed_memory
from traceanalyzer.cli.console import complain
from traceanalyzer.cli.help import Command
from traceanalyzer.cli.streams import guard_standard_streams
from traceanalyzer.errors import InputError, is_out_of_memory
from traceanalyzer.version import __version__

BAD_INPUT, OUR_FAULT, INTERRUPTED, BROKEN_PIPE = 2, 70, 130, 141


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"traceanalyze {__version__}")
        raise typer.Exit


def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Tells you why your GPU job is slow, what to change, and how much that would gain.

    `traceanalyze FILE...` is short for `traceanalyze report FILE...`.

    Exit codes: 0 success; 1 a regression, a broken budget, or a finding as severe as --fail-on; 2 bad input or usage;
    3 an inconclusive comparison or an unchecked budget; 70 a bug in traceanalyze.
    """


def build_app() -> TyperGroup:
    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    app.callback()(_options)
    modules = {
        found.name: import_module(f"{commands.__name__}.{found.name}")
        for found in pkgutil.iter_modules(commands.__path__)
    }
    for name in sorted(modules, key=lambda name: modules[name].ORDER):
        command = modules[name].command
        summary = command.__doc__.partition("\n")[0]  # whole, where Typer would cut it
        context = getattr(modules[name], "CONTEXT", None)
        app.command(name.replace("_", "-"), cls=Command, short_help=summary, context_settings=context)(command)
    return typer.main.get_group(app)


def run(arguments: Sequence[str]) -> int:
    try:
        app = build_app()
        known = {*app.commands, "-h", "--help", "--version"}
        words = [*(["report"] if arguments and arguments[0] not in known else []), *arguments]
        # Calling the app would end an EOFError or a broken pipe with 1, which is our code for a regression.
        with app.make_context("traceanalyze", words) as context:
            app.invoke(context)
    except typer.Exit as exit:
        return exit.exit_code
    except typer.TyperException as error:
        error.show()  # type: ignore[attr-defined]  # Typer keeps the class of its usage errors private
        return error.exit_code
    except SystemExit as exit:
        return int(exit.code or 0)
    except InputError as error:
        complain("Error", str(error))
        return BAD_INPUT
    except KeyboardInterrupt:
        return INTERRUPTED
    except Exception as error:
        if is_out_of_memory(error):
            complain("Error", f"there is not enough memory for this trace. {SHORTER_CAPTURE}")
            return BAD_INPUT
        traceback.print_exc()
        complain("Error", "This is a fault in traceanalyze, not in your file. Please report it with the lines above.")
        return OUR_FAULT
    return 0


def _after_lost_output(error: OSError, code: int) -> int:
    """The exit code when the result could not be printed. A command's own failure, such as a regression, stays."""
    if isinstance(error, BrokenPipeError):  # as with `| head`, which is no news to the user
        return BROKEN_PIPE
    complain("Error", f"standard output cannot be written ({error.strerror or error}).")
    return code or BAD_INPUT


def _interrupt(*_: object) -> NoReturn:
    raise KeyboardInterrupt


def _end_in_good_order_on_signals() -> None:
    """Treat a cancelled CI job and a closed terminal like Ctrl-C, so that temporary files are removed."""
    signal.signal(signal.SIGTERM, _interrupt)
    if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup ignores it
        # Passed on as SIGTERM, since the server has a handler of its own for that.
        signal.signal(signal.SIGHUP, lambda *_: signal.raise_signal(signal.SIGTERM))


def main() -> NoReturn:
    if sys.argv[1:2] != ["record"]:  # a recorded program must not inherit these
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # we multiply no matrices, and its threads are slow to start
        os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")  # its own allocator would keep a second heap
    reuse_freed_memory()
    gc.set_threshold(500_000)  # imports and tables of many small rows would set the collector off again and again
    _end_in_good_order_on_signals()
    output = guard_standard_streams()
    code = run(sys.argv[1:])
    sys.stdout.flush()
    if output and output.error:
        code = _after_lost_output(output.error, code)
    gc.freeze()  # spares a last pass over everything at exit
    sys.exit(code)
