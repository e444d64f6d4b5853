"""Pre-training on real and synthetic scans, and fine-tuning from it."""

import shutil

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

import octcadx
from devices import DEVICES
from octcadx import UserError, finetune, pretrain
from octcadx.learning.networks.weights import find_weights
from octcadx.runs.methods import METHODS
from octcadx.study.models import checksum_of
from support import SHARED, add_stripes, document, rows_of, write_scan, write_table

TINY = {"size": 64, "epochs": 1}


@pytest.fixture(scope="module")
def retina(tmp_path_factory):
    """240 real scans of training patients, with no labels."""
    if not SHARED.is_dir():
        pytest.skip("the shared data is absent")
    folder = tmp_path_factory.mktemp("retina")
    rows = [row for row in rows_of(SHARED / "retina" / "table.csv") if row["split"] == "train"]
    lines = [f"{SHARED / 'retina' / row['path']},{row['patient']},train" for row in rows[::2]]
    study = octcadx.Study.create(folder / "study", octcadx.Settings(ready_cut=True))
    octcadx.import_table(study, write_table(folder, "path,patient,split", *lines))
    return study


@pytest.mark.slow
@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("method", METHODS)
def test_each_method_learns_on_real_scans(retina, method, device):
    steps = []
    settings = {"size": 64, "epochs": 4 if method == "ctl" else 3, "batch": 12, "device": device}
    if device == "cpu":  # so early, rounding to bfloat16 can turn SimSiam's validation loss around
        settings["precision"] = "full"
    model = pretrain(retina, method, steps.append, **settings)
    losses = [step.loss for step in steps if step.loss is not None]
    validation_losses = [step.validation_loss for step in steps if step.validation_loss is not None]
    first, last = np.mean(losses[:6]), np.mean(losses[-6:])
    assert last < first - 0.1 * abs(first)
    assert validation_losses[-1] < validation_losses[0]
    if method == "outpainting":  # measured on validation patients
        metrics = model.card.validation
        assert metrics["restored_error"] < 0.8 * metrics["mean_fill_error"]


@pytest.mark.slow
def test_pre_training_takes_unlabelled_scans_and_none_that_may_be_a_test_patients(
    stripes, tmp_path
):
    add_stripes(stripes, tmp_path, [("", "train")] * 2)
    octcadx.import_scans(stripes, [write_scan(tmp_path / "nobodys.png", 0)])
    for scan in stripes.scans.all():
        if scan.split != "train":
            scan.path.unlink()  # reading one would be reported
    model = pretrain(stripes, "ctl", **TINY)
    seen = [model.card.seen.has_seen(scan) for scan in stripes.scans.all()]
    assert seen == [True] * 5 + [False] * 4 + [True] * 2 + [False]
    assert stripes.runs.get(model.id).message.startswith("1 scans are left out")
    assert stripes.models.active() is None
    with pytest.raises(UserError, match="only pre-trained"):
        octcadx.score(stripes, model=model.name)


@pytest.mark.slow
def test_a_model_is_refused_on_a_test_patient_that_only_its_parent_has_seen(stripes, tmp_path):
    add_stripes(stripes, tmp_path, [("", "train")])
    pretrain(stripes, "simclr", name="parent", **TINY)
    finetune(stripes, start="parent", recipe="quick")
    stripes.scans.correct(10, "Patient-8", None)
    for refused in (octcadx.evaluate, lambda study: finetune(study, start="parent")):
        with pytest.raises(UserError, match="has seen this scan"):
            refused(stripes)


@pytest.mark.slow
def test_patients_whose_labels_a_parent_was_trained_on_do_not_calibrate_its_child(
    stripes, tmp_path
):
    finetune(stripes, recipe="quick", size=64, name="parent")
    add_stripes(stripes, tmp_path, [("MI", "train"), ("CC", "train")] * 40)
    card = finetune(stripes, recipe="quick", start="parent").card
    validation = [
        s.id for s in stripes.scans.all() if s.split == "train" and not card.seen.was_trained_on(s)
    ]
    assert len(validation) == sum(card.validation_labels.values()) >= 10
    assert min(validation) > 9


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "kind", "optimiser"), [("ctl", "lbp", "sgd"), ("outpainting", "grey", "adam")]
)
def test_fine_tuning_takes_over_the_encoder_its_input_and_its_scaling(
    stripes, method, kind, optimiser
):
    parent = pretrain(stripes, method, recipe="paper", backbone="resnet10t", **TINY)
    child = finetune(stripes, start=parent.name, recipe="quick")
    assert (child.card.input_kind, child.card.scaling) == (kind, "min-max")
    assert child.card.input_size == 64
    before, after = load_file(parent.weights), load_file(child.weights)
    encoder = [name for name in after if name.startswith("encoder.")]
    assert len(encoder) > 50
    assert all(torch.equal(before[name], after[name]) for name in encoder)
    assert octcadx.evaluate(stripes)["patch"]["count"] == 4

    card = finetune(stripes, start=parent.name, recipe="paper", epochs=1).card
    assert (card.settings["optimiser"], card.parent) == (optimiser, parent.name)
    with pytest.raises(UserError, match=r"backbone of the model .* is resnet10t"):
        finetune(stripes, start=parent.name, backbone="resnet18")


@pytest.mark.slow
@pytest.mark.parametrize("damage", ["missing", "extra", "reshaped", "renamed"])
def test_a_tensor_left_unloaded_fails_the_run(stripes, damage):
    parent = pretrain(stripes, "rotation", **TINY)
    tensors, name = load_file(parent.weights), "encoder.layer2.0.bn1.running_var"
    tensors = {
        "missing": {key: one for key, one in tensors.items() if key != name},
        "extra": tensors | {"encoder.more": torch.ones(1)},
        "reshaped": tensors | {name: torch.ones(3)},
        "renamed": {f"module.{key}": one for key, one in tensors.items()},
    }[damage]
    save_file({key: one.clone() for key, one in tensors.items()}, parent.weights.with_suffix(""))
    shutil.move(parent.weights.with_suffix(""), parent.weights)
    checksum = checksum_of({key: one.numpy() for key, one in tensors.items()})
    unchecked = parent.card.model_copy(update={"checksum": checksum, "layout": None})  # format 4
    (parent.folder / "card.json").write_text(unchecked.model_dump_json(), "utf-8")
    with pytest.raises(
        UserError, match=r"tensors are missing or do not fit|does not match its weights"
    ):
        finetune(stripes, start=parent.name)


@pytest.mark.slow
def test_an_attention_model_scores_a_volume_with_a_cam(stripes, scans_of):
    settings = {"backbone": "vit_tiny_patch16_224", "start": "random"}
    parent = pretrain(stripes, "outpainting", **settings, **TINY)
    model = finetune(stripes, start=parent.name, epochs=1)
    (result,) = octcadx.score(stripes, scans_of("MI")[0])
    cam = stripes.models.prediction(model, octcadx.read_volume(result.path).digest).cam
    assert (result.risk.shape, cam.shape) == ((3, 7), (3, 5, 4, 8))
    assert np.isfinite(result.risk).all()
    assert cam[:, 4].std() > 0


@pytest.mark.slow
def test_pretrained_weights_for_another_backbone_are_refused(stripes):
    with pytest.raises(UserError, match="not the weights of resnet34"):
        finetune(stripes, backbone="resnet34", weights=find_weights("resnet18", None))


@pytest.mark.slow
@pytest.mark.parametrize("device", DEVICES)
def test_a_3d_encoder_classifies_volumes_by_what_no_single_frame_shows(study, tmp_path, device):
    """In HSIL the tissue's texture changes from frame to frame; in MI it stays."""
    lines = ["path,patient,label,split"]
    for n in range(16):
        rng = np.random.default_rng(n)
        blobs = rng.integers(0, 2, (4 if n % 2 else 1, 6, 8)).repeat(8, axis=1).repeat(8, axis=2)
        frames = np.zeros((4, 64, 64))
        frames[:, 16:] = 120 + 60 * blobs + rng.normal(0, 12, (4, 48, 64))
        write_scan(tmp_path / f"{n}.tif", pixels=frames.astype(np.uint8))
        lines.append(f"{n}.tif,p{n},{('MI', 'HSIL')[n % 2]},{'train' if n < 10 else 'test'}")
    octcadx.import_table(study, write_table(tmp_path, *lines))
    pretrain(study, "outpainting", dimensions=3, mask="central", name="3d", device=device, **TINY)
    model = finetune(study, start="3d", epochs=20, device=device)
    assert (model.card.task, model.card.fitted_labels) == ("volumes", {"MI": 5, "HSIL": 5})
    report = octcadx.evaluate(study)
    assert (report["volume"]["two_way_accuracy"], report["patch"]["count"]) == (1, 0)


@pytest.mark.slow
def test_from_the_command_line(stripes):
    folder, tiny = stripes.folder, ("--epochs", 1)
    parent = document("pretrain", folder, "--method", "ctl", "--name", "a", "--size", 64, *tiny)
    child = document("finetune", folder, "--from", "a", *tiny)
    assert (parent["task"], parent["active"]) == ("ctl", False)
    assert (child["parent"], child["active"]) == ("a", True)
    assert child["input_kind"] == parent["input_kind"]
    assert [run["state"] for run in document("runs", folder)] == ["finished"] * 2
