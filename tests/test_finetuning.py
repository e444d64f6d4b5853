"""Fine-tuning: the recipes, the schedules, and the options that are refused."""

import socket

import pytest

import octcadx
from devices import DEVICES
from octcadx import UserError, finetune
from octcadx.learning.recipes import default, paper
from octcadx.learning.trainer.schedule import Schedule
from support import add_stripes, command


@pytest.mark.slow
@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("recipe", ["quick", "default"])
def test_each_recipe_learns(stripes, recipe, device):
    steps = []
    model = finetune(stripes, steps.append, recipe=recipe, epochs=20, size=96, device=device)
    losses = [step.loss for step in steps if step.loss is not None]
    assert losses[-1] < losses[0] / 2
    assert octcadx.evaluate(stripes)["patch"]["accuracy"] == 1
    assert (model.card.classes, model.card.crop_first) == (("MI", "CC"), True)
    assert "The model cannot recognise EP, CY, HSIL." in model.card.summary
    assert "Patient-" not in (model.folder / "card.json").read_text()


@pytest.mark.slow
@pytest.mark.parametrize("device", DEVICES)
def test_the_seed_fixes_the_weights_and_only_the_first_model_is_active(stripes, device):
    models = [finetune(stripes, epochs=2, size=64, seed=seed, device=device) for seed in (1, 1, 2)]
    first, same, other = (model.weights.read_bytes() for model in models)
    assert first == same
    assert first != other
    assert [model.active for model in stripes.models.all()] == [True, False, False]


@pytest.mark.slow
def test_labels_without_a_high_risk_class_are_refused(stripes):
    for label in stripes.labels.all()[:5]:
        if label.answer == "CC":
            stripes.labels.assign(label.scan, [label.window], "unsure")
    with pytest.raises(UserError, match=r"high-risk class \(HSIL, CC\)"):
        finetune(stripes)


@pytest.mark.slow
def test_a_missing_scan_is_skipped_and_named(stripes, tmp_path):
    (tmp_path / "0.png").unlink()
    model = finetune(stripes, recipe="quick")
    assert model.card.fitted_labels == {"MI": 2, "CC": 2}
    assert "0.png: there is no such file" in stripes.runs.get(model.id).message


@pytest.mark.slow
def test_a_models_name_is_plain_text_and_unique(stripes):
    name = "../[red]模型: a/b"
    assert finetune(stripes, recipe="quick", name=name).folder.parent == stripes.folder / "models"
    assert name in command("models", stripes.folder).stdout
    with pytest.raises(UserError, match="already a model"):
        finetune(stripes, name=name)


@pytest.mark.slow
def test_a_rare_class_is_learnt(patch_study, tmp_path):
    add_stripes(patch_study, tmp_path, [("MI", "train")] * 38 + [("CC", "train")] * 2)
    add_stripes(patch_study, tmp_path, [("MI", "test"), ("CC", "test")] * 4)
    finetune(patch_study, size=64, epochs=8)
    assert octcadx.evaluate(patch_study)["patch"]["confusion"][4] == [0, 0, 0, 0, 4]


@pytest.mark.parametrize(("learnable", "cycles"), [(True, 1), (False, 4)])
def test_the_default_recipe_goes_on_only_while_validation_has_errors(learnable, cycles):
    schedule = Schedule.for_recipe(default.PATCHES, tiles=420)
    first = schedule.end
    metrics = {"loss": 0.1, "accuracy": 0.98 if learnable else 0.85, "count": 57}
    assert schedule.update(first, metrics)
    assert schedule.end == cycles * first
    assert not schedule.update(schedule.end, metrics | {"loss": 0.2})
    assert (schedule.end, schedule.best) == (cycles * first, metrics)


def test_a_plateau_lowers_the_rate_and_then_stops_the_run():
    schedule, rates = Schedule.for_recipe(paper.OUTPAINTING, tiles=100), []
    while len(rates) < schedule.end:
        rates.append(schedule.rate(len(rates)))
        schedule.update(len(rates), {"loss": max(4 - len(rates), 1)})
    assert rates == [1] * 8 + [0.5] * 5 + [0.25] * 5


@pytest.mark.slow
def test_an_early_stop_keeps_the_best_weights(patch_study, tmp_path):
    add_stripes(patch_study, tmp_path, [("MI", "train")] * 9)
    steps, settings = [], {"recipe": "paper", "size": 64, "backbone": "resnet10t_short"}
    model = octcadx.pretrain(patch_study, "rotation", steps.append, **settings)
    validation_losses = [step.validation_loss for step in steps if step.validation_loss is not None]
    best = validation_losses.index(min(validation_losses)) + 1
    assert model.card.epochs == len(validation_losses) == best + 15
    stopped_there = octcadx.pretrain(patch_study, "rotation", epochs=best, **settings)
    assert model.weights.read_bytes() == stopped_there.weights.read_bytes()


@pytest.mark.slow
@pytest.mark.parametrize("device", DEVICES)
def test_mixed_precision_starts_from_the_loss_of_full_precision(stripes, device):
    def losses(precision):
        steps, settings = [], {"size": 64, "epochs": 2, "device": device}
        octcadx.pretrain(stripes, "ctl", steps.append, precision=precision, **settings)
        return [step.loss for step in steps if step.loss is not None]

    mixed, full = losses("mixed"), losses("full")
    assert mixed != full
    assert mixed[0] == pytest.approx(full[0], rel=0.05)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"backbone": "resnet19"}, "'resnet19' is not a known backbone"),
        ({"backbone": "hf-hub:someone/something"}, "is not a known backbone"),
        ({"start": "nobody"}, "no model is named 'nobody'"),
        ({"task": "volumes"}, "pathology of a low-risk class"),
        ({"task": "segmentation"}, "paint or import"),
        ({"task": "patches", "dimensions": 3}, "classifies volumes, not patches"),
        (
            {"backbone": "inception_v3", "start": "random", "size": 64},
            "does not accept an input size of 64",
        ),
        ({"recipe": "quick", "input_kind": "grey+lbp"}, "cannot use grey"),
        ({"size": 100}, "multiple of 32"),
        ({"name": "random"}, "choose another name for the run"),
        ({"learning_rate": 1e30, "size": 64}, "diverged"),
    ],
)
def test_what_cannot_be_trained_is_refused_with_its_cause(stripes, options, cause):
    with pytest.raises(UserError, match=cause):
        finetune(stripes, **options)
    assert stripes.models.all() == []


@pytest.mark.slow
def test_a_batch_of_one_tile_does_not_crash_batch_norm(stripes):
    settings = {"backbone": "resnest14d", "start": "random", "size": 64, "epochs": 1}
    assert finetune(stripes, memory=0.001, **settings).card.fitted_tiles == 5


@pytest.mark.slow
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
