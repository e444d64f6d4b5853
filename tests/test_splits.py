"""Patients keep their splits, and no test patient is trained on."""

from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from octcadx import FinetuneConfig, Settings, Study, UserError, import_scans, import_table
from octcadx.imaging.grid import PatchWindow
from octcadx.splits.leakage import patient_groups
from octcadx.splits.training_set import (
    class_counts,
    locked_training_set,
    training_set,
)
from octcadx.splits.validation import validation_scans
from support import device_name, write_scan, write_table

patches = st.tuples(st.integers(0, 20), st.sampled_from("pP"), st.sampled_from(["MI", "CY", "CC"]))


def add(study, rows):
    """Import a new patch for each (patient, label, split)."""
    start, lines = len(study.scans.all()), ["path,patient,label,split"]
    for seed, row in enumerate(rows, start):
        lines.append(",".join([write_scan(study.folder / f"{seed}.png", seed).name, *row]))
    import_table(study, write_table(study.folder, *lines))


def splits(study):
    return {(scan.patient.casefold(), scan.split) for scan in study.scans.all()}


@pytest.mark.slow
@settings(max_examples=20)
@given(st.lists(st.lists(patches, min_size=5, max_size=25), min_size=2, max_size=3))
def test_a_patient_keeps_one_split_as_the_study_grows_and_training_never_has_a_test_patient(
    batches,
):
    with TemporaryDirectory() as folder:
        study, before = Study.create(Path(folder), Settings(ready_cut=True)), set()
        for batch in batches:
            add(study, [(f"{letter}{number}", label, "") for number, letter, label in batch])
            now = splits(study)
            assert before <= now
            assert len(dict(now)) == len(now)
            assert sum(split == "test" for _, split in now) == len(now) // 5
            trained = {scan.patient.casefold() for scan in training_set(study).labelled}
            assert trained == {patient for patient, split in now if split == "train"}
            before = now


def test_each_class_gets_its_share_of_test_patients(patch_study):
    add(patch_study, [(f"p{n}", "CC" if n % 6 == 0 else "MI", "") for n in range(30)])
    tested = {scan.id for scan in patch_study.scans.all() if scan.split == "test"}
    answers = [label.answer for label in patch_study.labels.all() if label.scan in tested]
    assert sorted(answers) == ["CC"] + ["MI"] * 5


def test_an_assigned_split_is_locked_by_the_first_run(patch_study):
    add(patch_study, [("a", "MI", ""), ("b", "CC", ""), ("c", "CC", "")])
    add(patch_study, [("c", "CC", "test")])
    locked_training_set(patch_study, patch_study.runs.create(FinetuneConfig()), "patches")
    with pytest.raises(UserError, match="already a train patient"):
        add(patch_study, [("B", "CC", "test")])
    assert splits(patch_study) == {("a", "train"), ("b", "train"), ("c", "test")}


def test_a_scan_with_no_patient_is_not_trained_on_beside_test_patients(patch_study):
    add(patch_study, [("", "MI", ""), ("a", "CC", "train")])
    assert len(training_set(patch_study).labelled) == 2
    add(patch_study, [("b", "CC", "test")])
    chosen = training_set(patch_study)
    assert ([scan.patient for scan in chosen.labelled], chosen.excluded) == (["a"], 1)


def test_a_scan_named_like_a_test_patients_is_not_trained_on_under_another_id(study, tmp_path):
    first, second = (write_scan(tmp_path / device_name("M1_P456", n), n) for n in (3, 4))
    import_table(study, write_table(tmp_path, "path,patient,split", f"{first.name},P456,test"))
    (scan,) = import_scans(study, str(second)).scans
    study.labels.assign(scan, [PatchWindow(0, 0, 0, 24, 32)], "CC")
    assert (training_set(study).labelled, training_set(study).excluded) == ({}, 1)
    study.scans.correct(scan, "someone else", 4)
    assert len(training_set(study).labelled) == 1


def test_a_scan_taken_from_a_test_patient_is_never_trained_on(patch_study):
    add(patch_study, [("a", "CC", "train"), ("b", "MI", "test")])
    assert patch_study.scans.correct(2, "a", None).split == "train"
    assert [scan.id for scan in training_set(patch_study).labelled] == [1]


def test_validation_takes_whole_patients_and_leaves_every_class_to_train_on(patch_study):
    rows = [(f"p{n % 40}", ("MI", "CC", "CY")[n % 3], "train") for n in range(120)]
    add(patch_study, [*rows, ("p0", "EP", "train")])
    labelled = training_set(patch_study).labelled
    validation = validation_scans(patch_study.settings, labelled, patient_groups(patch_study))
    training = labelled.keys() - validation
    assert 12 <= len(validation) <= 21
    assert not {scan.patient for scan in validation} & {scan.patient for scan in training}
    assert set(class_counts(labelled[scan] for scan in training)) == {"MI", "CC", "CY", "EP"}
