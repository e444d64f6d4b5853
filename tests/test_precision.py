"""Mixed precision on every CPU, and the fall back to full precision. The runs are real."""

import os
import subprocess
import sys
from contextlib import contextmanager

import pytest
import torch
from safetensors.torch import load_file, save_file
from torch import nn
from torch.nn.modules.module import register_module_forward_hook

import octcadx
from octcadx import finetune, pretrain
from octcadx.learning.networks.weights import find_weights
from support import add_stripes

# Small, since most CPUs emulate bfloat16. An epoch is one step.
SMALL = {"backbone": "test_resnet", "start": "random", "size": 64, "epochs": 4, "device": "cpu"}
FELL_BACK = "now in full precision"

GRADIENTS = """
import copy, torch
from octcadx.learning.networks.unet import Encoder3d
torch.manual_seed(0)
layer = Encoder3d(1, 16).levels[0][3].to(memory_format=torch.channels_last_3d)
for frames in (1, 2, 3):
    maps, slope = torch.randn(2, 16, frames, 8, 8), torch.randn(2, 32, frames, 8, 8)
    with torch.autocast("cpu", torch.bfloat16):
        made = layer(maps.contiguous(memory_format=torch.channels_last_3d))
    (ours,) = torch.autograd.grad(made, layer.weight, slope)
    right = torch.nn.grad.conv3d_weight(maps.double(), ours.shape, slope.double(), padding=1)
    print(made.dtype, float((ours - right).abs().max() / right.abs().max()))
"""


@pytest.mark.slow
def test_a_3d_convolution_of_few_frames_has_the_gradient_of_double_precision():
    """In a process that may use all of this CPU's instructions, since the bug is in AVX-512's."""
    variables = os.environ | {"ONEDNN_MAX_CPU_ISA": "DEFAULT"}
    output = subprocess.check_output([sys.executable, "-c", GRADIENTS], env=variables, text=True)
    kinds, errors = zip(*map(str.split, output.splitlines()), strict=True)
    assert kinds == ("torch.bfloat16",) * 3
    assert all(float(error) < 0.02 for error in errors), errors


@contextmanager
def corrupting(corrupt=None, step=0, stop=None):
    """Corrupt batch norm in one mixed-precision step. Yields a progress callback and its steps."""
    steps = []

    def listen(update):
        if update.loss is not None:
            steps.append(update)
            if stop and stop(update):
                raise KeyboardInterrupt

    def hook(module, _, output):
        due = len(steps) == step - 1 and torch.is_autocast_enabled("cpu")
        if due and isinstance(module, nn.BatchNorm2d):
            corrupt(module, output)

    with register_module_forward_hook(hook):
        yield listen, steps


CORRUPTIONS = {
    "loss": lambda _, output: output.data.fill_(torch.nan),
    "gradient": lambda _, output: output.register_hook(lambda gradient: gradient * torch.inf),
    "moments": lambda _, output: output.register_hook(lambda gradient: gradient.sign() * 1e22),
    "statistics": lambda norm, _: norm.running_var.data.fill_(torch.inf),
    "validation": lambda norm, _: norm.running_var.data.fill_(-1),
}


def numbered(steps):
    return [(step.done, FELL_BACK in step.stage) for step in steps]


def assert_finite(model):
    assert all(tensor.isfinite().all() for tensor in load_file(model.weights).values())


@pytest.mark.slow
@pytest.mark.parametrize("what", CORRUPTIONS)
def test_a_run_that_is_not_finite_goes_on_in_full_precision_from_its_last_validation(
    stripes, tmp_path, what
):
    add_stripes(stripes, tmp_path, [("MI", "train")] * 4)  # enough to keep one for validation
    with corrupting(CORRUPTIONS[what], step=2) as (listen, steps):
        model = pretrain(stripes, "rotation", listen, precision="mixed", **SMALL | {"epochs": 3})
    assert numbered(steps) == [(1, False), (2, True), (3, True)]
    assert model.card.validation["loss"] < 2  # a guess has ln 4
    assert_finite(model)


@pytest.mark.slow
def test_weights_that_are_finite_but_ruined_are_given_up_for_those_of_the_start(stripes):
    with corrupting(lambda norm, _: norm.bias.data.fill_(3e38), step=2) as (listen, steps):
        model = finetune(stripes, listen, precision="mixed", **SMALL)
    assert numbered(steps) == [(1, False), (2, False), *((n, True) for n in (1, 2, 3, 4))]
    full = finetune(stripes, precision="full", **SMALL)
    assert model.weights.read_bytes() == full.weights.read_bytes()


@pytest.mark.slow
def test_a_resumed_run_falls_back_to_its_checkpoint_and_then_stays_in_full_precision(
    stripes, monkeypatch
):
    monkeypatch.setattr("octcadx.learning.trainer.loop._MIN_SECONDS_BETWEEN_SAVES", 0)
    with corrupting(stop=bool) as (listen, _), pytest.raises(KeyboardInterrupt):
        finetune(stripes, listen, name="a", precision="mixed", **SMALL)
    with (
        corrupting(CORRUPTIONS["gradient"], step=1, stop=bool) as (listen, second),
        pytest.raises(KeyboardInterrupt),
    ):
        octcadx.resume(stripes, "a", listen)
    with corrupting() as (listen, third):
        assert_finite(octcadx.resume(stripes, "a", listen))
    assert numbered(second + third) == [(2, True), (3, True), (4, True)]


@pytest.mark.slow
def test_two_processes_fall_back_together_and_fabric_says_nothing(stripes, tmp_path):
    """This weight is infinite in bfloat16 alone, and it multiplies a channel that is always 0."""
    tensors = load_file(find_weights("resnet18", None))
    tensors["layer1.0.bn1.weight"][0], tensors["layer1.0.bn1.bias"][0] = 0, -1
    tensors["layer1.0.conv2.weight"][0, 0, 1, 1] = 3.4e38
    save_file(tensors, file := tmp_path / "altered.safetensors")
    options = {"size": 64, "epochs": 2, "device": "cpu", "weights": file}
    with corrupting() as (listen, mixed):
        model = finetune(stripes, listen, precision="mixed", devices=2, **options)
    with corrupting() as (listen, full):
        finetune(stripes, listen, precision="full", **options)
    assert numbered(mixed) == [(1, True), (2, True)]
    assert [step.loss for step in mixed] == pytest.approx([step.loss for step in full], rel=1e-3)
    output = (stripes.runs.get(model.id).folder / "worker.log").read_text("utf-8")
    assert "bfloat16" not in output and "Initializing distributed" not in output
