"""Reading, painting and training in the real window, with its files and worker processes."""

import time

import numpy as np
import pytest
from napari._app_model import get_app_model
from qtpy.QtCore import QPoint, QTimer
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QComboBox, QPushButton

import octcadx
from napari_octcadx.reader import panel_of
from octcadx.clinic.verdict_styles import CROSS, MARKS
from support import document, write_scan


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
    assert CROSS in colours
    assert MARKS["high-risk"].fill in panel.banner.styleSheet()
    window.wait(viewer.layers["CAM"].data.any)
    risk_cam = viewer.layers["CAM"].data.copy()
    window.choose(panel.label_tab.cam, "MI")
    window.wait(lambda: not np.array_equal(viewer.layers["CAM"].data, risk_cam))
    assert (viewer.layers["CAM"].data + risk_cam).max() <= 1.001 < 2 * risk_cam.max()
    window.assert_fits()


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


def test_a_newcomer_gets_to_the_demo_with_one_press_and_every_control_has_a_tip(window, trained):
    demo = window.panel.demo
    demo.folder = trained.folder
    window.click(demo.start)
    window.wait(lambda: "not a demo" in window.message and demo.start.isEnabled())
    window.click(window.panel.messages.dismiss)
    for made in ("simulated", "visit/scans"):  # as if those steps were done
        (trained.folder / made).mkdir(parents=True)
        (trained.folder / made.removesuffix("/scans") / "table.csv").touch()
    window.click(demo.start)
    window.wait(window.panel.study_bar.progress.isVisible)
    window.wait(lambda: "High-risk" in window.headline)
    assert (demo.isVisible(), demo.worker, window.message) == (False, None, "")

    kinds = (QPushButton, QComboBox)
    controls = [one for kind in kinds for one in window.panel.findChildren(kind)]
    assert [getattr(one, "text", one.objectName)() for one in controls if not one.toolTip()] == []
