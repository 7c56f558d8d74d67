"""Deals a source's events into lanes, and sums each lane into bins."""

import numpy as np

from traceanalyzer.render.html.timeline.sources import Source
from traceanalyzer.threads import blocks
from traceanalyzer.trace import UNKNOWN
from traceanalyzer.trace.tables import Floats, Ints

BINS = 2000
_SINGLE_LANES = {"steps": "GPU steps", "unread": "Not sampled", "idle": "GPU idle", "host": "Host\nbetween calls"}
_MOST_LANES = {"ops": 12, "calls": 3, "ranges": 3}
_LEAST_SHARE = 0.005  # of the events or of their time; libraries open many streams that they hardly use
_SAMPLE = 20_000


def deal(source: Source, kept: Ints) -> tuple[list[str], Ints]:
    """The lanes' titles, and each event's lane. The least busy streams or threads share the last lane."""
    owner = source.owner
    if owner is None:
        return [_SINGLE_LANES[source.kind]], np.zeros(len(source.start), np.int8)
    rows = kept if len(kept) == len(owner) else np.append(kept, np.arange(0, len(owner), len(owner) // _SAMPLE + 1))
    owners, first, of_row = np.unique(owner[rows], return_index=True, return_inverse=True)
    count, time = np.bincount(of_row), np.bincount(of_row, source.end[rows] - source.start[rows])
    weight = np.maximum(count / max(count.sum(), 1), time / max(time.sum(), 1))
    behind, most = ~np.isin(owners, source.leading), _MOST_LANES[source.kind]
    most = min(most, int((~behind | (weight >= _LEAST_SHARE)).sum()))
    ranked = np.lexsort((-weight, behind))[: most if len(owners) > most + 1 else None]
    if source.kind != "ops":  # the thread that acts first, usually the main one, comes first
        ranked = ranked[np.lexsort((rows[first[ranked]], behind[ranked]))]
    own = owners[ranked].tolist()
    lane = np.full(len(owner), len(own), np.int8)
    for index, value in enumerate(own):
        lane[owner == value] = index
    if source.kind == "ops":
        return [*("GPU" if value == UNKNOWN else f"GPU\nstream {value}" for value in own), "GPU\nother streams"], lane
    noun = "Ranges" if source.kind == "ranges" else "API calls"
    return [*(f"{noun}\nthread {value % 2**32}" for value in own), f"{noun}\nother threads"], lane


def overview(source: Source, lane: Ints, lanes: int, start_ns: int, bin_ns: int) -> tuple[Floats, Ints]:
    """For each lane and bin, the part that events cover and the colour that covers most."""
    colours, colour_of_name = np.unique(source.colour, return_inverse=True)
    shape = (lanes, len(colours), BINS + 1)
    size, limit = int(np.prod(shape)), BINS * bin_ns
    time, running = np.zeros(size, np.int64), np.zeros(size, np.int64)
    for rows in blocks(len(lane)):
        start, end = (np.clip(times[rows] - start_ns, 0, limit) for times in (source.start, source.end))
        first = start // bin_ns
        edge = (first + 1) * bin_ns
        row = (lane[rows].astype(np.int64) * len(colours) + colour_of_name.take(source.name[rows])) * (BINS + 1)
        np.add.at(time, row + first, np.minimum(end, edge) - start)
        # An event that runs on has a remainder in its last bin, and fills the bins between.
        long = np.flatnonzero(end > edge)
        last, remainder = np.divmod(end[long], bin_ns)
        np.add.at(time, row[long] + last, remainder)
        np.add.at(running, row[long] + first[long] + 1, 1)
        np.add.at(running, row[long] + last, -1)
    covered = (time.reshape(shape) / bin_ns + running.reshape(shape).cumsum(axis=2))[:, :, :BINS]
    return np.minimum(covered.sum(axis=1), 1), colours[covered.argmax(axis=1)]
