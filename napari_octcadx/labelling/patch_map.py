"""The map of the training patients' patches, with a lasso."""

from statistics import median

from qtpy.QtCore import QPointF, QRectF, Qt
from qtpy.QtGui import QColor, QMouseEvent, QPainter, QPaintEvent, QPen
from qtpy.QtWidgets import QWidget

from napari_octcadx.controls import palette
from napari_octcadx.labelling.gallery_controller import GalleryController
from octcadx.language import tr

_MARGIN = 8


class PatchMap(QWidget):
    """Draws each patch as a dot. Drawing around dots shows their patches in the gallery."""

    def __init__(self, gallery: GalleryController) -> None:
        super().__init__()
        self._gallery = gallery
        self._lasso: list[tuple[float, float]] = []
        self.setToolTip(
            tr(
                "Similar patches are close together. Draw around some dots to see their patches.\n"
                "Large dots are labelled. Small dots have the colour of their suggested class."
            )
        )
        gallery.map_changed.connect(self.update)

    def point(self, x: float, y: float) -> QPointF:
        area = self._area()
        return area.topLeft() + QPointF(x * area.width(), y * area.height())

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        area = self._area()
        position = event.position() - area.topLeft()
        self._lasso.append((position.x() / area.width(), position.y() / area.height()))
        self.update()

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        self.setFocus()
        lasso, self._lasso = self._lasso, []
        if len(lasso) > 2:
            self._gallery.show_lasso(lasso)

    def paintEvent(self, event: QPaintEvent) -> None:
        settings, dots = self._gallery.settings, self._gallery.points
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), QColor("black"))
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            for labelled, size, alpha in ((False, 3, 0.55), (True, 6, 1)):
                for answer in (None, *settings.answers):
                    colour = QColor(palette.map_colour(settings, answer))
                    colour.setAlphaF(alpha if answer else 1)
                    painter.setPen(QPen(colour, size, c=Qt.PenCapStyle.RoundCap))
                    group = [
                        dot for dot in dots if (dot.answer, dot.labelled) == (answer, labelled)
                    ]
                    painter.drawPoints([self.point(dot.x, dot.y) for dot in group])
            for name in settings.classes:
                if group := [dot for dot in dots if dot.answer == name]:
                    middle = self.point(median(d.x for d in group), median(d.y for d in group))
                    self._paint_name(painter, name, middle)
            painter.setPen(QPen(QColor(palette.SELECTED), 1, Qt.PenStyle.DashLine))
            painter.drawPolygon([self.point(*spot) for spot in self._lasso or self._gallery.lasso])

    def _paint_name(self, painter: QPainter, name: str, middle: QPointF) -> None:
        box = QRectF(painter.fontMetrics().boundingRect(name)).adjusted(-3, 0, 3, 0)
        box.moveCenter(middle)
        box.moveLeft(min(max(box.left(), 0), self.width() - box.width()))
        painter.fillRect(box, QColor(0, 0, 0, 170))
        painter.setPen(QColor(palette.map_colour(self._gallery.settings, name)))
        painter.drawText(box, Qt.AlignmentFlag.AlignCenter, name)

    def _area(self) -> QRectF:
        return QRectF(self.rect()).adjusted(_MARGIN, _MARGIN, -_MARGIN, -_MARGIN)
