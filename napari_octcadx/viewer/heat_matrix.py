"""The heat matrix: the risk of each patch, with frames down and patches across."""

import math
from collections.abc import Set

import numpy as np
from napari.utils.colormaps import AVAILABLE_COLORMAPS
from qtpy.QtCore import QLineF, QPointF, QRectF, Qt
from qtpy.QtGui import QBrush, QColor, QLinearGradient, QMouseEvent, QPainter, QPaintEvent, QPen
from qtpy.QtWidgets import QWidget

from napari_octcadx.controls import palette
from napari_octcadx.core.loading import GridCell
from napari_octcadx.core.mode import ModeCapability
from napari_octcadx.core.scan_view import ScanViewState
from octcadx.clinic.verdict_styles import CROSS_COLOUR
from octcadx.language import tr
from octcadx.study.settings import NON_CLASSES

_LEFT, _TOP, _RIGHT, _BOTTOM = 40, 16, 52, 6
_TALLEST_CELL, _TEXT_HEIGHT = 48, 11
_CENTRE = Qt.AlignmentFlag.AlignCenter
_SHADES = [QColor.fromRgbF(*rgba) for rgba in AVAILABLE_COLORMAPS["viridis"].colors.tolist()]


class HeatMatrix(QWidget):
    """Draws the matrix with its labels, cross and colour bar. The mouse selects patches in it."""

    def __init__(self, view: ScanViewState) -> None:
        super().__init__()
        self._view = view
        self._selects_frames = False
        self.setMinimumHeight(90)
        self.setToolTip(
            tr(
                "The risk of each patch. Click a patch or a frame's number, or drag over a block.\n"
                "Bold text is a person's label. Italic text with a question mark is a suggestion.\n"
                "A red outline is a cross of suspicious patches. Hatched ones are unreadable.\n"
                "Grey patches are not scored, or are unlike the model's training scans."
            )
        )
        for signal in (
            view.scan_changed,
            view.result_changed,
            view.selection.changed,
            view.labels_changed,
            view.suggestions_changed,
            view.mode_changed,
        ):
            signal.connect(self.update)

    def cell_rect(self, frame: int, patch: int) -> QRectF:
        area, (frames, patches) = self._area(), self._shape()
        width, height = area.width() / patches, area.height() / frames
        return QRectF(area.left() + patch * width, area.top() + frame * height, width, height)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self.setFocus()  # away from any text field, so that the keys label
        self._selects_frames = event.position().x() < _LEFT
        frame, patch = self._cell_at(event)
        extend = bool(event.modifiers() & Qt.KeyboardModifier.ShiftModifier)
        self._view.selection.select(
            frame, self._shape()[1] if self._selects_frames else patch, extend
        )
        self.mouseMoveEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        self._view.selection.select(*self._cell_at(event), extend=True)

    def paintEvent(self, event: QPaintEvent) -> None:
        if (loaded := self._view.loaded) is None:
            return
        with QPainter(self) as painter:
            font = painter.font()
            font.setPixelSize(10)
            painter.setFont(font)
            self._paint_axes(painter)
            self._paint_colour_bar(painter)
            for frame, patch in np.ndindex(*self._shape()):
                self._paint_cell(painter, frame, patch, bool(loaded.grid.readable[frame, patch]))
            if result := self._view.result:
                painter.setPen(QPen(QColor(CROSS_COLOUR), 3))
                cross = np.argwhere(result.vote.in_cross).tolist()
                self._outline(painter, {(frame, patch) for frame, patch in cross})
            for colour, width in (("black", 4), (palette.SELECTED, 2)):
                painter.setPen(QPen(QColor(colour), width))
                self._outline(painter, self._view.selection.cells)

    def _cell_at(self, event: QMouseEvent) -> GridCell:
        first = self.cell_rect(0, 0)
        offset = event.position() - first.topLeft()
        patch = 0 if self._selects_frames else int(offset.x() / first.width())
        return int(offset.y() / first.height()), patch

    def _shape(self) -> tuple[int, int]:
        return self._view.loaded.grid.shape if self._view.loaded else (1, 1)

    def _area(self) -> QRectF:
        height = min(self.height() - _TOP - _BOTTOM, max(self._shape()[0] * _TALLEST_CELL, 100))
        return QRectF(_LEFT, _TOP, self.width() - _LEFT - _RIGHT, height)

    def _paint_cell(self, painter: QPainter, frame: int, patch: int, readable: bool) -> None:
        rect = self.cell_rect(frame, patch)
        rect = rect.adjusted(0, 0, -1, -1) if rect.height() > 5 else rect
        view, result, cell = self._view, self._view.result, (frame, patch)
        risk = result.risk[cell] if result else math.nan
        unknown = result is None or math.isnan(risk) or cell in result.out_of_distribution
        shade = QColor(palette.NEUTRAL) if unknown else _SHADES[round(risk * (len(_SHADES) - 1))]
        painter.fillRect(rect, shade)
        if not readable:
            painter.fillRect(rect, QBrush(QColor("#d0d0d0"), Qt.BrushStyle.BDiagPattern))
        if len(view.selection.cells) > 1 and cell in view.selection.cells:
            painter.fillRect(rect, QColor(255, 255, 255, 60))
        label = view.labels.get(cell)
        suggestion = view.mode.allows(ModeCapability.SUGGESTIONS) and view.suggestions.get(cell)
        if label or suggestion:
            wording = view.settings.display_name
            words, mark = (wording(label.answer), "•") if label else (f"{suggestion}?", "?")
            font, colour = painter.font(), QColor("black" if risk > 0.55 else "white")
            font.setBold(label is not None and label.answer not in NON_CLASSES)
            font.setItalic(label is None)
            colour.setAlphaF(1 if label else 0.6)
            painter.setFont(font)
            painter.setPen(colour)
            words = words if rect.height() >= _TEXT_HEIGHT - 2 else mark
            elide, width = painter.fontMetrics().elidedText, int(rect.width())
            # A suggestion must keep its question mark.
            where = Qt.TextElideMode.ElideRight if label else Qt.TextElideMode.ElideMiddle
            painter.drawText(rect, _CENTRE, elide(words, where, width))

    def _outline(self, painter: QPainter, cells: Set[GridCell]) -> None:
        for frame, patch in cells:
            rect = self.cell_rect(frame, patch)
            for down, across, start, end in (
                (-1, 0, rect.topLeft(), rect.topRight()),
                (1, 0, rect.bottomLeft(), rect.bottomRight()),
                (0, -1, rect.topLeft(), rect.bottomLeft()),
                (0, 1, rect.topRight(), rect.bottomRight()),
            ):
                if (frame + down, patch + across) not in cells:
                    painter.drawLine(QLineF(start, end))

    def _paint_axes(self, painter: QPainter) -> None:
        frames, patches = self._shape()
        first = self.cell_rect(0, 0)
        for frame in range(0, frames, math.ceil(_TEXT_HEIGHT / first.height())):
            middle = self.cell_rect(frame, 0).center().y()
            painter.drawText(QRectF(16, middle - 8, _LEFT - 18, 16), _CENTRE, str(frame))
        for patch in range(0, patches, math.ceil(20 / first.width())):
            middle = self.cell_rect(0, patch).center().x()
            painter.drawText(QRectF(middle - 15, 0, 30, _TOP - 2), _CENTRE, str(patch))
        painter.drawText(QRectF(0, 0, _LEFT, _TOP - 2), _CENTRE, tr("patch"))
        painter.save()
        painter.translate(0, self._area().center().y())
        painter.rotate(-90)
        painter.drawText(QRectF(-30, 0, 60, 14), _CENTRE, tr("frame"))
        painter.restore()

    def _paint_colour_bar(self, painter: QPainter) -> None:
        area = self._area()
        bar = QRectF(area.right() + 10, area.top(), 10, area.height())
        gradient = QLinearGradient(bar.bottomLeft(), bar.topLeft())
        for stop in np.linspace(0, 1, 16).tolist():
            gradient.setColorAt(stop, _SHADES[round(stop * (len(_SHADES) - 1))])
        painter.fillRect(bar, gradient)
        painter.drawText(QRectF(bar.left() - 10, 0, 30, _TOP - 2), _CENTRE, tr("risk"))
        result = self._view.result
        for risk in {0, 0.5, round(result.policy.rule.threshold, 2) if result else 0.5, 1}:
            level = bar.bottom() - risk * bar.height()
            painter.drawLine(QLineF(bar.left(), level, bar.right() + 3, level))
            painter.drawText(QPointF(bar.right() + 6, level + 4), f"{risk:g}")
