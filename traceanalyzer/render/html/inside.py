"""Builds a card for each leading kernel, with its launch shape, occupancy and counters."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from traceanalyzer import units
from traceanalyzer.measure.features.leading_kernels import LeadingKernel, leading_kernels
from traceanalyzer.measure.kernels.readings import BUSY_PARTS, readings
from traceanalyzer.names.authors import Author
from traceanalyzer.wording.inside_kernels import FROM_COUNTERS, LABELS, OCCUPANCY_LIMITS, limit_clause, value
from traceanalyzer.wording.kernel_flaws import describe_block

if TYPE_CHECKING:
    from traceanalyzer.wording.report import Report

_MOST_CARDS = 3
_WORTH_A_CARD = 0.05  # of the step


@dataclass(frozen=True)
class KernelCard:
    kernel: LeadingKernel  # with the launch shape that takes the most time
    share: float  # of the step, for all of its shapes
    limit: str | None  # a clause that follows its name
    busy: list[tuple[str, float]]
    facts: list[tuple[str, str]]
    findings: list[tuple[int, str]]  # the number and title of those about it


def kernel_cards(result: Report) -> list[KernelCard]:
    """Describe the leading kernels that have counters, or that the user can change and whose occupancy is known."""
    by_name: dict[int, list[LeadingKernel]] = {}
    for kernel in leading_kernels(result.scope):
        by_name.setdefault(kernel.code, []).append(kernel)
    cards = []
    for shapes in sorted(by_name.values(), key=lambda shapes: -sum(kernel.share for kernel in shapes)):
        kernel = next((kernel for kernel in shapes if kernel.launches.counters), shapes[0])
        is_own = kernel.author is not Author.LIBRARY and kernel.launches.occupancy
        share = sum(kernel.share for kernel in shapes)
        if share >= _WORTH_A_CARD and (kernel.launches.counters or is_own):
            cards.append(_card(result, kernel, share))
    return cards[:_MOST_CARDS]


def _card(result: Report, kernel: LeadingKernel, share: float) -> KernelCard:
    figures = readings(kernel.launches)
    return KernelCard(
        kernel,
        share,
        limit_clause(kernel.launches),
        [(LABELS[key], figures[key]) for key in BUSY_PARTS if key in figures and (key != "fp64" or figures[key])],
        _launch_facts(kernel) + [(LABELS[key], value(key, figures[key])) for key in FROM_COUNTERS if key in figures],
        [
            (number, finding.title)
            for number, finding in enumerate(result.findings, 1)
            if any(one.name == kernel.name for one in finding.kernels)
        ],
    )


def _launch_facts(kernel: LeadingKernel) -> list[tuple[str, str]]:
    launches, shape = kernel.launches, kernel.launches.shape
    facts = [("A launch takes", units.duration(kernel.mean_ns))]
    if shape.blocks and shape.threads:
        facts.append(("Grid", f"{units.plural(shape.blocks, 'block')} of {describe_block(shape)}"))
    if shape.registers and shape.shared_bytes is not None:
        shared = f", {units.size(shape.shared_bytes)} of shared memory per block" if shape.shared_bytes else ""
        facts.append(("Uses", f"{shape.registers} registers per thread{shared}"))
    if occupancy := launches.occupancy:
        limit = f", limited by {OCCUPANCY_LIMITS[occupancy.limit]}" if occupancy.limit else ""
        facts.append(("Occupancy", f"{units.percent(occupancy.share)}{limit}"))
    if launches.waves:
        facts.append(("Waves", f"{launches.waves:,.{2 if launches.waves < 10 else 0}f}"))
    return facts
