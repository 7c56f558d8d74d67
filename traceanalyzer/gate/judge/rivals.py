"""Compares the same runs in other plausible ways, called rivals or readings. A verdict stands only if they agree."""

from collections.abc import Iterator
from statistics import fmean

from traceanalyzer.gate.align.sides import Runs, Sides
from traceanalyzer.gate.align.work import INPUT, OUTPUT
from traceanalyzer.gate.judge import statistics
from traceanalyzer.gate.outcome import PASSING
from traceanalyzer.gate.policy import Policy
from traceanalyzer.gate.remarks import Remark, remark

_LIKE_LENGTH = 0.9  # of the longer capture's work
# Between unchanged runs in public logs, the same copies to the GPU took up to 45% longer.
_MAX_COPY_NOISE = 0.5
# Likewise, kernels on unified memory took 10% longer, in a log that counts the page faults and does not time them.
_MAX_UNTIMED_FAULT_NOISE = 0.15


def weigh(verdict: str, rivals: list[Remark], threshold: float) -> tuple[str, Remark | None]:
    """Return the verdict that all readings allow, and the reading that weakened it."""
    verdicts = [(statistics.verdict(rival.facts["change"], None, threshold), rival) for rival in rivals]
    for theirs, rival in verdicts:
        if (theirs in PASSING) != (verdict in PASSING) and verdict != "inconclusive":
            return "inconclusive", rival
    # A gain that one reading does not show is not claimed, but it still passes.
    lesser = next((rival for theirs, rival in verdicts if theirs == "within-limit"), None)
    return ("within-limit", lesser) if lesser and verdict == "improvement" else (verdict, None)


def of(sides: Sides, policy: Policy, has_interval: bool) -> Iterator[Remark]:
    yield from sides.rivals
    if sides.unit == "step":
        yield from _by_first_steps(sides, policy.threshold)
    if has_interval:
        return
    # Without an interval, nothing shows how much these kinds of time vary, and they are known to vary much.
    if sides.metric == "step_time" and not policy.metric:
        yield remark("by-gpu-time", change=sides.new.mean.busy_ns / max(sides.old.mean.busy_ns, 1) - 1)
    copy_ns = _copy_noise_ns(sides, INPUT) + _copy_noise_ns(sides, OUTPUT)
    noise_ns = {"without-copy-noise": copy_ns, "without-page-faults": _fault_noise_ns(sides)}
    largest = max(noise_ns, key=lambda topic: abs(noise_ns[topic]))
    change = sides.change - sum(noise_ns.values()) / sides.old.mean.value_ns
    yield remark(largest, ns=abs(noise_ns[largest]), change=change)


def _by_first_steps(sides: Sides, threshold: float) -> Iterator[Remark]:
    """Compare equally long beginnings of captures that differ in length, since steps may change as a job runs."""
    before, after = (fmean(side.steps) * side.factor for side in (sides.old, sides.new))
    shorter = min(before, after)
    if shorter < _LIKE_LENGTH * max(before, after):
        change = _start_ns(sides.new, shorter / after) / _start_ns(sides.old, shorter / before) - 1
        # In a short capture, a stall that the baseline has every few steps is set apart as a lone pause.
        old_ns, new_ns = (fmean(sample.apart_ns for sample in side.samples) for side in (sides.old, sides.new))
        change += max(new_ns - old_ns * before / after, 0) / sides.old.mean.value_ns
        if abs(change - sides.change) > threshold / 2:
            yield remark("by-first-steps", change=change)


def _start_ns(side: Runs, part: float) -> float:
    """Return the mean of the first part of each run's steps."""
    series = [sample.times_ns for sample in side.samples]
    return fmean(fmean(times_ns[: max(round(part * len(times_ns)), 1)]) for times_ns in series) or 1


def _noise_ns(before_ns: float, after_ns: float, limit_ns: float | None = None) -> float:
    """Return the part of the difference that could be noise between unchanged runs."""
    limit_ns = limit_ns or _MAX_COPY_NOISE * min(before_ns, after_ns)
    return max(-limit_ns, min(after_ns - before_ns, limit_ns))


def _copy_noise_ns(sides: Sides, direction: str) -> float:
    """Return the part of the change in the time of host copies that more calls or bytes do not account for."""
    if not all(direction in side.mean.rows for side in (sides.old, sides.new)):
        return 0
    old, new = (side.mean.rows[direction].tally for side in (sides.old, sides.new))
    growth = new.bytes / old.bytes if old.bytes and new.bytes else new.calls / (old.calls or 1)
    return _noise_ns(old.exposed_ns * growth, new.exposed_ns)


def _fault_noise_ns(sides: Sides) -> float:
    """Return the part of the change in kernel time that may be waits for unified memory, which durations include."""
    if not all("migration" in run.totals or run.page_fault_ns for run in sides.digests):
        return 0
    before_ns, after_ns = (
        sum(row.tally.exposed_ns for row in side.mean.rows.values() if not row.operation.is_transfer)
        for side in (sides.old, sides.new)
    )
    share_before, share_after = (
        min(1, (run.page_fault_ns or run.totals["migration"].ns) / max(run.compute_ns, 1)) for run in sides.digests
    )
    if share_before and share_after:
        return _noise_ns(before_ns * share_before, after_ns * share_after)
    return _noise_ns(before_ns, after_ns, _MAX_UNTIMED_FAULT_NOISE * before_ns)
