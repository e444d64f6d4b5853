"""The strip lies on the tissue, and tissue that it cannot hold is unread."""

import numpy as np
import pytest
from PIL import Image

from octcadx.clinic.exam_text import verdict_reason
from octcadx.diagnosis.verdict import quality_finding
from octcadx.imaging.grid import strip_grid
from octcadx.imaging.quality import QualityDefect
from planted import drawn_frame
from sample_data.plan import plan_patient
from sample_data.render import render
from support import rows_of

COLUMNS = np.arange(640)
# Each is a list of (first row, last row, grey level, speckle).
COVERS = {
    "catheter": [(0, 8, 230, 10), (20, 26, 120, 30), (30, 75, 38, 12)],
    "sheath": [(40, 45, 200, 20), (55, 60, 200, 20)],
    "couplant": [(20, 24, 200, 20), (24, 90, 35, 10)],
    "burnt-in line": [(50, 53, 255, 0)],
    "white padding": [(0, 90, 255, 0)],
    "grey padding": [(0, 90, 128, 0)],
}


def grid_of(frame):
    return strip_grid(frame[None], 256, 64)


@pytest.mark.parametrize("name", COVERS)
def test_the_strip_skips_what_lies_far_above_the_tissue(name):
    grid = grid_of(drawn_frame(300, COVERS[name]))
    assert abs(grid.tops[0] - (300 - 32)) <= 6
    assert grid.readable.all()


def test_a_sheath_on_the_tissue_still_sets_the_strip():
    assert grid_of(drawn_frame(220, [(200, 205, 200, 20), (214, 219, 200, 20)])).tops == (168,)


@pytest.mark.parametrize("layer", [(50, 15), (255, 0)], ids=["dim epithelium", "glare"])
def test_the_strip_never_skips_a_layer_that_is_part_of_the_tissue(layer):
    (top,) = grid_of(drawn_frame(330, [*COVERS["sheath"], (230, 330, *layer)])).tops
    assert 230 - 40 <= top <= 230


@pytest.mark.parametrize("patient", range(4))
def test_the_simulators_strips_start_above_the_first_bright_row(patient):
    frame = next(render(plan_patient(3, patient, 1, 1)[0])).pixels
    level = frame.reshape(761, 60, 20).mean(axis=2)
    dark, peak = np.percentile(level, (5, 99))
    first = np.argmax((level > (dark + peak) / 2).mean(axis=1) >= 0.15)
    assert abs(strip_grid(frame[None], 600, 100).tops[0] - (first - 75)) <= 1


@pytest.mark.parametrize("step", [250, -250])
def test_tissue_outside_the_strip_is_unread_and_the_reason_says_so(step):
    grid = grid_of(drawn_frame(np.where(COLUMNS < 440, 300, 300 + step)))
    assert grid.defects[0].tolist() == [QualityDefect.NONE] * 4 + [QualityDefect.OUTSIDE_STRIP] * 3
    finding = quality_finding(grid)
    assert finding.verdict == "inadequate"
    assert "too steep or curved" in verdict_reason(finding)


def test_deep_signal_under_a_well_placed_strip_is_not_unread():
    assert grid_of(drawn_frame(100, fading=500)).readable.all()


def test_a_patch_is_read_if_and_only_if_its_tissue_is_in_the_strip():
    rng, seen = np.random.default_rng(0), set()
    for _ in range(30):
        swing = rng.uniform(0, 150)
        wave = np.sin(COLUMNS / rng.uniform(110, 250) + rng.uniform(0, 7))
        surface = rng.uniform(130 + swing, 550 - swing) + swing * wave
        cover = COVERS[rng.choice(list(COVERS))]
        grid = grid_of(drawn_frame(surface, cover) * np.float32(rng.uniform(0.1, 200)))
        depth = surface - grid.tops[0]
        for left, readable in zip(grid.lefts, grid.readable[0], strict=True):
            own = depth[left : left + 256]
            if ((own < -10) | (own > 256 * 2 / 3 + 10)).mean() > 1 / 3:
                assert not readable
                seen.add("outside")
            elif ((own > 0) & (own < 256 * 2 / 3)).all():
                assert readable
                seen.add("inside")
        assert np.ptp(surface) > 150 or grid.readable.all()
    assert seen == {"inside", "outside"}


def test_the_strip_holds_the_surface_of_coronary_arteries(shared):
    held, lost_in_read = [], []
    for row in rows_of(shared / "coronary/table.csv"):
        frame = np.asarray(Image.open(shared / "coronary" / row["path"]).convert("L"))
        lumen = np.asarray(Image.open(shared / "coronary" / row["mask"])) == 1
        surface, grid = len(lumen) - lumen[::-1].argmax(axis=0), grid_of(frame)
        depth = surface - grid.tops[0]
        inside = (depth >= 0) & (np.minimum(surface + 85, len(frame)) <= grid.tops[0] + 256)
        held.append(inside.mean())
        lefts = np.compress(grid.readable[0], grid.lefts)
        lost_in_read += [1 - inside[left : left + 256].mean() for left in lefts]
    assert np.mean(held) > 0.85
    assert len(lost_in_read) > 220
    assert np.mean(np.array(lost_in_read) > 0.5) < 0.01
