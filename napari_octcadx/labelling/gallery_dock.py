"""The gallery, in a dock under the image: the map, what to show, and the thumbnails."""

from qtpy.QtCore import Qt
from qtpy.QtGui import QCloseEvent
from qtpy.QtWidgets import QDockWidget, QHBoxLayout, QLabel, QMainWindow, QWidget

from napari_octcadx.core.session import Session
from napari_octcadx.labelling.gallery_controller import GalleryController, GalleryView
from napari_octcadx.labelling.patch_map import PatchMap
from napari_octcadx.labelling.thumbnails import Thumbnails
from napari_octcadx.widgets.parts import button, chooser, column, offer, row
from octcadx.language import tr

_SHARE_OF_HEIGHT = 0.42


class GalleryDock(QDockWidget):
    def __init__(self, panel: QWidget, session: Session, gallery: GalleryController) -> None:
        super().__init__(tr("Gallery"), panel)
        self._panel, self._session, self._gallery = panel, session, gallery
        self._choices: dict[str, tuple[GalleryView, str]] = {}
        self.setObjectName("OCT CADx gallery")
        self.setTitleBarWidget(QWidget())  # the thumbnails need the room
        self.map, self.thumbnails = PatchMap(session, gallery), Thumbnails(session, gallery)
        self.what = chooser(tr("Which patches to show. Choose it again to start over"))
        self.what.activated.connect(lambda: gallery.show(*self._choices[self.what.currentText()]))
        self.answer = chooser(tr("The label for the selected patches"))
        self.answer.activated.connect(lambda: gallery.choose_answer(self.answer.currentData()))
        self.accept = button(
            "", tr("Enter. First click the wrong ones, to deselect them"), gallery.accept
        )
        self._as = QLabel(tr("as"))
        close = button(tr("Close"), tr("Put the gallery away"), gallery.toggle)
        body = QHBoxLayout()
        body.addWidget(self.map, stretch=3)
        body.addWidget(self.thumbnails, stretch=7)
        controls = row(self.what, self.accept, self._as, self.answer, close, stretch=self.what)
        self.setWidget(content := QWidget())
        column(content, controls, body, margin=2).setStretch(1, 1)
        self.hide()
        gallery.capacity = self.thumbnails.capacity
        gallery.opened_changed.connect(self._follow)
        gallery.changed.connect(self._draw)

    def closeEvent(self, event: QCloseEvent) -> None:
        self._gallery.set_opened(False)

    def _follow(self) -> None:
        window = self._panel.window()
        if self._gallery.opened and isinstance(window, QMainWindow):
            # So that the panel and the layer list keep their height.
            window.setCorner(Qt.Corner.BottomRightCorner, Qt.DockWidgetArea.RightDockWidgetArea)
            window.setCorner(Qt.Corner.BottomLeftCorner, Qt.DockWidgetArea.LeftDockWidgetArea)
            window.addDockWidget(Qt.DockWidgetArea.BottomDockWidgetArea, self)
            self.show()
            height = round(window.height() * _SHARE_OF_HEIGHT)
            window.resizeDocks([self], [height], Qt.Orientation.Vertical)
            if layout := window.layout():
                layout.activate()  # the first page is as large as the room for it
        else:
            self.setParent(self._panel)
            self.hide()

    def _draw(self) -> None:
        gallery, settings = self._gallery, self._session.settings
        self._choices = {tr("Like the patch in hand"): ("like", "")}
        self._choices |= {
            tr("Suggested as {name}", name=name): ("suggested", name) for name in settings.classes
        }
        self._choices[tr("Atlas: labelled examples of each class")] = "atlas", ""
        self._choices[tr("Doubtful labels")] = "doubtful", ""
        self._choices[tr("Inside the lasso")] = "lasso", ""
        now = gallery.kind, gallery.suggested
        (title,) = (title for title, choice in self._choices.items() if choice == now)
        offer(self.what, {title: title for title in self._choices}, title)
        offer(
            self.answer,
            {tr("choose…"): ""} | {settings.wording(a): a for a in settings.answers},
            gallery.answer,
        )
        self.accept.setText(tr("⏎  Label {count}", count=len(gallery.chosen)))
        self.accept.setEnabled(bool(gallery.page))
        for widget in (self.accept, self._as, self.answer):
            widget.setVisible(gallery.labels)
