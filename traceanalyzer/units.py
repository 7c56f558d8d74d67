"""Numbers as people read them. Values stay exact until they reach these functions."""

from collections.abc import Sequence


def _three_digits(value: float) -> str:
    size = abs(value)
    return f"{value:,.0f}" if size >= 99.95 else f"{value:.1f}" if size >= 9.995 else f"{value:.2f}"


def duration(ns: float) -> str:
    for unit, scale in (("s", 1e9), ("ms", 1e6), ("µs", 1e3)):
        if abs(ns) >= scale * 0.9995:
            return f"{_three_digits(ns / scale)} {unit}"
    return f"{ns:.0f} ns"


def size(nbytes: float) -> str:
    for unit, scale in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if abs(nbytes) >= scale * 0.9995:
            return f"{_three_digits(nbytes / scale)} {unit}"
    return f"{nbytes:.0f} B"


def flop_rate(flops_per_s: float) -> str:
    unit, scale = ("TFLOP/s", 1e12) if flops_per_s >= 0.9995e12 else ("GFLOP/s", 1e9)
    return f"{_three_digits(flops_per_s / scale)} {unit}"


def percent(fraction: float) -> str:
    """Whole percent, with a decimal where rounding would hide a small part or claim the whole."""
    value = fraction * 100
    if 0 < abs(value) < 0.05:
        return "<0.1%"
    return f"{value:.1f}%" if 0 < abs(value) < 9.95 or 99.5 <= abs(value) < 99.95 else f"{value:.0f}%"


def plural(count: float, noun: str, many: str = "") -> str:
    """A count with its noun; a mean count keeps one decimal while it is small."""
    number = f"{count:,.0f}" if count >= 10 or abs(count - round(count)) < 0.05 else f"{count:.1f}"
    return f"{number} {noun if number == '1' else many or noun + 's'}"


def capitalized(text: str) -> str:
    """Begin a text with a capital. `str.capitalize` would also lower the rest, such as "GPU"."""
    return text[:1].upper() + text[1:]


def times(count: float) -> str:
    text = plural(count, "time")
    return {"1 time": "once", "2 times": "twice"}.get(text, text)


def listed(items: Sequence[object], most: int = 4) -> str:
    """Such as "a, b and 3 more"."""
    shown = [str(item) for item in items[:most]] + [f"{len(items) - most:,} more"] * (len(items) > most)
    return ", ".join(shown[:-1]) + " and " + shown[-1] if len(shown) > 1 else "".join(shown)


def between(low: str, high: str) -> str:
    """Two formatted values as a range, with a shared unit written once: 3–5%, 1.2–4.0 ms."""
    if low == high:
        return high
    for unit in ("%", "×", " " + high.rpartition(" ")[2]):
        if low.endswith(unit) and high.endswith(unit):
            return f"{low.removesuffix(unit)}–{high}"
    return f"0–{high}" if low == "0 ns" else f"{low} – {high}"
