"""Using the real window as a person would."""

from pathlib import Path

from qtpy.QtCore import QObject, Qt, QUrl, Slot
from qtpy.QtGui import QKeySequence
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication, QDialog

from napari_octcadx.reader import panel_of


class Window:
    """What a user can do and see."""

    def __init__(self, viewer, qtbot):
        self.viewer, self.qtbot = viewer, qtbot
        viewer.window.set_geometry(0, 0, 1366, 705)  # a laptop, less its title bar and task bar
        self.panel = panel_of(viewer)
        self.session, self.result = self.panel.session, self.panel.result
        self.canvas = viewer.window._qt_viewer.canvas.native
        self.activate()

    def activate(self):
        self.panel.window().activateWindow()
        self.wait(self.panel.isActiveWindow)

    def wait(self, condition):
        self.qtbot.waitUntil(lambda: bool(condition()), timeout=60_000)

    def drop(self, path):
        before = self.session.shown
        self.viewer.open(path, plugin="napari-octcadx")
        self.wait(lambda: self.session.shown not in (None, before))

    def click(self, widget, place=None):
        assert widget.isVisible()
        QTest.mouseClick(widget, Qt.MouseButton.LeftButton, pos=place or widget.rect().center())

    def click_cell(self, frame, patch):
        self.click(self.panel.matrix, self.panel.matrix.cell_rect(frame, patch).center().toPoint())

    def drag(self, widget, *points):
        left = Qt.MouseButton.LeftButton
        QTest.mousePress(widget, left, pos=points[0].toPoint())
        for point in points:
            QTest.mouseMove(widget, point.toPoint())
        QTest.mouseRelease(widget, left, pos=points[-1].toPoint())

    def drag_cells(self, first, last):
        matrix = self.panel.matrix
        self.drag(matrix, matrix.cell_rect(*first).center(), matrix.cell_rect(*last).center())

    def choose(self, box, words):
        box.setCurrentText(words)
        assert box.currentText() == words
        box.activated.emit(box.currentIndex())

    def press(self, keys):
        QTest.keySequence(QApplication.focusWidget() or self.canvas, QKeySequence(keys))

    def click_row(self, table, row):
        self.click(table.viewport(), table.visualRect(table.model().index(row, 0)).center())

    def dialogs(self):
        return [dialog for dialog in self.panel.findChildren(QDialog) if dialog.isVisible()]

    def dialog(self):
        (shown,) = self.dialogs()
        return shown

    @property
    def headline(self):
        return self.panel.banner.headline.text()

    @property
    def drawn_labels(self):
        layer = self.viewer.layers["Patch labels"]
        return layer.text.values[layer.shown].tolist() if layer.shown.any() else []

    @property
    def message(self):
        return self.panel.messages.log.toPlainText()

    def assert_fits(self):
        self.qtbot.wait(50)
        assert self.panel.verticalScrollBar().maximum() == 0
        assert self.panel.widget().minimumSizeHint().width() <= self.panel.viewport().width()
        assert self.panel.window().height() <= 705


class SystemViewer(QObject):
    """In place of the system's viewer of PDF and HTML."""

    def __init__(self):
        super().__init__()
        self.files = []

    @Slot(QUrl)
    def show(self, url):
        self.files.append(Path(url.toLocalFile()))
