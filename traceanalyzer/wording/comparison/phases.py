"""Each phase's row in a comparison, and the sentences about phases."""

from collections.abc import Sequence

from traceanalyzer import units
from traceanalyzer.audience import advice
from traceanalyzer.gate.outcome import Frequency, Judgement, PhaseOutcome
from traceanalyzer.wording.comparison.worded import PhaseChange
from traceanalyzer.wording.phases import label_of


def word_phase(phase: PhaseOutcome) -> PhaseChange:
    totals_ns = phase.baseline_ns, phase.candidate_ns
    judgement = phase.judgement
    if not judgement:
        has_change = all(totals_ns) and phase.kind != "waiting"
        change = phase.candidate_ns / phase.baseline_ns - 1 if has_change else None
        return PhaseChange(phase.kind, phase.name, *totals_ns, change=change, note=_why_unjudged(phase))
    per_step = judgement.unit == "step" and not judgement.frequency
    return PhaseChange(
        phase.kind,
        phase.name,
        *totals_ns,
        baseline_step_ns=judgement.baseline.value_ns if per_step else None,
        candidate_step_ns=judgement.candidate.value_ns if per_step else None,
        verdict=judgement.verdict,
        decides=phase.decides,
        change=judgement.change,
        interval=judgement.interval,
        note=_note(phase, judgement),
    )


def _why_unjudged(phase: PhaseOutcome) -> str:
    if phase.kind == "startup":
        return advice("not judged without a budget", to_sender="not judged")
    if phase.kind == "waiting":
        return "never judged"
    if not (phase.baseline_ns and phase.candidate_ns):
        return f"only in the {'baseline' if phase.baseline_ns else 'candidate'}"
    return "too few steps for a verdict"


def _note(phase: PhaseOutcome, judgement: Judgement) -> str:
    notes = []
    if judgement.frequency:
        notes.append(f"{_how_often(judgement.frequency)}; its cost is shown as a change in the main step")
    elif judgement.unit == "capture":
        notes.append("the change shown is for the whole capture")
    elif judgement.metric == "gpu_time":
        notes.append("the change shown is in GPU time")
    if judgement.doubt and judgement.doubt.topic == "rest-grew":
        notes.append("its steps pass, but time outside them grew")
    if not phase.decides and judgement.verdict in ("regression", "inconclusive"):
        notes.append("the whole job is within the limit" if judgement.frequency else "too small to matter")
    return "; ".join(notes)


def _how_often(found: Frequency) -> str:
    if not (found.baseline and found.candidate):
        return "gone" if found.baseline else "new"
    more = found.candidate * found.baseline_main > found.baseline * found.candidate_main
    return "more frequent" if more else "less frequent"


def subject(deciding: PhaseOutcome | None, phases: Sequence[PhaseOutcome]) -> str:
    """Return the label of the phase that the verdict is about, or "" if no other phase was judged."""
    others = [phase for phase in phases if phase != deciding and phase.judgement]
    return label_of(deciding.kind, deciding.name) if deciding and others else ""


def frequency(found: Frequency, phase: str) -> str:
    """Say that a phase is new, gone, or more or less frequent, and give its counts."""
    lead = f"The phase “{phase}” is {_how_often(found)}: "
    before, after = _times(found.baseline, found.baseline_main), _times(found.candidate, found.candidate_main)
    if found.baseline and found.candidate:
        return f"{lead}it ran {before}, and now runs {after}."
    return f"{lead}it ran {before}." if found.baseline else f"{lead}it runs {after}."


def _times(count: float, main_steps: int) -> str:
    times = "once" if count == 1 else f"{round(count, 1):,.10g} times"
    return f"{times} per {units.plural(main_steps, 'main step')}"
