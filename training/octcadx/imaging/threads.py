"""Plain threads for work that releases the GIL. numba's own pool is not safe beside torch."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache

CORES = os.cpu_count() or 1
_NAME = "octcadx imaging"


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One pool for each process, because a forked process has none of its parent's threads."""
    return ThreadPoolExecutor(CORES, _NAME)


def parallel_map[T, R](work: Callable[[T], R], items: Iterable[T]) -> list[R]:
    pieces, in_pool = list(items), threading.current_thread().name.startswith(_NAME)
    serial = in_pool or len(pieces) < 2  # a pool thread that waited for the pool would deadlock
    return list((map if serial else _pool(os.getpid()).map)(work, pieces))


def prefetch[T, R](
    work: Callable[[T], R], items: Iterable[T], count: int = 1
) -> Iterator[Future[R]]:
    """Yield a future for each item, in order. To save memory, only `count` are worked ahead."""
    with ThreadPoolExecutor(count) as pool:
        started: list[Future[R]] = []
        for item in items:
            started.append(pool.submit(work, item))
            if len(started) > count:
                yield started.pop(0)
        while started:
            yield started.pop(0)
