"""Says how the GPU time of a summary divides among kinds of work."""

from traceanalyzer.engine.limits import SummaryShares
from traceanalyzer.measure.timeline import buckets
from traceanalyzer.names import MATRIX_CATEGORIES
from traceanalyzer.units import listed, percent

# Shares of GPU time, chosen to keep the sentence short and true.
_USES_TENSOR_CORES = 0.02
_WORTH_LISTING = 0.05
_MOST_LISTED = 4
_ALL_CUT_OFF = 0.99
_MOSTLY_TENSOR_CORES = 0.6

_NOUNS = {"elementwise": "elementwise kernels"}  # for labels that cannot follow "goes to"


def speedup_limit(tensor_share: float, matrix_cores: str) -> str:
    """Return a clause with Amdahl's bound on the gain from faster tensor cores, or nothing if they are hardly used."""
    if tensor_share < _USES_TENSOR_CORES:
        return ""
    return f", so even infinitely fast {matrix_cores} would give only a {1 / (1 - tensor_share):.1f}× speedup"


def shares(summary: SummaryShares, matrix_cores: str) -> str:
    if summary.cut_off >= _ALL_CUT_OFF:
        return "The table lists no kernels, so it cannot tell where the GPU's time goes."
    parts = sorted(_parts(summary).items(), key=lambda part: -part[1])[:_MOST_LISTED]
    largest = listed([f"{label} ({percent(share)})" for label, share in parts if share >= _WORTH_LISTING])
    tensor = summary.tensor_cores
    if tensor < _USES_TENSOR_CORES:
        return f"GPU time goes to {largest}." if largest else "No kind of work stands out."
    text = f"{percent(tensor)} of GPU time is on {matrix_cores}"
    if summary.cut_off >= _WORTH_LISTING:
        text = f"At least {text}"
    elif tensor < _MOSTLY_TENSOR_CORES:
        text = f"Only {text}" + (speedup_limit(tensor, matrix_cores) if summary.ordinary_cores < tensor else "")
    return f"{text}. Other time goes to {largest}." if largest else f"{text}."


def with_busy_host(summary: SummaryShares, ratio: float, matrix_cores: str) -> list[str]:
    """Return the verdict on a summary whose host worked many times as long as its GPU."""
    claim = f"The host likely limits the job: host time is {ratio:.1f} times GPU time, so the GPU is mostly idle."
    return [claim, "The host's time may include start-up.", shares(summary, matrix_cores)]


def _parts(summary: SummaryShares) -> dict[str, float]:
    """Return the shares by label. Work on tensor cores is left out if an earlier sentence gives it."""
    parts = {_NOUNS.get(name) or buckets.label(name): share for name, share in summary.buckets.items()}
    unclassified = buckets.label("unknown")
    if summary.tensor_cores >= _USES_TENSOR_CORES:
        for category in MATRIX_CATEGORIES:
            parts.pop(buckets.label(category), None)
        parts["matrix work on ordinary cores"] = summary.ordinary_cores
    if summary.cut_off:
        parts["rows that are cut off"] = summary.cut_off
        parts[unclassified] -= summary.cut_off
    if kernel := summary.own_kernel:
        parts[f"the kernel {kernel.short_name}"] = kernel.share
        parts["other unclassified kernels"] = parts.pop(unclassified) - kernel.share
    return parts
