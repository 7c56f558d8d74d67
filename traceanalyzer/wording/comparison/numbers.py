"""Formats a comparison's numbers with enough digits to show a small change.

The cut-offs are values such as 99.95 because those already round up to the next power of ten.
"""

from traceanalyzer import units


def signed(fraction: float) -> str:
    """Format a change in percent, such as "+2.1%"."""
    digits = size(fraction)
    return digits if digits == "0%" else f"{'−' if fraction < 0 else '+'}{digits}"


def size(fraction: float) -> str:
    """Format a change in percent without its sign, with more decimals the smaller it is."""
    value = abs(fraction) * 100
    decimals = 0 if value >= 99.95 else 1 if value >= 0.995 else 2
    digits = f"{value:,.{decimals}f}"
    return "0%" if digits == "0.00" else f"{digits}%"


def longer(fraction: float) -> str:
    """Put a change into words, such as "2.1% longer"."""
    return "unchanged" if size(fraction) == "0%" else f"{size(fraction)} {'longer' if fraction > 0 else 'shorter'}"


def interval(bounds: tuple[float, float]) -> str:
    return f"{signed(bounds[0])} to {signed(bounds[1])}"


def threshold(fraction: float) -> str:
    """Format a threshold in percent, as the user wrote it."""
    return f"{round(fraction * 100, 6):g}%"


def precise(ns: float) -> str:
    """Format a time with four digits, so that a change of a part in a thousand shows."""
    for unit, scale in (("s", 1e9), ("ms", 1e6), ("µs", 1e3)):
        if ns >= scale * 0.99995:
            value = ns / scale
            decimals = 3 if value < 9.9995 else 2 if value < 99.995 else 1
            return f"{value:,.{decimals}f} {unit}"
    return units.duration(ns)


def delta(ns: float) -> str:
    """Format a difference in time, with its sign."""
    sign = "−" if ns < 0 else "+" if ns else ""
    return f"{sign}{units.duration(abs(ns))}"
