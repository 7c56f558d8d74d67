"""A server's latency in words."""

from traceanalyzer.measure.features.serving import Latency
from traceanalyzer.measure.ledger.summaries import Percentiles
from traceanalyzer.units import duration, plural

_NO_QUEUEING = "Time in the request queue is not included."
_ENOUGH_FOR_P99 = 50  # with fewer times, the 99th percentile is little else than the slowest


def tail(times: Percentiles) -> str:
    """Such as "31.8 ms at p99"."""
    if times.count < _ENOUGH_FOR_P99:
        return f"{duration(times.max_ns)} at most in {times.count} samples"
    return f"{duration(times.p99_ns)} at p99"


def _interruptions(latency: Latency) -> str:
    """Say whether the time between tokens includes prefills. Returns nothing where no prefill could matter."""
    if latency.interruptions:
        return f"including {plural(latency.interruptions, 'wait')} for a prefill"
    is_unknown = latency.interruptions is None and latency.prefill and latency.prefill.count > 1
    return "not counting prefills" if is_unknown else ""


def latency_text(latency: Latency) -> str:
    sentences = []
    if latency.prefill:
        sentences.append(f"Prefill: {_figures(latency.prefill)}.")
    if latency.between_tokens:
        parts = _figures(latency.between_tokens), _interruptions(latency)
        sentences.append(f"Between tokens: {', '.join(filter(None, parts))}.")
    return " ".join([*sentences, _NO_QUEUEING])


def latency_note(latency: Latency) -> str:
    """Say what the figures hold and what they lack, for an output that shows them apart."""
    counted = _interruptions(latency) if latency.between_tokens else ""
    return f"Between tokens: {counted}. {_NO_QUEUEING}" if counted else _NO_QUEUEING


def _figures(times: Percentiles) -> str:
    return duration(times.median_ns) + (f" at the median, {tail(times)}" if times.count > 1 else "")
