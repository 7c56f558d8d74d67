"""Says what a user's own what-if would gain."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from traceanalyzer.engine.speedup import Speedup
from traceanalyzer.measure.replay.fix import Saving
from traceanalyzer.measure.scope import Scope
from traceanalyzer.units import duration
from traceanalyzer.wording import phases, phrases, savings
from traceanalyzer.wording.explain import answer
from traceanalyzer.wording.phase_reports import LIMITS

_NOTHING = 0.005


@dataclass(frozen=True, repr=False)
class Outcome:
    """Times are those of the mean step; for a summary, of all GPU time."""

    text: str
    saving: Saving
    limit: str | None
    phase: str | None
    details: Mapping[str, str]  # by label
    warnings: Sequence[str] = ()

    @property
    def expected(self) -> float:
        return self.saving.expected

    @property
    def before_ns(self) -> int:
        return self.saving.of_ns

    @property
    def after_ns(self) -> int:
        return self.saving.of_ns - self.saving.expected_ns


def outcome(
    scope: Scope,
    subject: str,
    time_ns: int,
    factor: float,
    found: Speedup,
    elsewhere: Sequence[tuple[Scope, str, Speedup]],
) -> Outcome:
    """Word a speedup of `subject`, which takes `time_ns` now.

    `elsewhere` has each other phase in which the name matches something, with what it matches there.
    """
    saving = found.saving
    faster = "taking no time" if math.isinf(factor) else "twice as fast" if factor == 2 else f"{factor:g} times as fast"
    text = f"With {subject} {faster}, {answer.unit(scope)} {_change(saving)}."
    if found.limit:
        limit = "limited by waiting for input" if found.limit == "input" else LIMITS[found.limit]
        text += f" What remains is {limit}."
    else:
        text += " The trace cannot tell what would limit the remaining time."
    if found.loader_may_limit:
        text += " Expect the low end of that range if the data loader cannot keep up."
    others = (
        f"In {phases.within_sentence(phases.label(other.phase))}, with {matched} {faster}, "
        f"{'each step' if other.has_steps else 'the time'} {_change(gain.saving)}."
        for other, matched, gain in elsewhere
        if other.phase
    )
    details = {
        "Now": f"that work takes {answer.part_of_step(scope, time_ns)}",
        "Phases": "\n".join(others),
        "Comms": "Collectives are assumed to get no faster, because they also wait for other GPUs."
        * found.leaves_collectives,
        "Method": savings.estimates(scope, "this speedup").note,
    }
    return Outcome(text, saving, found.limit, scope.phase.title if scope.phase else None, answer.known(details))


def _change(saving: Saving) -> str:
    before = duration(saving.of_ns)
    if saving.high < _NOTHING:
        return f"stays at {before}"
    return f"goes from {before} to {duration(saving.of_ns - saving.expected_ns)}, which saves {phrases.gain(saving)}"
