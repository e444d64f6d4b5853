"""The overlay agrees with the verdict, stays on tissue, and shows the strongest evidence."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.ndimage import binary_dilation

import octcadx
from octcadx.clinic.exam_text import verdict_reason
from octcadx.diagnosis.overlay import Overlay
from octcadx.diagnosis.patient import ExamVolume
from octcadx.diagnosis.prediction import Prediction
from octcadx.diagnosis.verdict import VerdictPolicy
from octcadx.imaging.grid import PatchGrid
from octcadx.imaging.tissue_mask import tissue_mask
from planted import drawn_frame

POLICY = VerdictPolicy(("MI", "CC"), [1], octcadx.Settings().rule, None, 1)
FRAME = drawn_frame(200)[:600:5, ::4]  # 120 × 160, with the surface at row 40


def overlay_of(risk, log_odds):
    """Frames of four windows, each 40 columns wide, with a map of 6 × 8 cells."""
    count = len(risk)
    grid = PatchGrid((0,) * count, (0, 40, 80, 120), 120, 40, np.zeros((count, 4), int))
    cam = np.stack([np.zeros_like(log_odds), log_odds], axis=1).astype("f2")
    prediction = Prediction(np.stack([1 - risk, risk], -1).astype("f"), cam, np.zeros(count, bool))
    return Overlay(np.stack([FRAME] * count), grid, prediction, POLICY)


@given(
    arrays(float, (3, 4), elements=st.sampled_from([np.nan, 0.1, 0.1, 0.6, 0.9])),
    st.integers(0, 99),
)
def test_only_the_suspicious_patches_of_a_volume_that_is_not_low_risk_are_coloured(risk, seed):
    overlay = overlay_of(risk, np.random.default_rng(seed).normal(0, 4, (3, 6, 8)))
    by_patch = overlay.evidence().reshape(3, 120, 4, 40).any(axis=(1, 3))
    suspicious = risk >= 0.5
    assert not (by_patch.any() and POLICY.finding(overlay.prediction).verdict == "low-risk")
    assert not (by_patch & ~suspicious).any()
    assert by_patch.any(axis=1).tolist() == suspicious.any(axis=1).tolist()


def test_the_peak_is_the_strongest_evidence_in_tissue_and_the_outline_leaves_it_visible():
    log_odds = np.full((2, 6, 8), -4.0)
    log_odds[:, 0] = 30  # above the surface
    log_odds[0, 3, 4:7], log_odds[1, 3, 4:7] = (4, 6, 4), (6, 12, 6)
    overlay = overlay_of(np.full((2, 4), 0.9), log_odds)
    evidence, outline = overlay.evidence(), overlay.outline()
    frame, row, column = np.unravel_index(evidence.argmax(), evidence.shape)
    assert (frame, row // 20, column // 20, evidence.max()) == (1, 3, 5, pytest.approx(1))
    assert not evidence[:, :37].any()
    assert evidence[0].any()
    assert not (outline > 0)[~binary_dilation(evidence > 0)].any()
    assert np.count_nonzero(outline) < np.count_nonzero(evidence) / 3
    assert overlay.plain_cam([1])[:, :10].min() > 0.99


def test_one_patch_with_a_raised_risk_needs_review():
    risk = np.full((3, 4), 0.1)
    for value, verdict in ((0.29, "low-risk"), (0.31, "review"), (0.6, "review")):
        risk[1, 2] = value
        finding = POLICY.finding(overlay_of(risk, np.zeros((3, 6, 8))).prediction)
        assert (finding.verdict, finding.worst) == (verdict, (1, 2))
    assert "weak sign" in verdict_reason(finding)
    prediction = overlay_of(risk, np.zeros((3, 6, 8))).prediction
    on_new_device = POLICY.finding(prediction, new_device=True)
    assert ExamVolume(scan=1, clock=1, taken="", finding=on_new_device).is_lesion


def test_a_flat_map_of_a_high_risk_volume_colours_all_its_tissue():
    overlay = overlay_of(np.full((1, 4), 0.9), np.zeros((1, 6, 8)))
    assert overlay.evidence()[0, 45:80].all()


def test_the_tissue_mask_holds_a_dark_cyst_but_not_white_padding():
    frame = drawn_frame(200, [(0, 60, 255, 0), (260, 300, 8, 4), (660, 700, 255, 0)])
    rows = np.flatnonzero(tissue_mask(frame, (175, 160)).mean(axis=1) > 0.5) * 4
    assert rows.min() == pytest.approx(200, abs=10)
    assert 420 < rows.max() < 600  # where the signal has faded to about an eighth
    assert np.all(np.diff(rows) == 4)


@pytest.fixture
def exported(trained, tmp_path):
    octcadx.export_model(trained, file := tmp_path / "cervix.octmodel")
    return file


def test_a_loaded_model_gives_the_studys_result_and_colours_only_the_lesion(
    trained, exported, scans_of, cohort
):
    model, paths = octcadx.load_model(exported), [scans_of("CC")[0], scans_of("MI")[0]]
    lesion, healthy = (model.predict(octcadx.read_volume(path).frames) for path in paths)
    for result, score in zip((lesion, healthy), octcadx.score(trained, paths), strict=True):
        assert result.verdict == score.verdict
        assert result.risk == pytest.approx(score.risk)
        assert result.probabilities.shape == (3, 7, len(model.classes))
    assert (healthy.verdict, healthy.overlay.any()) == ("low-risk", False)
    mask, coloured = (
        np.load(cohort / "masks" / f"{paths[0].stem}.npz")["mask"] > 0,
        lesion.overlay > 0,
    )
    assert (mask & coloured).sum() / (mask | coloured).sum() > 0.35
    assert binary_dilation(mask[lesion.overlay.max(axis=(1, 2)).argmax()], iterations=15).flat[
        lesion.overlay.argmax() % mask[0].size
    ]


def test_a_loaded_model_refuses_what_is_not_a_volume(exported, tmp_path):
    model, frames = octcadx.load_model(exported), np.ones((1, 50, 50))
    for arguments, cause in (
        ((frames[0],), "frames, rows, columns"),
        ((np.ones((50, 50, 3)),), "frames, rows, columns"),
        ((frames[:0],), "no pixels"),
        ((frames * np.nan,), "NaN"),
        ((frames, (0, 2)), "pixel size"),
    ):
        with pytest.raises(octcadx.UserError, match=cause):
            model.predict(*arguments)
    assert model.predict(frames).verdict == "inadequate"
    with pytest.raises(octcadx.UserError, match="no such model file"):
        octcadx.load_model(tmp_path / "missing.octmodel")
