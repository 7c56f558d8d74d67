"""Says what a region of the program costs, and what it is made of."""

from collections.abc import Sequence

import numpy as np

from traceanalyzer.engine.checks import Finding
from traceanalyzer.measure.explain.parts import largest
from traceanalyzer.measure.explain.region import RegionFigures
from traceanalyzer.trace.tables import Floats
from traceanalyzer.units import capitalized, duration, listed, percent, plural
from traceanalyzer.wording import regions
from traceanalyzer.wording.explain import answer
from traceanalyzer.wording.explain.answer import Answer

_NOTABLY_IDLE = 0.02  # of its time
_MOST_LAYERS = 24  # about four lines
_LONGEST_LAYERS = 6
_ROWS = 5
_NOUNS = {"line": "function"}


def subject(region: RegionFigures, scrub: regions.Scrub = str) -> str:
    """Such as "the module Attention", or for several names "3 regions (a, b and c)"."""
    names = [answer.cut(scrub(label.name)) for label in region.labels]
    if len(names) > 1:
        return f"{len(names):,} regions ({listed(names, 2)})"
    return f"the {_NOUNS.get(region.labels[0].kind, region.labels[0].kind)} {names[0]}"


def region_text(region: RegionFigures, scrub: regions.Scrub = str) -> str:
    who, idle_ns = subject(region, scrub), region.idle_ns or 0
    takes = "take" if len(region.labels) > 1 else "takes"
    text = f"{capitalized(who)} {takes} {answer.part_of_step(region.scope, region.span_ns)}"
    launches = plural(region.launches, "launch", "launches")
    if not region.launches:
        return f"{text}, in which the GPU is idle."
    if idle_ns >= _NOTABLY_IDLE * region.span_ns:
        text += f": {duration(region.gpu_ns)} on the GPU in {launches}, and {duration(idle_ns)} idle."
    else:
        text += f", in {launches}."
    if kernel := region.largest_kernel:
        share = percent(kernel.total_ns / max(region.span_ns, 1))
        text += f" The largest kernel is {kernel.short_name}, with {share} of that time."
    return text


def explain_region(region: RegionFigures, findings: Sequence[Finding]) -> Answer:
    scope, layers_ns, backward_ns = region.scope, region.layers_ns, region.backward_ns
    kernels, children = region.kernel_sums.largest(scope), region.children
    is_in_both = 0 < backward_ns < region.span_ns
    own = [
        finding
        for finding in findings
        if any(map(region.holds_place, finding.where))
        or any(region.holds_kernel(it.name) for it in finding.kernels[:1])
    ]
    details = {
        "Passes": f"{duration(region.span_ns - backward_ns)} forward, {duration(backward_ns)} backward" * is_in_both,
        "Rate": regions.rate(region.efficiency),
        "Calls": None if layers_ns is None else _layers(layers_ns, is_in_both),
        "Findings": answer.findings(own, scope),
    }
    return Answer(
        region_text(region),
        region.span_ns,
        region.breakdown,
        kernels,
        children,
        answer.known(details),
        [answer.kernel_table(kernels[:_ROWS], region.span_ns), answer.region_table("Inside it", children[:_ROWS])],
        phase=scope.phase.title if scope.phase else None,
        layers_ns=None if layers_ns is None else [round(ns) for ns in layers_ns.tolist()],
    )


def _layers(layers_ns: Floats, forward_only: bool) -> str:
    calls = f"{len(layers_ns)} {'forward ' * forward_only}calls"
    if len(layers_ns) <= _MOST_LAYERS:
        each = ", ".join(f"#{number} {duration(ns)}" for number, ns in enumerate(layers_ns.tolist(), 1))
        return f"the GPU times of its {calls} differ: {each}"
    longest = ", ".join(f"#{at + 1} {duration(layers_ns[at])}" for at in largest(layers_ns, _LONGEST_LAYERS))
    return f"its {calls} take {duration(float(np.median(layers_ns)))} of GPU time at the median; the longest: {longest}"
