"""Altered copies are found, different scans are not, and linked patients are one group."""

import io
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import octcadx
from octcadx.evaluation.bootstrap import bootstrap_intervals
from octcadx.evaluation.evaluate import run_evaluation
from octcadx.experiments.directory import ExperimentDir
from octcadx.imaging.fingerprints import fingerprints_of, search_keys, signs_of
from octcadx.progress import no_progress
from octcadx.splits.leakage import patient_groups, training_scans
from octcadx.splits.training_set import training_set
from octcadx.splits.validation import validation_scans
from sample_data.plan import plan_patient
from sample_data.render import render
from support import add_stripes, noise, rows_of, write_scan, write_table

QUICK = {"recipe": "quick", "size": 64}


def as_bytes(frame):
    return np.rint(frame).clip(0, 255).astype(np.uint8)


def jpeg(frame):
    Image.fromarray(frame).save(file := io.BytesIO(), "JPEG", quality=75)
    return np.array(Image.open(file))


ALTERATIONS = {
    "gain": lambda frame: as_bytes(frame * 0.9),
    "gamma": lambda frame: as_bytes(255 * (frame / 255) ** 1.1),
    "window": lambda frame: as_bytes((frame - 20.0) * 255 / 180),
    "jpeg": jpeg,
    "resize": lambda frame: np.array(
        Image.fromarray(frame).resize([side * 2 // 3 for side in frame.shape[::-1]])
    ),
}


def altered(frames, *names):
    for name in names:
        frames = np.stack([ALTERATIONS[name](frame) for frame in frames])
    return frames


@pytest.fixture(scope="module")
def sectors():
    """One patient's two neighbouring sectors, and a rescan of the first."""
    first, second = plan_patient(5, 0, 2, 1)
    planned = first, second, replace(first, entropy=(5,))
    return [np.stack([frame.pixels for frame in render(one)]) for one in planned]


def import_rows(study, folder, *rows):
    """Each row has pixels, a patient and a split, and may have a label."""
    first, lines = len(study.scans.all()), ["path,patient,split,label"]
    for n, (pixels, *cells) in enumerate(rows, first):
        lines.append(",".join([write_scan(folder / f"x{n}.tif", pixels=pixels).name, *cells]))
    return octcadx.import_table(study, write_table(folder, *lines))


def trainable(study):
    return {scan.patient for scan in training_scans(study, study.scans.all())}


def test_each_alteration_of_a_test_scan_is_found_and_no_rescan_or_neighbour(
    study, tmp_path, sectors
):
    scan, neighbour, rescan = sectors
    deep = scan * np.uint16(256) + noise(0, scan.shape)
    copies = [(altered(scan, name), name, "train") for name in ALTERATIONS]
    others = (neighbour, "neighbour", "train"), (rescan, "rescan", "train")
    import_rows(study, tmp_path, (deep, "tested", "test"), (scan, "8 bits", "train"), *others)
    assert "frame in common" in import_rows(study, tmp_path, *copies).notes[0]
    assert trainable(study) == {"neighbour", "rescan"}


@pytest.mark.slow
@settings(max_examples=10)
@given(st.lists(st.sampled_from(list(ALTERATIONS)), min_size=2, unique=True), st.booleans())
def test_any_series_of_alterations_is_found_whichever_comes_first(sectors, names, copy_first):
    scan, *others = sectors
    rows = [(scan, "tested", "test"), (altered(scan, *names), "copy", "train")]
    rows += [(altered(one, *names), f"other {n}", "train") for n, one in enumerate(others)]
    with TemporaryDirectory() as scratch:
        study = octcadx.Study.create(folder := Path(scratch))
        import_rows(study, folder, *(rows[::-1] if copy_first else rows))
        assert trainable(study) == {"other 0", "other 1"}


def test_altered_retinal_scans_are_paired_with_their_originals_alone(shared, study, tmp_path):
    rows = rows_of(shared / "retina" / "table.csv")[:20]
    frames = [octcadx.read_volume(shared / "retina" / row["path"]).frames for row in rows]
    both = [*frames, *(altered(one, "gamma", "resize", "jpeg") for one in frames)]
    import_rows(study, tmp_path, *((one, str(n), "train") for n, one in enumerate(both)))
    pairs = {tuple(map(int, one.patients)) for one in octcadx.find_duplicates(study)}
    assert pairs == {(n, n + 20) for n in range(20)}


def test_what_a_device_draws_on_every_frame_joins_no_patients(study, tmp_path):
    frames = noise(0, (4, 200, 200)) // 8
    frames[:, :30, :90] = (noise(1, (30, 90)) > 128) * 255  # like burnt-in text
    blank = [np.full((1, 200, 200), level, np.uint8) for level in (0, 7)]
    scans = [*frames[:, None], *blank]
    import_rows(study, tmp_path, *((one, str(n), "train") for n, one in enumerate(scans)))
    assert octcadx.find_duplicates(study) == []


def test_fingerprints_stay_those_that_studies_and_model_files_hold():
    rows, columns = np.mgrid[:150, :200]
    fingerprints = fingerprints_of(((rows * columns) ** 2 % 251).astype(np.uint8)[None])
    assert signs_of(fingerprints)[0].hex()[:16] == "81f555d38f743779"
    assert min(search_keys(fingerprints[0])[0]) == 9061478


@pytest.mark.slow
@pytest.mark.parametrize("use", ["run", "test", "comparison", "export"])
def test_scans_of_format_4_are_read_again_before_anything_relies_on_them(stripes, tmp_path, use):
    if use == "test":
        octcadx.finetune(stripes, **QUICK)
    copy = altered(stripes.scans.read(stripes.scans.get(1)).frames, "gamma")
    import_rows(stripes, tmp_path, (copy, "copy", "test", "MI"))
    with stripes.database.transaction() as sql:  # as the migration from format 4 leaves it
        for table in ("fingerprint_keys", "fingerprints", "twins"):
            sql.execute(f"DELETE FROM {table}")
        sql.execute("UPDATE scans SET fingerprinted = 0")
    assert "Patient-0" in trainable(stripes)
    if use == "run":
        assert not octcadx.finetune(stripes, **QUICK).card.seen.has_seen(stripes.scans.get(1))
    elif use == "test":
        with pytest.raises(octcadx.UserError, match="may belong to a test patient"):
            octcadx.evaluate(stripes)
    elif use == "comparison":
        (directory := ExperimentDir(tmp_path / "bench")).take_snapshot(stripes)
        assert directory.left_out == 1
    else:
        assert octcadx.export_anonymous(stripes, tmp_path / "out").scans == 9


@pytest.mark.slow
@pytest.mark.parametrize("external", [False, True])
def test_a_model_is_refused_on_an_altered_copy_in_another_study(stripes, tmp_path, external):
    octcadx.finetune(stripes, **QUICK)
    other = octcadx.Study.create(tmp_path / "other", stripes.settings)
    octcadx.export_model(stripes, tmp_path / "model.octmodel")
    other.models.activate(octcadx.import_model(other, tmp_path / "model.octmodel").name)

    def evaluate():
        return octcadx.evaluate(stripes, external=other) if external else octcadx.evaluate(other)

    # Another hospital has a patient with the same ID, who is someone else.
    import_rows(other, tmp_path, (noise(0, (1, 96, 96)), "Patient-0", "test", "MI"))
    assert evaluate()["patients"] == 1
    copy = altered(stripes.scans.read(stripes.scans.get(1)).frames, "gamma", "window")
    import_rows(other, tmp_path, (copy, "copy", "test", "MI"))
    with pytest.raises(
        octcadx.UserError, match="has seen this scan, which belongs to test patient copy"
    ):
        evaluate()


def add_pairs(study, folder, count, split):
    """Add patients with one patch each, and an altered copy of it under the same ID with a +."""
    labels = ["CC" if n % 2 else "MI" for n in range(count)]
    scans = add_stripes(study, folder, [(label, split) for label in labels]).scans.all()[-count:]
    copies = (
        (altered(study.scans.read(scan).frames, "gamma"), f"{scan.patient}+", split, label)
        for scan, label in zip(scans, labels, strict=True)
    )
    import_rows(study, folder, *copies)


@pytest.mark.slow
def test_patients_who_share_frames_are_one_in_validation_comparing_and_the_bootstrap(
    patch_study, tmp_path
):
    add_pairs(study := patch_study, tmp_path, 40, "train")
    add_pairs(study, tmp_path, 8, "test")
    for label in study.labels.all()[80:]:  # or there would be no error to draw
        if study.scans.get(label.scan).patient.rstrip("+") in ("Patient-80", "Patient-83"):
            study.labels.assign(label.scan, [label.window], "CC" if label.answer == "MI" else "MI")
    provenance = octcadx.finetune(study, **QUICK).card.seen
    validation = [
        s.patient
        for s in study.scans.all()
        if s.split == "train" and not provenance.was_trained_on(s)
    ]
    people = {name.rstrip("+") for name in validation}
    assert len(validation) == 2 * len(people) >= 10
    assert octcadx.compare_models(study).patients == len(people)

    evaluation = run_evaluation(study, None, no_progress)
    cases = evaluation.patches
    people = [case.scan.patient.rstrip("+") for case in cases]
    right = [case.predicted == case.label for case in cases]
    expected = bootstrap_intervals(people, right, right, right, right)["accuracy"]
    assert evaluation.report["patch"]["bootstrap"]["accuracy"] == pytest.approx(expected)


@pytest.mark.slow
@settings(max_examples=8)
@given(st.lists(st.tuples(st.integers(0, 29), st.integers(0, 29)), min_size=8, max_size=14))
def test_groups_are_the_chains_of_shared_frames_and_validation_divides_none(links):
    reach = np.eye(30, dtype=bool)
    rows = [(noise(n, (1, 40, 40)), str(n), "train", "CC" if n % 2 else "MI") for n in range(30)]
    for n, (one, other) in enumerate(links):
        reach[one, other] = reach[other, one] = True
        rows.append((as_bytes(rows[one][0] * (0.9 - n / 100)), str(other), "train", "MI"))
    reach = np.linalg.matrix_power(reach, 30)
    with TemporaryDirectory() as scratch:
        study = octcadx.Study.create(folder := Path(scratch), octcadx.Settings(ready_cut=True))
        import_rows(study, folder, *rows)
        groups, labelled = patient_groups(study), training_set(study).labelled
    names = np.array([groups[n + 1] for n in range(30)])
    assert np.array_equal(names[:, None] == names, reach)
    # Labels many times over, or there would be too few to validate on.
    validation = validation_scans(study.settings, {s: 9 * t for s, t in labelled.items()}, groups)
    validated, training = (
        [int(s.patient) for s in some] for some in (validation, labelled.keys() - validation)
    )
    assert validated
    assert not reach[np.ix_(validated, training)].any()
