"""Patch labels that people gave, with undo and redo. Predictions are never stored here."""

import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from octcadx.imaging.grid import PatchWindow
from octcadx.study.database import Database
from octcadx.study.history import ActionKind
from octcadx.study.settings import Settings

LabelSource = Literal["given", "accepted", "confirmed"]
"""How a label came about: given directly, accepted from a suggestion, or confirmed on review."""

ACTION_FOR_SOURCE: dict[LabelSource, ActionKind] = {
    "given": ActionKind.LABEL,
    "accepted": ActionKind.ACCEPT_SUGGESTION,
    "confirmed": ActionKind.CONFIRM_LABEL,
}

_SAME_PATCH = "scan = ? AND frame = ? AND x = ? AND width = ? AND y = ?"
# An import's answers belong to the actions that follow it, one for each author and time.
_PARTS = "coalesce(json_extract(detail, '$.parts'), 0)"
_CURRENT = "labels JOIN answers a ON a.id = labels.answer AND a.answer IS NOT NULL"
_SELECT = f"""
    SELECT a.scan, a.frame, a.y, a.x, a.height, a.width, a.answer, author, time,
        CASE kind WHEN '{ActionKind.ACCEPT_SUGGESTION}' THEN 'accepted'
            WHEN '{ActionKind.CONFIRM_LABEL}' THEN 'confirmed' ELSE 'given' END,
        action
    FROM {_CURRENT} JOIN history ON history.id = action
"""


class Label(NamedTuple):
    """A patch's current label, with who gave it, when and how."""

    scan: int
    window: PatchWindow
    answer: str
    author: str
    time: str
    how: LabelSource
    action: int
    """The number in the history of the action that gave the label."""


class LabelChange(NamedTuple):
    """A new label for a patch. An answer of None clears the label."""

    scan: int
    window: PatchWindow
    answer: str | None


class LabelRepository:
    """Reads and changes patch labels. Each author has an undo history of their own."""

    def __init__(self, database: Database, settings: Settings) -> None:
        self._database = database
        self._settings = settings

    def all(self) -> list[Label]:
        return self._select(f"{_SELECT} ORDER BY labels.scan, labels.frame, labels.x, labels.y")

    def of(self, scan: int) -> list[Label]:
        return self._select(f"{_SELECT} WHERE labels.scan = ?", scan)

    def counts(self) -> dict[int, Counter[str]]:
        """The number of labels with each answer, by scan ID. It is much faster than `all`."""
        query = f"SELECT labels.scan, a.answer, count(*) FROM {_CURRENT} GROUP BY 1, 2"
        counts: dict[int, Counter[str]] = defaultdict(Counter)
        for scan, answer, count in self._database.rows(query):
            counts[scan][answer] = count
        return dict(counts)

    def scans_changed_since(self, action: int) -> list[int]:
        """The IDs of the scans whose labels may have changed after the given action."""
        query = f"""SELECT DISTINCT scan FROM (
            SELECT coalesce(json_extract(detail, '$.action'), id) AS first, {_PARTS} AS parts
            FROM history WHERE id > ?
        ) CROSS JOIN answers ON action BETWEEN first AND first + parts"""
        return [scan for (scan,) in self._database.rows(query, action)]

    def assign(self, scan: int, windows: Sequence[PatchWindow], answer: str | None) -> None:
        """Label these windows, or clear them with None, as one action that can be undone."""
        self.assign_many([LabelChange(scan, window, answer) for window in windows])

    def assign_many(self, answers: Sequence[LabelChange], how: LabelSource = "given") -> int:
        """Change labels in any scans as one action, and return how many labels changed."""
        names = {change.answer for change in answers}
        spelling = {
            name: None if name is None else self._settings.answer_named(name) for name in names
        }
        answers = [change._replace(answer=spelling[change.answer]) for change in answers]
        with self._database.transaction() as sql:
            action = self._database.record(sql, ACTION_FOR_SOURCE[how])
            if changed := write_answers(sql, action, answers, how):
                make_undoable(sql, action, self._database.author)
        return changed

    def undo(self) -> list[tuple[int, PatchWindow]]:
        """Undo this author's last labelling action, and return each affected scan and window."""
        return self._undo_or_redo(undo=True)

    def redo(self) -> list[tuple[int, PatchWindow]]:
        """Redo this author's last undone action, and return each affected scan and window."""
        return self._undo_or_redo(undo=False)

    def _undo_or_redo(self, undo: bool) -> list[tuple[int, PatchWindow]]:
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
            for answer_id, replaced, scan, *window in changes:
                expected, restored = (answer_id, replaced) if undo else (replaced, answer_id)
                # An answer that someone else has given since then stays.
                sql.execute(
                    f"UPDATE labels SET answer = ? WHERE {_SAME_PATCH} AND answer IS ?",
                    (restored, *_patch_key(sql, scan, PatchWindow(*window)), expected),
                )
        return [(change[2], PatchWindow(*change[3:])) for change in changes]

    def _select(self, query: str, *values: object) -> list[Label]:
        rows = self._database.rows(query, *values)
        return [Label(row[0], PatchWindow(*row[1:6]), *row[6:]) for row in rows]


def make_undoable(sql: sqlite3.Connection, action: int, author: str) -> None:
    """Push an action onto the author's undo stack, and discard what could be redone."""
    sql.execute("DELETE FROM undo_stack WHERE author = ? AND undone = 1", (author,))
    sql.execute("INSERT INTO undo_stack VALUES (?, ?, 0)", (action, author))


def last_answer(sql: sqlite3.Connection, scan: int, window: PatchWindow) -> tuple[str | None, str]:
    """A patch's current answer and its time. The time is empty if it never had an answer."""
    query = f"""SELECT answer, time FROM answers JOIN history ON history.id = action
        WHERE answers.id = (SELECT answer FROM labels WHERE {_SAME_PATCH})"""
    return sql.execute(query, _patch_key(sql, scan, window)).fetchone() or (None, "")


def write_answers(
    sql: sqlite3.Connection, action: int, answers: Iterable[LabelChange], how: LabelSource = "given"
) -> int:
    """Store answers, and return how many were stored. An accepted one replaces no label."""
    changed = 0
    for scan, window, answer in answers:
        patch = _patch_key(sql, scan, window)
        replaced, current = sql.execute(
            "SELECT id, answer FROM answers "
            f"WHERE id = (SELECT answer FROM labels WHERE {_SAME_PATCH})",
            patch,
        ).fetchone() or (None, None)
        if {"given": answer != current, "accepted": current is None, "confirmed": True}[how]:
            answer_id = sql.execute(
                "INSERT INTO answers VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                (action, scan, *window, answer, replaced),
            ).lastrowid
            sql.execute(
                "INSERT OR REPLACE INTO labels VALUES (?, ?, ?, ?, ?, ?)", (*patch, answer_id)
            )
            changed += 1
    return changed


def _patch_key(sql: sqlite3.Connection, scan: int, window: PatchWindow) -> tuple[int, ...]:
    """The key of a window's label. Windows on nearly the same rows share one label."""
    columns = scan, window.frame, window.left, window.width
    query = "SELECT y FROM labels WHERE scan = ? AND frame = ? AND x = ? AND width = ?"
    level = (top for (top,) in sql.execute(query, columns).fetchall() if window.is_level_with(top))
    return *columns, min(level, key=lambda top: abs(top - window.top), default=window.top)
