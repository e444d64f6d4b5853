"""`python -m napari_octcadx [STUDY] [SCAN]`: the window that `octcadx view` opens."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from octcadx.garbage import reduce_garbage_collection
from octcadx.language import tr

if TYPE_CHECKING:
    import napari

    from napari_octcadx.widgets.panel import Panel


def main() -> None:
    if sys.platform == "linux" and not {"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys():
        sys.exit("The window needs a screen, but DISPLAY is not set.")
    try:
        import qtpy.QtWidgets  # noqa: F401
    except ImportError as error:
        sys.exit(f'The window needs Qt ({error}). In the project folder, run: pip install ".[qt]"')
    import napari

    _viewer, _ = open_window(*map(Path, sys.argv[1:]))
    napari.run()


def open_window(*paths: Path) -> tuple[napari.Viewer, Panel]:
    reduce_garbage_collection()
    import napari

    from napari_octcadx.widgets.panel import panel_of

    viewer = napari.Viewer()
    panel = panel_of(viewer)
    viewer.title = tr("OCT CADx (for research use)")
    # napari's own first size is too small for the panel on a laptop.
    panel.window().setGeometry(panel.screen().availableGeometry())
    panel.window().showMaximized()
    panel.session.open(*paths)
    return viewer, panel


if __name__ == "__main__":
    main()
