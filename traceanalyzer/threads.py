"""Array work on several cores. numpy releases the interpreter's lock, so plain threads do."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import copy_context
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

_MOST_THREADS = 8
BLOCK_ROWS = 2**17  # the few arrays that are made of one block fit a core's cache
_WORTH_THREADS = 200_000  # rows


def cores() -> int:
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(usable, _MOST_THREADS)


def each(function: Callable[[T], R], items: Iterable[T], rows: int, most: int = _MOST_THREADS) -> list[R]:
    """`function` of every item, on threads if the `rows` that they cover are many."""
    items = list(items)
    if rows < _WORTH_THREADS or min(cores(), len(items)) < 2:
        return [function(item) for item in items]
    from concurrent.futures import ThreadPoolExecutor

    pool = ThreadPoolExecutor(min(cores(), most))
    try:
        context = copy_context()  # which says who reads the sentences that `function` makes
        return list(pool.map(lambda item: context.copy().run(function, item), items))
    finally:
        pool.shutdown(cancel_futures=True)  # on Ctrl-C, wait only for what is running


@contextmanager
def meanwhile(function: Callable[[], R], rows: int) -> Iterator[Callable[[], R]]:
    """Gives a stand-in for `function`, which already runs on another thread if the `rows` are many."""
    if rows < _WORTH_THREADS or cores() < 2:
        yield function
        return
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(1) as pool:
        done = pool.submit(copy_context().run, function)
        yield done.result
        done.result()


def blocks(rows: int) -> list[slice]:
    """A long table in parts whose temporary arrays stay small. An empty one has one."""
    return [slice(first, first + BLOCK_ROWS) for first in range(0, rows or 1, BLOCK_ROWS)]


def blockwise(function: Callable[[slice], R], rows: int) -> list[R]:
    return each(function, blocks(rows), rows)
