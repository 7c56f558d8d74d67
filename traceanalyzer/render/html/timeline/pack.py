"""Packs the timelines for the page. `assets/timeline-data.js` unpacks them."""

from __future__ import annotations

import base64
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from traceanalyzer.measure.explain.moment import longest_pauses
from traceanalyzer.measure.timeline import buckets
from traceanalyzer.render.html.plan import later_findings
from traceanalyzer.render.html.timeline import lanes, windows
from traceanalyzer.render.html.timeline.counters import Curve, curves
from traceanalyzer.render.html.timeline.names import Names
from traceanalyzer.render.html.timeline.sources import COLOURS, Source, sources
from traceanalyzer.render.html.timeline.windows import Span
from traceanalyzer.render.privacy import clean, scrub
from traceanalyzer.threads import each
from traceanalyzer.trace.tables import Floats, Ints
from traceanalyzer.wording.explain.moment import pause_text

if TYPE_CHECKING:
    from traceanalyzer.engine.checks import Finding
    from traceanalyzer.measure.ledger.device import Device
    from traceanalyzer.measure.scope import Scope
    from traceanalyzer.wording.report import Report, Timeline

EVENTS = 160_000  # on the first timeline, at about 11 bytes each
_OTHER_EVENTS = 90_000  # on the others together
_EVENTS_PER_LEVEL = 16  # each counter or memory lane may add this part of the budget
_NAMES = 1500
_PAUSES = 100
_MOST_TIMELINES = 8
_MINIMAP_BINS = 500


class _Dealt(NamedTuple):
    """The events of one source that are shown exactly, with the lane of each, and the bins of all."""

    source: Source
    rows: Ints
    titles: list[str]
    lane: Ints
    overview: tuple[Floats, Ints] | None


def timeline_data(result: Report, room: float = 1.0) -> dict[str, Any] | None:
    """`room` scales every budget."""
    timelines = result.timelines[:_MOST_TIMELINES]
    if not timelines:
        return None
    first, *others = timelines
    names = Names(int(_NAMES * room))
    examples = [
        (first.origin_ns + start, first.origin_ns + end)
        for start, end in _examples((*result.findings, *later_findings(result)))
    ]
    devices = [_device(first, examples, names, int(EVENTS * room))]
    devices[0]["pauses"] = _pauses(result.scope, first.origin_ns, int(_PAUSES * room))
    devices += [_device(other, [], names, int(_OTHER_EVENTS * room) // len(others)) for other in others]
    return {
        "colours": [(name, buckets.label(name), buckets.group(name)) for name in COLOURS],
        "names": names.entries,
        "namesLeftOut": names.left_out,
        "devices": devices,
    }


def _pauses(scope: Scope, origin_ns: int, most: int) -> list[tuple[int, int, str]]:
    """Explain the longest pauses. Returns the start, the end and the text of each."""
    pauses = longest_pauses(scope, most, (scope.lane.start_ns, scope.lane.end_ns))
    return [(*_since((pause.start_ns, pause.end_ns), origin_ns), clean(pause_text(pause, scrub))) for pause in pauses]


def _examples(findings: tuple[Finding, ...]) -> list[Span]:
    found = [finding.example_ns for finding in findings if finding.example_ns]
    return found + [span for finding in findings for span in _examples(finding.related)]


def _device(timeline: Timeline, examples: list[Span], names: Names, budget: int) -> dict[str, Any]:
    device, origin = timeline.device, timeline.origin_ns
    steps, lane, found = device.steps, device.lane, sources(device)
    margin = (lane.end_ns - lane.start_ns) // 100 + 1000  # for the calls that launch the first work
    whole = (lane.start_ns - margin, lane.end_ns + margin)
    typical, slowest = steps.bounds(steps.typical), steps.bounds(steps.slowest)
    complete = windows.count(found, *whole) <= budget and steps.stand_in is None
    wanted = [typical, *([slowest] if slowest != typical else []), *(_surrounded(span, typical) for span in examples)]
    kept = windows.union([whole] if complete else windows.choose(found, wanted, whole, budget))
    bin_ns = -((whole[0] - whole[1]) // lanes.BINS)

    def dealt(source: Source) -> _Dealt:
        rows = windows.rows_in(source, kept, budget + 1000)
        if not complete:
            rows = np.union1d(rows, windows.longest_rows(source, whole, 2 * bin_ns, budget // 40))
        titles, lane = lanes.deal(source, rows)
        overview = None if complete else lanes.overview(source, lane, len(titles), whole[0], bin_ns)
        return _Dealt(source, rows, titles, lane[rows], overview)

    packed = [entry for part in each(dealt, found, len(lane.ops)) for entry in _lanes(part, names, origin)]
    packed += [_curve(curve, names, origin) for curve in curves(lane, whole, wanted, budget // _EVENTS_PER_LEVEL)]
    edges = whole[0] + np.linspace(0, whole[1] - whole[0], _MINIMAP_BINS + 1).astype(np.int64)
    opening = typical if complete else (typical[0], min(typical[1], int(kept.end[kept.end > typical[0]][0])))
    return {
        "label": clean(timeline.label, 80),
        "whole": _since(whole, origin),
        "opening": _since(opening, origin),
        "typical": _since(typical, origin) if steps.source else None,
        "slowest": _since(slowest, origin) if steps.source else None,
        "exact": None if complete else (np.stack([kept.start, kept.end], axis=1) - origin).tolist(),
        "binNs": bin_ns,
        "skewed": bool(lane.skewed),
        "busy": _levels(np.diff(_busy_until(device, edges)) / np.maximum(np.diff(edges), 1)),
        "lanes": packed,
    }


def _busy_until(device: Device, times: Ints) -> Floats:
    """Return the GPU's busy time up to each of these times. A sampled trace knows it only step by step."""
    if device.steps.stand_in is None:
        return device.lane.busy.covered_until(times)
    busy_ns = np.sum([ns for bucket, ns in device.ledger.by_slot.items() if bucket in buckets.BUSY], axis=0)
    return np.interp(times, device.steps.edges, np.append(0, np.cumsum(busy_ns)))


def _surrounded(example: Span, step: Span) -> Span:
    """A brief example is shown among its neighbours."""
    start, end = example
    around = min(2 * (end - start), (step[1] - step[0]) // 4) + 1
    return start - around, end + around


def _since(span: Span, origin_ns: int) -> Span:
    return span[0] - origin_ns, span[1] - origin_ns


def _lanes(dealt: _Dealt, names: Names, origin_ns: int) -> list[dict[str, Any]]:
    source, rows, titles, lane, overview = dealt
    codes = names.codes(source, rows)
    cover, colour = overview or (None, None)
    packed = []
    for index, title in enumerate(titles):
        mine = lane == index
        entry = {"kind": source.kind, "title": title, **_events(source, rows[mine], codes[mine], origin_ns)}
        if cover is not None and colour is not None and cover[index].any():
            entry |= {"cover": _levels(cover[index]), "colour": varints(colour[index])}
        if mine.any() or "cover" in entry:
            packed.append(entry)
    return packed


def _curve(curve: Curve, names: Names, origin_ns: int) -> dict[str, Any]:
    source, rows = curve.source, np.arange(len(curve.source.start))
    events = _events(source, rows, names.codes(source, rows), origin_ns)
    return {"kind": source.kind, "title": curve.title, "top": curve.top, **events}


def _events(source: Source, rows: Ints, codes: Ints, origin_ns: int) -> dict[str, Any]:
    start = source.start[rows]
    return {
        "first": int(start[0]) - origin_ns if len(rows) else 0,
        "start": varints(np.diff(start, prepend=start[:1])),
        "duration": varints(source.end[rows] - start),
        "name": varints(codes),
        "details": {key: varints(detail(rows).astype(np.int64) + 1) for key, detail in source.details.items()},
    }


def _levels(fractions: Floats) -> str:
    """Fractions in hundredths. Anything at all counts as one, so that it is seen."""
    return varints(np.ceil(100 * fractions - 1e-9).astype(np.int64))


def varints(values: Ints) -> str:
    """Base64 of whole numbers in seven-bit groups, the lowest first; a set top bit says that more follow."""
    values = np.maximum(values, 0).astype(np.int64)
    groups = max(1, (int(values.max(initial=0)).bit_length() + 6) // 7)
    shifted = values[:, None] >> (7 * np.arange(groups))
    present = shifted > 0
    present[:, 0] = True
    encoded = (shifted & 127).astype(np.uint8) | ((shifted > 127).view(np.uint8) << 7)
    return base64.b64encode(encoded[present].tobytes()).decode()
