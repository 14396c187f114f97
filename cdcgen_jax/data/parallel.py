"""An ordered map on threads that reads only a little ahead."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_CHUNK = 32
_MAX_WORKERS = 8


def parallel_map(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Like `map`. Threads, since codecs release the GIL and a process that runs JAX must not fork."""
    workers = min(_MAX_WORKERS, os.cpu_count() or 1)
    pending: deque[Future[list[Result]]] = deque()
    remaining = iter(items)
    with ThreadPoolExecutor(workers) as pool:
        while chunk := list(islice(remaining, _CHUNK)):
            pending.append(pool.submit(list, map(function, chunk)))
            if len(pending) > 2 * workers:
                yield from pending.popleft().result()
        while pending:
            yield from pending.popleft().result()
