"""Training and painting in the real window, with its files and worker processes."""

import numpy as np
import pytest

import octcadx
from napari_octcadx.core.mode import Mode
from octcadx.diagnosis.prediction import Prediction
from planted import plant_model
from support import document


@pytest.fixture
def lesion(study, scans_of):
    """The first of two scans in the study. Each has three labelled patches."""
    for number, label in enumerate(("CC", "MI"), 1):
        octcadx.import_scans(study, path := scans_of(label)[0])
        grid = study.settings.grid(octcadx.read_volume(path))
        study.labels.assign(number, [grid.window(frame, 3) for frame in range(3)], label)
    return scans_of("CC")[0]


def open_train_tab(window, study):
    window.open(study.folder)
    window.click_tab(Mode.TRAIN)
    return window.page.train_tab.run_form


def start_run(window, form):
    window.wait(form.start.isEnabled)
    window.click(form.start)


def test_a_quick_fine_tune_runs_beside_the_window_and_gives_a_verdict(window, study, lesion):
    form, training = open_train_tab(window, study), window.workspace.training
    window.wait(lambda: training.hardware and form.start.isEnabled())
    if not training.hardware.is_gpu:
        assert form.recipe.currentText() == "default"
        training.hardware = training.hardware._replace(is_gpu=True)
        training.changed.emit()
    assert (form.recipe.currentIndex(), form.recipe.currentText()) == (0, "accurate")
    window.wait(lambda: "This recipe will take about" in form.status.text())
    window.assert_fits()
    window.choose(form.recipe, "quick")
    start_run(window, form)
    window.wait(lambda: training.workers)
    window.press("Down")
    assert (window.view.cell, training.workers[1].process.poll()) == ((1, 0), None)
    window.wait(lambda: window.view.result)
    detail = window.page.banner.detail.text()
    assert "High-risk" in window.headline
    assert "synthetic" in detail
    assert "cannot recognise EP, CY, HSIL" in detail
    window.wait(lambda: window.viewer.layers["CAM"].data.max() > 0.9)
    window.click_tab(Mode.MODELS)
    window.wait(lambda: "No model has validation patients" in window.page.models_tab.heading.text())


def test_a_second_model_rescores_the_scan_only_once_it_is_made_active(window, study, lesion):
    plant_model(study)
    volume = octcadx.read_volume(lesion)
    shares = np.full((*study.settings.grid(volume).shape, 5), 0.2, "f")
    planted = Prediction(shares, np.zeros((3, 5, 1, 1), "f2"), np.zeros(3, bool))
    study.models.store(study.models.get(), volume.digest, planted)
    form, page = open_train_tab(window, study), window.page
    first = window.view.result
    form.form.fields["epochs"].value = 3
    start_run(window, form)
    window.wait(lambda: "default-2 is not active" in page.train_tab.next_step.text())
    assert len(page.train_tab.run_view.curves[0].getData()[1]) == 3
    assert window.view.result is first is not None

    window.click_tab(Mode.MODELS)
    window.click(page.models_tab.activate)
    window.wait(lambda: window.view.result not in (None, first))
    assert not np.allclose(window.view.result.risk, first.risk)
    assert np.array_equal(
        window.view.result.risk, document("score", study.folder, lesion)[0]["risk"]
    )
    window.wait(lambda: window.workspace.models.comparison)
    window.assert_fits()


def test_runs_queue_show_their_images_and_can_be_cancelled_and_resumed(window, study, lesion):
    form, training = open_train_tab(window, study), window.workspace.training
    view = window.page.train_tab.run_view
    form.task.setCurrentText("Pre-train: out-painting")
    form.form.fields["size"].value, form.form.fields["epochs"].value = 64, 500
    window.wait(lambda: "Runs use " in form.status.text())
    start_run(window, form)
    window.wait(lambda: " left" in view.progress.text() and view.curves)
    assert view.preview.captions == ["masked", "restored", "original"]
    assert list(view.curves[0].getData()[1]) == list(training.progress.losses.values())

    form.task.setCurrentText("Pre-train: CTL")
    window.click(form.start)
    window.wait(lambda: [run.state for run in training.runs] == ["running", "waiting"])
    window.assert_fits()
    process = training.workers[1].process
    window.click(view.cancel)
    window.wait(lambda: view.preview.captions[:2] == ["view 1", "view 2"])
    assert process.poll() is not None
    window.click(view.cancel)
    window.wait(view.resume.isVisible)
    window.click(view.resume)
    window.wait(lambda: [run.state for run in training.runs] == ["cancelled", "running"])
    assert study.models.all() == []


def test_the_settings_form_starts_from_the_defaults_and_names_a_bad_value(window, study, lesion):
    form = open_train_tab(window, study)
    assert form.config() == octcadx.FinetuneConfig(task="patches")
    form.form.fields["epochs"].value = "many"
    start_run(window, form)
    assert window.message.startswith("epochs: ")
    window.click(window.page.messages.dismiss)
    assert not window.page.messages.isVisible()


@pytest.fixture
def mask(window, study, scans_of):
    """The Mask layer of the first of two scans."""
    octcadx.import_scans(study, scans_of("CY")[:2])
    window.open(study.folder)
    window.click_tab(Mode.PAINT)
    window.wait(lambda: "Mask" in window.viewer.layers)
    window.canvas.setFocus()
    return window.viewer.layers["Mask"]


def test_a_stroke_is_stored_and_the_digits_and_undo_are_naparis(window, study, mask):
    window.click(window.canvas)
    window.wait(lambda: window.workspace.painting.draft.stored)
    assert list(study.masks.of(1)) == [0]
    assert np.array_equal(study.masks.of(1)[0], mask.data[0])
    window.press("Ctrl+Z")
    window.wait(lambda: not study.masks.of(1))
    window.press("2")  # napari's key for the brush
    window.click(window.canvas)
    window.wait(lambda: study.masks.of(1))
    assert (study.labels.all(), window.message) == ([], "")


def test_a_frame_without_regions_stays_checked_when_a_stroke_is_undone(window, study, mask):
    window.press("Down")
    window.click(window.page.paint_tab.clear)
    window.wait(lambda: "Frame 1 has no region. 1 of 3" in window.page.paint_tab.status.text())
    window.assert_fits()
    mask.paint((1, 300, 300), 1)
    window.wait(lambda: not window.page.paint_tab.clear.isEnabled())  # which moves the focus on
    assert study.masks.of(1)[1].any()
    window.press("Ctrl+Z")
    window.wait(lambda: not study.masks.of(1)[1].any())


def test_the_next_scan_keeps_the_brush_but_not_the_stroke(window, study, mask):
    layers = window.viewer.layers
    mask.selected_label = 7
    mask.paint((0, 300, 300), 7)
    window.press("PgDown")  # before the stroke has been stored
    window.wait(lambda: window.view.scan_id == 2 and "Mask" in layers)
    assert (layers["Mask"].data.any(), layers["Mask"].selected_label) == (False, 7)
    assert (list(study.masks.index()), study.masks.of(1)[0].max(), window.message) == ([1], 7, "")
    window.click_tab(Mode.TRAIN)
    assert "Mask" not in layers


def test_a_model_trained_on_masks_outlines_its_regions(window, study, scans_of):
    octcadx.import_scans(study, path := scans_of("CY")[0])
    masks = np.zeros_like(octcadx.read_volume(path).frames, np.uint8)
    masks[0, 280:320, 280:320], masks[2, 280:320, 280:320] = 1, 7
    study.masks.assign(1, dict(enumerate(masks)))
    form, layers = open_train_tab(window, study), window.viewer.layers
    form.task.setCurrentText("Segment")
    form.form.fields["size"].value, form.form.fields["epochs"].value = 64, 2
    window.wait(lambda: "with a mask: 3" in form.status.text())
    window.click(form.start)
    window.wait(lambda: form.origin.count() == 4)
    form.origin.setCurrentIndex(3)
    window.wait(lambda: "Segmentation" in layers)
    assert form.config().start == "segmentation-1"
    stored = study.models.segmentation(study.models.all()[0], window.view.loaded.volume.digest)
    assert np.array_equal(layers["Segmentation"].data, stored.regions)
    assert window.headline == "No model yet"
