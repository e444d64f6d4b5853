"""The window beside bare napari with the same layers. `speed.py` runs it, apart from torch."""

import statistics
import sys
import time
from collections.abc import Callable

import napari
from qtpy.QtWidgets import QApplication

from napari_octcadx.reader import panel_of


def until(done: Callable[[], object]) -> None:
    QApplication.processEvents()
    while not done():
        time.sleep(0.001)
        QApplication.processEvents()


def frame_step(viewer: napari.Viewer) -> float:
    times = []
    for step in range(60):
        started = time.perf_counter()
        viewer.dims.set_current_step(0, step % 10)
        until(lambda: True)
        viewer.window._qt_viewer.canvas.native.repaint()
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def main(study: str, scan: str) -> None:
    viewer = napari.Viewer()
    viewer.window.set_geometry(0, 0, 1366, 705)
    panel = panel_of(viewer)
    viewer.open([study], plugin="napari-octcadx")
    until(lambda: panel.session.shown)
    viewer.open([scan], plugin="napari-octcadx")
    until(lambda: panel.result.vote and viewer.layers["LBP"].data.any())
    ours = frame_step(viewer)
    canvas = viewer.window._qt_viewer.canvas.native.size()
    layers = [layer.as_layer_data_tuple() for layer in viewer.layers]
    viewer.close()

    bare = napari.Viewer()
    bare.window._qt_viewer.canvas.native.setFixedSize(canvas)
    for layer in layers:
        bare.add_layer(napari.layers.Layer.create(*layer))
    bare.canvas.overlays.scale_bar.visible = True
    print("a frame step, window", ours, frame_step(bare), sep="\t")
    bare.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
