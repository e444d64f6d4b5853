"""Importing the scans that the device exports, and scoring the exams, in short steps."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

from octcadx.clinic.folder_watcher import FolderWatcher, watched_folder
from octcadx.clinic.poll_result import PollResult
from octcadx.clinic.scan_copies import low_space_warning
from octcadx.clinic.worklist import ALERT_TIME
from octcadx.diagnosis.verdict import quality_finding
from octcadx.errors import EXPECTED_ERRORS, StudyDamagedError, describe_error
from octcadx.language import tr
from octcadx.operations.score import StudyScorer, cached_scorers
from octcadx.progress import ProgressCallback, no_progress, track_progress
from octcadx.study.exams.findings import ScanAwaitingScore
from octcadx.study.models import Model
from octcadx.study.study import Study

_IMPORT_SECONDS, _RETRY_SECONDS = 1.0, 30.0
# However large the folder is, listing it takes no more than this fraction of the time.
_LISTING_FRACTION = 0.2


class Intake:
    """Keeps a study up to date with its watched folder. Call `stint` in a loop.

    `scoring` gives the scorer for a model, so that a caller can share models that it has already
    loaded. `timer` gives the time in seconds by which files are waited for.
    """

    def __init__(
        self,
        study: Study,
        scoring: Callable[[Model], StudyScorer] | None = None,
        *,
        timer: Callable[[], float] = time.monotonic,
    ) -> None:
        self._study, self._scorer_for, self._timer = study, scoring or cached_scorers(study), timer
        self._watcher: FolderWatcher | None = None
        self._next_listing = 0.0
        self._folder_error: str | None = None
        self._retry_at: dict[tuple[int, int], float] = {}
        """For each scan and model that failed, when to try again."""

    def stint(self, first: int | None = None, backlog: bool = True) -> PollResult:
        """Do one short step: import the files that are ready, or else score one scan.

        The scans of the exam whose id is `first` are scored before the others. With `backlog`
        off, only that exam and the scans from the watched folder are scored. Call this again at
        once while the result is `busy`, and otherwise after a pause.
        """
        result, folder = PollResult(), watched_folder(self._study)
        if folder:
            self._import(folder, result)
        now = self._timer()
        due = [
            one
            for one in _unscored(self._study)
            if (backlog or one.from_watched_folder or one.exam == first)
            and self._retry_at.get((one.scan, one.model), 0) <= now
        ]
        # Nothing is scored after an import, so that the alert for a rescan waits for no model.
        if due and not result.arrived:
            self._score(min(due, key=lambda one: one.exam != first), result)
        elif folder and not result.arrived and (active := self._study.models.active()):
            with _collecting(result.errors):
                self._scorer_for(active).warm_up()
        result.unscored = len(due)
        result.busy |= bool(due)
        result.revision = self._study.findings.revision()
        return result

    def _import(self, folder: Path, result: PollResult) -> None:
        watcher = self._watcher = self._watcher or FolderWatcher(self._study, self._timer)
        if (started := self._timer()) >= self._next_listing:
            try:
                watcher.poll(folder)
                self._folder_error = None
            except OSError as error:
                self._folder_error = describe_error(error)
            self._next_listing = started + (self._timer() - started) / _LISTING_FRACTION
        deadline = self._timer() + _IMPORT_SECONDS
        for path in [] if self._folder_error else watcher.ready():
            if self._timer() > deadline:
                result.busy = True
                break
            with _collecting(result.refused):
                if scan := watcher.import_file(path):
                    result.arrived.append(scan)
        result.writing, result.folder_error = watcher.waiting, self._folder_error
        result.low_space = low_space_warning(self._study)

    def _score(self, unscored: ScanAwaitingScore, result: PollResult) -> None:
        key = unscored.scan, unscored.model
        self._retry_at[key] = self._timer() + _RETRY_SECONDS
        with _collecting(result.errors):
            _store_finding(self._study, self._scorer_for, unscored)
            del self._retry_at[key]


def score_exams(
    study: Study, exam_ids: Sequence[int] | None = None, progress: ProgressCallback = no_progress
) -> list[str]:
    """Score the volumes that are not yet scored in these exams, or by default in all exams.

    An exam that has been signed keeps the model that it was signed with; the others use the active
    model. With no model, only the scans' quality is checked. Returns a message for each failure.
    """
    scorer_for, errors, wanted = cached_scorers(study), list[str](), set(exam_ids or ())
    due = [one for one in _unscored(study) if exam_ids is None or one.exam in wanted]
    for unscored in track_progress(due, tr("Scoring"), progress) if due else ():
        with _collecting(errors):
            _store_finding(study, scorer_for, unscored)
    return list(dict.fromkeys(errors))


def _unscored(study: Study) -> list[ScanAwaitingScore]:
    return study.findings.unscored(recent=datetime.now(UTC) - ALERT_TIME)


def _store_finding(
    study: Study, scorer_for: Callable[[Model], StudyScorer], unscored: ScanAwaitingScore
) -> None:
    volume = study.scans.read(study.scans.get(unscored.scan))
    if model := study.models.with_id(unscored.model):
        scorer_for(model).score_volume(volume)
    else:
        finding = quality_finding(study.settings.grid(volume))
        study.findings.store(unscored.model, volume.digest, finding)


@contextmanager
def _collecting(errors: list[str]) -> Iterator[None]:
    """Add the message of an error that the user can fix to the list, and go on."""
    try:
        yield
    except StudyDamagedError:
        raise  # no other scan can succeed, and the caller should offer a restore
    except EXPECTED_ERRORS as error:
        errors.append(describe_error(error))
