"""Phrases that every output shares, so that all of them say the same thing."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING

from traceanalyzer import units
from traceanalyzer.audience import advice
from traceanalyzer.printable import printable

if TYPE_CHECKING:
    from traceanalyzer.engine.checks import Finding
    from traceanalyzer.measure.replay.fix import Saving
    from traceanalyzer.wording.phase_reports import PhaseReport
    from traceanalyzer.wording.report import Report

PHASES = {
    "startup": "start-up",
    "warmup": "warm-up",
    "other": "other work",
    "cut_off": "the last step",
    "pause": "one long pause",
}
_NEARLY_ALL = 0.99
_DOUBTS = {
    "amdahl": "The saving is uncertain because a summary shows neither idle time nor overlap. Record a timeline.",
    "exposed": "The saving is uncertain because the steps could not be replayed. Record them with all launch calls.",
}
_WORTH_A_RANGE = 0.015
_WIDE_RANGE = 0.25
_ONE_PERCENT = 0.01
_ROUNDS_TO_NOTHING = 0.005
_ROUNDS_TO_ALL = 0.995
_LARGEST_FACTOR = 10  # beyond it, so little of the step is left that the factor means nothing
_TWO_DECIMALS_BELOW = 2
_MARKER_LENGTH = 40  # characters shown of the step's range


def gain(saving: Saving) -> str:
    """The expected saving with its range: "15% (12–18%)"."""
    return expected_share(saving) + beside(saving)


def beside(saving: Saving) -> str:
    """Return the saving's range in brackets, after a space, or nothing if both ends are about the same."""
    return f" ({saving_share(saving)})" if saving.high - saving.low >= _WORTH_A_RANGE else ""


def expected_share(saving: Saving) -> str:
    if saving.high < _ROUNDS_TO_NOTHING:
        return "nothing"
    return _whole_percent(saving.expected) if saving.expected >= _ROUNDS_TO_NOTHING else "under 1%"


def doubt(finding: Finding) -> str | None:
    """Say why the range of a finding's saving is wide. Returns None if it is narrow."""
    if finding.saving.high - finding.saving.low < _WIDE_RANGE:
        return None
    return finding.doubt or _DOUBTS.get(finding.saving.method)


def saving_share(saving: Saving) -> str:
    """Such as "12–18%", or "nothing"."""
    if saving.high < _ROUNDS_TO_NOTHING:
        return "nothing"
    return units.between(_whole_percent(saving.low), _whole_percent(max(saving.high, _ONE_PERCENT)))


def _whole_percent(part: float) -> str:
    return f"{100 * part:.0f}%" if part < _ROUNDS_TO_ALL else "99%"


def saving_time(saving: Saving) -> str:
    return units.between(units.duration(saving.low_ns), units.duration(saving.high_ns))


def speedup(saving: Saving) -> str:
    """The same saving as a factor: "1.14–1.22×"."""
    low, high = (1 / max(1 - part, _ONE_PERCENT) for part in (saving.low, saving.high))
    if high > _LARGEST_FACTOR:
        return f"{low:.1f}× or more" if low < _LARGEST_FACTOR else f"over {_LARGEST_FACTOR}×"
    decimals = 2 if high < _TWO_DECIMALS_BELOW else 1
    return units.between(f"{low:.{decimals}f}×", f"{high:.{decimals}f}×")


def scope(result: Report) -> str:
    """The sentences that say which device and steps were judged."""
    steps = result.steps
    if not result.devices:
        time = sum(result.breakdown.values())
        return f"This is a summary of {units.duration(time)} of GPU time, with no timestamps." if time else ""
    judged = next(device for device in result.devices if device.judged)
    which = _which_device(result, judged.id)
    main = result.phases[0]
    beside_others = bool(result.side_phases)
    if not steps and result.scope.stands_for_capture and main.total_ns >= _NEARLY_ALL * judged.span_ns:
        return f"No repeating step was found, so the figures cover the whole {units.duration(judged.span_ns)}{which}."
    if not steps:
        whole_ns = sum(phase.total_ns for phase in result.phases)
        opening = "No repeating step was found" if result.scope.stands_for_capture else f"The phase is {main.label}"
        covered = f"{units.duration(main.total_ns)} of {units.duration(whole_ns)}"
        return f"{opening}, so the figures cover {covered}{which}."
    found = (
        f"marked by the range “{printable(steps.marker)[:_MARKER_LENGTH].rstrip(' #_:=')}”"
        if steps.source == "ranges"
        else "found from the repeating kernel sequence"
    )
    kind = f" {main.kind}" if result.scope.is_serving else ""
    rate = f" ({main.tokens_per_s:,.0f} tokens a second)" if main.tokens_per_s else ""
    phase = result.scope.phase
    rounds = f" in {phase.rounds} bursts" if phase and phase.rounds > 1 and not result.scope.is_serving else ""
    count = units.plural(steps.count, f"steady{kind} step")
    text = f"{count} of {units.duration(steps.mean_ns)}{rate}{rounds}{which}, {found}."
    if steps.examined < steps.count:
        text += f" A sample of {steps.examined:,} was examined."
    if result.lead:  # the verdict opens with that other phase, so say which one this is
        return f"Main phase, {units.percent(main.share)} of the time: {text}"
    if beside_others:
        return f"{text} They take {units.percent(main.share)} of the capture."
    apart = [
        f"{units.duration(ns)} {'in' if phase == 'pause' else 'of'} {PHASES[phase]}"
        for phase, (_, ns) in steps.set_apart.items()
        if phase != "cut_off" and ns >= _ONE_PERCENT * judged.span_ns
    ]
    return text + (f" Left out: {', '.join(apart)}." if apart else "")


def _which_device(result: Report, judged: int) -> str:
    """`devices` has an entry for each process on a GPU, and each run of a log is a process."""
    gpus = len({device.id for device in result.devices})
    if gpus > 1:
        return f" on device {judged}, the busiest of {gpus}"
    if (count := len(result.devices)) > 1:
        return f" in the busiest of {count:,} {'runs' if result.scope.trace.capture.runs > 1 else 'processes'}"
    return ""


def no_findings(result: Report) -> str:
    claim = "No findings in this phase" if result.side_phases else "No findings"
    return f"{claim}: {checks_run(result)}." if result.checks else f"{claim}."


def checks_run(result: Report) -> str:
    """Count the checks by how they ended, such as "17 checks passed, and 13 could not run on this file"."""
    counts = Counter(check.status for check in result.checks)
    others = {"skipped": "could not run on this file", "error": "ended in an error"}
    parts = [f"{counts[status]} {outcome}" for status, outcome in others.items() if counts[status]]
    return units.listed([f"{units.plural(counts['passed'], 'check')} passed", *parts])


def summary(finding: Finding) -> str:
    """Return the finding's summary, and the reason if its saving is larger than the cost that it gives."""
    if not finding.share or round(100 * finding.saving.expected) < 100 * finding.share + 1:
        return finding.summary
    return f"{finding.summary} The saving is larger because nearby work or waiting shrinks too."


def side_phase(phase: PhaseReport) -> str:
    """Give a phase's size, what limits it, and its first finding that is not low."""
    if first := next((finding for finding in phase.findings if finding.severity != "low"), None):
        more = advice(f"--phase {phase.title}", to_sender="the full report")
        saves = f": fix saves {gain(first.saving)} of this phase" if first.saving.high_ns else ""
        return f"{phase.line} {first.severity.upper()} {first.title}{saves}; see {more}."
    return phase.line
