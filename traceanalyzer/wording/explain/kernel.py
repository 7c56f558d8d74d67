"""Says what some kernels cost, who launches them, and what their launch shapes and counters show."""

from collections.abc import Sequence

from traceanalyzer.engine.checks import Finding
from traceanalyzer.measure.explain.kernel import KernelFigures
from traceanalyzer.measure.kernels.launches import Launches
from traceanalyzer.measure.kernels.readings import readings
from traceanalyzer.measure.program.operators import WorkTime
from traceanalyzer.names import MATRIX_CATEGORIES
from traceanalyzer.units import between, capitalized, duration, percent, plural
from traceanalyzer.wording import regions
from traceanalyzer.wording.amounts import only
from traceanalyzer.wording.explain import answer
from traceanalyzer.wording.explain.answer import Answer, Table
from traceanalyzer.wording.inside_kernels import FROM_COUNTERS, LABELS, OCCUPANCY_LIMITS, limit_clause, value
from traceanalyzer.wording.kernel_flaws import describe_block

_ENOUGH_FOR_P95 = 20
_MOST_VARIANTS = 100
_HIDDEN = 0.05  # of their time
_PATH_NAMES = 2  # at the end of a path


def subject(kernels: KernelFigures) -> str:
    """Such as "the kernel relax", or "the 12 matching kernels"."""
    count = len(kernels.codes)
    names = {kernels.scope.catalog.short_name(code) for code in kernels.codes[:_MOST_VARIANTS].tolist()}
    if len(names) > 1 or count > _MOST_VARIANTS:
        return f"the {count:,} matching kernels"
    return f"the kernel {names.pop()}" if count == 1 else f"{count} variants of the kernel {names.pop()}"


def kernel_text(kernels: KernelFigures) -> str:
    who, takes = subject(kernels), "takes" if len(kernels.codes) == 1 else "take"
    return (
        f"{capitalized(who)} {takes} {answer.part_of_step(kernels.scope, kernels.span_ns)}, in "
        f"{plural(kernels.calls, 'launch', 'launches')} of {duration(kernels.span_ns / kernels.calls)} on average."
    )


def explain_kernel(kernels: KernelFigures, findings: Sequence[Finding]) -> Answer:
    scope, is_one = kernels.scope, len(kernels.codes) == 1
    rows, launchers = kernels.sums.largest(scope), kernels.launchers
    names = {scope.ops.names[code] for code in kernels.codes.tolist()}
    own = [finding for finding in findings if any(kernel.name in names for kernel in finding.kernels)]
    details = {
        "Where": answer.places(kernels.places),
        "Spread": _spread(kernels),
        "Overlap": _overlap(kernels),
        "Inside": _inside(kernels) if is_one else None,
        "Findings": answer.findings(own, scope),
    }
    first = _shapes(kernels) if is_one else answer.kernel_table(rows, kernels.span_ns)
    works = [time for time in kernels.works if time.work.signature.arguments]
    if works:
        second = Table(("Operator", "Time", "Reaches"), [_work(time, scope.step_count) for time in works])
    else:
        paths = [(" > ".join(row.path[-_PATH_NAMES:]), duration(row.gpu_ns)) for row in launchers[:3]]
        second = Table(("Launched in", "Time"), paths)
    return Answer(
        kernel_text(kernels),
        kernels.span_ns,
        kernels.breakdown,
        rows,
        launchers,
        answer.known(details),
        [first, second],
        phase=scope.phase.title if scope.phase else None,
    )


def _spread(kernels: KernelFigures) -> str | None:
    extremes, times = kernels.extremes_ns, kernels.durations
    if not extremes or extremes[0] == extremes[1]:
        return None
    text = f"a launch takes {between(*map(duration, extremes))}"
    if not times:
        return text
    p95 = f", and p95 {duration(times.p95_ns)}" if times.count >= _ENOUGH_FOR_P95 else ""
    return f"{text}; the median is {duration(times.median_ns)}{p95}"


def _overlap(kernels: KernelFigures) -> str | None:
    """Give the ledger's share where it is smaller, since the report quotes that one."""
    scope = kernels.scope
    share = scope.share(kernels.ops)
    if share * scope.step_ns > (1 - _HIDDEN) * kernels.span_ns:
        return None
    return f"other work runs at the same time, so this counts for {only(share)} of {scope.unit}"


def _inside(kernels: KernelFigures) -> str | None:
    """Describe the costliest launch shape that has counters, or else the costliest."""
    shapes = [launches for launches, _ in kernels.shapes[0]]
    if not shapes:
        return None
    launches = next((launches for launches in shapes if launches.counters), shapes[0])
    kind, figures = kernels.scope.catalog.classes[kernels.codes[0]], readings(launches)
    matrix_cores = kernels.scope.stack.tools.matrix_cores
    cores = {True: f"on {matrix_cores}", False: "on ordinary cores", None: None}[kind.tensor_core]
    facts = [kind.precision, cores if kind.category in MATRIX_CATEGORIES else None]
    facts += [f"{value(key, figures[key])} {LABELS[key]}" for key in ("registers", "shared_bytes") if figures.get(key)]
    if launches.occupancy and launches.occupancy.limit:
        facts.append(f"occupancy is limited by {OCCUPANCY_LIMITS[launches.occupancy.limit]}")
    facts += [f"{value(key, figures[key])} {LABELS[key]}" for key in FROM_COUNTERS if figures.get(key)]
    clause = limit_clause(launches)
    limit = f"The kernel {clause}." if clause else "The file has no hardware counters for this kernel."
    return "\n".join(filter(None, (", ".join(filter(None, facts)), limit)))


def _shapes(kernels: KernelFigures) -> Table:
    shapes, count = kernels.shapes
    whole_ns = max(kernels.span_ns * kernels.scope.step_count, 1)
    rows = [
        (_grid(launches), percent(launches.total_ns / whole_ns), duration(mean_ns), *_filling(launches))
        for launches, mean_ns in shapes
        if launches.shape.blocks
    ]
    head = "Launch shape" if count == len(shapes) else f"Launch shape ({len(shapes)} of {count:,})"
    return Table((head, "Share", "Per launch", "Occupancy", "Waves"), rows)


def _grid(launches: Launches) -> str:
    shape = launches.shape
    return plural(shape.blocks or 0, "block") + (f" of {describe_block(shape)}" if shape.threads else "")


def _filling(launches: Launches) -> tuple[str, str]:
    waves = f"{launches.waves:,.{2 if launches.waves < 10 else 0}f}" if launches.waves else "–"
    return percent(launches.occupancy.share) if launches.occupancy else "–", waves


def _work(time: WorkTime, steps: int) -> tuple[str, str, str]:
    signature, reached = time.work.signature, time.reached
    limit = f"{percent(reached.of_peak)} of {reached.limit} peak" if reached else "–"
    return f"{signature.name} {regions.shapes(signature.shapes)}", duration(time.gpu_ns / steps), limit
