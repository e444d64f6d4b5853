"""Driving the plugin: its controllers alone, or the real window as a person would."""

from contextlib import contextmanager
from pathlib import Path
from threading import Event

from qtpy.QtCore import QObject, Qt, QUrl, Slot
from qtpy.QtGui import QKeySequence
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication, QDialog

from napari_octcadx.widgets.language_menu import LanguageMenu
from octcadx import language


@contextmanager
def blocked(executor):
    """Holds back an executor's later jobs, as a slow disk or a long import would."""
    executor.run((released := Event()).wait)
    try:
        yield
    finally:
        released.set()


def stored_cells(study, scan):
    return {study.settings.cell_of(label.window): label.answer for label in study.labels.of(scan)}


class App:
    """A session, with short names for its current parts."""

    def __init__(self, session, qtbot):
        self.session, self.qtbot = session, qtbot

    @property
    def workspace(self):
        return self.session.workspace

    @property
    def context(self):
        return self.workspace.context

    @property
    def view(self):
        return self.session.view

    @property
    def message(self):
        return self.session.notifier.text

    def wait(self, condition):
        self.qtbot.waitUntil(lambda: bool(condition()), timeout=60_000)

    def wait_for_edits(self):
        self.wait(lambda: not self.view.jobs.edits.pending)

    def open(self, path):
        """Open a study or a scan, and wait until a scan and the study's lists are shown."""
        before = self.view.loaded
        self.start_opening(path)
        self.wait(lambda: self.view.loaded not in (None, before))
        self.wait_for_edits()

    def start_opening(self, path):
        self.session.open(path)

    def close(self):
        for worker in list(self.workspace.training.workers.values()) if self.workspace else ():
            worker.cancel()
        self.session.switch_to(None)
        self.session.stop()


class Window(App):
    """What a user can do and see."""

    def __init__(self, viewer, qtbot):
        self.viewer, self.qtbot = viewer, qtbot
        viewer.window.set_geometry(0, 0, 1366, 705)  # a laptop, less its title bar and task bar
        self.canvas = viewer.window._qt_viewer.canvas.native
        self.find_panel()

    def find_panel(self):
        from napari_octcadx.widgets.panel import panel_of  # it imports napari

        self.panel = panel_of(self.viewer)
        self.session = self.panel.session
        self.activate()

    def choose_language(self, code):
        (menu,) = [x.menu() for x in self.panel.findChildren(LanguageMenu) if x.isVisible()]
        (action,) = [x for x in menu.actions() if x.text() == language.NAMES[code]]
        action.trigger()

    def activate(self):
        self.panel.window().activateWindow()
        self.wait(self.panel.isActiveWindow)

    def start_opening(self, path):
        self.viewer.open(path, plugin="napari-octcadx")

    def click(self, widget, position=None):
        assert widget.isVisible()
        QTest.mouseClick(widget, Qt.MouseButton.LeftButton, pos=position or widget.rect().center())

    def click_tab(self, mode):
        bar = self.page.tab_bar
        self.lay_out()
        self.click(bar, bar.tabRect(self.workspace.tabs.index(mode)).center())
        assert self.workspace.tab is mode
        self.lay_out()

    def click_cell(self, frame, patch):
        self.click(self.page.matrix, self.page.matrix.cell_rect(frame, patch).center().toPoint())

    def click_clock(self, clock):
        self.click(self.page.summary.clock, self.page.summary.clock.middle_of(clock).toPoint())

    def click_row(self, table, row):
        self.lay_out()
        self.click(table.viewport(), table.visualRect(table.model().index(row, 0)).center())

    def drag(self, widget, *points):
        left = Qt.MouseButton.LeftButton
        QTest.mousePress(widget, left, pos=points[0].toPoint())
        for point in points:
            QTest.mouseMove(widget, point.toPoint())
        QTest.mouseRelease(widget, left, pos=points[-1].toPoint())

    def drag_cells(self, first, last):
        matrix = self.page.matrix
        self.drag(matrix, matrix.cell_rect(*first).center(), matrix.cell_rect(*last).center())

    def choose(self, box, text):
        box.setCurrentText(text)
        assert box.currentText() == text
        box.activated.emit(box.currentIndex())

    def press(self, keys):
        QTest.keySequence(QApplication.focusWidget() or self.canvas, QKeySequence(keys))

    def dialogs(self):
        return [dialog for dialog in self.panel.findChildren(QDialog) if dialog.isVisible()]

    def dialog(self):
        self.wait(self.dialogs)
        (dialog,) = self.dialogs()
        return dialog

    @property
    def page(self):
        return self.panel.page

    @property
    def headline(self):
        return self.page.banner.headline.text()

    @property
    def drawn_labels(self):
        layer = self.viewer.layers["Patch labels"]
        return layer.text.values[layer.shown].tolist() if layer.shown.any() else []

    @property
    def message(self):
        log = self.page.messages.log
        return log.toPlainText() if log.isVisible() else ""

    def lay_out(self):
        for _ in range(10):  # a change of size climbs one level of nested layouts at a time
            QApplication.processEvents()

    def assert_fits(self):
        self.lay_out()
        assert self.panel.verticalScrollBar().maximum() == 0
        assert self.panel.widget().minimumSizeHint().width() <= self.panel.viewport().width()
        assert self.panel.window().height() <= 705


class SystemViewer(QObject):
    """Takes the place of the system's viewer of PDF and HTML."""

    def __init__(self):
        super().__init__()
        self.files = []

    @Slot(QUrl)
    def show(self, url):
        self.files.append(Path(url.toLocalFile()))
