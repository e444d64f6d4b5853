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
from napari_octcadx.core.mode import Mode
from napari_octcadx.widgets.panel import panel_of
from napari_octcadx.workspace import Workspace
from octcadx.labelling.active_learner import ActiveLearner
from octcadx.operations.demo import prepare_demo
from octcadx.progress import no_progress
from octcadx.study.labels import LabelChange

DOCS = Path(__file__).resolve().parent.parent / "docs"


def wait(done: Callable[[], object]) -> None:
    """Wait until `done` has held for long enough that everything is drawn."""
    deadline, streak = time.monotonic() + 120, 0
    while streak < 40:
        if time.monotonic() > deadline:
            sys.exit("The window did not reach the expected state.")
        QApplication.processEvents()
        time.sleep(0.01)
        streak = streak + 1 if done() else 0


def largest_exam(workspace: Workspace) -> int:
    """Show the worklist until an exam of several volumes has been scored."""
    worklist = workspace.worklist
    workspace.select_tab(Mode.WORKLIST)
    wait(lambda: any(row.volumes > 1 and row.state != "new" for row in worklist.listed.lines))
    return max(worklist.listed.lines, key=lambda row: row.volumes).exam


def partly_labelled(demo: Path, folder: Path) -> Path:
    """A copy of the demo in which the simulator has answered 80 of the queue's patches."""
    study = octcadx.Study(shutil.copytree(demo, folder / "demo"), "simulator")
    octcadx.import_patch_labels(study, study.folder / "visit" / "patches.csv")
    truth = {label[:2]: label.answer for label in study.labels.all()}
    study.labels.assign_many([LabelChange(*place, None) for place in truth])
    octcadx.suggest(study)
    learner = ActiveLearner(study)
    for _ in range(40):
        places = [(patch.scan, patch.window) for patch in learner.queue(2)]
        study.labels.assign_many([LabelChange(*place, truth[place]) for place in places])
    return study.folder


def main(demo: Path, scratch: Path) -> None:
    scan, copy = prepare_demo(demo, no_progress).path, partly_labelled(demo, scratch)
    viewer = napari.Viewer()
    viewer.theme = "dark"
    viewer.window.set_geometry(0, 0, 1366, 705)
    session = panel_of(viewer).session
    session.open(demo, scan)
    wait(lambda: session.view.result)
    viewer.screenshot(str(DOCS / "window.png"), canvas_only=False, flash=False)

    session.switch_to(octcadx.Study(copy))
    workspace, view = session.workspace, session.view
    workspace.exams.open(largest_exam(workspace))
    wait(lambda: workspace.exams.reading and view.result)
    viewer.screenshot(str(DOCS / "exam.png"), canvas_only=False, flash=False)

    workspace.select_tab(Mode.LABEL)
    wait(lambda: workspace.suggestions.curve)
    workspace.navigator.skip()
    workspace.gallery.toggle()
    wait(lambda: view.result and workspace.gallery.points)
    workspace.gallery.show("suggested", "HSIL")
    wait(lambda: workspace.gallery.page)
    viewer.screenshot(str(DOCS / "labelling.png"), canvas_only=False, flash=False)
    session.switch_to(None)
    viewer.close()


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        main(Path(sys.argv[1]), Path(folder))
