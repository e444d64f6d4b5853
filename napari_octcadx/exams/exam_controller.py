"""The current exam, and the doctor's decisions about it."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from qtpy.QtCore import QObject, Signal

from napari_octcadx.core.jobs import ErrorHandler, LatestRequest, ignore, one_shot
from napari_octcadx.core.mode import Mode
from napari_octcadx.core.study_context import StudyContext
from napari_octcadx.exams.watch_folder_controller import WatchFolderController
from octcadx.clinic.decisions import mark_opened
from octcadx.clinic.exam import Exam, ExamRecord
from octcadx.clinic.exam_loading import read_exam
from octcadx.clinic.report.export import new_report_path, write_report
from octcadx.clinic.visit_answers import join_visits, separate_visits
from octcadx.diagnosis.patient import CLOCKS, ExamVolume
from octcadx.study.study import Study


class ExamController(QObject):
    """Holds the exam that the current scan belongs to, and stores the doctor's decisions."""

    changed = Signal()
    decided = Signal()
    opened = Signal()
    """An exam that the doctor asked for is now shown."""

    def __init__(self, context: StudyContext, watcher: WatchFolderController) -> None:
        super().__init__(context)
        self._context, self._view, self._watcher = context, context.view, watcher
        self._exam_id: int | None = None
        self._record: ExamRecord | None = None
        self._opening: ExamRecord | None = None
        """An exam that waits for its scan, so that no image is seen beside another's result."""
        self._exam_of_scan: int | None = None
        self._open_request, self._request = (
            LatestRequest(context.jobs.pool),
            LatestRequest(context.jobs.pool),
        )
        view = context.view
        view.scan_changed.connect(self._on_scan_changed)
        view.result_changed.connect(self._on_result_changed)
        context.snapshot_changed.connect(self._on_snapshot_changed)
        for signal in (view.blind_changed, view.mode_changed):
            signal.connect(self.changed)
        for signal in (view.mode_changed, watcher.study_changed, self.decided):
            signal.connect(self._reload)
        self.changed.connect(one_shot(self, self._prefetch, 1).start)  # once the scan is drawn

    @property
    def record(self) -> ExamRecord | None:
        return self._record if self._view.mode is Mode.EXAM and not self._view.blind else None

    @property
    def exam(self) -> Exam | None:
        return self.record.in_hand if self.record else None

    @property
    def reading(self) -> ExamVolume | None:
        """The exam's entry for the current scan."""
        return next((r for r in self.volumes if r.scan == self._view.scan_id), None)

    @property
    def volumes(self) -> list[ExamVolume]:
        """The exam's volumes in clockwise order, with any that arrived after it was signed."""
        readings = (
            [*self.record.in_hand.readings, *self.record.late_readings] if self.record else []
        )
        return sorted(readings, key=lambda reading: reading.clock or len(CLOCKS) + 1)

    @property
    def findings(self) -> list[ExamVolume]:
        if (record := self.record) is None:
            return []
        return [r for r in record.late_readings if r.status != "low-risk"] + record.in_hand.findings

    @property
    def scan_has_moved(self) -> bool:
        """Whether the current scan was signed with this exam, but now belongs to another."""
        return bool(
            self.record and self.reading and not self.record.draft.reading(self.reading.scan)
        )

    def open(self, exam_id: int, scan_id: int | None = None) -> None:
        """Show an exam at that scan, or else at its worst."""

        def show(record: ExamRecord) -> None:
            self._opening = record
            worst_first = [*record.late_readings, *record.in_hand.worst_first]
            first = record.draft.reading(scan_id) or next(iter(worst_first), None)
            if first is None:
                self._view.close_scan()
                return
            already_shown = first.scan == self._view.scan_id and not self._view.is_loading
            self.show(first)
            if already_shown:
                self._on_scan_changed()

        self._open_request.request(partial(read_exam, self._context.study, exam_id), show)

    def show(self, reading: ExamVolume) -> None:
        self._context.go_to(reading.scan, reading.finding.worst if reading.finding else (0, 0))

    def step_finding(self, step: int) -> None:
        if reading := self._neighbour(self.findings, step):
            self.show(reading)

    def step_volume(self, step: int) -> None:
        if reading := self._neighbour(self.volumes, step):
            self.show(reading)

    def decide[T](
        self,
        decision: Callable[[Study], T],
        then: Callable[[T], object] = ignore,
        on_error: ErrorHandler | None = None,
    ) -> None:
        """Store a decision, and read the exam again."""

        def done(result: T) -> None:
            self.decided.emit()
            then(result)

        self._context.jobs.edits.run(partial(decision, self._context.study), done, on_error)

    def answer_visit_question(self, same_visit: bool) -> None:
        def reopen(joined: int) -> None:
            self._context.refresh()  # scans have moved
            self.open(joined if same_visit else draft.id)

        if self.record and (draft := self.record.draft).questions:
            answer = join_visits if same_visit else separate_visits
            self.decide(partial(answer, exam_id=draft.id, other=draft.questions[0].other), reopen)

    def write_report(self, then: Callable[[Path], object], version: int | None = None) -> None:
        jobs = self._context.jobs

        def write(study: Study, exam_id: int) -> Path:
            jobs.edits.wait()  # a decision may still be on its way to the study
            file = new_report_path(study, exam_id, version=version)
            write_report(study, exam_id, file, version=version)
            return file

        if self.exam:
            jobs.reports.run(partial(write, self._context.study, self.exam.id), then)

    def _neighbour(self, readings: list[ExamVolume], step: int) -> ExamVolume | None:
        scans, current = [reading.scan for reading in readings], self._view.target_id
        index = (scans.index(current) + step) % len(scans) if current in scans else 0
        return readings[index] if readings else None

    def _prefetch(self) -> None:
        if self.record:
            following = (self._neighbour(one, 1) for one in (self.findings, self.volumes))
            self._context.prefetch(reading.scan for reading in following if reading)

    def _set_exam(self, exam_id: int | None) -> None:
        if exam_id != self._exam_id:
            self._request.cancel()
            self._exam_id = self._watcher.priority_exam = exam_id
            self._record = None
            self.changed.emit()

    def _on_scan_changed(self) -> None:
        if record := self._opening:
            self._opening = None
            self._set_exam(record.draft.id)
            self._record = record
            self.opened.emit()
            self._reload()
        if self._view.loaded:
            scan = self._view.scan
            self._exam_of_scan = scan.exam if scan else None
            # A signed exam still shows a scan that has since been moved to another.
            if not (scan and self._record and self._record.in_hand.reading(scan.id)):
                self._set_exam(self._exam_of_scan)
            if self._record is None:
                self._reload()
        self.changed.emit()

    def _on_snapshot_changed(self) -> None:
        if (scan := self._view.scan) and scan.exam != self._exam_of_scan:
            self._exam_of_scan = scan.exam
            self._set_exam(scan.exam)
        self._reload()

    def _on_result_changed(self) -> None:
        view = self._view
        if self.record and view.loaded and view.result:
            if not view.loaded.results and view.cell == (0, 0):  # opened before it was scored
                view.selection.select(*view.result.finding.worst)
            self._note_opened()

    def _note_opened(self) -> None:
        """Record that the doctor has seen this scan with the exam's own model."""
        record, scan_id, model = self.record, self._view.scan_id, self._context.model
        if not (
            record and scan_id and model and self._view.result and record.draft.reading(scan_id)
        ):
            return
        if scan_id not in record.opened and model.id == record.draft.model and not record.frozen:
            self.decide(partial(mark_opened, scan=scan_id, model=model.id))

    def _reload(self) -> None:
        if self._exam_id and self._view.mode is Mode.EXAM:
            read = partial(read_exam, self._context.study, self._exam_id)
            self._request.refresh(read, self._set_record, lambda _: self._set_exam(None))

    def _set_record(self, record: ExamRecord) -> None:
        if record != self._record:
            self._record, model = record, self._context.model
            self.changed.emit()
            if record.draft.model != (model and model.id):
                self._context.refresh()  # another program may have changed the model
        self._note_opened()
