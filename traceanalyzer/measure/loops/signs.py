"""The signs that a program's iterations leave among the GPU's operations, such as an optimizer or a wait."""

from enum import Enum, auto

import numpy as np

from traceanalyzer.measure.host.hidden_waits import polling_loops
from traceanalyzer.measure.timeline.lane import Lane
from traceanalyzer.names import MATRIX_CATEGORIES, marks
from traceanalyzer.trace import Kind
from traceanalyzer.trace.roles import Role
from traceanalyzer.trace.tables import Ints, Mask

_INPUT_BYTES = 64 * 1024  # a smaller upload may be a layer's own arguments


class Sign(Enum):
    # Told by a kernel's category.
    MATRIX = auto()
    CONVOLUTION = auto()
    OPTIMIZER = auto()
    # Told by the pattern of the same name in names/data/kernel_marks.toml.
    ATTENTION = auto()
    BACKWARD = auto()
    LOSS = auto()
    EMBEDDING = auto()
    SAMPLER = auto()
    GENERATION = auto()
    FEW_TOKENS = auto()
    # Told by the kind of operation, or by the host's calls.
    GRAPH = auto()  # a CUDA graph that was traced as one operation
    INPUT = auto()  # a large upload
    SMALL_UPLOAD = auto()
    WAIT = auto()  # the host waits for the operation, or reads its result


_CATEGORIES = {Sign.MATRIX: MATRIX_CATEGORIES, Sign.CONVOLUTION: ("conv",), Sign.OPTIMIZER: ("optimizer",)}


class Signs:
    """Finds each sign in a lane when it is first asked for."""

    def __init__(self, lane: Lane) -> None:
        self._lane = lane
        self._rows: dict[Sign, Ints] = {}

    def rows(self, sign: Sign) -> Ints:
        """Return the rows of the operations that give this sign."""
        if sign not in self._rows:
            self._rows[sign] = self._awaited() if sign is Sign.WAIT else np.flatnonzero(self._give(sign))
        return self._rows[sign]

    def free_memory(self) -> None:
        self._rows.clear()

    def count(self, sign: Sign, first_rows: Ints, stop_rows: Ints) -> Ints:
        """Count the operations that give the sign, from each first row up to its stop row."""
        rows = self.rows(sign)
        return np.searchsorted(rows, stop_rows) - np.searchsorted(rows, first_rows)

    def _give(self, sign: Sign) -> Mask:
        ops, catalog = self._lane.ops, self._lane.catalog
        if sign in (Sign.INPUT, Sign.SMALL_UPLOAD):
            return np.asarray((ops.kind == Kind.HTOD) & ((ops.bytes >= _INPUT_BYTES) == (sign is Sign.INPUT)))
        if sign is Sign.GRAPH:
            return np.asarray(ops.kind == Kind.GRAPH)
        if sign in _CATEGORIES:
            names = catalog.kernels_where(lambda kernel: kernel.category in _CATEGORIES[sign])
        else:
            names = catalog.kernels_named(marks.of_kernel(sign.name.lower()))
        return names.take(ops.name) if names.any() else np.zeros(0, bool)

    def _awaited(self) -> Ints:
        """Return the downloads, and the last operation before each wait of the host ends."""
        lane = self._lane
        syncs = lane.foreground_calls & ((lane.role == Role.SYNC) | (lane.role == Role.DEVICE_SYNC))
        wait_ends = np.append(lane.calls.end[syncs & (not lane.skewed)], lane.calls.end[polling_loops(lane)[1]])
        awaited = np.searchsorted(lane.ops.start, wait_ends) - 1
        return np.sort(np.append(np.flatnonzero(lane.ops.kind == Kind.DTOH), awaited))
