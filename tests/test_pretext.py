"""The table of methods, and each method's views and loss against a slow, plain calculation."""

import math
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from babel.messages.extract import extract_from_file
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import label
from scipy.special import log_softmax

from octcadx import PretrainConfig
from octcadx.learning.data.dataset import Batch
from octcadx.learning.data.shard import BatchShard
from octcadx.learning.hardware import seeded
from octcadx.learning.networks.backbones import make_encoder
from octcadx.learning.pretext import pretext_task, pretraining_recipe
from octcadx.learning.pretext.contrast import nt_xent
from octcadx.learning.pretext.crops import tissue_crops
from octcadx.learning.pretext.in_out_painting import border_mask, hole_mask
from octcadx.learning.pretext.simsiam import negative_cosine
from octcadx.learning.recipes import paper
from octcadx.learning.recipes.recipe import Recipe
from octcadx.learning.tasks.base import TrainingTask
from octcadx.runs import methods
from octcadx.runs.methods import METHODS

seeds = st.integers(0, 2**16)


def normal(seed, *shape):
    return torch.tensor(np.random.default_rng(seed).normal(size=shape))


def cosine(a, b):
    return float(np.dot(a, b) / np.linalg.norm(a) / np.linalg.norm(b))


def batch_of(tiles):
    count = len(tiles)
    return Batch(tiles, torch.arange(count), torch.tensor([[0.0, 1]] * count), torch.zeros(0))


def task_and_input(method, count=4, **changes):
    """Return the paper's task on a small network, some random tiles, and its input for them."""
    recipe = pretraining_recipe(method, "paper", 2)
    recipe = replace(recipe, input=recipe.input._replace(size=64), **changes)
    with seeded(0):
        task = pretext_task(method, make_encoder("resnet10t_short", recipe.input), recipe).eval()
        tiles = torch.rand(count, 1, 64, 64) + 0.01
    return task, tiles, task.prepare(batch_of(tiles), BatchShard(0, count))


@pytest.mark.parametrize("kind", ["default", "paper"])
@pytest.mark.parametrize("method", METHODS)
def test_every_method_has_a_recipe_and_a_task_in_each_of_its_dimensions(method, kind):
    for dimensions in (2, 3) if METHODS[method].works_in_3d else (2,):
        assert PretrainConfig(method=method, recipe=kind, dimensions=dimensions).title == method
        recipe = pretraining_recipe(method, kind, dimensions)
        assert isinstance(recipe, Recipe)
        assert recipe.dimensions == dimensions
        recipe = replace(recipe, input=recipe.input._replace(size=64))
        encoder = make_encoder("test_resnet" if dimensions == 2 else "unet3d_small", recipe.input)
        assert isinstance(pretext_task(method, encoder, recipe), TrainingTask)


def test_every_methods_title_is_marked_for_translation():
    found = extract_from_file("python", Path(methods.__file__), keywords={"tr_noop": None})
    assert [method.title for method in METHODS.values()] == [message for _, message, *_ in found]


@pytest.mark.parametrize(
    ("option", "value", "accepted_by"),
    [
        ("temperature", 0.1, "ctl and simclr"),
        ("mask", "central", "outpainting and inpainting"),
        ("hidden_share", 0.5, "outpainting and inpainting"),
        ("dimensions", 3, "outpainting, inpainting, autoencoder"),
    ],
)
def test_an_option_of_other_methods_is_refused_with_their_names(option, value, accepted_by):
    assert getattr(PretrainConfig(method=accepted_by.split()[-1], **{option: value}), option)
    with pytest.raises(ValueError, match=accepted_by):
        PretrainConfig(method="rotation", **{option: value})


@given(seeds, st.integers(2, 6), st.sampled_from([0.07, 0.5, 1]))
def test_nt_xent_is_the_papers_sum_over_pairs(seed, count, temperature):
    pairs = normal(seed, count, 2, 5)
    views = {(n, v): pairs[n, v].numpy() for n in range(count) for v in (0, 1)}
    terms = []
    for (n, v), anchor in views.items():
        similarity = {k: math.exp(cosine(anchor, z) / temperature) for k, z in views.items()}
        others = sum(value for key, value in similarity.items() if key != (n, v))
        terms.append(-math.log(similarity[n, 1 - v] / others))
    assert float(nt_xent(pairs, temperature, BatchShard(0, count))) == pytest.approx(np.mean(terms))


@given(seeds, st.integers(1, 5))
def test_simsiams_loss_is_the_symmetric_negative_cosine_and_spares_its_targets(seed, count):
    p, z = normal(seed, count, 2, 5), normal(seed + 1, count, 2, 5)
    halves = [cosine(p[n, v].numpy(), z[n, 1 - v].numpy()) for n in range(count) for v in (0, 1)]
    loss = negative_cosine(p.requires_grad_(), z.requires_grad_())
    assert loss.item() == pytest.approx(-np.mean(halves), abs=1e-6)
    loss.backward()
    assert p.grad.any()
    assert z.grad is None


@pytest.mark.parametrize(
    "method", ["outpainting", "inpainting", "autoencoder", "context-restoration"]
)
@torch.no_grad()
def test_a_restoring_loss_is_the_squared_error_over_the_whole_crop(method):
    task, _, inputs = task_and_input(method)
    errors = [
        (float(restored) - float(true)) ** 2
        for corrupted, original in zip(inputs.corrupted, inputs.original, strict=True)
        for restored, true in zip(
            task.restore(corrupted[None]).flatten(), original.flatten(), strict=True
        )
    ]
    assert float(task.loss(inputs, BatchShard(0, 4))) == pytest.approx(np.mean(errors), rel=1e-4)
    assert torch.equal(inputs.corrupted[~inputs.changed], inputs.original[~inputs.changed])
    if "painting" in method:
        assert float((inputs.corrupted == 0).float().mean()) == pytest.approx(0.25, abs=0.02)


@torch.no_grad()
def test_rotations_loss_is_the_cross_entropy_of_the_true_turn():
    task, tiles, inputs = task_and_input("rotation", 16, views=None)
    turns = [
        next(k for k in range(4) if np.array_equal(np.rot90(tile[0], k), crop[0]))
        for tile, crop in zip(tiles, inputs.crops, strict=True)
    ]
    logs = log_softmax(task.guesser(task.network.pooled(inputs.crops)).numpy(), axis=1)
    assert set(turns) == {0, 1, 2, 3}
    assert float(task.loss(inputs, BatchShard(0, 16))) == pytest.approx(
        -logs[range(16), turns].mean()
    )


def test_context_restoration_moves_pixels_and_loses_none():
    _, _, inputs = task_and_input("context-restoration", 16)
    for corrupted, original in zip(inputs.corrupted, inputs.original, strict=True):
        assert Counter(corrupted.flatten().tolist()) == Counter(original.flatten().tolist())
        assert 10 * 6**2 < (corrupted != original).sum() <= 20 * 6**2


@pytest.mark.parametrize("method", ["ctl", "simclr", "simsiam"])
def test_the_two_views_of_a_pair_are_never_the_same_image(method):
    _, _, pairs = task_and_input(method, 200)
    assert (pairs[:, 0] - pairs[:, 1]).abs().mean(dim=(1, 2, 3)).min() > 0.01


@given(
    seeds,
    st.lists(st.integers(1, 40), max_size=1),
    st.tuples(st.integers(16, 130), st.integers(16, 130)),
    st.sampled_from([0.1, 0.2, 0.25, 0.3, 0.5, 0.7]),
    st.sampled_from(["random", "central"]),
    st.sampled_from([border_mask, hole_mask]),
)
def test_a_mask_hides_its_fraction_at_every_size_and_depth(
    seed, depth, plane, fraction, kind, make
):
    masks = make((*depth, *plane), fraction, kind, BatchShard(seed, 4))
    assert masks.shape == (4, *depth, *plane)
    hidden = masks.flatten(1).double().mean(dim=1)
    assert (hidden <= fraction).all()
    assert (hidden >= fraction - 1.01 / min(plane)).all()  # short by at most one line of pixels


def test_a_central_mask_keeps_one_box_and_a_random_one_keeps_other_shapes():
    def is_box(kept):
        return kept.sum() == kept.any(0).sum() * kept.any(1).sum()

    central, random = (
        ~border_mask((64, 64), 0.25, k, BatchShard(0, 50)) for k in ("central", "random")
    )
    assert all(is_box(kept) and kept[32, 32] for kept in central)
    assert sum(map(is_box, random)) < 25
    for hidden in ~central:
        pieces, count = label(hidden.numpy())
        edge = np.concatenate([pieces[0], pieces[-1], pieces[:, 0], pieces[:, -1]])
        assert set(range(1, count + 1)) <= set(edge)


def test_crops_skip_empty_background():
    tiles = torch.zeros(100, 1, 256, 256)
    tiles[..., 200:, :] = 1
    recipe = replace(paper.OUTPAINTING, views=None, crop=64)
    filled = tissue_crops(batch_of(tiles), recipe, BatchShard(0, 100)).mean(dim=(1, 2, 3))
    assert filled.min() >= 0.4
    assert len(filled.unique()) > 1


@pytest.mark.parametrize("method", METHODS)
def test_a_tiles_views_do_not_depend_on_which_process_makes_them(method):
    task, tiles, whole = task_and_input(method, 5)
    own = task.prepare(batch_of(tiles[2:]), BatchShard(0, 5, part=slice(2, 5)))
    first, second = (whole, own) if isinstance(own, torch.Tensor) else (whole[0], own[0])
    assert torch.allclose(first[2:], second, atol=1e-5)
