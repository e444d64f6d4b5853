"""The one place where a volume gets its verdict.

`low-risk` is a claim that needs evidence: a complete volume that is like the training scans, read
by a model that has shown that it finds lesions.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from octcadx.diagnosis.finding import UnreadPatches, VolumeFinding
from octcadx.diagnosis.prediction import Prediction
from octcadx.diagnosis.qualification import ModelLimitation
from octcadx.diagnosis.rule import VotingRule
from octcadx.diagnosis.vote import REVIEW_THRESHOLD, WEAK_SIGN, CrossVote, could_hide_lesion
from octcadx.imaging.grid import PatchGrid
from octcadx.imaging.quality import QualityDefect

# A class is listed if it has this many cells, or more than this fraction of a small volume's.
_MIN_CELLS, _MIN_FRACTION = 3, 0.25


@dataclass(frozen=True)
class VerdictPolicy:
    """Gives one model's verdicts in one study."""

    classes: Sequence[str]
    risk_indices: Sequence[int]
    rule: VotingRule
    limitation: ModelLimitation | None
    min_frames: int
    """The fewest frames that the model needs in a volume."""
    ready_cut: bool = False
    """If so, a single frame is a patch, and not a volume with frames missing."""

    def with_rule(self, rule: VotingRule) -> VerdictPolicy:
        return replace(self, rule=rule)

    def risk(self, prediction: Prediction) -> NDArray[np.float64]:
        return prediction.probability_of(self.risk_indices)

    def vote(self, prediction: Prediction) -> CrossVote:
        """The hot cells and the crosses, for drawing. The verdict to show is the finding's."""
        return self.rule.vote(self.risk(prediction))

    def suspicious_cells(self, prediction: Prediction) -> NDArray[np.bool_]:
        """(frames, patches): the cells that speak most against `low-risk`, if any does."""
        risk, verdict = np.nan_to_num(self.risk(prediction)), self.vote(prediction).verdict
        level = min(self.rule.threshold, REVIEW_THRESHOLD)
        if risk.max() < level:
            # A trained voter may decide on risks that are all low.
            level = min(WEAK_SIGN, risk.max()) if verdict == "high-risk" else WEAK_SIGN
        return np.asarray((risk >= level) & ~prediction.unread)

    def finding(
        self,
        prediction: Prediction,
        defect: QualityDefect = QualityDefect.NONE,
        new_device: bool = False,
    ) -> VolumeFinding:
        """The finding for this volume, before its frames are compared with its exam's."""
        risk, vote = self.risk(prediction), self.vote(prediction)
        doubts = prediction.unfamiliar, new_device, self.limitation
        in_doubt = vote.verdict == "low-risk" and any(doubts)
        weak_sign = vote.verdict == "low-risk" and bool(self.suspicious_cells(prediction).any())
        present = _classes_present(prediction, vote, self.risk_indices)
        finding = VolumeFinding(
            verdict="review" if in_doubt or weak_sign else vote.verdict,
            flaw=defect if prediction.unread.any() else QualityDefect.NONE,
            unread=_unread_patches(prediction.unread),
            shortfall=self.limitation if in_doubt else None,
            unfamiliar=prediction.unfamiliar,
            new_device=new_device,
            weak_sign=weak_sign,
            only_in_doubt=in_doubt and not weak_sign,
            classes=tuple(self.classes[index] for index in present),
            worst=_worst_cell(risk, vote),
            peak=None if np.isnan(risk).all() else float(np.nanmax(risk)),
            extent=float(vote.hot.mean()),
            volumes_needed=self.rule.volumes_needed,
        )
        is_patch = self.ready_cut and len(risk) == 1
        return finding if is_patch else check_frame_count(finding, len(risk), self.min_frames)


def quality_finding(grid: PatchGrid) -> VolumeFinding:
    """The finding from the quality check alone, with no model."""
    return VolumeFinding(
        verdict="inadequate" if could_hide_lesion(~grid.readable) else None,
        scored=False,
        flaw=grid.commonest_defect,
        unread=_unread_patches(~grid.readable),
    )


def check_frame_count(finding: VolumeFinding, frames: int, expected: int) -> VolumeFinding:
    """A volume with frames missing is inadequate, unless its other frames show a lesion."""
    if frames >= expected:
        return finding
    verdict = "high-risk" if finding.verdict == "high-risk" else "inadequate"
    counts = max((frames, expected), finding.too_few_frames or (0, 0))
    return finding.model_copy(
        update={"verdict": verdict, "too_few_frames": counts, "shortfall": None}
    )


def _unread_patches(cells: NDArray[np.bool_]) -> UnreadPatches | None:
    frames = tuple(np.flatnonzero(cells.any(axis=1)).tolist())
    return UnreadPatches(patches=int(cells.sum()), of=cells.size, frames=frames) if frames else None


def _worst_cell(risk: NDArray[np.float64], vote: CrossVote) -> tuple[int, int]:
    """The riskiest centre of a cross, or else the riskiest cell."""
    if vote.crosses:
        return max(vote.crosses, key=lambda cell: risk[cell])
    frame, patch = np.unravel_index(np.nan_to_num(risk, nan=-1).argmax(), risk.shape)
    return int(frame), int(patch)


def _classes_present(
    prediction: Prediction, vote: CrossVote, risk_indices: Sequence[int]
) -> list[int]:
    """High-risk classes first, then the commonest. Only hot cells count for a high-risk class."""
    probabilities = prediction.probabilities
    readable = ~prediction.unread
    likeliest = probabilities[readable & ~vote.hot].argmax(axis=1)
    in_hot = np.take(risk_indices, probabilities[vote.hot][:, risk_indices].argmax(axis=1))
    predicted = np.concatenate([likeliest[~np.isin(likeliest, risk_indices)], in_hot])
    counts = np.bincount(predicted, minlength=probabilities.shape[-1])
    present = set(
        np.flatnonzero((counts >= _MIN_CELLS) | (counts > _MIN_FRACTION * readable.sum()))
    )
    if len(in_hot):
        present.add(np.bincount(in_hot).argmax())
    return sorted(
        map(int, present), key=lambda index: (index not in risk_indices, -counts[index], index)
    )
