"""Says how a step differs from the usual one of its phase."""

import math

from traceanalyzer.measure.explain.moment import longest_pauses
from traceanalyzer.measure.explain.parts import MOST_ROWS
from traceanalyzer.measure.explain.step import StepFigures, is_step
from traceanalyzer.measure.timeline.steps import Label
from traceanalyzer.units import duration, listed, percent
from traceanalyzer.wording import phases
from traceanalyzer.wording.explain import answer
from traceanalyzer.wording.explain.answer import Answer, Table
from traceanalyzer.wording.explain.moment import pause_text

# Judgements of what is worth saying.
_AS_USUAL = 0.03  # of the usual time
_NAMED_CAUSE = 0.15  # of the difference
_MOST_CAUSES = 3
_LISTED_CAUSE = 0.005  # of the step
_LONG_PAUSE = 0.2  # of the step
_MOSTLY = 0.5
_OTHER_AMOUNT = 0.05  # of the usual launches

_ROLES = {
    Label.WARMUP: "warm-up",
    Label.CUT_OFF: "the last of its loop, so it is timed only to the end of its own work",
    Label.PAUSE: "not a steady step, because of one long pause",
}


def step_text(step: StepFigures) -> str:
    if not is_step(step.scope, step.slot):  # the page has a bar for such time too
        time = f"{duration(step.span_ns)} goes to {phases.label(step.phase)}"
        return f"After step {step.number:,}, {time}: {_parts(step)}."
    opening = f"Step {step.number:,}{_role(step)} takes {duration(step.span_ns)}"
    if not step.scope.steps.is_read[step.slot]:  # only the page asks about such a step
        return f"{opening}. It is not in the sample, so its bar shows the parts of a similar step."
    if not step.usual_ns:
        return f"{opening}: {_parts(step)}."
    if not _differs(step):
        return f"{opening}, about the usual {duration(step.usual_ns)}: {_parts(step)}."
    difference_ns = step.span_ns - step.usual_ns
    causes = [
        f"{_signed(ns)} {answer.cause(step.scope, bucket)}"
        for place, (bucket, ns) in enumerate(step.changes_ns.items())
        if place < _MOST_CAUSES and (not place or abs(ns) >= _NAMED_CAUSE * abs(difference_ns))
    ]
    sentences = f"{opening} against the usual {duration(step.usual_ns)}: {listed(causes)}.", _work(step)
    return " ".join(filter(None, sentences))


def explain_step(step: StepFigures) -> Answer:
    kernels, regions = step.kernels, step.regions
    is_slower = _differs(step) and step.span_ns > (step.usual_ns or 0)
    details = {
        "Where": answer.places(step.places_of_extra_time) if is_slower else None,
        "Pause": _longest_pause(step),
        "When": f"the step lasts from {step.start_ns / 1e9:.6f} s to {(step.start_ns + step.span_ns) / 1e9:.6f} s",
        "Then": listed([f"{phases.label(phase)}, for {duration(time_ns)}" for phase, time_ns in step.following]),
    }
    tables = [_causes(step), _changed_kernels(step), answer.region_table("Region", regions)]
    return Answer(
        step_text(step),
        step.span_ns,
        step.breakdown,
        kernels,
        regions,
        answer.known(details),
        tables,
        phase=step.phase.title,
        step=step.number,
        start_ns=step.start_ns,
        usual_ns=step.usual_ns,
        usual_breakdown=step.usual_breakdown or None,
    )


def _differs(step: StepFigures) -> bool:
    return bool(step.usual_ns and abs(step.span_ns - step.usual_ns) > _AS_USUAL * step.usual_ns)


def _role(step: StepFigures) -> str:
    several = sum(phase.repeats for phase in step.scope.stretch.device.phases) > 1
    names_phase = step.label != Label.WARMUP and (several or step.phase is not step.scope.phase)
    roles = [*([phases.label(step.phase)] if names_phase else []), *filter(None, [_ROLES.get(step.label)])]
    return f" ({', '.join(roles)})" if roles else ""


def _parts(step: StepFigures) -> str:
    parts = list(step.breakdown.items())[:_MOST_CAUSES]
    shown = [(bucket, ns) for place, (bucket, ns) in enumerate(parts) if not place or ns >= 0.1 * step.span_ns]
    return listed([f"{percent(ns / step.span_ns)} {answer.cause(step.scope, bucket)}" for bucket, ns in shown])


def _signed(ns: float) -> str:
    return ("−" if ns < 0 else "+") + duration(abs(ns))


def _work(step: StepFigures) -> str | None:
    """Say that the step has another amount of work, or else which kernel changed."""
    own, usual = step.own, step.usual
    assert usual and step.usual_ns
    if own.tokens and usual.tokens and own.tokens != usual.tokens and not math.isnan(own.tokens + usual.tokens):
        return f"It computes {own.tokens:,.0f} tokens, against the usual {usual.tokens:,.0f}."
    launches, usual_launches = own.kernels.calls.sum(), usual.kernels.calls.sum()
    if abs(launches - usual_launches) > max(_OTHER_AMOUNT * usual_launches, 0.5):
        return f"It launches {launches:,.0f} kernels, against the usual {usual_launches:,.0f}."
    for kernel in step.changed_kernels[:1]:
        change_ns = kernel.total_ns - (kernel.usual_ns or 0)
        if change_ns / (step.span_ns - step.usual_ns) > _MOSTLY:
            return f"The kernel that changed most is {kernel.short_name} ({_signed(change_ns)})."
    return None


def _longest_pause(step: StepFigures) -> str | None:
    """Describe the step's longest pause, if that is much of it."""
    steps = step.scope.steps
    for pause in longest_pauses(step.scope, 1, steps.bounds(step.slot)):
        if pause.span_ns >= _LONG_PAUSE * step.span_ns:
            return pause_text(pause)
    return None


def _causes(step: StepFigures) -> Table:
    def label(bucket: str) -> str:
        return answer.cause(step.scope, bucket)

    if not step.usual_ns:
        parts = list(step.breakdown.items())[:MOST_ROWS]
        return Table(("Cause", "Time"), [(label(bucket), duration(ns)) for bucket, ns in parts])
    own, usual = step.breakdown, step.usual_breakdown
    noticeable = [bucket for bucket, ns in step.changes_ns.items() if abs(ns) >= _LISTED_CAUSE * step.span_ns]
    shown = (noticeable if _differs(step) else list(own))[: MOST_ROWS - 1]
    rows = [(label(bucket), own.get(bucket, 0), usual.get(bucket, 0)) for bucket in shown]
    rest = "all else", step.span_ns - sum(row[1] for row in rows), step.usual_ns - sum(row[2] for row in rows)
    return _compared("Cause", [*rows, rest] if rest[1] else rows)


def _changed_kernels(step: StepFigures) -> Table:
    if not step.usual_ns:
        return answer.kernel_table(step.kernels[:_MOST_CAUSES], step.span_ns)
    rows = [(row.short_name, row.total_ns, row.usual_ns or 0) for row in step.changed_kernels]
    return _compared("Kernel", [row for row in rows if abs(row[1] - row[2]) >= _LISTED_CAUSE * step.span_ns])


def _compared(head: str, rows: list[tuple[str, int, int]]) -> Table:
    cells = [(name, duration(own), duration(usual), _signed(own - usual)) for name, own, usual in rows]
    return Table((head, "This step", "Usual", "Change"), cells)
