"""A device's communication, and its sums by kind, group, size and kernel."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from traceanalyzer.measure.job.communication.kernels import communication_kernels
from traceanalyzer.measure.job.communication.links import Link, link_of
from traceanalyzer.measure.job.communication.purpose import Parallelism, purposes
from traceanalyzer.measure.job.lateness import RankWaits
from traceanalyzer.measure.ledger.device import Device
from traceanalyzer.measure.profile import Profile
from traceanalyzer.measure.program.stack import Program
from traceanalyzer.trace import UNKNOWN
from traceanalyzer.trace.collectives import EXCHANGE_NAMES, Exchange, is_message
from traceanalyzer.trace.tables import Floats, Ints, Mask, groups

_MOST_SIZES = 200  # beyond them, the sizes that take the least time share a row
_ALL_BUT_OWN_PART = (
    Exchange.ALL_GATHER,
    Exchange.REDUCE_SCATTER,
    Exchange.ALL_TO_ALL,
    Exchange.GATHER,
    Exchange.SCATTER,
)


@dataclass(frozen=True)
class CollectiveRow:
    """Sums over the whole capture of one device. None is unknown."""

    name: str  # one of EXCHANGE_NAMES
    group: str | None  # what the program calls it
    group_size: int | None
    parallelism: str | None
    inferred: bool  # `parallelism` follows only from the pattern of the exchanges
    bytes: int | None  # of one call
    rank_bytes: int | None  # one rank's part of that, where the group's size is unknown
    calls: int
    calls_per_step: float | None
    total_ns: int
    exposed_ns: int | None
    waiting_ns: int | None  # the part of total_ns that is waiting for a later rank
    bus_bytes_per_s: float | None  # with waiting taken out; where that is unknown, of the quickest call
    link: Link | None

    @property
    def of_link(self) -> float | None:
        """The part of the link's rate that its traffic takes, or None if that is unknown or seems to exceed it."""
        if not self.link or self.bus_bytes_per_s is None:
            return None
        share = self.bus_bytes_per_s / self.link.bytes_per_s
        if self.link.reduces and self.name == EXCHANGE_NAMES[Exchange.ALL_REDUCE] and (self.group_size or 0) > 1:
            # Bus bandwidth counts a ring's 2(n - 1) parts. Here a rank sends all n to the switch, and then its own sum.
            ranks = self.group_size or 0
            share *= (ranks + 1) / (2 * (ranks - 1))
        return share if share <= 1 else None

    @property
    def hidden_ns(self) -> int | None:
        return None if self.exposed_ns is None else max(self.total_ns - self.exposed_ns, 0)


def bus_factor(kind: Exchange, ranks: int | None) -> float | None:
    """Return how many times its size a collective sends over each rank's link, as nccl-tests defines bus bandwidth."""
    if kind is Exchange.ALL_REDUCE:
        return 2 * (ranks - 1) / ranks if ranks else None
    if kind in _ALL_BUT_OWN_PART:
        return (ranks - 1) / ranks if ranks else None
    return 1.0 if kind in (Exchange.BROADCAST, Exchange.REDUCE) or kind >= Exchange.SEND else None


class Communication:
    """A device's communication. The arrays have an entry for each of `kernels`."""

    def __init__(self, profile: Profile, device: Device | None, waits: RankWaits | None, stack: Program) -> None:
        self._profile, self._device, self._waits, self._stack = profile, device, waits, stack
        self.kernels = communication_kernels(profile.ops, profile.catalog, device.lane if device else None)
        self.rows = self.kernels.rows

    def __len__(self) -> int:
        return len(self.rows)

    def of_ops(self, values: Floats | Mask) -> Floats:
        """Spread a value for each communication kernel over all operations, with zero for the others."""
        column = np.zeros(len(self._profile.ops), values.dtype)
        column[self.rows] = values
        return column

    @cached_property
    def matched(self) -> Mask:
        """The kernels whose waiting is known."""
        if not self._waits:
            return np.zeros(len(self), bool)
        return np.isin(self.rows, self._waits.delays.rows)

    @cached_property
    def transfer_ns(self) -> Floats:
        """Each kernel's time without its waiting, as far as that is known."""
        duration = self._profile.ops.duration[self.rows].astype(float)
        return duration * (1 - self._waits.fraction[self.rows]) if self._waits else duration

    @cached_property
    def group_size(self) -> Ints:
        """The recorded size of each kernel's group, or else the number of ranks that it was matched on."""
        size = self.kernels.group_size.copy()
        if not self._waits or not self._waits.waiting.complete:
            return size
        met = np.full(len(self), UNKNOWN, np.int32)
        met[np.searchsorted(self.rows, self._waits.delays.rows)] = self._waits.delays.ranks
        for rows in self._alike(self.kernels.group, self.kernels.kind):
            matched = rows[self.matched[rows]]
            if len(matched) and size[rows[0]] == UNKNOWN and not is_message(self.kernels.kind[rows[0]]):
                size[rows] = np.quantile(met[matched], 0.5, method="lower")
        return size

    @cached_property
    def bytes(self) -> Ints:
        kernels = self.kernels
        # Groups that run in step look like one, so only a recorded group's size may scale a rank's part.
        scalable = (kernels.rank_bytes != UNKNOWN) & (self.group_size != UNKNOWN) & (kernels.group != UNKNOWN)
        return np.where(scalable, kernels.rank_bytes * self.group_size, kernels.bytes)

    @property
    def has_messages(self) -> bool:
        return bool(is_message(self.kernels.kind).any())

    @property
    def between_stages(self) -> Mask:
        """The sends and receives of a pipeline."""
        return np.asarray(self._purposes[0] == Parallelism.PIPELINE)

    def of_kinds_mostly(self, chosen: Mask, share: float) -> Mask:
        """Extend a mask to all kernels of each kind and group of which at least this share is chosen."""
        found = np.zeros(len(self), bool)
        for rows in self._alike(self.kernels.kind, self.kernels.group):
            found[rows] = chosen[rows].mean() >= share
        return found

    @cached_property
    def _purposes(self) -> tuple[Ints, Mask]:
        purpose, inferred = purposes(self._profile, self.kernels, self._stack)
        if self._waits and self._waits.job.pipeline:
            messages = is_message(self.kernels.kind)
            purpose[messages], inferred[messages] = Parallelism.PIPELINE, False
        return purpose, inferred

    def main_parallelism(self, weights: Floats, among: Ints | slice = slice(None)) -> tuple[str | None, bool]:
        """Return the `Parallelism` that most of the weight serves, in lower case, and whether that is only inferred."""
        purpose, inferred = (column[among] for column in self._purposes)
        main = Parallelism(int(np.bincount(purpose, weights[among], len(Parallelism)).argmax()))
        return main.name.lower() if main else None, bool(inferred[purpose == main].all())

    def table(self, only: Mask | None = None) -> list[CollectiveRow]:
        """Sum the kernels by kind, group, size and name, the longest first. `only` chooses among them."""
        if not len(self):
            return []
        kernels, duration = self.kernels, self._profile.ops.duration[self.rows]
        sizes, size_of = np.unique(np.maximum(self.bytes, kernels.rank_bytes), return_inverse=True)
        listed = np.isin(size_of, np.argsort(-np.bincount(size_of, duration), kind="stable")[:_MOST_SIZES])
        size = np.where(listed, sizes[size_of], UNKNOWN)
        found = []
        for rows in self._alike(kernels.kind, kernels.group, size, self._profile.ops.name[self.rows]):
            if len(rows := rows if only is None else rows[only[rows]]):
                found.append(self._row(rows, sized=size[rows[0]] != UNKNOWN))
        return sorted(found, key=lambda row: -row.total_ns)

    def _alike(self, *columns: Ints) -> list[Ints]:
        """Split the kernels into groups that agree in all of these columns."""
        parts = [np.arange(len(self))]
        for column in columns:
            parts = [part[rows] for part in parts for _, rows in groups(column[part])]
        return parts

    @cached_property
    def _exposed_ns(self) -> Floats | None:
        if not self._device:
            return None
        return self._device.ledger.exposed_in(self._device.steps.multiplicity)[self.rows]

    @cached_property
    def _multiplicity(self) -> Floats:
        return self._device.multiplicity[self.rows] if self._device else np.ones(len(self), np.int64)

    def _row(self, chosen: Ints, sized: bool) -> CollectiveRow:
        profile, kernels, first = self._profile, self.kernels, chosen[0]
        ops, rows, matched = profile.ops, self.rows[chosen], chosen[self.matched[chosen]]
        kind, ranks = Exchange(kernels.kind[first]), _known(self.group_size[first])
        size = _known(self.bytes[first]) if sized else None
        times = self._multiplicity[chosen]
        total_ns = int(ops.duration[rows] @ times)
        transfer_ns = self.transfer_ns[matched].mean() if len(matched) else ops.duration[rows].min()
        factor = bus_factor(kind, ranks)
        parallelism, inferred = self.main_parallelism(self.transfer_ns, chosen)
        return CollectiveRow(
            name=EXCHANGE_NAMES[kind],
            group=profile.trace.capture.groups.get(int(kernels.group[first])),
            group_size=ranks,
            parallelism=parallelism,
            inferred=inferred,
            bytes=size,
            rank_bytes=_known(kernels.rank_bytes[first]) if sized and size is None else None,
            calls=round(float(ops.count[rows] @ times)),
            calls_per_step=float(profile.weight[rows].sum()) / profile.step_count if profile.per else None,
            total_ns=total_ns,
            exposed_ns=None if self._exposed_ns is None else round(float(self._exposed_ns[chosen].sum(dtype=float))),
            waiting_ns=total_ns - round(float((self.transfer_ns[chosen] * times).sum())) if len(matched) else None,
            bus_bytes_per_s=float(size * factor / transfer_ns * 1e9) if size and factor and transfer_ns > 0 else None,
            link=link_of(ops.names[ops.name[rows[0]]], profile.gpu, profile.trace.capture),
        )


def _known(value: np.integer) -> int | None:
    return None if value == UNKNOWN else int(value)
