"""The gallery's dock, with the map, the page's controls and the thumbnails."""

from qtpy.QtCore import Qt
from qtpy.QtGui import QCloseEvent
from qtpy.QtWidgets import QDockWidget, QHBoxLayout, QLabel, QMainWindow, QWidget

from napari_octcadx.controls.parts import button, column, combo_box, row, set_choices
from napari_octcadx.labelling.gallery_controller import GalleryController, PageKind
from napari_octcadx.labelling.patch_map import PatchMap
from napari_octcadx.labelling.thumbnails import Thumbnails
from octcadx.language import tr

_FRACTION_OF_WINDOW = 0.42


class GalleryDock(QDockWidget):
    """Sits under the image while the gallery is open."""

    def __init__(self, panel: QWidget, gallery: GalleryController) -> None:
        super().__init__(tr("Gallery"), panel)
        self._panel, self._gallery = panel, gallery
        self._choices: dict[str, tuple[PageKind, str]] = {}
        self.setObjectName("OCT CADx gallery")
        self.setTitleBarWidget(QWidget())  # the thumbnails need the room
        self.map, self.thumbnails = PatchMap(gallery), Thumbnails(gallery)
        self.kind = combo_box(
            tr("Which patches to show. Choose the same entry again to go back to its first page")
        )
        self.kind.activated.connect(lambda: gallery.show(*self._choices[self.kind.currentText()]))
        self.answer = combo_box(tr("The label for the selected patches"))
        self.answer.activated.connect(lambda: gallery.set_answer(self.answer.currentData()))
        self.accept = button(
            "",
            tr("Label the selected patches (Enter). First click any wrong patch to deselect it"),
            gallery.accept,
        )
        self._as = QLabel(tr("as"))
        close = button(tr("Close"), tr("Close the gallery"), gallery.toggle)
        body = QHBoxLayout()
        body.addWidget(self.map, stretch=3)
        body.addWidget(self.thumbnails, stretch=7)
        controls = row(self.kind, self.accept, self._as, self.answer, close, stretch=self.kind)
        self.setWidget(content := QWidget())
        column(content, controls, body, margin=2).setStretch(1, 1)
        self.hide()
        gallery.page_size = self.thumbnails.capacity
        gallery.toggled.connect(self._dock_or_hide)
        gallery.changed.connect(self._draw)

    def closeEvent(self, event: QCloseEvent) -> None:
        self._gallery.set_open(False)

    def _dock_or_hide(self) -> None:
        window = self._panel.window()
        if self._gallery.is_open and isinstance(window, QMainWindow):
            # So that the panel and the layer list keep their height.
            window.setCorner(Qt.Corner.BottomRightCorner, Qt.DockWidgetArea.RightDockWidgetArea)
            window.setCorner(Qt.Corner.BottomLeftCorner, Qt.DockWidgetArea.LeftDockWidgetArea)
            window.addDockWidget(Qt.DockWidgetArea.BottomDockWidgetArea, self)
            self.show()
            height = round(window.height() * _FRACTION_OF_WINDOW)
            window.resizeDocks([self], [height], Qt.Orientation.Vertical)
            if layout := window.layout():
                layout.activate()  # the first page is as large as the room for it
        else:
            self.setParent(self._panel)
            self.hide()

    def _draw(self) -> None:
        gallery, settings = self._gallery, self._gallery.settings
        self._choices = {tr("Similar to the current patch"): ("similar", "")}
        self._choices |= {
            tr("Suggested as {name}", name=name): ("suggested", name) for name in settings.classes
        }
        self._choices[tr("Atlas: labelled examples of each class")] = "atlas", ""
        self._choices[tr("Doubtful labels")] = "doubtful", ""
        self._choices[tr("Selected on the map")] = "lasso", ""
        current = gallery.kind, gallery.suggested_class
        (title,) = (title for title, choice in self._choices.items() if choice == current)
        set_choices(self.kind, {title: title for title in self._choices}, title)
        set_choices(
            self.answer,
            {tr("choose…"): ""} | {settings.display_name(a): a for a in settings.answers},
            gallery.answer,
        )
        self.accept.setText(tr("⏎  Label {count}", count=len(gallery.selected)))
        self.accept.setEnabled(bool(gallery.page))
        for widget in (self.accept, self._as, self.answer):
            widget.setVisible(gallery.can_label)
