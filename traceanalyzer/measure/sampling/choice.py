"""Chooses the cycles that are read in full."""

from collections.abc import Mapping
from dataclasses import replace
from functools import reduce
from operator import or_

import numpy as np

from traceanalyzer.measure.replay import schedule
from traceanalyzer.measure.sampling.cycles import Cycles
from traceanalyzer.trace.distinct import distinct
from traceanalyzer.trace.intervals import Intervals
from traceanalyzer.trace.sample import EARLIEST_NS, LATEST_NS, Owner
from traceanalyzer.trace.tables import Ints, Mask, groups

# These are judgements.
# The even sample is made of runs of steps, since a replay and a loader's rhythm need neighbours.
_RUNS = (6, 12)  # the fewest and the most
_SHORTEST_RUN = 5  # steps
_SLOWEST = 3
_EVEN_PACE = 0.02  # where step times scatter by less, any run of steps is typical
_OF_A_RARE_KIND = 3  # so many cycles are read
_CLOSE = 2  # kinds that are no further apart are a close match
_UNMATCHED = 0.002  # of the time may lie in cycles without a close match
_IN_STEP = 0.02  # devices whose numbers of cycles differ by less keep in step


def choose(devices: Mapping[Owner, Cycles], needed: Intervals, even_ops: int) -> dict[Owner, Cycles]:
    """Mark as read the time that is `needed` anyway, an even sample of about so many operations, and the unusual."""
    op_counts = {owner: cycles.op_count[cycles.wanted].sum() for owner, cycles in devices.items()}
    lead = devices[max(op_counts, key=op_counts.__getitem__)]
    even = _even_sample(lead, even_ops / max(sum(op_counts.values()), 1))
    read = reduce(or_, map(_indispensable, devices.values()), needed | even | _typical_run(lead))
    for cycles in devices.values():
        read |= _unmatched(replace(cycles, is_read=_touching(cycles, read)))
    in_step = [cycles for cycles in devices.values() if abs(len(cycles) / len(lead) - 1) <= _IN_STEP]
    is_read = dict(zip(in_step, _same_steps(in_step, read), strict=True))
    return {owner: replace(it, is_read=is_read.get(it, _touching(it, read))) for owner, it in devices.items()}


def around(devices: Mapping[Owner, Cycles], moment_ns: int) -> Intervals:
    """Return the time to read so that the cycle at this moment is examined on every device, with its neighbours."""
    found = Intervals.single(0, 0)
    for cycles in devices.values():
        cycle = cycles.edges.searchsorted(moment_ns, side="right") - 1
        found |= _time_of(cycles, np.clip(cycle + np.arange(-1, 2), 0, len(cycles) - 1))
    return found


def _same_steps(devices: list[Cycles], read: Intervals) -> list[Mask]:
    """Return each device's cycles that touch this time on it or on any other, so that all leave out the same steps.

    Ranks do not begin a step at the same moment. If one had a step more in a hole than the others, their exchanges
    could no longer be lined up.
    """
    first, half = devices[0], len(devices[0]) // 2
    # A device with another number of steps began or ended its capture elsewhere.
    ahead = [0 if len(it) == len(first) else it.edges.searchsorted(first.edges[half]) - half for it in devices]
    numbers = [np.arange(len(cycles)) - offset for cycles, offset in zip(devices, ahead, strict=True)]
    common = np.concatenate([own[_touching(cycles, read)] for cycles, own in zip(devices, numbers, strict=True)])
    return [np.isin(own, common) for own in numbers]


def _touching(cycles: Cycles, read: Intervals) -> Mask:
    return np.asarray(read.overlap(cycles.edges[:-1], cycles.edges[1:]) > 0)


def _time_of(cycles: Cycles, chosen: Ints) -> Intervals:
    """Return the time that must be read to examine these cycles: up to the middle of each one's neighbours."""
    middle = np.r_[EARLIEST_NS, cycles.edges[:-1] + np.diff(cycles.edges) // 2, LATEST_NS]
    return Intervals.union(middle[chosen], middle[chosen + 2])


def _even_sample(cycles: Cycles, share: float) -> Intervals:
    count = len(cycles.wanted)
    runs = int(np.clip(share * count // _SHORTEST_RUN, *_RUNS))
    length = max(int(share * count) // runs, _SHORTEST_RUN)
    centres = ((np.arange(runs) + 0.5) / runs * count).astype(int)
    places = (centres[:, None] + np.arange(length) - length // 2).ravel()
    return _time_of(cycles, cycles.wanted[places[(places >= 0) & (places < count)]])


def _typical_run(cycles: Cycles) -> Intervals:
    """Return the time of the run that a replay of the whole trace would take, unless any other run is as good.

    Savings come from replaying one run. If steps differ, the few runs of the even sample may all be off the mean.
    """
    length_ns, group = np.diff(cycles.edges), cycles.places[cycles.kind, -1]
    parts = [cycles.wanted[rows] for _, rows in groups(group[cycles.wanted])]
    main = max(parts, key=lambda part: length_ns[part].sum(), default=cycles.wanted)
    if not len(main) or length_ns[main].std() <= _EVEN_PACE * length_ns[main].mean():
        return Intervals.single(0, 0)
    span = np.arange(main[0], main[-1] + 1)
    length = min(schedule.run_length(cycles.op_count[span]), len(span))
    run, _ = schedule.typical_run(length_ns[span], np.isin(span, main), np.ones(len(span), bool), length)
    return _time_of(cycles, span[run])


def _indispensable(cycles: Cycles) -> Intervals:
    """Return the time of all that is no usual step, of the first usual step of each group, and of the slowest."""
    wanted = cycles.wanted
    slowest = wanted[np.argsort(-np.diff(cycles.edges)[wanted], kind="stable")[:_SLOWEST]]
    usual = np.flatnonzero(cycles.is_usual)
    _, of_each_group = np.unique(cycles.places[cycles.kind[usual], -1], return_index=True)
    return _time_of(cycles, np.r_[np.flatnonzero(~cycles.is_usual), usual[of_each_group], slowest])


def _unmatched(cycles: Cycles) -> Intervals:
    """Return the time of further cycles, such that nearly all of the time has a close match among those examined."""
    kind = cycles.kind[cycles.wanted]
    time_ns = np.bincount(kind, np.maximum(np.diff(cycles.edges), cycles.busy_ns)[cycles.wanted], len(cycles.places))
    distance = np.full(len(cycles.places), np.inf)
    for known in distinct(cycles.kind[cycles.may_stand_in]).tolist():
        distance = np.minimum(distance, cycles.distance(known))
    chosen = [cycles.wanted[:0]]
    while (left_ns := time_ns * (distance > _CLOSE)).sum() > _UNMATCHED * time_ns.sum():
        largest = int(left_ns.argmax())
        members = cycles.wanted[kind == largest]
        chosen.append(members[np.linspace(0, len(members) - 1, _OF_A_RARE_KIND).astype(int)])
        distance = np.minimum(distance, cycles.distance(largest))
    return _time_of(cycles, np.concatenate(chosen))
