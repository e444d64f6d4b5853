"""Segmenting a study's scans, or other files, into mask files."""

import os
from dataclasses import dataclass
from pathlib import Path

import tifffile

from octcadx.errors import UserError
from octcadx.language import tr
from octcadx.operations.score import StudyScorer, sources_of
from octcadx.progress import ProgressCallback, no_progress, track_progress
from octcadx.scans.finding import Paths
from octcadx.scans.mask_files import mask_name
from octcadx.study.study import Study


@dataclass(frozen=True)
class SegmentResult:
    path: Path
    mask: Path | None = None
    """A TIFF of region numbers, shaped as the scan."""
    error: str | None = None


def segment(
    study: Study,
    folder: str | os.PathLike[str],
    paths: Paths | None = None,
    model: str | None = None,
    progress: ProgressCallback = no_progress,
) -> list[SegmentResult]:
    """Write a mask into `folder` for each of these files, or else for all the study's scans."""
    scoring, results = StudyScorer(study, study.models.working_as("segmentation", model)), []
    Path(folder).mkdir(parents=True, exist_ok=True)
    for source in track_progress(sources_of(study, paths), tr("Segmenting"), progress):
        path = source if isinstance(source, Path) else source.path
        file = Path(folder, f"{mask_name(path)}.tif")
        try:
            if file.exists():  # it may be a scan, or a mask that someone painted
                raise UserError(
                    tr("{file}: exists already, so {path} was not segmented.", file=file, path=path)
                )
            regions = scoring.segment(scoring.read(source)).regions
        except UserError as error:
            results.append(SegmentResult(path, error=str(error)))
            continue
        tifffile.imwrite(file, regions, photometric="minisblack", compression="zlib")
        results.append(SegmentResult(path, file))
    return results
