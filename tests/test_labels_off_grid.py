"""A label on rows that the strip has left stays on its pixels, and is not the cell's label."""

from contextlib import closing

import numpy as np
import pytest

import octcadx
from napari_octcadx.core.loading import load_scan
from octcadx.diagnosis.prediction import Prediction
from octcadx.evaluation.cases import score_cases
from octcadx.imaging.grid import PatchWindow
from octcadx.jobs.client import ScoringWorker
from octcadx.labelling.cache import FeatureCache, ScanFeatures
from octcadx.labelling.patch_table import UNLABELLED, PatchTable
from octcadx.labelling.random_sampling import RandomPatchSampler
from octcadx.progress import no_progress
from octcadx.splits.training_set import training_set
from planted import drawn_frame, plant_model
from support import write_scan, write_table

# The strip starts near row 268. Version 0.1.0 started it at the padding.
FRAME = drawn_frame(300, [(0, 90, 255, 0)])
OFF, NEAR = PatchWindow(0, 0, 64, 256, 256), PatchWindow(0, 255, 128, 256, 256)


def study_of_frame(folder):
    study = octcadx.Study.create(folder / "study", octcadx.Settings(window=256, stride=64))
    write_scan(folder / "a.tif", pixels=FRAME[None])
    octcadx.import_table(study, write_table(folder, "path,patient,split", "a.tif,P1,train"))
    return study


@pytest.fixture
def moved(tmp_path):
    study = study_of_frame(tmp_path)
    study.labels.assign(1, [OFF, NEAR], "HSIL")
    return study


def labels_of(study):
    return {label.window: label.answer for label in study.labels.all()}


def label_both_cells(study, answer):
    grid = load_scan(study, 1).grid
    study.labels.assign(1, windows := [grid.window(0, 1), grid.window(0, 2)], answer)
    return windows


def test_only_a_label_on_nearly_the_same_rows_is_shown_or_leaves_the_queue(moved):
    assert list(load_scan(moved, 1).labels) == [(0, 2)]
    offered = RandomPatchSampler(moved).draw(moved.scans.all(), 9, ())
    assert {patch.window.left for patch in offered} == {0, 64, 192, 256, 320, 384}


def test_labelling_or_clearing_the_cell_keeps_the_label_on_other_rows(moved):
    after = {OFF: "HSIL"} | dict.fromkeys(label_both_cells(moved, "MI"), "MI")
    assert labels_of(moved) == after
    (targets,) = training_set(moved).labelled.values()
    assert {target.window: target.answer for target in targets} == after
    moved.labels.undo()
    assert labels_of(moved) == {OFF: "HSIL", NEAR: "HSIL"}
    moved.labels.redo()
    assert labels_of(moved) == after
    label_both_cells(moved, None)
    assert labels_of(moved) == {OFF: "HSIL"}


def test_exports_keep_each_label_on_its_pixels(moved, tmp_path):
    label_both_cells(moved, "HSIL")
    octcadx.export_labels(moved, tmp_path / "labels.csv")
    other = study_of_frame(tmp_path / "other")
    octcadx.import_patch_labels(other, tmp_path / "labels.csv")
    assert labels_of(other) == labels_of(moved)
    assert octcadx.export_patches(moved, tmp_path / "patches").patches == 3
    (file,) = tmp_path.glob("patches/train/HSIL/*_top0.tif")
    assert np.array_equal(octcadx.read_volume(file).frames[0], FRAME[:256, 64:320])


def test_the_live_model_learns_only_from_labels_on_its_cells(moved):
    grid, rng = load_scan(moved, 1).grid, np.random.default_rng(0)
    windows = np.array([grid.window(0, patch) for patch in range(7)], np.int32)
    features = ScanFeatures(windows, *rng.normal(size=(2, 7, 80)).astype("f2"))
    FeatureCache(moved).store(moved.scans.get(1).digest, features, FRAME[None], grid)
    (table := PatchTable(moved)).refresh()
    assert np.flatnonzero(table.annotations["answer"] != UNLABELLED).tolist() == [2]


def test_evaluation_scores_a_label_on_its_own_rows(moved):
    of_grid = Prediction(np.full((1, 7, 5), 0.2, "f"), np.zeros(1), np.zeros(1, bool))

    def of_strip(_, frame, top):
        assert (frame, top) == (0, 0)
        return np.eye(7, 5, dtype="f")

    model, scans = plant_model(moved), moved.scans.all()
    scored = score_cases(moved, model, scans, lambda _: of_grid, no_progress, (), of_strip)
    assert {case.window: case.probabilities[1] for case in scored.patches} == {
        OFF: 1,
        NEAR: pytest.approx(0.2),
    }


def test_the_worker_scores_a_strip_on_the_rows_that_it_is_given(trained, scans_of):
    volume, model = octcadx.read_volume(scans_of("HSIL")[0]), trained.models.get()
    scan, top = trained.scans.with_digest(volume.digest), trained.settings.grid(volume).tops[1]
    with closing(ScoringWorker(trained)) as worker:
        of_grid = worker.predict(model, scan.path, scan.digest).probabilities[1]
        same, higher = (worker.predict_strip(model, scan, 1, row) for row in (top, 0))
    np.testing.assert_allclose(same, of_grid, atol=0.01)
    assert not np.allclose(higher, same)
