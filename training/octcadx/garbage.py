"""Python's garbage collector, in the processes that are ours."""

import gc


def reduce_garbage_collection() -> None:
    """It would go through torch's or napari's million objects again and again as they load."""
    gc.set_threshold(50_000, 20, 20)
