"""What `diagnosis` needs from a study: a model's policy, and how many frames a volume needs."""

import sqlite3
from contextlib import suppress
from typing import TYPE_CHECKING

from more_itertools import chunked

from octcadx.diagnosis.finding import VolumeFinding
from octcadx.diagnosis.frame_counts import ENOUGH_FROM_ANY_DEVICE, needed_by_device, needed_by_model
from octcadx.diagnosis.new_device import RECENT_SCANS, DeviceMonitor
from octcadx.diagnosis.patient import CLOCKS
from octcadx.diagnosis.verdict import VerdictPolicy
from octcadx.errors import UserError
from octcadx.scans.volume import Volume
from octcadx.study.card import ModelCard
from octcadx.study.exams.findings import write_finding
from octcadx.study.patients import patient_key
from octcadx.study.settings import Settings

if TYPE_CHECKING:
    from octcadx.study.models import Model
    from octcadx.study.study import Study

_NEIGHBOURS = 60
"""How many earlier scans are compared: five exams' worth. The trigger `early_scan` has it too."""
_BATCH_SIZE = 500
# A device that keeps dropping frames must not lower the count. Only a signed overrule lowers it.
_LONGER_EXAMS = """
    SELECT max(frames) FROM (
        SELECT frames FROM scans INDEXED BY scans_by_frames
        WHERE frames > :needed AND id < :before AND exam NOT NULL
        AND (:site IS NULL OR site = :site) AND id > (
            SELECT coalesce(max(accepted.id), 0) FROM overrules
            CROSS JOIN scans AS accepted ON accepted.exam = overrules.exam
            WHERE verdict = 'low-risk' AND accepted.frames <= :needed AND accepted.id < :before
            AND overrules.exam IN (SELECT exam FROM signatures)
        )
        GROUP BY exam, frames HAVING count(*) > :most
    )
"""


def verdict_policy_for(settings: Settings, card: ModelCard) -> VerdictPolicy:
    return VerdictPolicy(
        classes=settings.classes,
        risk_indices=settings.risk_indices,
        rule=card.rule or settings.rule,
        limitation=card.qualification.limitation(settings.high_risk_classes),
        min_frames=needed_by_model(card.frames),
        ready_cut=settings.ready_cut,
    )


def device_monitor_for(study: Study, model: Model) -> DeviceMonitor:
    earlier = study.models.latest_offsets(model, RECENT_SCANS)
    return DeviceMonitor(model.card.checked_devices, earlier)


def patient_of(study: Study, volume: Volume) -> str:
    """A key that a patient's volumes share, for the device monitor."""
    scan = study.scans.with_digest(volume.digest)
    patient = scan.patient if scan else volume.patient
    return patient_key(patient) if patient else volume.digest


def frames_expected(sql: sqlite3.Connection, exam: int | None) -> int:
    """How many frames a volume of this exam needs, or a new volume if `exam` is None."""
    query = "SELECT id, site, frames FROM scans WHERE exam = ? ORDER BY id"
    own = sql.execute(query, (exam,)).fetchall()
    (newest,) = sql.execute("SELECT coalesce(max(id), 0) FROM scans").fetchone()
    first, site, _ = own[0] if own else (newest + 1, None, 0)
    # A study's first scans have none before them, so they are compared with those that follow.
    before = max(first, _NEIGHBOURS + 1)
    neighbours = sql.execute(
        "SELECT exam, site, frames FROM scans WHERE id < ? ORDER BY id DESC LIMIT ?",
        (before, _NEIGHBOURS),
    )
    earlier = [
        frames
        for other_exam, other_site, frames in neighbours
        if other_exam not in (None, exam) and site in (None, other_site)
    ]
    needed = needed_by_device([frames for *_, frames in own], earlier)
    if needed >= ENOUGH_FROM_ANY_DEVICE:
        return needed
    values = {"needed": needed, "before": before, "site": site, "most": len(CLOCKS) // 2}
    (longer,) = sql.execute(_LONGER_EXAMS, values).fetchone()
    return min(int(longer or needed), ENOUGH_FROM_ANY_DEVICE)


def frames_expected_of(study: Study, volume: Volume) -> int:
    if study.settings.is_patch(len(volume.frames)):
        return 1
    with study.database.snapshot() as sql:
        known = sql.execute("SELECT exam FROM scans WHERE digest = ?", (volume.digest,)).fetchone()
        return frames_expected(sql, known and known[0])


def rebuild_findings(study: Study) -> None:
    """Work out again, from the stored predictions, the findings that a migration has removed."""
    due = study.database.rows("SELECT model, digest FROM findings_due")
    models = {model.id: model for model in study.models.all()} if due else {}
    for batch in chunked(due, _BATCH_SIZE):
        findings: dict[tuple[int, str], VolumeFinding] = {}
        for model_id, digest in batch:
            with suppress(UserError):  # with no card there is no verdict
                if prediction := study.models.prediction(models[model_id], digest):
                    policy = verdict_policy_for(study.settings, models[model_id].card)
                    findings[model_id, digest] = policy.finding(prediction)
        with study.database.transaction() as sql:
            for key, finding in findings.items():
                write_finding(sql, *key, finding)
            sql.executemany("DELETE FROM findings_due WHERE model = ? AND digest = ?", batch)
