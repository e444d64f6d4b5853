"""A network's optional last output, which says that a patch is unusable."""

import torch
from torch import Tensor

from octcadx.diagnosis.vote import REVIEW_THRESHOLD


def without_unusable(logits: Tensor, high_risk: list[bool]) -> Tensor:
    """(items, outputs, ...) → (items, classes, ...), with the same risk.

    The low-risk classes share the probability of `unusable`, so a shadow adds nothing to the risk.
    """
    classes = len(high_risk)
    if logits.shape[1] == classes:
        return logits
    low = [index for index in range(classes) if not high_risk[index]]
    benign, merged = logits[:, low].logsumexp(dim=1, keepdim=True), logits[:, :classes].clone()
    merged[:, low] += benign.logaddexp(logits[:, classes:]) - benign
    return merged


def is_unusable(logits: Tensor, high_risk: list[bool]) -> Tensor:
    """(patches,): whether a patch is more likely unusable than benign, and is not suspicious."""
    probabilities, classes = logits.softmax(dim=1), len(high_risk)
    risk = probabilities[:, :classes][:, torch.tensor(high_risk)].sum(dim=1)
    unusable = probabilities[:, classes:].sum(dim=1)
    return (unusable > 1 - risk - unusable) & (risk < REVIEW_THRESHOLD) & (unusable > 0)
