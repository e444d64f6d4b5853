"""A study that can be handed on: pseudonyms, and no names, dates, paths or header text."""

import os
import secrets
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

from octcadx.errors import UserError
from octcadx.exchange.study_copy import copy_study
from octcadx.files import require_empty, write_private
from octcadx.language import tr, tr_noop
from octcadx.progress import ProgressCallback, no_progress, track_progress
from octcadx.scans.formats.tiff import write_tiff
from octcadx.splits.leakage import doubtful_scans, lock_splits
from octcadx.study.database import timestamp
from octcadx.study.history import ActionKind
from octcadx.study.scans import Scan
from octcadx.study.study import Study
from octcadx.tables.reading import table_bytes

_NO_TIME = datetime(2000, 1, 1, 12, tzinfo=UTC)


@dataclass
class AnonymousExportResult:
    scans: int = 0
    patients: int = 0
    failures: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def export_anonymous(
    study: Study,
    folder: str | os.PathLike[str],
    key: str | os.PathLike[str] | None = None,
    progress: ProgressCallback = no_progress,
) -> AnonymousExportResult:
    """Write a whole study with its scans. `key` is a table of the pseudonyms, for her to keep."""
    folder, result = Path(folder).resolve(), AnonymousExportResult()
    require_empty(folder)
    if key and Path(key).resolve().is_relative_to(folder):
        raise UserError(tr("{file}: the key names patients. Keep it outside the export.", file=key))
    lock_splits(
        study, ActionKind.EXPORT_ANONYMOUS
    )  # the copy's models must be fit to test here, and the reverse
    scans = study.scans.all()
    doubtful = doubtful_scans(study, scans)
    words = tr_noop("{path}: left out, as it may be a test patient's.")
    result.notes = [tr(words, path=scan.path) for scan in scans if scan in doubtful]
    stand_ins = _stand_ins([scan for scan in scans if scan not in doubtful], folder)
    if key:
        names = {(new.patient, old.patient) for old, new in stand_ins.items() if old.patient}
        if not write_private(Path(key), table_bytes(("pseudonym", "patient"), sorted(names))):
            words = tr_noop(
                "{file}: this disk cannot keep other users out. Keep the key locked up."
            )
            result.notes.append(tr(words, file=key))

    written = []
    for scan, stand_in in track_progress(stand_ins.items(), tr("Reading scans"), progress):
        try:
            write_tiff(stand_in.path, study.scans.read(scan))
        except UserError as error:
            result.failures.append(str(error))
            continue
        os.utime(stand_in.path, (datetime.fromisoformat(stand_in.taken).timestamp(),) * 2)
        written.append(stand_in)
    copy = copy_study(study, folder, written)
    with copy.database.transaction() as sql:
        sql.execute("UPDATE history SET time = ?", (timestamp(_NO_TIME),))
    copy.database.rows("VACUUM")
    result.scans, result.patients = len(written), len({scan.owner for scan in written})
    return result


def _stand_ins(scans: Sequence[Scan], folder: Path) -> dict[Scan, Scan]:
    """In an order that says nothing. Of times, only the order of her visits and rescans remains."""
    by_owner, sites = defaultdict(list), list({scan.site for scan in scans if scan.site})
    secrets.SystemRandom().shuffle(sites)
    for scan in sorted(scans, key=lambda scan: (scan.day or "", scan.order)):
        by_owner[scan.owner].append(scan)
    stand_ins = {}
    for name, hers in sorted((f"p{secrets.token_hex(6)}", hers) for hers in by_owner.values()):
        days = list(dict.fromkeys(scan.day for scan in hers))
        for number, scan in enumerate(hers, 1):
            time = _NO_TIME + timedelta(days=days.index(scan.day), seconds=number)
            stand_ins[scan] = replace(
                scan,
                location=(folder, f"scans/{name}_scan{number}.tif"),
                patient=scan.patient and name,
                site=scan.site and f"site {sites.index(scan.site) + 1}",
                day=scan.day and time.date().isoformat(),
                taken=timestamp(time),
                arrived=0,
            )
    return stand_ins
