"""Segments a study's scans, or other files, into mask files."""

import os
from dataclasses import dataclass
from pathlib import Path

import tifffile

from octcadx.errors import UserError
from octcadx.language import tr
from octcadx.operations.score import StudyScorer, scans_to_read
from octcadx.progress import ProgressCallback, no_progress, track_progress
from octcadx.scans.discovery import Paths
from octcadx.scans.mask_files import mask_name
from octcadx.study.study import Study


@dataclass(frozen=True)
class SegmentResult:
    """The outcome of segmenting one scan."""

    path: Path
    mask: Path | None = None
    """The TIFF that was written. It has the scan's shape, and a region number for each pixel."""
    error: str | None = None
    """Why no mask was written."""


def segment(
    study: Study,
    folder: str | os.PathLike[str],
    paths: Paths | None = None,
    model: str | None = None,
    progress: ProgressCallback = no_progress,
) -> list[SegmentResult]:
    """Segment scans, and write each mask as a TIFF that is named after its scan.

    Args:
        folder: Where to write the masks. An existing file is never overwritten.
        paths: Files or folders to segment. By default, the study's scans.
        model: A segmentation model's name. By default, the active one.

    Returns:
        A result for each scan, with either its `mask` or an `error`.
    """
    scorer, results = StudyScorer(study, study.models.get_for_role("segmentation", model)), []
    Path(folder).mkdir(parents=True, exist_ok=True)
    for source in track_progress(scans_to_read(study, paths), tr("Segmenting"), progress):
        path = source if isinstance(source, Path) else source.path
        file = Path(folder, f"{mask_name(path)}.tif")
        try:
            if file.exists():  # it may be a scan, or a mask that someone painted
                raise UserError(
                    tr(
                        "{file}: this file exists already, so {path} was not segmented.",
                        file=file,
                        path=path,
                    )
                )
            regions = scorer.segment(scorer.read(source)).regions
        except UserError as error:
            results.append(SegmentResult(path, error=str(error)))
            continue
        tifffile.imwrite(file, regions, photometric="minisblack", compression="zlib")
        results.append(SegmentResult(path, file))
    return results
