"""How kernels were launched: grid, block, registers and shared memory.

Millions of launches have a few hundred shapes. So `Ops` keeps each shape once, as it keeps each name, and a column
that indexes them.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from traceanalyzer.trace.distinct import distinct_rows

Sides = tuple[int, int, int]

_UNKNOWN = -1  # as in every integer column
_MOST_BLOCKS, _MOST_THREADS = 2**31 - 1, 2**15 - 1  # what the columns `blocks` and `threads` hold

EXPORTED_COLUMNS = ("grid_x", "grid_y", "grid_z", "block_x", "block_y", "block_z", "registers", "shared_bytes")


class LaunchShape(NamedTuple):
    """The configuration of one launch. What the file does not say is None."""

    grid: Sides | None = None  # in blocks
    block: Sides | None = None  # in threads
    registers: int | None = None  # of each thread
    shared_bytes: int | None = None  # of each block, static and dynamic together

    @classmethod
    def of(cls, grid: Sequence[int], block: Sequence[int], registers: int, shared_bytes: int) -> "LaunchShape":
        """Make a shape from a file's numbers, of which the negative and the impossible count as unknown."""
        return cls(
            _sides(grid),
            _sides(block),
            registers if 0 < registers <= _MOST_BLOCKS else None,
            shared_bytes if 0 <= shared_bytes <= _MOST_BLOCKS else None,
        )

    @property
    def blocks(self) -> int | None:
        return math.prod(self.grid) if self.grid else None

    @property
    def threads(self) -> int | None:
        return math.prod(self.block) if self.block else None

    def exported(self) -> list[int]:
        """Return a value for each of `EXPORTED_COLUMNS`."""
        unknown = (None, None, None)
        values = (*(self.grid or unknown), *(self.block or unknown), self.registers, self.shared_bytes)
        return [_UNKNOWN if value is None else value for value in values]


def _sides(sides: Sequence[int]) -> Sides | None:
    if len(sides) != 3 or not all(0 < side <= _MOST_BLOCKS for side in sides):
        return None
    return sides[0], sides[1], sides[2]


def launch_columns(
    grid: ArrayLike, block: ArrayLike, registers: ArrayLike = _UNKNOWN, shared_bytes: ArrayLike = _UNKNOWN
) -> dict[str, Any]:
    """Return what `Ops.of` and `Collector.add` take for these launches: `blocks`, `threads` and the launch shapes.

    `grid` (in blocks) and `block` have a row of x, y and z for each launch. Give UNKNOWN for what the file lacks, and
    for operations that are no kernels.
    """
    sides = [*np.reshape(grid, (-1, 3)).T, *np.reshape(block, (-1, 3)).T]
    rows, index = distinct_rows(np.broadcast_arrays(*sides, registers, shared_bytes))
    return indexed_columns([LaunchShape.of(row[:3], row[3:6], row[6], row[7]) for row in rows], index)


def indexed_columns(shapes: Sequence[LaunchShape], index: NDArray[Any]) -> dict[str, Any]:
    """Return the same as `launch_columns`, for a reader that has numbered the shapes itself. UNKNOWN is no shape."""
    blocks = [min(shape.blocks or _UNKNOWN, _MOST_BLOCKS) for shape in shapes]
    threads = [min(shape.threads or _UNKNOWN, _MOST_THREADS) for shape in shapes]
    known = [_UNKNOWN if shape == LaunchShape() else number for number, shape in enumerate(shapes)]
    return {
        "blocks": np.array([*blocks, _UNKNOWN], np.int32)[index],
        "threads": np.array([*threads, _UNKNOWN], np.int16)[index],
        "launch_shape": np.array([*known, _UNKNOWN], np.int32)[index],
        "launch_shapes": shapes,
    }


def renumbered(index: ArrayLike, shapes: Sequence[LaunchShape], numbers: dict[LaunchShape, int]) -> NDArray[Any]:
    """Turn an index into `shapes` into one into `numbers`, to which the shapes that it lacks are added."""
    new = [numbers.setdefault(shape, len(numbers)) for shape in shapes]
    return np.asarray(np.array([*new, _UNKNOWN], np.int32)[np.asarray(index)])
