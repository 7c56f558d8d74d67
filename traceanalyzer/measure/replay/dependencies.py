"""What each GPU operation had to wait for before it could start: its stream, its launch, or another stream."""

from dataclasses import dataclass

import numpy as np

from traceanalyzer.measure.timeline.lane import Lane
from traceanalyzer.trace import UNKNOWN
from traceanalyzer.trace.distinct import distinct
from traceanalyzer.trace.roles import Role
from traceanalyzer.trace.tables import Ints, groups

_NEVER = np.iinfo(np.int64).min // 2
_NOTICEABLE_NS = 10_000  # a shorter delay is ordinary scatter in device and launch latencies
# Judgements. The usual latency is a low quantile of the delays, and at most what an idle GPU plausibly takes.
_USUAL_QUANTILE = 0.2
_MAX_STREAM_GAP_NS = 4_000  # from one operation's end to the next one's start
_MAX_LAUNCH_LATENCY_NS = 15_000
# An operation was released by another's end if it starts this soon after it, or if no more than this part of its
# delay is left then: a kernel that was held back for long may still have to wait for free multiprocessors.
_CROSS_STREAM_NS = 5 * _NOTICEABLE_NS
_CROSS_STREAM_SHARE = 0.05


@dataclass(frozen=True, eq=False)
class Dependencies:
    """Arrays over the replayed operations. An operation is named by its index among them, or UNKNOWN."""

    previous: Ints  # on its stream
    other: Ints  # on another stream
    issued: Ints  # the host time from which its launch counts
    slack: Ints  # three rows (previous, other, launch): how much later than that one allowed it started
    unexplained: Ints  # the delay beyond what the latest of the three explains


def find_dependencies(lane: Lane, rows: Ints) -> Dependencies:
    """Find what each of the operations `rows` waited for, and how much slack it had."""
    start, end, stream = lane.ops.start[rows], lane.ops.end[rows], lane.ops.stream[rows]
    previous = np.full(len(rows), UNKNOWN)
    for _, members in groups(stream):
        previous[members[1:]] = members[:-1]
    launched, launch = lane.launched[rows], lane.ops.launch[rows]
    issued = np.where(lane.calls.end[launch] <= start, lane.calls.end[launch], lane.calls.start[launch])

    has_previous = previous != UNKNOWN
    gap = _usual((start - end[previous])[has_previous], _MAX_STREAM_GAP_NS)
    launch_latency = _usual((start - issued)[launched], _MAX_LAUNCH_LATENCY_NS)
    after_previous = np.where(has_previous, end[previous] + gap, _NEVER)
    # A node that follows another of its graph waits for that one, however long cudaGraphLaunch takes to return.
    follows_node = lane.later_nodes[rows] & (previous != UNKNOWN) & (launch[previous] == launch)
    after_launch = np.where(launched & ~follows_node, issued + launch_latency, _NEVER)
    ready = np.maximum(after_previous, after_launch)

    # An operation that starts late, just as one on another stream ends, was waiting for it.
    by_end = np.argsort(end, kind="stable")
    latest = np.append(UNKNOWN, by_end)[np.searchsorted(end[by_end], start, side="right")]
    on_other_stream = (latest != UNKNOWN) & (stream[latest] != stream)
    started_late = (end[latest] > ready) & (start - ready > gap)
    soon_ns = np.maximum(_CROSS_STREAM_NS, _CROSS_STREAM_SHARE * (start - ready))
    right_after = (start - end[latest] <= soon_ns) | (ready == _NEVER)
    other = np.where(on_other_stream & started_late & right_after, latest, _declared(lane, rows))
    # With nothing else to go by, an operation keeps its distance from the one that started before it.
    adrift = (other == UNKNOWN) & (ready == _NEVER)
    other[adrift] = np.flatnonzero(adrift) - 1

    candidates = np.stack([after_previous, np.where(other != UNKNOWN, end[other] + gap, _NEVER), after_launch])
    slack = np.maximum(start - candidates, 0)
    delay = slack.min(axis=0)
    slack[candidates.argmax(axis=0), np.arange(len(rows))] = 0
    delay[0] = 0
    unexplained = np.maximum(delay - _NOTICEABLE_NS - lane.resolution_ns, 0)
    return Dependencies(previous, other, issued, slack, unexplained)


def _usual(delays: Ints, most: int) -> int:
    """Estimate the latency when nothing else is in the way."""
    return int(np.clip(np.quantile(delays, _USUAL_QUANTILE), 0, most)) if len(delays) else 0


def _declared(lane: Lane, rows: Ints) -> Ints:
    """Find the dependencies that cudaStreamWaitEvent set up. They may hold work up only once something is faster.

    A trace does not say which event was meant. As a rule the next operation launched waits for the last one launched on
    another stream, and that is assumed wherever the timestamps agree with it.
    """
    found = np.full(len(rows), UNKNOWN)
    ops = np.flatnonzero(lane.foreground_ops[rows])
    ops = ops[np.argsort(lane.ops.launch[rows[ops]], kind="stable")]
    if not len(ops):
        return found
    launch, stream = lane.ops.launch[rows[ops]], lane.ops.stream[rows[ops]]
    calls = slice(launch[0], launch[-1])
    waits = launch[0] + np.flatnonzero((lane.role[calls] == Role.STREAM_WAIT) & lane.foreground_calls[calls])
    waiter = distinct(np.searchsorted(launch, waits))
    changes_stream = np.append(True, stream[1:] != stream[:-1])
    run_start = np.maximum.accumulate(np.where(changes_stream, np.arange(len(ops)), 0))
    waiter = waiter[run_start[waiter] > 0]
    waiter, awaited = ops[waiter], ops[run_start[waiter] - 1]
    holds = lane.ops.end[rows[awaited]] <= lane.ops.start[rows[waiter]]
    found[waiter[holds]] = awaited[holds]
    return found
