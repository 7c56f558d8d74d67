"""Shares with a qualifier, worded so that the extremes read well: never "only 0%" or "0% at most"."""

from traceanalyzer.units import percent

_SMALLEST_SHOWN = 0.0005  # `percent` writes a smaller share as "<0.1%"
_ROUNDS_TO_NOTHING = 0.005


def only(share: float) -> str:
    """Return a small share that "of" can follow: "only 12%", "under 0.1%" or "none"."""
    if share <= 0:
        return "none"
    return "under 0.1%" if share < _SMALLEST_SHOWN else f"only {percent(share)}"


def at_most(saving: float) -> str:
    """Return an upper bound that can follow "would save": "12% at most" or "nothing"."""
    return "nothing" if saving < _ROUNDS_TO_NOTHING else f"{percent(saving)} at most"


def wider_cost(idle_share: float, cost_share: float) -> str:
    """Return a sentence on the whole cost of some calls, or nothing if it is about the idle time during them.

    The verdict quotes that idle time, so a finding gives the same figure first, and names a larger one as a cost.
    """
    if round(100 * cost_share) <= round(100 * idle_share) + 1:
        return ""
    return f" With the delays that they cause, the calls cost {percent(cost_share)}."
