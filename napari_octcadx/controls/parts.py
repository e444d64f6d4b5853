"""Small widgets and layout helpers that keep the panel's parts alike."""

import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from datetime import datetime
from pathlib import Path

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
    QMenu,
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
    """A wrapping label that never widens the panel. It is plain text, since names are not HTML."""
    label = QLabel(words)
    label.setTextFormat(Qt.TextFormat.PlainText)
    label.setWordWrap(True)
    policy = label.sizePolicy()
    policy.setHorizontalPolicy(QSizePolicy.Policy.Ignored)
    label.setSizePolicy(policy)
    return label


def button(words: str, tip: str, action: Callable[[], object]) -> QPushButton:
    widget = QPushButton(words.replace("&", "&&"))
    widget.setToolTip(tip)
    widget.clicked.connect(lambda: action())
    return widget


def combo_box(tip: str) -> QComboBox:
    widget = QComboBox()
    widget.setToolTip(tip)
    widget.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
    widget.setMinimumContentsLength(6)
    # With the focus, it would take the label keys as a search among its items.
    widget.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    return widget


def menu_button(words: str, tip: str, entries: Mapping[str, Callable[[], object]]) -> QPushButton:
    widget = QPushButton(words)
    widget.setToolTip(tip)
    widget.setMenu(menu := QMenu(widget))
    for title, action in entries.items():
        menu.addAction(title, action)
    return widget


def folder_edit(folder: Path | None = None) -> FileEdit:
    widget = FileEdit(mode=FileDialogMode.EXISTING_DIRECTORY, nullable=True)
    widget.line_edit.value = str(folder or "")
    widget.choose_btn.text = tr("Choose directory")
    return widget


def set_choices(box: QComboBox, choices: Mapping[str, object], select: object = None) -> None:
    """Keep the selection unless `select` is given. An unchanged list may be open, so it stays."""
    selected = box.currentData() if select is None else select
    if [(box.itemText(n), box.itemData(n)) for n in range(box.count())] != list(choices.items()):
        box.clear()
        for words, value in choices.items():
            box.addItem(words, value)
    box.setCurrentIndex(max(box.findData(selected), 0))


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


def ask_export_path(parent: QWidget, what: str, suffix: str = "") -> Path | None:
    """Ask where to write an export. Nothing is written over, so the dialog does not offer to."""
    default = user_documents_path() / f"{what} {datetime.now():%Y-%m-%d %H.%M}{suffix}"
    options = QFileDialog.Option.DontConfirmOverwrite
    typed, _ = QFileDialog.getSaveFileName(
        parent.window(), tr("Export {what}", what=what), str(default), options=options
    )
    return Path(typed if typed.lower().endswith(suffix) else typed + suffix) if typed else None


def ask_table_path(parent: QWidget, title: str) -> Path | None:
    return ask_file(parent, title, file_filter(tr("Tables"), TABLE_SUFFIXES))


def ask_file(parent: QWidget, title: str, name_filter: str) -> Path | None:
    # A file dialog belongs to the window, since the page may be replaced while it is open.
    path, _ = QFileDialog.getOpenFileName(parent.window(), title, "", name_filter)
    return Path(path) if path else None


def file_filter(name: str, suffixes: Iterable[str]) -> str:
    return f"{name} ({' '.join(f'*{suffix}' for suffix in suffixes)})"


def open_report(file: Path, tell: Callable[[str], object]) -> None:
    """Open a file in the system's own viewer, or else say where it is."""
    if not QDesktopServices.openUrl(QUrl.fromLocalFile(file)):
        tell(tr("The report was saved as {file}.", file=file))


def style_table(table: QTableView) -> None:
    """Make a table compact and read-only, with one row selected at a time."""
    table.setEditTriggers(QTableView.EditTrigger.NoEditTriggers)
    table.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
    table.setSelectionMode(QTableView.SelectionMode.SingleSelection)
    table.setWordWrap(False)
    table.verticalHeader().hide()
    table.verticalHeader().setDefaultSectionSize(22)
    table.horizontalHeader().setHighlightSections(False)
    table.setStyleSheet("QTableView, QHeaderView { font-size: 8pt }")


class Table(QTableWidget):
    """A small read-only table of text."""

    def __init__(self) -> None:
        super().__init__()
        style_table(self)

    def fill(
        self, header: Sequence[str], rows: Sequence[Sequence[str]], bold: Collection[int]
    ) -> None:
        self.setColumnCount(len(header))
        self.setRowCount(len(rows))
        self.setHorizontalHeaderLabels(list(header))
        for row_index, cells in enumerate(rows):
            for column_index, words in enumerate(cells):
                self.setItem(row_index, column_index, item := QTableWidgetItem(words))
                if row_index in bold:
                    (font := item.font()).setBold(True)
                    item.setFont(font)
        self.resizeColumnsToContents()
        self.horizontalHeader().setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)


class ProbabilityBar(QWidget):
    """A probability as a bar. QProgressBar repaints as soon as it is set, which delays a key."""

    def __init__(self, tip: str) -> None:
        super().__init__()
        self.setToolTip(tip)
        self.value, self.words = 0.0, ""

    def set_value(self, value: float, words: str | None = None) -> None:
        known = not math.isnan(value)
        state = value if known else 0, words or (f"{value:.0%}" if known else "–")
        if state != (self.value, self.words):
            self.value, self.words = state
            self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        area = self.rect().adjusted(0, 0, -1, -1)
        with QPainter(self) as painter:
            filled = QColor(128, 138, 150, 130)
            painter.fillRect(0, 0, round(self.value * area.width()), area.height(), filled)
            painter.drawText(area, Qt.AlignmentFlag.AlignCenter, self.words)
            painter.setPen(filled)
            painter.drawRect(area)
