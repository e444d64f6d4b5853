"""Scans from another device: their scale, the training for them, and noticing them."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import octcadx
from octcadx.diagnosis.new_device import DeviceMonitor, latest_new_device
from octcadx.imaging.grid import PatchWindow
from octcadx.imaging.inputs import InputSpec
from octcadx.imaging.scale import WindowSize, at_training_scale
from octcadx.imaging.tiles import cut_tiles
from octcadx.learning.data.dataset import Batch
from octcadx.learning.data.scanner_variation import tile_flags, vary_scanner
from octcadx.learning.data.shard import BatchShard
from octcadx.learning.recipes.default import PATCHES
from sample_data import simulate
from support import rows_of

SPEC = InputSpec(192, crop_first=False)
TRAINED = WindowSize.of((600, 600), (2.5, 2.5))


@given(st.floats(1.3, 5), st.floats(1.3, 5))
def test_a_square_of_tissue_has_the_same_size_in_the_input_whatever_the_pixel_size(down, across):
    frame = np.zeros((600, 1200), np.uint8)
    frame[: round(500 / down), : round(500 / across)] = 255
    spec, matches = at_training_scale(SPEC, TRAINED, WindowSize.of((600, 600), (down, across)))
    (tile,) = cut_tiles(frame, [PatchWindow(0, 0, 0, 600, 600)], spec)
    square = tile.pixels[0] > tile.pixels.mean() + 0.5 * tile.pixels.std()
    assert matches
    assert (square[:, 0].sum(), square[0].sum()) == pytest.approx((64, 64), rel=0.17)


def test_a_scale_that_cannot_be_matched_is_not_used_and_is_reported():
    wrong, coarse = (WindowSize.of((600, 600), (down, 2.5)) for down in (2500, 4))
    assert at_training_scale(SPEC, TRAINED, wrong) == (SPEC, False)
    assert at_training_scale(SPEC, TRAINED, coarse, can_zoom=False) == (SPEC, False)


@pytest.mark.parametrize(("rows", "scaled"), [(600, 192), (300, 192), (150, 96), (20, 32)])
def test_a_flat_image_of_unknown_pixel_size_is_at_most_doubled_in_depth(rows, scaled):
    spec, matches = at_training_scale(SPEC, TRAINED, WindowSize.of((rows, 600), None))
    (tile,) = cut_tiles(np.ones((rows, 600)), [PatchWindow(0, 0, 0, rows, 600)], spec)
    assert (tile.pixels.shape, matches) == ((1, scaled, 192), True)


def test_a_model_reads_coarser_pixels_as_it_reads_its_own_if_it_is_told_their_size(
    trained, scans_of, tmp_path
):
    octcadx.export_model(trained, file := tmp_path / "model.octmodel")
    model, frames = octcadx.load_model(file), octcadx.read_volume(scans_of("MI")[0]).frames
    assert model.card.window_size == TRAINED
    # Half as many columns make one window, which covers the same tissue as the usual seven.
    coarse = np.stack([Image.fromarray(frame).resize((600, 761)) for frame in frames])
    usual = np.log(model.predict(frames).probabilities).mean(axis=1)
    told, not_told = (
        np.abs(np.log(model.predict(coarse, size).probabilities[:, 0]) - usual).mean()
        for size in ((2.5, 5), None)
    )
    assert told < not_told / 2
    assert "unlike" in model.predict(frames, (2500, 2.5)).reason


@pytest.mark.parametrize("seed", range(3))
def test_a_view_keeps_a_lesion_in_sight_and_in_its_window(seed):
    tiles, count = torch.zeros(24, 1, 96, 192), 24
    tiles[:, :, 60:80], tiles[:, :, 60:80, 40:80], tiles[:, :, 0, 0] = 0.3, 0.9, 1
    spans = torch.tensor([[40 / 192, 80 / 192]] * count)
    batch = Batch(tiles, torch.arange(count), spans, torch.zeros(count))
    still = PATCHES.variation.__replace__(rate=0, shadows=0, squeeze=1, gain=0)
    views = vary_scanner(
        batch,
        SPEC,
        still,
        tile_flags(batch, *torch.tensor([[True], [False]]).expand(2, count)),
        BatchShard(seed, count),
    )
    heights = []
    for view, (left, right) in zip(views.tiles[:, 0], (views.spans * 192).tolist(), strict=True):
        lesion = view > view.min() + 0.6 * (view.flatten().topk(99).values[-1] - view.min())
        columns = (lesion.sum(dim=0) > 8).nonzero().numpy()
        assert (columns.min(), columns.max() + 1) == pytest.approx((left, right), abs=1.5)
        heights.append(lesion.sum(dim=0).max())
    assert 15 <= min(heights) <= 20
    assert max(heights) >= 35


def test_only_a_tile_that_low_risk_labels_cover_counts_as_benign():
    spans = torch.tensor([[0, 0.5], [0.5, 1], [0, 0.5], [0, 0.5], [0.5, 1]])
    batch = Batch(torch.zeros(3, 1, 8, 16), torch.tensor([0, 0, 1, 2, 2]), spans, torch.zeros(5))
    high_risk = torch.tensor([False, False, False, False, True])
    known = tile_flags(batch, high_risk, ~high_risk)
    assert known.is_benign.tolist() == [True, False, False]
    assert known.has_lesion.tolist() == [False, False, True]


def test_a_device_that_resembles_a_checked_one_is_stored_at_its_own_offset():
    checked, offset = [[3.0] * 29], np.full(29, 5, np.float32)
    device, members = latest_new_device([(str(n), offset) for n in range(8)], checked)
    assert (device.tolist(), all(members)) == (offset.tolist(), True)
    assert latest_new_device([(str(n), offset) for n in range(8)], [*checked, device])[0] is None


def noticed(offsets, patients):
    monitor = DeviceMonitor()
    return [monitor.is_from_new_device(str(p), x) for p, x in zip(patients, offsets, strict=True)]


@given(st.integers(0, 999))
def test_a_shared_offset_is_noticed_in_a_handful_of_scans_and_chance_is_not(seed):
    offsets = np.random.default_rng(seed).normal(0, 0.7, (40, 29))
    offsets[20:30] += 1.2
    flags = noticed(offsets, range(40))
    assert not any(flags[:20])
    assert sum(flags[30:]) <= 2  # while the two devices' scans are mixed
    assert all(flags[25:30])


def test_one_unusual_patient_is_not_a_new_device_but_one_very_different_exam_is():
    assert not any(noticed(np.full((12, 29), 1.1), [1] * 12))
    assert noticed(np.full((6, 29), 1.5), [1] * 6) == [False] * 4 + [True] * 2


def test_a_new_device_clears_no_one_until_the_model_is_tuned_on_its_pathology(trained, tmp_path):
    table = simulate(tmp_path / "new", 20, 40, volumes=1, frames=3, device=7)
    healthy = [table.parent / row["path"] for row in rows_of(table) if row["label"] == "MI"]
    scores = octcadx.score(trained, table.parent / "scans")[9:]
    assert "review" in {score.verdict for score in scores}
    assert "low-risk" not in {score.verdict for score in scores}
    assert sum("new device" in score.reason for score in scores) >= 9

    octcadx.import_table(trained, table)
    later = simulate(tmp_path / "later", 1, 41, volumes=1, frames=3, device=7).parent / "scans"
    assert "new device" in octcadx.score(trained, later)[0].reason  # the study remembers
    tuned = octcadx.tune(trained, 0.9)
    assert len(tuned.model.card.checked_devices) == 1
    assert "checked on the scans from the new device" in tuned.device_note
    assert tuned.metrics["cross"]["count"] <= 16  # the new device's training patients alone
    after = octcadx.score(trained, table.parent / "scans", tuned.model.name)
    assert not any("unlike" in (score.reason or "") for score in after)
    assert "low-risk" in {score.verdict for score in after if score.path in healthy}
