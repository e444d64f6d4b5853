"""The gallery's page of thumbnails."""

import math

from qtpy.QtCore import QRectF, Qt
from qtpy.QtGui import QColor, QImage, QMouseEvent, QPainter, QPaintEvent, QPen
from qtpy.QtWidgets import QWidget

from napari_octcadx.controls import palette
from napari_octcadx.labelling.gallery_controller import GalleryController, Thumbnail
from octcadx.language import tr, tr_noop

_ROWS = 3
_SMALLEST_SIDE, _LARGEST_SIDE, _CAPTION, _GAP = 80, 240, 14, 3
_WRAPPED = Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap
_EMPTY_MESSAGES = {
    "similar": tr_noop(
        "No similar patches were found. The search needs a readable patch of a training patient, "
        "and finds only unlabelled patches."
    ),
    "suggested": tr_noop(
        "No unlabelled patch is suggested as this class. "
        "Suggestions start once two classes have labels."
    ),
    "lasso": tr_noop("On the map, draw around some unlabelled patches."),
    "atlas": tr_noop("There are no examples yet. Label some patches of training patients first."),
    "doubtful": tr_noop("There are no doubtful labels."),
}


class Thumbnails(QWidget):
    """Draws the whole page at once, so that no patch is accepted unseen."""

    def __init__(self, gallery: GalleryController) -> None:
        super().__init__()
        self._gallery = gallery
        self.setMinimumSize(_SMALLEST_SIDE, _SMALLEST_SIDE)
        self.setToolTip(
            tr("Click a patch to select or deselect it. Right-click to open the patch in its scan.")
        )
        gallery.changed.connect(self.update)

    def capacity(self) -> int:
        side = min(max(self.height() // _ROWS, _SMALLEST_SIDE), _LARGEST_SIDE)
        return max((self.width() // side) * (self.height() // side), 4)

    def rects(self) -> list[QRectF]:
        count = len(self._gallery.thumbnails)

        def side_with(columns: int) -> float:
            rows = math.ceil(max(count, 1) / columns)
            return min(self.width() / columns, self.height() / rows, _LARGEST_SIDE)

        columns = max(range(count + 1, 0, -1), key=side_with)
        side, positions = side_with(columns), (divmod(index, columns) for index in range(count))
        return [QRectF(x * side, y * side, side - _GAP, side - _GAP) for y, x in positions]

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self.setFocus()  # away from any text field, so that Enter accepts
        for thumbnail, rect in zip(self._gallery.thumbnails, self.rects(), strict=True):
            if not rect.contains(event.position()):
                continue
            if event.button() == Qt.MouseButton.RightButton or not self._gallery.can_label:
                self._gallery.open_patch(thumbnail.patch)
            else:
                self._gallery.toggle_patch(thumbnail.patch)

    def paintEvent(self, event: QPaintEvent) -> None:
        gallery = self._gallery
        with QPainter(self) as painter:
            if not gallery.page:
                message = (
                    tr("Preparing suggestions…")
                    if gallery.extracting
                    else tr(_EMPTY_MESSAGES[gallery.kind])
                )
                painter.drawText(
                    self.rect(), _WRAPPED, tr("Searching…") if gallery.page is None else message
                )
            painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
            for thumbnail, rect in zip(self._gallery.thumbnails, self.rects(), strict=True):
                self._paint_thumbnail(painter, thumbnail, rect)

    def _paint_thumbnail(self, painter: QPainter, thumbnail: Thumbnail, rect: QRectF) -> None:
        gallery, (patch, pixels) = self._gallery, thumbnail
        rows, columns = pixels.shape
        grey = QImage.Format.Format_Grayscale8
        painter.drawImage(rect, QImage(pixels.data, columns, rows, columns, grey))
        wording = gallery.settings.display_name
        words = wording(patch.label or (f"{patch.suggestion}?" if patch.suggestion else ""))
        if gallery.kind == "doubtful":
            words = tr("{answer}, or {other}?", answer=words, other=patch.suggestion)
        elif gallery.is_selected(patch):
            painter.setPen(QPen(QColor(palette.GRID), 2))
            painter.drawRect(rect.adjusted(1, 1, -1, -1))
            agrees = patch.suggestion in (None, gallery.answer)
            words = f"{'' if agrees else words} → {wording(gallery.answer) or '?'}".strip()
        elif gallery.can_label and not patch.label:
            painter.fillRect(rect, QColor(0, 0, 0, 110))
            words = f"✕ {words}"
        if thumbnail is gallery.current:
            painter.setPen(QPen(QColor(palette.SELECTED), 2))  # as on the image
            painter.drawRect(rect.adjusted(1, 1, -1, -1))
        caption, font = rect.adjusted(2, rect.height() - _CAPTION - 2, -2, -2), painter.font()
        font.setPixelSize(11)
        font.setBold(patch.label is not None)
        font.setItalic(patch.label is None)
        painter.setFont(font)
        colour = patch.label and palette.answer_colour(gallery.settings, patch.label)
        if words:
            painter.fillRect(caption, QColor(colour or "black"))
            painter.setPen(QColor("white"))
            painter.drawText(caption, Qt.AlignmentFlag.AlignCenter, words)
