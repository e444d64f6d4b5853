"""Exports labelled patches as images in class folders, with a table of patients and splits."""

import os
import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from octcadx.errors import UserError
from octcadx.files import require_empty, write_new
from octcadx.language import tr, tr_noop
from octcadx.progress import ProgressCallback, no_progress, track_progress
from octcadx.scans.formats.tiff import write_tiff
from octcadx.scans.volume import Volume
from octcadx.splits.duplicates import store_missing_frame_hashes
from octcadx.splits.leakage import possible_test_scans
from octcadx.study.study import Study
from octcadx.tables.reading import table_bytes

_INVALID_IN_FOLDER_NAME = re.compile(
    r'(?i)[\x00-\x1f<>:"/\\|?*]|^\.|\.$|^(con|prn|aux|nul|com\d|lpt\d)\b'
)


@dataclass
class PatchExportResult:
    """The number of patches written, the unreadable scans, and notes on skipped scans."""

    patches: int = 0
    failures: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def export_patches(
    study: Study, folder: str | os.PathLike[str], progress: ProgressCallback = no_progress
) -> PatchExportResult:
    """Write each patch that is labelled with a class as a TIFF file, in a new or empty folder.

    The files go to `train/CLASS/` and `test/CLASS/`. The folder also gets `table.csv`, which
    `import_table` can read. Training scans that may belong to a test patient are skipped.
    """
    folder, settings, labels = Path(folder), study.settings, defaultdict(list)
    require_empty(folder)  # patches of an earlier export may be outdated
    for label in study.labels.all():
        if label.answer in settings.classes:
            labels[label.scan].append(label)
    if not labels:
        raise UserError(tr("{folder}: no patch is labelled with a class.", folder=study.folder))
    store_missing_frame_hashes(study, progress)
    scans, result, rows = study.scans.all(), PatchExportResult(), []
    possible_test = possible_test_scans(study, scans)
    folders = {name: _folder_name(name, index) for index, name in enumerate(settings.classes)}
    for scan in track_progress(
        [scan for scan in scans if scan.id in labels], tr("Exporting patches"), progress
    ):
        if scan in possible_test:
            message = tr_noop("{path}: skipped, because this scan may belong to a test patient.")
            result.notes.append(tr(message, path=scan.path))
            continue
        try:
            frames = study.scans.read(scan).frames
        except UserError as error:
            result.failures.append(str(error))
            continue
        per_cell = Counter(settings.cell_of(label.window) for label in labels[scan.id])
        for label in labels[scan.id]:
            frame, top, left, height, width = label.window
            cell = settings.cell_of(label.window)
            depth = f"_top{top}" if per_cell[cell] > 1 else ""
            name = f"{scan.digest[:16]}_frame{frame}_patch{cell[1]}{depth}.tif"
            path = Path(scan.split or "train", folders[label.answer], name)
            pixels = frames[[frame], top : top + height, left : left + width]
            write_tiff(folder / path, Volume(pixels, synthetic=scan.synthetic))
            details = scan.patient, label.answer, scan.split, scan.clock, scan.site
            rows.append((path.as_posix(), *(detail or "" for detail in details)))
    header = ("path", "patient", "label", "split", "clock", "site")
    write_new(folder / "table.csv", table_bytes(header, rows))
    result.patches = len(rows)
    return result


def _folder_name(name: str, index: int) -> str:
    """A class's name if every system allows it, or else a numbered name that stays unique."""
    safe = _INVALID_IN_FOLDER_NAME.sub("_", name)[:60]
    return name if safe == name else f"{safe} (class {index + 1})"
