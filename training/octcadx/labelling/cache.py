"""The cache of patch features and thumbnails. It may be deleted at any time."""

import hashlib
import io
import os
import shutil
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from octcadx.files import atomic_write
from octcadx.imaging.grid import PatchGrid, PatchWindow
from octcadx.imaging.thumbnails import crop_thumbnail, strip_thumbnail
from octcadx.labelling.embedding import Embedding
from octcadx.scans.volume import Pixels
from octcadx.study.study import Study

ENCODER = "resnet18_short.a1_in1k"
MAX_CACHED_FRAMES = 60_000
"""The most frames that the cache keeps, which is about 2 GB for the device's scans."""
_EMBEDDING, _SUFFIX = "space", ".safetensors"
_VERSION = 3
"""Increase this whenever the features, tiles, readability or embedding change."""


@dataclass(frozen=True)
class ScanFeatures:
    """The features of one scan's readable patches. The cache stores the fields by name."""

    windows: NDArray[np.int32]
    """(patches, 5): the fields of each patch's `PatchWindow`."""
    features: NDArray[np.float16]
    """(patches, features)"""
    drifts: NDArray[np.float16]
    """(views, features): how features change when a patch is augmented. It may be empty."""


class FeatureCache:
    """A study's cache folder, with one file for each scan, named by the digest of its pixels."""

    def __init__(self, study: Study) -> None:
        settings = study.settings
        name = f"{ENCODER}-v{_VERSION}-{settings.window}-{settings.stride}-{settings.ready_cut:d}"
        self.folder = study.folder / "cache" / name

    def digests(self) -> set[str]:
        names = os.listdir(self.folder) if self.folder.is_dir() else []  # noqa: PTH208, as it is far quicker
        stems = {name.removesuffix(_SUFFIX) for name in names if name.endswith(_SUFFIX)}
        return stems - {_EMBEDDING}

    def discard(self, digests: Iterable[str]) -> None:
        """Delete these scans' files, and the folders of other versions and settings."""
        for digest in digests:
            with suppress(OSError):
                self._file(digest).unlink()
        for folder in self.folder.parent.glob(f"{ENCODER}-v*"):
            if folder != self.folder:
                shutil.rmtree(folder, ignore_errors=True)

    def store(self, digest: str, features: ScanFeatures, frames: Pixels, grid: PatchGrid) -> None:
        strips = {f"strip {n}": _strip(frames, grid, n) for n in set(features.windows[:, 0])}
        self.folder.mkdir(parents=True, exist_ok=True)
        atomic_write(self._file(digest), save(vars(features) | strips))

    def read(self, digest: str) -> ScanFeatures | None:
        arrays = self._arrays(digest, "windows", "features", "drifts")
        return ScanFeatures(*arrays) if arrays else None

    def embedding(
        self, digests: Sequence[str], fit: Callable[[], Embedding | None]
    ) -> Embedding | None:
        """Return the embedding of exactly these scans: the stored one, or else a new fit."""
        key = np.frombuffer(hashlib.sha256("".join(digests).encode()).digest(), np.uint8)
        stored = self._arrays(_EMBEDDING, "key", "centre", "axes")
        if stored and np.array_equal(stored[0], key):
            return Embedding(*stored[1:])
        if embedding := fit():
            arrays = {name: np.ascontiguousarray(array) for name, array in vars(embedding).items()}
            with suppress(OSError):  # storing it only saves time later
                atomic_write(self._file(_EMBEDDING), save(arrays | {"key": key}))
        return embedding

    def thumbnail(self, digest: str, window: PatchWindow) -> NDArray[np.uint8] | None:
        with suppress(OSError):
            for jpeg in self._arrays(digest, f"strip {window.frame}"):
                return crop_thumbnail(
                    Image.open(io.BytesIO(jpeg.tobytes())), window.left, window.width
                )
        return None

    def _arrays(self, stem: str, *names: str) -> list[np.ndarray]:
        """Return no arrays if the file is missing or damaged. A damaged file is deleted."""
        try:
            with safe_open(self._file(stem), "numpy") as file:
                present = set(file.keys())
                return [file.get_tensor(name) for name in names if name in present]
        except SafetensorError:
            with suppress(OSError):
                self._file(stem).unlink()
        except OSError:
            pass
        return []

    def _file(self, stem: str) -> Path:
        return self.folder / f"{stem}{_SUFFIX}"


def _strip(frames: Pixels, grid: PatchGrid, frame: int) -> NDArray[np.uint8]:
    jpeg, strip = io.BytesIO(), frames[frame, grid.tops[frame] :][: grid.height]
    strip_thumbnail(strip, grid.width).save(jpeg, "JPEG", quality=85)
    return np.frombuffer(jpeg.getvalue(), np.uint8)
