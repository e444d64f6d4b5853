"""The cervix as a clock face."""

from qtpy.QtCore import QEvent, QPointF, QRectF, Qt
from qtpy.QtGui import QColor, QHelpEvent, QMouseEvent, QPainter, QPaintEvent, QPen, QPolygonF
from qtpy.QtWidgets import QToolTip, QWidget

from napari_octcadx.controls import palette
from napari_octcadx.exams.exam_controller import ExamController
from octcadx.clinic import exam_text, verdict_styles
from octcadx.diagnosis.patient import CLOCKS

_DIAMETER = 172


class ClockFace(QWidget):
    """Draws the twelve sectors with their verdicts. A click opens a sector's volume."""

    def __init__(self, exams: ExamController) -> None:
        super().__init__()
        self._exams = exams
        self.setFixedSize(_DIAMETER, _DIAMETER)
        self.setCursor(Qt.CursorShape.PointingHandCursor)
        exams.changed.connect(self.update)

    def middle_of(self, clock: int) -> QPointF:
        return _to_pixels(verdict_styles.clock_point(clock, verdict_styles.SYMBOL_RADIUS))

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self.setFocus()  # away from any text field, so that the keys work
        exam, clock = self._exams.exam, _clock_at(event.position())
        if exam and clock and (reading := exam.reading(exam.assessment.sectors[clock].scan)):
            self._exams.show(reading)

    def event(self, event: QEvent) -> bool:
        exam = self._exams.exam
        if isinstance(event, QHelpEvent) and exam and (clock := _clock_at(QPointF(event.pos()))):
            status = exam_text.status_name(exam.assessment.sectors[clock].status)
            QToolTip.showText(
                event.globalPos(), f"{exam_text.position_label(clock)}: {status}", self
            )
            return True
        return super().event(event)

    def paintEvent(self, event: QPaintEvent) -> None:
        if (exam := self._exams.exam) is None:
            return
        ink = self.palette().windowText().color()
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            for clock, sector in exam.assessment.sectors.items():
                mark, reading = (
                    verdict_styles.VERDICT_STYLES[sector.status],
                    exam.reading(sector.scan),
                )
                painter.setPen(QColor(palette.ON_EITHER_THEME))
                painter.setBrush(QColor(mark.fill or "transparent"))
                painter.drawPolygon(_outline(clock))
                overruled = verdict_styles.OVERRULED_MARK if reading and reading.overrule else ""
                _draw_text(
                    painter, self.middle_of(clock), mark.symbol + overruled, 15, QColor(mark.ink)
                )
                numeral = _to_pixels(
                    verdict_styles.clock_point(clock, verdict_styles.NUMERAL_RADIUS)
                )
                _draw_text(painter, numeral, str(clock), 11, ink)
            if (current := self._exams.reading) and current.clock:
                painter.setPen(QPen(ink, 2.5))
                painter.setBrush(Qt.BrushStyle.NoBrush)
                painter.drawPolygon(_outline(current.clock))


def _to_pixels(point: verdict_styles.Point) -> QPointF:
    return QPointF(1 + point[0], 1 - point[1]) * _DIAMETER / 2


def _outline(clock: int) -> QPolygonF:
    return QPolygonF([_to_pixels(point) for point in verdict_styles.sector_outline(clock)])


def _clock_at(point: QPointF) -> int | None:
    rule = Qt.FillRule.OddEvenFill
    return next((clock for clock in CLOCKS if _outline(clock).containsPoint(point, rule)), None)


def _draw_text(painter: QPainter, centre: QPointF, text: str, pixels: int, ink: QColor) -> None:
    font = painter.font()
    font.setPixelSize(pixels)
    painter.setFont(font)
    painter.setPen(ink)
    painter.drawText(
        QRectF(-15, -15, 30, 30).translated(centre), Qt.AlignmentFlag.AlignCenter, text
    )
