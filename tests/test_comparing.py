"""Models are compared on patients whom none of them was trained on."""

import numpy as np
import pytest

import octcadx
from support import add_stripes, command

QUICK = {"recipe": "quick", "size": 64}


@pytest.mark.slow
def test_a_later_models_validation_patients_also_measure_the_first_model(patch_study, tmp_path):
    pair = [("MI", "train"), ("CC", "train")]
    study = add_stripes(patch_study, tmp_path, pair * 10 + [("CC", "test")])
    for label in study.labels.all()[:20]:  # the first model learns swapped labels
        study.labels.assign(label.scan, [label.window], "CC" if label.answer == "MI" else "MI")
    first = octcadx.finetune(study, name="wrong", **QUICK)
    assert "trained on all the labelled patients" in octcadx.compare_models(study).left_out["wrong"]
    for _ in range(20):
        study.labels.undo()
    add_stripes(study, tmp_path, pair * 40)
    second = octcadx.finetune(study, name="right", **QUICK)

    result = octcadx.compare_models(study)
    validation = [
        s
        for s in study.scans.all()
        if s.split == "train" and not second.card.seen.was_trained_on(s)
    ]
    assert not any(map(first.card.seen.was_trained_on, validation))
    assert result.patients == result.labels == len(validation) == 12
    assert (result.figures["wrong"]["accuracy"], result.figures["right"]["accuracy"]) == (0, 1)
    lines = command("models", study.folder, "--compare").stdout.splitlines()
    assert " ".join(lines[2].split()) == "wrong ImageNet (80c49dee) 20 0.0% 0.0% 0.0% active"

    first.weights.write_bytes(b"damaged")
    with study.database.transaction() as sql:
        sql.execute("DELETE FROM predictions WHERE model = ?", (first.id,))
    result = octcadx.compare_models(study)
    assert "damaged" in result.left_out["wrong"]
    assert np.sum(result.figures["right"]["confusion"]) == 12
