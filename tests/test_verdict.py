"""`low-risk` needs a complete volume, read by a model that has shown that it finds lesions."""

import numpy as np
import pytest

import octcadx
from octcadx import UserError
from octcadx.clinic import exam_text
from octcadx.diagnosis.frame_counts import usual_frames
from octcadx.diagnosis.qualification import LesionCount
from octcadx.operations.score import StudyScorer
from planted import plant, plant_model
from support import device_name, rows_of, write_scan, write_table


def lesions(**counts):
    return {"lesions": {name: LesionCount(found=a, total=b) for name, (a, b) in counts.items()}}


def format_4(accuracy):
    labels = {"MI": 160, "HSIL": 20, "CC": 20}
    return {"lesions": None, "validation_labels": labels, "validation_accuracy": accuracy}


@pytest.mark.parametrize(
    ("card", "reason"),
    [
        (lesions(HSIL=(4, 5), CC=(4, 5)), None),
        ({"classes": ("MI", "CC")}, "has not learnt to recognise HSIL"),
        (lesions(), "checked on too few patients with HSIL, CC"),
        (lesions(HSIL=(2, 2), CC=(2, 2)), "checked on too few patients with HSIL, CC"),
        (lesions(HSIL=(9, 9), CC=(0, 0)), "checked on too few patients with CC"),
        (lesions(HSIL=(7, 10), CC=(8, 10)), "found only 15 of 20 cases of HSIL, CC"),
        (lesions(HSIL=(90, 90), CC=(2, 4)), "found only 2 of 4 cases of CC"),
        (format_4(0.97), None),
        (format_4(0.9), "checked on too few patients"),
        (format_4(None), "checked on too few patients"),
    ],
)
def test_only_a_model_that_found_its_validation_lesions_says_low_risk(
    study, tmp_path, card, reason
):
    plant_model(study, **card)
    files = [write_scan(tmp_path / f"{n}.tif", n) for n in range(2)]
    for file, verdict in zip(files, ("low-risk", "high-risk"), strict=True):
        plant(study, file, verdict)
    clear, lesion = octcadx.score(study, files)
    assert (clear.verdict, lesion.verdict) == ("review" if reason else "low-risk", "high-risk")
    assert reason in clear.reason if reason else clear.reason is None


@pytest.mark.slow
def test_doubt_about_the_model_names_no_biopsy_site(device):
    plant_model(device.study, **lesions())
    device.write_visit()
    (row,) = device.deliver()
    exam = octcadx.read_exam(device.study, row.exam).draft
    assert (exam.result, exam.assessment.sites) == ("review", ())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kept", "reason"),
    [
        ({"MI": 6, "CC": 6}, "has not learnt to recognise HSIL"),
        ({"MI": 6, "HSIL": 6}, "has not learnt to recognise CC"),
        ({"MI": 3, "HSIL": 1, "CC": 1}, "checked on too few patients"),
    ],
)
def test_a_model_trained_on_too_little_clears_no_one(
    study, cohort, scans_of, tmp_path, kept, reason
):
    octcadx.import_table(study, cohort / "table.csv")
    trained_on = {scan.path for scan in study.scans.all() if scan.split == "train"}
    rows = [row for row in rows_of(cohort / "patches.csv") if cohort / row["path"] in trained_on]
    chosen = [[row for row in rows if row["label"] == name][:n] for name, n in kept.items()]
    lines = [
        f"{cohort / r['path']},{r['frame']},{r['patch']},{r['label']}" for x in chosen for r in x
    ]
    octcadx.import_patch_labels(study, write_table(tmp_path, "path,frame,patch,label", *lines))
    octcadx.finetune(study, recipe="quick")
    scores = octcadx.score(study, [cohort / chosen[0][0]["path"], scans_of("HSIL")[0]])
    assert "low-risk" not in {score.verdict for score in scores}
    assert reason in scores[0].reason


def test_a_card_counts_the_validation_lesions_that_scoring_finds(trained):
    model, counted = trained.models.get(), {"HSIL": [], "CC": []}
    scorer, scans = StudyScorer(trained, model), {scan.id: scan for scan in trained.scans.all()}
    for label in trained.labels.all():
        scan = scans[label.scan]
        if (
            label.answer in counted
            and scan.split == "train"
            and not model.card.seen.was_trained_on(scan)
        ):
            known = trained.models.prediction(model, scan.digest)
            risk = (known or scorer.predict(trained.scans.read(scan))).probability_of([3, 4])
            counted[label.answer].append(risk[trained.settings.cell_of(label.window)] >= 0.5)
    assert (
        model.card.lesions
        == lesions(**{k: (sum(v), len(v)) for k, v in counted.items()})["lesions"]
    )


def test_a_frozen_random_network_for_volumes_is_refused(trained):
    with pytest.raises(UserError, match="random weights"):
        octcadx.finetune(trained, task="volumes", recipe="quick")
    assert len(trained.runs.all()) == 1


@pytest.mark.parametrize(
    ("counts", "usual"), [([], 1), ([1, 1, 10], 1), ([10, 1, 10], 10), ([19, 25, 49, 61], 25)]
)
def test_the_usual_count_of_frames(counts, usual):
    assert usual_frames(counts) == usual


@pytest.mark.slow
@pytest.mark.parametrize("clock", [1, 12])
@pytest.mark.parametrize("frames", [1, 9])
def test_a_volume_that_lacks_frames_is_inadequate_wherever_it_is_shown(device, clock, frames):
    for n in range(1, 13):
        device.write(n, frames=frames if n == clock else 10)
        (row,) = device.deliver()
    short = device.folder / device_name("P", clock)
    exam = octcadx.read_exam(device.study, row.exam).draft
    assert (row.result, row.complete) == ("incomplete", False)
    assert exam.assessment.clocks_with("inadequate") == [clock]
    (score,) = octcadx.score(device.study, short)
    assert (score.verdict, score.reason) == (
        "inadequate",
        exam_text.volume_remarks(exam.findings[0]),
    )
    assert f"the scan has {frames}, but this device or model needs 10" in score.reason
    octcadx.enter_pathology(device.study, row.exam, clock, "HSIL")
    with device.study.database.transaction() as sql:
        sql.execute("UPDATE patients SET split = 'test'")
    assert octcadx.evaluate(device.study)["volume"]["inadequate"] == 1


@pytest.mark.slow
def test_a_whole_exam_of_short_volumes_is_compared_with_the_devices_earlier_ones(device):
    device.write_visit(frames=10)
    device.deliver()
    device.write_visit({3: "high-risk"}, frames=1, patient="Q")
    exam = octcadx.read_exam(device.study, device.deliver()[0].exam).draft
    assert (exam.result, len(exam.assessment.clocks_with("inadequate"))) == ("high-risk", 11)


@pytest.mark.slow
def test_short_volumes_become_whole_only_by_a_signed_overrule(device):
    def result_of(patient, frames):
        device.write_visit(frames=frames, patient=patient)
        return next(row.result for row in device.deliver() if row.patient == patient)

    assert result_of("A", 10) == "low-risk"
    assert [result_of(patient, 5) for patient in "BCDEFG"] == ["incomplete"] * 6
    exam = octcadx.find_exam(device.study, "G")
    octcadx.overrule(device.study, exam, "low-risk", "The new probe takes five frames")
    octcadx.sign(device.study, exam, "Signer", "Clear.")
    assert result_of("H", 5) == "low-risk"


@pytest.mark.slow
@pytest.mark.parametrize(("trained_on", "result"), [(1, "low-risk"), (10, "incomplete")])
def test_single_frames_are_whole_only_for_a_model_of_single_frames(device, trained_on, result):
    plant_model(device.study, frames=trained_on)
    device.write_visit(frames=1)
    assert [row.result for row in device.deliver()] == [result]


@pytest.mark.parametrize(
    ("glaring", "verdict", "reason"),
    [
        ([4, 5], "inadequate", "14 of 70 patches could not be read, in frames 4, 5."),
        ([4], "low-risk", "7 of 70 patches could not be read, in frame 4."),
    ],
)
def test_a_verdict_says_what_was_not_read_and_a_gap_hides_no_lesion(
    trained, scans_of, tmp_path, glaring, verdict, reason
):
    frames = octcadx.read_volume(scans_of("MI")[0]).frames[np.arange(10) % 3]
    lesion = octcadx.read_volume(scans_of("CC")[0]).frames[: len(glaring)]
    frames[glaring] = (lesion * np.uint16(4)).clip(0, 255)
    (score,) = octcadx.score(trained, write_scan(tmp_path / "glare.tif", pixels=frames))
    assert score.verdict == verdict
    assert score.reason == f"Glare has saturated the image. {reason}"


def test_a_stored_result_gives_no_verdict_once_its_models_card_is_damaged(study, tmp_path):
    model, file = plant_model(study), write_scan(tmp_path / "scan.tif")
    plant(study, file, "low-risk")
    assert octcadx.score(study, file)[0].verdict == "low-risk"
    (model.folder / "card.json").write_text("{")
    with pytest.raises(UserError, match=r"card\.json: this model file is missing or damaged"):
        octcadx.score(study, file)
