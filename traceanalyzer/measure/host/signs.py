"""The evidence about each of the host's long pauses: what the thread did in it, and what the GPU did around it.

Nothing is concluded here; `causes.py` weighs the signs. Each sign is a mask with an entry for each pause.
"""

import re
from functools import cached_property

import numpy as np

from traceanalyzer.measure.host.activity import Activity
from traceanalyzer.measure.host.os_activity import writes_throughout
from traceanalyzer.measure.host.pauses import Pauses
from traceanalyzer.measure.host.round_trips import RoundTrips
from traceanalyzer.measure.timeline.lane import BATCH_BYTES, Lane
from traceanalyzer.measure.timeline.steps import Steps
from traceanalyzer.names import marks
from traceanalyzer.trace import Kind, Ranges
from traceanalyzer.trace.distinct import distinct
from traceanalyzer.trace.host_tables import LibraryCalls
from traceanalyzer.trace.intervals import Intervals
from traceanalyzer.trace.roles import launches_kernels
from traceanalyzer.trace.tables import Ints, Mask, among

# The thresholds below are judgements; each comment says what it is meant to separate.
_PAGING_SHARE = 0.02  # of a pause: with more migration than this, the host is in page faults
_SMALLEST_BATCH_BYTES = 128  # a smaller upload is a scalar, such as a learning rate
# A few kernels may come between a pause and its batch, such as zeroing the gradients; in a tiny step none may.
_MAX_KERNELS_BEFORE_BATCH = 8
_STEP_KERNELS_PER_EARLY_KERNEL = 20
_MOSTLY = 0.5
_PROMPT_LOADER = 0.25  # of a pause: with less in the loader, more workers would leave most of it
_UNUSUAL = 4  # times the bytes that the typical step downloads
_PRECISIONS = 2.2  # gradients and weights differ by a factor of two at most, and a batch may travel with them
_SHORTEST_TELLING_NS = 125_000  # half of the shortest stall; a long trace has millions of shorter ranges
_SEARCHED_NAME_LENGTH = 200  # bounds the time that the patterns take on a long name


class Signs:
    def __init__(
        self, lane: Lane, steps: Steps, stalls: Intervals, outside_cuda: Intervals, doing: Pauses, trips: RoundTrips
    ) -> None:
        """`outside_cuda` is the stalls without their CUDA calls, and `doing` is what the threads did then."""
        self._lane, self._steps, self.stalls = lane, steps, stalls
        self._outside_cuda, self._doing, self._trips = outside_cuda, doing, trips
        self._rows_in_pauses: dict[type, Ints] = {}  # by table

    # During the pause.

    def mostly(self, instants: Intervals) -> Mask:
        """Return whether most of each pause, not counting its CUDA calls, lies in these instants."""
        start, end = self.stalls.start, self.stalls.end
        inside_ns = (instants & self._outside_cuda).overlap(start, end)
        return inside_ns > _MOSTLY * self._outside_cuda.overlap(start, end)

    def thread_is(self, *activities: Activity) -> Mask:
        return self.mostly(self._doing.during(*activities))

    def in_range(self, role: str) -> Mask:
        return self.mostly(self._within(self._lane.ranges, marks.of_range(role)))

    def in_library(self, role: str) -> Mask:
        """Return the pauses that a traced call, a range or a sampled function places in a library of this role."""
        name, lane, doing = marks.of_function(role), self._lane, self._doing
        sampled = doing.instants(marks.found_in(doing.functions, name)[doing.function])
        return self.mostly(self._within(lane.table(LibraryCalls), name) | self._within(lane.ranges, name) | sampled)

    @cached_property
    def in_loader(self) -> Mask:
        """A range, or the Python stack, shows data loading."""
        return self.in_range("loader") | self.mostly(self._doing.instants(self._doing.in_loader))

    @property
    def in_other_range(self) -> Mask:
        """A range names some other work than input: by its words, or by fitting the pause and not naming input."""
        fitting = self._within(self._lane.ranges, marks.of_range("no_hint_of_input"), without=self._launches)
        return self.in_range("other_host_work") | self.mostly(fitting)

    @property
    def loader_was_prompt(self) -> Mask:
        """PyTorch's loader was asked for a batch, and took little of the time."""
        ranges = self._lane.ranges
        rows = np.flatnonzero(marks.found_in(ranges.names, marks.of_range("torch_loader"))[ranges.name])
        rows = rows[among(ranges.thread[rows], self._lane.foreground)]
        loading = Intervals.union(ranges.start[rows], ranges.end[rows])
        inside_ns = loading.overlap(self.stalls.start, self.stalls.end)
        return (inside_ns > 0) & (inside_ns < _PROMPT_LOADER * self.stalls.length)

    @property
    def writes_files(self) -> Mask:
        has_data = self.downloaded_bytes >= BATCH_BYTES  # or else the writes may be a long task's progress messages
        return self.thread_is(Activity.WRITING) | (has_data & writes_throughout(self._lane, self.stalls))

    @property
    def pages_migrate(self) -> Mask:
        """The host is faulting managed memory back in."""
        migrations = self._lane.ops.take(self._lane.ops.kind == Kind.MIGRATION)
        migrating = Intervals.union(migrations.start, migrations.end)
        return migrating.overlap(self.stalls.start, self.stalls.end) > _PAGING_SHARE * self.stalls.length

    def _within(self, table: Ranges | LibraryCalls, name: re.Pattern[str], without: Ints | None = None) -> Intervals:
        """Return when a launching thread is in a row of such a name. Rows with a time of `without` do not count."""
        rows = self._in_pauses(table)
        if without is not None:
            rows = rows[~_any_within(without, table.start[rows], table.end[rows])]
        codes = distinct(table.name[rows]).tolist()
        named = [code for code in codes if name.search(table.names[code], 0, _SEARCHED_NAME_LENGTH)]
        rows = rows[np.isin(table.name[rows], named)]
        return Intervals.union(table.start[rows], table.end[rows])

    def _in_pauses(self, table: Ranges | LibraryCalls) -> Ints:
        """Return the launching threads' rows that touch a pause, and are long enough to say something of it."""
        if type(table) not in self._rows_in_pauses:
            rows = np.flatnonzero(table.duration >= _SHORTEST_TELLING_NS)
            rows = rows[among(table.thread[rows], self._lane.foreground)]
            inside_ns = self._outside_cuda.overlap(table.start[rows], table.end[rows])
            self._rows_in_pauses[type(table)] = rows[inside_ns > 0]
        return self._rows_in_pauses[type(table)]

    # Around the pause.

    @property
    def in_loop(self) -> bool:
        """The program has steps. Without them, the copies around a pause may belong to two unrelated tasks."""
        return self._steps.source is not None

    @cached_property
    def downloaded_bytes(self) -> Ints:
        """What was copied to the host between the last kernel's launch and each pause."""
        return self._copied(self._lane.ops.kind == Kind.DTOH, self._last_launch, self.stalls.start)

    @cached_property
    def uploaded_bytes(self) -> Ints:
        """What is copied to the GPU between each pause and the next kernel's launch."""
        return self._copied(self._lane.ops.kind == Kind.HTOD, self.stalls.end, self._next_launch)

    @property
    def download_is_unusual(self) -> Mask:
        """Far more was downloaded just before the pause than in a whole typical step."""
        ops, steps = self._lane.ops, self._steps
        rows = np.flatnonzero(ops.kind == Kind.DTOH)
        by_step = np.bincount(steps.slot_of(ops.start[rows]), np.maximum(ops.bytes[rows], 0), len(steps.label))
        return np.asarray(self.downloaded_bytes > _UNUSUAL * np.quantile(steps.as_read(by_step), 0.5, method="lower"))

    @property
    def data_comes_back(self) -> Mask:
        """The pause lies in a round trip."""
        left = self._copied(self._trips.downloads, self._last_launch, self.stalls.start)
        return (left > 0) & (self._copied(self._trips.uploads, self.stalls.end, self._next_launch) > 0)

    @property
    def as_much_comes_back(self) -> Mask:
        """The upload after the pause is about as large as all that was downloaded since the previous such upload.

        Gradients may leave during the backward pass, long before the pause in which the CPU applies them.
        """
        rows = np.flatnonzero(self.uploaded_bytes > _MOSTLY * self.uploaded_bytes.max(initial=0))
        since = np.append(np.iinfo(np.int64).min, self.stalls.end[rows])[:-1]
        ratio = (
            self._copied(self._lane.ops.kind == Kind.DTOH, since, self.stalls.start[rows]) / self.uploaded_bytes[rows]
        )
        found = np.zeros(len(self.stalls), bool)
        found[rows] = (ratio >= 1 / _PRECISIONS) & (ratio <= _PRECISIONS)
        return found

    @property
    def exchanges_in_mid_step(self) -> Mask:
        """Data leaves before the pause and arrives after it, and its step has another such exchange for its input."""
        ops, launches = self._lane.ops, self._launches
        down, up = (self._issued((ops.kind == kind) & (ops.bytes >= BATCH_BYTES))[0] for kind in (Kind.DTOH, Kind.HTOD))
        downs, ups = (distinct(np.searchsorted(launches, times)) for times in (down, up))
        exchanges = np.intersect1d(downs, ups, assume_unique=True)
        if not self.in_loop or len(exchanges) <= self._steps.is_read.sum():
            return np.zeros(len(self.stalls), bool)
        # The exchange nearest to the start of each step hands over one result and brings the next input.
        starts = np.searchsorted(launches, self._step_issues)
        middles = (exchanges[:-1] + exchanges[1:]) / 2
        inner = np.delete(exchanges, np.searchsorted(middles, starts))
        return np.isin(np.searchsorted(launches, self.stalls.end), inner)

    @cached_property
    def upload_follows(self) -> Mask:
        """The pause ends with the upload of a batch, or of other data of that size."""
        lane, stalls, launches = self._lane, self.stalls, self._launches
        batches = self._batch_uploads()
        if not self.in_loop or not batches.any() or not len(launches):
            return np.zeros(len(stalls), bool)
        early_kernels = len(launches) // (_STEP_KERNELS_PER_EARLY_KERNEL * int(self._steps.is_read.sum()))
        last_launch = np.searchsorted(launches, stalls.end) + min(_MAX_KERNELS_BEFORE_BATCH, early_kernels)
        until = launches[np.minimum(last_launch, len(launches) - 1)]
        by_foreground = np.sort(lane.calls.start[lane.ops.launch[batches & lane.foreground_ops]])
        by_loader = np.sort(lane.calls.start[lane.ops.launch[batches & ~lane.foreground_ops]])

        # A loader's own thread uploads at any time, so its copy counts only for the longest pause between two steps.
        step = np.searchsorted(self._step_issues, stalls.start)
        longest_ns = np.zeros(step.max() + 1, np.int64)
        np.maximum.at(longest_ns, step, stalls.length)
        fed_by_loader = (stalls.length == longest_ns[step]) & _any_within(by_loader, stalls.start, until)
        return _any_within(by_foreground, stalls.end, until) | fed_by_loader

    def _batch_uploads(self) -> Mask:
        """Return the copies to the GPU that are large enough to be a batch."""
        lane = self._lane
        uploads = (lane.ops.kind == Kind.HTOD) & lane.launched & ~self._trips.uploads
        sizes = np.sort(lane.ops.bytes[uploads])
        # Tokens or a few table rows make a small batch, if the steps upload nothing larger.
        half_the_steps = max(1, self._steps.examined_count // 2)
        largest_recurring = sizes[-min(len(sizes), half_the_steps)] if len(sizes) else 0
        return uploads & (lane.ops.bytes >= np.clip(largest_recurring, _SMALLEST_BATCH_BYTES, BATCH_BYTES))

    @cached_property
    def _launches(self) -> Ints:
        """When the launching threads launched kernels."""
        lane = self._lane
        return lane.calls.start[lane.foreground_calls & launches_kernels(lane.role)]

    @cached_property
    def _last_launch(self) -> Ints:
        return np.append(np.iinfo(np.int64).min, self._launches)[np.searchsorted(self._launches, self.stalls.start)]

    @cached_property
    def _next_launch(self) -> Ints:
        return np.append(self._launches, np.iinfo(np.int64).max)[np.searchsorted(self._launches, self.stalls.end)]

    @cached_property
    def _step_issues(self) -> Ints:
        """When the host launched the first operation of each step."""
        lane = self._lane
        rows = self._steps.rows[lane.launched[self._steps.rows]]
        return np.sort(lane.calls.start[lane.ops.launch[rows]])

    def _issued(self, copies: Mask) -> tuple[Ints, Ints]:
        """Return when the launching threads issued these copies, in order, and their sizes."""
        lane = self._lane
        rows = np.flatnonzero(copies & lane.foreground_ops)
        times = lane.calls.start[lane.ops.launch[rows]]
        order = np.argsort(times, kind="stable")
        return times[order], np.maximum(lane.ops.bytes[rows[order]], 0)

    def _copied(self, copies: Mask, since: Ints, until: Ints) -> Ints:
        """Sum the bytes of those of these copies that were issued in each interval."""
        times, sizes = self._issued(copies)
        before = np.append(0, np.cumsum(sizes))
        return np.asarray(before[np.searchsorted(times, until)] - before[np.searchsorted(times, since)])


def _any_within(times: Ints, start: Ints, end: Ints) -> Mask:
    """Return which intervals hold one of the sorted `times`."""
    return np.asarray(np.searchsorted(times, end, side="right") > np.searchsorted(times, start))
