"""Writes scans, masks and tables. A file appears whole or not at all."""

import csv
import hashlib
import io
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

import numpy as np
import tifffile

from .fields import Bytes
from .plan import COLUMNS, ROWS, Volume
from .render import render

PIXEL_SIZE_UM = 2.5
TABLE, PATCHES = "table.csv", "patches.csv"
RECEIPT = ".simulated"  # The digests of the tables that the simulator wrote.


def write_volume(volume: Volume, scan: Path, masks: Path | None = None) -> list[list[str]]:
    """Stream a volume to disk, and return the labels of its patches, by frame."""
    shape = (volume.frames, ROWS, COLUMNS)
    labels = []
    with ExitStack() as stack:
        mask_file = stack.enter_context(_mask_file(masks, shape)) if masks else None

        def pages() -> Iterator[Bytes]:
            for frame in render(volume):
                labels.append(frame.patch_labels)
                if mask_file:
                    mask_file.write(frame.mask.tobytes())
                yield frame.pixels

        tifffile.imwrite(
            stack.enter_context(_whole(scan)),
            pages(),
            shape=shape,
            dtype=np.uint8,
            photometric="minisblack",
            resolution=(10_000 / PIXEL_SIZE_UM, 10_000 / PIXEL_SIZE_UM),
            resolutionunit="CENTIMETER",
            metadata={"axes": "ZYX", "synthetic": True},
        )
    return labels


def remove_own_tables(folder: Path) -> None:
    """Remove the tables of an earlier run; refuse, and touch nothing, if one is somebody else's."""
    receipt = folder / RECEIPT
    own = receipt.read_bytes().split() if receipt.is_file() else []
    tables = [folder / name for name in (TABLE, PATCHES) if (folder / name).exists()]
    for table in tables:
        if not table.is_file() or _digest(table.read_bytes()) not in own:
            raise FileExistsError(
                f"{table} was not written by the simulator, or was changed since. "
                "Choose another folder, or move that file away."
            )
    for table in tables:
        table.unlink()


def write_tables(
    folder: Path, table: Iterable[Sequence[object]], patches: Iterable[Sequence[object]]
) -> None:
    """The receipt comes first and table.csv last, so that a run may stop at any point."""
    remove_own_tables(folder)  # One may have appeared while the scans were drawn.
    contents = {PATCHES: _csv(patches), TABLE: _csv(table)}
    receipt = b"".join(_digest(content) + b"\n" for content in contents.values())
    for name, content in {RECEIPT: receipt, **contents}.items():
        with _whole(folder / name) as partial:
            partial.write_bytes(content)


@contextmanager
def _whole(path: Path) -> Iterator[Path]:
    """A path to write to, which takes the place of `path` once all has gone well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(path.name + ".part")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def _mask_file(path: Path, shape: tuple[int, int, int]) -> Iterator[IO[bytes]]:
    """An .npz that takes its array frame by frame, at a faster compression level than numpy's."""
    with (
        _whole(path) as partial,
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
