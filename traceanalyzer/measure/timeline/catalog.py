"""What each distinct name of a trace is, worked out once and spread over operations by indexing."""

import re
from collections.abc import Callable
from functools import cached_property

import numpy as np

from traceanalyzer.measure.timeline import buckets
from traceanalyzer.names import (
    MATRIX_CATEGORIES,
    KernelClass,
    classify_all,
    detect_framework,
    short_name,
    target_architecture,
)
from traceanalyzer.trace import Kind, Ops
from traceanalyzer.trace.tables import Floats, Ints, Mask

_MANY_NAMES = 2000  # a judgement: more than a model's own kernels, so a compiler is generating them


class Catalog:
    """The kind, class and ledger bucket of each name. Its arrays are indexed by `Ops.name`."""

    def __init__(self, ops: Ops) -> None:
        self.names = ops.names
        self.kind = np.full(len(ops.names), Kind.KERNEL, np.int8)
        others = np.flatnonzero(ops.kind != Kind.KERNEL)
        self.kind[ops.name[others]] = ops.kind[others]
        self.classes: list[KernelClass] = classify_all(ops.names)
        # Thousands of names share a few dozen classes, so tests run once per class.
        codes: dict[KernelClass, int] = {}
        self.class_code = np.array([codes.setdefault(found, len(codes)) for found in self.classes], np.int32)
        self._distinct = list(codes)

    def kernels_where(self, test: Callable[[KernelClass], object]) -> Mask:
        """Return the mask of the names that are kernels whose class passes the test."""
        passed = np.array([bool(test(found)) for found in self._distinct], bool)
        return np.asarray(passed[self.class_code] & (self.kind == Kind.KERNEL))

    def by_class(self, value: Callable[[KernelClass], float]) -> Floats:
        """Compute a number for each name from its class. It is 0 for a name that is no kernel."""
        values = np.array([value(found) for found in self._distinct], np.float32)
        return np.asarray(values[self.class_code] * (self.kind == Kind.KERNEL))

    def kernels_named(self, pattern: re.Pattern[str]) -> Mask:
        """Return the mask of the names that are kernels whose short name holds the pattern."""
        found = np.zeros(len(self.names), bool)
        found[[code for code, name in self._short_names.items() if pattern.search(name)]] = True
        return np.asarray(found[self.identity])

    @cached_property
    def _short_names(self) -> dict[int, str]:
        codes = np.unique(self.identity[self.kind == Kind.KERNEL])[:_MANY_NAMES]  # shortening is slow
        return {code: self.short_name(code) for code in codes.tolist()}

    def parked(self, ops: Ops) -> Mask:
        """Find the kernels that only let time pass.

        They use one block, so a larger grid is work with a similar name.
        """
        named = self.kernels_where(lambda kernel: "sleep" in kernel.traits)
        return named.take(ops.name) & (ops.blocks <= 1) if named.any() else np.zeros(len(ops), bool)

    def short_name(self, code: int) -> str:
        return short_name(self.names[code])

    @cached_property
    def framework(self) -> str | None:
        """The framework that the kernels' names point to."""
        return detect_framework(self.unnumbered_names, ())

    @property
    def unnumbered_names(self) -> list[str]:
        """One name for each `identity`."""
        return [self.names[code] for code in np.unique(self.identity).tolist()]

    @cached_property
    def newest_target(self) -> tuple[int, int]:
        """The newest compute capability that a matrix kernel's name says it was built for, or (0, 0)."""
        matrix = np.flatnonzero(self.kernels_where(lambda kernel: kernel.category in MATRIX_CATEGORIES))
        targets = (target_architecture(self.names[code]) for code in matrix[:_MANY_NAMES])
        return max(filter(None, targets), default=(0, 0))

    @cached_property
    def bucket(self) -> Ints:
        """For each name, its index in `buckets.BUSY`."""
        code = {name: index for index, name in enumerate(buckets.BUSY)}
        of_kernel = np.array([code[found.category] for found in self._distinct], np.int8)[self.class_code]
        of_kind = np.array([code.get(kind.name.lower(), 0) for kind in Kind], np.int8)[self.kind]
        return np.where(self.kind == Kind.KERNEL, of_kernel, of_kind)

    @cached_property
    def alphabetical(self) -> Ints:
        """Each name's place in sorted order: a code that does not depend on the order of the file's rows."""
        rank = np.empty(len(self.names), np.int32)
        rank[sorted(range(len(self.names)), key=self.names.__getitem__)] = np.arange(len(self.names))
        return rank

    @cached_property
    def identity(self) -> Ints:
        """For each name, the code of the one that stands for it when steps are compared.

        Thousands of names mean that a compiler numbers its kernels anew as it goes, so then numbers are ignored.
        """
        codes = np.arange(len(self.names), dtype=np.int32)
        if len(self.names) > _MANY_NAMES:
            first: dict[bytes, int] = {}
            for code in np.argsort(self.alphabetical).tolist():
                stem = self.names[code].encode(errors="replace").translate(None, b"0123456789")
                codes[code] = first.setdefault(stem, code)
        return codes
