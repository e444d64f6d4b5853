"""What is done with all the labels at once: counting them, and exporting them."""

from collections import Counter
from functools import partial
from pathlib import Path

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QDialog, QMenu, QPushButton, QWidget

from napari_octcadx.core.executor import SerialExecutor
from napari_octcadx.core.session import Session
from napari_octcadx.widgets.parts import Table, button, column, new_path, text
from octcadx.exchange.label_tables import export_labels
from octcadx.exchange.patch_export import PatchExportResult, export_patches
from octcadx.labelling.label_counts import LabelSummary, count_labels
from octcadx.language import tr
from octcadx.study.settings import Settings


class LabelMenu(QPushButton):
    def __init__(self, session: Session) -> None:
        super().__init__(tr("Labels"))
        self._session, self._lane = session, SerialExecutor(self, session.told.emit)
        self.setToolTip(tr("Count or export the study's labels. Add imports them"))
        menu = QMenu(self)
        menu.addAction(tr("Counts by class and patient…"), self.count)
        menu.addAction(
            tr("Export as a table…"),
            lambda: self.export_table(new_path(self, tr("labels"), ".csv")),
        )
        menu.addAction(
            tr("Export as patches in class folders…"),
            lambda: self.export_folder(new_path(self, tr("patches"))),
        )
        self.setMenu(menu)

    def count(self) -> None:
        if study := self._session.study:
            dialog = partial(CountsDialog, self, study.settings)
            self._lane.run(partial(count_labels, study), lambda tally: dialog(tally).open())

    def export_table(self, file: Path | None) -> None:
        if file and (study := self._session.study):
            self._lane.run(
                partial(export_labels, study, file),
                lambda count: self._session.told.emit(
                    tr("Wrote {count:,} labels to {file}.", count=count, file=file)
                ),
            )

    def export_folder(self, folder: Path | None) -> None:
        def tell(result: PatchExportResult) -> None:
            wrote = tr(
                "Wrote {patches:,} patches to {folder}.", patches=result.patches, folder=folder
            )
            self._session.told.emit("\n".join([wrote, *result.notes, *result.failures]))

        if folder and (study := self._session.study):
            self._lane.run(partial(export_patches, study, folder, self._session.report), tell)


class CountsDialog(QDialog):
    def __init__(self, parent: QWidget, settings: Settings, tally: LabelSummary) -> None:
        super().__init__(parent)
        self.setWindowTitle(tr("Labels by class and patient"))
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.resize(720, 520)
        answers = settings.answers

        def cells(counts: Counter[str]) -> list[str]:
            return [f"{counts[answer]:,}" if counts[answer] else "–" for answer in answers]

        self.missing, self.table = text("\n".join(tally.missing)), Table()
        rows = [(tr("All {what}", what=title), *cells(counts)) for title, counts in tally.totals]
        for one in tally.patients:
            name = one.patient or tr("Patient unknown")
            name = tr("{patient} (test)", patient=name) if one.split == "test" else name
            rows.append((name, *cells(one.labels)))
        self.table.fill(("", *map(settings.wording, answers)), rows, bold=range(len(tally.totals)))
        column(self, self.missing, self.table, button(tr("Close"), "", self.close), margin=10)
