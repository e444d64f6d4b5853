"""A clinic visit in the real window, with its worker and files."""

import shutil

import numpy as np
import pytest
from qtpy.QtTest import QTest

import octcadx
from napari_octcadx.core.mode import Mode
from octcadx.clinic import decisions
from sample_data import simulate
from support import pdf_pages, rows_of, write_scan, write_table


def open_exam(window, study, exam_id):
    window.session.switch_to(study)
    exams = window.workspace.exams
    exams.open(exam_id)
    window.wait(lambda: exams.reading and window.view.result)
    return exams


def overrule_9_oclock(study, exam_id):
    (scan,) = [scan.id for scan in study.scans.all() if scan.clock == 9]
    decisions.overrule(study, exam_id, "low-risk", "Metaplasia", scan)
    return scan


def test_twelve_files_arrive_are_scored_and_the_inadequate_one_is_repeated(
    window, trained, study, reports, tmp_path
):
    octcadx.export_model(trained, tmp_path / "model.octmodel")
    study.models.activate(octcadx.import_model(study, tmp_path / "model.octmodel").name)
    table = simulate(tmp_path / "patient", 1, seed=9, volumes=12, frames=3)
    files = {int(row["clock"]): table.parent / row["path"] for row in rows_of(table)}
    lesion = {int(row["clock"]) for row in rows_of(table) if row["label"] in ("HSIL", "CC")}
    bad, export = min(set(files) - lesion), tmp_path / "export"
    export.mkdir()

    window.session.switch_to(study)
    page, view, exams = window.page, window.view, window.workspace.exams
    worklist = page.worklist_tab
    window.click_tab(Mode.WORKLIST)
    window.click(worklist.folder)
    window.dialog().folder.value = export
    window.dialog().accept()
    for clock, file in files.items():
        if clock != bad:
            shutil.copy(file, export)
    glare = octcadx.read_volume(files[bad]).frames * np.uint16(4)
    write_scan(export / files[bad].name, pixels=glare.clip(0, 255).astype(np.uint8))
    window.wait(lambda: f"{bad} o'clock. Glare" in page.alert.message.text())
    window.wait(lambda: worklist.model.rows and worklist.model.rows[0].cells[2] == "Scored")
    assert worklist.model.rows[0].cells[3] == "▲ High-risk ○"

    window.activate()
    window.click_row(worklist.table, 0)
    window.wait(lambda: exams.reading and view.result)
    assert exams.exam.assessment.sites[0].clock == exams.reading.clock in lesion
    assert view.cell == max(view.result.vote.crosses, key=lambda cell: view.result.risk[cell])
    assert f"incomplete. Scan again: {bad} o'clock" in page.summary.detail.text()
    assert "trained on synthetic scans" in page.banner.detail.text()
    window.assert_fits()
    window.click_clock(bad)
    window.wait(lambda: "Inadequate: scan again" in window.headline)

    shutil.copy(files[bad], export / files[bad].name.replace("_S", "_S1"))
    window.wait(lambda: exams.exam.assessment.complete and not page.alert.isVisible())
    assert (page.exam_tab.volumes.count(), exams.record.state) == (13, "scored")
    window.click(page.exam_tab.report)
    window.wait(lambda: reports)
    assert ("Glare" in pdf_pages(reports[0])[0], window.message) == (True, "")


def test_stepping_through_the_findings_reviews_the_exam_and_digits_label_nothing(
    window, study, scored_exam
):
    exams = open_exam(window, study, scored_exam)
    window.press("4")  # it may be meant as 4 o'clock
    first, *others = exams.exam.findings
    for finding in (*others, first):
        window.press("J")
        window.wait(lambda scan=finding.scan: scan in exams.record.opened & {exams.reading.scan})
    window.wait(lambda: exams.record.state == "reviewed")
    assert (study.labels.all(), window.message) == ([], "")


def test_overruling_a_volume_needs_a_reason_and_changes_its_sector(window, study, scored_exam):
    exams = open_exam(window, study, scored_exam)
    window.click_clock(9)
    window.wait(lambda: exams.reading.clock == 9)
    window.click(window.page.exam_tab.overrule)
    form = window.dialog()
    form.verdict.setCurrentText("● Low-risk")
    form.accept()
    window.wait(lambda: "reason" in form.error.text())
    QTest.keyClicks(form.reason, "Metaplasia")
    form.accept()
    window.wait(lambda: "(the model: High-risk): Metaplasia" in window.page.banner.detail.text())
    assert window.headline.endswith("Low-risk")
    assert exams.exam.assessment.sectors[9].status == "low-risk"


def test_a_draft_conclusion_is_kept_signed_and_reported(window, study, scored_exam, reports):
    overrule_9_oclock(study, scored_exam)
    exams, tab = open_exam(window, study, scored_exam), window.page.exam_tab
    window.click(tab.sign)
    QTest.keyClicks(window.dialog().conclusion, "Take one biopsy.")
    window.dialog().reject()
    window.wait(lambda: exams.exam.conclusion)
    window.click(tab.sign)
    QTest.keyClicks(window.dialog().signer, "Signer")
    window.dialog().accept()
    window.wait(lambda: "Version 1, signed by Signer" in window.page.summary.signature.text())
    assert (tab.amend.isVisible(), tab.overrule.isEnabled()) == (True, False)
    window.click(tab.report)
    window.wait(lambda: reports)
    assert all(
        x in pdf_pages(reports[0])[0] for x in ("Take one biopsy.", "Metaplasia", "High-risk")
    )


def test_a_biopsy_is_entered_after_signing(window, study, scored_exam):
    overrule_9_oclock(study, scored_exam)
    decisions.sign(study, scored_exam, "Signer", "Take one biopsy.")
    open_exam(window, study, scored_exam)
    window.click(window.page.exam_tab.pathology)
    window.dialog().clock.setValue(3)
    window.dialog().diagnosis.setCurrentText("HSIL")
    window.dialog().accept()
    window.wait(lambda: "3 o'clock: HSIL" in window.page.summary.detail.text())
    assert (study.labels.all(), window.message) == ([], "")
    window.assert_fits()


def test_another_language_keeps_the_exam_and_is_the_reports_too(
    window, study, scored_exam, reports, own_language
):
    overrule_9_oclock(study, scored_exam)
    decisions.sign(study, scored_exam, "Signer", "Take one biopsy.")
    exams = open_exam(window, study, scored_exam)
    window.click_clock(9)
    window.wait(lambda: exams.reading.clock == 9)
    window.choose_language("zh_CN")
    window.wait(lambda: "低风险" in window.headline and window.view.result)
    window.assert_fits()
    window.click(window.page.exam_tab.report)
    window.wait(lambda: reports)
    assert "宫颈 OCT 检查报告" in pdf_pages(reports[0])[0]


def test_a_volume_that_pathology_disputes_opens_for_labelling(window, study, scored_exam, tmp_path):
    scan = overrule_9_oclock(study, scored_exam)
    decisions.sign(study, scored_exam, "Signer", "Take one biopsy.")
    open_exam(window, study, scored_exam)
    tab = window.page.worklist_tab
    window.press("W")
    window.choose(tab.filter, "Pathology disagrees")
    table = write_table(tmp_path, "patient,clock,diagnosis", "P,9,CIN3")
    window.workspace.worklist.import_pathology(table)
    window.wait(lambda: [row.scan for row in tab.model.rows] == [scan])
    assert tab.model.rows[0].cells[2:] == ("▲ High-risk", "● Low-risk")
    window.click_row(tab.table, 0)
    window.wait(lambda: window.view.scan_id == scan and window.page.label_tab.isVisible())
    window.press("4")
    window.wait(study.labels.all)
    assert [(label.scan, label.answer) for label in study.labels.all()] == [(scan, "HSIL")]
    assert octcadx.worklist(study).lines[0].state == "signed"


def test_a_whole_exam_is_given_to_the_right_patient_and_the_window_follows(window, study, tmp_path):
    scans = [write_scan(tmp_path / f"typo_circle_1_C0{n}_S1.tif", n) for n in (1, 2)]
    octcadx.import_scans(study, scans)
    window.open(study.folder)
    exams = window.workspace.exams
    window.click_tab(Mode.EXAM)
    window.wait(lambda: exams.exam and exams.record.state == "new")
    assert "Inadequate" in window.headline  # with no model
    window.click(window.page.scan_bar.edit)
    form = window.dialog()
    form.patient.setText("right")
    form.clock.setValue(9)
    form.day.setText("2026-12-31")
    form.whole_exam.setChecked(True)
    form.accept()
    window.wait(lambda: exams.exam and exams.exam.patient == "right")
    window.wait(lambda: exams.exam.assessment.clocks_with("inadequate") == [2, 9])
    assert [(x.patient, x.day) for x in octcadx.worklist(study).lines] == [("right", "2026-12-31")]


@pytest.mark.parametrize(
    ("answer", "results"), [("same", ["high-risk"]), ("separate", ["high-risk", "low-risk"])]
)
def test_the_doctor_says_whether_a_lesion_with_a_wrong_date_is_of_todays_visit(
    window, device, answer, results
):
    device.write_visit(when="2027-01-04 08:00")
    (today,) = device.deliver()
    device.write(7, "high-risk", when="2000-01-01 00:01")
    device.deliver()
    window.start_opening(device.study.folder)
    window.wait(lambda: window.workspace)
    page, question = window.page, window.page.summary.question
    window.wait(lambda: "exam of 2027-01-04" in page.alert.message.text())
    window.wait(lambda: page.worklist_tab.model.rows)
    exam_ids = [row.exam for row in page.worklist_tab.model.rows]
    window.click_row(page.worklist_tab.table, exam_ids.index(today.exam))
    window.wait(question.isVisible)
    assert "dated 2000-01-01" in question.message.text()
    assert "Review" in page.summary.result.text()
    window.assert_fits()
    window.click(getattr(question, answer))
    window.wait(lambda: window.workspace.exams.exam and not question.isVisible())
    assert [line.result for line in octcadx.worklist(device.study).lines] == results
    assert window.workspace.exams.exam.result == results[-1]
