"""The networks, augmentations and calibration, each checked against a plain calculation."""

import numpy as np
import pytest
import timm
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.torch import load_file, save_file

from octcadx import UserError
from octcadx.imaging.inputs import InputSpec
from octcadx.learning.data.augmentations import augment
from octcadx.learning.data.dataset import Batch
from octcadx.learning.data.shard import BatchShard
from octcadx.learning.hardware import seeded
from octcadx.learning.networks.backbones import canonical_backbone, make_encoder
from octcadx.learning.networks.classifier import Classifier, pool_windows
from octcadx.learning.networks.network import Network, UNet
from octcadx.learning.networks.outputs import is_unusable, without_unusable
from octcadx.learning.networks.weights import find_weights, pretrained_encoder
from octcadx.learning.recipes.default import SEGMENTATION
from octcadx.learning.tasks.calibration import fit_temperature

BACKBONE = "resnet18.a1_in1k"
SMALL = InputSpec(64, crop_first=True)


@given(st.integers(0, 59), st.integers(1, 60))
def test_pooling_is_the_mean_over_the_windows_columns(left, width):
    right = min(left + width, 60)
    maps = np.random.default_rng(0).normal(size=(2, 3, 4, 12))
    expected = maps[1].repeat(5, axis=2)[..., left:right].mean(axis=(1, 2))
    pooled = pool_windows(torch.tensor(maps), torch.tensor([1]), torch.tensor([[left, right]]) / 60)
    assert pooled[0].numpy() == pytest.approx(expected, abs=1e-4)


@given(st.integers(0, 59), st.integers(1, 60), st.sampled_from([0.5, 1, 3]))
def test_sharp_pooling_is_the_log_mean_exp_of_the_windows_columns(left, width, sharpness):
    right = min(left + width, 60)
    maps = torch.tensor(np.random.default_rng(0).normal(0, 4, (2, 3, 4, 12)), requires_grad=True)
    columns = maps[1].detach().numpy().repeat(5, axis=2)[..., left:right].mean(axis=1)
    expected = np.log(np.exp(sharpness * columns).mean(axis=1)) / sharpness
    pooled = pool_windows(maps, torch.tensor([1]), torch.tensor([[left, right]]) / 60, sharpness)
    assert pooled[0].detach().numpy() == pytest.approx(expected, abs=2e-2)
    pooled.sum().backward()
    assert maps.grad.isfinite().all()


def test_an_unusable_patch_is_unread_unless_it_is_suspicious_and_adds_no_risk():
    shares = torch.tensor([[0.5, 0.1, 0.1, 0.3], [0.1, 0.1, 0.1, 0.7], [0.02, 0.02, 0.36, 0.6]])
    high_risk = [False, False, True]
    assert is_unusable(shares.log(), high_risk).tolist() == [False, True, False]
    merged = without_unusable(shares.log(), high_risk).softmax(dim=1)
    assert merged[0].tolist() == pytest.approx([0.75, 0.15, 0.1])
    assert merged[:, 2].tolist() == pytest.approx([0.1, 0.1, 0.36])


@pytest.mark.parametrize("kind", ["grey", "grey+lbp"])
def test_pretrained_weights_give_the_colour_networks_features_of_a_grey_image(kind):
    spec, file = SMALL._replace(kind=kind), find_weights(BACKBONE, None)
    network = Network(pretrained_encoder(BACKBONE, spec, file), spec)
    colour = timm.create_model(BACKBONE).eval()
    colour.load_state_dict(load_file(file))
    tiles = torch.randn(1, len(spec.channels), 64, 96, generator=torch.Generator().manual_seed(0))
    expected = colour.forward_features(tiles[:, :1].expand(-1, 3, -1, -1))
    assert torch.allclose(network.features(tiles), expected, atol=1e-3)


def test_weights_that_lack_one_tensor_are_refused(tmp_path):
    tensors = load_file(find_weights(BACKBONE, None))
    del tensors["layer3.1.conv2.weight"]
    save_file(tensors, tmp_path / "model.safetensors")
    with pytest.raises(UserError, match="not the weights"):
        pretrained_encoder(BACKBONE, SMALL, find_weights(BACKBONE, tmp_path))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("backbone", "width", "cells"),
    [
        ("ResNet-50", 2048, 2),
        ("resnet101", 2048, 2),
        ("vgg19_bn", 512, 2),
        ("EfficientNet-B7", 2560, 2),
        ("resnet18_short", 256, 4),
        ("convnext_atto", 320, 2),
        ("mobilenetv3_small_050", 288, 2),
        ("vit_tiny_patch16_224", 192, 4),
        ("swin_tiny_patch4_window7_224", 768, 2),
    ],
)
def test_each_family_of_backbone_has_a_map_and_a_u_net_with_no_idle_weights(backbone, width, cells):
    network = UNet(make_encoder(canonical_backbone(backbone), SMALL), SMALL, 3).train()
    assert (network.width, network.cells) == (width, cells)
    painted = network(torch.ones(2, 1, 64, 64))
    assert painted.shape == (2, 3, 64, 64)
    painted.sum().backward()
    assert [key for key, weights in network.named_parameters() if weights.grad is None] == []


def test_an_attention_models_cam_has_each_token_in_its_place():
    network = Classifier(make_encoder("vit_tiny_patch16_224", SMALL), SMALL, 2)
    torch.nn.init.normal_(network.head.weight)
    tile = torch.randn(1, 1, 64, 64, generator=torch.Generator().manual_seed(0))
    (timms,) = network.encoder.forward_intermediates(tile, 1, norm=True, intermediates_only=True)
    expected = torch.einsum("kc,ncyx->nkyx", network.head.weight, timms)
    assert torch.allclose(network.cam(tile), expected, atol=1e-3)


@pytest.mark.slow
@given(st.integers(1, 33))
@settings(max_examples=8)
def test_the_3d_u_net_takes_any_depth(frames):
    network = UNet(make_encoder("unet3d_small", SMALL), SMALL, 2)
    assert network(torch.ones(1, 1, frames, 16, 32)).shape == (1, 2, frames, 16, 32)


def test_a_view_moves_a_window_and_a_mask_with_their_pixels():
    tiles = torch.zeros(32, 1, 192, 384)
    tiles[..., 64:128] = 10
    spans = torch.tensor([[64, 128]]).expand(32, 2) / 384
    batch = Batch(tiles, torch.arange(32), spans, torch.zeros(32), (tiles[:, 0] > 0).long())
    views = augment(batch, SEGMENTATION, BatchShard(0, 32))
    for tile, span in zip(views.tiles, views.spans, strict=True):
        bright = np.flatnonzero(tile[0, 96] > 5)
        assert (span * 384).tolist() == pytest.approx([bright.min(), bright.max() + 1], abs=2)
    assert ((views.tiles[:, 0] > 5) != views.masks).float().mean() < 0.002
    assert 8 < (views.spans[:, 0] > 0.5).sum() < 24


@pytest.mark.parametrize("overconfidence", [0.5, 2.5])
def test_calibration_recovers_a_known_temperature(overconfidence):
    with seeded(0):
        logits = 2 * torch.randn(20_000, 4)
        targets = torch.multinomial(logits.softmax(1), 1)[:, 0]
    assert fit_temperature(logits * overconfidence, targets) == pytest.approx(
        overconfidence, rel=0.03
    )
