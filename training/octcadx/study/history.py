"""The study's history: the kinds of action, and the queries that record and read actions."""

import json
import sqlite3
from collections.abc import Collection, Iterator
from enum import StrEnum
from typing import NamedTuple


class ActionKind(StrEnum):
    """What a row of the history records. The values are stored, so they must never change."""

    IMPORT_SCANS = "import"
    CORRECT_SCAN = "correct"
    COMPLETE_SCAN = "completed"
    FIND_DUPLICATES = "duplicates"
    WATCH_FOLDER = "watch"

    LABEL = "label"
    ACCEPT_SUGGESTION = "accepted"
    CONFIRM_LABEL = "confirmed"
    UNDO = "undo"
    REDO = "redo"
    IMPORT_LABELS = "import labels"
    PAINT = "paint"
    IMPORT_MASKS = "import masks"

    ENTER_BIOPSY = "biopsy"
    CORRECT_PATHOLOGY = "pathology"
    JOIN_VISITS = "one visit"
    SEPARATE_VISITS = "two visits"
    OVERRULE = "overrule"
    CONCLUDE = "conclude"
    SIGN = "sign"
    AMEND = "amend"

    RUN = "run"
    IMPORT_MODEL = "import model"
    ACTIVATE_MODEL = "activate"
    EVALUATE = "evaluate"
    TUNE = "tune"
    COMPARE = "compare"
    START_READER_STUDY = "reader study"
    ANSWER_READER_ITEM = "read"
    EXPORT_ANONYMOUS = "share"
    RESTORE = "restore"


SCAN_CHANGES = frozenset(
    {ActionKind.IMPORT_SCANS, ActionKind.CORRECT_SCAN, ActionKind.FIND_DUPLICATES}
)
"""Actions that change which scans there are, or which patients they belong to."""

TRAINING_DATA_CHANGES = SCAN_CHANGES | {
    ActionKind.COMPLETE_SCAN,
    ActionKind.LABEL,
    ActionKind.ACCEPT_SUGGESTION,
    ActionKind.CONFIRM_LABEL,
    ActionKind.UNDO,
    ActionKind.REDO,
    ActionKind.IMPORT_LABELS,
    ActionKind.PAINT,
    ActionKind.IMPORT_MASKS,
    ActionKind.ENTER_BIOPSY,
    ActionKind.CORRECT_PATHOLOGY,
    ActionKind.JOIN_VISITS,
    ActionKind.SEPARATE_VISITS,
    ActionKind.RESTORE,
}
"""Actions that change what a model is trained or tested on: scans, labels, masks, pathology."""


class HistoryRow(NamedTuple):
    """One recorded action. Its `detail` is a JSON object."""

    id: int
    time: str
    author: str
    kind: str
    detail: str


def record_action(
    sql: sqlite3.Connection, author: str, time: str, kind: ActionKind, **detail: object
) -> int:
    """Add an action with the given author and time to the history, and return its number."""
    query = "INSERT INTO history (time, author, kind, detail) VALUES (?, ?, ?, ?)"
    return sql.execute(query, (time, author, kind, json.dumps(detail))).lastrowid or 0


def actions_after(sql: sqlite3.Connection, action: int) -> Iterator[HistoryRow]:
    query = "SELECT id, time, author, kind, detail FROM history WHERE id > ? ORDER BY id"
    return (HistoryRow(*row) for row in sql.execute(query, (action,)))


def last_action(sql: sqlite3.Connection) -> int:
    """The number of the last action of any kind, or 0 if the history is empty."""
    return int(sql.execute("SELECT coalesce(max(id), 0) FROM history").fetchone()[0])


def last_action_of_kinds(
    sql: sqlite3.Connection, kinds: Collection[ActionKind], after: int = 0
) -> int:
    """The number of the last action of these kinds, or 0 if there is none after `after`."""
    query = """SELECT coalesce(max(id), 0) FROM history
        WHERE id > ? AND kind IN (SELECT value FROM json_each(?))"""
    return int(sql.execute(query, (after, json.dumps(list(kinds)))).fetchone()[0])
