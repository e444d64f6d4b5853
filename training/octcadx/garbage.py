"""Python's garbage collector, in the processes that are ours."""

import atexit
import gc


def collect_seldom() -> None:
    """It would go through torch's or napari's million objects often as they load, and at exit."""
    gc.set_threshold(50_000, 20, 20)
    atexit.register(gc.freeze)
