"""Says what runs at one moment, or why the GPU pauses then."""

from collections.abc import Sequence

import numpy as np

from traceanalyzer.measure.explain.moment import Moment, Pause, Running, Spent
from traceanalyzer.measure.explain.parts import KernelTime
from traceanalyzer.trace import UNKNOWN, Kind
from traceanalyzer.units import duration, listed, percent, size
from traceanalyzer.wording import pauses, phases, regions
from traceanalyzer.wording.explain import answer
from traceanalyzer.wording.explain.answer import Answer

_MOSTLY = 0.5
_WORTH_LISTING = 0.02  # of the time
_INNERMOST = 4  # names of a stack that are shown
_NAME_LENGTH = 70
_SKEWED = "The host's clock and the GPU's disagree, so what the host does at that time is unknown."


def pause_text(pause: Pause, scrub: regions.Scrub = str) -> str:
    text = f"The GPU pauses for {duration(pause.span_ns)} {_when(pause)}{_cause(pause)}."
    doing = [spent.name for spent in pause.activities[:1] if spent.time_ns > _MOSTLY * pause.span_ns]
    doing += [f"in {regions.place(place, scrub)}" for place in pause.places[:1]]
    if not pause.places and [region.kind for region in pause.regions[:1]] == ["none"]:
        doing.append("not inside any marked range")
    return f"{text} The thread that launches the kernels is {', '.join(doing)}." if doing else text


def explain_moment(moment: Running | Pause) -> Answer:
    scope, breakdown = moment.scope, moment.breakdown
    start_ns, end_ns = (time_ns - scope.measured.origin_ns for time_ns in (moment.start_ns, moment.end_ns))
    details: dict[str, str | None] = {"When": f"from {start_ns / 1e9:.6f} s to {end_ns / 1e9:.6f} s"}
    kernels = []
    if isinstance(moment, Pause):
        text = pause_text(moment)
        parts = [Spent(answer.cause(scope, bucket), ns) for bucket, ns in breakdown.items()]
        details |= {"Time": _shares(parts, moment), "Last op": _before(moment), "Next op": _after(moment)}
    else:
        text, ops = _running_text(moment), scope.ops
        computing = [row for row in moment.rows if ops.is_compute[row]]
        kernels = [KernelTime(ops.names[ops.name[row]], 1, int(ops.duration[row])) for row in computing]
        details["From"] = _path([name for region in moment.regions[:1] for name in region.path])
    on_host = {
        "Host": _SKEWED if scope.lane.skewed else _shares(moment.activities, moment),
        "Ranges": _path(moment.ranges),
        "CUDA": _calls(moment.cuda_calls, moment),
        "OS": _calls(moment.os_calls, moment),
        "Stack": "\n".join(answer.cut(name) for name in moment.stack[-_INNERMOST:]),
    }
    for label, detail in answer.known(on_host).items():  # a running kernel's host has long moved on
        details[label] = detail if isinstance(moment, Pause) or scope.lane.skewed else f"meanwhile {detail}"
    return Answer(
        text,
        moment.span_ns,
        breakdown,
        kernels,
        moment.regions,
        answer.known(details),
        (),
        phase=moment.phase.title,
        step=moment.step,
        start_ns=start_ns,
    )


def _when(moment: Moment) -> str:
    return f"in step {moment.step:,}" if moment.step else f"during {phases.label(moment.phase)}"


def _cause(pause: Pause) -> str:
    """Return the end of the sentence about a pause."""
    if pause.why:
        return pauses.clause(pause.why)
    return f", and is {answer.cause(pause.scope, pause.bucket)}"


def _running_text(running: Running) -> str:
    lane, (row, *others) = running.scope.lane, running.rows.tolist()
    text = f"The GPU runs {_operation(running, row)} for {duration(running.span_ns)} {_when(running)}"
    text += f", beside {listed([_operation(running, other) for other in others])}." if others else "."
    if lane.ops.launch[row] == UNKNOWN or lane.skewed:
        return text
    queued_ns = max(running.start_ns - lane.calls.start[lane.ops.launch[row]], 0)
    return f"{text} It was launched {duration(queued_ns)} earlier."


def _operation(moment: Moment, row: int) -> str:
    ops = moment.scope.ops
    if ops.kind[row] == Kind.KERNEL:
        return f"the kernel {moment.scope.catalog.short_name(ops.name[row])}"
    amount = f" ({size(ops.bytes[row])})" if ops.bytes[row] > 0 else ""
    return f"a {ops.names[ops.name[row]].strip('[]')}{amount}"


def _before(pause: Pause) -> str:
    return _operation(pause, int(np.argmax(pause.scope.ops.end[: pause.gaps.next_op[0]])))


def _after(pause: Pause) -> str:
    return _operation(pause, int(pause.gaps.next_op[-1]))


def _shares(parts: Sequence[Spent], moment: Moment) -> str:
    shown = [spent for spent in parts if spent.time_ns >= _WORTH_LISTING * moment.span_ns]
    return ", ".join(f"{percent(spent.time_ns / moment.span_ns)} {spent.name}" for spent in shown)


def _calls(calls: Sequence[Spent], moment: Moment) -> str:
    shown = [*calls[:1], *(spent for spent in calls[1:] if spent.time_ns >= _WORTH_LISTING * moment.span_ns)]
    return ", ".join(
        f"{answer.cut(spent.name)} {duration(spent.time_ns)}" + f" in {spent.calls:,} calls" * (spent.calls > 1)
        for spent in shown
    )


def _path(names: Sequence[str]) -> str:
    shown = [answer.cut(name, _NAME_LENGTH) for name in names[-_INNERMOST:]]
    return " > ".join(["…"] * (len(names) > _INNERMOST) + shown)
