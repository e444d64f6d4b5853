"""Describes, for the user, what a restore could not bring back."""

import json
import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from datetime import datetime
from itertools import groupby
from pathlib import Path

from more_itertools import map_reduce

from octcadx.language import tr, tr_noop
from octcadx.study.database import Database
from octcadx.study.history import ActionKind, HistoryRow, actions_after

_ACTION_NAMES: dict[str, str] = {
    ActionKind.SIGN: tr_noop("signature"),
    ActionKind.AMEND: tr_noop("amendment"),
    ActionKind.CONCLUDE: tr_noop("conclusion"),
    ActionKind.OVERRULE: tr_noop("overruled verdict"),
    ActionKind.IMPORT_SCANS: tr_noop("import of scans"),
    ActionKind.CORRECT_SCAN: tr_noop("correction of a scan"),
    ActionKind.RUN: tr_noop("training run"),
    ActionKind.ANSWER_READER_ITEM: tr_noop("reader's answer"),
    ActionKind.COMPLETE_SCAN: tr_noop("replacement of an incomplete scan"),
    ActionKind.FIND_DUPLICATES: tr_noop("search for duplicate scans"),
    ActionKind.WATCH_FOLDER: tr_noop("choice of the watched folder"),
    ActionKind.JOIN_VISITS: tr_noop("joining of visits"),
    ActionKind.SEPARATE_VISITS: tr_noop("separation of visits"),
    ActionKind.IMPORT_MODEL: tr_noop("addition of a model"),
    ActionKind.ACTIVATE_MODEL: tr_noop("choice of the active model"),
    ActionKind.EVALUATE: tr_noop("evaluation of a model"),
    ActionKind.TUNE: tr_noop("tuning of a model"),
    ActionKind.COMPARE: tr_noop("comparison of methods"),
    ActionKind.START_READER_STUDY: tr_noop("start of a reader study"),
    ActionKind.EXPORT_ANONYMOUS: tr_noop("anonymous export"),
    ActionKind.RESTORE: tr_noop("earlier restore"),
    **dict.fromkeys(
        (ActionKind.ENTER_BIOPSY, ActionKind.CORRECT_PATHOLOGY), tr_noop("pathology result")
    ),
    **dict.fromkeys((ActionKind.PAINT, ActionKind.IMPORT_MASKS), tr_noop("painted mask")),
    **dict.fromkeys(
        (
            ActionKind.LABEL,
            ActionKind.ACCEPT_SUGGESTION,
            ActionKind.CONFIRM_LABEL,
            ActionKind.UNDO,
            ActionKind.REDO,
            ActionKind.IMPORT_LABELS,
        ),
        tr_noop("labelling"),
    ),
}


def _local_time(stamp: str) -> str:
    with suppress(ValueError, TypeError, OSError):  # it may come from a damaged file
        return f"{datetime.fromisoformat(stamp).astimezone():%Y-%m-%d %H:%M:%S}"
    return "?"


def salvage_actions(damaged: Path, after: int) -> list[HistoryRow]:
    """The actions later than `after` that can still be read from a damaged file."""
    found = []
    if damaged.is_file():
        with suppress(sqlite3.Error), closing(sqlite3.connect(damaged)) as sql:
            sql.execute("PRAGMA writable_schema = ON")  # with which a truncated file opens
            for action in actions_after(sql, after):
                found.append(action)
    return found


def describe_actions(database: Database, actions: Iterable[HistoryRow]) -> Iterator[str]:
    """A message for each lost action. Similar actions in a row share one message."""

    def group_key(action: HistoryRow) -> tuple[str, str]:
        return _describe(database, action), action.author

    for (what, author), similar in groupby(actions, group_key):
        first, *rest = similar
        if rest:
            what = tr("{what} ({count} times)", what=what, count=len(rest) + 1)
        message = tr_noop("Not restored: {what}, by {author} at {time}.")
        yield tr(message, what=what, author=author, time=_local_time(first.time))


def describe_missing_files(database: Database) -> Iterator[str]:
    """A message for each missing model or scan that belongs inside the study's folder."""
    folder = database.file.parent
    for number, name in database.rows("SELECT id, name FROM models"):
        if not any(folder.glob(f"models/{number}/weights.safetensors")):
            yield tr("Not restored: the files of the model '{name}'.", name=name)
    rows = database.rows("SELECT scan, path FROM locations ORDER BY id")
    for stored in map_reduce(rows, lambda row: row[0], lambda row: row[1]).values():
        inside = [path for path in stored if not Path(path).anchor]
        if inside and not any(os.path.exists(folder / path) for path in stored):  # noqa: PTH110
            yield tr("Not restored: the scan {path}.", path=folder / inside[-1])


def _describe(database: Database, action: HistoryRow) -> str:
    what = tr(_ACTION_NAMES[action.kind]) if action.kind in _ACTION_NAMES else str(action.kind)
    with suppress(ValueError, TypeError, LookupError):
        exam = json.loads(action.detail)["exam"]
        query = "SELECT name, day FROM exams WHERE id = ? AND name IS NOT NULL"
        for name, day in database.rows(query, exam):
            return tr("{what} in the exam of {patient} on {day}", what=what, patient=name, day=day)
    return what
