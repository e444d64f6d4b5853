"""Duplicates, a model's ancestors, shuffled labels and anonymous exports leak no test patient."""

import shutil
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import octcadx
from octcadx.splits.leakage import groups_trained_on, patient_groups
from octcadx.splits.training_set import training_set
from octcadx.study.provenance import DataProvenance
from support import command, device_name, noise, rows_of, write_scan, write_table

CONVERSIONS = {
    "16 bits": lambda frames: frames * np.uint16(257),
    "floats": lambda frames: np.sqrt(frames / np.float32(255)),
    "one frame": lambda frames: frames[1:2],
    "reversed": lambda frames: frames[::-1],
}


@pytest.mark.slow
@settings(max_examples=12)
@given(st.sampled_from(list(CONVERSIONS)), st.booleans(), st.integers(0, 99))
def test_a_patient_who_shares_a_frame_with_a_test_patient_is_never_trained_on(how, first, seed):
    with TemporaryDirectory() as scratch:
        study, frames = octcadx.Study.create(folder := Path(scratch)), noise(seed)
        write_scan(folder / "test.tif", pixels=frames)
        write_scan(folder / "copy.tif", pixels=CONVERSIONS[how](frames))
        for n in (1, 2):
            write_scan(folder / f"{n}.tif", seed + n)
        rows = ["test.tif,a,test", "copy.tif,b,train", "1.tif,b,train", "2.tif,c,train"]
        for row in rows if first else rows[::-1]:
            octcadx.import_table(study, write_table(folder, "path,patient,split", row))
        assert [scan.patient for scan in training_set(study, "pretraining").labelled] == ["c"]
        (found,) = octcadx.find_duplicates(study)
        assert (sorted(found.patients), found.whole) == (["a", "b"], False)


@pytest.mark.slow
def test_one_scan_under_two_patients_names_is_found_and_not_trained_on(study, tmp_path):
    files = [
        write_scan(tmp_path / device_name(*who), int(seed))
        for *who, seed in ("A10", "B21", "B30", "C42")
    ]
    octcadx.import_table(
        study, write_table(tmp_path, "path,patient,split", f"{files[1].name},,test")
    )
    octcadx.import_scans(study, [*files, files[0]])
    assert [scan.patient for scan in training_set(study, "pretraining").labelled] == ["C"]
    assert "One scan, of A" in command("duplicates", study.folder).stdout


@pytest.mark.slow
@settings(max_examples=15)
@given(st.lists(st.sets(st.integers(0, 5)), min_size=1, max_size=4))
def test_a_model_knows_exactly_the_patients_of_all_its_ancestors(generations):
    with TemporaryDirectory() as scratch:
        study = octcadx.Study.create(folder := Path(scratch))
        octcadx.import_scans(
            study, [write_scan(folder / device_name(f"P{n // 2}", n + 1), n) for n in range(6)]
        )
        scans, provenance = study.scans.all(), DataProvenance.empty()
        for used in ([scans[n] for n in numbers] for numbers in generations):
            provenance = DataProvenance.model_validate_json(
                provenance.with_scans(used, used).model_dump_json()
            )
        expected = {f"P{n // 2}" for used in generations for n in used}
        assert groups_trained_on(study, provenance, patient_groups(study)) == expected


@pytest.mark.parametrize("frame", [0, 2])
def test_a_moved_model_is_refused_on_a_converted_frame_under_another_name(
    trained, study, tmp_path, frame
):
    used = next(scan for scan in trained.scans.all() if scan.split == "train")
    write_scan(tmp_path / "x.tif", pixels=trained.scans.read(used).frames[[frame]] * np.uint16(257))
    octcadx.import_table(
        study, write_table(tmp_path, "path,patient,label,split", "x.tif,x,MI,test")
    )
    octcadx.export_model(trained, tmp_path / "model.octmodel")
    with pytest.raises(octcadx.UserError, match="has seen"):
        octcadx.evaluate(study, octcadx.import_model(study, tmp_path / "model.octmodel").name)


@pytest.mark.slow
def test_shuffled_labels_score_at_chance(patch_study, tmp_path):
    """A patient's patches are near copies with one label, so any leak would score far higher."""
    rng, rows = np.random.default_rng(0), ["path,patient,label"]
    for patient, label in enumerate(rng.permutation(["MI", "CC"] * 75)):
        look = np.kron(rng.uniform(40, 210, (4, 4)), np.ones((16, 16)))
        for n in range(2):
            pixels = (look + rng.normal(0, 4, look.shape)).astype(np.uint8)
            Image.fromarray(pixels).save(tmp_path / f"{patient}-{n}.png")
            rows.append(f"{patient}-{n}.png,{patient},{label}")
    octcadx.import_table(patch_study, write_table(tmp_path, *rows))
    model = octcadx.finetune(patch_study, recipe="quick", size=64)
    low, high = octcadx.evaluate(patch_study)["patch"]["bootstrap"]["auc"]
    assert low < 0.5 < high < 0.85
    training = [scan for scan in patch_study.scans.all() if model.card.seen.was_trained_on(scan)][
        :40
    ]
    risks = [
        one.risk.item() for one in octcadx.score(patch_study, [scan.path for scan in training])
    ]
    has_lesion = [patch_study.labels.of(scan.id)[0].answer == "CC" for scan in training]
    assert np.mean((np.array(risks) > 0.5) == has_lesion) > 0.9  # it could have learnt a leak


@pytest.fixture(scope="module")
def anonymised(trained_once, tmp_path_factory):
    """A study with secrets in every field, its anonymous export, and the pseudonyms' patients."""
    tmp_path = tmp_path_factory.mktemp("anonymised")
    study = octcadx.Study(shutil.copytree(trained_once.folder, tmp_path / "study"), "DoctorSecret")
    secret = tmp_path / "WardSecret" / device_name("NameSecret", 7)
    secret.parent.mkdir()
    tifffile.imwrite(secret, noise(0), description="HeaderSecret 2026-11-30", metadata=None)
    row = f"{secret},NameSecret,HospitalSecret,2026-11-30,train"
    (added,) = octcadx.import_table(
        study, write_table(tmp_path, "path,patient,site,date,split", row)
    ).scans
    study.masks.assign(added, {1: np.ones((24, 32), np.uint8)})
    octcadx.enter_pathology(study, octcadx.find_exam(study, "NameSecret"), 7, "CC")
    octcadx.enter_pathology(study, octcadx.find_exam(study, "NameSecret"), 1, "LSIL")
    octcadx.export_anonymous(study, tmp_path / "first", tmp_path / "key.csv")
    shutil.move(tmp_path / "first", out := tmp_path / "out")
    key = {row["\ufeffpseudonym"]: row["patient"] for row in rows_of(tmp_path / "key.csv")}
    return study, out, key


def test_an_anonymous_export_has_no_trace_of_anyone(anonymised):
    _, out, _ = anonymised
    words = "Secret", "2026-11", str(date.today()), "M0011", str(out.parent), "circle"
    for file in (file for file in out.rglob("*") if file.is_file()):
        content = file.read_bytes() + file.name.encode()
        assert [word for word in words if word.encode() in content] == [], file


def test_an_anonymous_export_stores_labels_in_an_order_that_names_no_one(anonymised):
    rows = octcadx.Study(anonymised[1]).database.rows("SELECT scan FROM answers ORDER BY id")
    assert rows == sorted(rows)


def test_an_anonymous_export_has_all_the_data(anonymised):
    study, out, key = anonymised
    shared = octcadx.Study(out)

    def contents(one, name):
        return {
            s.digest: (name(s.patient), s.split, s.clock, s.pathology, list(one.masks.of(s.id)))
            for s in one.scans.all()
        }, {(one.scans.get(label.scan).digest, *label[1:3]) for label in one.labels.all()}

    assert contents(shared, key.get) == contents(study, str)
    assert shared.database.rows("SELECT clock, diagnosis FROM biopsies") == [(1, "LSIL"), (7, "CC")]
    volume = shared.scans.read(shared.scans.with_digest(study.scans.get(1).digest))
    assert (volume.pixel_size, volume.synthetic) == ((2.5, 2.5), True)
