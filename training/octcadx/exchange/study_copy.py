"""A new study from another's scans and what people have said of them, with no history or model."""

import sqlite3
from collections.abc import Container, Sequence
from datetime import date
from pathlib import Path

from more_itertools import map_reduce

from octcadx.exchange.import_entries import ImportEntry, ScanMetadata, write_entries
from octcadx.splits.duplicates import stored_frame_hashes
from octcadx.splits.leakage import linked_patients
from octcadx.study.exams.visits import split_off
from octcadx.study.history import ActionKind
from octcadx.study.labels import LabelChange, write_answers
from octcadx.study.masks import write_masks
from octcadx.study.scans import Scan
from octcadx.study.study import Study


def copy_study(
    source: Study, folder: Path, scans: Sequence[Scan], untaught: Container[int] = ()
) -> Study:
    """Each of `scans` is the source's of that number, with whatever is to differ in the copy.

    Those `untaught` come without labels, masks or pathology. All is written in the order of
    `scans`, since the source's own order would give pseudonyms away.
    """
    # Names are no longer to be guessed from: the scans say whose they are.
    Study.create(folder, source.settings.model_copy(update={"name_patterns": ()}))
    copy, originals = Study(folder, "anonymous"), {scan.id: scan for scan in source.scans.all()}
    copy.database.keeps_backups = False  # one would keep what the caller goes on to remove
    numbers = write_entries(copy, [_entry(source, scan) for scan in scans])[0]
    labels = map_reduce(source.labels.all(), lambda label: label.scan)
    query = "SELECT exam, clock, diagnosis FROM place_diagnoses ORDER BY clock"
    biopsies = map_reduce(source.database.rows(query), lambda row: row[0], lambda row: row[1:])
    masks, kin = source.masks.index(), linked_patients(source, list(originals.values()))
    first_of_kin: dict[str, tuple[str, int]] = {}

    with copy.database.transaction() as sql:
        earlier, action = (
            copy.database.record(sql, kind) for kind in (ActionKind.ENTER_BIOPSY, ActionKind.LABEL)
        )
        _restore_visits(sql, scans, numbers)
        for scan, number in zip(scans, numbers, strict=True):
            owner = originals[scan.id].owner
            relative, hers = first_of_kin.setdefault(kin[owner], (owner, number))
            if relative != owner:  # the file names that told of it are not copied
                pairs = (number, hers), (hers, number)
                sql.executemany("INSERT OR IGNORE INTO twins VALUES (?, ?)", pairs)
            if scan.id in untaught:
                continue
            answers = [LabelChange(number, x.window, x.answer) for x in labels.get(scan.id, ())]
            write_answers(sql, action, answers)
            write_masks(sql, action, number, source.masks.packed(masks.get(scan.id, {})))
            if scan.pathology:
                row = number, scan.pathology, action
                sql.execute("INSERT INTO pathology VALUES (?, ?, ?)", row)
            sql.executemany(
                "INSERT OR IGNORE INTO biopsies SELECT exam, ?, ?, ? FROM scans WHERE id = ?",
                [(*biopsy, earlier, number) for biopsy in biopsies.get(scan.exam, ())],
            )
    return copy


def _restore_visits(sql: sqlite3.Connection, scans: Sequence[Scan], numbers: list[int]) -> None:
    """A day does not tell two visits apart, so each of the source's exams gets one in the copy."""
    pairs = ((scan.exam, number) for scan, number in zip(scans, numbers, strict=True) if scan.exam)
    for hers in map_reduce(pairs, lambda pair: pair[0], lambda pair: pair[1]).values():
        (exam,) = sql.execute("SELECT exam FROM scans WHERE id = ?", hers[:1]).fetchone()
        filed = sql.execute("SELECT id FROM scans WHERE exam = ?", (exam,))
        if {scan for (scan,) in filed} != set(hers):
            split_off(sql, exam, hers)


def _entry(source: Study, scan: Scan) -> ImportEntry:
    day = date.fromisoformat(scan.day) if scan.day else None
    claim = ScanMetadata(scan.path, "", scan.patient, None, scan.clock, scan.site, scan.split, day)
    prints = stored_frame_hashes(source, scan)
    about = scan.digest, (scan.frames, 0, 0), scan.synthetic, scan.taken, prints
    return ImportEntry(claim, *about, arrived=scan.arrived)
