"""Operating points: thresholds, the trained voter, and the patient rule."""

import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import octcadx
from octcadx.diagnosis.prediction import Prediction
from octcadx.diagnosis.vote import cross_level
from octcadx.evaluation.tuning import threshold_for_sensitivity
from planted import plant
from support import document, write_scan, write_table

RISKS = st.sampled_from([np.nan, 0.1, 0.3, 0.5, 0.7, 0.9])


@given(
    arrays(float, st.tuples(*[st.integers(1, 4)] * 2), elements=RISKS),
    st.integers(0, 4),
    st.booleans(),
)
def test_a_volumes_score_is_the_highest_threshold_that_gives_a_cross(risk, arms, wrap):
    levels = [x / 10 for x in (1, 3, 5, 7, 9)]
    crossed = [x for x in levels if octcadx.cross_vote(risk, x, arms=arms, wrap=wrap).crosses]
    assert cross_level(risk, arms, wrap) == max(crossed, default=0)


@given(st.integers(0, 999), st.sampled_from([0.5, 0.8, 0.95, 1]))
def test_the_threshold_finds_enough_and_no_other_does_better(seed, wanted):
    rng = np.random.default_rng(seed)
    scores, high = rng.uniform(0.1, 1, 40).round(1), np.arange(40) < 20
    cut = threshold_for_sensitivity(wanted, scores, high)
    assert (scores[high] >= cut).mean() >= wanted
    rates = [((scores[~high] >= x).sum(), -(scores[high] >= x).mean()) for x in (cut, *scores)]
    assert rates[0] == min(rate for rate in rates if -rate[1] >= wanted)


@pytest.fixture
def clinic(trained, tmp_path):
    """New patients with planted heat matrices. Each ill patient has two lesions at a risk of 0.6,
    which the default threshold misses. Two healthy patients have one false alarm."""
    rows, risks = ["path,patient,label,split,clock"], {}
    for n in range(24):
        patient, ill, split = n // 2, n // 2 % 2, "train" if n < 16 else "test"
        write_scan(tmp_path / f"{n}.tif", n)
        rows.append(f"{n}.tif,new {patient},{'HSIL' if ill else 'MI'},{split},{n % 2 + 1}")
        risks[f"{n}.tif"] = 0.6 + n / 1000 if ill else 0.7 if n in (0, 16) else 0.1
    with trained.database.transaction() as sql:
        sql.execute("DELETE FROM pathology")
    octcadx.import_table(trained, write_table(tmp_path, *rows))
    for scan in trained.scans.all()[25:]:
        risk = risks[scan.path.name]
        shares = np.tile(np.float32([1 - risk, 0, 0, risk, 0]), (2, 1, 1))
        planted = Prediction(shares, np.zeros((2, 5, 1, 1), "f2"), np.zeros(2, bool))
        trained.models.store(trained.models.get(), scan.digest, planted)
    return trained


def test_tuning_finds_the_threshold_and_patient_rule_and_the_clinic_then_uses_them(clinic):
    assert octcadx.evaluate(clinic)["volume"]["sensitivity"] == 0
    tuned = document("tune", clinic.folder, "--sensitivity", 1, "--name", "tuned")
    rule = tuned["rule"]
    assert (rule["threshold"], rule["volumes_needed"]) == (pytest.approx(0.351), 2)
    assert (tuned["active"], tuned["tuning"]["cross"]["count"]) == (False, 16)

    report = octcadx.evaluate(clinic, "tuned")
    assert (report["volume"]["sensitivity"], report["volume"]["specificity"]) == (1, 0.75)
    assert (report["patient"]["sensitivity"], report["patient"]["specificity"]) == (1, 1)
    assert report["voters"]["trained"]["count"] == report["voters"]["cross"]["count"] == 8
    clinic.models.activate("tuned")
    octcadx.score_exams(clinic, [octcadx.find_exam(clinic, f"new {n}") for n in (8, 9)])
    results = {line.patient: line.result for line in octcadx.worklist(clinic, "new").lines}
    assert (results["new 8"], results["new 9"]) == ("review", "high-risk")


def test_a_tuned_model_is_refused_on_the_patients_it_was_tuned_on(clinic, study, tmp_path):
    tuned = octcadx.tune(clinic, 0.9, voter="trained").model
    assert octcadx.evaluate(clinic, tuned.name)["volume"]["sensitivity"] == 1
    octcadx.export_model(clinic, tmp_path / "tuned.octmodel", tuned.name)
    octcadx.import_table(
        study, write_table(tmp_path, "path,patient,label,split", "3.tif,x,MI,test")
    )
    with pytest.raises(octcadx.UserError, match="has seen"):
        octcadx.evaluate(study, octcadx.import_model(study, tmp_path / "tuned.octmodel").name)


def test_tuning_counts_the_lesions_anew_if_it_has_some_of_each_class(clinic):
    first = clinic.models.get().card.lesions
    assert octcadx.tune(clinic, 1, name="no cancer").model.card.lesions == first
    for clock in (1, 2):
        octcadx.enter_pathology(clinic, octcadx.find_exam(clinic, "new 1"), clock, "CC")
    counted = octcadx.tune(clinic, 1).model.card.lesions
    assert {name: (x.found, x.total) for name, x in counted.items()} == {
        "HSIL": (6, 6),
        "CC": (2, 2),
    }


def test_tuning_refuses_too_few_patients(clinic):
    with clinic.database.transaction() as sql:
        sql.execute("DELETE FROM pathology WHERE scan < 36")
    with pytest.raises(octcadx.UserError, match="has 2 high-risk and 1 low-risk"):
        octcadx.tune(clinic, 0.9)


def test_tuning_in_the_window_finishes_in_its_own_study_when_another_opens(app, clinic, tmp_path):
    other = octcadx.Study(shutil.copytree(clinic.folder, tmp_path / "other"))
    for scan in other.scans.all()[25:]:
        plant(other, scan.path, "high-risk")
    app.session.switch_to(clinic)
    app.workspace.models.tune(clinic.models.get(), 1, "cross")
    app.session.switch_to(other)
    app.wait(lambda: "Created the model 'first-sens100'" in app.message)
    assert clinic.models.get("first-sens100").card.rule.threshold == pytest.approx(0.351)
    assert len(other.models.all()) == 1


def test_a_tuned_model_whose_card_is_damaged_gives_no_verdict_in_the_window(window, clinic):
    tuned, scan = octcadx.tune(clinic, 1).model, clinic.scans.all()[27]
    clinic.models.activate(tuned.name)
    card = (file := tuned.folder / "card.json").read_bytes()
    file.write_text("{")
    window.open(clinic.folder)
    window.open(scan.path)
    window.wait(lambda: "card.json" in window.page.banner.detail.text())
    assert (window.view.result, "risk" in window.headline) == (None, False)
    file.write_bytes(card)
    window.click(window.page.banner.retry)
    window.wait(lambda: "High-risk" in window.headline)
