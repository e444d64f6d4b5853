"""Tuning of Python's garbage collector, for the processes that this package starts."""

import gc


def reduce_garbage_collection() -> None:
    """Collect less often, or the objects of torch or napari are scanned many times as they load."""
    gc.set_threshold(50_000, 20, 20)
