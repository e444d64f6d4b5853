"""Exams, decisions, signatures, reports and pathology, through the API and the commands."""

import csv
import os
import shutil
from datetime import date, datetime

import pytest

import octcadx
from octcadx import UserError
from octcadx.clinic import decisions
from octcadx.clinic.pathology import diagnosis_named
from octcadx.clinic.report.export import new_report_path
from support import command, device_name, document, pdf_pages, write_scan, write_table


def add(study, folder, patient, clock, when="2027-01-04 10:00", pixels=None):
    """A new scan, whose file was written then."""
    seed = len(study.scans.all())
    path = write_scan(folder / str(seed) / device_name(patient, clock), seed, pixels=pixels)
    os.utime(path, (datetime.fromisoformat(when).timestamp(),) * 2)
    return study.scans.get(octcadx.import_scans(study, path).scans[0])


def judge(study, scan, verdict):
    octcadx.overrule(study, scan.exam, verdict, "by eye", scan.id)


def listed(study, *filters, **named):
    return [(x.patient, x.result) for x in octcadx.worklist(study, *filters, **named).lines]


@pytest.fixture
def visit(trained, scans_of, tmp_path):
    """A scored exam: benign at 2 o'clock, and a lesion at 3."""
    for clock, tissue in ((2, "MI"), (3, "CC")):
        pixels = octcadx.read_volume(scans_of(tissue)[0]).frames[::-1]
        scan = add(trained, tmp_path, "V1", clock, pixels=pixels)
    assert octcadx.score_exams(trained, [scan.exam]) == []
    return scan.exam


def test_scans_are_filed_by_patient_and_day_but_midnight_cuts_no_visit(study, tmp_path):
    times = "2027-01-04 23:55", "2027-01-05 00:05", "2027-03-01 09:00"
    first, second, later = (add(study, tmp_path, "P1", 1, when) for when in times)
    other = add(study, tmp_path, "p2", 1, times[0])
    assert first.exam == second.exam not in (later.exam, other.exam)
    assert (second.day, later.day) == ("2027-01-04", "2027-03-01")
    with pytest.raises(UserError, match="examined on 2027-01-04, 2027-03-01"):
        octcadx.find_exam(study, "p1")
    assert octcadx.find_exam(study, "p1", date(2027, 3, 1)) == later.exam
    octcadx.import_table(
        study, write_table(tmp_path, "path,patient,date", f"{second.path},,1 March 2027")
    )
    assert study.scans.get(second.id).exam == later.exam


def test_the_worklist_has_the_worst_first_and_follows_each_change(study, tmp_path):
    scans = {name: add(study, tmp_path, name, 1) for name in ("A%", "B", "C")}
    judge(study, scans["B"], "high-risk")
    judge(study, scans["A%"], "review")
    assert listed(study) == [("B", "high-risk"), ("A%", "review"), ("C", "incomplete")]
    assert listed(study, "%") == listed(study, "a") == [("A%", "review")]
    assert listed(study, state="new") == [("C", "incomplete")]
    octcadx.sign(study, scans["B"].exam, "Signer", "Biopsy.")
    assert listed(study)[-1] == ("B", "high-risk")
    assert (octcadx.worklist(study, limit=1).total, listed(study, day=date(2027, 1, 5))) == (3, [])

    decisions.conclude(study, scans["A%"].exam, "Her draft")
    study.scans.correct(scans["A%"].id, "C", 2)
    assert listed(study) == [("C", "review"), ("B", "high-risk")]
    assert octcadx.read_exam(study, scans["C"].exam).draft.conclusion == "Her draft"


def test_her_result_for_the_patient_gives_way_only_to_a_worse_volume_and_says_so(study, tmp_path):
    first = add(study, tmp_path, "P", 1)
    judge(study, first, "review")
    octcadx.overrule(study, first.exam, "high-risk", "Acetowhite")
    judge(study, first, "low-risk")
    judge(study, add(study, tmp_path, "P", 2), "review")
    assert listed(study) == [("P", "high-risk")]
    octcadx.overrule(study, first.exam, "low-risk", "Colposcopy is normal")
    judge(study, add(study, tmp_path, "P", 3), "low-risk")
    assert listed(study) == [("P", "low-risk")]
    judge(study, add(study, tmp_path, "P", 4), "high-risk")
    exam = octcadx.read_exam(study, first.exam).draft
    assert (exam.result, exam.lapsed.reason) == ("high-risk", "Colposcopy is normal")


def test_her_decisions_follow_a_corrected_exam_but_a_biopsy_stays_with_its_patient(study, tmp_path):
    scan = add(study, tmp_path, "A", 1)
    octcadx.overrule(study, scan.exam, "high-risk", "Acetowhite")
    octcadx.enter_pathology(study, scan.exam, 1, "CC")
    assert study.scans.correct(scan.id, "A", 1, date(2026, 1, 1)).pathology == "CC"
    assert study.scans.correct(scan.id, "B", 1).pathology is None
    assert (listed(study), listed(study, disputed=True)) == (
        [("B", "high-risk"), ("A", "incomplete")],
        [],
    )
    with pytest.raises(UserError, match="have been moved"):
        octcadx.sign(study, octcadx.find_exam(study, "A"), "Signer", "Nothing.")


def test_signing_refuses_what_is_unscored_nameless_or_not_what_she_saw(study, tmp_path):
    scan = add(study, tmp_path, "P", 1)
    with pytest.raises(UserError, match="not yet scored: 1"):
        octcadx.sign(study, scan.exam, "Signer", "Clear.")
    with pytest.raises(UserError, match="give a reason"):
        octcadx.overrule(study, scan.exam, "low-risk", " ", scan.id)
    judge(study, scan, "low-risk")
    seen = octcadx.read_exam(study, scan.exam).draft
    judge(study, add(study, tmp_path, "P", 2), "high-risk")
    with pytest.raises(UserError, match="changed meanwhile"):
        octcadx.sign(study, scan.exam, "Signer", "Clear. ", seen)
    record = octcadx.read_exam(study, scan.exam)
    assert (record.signed, record.draft.conclusion) == (None, "Clear. ")
    octcadx.import_scans(study, write_scan(tmp_path / "nameless.tif", 99))
    with pytest.raises(UserError, match="whose scan"):
        octcadx.sign(study, study.scans.all()[-1].exam, "Signer", "Clear.")


def test_nothing_changes_a_signed_report_and_an_amendment_is_a_new_version(
    trained, visit, tmp_path
):
    signed = octcadx.sign(trained, visit, "Signer", "Biopsy at 3.")
    assert (signed.result, [site.clock for site in signed.assessment.sites]) == ("high-risk", [3])
    octcadx.write_report(trained, visit, tmp_path / "before.pdf")

    octcadx.export_model(trained, tmp_path / "other.octmodel")
    trained.models.activate(octcadx.import_model(trained, tmp_path / "other.octmodel").name)
    lesion = trained.scans.of_exam(visit)[1]
    trained.labels.give(lesion.id, [trained.labels.all()[0].window], "MI")
    octcadx.enter_pathology(trained, visit, 3, "benign")
    shutil.rmtree(lesion.path.parent)
    octcadx.write_report(trained, visit, tmp_path / "after.pdf")
    assert (tmp_path / "after.pdf").read_bytes() == (tmp_path / "before.pdf").read_bytes()
    with pytest.raises(UserError, match="is signed"):
        judge(trained, lesion, "low-risk")

    trained.scans.correct(lesion.id, "V1", 4)
    top = octcadx.worklist(trained).lines[0]
    assert (top.exam, top.state, top.changed_since_signing) == (visit, "signed", True)
    assert octcadx.read_exam(trained, visit).in_hand == signed
    octcadx.amend(trained, visit, "Wrong position")
    second = octcadx.sign(trained, visit, "Signer", "Biopsy at 4.")
    assert (second.signature.version, second.model) == (2, signed.model)
    for version, words in ((1, "A later version replaces"), (2, "Amended: Wrong position")):
        octcadx.write_report(trained, visit, tmp_path / f"{version}.pdf", version=version)
        page, pictures = pdf_pages(tmp_path / f"{version}.pdf")
        assert words in page
        assert f"Biopsy at {version + 2}." in page
        assert ("could not be read" in pictures) == (version == 2)


def test_the_report_in_both_languages_keeps_her_text_as_text(trained, visit, tmp_path):
    lesion = trained.scans.of_exam(visit)[1]
    octcadx.overrule(trained, visit, "review", "<img src='x'/> & {0}", lesion.id)
    conclusion = "=1+1 <b>建议活检</b> \U0001f600\n" + "长 long\n" * 200
    octcadx.sign(trained, visit, "Łucja 王", conclusion[:1500])
    for language, expected in {
        "en": ("Cervical OCT report", "trained on synthetic scans", "For research use only"),
        "zh": ("宫颈 OCT 检查报告", "该模型用合成扫描训练", "仅供研究使用"),
    }.items():
        (file,) = document("report", trained.folder, "v1", "--language", language)
        first, second = pdf_pages(file)
        hers = (
            "=1+1 <b>建议活检</b> [U+1F600]",
            "<img src='x'/> & {0}",
            "Łucja 王",
            "first (resnet18",
        )
        assert [words for words in (*expected, *hers) if words not in first] == []
        assert expected[2] in second
    octcadx.export_results(trained, tmp_path / "results.csv")
    with (tmp_path / "results.csv").open(encoding="utf-8-sig", newline="") as lines:
        (row,) = [row for row in csv.DictReader(lines) if row["patient"] == "V1"]
    wanted = {"result": "review", "model_result": "high-risk", "complete": "False"}
    wanted |= {"c01": "unscanned", "c02": "low-risk", "biopsy_sites": "C03", "synthetic": "True"}
    assert {key: row[key] for key in wanted} == wanted
    assert row["conclusion"].startswith("'=1+1")


def test_a_draft_says_so_and_a_patients_id_cannot_steer_its_file(study, tmp_path):
    scan = study.scans.correct(add(study, tmp_path, "P", 1).id, "../../a:b", 1)
    file = new_report_path(study, scan.exam)
    octcadx.write_report(study, scan.exam, file)
    (page,) = pdf_pages(file)
    assert all(words in page for words in ("DRAFT", "Incomplete", "../../a:b", "No model"))
    assert file.parent == study.folder / "reports" != new_report_path(study, scan.exam) != file


@pytest.mark.parametrize(
    ("typed", "meant"),
    {
        "hsil": "HSIL",
        "CIN III": "HSIL",
        "CIN2-3": "HSIL",
        "HSIL (CIN 3)": "HSIL",
        "CIN I": "LSIL",
        "Normal": "benign",
        "慢性宫颈炎": "MI",
        "Squamous cell carcinoma": "CC",
    }.items(),
)
def test_a_diagnosis_as_a_pathologist_writes_it(typed, meant):
    assert diagnosis_named(typed, octcadx.Settings()) == meant


def test_a_pathology_table_finds_each_exam_and_is_applied_whole_or_not_at_all(study, tmp_path):
    early, late = (add(study, tmp_path, "007", 3, f"2027-0{n}-04 10:00") for n in (1, 6))
    header, good = "Patient;Clock;Pathology;Date", "007;3 o'clock;CIN2;2027年1月9日"
    for bad, cause in (("007;3;no HSIL;2027-06-09", "not one of"), ("007;3;CC;", "needs a date")):
        with pytest.raises(UserError, match=f"line 3: .*{cause}"):
            octcadx.import_pathology(study, write_table(tmp_path, header, good, bad))
    assert study.scans.get(early.id).pathology is None
    rest = "007;C03;benign;2027-01-09", "007;03;LSIL;2027-06-04", "7;3;CC;", "007;3;CC;2026-12-01"
    result = octcadx.import_pathology(
        study, write_table(tmp_path, "Title", "", header, good, *rest)
    )
    assert (result.biopsies, len(result.unmatched), len(result.notes)) == (2, 2, 1)
    assert [study.scans.get(scan.id).pathology for scan in (early, late)] == ["HSIL", "LSIL"]
    assert study.scans.correct(early.id, "007", 4).pathology is None  # the biopsy stays at 3


def test_disagreements_say_who_was_wrong_and_lead_to_the_volume(trained, visit):
    benign, lesion = trained.scans.of_exam(visit)

    def disputed():
        lines = octcadx.worklist(trained, "v1", disputed=True).lines
        return {(d.clock, d.model, d.doctor, d.scan) for x in lines for d in x.disagreements}

    for clock, diagnosis in ((2, "MI"), (3, "CC"), (None, "benign")):
        octcadx.enter_pathology(trained, visit, clock, diagnosis)
    assert disputed() == set()
    judge(trained, lesion, "low-risk")
    octcadx.enter_pathology(trained, visit, 2, "HSIL")
    assert disputed() == {(3, "high-risk", "low-risk", lesion.id), (2, "low-risk", None, benign.id)}
    octcadx.enter_pathology(trained, visit, 2, None)
    assert len(disputed()) == 1


def test_an_exam_from_the_command_line(study, tmp_path):
    scan, folder = add(study, tmp_path, "P", 1), study.folder
    command("exam", "correct", folder, scan.path, "--patient", "Q", "--clock", 5)
    assert (
        document("exam", "show", folder, "q")["readings"][0]["finding"]["verdict"] == "inadequate"
    )
    command("exam", "overrule", folder, "Q", "high-risk", "--scan", scan.id, "--reason", "By eye")
    command("exam", "sign", folder, "Q", "--signer", "Signer", "--conclusion", "Biopsy.")
    command("import", folder, "--pathology", write_table(tmp_path, "patient,clock,label", "Q,5,MI"))
    (line,) = document("exams", folder, "--disagreements")
    assert (line["state"], line["disagreements"][0]["doctor"]) == ("signed", "high-risk")
    assert "has no exam" in command("report", folder, "nobody", status=1).stderr


@pytest.mark.parametrize("last", ["table", "biopsy", "withdrawn"])
def test_corrected_pathology_is_the_same_for_the_exam_the_scan_and_evaluation(
    device, tmp_path, last
):
    study, file = device.study, device.write(3)
    octcadx.import_table(study, write_table(tmp_path, "path,patient,split", f"{file},P,test"))
    exam, by_table = octcadx.find_exam(study, "P"), "MI" if last == "table" else "HSIL"
    if last == "table":
        octcadx.enter_pathology(study, exam, 3, "HSIL")
    octcadx.import_table(study, write_table(tmp_path, "path,patient,label", f"{file},P,{by_table}"))
    if last != "table":
        octcadx.enter_pathology(study, exam, 3, "MI" if last == "biopsy" else None)
    expected = [] if last == "withdrawn" else ["MI"]
    assert [one.diagnosis for one in octcadx.read_exam(study, exam).biopsies] == expected
    assert [scan.pathology for scan in study.scans.all() if scan.pathology] == expected
    if expected:
        counts = octcadx.evaluate(study)["patient"]["verdicts_by_pathology"]
        assert [sum(counts[truth].values()) for truth in ("high-risk", "low-risk")] == [0, 1]
