"""The watched folder, and the files that have been imported from it.

Paths here are in their stored form, which is relative if they lie inside the study's folder.
"""

import sqlite3
from datetime import UTC, datetime
from typing import NamedTuple

from octcadx.study.database import Database, timestamp


class FileStamp(NamedTuple):
    """A value that changes whenever a file does, or any file of a folder."""

    size: int
    modified: int
    changed: int
    """The system's own time of the change, which a device cannot set."""


class ImportedFile(NamedTuple):
    """A file or a folder of frames, as it was when it was imported."""

    stamp: FileStamp
    frames: int


def read_folder(database: Database) -> str | None:
    return next((folder for (folder,) in database.rows("SELECT folder FROM watched")), None)


def write_folder(sql: sqlite3.Connection, folder: str | None) -> None:
    sql.execute("DELETE FROM watched")
    if folder is not None:
        sql.execute("INSERT INTO watched VALUES (?)", (folder,))


def imported_files(database: Database) -> dict[str, ImportedFile]:
    """Every file that has been imported from the folder, by its path."""
    query = "SELECT path, frames, size, modified, changed FROM arrivals JOIN scans ON scan = id"
    rows = database.rows(query)
    return {path: ImportedFile(FileStamp(*stamp), frames) for path, frames, *stamp in rows}


def scan_from(database: Database, path: str) -> int | None:
    """The scan that was last imported from this path."""
    rows = database.rows("SELECT scan FROM arrivals WHERE path = ?", path)
    return next((scan for (scan,) in rows), None)


def newest_frame_count(database: Database) -> int | None:
    """How many frames the newest scan from the folder has."""
    query = "SELECT frames FROM arrivals JOIN scans ON scan = id ORDER BY id DESC LIMIT 1"
    return next((frames for (frames,) in database.rows(query)), None)


def write_arrival(sql: sqlite3.Connection, path: str, stamp: FileStamp, scan: int) -> None:
    """Record an import. A file that gives the same scan again keeps its time of arrival."""
    sql.execute(
        """INSERT INTO arrivals (path, size, modified, changed, scan, time)
        VALUES (?1, ?2, ?3, ?4, ?5, ?6) ON CONFLICT (path) DO UPDATE
        SET size = ?2, modified = ?3, changed = ?4, scan = ?5, time = iif(scan = ?5, time, ?6)""",
        (path, *stamp, scan, timestamp(datetime.now(UTC))),
    )
