"""Adds up the whole-file tables of many files, one file at a time and with the same result in any order."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from traceanalyzer.measure.kernels.totals import CallRow, CategoryRow, CopyRow, KernelRow, Tables, Totals, by_category


def _both(combine: Callable[[int, int], int], one: int | None, other: int | None) -> Any:
    """Combine two values. Returns None if either is unknown."""
    return None if one is None or other is None else combine(one, other)


@dataclass
class Tally:
    """The running sum of the files' tables."""

    _totals: list[Totals] = field(default_factory=list)
    _kernels: dict[str, KernelRow] = field(default_factory=dict)
    _squares: dict[str, int | None] = field(default_factory=dict)  # of durations; integers add up in any order
    _copies: dict[tuple[str, str | None], CopyRow] = field(default_factory=dict)
    _calls: dict[str, CallRow] = field(default_factory=dict)

    def add(self, tables: Tables) -> None:
        self._totals.append(tables.totals)
        for row in tables.kernels:
            self._add_kernel(row)
        for copy in tables.copies:
            old = self._copies.get((copy.kind, copy.memory), replace(copy, calls=0, total_ns=0, bytes=0))
            size = _both(int.__add__, old.bytes, copy.bytes)
            self._copies[copy.kind, copy.memory] = CopyRow(
                copy.kind, copy.memory, old.calls + copy.calls, old.total_ns + copy.total_ns, size
            )
        for call in tables.calls:
            known = self._calls.get(call.name, CallRow(call.name, 0, 0))
            self._calls[call.name] = CallRow(call.name, known.calls + call.calls, known.total_ns + call.total_ns)

    def _add_kernel(self, row: KernelRow) -> None:
        squares = None if row.stdev_ns is None else row.stdev_ns**2 * (row.calls - 1) + row.total_ns**2 // row.calls
        self._squares[row.name] = _both(int.__add__, self._squares.get(row.name, 0), squares)
        if old := self._kernels.get(row.name):
            row = replace(
                row,
                calls=old.calls + row.calls,
                total_ns=old.total_ns + row.total_ns,
                min_ns=_both(min, old.min_ns, row.min_ns),
                max_ns=_both(max, old.max_ns, row.max_ns),
                launches=max(old.launches, row.launches, key=lambda one: (one.total_ns if one else -1, str(one))),
            )
        self._kernels[row.name] = row

    def _stdev_ns(self, row: KernelRow) -> int | None:
        if (squares := self._squares[row.name]) is None:
            return None
        return round(math.sqrt(max(squares - row.total_ns**2 // row.calls, 0) / max(row.calls - 1, 1)))

    def tables(self) -> Tables:
        kernels = [replace(row, stdev_ns=self._stdev_ns(row)) for row in self._kernels.values()]
        counted = ("kernel_count", "kernel_time_ns", "matrix_time_ns", "tensor_core_time_ns", "ordinary_core_time_ns")
        sums = {key: sum(getattr(part, key) for part in self._totals) for key in counted}
        uploads = [part.htod_time_ns for part in self._totals]
        unknown = sum(row.total_ns for row in kernels if row.category == "unknown")
        return Tables(
            Totals(
                htod_time_ns=None if None in uploads else sum(ns or 0 for ns in uploads),
                unclassified_share=unknown / sums["kernel_time_ns"] if sums["kernel_time_ns"] else None,
                categories=by_category(CategoryRow(row.category, 1, row.total_ns) for row in kernels),
                **sums,
            ),
            sorted(kernels, key=lambda row: (-row.total_ns, row.name)),
            sorted(self._copies.values(), key=lambda row: (-row.total_ns, row.kind, row.memory or "")),
            sorted(self._calls.values(), key=lambda row: (-row.total_ns, row.name)),
        )
