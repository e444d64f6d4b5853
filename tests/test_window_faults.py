"""Faults in the window need no restart, and it gets along with others on its study."""

import shutil
import subprocess
import sys
from pathlib import Path

from napari._qt.dialogs.qt_reader_dialog import QtReaderDialog
from npe2 import PluginManifest
from qtpy.QtCore import QMimeData, QPointF, Qt, QTimer, QUrl
from qtpy.QtGui import QDropEvent
from qtpy.QtWidgets import QApplication

import octcadx
from dicom_files import write_dicom
from octcadx.study.recovery import mirroring
from support import command, damage, no_room, on_linux, write_scan, write_table

SECOND_WINDOW = """
import sys, napari
from qtpy.QtWidgets import QApplication
from napari_octcadx.reader import panel_of
panel = panel_of(viewer := napari.Viewer(show=False))
def until(done):
    while not done():
        QApplication.processEvents()
panel.session.open(__import__("pathlib").Path(sys.argv[1]))
until(lambda: panel.session.shown and not panel.session.opening)
print(flush=True)
for frame in range(1, 20, 2):
    panel.session.selection.select(frame, 0)
    panel.labelling.label("CC")
until(lambda: not panel.session.edits.pending)
assert "torch" not in sys.modules and not panel.messages.log.toPlainText()
panel.session.close()
viewer.close()
"""


def drop_on_panel(window, path):
    data = QMimeData()
    data.setUrls([QUrl.fromLocalFile(path)])
    keys = Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier
    window.panel.dropEvent(QDropEvent(QPointF(9, 9), Qt.DropAction.CopyAction, data, *keys))


def answers(study):
    return [label.answer for label in study.labels.all()]


def test_two_windows_and_a_command_share_a_study(window, study, tmp_path):
    octcadx.import_scans(study, write_scan(tmp_path / "scan.tif", shape=(20, 24, 32)))
    window.drop(study.folder)
    script = [sys.executable, "-c", SECOND_WINDOW, study.folder]
    with subprocess.Popen(script, stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        for frame in range(0, 20, 2):
            window.session.selection.select(frame, 0)
            window.panel.labelling.label("MI")
        command("import", study.folder, write_scan(tmp_path / "more.tif", 1))
    assert (other.returncode, answers(study)) == (0, ["MI", "CC"] * 10)
    window.wait(
        lambda: len(window.session.labels) == 20 and window.panel.study_bar.scans.count() == 2
    )
    assert window.message == ""


@on_linux
def test_she_goes_on_after_a_full_disk_and_after_damage(window, study, tmp_path):
    octcadx.import_scans(study, write_scan(tmp_path / "scan.tif", shape=(3, 24, 32)))
    window.drop(study.folder)
    window.wait(lambda: not window.session.opening)
    with no_room(100):
        window.press("5")
        window.wait(lambda: "not stored" in window.message and "full" in window.message)
    window.session.selection.select(0, 0)
    window.press("5")
    window.wait(lambda: window.session.labels)

    damage(study.database.file, "overwritten")
    window.press("1")
    window.wait(window.panel.messages.restore.isVisible)
    window.assert_fits()
    window.click(window.panel.messages.restore)
    window.wait(lambda: "Nothing was lost" in window.message and window.session.labels)
    window.session.selection.select(1, 0)
    window.press("1")
    window.wait(lambda: answers(study) == ["CC", "MI"])


def test_a_second_disk_is_chosen_missed_and_restored_from(window, study, tmp_path):
    def submit(entry, **folders):
        window.panel.study_bar.backups.menu().actions()[entry].trigger()
        for name, folder in folders.items():
            getattr(window.dialog(), name).line_edit.value = str(folder)
        window.click(window.dialog().ok)

    octcadx.import_scans(study, write_scan(tmp_path / "scan.tif", shape=(3, 24, 32)))
    window.drop(study.folder)
    (disk := tmp_path / "disk").mkdir()
    submit(1, folder=disk)
    window.wait(lambda: "also in" in window.message)
    window.activate()
    window.press("5")
    window.wait(lambda: window.session.labels)
    mirroring.finish()
    away = disk.rename(tmp_path / "unplugged")
    window.session.selection.select(1, 0)
    window.press("1")
    window.wait(lambda: "not connected" in window.message and answers(study) == ["CC", "MI"])
    window.assert_fits()

    window.session.close()
    shutil.rmtree(study.folder)
    submit(2, source=away, folder=tmp_path / "back")
    window.wait(lambda: window.session.study and window.session.labels)
    assert answers(window.session.study) == ["CC"]
    assert "later work cannot be listed" in window.message


def test_the_panel_takes_any_drop_but_on_the_canvas_napari_asks(window, npe2pm, study, tmp_path):
    npe2pm.register(PluginManifest.from_distribution("napari"))
    picture, asked = write_scan(tmp_path / "photo.png"), []

    def decline():
        if dialog := QApplication.activeModalWidget():
            asked.append(dialog)
            dialog.reject()

    (timer := QTimer()).timeout.connect(decline)
    timer.start(20)
    window.viewer.window._qt_viewer._qt_open([str(picture)], stack=False)
    timer.stop()
    assert (list(map(type, asked)), window.session.shown) == ([QtReaderDialog], None)

    write_dicom(tmp_path / "IM1")
    for path in (study.folder, write_table(tmp_path, "path;patient", "IM1;007")):
        drop_on_panel(window, path)
    window.wait(lambda: window.session.shown)
    assert (window.session.shown.path, window.session.shown.scan.patient) == (
        Path(tmp_path, "IM1"),
        "007",
    )
