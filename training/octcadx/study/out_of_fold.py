"""A model's out-of-fold predictions. They cannot be computed again, so they are in its folder."""

from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from safetensors import SafetensorError
from safetensors import numpy as safetensors

from octcadx.diagnosis.prediction import Prediction
from octcadx.files import atomic_write

_FILE = "out-of-fold.safetensors"


class HeldOutPrediction(NamedTuple):
    """A scan's prediction by the network of the fold that held out its patient."""

    fold: int
    prediction: Prediction


OutOfFold = dict[str, HeldOutPrediction]
"""By the digest of each scan."""


def write_out_of_fold(folder: Path, predictions: OutOfFold) -> None:
    arrays = {
        f"{fold}/{digest}/{name}": np.ascontiguousarray(array)
        for digest, (fold, prediction) in predictions.items()
        for name, array in vars(prediction.without_cam()).items()
    }
    atomic_write(folder / _FILE, safetensors.save(arrays))


def read_out_of_fold(folder: Path) -> OutOfFold:
    """Without the file, the model is validated only on patients that it was not trained on."""
    fields: dict[tuple[int, str], dict[str, Any]] = defaultdict(dict)
    with suppress(SafetensorError, OSError):
        for key, array in safetensors.load_file(folder / _FILE).items():
            fold, digest, name = key.split("/")
            fields[int(fold), digest][name] = array
    return {
        digest: HeldOutPrediction(fold, Prediction(**arrays))
        for (fold, digest), arrays in fields.items()
    }
