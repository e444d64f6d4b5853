"""Keeping test patients away from models."""

from collections.abc import Sequence

from octcadx.errors import UserError
from octcadx.language import later, tr
from octcadx.scans.names import identify
from octcadx.study.models import Model
from octcadx.study.patients import patient_key
from octcadx.study.scans import Scan
from octcadx.study.settings import Settings
from octcadx.study.study import Study


def doubtful_scans(settings: Settings, scans: Sequence[Scan]) -> set[Scan]:
    """Scans off the test side that may yet be a test patient's.

    Such a scan has no patient; or was once a test patient's; or its file is named for the same
    woman as a test scan's, and no person has said whose both are.
    """
    named = {scan: identify(scan.path, settings.name_patterns).patient for scan in scans}
    tested = [scan for scan in scans if scan.split == "test"]
    test_names = {(patient_key(name), s.patient_stated) for s in tested if (name := named[s])}

    def shares_name(scan: Scan) -> bool:
        name = patient_key(named[scan] or "")
        return (name, False) in test_names or (
            (name, True) in test_names and not scan.patient_stated
        )

    others = (scan for scan in scans if scan.split != "test")
    return {s for s in others if s.once_test or shares_name(s) or (tested and s.patient is None)}


def training_scans(settings: Settings, scans: Sequence[Scan]) -> list[Scan]:
    """Those that are surely no test patient's."""
    doubtful = doubtful_scans(settings, scans)
    return [scan for scan in scans if scan.split != "test" and scan not in doubtful]


def refuse_leaks(study: Study, model: Model) -> None:
    scans = study.scans.all()
    doubtful = doubtful_scans(study.settings, scans)
    for scan in scans:
        if scan.split == "test" and model.card.seen.includes(scan):
            words = later(
                "{path}: '{model}' has seen this scan, which is test patient {patient}'s. "
                "Train a new model."
            )
        elif scan in doubtful and model.card.seen.has_pixels(scan):
            words = later(
                "{path}: '{model}' has seen this scan, which may be a test patient's. "
                "Say whose it is, or train a new model."
            )
        else:
            continue
        raise UserError(tr(words, path=scan.path, model=model.name, patient=scan.patient))
