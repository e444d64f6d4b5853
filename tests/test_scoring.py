"""Scoring volumes with a stored model."""

import numpy as np
import pytest
import tifffile
import timm
import torch
from PIL import Image
from safetensors.torch import load_file

import octcadx
from devices import needs_cuda
from octcadx import UserError, read_volume, score
from octcadx.learning.inference.scorer import Scorer
from octcadx.operations.score import StudyScorer
from support import noise, with_a_bit_flipped, write_table


@pytest.fixture
def lesion(scans_of):
    return scans_of("HSIL")[0]


def plain_logits(model, region, columns):
    """timm's own network on a scaled region: (classes, rows, columns) calibrated logits."""
    tensors = load_file(model.weights)
    network = timm.create_model(
        model.card.backbone, in_chans=1, num_classes=len(model.card.classes)
    )
    renamed = {k.removeprefix("encoder.").replace("head.", "fc."): v for k, v in tensors.items()}
    network.load_state_dict({k: v for k, v in renamed.items() if "appearance" not in k})
    size = (columns, model.card.input_size)
    tile = np.array(Image.fromarray(region.astype(np.float32)).resize(size, Image.BILINEAR))
    with torch.no_grad():
        scores = torch.tensor((tile - tile.mean()) / tile.std())[None, None]
        features = network.eval().forward_features(scores)[0]
        return network.fc(features.permute(1, 2, 0)).permute(2, 0, 1) / (
            model.card.temperature or 1
        )


def test_a_windows_logit_is_the_mean_of_the_cam_of_a_plain_network(trained, lesion):
    model, volume = trained.models.get(), read_volume(lesion)
    top = trained.settings.grid(volume).tops[1]
    cam = plain_logits(model, volume.frames[1, top : top + 600], 384)
    prediction = StudyScorer(trained, model).predict(volume)
    assert prediction.cam[1] == pytest.approx(cam.numpy(), rel=2e-3, abs=2e-3)
    for patch in range(7):
        expected = cam[..., patch : patch + 6].mean(dim=(1, 2)).softmax(0).numpy()
        assert prediction.probabilities[1, patch] == pytest.approx(expected, abs=1e-4)


@pytest.mark.slow
def test_a_ready_cut_model_crops_each_window_of_a_volume_first(patch_study, scans_of, tmp_path):
    for name in ("MI", "CC"):
        (tmp_path / "cut" / name).mkdir(parents=True)
        patch = read_volume(scans_of(name)[0]).frames[0, :600, 300:900]
        Image.fromarray(patch).save(tmp_path / "cut" / name / "patch.png")
    octcadx.import_scans(patch_study, [tmp_path / "cut"])
    model, volume = octcadx.finetune(patch_study, recipe="quick"), read_volume(scans_of("EP")[0])
    top = patch_study.settings.grid(volume).tops[0]
    logits = plain_logits(model, volume.frames[0, top : top + 600, 200:800], 224).mean(dim=(1, 2))
    mi, cc = logits.softmax(0).tolist()
    prediction = StudyScorer(patch_study, model).predict(volume)
    assert prediction.probabilities[0, 2] == pytest.approx([mi, 0, 0, 0, cc], abs=1e-4)
    assert np.isfinite(prediction.cam).all()


def test_bit_depth_does_not_change_the_result(trained, lesion, tmp_path):
    frames = read_volume(lesion).frames
    depths = {
        "12": frames * np.uint16(16),
        "16": frames * np.uint16(257),
        "f": frames / np.float32(255),
    }
    for name, pixels in depths.items():
        tifffile.imwrite(tmp_path / f"{name}.tif", pixels, photometric="minisblack")
    original, *others = score(trained, [lesion, *(tmp_path / f"{name}.tif" for name in depths)])
    for other in others:
        assert other.verdict == original.verdict
        assert other.risk == pytest.approx(original.risk, abs=1e-3, nan_ok=True)


def test_a_file_overwritten_with_noise_is_inadequate_not_its_old_result(
    trained, scans_of, tmp_path
):
    path = tmp_path / "scan.tif"
    path.write_bytes(scans_of("MI")[0].read_bytes())
    assert score(trained, [path])[0].verdict == "low-risk"
    tifffile.imwrite(path, noise(0, (2, 761, 1200)))
    (result,) = score(trained, [path])
    assert result.verdict == "inadequate"
    assert np.isnan(result.risk).all()


def test_a_damaged_model_is_named(trained, lesion):
    weights = trained.models.get().weights
    weights.write_bytes(with_a_bit_flipped(weights))
    with pytest.raises(
        UserError, match=r"weights\.safetensors: this model file is missing or damaged"
    ):
        score(trained, [lesion])


def test_a_model_is_refused_on_a_scan_that_turns_out_to_be_a_test_patients(trained):
    by_split = {scan.split: scan for scan in trained.scans.all()}
    trained.scans.correct(by_split["train"].id, by_split["test"].patient, None)
    with pytest.raises(UserError, match="has seen this scan"):
        octcadx.evaluate(trained)


def test_a_renamed_training_patient_stays_in_training(trained, tmp_path):
    used = [scan for scan in trained.scans.all() if scan.split == "train"]
    assert {trained.scans.correct(s.id, f"new {s.id}", 1).split for s in used} == {"train"}
    with pytest.raises(UserError, match="cannot move to the other split"):
        octcadx.import_table(
            trained, write_table(tmp_path, "path,patient,split", f"{used[0].path},,test")
        )


@needs_cuda
def test_a_gpu_gives_the_cpus_probabilities(trained, lesion):
    volume, model = read_volume(lesion), trained.models.get()
    cpu, gpu = (
        Scorer(model, trained.settings.classes, device).predict(
            volume, trained.settings.grid(volume)
        )
        for device in ("cpu", "cuda")
    )
    assert gpu.probabilities == pytest.approx(cpu.probabilities, abs=0.01, nan_ok=True)
