"""Painted and imported masks. A mask gives a region number to each pixel of a frame."""

import io
import sqlite3
from collections import defaultdict
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from octcadx.study.database import Database
from octcadx.study.history import ActionKind

Mask = NDArray[np.uint8]
_CURRENT_MASKS = """
    SELECT scan, frame, id FROM masks WHERE pixels IS NOT NULL
    AND id IN (SELECT max(id) FROM masks {} GROUP BY scan, frame) ORDER BY scan, frame
"""


class MaskRepository:
    """Reads and stores masks. A frame without a mask is unknown, which differs from background."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def index(self) -> dict[int, dict[int, int]]:
        """The IDs of all current masks, by scan ID and then by frame."""
        index = defaultdict[int, dict[int, int]](dict)
        for scan, frame, mask_id in self._database.rows(_CURRENT_MASKS.format("")):
            index[scan][frame] = mask_id
        return dict(index)

    def of(self, scan: int) -> dict[int, Mask]:
        """A scan's current masks, by frame."""
        rows = self._database.rows(_CURRENT_MASKS.format("WHERE scan = ?"), scan)
        return dict(self.read(mask_id) for _, _, mask_id in rows)

    def read(self, mask_id: int) -> tuple[int, Mask]:
        """A mask's frame and pixels, even if a later mask has replaced it."""
        ((frame, png),) = self._database.rows("SELECT frame, pixels FROM masks WHERE id=?", mask_id)
        return frame, decode_mask(png)

    def packed(self, mask_ids: Mapping[int, int]) -> dict[int, bytes]:
        """The stored PNG data for one scan's entry in `index`, by frame."""
        query = "SELECT pixels FROM masks WHERE id = ?"
        return {
            frame: self._database.rows(query, mask_id)[0][0] for frame, mask_id in mask_ids.items()
        }

    def assign(self, scan: int, frames: Mapping[int, Mask | None]) -> None:
        """Store masks for these frames of a scan. None removes a frame's mask."""
        packed = {
            frame: None if mask is None else encode_mask(mask) for frame, mask in frames.items()
        }
        with self._database.transaction() as sql:
            write_masks(sql, self._database.record(sql, ActionKind.PAINT), scan, packed)


def encode_mask(mask: Mask) -> bytes:
    png = io.BytesIO()
    Image.fromarray(mask).save(png, "PNG")
    return png.getvalue()


def decode_mask(png: bytes) -> Mask:
    return np.asarray(Image.open(io.BytesIO(png)))


def write_masks(
    sql: sqlite3.Connection, action: int, scan: int, packed: Mapping[int, bytes | None]
) -> None:
    rows = [(action, scan, frame, png) for frame, png in packed.items()]
    sql.executemany("INSERT INTO masks VALUES (NULL, ?, ?, ?, ?)", rows)
