"""Imports masks from files into a study."""

import os
from collections import defaultdict
from pathlib import Path

import numpy as np

from octcadx.errors import UserError
from octcadx.exchange.scan_import import ImportResult
from octcadx.language import tr, tr_noop
from octcadx.progress import ProgressCallback, no_progress, track_progress
from octcadx.scans.mask_files import MASK_SUFFIXES, mask_name, read_mask
from octcadx.scans.reading import visible_entries
from octcadx.study.history import ActionKind
from octcadx.study.masks import decode_mask, encode_mask, write_masks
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
    """Import a folder of masks. Each file must have the name of its scan.

    A blank frame stays unknown, unless `blank_is_background` is true. In the result, `labels`
    counts the frames that got a mask, and `failures` names the files that could not be used.
    """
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
            scan, file = _unique_pair(scans[name], files[name])
            frames = study.scans.read(scan).frames
            mask = read_mask(file, frames.shape)
            if (mask == frames).all():
                raise UserError(tr("{file}: this is the scan itself, not its mask.", file=file))
        except UserError as error:
            result.failures.append(str(error))
            continue
        regions.update(np.flatnonzero(np.bincount(mask.ravel())).tolist())
        frame_masks = {
            n: encode_mask(pixels)
            for n, pixels in enumerate(mask)
            if blank_is_background or pixels.any()
        }
        packed[scan.id], blank = frame_masks, blank + len(mask) - len(frame_masks)
    if regions - {0} == {_WHITE} and not _has_region(study, _WHITE):
        # A black-and-white mask means regions 0 and 1.
        for frame_masks in packed.values():
            frame_masks.update(
                {
                    frame: encode_mask(decode_mask(png).clip(max=1))
                    for frame, png in frame_masks.items()
                }
            )
    with study.database.transaction() as sql:
        action = study.database.record(sql, ActionKind.IMPORT_MASKS)
        for scan_id, frame_masks in packed.items():
            write_masks(sql, action, scan_id, frame_masks)
    result.scans, result.labels = list(packed), sum(map(len, packed.values()))
    if blank:
        message = tr_noop(
            "{blank} blank frames were skipped, and have no mask. If they were checked "
            "and contain no region, import again with blank frames as background."
        )
        result.notes.append(tr(message, blank=blank))
    return result


def _has_region(study: Study, number: int) -> bool:
    return any(
        number in mask for scan in study.masks.index() for mask in study.masks.of(scan).values()
    )


def _unique_pair(scans: list[Scan], files: list[Path]) -> tuple[Scan, Path]:
    """The one scan and the one mask file that share a name. Any other number is refused."""
    if len(files) > 1:
        message = tr_noop(
            "{file}: {other} is a mask of the same scan. Keep only one of the two files."
        )
        raise UserError(tr(message, file=files[0], other=files[1].name))
    if not scans:
        message = tr_noop(
            "{file}: the study has no scans of this name. Give the mask the same name as its scan."
        )
        raise UserError(tr(message, file=files[0]))
    if len(scans) > 1:
        message = tr_noop(
            "{file}: the study has {count} scans of this name, so the mask's scan is unclear."
        )
        raise UserError(tr(message, file=files[0], count=len(scans)))
    return scans[0], files[0]
