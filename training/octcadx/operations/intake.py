"""Importing what the device exports and scoring the exams, a moment's work at a time."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

from octcadx.clinic.folder_watcher import FolderWatcher, watched_folder
from octcadx.clinic.kept_scans import low_space
from octcadx.clinic.poll_result import PollResult
from octcadx.clinic.records import MODEL_OF_EXAM
from octcadx.clinic.worklist import ALERT_TIME
from octcadx.diagnosis.verdict import quality_finding
from octcadx.errors import MENDABLE, describe_error
from octcadx.language import tr
from octcadx.operations.score import StudyScorer, scorings
from octcadx.progress import ProgressCallback, no_progress, track_progress
from octcadx.study.database import timestamp
from octcadx.study.exams.findings import QUALITY_ALONE
from octcadx.study.models import Model
from octcadx.study.study import Study

_IMPORT_SECONDS, _RETRY_SECONDS = 1.0, 30.0
# However large the folder, listing it takes no more than this share of the time.
_LISTING_SHARE = 0.2
_UNSCORED = f"""
    SELECT scans.id, coalesce({MODEL_OF_EXAM}, {QUALITY_ALONE}) AS its, exam,
        scans.id IN (SELECT scan FROM arrivals) FROM scans JOIN exams ON exam = exams.id
    WHERE NOT EXISTS (SELECT 1 FROM findings WHERE digest = scans.digest AND model = its)
    ORDER BY scans.id IN (SELECT scan FROM arrivals WHERE time > ?) DESC, day DESC, exam DESC, taken
"""
_REVISION = """SELECT (SELECT coalesce(max(id), 0) FROM history)
    + (SELECT coalesce(max(rowid), 0) FROM findings)"""


class Intake:
    def __init__(self, study: Study, scoring: Callable[[Model], StudyScorer] | None = None) -> None:
        self._study, self._scoring = study, scoring or scorings(study)
        self._watcher: FolderWatcher | None = None
        self._next_look = 0.0
        self._folder_fault: str | None = None
        self._failed: dict[tuple[int, int], float] = {}
        """By scan and model, when it may be tried again."""

    def stint(self, first: int | None = None, backlog: bool = True) -> PollResult:
        """Score exam `first` before the others; without `backlog`, only it and the arrivals."""
        done, folder = PollResult(), watched_folder(self._study)
        if folder:
            self._import(folder, done)
        now, rows = time.monotonic(), _unscored(self._study)
        due = [
            (exam != first, scan, model)
            for scan, model, exam, arrived in rows
            if (backlog or arrived or exam == first) and self._failed.get((scan, model), 0) <= now
        ]
        # Not after an import, so that an inadequate scan is told without waiting for the model.
        if due and not done.arrived:
            self._score(*min(due, key=lambda one: one[0])[1:], done)
        elif folder and not done.arrived and (active := self._study.models.active()):
            with _noting(done.faults):
                self._scoring(active).warm_up()
        done.unscored = len(due)
        done.busy |= bool(due)
        done.revision = self._study.database.rows(_REVISION)[0][0]
        return done

    def _import(self, folder: Path, done: PollResult) -> None:
        watcher = self._watcher = self._watcher or FolderWatcher(self._study)
        if (started := time.monotonic()) >= self._next_look:
            try:
                watcher.look(folder)
                self._folder_fault = None
            except OSError as error:
                self._folder_fault = describe_error(error)
            self._next_look = started + (time.monotonic() - started) / _LISTING_SHARE
        end = time.monotonic() + _IMPORT_SECONDS
        for path in [] if self._folder_fault else watcher.ready():
            if time.monotonic() > end:
                done.busy = True
                break
            with _noting(done.refused):
                if scan := watcher.take(path):
                    done.arrived.append(scan)
        done.writing, done.folder_fault = watcher.waiting, self._folder_fault
        done.low_space = low_space(self._study)

    def _score(self, scan: int, model_id: int, done: PollResult) -> None:
        self._failed[scan, model_id] = time.monotonic() + _RETRY_SECONDS
        with _noting(done.faults):
            _find(self._study, self._scoring, scan, model_id)
            del self._failed[scan, model_id]


def _unscored(study: Study) -> list[tuple[int, int, int, bool]]:
    """Those that have just come are first, since a wrong clock may have dated them long ago."""
    return study.database.rows(_UNSCORED, timestamp(datetime.now(UTC) - ALERT_TIME))


@contextmanager
def _noting(faults: list[str]) -> Iterator[None]:
    try:
        yield
    except MENDABLE as error:
        faults.append(describe_error(error))


def score_exams(
    study: Study, exam_ids: Sequence[int] | None = None, progress: ProgressCallback = no_progress
) -> list[str]:
    """Score what these exams, or all, still lack. Returns a message for each scan that failed."""
    scoring, faults, wanted = scorings(study), list[str](), set(exam_ids or ())
    rows = [row for row in _unscored(study) if exam_ids is None or row[2] in wanted]
    for scan, model_id, *_ in track_progress(rows, tr("Scoring"), progress) if rows else ():
        with _noting(faults):
            _find(study, scoring, scan, model_id)
    return list(dict.fromkeys(faults))


def _find(study: Study, scoring: Callable[[Model], StudyScorer], scan: int, model_id: int) -> None:
    volume = study.scans.read(study.scans.get(scan))
    if model := study.models.numbered(model_id):
        scoring(model).judge(volume)
    else:
        study.findings.store(model_id, volume.digest, quality_finding(study.settings.grid(volume)))
