"""The queue, kills, memory and several processes. All of them are real."""

import time
from dataclasses import replace

import pytest
import torch
from safetensors.torch import load_file

import octcadx
from devices import DEVICES, needs_two_gpus
from octcadx import FinetuneConfig, PretrainConfig, UserError, finetune, pretrain
from octcadx.learning.data.dataset import WHOLE_WIDTH, TileDataset, TileFile, TrainingTile
from octcadx.learning.distributed import DistributedContext
from octcadx.learning.networks.backbones import make_encoder
from octcadx.learning.recipes.default import PATCHES
from octcadx.learning.tasks.classification import ClassificationTask
from octcadx.learning.trainer.stepper import OptimiserStepper
from octcadx.operations.training_worker import TrainingWorker
from octcadx.splits.run_planning import queue_run
from octcadx.study.runs import RunCancelled
from support import add_stripes, command, noise


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def losses_of(study, model):
    return [step.loss for step in study.runs.get(model.id).steps()[0] if step.loss is not None]


def assert_close(model, other, tolerance):
    ours, theirs = load_file(model.weights), load_file(other.weights)
    for name, tensor in ours.items():
        assert torch.allclose(tensor, theirs[name], rtol=tolerance, atol=tolerance), name


@pytest.mark.parametrize("device", DEVICES)
def test_a_killed_run_resumes_to_the_same_weights_whatever_was_added_since(
    stripes, tmp_path, device
):
    add_stripes(stripes, tmp_path, [("MI", "train")] * 4)
    epochs = 200 if device == "cuda" else 30  # long enough to reach a checkpoint
    settings = {"size": 64, "epochs": epochs, "batch": 3, "device": device}
    unbroken = pretrain(stripes, "outpainting", **settings)

    run = queue_run(stripes, PretrainConfig(method="outpainting", name="broken", **settings))
    worker = TrainingWorker(stripes, run)
    try:
        wait_until((run.folder / "checkpoint.safetensors").exists)
        assert stripes.runs.get(run.id).state == "running"
    finally:
        worker.process.kill()
        worker.process.wait()
    assert (stripes.runs.get(run.id).state, len(stripes.models.all())) == ("interrupted", 1)
    assert stripes.runs.interrupted_twin(run.config).id == run.id

    add_stripes(stripes, tmp_path, [("CC", "train")])
    assert stripes.runs.interrupted_twin(run.config) is None
    steps = []
    resumed = octcadx.resume(stripes, "broken", steps.append)
    assert next(step.done for step in steps if step.loss is not None) > 1
    assert resumed.weights.read_bytes() == unbroken.weights.read_bytes()
    assert not (run.folder / "checkpoint.safetensors").exists()


def test_a_cancelled_run_leaves_no_model_and_never_resumes_on_a_test_patients_scan(stripes):
    def cancel_once_training(step):
        if step.loss is not None:
            stripes.runs.cancel(1)

    with pytest.raises(RunCancelled):
        finetune(stripes, cancel_once_training, name="a", size=64, epochs=3)
    assert (stripes.runs.get(1).state, stripes.models.all()) == ("cancelled", [])
    (stripes.runs.get(1).folder / "checkpoint.safetensors").write_bytes(b"damaged")
    moved = stripes.scans.correct(1, "Patient-8", None)
    assert not octcadx.resume(stripes, "a").card.seen.has_pixels(moved)
    with pytest.raises(UserError, match="finished, so there is nothing to resume"):
        octcadx.resume(stripes, "a")


def test_runs_take_turns_and_one_may_start_from_a_run_that_is_still_queued(stripes):
    first = queue_run(stripes, PretrainConfig(method="ctl", name="a", size=64, epochs=1))
    worker, states = TrainingWorker(stripes, first), []
    try:
        model = finetune(
            stripes,
            lambda step: states.append((step.stage.split()[0], stripes.runs.get(first.id).state)),
            start="a",
            epochs=1,
        )
    finally:
        worker.cancel()
    assert model.card.parent == "a"
    assert ("Waiting", "running") in states
    assert {state for stage, state in states if stage != "Waiting"} == {"finished"}


def test_a_run_that_would_take_days_is_held_until_its_user_goes_ahead(stripes):
    long = ("--method", "simclr", "--epochs", 1_000_000, "--name", "long", "--device", "cpu")
    said = command(
        "pretrain", stripes.folder, *long, "--backbone", "resnet50", "--from", "random", status=1
    )
    assert "could take" in said.stderr
    assert stripes.runs.named("long").state == "held"

    def stop_past_the_trial(step):
        if step.loss is not None and step.done > 4:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        octcadx.resume(stripes, "long", stop_past_the_trial)
    assert stripes.runs.named("long").state == "cancelled"


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_two_gpus)])
def test_two_processes_contrast_as_one_does_with_the_same_total_batch(stripes, tmp_path, device):
    add_stripes(stripes, tmp_path, [("MI", "train")] * 3)  # 7 are fitted: shares of 3 and 4
    # With plain SGD, unlike Adam, a gradient of the wrong size would show.
    settings = {"recipe": "paper", "backbone": "resnet10t", "size": 64, "epochs": 3}
    settings |= {"device": device, "precision": "full"}
    one, two = (pretrain(stripes, "simclr", devices=n, **settings) for n in (1, 2))
    assert " × 2" in stripes.runs.get(two.id).steps()[0][-1].stage
    assert losses_of(stripes, two) == pytest.approx(losses_of(stripes, one), rel=1e-3)
    assert_close(one, two, 1e-4)


def test_a_batch_that_is_cut_to_fit_takes_the_same_steps(stripes):
    """A transformer has no batch norm and this recipe no views, so the pieces add up exactly."""
    settings = {"recipe": "paper", "backbone": "vit_tiny_patch16_224", "size": 64, "epochs": 3}
    whole, cut = (finetune(stripes, memory=gb, precision="full", **settings) for gb in (None, 0.01))
    assert cut.weights.read_bytes() != whole.weights.read_bytes()
    assert_close(whole, cut, 1e-5)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("room", [3, 0])
def test_running_out_of_memory_shrinks_the_batch(tmp_path, device, room):
    taken = []

    class Greedy(ClassificationTask):
        greedy = False

        def loss(self, lesson, share):
            if self.greedy and len(lesson.tiles) > room:
                torch.empty(2**60, dtype=torch.uint8, device=device)
            taken.append(len(lesson.tiles))
            return super().loss(lesson, share)

    recipe = replace(PATCHES, input=PATCHES.input._replace(size=64))
    with (tmp_path / "tiles").open("w+b") as scratch:
        file = TileFile(scratch)
        tiles = [
            file.add(TrainingTile(noise(n, (1, 64, 64)), WHOLE_WIDTH, "ab"[n % 2]))
            for n in range(8)
        ]
        examples = TileDataset(file, tiles, "ab", 8)
        task = Greedy(make_encoder("resnet18_short", recipe.input), recipe, examples)
        stepper = OptimiserStepper(
            task, examples, DistributedContext(FinetuneConfig(device=device)), None
        )
        task.greedy, taken[:] = True, []
        if room:
            assert stepper.step(tiles, 0, 1) == pytest.approx(0.693, abs=0.005)  # ln 2
            assert taken == [2, 2, 2, 2]
        else:
            with pytest.raises(UserError, match="smallest batch does not fit"):
                stepper.step(tiles, 0, 1)
