"""Checks that runs are complete and come from one program, and pairs their GPUs. The thresholds are judgements."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean

from msgspec.structs import replace

from traceanalyzer.gate.baseline.digest import Digest
from traceanalyzer.gate.remarks import Remark, remark
from traceanalyzer.measure.timeline import buckets
from traceanalyzer.names import MATRIX_CATEGORIES

# Libraries choose these by version, precision and GPU, so their names say little about the program.
_LIBRARY_CATEGORIES = (*MATRIX_CATEGORIES, "layout")
_MUCH_IN_GRAPHS = 0.3  # of compute time; from here only the kernels outside the CUDA graphs can be checked
_NAMES_OUTSIDE_GRAPHS = 0.5  # the part of those that the other run must have
_SHARED_TIME = 0.6  # of each run's kernel time, in kernels that both have
# One run may only add a few costly kernels to the other. That needs this share of one run's time, and this share of all
# kernel names, to be common to both.
_CONTAINED_TIME, _CONTAINED_NAMES = 0.9, 0.3
_SHARED_OWN_NAMES = 0.45  # of the kernels that no library chooses
_REAL_PART = 0.25  # of the busiest GPU's kernel time
_KEPT_UP = 0.9  # of its usual part of the job's iterations, or of its time. Captures cut each GPU at another point
_SHARED_BESIDE_COMPILED = 0.25  # of kernel time, where a compiler replaced one run's own kernels


def obstacles(baseline: Sequence[Digest], candidate: Sequence[Digest]) -> list[Remark]:
    """List what stands in the way of comparing these runs, the gravest first."""
    named = [*_named("baseline", baseline), *_named("candidate", candidate)]
    first_name, first = named[0]
    empty = [remark("no-gpu-work", run=name, **_losses(run)) for name, run in named if not _has_work(run)]
    found = [remark("incomplete-capture", run=name, **_losses(run)) for name, run in named if run.losses]
    others = [name for name, run in named[1:] if not same_program(first, run)]
    found += [remark("different-programs", first=first_name, other=name) for name in others[:1]]
    windows = {bool(run.selected.window_ns): name for name, run in named if not run.made_as}
    if len(windows) > 1:
        found.append(remark("one-window", run=windows[True], other=windows[False]))
    return empty or found


def _named(side: str, runs: Sequence[Digest]) -> Iterator[tuple[tuple[str, int | None], Digest]]:
    """Yield each run with its side and its number. The number is None if the side has only one run."""
    for number, run in enumerate(runs, 1):
        yield (side, number if len(runs) > 1 else None), run


def _losses(run: Digest) -> dict[str, tuple[tuple[str, ...], tuple[str, ...]]]:
    return {"losses": (run.losses, run.names.loss_texts)}


def _has_work(run: Digest) -> bool:
    return any(tally.ns > 0 for key, tally in run.totals.items() if key != "migration")


def distinct(runs: Sequence[Digest]) -> list[Digest]:
    """Keep each recording once. Given twice, it would pass for two runs that agree perfectly."""
    kept: list[Digest] = []
    for run in runs:
        if not any(_same_recording(run, other) for other in kept):
            kept.append(run)
    return kept


def same_recordings(baseline: Sequence[Digest], candidate: Sequence[Digest]) -> bool:
    return len(baseline) == len(candidate) and all(map(_same_recording, baseline, candidate))


def _same_recording(run: Digest, other: Digest) -> bool:
    if run.losses != other.losses:
        return False
    if run.made_as != other.made_as and run.span_ns:  # two releases may judge other steps, or another rank
        if run.span_ns != other.span_ns:
            return run.span_ns in other.rank_spans_ns or other.span_ns in run.rank_spans_ns
        return sum(tally.calls for tally in run.totals.values()) == sum(tally.calls for tally in other.totals.values())
    times = [sorted(tally[:2] for tally in own.totals.values()) for own in (run, other)]
    return times[0] == times[1] and run.phases == other.phases and run.gpus == other.gpus


def as_seen_in(run: Digest, same: Digest) -> Digest:
    """Copy the measurements of `same` into `run`. Two releases may find different steps in the same recording."""
    taken = "totals", "operations", "phases", "span_ns", "idle_ns", "gpus", "lacks_gpus", "made_as"
    return replace(run, **{name: getattr(same, name) for name in taken})


def gpu_pairs(
    baseline: Sequence[Digest], candidate: Sequence[Digest]
) -> dict[int, tuple[Sequence[Digest], Sequence[Digest]]]:
    """Pair the GPUs that work independently, by their place in the job. It is empty if there are none."""
    counts = {len(run.gpus) for run in candidate}
    if len(counts) > 1 or any(run.made_as for run in baseline):
        return {}
    count = counts.pop()
    # If the number of GPUs changed, their indexes do not match. Then compare each GPU with the baseline's busiest.
    are_parallel = all(len(run.gpus) == count for run in baseline)
    most_ns = max((gpu.compute_ns for gpu in baseline[0].gpus), default=0)
    pairs: dict[int, tuple[Sequence[Digest], Sequence[Digest]]] = {}
    for place in range(count):
        after = [_gpu(run, place) for run in candidate]
        if are_parallel:
            before = [_gpu(run, place) for run in baseline]
            # Without steps, a GPU's span says how fast the job is only if it does a real part of the work.
            if before[0].step_count or before[0].compute_ns >= _REAL_PART * most_ns:
                pairs[place] = before, after
        elif baseline[0].step_count and same_program(baseline[0], after[0]):
            pairs[place] = baseline, after
    return pairs


def lost_a_gpu(baseline: Sequence[Digest], candidate: Sequence[Digest]) -> bool:
    """Return whether fewer GPUs work independently than before. Equally fast steps then get less done."""
    alone = [run for run in candidate if not run.communicates and run.selected.device is None]
    return any(max(len(run.gpus), 1) < min(len(before.gpus) for before in baseline) for run in alone)


def fell_behind(pairs: Mapping[int, tuple[Sequence[Digest], Sequence[Digest]]]) -> int | None:
    """Return the place of an independent GPU that worked for only a part of the job, if there is one.

    A shorter capture shortens all GPUs alike, and a GPU that got faster still does its iterations. So a GPU must have
    lost both time and iterations, against the others, in one of the candidate's runs.
    """
    looping = {place: sides for place, sides in pairs.items() if all(run.step_count for run in sides[0])}
    # For each run of the candidate, how long and how often each GPU worked, as parts of the baseline's.
    for parts in zip(*([_part_done(run, before) for run in after] for before, after in looping.values()), strict=True):
        longest, most = map(max, zip(*parts, strict=True))
        for place, (span, iterations) in zip(looping, parts, strict=True):
            if span < _KEPT_UP * longest and iterations < _KEPT_UP * most:
                return place
    return None


def _part_done(gpu: Digest, baseline: Sequence[Digest]) -> tuple[float, float]:
    """Return a GPU's span and its iterations over the baseline's. One is added, as the capture may cut one off."""
    span_ns = fmean(before.span_ns or 1 for before in baseline)
    iterations = fmean(before.phases[0].iterations for before in baseline)
    return (gpu.span_ns or 0) / span_ns, (gpu.phases[0].iterations + 1) / (iterations + 1)


def _gpu(run: Digest, place: int) -> Digest:
    return replace(run.gpus[place], losses=run.losses, private=run.private)


def same_program(first: Digest, second: Digest) -> bool:
    """Return whether two runs have enough kernels in common, by time or else by base name."""
    names = set(_time_by_name(first)), set(_time_by_name(second))
    hidden = [own for own, run in zip(names, (first, second), strict=True) if run.graph_share >= _MUCH_IN_GRAPHS]
    if hidden:
        return any(len(names[0] & names[1]) >= _NAMES_OUTSIDE_GRAPHS * len(own) for own in hidden)
    if not names[0] or not names[1]:
        return names[0] == names[1]
    least, most = sorted((shared_time(first, second), shared_time(second, first)))
    if least >= _SHARED_TIME or (most >= _CONTAINED_TIME and _overlap(*names) >= _CONTAINED_NAMES):
        return True
    own, libraries = zip(_own_names(first), _own_names(second), strict=True)
    if not (own[0] or own[1]):
        return bool(libraries[0] & libraries[1])
    if _is_compiled(first) != _is_compiled(second) and most >= _SHARED_BESIDE_COMPILED:
        return True
    return _overlap(*own) >= _SHARED_OWN_NAMES


def shared_time(run: Digest, other: Digest) -> float:
    """Return the part of a run's kernel time that is in kernels which the other also has."""
    time_ns, theirs = _time_by_name(run), _time_by_name(other)
    return sum(ns for name, ns in time_ns.items() if name in theirs) / max(sum(time_ns.values()), 1)


def _overlap(first: set[str], second: set[str]) -> float:
    return len(first & second) / len(first | second)


def _time_by_name(run: Digest) -> dict[str, float]:
    """Sum kernel time by base name. Collectives last as long as they wait, so they count only if nothing else runs."""
    kernels = [key for key in run.totals if run.operations[key].is_kernel]
    compute = [key for key in kernels if run.operations[key].category != buckets.COMMUNICATION]
    time_ns: dict[str, float] = defaultdict(float)
    for key in compute or kernels:
        time_ns[run.operations[key].base_name] += run.totals[key].ns
    return time_ns


def _own_names(run: Digest) -> tuple[set[str], set[str]]:
    """Return the base names of the program's own kernels, and the categories of the kernels that libraries choose."""
    chosen = [own for own in run.operations.values() if own.category in _LIBRARY_CATEGORIES]
    return set(_time_by_name(run)) - {own.base_name for own in chosen}, {own.category for own in chosen}


def _is_compiled(run: Digest) -> bool:
    return any(own.is_compiled for own in run.operations.values())
