"""Works out how many iterations a capture holds, relative to the baseline, when there are no steps to count.

Call counts are the evidence. If the kernels of the loop all run k times as often, there were k times the iterations.
If something that belongs to an iteration keeps its count, the extra calls are a cost. The thresholds are judgements.
"""

from collections.abc import Sequence

from traceanalyzer.gate.align import work
from traceanalyzer.gate.align.steps import Scale
from traceanalyzer.gate.align.work import Shared, agree, weight_ns
from traceanalyzer.gate.baseline.digest import Digest, Tally
from traceanalyzer.gate.remarks import Remark, remark

_LOOP_KERNELS = 3  # at least this many kernels must agree on the factor; one or two may agree by chance
_LOOP_SHARE = 0.5  # of kernel time must be in kernels whose calls changed by the factor
_EXPLAINED_SHARE = 0.9  # of kernel time must be in kernels whose calls changed by the factor or by less
_SINGLE_PASS_SHARE = 0.2  # of kernel time may be in unchanged kernels, where some of those run only once
_PER_ITERATION_CALLS = 8  # a kernel with this many calls on both sides is unlikely to belong to start-up
_DIVIDED_SHARE = 0.8  # of the loop's kernels have a multiple of the calls of a kernel that runs once an iteration
_SAME_CALL = 0.9  # of its time in the baseline. A shorter call may be a chunk of the baseline's
_MISSING_SHARE = 0.03  # of kernel time, for a run to have stopped early
_NEW_SHARE = 0.05  # of the missing time. With more, the work was replaced and not cut off


def iteration_scale(reference: Digest, run: Digest) -> Scale:
    if work.graphs_hide_calls(reference, run):
        return Scale(note=remark("iterations-unchecked"))
    before = work.per_capture(reference)
    rows = work.shared(before, work.per_capture(run))
    kernels = [row for row in rows if not row.is_copy]
    changed = [row for row in kernels if row.calls != 1]
    if not changed:
        return Scale(note=_smaller_problem(rows, bool(run.phases)))
    factor = work.typical(changed, lambda row: row.calls)
    loop = [row for row in changed if agree(row.calls, factor)]
    # Start-up runs some kernels of the loop too, which puts their ratio between 1 and the factor.
    between = [row for row in rows if min(1, factor) <= row.calls <= max(1, factor)]
    explained = [row for row in kernels if row in loop or row in between]
    is_most = sum(row.before.ns for row in loop) >= _LOOP_SHARE * work.time_ns(work.kernels_of(before))
    is_loop = (is_most or len(loop) >= _LOOP_KERNELS) and weight_ns(loop) >= _LOOP_SHARE * weight_ns(kernels)
    if not is_loop or weight_ns(explained) < _EXPLAINED_SHARE * weight_ns(kernels):
        return Scale()

    kept = [row for row in rows if row.calls == 1 and _runs_once_an_iteration(row, loop)]
    if _are_chunks(rows, factor) or _same_iterations(kernels, loop, kept):
        return Scale()
    all_shorter = all(row.after.ns < _SAME_CALL * row.calls * row.before.ns for row in loop)
    may_be_chunks = factor > 1 and all_shorter and not any(row.is_sized for row in loop)
    return Scale(
        factor,
        note=remark("scaled-to-iterations", factor=factor),
        rival=remark("by-capture", factor=1.0) if kept or may_be_chunks else None,
        exceptions={row.family: row.calls for row in between},
    )


def _smaller_problem(rows: Sequence[Shared], is_timeline: bool) -> Remark | None:
    """Return a remark if the same calls launch fewer threads, unless the copies to the GPU kept their size."""
    kernels = [row for row in rows if not row.is_copy]
    factor = work.typical(kernels, lambda row: row.work) if kernels else 1
    smaller = [row for row in rows if row.is_sized and agree(row.work, factor)]
    data = next((row for row in rows if row.category == work.INPUT and row.is_sized), None)
    # A summary with threads is Nsight Compute's, where fewer threads in one kernel are the usual kind of tuning.
    is_shown = data in smaller if data else is_timeline or len(smaller) >= _LOOP_KERNELS
    return remark("less-work", factor=factor) if is_shown and factor < 1 and not agree(factor, 1) else None


def _are_chunks(rows: Sequence[Shared], factor: float) -> bool:
    """Return whether the work is only split differently: call counts changed, but total bytes and threads did not."""
    sized = [row for row in rows if row.is_sized and agree(row.calls, factor)]
    return bool(sized) and not agree(factor, 1) and agree(work.typical(sized, lambda row: row.work), 1)


def _same_iterations(kernels: Sequence[Shared], loop: Sequence[Shared], kept: Sequence[Shared]) -> bool:
    """Return whether the kernels that kept their counts show that equally many iterations ran."""
    unchanged = [row for row in kernels if row.calls == 1]
    if any(row.category == "optimizer" for row in unchanged):
        return True
    if sum(not row.is_copy for row in kept) >= min(_LOOP_KERNELS, len(loop)):
        return True
    is_single_pass = len(loop) < len(unchanged) and min(row.before.calls for row in unchanged) == 1
    return is_single_pass and weight_ns(unchanged) > _SINGLE_PASS_SHARE * weight_ns(kernels)


def _runs_once_an_iteration(row: Shared, loop: Sequence[Shared]) -> bool:
    count = row.before.calls
    divided = sum(other.before.calls % count == 0 and other.after.calls % count == 0 for other in loop)
    return count >= _PER_ITERATION_CALLS and divided >= _DIVIDED_SHARE * len(loop)


def missing_share(run: Digest, whole: Digest, scale: Scale) -> float:
    """Return the part of a whole run's kernel time that another run lacks, at that run's scale.

    Returns 0 if little is missing, or if something new runs in its place.
    """
    own, theirs = (work.kernels_of(work.per_capture(one)) for one in (run, whole))
    missing_ns = new_ns = 0.0
    for family in own.keys() | theirs.keys():
        made, due = own.get(family, Tally()).times(1 / scale.of(family)), theirs.get(family, Tally())
        if made.calls >= due.calls:
            new_ns += made.ns * (1 - due.calls / made.calls)
        elif not made.threads or made.threads < due.threads:  # otherwise fewer calls do the same work
            missing_ns += due.ns * (1 - made.calls / due.calls)
    share = missing_ns / max(work.time_ns(theirs), 1)
    return share if share > _MISSING_SHARE and new_ns < _NEW_SHARE * missing_ns else 0
