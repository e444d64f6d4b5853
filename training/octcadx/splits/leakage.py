"""Checks that no test patient's data reaches a model."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from octcadx.errors import UserError
from octcadx.language import tr, tr_noop
from octcadx.scans.names import parse_scan_name
from octcadx.splits.duplicates import store_missing_frame_hashes
from octcadx.splits.exposure import exposure_of, with_signs
from octcadx.study.history import ActionKind
from octcadx.study.models import Model
from octcadx.study.patients import lock_all_patients, patient_key
from octcadx.study.provenance import DataProvenance
from octcadx.study.scans import Scan
from octcadx.study.study import Study

PatientGroups = Mapping[int, str]
"""Each scan's group, by scan ID. Patients who share frames are in one group."""


def possible_test_scans(study: Study, scans: Sequence[Scan]) -> set[Scan]:
    """The scans outside the test split that may nevertheless belong to a test patient.

    Such a scan has no patient; or once belonged to a test patient; or its file name or header names
    the same patient as a test scan's, and no person has stated the patients of both; or its patient
    shares a frame with a test patient.
    """
    paths = study.scans.with_several_paths()

    def names(scan: Scan) -> set[str]:
        in_header = {patient_key(scan.header_patient)} if scan.header_patient else set()
        return _patients_in_names(study, paths.get(scan.id, [scan.path])) | in_header

    test_scans = [scan for scan in scans if scan.split == "test"]
    any_guessed = not all(scan.patient_stated for scan in scans)  # if not, file names do not matter
    test_names = {
        (n, scan.patient_stated) for scan in test_scans if any_guessed for n in names(scan)
    }

    def shares_name(scan: Scan) -> bool:
        stated = (False,) if scan.patient_stated else (False, True)
        return bool(test_names) and any(
            (name, flag) in test_names for name in names(scan) for flag in stated
        )

    group_of = _link_patients(study, scans, paths)
    test_groups = {group_of[scan.patient_or_digest] for scan in test_scans}
    return {
        scan
        for scan in scans
        if scan.split != "test"
        if scan.once_test
        or shares_name(scan)
        or (test_scans and scan.patient is None)
        or group_of[scan.patient_or_digest] in test_groups
    }


def patient_groups(study: Study) -> PatientGroups:
    """Group the study's scans. No validation set, fold or bootstrap sample may divide a group."""
    scans = study.scans.all()
    group_of = linked_patients(study, scans)
    return {scan.id: group_of[scan.patient_or_digest] for scan in scans}


def groups_trained_on(study: Study, provenance: DataProvenance, groups: PatientGroups) -> set[str]:
    """The groups that a model cannot be validated on, because it was trained on their labels."""
    scans = [scan for scan in study.scans.all() if scan.id in groups]
    exposure = exposure_of(study, provenance, scans)
    # A card of format 4 may list a patient but none of the scans. Assume that it trained on them.
    named = {groups[scan.id] for scan in scans if provenance.has_patient_id(scan)}
    known = {groups[scan.id] for scan in exposure.seen}
    return {groups[scan.id] for scan in exposure.trained_on} | (named - known)


def linked_patients(study: Study, scans: Sequence[Scan]) -> dict[str, str]:
    """Map each patient to one name for all the patients who share pixels and may be one person."""
    return _link_patients(study, scans, study.scans.with_several_paths())


def _link_patients(
    study: Study, scans: Sequence[Scan], paths: dict[int, list[Path]]
) -> dict[str, str]:
    patient_of = {scan.id: scan.patient_or_digest for scan in scans}
    by_key = (
        {patient_key(scan.patient): scan.patient_or_digest for scan in scans if scan.patient}
        if paths
        else {}
    )
    pairs = study.frame_hashes.duplicate_pairs()
    links = [(patient_of.get(first), patient_of.get(second)) for first, second in pairs]
    for scan in scans:
        if scan.id in paths and not scan.patient_stated:
            named = _patients_in_names(study, paths[scan.id])
            links += [(scan.patient_or_digest, by_key.get(key)) for key in named]
    groups = {patient: {patient} for patient in patient_of.values()}
    for first, second in links:
        if first and second and second not in groups[first]:
            joined = groups[first] | groups[second]
            groups |= dict.fromkeys(joined, joined)
    return {patient: min(group) for patient, group in groups.items()}


def _patients_in_names(study: Study, paths: Sequence[Path]) -> set[str]:
    """The keys of the patients that these file names suggest."""
    guesses = (parse_scan_name(path, study.settings.name_patterns).patient for path in paths)
    return {patient_key(name) for name in guesses if name}


def training_scans(study: Study, scans: Sequence[Scan]) -> list[Scan]:
    """The scans that certainly belong to no test patient."""
    possible_test = possible_test_scans(study, scans)
    return [scan for scan in scans if scan.split != "test" and scan not in possible_test]


def lock_splits(study: Study, action: ActionKind) -> None:
    """Lock every patient's split, and record the action that is about to rely on the splits."""
    store_missing_frame_hashes(study)
    with study.database.transaction() as sql:
        study.database.record(sql, action)
        lock_all_patients(sql)


def require_no_leakage(study: Study, model: Model, all_are_tested: bool = False) -> None:
    """Raise a `UserError` if the model has seen a scan that is, or may be, a test patient's.

    The model may belong to another study. With `all_are_tested`, every scan counts as a test scan.
    """
    store_missing_frame_hashes(study)
    scans, provenance = study.scans.all(), model.card.seen
    if (folder := model.folder.parents[1]) != study.folder:
        provenance = with_signs(Study(folder), provenance)
    possible_test, seen = (
        possible_test_scans(study, scans),
        exposure_of(study, provenance, scans).seen,
    )
    for scan in scans:
        is_tested = all_are_tested or scan.split == "test"
        if is_tested and (scan in seen or provenance.has_patient_id(scan)):
            message = tr_noop(
                "{path}: the model '{model}' has seen this scan, which belongs to test "
                "patient {patient}. Train a new model."
            )
        elif scan in possible_test and scan in seen:
            message = tr_noop(
                "{path}: the model '{model}' has seen this scan, which may belong to a test "
                "patient. Enter the patient ID for this scan, or train a new model."
            )
        else:
            continue
        raise UserError(tr(message, path=scan.path, model=model.name, patient=scan.patient))
