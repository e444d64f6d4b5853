"""Make the pictures in docs/ from the demo study: `python scripts/screenshot.py DEMO_FOLDER`."""

import shutil
import sys
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import napari
from qtpy.QtWidgets import QApplication

import octcadx
from napari_octcadx.reader import panel_of
from octcadx.labelling.active_learner import ActiveLearner
from octcadx.operations.demo import prepare_demo
from octcadx.progress import no_progress
from octcadx.study.labels import LabelChange

DOCS = Path(__file__).resolve().parent.parent / "docs"


def wait(done: Callable[[], object]) -> None:
    """Until `done`, and then until all has been drawn."""
    deadline, calm = time.monotonic() + 120, 0
    while calm < 40:
        if time.monotonic() > deadline:
            sys.exit("The window did not get there.")
        QApplication.processEvents()
        time.sleep(0.01)
        calm = calm + 1 if done() else 0


def partly_labelled(demo: Path, folder: Path) -> Path:
    """A copy of the demo in which the simulator has answered 80 of the queue's patches."""
    study = octcadx.Study(shutil.copytree(demo, folder / "demo"), "simulator")
    octcadx.import_patch_labels(study, study.folder / "visit" / "patches.csv")
    truth = {label[:2]: label.answer for label in study.labels.all()}
    study.labels.give_many([LabelChange(*place, None) for place in truth])
    octcadx.suggest(study)
    guide = ActiveLearner(study)
    for _ in range(40):
        places = [(patch.scan, patch.window) for patch in guide.queue(2)]
        study.labels.give_many([LabelChange(*place, truth[place]) for place in places])
    return study.folder


def main(demo: Path, scratch: Path) -> None:
    scan, copy = prepare_demo(demo, no_progress).path, partly_labelled(demo, scratch)
    viewer = napari.Viewer()
    viewer.theme = "dark"
    viewer.window.set_geometry(0, 0, 1366, 705)
    panel = panel_of(viewer)
    panel.session.open(demo, scan)
    wait(lambda: panel.result.vote)
    viewer.screenshot(str(DOCS / "window.png"), canvas_only=False, flash=False)

    panel.session.open(copy)
    wait(lambda: panel.session.study and panel.session.study.folder == copy)
    panel.tabs.turn_to(panel.worklist_tab)
    wait(lambda: any(x.volumes > 1 and x.state != "new" for x in panel.listing.worklist.lines))
    panel.visit.open(max(panel.listing.worklist.lines, key=lambda line: line.volumes).exam)
    wait(lambda: panel.visit.reading and panel.result.vote)
    viewer.screenshot(str(DOCS / "exam.png"), canvas_only=False, flash=False)

    panel.tabs.turn_to(panel.label_tab)
    wait(lambda: panel.guidance.curve)
    panel.labelling.route.skip()
    panel.gallery.toggle()
    wait(lambda: panel.result.vote and panel.gallery.dots)
    panel.gallery.show("suggested", "HSIL")
    wait(lambda: panel.gallery.page)
    viewer.screenshot(str(DOCS / "labelling.png"), canvas_only=False, flash=False)
    panel.session.close()
    viewer.close()


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        main(Path(sys.argv[1]), Path(folder))
