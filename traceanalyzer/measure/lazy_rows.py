"""A table whose rows are made when they are read."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar, overload

T = TypeVar("T")


class LazyRows(Sequence[T]):
    """A row for each code. A trace may have tens of thousands of names, of which a page shows a few hundred."""

    def __init__(self, make_row: Callable[[int], T], codes: Sequence[int]) -> None:
        self._make_row, self._codes = make_row, codes

    def __len__(self) -> int:
        return len(self._codes)

    def __iter__(self) -> Iterator[T]:
        return map(self._make_row, self._codes)

    @overload
    def __getitem__(self, index: int) -> T: ...
    @overload
    def __getitem__(self, index: slice) -> list[T]: ...
    def __getitem__(self, index: int | slice) -> T | list[T]:
        if isinstance(index, slice):
            return list(map(self._make_row, self._codes[index]))
        return self._make_row(self._codes[index])

    def __reduce__(self) -> tuple[Any, ...]:
        """Travel to another process as a list, without the trace that the rows are made from."""
        return list, (list(self),)
