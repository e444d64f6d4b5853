"""People's patch labels, with their history, undo and redo. Predictions never come here."""

import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from octcadx.imaging.grid import PatchWindow
from octcadx.study.database import Database
from octcadx.study.history import ActionKind
from octcadx.study.settings import Settings

LabelSource = Literal["given", "accepted", "confirmed"]
"""Given outright, accepted as a suggestion or in a gallery, or given again at a second look."""

_PLACE = "scan = ? AND frame = ? AND x = ? AND width = ?"
# An import's answers belong to the actions that follow it, one for each author and time.
_PARTS = "coalesce(json_extract(detail, '$.parts'), 0)"
_IN_FORCE = "labels JOIN answers a ON a.id = labels.answer AND a.answer IS NOT NULL"
_SELECT = f"""
    SELECT a.scan, a.frame, a.y, a.x, a.height, a.width, a.answer, author, time,
        CASE WHEN kind IN ('accepted', 'confirmed') THEN kind ELSE 'given' END, action
    FROM {_IN_FORCE} JOIN history ON history.id = action
"""


class Label(NamedTuple):
    scan: int
    window: PatchWindow
    answer: str
    author: str
    time: str
    how: LabelSource
    action: int
    """Its gesture's or import's number in the history."""


class LabelChange(NamedTuple):
    scan: int
    window: PatchWindow
    answer: str | None


class LabelRepository:
    def __init__(self, database: Database, settings: Settings) -> None:
        self._database = database
        self._settings = settings

    def all(self) -> list[Label]:
        return self._select(f"{_SELECT} ORDER BY labels.scan, labels.frame, labels.x")

    def of(self, scan: int) -> list[Label]:
        return self._select(f"{_SELECT} WHERE labels.scan = ?", scan)

    def counts(self) -> dict[int, Counter[str]]:
        """Each labelled scan's answers, counted without reading them one by one."""
        query = f"SELECT labels.scan, a.answer, count(*) FROM {_IN_FORCE} GROUP BY 1, 2"
        counts: dict[int, Counter[str]] = defaultdict(Counter)
        for scan, answer, count in self._database.rows(query):
            counts[scan][answer] = count
        return dict(counts)

    def scans_changed_since(self, action: int) -> list[int]:
        query = f"""SELECT DISTINCT scan FROM (
            SELECT coalesce(json_extract(detail, '$.action'), id) AS first, {_PARTS} AS parts
            FROM history WHERE id > ?
        ) CROSS JOIN answers ON action BETWEEN first AND first + parts"""
        return [scan for (scan,) in self._database.rows(query, action)]

    def give(self, scan: int, windows: Sequence[PatchWindow], answer: str | None) -> None:
        """Label windows, or clear them with None, as one gesture that one undo takes back."""
        self.give_many([LabelChange(scan, window, answer) for window in windows])

    def give_many(self, answers: Sequence[LabelChange], how: LabelSource = "given") -> int:
        """One gesture over any scans. Returns how many labels it changed."""
        typed = {one.answer for one in answers}
        spelt = {
            name: None if name is None else self._settings.answer_named(name) for name in typed
        }
        answers = [one._replace(answer=spelt[one.answer]) for one in answers]
        with self._database.transaction() as sql:
            action = self._database.record(sql, history_kind(how))
            if changed := write_answers(sql, action, answers, how):
                make_undoable(sql, action, self._database.author)
        return changed

    def undo(self) -> list[tuple[int, PatchWindow]]:
        """Take back this author's last gesture. Returns the scan and window of each answer."""
        return self._step(undo=True)

    def redo(self) -> list[tuple[int, PatchWindow]]:
        return self._step(undo=False)

    def _step(self, undo: bool) -> list[tuple[int, PatchWindow]]:
        query = f"SELECT {'max' if undo else 'min'}(action) FROM undo_stack"
        with self._database.transaction() as sql:
            (action,) = sql.execute(
                f"{query} WHERE author = ? AND undone = ?", (self._database.author, not undo)
            ).fetchone()
            if action is None:
                return []
            (parts,) = sql.execute(
                f"SELECT {_PARTS} FROM history WHERE id = ?", (action,)
            ).fetchone()
            self._database.record(
                sql, ActionKind.UNDO if undo else ActionKind.REDO, action=action, parts=parts
            )
            sql.execute("UPDATE undo_stack SET undone = ? WHERE action = ?", (undo, action))
            changes = sql.execute(
                "SELECT id, replaced, scan, frame, y, x, height, width FROM answers "
                "WHERE action BETWEEN ? AND ? ORDER BY id",
                (action, action + parts),
            ).fetchall()
            for given, replaced, scan, frame, _, left, _, width in changes:
                now, then = (given, replaced) if undo else (replaced, given)
                # An answer that someone else has given since then stays.
                sql.execute(
                    f"UPDATE labels SET answer = ? WHERE {_PLACE} AND answer IS ?",
                    (then, scan, frame, left, width, now),
                )
        return [(change[2], PatchWindow(*change[3:])) for change in changes]

    def _select(self, query: str, *values: object) -> list[Label]:
        rows = self._database.rows(query, *values)
        return [Label(row[0], PatchWindow(*row[1:6]), *row[6:]) for row in rows]


def make_undoable(sql: sqlite3.Connection, action: int, author: str) -> None:
    sql.execute("DELETE FROM undo_stack WHERE author = ? AND undone = 1", (author,))
    sql.execute("INSERT INTO undo_stack VALUES (?, ?, 0)", (action, author))


def history_kind(how: LabelSource) -> ActionKind:
    return ActionKind.LABEL if how == "given" else ActionKind(how)


def last_answer(sql: sqlite3.Connection, scan: int, window: PatchWindow) -> tuple[str | None, str]:
    """The answer in force and its time, which is empty if the patch never had one."""
    query = f"""SELECT answer, time FROM answers JOIN history ON history.id = action
        WHERE answers.id = (SELECT answer FROM labels WHERE {_PLACE})"""
    place = (scan, window.frame, window.left, window.width)
    return sql.execute(query, place).fetchone() or (None, "")


def write_answers(
    sql: sqlite3.Connection, action: int, answers: Iterable[LabelChange], how: LabelSource = "given"
) -> int:
    """Put answers in force, and return how many that was. An accepted one replaces no label."""
    changed = 0
    for scan, window, answer in answers:
        place = (scan, window.frame, window.left, window.width)
        replaced, was = sql.execute(
            f"SELECT id, answer FROM answers WHERE id = (SELECT answer FROM labels WHERE {_PLACE})",
            place,
        ).fetchone() or (None, None)
        if {"given": answer != was, "accepted": was is None, "confirmed": True}[how]:
            given = sql.execute(
                "INSERT INTO answers VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                (action, scan, *window, answer, replaced),
            ).lastrowid
            sql.execute("INSERT OR REPLACE INTO labels VALUES (?, ?, ?, ?, ?)", (*place, given))
            changed += 1
    return changed
