"""Says that a report rests on a sample, and which of its figures are exact all the same."""

from traceanalyzer.measure.scope import Scope
from traceanalyzer.trace import Notice


def notices(scope: Scope) -> list[Notice]:
    """Return the notice of a sampled trace, or none if every judged step was read."""
    if not scope.device or scope.steps.is_read.all():
        return []
    text = (
        "This trace is long, so only its unusual steps and an even sample of the others were examined. Step times and "
        "totals are exact. Shares, savings and the counts in findings are estimates."
    )
    return [Notice("sampled", text, int((~scope.steps.is_read).sum()), limits_trust=False)]
