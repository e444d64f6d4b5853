"""Small pieces that keep the panel's widgets alike."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

from magicgui.types import FileDialogMode
from magicgui.widgets import FileEdit
from platformdirs import user_documents_path
from qtpy.QtCore import Qt, QUrl
from qtpy.QtGui import QColor, QDesktopServices, QPainter, QPaintEvent
from qtpy.QtWidgets import (
    QComboBox,
    QFileDialog,
    QHBoxLayout,
    QHeaderView,
    QLabel,
    QLayout,
    QPushButton,
    QSizePolicy,
    QTableView,
    QTableWidget,
    QTableWidgetItem,
    QVBoxLayout,
    QWidget,
)

from octcadx.language import tr
from octcadx.tables.sheets import TABLE_SUFFIXES


def text(words: str = "") -> QLabel:
    """Plain text, since names and paths are not HTML; wrapped, and never widening the panel."""
    label = QLabel(words)
    label.setTextFormat(Qt.TextFormat.PlainText)
    label.setWordWrap(True)
    policy = label.sizePolicy()
    policy.setHorizontalPolicy(QSizePolicy.Policy.Ignored)
    label.setSizePolicy(policy)
    return label


def button(words: str, tip: str, action: Callable[[], object]) -> QPushButton:
    made = QPushButton(words.replace("&", "&&"))
    made.setToolTip(tip)
    made.clicked.connect(lambda: action())
    return made


def chooser(tip: str) -> QComboBox:
    made = QComboBox()
    made.setToolTip(tip)
    made.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
    made.setMinimumContentsLength(6)
    # With the focus, it would take the label keys as a search among its items.
    made.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    return made


def folder_edit(**options: Any) -> FileEdit:
    made = FileEdit(mode=FileDialogMode.EXISTING_DIRECTORY, **options)
    made.choose_btn.text = tr("Choose directory")
    return made


def offer(box: QComboBox, choices: Mapping[str, object], choose: object = None) -> None:
    """Keeps the chosen one. An unchanged list is left alone, since it may be open."""
    chosen = box.currentData() if choose is None else choose
    if [(box.itemText(n), box.itemData(n)) for n in range(box.count())] != list(choices.items()):
        box.clear()
        for words, value in choices.items():
            box.addItem(words, value)
    box.setCurrentIndex(max(box.findData(chosen), 0))


def row(*widgets: QWidget, stretch: QWidget | None = None) -> QHBoxLayout:
    layout = QHBoxLayout()
    layout.setSpacing(4)
    for widget in widgets:
        layout.addWidget(widget, stretch=int(widget is stretch))
    return layout


def column(owner: QWidget, *items: QWidget | QLayout, margin: int = 0) -> QVBoxLayout:
    layout = QVBoxLayout(owner)
    layout.setContentsMargins(margin, margin, margin, margin)
    layout.setSpacing(4)
    for item in items:
        if isinstance(item, QLayout):
            layout.addLayout(item)
        else:
            layout.addWidget(item)
    return layout


def new_path(parent: QWidget, what: str, suffix: str = "") -> Path | None:
    """Ask where to write an export. Nothing is written over, so the dialog does not offer to."""
    offered = user_documents_path() / f"{what} {datetime.now():%Y-%m-%d %H.%M}{suffix}"
    options = QFileDialog.Option.DontConfirmOverwrite
    typed, _ = QFileDialog.getSaveFileName(
        parent, tr("Export {what}", what=what), str(offered), options=options
    )
    return Path(typed if typed.lower().endswith(suffix) else typed + suffix) if typed else None


def choose_table(parent: QWidget, title: str) -> Path | None:
    kind = tr("Tables") + f" ({' '.join(f'*{suffix}' for suffix in TABLE_SUFFIXES)})"
    chosen, _ = QFileDialog.getOpenFileName(parent, title, "", kind)
    return Path(chosen) if chosen else None


def open_file(file: Path, tell: Callable[[str], object]) -> None:
    """In the system's own viewer."""
    if not QDesktopServices.openUrl(QUrl.fromLocalFile(file)):
        tell(tr("The report is {file}.", file=file))


def plain_rows(table: QTableView) -> None:
    """Not to be edited, and chosen by the row."""
    table.setEditTriggers(QTableView.EditTrigger.NoEditTriggers)
    table.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
    table.setSelectionMode(QTableView.SelectionMode.SingleSelection)
    table.setWordWrap(False)
    table.verticalHeader().hide()
    table.verticalHeader().setDefaultSectionSize(22)
    table.horizontalHeader().setHighlightSections(False)
    table.setStyleSheet("QTableView, QHeaderView { font-size: 8pt }")


class Table(QTableWidget):
    def __init__(self) -> None:
        super().__init__()
        plain_rows(self)

    def fill(
        self, header: Sequence[str], rows: Sequence[Sequence[str]], bold: Collection[int]
    ) -> None:
        self.setColumnCount(len(header))
        self.setRowCount(len(rows))
        self.setHorizontalHeaderLabels(list(header))
        for line, cells in enumerate(rows):
            for place, words in enumerate(cells):
                self.setItem(line, place, item := QTableWidgetItem(words))
                if line in bold:
                    (font := item.font()).setBold(True)
                    item.setFont(font)
        self.resizeColumnsToContents()
        self.horizontalHeader().setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)


class Bar(QWidget):
    """A share, as a bar. QProgressBar repaints at once when set, which would hold up a key."""

    def __init__(self, tip: str) -> None:
        super().__init__()
        self.setToolTip(tip)
        self.share, self.words = 0.0, ""

    def show_share(self, share: float, words: str | None = None) -> None:
        known = not math.isnan(share)
        now = share if known else 0, words or (f"{share:.0%}" if known else "–")
        if now != (self.share, self.words):
            self.share, self.words = now
            self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        area = self.rect().adjusted(0, 0, -1, -1)
        with QPainter(self) as painter:
            filled = QColor(128, 138, 150, 130)
            painter.fillRect(0, 0, round(self.share * area.width()), area.height(), filled)
            painter.drawText(area, Qt.AlignmentFlag.AlignCenter, self.words)
            painter.setPen(filled)
            painter.drawRect(area)
