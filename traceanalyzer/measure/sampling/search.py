"""Reads a sample of a long file, by the method that this package describes."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import reduce
from operator import or_

import numpy as np

from traceanalyzer.errors import InputError
from traceanalyzer.measure.ledger.device import Device
from traceanalyzer.measure.measured import MeasuredTrace
from traceanalyzer.measure.sampling.choice import around, choose
from traceanalyzer.measure.sampling.cycles import Cycles, find_cycles
from traceanalyzer.measure.sampling.matching import Match
from traceanalyzer.measure.sampling.question import MOST_READ, Question
from traceanalyzer.measure.timeline.catalog import Catalog
from traceanalyzer.measure.timeline.selection import Selection
from traceanalyzer.trace import Trace
from traceanalyzer.trace.intervals import Intervals
from traceanalyzer.trace.long_file import LongFile, StreamOutline
from traceanalyzer.trace.sample import EARLIEST_NS, LATEST_NS, Owner

# In multiples of the even sample's operations.
_PROBES = (1, 10)  # tried in turn, until one holds enough steps
_WHOLE_WINDOW = 6  # a smaller window is read whole

_MOST_ROUNDS = 6  # one is usual, and a job with epochs takes three
_STRAY_OPS = 200  # a judgement: such as the barriers that every rank runs on the first GPU
_MIX_COLUMNS = 251
_ALL_TIME = Intervals.single(EARLIEST_NS, LATEST_NS)


class Search:
    """Reads samples of one file until the cycles that it leaves out can all be copied from those that it holds."""

    def __init__(self, asked: Question, file: LongFile) -> None:
        self._asked, self._file = asked, file
        self._identity = Catalog(file.totals.ops).identity
        self._origin_ns = min(int(stream.start[0]) for stream in _all_streams(file))
        first_ns, last_ns = asked.selection.window_ns or (None, None)
        self._window_ns = (
            self._since_origin(first_ns or 0),
            self._since_origin(LATEST_NS if last_ns is None else last_ns),
        )

    def _since_origin(self, time_ns: int) -> int:
        return min(self._origin_ns + time_ns, LATEST_NS)

    def run(self) -> Trace | None:
        probed, devices = self._probe()
        needed = self._needed(probed, devices)
        was_cut_again = False
        for _ in range(_MOST_ROUNDS):
            if not devices:
                break
            devices = choose(devices, needed, self._asked.even_ops)
            spans = self._without_cycles(devices) | {owner: it.time_read for owner, it in devices.items()}
            if _op_count(self._file, spans) > MOST_READ * _op_count(self._file, dict.fromkeys(spans, _ALL_TIME)):
                break
            trace = self._file.read(spans)
            if was_cut_again:
                trace = _with_step_starts(trace, devices)
            found = self._measured(trace)
            matches = {owner: Match(cycles, found[owner].steps.edges) for owner, cycles in devices.items()}
            if not all(match.cycles_are_steps for match in matches.values()):
                devices, was_cut_again = self._cycles(found, spans), True
                needed |= self._needed(probed, devices)
            elif any(match.misfits.any() for match in matches.values()):
                devices = {owner: match.mended() for owner, match in matches.items()}
            else:
                trace = _with_stand_ins(trace, matches)
                if (moment_ns := self._missing_step(trace)) is None:
                    return trace
                needed |= around(devices, moment_ns)
            del trace, found
        return None

    def _probe(self) -> tuple[Intervals, dict[Owner, Cycles]]:
        """Find the steps in a typical stretch. Returns the stretch, and the devices whose steps cut their outline."""
        for multiple in _PROBES:
            stretch = _typical_stretch(self._file, multiple * self._asked.even_ops)
            spans = dict.fromkeys(self._file.streams, stretch)
            with suppress(InputError):  # the stretch may hold too few of the ranges that the user named
                if devices := self._cycles(self._measured(self._file.read(spans)), spans):
                    return stretch, devices
        return stretch, {}

    def _measured(self, trace: Trace) -> dict[Owner, Device]:
        measured = MeasuredTrace(trace, Selection(self._asked.selection.step_range))
        return {device.lane.owner: device for device in measured.devices}

    def _cycles(self, found: Mapping[Owner, Device], spans: Mapping[Owner, Intervals]) -> dict[Owner, Cycles]:
        """Cut the outline of each device by the steps that were found in these spans, where that can be done."""
        cut = {
            owner: find_cycles(self._file.streams[owner], self._identity, device, spans[owner], self._window_ns)
            for owner, device in found.items()
        }
        return {owner: cycles for owner, cycles in cut.items() if cycles}

    def _needed(self, probed: Intervals, devices: Mapping[Owner, Cycles]) -> Intervals:
        """Return the time that has to be read, whatever the cycles in it are like."""
        asked, window = self._asked, Intervals.single(*self._window_ns)
        needed = reduce(or_, self._without_cycles(devices).values(), Intervals.single(0, 0))
        if asked.selection.window_ns:
            needed |= probed  # so that the loop is found even if the window holds little of it
            if _op_count(self._file, dict.fromkeys(self._file.streams, window)) <= _WHOLE_WINDOW * asked.even_ops:
                needed |= window
        return needed if asked.at_ns is None else needed | around(devices, self._since_origin(asked.at_ns))

    def _without_cycles(self, devices: Mapping[Owner, Cycles]) -> dict[Owner, Intervals]:
        """Return the time to read of each device whose steps were not found. None of its operations is left out.

        That is its whole span, unless it has only a few stray operations and the user does not ask about it.
        """
        spans = {}
        for owner in self._file.streams.keys() - devices.keys():
            starts = [stream.start for stream in self._file.streams[owner].values()]
            if sum(map(len, starts)) <= _STRAY_OPS and owner[0] != self._asked.selection.device:
                spans[owner] = Intervals.union(np.concatenate(starts), np.concatenate(starts) + 1)
            else:
                spans[owner] = Intervals.single(min(int(it[0]) for it in starts), max(int(it[-1]) for it in starts) + 1)
        return spans

    def _missing_step(self, trace: Trace) -> int | None:
        """Return a moment in the step that is asked about, if the sample leaves it out on any device."""
        if self._asked.step is None:
            return None
        for steps in (device.steps for device in self._measured(trace).values()):
            for slot in np.flatnonzero((steps.number == self._asked.step) & ~steps.is_read)[:1].tolist():
                return sum(steps.bounds(slot)) // 2
        return None


def _with_step_starts(trace: Trace, devices: Mapping[Owner, Cycles]) -> Trace:
    """Make the steps begin where the cycles do.

    Two kernels may be equally good beginnings of a step, and each new sample would then choose anew. The first sample
    chooses, because unlike the probe it holds the place where the program enters its loop.
    """
    assert trace.sample
    step_starts = {owner: cycles.edges[:-1] for owner, cycles in devices.items()}
    return replace(trace, sample=replace(trace.sample, step_starts=step_starts))


def _with_stand_ins(trace: Trace, matches: Mapping[Owner, Match]) -> Trace:
    assert trace.sample
    stand_ins = {owner: match.stand_ins() for owner, match in matches.items()}
    return replace(trace, sample=replace(trace.sample, stand_ins=stand_ins))


def _all_streams(file: LongFile) -> list[StreamOutline]:
    return [stream for streams in file.streams.values() for stream in streams.values()]


def _op_count(file: LongFile, spans: Mapping[Owner, Intervals]) -> int:
    """Count the operations that start in their device's spans."""
    streams = ((stream, time) for owner, time in spans.items() for stream in file.streams[owner].values())
    return sum(int((it.start.searchsorted(time.end) - it.start.searchsorted(time.start)).sum()) for it, time in streams)


def _typical_stretch(file: LongFile, op_count: int) -> Intervals:
    """Return the stretch of about so many operations whose mix of kernels is most like that of the whole file."""
    streams = _all_streams(file)
    main = max(streams, key=lambda stream: len(stream.start))
    parts = max(1, min(sum(len(stream.start) for stream in streams) // op_count, len(main.start)))
    mix = np.array([np.bincount(it % _MIX_COLUMNS, minlength=_MIX_COLUMNS) for it in np.array_split(main.name, parts)])
    difference = np.abs(mix - mix.mean(axis=0)).sum(axis=1) / mix.sum(axis=1)
    from_middle = np.abs(np.arange(parts) - parts // 2)
    start = np.array_split(main.start, parts)[np.lexsort((from_middle, difference.round(1)))[0]]
    return Intervals.single(int(start[0]), int(start[-1]) + 1)
