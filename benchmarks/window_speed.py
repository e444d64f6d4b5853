"""The window beside bare napari with the same layers: `window_speed.py STUDY`.

`key_speed.py` runs it, apart from torch. It labels in the study, which must have been measured.
"""

import statistics
import sys
import time
from collections.abc import Callable

import napari
from qtpy.QtCore import Qt
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication

from napari_octcadx.reader import panel_of

STEPS = 24
PAUSE = 0.35
"""Seconds between keys: faster than anyone labels, so that the live model is seldom idle."""


def until(done: Callable[[], object]) -> None:
    QApplication.processEvents()
    deadline = time.monotonic() + 60
    while not done():
        if time.monotonic() > deadline:
            raise TimeoutError
        time.sleep(0.001)
        QApplication.processEvents()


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


def main(study: str) -> None:
    viewer = napari.Viewer()
    viewer.window.set_geometry(0, 0, 1366, 705)
    panel, canvas = panel_of(viewer), viewer.window._qt_viewer.canvas.native
    session, guidance, route = panel.session, panel.guidance, panel.labelling.route
    viewer.open([study], plugin="napari-octcadx")
    panel.window().activateWindow()
    until(lambda: panel.result.vote and guidance.advice and not guidance.busy)

    def label() -> float:
        keys = iter([Qt.Key.Key_1, Qt.Key.Key_4] * STEPS)
        return time_to_draw(
            viewer,
            lambda: QTest.keyClick(canvas, next(keys)),
            lambda: (session.scan_id, session.cell),
        )

    session.selection.select(0, 0)
    ours = {"a label key, to the next patch in the scan": label()}
    ours["a frame step"] = frame_step(viewer)
    layers, size = [layer.as_layer_data_tuple() for layer in viewer.layers], canvas.size()
    route.skip()
    until(lambda: route.offered and not session.opening and not guidance.busy)
    ours["a label key, to the next scan in the queue"] = label()
    if panel.messages.isVisible():
        sys.exit(panel.messages.log.toPlainText())
    session.close()
    viewer.close()

    bare = napari.Viewer()
    bare.window._qt_viewer.canvas.native.setFixedSize(size)
    for layer in layers:
        bare.add_layer(napari.layers.Layer.create(*layer))
    bare.canvas.overlays.scale_bar.visible = True
    theirs = frame_step(bare)
    bare.close()
    for work, seconds in ours.items():
        print(work, seconds, theirs, sep="\t")


if __name__ == "__main__":
    main(sys.argv[1])
