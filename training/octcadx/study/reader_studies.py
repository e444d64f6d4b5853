"""The stored reader studies and their readers' answers."""

from typing import Literal, NamedTuple

from pydantic import TypeAdapter, ValidationError

from octcadx.errors import UserError
from octcadx.imaging.grid import PatchWindow
from octcadx.language import tr, tr_noop
from octcadx.study.database import Database
from octcadx.study.history import ActionKind

ReaderStudyLevel = Literal["patches", "volumes"]


class ReaderItem(NamedTuple):
    """A patch, or a whole volume if `window` is None, with its reference answer."""

    scan: int
    window: PatchWindow | None
    reference: str


class ReaderStudyRow(NamedTuple):
    """A stored reader study, without its answers."""

    id: int
    name: str
    level: ReaderStudyLevel
    items: list[ReaderItem]


class ReaderAnswer(NamedTuple):
    """One answer to an item. An adjudicated answer has no reader."""

    reader_study: int
    reader: str | None
    item: int
    answer: str
    seconds: float


_ITEMS = TypeAdapter(list[ReaderItem])


class ReaderStudyRepository:
    """Reads and stores reader studies. Their answers are kept apart from the labels."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def all(self) -> list[ReaderStudyRow]:
        rows = self._database.rows("SELECT id, name, level, items FROM reader_studies")
        return [
            ReaderStudyRow(number, name, level, self._parse_items(name, items))
            for number, name, level, items in rows
        ]

    def add(self, name: str, level: ReaderStudyLevel, items: list[ReaderItem]) -> None:
        with self._database.transaction() as sql:
            if sql.execute("SELECT 1 FROM reader_studies WHERE name = ?", (name,)).fetchone():
                raise UserError(tr("There is already a reader study named '{name}'.", name=name))
            row = name, level, _ITEMS.dump_json(items).decode()
            sql.execute("INSERT INTO reader_studies VALUES (NULL, ?, ?, ?)", row)

    def answers(self) -> list[ReaderAnswer]:
        """The answers of all reader studies, oldest first."""
        query = """SELECT reader_study, nullif(reader, ''), item, answer, seconds
            FROM reader_answers ORDER BY action"""
        return [ReaderAnswer(*row) for row in self._database.rows(query)]

    def add_answer(self, answer: ReaderAnswer) -> None:
        query = "INSERT INTO reader_answers VALUES (?, ?, coalesce(?, ''), ?, ?, ?)"
        with self._database.transaction() as sql:
            action = self._database.record(sql, ActionKind.ANSWER_READER_ITEM)
            sql.execute(query, (action, *answer))

    def _parse_items(self, name: str, stored: str) -> list[ReaderItem]:
        try:
            return _ITEMS.validate_json(stored)
        except ValidationError as error:
            message = tr_noop("{file}: the reader study '{name}' is damaged, and cannot be read.")
            raise UserError(tr(message, file=self._database.file, name=name)) from error
