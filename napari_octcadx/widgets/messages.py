"""What went wrong or was left out. It stays until she has read it."""

from pathlib import Path

from qtpy.QtWidgets import QPlainTextEdit, QWidget

from napari_octcadx.core.session import Session
from napari_octcadx.core.study_monitor import StudyMonitor
from napari_octcadx.widgets.parts import button, column, row
from octcadx.language import tr

_LINES = 3


class Messages(QWidget):
    def __init__(self, session: Session, upkeep: StudyMonitor) -> None:
        super().__init__()
        self._upkeep = upkeep
        self._damaged: Path | None = None
        self._told: dict[str, int] = {}
        self.log = QPlainTextEdit()
        self.log.setReadOnly(True)
        self.log.setStyleSheet("border: 1px solid #e69f00")
        self.log.setFixedHeight(self.log.fontMetrics().lineSpacing() * _LINES + 16)
        self.dismiss = button(tr("OK"), tr("Put this message away"), self._clear)
        self.restore = button(tr("Restore"), tr("Go back to the last sound backup"), self._restore)
        column(self, row(self.log, self.restore, self.dismiss, stretch=self.log))
        self.hide()
        session.told.connect(self._add)

    def _add(self, message: str) -> None:
        # Counted, or a second lost label would look like the first.
        self._told[message] = self._told.pop(message, 0) + 1
        lines = (
            tr("({count} times) {message}", count=n, message=words) if n > 1 else words
            for words, n in self._told.items()
        )
        self.log.setPlainText("\n".join(reversed(list(lines))))
        self._damaged = self._upkeep.damaged_file(message) or self._damaged
        self.restore.setVisible(self._damaged is not None)
        self.show()

    def _restore(self) -> None:
        if file := self._damaged:
            self._clear()
            self._upkeep.restore(file)

    def _clear(self) -> None:
        self._damaged = None
        self._told.clear()
        self.log.clear()
        self.hide()
