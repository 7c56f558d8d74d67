"""Puts the gate's outcome into words."""

from typing import TypeVar

from traceanalyzer.gate.outcome import Outcome
from traceanalyzer.wording.comparison import budgets, phases, remarks, verdict
from traceanalyzer.wording.comparison.worded import WordedComparison

Worded = TypeVar("Worded", bound=WordedComparison)


def word_outcome(outcome: Outcome, into: type[Worded]) -> Worded:
    """Add the sentences to an outcome. `into` is WordedComparison, or the public class that adds methods to it."""
    judgement = outcome.judgement
    return into(
        verdict=judgement.verdict,
        text=verdict.text(judgement, outcome.threshold, phases.subject(outcome.phase, outcome.phases), outcome.gpu),
        metric=judgement.metric,
        threshold=outcome.threshold,
        baseline=judgement.baseline,
        candidate=judgement.candidate,
        unit=judgement.unit,
        change=judgement.change,
        interval=judgement.interval,
        resampled=judgement.resampled,
        method=verdict.method(judgement),
        needed=judgement.needed,
        causes=judgement.causes,
        budgets=tuple(budgets.word_budget(result, judgement) for result in outcome.budgets),
        findings=outcome.findings,
        environment=outcome.environment,
        # Several runs may give the same warning.
        warnings=tuple(dict.fromkeys(map(remarks.sentence, outcome.warnings))),
        phase=outcome.phase.title if outcome.phase else None,
        phases=tuple(map(phases.word_phase, outcome.phases)),
        when=judgement.when,
        region=judgement.region,
        gpu=outcome.gpu,
        is_noise=verdict.is_noise(judgement, outcome.threshold),
    )
