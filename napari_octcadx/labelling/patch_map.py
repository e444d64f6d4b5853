"""The map of the training patients' patches, with a lasso."""

from statistics import median

from qtpy.QtCore import QPointF, QRectF, Qt
from qtpy.QtGui import QColor, QMouseEvent, QPainter, QPaintEvent, QPen
from qtpy.QtWidgets import QWidget

from napari_octcadx.core.session import Session
from napari_octcadx.labelling.gallery_controller import GalleryController
from napari_octcadx.widgets import palette
from octcadx.language import tr

_MARGIN = 8


class PatchMap(QWidget):
    def __init__(self, session: Session, gallery: GalleryController) -> None:
        super().__init__()
        self._session, self._gallery = session, gallery
        self._drawing: list[tuple[float, float]] = []
        self.setToolTip(
            tr(
                "Patches that are alike lie together. Draw round some to see them.\n"
                "Large dots are labelled; small ones have the colour of their suggestion."
            )
        )
        gallery.map_changed.connect(self.update)

    def point(self, x: float, y: float) -> QPointF:
        area = self._area()
        return area.topLeft() + QPointF(x * area.width(), y * area.height())

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        area = self._area()
        place = event.position() - area.topLeft()
        self._drawing.append((place.x() / area.width(), place.y() / area.height()))
        self.update()

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        self.setFocus()
        lasso, self._drawing = self._drawing, []
        if len(lasso) > 2:
            self._gallery.show_inside(lasso)

    def paintEvent(self, event: QPaintEvent) -> None:
        settings, dots = self._session.settings, self._gallery.dots
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), QColor("black"))
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            for labelled, size, alpha in ((False, 3, 0.55), (True, 6, 1)):
                for answer in (None, *settings.answers):
                    colour = QColor(palette.map_colour(settings, answer))
                    colour.setAlphaF(alpha if answer else 1)
                    painter.setPen(QPen(colour, size, c=Qt.PenCapStyle.RoundCap))
                    some = [dot for dot in dots if (dot.answer, dot.labelled) == (answer, labelled)]
                    painter.drawPoints([self.point(dot.x, dot.y) for dot in some])
            for name in settings.classes:
                if some := [dot for dot in dots if dot.answer == name]:
                    middle = self.point(median(d.x for d in some), median(d.y for d in some))
                    self._paint_name(painter, name, middle)
            painter.setPen(QPen(QColor(palette.SELECTED), 1, Qt.PenStyle.DashLine))
            painter.drawPolygon(
                [self.point(*spot) for spot in self._drawing or self._gallery.lasso]
            )

    def _paint_name(self, painter: QPainter, name: str, middle: QPointF) -> None:
        box = QRectF(painter.fontMetrics().boundingRect(name)).adjusted(-3, 0, 3, 0)
        box.moveCenter(middle)
        box.moveLeft(min(max(box.left(), 0), self.width() - box.width()))
        painter.fillRect(box, QColor(0, 0, 0, 170))
        painter.setPen(QColor(palette.map_colour(self._session.settings, name)))
        painter.drawText(box, Qt.AlignmentFlag.AlignCenter, name)

    def _area(self) -> QRectF:
        return QRectF(self.rect()).adjusted(_MARGIN, _MARGIN, -_MARGIN, -_MARGIN)
