"""Small pieces that keep the panel's widgets alike."""

from collections.abc import Callable, Mapping

from qtpy.QtCore import Qt
from qtpy.QtWidgets import (
    QComboBox,
    QHBoxLayout,
    QLabel,
    QLayout,
    QPushButton,
    QSizePolicy,
    QVBoxLayout,
    QWidget,
)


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
