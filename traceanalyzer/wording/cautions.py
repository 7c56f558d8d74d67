"""Warnings about what the measurements show of a capture."""

from traceanalyzer.engine.cautions import Caution
from traceanalyzer.measure.scope import Scope
from traceanalyzer.trace import Notice
from traceanalyzer.units import duration, percent, plural

_TEXTS = {
    "few-steps": "The capture has only {steps}, which may not be typical. Record at least ten.",
    "long-pause": (
        "Step {step} has a pause of {time}, as for a checkpoint or a new epoch. The step time leaves that step out. "
        "If such pauses recur, the job is slower than the step time suggests."
    ),
    "profiler-overhead": (
        "The profiler itself left the GPU idle for {share} of {unit}. Without the profiler, the job is that much "
        "faster."
    ),
    "shared-device": (
        "{count} processes use device {device}. If that is one physical GPU, each process's idle time includes the "
        "work of the others."
    ),
}


def notice(scope: Scope, caution: Caution) -> Notice:
    text = _TEXTS[caution.code].format(
        count=caution.count,
        steps=plural(caution.count, "steady step"),
        step=caution.step,
        share=percent(caution.share),
        time=duration(caution.ns),
        unit=scope.unit,
        device=scope.device and scope.device.id,
    )
    return Notice(caution.code, text, caution.count)
