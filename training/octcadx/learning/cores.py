"""A parallel map over the CPU's cores, for work that torch's own threads divide badly."""

import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import torch


def map_on_cores[T, R](
    function: Callable[[T], R], items: Iterable[T], device: str = "cpu"
) -> list[R]:
    """Apply `function` to each item without gradients, and return the results in order.

    Inside `function`, torch uses one thread. On a GPU the items are handled one at a time, because
    Apple's GPU crashes if two threads use it.
    """

    def without_gradients(item: T) -> R:
        with torch.inference_mode(inferring), torch.no_grad():
            return function(item)

    pending, inferring = list(items), torch.is_inference_mode_enabled()
    if device != "cpu" or len(pending) < 2 or (cores := torch.get_num_threads()) == 1:
        return list(map(without_gradients, pending))
    return list(_pool(cores, os.getpid()).map(without_gradients, pending))


@cache
def _pool(cores: int, process: int) -> ThreadPoolExecutor:
    """Return a pool of single-threaded workers. `process` gives a forked process its own pool."""
    barrier = threading.Barrier(cores)

    def use_one_thread(_: int) -> None:
        torch.get_num_threads()  # torch would otherwise set this thread's count at its first use
        torch.set_num_threads(1)
        barrier.wait()

    pool = ThreadPoolExecutor(cores, "core")
    list(pool.map(use_one_thread, range(cores)))
    torch.set_num_threads(cores)  # restores the count for threads that start later
    return pool
