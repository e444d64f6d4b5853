"""Suggestions from real scans: the network's features, their cache, and the commands."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import octcadx
from devices import DEVICES
from octcadx.labelling import cache
from octcadx.labelling.cache import FeatureCache
from octcadx.learning.inference.features import FeatureExtractor
from octcadx.study.labels import LabelChange
from support import add_stripes, command, document, rows_of, write_table


@pytest.fixture
def few(study, cohort, tmp_path):
    """Three training patients, of whom one has lost contact, and two test patients."""
    labels = rows_of(cohort / "patches.csv")
    lost = next(row["path"] for row in labels if row["label"] == "unusable")
    paths = [lost, *sorted({row["path"] for row in labels} - {lost})[:4]]
    lines = [f"{cohort / path},p{n},{'train' if n < 3 else 'test'}" for n, path in enumerate(paths)]
    octcadx.import_table(study, write_table(tmp_path, "path,patient,split", *lines))
    return study


def readable_patches(study, split):
    return {
        (scan.path, *cell)
        for scan in study.scans.all()
        for cell in np.argwhere(study.settings.grid(study.scans.read(scan)).readable).tolist()
        if scan.split == split
    }


def patches_in(offered):
    return [(Path(one["path"]), one["frame"], one["patch"]) for one in offered]


@pytest.mark.slow
def test_suggest_works_from_the_first_moment_and_its_answers_import(few, tmp_path):
    first = patches_in(document("suggest", few.folder, "--count", 6))
    assert len({path for path, _, _ in first[:2]}) == 2
    lines = [f"{path},{frame},{patch},MI" for path, frame, patch in first]
    octcadx.import_patch_labels(few, write_table(tmp_path, "path,frame,patch,label", *lines))
    rest = patches_in(map(vars, octcadx.suggest(few, 1000)))
    assert sorted(first + rest) == sorted(readable_patches(few, "train"))
    assert len(first + rest) < 3 * 21

    tested = document("suggest", few.folder, "--test", "--count", 1000)
    assert sorted(patches_in(tested)) == sorted(readable_patches(few, "test"))
    assert {one["suggestion"] for one in tested} == {None}
    assert FeatureCache(few).digests() == {s.digest for s in few.scans.all() if s.split == "train"}


def test_with_no_weights_suggest_says_so_and_draws_at_random(few, tmp_path):
    messages = []
    offered = octcadx.suggest(few, 1000, weights=tmp_path, tell=messages.append)
    assert sorted(patches_in(map(vars, offered))) == sorted(readable_patches(few, "train"))
    assert "does not contain model.safetensors" in messages[0]


@pytest.mark.slow
def test_a_damaged_or_deleted_cache_is_made_again_and_a_lost_scan_is_named(patch_study, tmp_path):
    study = add_stripes(patch_study, tmp_path, [("", "train")] * 5)
    before, cache = octcadx.suggest(study), FeatureCache(study)
    for file in sorted(cache.folder.iterdir())[::5]:  # a scan's, and the embedding's
        file.write_bytes(b"damaged")
    assert len(octcadx.suggest(study)) == 5  # which finds the damage
    assert octcadx.suggest(study) == before
    shutil.rmtree(study.folder / "cache")
    (tmp_path / "0.png").unlink()
    messages = []
    assert len(octcadx.suggest(study, tell=messages.append)) == 4
    assert len(messages) == 1
    assert "0.png" in messages[0]


@pytest.mark.slow
def test_the_doubtful_label_is_the_wrong_one(patch_study, tmp_path):
    study = add_stripes(patch_study, tmp_path, [("MI", "train"), ("CC", "train")] * 6)
    label = study.labels.of(4)[0]
    study.labels.assign(4, [label.window], "MI")
    found = octcadx.doubtful_labels(study)[0]
    assert (found.path.name, found.label, found.suggestion) == ("3.png", "MI", "CC")
    assert (
        "3.png: frame 0, patch 0, labelled MI"
        in command("labels", study.folder, "--doubtful").stdout
    )


@pytest.mark.parametrize("device", DEVICES)
def test_a_windows_features_are_of_its_own_columns_with_or_without_views(scans_of, device):
    volume, extractor = octcadx.read_volume(scans_of("MI")[0]), FeatureExtractor(device=device)
    grid = octcadx.Settings().grid(volume)
    plain, with_views = (extractor.extract(volume, grid, views) for views in (False, True))
    assert np.allclose(plain.features, with_views.features, atol=0.02, rtol=0.01)
    assert (len(plain.drifts), len(with_views.drifts)) == (0, 14)
    volume.frames[:, :, 1000:] = volume.frames[:, ::-1, 1000:]
    change = np.abs(extractor.extract(volume, grid, False).features - plain.features).mean(axis=1)
    assert (change[0::7] < change[6::7] / 5).all()


@pytest.mark.slow
def test_50_labels_from_the_queue_teach_the_live_model_the_other_retinal_scans(shared, tmp_path):
    """Among training patients only: the test patients are kept for the benchmark."""
    rows = [row for row in rows_of(shared / "retina" / "table.csv") if row["split"] == "train"][::2]
    scheme = octcadx.Settings(classes="CNV,DME,DRUSEN,NORMAL", high_risk="CNV,DME", ready_cut=True)
    study = octcadx.Study.create(tmp_path / "study", scheme)
    truth = {(shared / "retina" / row["path"]).resolve(): row for row in rows}
    lines = [f"{path},{row['patient']},train" for path, row in truth.items()]
    octcadx.import_table(study, write_table(tmp_path, "path,patient,split", *lines))
    for _ in range(5):
        lines = [f"{one.path},0,0,{truth[one.path]['label']}" for one in octcadx.suggest(study, 10)]
        octcadx.import_patch_labels(study, write_table(tmp_path, "path,frame,patch,label", *lines))
    rest = octcadx.suggest(study, 1000)
    assert np.mean([one.suggestion == truth[one.path]["label"] for one in rest]) > 0.9


@pytest.mark.slow
def test_the_cache_keeps_to_its_cap_and_labelled_scans_come_first(study, scans_of, monkeypatch):
    octcadx.import_scans(study, [*scans_of("MI"), *scans_of("HSIL")][:4])
    monkeypatch.setattr(cache, "MAX_CACHED_FRAMES", 6)
    (outdated := study.folder / "cache" / f"{cache.ENCODER}-v1-600").mkdir(parents=True)
    assert len(octcadx.suggest(study, 30)) == 30
    kept = cache.FeatureCache(study).digests()
    assert (len(kept), outdated.exists()) == (2, False)
    other = next(scan for scan in study.scans.all() if scan.digest not in kept)
    study.labels.assign(other.id, [study.settings.grid(study.scans.read(other)).window(0, 0)], "MI")
    octcadx.suggest(study)
    now = cache.FeatureCache(study).digests()
    assert len(now) == 2 and other.digest in now


def test_a_worksheet_shows_each_patch_and_comes_back_as_its_label(trained, tmp_path):
    given = [LabelChange(label.scan, label.window, None) for label in trained.labels.all()]
    trained.labels.assign_many(given)
    command("suggest", trained.folder, "--test", "--count", 3, "--out", tmp_path / "next")
    table = tmp_path / "next" / "patches.csv"
    table.write_text(table.read_text("utf-8").replace("0002.png,", "0002.png,CIN2"), "utf-8")
    command("import", trained.folder, table)
    (label,) = trained.labels.all()
    frame, top, left, height, width = label.window
    pixels = trained.scans.read(trained.scans.get(label.scan)).frames[frame]
    picture = np.asarray(Image.open(table.with_name("0002.png")))
    assert label.answer == "HSIL"
    assert (
        np.corrcoef(picture.flat, pixels[top : top + height, left : left + width].flat)[0, 1]
        > 0.999
    )
