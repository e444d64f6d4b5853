"""Errors in the window need no restart, and it shares its study with other programs."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from napari._qt.dialogs.qt_reader_dialog import QtReaderDialog
from npe2 import PluginManifest
from qtpy.QtCore import QMimeData, QPointF, Qt, QTimer, QUrl
from qtpy.QtGui import QDropEvent
from qtpy.QtWidgets import QApplication

import octcadx
from dicom_files import write_dicom
from driving import blocked
from napari_octcadx.core.mode import Mode
from octcadx.study.recovery import mirroring
from planted import plant, plant_model
from support import add_stripes, command, damage, write_scan, write_table

SECOND_WINDOW = """
import sys, napari
from qtpy.QtWidgets import QApplication
from napari_octcadx.widgets.panel import panel_of
panel = panel_of(viewer := napari.Viewer(show=False))
def until(done):
    while not done():
        QApplication.processEvents()
(session := panel.session).open(__import__("pathlib").Path(sys.argv[1]))
until(lambda: session.view.loaded)
print(flush=True)
for frame in range(1, 20, 2):
    session.view.selection.select(frame, 0)
    session.workspace.labelling.label("CC")
until(lambda: not session.view.jobs.edits.pending)
assert "torch" not in sys.modules and not session.notifier.text
session.switch_to(None)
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
    window.open(study.folder)
    script = [sys.executable, "-c", SECOND_WINDOW, study.folder]
    with subprocess.Popen(script, stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        for frame in range(0, 20, 2):
            window.view.selection.select(frame, 0)
            window.workspace.labelling.label("MI")
        command("import", study.folder, write_scan(tmp_path / "more.tif", 1))
    assert (other.returncode, answers(study)) == (0, ["MI", "CC"] * 10)
    window.wait(lambda: len(window.view.labels) == 20 and window.page.scan_bar.scans.count() == 2)
    assert window.message == ""


def test_a_damaged_study_is_restored_with_one_press(window, study, tmp_path):
    octcadx.import_scans(study, write_scan(tmp_path / "scan.tif", shape=(3, 24, 32)))
    window.open(study.folder)
    window.press("5")
    window.wait(lambda: window.view.labels)

    damage(study.database.file, "overwritten")
    window.press("1")
    window.wait(window.page.messages.restore.isVisible)
    window.assert_fits()
    window.click(window.page.messages.restore)
    window.wait(lambda: "Nothing was lost" in window.message and window.view.labels)
    window.view.selection.select(1, 0)
    window.press("1")
    window.wait(lambda: answers(study) == ["CC", "MI"])


def test_an_alert_says_that_no_scans_arrive_when_the_watching_worker_dies(window, study, tmp_path):
    (export := tmp_path / "export").mkdir()
    octcadx.watch(study, export)
    window.session.switch_to(study)
    window.wait(lambda: window.context.scorer.process)
    window.context.scorer.process.kill()
    window.wait(window.page.alert.isVisible)
    assert "New scans cannot be received. Scoring stopped" in window.page.alert.message.text()


def test_a_change_of_language_loses_neither_a_stroke_nor_a_message(
    window, study, tmp_path, own_language
):
    octcadx.import_scans(study, write_scan(tmp_path / "scan.tif", shape=(3, 24, 32)))
    window.open(study.folder)
    window.click_tab(Mode.PAINT)
    window.wait(lambda: window.workspace.painting.draft)
    window.session.notifier.tell("Unread")
    with blocked(window.view.jobs.edits):
        window.workspace.painting.draft.pixels[0, 5, 5] = 1
        window.choose_language("zh_CN")
        window.wait(lambda: window.view.loaded)
        window.qtbot.wait(200)
    window.wait(lambda: window.workspace.painting.draft and study.masks.of(1))
    window.workspace.painting.draft.pixels[0, 9, 9] = 1
    window.workspace.painting.store()
    window.wait_for_edits()
    assert (study.masks.of(1)[0].sum(), window.message) == (2, "Unread")


def test_a_change_of_language_keeps_a_test_patient_blinded(
    window, patch_study, tmp_path, own_language
):
    window.open(add_stripes(patch_study, tmp_path, [("", "test")]).folder)
    window.workspace.navigator.set_mode("test")
    window.choose_language("zh_CN")
    window.wait(lambda: window.view.loaded)
    assert (window.view.blind, window.workspace.navigator.mode) == (True, "test")


def test_a_second_disk_is_chosen_missed_and_restored_from(window, study, tmp_path):
    def submit(entry, **folders):
        window.page.study_bar.backup.menu().actions()[entry].trigger()
        for name, folder in folders.items():
            getattr(window.dialog(), name).line_edit.value = str(folder)
        window.click(window.dialog().ok)

    octcadx.import_scans(study, write_scan(tmp_path / "scan.tif", shape=(3, 24, 32)))
    window.open(study.folder)
    (disk := tmp_path / "disk").mkdir()
    submit(1, folder=disk)
    window.wait(lambda: "with a second copy in" in window.message)
    window.activate()
    window.press("5")
    window.wait(lambda: window.view.labels)
    mirroring.finish()
    away = disk.rename(tmp_path / "unplugged")
    window.view.selection.select(1, 0)
    window.press("1")
    window.wait(lambda: "not connected" in window.message and answers(study) == ["CC", "MI"])
    window.assert_fits()

    window.session.switch_to(None)
    shutil.rmtree(study.folder)
    submit(-1, source=away, folder=tmp_path / "back")
    window.wait(lambda: window.workspace and window.view.labels)
    assert answers(window.context.study) == ["CC"]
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
    assert (list(map(type, asked)), window.view.loaded) == ([QtReaderDialog], None)

    write_dicom(tmp_path / "IM1")
    for path in (study.folder, write_table(tmp_path, "path;patient", "IM1;007")):
        drop_on_panel(window, path)
    window.wait(lambda: window.view.loaded)
    assert (window.view.loaded.path, window.view.loaded.scan.patient) == (
        Path(tmp_path, "IM1"),
        "007",
    )


@pytest.mark.parametrize("activity", ["gallery", "reader study", "evaluation"])
def test_a_study_can_be_left_while_work_is_pending(window, stripes, own_language, activity):
    model = plant_model(stripes)
    for scan in stripes.scans.all():
        plant(stripes, scan.path, "low-risk")
    window.open(stripes.folder)
    workspace, jobs = window.workspace, window.view.jobs
    if activity == "gallery":
        window.press("G")
    elif activity == "evaluation":
        window.click_tab(Mode.MODELS)
        workspace.evaluation.evaluate(model)
    else:
        workspace.reader_study.create("pilot", "patches", None, "first")
        window.wait(lambda: workspace.reader_study.ready)
    window.choose_language("zh_CN")
    window.wait(lambda: not any(x.pending for x in (jobs.pool, jobs.edits, jobs.live_model)))
    window.session.switch_to(None)
    window.lay_out()
    assert (len(window.viewer.layers), window.message) == (0, "")
