"""The twelve sectors, each with its verdict. A click opens its volume."""

from qtpy.QtCore import QEvent, QPointF, QRectF, Qt
from qtpy.QtGui import QColor, QHelpEvent, QMouseEvent, QPainter, QPaintEvent, QPen, QPolygonF
from qtpy.QtWidgets import QToolTip, QWidget

from napari_octcadx.exams.exam_controller import ExamController
from napari_octcadx.widgets import palette
from octcadx.clinic import verdict_styles, words
from octcadx.diagnosis.patient import CLOCKS

_SIDE = 172


class ClockFace(QWidget):
    def __init__(self, visit: ExamController) -> None:
        super().__init__()
        self._visit = visit
        self.setFixedSize(_SIDE, _SIDE)
        self.setCursor(Qt.CursorShape.PointingHandCursor)
        visit.changed.connect(self.update)

    def middle_of(self, clock: int) -> QPointF:
        return _at(verdict_styles.on_clock(clock, verdict_styles.SYMBOLS))

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self.setFocus()  # away from any text field, so that the keys work
        exam, clock = self._visit.exam, _clock_at(event.position())
        if exam and clock and (reading := exam.reading(exam.assessment.sectors[clock].scan)):
            self._visit.show(reading)

    def event(self, event: QEvent) -> bool:
        exam = self._visit.exam
        if isinstance(event, QHelpEvent) and exam and (clock := _clock_at(QPointF(event.pos()))):
            status = words.name(exam.assessment.sectors[clock].status)
            QToolTip.showText(event.globalPos(), f"{words.place(clock)}: {status}", self)
            return True
        return super().event(event)

    def paintEvent(self, event: QPaintEvent) -> None:
        if (exam := self._visit.exam) is None:
            return
        ink = self.palette().windowText().color()
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            for clock, sector in exam.assessment.sectors.items():
                mark, reading = verdict_styles.MARKS[sector.status], exam.reading(sector.scan)
                painter.setPen(QColor(palette.ON_EITHER_THEME))
                painter.setBrush(QColor(mark.fill or "transparent"))
                painter.drawPolygon(_outline(clock))
                symbol = mark.symbol + verdict_styles.OVERRULED * bool(reading and reading.overrule)
                _write(painter, self.middle_of(clock), symbol, 15, QColor(mark.ink))
                _write(
                    painter,
                    _at(verdict_styles.on_clock(clock, verdict_styles.NUMERALS)),
                    str(clock),
                    11,
                    ink,
                )
            if (shown := self._visit.reading) and shown.clock:
                painter.setPen(QPen(ink, 2.5))
                painter.setBrush(Qt.BrushStyle.NoBrush)
                painter.drawPolygon(_outline(shown.clock))


def _at(point: verdict_styles.Point) -> QPointF:
    return QPointF(1 + point[0], 1 - point[1]) * _SIDE / 2


def _outline(clock: int) -> QPolygonF:
    return QPolygonF([_at(point) for point in verdict_styles.sector_outline(clock)])


def _clock_at(point: QPointF) -> int | None:
    rule = Qt.FillRule.OddEvenFill
    return next((clock for clock in CLOCKS if _outline(clock).containsPoint(point, rule)), None)


def _write(painter: QPainter, centre: QPointF, text: str, pixels: int, ink: QColor) -> None:
    font = painter.font()
    font.setPixelSize(pixels)
    painter.setFont(font)
    painter.setPen(ink)
    painter.drawText(
        QRectF(-15, -15, 30, 30).translated(centre), Qt.AlignmentFlag.AlignCenter, text
    )
