"""The verdict in words and colour or, while there is none, what to do next."""

import numpy as np
from qtpy.QtWidgets import QFrame

from napari_octcadx import palette
from napari_octcadx.result import Result
from napari_octcadx.session import Session
from napari_octcadx.training import Training
from napari_octcadx.widgets.parts import button, column, row, text
from octcadx.diagnosis.vote import Verdict, Vote
from octcadx.language import later, tr

_HEADLINES: dict[Verdict, str] = {
    "high-risk": later("▲ High-risk"),
    "review": later("◆ Review"),
    "inadequate": later("⊘ Inadequate: scan again"),
    "low-risk": later("● Low-risk"),
}
_MODEL = {  # by whether it is synthetic, and whether it is calibrated
    (False, True): later("Model: {name}."),
    (False, False): later("Model: {name}, not calibrated."),
    (True, True): later("Model: {name}, trained on synthetic scans."),
    (True, False): later("Model: {name}, trained on synthetic scans, not calibrated."),
}


class Banner(QFrame):
    def __init__(self, session: Session, result: Result, training: Training) -> None:
        super().__init__()
        self._session, self._result, self._training = session, result, training
        self.headline, self.detail = text(), text()
        self.headline.setStyleSheet("font-size: 13pt; font-weight: bold")
        self.retry = button(tr("Try again"), tr("Score this scan again"), result.retry)
        column(self, row(self.headline, self.retry, stretch=self.headline), self.detail, margin=6)
        for signal in (result.changed, training.changed, session.contents_changed):
            signal.connect(self._draw)
        self._draw()

    def _draw(self) -> None:
        vote = self._result.vote
        headline, detail = self._verdict(vote) if vote else self._next_step()
        colour = palette.VERDICT_COLOURS[vote.verdict] if vote else palette.NEUTRAL
        self.headline.setText(headline)
        self.detail.setText(detail)
        self.retry.setVisible(self._result.fault is not None)
        style = f"QFrame {{ background: {colour}; color: white; border-radius: 4px }}"
        if style != self.styleSheet():
            self.setStyleSheet(style)

    def _verdict(self, vote: Vote) -> tuple[str, str]:
        risk, contents = self._result.risk, self._session.contents
        assert risk is not None
        unreadable = int(np.isnan(risk).sum())
        counts = {"hot": vote.hot.sum(), "total": risk.size}
        if unreadable:
            detail = tr(
                "{hot} of {total} patches hot, {count} unreadable.", count=unreadable, **counts
            )
        elif risk.size == 1:
            detail = tr("Risk {risk:.0%}.", risk=risk.item())
        else:
            detail = tr("{hot} of {total} patches hot.", **counts)
        if contents.active and (card := contents.active_card):
            model = _MODEL[card.synthetic, card.temperature is not None]
            detail = " ".join(
                [detail, tr(model, name=contents.active.name), card.blind_spot]
            ).strip()
        return tr(_HEADLINES[vote.verdict]), detail

    def _next_step(self) -> tuple[str, str]:
        session = self._session
        if session.study is None:
            press = tr("Press New or Open: a study keeps labels and models.")
            look = tr("To only look at a scan, drop it on the window.")
            return tr("No study is open"), press if session.shown else f"{press} {look}"
        if session.shown is None:
            if session.contents.scans:
                return tr("No scan is shown"), tr("Choose one from the list above.")
            return tr("No scans yet"), tr("Press Add, or drop scans or a folder on the window.")
        if session.blind:
            return tr("Test patient"), tr("In a queue, models are hidden so as not to sway you.")
        if self._result.fault:
            return tr("Not scored"), self._result.fault
        if session.contents.active:
            return tr("Scoring…"), tr("You can look and label meanwhile.")
        if self._training.busy:
            return tr("No model yet"), tr("Training is under way.")
        if any(model.role == "verdict" for model in session.contents.models):
            return tr("No model is active"), tr("Choose one in the Models tab.")
        stock = self._training.stock
        if stock.work != "patches":
            return tr("No model yet"), tr("For a verdict, train one that classifies.")
        return tr("No model yet"), stock.lacking or tr("Press Fine-tune, in the Train tab.")
