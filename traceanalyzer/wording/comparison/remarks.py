"""A sentence for each of the gate's remarks. In a template, `{name:form}` prints a fact in one of the `_FORMS`."""

from collections.abc import Callable, Sequence
from string import Formatter
from typing import Any

from traceanalyzer import units
from traceanalyzer.audience import advice
from traceanalyzer.gate.align.runs import obstacles
from traceanalyzer.gate.baseline.digest import Digest, Selected
from traceanalyzer.gate.remarks import FORCIBLE, Remark
from traceanalyzer.measure.timeline import buckets
from traceanalyzer.wording.comparison import numbers
from traceanalyzer.wording.phases import label_of

TEMPLATES = {
    # Why runs cannot be compared.
    "no-gpu-work": "The {run:run} holds no GPU work. {losses:losses}",
    "no-common-gpu-time": "Only the kinds of GPU work that every run records can be compared, and one run has none.",
    "summary-has-no-steps": (
        "One of the runs is a summary, which has no steps. Record a timeline, or leave out --metric step_time."
    ),
    "no-like-sizes": (
        "No step of the candidate handles about as many tokens as a step of the baseline. Send the same requests to "
        "both servers."
    ),
    "unlike-steps": (
        "The runs hold different amounts of work, and no repeating step was found that both share. Record the same "
        "number of steps in both, or mark the steps {with_a_range}."
    ),
    "other-program": "This run looks like a different program from the runs before and after it.",
    "incomplete-capture": "The capture of the {run:run} is incomplete. {losses:losses}",
    "different-programs": (
        "The {first:run} and the {other:run} look like different programs: they have few kernels in common."
    ),
    "one-window": (
        "The {run:run} covers only a time window of its trace, but the {other:run} covers a whole trace. Use a "
        "window for both, or for neither."
    ),
    "stopped-early": (
        "The {side} holds only part of the other side's work, so its capture may have stopped early. Record the same "
        "part of the job in both."
    ),
    # Other ways to compare the same runs. Each follows the change, and is shown only if it gives a different verdict.
    "by-step": (
        "But without scaling to equal work, a step is {change:longer}. If you meant to change the work per step, "
        "{new_baseline}."
    ),
    "by-work": (
        "But judging by {by:measures}, a step now does {factor:factor} the work, and the time for the same work is "
        "{change:longer}. To settle this, record the same number of steps in both runs, or mark the steps "
        "{with_a_range}."
    ),
    "by-data": (
        "But judging by {by:measures}, a step now does {factor:factor} the work, and the time for the same work is "
        "{change:longer}. If you meant to change the work per step, {new_baseline}."
    ),
    "by-count": (
        "But the candidate runs {multiple} times as many steps, so it may have split the same data into smaller "
        "batches. Then the time for the same work is {change:longer}. To settle this, record the same number of steps "
        "in both runs, with the same batch size."
    ),
    "by-size": (
        "But the candidate's kernels launch {factor:factor} as many threads, and the time per thread is "
        "{change:longer}. If you meant to change the amount of work, {new_baseline}."
    ),
    "by-capture": (
        "But the call counts do not prove that the number of iterations changed, and without scaling, the total time "
        "is {change:longer}. Record the same number of iterations in both runs, or record a timeline with steps."
    ),
    "by-shared-calls": (
        "But the candidate lacks calls that took {missing:size} of the baseline's kernel time. Allowing for those "
        "calls, the time is {change:longer}. If the candidate's capture stopped early, record it again. If you "
        "removed that work, {new_baseline}."
    ),
    "by-first-steps": (
        "But the captures differ in length, and if the longer one is cut to match, a step is {change:longer}. Record "
        "the same number of steps in both runs."
    ),
    "by-gpu-time": (
        "But GPU time, which leaves out idle time, is {change:longer}, and there are too few steps to show how much "
        "the idle time varies. Record ten steps or more{or_runs}{or_gpu_time}."
    ),
    "past-start-up": (
        "But if start-up did not change, the time after start-up is {change:longer}. To settle this, mark the steps "
        "{with_a_range}."
    ),
    "without-copy-noise": (
        "But {ns:time} of the difference is in copies between host and GPU, which can vary that much between "
        "identical runs. Without that part, the change is {change:signed}. {repeat}"
    ),
    "without-page-faults": (
        "But {ns:time} of the difference is in kernels that wait for unified memory, which can vary that much "
        "between identical runs. Without that part, the change is {change:signed}. {repeat}"
    ),
    "with-odd-run": (
        "But if the candidate's one unusually slow run is included, the time is {change:longer}. More runs would "
        "show whether such runs recur."
    ),
    # Why a comparison whose numbers pass does not.
    "losses-never-pass": "An incomplete capture never passes.",
    "less-work": (
        "But the candidate's kernels launch only {factor:factor} as many threads, so it may do less work. If you "
        "know that the work is the same, {new_baseline}."
    ),
    "too-few-steps": (
        "But the candidate has only {steps:steps}, perhaps because it is so slow that few fit in the capture. Record "
        "the candidate for longer."
    ),
    "gpus-unseen": (
        "But the candidate has several files with no GPU communication, and only the busiest file was measured. "
        "{each_file}"
    ),
    "gpu-stopped": (
        "But the candidate's GPU {place} (counted from 0) ran fewer steps while the others went on, so the job got "
        "less done. Check whether its process failed. If you meant that, {new_baseline}."
    ),
    "fewer-gpus": (
        "But the candidate uses fewer GPUs, so the job may get less done. If you meant that, {new_baseline}."
    ),
    "rest-grew": (
        "Time outside the judged steps grew by {ns:time}, mostly in {what:unjudged} {phase:phase}. "
        "Including that time, the whole job after start-up is {job:longer}."
    ),
    # Warnings.
    "run-given-twice": "The same run was given more than once on one side. It is counted once.",
    "same-recording": "The baseline and the candidate are the same recording.",
    "old-baseline": (
        "The baseline file has the older format version {version}, which lacks some of the job's phases or GPUs. "
        "Make the baseline again with this release."
    ),
    "other-selection": "The baseline was read with {before:selection}, and the candidate with {after:selection}.",
    "different-gpus": (
        "Different GPUs: the baseline ran on {before} and the candidate on {after}. "
        "The change may come from the hardware, not the code."
    ),
    "different-job-size": "The number of {name} went from {before} to {after}, so the work may differ.",
    "several-runs-in-log": "A log of the {side} holds {runs} runs, which are averaged and counted as one. {pick_a_run}",
    "unconnected-files": (
        "The {side} has several files that were read as the ranks of one job, but they show no GPU communication. If "
        "they are repeated runs, {side:one_by_one}."
    ),
    "few-shared-kernels": (
        "Kernels common to both sides make up {shared:at_most} of the kernel time. That is usual after a change of "
        "precision, library or GPU; otherwise check that both ran the same job."
    ),
    "step-unchecked": (
        "The runs have too few visible kernels in common to check that a step covers the same work in both. Mark the "
        "steps {with_a_range}."
    ),
    "iterations-unchecked": (
        "CUDA graphs hide the kernels of one run, so its iterations cannot be counted. Both runs are assumed to have "
        "the same number."
    ),
    "scaled-to-work": (
        "A step now does {factor:factor} the work, judging by {by:measures}. The candidate's times are scaled to the "
        "work of one baseline step."
    ),
    "scaled-to-iterations": (
        "The call counts suggest {factor:factor} as many iterations as in the baseline, so times are scaled to the "
        "baseline's number. The totals would look the same if each iteration ran every kernel {factor:factor} as "
        "often."
    ),
    "scaled-to-mix": (
        "The mix of requests differs, which alone makes the mean step {factor:factor} as long. "
        "Steps with similar token counts are compared, and times are scaled to the baseline's mix."
    ),
    "odd-run": "The {run:run} ({source}) is {excess:size} slower than the others, and is left out of the mean.",
    "start-up-grew": (
        "Start-up grew {start_up:times}, and the whole capture went {span:times}. Start-up is {start_up_is}."
    ),
    "whole-job-differs": (
        "The whole capture changed in the opposite direction to its steps: it went {span:times}. The number of "
        "steady steps went from {steps[0]:,} to {steps[1]:,}, and start-up went {start_up:times}."
    ),
    # What changed, as its author would put it.
    "other-precision": "Matrix work went from {before} to {after}.",
    "compiled": "Compiled kernels replace elementwise ones: {after:calls} instead of {before:,.0f}.",
    "no-longer-compiled": "Uncompiled kernels replace the compiled ones: {after:calls} instead of {before:,.0f}.",
    "other-algorithms": "Convolutions now use different algorithms.",
    "into-graphs": "Kernels moved into CUDA graphs.",
    "out-of-graphs": "Kernels moved out of CUDA graphs.",
    "inner-loop": "The loop inside each step now runs {after:,} times instead of {before:,}.",
    "all-alike": "All kinds of kernels changed by a similar factor, as they would at a different GPU clock rate.",
    "mostly-in": "Most of the change is in {bucket:bucket}.",
}
_MEASURES = {
    "kernels": "the size or number of kernel launches",
    "launches": "the number of launches",
    "htod": "the copies to the GPU",
    "dtoh": "the copies to the host",
    "dtod": "the copies within the GPU",
    "memset": "the memsets",
    "shapes": "the operators' shapes",
    "steps": "the number of steps",
}
_UNJUDGED = {
    "phase": "",
    "pause": "a one-off pause or the last step of",
    "warm-up": "steps that are slow only in the candidate, at the start of",
    "sizes": "steps of sizes that the baseline lacks, in",
}


def _losses(losses: tuple[Sequence[str], Sequence[str]]) -> str:
    """Say what a capture lost. A baseline file keeps only the codes of its warnings."""
    codes, texts = losses
    if codes:
        return " ".join(texts) or f"Its warnings were {', '.join(codes)}."
    return "The capture failed, or the job did not use the GPU."


def selection(selected: Selected) -> str:
    """Return the command-line options that would select this part of a trace."""
    window = selected.window_ns and ":".join("" if ns is None else f"{ns / 1e9:g}" for ns in selected.window_ns)
    options = {"step-range": selected.step_range, "window": window, "device": selected.device, "run": selected.run}
    return " ".join(f"--{name} {value}" for name, value in options.items() if value is not None) or "no selection"


def _measures(names: Sequence[str]) -> str:
    *others, last = (_MEASURES[name] for name in names if name != "kernels" or "launches" not in names)
    return f"{', '.join(others)} and {last}" if others else last


_FORMS: dict[str, Callable[[Any], str]] = {
    "time": units.duration,
    "times": lambda ns: f"from {units.duration(ns[0])} to {units.duration(ns[1])}",
    "signed": numbers.signed,
    "size": numbers.size,
    "at_most": lambda share: f"at most {numbers.size(share)}" if share else "none",
    "longer": numbers.longer,
    "factor": "{:.3g}×".format,
    "steps": lambda count: units.plural(count, "steady step"),
    "calls": lambda count: units.plural(round(count), "call"),
    "run": lambda run: run[0] if run[1] is None else f"{run[0]}'s run {run[1]}",
    "phase": lambda phase: "the loop" if label_of(*phase) == "loop" else label_of(*phase),
    "bucket": lambda name: "the time that the GPU is " * (name in buckets.IDLE) + buckets.label(name),
    "unjudged": _UNJUDGED.__getitem__,
    "losses": _losses,
    "selection": selection,
    "measures": _measures,
    "one_by_one": lambda side: advice(f"give each with its own --{side}", to_sender="send each by itself"),
}


class _Sentences(Formatter):
    def format_field(self, value: Any, format_spec: str) -> Any:
        return _FORMS[format_spec](value) if format_spec in _FORMS else super().format_field(value, format_spec)


def sentence(remark: Remark) -> str:
    """Put a remark into one to three sentences."""
    return " ".join(_Sentences().format(TEMPLATES[remark.topic], **remark.facts, **_ways_out()).split())


def _ways_out() -> dict[str, str]:
    """Return the pieces of advice that differ for someone who only uploaded the traces."""
    return {
        "with_a_range": advice(
            "with an NVTX or profiler range and give --step-range", to_sender="with a range named `step`"
        ),
        "or_gpu_time": advice(", or give --metric gpu_time", to_sender=""),
        "or_runs": advice(", or three runs on each side", to_sender=""),
        "repeat": advice("Three runs on each side would settle this.", to_sender="Record both runs again to check."),
        "new_baseline": advice("make a new baseline", to_sender="compare later runs with this candidate"),
        "each_file": advice(
            "Compare the files one pair at a time.", to_sender="Send each file by itself to compare it."
        ),
        "start_up_is": advice("judged only if you give it a time limit (a budget)", to_sender="not judged"),
        "pick_a_run": advice("--run N picks one of them.", to_sender="Send one run alone to compare just that."),
    }


def refusal(obstacle: Remark) -> str:
    """Say why the baseline and the candidate cannot be compared."""
    way_out = advice(" --force compares them anyway.", to_sender="") if obstacle.topic in FORCIBLE else ""
    return f"Not comparable. {sentence(obstacle)}{way_out}"


def baseline_warnings(runs: Sequence[Digest]) -> list[str]:
    """Say, when a baseline is made, what will stand in the way of comparisons with it."""
    found = [f"{sentence(it)} Comparisons with this baseline will be inconclusive." for it in obstacles(runs, ())]
    if not found and not all(run.phases for run in runs):
        return ["One of the runs is a summary, so comparisons will use GPU time, which leaves out idle time."]
    return found
