"""A network's optional last output, which says that a patch is unusable."""

import torch
from torch import Tensor

from octcadx.diagnosis.vote import WEAK_SIGN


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


def is_unusable(logits: Tensor, high_risk: list[bool], temperature: float = 1) -> Tensor:
    """(patches,): whether a patch is more likely unusable than benign, with no sign of a lesion."""
    classes, is_high_risk = len(high_risk), torch.tensor(high_risk)
    risk = (without_unusable(logits, high_risk) / temperature).softmax(dim=1)[:, is_high_risk]
    benign = logits[:, :classes][:, ~is_high_risk].logsumexp(dim=1)
    return (logits[:, classes:].logsumexp(dim=1) > benign) & (risk.sum(dim=1) < WEAK_SIGN)
