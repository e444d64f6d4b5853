"""Writing scans, masks and tables. Each file is written atomically."""

import csv
import hashlib
import io
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

import numpy as np
import tifffile

from .fields import ByteImage
from .plan import VolumePlan
from .render import render
from .scanner import Scanner

TABLE, PATCHES, TRUE_PATCHES = "table.csv", "patches.csv", "true-patches.csv"
MANIFEST = ".simulated"  # The digests of the tables that the simulator wrote.


def write_volume(
    volume: VolumePlan, scanner: Scanner, scan: Path, masks: Path | None = None
) -> list[list[str]]:
    """Stream a volume to disk, and return the labels of its patches, by frame."""
    shape = (volume.frames, *scanner.shape)
    labels = []
    with ExitStack() as stack:
        mask_file = stack.enter_context(_mask_file(masks, shape)) if masks else None

        def pages() -> Iterator[ByteImage]:
            for frame in render(volume, scanner):
                labels.append(frame.patch_labels)
                if mask_file:
                    mask_file.write(frame.mask.tobytes())
                yield frame.pixels

        tifffile.imwrite(
            stack.enter_context(_atomic_path(scan)),
            pages(),
            shape=shape,
            dtype=np.uint8,
            photometric="minisblack",
            resolution=(10_000 / scanner.pixel_size[1], 10_000 / scanner.pixel_size[0]),
            resolutionunit="CENTIMETER",
            metadata={"axes": "ZYX", "synthetic": True},
        )
    return labels


def remove_own_tables(folder: Path) -> None:
    """Remove the tables of an earlier run. If a table is not the simulator's, remove nothing."""
    manifest = folder / MANIFEST
    own = manifest.read_bytes().split() if manifest.is_file() else []
    tables = [folder / name for name in (TABLE, PATCHES, TRUE_PATCHES) if (folder / name).exists()]
    for table in tables:
        if not table.is_file() or _digest(table.read_bytes()) not in own:
            raise FileExistsError(
                f"{table} was not written by the simulator, or was changed since. "
                "Choose another folder, or move that file away."
            )
    for table in tables:
        table.unlink()


def write_tables(folder: Path, tables: Mapping[str, Iterable[Sequence[object]]]) -> None:
    """Write the manifest first and table.csv last, so that a run may stop at any point."""
    remove_own_tables(folder)  # One may have appeared while the scans were drawn.
    contents = {name: _csv(tables[name]) for name in sorted(tables, key=TABLE.__eq__)}
    manifest = b"".join(_digest(content) + b"\n" for content in contents.values())
    for name, content in {MANIFEST: manifest, **contents}.items():
        with _atomic_path(folder / name) as partial:
            partial.write_bytes(content)


@contextmanager
def _atomic_path(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which replaces `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(path.name + ".part")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def _mask_file(path: Path, shape: tuple[int, int, int]) -> Iterator[IO[bytes]]:
    """Open an .npz file to be written frame by frame, with faster compression than numpy's."""
    with (
        _atomic_path(path) as partial,
        zipfile.ZipFile(partial, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("mask.npy", "w", force_zip64=True) as member,
    ):
        header = {"descr": "|u1", "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(member, header)
        yield member


def _csv(rows: Iterable[Sequence[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue().encode("utf-8")


def _digest(content: bytes) -> bytes:
    return hashlib.sha256(content).hexdigest().encode("ascii")
