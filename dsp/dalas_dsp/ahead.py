"""Puts a second core to work on the blocks of a recording that come next."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")


def computed_ahead(
    function: Callable[[int, int], T], spans: Iterable[tuple[int, int]], threads: int = 1
) -> Iterator[T]:
    """`function` of each span in turn. While one result is in use, the threads make the next.

    Unlike `Executor.map`, this holds only one result for each thread, so memory stays flat.
    """
    waiting: deque[Future[T]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for span in spans:
            waiting.append(pool.submit(function, *span))
            if len(waiting) > threads:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
