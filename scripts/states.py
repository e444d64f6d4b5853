"""A picture of each state of the window, in both themes: `python scripts/states.py DEMO OUT`.

They have the screen's size. It works on a copy of the demo study.
"""

import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from qtpy.QtGui import QPainter
from qtpy.QtWidgets import QDialog
from screenshot import wait

import octcadx
from napari_octcadx.__main__ import open_window
from napari_octcadx.widgets.panel import Panel


def states(panel: Panel, demo: Path, scratch: Path) -> Iterator[str]:
    session, turn_to, visit = panel.session, panel.tabs.turn_to, panel.visit
    yield "no study"
    panel.study_bar.new.click()
    yield "new study"
    session.create_study(scratch / "new", octcadx.Settings())
    wait(lambda: session.study)
    yield "empty"
    (scratch / "cut.tif").write_bytes(b"II*\0")
    session.add(scratch / "cut.tif", next(demo.glob("visit/scans/*")))
    wait(lambda: session.shown)
    yield "failed file, no model"
    panel.messages.dismiss.click()

    session.open(demo)
    wait(lambda: session.study.folder == demo and session.shown)
    turn_to(panel.worklist_tab)
    wait(lambda: any(x.volumes > 1 and x.state != "new" for x in panel.listing.worklist.lines))
    yield "worklist"
    visit.open(max(panel.listing.worklist.lines, key=lambda line: line.volumes).exam)
    wait(lambda: visit.reading and panel.result.vote)
    yield "exam"
    panel.exam_tab.sign.click()
    wait(lambda: any(one.isVisible() for one in panel.findChildren(QDialog)))
    yield "signing"
    turn_to(panel.label_tab)
    yield "label"
    turn_to(panel.paint_tab)
    yield "paint"
    turn_to(panel.train_tab)
    panel.train_tab.run_form.settings.click()
    yield "settings"
    panel.training.start(octcadx.FinetuneConfig(epochs=3, size=64))
    wait(lambda: panel.training.trace.losses)
    yield "training"
    wait(lambda: len(session.contents.models) > 1)
    yield "trained"
    turn_to(panel.models_tab)
    wait(lambda: panel.models_tab.comparison)
    yield "models"


def main(demo: Path, out: Path, scratch: Path) -> None:
    out.mkdir(parents=True, exist_ok=True)
    viewer, panel = open_window()
    copy = shutil.copytree(demo, scratch / "demo", ignore=shutil.ignore_patterns("masks"))
    for number, state in enumerate(states(panel, copy, scratch), 1):
        dialogs = [one for one in panel.findChildren(QDialog) if one.isVisible()]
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
    panel.session.close()
    viewer.close()


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        main(Path(sys.argv[1]), Path(sys.argv[2]), Path(folder).resolve())
