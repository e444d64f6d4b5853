"""Timing a window until its canvas has been drawn."""

import statistics
import time
from collections.abc import Callable

import napari
from qtpy.QtWidgets import QApplication

STEPS = 24
PAUSE = 0.35
"""Seconds between keys: faster than anyone labels, so that the live model is seldom idle."""


def until(done: Callable[[], object], patience: float = 60) -> None:
    QApplication.processEvents()
    deadline = time.monotonic() + patience
    while not done():
        if time.monotonic() > deadline:
            raise TimeoutError
        time.sleep(0.001)
        QApplication.processEvents()


def until_drawn(viewer: napari.Viewer, done: Callable[[], object]) -> None:
    canvas, drawn = viewer.window._qt_viewer.canvas.native, []

    def note() -> None:
        drawn.append(True)

    until(done, 600)
    canvas.frameSwapped.connect(note)
    canvas.update()
    until(lambda: drawn)
    canvas.frameSwapped.disconnect(note)


def time_to_draw(
    viewer: napari.Viewer, act: Callable[[], None], state: Callable[[], object]
) -> float:
    """The median time from an action until the canvas has first been drawn in a new state."""
    canvas, drawn, times = viewer.window._qt_viewer.canvas.native, [], []

    def note() -> None:
        drawn.append((state(), time.perf_counter()))

    canvas.frameSwapped.connect(note)
    for _ in range(STEPS):
        drawn.clear()
        before, started = state(), time.perf_counter()
        act()
        until(lambda before=before: any(now != before for now, _ in drawn))
        times.append(next(when for now, when in drawn if now != before) - started)
        until(lambda started=started: time.perf_counter() > started + times[-1] + PAUSE)
    canvas.frameSwapped.disconnect(note)
    return statistics.median(times)


def frame_step(viewer: napari.Viewer) -> float:
    dims = viewer.dims

    def step() -> None:
        dims.set_current_step(0, (dims.current_step[0] + 1) % dims.nsteps[0])

    return time_to_draw(viewer, step, lambda: dims.current_step[0])
