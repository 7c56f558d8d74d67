"""What a recorded name is in the user's program, and how it is shown."""

import sys
from collections.abc import Container, Iterator, Sequence
from typing import Literal, NamedTuple

from traceanalyzer.names import marks
from traceanalyzer.names.ranges import names_a_step
from traceanalyzer.trace.tables import Mask

RegionKind = Literal["range", "module", "operator", "line", "none"]


class Label(NamedTuple):
    """The kind and name of a region. A `line` is a Python function, named by the file and line where it begins."""

    kind: RegionKind
    name: str
    is_library: bool = False  # a library's function or range, or one of torch.nn's own layers


OUTSIDE = Label("none", "(no region)")
BACKWARD = Label("range", "backward")


def of_ranges(names: Sequence[str], with_arguments: Container[str]) -> Iterator[Label | None]:
    """Yield the labels of NVTX ranges, annotations and operators. The profiler's own ranges have none."""
    roles = ("profilers_own", "profiler_step", "operator", "library_range")
    found = (marks.found_in(names, marks.of_range(role)).tolist() for role in roles)
    for name, is_profilers, is_step, is_operator, is_library in zip(names, *found, strict=True):
        if is_profilers:
            yield None
        elif is_step:
            yield Label("range", "ProfilerStep")
        elif is_operator or name in with_arguments:
            yield Label("operator", marks.of_range("evaluates_node").sub("", name))
        else:
            yield Label("range", name, is_library)


def of_frame(name: str) -> Label | None:
    """Return the label of a Python function or module, with no folder of the user's.

    Built-ins and plumbing have none.
    """
    if module := marks.of_function("module").search(name):
        return Label("module", module[1], bool(marks.of_function("library_layer").search(module[1])))
    function = marks.of_function("python").search(name)
    if not function or marks.of_function("without_file").search(name):
        return None
    recorded = function[1].replace("\\", "/")
    path = marks.of_function("install_folder").sub("", recorded)
    if marks.of_function("plumbing_file").search(path):
        return None
    package = path.partition("/")[0].removesuffix(".py")
    is_generated = bool(marks.of_function("generated_file").search(path))
    is_known = package in sys.stdlib_module_names or bool(marks.of_function("library_package").search(package))
    is_library = path != recorded or is_generated or is_known
    *folders, file = path.split("/")
    if is_library and folders and not is_generated:
        # A user's folder may be named like a package, as `datasets` and `code` are, so those below it go too.
        file = f"{package}/{'…/' * (len(folders) > 1)}{file}"
    return Label("line", f"{file}({function[2]}): {function[3]}", is_library)


def is_of_kind(kind: RegionKind, label: Label) -> bool:
    return label.kind == kind


def are_backward_nodes(names: Sequence[str]) -> Mask:
    """Return which names are of the ranges in which autograd computes a gradient."""
    return marks.found_in(names, marks.of_range("backward_node"))


def compute_gradients(names: Sequence[str]) -> Mask:
    """Return which names are of autograd's nodes, with the unnumbered names of older or custom ones."""
    return are_backward_nodes(names) | marks.found_in(names, marks.of_range("unnumbered_node"))


def may_name_module(label: Label) -> bool:
    """Return whether a range may stand for a part of the model, and so for that part's gradients too."""
    return label.kind == "range" and not (label.is_library or _names_forward(label.name) or names_a_step(label.name))


def names_backward_pass(label: Label) -> bool:
    """Return whether a range says that it holds the backward pass and nothing else."""
    if label.kind != "range" or not marks.of_range("backward_pass").search(label.name):
        return False
    return not _names_forward(label.name)


def _names_forward(name: str) -> bool:
    return bool(marks.of_range("forward_pass").search(name))
