"""NumPy's .npy files, which do not say what their axes mean."""

from pathlib import Path

import numpy as np

from octcadx.language import tr
from octcadx.scans.volume import Volume, check_size, to_grey, truncation_error

_SAMPLES = (1, 3, 4)


def read(path: Path) -> Volume:
    # Mapping the file checks its header against its size before any pixels are loaded.
    try:
        pixels = np.lib.format.open_memmap(path, "r")
    except ValueError as error:
        if "mmap" in str(error):
            raise truncation_error() from error
        raise
    shape, coloured = pixels.shape, pixels.ndim > 2 and pixels.shape[-1] in _SAMPLES
    sides = shape[:-1] if coloured else shape
    stacked = [count for count in sides[:-2] if count != 1]
    if len(sides) < 2 or len(stacked) > 1:
        raise ValueError(tr("its shape is {shape}; save one stack of grey frames", shape=shape))
    frames, (rows, columns) = max(stacked, default=1), sides[-2:]
    check_size(frames, rows, columns, pixels.itemsize * (shape[-1] if coloured else 1))
    grey = to_grey(pixels) if coloured else pixels
    return Volume(np.array(grey).reshape(frames, rows, columns))
