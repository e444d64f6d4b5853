"""Running a piece of work on each core, where torch's own threads would share it out badly."""

import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import torch


def on_each_core[T, R](work: Callable[[T], R], items: Iterable[T], device: str = "cpu") -> list[R]:
    """In order, without gradients. Inside `work`, torch keeps to the one core.

    For a GPU they go one by one: Apple's crashes if two threads use it.
    """

    def quietly(item: T) -> R:
        with torch.inference_mode(inferring), torch.no_grad():
            return work(item)

    pieces, inferring = list(items), torch.is_inference_mode_enabled()
    if device != "cpu" or len(pieces) < 2 or (cores := torch.get_num_threads()) == 1:
        return list(map(quietly, pieces))
    return list(_pool(cores, os.getpid()).map(quietly, pieces))


@cache
def _pool(cores: int, process: int) -> ThreadPoolExecutor:
    everyone = threading.Barrier(cores)

    def keep_to_one_core(_: int) -> None:
        torch.get_num_threads()  # torch would otherwise set this thread's count at its first use
        torch.set_num_threads(1)
        everyone.wait()

    pool = ThreadPoolExecutor(cores, "core")
    list(pool.map(keep_to_one_core, range(cores)))
    torch.set_num_threads(cores)  # the count for threads that are yet to start
    return pool
