"""File > Open Sample: a synthetic volume of each class."""

from functools import partial

from platformdirs import user_cache_path

from napari_octcadx.reader import LayerData, read


def _sample(tissue: str) -> LayerData:
    from sample_data import write_sample

    path = write_sample(user_cache_path("octcadx", appauthor=False) / "samples", tissue)
    # A synthetic scan must not slip into the open study.
    return [layer for layer in read(path, add_to_study=False) if layer[0] is not None]


inflammation = partial(_sample, "MI")
ectropion = partial(_sample, "EP")
cyst = partial(_sample, "CY")
hsil = partial(_sample, "HSIL")
cancer = partial(_sample, "CC")
