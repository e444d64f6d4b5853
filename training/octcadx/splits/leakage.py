"""Keeping test patients away from models."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from octcadx.errors import UserError
from octcadx.language import tr, tr_noop
from octcadx.scans.names import identify
from octcadx.splits.duplicates import duplicate_pairs, places_of, store_missing_frame_hashes
from octcadx.splits.exposure import exposure_of, with_signs
from octcadx.study.history import ActionKind
from octcadx.study.models import Model
from octcadx.study.patients import patient_key
from octcadx.study.provenance import DataProvenance
from octcadx.study.scans import Scan
from octcadx.study.study import Study

PatientGroups = Mapping[int, str]
"""By a scan's id, its group: its patient, with all who share frames with her."""


def doubtful_scans(study: Study, scans: Sequence[Scan]) -> set[Scan]:
    """Scans off the test side that may yet be a test patient's.

    Such a scan has no patient; or was once a test patient's; or its file's name or header has the
    same woman as a test scan's, and no person has said whose both are; or its patient shares a
    frame with a test patient.
    """
    places = places_of(study)

    def names(scan: Scan) -> set[str]:
        in_header = {patient_key(scan.header_patient)} if scan.header_patient else set()
        return _named(study, places.get(scan.id, [scan.path])) | in_header

    tested = [scan for scan in scans if scan.split == "test"]
    any_guessed = not all(scan.patient_stated for scan in scans)  # or names can tell nothing
    test_names = {(n, scan.patient_stated) for scan in tested if any_guessed for n in names(scan)}

    def shares_name(scan: Scan) -> bool:
        stated = (False,) if scan.patient_stated else (False, True)
        return bool(test_names) and any(
            (name, one) in test_names for name in names(scan) for one in stated
        )

    kin = _kin(study, scans, places)
    test_kin = {kin[scan.owner] for scan in tested}
    return {
        scan
        for scan in scans
        if scan.split != "test"
        if scan.once_test
        or shares_name(scan)
        or (tested and scan.patient is None)
        or kin[scan.owner] in test_kin
    }


def patient_groups(study: Study) -> PatientGroups:
    """No validation set, fold or bootstrap draw may divide one of these groups."""
    scans = study.scans.all()
    kin = linked_patients(study, scans)
    return {scan.id: kin[scan.owner] for scan in scans}


def groups_trained_on(study: Study, seen: DataProvenance, groups: PatientGroups) -> set[str]:
    """The groups that a model cannot be validated on, as it was trained on some of their labels."""
    scans = [scan for scan in study.scans.all() if scan.id in groups]
    exposure = exposure_of(study, seen, scans)
    # If an earlier format's card has her id and none of her scans, nothing says how it used her.
    named = {groups[scan.id] for scan in scans if seen.has_patient_id(scan)}
    known = {groups[scan.id] for scan in exposure.seen}
    return {groups[scan.id] for scan in exposure.fitted} | (named - known)


def linked_patients(study: Study, scans: Sequence[Scan]) -> dict[str, str]:
    """For each patient, one name for all who share pixels with her, and may be one woman."""
    return _kin(study, scans, places_of(study))


def _kin(study: Study, scans: Sequence[Scan], places: dict[int, list[Path]]) -> dict[str, str]:
    owners = {scan.id: scan.owner for scan in scans}
    by_key = (
        {patient_key(scan.patient): scan.owner for scan in scans if scan.patient} if places else {}
    )
    links = [(owners.get(one), owners.get(other)) for one, other in duplicate_pairs(study)]
    for scan in (scan for scan in scans if scan.id in places and not scan.patient_stated):
        links += [(scan.owner, by_key.get(name)) for name in _named(study, places[scan.id])]
    groups = {owner: {owner} for owner in owners.values()}
    for one, other in links:
        if one and other and other not in groups[one]:
            joined = groups[one] | groups[other]
            groups |= dict.fromkeys(joined, joined)
    return {owner: min(group) for owner, group in groups.items()}


def _named(study: Study, paths: Sequence[Path]) -> set[str]:
    guesses = (identify(path, study.settings.name_patterns).patient for path in paths)
    return {patient_key(name) for name in guesses if name}


def training_scans(study: Study, scans: Sequence[Scan]) -> list[Scan]:
    """Those that are surely no test patient's."""
    doubtful = doubtful_scans(study, scans)
    return [scan for scan in scans if scan.split != "test" and scan not in doubtful]


def lock_splits(study: Study, why: ActionKind) -> None:
    """Something is about to rely on them, so from now on no patient changes sides."""
    store_missing_frame_hashes(study)
    with study.database.transaction() as sql:
        study.database.record(sql, why)
        sql.execute("UPDATE patients SET settled = 1")


def refuse_leaks(study: Study, model: Model, all_are_tested: bool = False) -> None:
    """The model may be another study's."""
    store_missing_frame_hashes(study)
    scans, seen = study.scans.all(), model.card.seen
    if (folder := model.folder.parents[1]) != study.folder:
        seen = with_signs(Study(folder), seen)
    doubtful, met = doubtful_scans(study, scans), exposure_of(study, seen, scans).seen
    for scan in scans:
        if (all_are_tested or scan.split == "test") and (scan in met or seen.has_patient_id(scan)):
            words = tr_noop(
                "{path}: '{model}' has seen this scan, which is test patient {patient}'s. "
                "Train a new model."
            )
        elif scan in doubtful and scan in met:
            words = tr_noop(
                "{path}: '{model}' has seen this scan, which may be a test patient's. "
                "Say whose it is, or train a new model."
            )
        else:
            continue
        raise UserError(tr(words, path=scan.path, model=model.name, patient=scan.patient))
