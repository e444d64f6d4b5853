"""napari's reader for scans and studies. napari imports it for any dropped file, so it is light."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import napari

import octcadx

LayerData = list[tuple[Any, ...]]


def get_reader(path: str | list[str]) -> Callable[[str], LayerData] | None:
    from octcadx.scans.files import format_of
    from octcadx.scans.reading import visible_entries
    from octcadx.study.study import study_folder

    if not isinstance(path, str):
        return None  # napari stacks several files by itself
    dropped = Path(path)
    if dropped.is_dir() and dropped.suffix != ".zarr":
        return read if visible_entries(dropped) else None
    return read if format_of(dropped) or study_folder(dropped) else None


def read(path: str) -> LayerData:
    viewer = napari.current_viewer()
    if viewer is None:
        return plain_layer(Path(path))
    from napari_octcadx.widgets.panel import panel_of

    # The panel reads in the background and makes the layers itself, so napari gets none.
    panel_of(viewer).session.open(Path(path))
    return [(None,)]


def plain_layer(path: Path) -> LayerData:
    """A layer of the frames. If there is a panel, its own layers soon take this one's place."""
    from napari_octcadx.viewer.viewer_controller import PLACEHOLDER

    volume = octcadx.read_volume(path)
    options = {"name": path.stem, "rgb": False, "metadata": {PLACEHOLDER: True}}
    if volume.pixel_size:
        options |= {"scale": (1, *volume.pixel_size), "units": ("pixel", "um", "um")}
    return [(volume.frames, options, "image")]
