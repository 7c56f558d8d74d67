"""Runs a rule that judges one kernel at a time over the user's kernels, and merges the results into one outcome."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from traceanalyzer.engine.outcomes import Advice, Outcome, Passed, Problem, Skipped
from traceanalyzer.measure.features.leading_kernels import LeadingKernel, forecast_of, leading_kernels, rows_of
from traceanalyzer.measure.kernels.headroom import Gain
from traceanalyzer.measure.scope import Scope
from traceanalyzer.names.authors import Author
from traceanalyzer.trace.launch_shapes import LaunchShape
from traceanalyzer.units import percent, plural
from traceanalyzer.wording.counter_command import counter_command

NEXT_LIMIT = "The gain depends on how soon the fixed kernel hits its next bottleneck."

_MOSTLY_MEASURED = 0.5  # of the time in the user's own kernels; with less, a check has not passed


@dataclass(frozen=True)
class Flaw:
    """What is wrong with one kernel."""

    description: str  # one or two sentences, which follow one that names the kernel
    gain: Gain
    advice: Advice
    evidence: Mapping[str, str] = field(default_factory=dict)
    title: str | None = None  # in place of the rule's; flaws with one title make one finding
    action: str | None = None
    doubt: str | None = None


Judge = Callable[[LeadingKernel], Flaw | Passed | None]
"""Returns None for a kernel of which the file lacks what it needs. A reason to pass follows the kernel's name."""


def for_author(kernel: LeadingKernel, cuda: Advice, **advice: Advice) -> Advice:
    """Return the advice for how the kernel was written (`openacc=`, `openmp=`, `numba=`), or else that for CUDA."""
    return advice.get(kernel.author.value, cuda)


def judge_own_kernels(scope: Scope, judge: Judge, needed: str) -> Outcome:
    """Judge each kernel that the user can change. `needed` names what `judge` needs, such as "launch shapes"."""
    own = [kernel for kernel in leading_kernels(scope) if kernel.author is not Author.LIBRARY]
    if not own:
        return Skipped("no kernel that you could change takes noticeable time")
    judged = {kernel: outcome for kernel in own if (outcome := judge(kernel)) is not None}
    if flaws := {kernel: it for kernel, it in judged.items() if isinstance(it, Flaw) and it.gain}:
        return _problem(scope, flaws)
    if not judged or sum(kernel.share for kernel in judged) < _MOSTLY_MEASURED * sum(kernel.share for kernel in own):
        return Skipped(
            f"the file has no {needed}" + (" for the main kernels" if judged else ""), counter_command(scope)
        )
    kernel, outcome = next(iter(judged.items()))
    if isinstance(outcome, Passed):
        return Passed(f"{kernel.short_name} {outcome.reason}")
    return Passed(f"present in {kernel.short_name}, but a fix gains nothing while {busiest_part(kernel)}")


def busiest_part(kernel: LeadingKernel) -> str:
    """Name the part of the GPU that is nearest to its peak, as in "DRAM is at 88% of its peak"."""
    counters = kernel.launches.counters
    if not counters:
        return "something else limits it"
    parts = {"DRAM is at {} of its": counters.dram, "the caches are at {} of their": counters.memory}
    parts["the SMs compute at {} of their"] = counters.compute
    part = max(parts, key=lambda key: parts[key] or 0)
    return f"{part.format(percent(parts[part] or 0))} peak"


def describe_block(shape: LaunchShape) -> str:
    """Describe a block, as in "16 threads (4×4)"."""
    sides = [str(side) for side in shape.block or () if side > 1]
    return plural(shape.threads or 0, "thread") + (f" ({'×'.join(sides)})" if len(sides) > 1 else "")


def _problem(scope: Scope, flaws: Mapping[LeadingKernel, Flaw]) -> Problem:
    """Word the flaw whose fix is worth most, and price it together with all others of its kind."""
    lead = max(flaws, key=lambda kernel: kernel.share * flaws[kernel].gain.expected)
    flaw = flaws[lead]
    gains = {kernel: other.gain for kernel, other in flaws.items() if other.title == flaw.title}
    lead_share = sum(kernel.share for kernel in gains if kernel.code == lead.code)
    summary = f"{lead.short_name} takes {percent(lead_share)} of {scope.unit}. {flaw.description}"
    if others := len({kernel.code for kernel in gains} - {lead.code}):
        summary += f" The saving includes {plural(others, 'more kernel')} with the same problem."
    rows, forecast = rows_of(scope, gains), forecast_of(scope, gains)
    return Problem(
        summary,
        scope.share(rows),
        forecast.low,
        forecast.high,
        [flaw.advice],
        flaw.evidence,
        rows,
        title=flaw.title,
        expected=forecast.expected,
        doubt=flaw.doubt or NEXT_LIMIT,
        action=flaw.action,
    )
