"""The patch grid: where its windows lie, and which of them can be read."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from octcadx import read_volume
from octcadx.imaging.grid import single_patch_grid, strip_grid, window_lefts
from octcadx.imaging.inputs import InputSpec
from octcadx.imaging.tiles import cut_tiles
from support import noise, rows_of


def frame_with(*bands):
    """Speckled, fading bands of (first row, last row, level) on the device's background."""
    level, spread = np.full((761, 1200), 10.0), np.full((761, 1200), 20.0)
    for first, last, grey in bands:
        fading = grey * np.linspace(1, 0.6, last - first)[:, None]
        level[first:last], spread[first:last] = fading, fading / 3
    return np.random.default_rng(0).normal(level, spread).clip(0, 255).astype(np.uint8)


def grid_of(frame):
    return strip_grid(frame[None], 600, 100)


def test_the_usual_frame_has_seven_windows():
    assert window_lefts(1200, 600, 100) == (0, 100, 200, 300, 400, 500, 600)


@given(st.integers(1, 3000), st.integers(100, 700), st.integers(1, 100))
def test_no_column_goes_unread(columns, window, stride):
    lefts, width = window_lefts(columns, window, stride), min(window, columns)
    assert {c for left in lefts for c in range(left, left + width)} == set(range(columns))
    assert len(set(lefts)) == len(lefts)


@pytest.mark.parametrize(("surface", "top"), [(180, 105), (30, 0), (400, 161)])
def test_the_strip_starts_75_rows_above_the_surface_within_the_frame(surface, top):
    frame = frame_with((surface, surface + 250, 120))
    frame[5:12, 500:530] = 255  # a glint is not a surface
    assert grid_of(frame).tops == (top,)
    assert grid_of(frame).readable.all()


@pytest.mark.parametrize(
    "frame",
    [
        np.zeros((761, 1200), np.uint8),
        np.full((761, 1200), 255, np.uint8),
        noise(0, (761, 1200)),
        frame_with(),
        frame_with((100, 105, 190), (114, 119, 190)),
        frame_with((100, 165, 55)),
        np.where((np.arange(761) // 200 == 1)[:, None], np.uint8(255), frame_with()),
    ],
    ids=["black", "white", "noise", "background", "sheath", "couplant", "glare"],
)
def test_a_frame_without_tissue_is_unreadable(frame):
    assert not grid_of(frame).readable.any()


def test_lost_contact_costs_only_its_own_windows():
    frame = frame_with((150, 400, 120))
    frame[:, :540] = frame_with()[:, :540]
    assert grid_of(frame).readable[0].tolist() == [False] * 3 + [True] * 4


def test_readability_follows_the_simulators_truth(cohort):
    rows = rows_of(cohort / "patches.csv")
    paths = {row["path"] for row in rows}
    grids = {path: strip_grid(read_volume(cohort / path).frames, 600, 100) for path in paths}
    agree = [
        grids[r["path"]].readable[int(r["frame"]), int(r["patch"])] == (r["label"] != "unusable")
        for r in rows
    ]
    assert np.mean(agree) > 0.98


@given(st.integers(1, 70), st.integers(1, 700))
def test_a_frame_of_any_size_has_a_grid_and_tiles(rows, columns):
    frame = noise(0, (rows, columns))
    grid = grid_of(frame)
    windows = [grid.window(0, patch) for patch in range(grid.shape[1])]
    (tile,) = cut_tiles(frame, windows, InputSpec(192, crop_first=False))
    assert (grid.height, grid.columns) == (rows, columns)
    assert np.isfinite(tile.pixels).all()
    assert (tile.spans[0, 0], tile.spans[-1, 1]) == (0, 1)


def test_a_ready_cut_patch_is_readable_unless_blank_or_noise():
    assert single_patch_grid(frame_with((0, 300, 120), (300, 761, 70))).readable.all()
    assert not single_patch_grid(noise(0, (300, 300))).readable.any()
    assert not single_patch_grid(np.full((300, 300), 9)).readable.any()
