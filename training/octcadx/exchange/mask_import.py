"""Bringing masks from files into a study."""

import os
from collections import defaultdict
from pathlib import Path

import numpy as np

from octcadx.errors import UserError
from octcadx.exchange.scan_import import ImportResult
from octcadx.language import tr
from octcadx.progress import ProgressCallback, no_progress, track_progress
from octcadx.scans.mask_files import MASK_SUFFIXES, mask_name, read_mask
from octcadx.scans.reading import visible_entries
from octcadx.study.history import ActionKind
from octcadx.study.masks import pack, unpack, write_masks
from octcadx.study.scans import Scan
from octcadx.study.study import Study
from octcadx.text import normalise_name

_WHITE = 255


def import_masks(
    study: Study,
    folder: str | os.PathLike[str],
    progress: ProgressCallback = no_progress,
    blank_is_background: bool = False,
) -> ImportResult:
    """Import a folder of masks, each named as its scan is. A blank frame stays unknown."""
    scans, files = defaultdict(list), defaultdict(list)
    for scan in study.scans.all():
        scans[normalise_name(mask_name(scan.path))].append(scan)
    for file in visible_entries(Path(folder)):
        if file.suffix.lower() in MASK_SUFFIXES:
            files[normalise_name(file.stem)].append(file)
    if not files:
        raise UserError(
            tr("{folder}: the folder holds no TIFF, PNG, .npy or .npz masks.", folder=folder)
        )

    result, packed, blank = ImportResult(), {}, 0
    regions: set[int] = set()
    for name in track_progress(files, tr("Reading masks"), progress):
        try:
            scan, file = _only_pair(scans[name], files[name])
            frames = study.scans.read(scan).frames
            mask = read_mask(file, frames.shape)
            if (mask == frames).all():
                raise UserError(tr("{file}: this is the scan itself, not its mask.", file=file))
        except UserError as error:
            result.failures.append(str(error))
            continue
        regions.update(np.flatnonzero(np.bincount(mask.ravel())).tolist())
        known = {n: pack(one) for n, one in enumerate(mask) if blank_is_background or one.any()}
        packed[scan.id], blank = known, blank + len(mask) - len(known)
    if regions - {0} == {_WHITE} and not _has_region(study, _WHITE):  # black and white is 0 and 1
        for known in packed.values():
            known.update({frame: pack(unpack(png).clip(max=1)) for frame, png in known.items()})
    with study.database.transaction() as sql:
        action = study.database.record(sql, ActionKind.IMPORT_MASKS)
        for scan_id, known in packed.items():
            write_masks(sql, action, scan_id, known)
    result.scans, result.labels = list(packed), sum(map(len, packed.values()))
    if blank:
        result.notes.append(
            tr(
                "{blank} blank frames stay unknown. If they were checked and hold nothing, "
                "import again with blank frames as background.",
                blank=blank,
            )
        )
    return result


def _has_region(study: Study, number: int) -> bool:
    return any(
        number in mask for scan in study.masks.index() for mask in study.masks.of(scan).values()
    )


def _only_pair(scans: list[Scan], files: list[Path]) -> tuple[Scan, Path]:
    if len(files) > 1:
        raise UserError(
            tr(
                "{file}: {other} is a mask of the same scan. Keep one.",
                file=files[0],
                other=files[1].name,
            )
        )
    if not scans:
        raise UserError(tr("{file}: the study has no scans of this name.", file=files[0]))
    if len(scans) > 1:
        raise UserError(
            tr("{file}: the study has {count} scans of this name.", file=files[0], count=len(scans))
        )
    return scans[0], files[0]
