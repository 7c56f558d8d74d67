"""Patterns that mark a range, kernel, host function or GPU as having some role, such as warm-up or the backward pass.

Each role has one pattern, in one of the files `data/*_marks.toml`, so that all of the code agrees on it.
"""

import re
from collections.abc import Iterable, Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray

from traceanalyzer.names.forms import forms_of
from traceanalyzer.names.patterns import load

_DIGIT = re.compile("[0-9]")


def of_range(role: str) -> re.Pattern[str]:
    """Return the pattern to search for in the name of a range or an operator."""
    return _compiled("range_marks.toml", role)


def of_kernel(role: str) -> re.Pattern[str]:
    """Return the pattern to search for in a kernel's short name."""
    return _compiled("kernel_marks.toml", role)


def of_function(role: str) -> re.Pattern[str]:
    """Return the pattern to search for in the name of a CUDA call, an OS call or a function."""
    return _compiled("function_marks.toml", role)


def of_gpu(role: str) -> re.Pattern[str]:
    """Return the pattern to search for in a GPU's name."""
    return _compiled("gpu_marks.toml", role)


def found_in(names: Iterable[str], pattern: re.Pattern[str]) -> NDArray[np.bool_]:
    """Return the mask of the names that hold the pattern.

    Names that differ only in their digits share one search and its answer, unless the pattern itself has a digit.
    """
    if isinstance(names, Sequence) and not _DIGIT.search(pattern.pattern):  # so it cannot tell one digit from another
        forms = forms_of(names)
        return found_in(iter(forms.examples), pattern)[forms.of_name]
    return np.fromiter(map(bool, map(pattern.search, names)), bool)


def compile_all() -> None:
    """Compile the patterns for a trace's names now, and not each when it is first used."""
    for file_name in ("range_marks.toml", "kernel_marks.toml", "function_marks.toml"):
        for role in load(file_name):
            _compiled(file_name, role)


@cache
def _compiled(file_name: str, role: str) -> re.Pattern[str]:
    pattern = load(file_name)[role]
    return re.compile(pattern) if isinstance(pattern, str) else re.compile(pattern["any_case"], re.IGNORECASE)
