"""Finds frames that are in a study twice, under two file names or two patients."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from more_itertools import chunked

from octcadx.errors import UserError
from octcadx.language import tr
from octcadx.progress import ProgressCallback, no_progress, track_progress
from octcadx.study.frame_hashes import FrameHashes
from octcadx.study.scans import Scan
from octcadx.study.study import Study

_SCANS_PER_TRANSACTION = 200


@dataclass(frozen=True)
class Duplicate:
    """Files that hold the same pixels, with the patients that those scans belong to."""

    paths: list[Path]
    patients: list[str | None]
    whole: bool
    """True for one scan under several names, and false for two scans that share a frame."""


def find_duplicates(study: Study, progress: ProgressCallback = no_progress) -> list[Duplicate]:
    """List the scans that have several file names, and the pairs of scans that share a frame.

    A frame is also recognised after a change of contrast or size, or after JPEG compression. Scans
    that have no fingerprints yet are read first.
    """
    store_missing_frame_hashes(study, progress)
    scans = {scan.id: scan for scan in study.scans.all()}
    renamed = [
        Duplicate(paths, [scans[scan].patient], whole=True)
        for scan, paths in study.scans.with_several_paths().items()
        if scan in scans and len({path.name for path in paths}) > 1
    ]
    pairs = (
        (scans[a], scans[b])
        for a, b in study.frame_hashes.duplicate_pairs()
        if a < b and a in scans and b in scans  # a replaced scan is not a duplicate
    )
    return renamed + [Duplicate([a.path, b.path], [a.patient, b.patient], False) for a, b in pairs]


def store_missing_frame_hashes(study: Study, progress: ProgressCallback = no_progress) -> None:
    """Hash the scans that were imported in format 4. An unreadable scan is tried next time."""
    if not (unhashed := study.frame_hashes.unhashed_scans()):
        return
    scans = [scan for scan in study.scans.all() if scan.id in unhashed]
    hashed = _hash_readable(study, track_progress(scans, tr("Reading scans"), progress))
    for batch in chunked(hashed, _SCANS_PER_TRANSACTION):
        study.frame_hashes.store(batch)


def _hash_readable(study: Study, scans: Iterable[Scan]) -> Iterator[tuple[int, FrameHashes]]:
    for scan in scans:
        try:
            volume = study.scans.read(scan)
        except UserError:
            continue
        yield scan.id, FrameHashes.of(volume)
