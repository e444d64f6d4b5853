"""The cross vote, against the paper's example and a slow, independent search."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from octcadx import cross_vote

NAN = float("nan")
matrices = arrays(
    float,
    array_shapes(min_dims=2, max_dims=2, max_side=5),
    elements=st.sampled_from([0.1, 0.5, 0.79, 0.8, 1.0, NAN]),
)


def plain_crosses(risk, threshold, arms=4, wrap=False):
    crosses, (frames, patches) = [], risk.shape
    for frame, patch in np.ndindex(risk.shape):
        good = 0
        for f, p in (
            (frame - 1, patch),
            (frame + 1, patch),
            (frame, patch - 1),
            (frame, patch + 1),
        ):
            p = p % patches if wrap else p
            inside = 0 <= f < frames and 0 <= p < patches
            good += not inside or np.isnan(risk[f, p]) or risk[f, p] >= threshold
        if risk[frame, patch] >= threshold and good >= arms:
            crosses.append((frame, patch))
    return crosses


def test_the_papers_example_has_one_cross():
    risk = np.full((10, 7), 0.1)
    for cell in [(3, 5), (5, 4), (6, 5), (7, 4), (7, 5), (8, 3), (8, 4), (8, 5), (9, 4)]:
        risk[cell] = 0.85
    vote = cross_vote(risk)
    assert (vote.verdict, vote.crosses) == ("high-risk", [(8, 4)])
    assert np.argwhere(vote.in_cross).tolist() == [[7, 4], [8, 3], [8, 4], [8, 5], [9, 4]]


@pytest.mark.parametrize(
    ("risk", "verdict"),
    [
        ([[0.8]], "high-risk"),
        ([[0.9, 0.9, 0, 0]], "high-risk"),
        ([[None, 0.9, None, None]], "high-risk"),
        ([[0, 0.9, 0, NAN, NAN]], "inadequate"),
        ([[None]], "inadequate"),
        ([[0, 0.9, 0]], "review"),
        ([[0.5, 0.5, 0]], "review"),
        ([[0, 0.79, 0]], "low-risk"),
        ([[0, 0, 0, NAN]], "low-risk"),
        ([[0, 0, 0.6, NAN, 0.6, 0]], "inadequate"),
        ([[0] * 7] * 4 + [[NAN] * 7] * 2 + [[0] * 7] * 4, "inadequate"),
        ([[0] * 7] * 4 + [[NAN] * 7] + [[0] * 7] * 5, "low-risk"),
    ],
)
def test_verdicts(risk, verdict):
    assert cross_vote(risk).verdict == verdict


@settings(max_examples=200)
@given(matrices, st.integers(0, 4), st.booleans())
def test_crosses_match_a_plain_search(risk, arms, wrap):
    assert cross_vote(risk, arms=arms, wrap=wrap).crosses == plain_crosses(risk, 0.8, arms, wrap)


@given(matrices)
def test_low_risk_means_nothing_hot_and_little_unread(risk):
    clear = not plain_crosses(risk, 0.5) and not (risk >= 0.8).any()
    unread = np.isnan(risk)
    hidden = plain_crosses(np.where(unread, 1, risk), 0.5)
    block = any(unread[f : f + 2, p : p + 2].sum() == 4 for f, p in np.ndindex(risk.shape))
    whole = unread.mean() <= 0.25 and not (hidden or block)
    assert (cross_vote(risk).verdict == "low-risk") == (clear and whole)


@pytest.mark.parametrize("risk", [[], [0.1], [[80.0]], [[-1.0]]])
def test_what_is_not_a_heat_matrix_is_refused(risk):
    with pytest.raises(ValueError, match=r"matrix|between"):
        cross_vote(risk)
