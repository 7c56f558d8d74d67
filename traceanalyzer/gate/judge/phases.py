"""Judges every phase of one GPU, and accounts for the time that no verdict covers.

Algorithm: captures differ in length, so all costs are counted for a capture with the baseline's number of main steps.
A phase costs more if its steps are slower, or if it runs more often. A large phase, or one whose cost alone passes the
threshold of the whole job, gets a verdict that can fail the gate. All other costs are added up, and if they pass the
threshold, the comparison is inconclusive. The thresholds are judgements.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from statistics import fmean

from traceanalyzer.gate.align import samples, work
from traceanalyzer.gate.align.phases import Match, extra_warm_up, match_phases, may_lie_in_other
from traceanalyzer.gate.align.samples import Sample
from traceanalyzer.gate.align.sides import Sides, by_capture, by_step
from traceanalyzer.gate.baseline.digest import Digest, Phase
from traceanalyzer.gate.judge import statistics
from traceanalyzer.gate.judge.amounts import Amount, Compared, Lengths
from traceanalyzer.gate.judge.causes import explain
from traceanalyzer.gate.judge.verdict import judge
from traceanalyzer.gate.outcome import PASSING, Frequency, Judgement
from traceanalyzer.gate.policy import Policy
from traceanalyzer.gate.remarks import NotComparable, remark
from traceanalyzer.measure.loops.serving import SERVING_KINDS
from traceanalyzer.measure.timeline.steps import MIN_STEPS

_LARGE = 0.05  # of the recurring time. In a smaller phase even 20% is no more than the noise between runs


class GpuComparison:
    """The phases of one GPU on both sides, or two summaries. Raises NotComparable."""

    def __init__(self, baseline: Sequence[Digest], candidate: Sequence[Digest], policy: Policy, gpus: int = 1) -> None:
        self._policy, busy_only = policy, policy.metric == "gpu_time"
        matches = match_phases(baseline, candidate) if all(run.phases for run in (*baseline, *candidate)) else []
        self.phases = [
            Compared(it, Amount.of(it.before, len(baseline), busy_only), Amount.of(it.after, len(candidate), busy_only))
            for it in matches
        ]
        self._others = [phase for phase in self.phases[1:] if phase.match.example.recurs]
        self._whole_ns = max(sum(phase.before.time_ns for phase in (*self.phases[:1], *self._others)), 1)
        self._limit_ns = policy.threshold * self._whole_ns
        self._tests = gpus * (1 + sum(self._is_large(phase) and phase.match.has_steps for phase in self._others))

        self.sides = self._aligned(matches, baseline, candidate)
        self._main = judge(self.sides, policy, self._tests)
        self.job_change = self._main.change or 0
        self.warnings = list(self._main.warnings)
        if self.phases:
            main = self.phases[0]
            main.sides, main.judgement, main.decides = self.sides, self._main, True
            if self.sides.unit == "step":
                self._judge_the_rest(main)

    @property
    def deciding(self) -> Compared | None:
        """The phase with the costliest regression, or else one that is inconclusive, or else the main one."""
        counted = [(phase, phase.judgement.verdict) for phase in self.phases if phase.decides and phase.judgement]
        slower = [phase for phase, verdict in counted if verdict == "regression"]
        unsure = [phase for phase, verdict in counted if verdict == "inconclusive"]
        return max(slower, key=lambda phase: phase.cost_ns) if slower else next(iter(unsure or self.phases), None)

    @property
    def judgement(self) -> Judgement:
        return (self.deciding and self.deciding.judgement) or self._main

    def _aligned(self, matches: list[Match], baseline: Sequence[Digest], candidate: Sequence[Digest]) -> Sides:
        if matches and matches[0].has_steps:
            try:
                return by_step(matches[0].before, matches[0].after, self._policy)
            except NotComparable as refusal:
                if refusal.obstacle.topic != "unlike-steps":
                    raise
        return by_capture(baseline, candidate, self._policy)

    def _is_large(self, phase: Compared) -> bool:
        return phase.before.time_ns >= _LARGE * self._whole_ns

    def _judge_the_rest(self, main: Compared) -> None:
        main.cost_ns = self.job_change * main.before.time_ns
        lengths = Lengths.of(main, self._others)
        for phase in self._others:
            self._judge_steps(phase, lengths)
            self._judge_frequency(phase, lengths)
        rest = list(self._unjudged(main, lengths))
        rest_ns = sum(ns for ns, _, _ in rest) - self._out_of_start_up_ns(lengths)
        net_ns = rest_ns + sum(phase.cost_ns for phase in (main, *self._others) if phase.decides)
        self.job_change = max(net_ns / self._whole_ns, -0.999)
        if net_ns <= self._limit_ns:  # work that only moved from one phase to another costs nothing
            for phase in self._others:
                phase.decides &= not (phase.judgement and phase.judgement.frequency)

        self._name_inner_loop(main)
        if rest_ns > 0 and max(rest_ns, net_ns) > self._limit_ns:
            _, what, where = max(rest, key=lambda part: part[0])
            grew = remark("rest-grew", ns=rest_ns, what=what, phase=(where.kind, where.name), job=self.job_change)
            if net_ns > 0 and self.judgement.verdict in PASSING:  # no gain elsewhere outweighs it
                main.judgement = replace(self._main, verdict="inconclusive", doubt=grew)
            elif rest_ns > self._limit_ns:
                self.warnings.append(grew)

    def _judge_steps(self, phase: Compared, lengths: Lengths) -> None:
        """Compare the steps of a phase that both sides have. Without steps, its totals give its cost."""
        if phase.match.has_steps:
            with suppress(NotComparable):
                phase.sides = by_step(phase.match.before, phase.match.after, self._policy)
        if not phase.sides:
            recurs = bool(lengths.extra_count(phase))
            phase.cost_ns = lengths.excess(phase.before.time_ns, phase.after.time_ns, recurs)
            return
        found = judge(phase.sides, self._policy, self._tests)
        assert found.change is not None
        phase.cost_ns = found.change * phase.before.time_ns
        is_short = found.resampled == "steps" and min(*found.baseline.steps, *found.candidate.steps) < MIN_STEPS
        if found.interval and not is_short:  # one or two steps say too little to fail a build
            # A noisy side phase does not block a pass if it looks unchanged and, at worst, costs the whole job little.
            is_noisy = found.verdict == "inconclusive" and not found.doubt
            worst_ns = found.interval[1] * phase.before.time_ns if is_noisy else phase.cost_ns
            looks_unchanged = is_noisy and found.change <= self._policy.threshold
            phase.judgement = found
            phase.decides = worst_ns > self._limit_ns or (self._is_large(phase) and not looks_unchanged)

    def _judge_frequency(self, phase: Compared, lengths: Lengths) -> None:
        """Judge a change in how often the phase runs. If slower steps explain most of the cost, keep that verdict."""
        match, before, after = phase.match, phase.before, phase.after
        if lengths.are_swapped and match.is_lone:  # its steps stand in place of main steps
            main = self.phases[0].before
            phase.cost_ns -= (after.count - before.count) * main.time_ns / main.count
            return
        extra = lengths.extra_count(phase)
        serves = match.example.kind in SERVING_KINDS and self.phases[0].match.example.kind in SERVING_KINDS
        # A phase may look new only because the baseline counts the same work as "other". If the captures differ in
        # length, "other" cannot be seen to shrink, so the phase must not count as a new cost.
        regrouped = not (match.before or lengths.are_equal) and may_lie_in_other(match.after[0], self.sides.old.digests)
        if serves or regrouped or not extra or lengths.same_calls:
            return
        steps_cost_ns = phase.cost_ns
        if phase.sides:
            phase.cost_ns += extra * after.time_ns / after.count / phase.factor
        else:
            phase.cost_ns = after.time_ns / lengths.ratio - before.time_ns
        steps_are_slower = phase.decides and phase.judgement and phase.judgement.verdict == "regression"
        # Fewer and longer steps, as of a larger batch, are a regression only if they take longer in all.
        if not (steps_are_slower and self._policy.threshold * before.time_ns < phase.cost_ns < 2 * steps_cost_ns):
            phase.judgement, phase.decides = self._spread_over_main_steps(phase, lengths), True

    def _spread_over_main_steps(self, phase: Compared, lengths: Lengths) -> Judgement:
        """Judge the baseline's main step with each side's share of this phase added to it."""
        main, values = self._main, []
        for members, cost_ns in ((phase.match.before, 0), (phase.match.after, phase.cost_ns)):
            own = Sample.mean([samples.of_steps(*it, with_idle=main.metric == "step_time") for it in members])
            share_ns = max(phase.before.time_ns + cost_ns, 0) / lengths.before
            values.append(self.sides.old.mean.plus(own.times(share_ns / (own.value_ns or 1))))
        old, new = (
            replace(side, value_ns=round(sample.value_ns), runs_ns=(), step_times_ns=(), tail_ns=None)
            for side, sample in zip((main.baseline, main.candidate), values, strict=True)
        )
        change = round(values[1].value_ns) / round(values[0].value_ns) - 1
        told = Frequency(phase.before.count, phase.after.count, round(lengths.before), round(lengths.after))
        verdict = statistics.verdict(change, None, self._policy.threshold)
        return Judgement(verdict, main.metric, old, new, change=change, causes=explain(*values)[0], frequency=told)

    def _unjudged(self, main: Compared, lengths: Lengths) -> Iterator[tuple[float, str, Phase]]:
        """Yield each cost that no verdict covers, with its kind and its phase."""
        for phase in (main, *self._others):
            match, example = phase.match, phase.match.example
            if not phase.decides:
                lacks_sizes = match.has_steps and not phase.sides and example.steps and example.steps.sizes
                yield phase.cost_ns, "sizes" if lacks_sizes else "phase", example
            yield lengths.excess(phase.before.apart_ns, phase.after.apart_ns), "pause", example
            if phase.sides:
                unlike_share = fmean(scale.unlike_share for scale in phase.sides.new.scales)
                yield unlike_share * phase.after.time_ns / lengths.ratio, "sizes", example
            for _, own in match.after if self._policy.metric != "gpu_time" else ():
                slow_ns = sum(max(ns - own.steps.mean_ns, 0) for ns in extra_warm_up(match, own) if own.steps)
                yield slow_ns / len(match.after) / lengths.ratio, "warm-up", example

    def _out_of_start_up_ns(self, lengths: Lengths) -> float:
        """Return the time of phases that a baseline of version 1 ran too, but could not tell from start-up."""
        if not lengths.same_calls or self.sides.old.digests[0].made_as != 1:
            return 0
        start_up_ns = sum(phase.before.total_ns for phase in self.phases if phase.match.example.kind == "startup")
        return max(min(sum(phase.cost_ns for phase in self._others if not phase.decides), start_up_ns), 0)

    def _name_inner_loop(self, main: Compared) -> None:
        """If the largest cause is that a loop inside the step runs more or less often, say so in the verdict."""
        before, after = main.match.before[0][1].inner, main.match.after[0][1].inner
        calls = [(cause.baseline_calls, cause.candidate_calls) for cause in self._main.causes[:1]]
        ratios = [new / old for old, new in calls if old and new]
        if before and after and before != after and any(work.agree(ratio, after / before) for ratio in ratios):
            self._main = replace(self._main, changes=(remark("inner-loop", before=before, after=after),))
            main.judgement = self._main
