"""Records the statements of a transaction, so that they can be replayed on a backup.

Each statement must give the same result on the same data. So times and random values are passed as
parameters, and are never computed in SQL.
"""

import json
import re
import sqlite3
from base64 import b64decode, b64encode
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self

from octcadx.study.history import HistoryRow, actions_after, last_action

# Predictions are most of a study's size, and can be computed again, so they are not recorded.
_SKIPPED = re.compile(r"\s*(SELECT|(INSERT( OR \w+)?|REPLACE) INTO predictions)\b", re.IGNORECASE)


class RecordingConnection(sqlite3.Connection):
    """A connection that records the statements which change the study."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._steps: list[tuple[int, Any]] = []
        self._queries: dict[str, int] = {}

    def begin(self) -> None:
        self.execute("BEGIN IMMEDIATE")
        self._format, self._last_action = format_of(self), last_action(self)
        self._steps.clear()
        self._queries.clear()

    def has_changes(self) -> bool:
        return bool(self._steps) and (self.total_changes > 0 or format_of(self) != self._format)

    def recording(self) -> bytes:
        """The recorded statements and the new history rows, as one line of JSON."""
        actions = list(actions_after(self, self._last_action))
        document = {"actions": actions, "queries": list(self._queries), "steps": self._steps}
        return json.dumps(document, separators=(",", ":"), default=_encode).encode()

    def record_statement(self, query: str, values: Any) -> None:
        if not _SKIPPED.match(query):
            number = self._queries.setdefault(query, len(self._queries))
            self._steps.append((number, dict(values) if isinstance(values, Mapping) else [*values]))

    def cursor(self, factory: Any = None) -> Any:
        return super().cursor(_RecordingCursor)

    def execute(self, query: str, values: Any = (), /) -> sqlite3.Cursor:
        return _RecordingCursor(self).execute(query, values)

    def executemany(self, query: str, rows: Iterable[Any], /) -> sqlite3.Cursor:
        return _RecordingCursor(self).executemany(query, rows)


class _RecordingCursor(sqlite3.Cursor):
    """Records a statement only after it has run, because one that fails changes nothing."""

    connection: RecordingConnection

    def execute(self, query: str, values: Any = (), /) -> Self:
        super().execute(query, values)
        self.connection.record_statement(query, values)
        return self

    def executemany(self, query: str, rows: Iterable[Any], /) -> Self:
        def recorded_rows() -> Iterator[Any]:
            for values in rows:
                yield values
                self.connection.record_statement(query, values)

        return super().executemany(query, recorded_rows())


def replay(sql: sqlite3.Connection, recording: bytes) -> None:
    """Replay a recording in the caller's transaction. Raises `sqlite3.Error` if it does not fit."""
    document, before = json.loads(recording), last_action(sql)
    for query, values in document["steps"]:
        if isinstance(values, dict):
            values = {name: _decode(value) for name, value in values.items()}
        else:
            values = [_decode(value) for value in values]
        sql.execute(document["queries"][query], values).fetchall()
    if [list(action) for action in actions_after(sql, before)] != document["actions"]:
        raise sqlite3.IntegrityError


def actions_in(recording: bytes) -> list[HistoryRow]:
    return [HistoryRow(*row) for row in json.loads(recording)["actions"]]


def texts_in(recording: bytes) -> Iterator[str]:
    """The text parameters of a recording's statements."""
    for _, values in json.loads(recording)["steps"]:
        parameters = values.values() if isinstance(values, dict) else values
        yield from (value for value in parameters if isinstance(value, str))


def format_of(sql: sqlite3.Connection) -> int:
    return int(sql.execute("SELECT user_version FROM pragma_user_version").fetchone()[0])


def _encode(value: Any) -> object:
    """Encode a value as sqlite3 binds it: a date as text, and any buffer as a blob."""
    adapted = sqlite3.adapt(value, sqlite3.PrepareProtocol, value)
    return adapted if isinstance(adapted, str) else [b64encode(adapted).decode()]


def _decode(value: object) -> object:
    return b64decode(value[0]) if isinstance(value, list) else value
