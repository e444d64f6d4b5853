"""The hashes and fingerprints of the study's frames, and the pairs of scans that share a frame.

A hash matches a frame whose pixels are unaltered. A fingerprint also matches it after a change of
contrast or size, or after JPEG compression.
"""

import json
import sqlite3
from collections.abc import Iterable
from itertools import compress
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from octcadx.imaging.fingerprints import (
    Fingerprints,
    fingerprints_of,
    from_bytes,
    same_frame,
    search_keys,
)
from octcadx.scans.volume import Volume
from octcadx.study.database import Database
from octcadx.study.history import ActionKind
from octcadx.study.scans import Scan

_CANDIDATES = """
    SELECT scan, fingerprint FROM fingerprints WHERE scan != ? AND id IN (
        SELECT fingerprint FROM json_each(?) AS sought
        CROSS JOIN fingerprint_keys AS filed ON filed.key = sought.value)
"""


class FrameHashes(NamedTuple):
    """The hashes and fingerprints of one scan's frames. A scan of format 4 may lack either."""

    hashes: tuple[int, ...] | None
    fingerprints: bytes | None

    @classmethod
    def of(cls, volume: Volume) -> Self:
        return cls(volume.frame_hashes, fingerprints_of(volume.frames).tobytes())


class FrameHashRepository:
    """Reads and stores the hashes and fingerprints by which duplicate frames are found."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def of(self, scan: Scan) -> FrameHashes:
        query = """SELECT fingerprint FROM scans LEFT JOIN fingerprints ON scan = scans.id
            WHERE scans.id = ? AND fingerprinted ORDER BY fingerprints.id"""
        rows = self._database.rows(query, scan.id)
        return FrameHashes(
            None if scan.frame_hashes is None else tuple(map(int, scan.frame_hashes.split())),
            b"".join(fingerprint or b"" for (fingerprint,) in rows) if rows else None,
        )

    def all_fingerprints(self) -> tuple[NDArray[np.int_], Fingerprints]:
        """Two parallel arrays: each frame's scan ID, and its fingerprint."""
        rows = self._database.rows("SELECT scan, fingerprint FROM fingerprints")
        scans = np.array([scan for scan, _ in rows], int)
        return scans, from_bytes(b"".join(fingerprint for _, fingerprint in rows))

    def duplicate_pairs(self) -> list[tuple[int, int]]:
        """The IDs of scans that have a frame in common. Each pair is listed in both orders."""
        return self._database.rows("SELECT scan, other FROM twins")

    def unhashed_scans(self) -> set[int]:
        """The IDs of the scans that lack hashes or fingerprints."""
        query = "SELECT id FROM scans WHERE NOT fingerprinted OR frame_prints IS NULL"
        return {scan for (scan,) in self._database.rows(query)}

    def store(self, scans: Iterable[tuple[int, FrameHashes]]) -> None:
        """Store the hashes of these scans in one transaction."""
        count_pairs = "SELECT count(*) FROM twins"
        with self._database.transaction() as sql:
            before = sql.execute(count_pairs).fetchone()
            for scan, hashes in scans:
                write_frame_hashes(sql, scan, hashes)
            # A new pair changes what may be trained on, so the history must show it.
            if sql.execute(count_pairs).fetchone() != before:
                self._database.record(sql, ActionKind.FIND_DUPLICATES)


def write_frame_hashes(sql: sqlite3.Connection, scan: int, frames: FrameHashes) -> None:
    """Store a scan's hashes, and pair the scan with every scan that has one of its frames."""
    duplicates = set[int]()
    if frames.hashes is not None:
        duplicates |= _add_hashes(sql, scan, frames.hashes)
    if frames.fingerprints is not None:
        duplicates |= _add_fingerprints(sql, scan, from_bytes(frames.fingerprints))
    add_duplicate_pairs(sql, scan, duplicates)


def add_duplicate_pairs(sql: sqlite3.Connection, scan: int, others: Iterable[int]) -> None:
    pairs = [pair for other in others for pair in ((scan, other), (other, scan))]
    sql.executemany("INSERT OR IGNORE INTO twins VALUES (?, ?)", pairs)


def _add_hashes(sql: sqlite3.Connection, scan: int, hashes: tuple[int, ...]) -> set[int]:
    """Store the hashes, and return the other scans that have one of them."""
    rows = [(frame_hash, scan) for frame_hash in hashes]
    sql.executemany("INSERT OR IGNORE INTO prints VALUES (?, ?)", rows)
    joined = " ".join(map(str, hashes))
    sql.execute("UPDATE scans SET frame_prints = ? WHERE id = ?", (joined, scan))
    query = "SELECT scan FROM prints WHERE print = ? AND scan != ?"
    return {other for row in rows for (other,) in sql.execute(query, row)}


def _add_fingerprints(sql: sqlite3.Connection, scan: int, fingerprints: Fingerprints) -> set[int]:
    """Store the fingerprints if the scan has none, and return the other scans that match them."""
    first_time = "UPDATE scans SET fingerprinted = 1 WHERE id = ? AND NOT fingerprinted"
    duplicates = set[int]()
    for fingerprint in fingerprints if sql.execute(first_time, (scan,)).rowcount else ():
        index_keys, query_keys = search_keys(fingerprint)
        candidates = sql.execute(_CANDIDATES, (scan, json.dumps(query_keys))).fetchall()
        matches = same_frame(fingerprint, from_bytes(b"".join(stored for _, stored in candidates)))
        duplicates.update(other for other, _ in compress(candidates, matches))
        row = scan, fingerprint.tobytes()
        added = sql.execute("INSERT INTO fingerprints VALUES (NULL, ?, ?)", row).lastrowid
        keys = [(key, added) for key in index_keys]
        sql.executemany("INSERT INTO fingerprint_keys VALUES (?, ?)", keys)
    return duplicates
