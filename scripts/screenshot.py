"""Make docs/window.png from the demo study: `python scripts/screenshot.py DEMO_FOLDER`."""

import sys
import time
from collections.abc import Callable
from pathlib import Path

import napari
from qtpy.QtWidgets import QApplication

from napari_octcadx.reader import panel_of
from octcadx.jobs.demo import prepare_demo
from octcadx.progress import silent


def wait(done: Callable[[], object], seconds: float) -> None:
    end = time.monotonic() + seconds
    while not done() and time.monotonic() < end:
        QApplication.processEvents()
        time.sleep(0.01)


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    scan = prepare_demo(folder, silent).path
    viewer = napari.Viewer()
    viewer.theme = "dark"
    viewer.window.set_geometry(0, 0, 1366, 705)
    panel = panel_of(viewer)
    panel.session.open(folder, scan)
    wait(lambda: panel.result.vote, 60)
    if not panel.result.vote:
        sys.exit("The window showed no verdict.")
    wait(lambda: False, 2)
    picture = Path(__file__).resolve().parent.parent / "docs" / "window.png"
    viewer.screenshot(str(picture), canvas_only=False, flash=False)
    viewer.close()
