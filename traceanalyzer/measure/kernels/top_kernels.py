"""The kernels that take the most time in a scope."""

from dataclasses import dataclass

import numpy as np

from traceanalyzer.measure.profile import Profile
from traceanalyzer.names import short_name
from traceanalyzer.trace import Kind
from traceanalyzer.trace.tables import Mask


@dataclass(frozen=True)
class KernelShare:
    name: str
    short_name: str
    calls: float  # per step
    share: float  # of the step


def top_kernels(profile: Profile, ops: Mask, most: int = 5) -> tuple[KernelShare, ...]:
    """Return the kernels among these operations that take the most time in the judged steps."""
    table = profile.ops
    chosen = ops & profile.steady & (table.kind == Kind.KERNEL)
    calls, time_ns = (table.sum_by_name(profile.weighted(column), chosen) for column in (table.count, table.duration))
    largest = np.lexsort((profile.catalog.alphabetical, -time_ns))[:most]
    judged_ns = profile.step_count * max(profile.step_ns, 1)
    return tuple(
        KernelShare(
            name=table.names[code],
            short_name=short_name(table.names[code]),
            calls=float(calls[code] / profile.step_count),
            share=float(time_ns[code] / judged_ns),
        )
        for code in largest
        if calls[code]
    )
