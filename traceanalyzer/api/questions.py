"""The follow-up questions. Each reads a report's own measurements, so that the two cannot disagree."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, Literal, TypeVar

import numpy as np

from traceanalyzer.api.analysis import Files, analyze_with
from traceanalyzer.api.result import Result
from traceanalyzer.api.sampler import Sampler
from traceanalyzer.engine import speedup as speedups
from traceanalyzer.engine.checks import Finding
from traceanalyzer.engine.needs import is_mostly_lost, was_replayed
from traceanalyzer.errors import InputError
from traceanalyzer.measure.explain.kernel import KernelFigures
from traceanalyzer.measure.explain.matching import kernels_named, regions_named
from traceanalyzer.measure.explain.moment import moment_at
from traceanalyzer.measure.explain.region import RegionFigures
from traceanalyzer.measure.explain.step import StepFigures, slot_of_step
from traceanalyzer.measure.scope import Scope
from traceanalyzer.render.answers import answer_data, outcome_data
from traceanalyzer.settings import Settings, parse_time
from traceanalyzer.trace import Trace
from traceanalyzer.wording.explain import kernel as kernel_words
from traceanalyzer.wording.explain import region as region_words
from traceanalyzer.wording.explain.answer import Answer
from traceanalyzer.wording.explain.moment import explain_moment
from traceanalyzer.wording.explain.speedup import Outcome, outcome
from traceanalyzer.wording.explain.step import explain_step

Source = Result | Trace | Sequence[Trace] | Files
Figures = TypeVar("Figures", KernelFigures, RegionFigures)


class Explanation(Answer):
    """The answer of `explain`. See docs/explain.md."""

    def __repr__(self) -> str:
        return f"<Explanation: {self.text}>"

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        return answer_data(self)


class Prediction(Outcome):
    """The answer of `what-if`. See docs/explain.md."""

    def __repr__(self) -> str:
        return f"<Prediction: {self.text}>"

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        return outcome_data(self)


def explain(
    source: Source,
    *,
    step: int | Literal["slowest"] | None = None,
    at: float | str | None = None,
    region: str | None = None,
    kernel: str | None = None,
    **options: Any,
) -> Explanation:
    """Explain one step, moment, region or kernel. `options` are those of `analyze`.

    `at` is in seconds from the first GPU operation. Give a `Result` to ask several questions of one analysis.
    """
    _check_one(step=step, at=at, region=region, kernel=kernel)
    if not (step in (None, "slowest") or isinstance(step, int | np.integer)):
        raise InputError("", f"the step {step!r} is not a number", "Give a step's number, or slowest.")
    at_ns = None if at is None else parse_time(at)
    result = _analyzed(source, options, None if isinstance(step, str) else step, at_ns)
    scope = result.scope
    if step is not None:
        found = explain_step(StepFigures(scope, slot_of_step(scope, step)))
    elif at_ns is not None:
        found = explain_moment(moment_at(scope, at_ns))
    elif region is not None:
        of_region = _in_phases(result, _region_finder(scope, region))[0]
        found = region_words.explain_region(of_region, _findings(result, of_region.scope))
    else:
        of_kernels = _in_phases(result, _kernel_finder(scope, kernel or ""))[0]
        found = kernel_words.explain_kernel(of_kernels, _findings(result, of_kernels.scope))
    return Explanation(**vars(replace(found, warnings=_warnings(result))))


def what_if(
    source: Source, *, speedup: float, kernel: str | None = None, region: str | None = None, **options: Any
) -> Prediction:
    """Predict the step with some kernels, or all of a region, `speedup` times as fast. `options` are `analyze`'s."""
    _check_one(kernel=kernel, region=region)
    if math.isnan(speedup) or speedup < 1:
        raise InputError("", f"the speedup must be at least 1, not {speedup:g}", "Give 2 for twice as fast.")
    result = _analyzed(source, options)
    scope = result.scope.pace_setter or result.scope  # a change to all ranks gains what it gains on the late one
    if was_replayed(scope) or is_mostly_lost(scope) or not scope.has_work:
        cause = "this capture does not show how long the job's GPU work takes"
        raise InputError(result.capture.source, cause, "Its report says why.")
    if region is not None:
        regions = _in_phases(result, _region_finder(scope, region), scope)
        time_ns = regions[0].span_ns
        priced = [(it.scope, region_words.subject(it), speedups.of_region(it, speedup)) for it in regions]
    else:
        kernels = _in_phases(result, _kernel_finder(scope, kernel or ""), scope)
        time_ns = kernels[0].span_ns
        priced = [
            (it.scope, kernel_words.subject(it), speedups.of_kernels(it.scope, it.launches, speedup)) for it in kernels
        ]
    (first, subject, gain), *others = priced
    if first is result.scope and result.phases:
        gain = gain.agreeing_with(result.phases[0].verdict.bound)
    found = outcome(first, subject, time_ns, speedup, gain, [other for other in others if other[0].has_steps])
    return Prediction(**vars(replace(found, warnings=_warnings(result))))


def _check_one(**questions: object) -> None:
    if sum(value is not None for value in questions.values()) != 1:
        *first, last = (f"--{name}" for name in questions)
        raise InputError("", f"give exactly one of {', '.join(first)} and {last}")


def _analyzed(source: Source, options: dict[str, Any], step: int | None = None, at_ns: int | None = None) -> Result:
    """Return the source's result. If a long file is sampled, the sample holds the given step or moment."""
    if not isinstance(source, Result):
        settings = Settings.of(**options)
        return analyze_with(source, settings, Sampler(settings.selection, step, at_ns))
    if options:
        raise TypeError(f"a Result is already analyzed, so give {', '.join(options)} to analyze()")
    return source


def _kernel_finder(scope: Scope, pattern: str) -> Callable[[Scope], KernelFigures]:
    named = kernels_named(scope, pattern)
    return lambda of_phase: KernelFigures(of_phase, named)


def _region_finder(scope: Scope, name: str) -> Callable[[Scope], RegionFigures]:
    nodes = np.flatnonzero(regions_named(scope, name))
    return lambda of_phase: RegionFigures(of_phase, nodes)


def _in_phases(result: Result, measure: Callable[[Scope], Figures], main: Scope | None = None) -> list[Figures]:
    """Measure something in each phase in which it takes time: the judged one first, and start-up last."""
    main = main or result.scope
    found = [figures for figures in map(measure, _scopes(result, main)) if figures.span_ns]
    if not found or (main.measured.selection.phase and found[0].scope is not main):
        hint = "Leave out --phase to see the phases in which it runs." if found else ""
        raise InputError(result.capture.source, f"that kernel or region takes no time in {main.unit}", hint)
    return found


def _scopes(result: Result, main: Scope) -> Iterator[Scope]:
    yield main
    if main.device:
        judged = {it.phase: it.judgement.scope for it in result.diagnosis.phases if it.judgement}
        for phase in sorted(main.device.phases, key=lambda phase: (phase.is_no_fault, -phase.total_ns)):
            if phase is not main.phase:
                yield judged.get(phase) or Scope(main.measured, main.device, phase)


def _findings(result: Result, scope: Scope) -> Sequence[Finding]:
    return next((it.findings for it in result.diagnosis.phases if it.phase is scope.phase), result.findings)


def _warnings(result: Result) -> tuple[str, ...]:
    return tuple(notice.text for notice in result.notices if notice.limits_trust)
