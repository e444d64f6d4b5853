"""The worklist's rows: exams, or the places where pathology disagreed."""

from typing import Any, NamedTuple

from qtpy.QtCore import QAbstractTableModel, QModelIndex, QPersistentModelIndex, Qt
from qtpy.QtGui import QColor

from octcadx.clinic import words
from octcadx.clinic.verdict_styles import MARKS, VerdictStyle
from octcadx.clinic.worklist import WorklistRow
from octcadx.language import tr

Index = QModelIndex | QPersistentModelIndex
_Role, _ROOT = Qt.ItemDataRole, QModelIndex()


class Row(NamedTuple):
    exam: int
    scan: int | None
    cells: tuple[str, ...]
    marks: dict[int, VerdictStyle]
    """By column."""


class WorklistTable(QAbstractTableModel):
    """A model, so that Qt draws only the rows in sight."""

    def __init__(self) -> None:
        super().__init__()
        self.header: tuple[str, ...] = ()
        self.rows: list[Row] = []

    def show_lines(self, lines: list[WorklistRow], disputed: bool) -> bool:
        """Whether anything has changed."""
        header: tuple[str, ...] = tr("Patient"), tr("Date"), tr("State"), tr("Result")
        rows = list(map(_exam_row, lines))
        if disputed:
            header = tr("Patient"), tr("Pathology"), tr("Model"), tr("You")
            rows = [row for line in lines for row in _disputed_rows(line)]
        if changed := (header, rows) != (self.header, self.rows):
            self.beginResetModel()
            self.header, self.rows = header, rows
            self.endResetModel()
        return changed

    def rowCount(self, parent: Index = _ROOT) -> int:
        return len(self.rows)

    def columnCount(self, parent: Index = _ROOT) -> int:
        return len(self.header)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = 0) -> Any:
        wanted = role == _Role.DisplayRole and orientation == Qt.Orientation.Horizontal
        return self.header[section] if wanted else None

    def data(self, index: Index, role: int = 0) -> Any:
        if role == _Role.DisplayRole:
            return self.rows[index.row()].cells[index.column()]
        if role in _COLOURS and (mark := self.rows[index.row()].marks.get(index.column())):
            return QColor(mark.ink if role == _Role.ForegroundRole else mark.fill or "transparent")
        return None


_COLOURS = {int(_Role.BackgroundRole), int(_Role.ForegroundRole)}


def _exam_row(line: WorklistRow) -> Row:
    state, marks = words.name(line.state), {3: MARKS[line.result]}
    if line.changed_since_signing:
        state, marks[2] = tr("Changed"), MARKS["review"]
    elif line.has_question and line.state != "signed":
        state, marks[2] = tr("Question"), MARKS["review"]
    day = f"{line.day} ({line.visit})" if line.visit else line.day
    partial = not line.complete and line.result != "incomplete"
    result = words.marked(line.result) + f" {MARKS['incomplete'].symbol}" * partial
    return Row(line.exam, None, (words.patient(line.patient), day, state, result), marks)


def _disputed_rows(line: WorklistRow) -> list[Row]:
    rows = []
    for one in line.disagreements:
        where = f"C{one.clock:02} " if one.clock else ""
        verdicts = words.marked(one.model), words.marked(one.doctor) if one.doctor else ""
        cells = words.patient(line.patient), where + words.diagnosis(one.pathology), *verdicts
        marks = {1: MARKS["high-risk" if one.missed else "low-risk"], 2: MARKS[one.model]}
        rows.append(
            Row(line.exam, one.scan, cells, marks | ({3: MARKS[one.doctor]} if one.doctor else {}))
        )
    return rows
