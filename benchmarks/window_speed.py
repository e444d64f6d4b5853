"""The window beside bare napari with the same layers: `window_speed.py STUDY`.

`speed.py` runs it. Each is a new process, timed from its launch until it has drawn the layers.
"""

import pickle
import statistics
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from timing import python

ROUNDS = 3


def ours(study: str, scratch: Path):
    from napari_octcadx.__main__ import open_window

    viewer, panel = open_window(Path(study))
    from drawing import until_drawn

    until_drawn(viewer, lambda: panel.session.view.result and "CAM" in viewer.layers)
    ready = time.time()
    layers = [layer.as_layer_data_tuple() for layer in viewer.layers]
    # LBP is computed later while it is hidden, so it has no pixels to pass on.
    shown = [(data, options, kind) for data, options, kind in layers if options["visible"]]
    size = viewer.window._qt_viewer.canvas.native.size().toTuple()
    scratch.write_bytes(pickle.dumps((shown, size)))
    return viewer, ready


def bare(study: str, scratch: Path):
    import napari
    from drawing import until_drawn

    viewer, (layers, size) = napari.Viewer(), pickle.loads(scratch.read_bytes())
    viewer.window._qt_viewer.canvas.native.setFixedSize(*size)
    for layer in layers:
        viewer.add_layer(napari.layers.Layer.create(*layer))
    viewer.canvas.overlays.scale_bar.visible = True
    until_drawn(viewer, lambda: True)
    return viewer, time.time()


def compare(study: str, scratch: Path) -> None:
    times = {"ours": [], "bare": []}
    for _ in range(ROUNDS):
        for program, measured in times.items():
            launched = time.time()
            ready, step = map(float, python("window_speed.py", study, program, scratch).split())
            measured.append((ready - launched, step))
    for index, work in enumerate(("the window ready", "a frame step")):
        medians = (statistics.median(one[index] for one in measured) for measured in times.values())
        print(work, *medians, sep="\t")


if __name__ == "__main__":
    if len(sys.argv) == 2:
        with TemporaryDirectory() as folder:
            compare(sys.argv[1], Path(folder, "layers"))
    else:
        viewer, ready = globals()[sys.argv[2]](sys.argv[1], Path(sys.argv[3]))
        from drawing import frame_step

        print(ready, frame_step(viewer))
        viewer.close()
