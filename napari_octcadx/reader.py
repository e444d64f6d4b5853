"""What happens when a scan or a study is dropped on napari."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import napari

import octcadx

if TYPE_CHECKING:
    from napari_octcadx.widgets.panel import Panel

LayerData = list[tuple[Any, ...]]
STAND_IN = "octcadx_stand_in"


def get_reader(path: str | list[str]) -> Callable[[str], LayerData] | None:
    from octcadx.scans.files import format_of
    from octcadx.scans.reading import visible_entries
    from octcadx.study.study import study_folder

    if not isinstance(path, str):
        return None  # a stack of several files is napari's own business
    dropped = Path(path)
    if dropped.is_dir() and dropped.suffix != ".zarr":
        return read if visible_entries(dropped) else None
    return read if format_of(dropped) or study_folder(dropped) else None


def read(path: str) -> LayerData:
    viewer = napari.current_viewer()
    if viewer is None:
        return plain_layer(Path(path))
    # The panel reads in the background and makes the layers itself, so napari gets none.
    panel_of(viewer).session.open(Path(path))
    return [(None,)]


def plain_layer(path: Path) -> LayerData:
    """The frames alone. If there is a panel, its own layers soon take this one's place."""
    volume = octcadx.read_volume(path)
    options = {"name": path.stem, "rgb": False, "metadata": {STAND_IN: True}}
    if volume.pixel_size:
        options |= {"scale": (1, *volume.pixel_size), "units": ("pixel", "um", "um")}
    return [(volume.frames, options, "image")]


def panel_of(viewer: napari.Viewer) -> Panel:
    """The viewer's panel, which is opened if need be."""
    from napari_octcadx.widgets.panel import Panel

    docked = (widget for widget in viewer.window.dock_widgets.values() if isinstance(widget, Panel))
    if (panel := next(docked, None)) is None:
        panel = Panel(viewer)
        # The name that the Plugins menu looks for, so that it makes no second panel.
        viewer.window.add_dock_widget(panel, name="Read (OCT CADx)", area="right")
    elif dock := panel.parentWidget():
        dock.show()
    return panel
