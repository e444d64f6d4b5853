"""What she can do with the exam in hand."""

from functools import partial
from pathlib import Path

from qtpy.QtWidgets import QMenu, QWidget

from napari_octcadx.core.session import Session
from napari_octcadx.exams.exam_controller import ExamController
from napari_octcadx.exams.exam_dialogs import (
    AmendDialog,
    OverruleDialog,
    PathologyDialog,
    SignDialog,
)
from napari_octcadx.viewer import shortcuts
from napari_octcadx.widgets.parts import button, chooser, column, offer, open_file, row
from octcadx.clinic import words
from octcadx.clinic.decisions import last_signer
from octcadx.clinic.report.export import new_report_path, write_report
from octcadx.language import tr
from octcadx.study.study import Study


class ExamTab(QWidget):
    def __init__(self, session: Session, visit: ExamController) -> None:
        super().__init__()
        self._session, self._visit = session, visit
        self.volumes = chooser(tr("All its volumes, earlier scans too (Page Up, Page Down)"))
        self.volumes.activated.connect(self._show_volume)
        self.next = button(
            tr("{key}  Next finding", key=shortcuts.FINDING),
            tr("The next volume that is not low-risk, worst first"),
            partial(visit.step_finding, 1),
        )
        self.overrule = button(tr("Overrule…"), tr("Give your own verdict"), self._overrule)
        self.sign = button(tr("Sign…"), tr("Write your conclusion, and sign"), self._sign)
        self.amend = button(tr("Amend…"), tr("Begin a new version"), self._amend)
        self.report = button(
            tr("Report"),
            tr("Write the PDF into the study's reports folder, and open it"),
            self._choose_report,
        )
        self.pathology = button(tr("Pathology…"), tr("Enter a biopsy's result"), self._diagnose)
        column(
            self,
            row(self.volumes, self.next, stretch=self.volumes),
            row(self.overrule, self.sign, self.amend, self.report, self.pathology),
        )
        visit.changed.connect(self._draw)
        self._draw()

    def write_report(self, version: int | None = None) -> None:
        def write(study: Study, exam: int) -> Path:
            file = new_report_path(study, exam, version=version)
            write_report(study, exam, file, version=version)
            return file

        show = partial(open_file, tell=self._session.told.emit)
        if exam := self._visit.exam:
            self._visit.decide(partial(write, exam=exam.id), show)

    def _draw(self) -> None:
        record, frozen = self._visit.record, bool(self._visit.record and self._visit.record.frozen)
        self.setEnabled(record is not None)
        self.sign.setVisible(not frozen)
        self.amend.setVisible(frozen)
        self.overrule.setEnabled(not frozen)
        self.next.setEnabled(bool(self._visit.findings))
        choices: dict[str, object] = {}
        for reading in self._visit.volumes:
            title = words.volume(reading)
            choices[f"{title} #{reading.scan}" if title in choices else title] = reading.scan
        offer(self.volumes, choices)
        self.volumes.setCurrentIndex(self.volumes.findData(self._session.scan_id))

    def _show_volume(self) -> None:
        self._visit.show(self._visit.volumes[self.volumes.currentIndex()])

    def _overrule(self) -> None:
        if exam := self._visit.exam:
            OverruleDialog(self, self._visit, exam, self._session.heading_for).open()

    def _sign(self) -> None:
        if record := self._visit.record:
            self._visit.decide(
                last_signer, lambda n: SignDialog(self, self._visit, record, n).open()
            )

    def _amend(self) -> None:
        if exam := self._visit.exam:
            AmendDialog(self, self._visit, exam).open()

    def _diagnose(self) -> None:
        if exam := self._visit.exam:
            PathologyDialog(self, self._visit, exam, self._session.settings).open()

    def _choose_report(self) -> None:
        signature = self._visit.record and self._visit.record.in_force.signature
        if not signature or signature.version == 1:
            self.write_report()
            return
        menu = QMenu(self)
        for version in range(signature.version, 0, -1):
            menu.addAction(tr("Version {n}", n=version), partial(self.write_report, version))
        menu.popup(self.report.mapToGlobal(self.report.rect().bottomLeft()))
