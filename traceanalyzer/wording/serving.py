"""A server's latency in words."""

from traceanalyzer.measure.features.serving import Latency
from traceanalyzer.measure.ledger.summaries import Percentiles
from traceanalyzer.units import duration

_NO_QUEUEING = "Time in the request queue is not included."
_ENOUGH_FOR_P99 = 50  # with fewer times, the 99th percentile is little else than the slowest


def tail(times: Percentiles) -> str:
    """Such as "31.8 ms at p99"."""
    if times.count < _ENOUGH_FOR_P99:
        return f"{duration(times.max_ns)} for the slowest of {times.count}"
    return f"{duration(times.p99_ns)} at p99"


def latency_text(latency: Latency) -> str:
    sentences = []
    if latency.prefill:
        sentences.append(f"Prefill: {_figures(latency.prefill)}.")
    if latency.between_tokens:
        sentences.append(f"Between tokens: {_figures(latency.between_tokens)}.")
    return " ".join([*sentences, latency_note(latency)])


def latency_note(latency: Latency) -> str:
    """Say which waits the figures include. Prefills are mentioned only where they could delay a token."""
    if latency.between_tokens and latency.interruptions:
        how_often = "once" if latency.interruptions == 1 else f"{latency.interruptions:,} times"
        return (
            f"A prefill delayed the next token {how_often}. "
            "The figures include such delays, but not time in the request queue."
        )
    if latency.between_tokens and latency.interruptions is None and latency.prefill and latency.prefill.count > 1:
        return f"The time between tokens leaves out prefills. {_NO_QUEUEING}"
    return _NO_QUEUEING


def _figures(times: Percentiles) -> str:
    return duration(times.median_ns) + (f" at the median, {tail(times)}" if times.count > 1 else "")
