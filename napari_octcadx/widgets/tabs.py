"""Tabs that take only the room of the page in front. Qt's own take that of the tallest."""

from qtpy.QtCore import Qt, Signal
from qtpy.QtWidgets import QTabBar, QWidget

from napari_octcadx.widgets.parts import column


class Tabs(QWidget):
    changed = Signal()

    def __init__(self, pages: dict[str, QWidget]) -> None:
        super().__init__()
        self._pages = list(pages.values())
        self.bar = QTabBar()
        """For the owner to place, where it stays put as pages of different heights turn."""
        self.bar.setExpanding(False)
        self.bar.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        for title in pages:
            self.bar.addTab(title)
        self.bar.setDrawBase(False)
        self.bar.setStyleSheet("QTabBar::tab { min-width: 20px; padding: 4px 7px }")
        column(self, *self._pages)
        self.bar.currentChanged.connect(self._turn)
        self._turn()

    @property
    def current(self) -> QWidget:
        return self._pages[self.bar.currentIndex()]

    def turn_to(self, page: QWidget) -> None:
        self.bar.setCurrentIndex(self._pages.index(page))

    def offer(self, page: QWidget, offered: bool) -> None:
        if self.bar.isTabVisible(place := self._pages.index(page)) != offered:
            self.bar.setTabVisible(place, offered)

    def _turn(self) -> None:
        # The others go first, or the panel would for a moment need room for two.
        for page in sorted(self._pages, key=lambda page: page is self.current):
            page.setVisible(page is self.current)
        self.changed.emit()
