"""Opening and reading scans in the real window, with its files and worker processes."""

import numpy as np
import pytest
from napari._app_model import get_app_model
from qtpy.QtCore import QPoint
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QComboBox, QPushButton

import octcadx
from napari_octcadx.widgets.panel import panel_of
from octcadx.clinic.verdict_styles import CROSS_COLOUR, VERDICT_STYLES
from support import write_scan


def test_the_banner_leads_from_no_study_through_labels_to_fine_tuning(window, scans_of, tmp_path):
    assert window.headline == "No study is open"
    window.click(window.page.study_bar.new)
    window.dialog().folder.value = tmp_path / "study"
    window.dialog().accept()
    window.wait(lambda: window.headline == "No scans yet")
    window.activate()
    for path, key in ((scans_of("MI")[0], "1"), (scans_of("CC")[0], "5")):
        window.open(path)
        window.wait(lambda: "label patches" in window.page.banner.detail.text())
        for frame in range(3):
            window.click_cell(frame, 3)
            window.press(key)
        window.wait(lambda: len(window.view.labels) == 3)
    stored = octcadx.Study(tmp_path / "study").labels.all()
    assert [(x.window.left, x.answer) for x in stored] == [(300, "MI")] * 3 + [(300, "CC")] * 3
    window.wait(lambda: "Press Fine-tune" in window.page.banner.detail.text())


def test_the_matrix_the_frames_and_the_image_follow_each_other(window, trained, scans_of):
    window.open(trained.folder)
    page, viewer = window.page, window.viewer
    window.open(scans_of("CC")[0])
    window.wait(lambda: window.view.result)
    window.click_cell(2, 5)
    assert viewer.dims.current_step[0] == 2
    shares = [bar.value for bar in page.label_tab.bars.values()]
    assert shares == pytest.approx(window.view.result.prediction.probabilities[2, 5], abs=0.006)
    assert viewer.layers["Patch grid"].data[-2:, 0, 2].tolist() == [499.5, 1099.5]
    viewer.dims.set_current_step(0, 1)
    assert window.view.cell == (1, 5)
    window.press("Up")
    window.press("Left")
    assert (window.view.cell, viewer.dims.current_step[0]) == ((0, 4), 0)
    window.click(window.canvas, window.canvas.rect().center() + QPoint(-250, 0))
    window.wait(lambda: window.view.cell == (0, 0))

    drawn = page.matrix.grab().toImage()
    colours = {drawn.pixelColor(x, y).name() for x, y in np.ndindex(drawn.width(), drawn.height())}
    assert CROSS_COLOUR in colours
    assert VERDICT_STYLES["high-risk"].fill in page.banner.styleSheet()
    window.wait(viewer.layers["CAM"].data.any)
    layer, shown = viewer.layers["CAM"], {"outline": viewer.layers["CAM"].data.copy()}
    for choice in ("filled", "plain CAM of the risk", "plain CAM of MI"):
        before = layer.data.copy()
        window.choose(page.label_tab.cam, choice)
        window.wait(lambda before=before: not np.array_equal(layer.data, before))
        shown[choice] = layer.data.copy()
    outline, filled, risk_cam, benign_cam = shown.values()
    assert np.count_nonzero(outline) < np.count_nonzero(filled) / 4 < np.count_nonzero(risk_cam) / 4
    assert (benign_cam + risk_cam).max() <= 1.001 < 2 * risk_cam.max()
    assert layer.opacity < 0.5
    window.assert_fits()


def test_a_scan_opens_with_no_study_and_a_scale_bar_only_if_its_pixel_size_is_known(
    window, scans_of, tmp_path
):
    viewer, path = window.viewer, scans_of("CY")[0]
    window.open(path)
    assert [x.name for x in viewer.layers] == ["OCT", "LBP", "CAM", "Patch grid", "Patch labels"]
    assert viewer.canvas.overlays.scale_bar.visible
    assert viewer.layers["OCT"].scale.tolist() == [1, 2.5, 2.5]
    window.wait(lambda: viewer.layers["LBP"].data.any())
    codes = octcadx.lbp(octcadx.read_volume(path).frames[2]).ravel()
    assert (np.diff(viewer.layers["LBP"].data[2].ravel()[codes.argsort()].astype(int)) >= 0).all()
    window.press("1")
    assert "not stored" in window.message

    window.open(write_scan(tmp_path / "plain.png", 0))
    assert not viewer.canvas.overlays.scale_bar.visible
    viewer.layers.clear()
    window.wait(lambda: window.view.loaded is None)
    window.open(path)
    assert len(viewer.layers) == 5


def test_a_sample_is_scored_but_stays_out_of_the_study(window, trained):
    window.open(trained.folder)
    window.viewer.open_sample("napari-octcadx", "hsil")
    window.wait(lambda: window.view.loaded.scan is None and window.view.result)
    assert (window.view.result.risk.shape, len(window.viewer.layers)) == ((10, 7), 5)
    assert len(trained.scans.all()) == 25
    window.click(window.page.scan_bar.add)
    window.wait(lambda: window.view.loaded.scan)
    assert len(trained.scans.all()) == 26


def test_a_bad_file_is_named_and_the_patient_of_a_good_one_can_be_corrected(
    window, study, tmp_path
):
    write_scan(tmp_path / "drop" / "good.tif", 0)
    (tmp_path / "drop" / "bad.tif").write_text("no image")
    window.start_opening(study.folder)
    window.wait(lambda: window.workspace)
    window.open(tmp_path / "drop")
    assert "bad.tif: cannot be read" in window.message
    bar = window.page.scan_bar
    assert bar.details.text() == "Patient unknown"
    window.click(bar.edit)
    QTest.keyClicks(window.dialog().patient, "<b>0012")
    window.dialog().accept()
    window.wait(lambda: bar.details.text() == "<b>0012")
    assert study.labels.all() == []


def test_after_the_scoring_worker_dies_the_user_can_try_again(window, trained):
    window.open(trained.folder)
    window.wait(lambda: window.context.scorer.process)
    window.context.scorer.process.kill()
    window.wait(lambda: window.headline == "Not scored")
    window.click(window.page.banner.retry)
    window.wait(lambda: window.view.result)
    assert window.view.result.risk.shape == (3, 7)


def test_closing_the_panel_takes_its_layers_and_worker_and_the_menu_brings_one_back(
    window, trained
):
    viewer = window.viewer
    window.open(trained.folder)
    window.wait(lambda: window.context.scorer.process)
    process = window.context.scorer.process
    window.panel.parentWidget().destroyOnClose()
    window.wait(lambda: process.poll() is not None)
    assert len(viewer.layers) == 0
    commands = get_app_model().commands
    (entry,) = [name for name, command in commands if command.title == "Read (OCT CADx)"]
    commands.execute_command(entry).result()
    assert list(viewer.window.dock_widgets.values()) == [panel_of(viewer)]
    window.find_panel()


def test_the_slider_has_the_frames_of_the_current_scan(window, tmp_path):
    for frames in (20, 5):
        window.open(write_scan(tmp_path / f"{frames}.tif", 0, (frames, 24, 32)))
        assert window.viewer.dims.nsteps[0] == frames


@pytest.mark.parametrize("order", [(0, 1, 2), (1, 0, 2)])
def test_the_canvas_shows_the_new_scan_in_reused_layers(window, study, tmp_path, order):
    dark, bright = (np.full((3, 24, 32), level, np.uint8) for level in (40, 200))
    for n, pixels in enumerate((dark, bright, dark + 1)):
        pixels[:, 0, :2] = 0, 255
        octcadx.import_scans(study, write_scan(tmp_path / f"{n}.tif", pixels=pixels))
    window.open(study.folder)
    window.viewer.dims.order = order
    for frame, level in ((2, 200), (0, 41)):  # from another frame, and from the same one
        window.view.selection.select(frame, 0)
        before = window.view.loaded
        window.press("PgDown")
        window.wait(lambda before=before: window.view.loaded is not before)
        window.viewer.layers["Patch grid"].visible = False
        picture = window.viewer.screenshot(flash=False)
        assert picture[len(picture) // 2, picture.shape[1] // 2, 0] == pytest.approx(level, abs=2)
    assert np.array_equal(before.volume.frames, bright)


def test_a_newcomer_gets_to_the_demo_with_one_press(window, trained):
    demo = window.page.demo
    demo.folder = trained.folder
    window.click(demo.start)
    window.wait(lambda: "not a demo" in window.message and demo.start.isEnabled())
    window.click(window.page.messages.dismiss)
    for made in ("simulated", "visit/scans"):  # as if those steps were done
        (trained.folder / made).mkdir(parents=True)
        (trained.folder / made.removesuffix("/scans") / "table.csv").touch()
    window.click(demo.start)
    window.wait(window.page.progress.isVisible)
    window.wait(lambda: "High-risk" in window.headline)
    assert (demo.worker, window.message) == (None, "")


def test_every_control_has_a_tip(window, study):
    for opened in (None, study):
        window.session.switch_to(opened)
        controls = [x for kind in (QPushButton, QComboBox) for x in window.panel.findChildren(kind)]
        assert [getattr(x, "text", x.objectName)() for x in controls if not x.toolTip()] == []
