"""The rule that turns a heat matrix into a verdict. A tuned model has its own."""

from dataclasses import replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

from octcadx.diagnosis.vote import CrossVote, cross_level, cross_vote

Risk = NDArray[np.float64]
VoterKind = Literal["cross", "trained"]


class TrainedVoter(BaseModel):
    """A logistic regression on `matrix_features`, as an alternative to the cross vote."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    weights: tuple[float, float, float, float, float]
    bias: float
    threshold: float

    def score(self, risk: Risk) -> float:
        if np.isnan(risk).all():
            return 0
        return float(1 / (1 + np.exp(-(matrix_features(risk) @ self.weights + self.bias))))


class VotingRule(BaseModel):
    """The settings of the vote. `threshold`, `arms` and `wrap` are as in `cross_vote`."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    threshold: float
    arms: int
    wrap: bool
    voter: VoterKind = "cross"
    trained: TrainedVoter | None = None
    """It is kept even if the cross vote decides, so that the two can be compared."""
    volumes_needed: int = 1
    """How many high-risk volumes make a patient high-risk. With fewer, the result is `review`."""

    def score(self, risk: Risk) -> float:
        """The volume's score. The volume is high-risk if this reaches the voter's threshold."""
        if self.voter == "trained" and self.trained:
            return self.trained.score(risk)
        return cross_level(risk, self.arms, self.wrap)

    def vote(self, risk: Risk) -> CrossVote:
        vote = cross_vote(risk, self.threshold, arms=self.arms, wrap=self.wrap)
        if self.voter == "cross" or not self.trained:
            return vote
        if self.trained.score(risk) >= self.trained.threshold:
            return replace(vote, verdict="high-risk")
        return replace(vote, verdict="review") if vote.crosses else vote


def matrix_features(risk: Risk) -> NDArray[np.float64]:
    """Five features of a heat matrix of any shape: how high, wide and contiguous its risk is."""
    cells = np.sort(risk[~np.isnan(risk)]) if not np.isnan(risk).all() else np.zeros(1)
    highest_tenth = cells[-max(len(cells) // 10, 1) :].mean()
    contiguous = cross_level(risk, arms=4, wrap=False)
    return np.array([cells[-1], highest_tenth, cells.mean(), (cells >= 0.5).mean(), contiguous])
