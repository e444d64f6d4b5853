"""The live model's accuracy against the number of labels."""

from qtpy.QtCore import QPointF, QRectF, Qt
from qtpy.QtGui import QColor, QPainter, QPaintEvent, QPen
from qtpy.QtWidgets import QWidget

from napari_octcadx.controls import palette
from napari_octcadx.labelling.suggestion_controller import SuggestionController
from octcadx.language import tr

_LINE_HEIGHT = 12
_WRAPPED = Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap


class AccuracyCurve(QWidget):
    """Draws the curve or, until there is one, says what the live model is doing."""

    def __init__(self, suggestions: SuggestionController) -> None:
        super().__init__()
        self._suggestions = suggestions
        self.setMinimumHeight(5 * _LINE_HEIGHT)
        self.setToolTip(
            tr(
                "The live model's estimated accuracy, on patients that it was not trained on.\n"
                "When the curve is flat, more labels add little, and it is time to fine-tune.\n"
                "The curve does not cover a class that has no labels yet."
            )
        )
        suggestions.changed.connect(self.update)

    @property
    def status(self) -> str:
        status, curve = self._suggestions.status, self._suggestions.curve
        if status and self._suggestions.extracting:
            done = status.scans - status.uncached
            return tr(
                "Preparing suggestions: {done:,} of {total:,} scans", done=done, total=status.scans
            )
        if curve:
            return tr(
                "≈ {accuracy:.0%} at {labels:,} labels",
                accuracy=curve[-1].accuracy,
                labels=curve[-1].labels,
            )
        return tr("Label about 25 patches of several patients to see the live model's accuracy.")

    def paintEvent(self, event: QPaintEvent) -> None:
        curve, bounds = self._suggestions.curve, QRectF(self.rect())
        with QPainter(self) as painter:
            font = painter.font()
            font.setPixelSize(10)
            painter.setFont(font)
            if not curve:
                painter.drawText(bounds, _WRAPPED, self.status)
                return
            painter.drawText(QRectF(0, 0, bounds.width(), _LINE_HEIGHT), _WRAPPED, self.status)
            area = bounds.adjusted(26, 1.5 * _LINE_HEIGHT, -4, -_LINE_HEIGHT / 2)
            floor = min(int(10 * min(point.accuracy for point in curve)) / 10, 0.8)
            for level, y in ((1, area.top()), (floor, area.bottom())):
                painter.drawText(
                    QRectF(0, y - _LINE_HEIGHT / 2, 24, _LINE_HEIGHT),
                    _WRAPPED,
                    f"{100 * level:.0f}",
                )
            painter.setPen(QColor(palette.NEUTRAL))
            painter.drawRect(area)
            points = [
                area.bottomLeft()
                + QPointF(
                    area.width() * labels / curve[-1].labels,
                    area.height() * (floor - accuracy) / (1 - floor),
                )
                for labels, accuracy in curve
            ]
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(QPen(QColor(palette.VALIDATION), 2))
            painter.drawPolyline(points)
            painter.drawEllipse(points[-1], 1.5, 1.5)
