"""The exam in hand. It follows the scan on show, and stores the doctor's decisions."""

from collections.abc import Callable
from functools import partial

from qtpy.QtCore import QObject, Signal

from napari_octcadx.core.executor import SerialExecutor, one_shot
from napari_octcadx.core.prediction_controller import PredictionController
from napari_octcadx.core.session import Session
from napari_octcadx.exams.watch_folder_controller import WatchFolderController
from octcadx.clinic.decisions import note_opened
from octcadx.clinic.exam import Exam, ExamRecord
from octcadx.clinic.records import read_exam
from octcadx.clinic.visit_answers import join_visits, separate_visits
from octcadx.diagnosis.patient import CLOCKS, VolumeReading
from octcadx.study.study import Study


class ExamController(QObject):
    changed = Signal()
    decided = Signal()
    opened = Signal()
    """She has asked for an exam."""

    def __init__(
        self, session: Session, result: PredictionController, arrivals: WatchFolderController
    ) -> None:
        super().__init__(session)
        self._record: ExamRecord | None = None
        self._session, self._result, self._arrivals = session, result, arrivals
        self._exam_id: int | None = None
        self._coming: ExamRecord | None = None
        self._filed: int | None = None
        self._lane = SerialExecutor(self, session.told.emit)
        session.study_changed.connect(partial(self._hold, None))
        session.shown_changed.connect(self._follow_scan)
        session.contents_changed.connect(self._follow_correction)
        session.blind_changed.connect(self.changed)
        for signal in (session.clinical_changed, arrivals.revised, self.decided):
            signal.connect(self._reload)
        result.changed.connect(self._follow_result)
        read_ahead = one_shot(self, self._read_ahead)  # once the volume in hand has been painted
        self.changed.connect(lambda: read_ahead.start(1))

    @property
    def record(self) -> ExamRecord | None:
        session = self._session
        return self._record if session.clinical and not session.blind else None

    @property
    def exam(self) -> Exam | None:
        return self.record.in_hand if self.record else None

    @property
    def reading(self) -> VolumeReading | None:
        """The volume on show."""
        return next((r for r in self.volumes if r.scan == self._session.scan_id), None)

    @property
    def volumes(self) -> list[VolumeReading]:
        """Clockwise, with any that came after signing."""
        readings = [*self.record.in_hand.readings, *self.record.latecomers] if self.record else []
        return sorted(readings, key=lambda reading: reading.clock or len(CLOCKS) + 1)

    @property
    def findings(self) -> list[VolumeReading]:
        if (record := self.record) is None:
            return []
        return [r for r in record.latecomers if r.status != "low-risk"] + record.in_hand.findings

    @property
    def scan_has_moved(self) -> bool:
        """The one on show was signed for here, and is now another exam's."""
        return bool(
            self.record and self.reading and not self.record.draft.reading(self.reading.scan)
        )

    def open(self, exam_id: int, scan: int | None = None) -> None:
        """At that scan, or else at its worst."""
        session, study = self._session, self._session.study

        def go(record: ExamRecord) -> None:
            if study is not session.study:
                return
            # With its scan, or one woman's image would stand by another's result.
            self._coming = record
            worst_first = [*record.latecomers, *record.in_hand.worst_first]
            first = record.draft.reading(scan) or next(iter(worst_first), None)
            at_once = first and first.scan == session.scan_id and not session.opening
            if first:
                self.show(first)
            else:
                session.close_scan()
            if at_once:
                self._follow_scan()

        if study:
            self._lane.run(partial(read_exam, study, exam_id), go)

    def show(self, reading: VolumeReading) -> None:
        self._session.go_to(reading.scan, reading.finding.worst if reading.finding else (0, 0))

    def step_finding(self, step: int) -> None:
        self._step(self.findings, step)

    def step_volume(self, step: int) -> None:
        self._step(self.volumes, step)

    def decide[T](
        self,
        decision: Callable[[Study], T],
        then: Callable[[T], object] = lambda _: None,
        on_fault: Callable[[str], None] | None = None,
    ) -> None:
        def done(outcome: T) -> None:
            self.decided.emit()
            then(outcome)

        if study := self._session.study:
            self._lane.run(partial(decision, study), done, on_fault)

    def answer(self, same_visit: bool) -> None:
        """The exam's first open question."""

        def follow(exam: int) -> None:
            self._session.refresh()  # scans have moved
            self.open(exam if same_visit else draft.id)

        if self.record and (draft := self.record.draft).questions:
            give = join_visits if same_visit else separate_visits
            self.decide(partial(give, exam_id=draft.id, other=draft.questions[0].other), follow)

    def _step(self, readings: list[VolumeReading], step: int) -> None:
        if reading := self._beside(readings, step):
            self.show(reading)

    def _beside(self, readings: list[VolumeReading], step: int) -> VolumeReading | None:
        scans, here = [reading.scan for reading in readings], self._session.heading_for
        place = (scans.index(here) + step) % len(scans) if here in scans else 0
        return readings[place] if readings else None

    def _read_ahead(self) -> None:
        if self.record:
            nexts = (self._beside(readings, 1) for readings in (self.findings, self.volumes))
            self._session.prepare(reading.scan for reading in nexts if reading)

    def _hold(self, exam_id: int | None) -> None:
        if exam_id != self._exam_id:
            self._exam_id = self._arrivals.first = exam_id
            self._record = None
            self.changed.emit()

    def _follow_scan(self) -> None:
        if coming := self._coming:
            self._coming = None
            self._hold(coming.draft.id)
            self._record = coming
            self.opened.emit()
            self._reload()
        if shown := self._session.shown:
            scan, held = shown.scan, self._record
            self._filed = scan.exam if scan else None
            # A signed exam still shows a scan that has since been moved to another.
            if not (scan and held and held.in_hand.reading(scan.id)):
                self._hold(scan.exam if scan else None)
            if self._record is None:
                self._reload()
        self.changed.emit()

    def _follow_correction(self) -> None:
        shown = self._session.shown
        if shown and shown.scan and shown.scan.exam != self._filed:
            self._filed = shown.scan.exam
            self._hold(shown.scan.exam)
        self._reload()

    def _follow_result(self) -> None:
        session, finding = self._session, self._result.finding
        shown = session.shown
        if self.record and shown and finding and finding.scored:
            if not shown.stored and session.cell == (0, 0):  # it was opened before it was scored
                session.selection.select(*finding.worst)
            self._note_opened()

    def _note_opened(self) -> None:
        record, scan, model = self.record, self._session.scan_id, self._session.model
        if not (record and scan and model and self._result.vote and record.draft.reading(scan)):
            return
        if scan not in record.opened and model.id == record.draft.model and not record.frozen:
            self.decide(partial(note_opened, scan=scan, model=model.id))

    def _reload(self) -> None:
        study, exam_id = self._session.study, self._exam_id

        def gone(_: str) -> None:
            if self._exam_id == exam_id:
                self._hold(None)

        if study and exam_id and self._session.clinical:
            self._lane.run(partial(read_exam, study, exam_id), self._take, gone)

    def _take(self, record: ExamRecord) -> None:
        if record.draft.id != self._exam_id:
            return
        if record != self._record:
            self._record = record
            self.changed.emit()
            if record.draft.model != (self._session.model and self._session.model.id):
                self._session.refresh()  # another program may have changed the model
        self._note_opened()
