"""Splits a change into causes that add up to it. The thresholds are judgements."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from traceanalyzer.gate.align.samples import Sample
from traceanalyzer.gate.align.work import INPUT, OUTPUT
from traceanalyzer.gate.baseline.digest import Operation, Tally
from traceanalyzer.gate.judge.pairing import Pair, pair_up
from traceanalyzer.gate.outcome import Cause
from traceanalyzer.gate.remarks import Remark, remark
from traceanalyzer.measure.timeline import buckets
from traceanalyzer.names import MATRIX_CATEGORIES

_CALL_DECIMALS = 3  # calls are means over steps
_MAX_CALLS_LEFT = 0.9  # of its calls; a kernel with fewer has moved into graphs or compiled kernels
_MIN_MOVED_SHARE = 0.2  # the moved kernels must explain this share of the change in graph or compiled time
_MAX_UNEXPLAINED_IDLE = 0.5  # of idle time; past it, a side's reasons for idling are not compared
_NEVER_MOVED = (INPUT, OUTPUT, "migration")
_FUSABLE = frozenset(buckets.COMPUTE).difference(MATRIX_CATEGORIES)
_INTO_GRAPHS, _OUT_OF_GRAPHS = "work moved into CUDA graphs", "work moved out of CUDA graphs"
_GRAPH_TOPICS = {_INTO_GRAPHS: "into-graphs", _OUT_OF_GRAPHS: "out-of-graphs"}
_MOST = 0.5
_MANY_KINDS, _ALIKE = 3, 0.25  # for "all-alike": the fewest categories, and how far each may be from the whole change
_MUCH = 0.25  # of the change must lie in matrix work, before a change of precision is mentioned


def explain(baseline: Sample, candidate: Sample) -> tuple[tuple[Cause, ...], tuple[Remark, ...]]:
    """Return the causes, largest first, and remarks that sum up the change as a programmer would.

    The causes' deltas add up to the difference of the rounded values.
    """
    graphs, pairs = _graph_causes(pair_up(baseline.rows, candidate.rows))
    compiled, pairs, told = _compiled_causes(pairs)
    causes = _merge_same_named([*map(_cause, pairs), *graphs, *compiled, *_idle_causes(baseline, candidate)])
    change_ns = round(candidate.value_ns) - round(baseline.value_ns)
    causes = [cause for cause in _summing_to(change_ns, causes) if cause.delta_ns]
    causes.sort(key=lambda cause: (cause.delta_ns if change_ns < 0 else -cause.delta_ns, cause.name))
    if change_ns:
        told += [remark(_GRAPH_TOPICS[cause.name]) for cause in graphs]
        told = [*_matrix_changes(baseline, candidate, causes, change_ns), *told] or _largest_part(causes, change_ns)
    return tuple(causes), tuple(told)


def _matrix_changes(baseline: Sample, candidate: Sample, causes: Sequence[Cause], change_ns: int) -> Iterator[Remark]:
    matrix = [cause for cause in causes if cause.bucket in MATRIX_CATEGORIES]
    before, after = _matrix_precision(baseline), _matrix_precision(candidate)
    swapped = [cause for cause in matrix if cause.bucket == "conv" and cause.kind in ("replaced", "added", "removed")]
    has_successors = len({cause.kind for cause in swapped}) > 1 or any(cause.replaces for cause in swapped)
    if before and after and before != after:
        if abs(sum(cause.delta_ns for cause in matrix) / change_ns) >= _MUCH:
            yield remark("other-precision", before=before, after=after)
    elif sum(cause.delta_ns for cause in swapped) / change_ns >= _MOST and has_successors:
        yield remark("other-algorithms")


def _matrix_precision(sample: Sample) -> str | None:
    """Return the precision in which most of the matrix work runs, if its kernels' names tell."""
    time_ns: dict[str | None, float] = defaultdict(float)
    for row in sample.rows.values():
        if row.operation.category in MATRIX_CATEGORIES:
            time_ns[row.operation.precision] += row.tally.ns
    return next((precision for precision, ns in time_ns.items() if ns > _MOST * sum(time_ns.values())), None)


def _largest_part(causes: Sequence[Cause], change_ns: int) -> list[Remark]:
    """Name the bucket that holds most of the change. If all kinds of kernels changed alike, say that instead."""
    before_ns: Counter[str] = Counter()
    delta_ns: Counter[str] = Counter()
    for cause in causes:
        before_ns[cause.bucket] += cause.baseline_ns
        delta_ns[cause.bucket] += cause.delta_ns
    overall = change_ns / max(before_ns.total(), 1)
    kernels = [bucket for bucket, ns in before_ns.items() if ns and bucket in buckets.COMPUTE]
    if len(kernels) >= _MANY_KINDS and all(abs(delta_ns[it] / before_ns[it] / overall - 1) < _ALIKE for it in kernels):
        return [remark("all-alike")]
    bucket = max(delta_ns, key=lambda own: delta_ns[own] / change_ns, default="unknown")
    says_little = delta_ns[bucket] / change_ns < _MOST or bucket in ("unknown", "other", buckets.GRAPH)
    return [] if says_little else [remark("mostly-in", bucket=bucket)]


def _summing_to(change_ns: int, causes: list[Cause]) -> list[Cause]:
    """Add what rounding leaves over to the largest cause."""
    if not causes:
        return []
    left_ns = change_ns - sum(cause.delta_ns for cause in causes)
    *others, largest = sorted(causes, key=lambda cause: abs(cause.delta_ns))
    if largest.candidate_ns:
        return [*others, replace(largest, candidate_ns=largest.candidate_ns + left_ns)]
    return [*others, replace(largest, baseline_ns=largest.baseline_ns - left_ns)]


def _cause(pair: Pair) -> Cause:
    operation, (before, after) = pair.operation, pair.tallies
    replaces, only_precision = None, False
    if pair.replaced and pair.before:
        old = pair.before.operation
        only_precision = old.short_name == operation.short_name
        replaces = f"{old.short_name} in {old.precision}" if only_precision else old.short_name
    return Cause(
        name=operation.name,
        short_name=operation.short_name,
        bucket=operation.category,
        kind=_kind(pair),
        baseline_ns=round(before.exposed_ns),
        candidate_ns=round(after.exposed_ns),
        baseline_calls=round(before.calls, _CALL_DECIMALS),
        candidate_calls=round(after.calls, _CALL_DECIMALS),
        replaces=replaces,
        only_precision=only_precision,
    )


def _kind(pair: Pair) -> str:
    if not pair.before:
        return "added"
    if not pair.after:
        return "removed"
    return "replaced" if pair.replaced else _largest_effect(*pair.tallies)


def _largest_effect(before: Tally, after: Tally) -> str:
    """Name a change after the largest of three effects: the number of calls, the time of each, and overlap."""
    delta_ns = after.exposed_ns - before.exposed_ns
    exposed_share = before.exposed_ns / before.ns if before.ns else 1
    by_calls = (after.calls / before.calls - 1) * before.exposed_ns if before.calls else 0
    by_time = (after.ns - before.ns) * exposed_share - by_calls
    effects = {
        ("more-calls", "fewer-calls"): by_calls,
        ("slower", "faster"): by_time,
        ("less-overlap", "more-overlap"): delta_ns - by_calls - by_time,
    }
    if_longer, if_shorter = max(effects, key=lambda kinds: effects[kinds] * delta_ns)
    return if_shorter if delta_ns < 0 else if_longer


def _moved_into(pairs: list[Pair], is_host: Callable[[Operation], bool]) -> tuple[list[Pair], list[Pair]]:
    """Find work that moved into CUDA graphs or compiled kernels, or out of them.

    The "hosts" are the graphs or compiled kernels. Returns their pairs, and the pairs whose calls they took over.
    Both lists are empty if nothing moved.
    """
    hosts = [pair for pair in pairs if is_host(pair.operation)]
    growth_ns = sum(pair.delta_ns for pair in hosts)
    moved = [pair for pair in pairs if not is_host(pair.operation) and _has_moved(pair, growth_ns > 0)]
    if not growth_ns or -sum(pair.delta_ns for pair in moved) / growth_ns < _MIN_MOVED_SHARE:
        return [], []
    return hosts, moved


def _has_moved(pair: Pair, inwards: bool) -> bool:
    """Return whether an operation has clearly fewer calls on the side where the hosts take more time."""
    if pair.replaced or pair.operation.category in _NEVER_MOVED:
        return False
    before, after = pair.tallies
    visible, hidden = (before, after) if inwards else (after, before)
    return hidden.calls < _MAX_CALLS_LEFT * visible.calls


def _graph_causes(pairs: list[Pair]) -> tuple[list[Cause], list[Pair]]:
    """Make one cause of the kernels that vanish into CUDA graphs or come out of them. Also returns the other pairs."""
    graphs, moved = _moved_into(pairs, lambda operation: operation.category == buckets.GRAPH)
    if not graphs:
        return [], pairs
    name = _INTO_GRAPHS if graphs[0].delta_ns > 0 else _OUT_OF_GRAPHS
    return _as_one(name, buckets.GRAPH, [*graphs, *moved], pairs)


def _compiled_causes(pairs: list[Pair]) -> tuple[list[Cause], list[Pair], list[Remark]]:
    """Make one cause of compiled kernels and those that they replace, where only one side has compiled ones."""
    fusable = [pair for pair in pairs if pair.operation.is_kernel and pair.operation.category in _FUSABLE]
    compiled, moved = _moved_into(fusable, lambda operation: operation.is_compiled)
    sides = {pair.after is None for pair in compiled}
    if len(sides) != 1 or any(pair.before and pair.after and pair.before.operation.is_compiled for pair in compiled):
        return [], pairs, []
    members, undone = [*compiled, *moved], sides.pop()
    before, after = (sum(pair.tallies[side].calls for pair in members) for side in (0, 1))
    told = remark("no-longer-compiled" if undone else "compiled", before=before, after=after)
    name = "plain kernels in place of compiled ones" if undone else "compiled kernels in place of plain ones"
    return *_as_one(name, "elementwise", members, pairs), [told]


def _as_one(name: str, bucket: str, members: list[Pair], pairs: list[Pair]) -> tuple[list[Cause], list[Pair]]:
    before_ns, after_ns = (round(sum(pair.tallies[side].exposed_ns for pair in members)) for side in (0, 1))
    cause = Cause(name, name, bucket, "slower" if after_ns > before_ns else "faster", before_ns, after_ns)
    taken = set(map(id, members))
    return [cause], [pair for pair in pairs if id(pair) not in taken]


def _idle_causes(baseline: Sample, candidate: Sample) -> list[Cause]:
    """Make a cause of each idle bucket of the ledger."""
    sides = [baseline.idle_ns, candidate.idle_ns]
    # If one side cannot say why it idled, its time would seem to move from one cause to another.
    if any(side.get(buckets.UNEXPLAINED, 0) > _MAX_UNEXPLAINED_IDLE * sum(side.values()) for side in sides):
        sides = [{buckets.UNEXPLAINED: sum(side.values())} for side in sides]
    causes = []
    for bucket in buckets.IDLE:
        before_ns, after_ns = (round(side.get(bucket, 0)) for side in sides)
        name = buckets.label(bucket)
        kind = "more-idle" if after_ns > before_ns else "less-idle"
        causes.append(Cause(name, name, bucket, kind, before_ns, after_ns))
    return causes


def _merge_same_named(causes: list[Cause]) -> list[Cause]:
    """Make one cause of the template instances that share a short name and changed in the same respect."""
    groups: dict[tuple[str | None, ...], list[Cause]] = defaultdict(list)
    for cause in causes:
        respect = "slower" if cause.kind == "faster" else cause.kind
        groups[cause.short_name, cause.bucket, respect, cause.replaces].append(cause)
    return [_merged(group) if len(group) > 1 else group[0] for group in groups.values()]


def _merged(group: list[Cause]) -> Cause:
    """Sum several causes, under the name of the one that adds the most to it."""
    sign = 1 if sum(cause.delta_ns for cause in group) >= 0 else -1
    return replace(
        max(group, key=lambda cause: sign * cause.delta_ns),
        baseline_ns=sum(cause.baseline_ns for cause in group),
        candidate_ns=sum(cause.candidate_ns for cause in group),
        baseline_calls=round(sum(cause.baseline_calls or 0 for cause in group), _CALL_DECIMALS),
        candidate_calls=round(sum(cause.candidate_calls or 0 for cause in group), _CALL_DECIMALS),
    )
