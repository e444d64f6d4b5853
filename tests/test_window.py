"""The real window, with its keys, clicks, files and worker processes."""

import time

import numpy as np
import pytest
from napari._app_model import get_app_model
from npe2 import PluginManifest
from qtpy.QtCore import QPoint, QPointF, Qt, QTimer
from qtpy.QtGui import QKeySequence
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication, QDialog

import octcadx
from napari_octcadx import palette
from napari_octcadx.gallery import GLANCE_SECONDS
from napari_octcadx.reader import panel_of
from sample_data import simulate
from support import add_stripes, command, document, write_scan, write_table


class Window:
    """What a user can do and see."""

    def __init__(self, viewer, qtbot):
        self.viewer, self.qtbot = viewer, qtbot
        viewer.window.set_geometry(0, 0, 1366, 705)  # a laptop, less its title bar and task bar
        self.panel = panel_of(viewer)
        self.session, self.result = self.panel.session, self.panel.result
        self.canvas = viewer.window._qt_viewer.canvas.native
        self.activate()

    def activate(self):
        self.panel.window().activateWindow()
        self.wait(self.panel.isActiveWindow)

    def wait(self, condition):
        self.qtbot.waitUntil(lambda: bool(condition()), timeout=60_000)

    def drop(self, path):
        before = self.session.shown
        self.viewer.open(path, plugin="napari-octcadx")
        self.wait(lambda: self.session.shown not in (None, before))

    def click(self, widget, place=None):
        assert widget.isVisible()
        QTest.mouseClick(widget, Qt.MouseButton.LeftButton, pos=place or widget.rect().center())

    def click_cell(self, frame, patch):
        self.click(self.panel.matrix, self.panel.matrix.cell_rect(frame, patch).center().toPoint())

    def drag(self, widget, *points):
        left = Qt.MouseButton.LeftButton
        QTest.mousePress(widget, left, pos=points[0].toPoint())
        for point in points:
            QTest.mouseMove(widget, point.toPoint())
        QTest.mouseRelease(widget, left, pos=points[-1].toPoint())

    def drag_cells(self, first, last):
        matrix = self.panel.matrix
        self.drag(matrix, matrix.cell_rect(*first).center(), matrix.cell_rect(*last).center())

    def choose(self, box, words):
        box.setCurrentText(words)
        assert box.currentText() == words
        box.activated.emit(box.currentIndex())

    def press(self, keys):
        QTest.keySequence(QApplication.focusWidget() or self.canvas, QKeySequence(keys))

    def dialog(self):
        (shown,) = [dialog for dialog in self.panel.findChildren(QDialog) if dialog.isVisible()]
        return shown

    @property
    def headline(self):
        return self.panel.banner.headline.text()

    @property
    def drawn_labels(self):
        layer = self.viewer.layers["Patch labels"]
        return layer.text.values[layer.shown].tolist() if layer.shown.any() else []

    @property
    def message(self):
        return self.panel.messages.log.toPlainText()

    def assert_fits(self):
        self.qtbot.wait(50)
        assert self.panel.verticalScrollBar().maximum() == 0
        assert self.panel.widget().minimumSizeHint().width() <= self.panel.viewport().width()
        assert self.panel.window().height() <= 705


@pytest.fixture
def window(make_napari_viewer, qtbot, npe2pm):
    npe2pm.register(PluginManifest.from_distribution("napari-octcadx"))
    opened = Window(make_napari_viewer(show=True), qtbot)
    yield opened
    opened.result.close()
    opened.panel.guidance.close()
    for worker in list(opened.panel.training.workers.values()):
        worker.cancel()


def test_open_label_fine_tune_and_rescore(window, scans_of, tmp_path):
    panel, session, train = window.panel, window.session, window.panel.train_tab
    assert window.headline == "No study is open"
    window.click(panel.study_bar.new)
    window.dialog().folder.value = tmp_path / "study"
    window.dialog().accept()
    window.wait(lambda: window.headline == "No scans yet")
    window.activate()

    benign, lesion = scans_of("MI")[0], scans_of("CC")[0]
    for path, key in ((benign, "1"), (lesion, "5")):
        window.drop(path)
        assert "label patches" in panel.banner.detail.text()
        for frame in range(3):
            window.click_cell(frame, 3)
            window.press(key)
        window.wait(lambda: len(session.labels) == 3)
    stored = octcadx.Study(tmp_path / "study").labels.all()
    assert [(x.window.left, x.answer) for x in stored] == [(300, "MI")] * 3 + [(300, "CC")] * 3
    window.wait(lambda: "Press Fine-tune" in panel.banner.detail.text())

    ticks, clock = [time.perf_counter()], QTimer(interval=20)
    clock.timeout.connect(lambda: ticks.append(time.perf_counter()))
    clock.start()
    panel.tabs.turn_to(train)
    train.run_form.recipe.setCurrentText("quick")
    window.click(train.run_form.start)
    window.wait(lambda: window.result.vote)
    clock.stop()
    assert np.diff(ticks).max() < (ticks[-1] - ticks[0]) / 3  # it kept answering meanwhile
    assert "High-risk" in window.headline
    assert "synthetic" in panel.banner.detail.text()
    assert "cannot recognise EP, CY, HSIL" in panel.banner.detail.text()
    window.wait(lambda: window.viewer.layers["CAM"].data.max() > 0.9)
    first = window.result.risk

    train.run_form.recipe.setCurrentText("default")
    train.run_form.form.fields["epochs"].value = 3
    window.click(train.run_form.start)
    window.wait(lambda: "default-2 is not active" in train.next_step.text())
    assert len(train.run_view.curves[0].getData()[1]) == 3
    assert window.result.risk is first
    panel.tabs.turn_to(panel.models_tab)
    window.wait(lambda: "No model has validation patients" in panel.models_tab.basis.text())
    window.click(panel.models_tab.activate)
    window.wait(lambda: window.result.risk is not None and window.result.risk is not first)
    assert not np.allclose(window.result.risk, first)
    assert np.array_equal(
        window.result.risk, document("score", session.study.folder, lesion)[0]["risk"]
    )
    window.assert_fits()


def test_runs_queue_show_what_they_see_and_can_be_cancelled_and_resumed(window, trained):
    training, form = window.panel.training, window.panel.train_tab.run_form
    view = window.panel.train_tab.run_view
    window.drop(trained.folder)
    window.panel.tabs.turn_to(window.panel.train_tab)
    form.what.setCurrentText("Pre-train: outpainting")
    form.form.fields["size"].value, form.form.fields["epochs"].value = 64, 500
    window.wait(lambda: form.start.isEnabled() and "Runs use " in form.status.text())
    window.click(form.start)
    window.wait(lambda: " left" in view.progress.text())
    assert view.preview.captions == ["masked", "restored", "original"]
    assert list(view.curves[0].getData()[1]) == list(training.trace.losses.values())

    form.what.setCurrentText("Pre-train: ctl")
    window.click(form.start)
    window.wait(lambda: [run.state for run in training.runs[1:]] == ["running", "waiting"])
    window.assert_fits()
    process = training.workers[2].process
    window.click(view.cancel)
    window.wait(lambda: view.preview.captions[:2] == ["view 1", "view 2"])
    assert process.poll() is not None
    window.click(view.cancel)
    window.wait(view.resume.isVisible)
    window.click(view.resume)
    window.wait(lambda: [run.state for run in training.runs[1:]] == ["cancelled", "running"])
    assert len(trained.models.all()) == 1


def test_paint_train_and_see_the_segmentation(window, study, scans_of):
    panel, viewer, painting = window.panel, window.viewer, window.panel.painting
    octcadx.import_scans(study, scans_of("CY")[:2])
    window.drop(study.folder)
    panel.tabs.turn_to(panel.paint_tab)
    window.wait(lambda: painting.layer is not None)
    window.canvas.setFocus()
    window.click(window.canvas)
    window.wait(lambda: painting.known)
    assert list(study.masks.of(1)) == [0]
    assert np.array_equal(study.masks.of(1)[0], viewer.layers["Mask"].data[0])
    window.press("Ctrl+Z")
    window.wait(lambda: not study.masks.of(1))
    window.press("2")  # napari's key for the brush, and no patch label
    window.click(window.canvas)
    window.press("Down")
    window.click(panel.paint_tab.clear)
    window.wait(lambda: panel.paint_tab.status.text().startswith("Frame 1 is clear. 2 of 3"))
    window.assert_fits()
    painting.layer.paint((1, 300, 300), 1)
    window.wait(lambda: study.masks.of(1)[1].any())
    window.press("Ctrl+Z")
    window.wait(lambda: not study.masks.of(1)[1].any())

    window.press("Down")
    painting.layer.selected_label = 7
    painting.layer.paint((2, 300, 300), 7)
    window.press("PgDown")  # at once
    window.wait(lambda: window.session.shown.scan.id == 2 and painting.layer is not None)
    assert (painting.layer.data.any(), painting.layer.selected_label) == (False, 7)
    assert [int(mask.max()) for mask in study.masks.of(1).values()] == [1, 0, 7]
    assert (list(study.masks.index()), study.labels.all(), window.message) == ([1], [], "")

    form = panel.train_tab.run_form
    panel.tabs.turn_to(panel.train_tab)
    form.what.setCurrentText("Segment")
    form.form.fields["size"].value, form.form.fields["epochs"].value = 64, 2
    window.wait(lambda: "with a mask: 3" in form.status.text())
    window.click(form.start)
    window.wait(lambda: form.origin.count() == 4)
    form.origin.setCurrentIndex(3)
    window.wait(lambda: "Segmentation" in viewer.layers)
    assert form.config().start == "segmentation-1"
    stored = study.models.segmentation(study.models.all()[0], window.session.shown.volume.digest)
    assert np.array_equal(viewer.layers["Segmentation"].data, stored.regions)
    assert (window.headline, "Mask" in viewer.layers) == ("No model yet", False)


def test_the_matrix_the_frames_and_the_image_follow_each_other(window, trained, scans_of):
    panel, viewer = window.panel, window.viewer
    window.drop(trained.folder)
    window.drop(scans_of("CC")[0])
    window.wait(lambda: window.result.vote)
    window.click_cell(2, 5)
    assert viewer.dims.current_step[0] == 2
    shares = [bar.share for bar in panel.label_tab.bars.values()]
    assert shares == pytest.approx(window.result.prediction.probabilities[2, 5], abs=0.006)
    assert viewer.layers["Patch grid"].data[-2:, 0, 2].tolist() == [499.5, 1099.5]
    viewer.dims.set_current_step(0, 1)
    assert window.session.cell == (1, 5)
    window.press("Up")
    window.press("Left")
    assert (window.session.cell, viewer.dims.current_step[0]) == ((0, 4), 0)
    window.click(window.canvas, window.canvas.rect().center() + QPoint(-250, 0))
    window.wait(lambda: window.session.cell == (0, 0))

    drawn = panel.matrix.grab().toImage()
    colours = {drawn.pixelColor(x, y).name() for x, y in np.ndindex(drawn.width(), drawn.height())}
    assert palette.CROSS in colours
    assert palette.VERDICT_COLOURS["high-risk"] in panel.banner.styleSheet()
    window.wait(viewer.layers["CAM"].data.any)
    risk_cam = viewer.layers["CAM"].data.copy()
    window.choose(panel.label_tab.cam, "MI")
    window.wait(lambda: not np.array_equal(viewer.layers["CAM"].data, risk_cam))
    assert (viewer.layers["CAM"].data + risk_cam).max() <= 1.001 < 2 * risk_cam.max()
    window.assert_fits()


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


def test_a_scan_opens_with_no_study_and_a_scale_bar_only_if_its_pixel_size_is_known(
    window, scans_of, tmp_path
):
    viewer, path = window.viewer, scans_of("CY")[0]
    window.drop(path)
    assert [x.name for x in viewer.layers] == ["OCT", "LBP", "CAM", "Patch grid", "Patch labels"]
    assert viewer.canvas.overlays.scale_bar.visible
    assert viewer.layers["OCT"].scale.tolist() == [1, 2.5, 2.5]
    window.wait(lambda: viewer.layers["LBP"].data.any())
    codes = octcadx.lbp(octcadx.read_volume(path).frames[2]).ravel()
    assert (np.diff(viewer.layers["LBP"].data[2].ravel()[codes.argsort()].astype(int)) >= 0).all()
    window.press("1")
    assert "not stored" in window.message

    window.drop(write_scan(tmp_path / "plain.png", 0))
    assert not viewer.canvas.overlays.scale_bar.visible
    viewer.layers.clear()
    window.wait(lambda: window.session.shown is None)
    window.drop(path)
    assert len(viewer.layers) == 5


def test_a_sample_is_scored_but_stays_out_of_the_study(window, trained):
    window.drop(trained.folder)
    window.viewer.open_sample("napari-octcadx", "hsil")
    window.wait(lambda: window.session.shown.scan is None and window.result.vote)
    assert (window.result.risk.shape, len(window.viewer.layers)) == ((10, 7), 5)
    assert len(trained.scans.all()) == 25
    window.click(window.panel.study_bar.adopt)
    window.wait(lambda: window.session.shown.scan)
    assert len(trained.scans.all()) == 26


def test_a_bad_file_is_named_and_the_patient_of_a_good_one_can_be_corrected(
    window, study, tmp_path
):
    write_scan(tmp_path / "drop" / "good.tif", 0)
    (tmp_path / "drop" / "bad.tif").write_text("no image")
    window.viewer.open(study.folder, plugin="napari-octcadx")
    window.wait(lambda: window.session.study)
    window.drop(tmp_path / "drop")
    assert "bad.tif: cannot be read" in window.message
    bar = window.panel.study_bar
    assert bar.identity.text() == "Patient unknown"
    window.click(bar.edit)
    QTest.keyClicks(window.dialog().patient, "<b>0012")
    window.dialog().accept()
    window.wait(lambda: bar.identity.text() == "<b>0012")
    assert study.labels.all() == []


def test_after_the_scoring_worker_dies_she_can_try_again(window, trained):
    window.drop(trained.folder)
    window.wait(lambda: window.result.worker.process)
    window.result.worker.process.kill()
    window.wait(lambda: window.headline == "Not scored")
    window.click(window.panel.banner.retry)
    window.wait(lambda: window.result.vote)
    assert window.result.risk.shape == (3, 7)


def test_a_key_pressed_while_the_next_scan_opens_labels_neither(window, study, scans_of):
    octcadx.import_scans(study, scans_of("MI")[:2])
    window.drop(study.folder)
    window.wait(lambda: window.session.contents.scans)
    window.session.show_neighbour(1)
    window.panel.labelling.label("CC")
    window.wait(lambda: window.session.shown.path == scans_of("MI")[1])
    assert "not stored" in window.message
    assert study.labels.all() == []


def test_closing_the_panel_takes_its_layers_and_worker_and_the_menu_brings_one_back(
    window, trained
):
    viewer = window.viewer
    window.drop(trained.folder)
    window.wait(lambda: window.result.worker.process)
    process = window.result.worker.process
    window.panel.parentWidget().destroyOnClose()
    window.wait(lambda: process.poll() is not None)
    assert len(viewer.layers) == 0
    commands = get_app_model().commands
    (entry,) = [name for name, command in commands if command.title == "Read (OCT CADx)"]
    commands.execute_command(entry).result()
    assert list(viewer.window.dock_widgets.values()) == [panel_of(viewer)]


def test_the_slider_has_the_frames_of_the_scan_on_show(window, tmp_path):
    for frames in (20, 5):
        window.drop(write_scan(tmp_path / f"{frames}.tif", 0, (frames, 24, 32)))
        assert window.viewer.dims.nsteps[0] == frames


def test_the_settings_form_starts_from_the_defaults_and_names_a_bad_value(window):
    form = window.panel.train_tab.run_form
    assert form.config() == octcadx.FinetuneConfig(task="patches")
    form.form.fields["epochs"].value = "many"
    form._start()
    assert window.message.startswith("epochs: ")
    window.click(window.panel.messages.dismiss)
    assert not window.panel.messages.isVisible()


def stored_cells(study, scan):
    return {study.settings.cell_of(label.window): label.answer for label in study.labels.of(scan)}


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


@pytest.mark.parametrize("order", [(0, 1, 2), (1, 0, 2)])
def test_the_canvas_shows_the_new_scan_in_reused_layers(window, study, tmp_path, order):
    dark, bright = (np.full((3, 24, 32), level, np.uint8) for level in (40, 200))
    for n, pixels in enumerate((dark, bright, dark + 1)):
        pixels[:, 0, :2] = 0, 255
        octcadx.import_scans(study, write_scan(tmp_path / f"{n}.tif", pixels=pixels))
    window.drop(study.folder)
    window.viewer.dims.order = order
    for frame, level in ((2, 200), (0, 41)):  # from another frame, and from the same one
        window.session.selection.select(frame, 0)
        before = window.session.shown
        window.press("PgDown")
        window.wait(lambda before=before: window.session.shown is not before)
        window.viewer.layers["Patch grid"].visible = False
        picture = window.viewer.screenshot(flash=False)
        assert picture[len(picture) // 2, picture.shape[1] // 2, 0] == pytest.approx(level, abs=2)
    assert np.array_equal(before.volume.frames, bright)
