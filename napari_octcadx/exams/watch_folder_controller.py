"""Importing the device's scans as they arrive, and scoring exams in the background."""

from functools import partial
from pathlib import Path

from qtpy.QtCore import QObject, Signal

from napari_octcadx.core.jobs import LatestRequest, one_shot
from napari_octcadx.core.mode import ModeCapability
from napari_octcadx.core.study_context import StudyContext
from octcadx.clinic.folder_watcher import watch, watched_folder
from octcadx.clinic.poll_result import POLL_SECONDS, PollResult
from octcadx.errors import StudyDamagedError, describe_error

_RETRY_MS = 5000


class WatchFolderController(QObject):
    """Polls the scoring worker while a folder is watched, or while the user looks at exams."""

    changed = Signal()
    study_changed = Signal()
    """Some process has written to the study."""
    clinic_opened = Signal()
    """The study watches a folder, and no scan is shown."""

    def __init__(self, context: StudyContext) -> None:
        super().__init__(context)
        self.folder: Path | None = None
        self.status = PollResult()
        self.rejected_files: list[str] = []
        """Why each file gave no scan, until the user dismisses the alert."""
        self.priority_exam: int | None = None
        """The exam to score before the others."""
        self._context, self._view = context, context.view
        self._has_unlisted_scans = False
        self._request, self._timer = LatestRequest(context.jobs.pool), one_shot(self, self._poll)
        self._view.mode_changed.connect(lambda: self._timer.start(0))
        self._read_folder()

    def watch(self, folder: Path | None) -> None:
        work = partial(watch, self._context.study, folder)
        self._context.jobs.edits.run(work, lambda _: self._read_folder())

    def _read_folder(self) -> None:
        def show(folder: Path | None) -> None:
            self.folder = folder
            self.changed.emit()
            self._timer.start(0)
            if folder and not (self._view.loaded or self._view.target_id):
                self.clinic_opened.emit()

        self._context.jobs.edits.run(partial(watched_folder, self._context.study), show)

    def _poll(self) -> None:
        def done(status: PollResult) -> None:
            self._timer.start(0 if status.busy else round(1000 * POLL_SECONDS))
            self._set_status(status)

        def fail(error: BaseException) -> None:
            self._timer.start(_RETRY_MS)
            self._set_status(PollResult(folder_error=describe_error(error)))
            if isinstance(error, StudyDamagedError):  # the message box offers a restore
                self._context.tell_once(describe_error(error), error=error)

        backlog = self._view.mode.allows(ModeCapability.BACKLOG_SCORING)
        if (self.folder or backlog) and not self._request.busy:
            poll = partial(self._context.scorer.stint, self.priority_exam, backlog)
            self._request.request(poll, done, fail)

    def _set_status(self, status: PollResult) -> None:
        previous, self.status = self.status, status
        self._context.tell_once(*status.errors)
        self.rejected_files += [why for why in status.refused if why not in self.rejected_files]
        if status != previous:
            self.changed.emit()
        if status.revision != previous.revision:
            self.study_changed.emit()
        self._has_unlisted_scans |= bool(status.arrived)
        if self._has_unlisted_scans and not status.busy:  # a refresh reads every scan's row
            self._has_unlisted_scans = False
            self._context.refresh()
