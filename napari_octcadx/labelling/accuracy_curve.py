"""The live model's accuracy against the number of labels; until there is one, what it is doing."""

from qtpy.QtCore import QPointF, QRectF, Qt
from qtpy.QtGui import QColor, QPainter, QPaintEvent, QPen
from qtpy.QtWidgets import QWidget

from napari_octcadx.labelling.suggestion_controller import SuggestionController
from napari_octcadx.widgets import palette
from octcadx.language import tr

_LINE = 12
_WRAPPED = Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap


class LiveCurve(QWidget):
    def __init__(self, guidance: SuggestionController) -> None:
        super().__init__()
        self._guidance = guidance
        self.setMinimumHeight(5 * _LINE)
        self.setToolTip(
            tr(
                "The live model's estimated accuracy on patients whose labels are held out.\n"
                "When the curve is flat, more labels add little: fine-tune.\n"
                "It says nothing of a class that has no labels yet."
            )
        )
        for signal in (guidance.advised, guidance.curve_changed):
            signal.connect(self.update)

    @property
    def status(self) -> str:
        advice, curve = self._guidance.advice, self._guidance.curve
        if advice and self._guidance.measurer:
            done = advice.scans - advice.unmeasured
            return tr("Measuring scans: {done:,} of {total:,}", done=done, total=advice.scans)
        if curve:
            return tr(
                "≈ {accuracy:.0%} at {labels:,} labels",
                accuracy=curve[-1].accuracy,
                labels=curve[-1].labels,
            )
        return tr("The live model's accuracy shows here after some 25 labels of several patients.")

    def paintEvent(self, event: QPaintEvent) -> None:
        curve, whole = self._guidance.curve, QRectF(self.rect())
        with QPainter(self) as painter:
            font = painter.font()
            font.setPixelSize(10)
            painter.setFont(font)
            if not curve:
                painter.drawText(whole, _WRAPPED, self.status)
                return
            painter.drawText(QRectF(0, 0, whole.width(), _LINE), _WRAPPED, self.status)
            area = whole.adjusted(26, 1.5 * _LINE, -4, -_LINE / 2)
            floor = min(int(10 * min(point.accuracy for point in curve)) / 10, 0.8)
            for level, y in ((1, area.top()), (floor, area.bottom())):
                painter.drawText(
                    QRectF(0, y - _LINE / 2, 24, _LINE), _WRAPPED, f"{100 * level:.0f}"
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
            painter.setPen(QPen(QColor(palette.HELD_BACK), 2))
            painter.drawPolyline(points)
            painter.drawEllipse(points[-1], 1.5, 1.5)
