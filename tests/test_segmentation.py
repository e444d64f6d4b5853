"""Training a segmenter, and importing the masks that it learns from."""

import numpy as np
import pytest
import tifffile
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from safetensors.torch import load_file
from scipy.special import log_softmax
from sklearn.metrics import jaccard_score

import octcadx
from devices import DEVICES
from octcadx import UserError, finetune, import_masks
from octcadx.diagnosis.segmentation import IouAccumulator
from octcadx.learning.tasks.segmentation import masked_loss
from support import document, write_scan, write_table


@pytest.fixture
def cysts(study, tmp_path):
    """6 volumes with a dark box in each frame. Only the first frames of the 4 to train on are
    painted, so a model that took the others for background would find next to nothing."""
    lines = ["path,patient,split"]
    for n in range(6):
        rng = np.random.default_rng(n)
        mask = np.zeros((4, 64, 64), np.uint8)
        top, left = rng.integers(4, 36, 2)
        mask[:, top : top + 24, left : left + 24] = 3
        frames = np.where(mask, 40, 160) + rng.normal(0, 12, mask.shape)
        write_scan(tmp_path / f"{n}.tif", pixels=frames.clip(0).astype(np.uint8))
        if n < 4:
            mask[np.arange(4) != n] = 0
        write_scan(tmp_path / "masks" / f"{n}.tif", pixels=mask)
        lines.append(f"{n}.tif,p{n},{'train' if n < 4 else 'test'}")
    octcadx.import_table(study, write_table(tmp_path, *lines))
    assert import_masks(study, tmp_path / "masks").labels == 4 + 8
    return study


@given(st.integers(0, 1000))
def test_the_loss_is_each_tiles_weighted_cross_entropy_over_its_known_pixels(seed):
    rng = np.random.default_rng(seed)
    logits, weights = rng.normal(size=(2, 3, 2, 4, 5)), rng.uniform(0.5, 2, 3)
    truth = rng.integers(-1, 3, (2, 2, 4, 5))
    means = []
    for tile in range(2):
        logs = log_softmax(logits[tile], axis=0)
        known = [(place, k) for place, k in np.ndenumerate(truth[tile]) if k >= 0]
        means.append(np.mean([-weights[k] * logs[k][place] for place, k in known]))
    loss = masked_loss(*map(torch.tensor, (logits, truth, weights)))
    assert float(loss) == pytest.approx(np.mean(means))


@given(st.integers(0, 1000))
def test_iou_is_scikit_learns_jaccard_index(seed):
    truth, found = np.random.default_rng(seed).choice(np.uint8([0, 2, 255]), (2, 3, 50))
    overlap = IouAccumulator()
    for pair in zip(truth, found, strict=True):
        overlap.add(*pair)
    expected = jaccard_score(truth.ravel(), found.ravel(), labels=[2, 255], average=None)
    assert overlap.iou == pytest.approx(dict(zip((2, 255), expected, strict=True)))


@pytest.mark.slow
@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("dimensions", [2, 3])
def test_a_segmenter_learns_from_painted_frames_alone(cysts, tmp_path, dimensions, device):
    epochs = 60 if device == "cuda" else 30  # after 30, the IoU in 3D still varies with rounding
    settings = {"dimensions": dimensions, "size": 64, "epochs": epochs, "device": device}
    model = finetune(cysts, task="segmentation", **settings)
    assert (model.card.regions, model.active, cysts.models.active()) == ((0, 3), True, None)
    metrics = octcadx.evaluate(cysts)["segmentation"]
    assert metrics["iou"] > 0.7

    results = octcadx.segment(cysts, tmp_path / "out", [tmp_path / "4.tif", tmp_path / "5.tif"])
    found = np.stack([tifffile.imread(result.mask) for result in results])
    truth = np.stack([tifffile.imread(tmp_path / "masks" / f"{n}.tif") for n in (4, 5)])
    assert metrics["iou"] == pytest.approx(jaccard_score(truth.ravel(), found.ravel(), pos_label=3))


@pytest.mark.slow
def test_segmentation_takes_over_a_pre_trained_decoder_too(cysts, tmp_path):
    parent = octcadx.pretrain(cysts, "outpainting", size=64, epochs=1)
    child = finetune(cysts, task="segmentation", start=parent.name, epochs=1, learning_rate=1e-9)
    before, after = load_file(parent.weights), load_file(child.weights)
    names = [name for name in after if name.startswith("decoder.") and name.endswith("weight")]
    assert names
    assert all(torch.allclose(before[name], after[name], atol=1e-6) for name in names)

    scan = (tmp_path / "0.tif").read_bytes()
    (result,) = document("segment", cysts.folder, tmp_path / "0.tif", "--out", tmp_path, status=1)
    assert "exists already" in result["error"]
    assert (tmp_path / "0.tif").read_bytes() == scan
    with pytest.raises(UserError, match="gives no verdict"):
        octcadx.score(cysts, model=child.name)


def save_with_palette(path, mask):
    picture = Image.fromarray(mask)
    picture.putpalette([9, 9, 9, 200, 30, 30])
    picture.save(path)


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("scan.png", lambda path, mask: Image.fromarray(mask).save(path)),
        ("SCAN.PNG", lambda path, mask: Image.fromarray(mask * 255).save(path)),
        ("scan.png", lambda path, mask: Image.fromarray(mask * 255).convert("RGBA").save(path)),
        ("scan.png", lambda path, mask: Image.fromarray(mask > 0).save(path)),
        ("scan.png", save_with_palette),
        ("scan.tiff", lambda path, mask: tifffile.imwrite(path, mask.astype(np.int32))),
        ("scan.npy", lambda path, mask: np.save(path, mask[None].astype(float))),
        ("scan.npz", lambda path, mask: np.savez(path, mask)),
    ],
)
def test_a_mask_reads_the_same_however_it_was_saved(study, tmp_path, name, save):
    octcadx.import_scans(study, [write_scan(tmp_path / "scan.png")])
    mask = np.tri(24, 32, dtype=np.uint8)
    (tmp_path / "masks").mkdir()
    save(tmp_path / "masks" / name, mask)
    assert import_masks(study, tmp_path / "masks").failures == []
    assert np.array_equal(study.masks.of(1)[0], mask)


@pytest.mark.parametrize(
    ("name", "mask", "cause"),
    [
        ("scan.npy", np.ones((2, 32, 24)), "its shape is (2, 32, 24)"),
        ("scan.npy", np.ones((24, 32)), "its shape is (24, 32)"),
        ("scan.npy", np.full((2, 24, 32), 0.5), "not whole numbers"),
        ("scan.npy", np.full((2, 24, 32), 256), "not whole numbers"),
        ("scan.npy", np.full((2, 24, 32, 3), [1, 0, 0]), "it is a colour image"),
        ("other.npy", np.ones((2, 24, 32)), "no scans of this name"),
    ],
)
def test_a_mask_that_does_not_fit_is_named_with_the_cause(study, tmp_path, name, mask, cause):
    octcadx.import_scans(study, [write_scan(tmp_path / "scan.tif")])
    (tmp_path / "masks").mkdir()
    np.save(tmp_path / "masks" / name, mask)
    (failure,) = import_masks(study, tmp_path / "masks").failures
    assert name in failure
    assert cause in failure
    assert study.masks.index() == {}


@pytest.mark.slow
def test_a_blank_frame_erases_nothing_and_is_background_only_if_the_user_says_so(cysts, tmp_path):
    painted = np.ones((64, 64), np.uint8)
    cysts.masks.assign(1, {3: painted})
    import_masks(cysts, tmp_path / "masks")
    assert {frame: mask.max() for frame, mask in cysts.masks.of(1).items()} == {0: 3, 3: 1}
    done = document("import", cysts.folder, "--masks", tmp_path / "masks", "--blank-is-background")
    assert done["labels"] == 24
    assert [mask.max() for mask in cysts.masks.of(1).values()] == [3, 0, 0, 0]


def test_white_keeps_its_number_among_masks_that_have_other_regions(study, tmp_path):
    octcadx.import_scans(study, [write_scan(tmp_path / f"{n}.png", n) for n in (1, 2)])
    white = 255 * np.tri(24, 32, dtype=np.uint8)[None]
    write_scan(tmp_path / "first" / "1.tif", pixels=white)
    write_scan(tmp_path / "first" / "2.tif", pixels=np.maximum(white, 128))
    write_scan(tmp_path / "later" / "1.tif", pixels=white)
    for folder in ("first", "later"):
        import_masks(study, tmp_path / folder)
        assert study.masks.of(1)[0].max() == 255


@pytest.mark.slow
def test_a_region_that_one_patient_alone_has_is_always_learnt(cysts):
    for scan in (1, 2, 3, 4):
        cysts.masks.assign(scan, {0: np.full((64, 64), 10 + scan, np.uint8)})
    card = finetune(cysts, task="segmentation", size=64, epochs=1).card
    assert card.regions == (0, 3, 11, 12, 13, 14)


@pytest.mark.slow
def test_a_run_that_failed_for_lack_of_regions_resumes_with_those_painted_since(cysts):
    for scan in (1, 2, 3, 4):
        cysts.masks.assign(scan, {scan - 1: np.zeros((64, 64), np.uint8)})
    with pytest.raises(UserError, match="only background"):
        finetune(cysts, task="segmentation", size=64, epochs=1, name="a")
    cysts.masks.assign(1, {0: np.ones((64, 64), np.uint8)})
    assert octcadx.resume(cysts, "a").card.regions == (0, 1)
