"""The run queue, checkpoints, memory limits and distributed training, with real processes."""

import hashlib
import time
from dataclasses import replace

import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

import octcadx
from devices import DEVICES, needs_two_gpus
from octcadx import FinetuneConfig, PretrainConfig, UserError, finetune, pretrain
from octcadx.clinic.decisions import save_conclusion
from octcadx.imaging.grid import PatchWindow
from octcadx.learning.data.dataset import FULL_WIDTH, TileDataset, TileFile, TrainingTile
from octcadx.learning.distributed import DistributedContext
from octcadx.learning.networks.backbones import make_encoder
from octcadx.learning.recipes.default import PATCHES
from octcadx.learning.tasks.classification import ClassificationTask
from octcadx.learning.trainer.checkpoint import CheckpointContents, CheckpointFile
from octcadx.learning.trainer.stepper import OptimiserStepper
from octcadx.operations.run_queue import queue_run
from octcadx.operations.training_worker import TrainingWorker
from octcadx.splits.leakage import patient_groups
from octcadx.splits.training_set import training_set
from octcadx.splits.validation import validation_scans
from octcadx.study.runs import RunCancelled
from octcadx.study.weights_origin import WeightsOrigin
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


@pytest.mark.slow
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
    assert stripes.runs.find_interrupted(run.config).id == run.id

    add_stripes(stripes, tmp_path, [("CC", "train")])
    assert stripes.runs.find_interrupted(run.config) is None
    steps = []
    resumed = octcadx.resume(stripes, "broken", steps.append)
    assert next(step.done for step in steps if step.loss is not None) > 1
    assert resumed.weights.read_bytes() == unbroken.weights.read_bytes()
    assert not (run.folder / "checkpoint.safetensors").exists()


@pytest.mark.slow
def test_a_conclusion_or_a_signature_lets_a_killed_run_resume_but_a_new_label_does_not(
    study, device
):
    device.write_visit()
    (row,) = device.deliver()
    run = study.runs.create(FinetuneConfig())
    worker = TrainingWorker(study, run)
    worker.process.kill()
    worker.process.wait()
    assert worker.poll().state == "interrupted"

    save_conclusion(study, row.exam, "A draft.")
    assert study.runs.find_interrupted(run.config).id == run.id
    octcadx.sign(study, row.exam, "Dr Li")
    assert study.runs.find_interrupted(run.config).id == run.id
    study.labels.assign(1, [PatchWindow(0, 0, 0, 24, 32)], "MI")
    assert study.runs.find_interrupted(run.config) is None


# What the first release hashed, before the scans, for rotation with size=64 and epochs=3.
RELEASED_RECIPE = (
    "Recipe(backbone='resnet18_short.a1_in1k', published=True, input=Input(size=64, "
    "crop_first=True, kind='grey', scaling='z-score'), views=Views(tilt=0.12, "
    "upside_down=False, sides=(0.89, 1.13), shift=0.09, roams=False, unmoved=0.25, "
    "gain=0.2, gamma=0, noise=0, blur=0, scale=1), optimiser='adamw', "
    "learning_rate=0.007, head_rate=0.003, momentum=0.9, weight_decay=0.01, "
    "frozen=('conv1', 'bn1', 'layer1'), batch=16, schedule='cosine', warm_up=0.2, "
    "epochs=3, tiles_seen=None, fewest_epochs=10, remeasures_norm=False, "
    "label_smoothing=0.05, balance=0.5, overlapping=False, temperature=0.2, "
    "projection=(512, 128), projection_norm=True, crop=128, mask='random', "
    "hidden_share=0.25)"
)


@pytest.mark.slow
def test_a_run_that_the_first_release_left_resumes_from_its_checkpoint(stripes, monkeypatch):
    def stop(step):
        if step.loss is not None:
            raise KeyboardInterrupt

    monkeypatch.setattr("octcadx.learning.trainer.loop._MIN_SECONDS_BETWEEN_SAVES", 0)
    with pytest.raises(KeyboardInterrupt):
        pretrain(stripes, "rotation", stop, name="a", size=64, epochs=3)
    used = training_set(stripes, "pretraining").labelled
    held_out = validation_scans(stripes.settings, used, patient_groups(stripes))
    scans = sorted((scan.digest, scan in held_out) for scan in used)
    fingerprint = hashlib.sha256(f"{RELEASED_RECIPE}{scans}".encode()).hexdigest()
    file = stripes.runs.named("a").checkpoint
    with safe_open(file, "pt") as stored:
        metadata = stored.metadata() | {"fingerprint": fingerprint}
        tensors = {name: stored.get_tensor(name).clone() for name in stored.offset_keys()}
    save_file(tensors, file, metadata)

    steps = []
    octcadx.resume(stripes, "a", steps.append)
    assert [step.done for step in steps if step.loss is not None] == [2, 3]


def test_a_checkpoint_of_other_settings_weights_or_scans_is_not_read(tmp_path):
    origin = WeightsOrigin(source="ImageNet", sha256="0" * 64)
    same = {"file": tmp_path / "state", "recipe": PATCHES, "origin": origin, "scans": [("a", True)]}
    CheckpointFile(**same).write(CheckpointContents({"task": {"weight": torch.ones(2)}}, {}))
    assert CheckpointFile(**same).read()
    for change in (
        {"recipe": replace(PATCHES, variation=replace(PATCHES.variation, tilt=0))},
        {"recipe": replace(PATCHES, input=PATCHES.input._replace(size=64))},
        {"origin": WeightsOrigin(source=None, sha256="1" * 64)},
        {"scans": [("a", False)]},
    ):
        assert CheckpointFile(**same | change).read() is None, change


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("value", [1e4, torch.nan, torch.inf, -torch.inf])
def test_the_finiteness_check_finds_any_bad_value_and_waits_once_for_each_device(
    device, dtype, value
):
    weights = {str(n): torch.ones(99, dtype=dtype, device=device) for n in range(20)}
    weights["7"][50] = value
    others = {"large": torch.full((2,), 3e38), "empty": torch.ones(0), "count": torch.tensor(3)}
    with torch.autograd.profiler.profile() as profile:
        finite = CheckpointContents({"best": others, "task": weights}, {}).is_finite()
    assert finite == (value == 1e4)
    reads = sum(event.name == "aten::_local_scalar_dense" for event in profile.function_events)
    assert reads == len({"cpu", device})


@pytest.mark.slow
def test_a_cancelled_run_leaves_no_model_and_never_resumes_on_a_test_patients_scan(stripes):
    def cancel_once_training(step):
        if step.loss is not None:
            stripes.runs.cancel(1)

    with pytest.raises(RunCancelled):
        finetune(stripes, cancel_once_training, name="a", size=64, epochs=3)
    assert (stripes.runs.get(1).state, stripes.models.all()) == ("cancelled", [])
    (stripes.runs.get(1).folder / "checkpoint.safetensors").write_bytes(b"damaged")
    moved = stripes.scans.correct(1, "Patient-8", None)
    assert not octcadx.resume(stripes, "a").card.seen.has_seen(moved)
    with pytest.raises(UserError, match="finished, so there is nothing to resume"):
        octcadx.resume(stripes, "a")


@pytest.mark.slow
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


@pytest.mark.slow
def test_a_run_that_would_take_days_is_held_until_its_user_goes_ahead(stripes):
    long = ("--method", "simclr", "--epochs", 1_000_000, "--name", "long", "--device", "cpu")
    done = command(
        "pretrain", stripes.folder, *long, "--backbone", "resnet50", "--from", "random", status=1
    )
    assert "could take" in done.stderr
    assert stripes.runs.named("long").state == "held"

    def stop_past_the_trial(step):
        if step.loss is not None and step.done > 4:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        octcadx.resume(stripes, "long", stop_past_the_trial)
    assert stripes.runs.named("long").state == "cancelled"


@pytest.mark.slow
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_two_gpus)])
def test_two_processes_contrast_as_one_does_with_the_same_total_batch(stripes, tmp_path, device):
    add_stripes(stripes, tmp_path, [("MI", "train")] * 3)  # 7 are trained on: shards of 3 and 4
    # With plain SGD, unlike Adam, a gradient of the wrong size would show.
    settings = {"recipe": "paper", "backbone": "resnet10t", "size": 64, "epochs": 3}
    settings |= {"device": device, "precision": "full"}
    one, two = (pretrain(stripes, "simclr", devices=n, **settings) for n in (1, 2))
    assert " × 2" in stripes.runs.get(two.id).steps()[0][-1].stage
    assert losses_of(stripes, two) == pytest.approx(losses_of(stripes, one), rel=1e-3)
    assert_close(one, two, 1e-4)


@pytest.mark.slow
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

        def loss(self, inputs, shard):
            if self.greedy and len(inputs.tiles) > room:
                torch.empty(2**60, dtype=torch.uint8, device=device)
            taken.append(len(inputs.tiles))
            return super().loss(inputs, shard)

    recipe = replace(PATCHES, input=PATCHES.input._replace(size=64))
    with (tmp_path / "tiles").open("w+b") as scratch:
        file = TileFile(scratch)
        tiles = [
            file.add(TrainingTile(noise(n, (1, 64, 64)), FULL_WIDTH, "ab"[n % 2])) for n in range(8)
        ]
        dataset = TileDataset(file, tiles, "ab", 8)
        task = Greedy(make_encoder("resnet18_short", recipe.input), recipe, dataset)
        stepper = OptimiserStepper(
            task, dataset, DistributedContext(FinetuneConfig(device=device)), None
        )
        task.greedy, taken[:] = True, []
        if room:
            assert stepper.step(tiles, 0, 1) == pytest.approx(0.693, abs=0.005)  # ln 2
            assert taken == [2, 2, 2, 2]
        else:
            with pytest.raises(UserError, match="smallest batch does not fit"):
                stepper.step(tiles, 0, 1)
