"""The pieces of learning, each against a plain calculation."""

import numpy as np
import pytest
import timm
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file, save_file

from octcadx import UserError
from octcadx.learning.augmentation import augment
from octcadx.learning.calibration import fit_temperature
from octcadx.learning.examples import Batch
from octcadx.learning.hardware import seeded
from octcadx.learning.network import Classifier, pool_windows
from octcadx.learning.recipes import BACKBONE
from octcadx.learning.weights import find_weights, load_published


@given(st.integers(0, 59), st.integers(1, 60))
def test_pooling_is_the_mean_over_the_windows_columns(left, width):
    right = min(left + width, 60)
    maps = np.random.default_rng(0).normal(size=(2, 3, 4, 12))
    expected = maps[1].repeat(5, axis=2)[..., left:right].mean(axis=(1, 2))
    pooled = pool_windows(torch.tensor(maps), torch.tensor([1]), torch.tensor([[left, right]]) / 60)
    assert pooled[0].numpy() == pytest.approx(expected, abs=1e-4)


def test_published_weights_give_the_colour_networks_features_of_a_grey_image():
    network = Classifier(BACKBONE, 2).eval()
    load_published(network.encoder, BACKBONE, find_weights(BACKBONE, None))
    colour = timm.create_model(BACKBONE).eval()
    colour.load_state_dict(load_file(find_weights(BACKBONE, None)))
    tiles = torch.randn(1, 64, 96, generator=torch.Generator().manual_seed(0))
    expected = colour.forward_features(tiles[:, None].expand(-1, 3, -1, -1))
    assert torch.allclose(network.features(tiles), expected, atol=1e-3)


def test_weights_that_lack_one_tensor_are_refused(tmp_path):
    tensors = load_file(find_weights(BACKBONE, None))
    del tensors["layer3.1.conv2.weight"]
    save_file(tensors, tmp_path / "model.safetensors")
    with pytest.raises(UserError, match="not the weights"):
        load_published(Classifier(BACKBONE, 2).encoder, BACKBONE, find_weights(BACKBONE, tmp_path))


def test_augmentation_moves_a_window_with_its_pixels():
    tiles = torch.zeros(32, 192, 384)
    tiles[..., 64:128] = 10
    spans = torch.tensor([[64, 128]]).expand(32, 2) / 384
    with seeded(0):
        views = augment(Batch(tiles, torch.arange(32), spans, torch.zeros(32)))
    for view, span in zip(views.tiles, views.spans, strict=True):
        bright = np.flatnonzero(view[96] > 5)
        assert (span * 384).tolist() == pytest.approx([bright.min(), bright.max() + 1], abs=2)
    assert 8 < (views.spans[:, 0] > 0.5).sum() < 24


@pytest.mark.parametrize("overconfidence", [0.5, 2.5])
def test_calibration_recovers_a_known_temperature(overconfidence):
    with seeded(0):
        logits = 2 * torch.randn(20_000, 4)
        targets = torch.multinomial(logits.softmax(1), 1)[:, 0]
    assert fit_temperature(logits * overconfidence, targets) == pytest.approx(
        overconfidence, rel=0.03
    )
