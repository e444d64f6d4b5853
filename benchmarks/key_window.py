"""Label keys beside a frame step in bare napari: `key_window.py STUDY`, for `key_speed.py`.

It gives labels in the study, whose patch features must already be cached.
"""

import sys

import napari
from drawing import STEPS, frame_step, time_to_draw, until
from qtpy.QtCore import Qt
from qtpy.QtTest import QTest

from napari_octcadx.widgets.panel import panel_of


def main(study: str) -> None:
    viewer = napari.Viewer()
    viewer.window.set_geometry(0, 0, 1366, 705)
    panel, canvas = panel_of(viewer), viewer.window._qt_viewer.canvas.native
    session = panel.session
    viewer.open([study], plugin="napari-octcadx")
    panel.window().activateWindow()
    until(lambda: session.workspace)
    view, suggestions, navigator = (
        session.view,
        session.workspace.suggestions,
        session.workspace.navigator,
    )
    until(lambda: view.result and suggestions.status and not suggestions.busy)

    def label() -> float:
        keys = iter([Qt.Key.Key_1, Qt.Key.Key_4] * STEPS)
        return time_to_draw(
            viewer,
            lambda: QTest.keyClick(canvas, next(keys)),
            lambda: (view.scan_id, view.cell),
        )

    view.selection.select(0, 0)
    ours = {"a label key, to the next patch in the scan": label()}
    ours["a frame step"] = frame_step(viewer)
    layers, size = [layer.as_layer_data_tuple() for layer in viewer.layers], canvas.size()
    navigator.skip()
    until(lambda: navigator.offered and not view.is_loading and not suggestions.busy)
    ours["a label key, to the next scan in the queue"] = label()
    if session.notifier.text:
        sys.exit(session.notifier.text)
    session.switch_to(None)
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
