"""People's masks: a region number for each pixel of a frame. A frame without one is unknown."""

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
_IN_FORCE = """
    SELECT scan, frame, id FROM masks WHERE pixels IS NOT NULL
    AND id IN (SELECT max(id) FROM masks {} GROUP BY scan, frame) ORDER BY scan, frame
"""


class MaskRepository:
    def __init__(self, database: Database) -> None:
        self._database = database

    def index(self) -> dict[int, dict[int, int]]:
        """For each scan with any, the number of each known frame's mask."""
        index = defaultdict[int, dict[int, int]](dict)
        for scan, frame, number in self._database.rows(_IN_FORCE.format("")):
            index[scan][frame] = number
        return dict(index)

    def of(self, scan: int) -> dict[int, Mask]:
        rows = self._database.rows(_IN_FORCE.format("WHERE scan = ?"), scan)
        return dict(self.read(number) for _, _, number in rows)

    def read(self, number: int) -> tuple[int, Mask]:
        """A mask's frame and pixels, whether or not it is still in force."""
        ((frame, png),) = self._database.rows("SELECT frame, pixels FROM masks WHERE id=?", number)
        return frame, unpack(png)

    def packed(self, numbers: Mapping[int, int]) -> dict[int, bytes]:
        """For a scan's part of the index, its masks as they are stored."""
        query = "SELECT pixels FROM masks WHERE id = ?"
        return {
            frame: self._database.rows(query, number)[0][0] for frame, number in numbers.items()
        }

    def give(self, scan: int, frames: Mapping[int, Mask | None]) -> None:
        """Store frames' masks. None makes a frame unknown again."""
        packed = {frame: None if mask is None else pack(mask) for frame, mask in frames.items()}
        with self._database.transaction() as sql:
            write_masks(sql, self._database.record(sql, ActionKind.PAINT), scan, packed)


def pack(mask: Mask) -> bytes:
    png = io.BytesIO()
    Image.fromarray(mask).save(png, "PNG")
    return png.getvalue()


def unpack(png: bytes) -> Mask:
    return np.asarray(Image.open(io.BytesIO(png)))


def write_masks(
    sql: sqlite3.Connection, action: int, scan: int, packed: Mapping[int, bytes | None]
) -> None:
    rows = [(action, scan, frame, png) for frame, png in packed.items()]
    sql.executemany("INSERT INTO masks VALUES (NULL, ?, ?, ?, ?)", rows)
