"""Names the phases, and words the verdicts that need no measuring, as on checkpoints or an idle server."""

from traceanalyzer.engine import limits
from traceanalyzer.engine.phases import share, weight
from traceanalyzer.measure.loops.phase import RECORDS_LOST, Phase
from traceanalyzer.measure.scope import Scope
from traceanalyzer.units import duration, percent, plural, size

_NEARLY_THE_JOB = 0.8  # of the recurring time
_LITTLE_OF_CAPTURE = 0.2
_LABELS = {
    "train": "training",
    "eval": "evaluation",
    "prefill": "prefill",
    "decode": "decoding",
    "mixed": "mixed prefill and decoding",
    "checkpoint": "checkpoints",
    "waiting": "waiting for requests",
    "startup": "start-up",
    "loop": "loop",
    "other": "other work",
}


def label(phase: Phase) -> str:
    """Such as "decoding", or "loop 2" where several are of one kind."""
    return label_of(phase.kind, phase.name)


def label_of(kind: str, name: str) -> str:
    if name == RECORDS_LOST:
        return "steps with lost records"
    return _LABELS[kind] + name.removeprefix(kind).replace("-", " ")


def within_sentence(label_: str) -> str:
    """Return a phase's label as it can follow "in"."""
    return "the other loop" if label_ == _LABELS["loop"] else label_


def subject(scope: Scope) -> str:
    """Name what a verdict is about: "The job", or one phase if the others take much of the time."""
    device, phase = scope.device, scope.phase
    if device and phase and scope.has_steps and not scope.is_loop and share(device, phase) < _LITTLE_OF_CAPTURE:
        # Nothing shows that the rest is only start-up.
        return f"The steady part ({percent(share(device, phase))} of the capture)"
    if not device or not phase or (scope.stands_for_capture and weight(device, phase) >= _NEARLY_THE_JOB):
        return "The job"
    return own_subject(phase)


def own_subject(phase: Phase) -> str:
    """Name a phase as the subject of a sentence."""
    return {"loop": "This loop", "other": "This phase"}.get(phase.kind, _LABELS[phase.kind].capitalize())


def sentence(limit: limits.OfPhase) -> str:
    match limit:
        case limits.Checkpoints():
            copied = f", copying {size(limit.copied_bytes)} to the host" if limit.copied_bytes else ""
            return (
                f"The GPU computes nothing during {plural(limit.count, 'checkpoint')} of "
                f"{duration(limit.each_ns)}{copied}. "
                f"Not counting start-up, checkpoints take {percent(limit.share)} of the time."
            )
        case limits.NoRequests():
            return "The server gets no requests in this time. That is spare capacity, and needs no fix."
        case limits.LateStart():
            return f"The loop had run for {duration(limit.wait_ns)} before it gave the GPU its first work."
        case limits.Unjudged(records_lost=True):
            return "Records were lost here, so this part cannot be judged."
        case limits.Unjudged():
            return "This phase is too short to matter."
