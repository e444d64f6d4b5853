"""What went wrong or was left out. It stays until she has read it."""

from qtpy.QtWidgets import QPlainTextEdit, QWidget

from napari_octcadx.session import Session
from napari_octcadx.widgets.parts import button, column, row

_LINES = 4


class Messages(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self.log = QPlainTextEdit()
        self.log.setReadOnly(True)
        self.log.setStyleSheet("border: 1px solid #e69f00")
        self.log.setFixedHeight(self.log.fontMetrics().lineSpacing() * _LINES + 16)
        self.dismiss = button("OK", "Put this message away", self._clear)
        column(self, row(self.log, self.dismiss, stretch=self.log))
        self.hide()
        session.told.connect(self._add)

    def _add(self, message: str) -> None:
        earlier = self.log.toPlainText()
        if not earlier.startswith(message):
            self.log.setPlainText(f"{message}\n{earlier}".strip())
        self.show()

    def _clear(self) -> None:
        self.log.clear()
        self.hide()
