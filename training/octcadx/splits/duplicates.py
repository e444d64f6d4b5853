"""The same frames under two names or two patients, as they are or altered."""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from more_itertools import chunked
from numpy.typing import NDArray

from octcadx.errors import UserError
from octcadx.imaging.fingerprints import (
    Fingerprints,
    fingerprints_of,
    from_bytes,
    same_frame,
    search_keys,
)
from octcadx.language import tr
from octcadx.progress import ProgressCallback, no_progress, track_progress
from octcadx.scans.volume import Volume
from octcadx.study.history import ActionKind
from octcadx.study.scans import Scan

if TYPE_CHECKING:
    from octcadx.study.study import Study

_SCANS_IN_A_TRANSACTION = 200
_CANDIDATES = """
    SELECT scan, fingerprint FROM fingerprints WHERE scan != ? AND id IN (
        SELECT fingerprint FROM json_each(?) AS sought
        CROSS JOIN fingerprint_keys AS filed ON filed.key = sought.value)
"""


class FrameHashes(NamedTuple):
    """What a scan's frames are recognised by. None is what an earlier format did not note."""

    hashes: tuple[int, ...] | None
    """Exact ones, which models' cards hold."""
    fingerprints: bytes | None


@dataclass(frozen=True)
class Duplicate:
    paths: list[Path]
    patients: list[str | None]
    whole: bool
    """They are one scan. If not, they are two that have a frame in common."""


def frame_hashes(volume: Volume) -> FrameHashes:
    return FrameHashes(volume.prints, fingerprints_of(volume.frames).tobytes())


def stored_frame_hashes(study: Study, scan: Scan) -> FrameHashes:
    query = """SELECT fingerprint FROM scans LEFT JOIN fingerprints ON scan = scans.id
        WHERE scans.id = ? AND fingerprinted ORDER BY fingerprints.id"""
    rows = study.database.rows(query, scan.id)
    return FrameHashes(
        None if scan.prints is None else tuple(map(int, scan.prints.split())),
        b"".join(one or b"" for (one,) in rows) if rows else None,
    )


def store_frame_hashes(sql: sqlite3.Connection, scan: int, prints: FrameHashes) -> None:
    """Store them, and pair the scan with each that has one of its frames."""
    twins = set[int]()
    if prints.hashes is not None:
        twins |= _note_hashes(sql, scan, prints.hashes)
    if prints.fingerprints is not None:
        twins |= _note_fingerprints(sql, scan, from_bytes(prints.fingerprints))
    pairs = [pair for other in twins for pair in ((scan, other), (other, scan))]
    sql.executemany("INSERT OR IGNORE INTO twins VALUES (?, ?)", pairs)


def _note_hashes(sql: sqlite3.Connection, scan: int, hashes: tuple[int, ...]) -> set[int]:
    rows = [(one, scan) for one in hashes]
    sql.executemany("INSERT OR IGNORE INTO prints VALUES (?, ?)", rows)
    listed = " ".join(map(str, hashes))
    sql.execute("UPDATE scans SET frame_prints = ? WHERE id = ?", (listed, scan))
    shared = "SELECT scan FROM prints WHERE print = ? AND scan != ?"
    return {other for row in rows for (other,) in sql.execute(shared, row)}


def _note_fingerprints(sql: sqlite3.Connection, scan: int, fingerprints: Fingerprints) -> set[int]:
    first_time = "UPDATE scans SET fingerprinted = 1 WHERE id = ? AND NOT fingerprinted"
    twins = set[int]()
    for one in fingerprints if sql.execute(first_time, (scan,)).rowcount else ():
        filed, sought = search_keys(one)
        found = sql.execute(_CANDIDATES, (scan, json.dumps(sought))).fetchall()
        same = same_frame(one, from_bytes(b"".join(stored for _, stored in found)))
        twins.update(other for other, _ in compress(found, same))
        added = sql.execute("INSERT INTO fingerprints VALUES (NULL, ?, ?)", (scan, one.tobytes()))
        rows = [(key, added.lastrowid) for key in filed]
        sql.executemany("INSERT INTO fingerprint_keys VALUES (?, ?)", rows)
    return twins


def store_missing_frame_hashes(study: Study, progress: ProgressCallback = no_progress) -> None:
    """Read the scans that an earlier format imported. An unreadable one is tried next time."""
    query = "SELECT id FROM scans WHERE NOT fingerprinted OR frame_prints IS NULL"
    if not (unread := {number for (number,) in study.database.rows(query)}):
        return
    scans = [scan for scan in study.scans.all() if scan.id in unread]
    read = _read_prints(study, track_progress(scans, tr("Reading scans"), progress))
    for some in chunked(read, _SCANS_IN_A_TRANSACTION):
        with study.database.transaction() as sql:
            before = sql.execute("SELECT count(*) FROM twins").fetchone()
            for scan, prints in some:
                store_frame_hashes(sql, scan, prints)
            if sql.execute("SELECT count(*) FROM twins").fetchone() != before:
                study.database.record(
                    sql, ActionKind.FIND_DUPLICATES
                )  # what may be trained on has changed


def _read_prints(study: Study, scans: Iterable[Scan]) -> Iterator[tuple[int, FrameHashes]]:
    for scan in scans:
        try:
            volume = study.scans.read(scan)
        except UserError:
            continue
        yield scan.id, frame_hashes(volume)


def all_fingerprints(study: Study) -> tuple[NDArray[np.int_], Fingerprints]:
    """Each frame's scan, and its fingerprint."""
    rows = study.database.rows("SELECT scan, fingerprint FROM fingerprints")
    return np.array([scan for scan, _ in rows], int), from_bytes(b"".join(one for _, one in rows))


def places_of(study: Study) -> dict[int, list[Path]]:
    """Of the scans that have been seen in several."""
    query = """SELECT scan, path FROM locations
        WHERE scan IN (SELECT scan FROM locations GROUP BY scan HAVING count(*) > 1)"""
    places = defaultdict(list)
    for scan, path in study.database.rows(query):
        places[scan].append(study.folder / path)
    return dict(places)


def duplicate_pairs(study: Study) -> list[tuple[int, int]]:
    return study.database.rows("SELECT scan, other FROM twins")


def find_duplicates(study: Study, progress: ProgressCallback = no_progress) -> list[Duplicate]:
    """It first reads any scan whose frames the study has not yet noted."""
    store_missing_frame_hashes(study, progress)
    scans = {scan.id: scan for scan in study.scans.all()}
    found = [
        Duplicate(paths, [scans[scan].patient], whole=True)
        for scan, paths in places_of(study).items()
        if len({path.name for path in paths}) > 1
    ]
    pairs = ((scans[one], scans[other]) for one, other in duplicate_pairs(study) if one < other)
    return found + [Duplicate([a.path, b.path], [a.patient, b.patient], False) for a, b in pairs]
