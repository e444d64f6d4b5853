"""The forms for her decisions. Each holds the exam that it was opened on."""

from collections.abc import Callable
from functools import partial

from qtpy.QtWidgets import QComboBox, QDialog, QLineEdit, QPlainTextEdit, QWidget

from napari_octcadx.core.executor import one_shot
from napari_octcadx.exams.exam_controller import ExamController
from napari_octcadx.widgets.dialogs import FormDialog, clock_box
from napari_octcadx.widgets.parts import text
from octcadx.clinic import decisions, words
from octcadx.clinic.exam import Exam, ExamRecord
from octcadx.clinic.pathology import diagnoses, enter_pathology
from octcadx.diagnosis.vote import VERDICTS
from octcadx.errors import UserError
from octcadx.language import tr
from octcadx.study.settings import Settings
from octcadx.study.study import Study

_PAUSE_BEFORE_KEEPING_MS = 1000


class DecisionDialog(FormDialog):
    """It closes only once the decision is stored, so that nothing she typed is lost."""

    def __init__(
        self,
        parent: QWidget,
        visit: ExamController,
        exam: Exam,
        title: str,
        rows: dict[str, QWidget],
    ) -> None:
        whose = text(f"{words.patient(exam.patient)} · {words.when(exam.day, exam.visit)}")
        super().__init__(parent, title, {tr("Patient"): whose} | rows)
        self._visit, self._exam = visit, exam

    def _submit(self) -> None:
        self._visit.decide(self._decision(), lambda _: QDialog.accept(self), self._refused)
        self.setEnabled(False)

    def accept(self) -> None:
        self._try()

    def reject(self) -> None:
        if self.isEnabled():
            super().reject()

    def _refused(self, message: str) -> None:
        self.setEnabled(True)
        self.fault.setText(message)

    def _decision(self) -> Callable[[Study], object]:
        raise NotImplementedError


class OverruleDialog(DecisionDialog):
    def __init__(
        self, parent: QWidget, visit: ExamController, exam: Exam, scan: int | None
    ) -> None:
        subject, verdict, reason = QComboBox(), QComboBox(), QLineEdit()
        was = words.name(exam.by_model.result)
        subject.addItem(tr("The patient's result (the model: {was})", was=was), None)
        for reading in visit.volumes:  # also one whose file is gone
            subject.addItem(words.volume(reading), reading.scan)
        subject.setCurrentIndex(max(subject.findData(scan), 0))
        for one in VERDICTS:
            verdict.addItem(words.marked(one), one)
        verdict.addItem(tr("Withdraw mine, and go back to the model's"), None)
        verdict.setCurrentIndex(-1)
        rows = {tr("Overrule"): subject, tr("Your verdict"): verdict, tr("Reason"): reason}
        super().__init__(parent, visit, exam, tr("Overrule"), rows)
        self.subject, self.verdict, self.reason = subject, verdict, reason
        verdict.setFocus()

    def _decision(self) -> Callable[[Study], object]:
        if self.verdict.currentIndex() < 0:
            raise UserError(tr("Choose your verdict."))
        given = self.verdict.currentData(), self.reason.text(), self.subject.currentData()
        return lambda study: decisions.overrule(study, self._exam.id, *given)


class SignDialog(DecisionDialog):
    def __init__(
        self, parent: QWidget, visit: ExamController, record: ExamRecord, last_signer: str
    ) -> None:
        exam, summary = record.draft, text()
        conclusion, signer = QPlainTextEdit(exam.conclusion), QLineEdit(last_signer)
        conclusion.setTabChangesFocus(True)
        conclusion.setStyleSheet("border: 1px solid gray")  # napari's theme gives it no edge
        rows = {tr("Result"): summary, tr("Conclusion"): conclusion, tr("Your name"): signer}
        super().__init__(parent, visit, exam, tr("Sign"), rows)
        self.summary, self.conclusion, self.signer = summary, conclusion, signer
        self.ok.setText(tr("Sign"))
        self._show(record)
        self._keep_soon = one_shot(self, self._keep_draft)
        conclusion.textChanged.connect(lambda: self._keep_soon.start(_PAUSE_BEFORE_KEEPING_MS))
        conclusion.setFocus()

    def reject(self) -> None:
        if self._keep_soon.isActive():
            self._keep_draft()
        super().reject()

    def _show(self, record: ExamRecord) -> None:
        exam = self._exam = record.draft
        lines = [words.marked(exam.result), *map(words.site, exam.assessment.sites)]
        lines += [words.overruling(exam), words.gaps(exam)]
        if unopened := record.unopened:
            places = ", ".join(words.place(reading.clock) for reading in unopened)
            lines.append(tr("Findings that you have not opened: {places}.", places=places))
        self.summary.setText("\n".join(filter(None, lines)))
        self.fault.setText(decisions.obstacle_to_signing(record) or "")

    def _refused(self, message: str) -> None:
        if (record := self._visit.record) and record.draft.id == self._exam.id:
            self._show(record)  # it may have changed, and she must see what she signs
        super()._refused(message)

    def _keep_draft(self) -> None:
        draft, exam = self.conclusion.toPlainText(), self._exam.id
        self._visit.decide(partial(decisions.conclude, exam_id=exam, conclusion=draft))

    def _decision(self) -> Callable[[Study], object]:
        self._keep_soon.stop()
        given = self._exam.id, self.signer.text(), self.conclusion.toPlainText(), self._exam
        return lambda study: decisions.sign(study, *given)


class AmendDialog(DecisionDialog):
    def __init__(self, parent: QWidget, visit: ExamController, exam: Exam) -> None:
        reason = QLineEdit()
        note = text(tr("The signed version is kept, and holds until you sign the next."))
        super().__init__(parent, visit, exam, tr("Amend"), {tr("Reason"): reason, "": note})
        self.reason = reason

    def _decision(self) -> Callable[[Study], object]:
        return partial(decisions.amend, exam_id=self._exam.id, reason=self.reason.text())


class PathologyDialog(DecisionDialog):
    def __init__(
        self, parent: QWidget, visit: ExamController, exam: Exam, settings: Settings
    ) -> None:
        clock, diagnosis = clock_box(visit.reading.clock if visit.reading else None), QComboBox()
        for name in diagnoses(settings):
            diagnosis.addItem(words.diagnosis(name), name)
        diagnosis.addItem(tr("Take back this position's result"), None)
        diagnosis.setCurrentIndex(-1)
        rows: dict[str, QWidget] = {tr("Clock position"): clock, tr("Diagnosis"): diagnosis}
        super().__init__(parent, visit, exam, tr("Pathology"), rows)
        self.clock, self.diagnosis = clock, diagnosis

    def _decision(self) -> Callable[[Study], object]:
        if self.diagnosis.currentIndex() < 0:
            raise UserError(tr("Choose the diagnosis."))
        given = self._exam.id, self.clock.value() or None, self.diagnosis.currentData()
        return lambda study: enter_pathology(study, *given)
