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
    "no-common-gpu-time": "A run has no GPU time of the kinds that every run records.",
    "summary-has-no-steps": "A summary has no steps. Record a timeline, or leave out --metric step_time.",
    "no-like-sizes": "The server ran no steps of like size on the two sides. Send both the same requests.",
    "unlike-steps": (
        "The runs have no step in common, and hold different amounts of work. Record equally many steps, or mark them "
        "{with_a_range}."
    ),
    "other-program": "It looks like another program than the runs around it.",
    "incomplete-capture": "The capture of the {run:run} is incomplete. {losses:losses}",
    "different-programs": (
        "The {first:run} and the {other:run} look like different programs: they have few kernels in common."
    ),
    "one-window": "The {run:run} is a window of its trace, and the {other:run} is whole. Give both a window.",
    "stopped-early": (
        "The {side} holds only a part of the other side's work, as a capture that stopped early does. "
        "Record the same stretch of both."
    ),
    # Other readings of the same runs. Each is told only if it gives another verdict.
    "by-step": "But the program's own step is {change:longer}. If you meant to change its size, {new_baseline}.",
    "by-work": (
        "But by {by:measures}, a step does {factor:factor} the work, and the same work is {change:longer}. "
        "To settle it, record equally many steps, or mark them {with_a_range}."
    ),
    "by-data": (
        "But by {by:measures}, a step does {factor:factor} the work, and the same work is {change:longer}. "
        "If you meant to change its size, {new_baseline}."
    ),
    "by-size": (
        "But its kernels launch {factor:factor} the threads, and for each thread it is {change:longer}. "
        "If you meant to change the amount of work, {new_baseline}."
    ),
    "by-capture": (
        "But the counts do not prove that more iterations ran, and in all it is {change:longer}. "
        "Record equally many iterations, or a timeline with steps."
    ),
    "by-shared-calls": (
        "But the candidate lacks calls that took {missing:size} of the kernels' time, and allowing for them it is "
        "{change:longer}. If its capture stopped early, record it again; if the work is gone, {new_baseline}."
    ),
    "by-first-steps": (
        "But the captures differ in length, and over the first steps that both have it is {change:longer}. "
        "Record equally many steps."
    ),
    "by-gpu-time": (
        "But GPU time alone is {change:longer}, and so few steps cannot show how much idle time varies. "
        "Record ten steps or more{or_runs}{or_gpu_time}."
    ),
    "past-start-up": (
        "But if start-up is unchanged, the rest is {change:longer}. To settle it, mark the steps {with_a_range}."
    ),
    "without-copy-noise": (
        "That rests on {ns:time} in copies between host and GPU, whose time varies by as much between unchanged runs; "
        "without it the change is {change:signed}. {repeat}"
    ),
    "without-page-faults": (
        "That rests on {ns:time} in kernels that wait for unified memory, whose time varies by as much between "
        "unchanged runs; without it the change is {change:signed}. {repeat}"
    ),
    "with-odd-run": "But with the candidate's odd run it is {change:longer}. More runs would show if that recurs.",
    # Why a comparison whose numbers pass does not.
    "losses-never-pass": "An incomplete capture never passes.",
    "less-work": (
        "The kernels launch {factor:factor} the threads, so the candidate may do less work. "
        "If it does the same, {new_baseline}."
    ),
    "too-few-steps": (
        "But the candidate has only {steps:steps}, and a slowdown may be what cut it short. Record it for longer."
    ),
    "gpus-unseen": "But the candidate's files do not communicate, and only the busiest was measured. {each_file}",
    "gpu-stopped": (
        "But the candidate's GPU {place} (counted from 0) ran fewer steps while the others went on, so the job got "
        "less done. Check whether its process failed. If that is meant, make the baseline again."
    ),
    "fewer-gpus": (
        "But fewer GPUs work in the candidate, so the job may get less done. If that is meant, make the baseline again."
    ),
    "rest-grew": (
        "Time outside the judged steps grew by {ns:time}, mostly in {what:unjudged} {phase:phase}. "
        "With it, the job past start-up is {job:longer}."
    ),
    # Warnings.
    "run-given-twice": "A run was given more than once on a side. It counts once.",
    "same-recording": "Both sides are the same recording.",
    "old-baseline": "The baseline is of version {version}, which lacks some phases or GPUs. Make it again.",
    "other-selection": "The baseline was read with {before:selection}, and the candidate with {after:selection}.",
    "different-gpus": (
        "Different GPUs: the baseline ran on {before} and the candidate on {after}. "
        "The change is that of the hardware as much as of the code."
    ),
    "different-job-size": "The number of {name} went from {before} to {after}, so the work may differ.",
    "several-runs-in-log": "A log of the {side} holds {runs} runs, which count as one mean run. {pick_a_run}",
    "unconnected-files": (
        "A run of the {side} holds several files with no GPU communication, which are taken for ranks. "
        "If they are repeated runs, {side:one_by_one}."
    ),
    "few-shared-kernels": (
        "At most {shared:size} of kernel time is in kernels that both sides have. That is usual after a change of "
        "precision, library or GPU; otherwise check that both ran the same job."
    ),
    "step-unchecked": (
        "Too few kernels are visible on both sides to check that both mean the same step. Mark steps {with_a_range}."
    ),
    "iterations-unchecked": (
        "Work is hidden in graphs on one side, so both are taken to have run equally many iterations."
    ),
    "scaled-to-work": (
        "By {by:measures}, a step now does {factor:factor} the work. Times are scaled to the baseline's step."
    ),
    "scaled-to-iterations": (
        "Call counts show {factor:factor} the baseline's iterations, so times are scaled to those. "
        "Totals cannot tell that from a step in which every kernel runs so much more often."
    ),
    "scaled-to-mix": (
        "The mix of requests differs, which alone makes the mean step {factor:factor} as long. "
        "Steps of like size are compared, and times are scaled to the baseline's mix."
    ),
    "odd-run": "The {run:run} ({source}) is {excess:size} slower than the others, and is left out of the mean.",
    "start-up-grew": (
        "Start-up grew {start_up:times}, and the whole capture went {span:times}. Start-up is {start_up_is}."
    ),
    "whole-job-differs": (
        "The whole capture moved the other way: it went {span:times}, with {steps[0]:,} and {steps[1]:,} steady steps, "
        "and start-up went {start_up:times}."
    ),
    # What changed, as its author would put it.
    "other-precision": "Matrix work went from {before} to {after}.",
    "compiled": "Compiled kernels replace elementwise ones: {after:calls} where there were {before:,.0f}.",
    "no-longer-compiled": "Plain kernels replace the compiled ones: {after:calls} where there were {before:,.0f}.",
    "other-algorithms": "Convolutions run other algorithms.",
    "into-graphs": "Kernels moved into CUDA graphs.",
    "out-of-graphs": "Kernels moved out of CUDA graphs.",
    "inner-loop": "The loop inside each step runs {after:,} times, where it ran {before:,} times.",
    "all-alike": "All kinds of kernels changed alike, as with another clock rate.",
    "mostly-in": "Most of the change is in {bucket:bucket}.",
}
_MEASURES = {
    "kernels": "the kernels' work",
    "launches": "the launches",
    "htod": "the input copied",
    "dtoh": "the output copied",
    "steps": "the number of steps",
}
_UNJUDGED = {
    "phase": "",
    "pause": "a lone pause or the last step of",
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
    """Spell a selection as the options that make it."""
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
        "with_a_range": advice("with a range and give --step-range", to_sender="with a range named `step`"),
        "or_gpu_time": advice(", or give --metric gpu_time", to_sender=""),
        "or_runs": advice(", or three runs a side", to_sender=""),
        "repeat": advice("Three runs a side would settle it.", to_sender="Record both again to see if that recurs."),
        "new_baseline": advice("make a new baseline", to_sender="compare later runs with this candidate"),
        "each_file": advice("Compare the files themselves.", to_sender="Send each file by itself to compare it."),
        "start_up_is": advice("judged only if you give it a budget", to_sender="not judged"),
        "pick_a_run": advice("--run N picks one of them.", to_sender="Send one run alone to compare just that."),
    }


def refusal(obstacle: Remark) -> str:
    """Word the verdict for sides that cannot be compared."""
    way_out = advice(" --force compares them anyway.", to_sender="") if obstacle.topic in FORCIBLE else ""
    return f"Not comparable. {sentence(obstacle)}{way_out}"


def baseline_warnings(runs: Sequence[Digest]) -> list[str]:
    """Say, when a baseline is made, what will stand in the way of comparisons with it."""
    found = [f"{sentence(it)} Comparisons with this baseline will be inconclusive." for it in obstacles(runs, ())]
    if not found and not all(run.phases for run in runs):
        return ["A run is a summary, so GPU time will be compared, which omits idle time."]
    return found
