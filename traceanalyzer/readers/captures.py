"""Chooses among the captures in a TensorBoard log folder, which would otherwise be taken as the ranks of one job.

TensorFlow and JAX write each capture to a new folder, LOGS/plugins/profile/TIME, with files named after each host.
"""

import re
from collections import defaultdict
from dataclasses import replace
from datetime import datetime, timedelta
from typing import NamedTuple

from traceanalyzer.audience import advice
from traceanalyzer.readers.unit import Unit
from traceanalyzer.trace import Notice
from traceanalyzer.units import plural

_PATH = re.compile(
    r"(?P<logs>.*?)(?P<time>\d{4}(?:[_-]\d\d){5})[/\\]"
    r"(?P<host>[^/\\]*?)(?:\.xplane\.pb|(?<!\.pt)\.trace\.json|perfetto_trace\.json)(?:\.\w+)?"
)
_SAME_CAPTURE = timedelta(minutes=1)  # a judgement: each host names the folder by its own clock, when it has finished


class _Place(NamedTuple):
    logs: str
    time: datetime
    host: str


def latest_captures(units: list[Unit]) -> list[Unit]:
    """Leave out a log folder's earlier captures, with a warning. TensorBoard too opens the latest."""
    places = {unit.label: place for unit in units if (place := _place(unit.label))}
    latest: dict[str, list[_Place]] = defaultdict(list)  # by log folder, one for each host
    earlier = set()
    for label, place in sorted(places.items(), key=lambda item: item[1].time, reverse=True):
        kept = latest[place.logs]
        if kept and (kept[0].time - place.time > _SAME_CAPTURE or any(other.host == place.host for other in kept)):
            earlier.add(label)
        else:
            kept.append(place)
    if not earlier:
        return units
    notice = _notice(max(place.time for place in places.values()), len(earlier))
    return [replace(unit, notices=(notice,)) for unit in units if unit.label not in earlier]


def is_in_log_folder(label: str) -> bool:
    """Return whether the file lies where TensorFlow or JAX wrote it."""
    return _place(label) is not None


def _place(label: str) -> _Place | None:
    found = _PATH.fullmatch(label)
    if not found:
        return None
    try:
        time = datetime.strptime(found["time"].replace("-", "_"), "%Y_%m_%d_%H_%M_%S")
    except ValueError:
        return None
    return _Place(found["logs"], time, found["host"])


def _notice(time: datetime, left_out: int) -> Notice:
    choose = advice(
        "To analyze another capture, give its folder. To compare two, use `traceanalyze compare`.",
        to_sender="For a report on another capture, send its folder alone.",
    )
    text = f"Only the latest capture, of {time}, is judged. That leaves out {plural(left_out, 'earlier trace')}."
    return Notice("several-captures", f"{text} {choose}", left_out)
