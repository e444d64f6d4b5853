"""Winograd's convolution and the folded ResNet give the same results as torch and timm."""

from functools import partial

import pytest
import timm
import torch
from hypothesis import given
from hypothesis import strategies as st

from devices import DEVICES
from octcadx.learning.networks import winograd
from octcadx.learning.networks.folded import FoldedResNet


def assert_close(ours, theirs):
    assert (ours - theirs).abs().max() <= 1e-4 * theirs.abs().max()


@given(st.integers(1, 5), st.integers(1, 14), st.integers(1, 14), st.integers(1, 3))
def test_winograds_sums_and_gradients_are_those_of_double_precision(count, rows, columns, cores):
    torch.manual_seed(rows)
    maps, weight = torch.randn(count, 5, rows, columns), torch.randn(7, 5, 3, 3)
    output_gradient, before = torch.randn(count, 7, rows, columns), torch.get_num_threads()
    inputs = [maps.requires_grad_(), weight.requires_grad_()]
    torch.set_num_threads(cores)
    try:
        ours = winograd._Convolve.apply(*inputs)
        gradients = torch.autograd.grad(ours, inputs, output_gradient)
        assert torch.get_num_threads() == cores
    finally:
        torch.set_num_threads(before)
    theirs = torch.conv2d(maps.double(), weight.double(), padding=1)
    for one, other in zip(
        [ours, *gradients],
        [theirs, *torch.autograd.grad(theirs, inputs, output_gradient.double())],
        strict=True,
    ):
        assert_close(one, other)


@pytest.mark.slow
@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", ["resnet18", "resnet50"])
def test_a_folded_or_winograd_resnet_gives_timms_features(name, device, request):
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(2)
    torch.manual_seed(0)
    plain = timm.create_model(name, in_chans=1, zero_init_last=False)
    tiles = torch.randn(4, 1, 96, 160)
    with torch.no_grad(), torch.backends.cudnn.flags(allow_tf32=False):
        plain(tiles)  # which moves batch norm's statistics
        theirs = plain.eval().forward_features(tiles)
        folded = FoldedResNet(name, plain.state_dict()).to(device)
        assert_close(folded.forward_features(tiles.to(device)).cpu(), theirs)
        winograd.use_winograd(plain)
        ours = plain.forward_features(tiles)
    assert_close(ours, theirs)
    assert not torch.equal(ours, theirs)
