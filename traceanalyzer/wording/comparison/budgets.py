"""The name and the note of each budget."""

from typing import Literal

from traceanalyzer.audience import record_command
from traceanalyzer.gate.outcome import BudgetResult, Judgement, NewFindings
from traceanalyzer.gate.policy import Budget
from traceanalyzer.wording.comparison.verdict import metric_name
from traceanalyzer.wording.comparison.worded import BudgetCheck

_WHY_UNCHECKED = {
    "not-compared": "the runs could not be compared",
    "no-idle-time": "idle time is not part of GPU time",
    "no-copies": "one run did not record copies",
    "hidden-in-graphs": "kernels are hidden in CUDA graphs; record with `{record}`",
    "no-matching-kernel": "no kernel of the candidate matches the pattern; the kernel may have been renamed",
    "within-noise": "past the limit, but within the noise between runs",
    "too-few-steps": "this budget needs a timeline with at least three steady steps",
    "too-few-for-p99": "this budget needs at least 20 steady steps of the phase in every run",
    "no-memory": "one run did not record memory use, or the runs measure it differently",
    "summary-and-timeline": "the findings of a summary cannot be compared with those of a timeline",
    "no-such-phase": "no run has that phase, or one run is a summary or a baseline file of format version 1",
    "phase-without-steps": "the runs share no repeating step in that phase, so only its total time is known",
    "no-matching-range": "one run has no such range in its steps, or is a baseline file of format version 1",
}


def word_budget(result: BudgetResult, judgement: Judgement) -> BudgetCheck:
    return BudgetCheck(
        name=_name(result.budget, judgement),
        status=result.status,
        unit=result.unit,
        baseline=result.baseline,
        candidate=result.candidate,
        limit=result.limit,
        note=_note(result),
    )


def _name(budget: Budget | NewFindings | Literal["threshold", "idle-share"], judgement: Judgement) -> str:
    match budget:
        case "threshold":
            return metric_name(judgement.metric, judgement.unit)
        case "idle-share":
            return "idle share"
        case NewFindings():
            return f"new findings, {budget.severity} or worse"
        case Budget():
            subjects = {"kernels": budget.kernel, "category": budget.category, "range": budget.range}
            named = [f"{noun} {name}" for noun, name in (*subjects.items(), ("phase", budget.phase)) if name]
            measure = {"p99": ["99th percentile of steps"], "peak_memory": ["peak memory"], None: []}[budget.measure]
            return " in ".join(measure + named)


def _note(result: BudgetResult) -> str:
    if result.unchecked:
        return _WHY_UNCHECKED[result.unchecked].format(record=record_command())
    return "; ".join(result.budget.titles) if isinstance(result.budget, NewFindings) else ""
