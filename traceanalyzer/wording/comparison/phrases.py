"""The headings, cells and labels that every layout of a worded comparison shares."""

from traceanalyzer import units
from traceanalyzer.gate.outcome import EXIT_FAILED, EXIT_UNKNOWN, STATUS_OF_VERDICT, Cause, GrownRegion, Side, When
from traceanalyzer.measure.timeline import buckets
from traceanalyzer.wording.comparison import numbers
from traceanalyzer.wording.comparison.verdict import metric_name
from traceanalyzer.wording.comparison.worded import BudgetCheck, PhaseChange, WordedComparison
from traceanalyzer.wording.phases import label_of

_VERDICTS = {
    "regression": "Regression",
    "improvement": "Improvement",
    "within-limit": "Within limit",
    "inconclusive": "Inconclusive",
}
# By the status of the budgets that overrule the verdict: the headline, and the words before their names.
_OVERRULED = {
    "broken": ("Budget broken", "Past its limit"),
    "unknown": ("Budget not checked", "Could not be checked"),
}
_KINDS = {"less-overlap": "overlaps less with other work", "more-overlap": "overlaps more with other work"}
# Judgements of what reads well.
_MAX_CATEGORIES = 5
_MIN_CATEGORY_SHARE = 0.05  # of the largest category's change
_MIN_PHASE_SHARE = 0.01  # of a span
_MAX_PHASES = 6
_MIN_FACTOR_SHOWN = 3  # from here "3.0× as long" is clearer than "+200%"


def _overruling_status(found: WordedComparison) -> str | None:
    """Return the status of the budgets that decide the exit code, or None if the verdict does."""
    if found.exit_code == EXIT_FAILED and found.verdict != "regression":
        return "broken"
    if found.exit_code == EXIT_UNKNOWN and found.verdict != "inconclusive":
        return "unknown"
    return None


def headline(found: WordedComparison) -> str:
    """Give the verdict in a word or two. If a budget decides the exit code, give the budget's result instead."""
    status = _overruling_status(found)
    return _OVERRULED[status][0] if status else _VERDICTS[found.verdict]


def summary(found: WordedComparison) -> str:
    """Return the verdict's sentence, preceded by the names of any budgets that overrule it."""
    status = _overruling_status(found)
    if not status:
        return found.text
    names = "; ".join(budget.name for budget in found.budgets if budget.status == status)
    return f"{_OVERRULED[status][1]}: {names}. {found.text}"


def runs(side: Side) -> str:
    """Name a side after its runs, as in "old-1.sqlite and others (3 runs)"."""
    first = side.labels[0]
    if len(side.labels) == 1:
        return first
    others = " and others" if len(set(side.labels)) > 1 else ""
    return f"{first}{others} ({len(side.labels)} runs)"


def metric(found: WordedComparison) -> str:
    return metric_name(found.metric, found.unit)


def per(found: WordedComparison) -> str:
    """Name the unit of the causes' times, such as "per step of decoding"."""
    stepped = [phase for phase in found.phases if phase.baseline_step_ns is not None]
    own = next((phase for phase in stepped if (phase.name or phase.kind) == found.phase), None)
    if not own or len(stepped) == 1:
        return f"per {found.unit}"
    return "per checkpoint" if own.kind == "checkpoint" else f"per step of {label_of(own.kind, own.name)}"


def values(found: WordedComparison) -> str:
    """Give the metric on both sides, as in "Step time: 291.0 ms → 297.2 ms"."""
    before_ns, after_ns = found.baseline.value_ns, found.candidate.value_ns
    if before_ns is None or after_ns is None:
        return ""
    name = metric_name(found.metric, found.unit, capital=True)
    mean = f"{name}: {numbers.precise(before_ns)} → {numbers.precise(after_ns)}"
    return f"{mean}; {tail(found)}" if tail(found) else mean


def tail(found: WordedComparison) -> str:
    """Give the slow steps' time on both sides, as in "95th percentile: 16.90 ms → 118.0 ms"."""
    before_ns, after_ns = found.baseline.tail_ns, found.candidate.tail_ns
    if before_ns is None or after_ns is None:
        return ""
    return f"95th percentile: {numbers.precise(before_ns)} → {numbers.precise(after_ns)}"


def when_and_where(found: WordedComparison) -> str:
    """Say when the candidate is slower and in which region, as far as that is known."""
    sentences = _when(found.when) if found.when else "", _region(found.region) if found.region else ""
    return " ".join(filter(None, sentences))


def _when(when: When) -> str:
    if when.kind == "throughout":
        return "The candidate is slower throughout."
    if when.kind == "from-step":
        until = f"to step {when.last:,}" if when.last else "on"
        return f"The candidate is slower from step {when.first:,} {until}."
    how_often = f"in one step out of every {when.every}" if when.every else "now and then"
    return f"The candidate is slower {how_often}."


def _region(region: GrownRegion) -> str:
    noun = "" if region.kind == "line" else f"the {region.kind} "
    now = numbers.precise(region.candidate_ns)
    times = f"{numbers.precise(region.baseline_ns)} → {now}" if region.baseline_ns else f"new, {now}"
    return f"Most of the added time is in {noun}“{region.name}” ({times} per step)."


def shown_phases(found: WordedComparison) -> list[PhaseChange]:
    """Pick the phases that are worth a row, the main one first. Returns an empty list if only one is."""
    spans_ns = sum(phase.baseline_ns for phase in found.phases), sum(phase.candidate_ns for phase in found.phases)

    def claim(phase: PhaseChange) -> float:
        shares = phase.baseline_ns / max(spans_ns[0], 1), phase.candidate_ns / max(spans_ns[1], 1)
        return max(shares) + phase.decides + ((phase.name or phase.kind) == found.phase)

    worthy = sorted((phase for phase in found.phases if claim(phase) >= _MIN_PHASE_SHARE), key=claim, reverse=True)
    shown = [phase for phase in found.phases if phase in worthy[:_MAX_PHASES]]
    return shown if len(shown) > 1 else []


PHASE_HEADS = ("Phase", "Total", "Per step", "Change", "Verdict")


def phase_cells(phase: PhaseChange) -> tuple[str, ...]:
    """Return a cell for each of PHASE_HEADS. The caller adds the phase's note after them."""
    steps_ns = phase.baseline_step_ns, phase.candidate_step_ns
    change = "" if phase.change is None else numbers.signed(phase.change)
    return (
        label_of(phase.kind, phase.name) + (" of the baseline" if phase.name and not phase.candidate_ns else ""),
        " → ".join(units.duration(ns) if ns else "none" for ns in (phase.baseline_ns, phase.candidate_ns)),
        " → ".join(numbers.precise(ns) for ns in steps_ns if ns is not None),
        f"{change} ({numbers.interval(phase.interval)})" if phase.interval and any(phase.interval) else change,
        _VERDICTS[phase.verdict].lower() if phase.verdict else "",
    )


def phase_status(phase: PhaseChange) -> str | None:
    """Return "passed", "broken" or "unknown", as for a budget. Returns None if the phase cannot fail the gate."""
    return STATUS_OF_VERDICT[phase.verdict] if phase.verdict and phase.decides else None


def step_spread(side: Side) -> str:
    """Describe a side's step times, as in "30 steps from 9.8 ms to 10.4 ms, mean 10.1 ms"."""
    least, most = numbers.precise(min(side.step_times_ns)), numbers.precise(max(side.step_times_ns))
    slowest = f", 95th percentile {numbers.precise(side.tail_ns)}" if side.tail_ns else ""
    return f"{sum(side.steps):,} steps from {least} to {most}, mean {numbers.precise(side.value_ns or 0)}{slowest}"


def share(found: WordedComparison, ns: float) -> str:
    """Format a time as a percentage of the baseline, so that the causes' shares add up to the change."""
    return numbers.signed(ns / (found.baseline.value_ns or 1))


def share_note(found: WordedComparison, whose: str = "the baseline's") -> str:
    """Say what the causes' percentages are shares of."""
    return f"Each percentage is a share of {whose} {numbers.precise(found.baseline.value_ns or 0)}."


def smaller_causes(count: int, category: str | None) -> str:
    return units.plural(count, "smaller cause") + (f" in {buckets.label(category)}" if category else "")


def categories(found: WordedComparison) -> list[str]:
    """List the largest net changes by category. Here a removed kernel and its replacements cancel out."""
    net_ns: dict[str, int] = {}
    for cause in found.causes:
        net_ns[cause.category] = net_ns.get(cause.category, 0) + cause.delta_ns
    largest = sorted(net_ns.items(), key=lambda item: -abs(item[1]))[:_MAX_CATEGORIES]
    floor_ns = _MIN_CATEGORY_SHARE * max(map(abs, net_ns.values()), default=0)
    shown = [(name, ns) for name, ns in largest if ns and abs(ns) >= floor_ns]
    return [f"{buckets.label(name)} {numbers.delta(ns)}" for name, ns in shown]


def how_changed(cause: Cause) -> str:
    """Say how a cause changed, to stand beside its name. If `cause.replaces` is set, the caller appends it."""
    before_ns, after_ns = cause.baseline_ns, cause.candidate_ns
    if cause.category == "idle":
        return f"{units.duration(before_ns)} → {units.duration(after_ns)}"
    label = f"{buckets.label(cause.category)}, " if cause.is_kernel and cause.category != "unknown" else ""
    if cause.kind == "replaced":
        other_algorithm = cause.category == "conv" and not cause.only_precision
        return f"{label}another algorithm, in place of" if other_algorithm else f"{label}in place of"
    if cause.kind in ("more-calls", "fewer-calls"):
        return f"{label}{_calls(cause.baseline_calls)} → {_calls(cause.candidate_calls)} calls"
    if cause.kind == "slower" and after_ns >= _MIN_FACTOR_SHOWN * before_ns > 0:
        return f"{label}slower: {after_ns / before_ns:,.1f}× as long"
    if cause.kind in ("slower", "faster") and before_ns:
        return f"{label}{cause.kind}: {numbers.signed(cause.delta_ns / before_ns)}"
    return label + _KINDS.get(cause.kind, cause.kind)


def how_changed_in_full(cause: Cause) -> str:
    """Say how a cause changed and what it replaces, for layouts that do not mark up names."""
    return f"{how_changed(cause)} {cause.replaces or ''}".rstrip()


def _calls(count: float | None) -> str:
    return f"{round(count or 0, 2):,.10g}"


def budget_values(budget: BudgetCheck) -> tuple[str, ...]:
    """Format a budget's baseline, candidate and limit."""
    layout = {"ns": numbers.precise, "bytes": units.size, "fraction": "{:.2%}".format, "count": "{:.0f}".format}[
        budget.unit
    ]
    return tuple("–" if value is None else layout(value) for value in (budget.baseline, budget.candidate, budget.limit))


def finding_change(change: str) -> str:
    """Say whether a finding appeared or disappeared."""
    return "disappeared" if change == "went" else change


def setting(value: str | None) -> str:
    """Format the value of an environment variable or a version."""
    return "not set" if value is None else value or "empty"
