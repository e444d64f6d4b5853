"""The one place where a volume gets its verdict.

`low-risk` is a claim that needs evidence: a whole volume, like those that the model knows, read by
a model that has shown that it finds lesions.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from octcadx.diagnosis.finding import UnreadPatches, VolumeFinding
from octcadx.diagnosis.prediction import Prediction
from octcadx.diagnosis.qualification import ModelLimitation
from octcadx.diagnosis.rule import VotingRule
from octcadx.diagnosis.vote import CrossVote, could_hide_lesion
from octcadx.imaging.grid import PatchGrid
from octcadx.imaging.quality import QualityDefect

# A stray cell or two is no tissue type, unless the volume has few.
_FEWEST_CELLS, _SURE_SHARE = 3, 0.25


@dataclass(frozen=True)
class VerdictPolicy:
    """Gives one model's verdicts in one study."""

    classes: Sequence[str]
    risky: Sequence[int]
    rule: VotingRule
    shortfall: ModelLimitation | None
    fewest_frames: int
    """That the model needs."""
    ready_cut: bool = False
    """A single frame is then a patch, and no volume that lacks frames."""

    def under(self, rule: VotingRule) -> VerdictPolicy:
        return replace(self, rule=rule)

    def risk(self, prediction: Prediction) -> NDArray[np.float64]:
        return prediction.share(self.risky)

    def vote(self, prediction: Prediction) -> CrossVote:
        """For drawing the hot cells and the crosses. The verdict to show is the finding's."""
        return self.rule.vote(self.risk(prediction))

    def finding(
        self, prediction: Prediction, flaw: QualityDefect = QualityDefect.NONE
    ) -> VolumeFinding:
        """From the volume alone. `if_whole` then sets it beside the device's other volumes."""
        risk, vote = self.risk(prediction), self.vote(prediction)
        in_doubt = vote.verdict == "low-risk" and (prediction.unfamiliar or self.shortfall)
        held = _classes_held(prediction, vote, self.risky)
        found = VolumeFinding(
            verdict="review" if in_doubt else vote.verdict,
            flaw=flaw if prediction.unread.any() else QualityDefect.NONE,
            unread=_unread(prediction.unread),
            shortfall=self.shortfall if in_doubt else None,
            unfamiliar=prediction.unfamiliar,
            only_in_doubt=bool(in_doubt),
            classes=tuple(self.classes[index] for index in held),
            worst=_worst_cell(risk, vote),
            peak=None if np.isnan(risk).all() else float(np.nanmax(risk)),
            extent=float(vote.hot.mean()),
            volumes_needed=self.rule.volumes_needed,
        )
        is_patch = self.ready_cut and len(risk) == 1
        return found if is_patch else if_whole(found, len(risk), self.fewest_frames)


def quality_finding(grid: PatchGrid) -> VolumeFinding:
    """What can be told with no model."""
    return VolumeFinding(
        verdict="inadequate" if could_hide_lesion(~grid.readable) else None,
        scored=False,
        flaw=grid.commonest_flaw,
        unread=_unread(~grid.readable),
    )


def if_whole(finding: VolumeFinding, frames: int, expected: int) -> VolumeFinding:
    """A volume that lacks frames is inadequate, unless the rest already shows a lesion."""
    if frames >= expected:
        return finding
    verdict = "high-risk" if finding.verdict == "high-risk" else "inadequate"
    counts = max((frames, expected), finding.too_few_frames or (0, 0))
    return finding.model_copy(
        update={"verdict": verdict, "too_few_frames": counts, "shortfall": None}
    )


def _unread(cells: NDArray[np.bool_]) -> UnreadPatches | None:
    frames = tuple(np.flatnonzero(cells.any(axis=1)).tolist())
    return UnreadPatches(patches=int(cells.sum()), of=cells.size, frames=frames) if frames else None


def _worst_cell(risk: NDArray[np.float64], vote: CrossVote) -> tuple[int, int]:
    """The riskiest centre of a cross, or else the riskiest cell."""
    if vote.crosses:
        return max(vote.crosses, key=lambda cell: risk[cell])
    frame, patch = np.unravel_index(np.nan_to_num(risk, nan=-1).argmax(), risk.shape)
    return int(frame), int(patch)


def _classes_held(prediction: Prediction, vote: CrossVote, risky: Sequence[int]) -> list[int]:
    """High-risk ones first, and then the commonest. Only a hot cell counts for a high-risk one."""
    shares = prediction.probabilities
    readable = ~prediction.unread
    likeliest = shares[readable & ~vote.hot].argmax(axis=1)
    in_hot = np.take(risky, shares[vote.hot][:, risky].argmax(axis=1))
    named = np.concatenate([likeliest[~np.isin(likeliest, risky)], in_hot])
    counts = np.bincount(named, minlength=shares.shape[-1])
    held = set(np.flatnonzero((counts >= _FEWEST_CELLS) | (counts > _SURE_SHARE * readable.sum())))
    if len(in_hot):
        held.add(np.bincount(in_hot).argmax())
    return sorted(map(int, held), key=lambda index: (index not in risky, -counts[index], index))
