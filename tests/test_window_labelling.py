"""Labelling in the real window: keys, blocks, queues, the gallery and exports."""

import numpy as np
import pytest
from qtpy.QtCore import QPointF
from qtpy.QtWidgets import QDialog

import octcadx
from napari_octcadx.labelling.gallery_controller import GLANCE_SECONDS
from octcadx.diagnosis.prediction import Prediction
from planted import plant_model
from sample_data import simulate
from support import add_stripes, command, write_scan, write_table


def stored_cells(study, scan):
    return {study.settings.cell_of(label.window): label.answer for label in study.labels.of(scan)}


def test_keys_label_whichever_layer_is_active_and_undo_goes_back_to_the_scan(
    window, study, scans_of
):
    session = window.session
    window.viewer.open(study.folder, plugin="napari-octcadx")
    window.drop(scans_of("MI")[0])
    window.canvas.setFocus()
    for patch, layer in enumerate(window.viewer.layers):
        window.viewer.layers.selection.active = layer
        (window.canvas, window.viewer.window._qt_viewer.layers)[patch % 2].setFocus()
        window.press(str(patch + 1))
        assert layer.mode == "pan_zoom"
    window.click(window.panel.label_tab.buttons["unsure"])
    answers = ["MI", "EP", "CY", "HSIL", "CC", "unsure"]
    window.wait(lambda: window.drawn_labels == answers)

    window.drop(scans_of("EP")[0])
    assert window.drawn_labels == []
    window.press("Ctrl+Z")
    window.wait(lambda: len(session.labels) == 5)
    assert (session.shown.path, session.cell) == (scans_of("MI")[0], (0, 5))
    window.press("Ctrl+Shift+Z")
    window.wait(lambda: len(session.labels) == 6)
    window.press("0")
    window.wait(lambda: len(session.labels) == 5)
    assert [label.answer for label in study.labels.all()] == answers[:5]


def test_a_key_pressed_while_the_next_scan_opens_labels_neither(window, study, scans_of):
    octcadx.import_scans(study, scans_of("MI")[:2])
    window.drop(study.folder)
    window.wait(lambda: window.session.contents.scans)
    window.session.show_neighbour(1)
    window.panel.labelling.label("CC")
    window.wait(lambda: window.session.shown.path == scans_of("MI")[1])
    assert "not stored" in window.message
    assert study.labels.all() == []


def test_a_70_patch_volume_with_a_lesion_is_labelled_in_four_gestures_and_undone_after_a_restart(
    window, study, tmp_path
):
    simulate(tmp_path / "data", 1, seed=1, volumes=1)
    octcadx.import_table(study, tmp_path / "data" / "table.csv")
    window.drop(study.folder)
    window.drag_cells((6, 4), (3, 2))
    window.press("4")
    window.press("R")  # at once, before that label is stored
    window.press("1")
    truth = np.full((10, 7), "MI", object)
    truth[3:7, 2:5] = "HSIL"
    window.wait(lambda: window.drawn_labels == truth.ravel().tolist())
    assert stored_cells(study, 1) == dict(np.ndenumerate(truth))

    matrix = window.panel.matrix
    window.drag(matrix, QPointF(25, matrix.cell_rect(8, 0).center().y()))  # the frame's number
    window.press("U")
    assert window.session.cell == (9, 0)
    window.press("Shift+Right")
    window.press("N")
    window.press("F")
    window.press("0")
    window.wait(lambda: window.drawn_labels[56:] == ["unsure"] * 7)

    before = window.session.shown
    window.session.open(study.folder)
    window.wait(lambda: window.session.shown not in (None, before))
    for count in (70, 70, 70, 12):
        window.press("Ctrl+Z")
        window.wait(lambda: not window.session.edits.pending)
        assert len(window.session.labels) == count
    assert set(stored_cells(study, 1).values()) == {"HSIL"}
    assert window.message == ""


def test_a_class_that_sweeps_a_block_spares_unreadable_patches_and_a_lesion(
    window, study, scans_of, tmp_path
):
    frames = octcadx.read_volume(scans_of("MI")[0]).frames
    frames[2] = 0
    octcadx.import_scans(study, write_scan(tmp_path / "lost.tif", pixels=frames))
    window.drop(study.folder)
    window.press("5")
    window.drag_cells((0, 0), (2, 6))
    window.press("1")
    window.drag_cells((2, 0), (2, 6))
    window.press("2")
    window.press("F")
    window.panel.tabs.turn_to(window.panel.models_tab)
    assert len(window.session.selection.cells) == 1
    window.wait(lambda: len(window.session.labels) == 14)
    assert stored_cells(study, 1) == dict.fromkeys(np.ndindex(2, 7), "MI") | {(0, 0): "CC"}
    assert "unreadable" in window.message


def test_the_queue_suggestions_gallery_and_second_look(window, patch_study, tmp_path):
    panel, session, study = window.panel, window.session, patch_study
    route, guidance, gallery = panel.labelling.route, panel.guidance, panel.gallery
    add_stripes(study, tmp_path, [("MI", "train"), ("CC", "train")] * 30 + [("CC", "test")])
    truth = {label.scan: label for label in study.labels.all()}
    for label in truth.values():
        study.labels.give(label.scan, [label.window], None)

    def arrived():
        return route.offered and session.scan_id == route.offered.scan and not session.opening

    window.drop(study.folder)
    window.press("Q")
    for _ in range(24):
        window.wait(arrived)
        window.press("1" if truth[session.scan_id].answer == "MI" else "5")
    window.wait(lambda: arrived() and guidance.curve and not guidance.busy)
    assert [label.answer == truth[label.scan].answer for label in study.labels.all()] == [True] * 24
    assert panel.label_tab.curve.status.endswith("at 24 labels")
    offered = session.scan_id
    assert panel.label_tab.caption.text().endswith(f"{truth[offered].answer}?")
    assert (study.labels.of(offered), window.drawn_labels) == ([], [])
    window.press("A")
    window.wait(lambda: arrived() and study.labels.of(offered))
    assert study.labels.of(offered)[0].how == "accepted"
    following = session.scan_id
    window.press("Ctrl+Z")
    window.press("2")  # before the undo has brought its patch back
    window.wait(lambda: session.scan_id == offered and not session.opening)
    window.click(panel.messages.dismiss)
    window.press("5" if truth[offered].answer == "MI" else "1")  # a mistake
    window.wait(lambda: session.scan_id == following)

    window.press("G")
    dock = panel.gallery_dock
    window.wait(lambda: gallery.page and gallery.dots)
    window.choose(dock.what, "Suggested as CC")
    window.wait(lambda: gallery.page)
    page = [one.patch.scan for one in gallery.page]
    assert len(page) >= 10
    window.click(dock.thumbnails, dock.thumbnails.rects()[1].center().toPoint())
    window.qtbot.wait(round(1100 * GLANCE_SECONDS))
    window.viewer.window._qt_viewer.layers.setFocus()
    window.press("Return")
    window.wait(lambda: gallery.page is not None)
    window.press("Return")  # too soon to have seen the new page
    accepted = {x.scan: x.answer for x in study.labels.all() if x.how == "accepted"}
    assert accepted == {scan: truth[scan].answer for scan in page if scan != page[1]}
    assert not {one.patch.scan for one in gallery.page} & set(page)

    corners = ((-0.02, -0.02), (1.02, -0.02), (1.02, 1.02), (-0.02, 1.02))
    window.drag(dock.map, *(dock.map.point(*corner) for corner in corners))
    window.wait(lambda: gallery.kind == "lasso" and gallery.page)
    window.press("1")
    assert {truth[patch.scan].answer for patch in gallery.chosen} == {"MI"}
    window.choose(dock.what, "Atlas: labelled examples of each class")
    window.wait(lambda: gallery.page)
    assert {one.patch.label for one in gallery.page} == {"MI", "CC"}
    window.assert_fits()
    window.press("G")

    window.choose(panel.label_tab.way, "Queue: doubtful labels")
    window.wait(lambda: arrived() and session.labels)
    assert session.scan_id == offered
    window.press("1" if truth[offered].answer == "MI" else "5")
    window.wait(lambda: "No further label is disputed" in window.message)
    window.press("2")  # once too often
    window.press("2")
    assert "(2 times) That label was not stored" in window.message
    assert all(label.answer == truth[label.scan].answer for label in study.labels.all())


def test_the_test_queue_hides_every_model(window, trained, tmp_path):
    panel, session = window.panel, window.session
    scan = next(scan for scan in trained.scans.all() if scan.split == "test")
    label = trained.labels.of(scan.id)[9]
    trained.labels.give(scan.id, [label.window], None)
    window.drop(trained.folder)
    window.drop(scan.path)
    window.wait(window.viewer.layers["CAM"].data.any)
    window.choose(panel.label_tab.way, "Queue: test patients")
    window.wait(lambda: panel.labelling.route.offered and panel.guidance.advice)
    assert (session.scan_id, session.cell, window.headline) == (scan.id, (1, 2), "Test patient")
    assert (window.result.risk, panel.guidance.suggestions) == (None, {})
    assert not window.viewer.layers["CAM"].data.any()
    assert {bar.words for bar in panel.label_tab.bars.values()} == {"–"}
    window.press("U")
    window.wait(lambda: "No test patient's patch is left" in window.message)
    assert stored_cells(trained, scan.id)[1, 2] == "unsure"
    assert window.result.vote is None

    late = write_scan(tmp_path / "late.tif", pixels=session.shown.volume.frames[:1])
    command(
        "import",
        trained.folder,
        "--table",
        write_table(tmp_path, "path,patient,split", "late.tif,x,test"),
    )
    window.press("Q")
    window.wait(lambda: session.shown.path == late)
    assert window.headline == "Test patient"
    window.drop(scan.path)
    assert window.headline == "Test patient"
    window.choose(panel.label_tab.way, "This scan, in order")
    window.wait(lambda: window.result.vote)


def test_labels_and_models_are_counted_compared_exported_and_imported(window, trained, tmp_path):
    panel, menu, models = window.panel, window.panel.label_tab.menu, window.panel.models_tab
    window.drop(trained.folder)
    menu.count()
    window.wait(lambda: any(dialog.isVisible() for dialog in panel.findChildren(QDialog)))
    assert window.dialog().table.rowCount() == 4 + 25
    window.dialog().close()
    menu.export_table(tmp_path / "labels.csv")
    window.wait(lambda: "Wrote 525 labels" in window.message)
    path = trained.scans.get(1).path
    window.session.add(write_table(tmp_path, "Path;Frame;Patch;Label", f"{path};0;0;unsure"))
    window.wait(lambda: window.drawn_labels[:1] == ["unsure"])
    window.click(panel.messages.dismiss)

    panel.tabs.turn_to(models)
    models.export_to(tmp_path / "one.octmodel")
    window.wait(lambda: "Wrote first" in window.message)
    models.import_from(tmp_path / "one.octmodel")
    window.wait(lambda: models.comparison and len(models.comparison.figures) == 2)
    rows = [[models.table.item(line, n).text() for n in range(6)] for line in range(2)]
    assert [row[0] for row in rows] == ["first-2", "● first"]
    assert rows[0][1:] == rows[1][1:]
    assert float(rows[0][3][:-1]) == pytest.approx(
        100 * trained.models.get().card.validation_accuracy, abs=3
    )
    window.assert_fits()


def test_a_queue_ends_even_if_an_answer_was_cleared(window, patch_study, tmp_path):
    route, session = window.panel.labelling.route, window.session
    window.drop(add_stripes(patch_study, tmp_path, [("", "test")] * 2).folder)
    window.choose(window.panel.label_tab.way, "Queue: test patients")
    window.wait(lambda: route.at_offer and not session.opening)
    first = session.scan_id
    window.press("1")
    window.wait(
        lambda: (
            route.at_offer and session.scan_id != first and session.scan_id and not session.opening
        )
    )
    window.wait(lambda: patch_study.labels.all())
    patch_study.labels.give(first, [patch_study.labels.of(first)[0].window], None)
    window.press("5")
    window.wait(lambda: "No test patient's patch is left" in window.message)
    assert [label.answer for label in patch_study.labels.all()] == ["CC"]


def test_a_test_patient_does_not_open_at_the_models_worst_patch(window, study, tmp_path):
    model, session = plant_model(study), window.session
    rows = [f"{write_scan(tmp_path / f'{n}.tif', n, (3, 24, 32))},{n},test" for n in range(3)]
    octcadx.import_table(study, write_table(tmp_path, "path,patient,split", *rows))
    shares = np.float32([[[1 - risk, 0, 0, risk, 0]] for risk in (0.1, 0.2, 0.9)])
    for scan in study.scans.all():
        planted = Prediction(shares, np.zeros((3, 5, 1, 1), "f2"), np.zeros(3, bool))
        study.models.store(model, scan.digest, planted)
    window.drop(study.folder)
    window.wait(lambda: window.result.vote)
    assert session.cell == (2, 0)
    session.hide_models(True)
    window.press("PgDown")
    window.wait(lambda: session.scan_id == 2)
    assert (session.cell, window.headline) == ((0, 0), "Test patient")
