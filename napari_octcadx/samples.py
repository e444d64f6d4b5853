"""File > Open Sample: a synthetic volume of each class."""

from functools import partial

import napari
from platformdirs import user_cache_path

from napari_octcadx.reader import LayerData, plain_layer
from napari_octcadx.widgets.panel import panel_of


def _sample(tissue: str) -> LayerData:
    from sample_data import write_sample

    path = write_sample(user_cache_path("octcadx", appauthor=False) / "samples", tissue)
    if viewer := napari.current_viewer():
        # It is only shown, since a sample must not slip into the open study.
        panel_of(viewer).session.view.show(path)
    return plain_layer(path)  # napari insists on a layer from a sample


inflammation = partial(_sample, "MI")
ectropion = partial(_sample, "EP")
cyst = partial(_sample, "CY")
hsil = partial(_sample, "HSIL")
cancer = partial(_sample, "CC")
