"""Noticing what happens to the study outside this window."""

from functools import partial

from qtpy.QtCore import QObject, QTimer

from napari_octcadx.core.jobs import LatestRequest, ignore
from napari_octcadx.core.study_context import StudyContext
from octcadx.study.history import SCAN_CHANGES, ActionKind
from octcadx.study.recovery import mirroring
from octcadx.study.recovery.alarms import alarms_of

_POLL_MS = 2000
# New models are noticed by the training controller, which polls the runs.
_CHANGES_TO_SNAPSHOT = SCAN_CHANGES | {ActionKind.ACTIVATE_MODEL}


class StudyMonitor(QObject):
    """Polls for other people's changes, and passes on warnings about the backups."""

    def __init__(self, context: StudyContext) -> None:
        super().__init__(context)
        self._context, self._database = context, context.study.database
        self._request = LatestRequest(context.jobs.pool)
        self._last_action = 0
        self._alarms: list[str] = []
        timer = QTimer(self)
        timer.timeout.connect(self.poll)
        timer.start(_POLL_MS)
        self._update_second_disk()

    def poll(self) -> None:
        database, since = self._database, self._context.snapshot.last_action
        if self._request.busy or self._context.jobs.edits.pending:
            return
        self._request.request(
            lambda: (database.last_action(), database.has_changed(_CHANGES_TO_SNAPSHOT, since)),
            lambda changes: self._apply(*changes),
            ignore,  # the user's next action will meet the same error
        )
        known, self._alarms = self._alarms, alarms_of(database.file)
        self._context.notifier.tell(*(alarm for alarm in self._alarms if alarm not in known))
        if self._alarms:  # the disk may be back
            self._update_second_disk()

    def _apply(self, last_action: int, snapshot_is_stale: bool) -> None:
        if snapshot_is_stale:
            self._context.refresh()
        if last_action != self._last_action:
            self._last_action = last_action
            self._context.reload_labels()
            self._update_second_disk()  # a worker may have been killed before it copied its change

    def _update_second_disk(self) -> None:
        self._context.jobs.pool.run(partial(mirroring.wake, self._database.file))
