"""The verdict in words and colour or, while there is none, what to do next."""

import numpy as np
from qtpy.QtWidgets import QFrame

from napari_octcadx.core.prediction_controller import PredictionController
from napari_octcadx.core.session import Session
from napari_octcadx.exams.exam_controller import ExamController
from napari_octcadx.training.training_controller import TrainingController
from napari_octcadx.widgets import palette
from napari_octcadx.widgets.parts import button, column, row, text
from octcadx.clinic import words
from octcadx.language import tr, tr_noop

_MODEL = {  # by whether it is synthetic, and whether it is calibrated
    (False, True): tr_noop("Model: {name}."),
    (False, False): tr_noop("Model: {name}, not calibrated."),
    (True, True): tr_noop("Model: {name}, trained on synthetic scans."),
    (True, False): tr_noop("Model: {name}, trained on synthetic scans, not calibrated."),
}


class Banner(QFrame):
    def __init__(
        self,
        session: Session,
        result: PredictionController,
        training: TrainingController,
        visit: ExamController,
    ) -> None:
        super().__init__()
        self._session, self._result, self._training, self._visit = session, result, training, visit
        self.headline, self.detail = text(), text()
        self.headline.setStyleSheet("font-size: 13pt; font-weight: bold")
        self.retry = button(tr("Try again"), tr("Score this scan again"), result.retry)
        column(self, row(self.headline, self.retry, stretch=self.headline), self.detail, margin=6)
        for signal in (result.changed, training.changed, session.contents_changed, visit.changed):
            signal.connect(self._draw)
        session.clinical_changed.connect(self._draw)
        self._draw()

    def _draw(self) -> None:
        finding, reading = self._result.finding, self._visit.reading
        if reading and reading.finding and reading.finding.scored and self._result.vote:
            finding = reading.finding  # as the clock face has it, and as it was signed
        verdict = finding.verdict if finding and not self._session.blind else None
        headline, detail = ("", self._evidence()) if self._result.vote else self._next_step()
        if reading and reading.overrule:
            verdict, detail = (
                reading.overrule.verdict,
                f"{words.overruling(reading)}\n{self._model()}",
            )
        elif verdict:
            detail = f"{words.caveat(finding)} {detail}"
        if verdict:
            headline = words.marked(verdict)
            if verdict == "inadequate":
                headline = tr("{inadequate}: scan again", inadequate=headline)
            if self._session.clinical and reading:
                headline = f"{words.place(reading.clock)}  {headline}"
        self.headline.setText(headline)
        self.detail.setText(detail.strip())
        self.retry.setVisible(self._result.fault is not None)
        style = f"QFrame {{ {palette.style_of(verdict)} }}"
        if style != self.styleSheet():
            self.setStyleSheet(style)

    def _evidence(self) -> str:
        risk, vote = self._result.risk, self._result.vote
        assert risk is not None and vote
        cells = tr("{hot} of {total} patches hot.", hot=vote.hot.sum(), total=risk.size)
        if np.isnan(risk).all():
            cells = tr("No patch could be read.")
        elif risk.size == 1:
            cells = tr("Risk {risk:.0%}.", risk=risk.item())
        if held := words.holds(self._result.finding):
            cells += " " + tr("It holds {classes}.", classes=held)
        return f"{cells} {self._model()}"

    def _model(self) -> str:
        model = self._session.model
        if not (model and (card := self._session.contents.cards.get(model.name))):
            return ""
        about = tr(_MODEL[card.synthetic, card.temperature is not None], name=model.name)
        return f"{about} {card.blind_spot}"

    def _next_step(self) -> tuple[str, str]:
        session = self._session
        if session.study is None:
            press = tr("Press New or Open: a study keeps labels and models.")
            look = tr("To only look at a scan, drop it here.")
            return tr("No study is open"), press if session.shown else f"{press} {look}"
        if session.shown is None and session.clinical:
            return tr("No scan is shown"), tr("Choose an exam in the Worklist tab.")
        if session.shown is None:
            if session.contents.scans:
                return tr("No scan is shown"), tr("Choose one from the list above.")
            return tr("No scans yet"), tr("Press Add, or drop scans, a folder or a table here.")
        if session.blind:
            return tr("Test patient"), tr("In a queue, models are hidden so as not to sway you.")
        if self._result.fault:
            return tr("Not scored"), self._result.fault
        if session.model:
            return tr("Scoring…"), tr("You can look and label meanwhile.")
        if self._training.busy:
            return tr("No model yet"), tr("Training is under way.")
        if any(model.role == "verdict" for model in session.contents.models):
            return tr("No model is active"), tr("Choose one in the Models tab.")
        stock = self._training.stock
        if stock.work != "patches":
            return tr("No model yet"), tr("For a verdict, train one that classifies.")
        return tr("No model yet"), stock.lacking or tr("Press Fine-tune, in the Train tab.")
