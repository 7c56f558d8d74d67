"""Says that a report rests on a sample, and which of its figures are exact all the same."""

from traceanalyzer.measure.scope import Scope
from traceanalyzer.trace import Notice


def notices(scope: Scope) -> list[Notice]:
    """Return the notice of a sampled trace, or none if every judged step was read."""
    if not scope.device or scope.steps.is_read.all():
        return []
    text = (
        "This trace is long, so only a sample of its steps was examined: some from all through the run, and the "
        "unusual ones. Every step's time and the totals of kernels, copies and API calls are exact. Shares and savings "
        "are estimates, and counts of events in findings and warnings are those of the sample."
    )
    return [Notice("sampled", text, int((~scope.steps.is_read).sum()), limits_trust=False)]
