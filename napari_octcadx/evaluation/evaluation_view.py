"""The results of an evaluation, which take the place of the Models tab."""

from functools import partial

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QHeaderView, QTableWidget, QWidget

from napari_octcadx.controls.parts import (
    Table,
    button,
    column,
    combo_box,
    open_report,
    row,
    set_choices,
    text,
)
from napari_octcadx.core.notifier import Notifier
from napari_octcadx.evaluation.evaluation_controller import EvaluationController
from octcadx.evaluation import document, tables
from octcadx.evaluation.results import Level
from octcadx.language import tr


class EvaluationView(QWidget):
    """Shows a model's test metrics, and its confusion matrix, whose cells open their patches."""

    def __init__(self, controller: EvaluationController, notifier: Notifier) -> None:
        super().__init__()
        self._controller, self._drawn = controller, object()
        self.heading, self.counts, self.position = text(), text(), text()
        self.level = combo_box(tr("Which metrics are shown"))
        set_choices(self.level, {tr(title): level for level, title in tables.LEVELS.items()})
        self.metrics, self.confusion = Table(), Table()
        self.confusion.setSelectionBehavior(QTableWidget.SelectionBehavior.SelectItems)
        self.confusion.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.confusion.setToolTip(
            tr("Rows are labels, and columns are predictions. Click a cell to open its patches")
        )
        self.back = button("◀", tr("The previous patch of this cell"), partial(controller.step, -1))
        self.next = button("▶", tr("The next patch of this cell"), partial(controller.step, 1))
        self.report = button(
            tr("Report"),
            tr("Write the report as HTML, CSV and JSON, and open it"),
            partial(controller.write_report, partial(open_report, tell=notifier.tell)),
        )
        self.leave = button(tr("Close"), tr("Back to the models"), controller.close)
        for small in (self.heading, self.counts, self.position):
            small.setStyleSheet("font-size: 8pt")
        column(
            self,
            self.heading,
            row(self.level, self.report, self.leave, stretch=self.level),
            self.counts,
            self.metrics,
            self.confusion,
            row(self.position, self.back, self.next, stretch=self.position),
        )
        self.level.activated.connect(self._draw_metrics)
        self.confusion.cellClicked.connect(lambda y, x: controller.open_cell(y, x - 1))
        controller.changed.connect(self._draw)

    def _draw(self) -> None:
        controller, evaluation = self._controller, self._controller.result
        for part in (
            self.counts,
            self.metrics,
            self.confusion,
            self.position,
            self.back,
            self.next,
        ):
            part.setVisible(evaluation is not None)
        for control in (self.level, self.report):
            control.setEnabled(evaluation is not None)
        if evaluation is None:
            self.heading.setText(controller.status)
            return
        report = evaluation.report
        if evaluation is not self._drawn:
            self._drawn = evaluation
            self.heading.setText(tables.describe_evaluation(report))
            matrix = tables.confusion_table("", report["classes"], report["patch"]["confusion"])
            _fill(self.confusion, matrix._replace(header=(tr("label"), *matrix.header[1:])))
            self.confusion.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
            self._draw_metrics()
        words = tr("Click a cell to open its patches.")
        if controller.cases:
            case, classes = controller.cases[controller.index], report["classes"]
            words = tr(
                "{n} of {total}: labelled {label}, predicted {predicted}",
                n=controller.index + 1,
                total=len(controller.cases),
                label=classes[case.label],
                predicted=classes[case.predicted],
            )
        self.position.setText(words)
        for control in (self.back, self.next):
            control.setEnabled(len(controller.cases) > 1)

    def _draw_metrics(self) -> None:
        if evaluation := self._controller.result:
            level: Level = self.level.currentData()
            metrics = evaluation.report[level]
            self.counts.setText(tables.describe_counts(level, metrics))
            _fill(self.metrics, tables.metrics_table(metrics))


def _fill(widget: Table, table: document.ReportTable) -> None:
    widget.verticalHeader().setMinimumSectionSize(17)
    widget.verticalHeader().setDefaultSectionSize(17)
    widget.fill(table.header, [list(map(str, cells)) for cells in table.rows], bold=())
    widget.setFixedHeight(widget.horizontalHeader().sizeHint().height() + 17 * len(table.rows) + 4)
