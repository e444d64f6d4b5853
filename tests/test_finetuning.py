import socket
import time

import numpy as np
import pytest
import torch
from PIL import Image

import octcadx
from octcadx import FinetuneConfig, UserError, finetune
from octcadx.jobs.workers import TrainingWorker
from octcadx.study.runs import Cancelled
from support import command, write_table

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


@pytest.fixture
def stripes(patch_study, tmp_path):
    """Ready-cut patches: MI has stripes across and CC has stripes down. 5 to train, 4 to test."""
    lines, rng = ["path,patient,label,split"], np.random.default_rng(0)
    for n in range(9):
        wave = 128 + 80 * np.sin(np.arange(96) / rng.uniform(3, 5)) + rng.normal(0, 9, (96, 96))
        Image.fromarray((wave if n % 2 else wave.T).astype(np.uint8)).save(tmp_path / f"{n}.png")
        lines.append(
            f"{n}.png,Patient-{n},{'CC' if n % 2 else 'MI'},{'train' if n < 5 else 'test'}"
        )
    octcadx.import_table(patch_study, write_table(tmp_path, *lines))
    return patch_study


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_cuda)])
@pytest.mark.parametrize("recipe", ["quick", "default"])
def test_each_recipe_learns(stripes, recipe, device):
    steps = []
    model = finetune(stripes, steps.append, recipe=recipe, epochs=20, device=device)
    losses = [step.loss for step in steps if step.loss is not None]
    assert losses[-1] < losses[0] / 2
    assert octcadx.evaluate(stripes)["patch"]["accuracy"] == 1
    assert (model.card.classes, model.card.crop_first) == (("MI", "CC"), True)
    assert "It cannot recognise EP, CY, HSIL." in model.card.summary
    assert "Patient-" not in (model.folder / "card.json").read_text()


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_cuda)])
def test_the_seed_fixes_the_weights_and_only_the_first_model_is_active(stripes, device):
    models = [finetune(stripes, epochs=2, seed=seed, device=device) for seed in (1, 1, 2)]
    first, same, other = (model.weights.read_bytes() for model in models)
    assert first == same
    assert first != other
    assert [model.active for model in stripes.models.all()] == [True, False, False]


def test_labels_without_a_high_risk_class_are_refused(stripes):
    for label in stripes.labels.all()[:5]:
        if label.answer == "CC":
            stripes.labels.give(label.scan, [label.window], "unsure")
    with pytest.raises(UserError, match=r"high-risk class \(HSIL, CC\)"):
        finetune(stripes)


def test_a_missing_scan_is_left_out_and_named(stripes, tmp_path):
    (tmp_path / "0.png").unlink()
    model = finetune(stripes, recipe="quick")
    assert model.card.fitted_labels == {"MI": 2, "CC": 2}
    assert "0.png: there is no such file" in stripes.runs.get(model.id).message


def test_a_models_name_is_text_and_is_its_own(stripes):
    name = "../[red]模型: a/b"
    assert finetune(stripes, recipe="quick", name=name).folder.parent == stripes.folder / "models"
    assert name in command("models", stripes.folder).stdout
    with pytest.raises(UserError, match="already a model"):
        finetune(stripes, name=name)


def test_a_cancelled_run_leaves_no_model(stripes):
    def cancel_once_training(step):
        if step.loss is not None:
            stripes.runs.cancel(1)

    with pytest.raises(Cancelled):
        finetune(stripes, cancel_once_training)
    assert (stripes.runs.get(1).state, stripes.models.all()) == ("cancelled", [])


def test_another_process_can_tell_a_live_run_from_a_killed_one(stripes):
    worker = TrainingWorker.start(stripes, FinetuneConfig(epochs=5000))
    try:
        while worker.poll().state == "waiting":
            time.sleep(0.1)
        assert stripes.runs.latest().state == "running"
    finally:
        worker.process.kill()
        worker.process.wait()
    assert (stripes.runs.get(1).state, stripes.models.all()) == ("failed", [])


def test_with_no_network_and_no_weights_there_is_one_plain_message(stripes, tmp_path):
    with socket.socket() as silent:  # ours, and not listening
        silent.bind(("127.0.0.1", 0))
        hub = {"HF_ENDPOINT": f"http://127.0.0.1:{silent.getsockname()[1]}", "OCTCADX_WEIGHTS": ""}
        done = command(
            "finetune", stripes.folder, status=1, HF_HUB_CACHE=str(tmp_path / "hub"), **hub
        )
    assert "could not be downloaded" in done.stderr
    assert len(done.stderr.strip().splitlines()) <= 2
    assert (stripes.models.all(), len(stripes.labels.all())) == ([], 9)
