"""Finds what else differs between the sides: the environment, the findings, and the job as a whole.

The thresholds are judgements.
"""

from collections.abc import Iterator, Mapping, Sequence

from traceanalyzer.gate.align.runs import same_program, same_recordings, shared_time
from traceanalyzer.gate.baseline.digest import LEVELS, Digest, Noted
from traceanalyzer.gate.outcome import Difference, FindingChange, Judgement, PhaseOutcome
from traceanalyzer.gate.remarks import Remark, remark
from traceanalyzer.measure.timeline.steps import MIN_STEPS

_LISTED_FIRST = ("GPU", "GPUs used", "ranks", "driver", "CUDA driver", "CUDA", "cuDNN", "NCCL", "framework")
_MIN_SEVERITY_RISE = 2  # levels: a pattern on the edge of a rule's threshold gains and loses one by noise
_MOSTLY_GRAPHS = 0.5  # of compute time; past it, rules that look at kernels see little
_MIN_SHARED_TIME = 0.5  # of kernel time, in kernels that both sides have
_MIN_START_UP_GROWTH = 0.2  # it differs by 10% between unchanged real runs

_Facts = Sequence[Mapping[str, str]]  # by name, for each run of a side


def environment_differences(baseline: Sequence[Digest], candidate: Sequence[Digest]) -> tuple[Difference, ...]:
    """List the facts and variables that differ. What one side does not record is unknown, and so no difference."""
    facts = _differences([run.environment for run in baseline], [run.environment for run in candidate])
    before, after = ([run.variables for run in side if run.variables is not None] for side in (baseline, candidate))
    variables = _differences(before, after) if before and after else []
    return (*(fact for fact in facts if fact.baseline and fact.candidate), *variables)


def _differences(baseline: _Facts, candidate: _Facts) -> Iterator[Difference]:
    names = {name for run in (*baseline, *candidate) for name in run}
    for name in [name for name in _LISTED_FIRST if name in names] + sorted(names.difference(_LISTED_FIRST)):
        before, after = ({run[name] for run in side if name in run} for side in (baseline, candidate))
        # Newer drivers put the maker before a GPU's name.
        plain = [{it.removeprefix("NVIDIA ") if name == "GPU" else it for it in side} for side in (before, after)]
        if plain[0] != plain[1]:
            yield Difference(name, " / ".join(sorted(before)) or None, " / ".join(sorted(after)) or None)


def findings_compare(runs: Sequence[Digest]) -> bool:
    """Return whether all runs are summaries or all are timelines. Only then are their savings comparable."""
    return len({bool(run.phases) for run in runs}) == 1


def finding_changes(baseline: Sequence[Digest], candidate: Sequence[Digest]) -> tuple[FindingChange, ...]:
    """List the findings that appeared, and then those that went."""
    found = {"appeared": new_findings(baseline, candidate), "went": new_findings(candidate, baseline)}
    return tuple(FindingChange(rule, it.title, it.severity, how) for how in found for rule, it in found[how].items())


def new_findings(before: Sequence[Digest], after: Sequence[Digest]) -> dict[str, Noted]:
    """List the findings that most runs of `after` have, and that are absent or far milder in every run of `before`.

    The most severe comes first.
    """
    if not findings_compare([*before, *after]) or same_recordings(before, after):
        return {}
    # A rule is also skipped if the trace has nothing for it to look at. So if both sides are the same kind of capture,
    # a rule that was skipped before still counts as having found nothing.
    same_kinds = _capture_kinds(before) == _capture_kinds(after)
    found = {}
    for rule in sorted({rule for run in after for rule in run.findings}):
        listed = sorted((run.findings[rule] for run in after if rule in run.findings), key=_level)
        listed = [noted for noted in listed if noted.listed]
        was_checked = any(rule in (run.known_rules if same_kinds else run.checked) for run in before)
        if len(listed) > len(after) / 2 and was_checked:
            median = listed[(len(listed) - 1) // 2]
            earlier = (run.findings[rule] for run in before if rule in run.findings)
            if all(_level(median) >= _level(noted) + _MIN_SEVERITY_RISE for noted in earlier):
                found[rule] = median
    return dict(sorted(found.items(), key=lambda item: -_level(item[1])))


def _level(noted: Noted) -> int:
    return LEVELS.index(noted.severity)


def _capture_kinds(runs: Sequence[Digest]) -> set[tuple[bool, ...]]:
    """Return, for each run, the properties that decide which rules can check it."""
    return {(bool(run.step_count), run.copies_recorded, run.graph_share > _MOSTLY_GRAPHS) for run in runs}


def hardware_warnings(differences: Sequence[Difference]) -> Iterator[Remark]:
    for it in differences:
        if it.name in ("GPU", "GPUs used", "ranks"):
            topic = "different-gpus" if it.name == "GPU" else "different-job-size"
            yield remark(topic, name=it.name, before=it.baseline, after=it.candidate)


def capture_warnings(baseline: Sequence[Digest], candidate: Sequence[Digest]) -> Iterator[Remark]:
    """Yield the signs that the files are not the runs that the user takes them for."""
    for side, runs in (("baseline", baseline), ("candidate", candidate)):
        if any(run.summed_runs > 1 for run in runs):
            yield remark("several-runs-in-log", side=side, runs=max(run.summed_runs for run in runs))
        if any("files of the job" in run.environment and not run.communicates for run in runs):
            yield remark("unconnected-files", side=side)
    old, new = baseline[0], candidate[0]
    if not (old.made_as or new.made_as) and old.selected != new.selected:
        yield remark("other-selection", before=old.selected, after=new.selected)
    if (old.made_as and new.gpus) or (old.made_as == 1 and any(it.recurs for it in new.phases[1:])):
        yield remark("old-baseline", version=old.made_as)
    shared = max(shared_time(old, new), shared_time(new, old))
    # Runs that look like different programs have a warning of their own.
    if shared < _MIN_SHARED_TIME and not (old.graph_share or new.graph_share) and same_program(old, new):
        yield remark("few-shared-kernels", shared=shared)


def whole_job_warnings(judgement: Judgement, phases: Sequence[PhaseOutcome], threshold: float) -> Iterator[Remark]:
    """Warn where start-up grew much, or where the whole capture and its steps changed in opposite directions."""
    before_ns, after_ns = sum(it.baseline_ns for it in phases), sum(it.candidate_ns for it in phases)
    start_up = next((phase for phase in phases if phase.kind == "startup"), None)
    start_up_ns = (start_up.baseline_ns, start_up.candidate_ns) if start_up else (0, 0)
    facts = {"span": (before_ns, after_ns), "start_up": start_up_ns}
    if judgement.unit != "step" or not before_ns:
        return
    if start_up_ns[1] - start_up_ns[0] > max(_MIN_START_UP_GROWTH * start_up_ns[0], threshold * before_ns):
        yield remark("start-up-grew", **facts)
        return
    change, steps = after_ns / before_ns - 1, (judgement.baseline.steps[0], judgement.candidate.steps[0])
    # A capture with fewer steps is bound to be shorter. But more steps may be what a faster step costs, as in a solver.
    is_shorter = judgement.verdict == "regression" and change < -threshold and steps[1] >= steps[0] - MIN_STEPS
    if is_shorter or (judgement.verdict == "improvement" and change > threshold):
        yield remark("whole-job-differs", steps=steps, **facts)
