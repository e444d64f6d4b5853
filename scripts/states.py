"""A picture of each state of the window, in both themes: `python scripts/states.py DEMO OUT`.

The pictures have the screen's size. The demo study is copied, and is not changed.
"""

import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from qtpy.QtGui import QPainter
from qtpy.QtWidgets import QDialog
from screenshot import largest_exam, wait

import octcadx
from napari_octcadx.__main__ import open_window
from napari_octcadx.core.mode import Mode
from napari_octcadx.widgets.panel import Panel


def states(panel: Panel, demo: Path, scratch: Path) -> Iterator[str]:
    """Take the window through its states, and yield the name of each."""
    session = panel.session
    yield "no study"
    panel.page.study_bar.new.click()
    yield "new study"
    session.create_study(scratch / "new", octcadx.Settings())
    wait(lambda: session.workspace)
    yield "empty"
    (scratch / "cut.tif").write_bytes(b"II*\0")
    session.open(scratch / "cut.tif", next(demo.glob("visit/scans/*")))
    wait(lambda: session.view.loaded)
    yield "failed file, no model"
    session.notifier.dismiss()

    session.switch_to(octcadx.Study(demo))
    workspace, page = session.workspace, panel.page
    exam = largest_exam(workspace)
    yield "worklist"
    workspace.exams.open(exam)
    wait(lambda: workspace.exams.reading and session.view.result)
    yield "exam"
    page.exam_tab.sign.click()
    wait(lambda: open_dialogs(panel))
    yield "signing"
    workspace.select_tab(Mode.LABEL)
    yield "label"
    workspace.select_tab(Mode.PAINT)
    yield "paint"
    workspace.select_tab(Mode.TRAIN)
    page.train_tab.run_form.settings.click()
    yield "settings"
    workspace.training.start(octcadx.FinetuneConfig(epochs=3, size=64))
    wait(lambda: workspace.training.progress.losses)
    yield "training"
    wait(lambda: len(workspace.context.snapshot.models) > 1)
    yield "trained"
    workspace.select_tab(Mode.MODELS)
    wait(lambda: workspace.models.comparison)
    yield "models"
    page.models_tab.evaluate.click()
    wait(lambda: workspace.evaluation.result)
    yield "evaluation"
    workspace.reader_study.create("pilot", "patches", 10, "reader")
    wait(lambda: workspace.reader_study.ready)
    yield "reader study"


def open_dialogs(panel: Panel) -> list[QDialog]:
    return [dialog for dialog in panel.findChildren(QDialog) if dialog.isVisible()]


def main(demo: Path, out: Path, scratch: Path) -> None:
    out.mkdir(parents=True, exist_ok=True)
    viewer, panel = open_window()
    copy = shutil.copytree(demo, scratch / "demo", ignore=shutil.ignore_patterns("masks"))
    for number, state in enumerate(states(panel, copy, scratch), 1):
        dialogs = open_dialogs(panel)
        for theme in ("light", "dark"):
            viewer.theme = theme
            wait(lambda: True)
            picture = panel.window().grab()
            with QPainter(picture) as painter:
                for dialog in dialogs:
                    painter.drawPixmap(dialog.pos(), dialog.grab())
            picture.save(str(out / f"{number:02} {state}, {theme}.png"))
        for dialog in dialogs:
            dialog.reject()
    panel.session.switch_to(None)
    viewer.close()


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        main(Path(sys.argv[1]), Path(sys.argv[2]), Path(folder).resolve())
