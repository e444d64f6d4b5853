"""The verdict in words and colour or, while there is none, what to do next."""

import numpy as np
from qtpy.QtWidgets import QFrame

from napari_octcadx import palette
from napari_octcadx.result import Result
from napari_octcadx.session import Session
from napari_octcadx.training import Training
from napari_octcadx.widgets.parts import button, column, row, text
from octcadx.diagnosis.vote import Verdict, Vote

_HEADLINES: dict[Verdict, str] = {
    "high-risk": "▲ High-risk",
    "review": "◆ Review",
    "inadequate": "⊘ Inadequate: scan again",
    "low-risk": "● Low-risk",
}


class Banner(QFrame):
    def __init__(self, session: Session, result: Result, training: Training) -> None:
        super().__init__()
        self._session, self._result, self._training = session, result, training
        self.headline, self.detail = text(), text()
        self.headline.setStyleSheet("font-size: 13pt; font-weight: bold")
        self.retry = button("Try again", "Score this scan again", result.retry)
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
        detail = f"{vote.hot.sum()} of {risk.size} patches hot"
        detail += f", {unreadable} unreadable." if unreadable else "."
        if risk.size == 1 and not unreadable:
            detail = f"Risk {risk.item():.0%}."
        if contents.active and (card := contents.active_card):
            detail += f" Model: {contents.active.name}"
            detail += ", trained on synthetic scans" * card.synthetic
            detail += ", not calibrated" * (card.temperature is None) + "."
            detail = f"{detail} {card.blind_spot}".strip()
        return _HEADLINES[vote.verdict], detail

    def _next_step(self) -> tuple[str, str]:
        session = self._session
        if session.study is None:
            look = "" if session.shown else " To only look at a scan, drop it on the window."
            return "No study is open", f"Press New or Open: a study keeps labels and models.{look}"
        if session.shown is None:
            if session.contents.scans:
                return "No scan is shown", "Choose one from the list above."
            return "No scans yet", "Press Add, or drop scans or a folder on the window."
        if session.blind:
            return "Test patient", "In a queue, models are hidden so as not to sway you."
        if self._result.fault:
            return "Not scored", self._result.fault
        if session.contents.active:
            return "Scoring…", "You can look and label meanwhile."
        if self._training.busy:
            return "No model yet", "Training is under way."
        if any(model.role == "verdict" for model in session.contents.models):
            return "No model is active", "Choose one in the Models tab."
        stock = self._training.stock
        if stock.work != "patches":
            return "No model yet", "For a verdict, train one that classifies."
        return "No model yet", stock.lacking or "Press Fine-tune, in the Train tab."
