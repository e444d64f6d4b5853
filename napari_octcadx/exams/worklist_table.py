"""The worklist's table, of exams or of the places where pathology disagreed."""

from typing import Any, NamedTuple

from qtpy.QtCore import QAbstractTableModel, QModelIndex, QPersistentModelIndex, Qt
from qtpy.QtGui import QColor

from octcadx.clinic import exam_text
from octcadx.clinic.verdict_styles import VERDICT_STYLES, VerdictStyle
from octcadx.clinic.worklist import WorklistRow
from octcadx.language import tr

Index = QModelIndex | QPersistentModelIndex
_Role, _ROOT = Qt.ItemDataRole, QModelIndex()


class WorklistTableRow(NamedTuple):
    """One row of the table, as text."""

    exam: int
    scan: int | None
    cells: tuple[str, ...]
    marks: dict[int, VerdictStyle]
    """The colours of cells, by column."""


class WorklistTable(QAbstractTableModel):
    """A Qt model of the rows, so that only those in view are drawn."""

    def __init__(self) -> None:
        super().__init__()
        self.header: tuple[str, ...] = ()
        self.rows: list[WorklistTableRow] = []

    def set_exams(self, exams: list[WorklistRow], disputed: bool) -> bool:
        """Returns whether anything has changed."""
        header: tuple[str, ...] = tr("Patient"), tr("Date"), tr("State"), tr("Result")
        rows = list(map(_exam_row, exams))
        if disputed:
            header = tr("Patient"), tr("Pathology"), tr("Model"), tr("You")
            rows = [row for exam in exams for row in _disputed_rows(exam)]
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


def _exam_row(exam: WorklistRow) -> WorklistTableRow:
    state, marks = exam_text.status_name(exam.state), {3: VERDICT_STYLES[exam.result]}
    if exam.changed_since_signing:
        state, marks[2] = tr("Changed"), VERDICT_STYLES["review"]
    elif exam.has_question and exam.state != "signed":
        state, marks[2] = tr("Question"), VERDICT_STYLES["review"]
    day = f"{exam.day} ({exam.visit})" if exam.visit else exam.day
    result = exam_text.verdict_label(exam.result)
    if not exam.complete and exam.result != "incomplete":
        result += f" {VERDICT_STYLES['incomplete'].symbol}"
    return WorklistTableRow(
        exam.exam, None, (exam_text.patient_label(exam.patient), day, state, result), marks
    )


def _disputed_rows(exam: WorklistRow) -> list[WorklistTableRow]:
    rows = []
    for site in exam.disagreements:
        where = f"C{site.clock:02} " if site.clock else ""
        verdicts = (
            exam_text.verdict_label(site.model),
            exam_text.verdict_label(site.doctor) if site.doctor else "",
        )
        cells = (
            exam_text.patient_label(exam.patient),
            where + exam_text.diagnosis_name(site.pathology),
            *verdicts,
        )
        marks = {
            1: VERDICT_STYLES["high-risk" if site.missed else "low-risk"],
            2: VERDICT_STYLES[site.model],
        }
        rows.append(
            WorklistTableRow(
                exam.exam,
                site.scan,
                cells,
                marks | ({3: VERDICT_STYLES[site.doctor]} if site.doctor else {}),
            )
        )
    return rows
