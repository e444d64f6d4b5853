"""The same pixels under two names or two patients."""

import sqlite3
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from octcadx.errors import UserError
from octcadx.language import tr
from octcadx.progress import Progress, silent, tracked
from octcadx.scans.volume import Volume
from octcadx.study.scans import Scan

if TYPE_CHECKING:
    from octcadx.study.study import Study


Prints = tuple[int, ...]
"""What a scan's frames are recognised by."""


@dataclass(frozen=True)
class Duplicate:
    paths: list[Path]
    patients: list[str | None]
    whole: bool
    """They are one scan. If not, they are two that have a frame in common."""


def prints_of(volume: Volume) -> Prints:
    return volume.prints


def stored_prints(study: "Study", scan: Scan) -> Prints:
    return tuple(map(int, (scan.prints or "").split()))


def note_prints(sql: sqlite3.Connection, scan: int, prints: Prints) -> None:
    rows = [(one, scan) for one in prints]
    shared = "SELECT scan FROM prints WHERE print = ? AND scan != ?"
    twins = {other for row in rows for (other,) in sql.execute(shared, row)}
    pairs = [pair for other in twins for pair in ((scan, other), (other, scan))]
    sql.executemany("INSERT OR IGNORE INTO twins VALUES (?, ?)", pairs)
    sql.executemany("INSERT OR IGNORE INTO prints VALUES (?, ?)", rows)
    listed = " ".join(str(one) for one, _ in rows)
    sql.execute("UPDATE scans SET frame_prints = ? WHERE id = ?", (listed, scan))


def places_of(study: "Study") -> dict[int, list[Path]]:
    """Of the scans that have been seen in several."""
    query = """SELECT scan, path FROM locations
        WHERE scan IN (SELECT scan FROM locations GROUP BY scan HAVING count(*) > 1)"""
    places = defaultdict(list)
    for scan, path in study.database.rows(query):
        places[scan].append(study.folder / path)
    return dict(places)


def twins_of(study: "Study") -> list[tuple[int, int]]:
    return study.database.rows("SELECT scan, other FROM twins")


def find_duplicates(study: "Study", progress: Progress = silent) -> list[Duplicate]:
    """It first reads any scan whose frames the study has not yet noted."""
    scans = {scan.id: scan for scan in study.scans.all()}
    unread = [scan for scan in scans.values() if scan.prints is None]
    for scan in tracked(unread, tr("Reading scans"), progress) if unread else ():
        with suppress(UserError), study.database.transaction() as sql:
            note_prints(sql, scan.id, study.scans.read(scan).prints)
    found = [
        Duplicate(paths, [scans[scan].patient], whole=True)
        for scan, paths in places_of(study).items()
        if len({path.name for path in paths}) > 1
    ]
    pairs = ((scans[one], scans[other]) for one, other in twins_of(study) if one < other)
    return found + [Duplicate([a.path, b.path], [a.patient, b.patient], False) for a, b in pairs]
