"""Runs the whole gate on two sets of digests. It never needs the traces themselves."""

from collections.abc import Sequence
from dataclasses import replace

from traceanalyzer.errors import InputError
from traceanalyzer.gate.align import runs
from traceanalyzer.gate.baseline.digest import Digest
from traceanalyzer.gate.judge import context
from traceanalyzer.gate.judge.budgets import check_budgets
from traceanalyzer.gate.judge.phases import GpuComparison
from traceanalyzer.gate.judge.verdict import refused
from traceanalyzer.gate.outcome import PASSING, Outcome
from traceanalyzer.gate.policy import Policy
from traceanalyzer.gate.remarks import FORCIBLE, NotComparable, remark

_GRAVITY = {"regression": 2, "inconclusive": 1}


def compare_digests(baseline: Sequence[Digest], candidate: Sequence[Digest], policy: Policy | None = None) -> Outcome:
    """Judge whether the candidate is slower, and why. Each side is one or more runs of the same job."""
    if not baseline or not candidate:
        raise InputError("", "a comparison needs a baseline and a candidate", "Give at least one run for each.")
    policy, given = policy or Policy(), len(baseline) + len(candidate)
    baseline, candidate = runs.distinct(baseline), runs.distinct(candidate)
    environment = context.environment_differences(baseline, candidate)
    warnings = list(context.hardware_warnings(environment))
    if len(baseline) + len(candidate) < given:
        warnings.append(remark("run-given-twice"))
    if runs.same_recordings(baseline, candidate):
        warnings.append(remark("same-recording"))
        candidate = list(map(runs.as_seen_in, candidate, baseline))

    try:
        for obstacle in runs.obstacles(baseline, candidate):
            if not (policy.force and obstacle.topic in FORCIBLE):
                raise NotComparable(obstacle)
            warnings.append(obstacle)
        pairs = runs.gpu_pairs(baseline, candidate)
        by_gpu = {place: GpuComparison(*sides, policy, len(pairs)) for place, sides in pairs.items()}
        busiest = GpuComparison(baseline, candidate, policy)
    except NotComparable as refusal:
        judgement = refused(refusal.obstacle, baseline, candidate, policy)
        budgets = tuple(check_budgets(policy, judgement, None))
        return Outcome(judgement, None, (), policy.threshold, budgets, (), environment, tuple(warnings))

    gpu = _deciding_gpu(by_gpu, busiest)
    found = busiest if gpu is None else by_gpu[gpu]
    judgement = found.judgement
    if judgement.verdict in PASSING and any(run.lacks_gpus for run in candidate):
        judgement = replace(judgement, verdict="inconclusive", doubt=remark("gpus-unseen"))
    if judgement.verdict in PASSING and runs.lost_a_gpu(baseline, candidate):
        judgement = replace(judgement, verdict="inconclusive", doubt=remark("fewer-gpus"))
    stopped = runs.fell_behind(pairs)
    if judgement.verdict in PASSING and stopped is not None:
        judgement = replace(judgement, verdict="inconclusive", doubt=remark("gpu-stopped", place=stopped))
    phases = tuple(phase.outcome for phase in found.phases)
    warnings += [*found.warnings, *context.capture_warnings(baseline, candidate)]
    warnings += context.whole_job_warnings(judgement, phases, policy.threshold)
    return Outcome(
        judgement=judgement,
        phase=found.deciding.outcome if found.deciding else None,
        phases=phases,
        threshold=policy.threshold,
        budgets=tuple(check_budgets(policy, judgement, busiest)),
        findings=context.finding_changes(baseline, candidate),
        environment=environment,
        warnings=tuple(warnings),
        job_change=max(one.job_change for one in by_gpu.values() or [busiest]),
        gpu=gpu,
    )


def _deciding_gpu(by_gpu: dict[int, GpuComparison], busiest: GpuComparison) -> int | None:
    """Return the index of the GPU with the worst result, or None if every GPU has the busiest one's verdict."""
    if not by_gpu:
        return None
    worst = max(by_gpu, key=lambda place: (_GRAVITY.get(by_gpu[place].judgement.verdict, 0), by_gpu[place].job_change))
    verdicts = {one.judgement.verdict for one in (busiest, *by_gpu.values())}
    return None if len(verdicts) == 1 else worst
