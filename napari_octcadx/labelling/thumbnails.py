"""The gallery's page. All of it is always in sight, so that nothing is accepted unseen."""

import math

from qtpy.QtCore import QRectF, Qt
from qtpy.QtGui import QColor, QImage, QMouseEvent, QPainter, QPaintEvent, QPen
from qtpy.QtWidgets import QWidget

from napari_octcadx.core.session import Session
from napari_octcadx.labelling.gallery_controller import GalleryController, Thumbnail
from napari_octcadx.widgets import palette
from octcadx.language import tr, tr_noop

_ROWS = 3
_SMALLEST_SIDE, _LARGEST_SIDE, _CAPTION, _GAP = 80, 240, 14, 3
_WRAPPED = Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap
_WHY_EMPTY = {
    "like": tr_noop(
        "Nothing is like it: it is no training patient's readable patch, or all are labelled."
    ),
    "suggested": tr_noop(
        "No unlabelled patch is suggested as this. The live model needs two classes."
    ),
    "lasso": tr_noop("Draw round some unlabelled patches on the map."),
    "atlas": tr_noop("No training patient's patch is labelled yet."),
    "doubtful": tr_noop("No label is disputed."),
}


class Thumbnails(QWidget):
    def __init__(self, session: Session, gallery: GalleryController) -> None:
        super().__init__()
        self._session, self._gallery = session, gallery
        self.setMinimumSize(_SMALLEST_SIDE, _SMALLEST_SIDE)
        self.setToolTip(
            tr("Click to deselect or select. Right-click to open the patch in its scan.")
        )
        gallery.changed.connect(self.update)

    def capacity(self) -> int:
        side = min(max(self.height() // _ROWS, _SMALLEST_SIDE), _LARGEST_SIDE)
        return max((self.width() // side) * (self.height() // side), 4)

    def rects(self) -> list[QRectF]:
        count = len(self._gallery.shown)

        def side_with(columns: int) -> float:
            rows = math.ceil(max(count, 1) / columns)
            return min(self.width() / columns, self.height() / rows, _LARGEST_SIDE)

        columns = max(range(count + 1, 0, -1), key=side_with)
        side, places = side_with(columns), (divmod(place, columns) for place in range(count))
        return [QRectF(x * side, y * side, side - _GAP, side - _GAP) for y, x in places]

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self.setFocus()  # away from any text field, so that Enter accepts
        for one, rect in zip(self._gallery.shown, self.rects(), strict=True):
            if not rect.contains(event.position()):
                continue
            if event.button() == Qt.MouseButton.RightButton or not self._gallery.labels:
                self._gallery.open_patch(one.patch)
            else:
                self._gallery.toggle_patch(one.patch)

    def paintEvent(self, event: QPaintEvent) -> None:
        gallery = self._gallery
        with QPainter(self) as painter:
            if not gallery.page:
                why = (
                    tr("Measuring the scans…")
                    if gallery.measuring
                    else tr(_WHY_EMPTY[gallery.kind])
                )
                painter.drawText(
                    self.rect(), _WRAPPED, tr("Looking…") if gallery.page is None else why
                )
            painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
            for one, rect in zip(self._gallery.shown, self.rects(), strict=True):
                self._paint_thumbnail(painter, one, rect)

    def _paint_thumbnail(self, painter: QPainter, one: Thumbnail, rect: QRectF) -> None:
        gallery, (patch, pixels) = self._gallery, one
        rows, columns = pixels.shape
        grey = QImage.Format.Format_Grayscale8
        painter.drawImage(rect, QImage(pixels.data, columns, rows, columns, grey))
        wording = self._session.settings.wording
        words = wording(patch.label or (f"{patch.suggestion}?" if patch.suggestion else ""))
        if gallery.kind == "doubtful":
            words = tr("{answer}, or {other}?", answer=words, other=patch.suggestion)
        elif gallery.is_selected(patch):
            painter.setPen(QPen(QColor(palette.GRID), 2))
            painter.drawRect(rect.adjusted(1, 1, -1, -1))
            agrees = patch.suggestion in (None, gallery.answer)
            words = f"{'' if agrees else words} → {wording(gallery.answer) or '?'}".strip()
        elif gallery.labels and not patch.label:
            painter.fillRect(rect, QColor(0, 0, 0, 110))
            words = f"✕ {words}"
        if one is gallery.in_hand:
            painter.setPen(QPen(QColor(palette.SELECTED), 2))  # as on the image
            painter.drawRect(rect.adjusted(1, 1, -1, -1))
        caption, font = rect.adjusted(2, rect.height() - _CAPTION - 2, -2, -2), painter.font()
        font.setPixelSize(11)
        font.setBold(patch.label is not None)
        font.setItalic(patch.label is None)
        painter.setFont(font)
        colour = patch.label and palette.answer_colour(self._session.settings, patch.label)
        if words:
            painter.fillRect(caption, QColor(colour or "black"))
            painter.setPen(QColor("white"))
            painter.drawText(caption, Qt.AlignmentFlag.AlignCenter, words)
