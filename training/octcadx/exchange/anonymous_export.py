"""Exports a study with pseudonyms, and without names, dates, paths or header text."""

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
from octcadx.splits.leakage import lock_splits, possible_test_scans
from octcadx.study.database import timestamp
from octcadx.study.history import ActionKind
from octcadx.study.scans import Scan
from octcadx.study.study import Study
from octcadx.tables.reading import table_bytes

_PLACEHOLDER_TIME = datetime(2000, 1, 1, 12, tzinfo=UTC)


@dataclass
class AnonymousExportResult:
    """The numbers of scans and patients exported, unreadable scans, and notes on skipped scans."""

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
    """Write an anonymous copy of the study, with its scans, to a new or empty folder.

    The copy has the labels, masks, pathology and splits, but no models or history. If `key` is
    given, a table of each pseudonym's patient is written to that file, which must be outside the
    folder. The study's splits are locked. Training scans that may belong to a test patient are
    skipped.
    """
    folder, result = Path(folder).resolve(), AnonymousExportResult()
    require_empty(folder)
    if key and Path(key).resolve().is_relative_to(folder):
        message = tr_noop(
            "{file}: the key file contains patient IDs. Save it outside the export folder."
        )
        raise UserError(tr(message, file=key))
    # With the same splits, either study's models can be tested in the other.
    lock_splits(study, ActionKind.EXPORT_ANONYMOUS)
    scans = study.scans.all()
    possible_test = possible_test_scans(study, scans)
    message = tr_noop("{path}: skipped, because this scan may belong to a test patient.")
    result.notes = [tr(message, path=scan.path) for scan in scans if scan in possible_test]
    anonymous = _anonymise([scan for scan in scans if scan not in possible_test], folder)
    if key:
        names = {(new.patient, old.patient) for old, new in anonymous.items() if old.patient}
        if not write_private(Path(key), table_bytes(("pseudonym", "patient"), sorted(names))):
            message = tr_noop(
                "{file}: this disk cannot stop other users from reading the key file. "
                "Keep the file in a safe place."
            )
            result.notes.append(tr(message, file=key))

    written = []
    for scan, anonymous_scan in track_progress(anonymous.items(), tr("Reading scans"), progress):
        try:
            write_tiff(anonymous_scan.path, study.scans.read(scan))
        except UserError as error:
            result.failures.append(str(error))
            continue
        os.utime(
            anonymous_scan.path, (datetime.fromisoformat(anonymous_scan.taken).timestamp(),) * 2
        )
        written.append(anonymous_scan)
    copy = copy_study(study, folder, written)
    copy.database.erase_action_times(_PLACEHOLDER_TIME)
    result.scans, result.patients = len(written), len({scan.patient_or_digest for scan in written})
    return result


def _anonymise(scans: Sequence[Scan], folder: Path) -> dict[Scan, Scan]:
    """Map each scan to an anonymous one, in random order of patients.

    Of the times, only the order of each patient's visits and rescans remains.
    """
    by_patient, sites = defaultdict(list), list({scan.site for scan in scans if scan.site})
    secrets.SystemRandom().shuffle(sites)
    for scan in sorted(scans, key=lambda scan: (scan.day or "", scan.order)):
        by_patient[scan.patient_or_digest].append(scan)
    anonymous = {}
    for pseudonym, own_scans in sorted(
        (f"p{secrets.token_hex(6)}", own_scans) for own_scans in by_patient.values()
    ):
        days = list(dict.fromkeys(scan.day for scan in own_scans))
        for number, scan in enumerate(own_scans, 1):
            time = _PLACEHOLDER_TIME + timedelta(days=days.index(scan.day), seconds=number)
            anonymous[scan] = replace(
                scan,
                location=(folder, f"scans/{pseudonym}_scan{number}.tif"),
                patient=scan.patient and pseudonym,
                site=scan.site and f"site {sites.index(scan.site) + 1}",
                day=scan.day and time.date().isoformat(),
                taken=timestamp(time),
                arrived=0,
            )
    return anonymous
