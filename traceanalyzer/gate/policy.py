"""Checks the [gate] table of traceanalyze.toml, and puts the command's options on top."""

from __future__ import annotations

import string
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from traceanalyzer.config import SEVERITIES, Config, Expected, check_table
from traceanalyzer.errors import InputError
from traceanalyzer.measure.loops.phase import KINDS
from traceanalyzer.measure.timeline import buckets

METRICS = ("step_time", "gpu_time")
DEFAULT_THRESHOLD_PERCENT = 3.0  # unchanged real runs differ by up to 2%
_LARGEST_SETTING = 1e12  # larger ones mean "no limit" too, and would overflow when multiplied by a time
_NS_PER_MS, _BYTES_PER_GB = 1e6, 1e9
_PHASES = tuple(kind for kind in KINDS if kind != "waiting")  # how long a server waits depends on its requests

_EXAMPLE = 'For example: [[gate.budgets]] with category = "conv" and threshold = 5. See docs/gate.md.'
_PERCENT = Expected.number("Write a percentage as a plain number: 2.5 means 2.5%.")
_METRIC = Expected.one_of(METRICS)
_GATE_TABLE = {
    "threshold": _PERCENT,
    "metric": _METRIC,
    "max_idle_percent": Expected(
        float, "a number from 0 to 100", "For a fifth of the step write 20.", {"ge": 0, "le": 100}
    ),
    "fail_on_new": Expected.one_of(SEVERITIES),
    "budgets": Expected(list[dict[Any, Any]], "a list of tables", _EXAMPLE),
}
_BUDGET_TABLE = {
    "category": Expected.one_of((*buckets.BUSY, "idle")),
    "kernel": Expected(str, "a pattern", 'For example: kernel = "*flash_fwd*"', {"min_length": 1}),
    "range": Expected(str, "a name or a pattern", 'For example: range = "backward"', {"min_length": 1}),
    "phase": Expected(str, "a phase's kind or name", 'For example: phase = "startup"', {"min_length": 1}),
    "measure": Expected.one_of(("p99", "peak_memory")),
    "threshold": _PERCENT,
    "max_ms": Expected.number(),
    "max_gb": Expected.number(),
}


@dataclass(frozen=True)
class Budget:
    """A limit on the time of a category, of matching kernels or ranges, or of a phase; or a limit on memory."""

    category: str | None
    kernel: str | None
    threshold: float | None  # growth, as a fraction
    most: float | None  # in nanoseconds, or for memory in bytes
    range: str | None = None
    phase: str | None = None  # None for the main one
    measure: str | None = None  # "p99" or "peak_memory"; None for the mean time


@dataclass(frozen=True)
class Policy:
    """What is compared, and what fails the gate."""

    threshold: float = DEFAULT_THRESHOLD_PERCENT / 100
    metric: str | None = None
    force: bool = False
    max_idle: float | None = None  # a fraction of the step
    fail_on_new: str | None = None  # a severity
    budgets: tuple[Budget, ...] = ()

    @classmethod
    def of(
        cls,
        config: Config | None = None,
        *,
        threshold: float | None = None,
        metric: str | None = None,
        force: bool = False,
    ) -> Policy:
        """Make the policy of the settings, which the options override. `threshold` is in percent."""
        config = config or Config()
        table = config.gate
        check_table(config.source, "gate.", table, _GATE_TABLE)
        _PERCENT.check("", "the threshold", threshold)
        _METRIC.check("", "the metric", metric)

        fraction = _fraction(table.get("threshold") if threshold is None else threshold)
        budgets = enumerate(table.get("budgets") or (), 1)
        return cls(
            threshold=cls.threshold if fraction is None else fraction,
            metric=metric or table.get("metric"),
            force=force,
            max_idle=_fraction(table.get("max_idle_percent")),
            fail_on_new=table.get("fail_on_new"),
            budgets=tuple(_budget(config.source, f"gate.budgets[{n}]", own) for n, own in budgets),
        )


def _fraction(percent: float | None) -> float | None:
    return None if percent is None else float(min(percent, _LARGEST_SETTING)) / 100


def _budget(source: str, where: str, table: Mapping[str, Any]) -> Budget:
    check_table(source, f"{where}.", table, _BUDGET_TABLE)
    category, kernel, range_, phase, measure = map(table.get, ("category", "kernel", "range", "phase", "measure"))
    subjects = sum(subject is not None for subject in (category, kernel, range_, measure))
    if subjects > 1 or not (subjects or phase):
        cause = f"{where} needs exactly one of category, kernel, range and measure, or only a phase"
        raise InputError(source, cause, _EXAMPLE)
    if phase is not None and phase.rstrip(string.digits).removesuffix("-") not in _PHASES:
        raise InputError(source, f"{where}.phase must be one of {', '.join(_PHASES)}", "Or a name such as loop-2.")
    is_memory = measure == "peak_memory"
    limit, unit = ("max_gb", _BYTES_PER_GB) if is_memory else ("max_ms", _NS_PER_MS)
    for key in ("max_ms", "phase") if is_memory else ("max_gb",):
        if table.get(key) is not None:
            hint = 'Only measure = "peak_memory" takes max_gb, and it takes neither max_ms nor phase.'
            raise InputError(source, f"{where} cannot have {key}", hint)
    if table.get("threshold") is None and table.get(limit) is None:
        raise InputError(source, f"{where} needs threshold (percent of growth) or {limit}", _EXAMPLE)
    most = None if table.get(limit) is None else float(min(table[limit], _LARGEST_SETTING)) * unit
    return Budget(category, kernel, _fraction(table.get("threshold")), most, range_, phase, measure)
