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
    """Import a new scan, whose file was written at that time."""
    seed = len(study.scans.all())
    path = write_scan(folder / str(seed) / device_name(patient, clock), seed, pixels=pixels)
    os.utime(path, (datetime.fromisoformat(when).timestamp(),) * 2)
    return study.scans.get(octcadx.import_scans(study, path).scans[0])


def overrule_scan(study, scan, verdict):
    octcadx.overrule(study, scan.exam, verdict, "by eye", scan.id)


def listed(study, *filters, **named):
    return [(x.patient, x.result) for x in octcadx.worklist(study, *filters, **named).lines]


@pytest.fixture(scope="module")
def scored_once(trained_once, scans_of, tmp_path_factory):
    """Its scans lie inside the study, so that each copy of the study has its own."""
    folder = shutil.copytree(trained_once.folder, tmp_path_factory.mktemp("scored") / "study")
    study = octcadx.Study(folder)
    for clock, tissue in ((2, "MI"), (3, "CC")):
        pixels = octcadx.read_volume(scans_of(tissue)[0]).frames[::-1]
        scan = add(study, study.folder / "scans", "V1", clock, pixels=pixels)
    assert octcadx.score_exams(study, [scan.exam]) == []
    return study.folder


@pytest.fixture
def scored(scored_once, tmp_path):
    """A trained study with a scored exam: benign at 2 o'clock, and a lesion at 3."""
    return octcadx.Study(shutil.copytree(scored_once, tmp_path / "scored"))


@pytest.fixture
def exam_id(scored):
    return octcadx.find_exam(scored, "V1")


def test_scans_are_filed_by_patient_and_day_and_a_visit_may_span_midnight(study, tmp_path):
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


@pytest.fixture
def three_exams(study, tmp_path):
    """Each patient's one scan. B is high-risk, A% needs review, and C is not scored."""
    scans = {name: add(study, tmp_path, name, 1) for name in ("A%", "B", "C")}
    overrule_scan(study, scans["B"], "high-risk")
    overrule_scan(study, scans["A%"], "review")
    return scans


def test_the_worklist_has_the_worst_first_and_signed_exams_last(study, three_exams):
    assert listed(study) == [("B", "high-risk"), ("A%", "review"), ("C", "incomplete")]
    octcadx.sign(study, three_exams["B"].exam, "Signer", "Biopsy.")
    assert listed(study) == [("A%", "review"), ("C", "incomplete"), ("B", "high-risk")]


def test_the_worklist_can_be_searched_and_filtered(study, three_exams):
    assert listed(study, "%") == listed(study, "a") == [("A%", "review")]
    assert listed(study, state="new") == [("C", "incomplete")]
    assert listed(study, day=date(2027, 1, 5)) == []
    assert (len(listed(study, limit=1)), octcadx.worklist(study, limit=1).total) == (1, 3)


def test_the_worklist_and_a_draft_conclusion_follow_a_corrected_scan(study, three_exams):
    decisions.save_conclusion(study, three_exams["A%"].exam, "A draft")
    assert len(listed(study)) == 3
    study.scans.correct(three_exams["A%"].id, "C", 2)
    assert listed(study) == [("B", "high-risk"), ("C", "review")]
    assert octcadx.read_exam(study, three_exams["C"].exam).draft.conclusion == "A draft"


def test_the_doctors_result_for_the_patient_lapses_only_for_a_worse_volume(study, tmp_path):
    first = add(study, tmp_path, "P", 1)
    overrule_scan(study, first, "review")
    octcadx.overrule(study, first.exam, "high-risk", "Acetowhite")
    overrule_scan(study, first, "low-risk")
    overrule_scan(study, add(study, tmp_path, "P", 2), "review")
    assert listed(study) == [("P", "high-risk")]
    octcadx.overrule(study, first.exam, "low-risk", "Colposcopy is normal")
    overrule_scan(study, add(study, tmp_path, "P", 3), "low-risk")
    assert listed(study) == [("P", "low-risk")]
    overrule_scan(study, add(study, tmp_path, "P", 4), "high-risk")
    exam = octcadx.read_exam(study, first.exam).draft
    assert (exam.result, exam.lapsed.reason) == ("high-risk", "Colposcopy is normal")


def test_an_overrule_follows_a_corrected_exam_but_a_biopsy_stays_with_its_patient(study, tmp_path):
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


def test_an_overrule_needs_a_reason(study, tmp_path):
    scan = add(study, tmp_path, "P", 1)
    with pytest.raises(UserError, match="give a reason"):
        octcadx.overrule(study, scan.exam, "low-risk", " ", scan.id)


def test_signing_refuses_an_unscored_volume(study, tmp_path):
    with pytest.raises(UserError, match="not yet scored: 1"):
        octcadx.sign(study, add(study, tmp_path, "P", 1).exam, "Signer", "Clear.")


def test_signing_refuses_an_exam_with_no_patient(study, tmp_path):
    octcadx.import_scans(study, write_scan(tmp_path / "nameless.tif", 99))
    with pytest.raises(UserError, match="Enter the patient ID"):
        octcadx.sign(study, study.scans.get(1).exam, "Signer", "Clear.")


def test_signing_refuses_an_exam_that_has_changed_but_keeps_the_conclusion(study, tmp_path):
    overrule_scan(study, scan := add(study, tmp_path, "P", 1), "low-risk")
    seen = octcadx.read_exam(study, scan.exam).draft
    overrule_scan(study, add(study, tmp_path, "P", 2), "high-risk")
    with pytest.raises(UserError, match="changed while you were signing"):
        octcadx.sign(study, scan.exam, "Signer", "Clear. ", seen)
    record = octcadx.read_exam(study, scan.exam)
    assert (record.signed, record.draft.conclusion) == (None, "Clear. ")


def activate_another_model(study, folder):
    octcadx.export_model(study, folder / "other.octmodel")
    study.models.activate(octcadx.import_model(study, folder / "other.octmodel").name)


def test_nothing_changes_a_signed_report(scored, exam_id, tmp_path):
    signed = octcadx.sign(scored, exam_id, "Signer", "Biopsy at 3.")
    assert (signed.result, [site.clock for site in signed.assessment.sites]) == ("high-risk", [3])
    octcadx.write_report(scored, exam_id, tmp_path / "before.pdf")

    activate_another_model(scored, tmp_path)
    lesion = scored.scans.of_exam(exam_id)[1]
    scored.labels.assign(lesion.id, [scored.labels.all()[0].window], "MI")
    octcadx.enter_pathology(scored, exam_id, 3, "benign")
    lesion.path.unlink()
    octcadx.write_report(scored, exam_id, tmp_path / "after.pdf")
    assert (tmp_path / "after.pdf").read_bytes() == (tmp_path / "before.pdf").read_bytes()
    with pytest.raises(UserError, match="is signed"):
        overrule_scan(scored, lesion, "low-risk")


def test_a_signed_exam_whose_scan_has_moved_is_listed_first_and_stays_as_signed(scored, exam_id):
    signed = octcadx.sign(scored, exam_id, "Signer", "Biopsy at 3.")
    scored.scans.correct(scored.scans.of_exam(exam_id)[1].id, "V1", 4)
    top = octcadx.worklist(scored).lines[0]
    assert (top.exam, top.state, top.changed_since_signing) == (exam_id, "signed", True)
    assert octcadx.read_exam(scored, exam_id).in_hand == signed


def test_an_amendment_is_a_new_version_with_the_same_model(scored, exam_id, tmp_path):
    first = octcadx.sign(scored, exam_id, "Signer", "Biopsy at 3.")
    activate_another_model(scored, tmp_path)
    scored.scans.correct(scored.scans.of_exam(exam_id)[1].id, "V1", 4).path.unlink()
    octcadx.amend(scored, exam_id, "Wrong position")
    second = octcadx.sign(scored, exam_id, "Signer", "Biopsy at 4.")
    assert (second.signature.version, second.model) == (2, first.model)
    for version, notice in ((1, "A later version replaces"), (2, "Amended: Wrong position")):
        octcadx.write_report(scored, exam_id, tmp_path / f"{version}.pdf", version=version)
        page, pictures = pdf_pages(tmp_path / f"{version}.pdf")
        assert notice in page
        assert f"Biopsy at {version + 2}." in page
        assert ("file could not be read" in pictures) == (version == 2)


@pytest.fixture
def signed_with_markup(scored, exam_id):
    """The doctor's text has markup, a formula, Chinese and a character that the font lacks."""
    lesion = scored.scans.of_exam(exam_id)[1]
    octcadx.overrule(scored, exam_id, "review", "<img src='x'/> & {0}", lesion.id)
    conclusion = "=1+1 <b>建议活检</b> \U0001f600\n" + "长 long\n" * 200
    octcadx.sign(scored, exam_id, "Łucja 王", conclusion[:1500])
    return scored


@pytest.mark.parametrize(
    ("language", "expected"),
    [
        ("en", ("Cervical OCT report", "trained on synthetic scans", "For research use only")),
        ("zh", ("宫颈 OCT 检查报告", "该模型用合成扫描训练", "仅供研究使用")),
    ],
)
def test_the_report_keeps_the_doctors_text_as_text(signed_with_markup, language, expected):
    (file,) = document("report", signed_with_markup.folder, "v1", "--language", language)
    first, second = pdf_pages(file)
    typed = "=1+1 <b>建议活检</b> [U+1F600]", "<img src='x'/> & {0}", "Łucja 王"
    assert [text for text in (*expected, *typed, "first (resnet18") if text not in first] == []
    assert expected[2] in second


def test_the_table_of_results_has_both_results_and_no_formula(signed_with_markup, tmp_path):
    octcadx.export_results(signed_with_markup, tmp_path / "results.csv")
    with (tmp_path / "results.csv").open(encoding="utf-8-sig", newline="") as lines:
        (row,) = [row for row in csv.DictReader(lines) if row["patient"] == "V1"]
    wanted = {"result": "review", "model_result": "high-risk", "complete": "False"}
    wanted |= {"c01": "unscanned", "c02": "low-risk", "biopsy_sites": "C03", "synthetic": "True"}
    assert {key: row[key] for key in wanted} == wanted
    assert row["conclusion"].startswith("'=1+1")


def test_a_draft_says_so_and_a_patients_id_cannot_choose_where_its_file_goes(study, tmp_path):
    scan = study.scans.correct(add(study, tmp_path, "P", 1).id, "../../a:b", 1)
    file = new_report_path(study, scan.exam)
    octcadx.write_report(study, scan.exam, file)
    (page,) = pdf_pages(file)
    assert all(text in page for text in ("DRAFT", "Incomplete", "../../a:b", "No model"))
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


@pytest.fixture
def two_exams(study, tmp_path):
    """One patient's scans of 3 o'clock, in January and in June."""
    return [add(study, tmp_path, "007", 3, f"2027-0{n}-04 10:00") for n in (1, 6)]


HEADER, GOOD_ROW = "Patient;Clock;Pathology;Date", "007;3 o'clock;CIN2;2027年1月9日"


@pytest.mark.parametrize(
    ("row", "cause"), [("007;3;no HSIL;2027-06-09", "not one of"), ("007;3;CC;", "needs a date")]
)
def test_one_bad_row_refuses_a_whole_pathology_table(study, two_exams, tmp_path, row, cause):
    with pytest.raises(UserError, match=f"line 3: .*{cause}"):
        octcadx.import_pathology(study, write_table(tmp_path, HEADER, GOOD_ROW, row))
    assert study.scans.get(two_exams[0].id).pathology is None


def test_a_pathology_table_finds_each_exam(study, two_exams, tmp_path):
    rest = "007;C03;benign;2027-01-09", "007;03;LSIL;2027-06-04", "7;3;CC;", "007;3;CC;2026-12-01"
    table = write_table(tmp_path, "Title", "", HEADER, GOOD_ROW, *rest)
    result = octcadx.import_pathology(study, table)
    assert (result.biopsies, len(result.unmatched), len(result.notes)) == (2, 2, 1)
    assert [study.scans.get(scan.id).pathology for scan in two_exams] == ["HSIL", "LSIL"]
    assert study.scans.correct(two_exams[0].id, "007", 4).pathology is None  # the biopsy stays at 3


def test_disagreements_say_who_was_wrong_and_lead_to_the_volume(scored, exam_id):
    benign, lesion = scored.scans.of_exam(exam_id)

    def disputed():
        lines = octcadx.worklist(scored, "v1", disputed=True).lines
        return {(d.clock, d.model, d.doctor, d.scan) for x in lines for d in x.disagreements}

    for clock, diagnosis in ((2, "MI"), (3, "CC"), (None, "benign")):
        octcadx.enter_pathology(scored, exam_id, clock, diagnosis)
    assert disputed() == set()
    overrule_scan(scored, lesion, "low-risk")
    octcadx.enter_pathology(scored, exam_id, 2, "HSIL")
    assert disputed() == {(3, "high-risk", "low-risk", lesion.id), (2, "low-risk", None, benign.id)}
    octcadx.enter_pathology(scored, exam_id, 2, None)
    assert len(disputed()) == 1


@pytest.mark.slow
def test_an_exam_from_the_command_line(study, tmp_path):
    scan, folder = add(study, tmp_path, "P", 1), study.folder
    command("exam", "correct", folder, scan.path, "--patient", "Q", "--clock", 5)
    assert (
        document("exam", "show", folder, "q")["readings"][0]["finding"]["verdict"] == "inadequate"
    )
    command("exam", "overrule", folder, "Q", "high-risk", "--scan", scan.id, "--reason", "By eye")
    command("exam", "sign", folder, "Q", "--signer", "Signer", "--conclusion", "Biopsy.")
    command("import", folder, "--pathology", write_table(tmp_path, "patient,clock,label", "Q,5,MI"))
    (row,) = document("exams", folder, "--disagreements")
    assert (row["state"], row["disagreements"][0]["doctor"]) == ("signed", "high-risk")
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
