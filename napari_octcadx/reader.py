"""What happens when a scan or a study is dropped on napari."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import napari

import octcadx

if TYPE_CHECKING:
    from napari_octcadx.session import Session

LayerData = list[tuple[Any, ...]]


def get_reader(path: str | list[str]) -> Callable[[str], LayerData] | None:
    from octcadx.scans.reading import READERS, visible_entries
    from octcadx.study.study import study_folder

    if not isinstance(path, str):
        return None  # a stack of several files is napari's own business
    dropped = Path(path)
    if dropped.is_dir() and dropped.suffix != ".zarr":
        return read if visible_entries(dropped) else None
    return read if dropped.suffix.lower() in READERS or study_folder(dropped) else None


def read(path: str | Path, add_to_study: bool = True) -> LayerData:
    viewer = napari.current_viewer()
    if viewer is None:
        return [(octcadx.read_volume(path).frames, {"name": "OCT"}, "image")]
    # The panel reads in the background and makes the layers itself, so napari gets none.
    session = session_of(viewer)
    if add_to_study:
        session.open(Path(path))
    else:
        session.show(Path(path))
    return [(None,)]


def session_of(viewer: "napari.Viewer") -> "Session":
    """The session of the viewer's panel, which is opened if need be."""
    dock, panel = viewer.window.add_plugin_dock_widget("napari-octcadx", "Read")
    dock.show()
    session: Session = panel.session
    return session
