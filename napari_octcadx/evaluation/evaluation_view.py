"""A model's test figures, and its confusion matrix, whose cells open their patches."""

from functools import partial

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QHeaderView, QTableWidget, QWidget

from napari_octcadx.core.session import Session
from napari_octcadx.evaluation.evaluation_controller import EvaluationController
from napari_octcadx.widgets.parts import Table, button, chooser, column, offer, open_file, row, text
from octcadx.evaluation import document, tables
from octcadx.language import tr
from octcadx.progress import ProgressUpdate


class EvaluationView(QWidget):
    def __init__(self, session: Session, evaluating: EvaluationController) -> None:
        super().__init__()
        self._evaluating, self._drawn = evaluating, object()
        self.basis, self.counts, self.place = text(), text(), text()
        self.level = chooser(tr("Which figures are shown"))
        offer(self.level, {tr(title): level for level, title in tables.LEVELS.items()})
        self.figures, self.confusion = Table(), Table()
        self.confusion.setSelectionBehavior(QTableWidget.SelectionBehavior.SelectItems)
        self.confusion.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.confusion.setToolTip(tr("Rows are labels. Click a cell to open its patches"))
        self.back = button("◀", tr("The last of these patches"), partial(evaluating.step, -1))
        self.next = button("▶", tr("The next of these patches"), partial(evaluating.step, 1))
        self.report = button(
            tr("Report"),
            tr("Write it as HTML, CSV and JSON, and open it"),
            partial(evaluating.write_report, partial(open_file, tell=session.told.emit)),
        )
        self.leave = button(tr("Close"), tr("Back to the models"), evaluating.close)
        for small in (self.basis, self.counts, self.place):
            small.setStyleSheet("font-size: 8pt")
        column(
            self,
            self.basis,
            row(self.level, self.report, self.leave, stretch=self.level),
            self.counts,
            self.figures,
            self.confusion,
            row(self.place, self.back, self.next, stretch=self.place),
        )
        self.level.activated.connect(self._draw_figures)
        self.confusion.cellClicked.connect(lambda label, at: evaluating.open_cell(label, at - 1))
        evaluating.changed.connect(self._draw)
        evaluating.stepped.connect(self._draw_step)

    def _draw(self) -> None:
        state, evaluation = self._evaluating, self._evaluating.evaluation
        for part in (self.counts, self.figures, self.confusion, self.place, self.back, self.next):
            part.setVisible(evaluation is not None)
        for control in (self.level, self.report):
            control.setEnabled(evaluation is not None)
        if evaluation is None:
            self.basis.setText(state.fault or tr("Scoring…"))
            return
        report = evaluation.report
        if evaluation is not self._drawn:
            self._drawn = evaluation
            self.basis.setText(tables.basis(report))
            matrix = tables.matrix("", report["classes"], report["patch"]["confusion"])
            _fill(self.confusion, matrix._replace(header=(tr("label"), *matrix.header[1:])))
            self.confusion.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
            self._draw_figures()
        words = tr("Click a cell to open its patches.")
        if state.chosen:
            case, classes = state.chosen[state.place], report["classes"]
            about = {"label": classes[case.label], "called": classes[case.called]}
            words = tr(
                "{n} of {total}: labelled {label}, called {called}",
                n=state.place + 1,
                total=len(state.chosen),
                **about,
            )
        self.place.setText(words)
        for control in (self.back, self.next):
            control.setEnabled(len(state.chosen) > 1)

    def _draw_figures(self) -> None:
        if evaluation := self._evaluating.evaluation:
            figures = evaluation.report[level := self.level.currentData()]
            self.counts.setText(tables.counts(level, figures))
            _fill(self.figures, tables.figure_table(figures))

    def _draw_step(self, step: ProgressUpdate) -> None:
        if not (self._evaluating.evaluation or self._evaluating.fault):
            self.basis.setText(step.in_words)


def _fill(widget: Table, table: document.ReportTable) -> None:
    widget.verticalHeader().setMinimumSectionSize(17)
    widget.verticalHeader().setDefaultSectionSize(17)
    widget.fill(table.header, [list(map(str, cells)) for cells in table.rows], bold=())
    widget.setFixedHeight(widget.horizontalHeader().sizeHint().height() + 17 * len(table.rows) + 4)
