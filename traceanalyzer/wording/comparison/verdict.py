"""Puts a judgement into words: its verdict, what changed, and the method."""

from traceanalyzer import units
from traceanalyzer.gate.outcome import Judgement
from traceanalyzer.wording.comparison import numbers, phases, remarks
from traceanalyzer.wording.phases import label_of

_METRIC_NAMES = {
    ("step_time", "step"): "step time",
    ("step_time", "capture"): "span",
    ("gpu_time", "step"): "GPU time per step",
    ("gpu_time", "capture"): "GPU time",
}
_BASES = {
    ("step_time", "capture"): "The runs share no repeating step, so each whole capture (its span) is compared.",
    ("gpu_time", "capture"): "Total GPU time is compared, without idle time.",
}
_RUN_NOISE = 0.005  # two runs of unchanged code usually differ by this much, however steady their steps are


def metric_name(metric: str, unit: str, capital: bool = False) -> str:
    name = _METRIC_NAMES[metric, unit]
    return units.capitalized(name) if capital else name


def is_noise(judgement: Judgement, threshold: float) -> bool:
    """Return whether the change and all of its causes are too small to be worth explaining."""
    if judgement.change is None or judgement.verdict == "regression" or abs(judgement.change) > threshold:
        return False
    low, high = judgement.interval or (judgement.change, judgement.change)
    largest_ns = max((abs(cause.delta_ns) for cause in judgement.causes), default=0)
    is_unclear = low <= 0 <= high or abs(judgement.change) < _RUN_NOISE
    return is_unclear and largest_ns <= threshold * (judgement.baseline.value_ns or 0)


def text(judgement: Judgement, threshold: float, phase: str = "", gpu: int | None = None) -> str:
    """Give the verdict and say what changed. `phase` labels the deciding phase, if the job has several."""
    if judgement.obstacle:
        return remarks.refusal(judgement.obstacle)
    said = _verdict(judgement, threshold, phase)
    if gpu is not None:
        said = f"GPU {gpu} of the job has the worst result. {said}"
    is_settled = judgement.verdict != "inconclusive" and not judgement.doubt and not is_noise(judgement, threshold)
    changes = judgement.changes if is_settled and abs(judgement.change or 0) >= _RUN_NOISE else ()
    return " ".join([said, *map(remarks.sentence, changes)])


def _verdict(judgement: Judgement, threshold: float, phase: str) -> str:
    change, limit = _change(judgement, phase), numbers.threshold(threshold)
    if judgement.doubt:
        return f"{change}. {remarks.sentence(judgement.doubt)}"
    if judgement.frequency:
        return f"{phases.frequency(judgement.frequency, phase)} {change}, against a threshold of {limit}."
    if judgement.verdict == "regression":
        return f"{change}, past the {limit} threshold."
    if judgement.verdict == "improvement":
        return f"{change}."
    if judgement.verdict == "within-limit":
        return f"{change}, within the {limit} threshold.{_about_the_interval(judgement, threshold)}"
    if not judgement.needed:
        return f"{change}. That is so near the {limit} threshold that no practical amount of data would settle it."
    amount = f"{judgement.needed.count:,} {'steady steps' if judgement.needed.of == 'steps' else 'runs'}"
    return f"{change}: too noisy to judge against the {limit} threshold. About {amount} on each side would settle it."


def _change(judgement: Judgement, phase: str) -> str:
    """State the change, as in "Step time is 2.1% longer (95% interval +1.9% to +2.3%)"."""
    bounds = judgement.interval
    name = metric_name(judgement.metric, judgement.unit, capital=True)
    if judgement.frequency:
        name = f"With that phase's time spread over the main steps, {metric_name(judgement.metric, judgement.unit)}"
    elif phase:
        name = "The time of a checkpoint" if phase == label_of("checkpoint", "") else f"{name} in {phase}"
    interval = f" (95% interval {numbers.interval(bounds)})" if bounds and any(bounds) else ""
    return f"{name} is {numbers.longer(judgement.change or 0)}{' for the same work' * judgement.is_scaled}{interval}"


def _about_the_interval(judgement: Judgement, threshold: float) -> str:
    """Explain a pass whose interval reaches past the threshold, or excludes zero."""
    low, high = judgement.interval or (0, 0)
    if high > threshold:
        return " The runs rule out a slowdown past the threshold with 90% confidence."
    if low * high <= 0 or is_noise(judgement, threshold):
        return ""
    if judgement.resampled == "runs":
        return " The change is real, but small."
    return " The change is clear within these two runs, but identical runs can differ by as much."


def method(judgement: Judgement) -> str:
    """Say briefly what was compared and what the interval covers. It is empty if the sides could not be compared."""
    if judgement.obstacle:
        return ""
    if judgement.frequency:
        return (
            "The phase's time on each side is spread over the baseline's main steps. A change in how often a phase "
            "runs has no confidence interval."
        )
    before, after = judgement.baseline.steps, judgement.candidate.steps  # a count for each run
    source = {
        "steps": (
            f"Based on {before[0]:,} baseline and {after[0]:,} candidate steps; noise between runs is not measured."
        ),
        "runs": (
            f"Based on {units.plural(len(before), 'baseline run')} and {units.plural(len(after), 'candidate run')}."
        ),
        None: "With one run on each side, there is no confidence interval.",
    }[judgement.resampled]
    copies = "Copies are not compared, since not every run recorded them." * judgement.without_copies
    return " ".join(filter(None, (_BASES.get((judgement.metric, judgement.unit)), copies, source)))
