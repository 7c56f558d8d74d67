"""Reads figures back from a page's text.

It shares no code with the product's formatting, so that a test also catches a wrong unit, sign or rounding.
"""

import re

import pytest

_SCALES = {"%": 0.01, "×": 1, "ns": 1, "µs": 1e3, "ms": 1e6, "s": 1e9}
_NUMBER = r"[−+]?\d[\d,]*(?:\.\d+)?"
# The start of a range, as in "12–18%", takes the unit of its end.
_FIGURE = re.compile(rf"({_NUMBER})(?=(?:–{_NUMBER})? ?(%|×|[nµm]?s\b))")


def figures(text):
    """Return each time (in ns), percentage (as a fraction) and factor. It equals any value that rounds to it."""
    found = []
    for digits, unit in _FIGURE.findall(text.replace("95% interval", "interval")):
        value = float(digits.replace(",", "").replace("−", "-"))
        last_digit = 10 ** -len(digits.partition(".")[2])
        found.append(pytest.approx(value * _SCALES[unit], abs=0.5001 * last_digit * _SCALES[unit]))
    return found


def cells(page, table):
    """Return the text of each row's cells. A folded name gives its whole form."""
    return page.locator(f"{table} tbody tr").evaluate_all(
        "rows => rows.map(row => [...row.cells].map(cell => (cell.querySelector('code') ?? cell).textContent.trim()))"
    )
