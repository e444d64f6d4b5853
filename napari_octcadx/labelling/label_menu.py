"""Counting and exporting all the study's labels."""

from collections import Counter
from functools import partial
from pathlib import Path

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QDialog, QMenu, QPushButton, QWidget

from napari_octcadx.controls.parts import Table, ask_export_path, button, column, text
from napari_octcadx.core.study_context import StudyContext
from octcadx.exchange.label_tables import export_labels
from octcadx.exchange.patch_export import export_patches
from octcadx.labelling.label_counts import LabelSummary, count_labels
from octcadx.language import tr
from octcadx.study.settings import Settings


class LabelMenu(QPushButton):
    """The Labels button and its menu."""

    def __init__(self, context: StudyContext) -> None:
        super().__init__(tr("Labels"))
        self._study, self._jobs, self._notifier = context.study, context.jobs, context.notifier
        self.setToolTip(tr("Count or export the study's labels. To import labels, press Add"))
        menu = QMenu(self)
        menu.addAction(tr("Counts by class and patient…"), self.show_counts)
        menu.addAction(
            tr("Export as a table…"),
            lambda: self.export_table(ask_export_path(self, tr("labels"), ".csv")),
        )
        menu.addAction(
            tr("Export as patches in class folders…"),
            lambda: self.export_folder(ask_export_path(self, tr("patches"))),
        )
        self.setMenu(menu)

    def show_counts(self) -> None:
        self._jobs.pool.run(
            partial(count_labels, self._study),
            lambda summary: LabelCountsDialog(self, self._study.settings, summary).open(),
        )

    def export_table(self, file: Path | None) -> None:
        def export(file: Path) -> None:
            count = export_labels(self._study, file)
            self._notifier.tell(tr("Wrote {count:,} labels to {file}.", count=count, file=file))

        if file:
            self._jobs.exports.run(partial(export, file))

    def export_folder(self, folder: Path | None) -> None:
        def export(folder: Path) -> None:
            result = export_patches(self._study, folder, self._notifier.progress)
            summary = tr(
                "Wrote {patches:,} patches to {folder}.", patches=result.patches, folder=folder
            )
            self._notifier.tell(summary, *result.notes, *result.failures)

        if folder:
            self._jobs.exports.run(partial(export, folder))


class LabelCountsDialog(QDialog):
    """A table of how many labels each patient has of each class."""

    def __init__(self, parent: QWidget, settings: Settings, summary: LabelSummary) -> None:
        super().__init__(parent)
        self.setWindowTitle(tr("Labels by class and patient"))
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.resize(720, 520)

        def cells(counts: Counter[str]) -> list[str]:
            return [f"{counts[answer]:,}" if counts[answer] else "–" for answer in settings.answers]

        self.missing, self.table = text("\n".join(summary.missing)), Table()
        rows = [(tr("All {what}", what=title), *cells(counts)) for title, counts in summary.totals]
        for entry in summary.patients:
            name = entry.patient or tr("Patient unknown")
            name = tr("{patient} (test)", patient=name) if entry.split == "test" else name
            rows.append((name, *cells(entry.labels)))
        header = ("", *map(settings.display_name, settings.answers))
        self.table.fill(header, rows, bold=range(len(summary.totals)))
        column(self, self.missing, self.table, button(tr("Close"), "", self.close), margin=10)
