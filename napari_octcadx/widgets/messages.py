"""The progress bar and the message box."""

from collections.abc import Callable
from pathlib import Path

from qtpy.QtWidgets import QPlainTextEdit, QProgressBar, QWidget

from napari_octcadx.controls.parts import button, column, row
from napari_octcadx.core.notifier import Notifier
from octcadx.language import tr
from octcadx.progress import ProgressUpdate

_LINES = 3


class JobProgress(QProgressBar):
    """Appears while an import, an export or a backup is under way."""

    def __init__(self, notifier: Notifier) -> None:
        super().__init__()
        self.hide()
        notifier.progressed.connect(self._draw)

    def _draw(self, update: ProgressUpdate) -> None:
        self.setVisible(update.total > 1 and update.done < update.total)
        self.setMaximum(update.total)
        self.setValue(update.done)
        self.setFormat(update.description)


class MessageBox(QWidget):
    """Shows the messages until they are dismissed, and offers to restore a damaged study."""

    def __init__(self, notifier: Notifier, restore: Callable[[Path], None]) -> None:
        super().__init__()
        self._notifier, self._restore_study = notifier, restore
        self.log = QPlainTextEdit()
        self.log.setReadOnly(True)
        self.log.setStyleSheet("border: 1px solid #e69f00")
        self.log.setFixedHeight(self.log.fontMetrics().lineSpacing() * _LINES + 16)
        self.dismiss = button(tr("OK"), tr("Close this message"), notifier.dismiss)
        self.restore = button(
            tr("Restore"), tr("Restore the study from its last good backup"), self._restore
        )
        column(self, row(self.log, self.restore, self.dismiss, stretch=self.log))
        notifier.changed.connect(self.draw)

    def draw(self) -> None:
        self.log.setPlainText(self._notifier.text)
        self.restore.setVisible(self._notifier.damaged_file is not None)
        self.setVisible(bool(self._notifier.text))

    def _restore(self) -> None:
        if file := self._notifier.damaged_file:
            self._notifier.dismiss()
            self._restore_study(file)
