"""The titles of the what-ifs, and how savings were worked out."""

from dataclasses import dataclass

from traceanalyzer.engine import whatif
from traceanalyzer.measure.replay.fix import Fix, Saving
from traceanalyzer.measure.scope import Scope
from traceanalyzer.units import percent
from traceanalyzer.wording.checks import OBSTACLES
from traceanalyzer.wording.shared_advice import FEWER_BITS

_TITLES = {
    whatif.FASTER_GPU: "A GPU twice as fast",
    whatif.PERFECT_INPUT: "A perfect input pipeline",
    whatif.MIXED_PRECISION: "16-bit mixed precision in place of TF32",
    whatif.ALL_FIXED: "All findings fixed",
}
_CAUTIONS = {whatif.MIXED_PRECISION: FEWER_BITS}
_RULES_OF_WHAT_IF = {
    whatif.PERFECT_INPUT: {"input-stall"},
    whatif.MIXED_PRECISION: {"mixed-precision", "fp32-fallback"},
}
_WORTH_GUESSING = 0.05  # of the time; a smaller upper end still says that input is no limit
_WORTH_MENTIONING = 0.02  # of the time, as a saving or as unexplained delay


@dataclass(frozen=True)
class WhatIf:
    id: str
    title: str
    saving: Saving
    caution: str | None = None  # if the change can alter the job's results


@dataclass(frozen=True)
class Estimates:
    """How the savings were worked out."""

    method: str  # as Saving.method
    note: str
    unchanged_error: float | None = None  # of a replay with no fix, against the measured time
    unexplained_share: float | None = None  # idle time that the replay carries as a fixed delay


def what_if(id_: str, saving: Saving) -> WhatIf:
    return WhatIf(id_, _TITLES[id_], saving, _CAUTIONS.get(id_))


def is_covered(entry: WhatIf, rules: set[str]) -> bool:
    """Whether the plan, or a finding of one of these rules, already says what this what-if would."""
    return entry.id == whatif.ALL_FIXED or bool(rules & _RULES_OF_WHAT_IF.get(entry.id, set()))


def informs(entry: WhatIf, scope: Scope) -> bool:
    """Return whether a what-if is worth printing.

    A faster loader is not worth printing if the program has no loader, or if nothing ties its pauses to one.
    """
    if entry.id == whatif.MIXED_PRECISION:
        return entry.saving.high >= _WORTH_MENTIONING
    is_guess = not entry.saving.low_ns and entry.saving.high >= _WORTH_GUESSING
    return entry.id != whatif.PERFECT_INPUT or (scope.stack.runtime.has_loader and not is_guess)


def estimates(scope: Scope, change: str = "each fix") -> Estimates:
    """Say how the savings were worked out. `change` names what they are the savings of."""
    if not scope.device:
        note = (
            "Savings are shares of GPU time (Amdahl's bound). A summary cannot show idle time or overlap, "
            "so the gain in wall time may be smaller."
        )
        return Estimates("amdahl", note)
    if obstacle := scope.stretch.replay_obstacle:
        note = (
            f"The steps could not be replayed, because {OBSTACLES[obstacle]}. Each saving is instead the problem's "
            "exposed time: the part that no computing hides."
        )
        return Estimates("exposed", note)
    replay = scope.stretch.replay
    assert replay
    unexplained = replay.unexplained_share
    note = f"Savings come from replaying {'the steady steps' if scope.has_steps else 'the capture'} with {change}."
    if unexplained >= _WORTH_MENTIONING:
        note += f" {percent(unexplained)} of the time is delay of unknown cause, which the replay leaves unchanged."
    return Estimates("replay", note, abs(replay.gain(Fix())), unexplained)
