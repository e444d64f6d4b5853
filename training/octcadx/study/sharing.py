"""A study that can be handed on: pseudonyms, and no names, dates, paths or header text."""

import os
import secrets
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

from octcadx.errors import UserError
from octcadx.files import refuse_used, write_private
from octcadx.language import later, tr
from octcadx.progress import Progress, silent, tracked
from octcadx.scans.formats.tiff import write_tiff
from octcadx.study.copying import copy_study
from octcadx.study.database import timestamp
from octcadx.study.leaks import doubtful_scans, settle_sides
from octcadx.study.scans import Scan
from octcadx.study.study import Study
from octcadx.study.tables import table_bytes

_NO_TIME = datetime(2000, 1, 1, 12, tzinfo=UTC)


@dataclass
class Shared:
    scans: int = 0
    patients: int = 0
    failures: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def export_anonymous(
    study: Study,
    folder: str | os.PathLike[str],
    key: str | os.PathLike[str] | None = None,
    progress: Progress = silent,
) -> Shared:
    """Write a whole study with its scans. `key` is a table of the pseudonyms, for her to keep."""
    folder, result = Path(folder).resolve(), Shared()
    refuse_used(folder)
    if key and Path(key).resolve().is_relative_to(folder):
        raise UserError(tr("{file}: the key names patients. Keep it outside the export.", file=key))
    settle_sides(study, "share")  # the copy's models must be fit to test here, and the reverse
    scans = study.scans.all()
    doubtful = doubtful_scans(study, scans)
    words = later("{path}: left out, as it may be a test patient's.")
    result.notes = [tr(words, path=scan.path) for scan in scans if scan in doubtful]
    stand_ins = _stand_ins([scan for scan in scans if scan not in doubtful], folder)
    if key:
        names = {(new.patient, old.patient) for old, new in stand_ins.items() if old.patient}
        if not write_private(Path(key), table_bytes(("pseudonym", "patient"), sorted(names))):
            words = later("{file}: this disk cannot keep other users out. Keep the key locked up.")
            result.notes.append(tr(words, file=key))

    written = []
    for scan, stand_in in tracked(stand_ins.items(), tr("Reading scans"), progress):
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
