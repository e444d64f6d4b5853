"""A new study from another's scans and what people have said of them, with no history or model."""

from collections import defaultdict
from collections.abc import Container, Sequence
from datetime import date
from pathlib import Path

from octcadx.study.entries import Claim, Entry, write_entries
from octcadx.study.labels import Answer, write_answers
from octcadx.study.masks import write_masks
from octcadx.study.scans import Scan
from octcadx.study.study import Study


def copy_study(
    source: Study, folder: Path, scans: Sequence[Scan], untaught: Container[int] = ()
) -> Study:
    """Each of `scans` is the source's of that number, with whatever is to differ in the copy.

    Those `untaught` come without labels, masks or pathology.
    """
    # Names are no longer to be guessed from: the scans say whose they are.
    Study.create(folder, source.settings.model_copy(update={"name_patterns": ()}))
    copy, prints = Study(folder, "anonymous"), defaultdict(list)
    for one, scan_id in source.database.rows("SELECT print, scan FROM prints"):
        prints[scan_id].append(one)
    entries = [_entry(scan, prints[scan.id]) for scan in scans]
    copies = dict(zip(scans, write_entries(copy, entries)[0], strict=True))
    taught = {scan.id: number for scan, number in copies.items() if scan.id not in untaught}
    labels = [label for label in source.labels.all() if label.scan in taught]
    unplaced = dict(source.database.rows("SELECT exam, diagnosis FROM biopsies WHERE clock = 0"))

    with copy.database.transaction() as sql:
        action = copy.database.record(sql, "label")
        write_answers(sql, action, [Answer(taught[x.scan], x.window, x.answer) for x in labels])
        for scan_id, frames in source.masks.index().items():
            if scan_id in taught:
                write_masks(sql, action, taught[scan_id], source.masks.packed(frames))
        for scan in (scan for scan in scans if scan.id in taught):
            if scan.pathology:
                row = taught[scan.id], scan.pathology, action
                sql.execute("INSERT INTO pathology VALUES (?, ?, ?)", row)
            if hers := unplaced.get(scan.exam):
                query = (
                    "INSERT OR IGNORE INTO biopsies SELECT exam, 0, ?, ? FROM scans WHERE id = ?"
                )
                sql.execute(query, (hers, action, taught[scan.id]))
    return copy


def _entry(scan: Scan, prints: list[int]) -> Entry:
    day = date.fromisoformat(scan.day) if scan.day else None
    claim = Claim(scan.path, "", scan.patient, None, scan.clock, scan.site, scan.split, day)
    return Entry(claim, scan.digest, (scan.frames, 0, 0), scan.synthetic, scan.taken, tuple(prints))
