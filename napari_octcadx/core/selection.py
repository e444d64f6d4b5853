"""The patch in hand, and the patches that a key would label."""

from collections.abc import Iterable
from itertools import product

from qtpy.QtCore import QObject, Signal

from napari_octcadx.core.loading import GridCell


class PatchSelection(QObject):
    changed = Signal()

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.start((1, 1), (0, 0))

    def start(self, shape: tuple[int, int], cell: GridCell) -> None:
        """In another volume. It emits nothing: whoever draws that draws this too."""
        self._shape, self._anchor, self.cell = shape, cell, cell
        self.cells = frozenset([cell])

    def select(self, frame: int, patch: int, extend: bool = False) -> None:
        """With `extend`, the block from the last patch that was selected alone."""
        frames, patches = self._shape
        frame, patch = min(max(frame, 0), frames - 1), min(max(patch, 0), patches - 1)
        self._anchor = self._anchor if extend else (frame, patch)
        (top, bottom), (left, right) = map(sorted, zip(self._anchor, (frame, patch), strict=True))
        self.choose(product(range(top, bottom + 1), range(left, right + 1)), (frame, patch))

    def move(self, frames: int, patches: int, extend: bool = False) -> None:
        self.select(self.cell[0] + frames, self.cell[1] + patches, extend)

    def select_frame(self) -> None:
        self.choose(product([self.cell[0]], range(self._shape[1])))

    def choose(self, cells: Iterable[GridCell], in_hand: GridCell | None = None) -> None:
        """With no cells, a key that is pressed once too often replaces no label."""
        chosen, in_hand = frozenset(cells), in_hand or self.cell
        if chosen and in_hand not in chosen:
            in_hand = min(chosen)
        if (in_hand, chosen) != (self.cell, self.cells):
            self.cell, self.cells = in_hand, chosen
            self.changed.emit()
