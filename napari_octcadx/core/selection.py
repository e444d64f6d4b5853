"""The selected patches of the current scan."""

from collections.abc import Iterable
from itertools import product

from qtpy.QtCore import QObject, Signal

from napari_octcadx.core.loading import GridCell


class PatchSelection(QObject):
    """The current patch (`cell`), and the patches that a key would label (`cells`)."""

    changed = Signal()

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.reset((1, 1), (0, 0))

    def reset(self, shape: tuple[int, int], cell: GridCell) -> None:
        """Start in another volume. No signal is sent, since the new volume is drawn anyway."""
        self._shape, self._anchor, self.cell = shape, cell, cell
        self.cells = frozenset([cell])

    def select(self, frame: int, patch: int, extend: bool = False) -> None:
        """Select one patch or, with `extend`, the block from the last single patch to it."""
        frames, patches = self._shape
        frame, patch = min(max(frame, 0), frames - 1), min(max(patch, 0), patches - 1)
        self._anchor = self._anchor if extend else (frame, patch)
        (top, bottom), (left, right) = map(sorted, zip(self._anchor, (frame, patch), strict=True))
        self.select_cells(product(range(top, bottom + 1), range(left, right + 1)), (frame, patch))

    def move(self, frames: int, patches: int, extend: bool = False) -> None:
        self.select(self.cell[0] + frames, self.cell[1] + patches, extend)

    def select_frame(self) -> None:
        self.select_cells(product([self.cell[0]], range(self._shape[1])))

    def select_cells(self, cells: Iterable[GridCell], current: GridCell | None = None) -> None:
        """An empty selection keeps a key that is pressed once too often from replacing a label."""
        chosen, current = frozenset(cells), current or self.cell
        if chosen and current not in chosen:
            current = min(chosen)
        if (current, chosen) != (self.cell, self.cells):
            self.cell, self.cells = current, chosen
            self.changed.emit()
