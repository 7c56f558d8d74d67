"""Sentences about where in the program the time goes, and how near it comes to the GPU's limit."""

from collections.abc import Callable, Sequence
from itertools import chain

from traceanalyzer import units
from traceanalyzer.capture_commands import RECORD_DETAIL
from traceanalyzer.measure.program.operators import Efficiency, Shapes
from traceanalyzer.measure.program.regions import Place, Region
from traceanalyzer.measure.scope import Scope
from traceanalyzer.names import marks
from traceanalyzer.names.operators import operator_name
from traceanalyzer.names.ranges import names_a_step
from traceanalyzer.names.tools import profiler_named

Scrub = Callable[[str], str]
"""Takes personal folders out of a name. It must see the name whole, before any cut."""

# These are judgements of what fits a line and is worth reading.
_WRAPPER = 0.9  # a region with this much of the time only wraps the parts
_LEAST_PART = 0.03
_LEAST_OUTSIDE = 0.2
_MOST_PARTS = 4
_LINE_LENGTH = 100
_NAME_LENGTH = 40
_PLACE_LENGTH = 120
_NOTABLY_IDLE = 0.3  # of a region's time
_MOSTLY = 0.75
_MUCH = 0.4  # of the time, for the parts together
_ALL = 0.95
_LEAST_COVERED = 0.5  # of GPU time; with less counted, the job's rate says little
_WELL_COVERED = 0.9


def place(found: Place, scrub: Scrub) -> str:
    """Name a place in the program, such as "the module Attention (86% of that time)"."""
    share = "" if found.share >= _ALL else f" ({units.percent(found.share)} of that time)"
    return place_name(found, scrub) + share


def where(places: Sequence[Place], scrub: Scrub) -> str:
    """Return a sentence on a finding's main place, such as " Where: 86% in the module Attention.", or nothing."""
    if not places:
        return ""
    share = "" if places[0].share >= _ALL else f"{units.percent(places[0].share)} in "
    return f" Where: {share}{place_name(places[0], scrub)}."


def place_name(found: Place, scrub: Scrub) -> str:
    """Name a place without its share, such as "the module Attention"."""
    noun = "" if found.kind == "line" else f"the {found.kind} "
    return f"{noun}{_cut(scrub(_plain(found.name)), _PLACE_LENGTH)}"


def parts(regions: Sequence[Region], per: str, scrub: Scrub, length: int = _LINE_LENGTH) -> str | None:
    """List the largest regions that fit in `length`, or return None if they say nothing.

    An example is "per step, by range: forward 10.5 ms, backward 25.7 ms".
    """
    roots = [region for region in regions if region.parent is None]
    total_ns = sum(region.total_ns for region in roots)
    within, level = _first_division(regions)
    level = [region for region in level if region.total_ns >= _LEAST_PART * total_ns]
    if not _tells_where(level, roots) or _short(level[0], scrub).endswith("…"):
        return None
    if outside := [it for it in roots if it.kind == "none" and it.total_ns >= _LEAST_OUTSIDE * total_ns]:
        within, level = None, sorted([*level, *outside], key=lambda region: -region.total_ns)
    unit = ["per step"] if per else []
    if within:
        heading = [*unit, f"in {_short(within, scrub)}"]
    else:
        heading = [*unit, "by range"] if all(region.kind == "range" for region in level) else unit
    prefix, short_prefix = (f"{', '.join(words)}: " if words else "" for words in (heading, unit))
    # Operators alone do not say where they run, so their module's name is worth more than a further part.
    is_needed = within and within.kind == "module" and level[0].kind != "module"
    forms = ((prefix, True), (prefix, False), (prefix if is_needed else short_prefix, False))
    lines = [
        f"{before}{_listed(level[:most], scrub, in_full)}"
        for most in range(_MOST_PARTS, 0, -1)
        for before, in_full in forms
    ]
    return next((line for line in lines if len(line) <= length), lines[-1])


def _tells_where(level: list[Region], roots: list[Region]) -> bool:
    """Return whether these parts hold much of the time, and are neither a library's internals nor one big range."""
    if all(region.is_library and region.kind != "module" for region in level):
        return False
    total_ns, gpu_ns = sum(root.total_ns for root in roots), sum(root.gpu_ns for root in roots)
    if len(level) == 1 and level[0].kind == "range" and level[0].gpu_ns >= _WRAPPER * gpu_ns > 0:
        return False
    return sum(it.total_ns for it in level) >= _MUCH * total_ns or sum(it.gpu_ns for it in level) > _MUCH * gpu_ns


def _first_division(regions: Sequence[Region]) -> tuple[Region | None, list[Region]]:
    """The user's module or function in which the time first divides, and the parts, the largest first."""
    total_ns = sum(region.total_ns for region in regions if region.parent is None and region.kind != "none")
    large: dict[int | None, list[int]] = {}
    for index, region in enumerate(regions):
        if region.kind != "none" and region.total_ns >= _LEAST_PART * total_ns:
            large.setdefault(region.parent, []).append(index)

    def inside(index: int) -> list[int]:
        """A step's range stands for its parts, also beside the work of other threads."""
        return list(chain(*map(inside, large[index]))) if _is_step(regions[index]) and index in large else [index]

    def largest_first(parent: int | None) -> list[int]:
        return sorted(chain(*map(inside, large.get(parent, []))), key=lambda index: -regions[index].total_ns)

    level, within = largest_first(None), None
    while level and level[0] in large and (top := regions[level[0]]).kind != "operator":
        if len(level) > 1 and top.total_ns < _WRAPPER * total_ns:
            break
        own_ns = top.gpu_ns - sum(region.gpu_ns for region in regions if region.parent == level[0])
        if own_ns > top.total_ns / 2:  # it launches the work itself, as a graph's replay does
            break
        level = largest_first(level[0])
        within = top if top.kind in ("module", "line") and not top.is_library else within
    # A step, or a loop around some of the steps, is no part of one.
    loops = {region.parent for region in regions if _is_step(region)}
    return within, [regions[index] for index in level if index not in loops and not _is_step(regions[index])]


def _is_step(region: Region) -> bool:
    return region.kind == "range" and names_a_step(region.name)


def _listed(regions: list[Region], scrub: Scrub, in_full: bool) -> str:
    """List the regions with their times, in the order in which the program runs them."""
    texts = []
    idle_leads = sum(region.idle_ns or 0 for region in regions) > sum(region.gpu_ns for region in regions)
    has_idle = any(suffix for region in regions for _, suffix in _times(region, in_full, idle_leads))
    busy = " busy" if has_idle else ""  # beside an idle time, a bare figure would be ambiguous
    for region in sorted(regions, key=lambda region: (region.kind == "none", region.first_ns)):
        figures = (units.duration(ns) + (suffix or busy) for ns, suffix in _times(region, in_full, idle_leads))
        name = _short(region, scrub)
        shown = name if in_full else marks.of_range("needless_namespace").sub("", name)
        texts.append(f"{shown} {' + '.join(figures)}")
    return ", ".join(texts)


def _times(region: Region, in_full: bool, idle_leads: bool) -> list[tuple[int, str]]:
    """Return a region's GPU time and idle time if both matter and there is room, or else the more telling one."""
    idle_ns, total_ns = region.idle_ns or 0, region.total_ns
    working, idle = (region.gpu_ns, ""), (idle_ns, " idle")
    if in_full and idle_ns >= _NOTABLY_IDLE * total_ns and region.gpu_ns >= (1 - _MOSTLY) * total_ns:
        return [(region.gpu_ns, " busy"), idle]
    if max(idle_ns, region.gpu_ns) >= _MOSTLY * total_ns:
        return [max(working, idle)]
    return [idle if idle_leads else working]


def _short(region: Region, scrub: Scrub) -> str:
    if region.kind == "none":
        return "elsewhere"
    name = region.name.rpartition("/")[2] if region.kind == "line" else _plain(region.name)
    return _cut(scrub(name), _NAME_LENGTH)


def _plain(name: str) -> str:
    return marks.of_range("decoration").sub("", name) or name


def _cut(name: str, length: int) -> str:
    return name if len(name) <= length else name[: length - 1] + "…"


def rate(efficiency: Efficiency | None) -> str | None:
    """Give the rate against the peak that limits the matrix work, where enough of the work is counted."""
    if not efficiency or not efficiency.flops_per_s or efficiency.covered < _LEAST_COVERED:
        return None
    peak = "" if efficiency.of_peak is None else f", {units.percent(efficiency.of_peak)} of peak"
    counted = f"based on {units.percent(efficiency.covered)} of GPU time"
    at_least = "at least " if efficiency.covered < _WELL_COVERED else ""
    if efficiency.products_of_bandwidth and efficiency.bytes_per_s and efficiency.of_bandwidth:
        return (
            f"{at_least}{units.size(efficiency.bytes_per_s)}/s, {units.percent(efficiency.of_bandwidth)} of memory "
            f"bandwidth ({units.percent(efficiency.products_of_bandwidth)} in matmuls), {counted}"
        )
    return f"{at_least}{units.flop_rate(efficiency.flops_per_s)} of matrix work{peak}, {counted}"


def shapes(sizes: Shapes | None) -> str:
    """Such as "8×256, 256×512"."""
    return ", ".join("×".join(map(str, shape)) for shape in sizes or ())


def capture_hint(scope: Scope) -> str | None:
    """Name the option that records the regions or shapes that this capture lacks."""
    if not scope.device or not scope.has_kernels:
        return None
    # Work that a CUDA graph replays has no operators, and recording shapes once more would not change that.
    has_shapes = any(operator_name(text) != text for text in scope.trace.operators.names)
    profiler = profiler_named(scope.trace.capture.profiler)
    if profiler.stacks_option and profiler.shapes_option:
        lacking = {} if len(scope.trace.frames) else {profiler.stacks_option: "source lines"}
        lacking |= {} if has_shapes else {profiler.shapes_option: "FLOP rates"}
        wanted, options = " and ".join(lacking.values()), " and ".join(lacking)
        return f"To see {wanted}, give the profiler {options}." if lacking else None
    tools = scope.stack.tools
    if scope.framework == "pytorch" and not has_shapes:
        wanted = "FLOP rates" if scope.operators else "modules and FLOP rates"
        return f"To see {wanted}, run `{tools.record(RECORD_DETAIL)}`."
    if scope.regions:
        return None
    if scope.lane.launched.any():
        return f"To see where in the program the time goes, put {tools.ranges} around its parts."
    return f"To see where the time goes, add {tools.ranges} and run `{tools.record()}`."
