"""The forms for the doctor's decisions. Each keeps to the exam that it was opened on."""

from collections.abc import Callable
from functools import partial

from qtpy.QtWidgets import QComboBox, QDialog, QLineEdit, QPlainTextEdit, QWidget

from napari_octcadx.controls.form_dialog import FormDialog, clock_box
from napari_octcadx.controls.parts import text
from napari_octcadx.core.jobs import one_shot
from napari_octcadx.exams.exam_controller import ExamController
from octcadx.clinic import decisions, exam_text
from octcadx.clinic.exam import Exam, ExamRecord
from octcadx.clinic.pathology import diagnosis_choices, enter_pathology
from octcadx.diagnosis.vote import VERDICTS
from octcadx.errors import UserError, describe_error
from octcadx.language import tr
from octcadx.study.settings import Settings
from octcadx.study.study import Study

_DRAFT_DELAY_MS = 1000


class DecisionDialog(FormDialog):
    """A form that closes only once its decision is stored, so that no typing is lost."""

    def __init__(
        self,
        parent: QWidget,
        exams: ExamController,
        exam: Exam,
        title: str,
        rows: dict[str, QWidget],
    ) -> None:
        patient = text(
            f"{exam_text.patient_label(exam.patient)} · "
            f"{exam_text.visit_label(exam.day, exam.visit)}"
        )
        super().__init__(parent, title, {tr("Patient"): patient} | rows)
        self._exams, self._exam = exams, exam

    def _submit(self) -> None:
        self._exams.decide(self._decision(), lambda _: QDialog.accept(self), self._on_refused)
        self.setEnabled(False)

    def accept(self) -> None:
        self._try_submit()

    def reject(self) -> None:
        if self.isEnabled():
            super().reject()

    def _on_refused(self, error: BaseException) -> None:
        self.setEnabled(True)
        self.error.setText(describe_error(error))

    def _decision(self) -> Callable[[Study], object]:
        raise NotImplementedError


class OverruleDialog(DecisionDialog):
    """Replaces the model's verdict for a volume or for the patient with the doctor's."""

    def __init__(
        self, parent: QWidget, exams: ExamController, exam: Exam, scan: int | None
    ) -> None:
        subject, verdict, reason = QComboBox(), QComboBox(), QLineEdit()
        by_model = exam_text.status_name(exam.by_model.result)
        subject.addItem(tr("The patient's result (the model: {was})", was=by_model), None)
        for reading in exams.volumes:  # including any whose file is missing
            subject.addItem(exam_text.volume_label(reading), reading.scan)
        subject.setCurrentIndex(max(subject.findData(scan), 0))
        for choice in VERDICTS:
            verdict.addItem(exam_text.verdict_label(choice), choice)
        verdict.addItem(tr("Withdraw my verdict, and use the model's"), None)
        verdict.setCurrentIndex(-1)
        rows = {tr("Overrule"): subject, tr("Your verdict"): verdict, tr("Reason"): reason}
        super().__init__(parent, exams, exam, tr("Overrule"), rows)
        self.subject, self.verdict, self.reason = subject, verdict, reason
        verdict.setFocus()

    def _decision(self) -> Callable[[Study], object]:
        if self.verdict.currentIndex() < 0:
            raise UserError(tr("Choose your verdict."))
        arguments = self.verdict.currentData(), self.reason.text(), self.subject.currentData()
        return lambda study: decisions.overrule(study, self._exam.id, *arguments)


class SignDialog(DecisionDialog):
    """Shows what will be signed. The conclusion is stored as a draft while it is typed."""

    def __init__(
        self, parent: QWidget, exams: ExamController, record: ExamRecord, last_signer: str
    ) -> None:
        exam, summary = record.draft, text()
        conclusion, signer = QPlainTextEdit(exam.conclusion), QLineEdit(last_signer)
        conclusion.setTabChangesFocus(True)
        conclusion.setStyleSheet("border: 1px solid gray")  # napari's theme gives it no edge
        rows = {tr("Result"): summary, tr("Conclusion"): conclusion, tr("Your name"): signer}
        super().__init__(parent, exams, exam, tr("Sign"), rows)
        self.summary, self.conclusion, self.signer = summary, conclusion, signer
        self.ok.setText(tr("Sign"))
        self._show(record)
        self._draft_timer = one_shot(self, self._store_draft, _DRAFT_DELAY_MS)
        conclusion.textChanged.connect(self._draft_timer.start)
        conclusion.setFocus()

    def reject(self) -> None:
        if self._draft_timer.isActive():
            self._store_draft()
        super().reject()

    def _show(self, record: ExamRecord) -> None:
        exam = self._exam = record.draft
        lines = [
            exam_text.verdict_label(exam.result),
            *map(exam_text.biopsy_site_label, exam.assessment.sites),
        ]
        lines += [exam_text.overrule_note(exam), exam_text.incomplete_reason(exam)]
        if unopened := record.unopened:
            places = ", ".join(exam_text.position_label(reading.clock) for reading in unopened)
            lines.append(tr("Findings that you have not opened: {places}.", places=places))
        self.summary.setText("\n".join(filter(None, lines)))
        self.error.setText(decisions.obstacle_to_signing(record) or "")

    def _on_refused(self, error: BaseException) -> None:
        if (record := self._exams.record) and record.draft.id == self._exam.id:
            self._show(record)  # the exam may have changed, and the doctor must see that
        super()._on_refused(error)

    def _store_draft(self) -> None:
        draft, exam = self.conclusion.toPlainText(), self._exam.id
        self._exams.decide(partial(decisions.save_conclusion, exam_id=exam, conclusion=draft))

    def _decision(self) -> Callable[[Study], object]:
        self._draft_timer.stop()
        arguments = self._exam.id, self.signer.text(), self.conclusion.toPlainText(), self._exam
        return lambda study: decisions.sign(study, *arguments)


class AmendDialog(DecisionDialog):
    """Starts a new version of a signed exam."""

    def __init__(self, parent: QWidget, exams: ExamController, exam: Exam) -> None:
        reason = QLineEdit()
        note = text(tr("The signed version is kept. It stays valid until you sign a new version."))
        super().__init__(parent, exams, exam, tr("Amend"), {tr("Reason"): reason, "": note})
        self.reason = reason

    def _decision(self) -> Callable[[Study], object]:
        return partial(decisions.amend, exam_id=self._exam.id, reason=self.reason.text())


class PathologyDialog(DecisionDialog):
    """Enters or removes a biopsy's result."""

    def __init__(
        self, parent: QWidget, exams: ExamController, exam: Exam, settings: Settings
    ) -> None:
        clock, diagnosis = clock_box(exams.reading.clock if exams.reading else None), QComboBox()
        for name in diagnosis_choices(settings):
            diagnosis.addItem(exam_text.diagnosis_name(name), name)
        diagnosis.addItem(tr("Remove the result for this position"), None)
        diagnosis.setCurrentIndex(-1)
        rows: dict[str, QWidget] = {tr("Clock position"): clock, tr("Diagnosis"): diagnosis}
        super().__init__(parent, exams, exam, tr("Pathology"), rows)
        self.clock, self.diagnosis = clock, diagnosis

    def _decision(self) -> Callable[[Study], object]:
        if self.diagnosis.currentIndex() < 0:
            raise UserError(tr("Choose the diagnosis."))
        arguments = self._exam.id, self.clock.value() or None, self.diagnosis.currentData()
        return lambda study: enter_pathology(study, *arguments)
