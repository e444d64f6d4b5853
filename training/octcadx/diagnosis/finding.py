"""One volume in brief: its verdict, why, what it holds, and where to look."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

from octcadx.diagnosis.prediction import Prediction
from octcadx.diagnosis.vote import MOST_UNREADABLE, Verdict, Vote
from octcadx.imaging.grid import Grid
from octcadx.imaging.quality import Flaw

# A stray cell or two is no tissue type, unless the volume has few.
_FEWEST_CELLS, _SURE_SHARE = 3, 0.25


class Finding(BaseModel):
    model_config = ConfigDict(frozen=True)

    verdict: Verdict | None
    """Before it is scored, only `inadequate` can be told."""
    scored: bool = True
    flaw: Flaw = Flaw.NONE
    """The commonest, if too much of the volume is unreadable."""
    unfamiliar: bool = False
    classes: tuple[str, ...] = ()
    worst: tuple[int, int] = (0, 0)
    """(frame, patch)"""
    peak: float | None = None
    """The highest risk."""
    extent: float = 0
    """The share of the cells that are hot."""
    volumes_needed: int = 1
    """For a high-risk patient, by the rule that gave this verdict."""


def quality_finding(grid: Grid) -> Finding:
    """What can be told with no model."""
    if (~grid.readable).mean() > MOST_UNREADABLE:
        return Finding(verdict="inadequate", scored=False, flaw=grid.commonest_flaw)
    return Finding(verdict=None, scored=False)


def model_finding(
    prediction: Prediction, vote: Vote, grid: Grid, classes: Sequence[str], risky: Sequence[int]
) -> Finding:
    risk = prediction.share(risky)
    return Finding(
        verdict=vote.verdict,
        flaw=quality_finding(grid).flaw,
        unfamiliar=prediction.unfamiliar,
        classes=tuple(classes[index] for index in _classes_held(prediction, vote, risky)),
        worst=worst_cell(risk, vote),
        peak=None if np.isnan(risk).all() else float(np.nanmax(risk)),
        extent=float(vote.hot.mean()),
    )


def worst_cell(risk: NDArray[np.float64], vote: Vote) -> tuple[int, int]:
    """The riskiest centre of a cross, or else the riskiest cell."""
    if vote.crosses:
        return max(vote.crosses, key=lambda cell: risk[cell])
    frame, patch = np.unravel_index(np.nan_to_num(risk, nan=-1).argmax(), risk.shape)
    return int(frame), int(patch)


def _classes_held(prediction: Prediction, vote: Vote, risky: Sequence[int]) -> list[int]:
    """High-risk ones first, and then the commonest. Only a hot cell counts for a high-risk one."""
    shares = prediction.probabilities
    readable = ~np.isnan(shares).any(axis=-1)
    likeliest = shares[readable & ~vote.hot].argmax(axis=1)
    in_hot = np.take(risky, shares[vote.hot][:, risky].argmax(axis=1))
    named = np.concatenate([likeliest[~np.isin(likeliest, risky)], in_hot])
    counts = np.bincount(named, minlength=shares.shape[-1])
    held = set(np.flatnonzero((counts >= _FEWEST_CELLS) | (counts > _SURE_SHARE * readable.sum())))
    if len(in_hot):
        held.add(np.bincount(in_hot).argmax())
    return sorted(map(int, held), key=lambda index: (index not in risky, -counts[index], index))
