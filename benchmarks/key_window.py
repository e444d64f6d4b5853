"""Label keys beside a frame step in bare napari: `key_window.py STUDY`, for `key_speed.py`.

It labels in the study, which must have been measured.
"""

import sys

import napari
from drawing import STEPS, frame_step, time_to_draw, until
from qtpy.QtCore import Qt
from qtpy.QtTest import QTest

from napari_octcadx.reader import panel_of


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
