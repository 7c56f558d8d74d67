"""Lays out the program's regions as the boxes of a flame graph, with their kernels below them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import TYPE_CHECKING

import numpy as np

from traceanalyzer.measure.explain.kernel import KernelFigures
from traceanalyzer.measure.explain.parts import KernelTime, largest
from traceanalyzer.measure.explain.region import RegionFigures, kernels_by_region
from traceanalyzer.render.privacy import scrub
from traceanalyzer.wording.explain.kernel import kernel_text
from traceanalyzer.wording.explain.region import region_text

if TYPE_CHECKING:
    from traceanalyzer.measure.program.regions import Region
    from traceanalyzer.measure.scope import Scope
    from traceanalyzer.wording.report import Report

_BOXES = 1000
_KERNEL_BOXES = 400
_KERNELS_IN_REGION = 20
_LEAST_KERNEL = 0.001  # of the width
_PASSES_ON = 0.97  # a judgement: hide a function that spends this much of its time in one child


@dataclass(frozen=True)
class Box:
    """`left` and `width` are parts of the whole graph's width. Times and launches are per step."""

    kind: str  # a region's, or "kernel"
    name: str
    gpu_ns: int
    idle_ns: int | None
    launches: float
    explanation: str  # what `explain` says of this region, or of this kernel wherever it runs
    depth: int
    left: float
    width: float
    example_ns: tuple[int, int] | None  # on the timeline


def flame_boxes(result: Report, room: float) -> list[Box]:
    """List the boxes, each parent before its children. Within a region, subregions come first and then kernels."""
    scope, regions, times = result.scope, result.regions, result.scope.region_times
    total_ns = sum(region.total_ns for region in regions if region.parent is None)
    if not times or not total_ns:
        return []
    start, end = (column - scope.measured.origin_ns for column in times.examples())
    children = _shown_children(regions, max(int(_BOXES * room), 1))
    kernels = _own_kernels(scope, regions, children, int(_KERNEL_BOXES * room), _LEAST_KERNEL * total_ns)
    skipped, boxes, of_kernel = _passing_on(regions), [], cache(partial(_kernel_text, scope))

    def add(index: int, depth: int, left: float) -> None:
        region = regions[index]
        if index not in skipped:
            text = "" if region.kind == "none" else region_text(RegionFigures(scope, np.array([region.node])), scrub)
            facts = region.kind, region.name, region.gpu_ns, region.idle_ns, region.launches, text
            example = int(start[region.node]), int(end[region.node])
            width = region.total_ns / total_ns
            boxes.append(Box(*facts, depth, left, width, example if example[0] < example[1] else None))
            depth += 1
        for child in children.get(index, ()):
            add(child, depth, left)
            left += regions[child].total_ns / total_ns
        for code, kernel in kernels.get(index, ()):
            width, figures = kernel.total_ns / total_ns, (kernel.total_ns, None, kernel.calls)
            boxes.append(Box("kernel", kernel.short_name, *figures, of_kernel(code), depth, left, width, None))
            left += width

    left = 0.0
    for root in children[None]:
        add(root, 0, left)
        left += regions[root].total_ns / total_ns
    return boxes


def _shown_children(regions: Sequence[Region], most: int) -> dict[int | None, list[int]]:
    """Group the largest regions by their parents."""
    least_ns = sorted((region.total_ns for region in regions), reverse=True)[:most][-1]
    children: dict[int | None, list[int]] = {}
    for index, region in enumerate(regions):
        if region.total_ns >= least_ns:
            children.setdefault(region.parent, []).append(index)
    return children


def _own_kernels(
    scope: Scope, regions: Sequence[Region], children: dict[int | None, list[int]], most: int, least_ns: float
) -> dict[int, list[tuple[int, KernelTime]]]:
    """Find the largest kernels that lie in a region but in none of its shown children, each with its name's code."""
    found = []
    for index in (index for siblings in children.values() for index in siblings):
        region = regions[index]
        below = children[None] if region.kind == "none" else children.get(index, [])
        without = np.array([regions[child].node for child in below if child != index], np.int64)
        sums = kernels_by_region(scope).within(np.array([region.node]), without)
        codes = largest(sums.time_ns * (sums.time_ns >= least_ns), _KERNELS_IN_REGION)
        found += [(index, code, sums.row(scope, code)) for code in codes]
    by_region: dict[int, list[tuple[int, KernelTime]]] = {}
    for index, code, kernel in sorted(found, key=lambda entry: -entry[2].total_ns)[:most]:
        by_region.setdefault(index, []).append((code, kernel))
    return by_region


def _kernel_text(scope: Scope, code: int) -> str:
    return kernel_text(KernelFigures(scope, np.arange(len(scope.ops.names)) == code))


def _passing_on(regions: Sequence[Region]) -> set[int]:
    """Find the functions that only call another function, range or module. The graph leaves them out."""
    largest_ns: Counter[int | None] = Counter()
    for region in regions:
        if region.kind != "operator":
            largest_ns[region.parent] = max(largest_ns[region.parent], region.total_ns)
    return {
        index
        for index, region in enumerate(regions)
        if region.kind == "line" and largest_ns[index] >= _PASSES_ON * region.total_ns
    }
