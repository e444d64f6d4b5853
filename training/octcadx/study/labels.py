"""People's patch labels, with their history, undo and redo. Predictions never come here."""

import sqlite3
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from octcadx.imaging.grid import Window
from octcadx.study.database import Database
from octcadx.study.settings import Settings

_PLACE = "scan = ? AND frame = ? AND x = ? AND width = ?"
_SELECT = """
    SELECT a.scan, a.frame, a.y, a.x, a.height, a.width, a.answer, author, time
    FROM labels JOIN answers a ON a.id = labels.answer JOIN history ON history.id = action
    WHERE a.answer IS NOT NULL
"""


class Label(NamedTuple):
    scan: int
    window: Window
    answer: str
    author: str
    time: str


class Answer(NamedTuple):
    scan: int
    window: Window
    answer: str | None


class Labels:
    def __init__(self, database: Database, settings: Settings) -> None:
        self._database = database
        self._settings = settings

    def all(self) -> list[Label]:
        return self._select(f"{_SELECT} ORDER BY labels.scan, labels.frame, labels.x")

    def of(self, scan: int) -> list[Label]:
        return self._select(f"{_SELECT} AND labels.scan = ?", scan)

    def give(self, scan: int, windows: Sequence[Window], answer: str | None) -> None:
        """Label windows, or clear them with None, as one gesture that one undo takes back."""
        answer = None if answer is None else self._settings.answer_named(answer)
        author = self._database.author
        with self._database.transaction() as sql:
            action = self._database.record(sql, "label")
            if write_answers(sql, action, (Answer(scan, window, answer) for window in windows)):
                sql.execute("DELETE FROM undo_stack WHERE author = ? AND undone = 1", (author,))
                sql.execute("INSERT INTO undo_stack VALUES (?, ?, 0)", (action, author))

    def undo(self) -> tuple[int, Window] | None:
        """Take back this author's last gesture. Returns its scan and first window."""
        return self._step(undo=True)

    def redo(self) -> tuple[int, Window] | None:
        return self._step(undo=False)

    def _step(self, undo: bool) -> tuple[int, Window] | None:
        query = f"SELECT {'max' if undo else 'min'}(action) FROM undo_stack"
        with self._database.transaction() as sql:
            (action,) = sql.execute(
                f"{query} WHERE author = ? AND undone = ?", (self._database.author, not undo)
            ).fetchone()
            if action is None:
                return None
            self._database.record(sql, "undo" if undo else "redo", action=action)
            sql.execute("UPDATE undo_stack SET undone = ? WHERE action = ?", (undo, action))
            changes = sql.execute(
                "SELECT id, replaced, scan, frame, y, x, height, width FROM answers "
                "WHERE action = ? ORDER BY id",
                (action,),
            ).fetchall()
            for given, replaced, scan, frame, _, left, _, width in changes:
                now, then = (given, replaced) if undo else (replaced, given)
                # An answer that someone else has given since then stays.
                sql.execute(
                    f"UPDATE labels SET answer = ? WHERE {_PLACE} AND answer IS ?",
                    (then, scan, frame, left, width, now),
                )
        return changes[0][2], Window(*changes[0][3:])

    def _select(self, query: str, *values: object) -> list[Label]:
        rows = self._database.rows(query, *values)
        return [Label(row[0], Window(*row[1:6]), *row[6:]) for row in rows]


def write_answers(sql: sqlite3.Connection, action: int, answers: Iterable[Answer]) -> int:
    """Put answers in force, and return how many labels that changed."""
    changed = 0
    for scan, window, answer in answers:
        place = (scan, window.frame, window.left, window.width)
        replaced, was = sql.execute(
            f"SELECT id, answer FROM answers WHERE id = (SELECT answer FROM labels WHERE {_PLACE})",
            place,
        ).fetchone() or (None, None)
        if answer != was:
            given = sql.execute(
                "INSERT INTO answers VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                (action, scan, *window, answer, replaced),
            ).lastrowid
            sql.execute("INSERT OR REPLACE INTO labels VALUES (?, ?, ?, ?, ?)", (*place, given))
            changed += 1
    return changed
