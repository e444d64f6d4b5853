"""What a study gives `diagnosis.verdict`: a model's judge, and the device's count of frames."""

import sqlite3
from contextlib import suppress
from typing import TYPE_CHECKING

from more_itertools import chunked

from octcadx.diagnosis.finding import VolumeFinding
from octcadx.diagnosis.frame_counts import ENOUGH_FROM_ANY_DEVICE, needed_by_device, needed_by_model
from octcadx.diagnosis.patient import CLOCKS
from octcadx.diagnosis.verdict import VerdictPolicy
from octcadx.errors import UserError
from octcadx.scans.volume import Volume
from octcadx.study.card import ModelCard
from octcadx.study.exams.findings import write_finding
from octcadx.study.settings import Settings

if TYPE_CHECKING:
    from octcadx.study.study import Study

_NEIGHBOURS = 60
"""Five exams' worth. The trigger `early_scan` has this number too."""
_RENEWED_AT_ONCE = 500
# A fault does not become right by lasting: only a person's signed word lowers the count.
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
        risky=settings.risk_indices,
        rule=card.rule or settings.rule,
        shortfall=card.fitness.shortfall(settings.high_risk_classes),
        fewest_frames=needed_by_model(card.frames),
        ready_cut=settings.ready_cut,
    )


def frames_expected(sql: sqlite3.Connection, exam: int | None) -> int:
    """In a volume of this exam; with no exam, in a volume that came now."""
    query = "SELECT id, site, frames FROM scans WHERE exam = ? ORDER BY id"
    own = sql.execute(query, (exam,)).fetchall()
    (newest,) = sql.execute("SELECT coalesce(max(id), 0) FROM scans").fetchone()
    first, site, _ = own[0] if own else (newest + 1, None, 0)
    # A study's first scans have none before them, so they are set beside those that follow.
    before = max(first, _NEIGHBOURS + 1)
    neighbours = sql.execute(
        "SELECT exam, site, frames FROM scans WHERE id < ? ORDER BY id DESC LIMIT ?",
        (before, _NEIGHBOURS),
    )
    earlier = [
        frames
        for its_exam, its_site, frames in neighbours
        if its_exam not in (None, exam) and site in (None, its_site)
    ]
    needed = needed_by_device([frames for *_, frames in own], earlier)
    if needed >= ENOUGH_FROM_ANY_DEVICE:
        return needed
    about = {"needed": needed, "before": before, "site": site, "most": len(CLOCKS) // 2}
    (longer,) = sql.execute(_LONGER_EXAMS, about).fetchone()
    return min(int(longer or needed), ENOUGH_FROM_ANY_DEVICE)


def frames_expected_of(study: Study, volume: Volume) -> int:
    if study.settings.is_patch(len(volume.frames)):
        return 1
    with study.database.snapshot() as sql:
        known = sql.execute("SELECT exam FROM scans WHERE digest = ?", (volume.digest,)).fetchone()
        return frames_expected(sql, known and known[0])


def renew_findings(study: Study) -> None:
    """Judge again, from the stored predictions, what a migration has set aside."""
    due = study.database.rows("SELECT model, digest FROM findings_due")
    models = {model.id: model for model in study.models.all()} if due else {}
    for some in chunked(due, _RENEWED_AT_ONCE):
        found: dict[tuple[int, str], VolumeFinding] = {}
        for number, digest in some:
            with suppress(UserError):  # with no card there is no verdict
                if prediction := study.models.prediction(models[number], digest):
                    judge = verdict_policy_for(study.settings, models[number].card)
                    found[number, digest] = judge.finding(prediction)
        with study.database.transaction() as sql:
            for key, finding in found.items():
                write_finding(sql, *key, finding)
            sql.executemany("DELETE FROM findings_due WHERE model = ? AND digest = ?", some)
