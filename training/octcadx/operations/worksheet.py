"""Writes suggested patches as pictures and a table to fill in, for labelling without the window."""

import io
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image
from skimage.exposure import rescale_intensity

from octcadx.exchange.label_tables import relative_path
from octcadx.files import require_empty, write_new
from octcadx.operations.suggest import SuggestedPatch
from octcadx.scans.reading import read_volume
from octcadx.study.study import Study
from octcadx.tables.reading import table_bytes


def write_worksheet(
    study: Study, offered: Sequence[SuggestedPatch], folder: str | os.PathLike[str]
) -> Path:
    """Write a PNG of each patch, and a table with an empty column for its label.

    The table leaves out the model's suggestions, which would bias the person who labels.

    Args:
        offered: The patches, from `suggest` or `doubtful_labels`.
        folder: A new or empty folder.

    Returns:
        The table's path. Once the table is filled in, pass it to `import_patch_labels`.
    """
    require_empty(folder := Path(folder).resolve())
    rows = []
    for number, one in enumerate(offered, 1):
        volume, png = read_volume(one.path), io.BytesIO()
        _, top, left, height, width = study.settings.grid(volume, [one.frame]).window(0, one.patch)
        frame = rescale_intensity(volume.frames[one.frame], out_range=np.uint8)
        Image.fromarray(frame[top : top + height, left : left + width]).save(png, "PNG")
        write_new(folder / (picture := f"{number:04}.png"), png.getvalue())
        rows.append(
            (picture, "", relative_path(one.path, folder), one.frame, one.patch, volume.digest)
        )
    header = ("picture", "label", "path", "frame", "patch", "digest")
    write_new(table := folder / "patches.csv", table_bytes(header, rows))
    return table
