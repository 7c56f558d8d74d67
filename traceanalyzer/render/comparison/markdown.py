"""Writes a comparison as Markdown, for a pull request or a CI job's summary."""

from traceanalyzer.render.comparison.leading import Line, leading_causes
from traceanalyzer.render.markdown import code, escape, table
from traceanalyzer.version import __version__
from traceanalyzer.wording.comparison import numbers, phrases
from traceanalyzer.wording.comparison.worded import WordedComparison
from traceanalyzer.wording.inside_kernels import CounterChange

_CAUSES_SHOWN = 10
_KERNELS_SHOWN = 3


def comparison_markdown(found: WordedComparison) -> str:
    blocks = [
        f"### GPU performance: {phrases.headline(found).lower()}",
        f"**{escape(phrases.summary(found))}**",
        escape(phrases.when_and_where(found)),
        "\n>\n".join(f"> **Warning:** {escape(text)}" for text in found.warnings),
        _phases(found),
        _budgets(found),
        f"{phrases.tail(found).capitalize()}." if phrases.tail(found) else "",
        causes_markdown(found),
        *map(_counters, found.counters[:_KERNELS_SHOWN]),
        "\n".join(
            f"- Finding {phrases.finding_change(f.change)}: {escape(f.title)} ({f.severity}, {code(f.rule)})"
            for f in found.findings
        ),
        _environment(found),
        f"Baseline {code(phrases.runs(found.baseline))}, candidate {code(phrases.runs(found.candidate))}. "
        f"*{escape(f'{found.method} Made by traceanalyze {__version__}.')}*",
    ]
    return "\n\n".join(block for block in blocks if block) + "\n"


def _phases(found: WordedComparison) -> str:
    rows = []
    for phase in phrases.shown_phases(found):
        *cells, verdict = map(escape, phrases.phase_cells(phase))
        verdict = f"**{verdict}**" if phrases.phase_status(phase) in ("broken", "unknown") else verdict
        rows.append((*cells, ": ".join(filter(None, (verdict, escape(phase.note))))))
    return table(phrases.PHASE_HEADS, rows, numeric=(1, 2, 3)) if rows else ""


def _budgets(found: WordedComparison) -> str:
    rows = (
        (
            escape(budget.name),
            *phrases.budget_values(budget),
            (budget.status if budget.status == "passed" else f"**{budget.status}**")
            + (f": {escape(budget.note)}" if budget.note else ""),
        )
        for budget in found.budgets
    )
    return table(("Budget", "Baseline", "Candidate", "Limit", "Status"), rows, numeric=(1, 2, 3))


def _cause(found: WordedComparison, line: Line) -> tuple[str, ...]:
    cause, amount = line.cause, (numbers.delta(line.delta_ns), phrases.share(found, line.delta_ns))
    if not cause:
        return *amount, escape(line.label), ""
    name = code(cause.short_name) if cause.is_kernel else escape(cause.short_name)
    return *amount, name, escape(phrases.how_changed(cause)) + (f" {code(cause.replaces)}" if cause.replaces else "")


def causes_markdown(found: WordedComparison) -> str:
    rows = [_cause(found, line) for line in leading_causes(found, _CAUSES_SHOWN)]
    if not rows:
        return ""
    heads = (phrases.per(found).capitalize(), "Of baseline", "Cause", "Change")
    return f"**By category:** {escape(', '.join(phrases.categories(found)))}.\n\n{table(heads, rows, numeric=(0, 1))}"


def _counters(change: CounterChange) -> str:
    return (
        f"**Counters of** {code(change.title)}\n\n{table(('', 'Baseline', 'Candidate'), change.rows, numeric=(1, 2))}"
    )


def _environment(found: WordedComparison) -> str:
    rows = [
        (escape(d.name), *(code(value) if value else phrases.setting(value) for value in (d.baseline, d.candidate)))
        for d in found.environment
    ]
    return table(("Environment", "Baseline", "Candidate"), rows) if rows else ""
