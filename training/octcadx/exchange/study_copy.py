"""Copies scans, labels, masks and pathology into a new study, without the history or models."""

from collections.abc import Container, Sequence
from datetime import date
from pathlib import Path

from more_itertools import map_reduce

from octcadx.exchange.import_entries import ImportEntry, ScanMetadata, write_entries
from octcadx.splits.leakage import linked_patients
from octcadx.study.frame_hashes import add_duplicate_pairs
from octcadx.study.history import ActionKind
from octcadx.study.labels import LabelChange, write_answers
from octcadx.study.masks import write_masks
from octcadx.study.pathology import biopsies_by_exam, copy_biopsies, write_scan_pathology
from octcadx.study.scan_edits import ensure_own_exam
from octcadx.study.scans import Scan
from octcadx.study.study import Study


def copy_study(
    source: Study, folder: Path, scans: Sequence[Scan], unlabelled: Container[int] = ()
) -> Study:
    """Make a new study of `scans`, which are the source's, with any changes that the copy needs.

    The scans whose IDs are in `unlabelled` come without labels, masks or pathology. Everything is
    written in the order of `scans`, because the source's own order would reveal pseudonyms.
    """
    # The scans name their patients, so the copy must not guess patients from file names.
    Study.create(folder, source.settings.model_copy(update={"name_patterns": ()}))
    copy, originals = Study(folder, "anonymous"), {scan.id: scan for scan in source.scans.all()}
    copy.database.keeps_backups = False  # a backup would keep what the caller goes on to remove
    new_ids, _ = write_entries(copy, [_import_entry(source, scan) for scan in scans])
    copied = list(zip(scans, new_ids, strict=True))
    exams = map_reduce(copied, lambda pair: pair[0].exam, lambda pair: pair[1])
    labels = map_reduce(source.labels.all(), lambda label: label.scan)
    masks, biopsies = source.masks.index(), biopsies_by_exam(source.database)
    group_of = linked_patients(source, list(originals.values()))
    first_in_group: dict[str, tuple[str, int]] = {}

    with copy.database.transaction() as sql:
        # The biopsies get the earlier action, so that each scan's own pathology prevails.
        biopsy_action = copy.database.record(sql, ActionKind.ENTER_BIOPSY)
        action = copy.database.record(sql, ActionKind.LABEL)
        for exam, scan_ids in exams.items():
            if exam:  # the day alone does not tell two visits apart
                ensure_own_exam(sql, scan_ids)
        for scan, new_id in copied:
            patient = originals[scan.id].patient_or_digest
            first_patient, first_id = first_in_group.setdefault(
                group_of[patient], (patient, new_id)
            )
            if first_patient != patient:  # the file names that linked them are not copied
                add_duplicate_pairs(sql, new_id, [first_id])
            if scan.id in unlabelled:
                continue
            answers = [LabelChange(new_id, x.window, x.answer) for x in labels.get(scan.id, ())]
            write_answers(sql, action, answers)
            write_masks(sql, action, new_id, source.masks.packed(masks.get(scan.id, {})))
            if scan.pathology:
                write_scan_pathology(sql, action, new_id, scan.pathology)
            copy_biopsies(sql, biopsy_action, new_id, biopsies.get(scan.exam, ()))
    return copy


def _import_entry(source: Study, scan: Scan) -> ImportEntry:
    day = date.fromisoformat(scan.day) if scan.day else None
    return ImportEntry(
        ScanMetadata(scan.path, "", scan.patient, None, scan.clock, scan.site, scan.split, day),
        digest=scan.digest,
        shape=(scan.frames, 0, 0),
        synthetic=scan.synthetic,
        taken=scan.taken,
        frame_hashes=source.frame_hashes.of(scan),
        arrived=scan.arrived,
    )
