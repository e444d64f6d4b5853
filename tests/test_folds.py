"""Models that learn from every label, and are still validated on patients that were held out."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import octcadx
from devices import DEVICES
from octcadx.learning.inference.scorer import Scorer
from octcadx.learning.networks.stored import ModelInMemory
from octcadx.splits.leakage import patient_groups
from octcadx.splits.out_of_fold import unbiased_scans
from octcadx.splits.training_set import TrainingTarget
from octcadx.splits.validation import validation_folds
from support import add_stripes, document, write_table

PAIR = [("MI", "train"), ("CC", "train")]
SMALL = {"size": 64, "backbone": "resnet18_short"}


class FakeScan(int):
    id = property(int)


@given(st.lists(st.tuples(st.integers(0, 11), st.sampled_from("AAABBC")), min_size=1, max_size=40))
def test_folds_keep_patients_whole_and_leave_each_network_every_class(scans):
    labelled = {FakeScan(n): [TrainingTarget(name)] for n, (_, name) in enumerate(scans)}
    groups = {n: str(patient) for n, (patient, _) in enumerate(scans)}
    folds = validation_folds(labelled, groups, 5, parent_groups={"0"})
    held_out = Counter(group for fold in folds for group in fold)
    assert set(held_out.values()) <= {1}
    assert "0" not in held_out
    for fold in folds:
        assert {x for p, x in scans if str(p) not in fold} == {x for _, x in scans}


@pytest.mark.slow
def test_the_default_recipe_learns_every_label_and_can_still_be_tuned(patch_study, tmp_path):
    study = add_stripes(patch_study, tmp_path, PAIR * 40)
    model = octcadx.finetune(study, epochs=3, size=64)
    assert model.card.fitted_labels == {"MI": 40, "CC": 40}
    assert all(map(model.card.seen.was_trained_on, study.scans.all()))
    assert model.card.validation_labels == {"MI": 5, "CC": 5}
    assert octcadx.compare_models(study).patients == 10
    assert octcadx.tune(study, 1).metrics["cross"]["count"] == 10

    held_out = next(s for s in study.scans.all() if s.digest in model.read_out_of_fold())
    (result,) = octcadx.score(study, [held_out.path])
    before = model.read_out_of_fold()[held_out.digest].prediction.probability_of([4])
    assert result.risk != pytest.approx(before, abs=1e-5)  # the last stage has changed the network

    # A patient who turns out to be one that was trained on no longer validates.
    other = next(s for s in study.scans.all() if s.digest not in model.read_out_of_fold())
    study.scans.correct(held_out.id, other.patient, None)
    assert held_out not in unbiased_scans(study, model, patient_groups(study))


@pytest.mark.slow
@pytest.mark.parametrize("device", DEVICES)
def test_the_accurate_recipe_votes_and_validates_each_patient_by_a_network_that_left_it_out(
    patch_study, tmp_path, device
):
    study = add_stripes(patch_study, tmp_path, PAIR * 10 + [("MI", "test"), ("CC", "test")])
    model = octcadx.finetune(study, recipe="accurate", epochs=6, device=device, **SMALL)
    card, weights, stored = model.card, model.read_weights(), model.read_out_of_fold()
    assert (card.members, card.validation["count"], card.lesions["CC"].total) == (5, 20, 10)
    assert sorted(Counter(one.fold for one in stored.values()).values()) == [4] * 5
    assert document("tune", study.folder, "--sensitivity", 1)["tuning"]["cross"]["count"] == 20
    assert octcadx.evaluate(study)["patch"]["accuracy"] == 1

    scan = study.scans.all()[0]
    volume, cams = study.scans.read(scan), []
    for prefix in ("", "member1.", "member2.", "member3.", "member4."):
        own = {
            name.removeprefix(prefix): w for name, w in weights.items() if name.startswith(prefix)
        }
        member = ModelInMemory(
            tmp_path, card.model_copy(update={"members": 1, "layout": None}), own
        )
        cams.append(Scorer(member, card.classes).predict(volume, study.settings.grid(volume)))
    whole = Scorer(model, card.classes).predict(volume, study.settings.grid(volume))
    assert whole.cam == pytest.approx(np.mean([one.cam for one in cams], axis=0), abs=0.05)
    fold, prediction = stored[scan.digest]
    assert prediction.probability_of([4]) == pytest.approx(cams[fold].probability_of([1]), abs=1e-3)

    octcadx.export_model(study, file := tmp_path / "accurate.octmodel")
    assert octcadx.load_model(file).predict(volume).risk == pytest.approx(whole.probability_of([1]))


@pytest.mark.slow
def test_a_run_that_stops_in_a_later_stage_does_not_repeat_the_earlier_ones(patch_study, tmp_path):
    study = add_stripes(patch_study, tmp_path, PAIR * 5)
    options, steps = {"recipe": "accurate", "epochs": 1, **SMALL}, []
    unbroken = octcadx.finetune(study, **options)

    def stop(step):
        if step.loss is not None and step.done == 4:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        octcadx.finetune(study, stop, name="broken", **options)
    resumed = octcadx.resume(study, "broken", steps.append)
    assert [(step.done, step.total) for step in steps if step.loss is not None] == [(4, 5), (5, 5)]
    assert resumed.weights.read_bytes() == unbroken.weights.read_bytes()
    assert resumed.card.temperature == unbroken.card.temperature
    assert not list(study.runs.get(resumed.id).folder.glob("checkpoint*"))


@pytest.mark.slow
def test_patches_like_those_labelled_unusable_are_unread(stripes, tmp_path):
    for n in range(7):
        rng = np.random.default_rng(n)
        blocks = rng.integers(30, 220, (6, 6)).repeat(16, 0).repeat(16, 1) + rng.normal(
            0, 9, (96, 96)
        )
        Image.fromarray(blocks.astype(np.uint8)).save(tmp_path / f"blocks{n}.png")
    rows = [f"blocks{n}.png,B{n},unusable,train" for n in range(6)]
    octcadx.import_table(stripes, write_table(tmp_path, "path,patient,label,split", *rows))
    card = octcadx.finetune(stripes, epochs=25, size=64).card
    assert (card.classes, card.detects_unusable) == (("MI", "CC"), True)
    unusable, lesion = octcadx.score(stripes, [tmp_path / "blocks6.png", tmp_path / "7.png"])
    assert (unusable.verdict, lesion.risk.item() > 0.5) == ("inadequate", True)
