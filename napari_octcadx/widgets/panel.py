"""The plugin's dock widget."""

from pathlib import Path
from typing import Any

from qtpy.QtCore import QEvent, QSize, Qt
from qtpy.QtGui import QDragEnterEvent, QDragMoveEvent, QDropEvent
from qtpy.QtWidgets import QScrollArea, QWidget

from napari_octcadx.controls.parts import column, row, text
from napari_octcadx.session import Session
from napari_octcadx.widgets.language_menu import LanguageMenu, apply_preferred_language
from napari_octcadx.widgets.pages import Page, StartPage, StudyPage
from octcadx import language
from octcadx.clinic.exam_text import RESEARCH_NOTICE
from octcadx.language import tr

_WIDTH = 370


class Panel(QScrollArea):
    """Holds the session and a page that draws it. Another study gets a new page."""

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__()
        apply_preferred_language()
        self._viewer = napari_viewer
        self.session = session = Session(self)
        self.setWidget(content := QWidget())
        self._layout = column(content, margin=4)
        self._add_page()
        self.setWidgetResizable(True)
        self.setFrameShape(QScrollArea.Shape.NoFrame)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setMinimumWidth(_WIDTH)
        self.setAcceptDrops(True)
        session.changed.connect(self._replace_page)
        self.destroyed.connect(lambda: session.stop())

    def choose_language(self, code: language.Language | None) -> None:
        """The page is built again. The session stays, with its messages and pending writes."""
        try:
            language.save_language(code)
        except OSError as error:
            self.session.notifier.report(error)
            return
        apply_preferred_language()
        self.session.reopen()

    def changeEvent(self, event: QEvent) -> None:
        # napari closes a panel by taking it out of its dock, and does not destroy it.
        if event.type() == QEvent.Type.ParentChange and self.parent() is None:
            self.session.switch_to(None)
            self.session.stop()
            self.page.dispose()
        super().changeEvent(event)

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        event.setAccepted(any(url.isLocalFile() for url in event.mimeData().urls()))

    def dragMoveEvent(self, event: QDragMoveEvent) -> None:
        event.accept()

    def dropEvent(self, event: QDropEvent) -> None:
        """On the canvas napari asks which plugin a file is for, but here that is clear."""
        files = (url.toLocalFile() for url in event.mimeData().urls() if url.isLocalFile())
        self.session.open(*map(Path, files))
        event.setDropAction(Qt.DropAction.CopyAction)  # after a move, the source may delete it
        event.accept()

    def sizeHint(self) -> QSize:
        return QSize(_WIDTH, 2000)  # napari holds a dock to its hint, and this one fills the side

    def _add_page(self) -> None:
        if workspace := self.session.workspace:
            self.page: Page = StudyPage(self._viewer, self.session, workspace)
        else:
            self.page = StartPage(self._viewer, self.session)
        # The footer is renewed too, so that its button follows the page in the focus chain. A
        # button that disappears would otherwise pass the focus, and the keys, to napari's fields.
        self._footer, notice = QWidget(), text(tr(RESEARCH_NOTICE))
        notice.setStyleSheet("font-size: 7.5pt")
        column(self._footer, row(notice, LanguageMenu(self.choose_language), stretch=notice))
        self._layout.addWidget(self.page, stretch=1)
        self._layout.addWidget(self._footer)
        for widget in (self.page, self._footer):
            widget.show()

    def _replace_page(self) -> None:
        if (focus := self.window().focusWidget()) and self.isAncestorOf(focus):
            self.setFocus()
        self.page.dispose()
        self._footer.hide()
        self._footer.deleteLater()
        self._add_page()


def panel_of(viewer: Any) -> Panel:
    """The viewer's panel, which is opened if need be."""
    docked = (widget for widget in viewer.window.dock_widgets.values() if isinstance(widget, Panel))
    if (panel := next(docked, None)) is None:
        panel = Panel(viewer)
        # The Plugins menu looks for this name, and so makes no second panel.
        viewer.window.add_dock_widget(panel, name="Read (OCT CADx)", area="right")
    elif dock := panel.parentWidget():
        dock.show()
    return panel
