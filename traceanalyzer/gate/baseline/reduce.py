"""Reduces an analyzed run to its digest, which holds no reference to the trace."""

import dataclasses
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from msgspec.structs import replace

from traceanalyzer.engine.checks import Fate
from traceanalyzer.engine.diagnose import Diagnosis, Judgement
from traceanalyzer.gate.baseline import work
from traceanalyzer.gate.baseline.digest import LEVELS, Digest, Noted, Phase, Private, Selected
from traceanalyzer.gate.baseline.names import cleaned, region_key
from traceanalyzer.gate.baseline.steps import idle_by_bucket, judged_slots, step_times
from traceanalyzer.measure.ledger.device import Device
from traceanalyzer.measure.loops import phase as loops
from traceanalyzer.measure.loops.warmup import set_up_count
from traceanalyzer.measure.measured import MeasuredTrace
from traceanalyzer.measure.program.regions import Region
from traceanalyzer.measure.scope import Scope
from traceanalyzer.measure.timeline.steps import Label
from traceanalyzer.names import framework_title
from traceanalyzer.printable import printable
from traceanalyzer.trace import Capture
from traceanalyzer.trace.environment import allowed_variables
from traceanalyzer.trace.tables import Ints

_MAX_REGIONS = 200  # of a phase, the largest; this keeps a baseline small
_MAX_WARMUP_STEPS = 32
_MAX_RANKS = 256
_HELPER_SHARE = 0.01  # of the busiest GPU's time. A GPU with less only holds a context or a few tensors


def digest_of(diagnosis: Diagnosis, run: int | None = None) -> Digest:
    """Reduce a diagnosis. `run` is the one that the user picked from a log of several."""
    capture, scope = diagnosis.input.capture, diagnosis.main.scope
    measured, chosen = scope.measured, scope.measured.selection
    judgements = [one.judgement for one in diagnosis.phases if one.judgement] or [diagnosis.main]
    review = next((one for one in judgements if one.scope.stands_for_capture), diagnosis.main).review
    regions = {one.scope.phase: list(_regions(one.scope)) for one in judgements if one.scope.phase}
    flops = {one.scope.phase: _flops(one.scope) for one in judgements if one.scope.phase}
    losses = [notice for notice in diagnosis.input.notices if notice.lossy]
    memory = scope.memory
    digest = replace(
        _times(measured, measured.devices, scope.device, regions, flops),
        selected=Selected(chosen.step_range and cleaned(chosen.step_range), chosen.window_ns, chosen.device, run),
        environment=_environment(capture, scope),
        variables=None if capture.variables is None else allowed_variables(capture.variables.items()),
        summed_runs=capture.runs,
        page_fault_ns=capture.page_faults.gpu_time_ns if capture.page_faults else 0,
        peak_bytes={memory.counts: memory.peak_bytes} if memory.counts and memory.peak_bytes else {},
        losses=tuple(sorted({notice.code for notice in losses})),
        findings=_findings(judgements),
        checked=tuple(sorted(one.rule for one in review.runs if one.status in ("fired", "passed"))),
        known_rules=tuple(sorted(one.rule for one in review.runs if one.fate not in (Fate.DISABLED, Fate.FAILED))),
        private=Private(
            printable(capture.source),
            {key: (region.kind, printable(region.name)) for own in regions.values() for key, region in own},
            tuple(printable(notice.text) for notice in losses),
            printable(capture.own_name),
        ),
    )
    # GPUs that communicate wait for each other, so one of them shows a delay on any.
    if digest.communicates or not scope.device or capture.runs > 1:
        ranks = scope.job.ranks[:_MAX_RANKS] if scope.job else ()
        return replace(digest, rank_spans_ns=tuple(device.span_ns for rank in ranks for device in rank.devices))
    if "files of the job" in digest.environment:
        return replace(digest, lacks_gpus=True)
    return replace(digest, gpus=gpus_of(measured)) if len(_working(measured)) > 1 else digest


def gpus_of(measured: MeasuredTrace) -> tuple[Digest, ...]:
    """Reduce each GPU of a trace by itself."""
    return tuple(_times(measured, [device], device, {}, {}) for device in _working(measured))


def _working(measured: MeasuredTrace) -> list[Device]:
    least_ns = _HELPER_SHARE * max((device.lane.busy.total for device in measured.devices), default=0)
    working = (device for device in measured.devices if device.lane.busy.total >= least_ns)
    return sorted(working, key=lambda device: (device.id, device.process))


def _times(
    measured: MeasuredTrace,
    devices: Sequence[Device],
    judged: Device | None,
    regions: Mapping[loops.Phase, Sequence[tuple[str, Region]]],
    flops: Mapping[loops.Phase, int],
) -> Digest:
    """Make a digest with the totals of these devices, and the phases of the judged one."""
    totals, copies_recorded = work.total_table(measured.ops, devices), measured.trace.capture.copies_recorded
    main = judged.phases[0].steps if judged else None
    in_main = work.step_table(judged, main, main.judged) if judged and main else totals
    keys = work.Keys(measured.catalog, totals, in_main)
    digest = Digest(keys.summed(totals), keys.operations, copies_recorded=copies_recorded)
    if not judged:
        return digest
    first, *others = judged.phases
    phases = [_phase(judged, first, keys, regions.get(first, ()), flops.get(first, 0))]
    for one in others:
        if not one.is_no_fault:
            phases.append(_phase(judged, one, keys, regions.get(one, ()), flops.get(one, 0)))
        elif one.total_ns:
            phases.append(Phase(one.kind, one.total_ns, one.name))
    span_ns = judged.lane.end_ns - judged.lane.start_ns
    return replace(digest, phases=tuple(phases), span_ns=span_ns, idle_ns=idle_by_bucket(judged.ledger))


def _phase(
    device: Device, phase: loops.Phase, keys: work.Keys, regions: Sequence[tuple[str, Region]], flops: int
) -> Phase:
    # Each checkpoint counts as a step, so that their lengths compare like those of any other.
    steps = dataclasses.replace(phase.steps, source="pattern") if phase.kind == "checkpoint" else phase.steps
    judged, warm_up = judged_slots(steps), _warm_up_slots(phase)
    region_ns: Counter[str] = Counter()
    for key, region in regions:
        region_ns[key] += region.total_ns
    return Phase(
        kind=phase.kind,
        total_ns=phase.total_ns,
        name=phase.name,
        rounds=max(phase.rounds, 1),
        count=max(int(phase.slots.sum()), 1),
        inner=len(phase.node.inner.first_rows) if phase.node and phase.node.inner else None,
        warmup_ns=tuple(steps.duration[warm_up].tolist()),
        set_up_steps=set_up_count(device.lane, steps.edges[warm_up[0] : warm_up[-1] + 2]) if len(warm_up) else 0,
        apart_ns=int(np.maximum(steps.duration[phase.slots & ~judged] - steps.duration[judged].max(), 0).sum()),
        steps=step_times(device.ledger, steps, judged),
        work=keys.summed(work.step_table(device, steps, judged)),
        places=keys.places(device, steps),
        regions=dict(sorted(region_ns.most_common(_MAX_REGIONS))),
        flops=flops,
    )


def _flops(scope: Scope) -> int:
    """Return the matrix work in a step, or 0 if the trace has no shapes."""
    flops_per_s = scope.efficiency and scope.efficiency.flops_per_s
    flops = (flops_per_s or 0) * scope.step_ns / 1e9
    return round(flops) if flops < 2**63 else 0


def _warm_up_slots(phase: loops.Phase) -> Ints:
    """Find the warm-up steps that come directly before a repeating phase."""
    first = int(np.argmax(phase.slots))
    others = np.flatnonzero(phase.steps.label[:first] != Label.WARMUP)
    start = others[-1] + 1 if len(others) else 0
    return np.arange(start, first if phase.repeats else start)[-_MAX_WARMUP_STEPS:]


def _regions(scope: Scope) -> Iterator[tuple[str, Region]]:
    """Yield the ranges and the user's own modules and functions. Skip one inside a region of the same name."""
    for region in scope.regions if scope.phase and not scope.phase.is_no_fault else ():
        is_own = region.kind == "range" or (region.kind in ("module", "line") and not region.is_library)
        if is_own and region.name not in region.path[:-1]:
            yield region_key(region.kind, region.name), region


def _findings(judgements: Sequence[Judgement]) -> dict[str, Noted]:
    found = []
    for review in (one.review for one in judgements):
        minor = (one for one in review.runs if one.fate is Fate.MINOR)
        found += [(one.rule, Noted(cleaned(one.title), "minor", listed=False)) for one in minor]
        hidden = (*review.next, *(other for finding in review.findings for other in finding.related))
        for listed, findings in ((False, hidden), (True, review.findings)):
            for one in findings:
                saving = round(max(float(one.saving.expected), 0), 4)
                found.append((one.rule, Noted(cleaned(one.title), one.severity, listed, saving)))
    return gravest(found)


def gravest(findings: Sequence[tuple[str, Noted]]) -> dict[str, Noted]:
    """Keep the gravest finding of each rule."""
    return dict(sorted(findings, key=lambda item: (item[0], item[1].listed, LEVELS.index(item[1].severity))))


def _environment(capture: Capture, scope: Scope) -> dict[str, str]:
    ranks = scope.job.ranks if scope.job else ()
    files = len({rank.source for rank in ranks})
    facts = {
        "GPU": scope.gpu.name,
        "GPUs used": len({device.id for device in scope.measured.devices}) or len(np.unique(scope.ops.device)),
        "ranks": capture.world_size or len(ranks),
        "files of the job": files if files > 1 else None,
        "framework": framework_title(scope.framework),
        "profiler": capture.tool,
        **capture.versions,
    }
    return {name: cleaned(str(value)) for name, value in sorted(facts.items()) if value}
