"""Looks for signs of a smaller batch where the grids do not show one, since the main kernels' grids are fixed.

An optimization may shrink a copy or a few grids, and a capture may just be longer. But none of that speeds up the
kernels that it leaves alone. So such a sign counts if those kernels got faster too. Operators' shapes that are much
smaller need no such support.
"""

from collections.abc import Iterator, Sequence

from traceanalyzer.gate.align import work
from traceanalyzer.gate.align.work import INPUT, OUTPUT, Shared, agree
from traceanalyzer.gate.baseline.digest import Phase
from traceanalyzer.gate.remarks import Remark, remark

# These are judgements.
MANY_KERNELS = 3  # no optimization changes the threads of so many kernels by one factor
_SMALLER = 0.95  # a time or a size that keeps more of its value is unchanged
_MUCH_SMALLER = 0.8  # batches of varying length differ by less on average
_SAME_KERNELS = 0.9  # of the vote must go to kernels that run as often as before
_MANY_STEPS = 10  # with fewer, a multiple may be chance


def smaller_batch(old: Phase, new: Phase, rows: Sequence[Shared], steps_tell: bool) -> Remark | None:
    """Return the reading that a step holds less work, if the trace suggests it.

    `steps_tell` says whether the numbers of steps may be those of the same data.
    """
    kernels = [row for row in rows if not row.is_copy]
    same_input = any(row.category == INPUT and row.is_sized and agree(row.work, 1) for row in rows)
    as_often = sum(vote for row, vote in zip(kernels, work.votes(kernels), strict=True) if agree(row.calls, 1))
    if same_input or as_often < _SAME_KERNELS:
        return None
    unchanged = [row for row in kernels if agree(row.work, 1)]
    are_faster = bool(unchanged) and work.typical(unchanged, lambda row: row.after.ns / (row.before.ns or 1)) < _SMALLER

    factors = {"shapes": new.flops / old.flops} if old.flops and new.flops else {}
    if factors and agree(factors["shapes"], 1):
        return None
    if are_faster:
        factors |= dict(_sizes(old, new, kernels))
    smaller = {name: own for name, own in factors.items() if own < (_SMALLER if are_faster else _MUCH_SMALLER)}
    if smaller:
        factor = next(iter(smaller.values()))
        return remark("by-data", factor=factor, by=[name for name, own in smaller.items() if agree(own, factor)])

    # The last batch of the data may be a short one, which makes a step more or less.
    multiple = round(new.iterations / old.iterations)
    is_multiple = multiple > 1 and abs(new.iterations - multiple * old.iterations) <= 1
    if are_faster and steps_tell and is_multiple and old.iterations >= _MANY_STEPS:
        return remark("by-count", factor=1 / multiple, multiple=multiple)
    return None


def _sizes(old: Phase, new: Phase, kernels: Sequence[Shared]) -> Iterator[tuple[str, float]]:
    """Yield the factors by which several kernels' grids, and each kind of copy, changed for equally many calls."""
    shrunk = [row.work for row in kernels if agree(row.calls, 1) and row.work < _SMALLER]
    alike = max(([own for own in shrunk if agree(own, factor)] for factor in shrunk), key=len, default=[])
    if len(alike) >= MANY_KERNELS:
        yield "kernels", alike[0]
    for kind in (INPUT, OUTPUT, "dtod", "memset"):
        if kind in old.work and kind in new.work:
            before, after = (phase.work[kind].times(1 / max(phase.step_count, 1)) for phase in (old, new))
            if before.bytes and after.bytes and before.calls and after.calls and agree(after.calls / before.calls, 1):
                yield kind, after.bytes / before.bytes
