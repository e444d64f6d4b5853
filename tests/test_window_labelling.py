"""Labelling in the real window: keys, blocks, queues, the gallery and exports."""

import math
import shutil

import numpy as np
import pytest
from qtpy.QtCore import QPointF

import octcadx
from driving import stored_cells
from napari_octcadx.labelling import gallery_controller
from octcadx.study.labels import LabelChange
from sample_data import simulate
from support import add_stripes, command, write_scan, write_table

KEYS = {"MI": "1", "CC": "5"}


def test_keys_label_whichever_layer_is_active_and_undo_goes_back_to_the_scan(
    window, study, scans_of
):
    window.start_opening(study.folder)
    window.open(scans_of("MI")[0])
    window.canvas.setFocus()
    for patch, layer in enumerate(window.viewer.layers):
        window.viewer.layers.selection.active = layer
        (window.canvas, window.viewer.window._qt_viewer.layers)[patch % 2].setFocus()
        window.press(str(patch + 1))
        assert layer.mode == "pan_zoom"
    window.click(window.page.label_tab.buttons["unsure"])
    answers = ["MI", "EP", "CY", "HSIL", "CC", "unsure"]
    window.wait(lambda: window.drawn_labels == answers)

    window.open(scans_of("EP")[0])
    assert window.drawn_labels == []
    window.press("Ctrl+Z")
    window.wait(lambda: len(window.view.labels) == 5)
    assert (window.view.loaded.path, window.view.cell) == (scans_of("MI")[0], (0, 5))
    window.press("Ctrl+Shift+Z")
    window.wait(lambda: len(window.view.labels) == 6)
    window.press("0")
    window.wait(lambda: len(window.view.labels) == 5)
    assert [label.answer for label in study.labels.all()] == answers[:5]


def test_a_70_patch_volume_with_a_lesion_is_labelled_in_four_gestures_and_undone_after_a_restart(
    window, study, tmp_path
):
    simulate(tmp_path / "data", 1, seed=1, volumes=1)
    octcadx.import_table(study, tmp_path / "data" / "table.csv")
    window.open(study.folder)
    window.drag_cells((6, 4), (3, 2))
    window.press("4")
    window.press("R")  # at once, before that label is stored
    window.press("1")
    truth = np.full((10, 7), "MI", object)
    truth[3:7, 2:5] = "HSIL"
    window.wait(lambda: window.drawn_labels == truth.ravel().tolist())
    assert stored_cells(study, 1) == dict(np.ndenumerate(truth))

    matrix = window.page.matrix
    window.drag(matrix, QPointF(25, matrix.cell_rect(8, 0).center().y()))  # the frame's number
    window.press("U")
    assert window.view.cell == (9, 0)
    window.press("Shift+Right")
    window.press("N")
    window.press("F")
    window.press("0")
    window.wait(lambda: window.drawn_labels[56:] == ["unsure"] * 7)

    window.open(study.folder)
    for count in (70, 70, 70, 12):
        window.press("Ctrl+Z")
        window.wait_for_edits()
        assert len(window.view.labels) == count
    assert set(stored_cells(study, 1).values()) == {"HSIL"}
    assert window.message == ""


def true_class(scan):
    """Of a scan in the study of stripes."""
    return "MI" if scan % 2 else "CC"


def wrong_class(scan):
    return true_class(scan + 1)


def many_stripes(study, folder):
    return add_stripes(study, folder, [("MI", "train"), ("CC", "train")] * 30 + [("CC", "test")])


def clear_labels(study, after_scan=0):
    labels = [label for label in study.labels.all() if label.scan > after_scan]
    study.labels.assign_many([LabelChange(label.scan, label.window, None) for label in labels])


@pytest.fixture
def half_labelled(made_once, tmp_path):
    """Stripes with their features cached, of which the first 24 are labelled."""

    def make(folder):
        study = octcadx.Study.create(folder / "study", octcadx.Settings(ready_cut=True))
        clear_labels(many_stripes(study, folder), after_scan=24)
        command("suggest", study.folder)

    return octcadx.Study(shutil.copytree(made_once("stripes", make), tmp_path / "copy") / "study")


def wait_for_offer(window):
    navigator, view = window.workspace.navigator, window.view
    window.wait(lambda: navigator.offer_is_selected and not view.is_loading)
    return view.scan_id


def open_gallery(window, study):
    window.open(study.folder)
    window.press("G")
    gallery = window.workspace.gallery
    window.wait(lambda: gallery.page and gallery.points)
    return gallery, window.page.gallery_dock


def test_the_queue_labels_the_patches_it_offers_and_draws_the_curve(window, patch_study, tmp_path):
    clear_labels(many_stripes(patch_study, tmp_path))
    window.open(patch_study.folder)
    suggestions = window.workspace.suggestions
    window.press("Q")
    for _ in range(24):
        window.press(KEYS[true_class(wait_for_offer(window))])
    window.wait(lambda: window.page.label_tab.curve.status.endswith("at 24 labels"))
    window.wait(lambda: not suggestions.busy)
    assert [x.answer == true_class(x.scan) for x in patch_study.labels.all()] == [True] * 24


def test_a_suggestion_is_stored_only_when_accepted_and_undo_returns_to_it(window, half_labelled):
    study = half_labelled
    window.open(study.folder)
    window.press("Q")
    offered = wait_for_offer(window)
    window.wait(lambda: window.page.label_tab.caption.text().endswith(f"{true_class(offered)}?"))
    assert (study.labels.of(offered), window.drawn_labels) == ([], [])
    window.press("A")
    window.wait(lambda: study.labels.of(offered))
    assert study.labels.of(offered)[0].how == "accepted"
    following = wait_for_offer(window)
    window.press("Ctrl+Z")
    window.wait(lambda: window.view.scan_id == offered and not window.view.is_loading)
    window.press("1")
    window.wait(lambda: window.view.scan_id == following)


def test_a_gallery_page_is_labelled_at_once_but_never_unseen(window, half_labelled, monkeypatch):
    gallery, dock = open_gallery(window, half_labelled)
    window.choose(dock.kind, "Suggested as CC")
    window.wait(lambda: gallery.page)
    page = [thumbnail.patch.scan for thumbnail in gallery.page]
    assert len(page) >= 10
    window.click(dock.thumbnails, dock.thumbnails.rects()[1].center().toPoint())
    window.viewer.window._qt_viewer.layers.setFocus()
    for seconds in (0, math.inf):  # the second press comes too soon after the new page
        monkeypatch.setattr(gallery_controller, "MIN_VIEWING_SECONDS", seconds)
        window.press("Return")
        window.wait(lambda: gallery.page is not None)
    accepted = {x.scan: x.answer for x in half_labelled.labels.all() if x.how == "accepted"}
    assert accepted == {scan: true_class(scan) for scan in page if scan != page[1]}
    assert gallery.page and not {thumbnail.patch.scan for thumbnail in gallery.page} & set(page)


def test_a_low_risk_class_for_a_lasso_leaves_out_possible_lesions(window, half_labelled):
    gallery, dock = open_gallery(window, half_labelled)
    corners = ((-0.02, -0.02), (1.02, -0.02), (1.02, 1.02), (-0.02, 1.02))
    window.drag(dock.map, *(dock.map.point(*corner) for corner in corners))
    window.wait(lambda: gallery.kind == "lasso" and gallery.page)
    before = half_labelled.database.last_action()
    patches = [thumbnail.patch for thumbnail in gallery.page]
    window.press("5")
    assert gallery.selected == patches
    window.press("1")
    assert gallery.selected == [p for p in patches if true_class(p.scan) == "MI"] != patches
    window.wait_for_edits()
    assert half_labelled.database.last_action() == before


def test_the_atlas_shows_each_class_and_the_gallery_closes_with_its_study(window, half_labelled):
    gallery, dock = open_gallery(window, half_labelled)
    window.choose(dock.kind, "Atlas: labelled examples of each class")
    window.wait(lambda: gallery.page)
    assert {thumbnail.patch.label for thumbnail in gallery.page} == {"MI", "CC"}
    window.assert_fits()
    window.session.switch_to(None)
    assert not dock.isVisible()


def test_a_wrong_label_is_offered_again_and_a_key_too_many_stores_nothing(window, half_labelled):
    study = half_labelled
    study.labels.assign(5, [study.labels.of(5)[0].window], wrong_class(5))
    window.open(study.folder)
    window.choose(window.page.label_tab.queue, "Queue: doubtful labels")
    assert wait_for_offer(window) == 5
    window.press(KEYS[true_class(5)])
    window.wait(lambda: "no more doubtful labels" in window.message)
    window.press("2")
    window.press("2")
    assert "(2 times) That label was not stored" in window.message
    assert all(label.answer == true_class(label.scan) for label in study.labels.all())


def test_the_test_queue_hides_every_model(window, trained, tmp_path):
    scan = next(
        s for s in trained.scans.all() if s.split == "test" and s.pathology in ("HSIL", "CC")
    )
    label = trained.labels.of(scan.id)[9]
    trained.labels.assign(scan.id, [label.window], None)
    window.open(trained.folder)
    window.open(scan.path)
    page, view, workspace = window.page, window.view, window.workspace
    window.wait(window.viewer.layers["CAM"].data.any)
    window.choose(page.label_tab.queue, "Queue: test patients")
    window.wait(lambda: workspace.navigator.offered and workspace.suggestions.status)
    assert (view.scan_id, view.cell, window.headline) == (scan.id, (1, 2), "Test patient")
    assert (view.result, view.suggestions) == (None, {})
    assert not window.viewer.layers["CAM"].data.any()
    assert {bar.words for bar in page.label_tab.bars.values()} == {"–"}
    window.press("U")
    window.wait(lambda: "no more patches of test patients" in window.message)
    assert stored_cells(trained, scan.id)[1, 2] == "unsure"
    assert window.view.result is None

    late = write_scan(tmp_path / "late.tif", pixels=view.loaded.volume.frames[:1])
    command(
        "import",
        trained.folder,
        "--table",
        write_table(tmp_path, "path,patient,split", "late.tif,x,test"),
    )
    window.press("Q")
    window.wait(lambda: view.loaded.path == late)
    assert window.headline == "Test patient"
    window.open(scan.path)
    assert window.headline == "Test patient"
    window.choose(page.label_tab.queue, "This scan, in order")
    window.wait(lambda: window.view.result)


def test_labels_are_counted_exported_and_imported(window, trained, tmp_path):
    window.open(trained.folder)
    menu = window.page.label_tab.menu
    menu.show_counts()
    assert window.dialog().table.rowCount() == 4 + 25
    window.dialog().close()
    menu.export_table(tmp_path / "labels.csv")
    window.wait(lambda: "Wrote 525 labels" in window.message)
    row = f"{trained.scans.get(1).path};0;0;unsure"
    window.context.import_files(write_table(tmp_path, "Path;Frame;Patch;Label", row))
    window.wait(lambda: window.drawn_labels[:1] == ["unsure"])
