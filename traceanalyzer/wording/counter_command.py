"""The command that collects the counters of the few kernels that matter, and how to hand its result back."""

import re

import numpy as np

from traceanalyzer.audience import advice
from traceanalyzer.capture_commands import NCU_ALL_KERNELS, NCU_OUTPUT, ncu_command
from traceanalyzer.measure.features.leading_kernels import LeadingKernel, leading_kernels
from traceanalyzer.measure.kernels.launches import launch_keys
from traceanalyzer.measure.scope import Scope, per_scope
from traceanalyzer.measure.timeline import buckets
from traceanalyzer.names import demangle
from traceanalyzer.names.authors import Author
from traceanalyzer.names.shortening import plain_name

_MOST_KERNELS = 3
_MATTERS = 0.1  # of the leading kernel's time
_MOST_LAUNCHES = 20  # the full set of counters runs each about 40 times
_WORD = re.compile(r"(?!void\b)\b[A-Za-z_]\w*", re.ASCII)


@per_scope
def counter_command(scope: Scope) -> str | None:
    """Return the command for the leading kernel and the user's own that come next, or None if there is none."""
    kernels = _worth_profiling(scope)
    # Nothing but plain words may reach a shell.
    words = list(dict.fromkeys(word for kernel in kernels if (word := _word(kernel.name))))
    if not words:
        return NCU_ALL_KERNELS if scope.trace.is_kernel_report else None
    if template := scope.stack.tools.profile_kernel:
        return template.format(kernel=words[0])
    skip, count = _window(scope, kernels, words)
    pattern = f"regex:{words[0]}" if len(words) == 1 else f'"regex:{"|".join(words)}"'
    return ncu_command(f"--kernel-name-base demangled -k {pattern} {f'-s {skip} ' if skip else ''}-c {count}")


def handing_back(scope: Scope) -> str:
    """Say what to do with the command's result."""
    if scope.trace.is_kernel_report:
        return advice(
            f"Run the command below, then `traceanalyze {NCU_OUTPUT}`.",
            to_sender=f"Run this, then upload {NCU_OUTPUT}.",
        )
    return advice(
        f"Run the command below, then `traceanalyze THIS_TRACE {NCU_OUTPUT}` to see each fix's gain for the job.",
        to_sender=f"Run this, then upload {NCU_OUTPUT} and this trace in one zip file.",
    )


def _worth_profiling(scope: Scope) -> list[LeadingKernel]:
    """Return each kernel with its costliest launch shape. A collective would hang under ncu, which runs it alone."""
    kernels = [
        kernel
        for kernel in leading_kernels(scope)
        if kernel.kind.category != buckets.COMMUNICATION and "sleep" not in kernel.kind.traits
    ]
    costliest = {kernel.code: kernel for kernel in reversed(kernels)}
    shares = dict.fromkeys(costliest, 0.0)
    for kernel in kernels:
        shares[kernel.code] += kernel.share
    by_share = sorted(costliest.values(), key=lambda kernel: (-shares[kernel.code], kernel.name))
    own = [
        kernel
        for kernel in by_share[1:]
        if kernel.author is not Author.LIBRARY and shares[kernel.code] >= _MATTERS * shares[by_share[0].code]
    ]
    return [*by_share[:1], *own][:_MOST_KERNELS]


def _word(name: str) -> str | None:
    """Return a word that the kernel's name holds in any profiler's spelling."""
    if name.startswith("["):  # our own stand-in, where the file gives no name
        return None
    words = _WORD.findall(plain_name(name)) or _WORD.findall(demangle(name))
    return max(words, key=len, default=None)


def _window(scope: Scope, kernels: list[LeadingKernel], words: list[str]) -> tuple[int, int]:
    """Return how many launches that match the words to skip, and how many to profile, to reach each kernel's shape.

    Counters are joined by launch shape, so the first launches will not do where the shape changes from one to the next.
    """
    ops = scope.ops
    if not scope.device:
        return 0, _MOST_LAUNCHES
    matches = np.array([any(word in name for word in words) for name in ops.names], bool)
    keys = launch_keys(ops, np.flatnonzero(matches[ops.name]))
    first = int(np.argmax(keys == kernels[0].key))
    skip = first if first >= _MOST_LAUNCHES else 0
    window = keys[skip : skip + _MOST_LAUNCHES]
    return skip, 1 + max(int(np.argmax(window == kernel.key)) for kernel in kernels)
