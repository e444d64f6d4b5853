"""The Exam tab."""

from functools import partial

from qtpy.QtWidgets import QMenu, QWidget

from napari_octcadx.controls.parts import button, column, combo_box, open_report, row, set_choices
from napari_octcadx.core.study_context import StudyContext
from napari_octcadx.exams.exam_controller import ExamController
from napari_octcadx.exams.exam_dialogs import (
    AmendDialog,
    OverruleDialog,
    PathologyDialog,
    SignDialog,
)
from octcadx.clinic import exam_text
from octcadx.clinic.decisions import last_signer
from octcadx.language import tr

NEXT_FINDING_KEY = "J"


class ExamTab(QWidget):
    """The buttons with which the doctor reviews, overrules, signs and reports an exam."""

    def __init__(self, context: StudyContext, exams: ExamController) -> None:
        super().__init__()
        self._context, self._view, self._exams = context, context.view, exams
        self.volumes = combo_box(
            tr("All the exam's volumes, including earlier scans (Page Up, Page Down)")
        )
        self.volumes.activated.connect(lambda index: exams.show(exams.volumes[index]))
        self.next = button(
            tr("{key}  Next finding", key=NEXT_FINDING_KEY),
            tr("The next volume that is not low-risk, worst first"),
            partial(exams.step_finding, 1),
        )
        self.overrule = button(tr("Overrule…"), tr("Give your own verdict"), self._overrule)
        self.sign = button(tr("Sign…"), tr("Write your conclusion, and sign"), self._sign)
        self.amend = button(tr("Amend…"), tr("Start a new version of the report"), self._amend)
        self.report = button(
            tr("Report"),
            tr("Write the PDF into the study's reports folder, and open it"),
            self._report,
        )
        self.pathology = button(tr("Pathology…"), tr("Enter a biopsy's result"), self._pathology)
        column(
            self,
            row(self.volumes, self.next, stretch=self.volumes),
            row(self.overrule, self.sign, self.amend, self.report, self.pathology),
        )
        exams.changed.connect(self._draw)
        self._draw()

    def _draw(self) -> None:
        record = self._exams.record
        frozen = bool(record and record.frozen)
        self.setEnabled(record is not None)
        self.sign.setVisible(not frozen)
        self.amend.setVisible(frozen)
        self.overrule.setEnabled(not frozen)
        self.next.setEnabled(bool(self._exams.findings))
        choices: dict[str, object] = {}
        for reading in self._exams.volumes:
            title = exam_text.volume_label(reading)
            choices[f"{title} #{reading.scan}" if title in choices else title] = reading.scan
        set_choices(self.volumes, choices)
        self.volumes.setCurrentIndex(self.volumes.findData(self._view.scan_id))

    def _overrule(self) -> None:
        if exam := self._exams.exam:
            OverruleDialog(self, self._exams, exam, self._view.target_id).open()

    def _sign(self) -> None:
        if record := self._exams.record:
            self._context.jobs.edits.run(
                partial(last_signer, self._context.study),
                lambda signer: SignDialog(self, self._exams, record, signer).open(),
            )

    def _amend(self) -> None:
        if exam := self._exams.exam:
            AmendDialog(self, self._exams, exam).open()

    def _pathology(self) -> None:
        if exam := self._exams.exam:
            PathologyDialog(self, self._exams, exam, self._view.settings).open()

    def _report(self) -> None:
        show = partial(open_report, tell=self._context.notifier.tell)
        signature = self._exams.record and self._exams.record.in_force.signature
        if not signature or signature.version == 1:
            self._exams.write_report(show)
            return
        menu = QMenu(self)
        for version in range(signature.version, 0, -1):
            write = partial(self._exams.write_report, show, version)
            menu.addAction(tr("Version {n}", n=version), write)
        menu.popup(self.report.mapToGlobal(self.report.rect().bottomLeft()))
